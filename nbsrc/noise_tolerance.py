# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Noise-tolerant losses
#
# **Can a loss be blind to label noise?** A few can. For the right pairing of loss and noise, wrong labels only
# rescale the expected loss, so the model that scores best on noisy labels also scores best on clean ones.
#
# Ghosh et al. (2015) gave a condition for this under symmetric noise. Chapter 7 of Toner's thesis finds the equation
# that any such pair must satisfy, and solves it for two classes. It leaves open how to build these losses for more
# classes, and it trains no network with them. This page does both, and on the way settles the chapter's conjecture.

# %% tags=["parameters", "hide-input", "publish-full"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # a name such as fashion, or your own .npz or folder of images
model: str = None  # mlp, cnn or resnet18
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # train under each kind of noise at these rates
losses: list[str] = None  # train only these losses, as in [ce, tolerant]

# %% tags=["runs", "set-up"]
from collections.abc import Callable
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import Tensor

import noisebound as nb
from noisebound import report, theory
from noisebound.report import simplex
from noisebound.study import Quantity, Results, Study, computed, each, every

study = Study(globals())

# %% [markdown]
# ## The answer in one figure
#
# We use two kinds of noise. Under *redraw* noise, an annotator sometimes ignores the image and draws a label from a
# fixed distribution $u$, which here favours class 0. Under *ring* noise, the classes sit in a circle, like the
# months of the year, and a label slips to either neighbour. In both, $T_{ij}$ is the chance that class $j$ is
# labelled $i$, and the rate is the share of labels that change when the classes are balanced.


# %% tags=["runs"]
def redraw(rate: float, c: int) -> np.ndarray:
    u = 0.5 * np.eye(c)[0] + 0.5 / c
    redrawn = u * rate * c / (c - 1)  # a redraw may return the true label
    return (1 - redrawn.sum()) * np.eye(c) + redrawn[:, None]


def ring(rate: float, c: int) -> np.ndarray:
    one_way = nb.noise.transition("circular", rate, c)
    return (one_way + one_way.T) / 2


# %% [markdown]
# For each kind, `theory.Tolerant` builds a tolerant loss, as explained below. It knows the pattern of the noise, $u$ or
# the order of the ring, but not its rate: we always build it for a rate of 0.1. Its usual rivals are cross-entropy
# (CE), mean absolute error (MAE), and forward-corrected cross-entropy (FCE), which is given the true $T$.

# %% tags=["runs"]
nb.losses.register("tolerant", theory.Tolerant)
compared = study.settings.losses or ["ce", "mae", "fce", "tolerant"]
noise_rates = sorted(set(study.rates or map(study.bearable, [0.0, 0.4, 0.7])))


def cell(noise: Callable, loss: str, rate: float) -> nb.experiments.Run:
    run = study.column(loss=loss)
    c = nb.data.num_classes(run.dataset)
    if rate:
        run = run.but(noise=noise(rate, c), rate=rate)
    elif loss == "fce":  # with nothing to correct, FCE is CE
        run = run.but(loss="ce")
    if loss.startswith("tolerant"):
        run = run.but(assumed_noise=noise(0.1, c))
    if study.profile == "thesis" and loss in ("mae", "tolerant"):
        run = run.but(lr=1e-3)  # MAE's rate in C.3.1; both losses are linear in q
    return run


trained = {}
for kind, noise in {"redraw": redraw, "ring": ring}.items():
    cells = [cell(noise, loss, rate) for loss in compared for rate in noise_rates]
    trained[kind] = study.run(cells)

# The ring loss on clean labels again, on seeds that we had not looked at.
pair = [name for name in compared if name in ("ce", "tolerant")]
confirming = study.run(
    [cell(ring, name, 0) for name in pair], seed=study.fresh_seeds(5)
)

# %% tags=["hide-input"]
first, *others = (found.assign(noise=kind) for kind, found in trained.items())
results = sum(others, first)
results += results.where(loss="ce", rate=0).assign(loss="fce")
results = results.where(loss=compared).assign(
    setting=lambda runs: list(map(report.setting, runs["noise"], runs["rate"]))
)
calibration = results.measure("test_calibration_error")

drawn = results.assign(test_calibration_error=calibration.runs["value"])
drawn.plot(x="rate", y=["value", "test_calibration_error"], panels="noise")
drawn.figure(
    """Clean test accuracy at the last epoch (above), and the gap between confidence and accuracy (below; lower is
    better), as each kind of noise grows. A loss that is blind to the noise has a flat line, but flat need not mean
    high. Lines are means and bands the range over seeds. The thesis has no such experiment.""",
    alt="Clean test accuracy above and calibration error below, against the rate of redraw and of ring noise.",
    name="fig-tolerant-training",
)

# %% tags=["remove-input"]
worst = results.where(rate=lambda rate: (rate > 0) & (rate == rate.max()))
for kind in trained:
    noisy, clean = worst.where(noise=kind), results.where(noise=kind, rate=0)
    study.say(f"""
        The {kind} loss's accuracy minus CE's, in points, at the highest rate: {noisy.paired("loss", "tolerant", "ce")}.
        With no noise at all: {clean.paired("loss", "tolerant", "ce")}.
    """)

# %% [markdown]
# ## Tolerance is an eigenvalue equation
#
# Write a loss as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the label is $k$. If clean
# labels follow $p$, noisy ones follow $Tp$, and the expected price changes from $p \cdot L(q)$ to
# $Tp \cdot L(q) = p \cdot T^\top L(q)$. A model's *risk* is that price averaged over inputs.
#
# A loss is *tolerant* to $T$ if one increasing function turns clean risk into noisy risk, for every model and every
# data distribution (Definition 7.1.1). Theorem 7.1.2 says that this is so exactly when, for some $\lambda > 0$, some
# number $\kappa$ and all $q$,
#
# $$
# \vphantom{\Big|} T^\top L(q) = \lambda L(q) + \kappa \mathbf{1},
# \qquad\text{so that}\qquad
# \text{noisy risk} = \lambda \cdot \text{clean risk} + \kappa.
# $$
#
# One direction takes a line. If the equation holds, the noisy price at an input is
# $p \cdot T^\top L(q) = \lambda\, p \cdot L(q) + \kappa$, because $p$ sums to 1, and averaging over the inputs gives
# the risks. The surprise is that nothing else will do: the increasing function has to be a straight line.
#
# <details><summary>Why it must be a straight line, and where the eigenspace comes from</summary>
#
# Suppose that noisy risk $= f(\text{clean risk})$ for all data and all models. We may then choose very simple data.
#
# 1. *One input*, surely of class $k$, at which the model forecasts $q$. The clean risk is the price $L(q)_k$ and the
#    noisy risk is $(T^\top L(q))_k$. So $(T^\top L(q))_k = f(L(q)_k)$, for every $q$ and $k$.
# 2. *Two such inputs*, with the chances $w$ and $1 - w$ and the clean prices $r$ and $s$. The clean risk is
#    $wr + (1 - w)s$. The noisy risk is an average too, and by step 1 it is $w f(r) + (1 - w) f(s)$. So
#
#    $$
#    f\big(wr + (1 - w)s\big) = w f(r) + (1 - w) f(s).
#    $$
#
# 3. As $w$ runs from 0 to 1, this says that $f$ is straight between $r$ and $s$. Those were any two prices, and every
#    risk lies between two, so $f(r) = \lambda r + \kappa$ throughout. It increases, so $\lambda > 0$. Putting this $f$
#    into step 1 gives the equation. ∎
#
# The columns of $T$ sum to 1, so $T^\top \mathbf{1} = \mathbf{1}$. If $\lambda \ne 1$, subtract the constant
# $\kappa/(1 - \lambda)$ from every price, which changes no ranking. What is left satisfies $T^\top L = \lambda L$. If
# $\lambda = 1$, multiply the equation by a distribution $\pi$ with $T\pi = \pi$, which every transition matrix has,
# to find that $\kappa$ was 0 already.
#
# The thesis allows any constant vector in place of $\kappa \mathbf{1}$. Step 1 rules that out, as the same $f$ must
# serve every class. With such a vector the shift depends on the class balance, and models keep their order only within
# one distribution. `theory.tolerance(..., any_offset=True)` tests the theorem as printed.
#
# </details>
#
# Apart from a constant, then, $L(q)$ never leaves one eigenspace of $T^\top$ (Corollary 7.1.3). The eigenvalue
# $\lambda$ is the share of the gap between two models that survives the noise. `theory.tolerance` returns it, or
# `None`. (Our $\kappa \mathbf{1}$ corrects the thesis, which allows any constant vector.)

# %%
noises = {
    "symmetric 40%": nb.noise.transition("symmetric", 0.4, 10),
    "symmetric 95%": nb.noise.transition("symmetric", 0.95, 10),
    "redraw 40%": redraw(0.4, 10),
    "ring 40%": ring(0.4, 10),
    "circular 40%": nb.noise.transition("circular", 0.4, 10),
    "MNIST flips 40%": nb.noise.transition("mnist", 0.4),
}
names = ["ce", "mse", "gce", "sce", "fce", "bce", "mae", "nce", "nce_mae"]
tried = {report.label(n): nb.losses.make(n, 10, noise_rate=0.4) for n in names}
tried["tolerant (redraw)"] = theory.Tolerant(redraw(0.1, 10))
tried["tolerant (ring)"] = theory.Tolerant(ring(0.1, 10))

eigenvalues = pd.DataFrame(
    {noise: theory.tolerance(loss, T) for noise, T in noises.items()}
    for loss in tried.values()
).set_axis(list(tried))

# %% tags=["remove-input"]
caption = r"""The eigenvalue $\lambda$ of each loss under each noise, computed for ten classes. It is the share of
the gap between two models' risks that survives the noise, and a dash means that the loss is not tolerant. MSE is the
squared error; GCE, SCE and NCE are generalised, symmetric and normalised CE. FCE and its backward counterpart, BCE,
assume symmetric noise at 40%. We built the last two losses to be tolerant."""
study.table(eigenvalues, caption, "tab-tolerance")

# %% [markdown]
# Most of the table is empty. Even the corrections are not tolerant: a corrected loss on noisy labels imitates a
# *different* loss on clean ones.
#
# ## Symmetric noise and normalisation
#
# Symmetric noise at rate $\eta$ has $\lambda = 1 - \eta c/(c - 1)$, and its eigenspace holds every vector whose
# entries sum to zero. So a loss is tolerant when $\sum_k L(q)_k$ is the same for all $q$, which is the condition of
# Ghosh et al. MAE's sum is $2(c - 1)$.
# The condition does not mention $\eta$, so it covers every rate below $(c - 1)/c$. Above that, as in the table's
# second column, $\lambda$ is negative and the noise puts the worst model first.
# To give a positive loss a constant sum, divide it by its sum. Doing so to CE gives NCE.
#
# ## What tolerance costs
#
# A tolerant loss has the same cheapest forecast at $p$ as at $Tp$. That forecast cannot equal both, so the loss is
# not *strictly proper*, and its outputs are not probabilities (Lemma 7.2.8). And if the noise changes the most likely
# class of some $p$, the loss backs the wrong class at $p$ or at $Tp$. So unless the noise is symmetric, it cannot be
# *consistent*, which means backing the most likely class, everywhere (Corollary 7.2.2).
#
# We can still ask for consistency on a set $A$ that holds the distributions we expect to meet (Definition 7.2.3).
# Take two classes, where class 0 flips with chance $a$ and class 1 with chance $b \ge a$, and $a + b < 1$. A loss is
# tolerant when $b L(q)_0 + a L(q)_1$ is constant. (The summary in §7.2.2.1 swaps $a$ and $b$; equation 7.7 has them
# as here.) The simplest is $L(q) = (1 - q_0, \; q_0 b / a)$, which needs only the ratio of the two rates.

# %%
a, b = 0.1, 0.2


class Binary(nb.losses.Loss):
    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        q = log_q[:, 0].exp()
        return torch.stack([1 - q, q * b / a], dim=1)


print(f"λ = {theory.tolerance(Binary(), [[1 - a, b], [a, 1 - b]]):.1f}")
chance = (np.arange(60) + 0.5) / 60
cheapest = nb.losses.minimiser(Binary(), np.column_stack([chance, 1 - chance]))[:, 0]

# %% tags=["hide-input"]
RIGHT, WRONG, threshold = "#BFE0F5", "#E69F00", b / (a + b)
plt.axvspan(0, 1, color=RIGHT, label="consistent: the set A")
plt.axvspan(0.5, threshold, color=WRONG, label="backs the wrong class")
plt.step(chance, cheapest, "k", where="mid", label="tolerant loss")
plt.plot(chance, chance, "k:", label="a proper loss")
plt.xlabel("chance that the clean label is class 0")
plt.ylabel("cheapest forecast for class 0")
study.figure(
    f"""The binary tolerant loss at $a = {a}$ and $b = {b}$, computed (thesis Lemma 7.2.4). It changes its mind at
    $b/(a + b) = {threshold:.3f}$, the point that the noise leaves where it is, and not at one half.""",
    alt="The cheapest forecast jumps from 0 to 1 to the right of one half, leaving a band where it is wrong.",
    name="fig-tolerant-binary",
)

# %% [markdown]
# ## Any number of classes
#
# The matrices of Theorem 7.3.2 are exactly our redraw noise, $T = \lambda I + (1 - \lambda)\, u \mathbf{1}^\top$. (Its
# $\eta_i$ is $(1 - \lambda) u_i$, so $\sum_i \eta_i < 1$; the printed $> 1$ is a slip.) The thesis asks which losses
# suit them, and where they are consistent (§7.4.0.1). It is enough that $u \cdot L(q)$ is constant, since
# $T^\top L = \lambda L + (1 - \lambda)(u \cdot L)\mathbf{1}$. We get there by taking half of MAE and adding a
# charge for backing the classes that the noise favours:
#
# $$
# L(q)_k = 1 - q_k + u \cdot q, \qquad p \cdot L(q) = 1 - (p - u) \cdot q .
# $$
#
# The charge cancels the reward on average, so $u \cdot L(q) = 1$ and $\kappa = 1 - \lambda$. Here is the loss, and its
# risk for three made-up models on labels of which 60% are redrawn. The loss is never told that share.


# %%
def tolerant_loss(logits: Tensor, labels: Tensor, u: Tensor) -> Tensor:
    q = logits.softmax(1)
    q_k = q[torch.arange(len(labels)), labels]
    return (1 - q_k + q @ u).mean()


torch.manual_seed(0)
n, share_kept = 100_000, 0.4  # the share kept is λ
u = torch.tensor([0.7, 0.2, 0.1])
true = torch.randint(3, (n,))
guesses = torch.multinomial(u, n, replacement=True)
given = torch.where(torch.rand(n) < share_kept, true, guesses)

for skill in (0, 1, 3):
    logits = torch.randn(n, 3) + skill * torch.eye(3)[true]
    clean_risk = tolerant_loss(logits, true, u)
    noisy_risk = tolerant_loss(logits, given, u)
    line = share_kept * clean_risk + (1 - share_kept)
    print(f"clean {clean_risk:.3f}, noisy {noisy_risk:.3f}, λ·clean + κ = {line:.3f}")

# %% [markdown]
# The noise squeezes the three risks together and keeps their order. The library's loss, in
# `noisebound/losses/tolerant.py`, reads $u$ off a transition matrix and must give the same value.

# %%
T = share_kept * np.eye(3) + (1 - share_kept) * np.outer(u, np.ones(3))
torch.testing.assert_close(theory.Tolerant(T)(logits, given), noisy_risk)

# %% [markdown]
# The cheapest forecast stakes everything on the largest entry of $p - u$. That is the most likely class whenever
# its lead over the runner-up exceeds $\max u - \min u$.

# %% tags=["hide-input"]
p, targets = simplex.grid(200), [[1 / 3] * 3, [0.5, 0.3, 0.2], [0.8, 0.1, 0.1]]
for ax, u in zip(plt.subplots(1, 3)[1], targets, strict=True):
    loss = theory.Tolerant(0.6 * np.eye(3) + 0.4 * np.outer(u, np.ones(3)))
    consistent = p[np.arange(len(p)), loss.decision(p)] == p.max(1)
    simplex.frame(ax)
    simplex.shade(ax, p, consistent, [WRONG, RIGHT])
    for edge in (1 - np.eye(3)) / 2:
        ax.plot(*simplex.project([[1 / 3] * 3, edge]).T, "k:", linewidth=1)
    ax.plot(*simplex.project(u), "ko")
    ax.set_title(f"u = {np.round(u, 2).tolist()}\n{consistent.mean():.0%} consistent")
study.figure(
    """Where the tolerant loss is consistent (pale blue) and where it backs the wrong class (orange), computed; thesis
    Figure 7.1 sketches such a set. Each point is a clean distribution $p$ over three classes, the dot is $u$, and the
    dotted lines mark where the most likely class changes.""",
    alt="Three triangles. As u moves towards class 0, an inconsistent region grows between u and the centre.",
    name="fig-tolerant-region",
)

# %% [markdown]
# The corners are blue, so data with one true class for each input are safe. No tolerant loss can turn the whole
# triangle blue unless $u$ is uniform: noise slides $p$ straight towards $u$, so the loss must make one decision along
# each ray from $u$, and some rays cross a dotted line.
# [Another loss](open_questions.ipynb#how-good-can-a-tolerant-loss-be) has the largest region possible.
#
# ## The ring: a counterexample to the conjecture
#
# Conjecture 7.2.5, which the thesis proves for three classes, says that a useful tolerant loss needs an eigenspace of
# dimension $c - 1$. That would make redraw noise the only kind that can be tolerated. For $c \ge 4$ it is false. Put
# class $k$ at the angle $k\theta$, where $\theta = 2\pi/c$, and charge by how far round the circle the forecast is:
#
# $$
# L(q)_k = 1 - \sum_j q_j \cos\big((j - k)\theta\big) .
# $$
#
# 1. *It tolerates ring noise.* The noise gives weight $1 - \eta$ to $L_k$ and $\eta/2$ to each of $L_{k \pm 1}$.
#    Since $\cos(x + \theta) + \cos(x - \theta) = 2 \cos\theta \cos x$, we get
#    $T^\top L = \lambda L + (1 - \lambda)\mathbf{1}$ with $\lambda = 1 - \eta + \eta\cos\theta$, which is positive
#    for $\eta < 1$.
# 2. *It is useful.* If the class is surely $k$, the price is zero at $q_k = 1$ and positive anywhere else, because
#    the cosine is below 1 for $j \ne k$. So every minimiser classifies separable data perfectly, which is more
#    than the thesis asks of a *non-degenerate* loss.
# 3. *No eigenspace is large.* The eigenvalues of $T$ are $1 - \eta + \eta \cos m\theta$ for $m = 0, \dots, c - 1$.
#    For $\eta > 0$ only $m$ and $c - m$ give the same value, so no eigenspace has dimension above $2 < c - 1$. ∎
#
# Theorem 7.3.2 rests on the conjecture and falls with it. So does Lemma 7.3.1, which says that tolerated noise cannot
# depend on the input. The three matrices below differ, yet give the ring loss the same $\lambda$, and with it the
# same $\kappa = 1 - \lambda$. Each input may therefore use whichever it likes.

# %%
local = {
    "ring 20%": ring(0.2, 4),
    "symmetric 15%": nb.noise.transition("symmetric", 0.15, 4),
    "10% to the opposite class": 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 2, axis=0),
}
ring_loss = theory.Tolerant(ring(0.2, 4))
shared = pd.Series({name: theory.tolerance(ring_loss, T) for name, T in local.items()})
caption = """The eigenvalue of the four-class ring loss under three different noises, computed. If the three agree, the
loss tolerates any mixture of them over the inputs."""
study.table(shared.to_frame("λ"), caption, "tab-ring-eigenvalues")

# %% [markdown]
# What matters is an eigenspace's shape, not its size. Write a basis of it as the columns of a matrix, so that row $k$
# gives class $k$ a point $v_k$; for the ring, the points lie on a circle. Up to a constant, a tolerant loss is
# $v_k \cdot w(q)$ for some $w$. If two classes lie on one ray from the origin they share their cheapest forecasts,
# and a class at the origin finds all forecasts equal. Otherwise $w(q) = -\sum_j q_j v_j / \lVert v_j \rVert$ makes
# each class prefer itself. So:
#
# > A loss that tolerates $T$ and is consistent at every corner of the simplex exists exactly when some eigenspace of
# > $T^\top$ with $\lambda > 0$ puts every class on a ray of its own.
#
# `theory.Tolerant` looks for such an eigenspace, and refuses a matrix that has none, as it does most common ones.


# %% tags=["hide-input"]
def examine(T: np.ndarray) -> tuple[bool, int, bool]:
    shifted = [T - value * np.eye(len(T)) for value in np.linalg.eigvals(T)]
    dimension = len(T) - np.linalg.matrix_rank(shifted, tol=1e-9).min()
    try:
        useful = theory.tolerance(theory.Tolerant(T), T) is not None
    except nb.InputError:
        useful = False
    return bool(theory.redraw_form(T)), dimension, useful


surveyed = noises | {"CIFAR-10 flips 40%": nb.noise.transition("cifar10", 0.4)}
headings = ["form of Theorem 7.3.2", "largest eigenspace", "useful tolerant loss"]
survey = pd.DataFrame(map(examine, surveyed.values()), list(surveyed), headings)
worded = survey.map(lambda found: {"True": "yes", "False": "no"}.get(str(found), found))
caption = """Which noise can be tolerated, computed for ten classes. The thesis's conjecture allows a useful tolerant
loss only where an eigenspace has dimension 9; look at the ring's row."""
study.table(worded, caption, "tab-tolerable-noise")

# %% [markdown]
# ## Does tolerance help in practice?
#
# Tolerance is a statement about the risk, an average over unlimited data. It does not stop a network from memorising
# a finite sample, and it does not promise that gradient descent will find the minimum. The thesis foresaw this for
# losses like the ring's: in a small eigenspace many forecasts cost the same, which leaves gradients little to follow
# (§7.2.3). A rate of 0% shows how well a loss trains with no noise at all; there FCE is CE.
#
# MAE and both tolerant losses are linear in $q$, so a class that the network has ruled out sends almost no gradient.
# Where MAE scores at chance under redraw noise, it has staked everything on the commonest label and cannot recover.
# Under ring noise above 2/3, either neighbour is a likelier label than the true class, so CE and MAE aim wrongly.
#
# Chapter 7 has no published results. On whole datasets we borrow the schedule of
# [risk bounding](risk_bounding.ipynb). Our network is by default a multilayer perceptron (MLP).

# %% tags=["remove-input"]
wrong = results.where(rate=lambda rate: rate > 0).mean("setting", "realised_rate")
shares = "; ".join(f"{share:.1%} under {name}" for name, share in wrong.items())
caption = f"""Clean test accuracy (%) at the last epoch, mean ± sd, with each column's highest mean in bold. A tolerant
loss is the one built for its column's noise; see how much of its accuracy it keeps as the rate rises. Training labels
in fact wrong: {shares or "none"}."""
results.table(caption, name="tab-tolerant-accuracy", best="column")

caption = """Clean test accuracy (%) at the epoch that noisy validation accuracy chooses, mean ± sd, with each column's
highest mean in bold. Stopping early helps a loss that memorises, but can mislead once a wrong label is commoner than
the right one: for ten classes, above a rate of 0.6 for our redraw noise and 2/3 for the ring."""
results.measure(policy="nes").table(caption, name="tab-tolerant-nes", best="column")

caption = """Calibration error (%) on clean labels at the last epoch, mean ± sd: the gap between confidence and
accuracy, over 15 bins. Lower is better. For a network that is always certain, it is just the error rate."""
calibration.table(caption, name="tab-tolerant-calibration")

# %% tags=["remove-input"]
rivals = [name for name in compared if name != "tolerant" and "tolerant" in compared]
headings = [f"against {report.label(rival)}" for rival in rivals]
settings = results.runs["setting"].unique() if rivals else []
leads = pd.DataFrame(index=settings, columns=headings, dtype=object)
for setting in settings:
    for rival in rivals:
        gap = results.where(setting=setting).paired("loss", "tolerant", rival)
        leads.loc[setting, f"against {report.label(rival)}"] = gap.cell()
caption = f"""The tolerant loss's lead over each rival in points of clean test accuracy at the last epoch, paired by
seed. An interval that spans zero leaves their order open. {results.provenance}"""
study.table(leads, caption, "tab-tolerant-lead")

caption = """Clean test accuracy (%) at the last epoch with no noise, where the thesis would expect the ring loss to
struggle, mean ± sd. The book's seeds here were first trained after the claim was written."""
confirming.table(caption, name="tab-ring-clean")

earlier = results.where(noise="ring", rate=0, loss="tolerant")
if earlier and set(confirming.runs["seed"]) != set(earlier.runs["seed"]):
    study.say(f"""
        On the planned seeds the same loss ended at {earlier.mean():.1f}%. It varies so much from seed to seed that
        these runs show the sign of its gap to CE, and say little of the size.
    """)

# %% [markdown]
# ## Verdicts
#
# Differences are in points, paired by seed, with a 95% t-interval. A rule whose threshold lies inside the interval is
# inconclusive. The thesis hopes that tolerant losses will generalise well with no correction (§7.1), and by "the cost
# of calibration" it means that they are not proper. It measures neither, so those claims are ours, about our losses.
# A claim about several rates must hold at each. We made the rules that strict after seeing the runs, and judge them on
# the seeds planned at the start; they have not been tried on fresh ones. The ring loss on clean labels has.


# %% tags=["remove-input"]
p, q = np.random.default_rng(0).dirichlet(np.ones(10), (2, 200))
prices = np.array([nb.losses.loss_vector(loss, q) for loss in tried.values()])
order = (p * prices).sum(2).argsort()
kept = [((p @ T.T * prices).sum(2).argsort() == order).all(1) for T in noises.values()]
tolerant = eigenvalues.notna().to_numpy()
agree = np.transpose(kept) == tolerant
what = f"the noise keeps {len(q)} random risks in order exactly when the equation has a solution"
exact = every(
    what, agree, f"pairings of loss and noise, of which {tolerant.sum()} are tolerant"
)
claim = r"A loss is tolerant exactly when $T^\top L = \lambda L + \kappa \mathbf{1}$."
study.claim(claim, exact, "Theorem 7.1.2, as corrected", "tab-tolerance", "theorem")

constant = np.ptp(prices.sum(2), axis=1) < 1e-9
test = every("at 40% the two agree", constant == tolerant[:, 0], "losses")
claim = "A loss tolerates symmetric noise at 40% exactly when its sum over labels is constant."
study.claim(claim, test, "§7.1.2", "tab-tolerance", "theorem")

mistaken = (cheapest > 0.5) != (chance > 0.5)
band = mistaken == ((chance - 0.5) * (chance - threshold) < 0)
test = every("its numerical minimiser errs in that band alone", band, "points")
claim = "The binary tolerant loss is consistent except between $1/2$ and $b/(a + b)$."
study.claim(claim, test, "Lemma 7.2.4", "fig-tolerant-binary", "theorem")

# %% tags=["remove-input"]
dimensions = survey.loc[survey["useful tolerant loss"], "largest eigenspace"]
conjecture = every("each tolerated noise has one", dimensions >= 9, "noises")
claim = "A useful tolerant loss needs an eigenspace of dimension $c - 1$."
study.claim(claim, conjecture, "Conjecture 7.2.5", "tab-tolerable-noise", "theorem")

what = "the range of the ring loss's λ over three different matrices"
test = computed(what, np.ptp(shared).round(9)).above(0)
claim = "No loss tolerates noise that depends on the input."
study.claim(claim, test, "Lemma 7.3.1", "tab-ring-eigenvalues", "theorem")

test = confirming.paired("loss", "tolerant", "ce").below(0)
claim = "The ring loss, confined to a small eigenspace, trains worse than CE even on clean labels."
study.claim(claim, test, "after §7.2.3", "tab-ring-clean", "ours")


# %% tags=["remove-input"]
def differences(runs: Results, rival: str, measured: str) -> dict[str, Quantity]:
    """The tolerant loss minus a rival, in each setting that has noise."""
    noisy = runs.where(rate=lambda rate: rate > 0)
    what = f"the tolerant loss minus {report.label(rival)}, in {measured} at the last epoch,"
    return {
        name: replace(
            noisy.where(setting=name).paired("loss", "tolerant", rival), what=what
        )
        for name in noisy.runs["setting"].unique()
    }


for kind in trained:
    for rival, margin, words in [
        ("ce", 0, "ends more accurate than CE"),
        ("fce", -2, "ends at least as accurate as a correction, to within two points"),
    ]:
        gaps = differences(results.where(noise=kind), rival, "clean test accuracy (%)")
        test = each({name: gap.above(margin) for name, gap in gaps.items()}, "rate")
        claim = f"Under {kind} noise, its tolerant loss {words}."
        study.claim(claim, test, kind="ours", evidence="tab-tolerant-lead")

gaps = differences(calibration, "fce", "calibration error (%)")
test = each({name: gap.above(0) for name, gap in gaps.items()}, "noise and rate")
claim = "Under noise, a tolerant loss is worse calibrated than a correction."
study.claim(claim, test, kind="ours", evidence="tab-tolerant-calibration")

# %% tags=["remove-input"]
study.answer(
    "tolerance",
    f"""Of {agree.size} pairings of a loss and a noise that we tried, {tolerant.sum()} are immune, in that the noise
    keeps the models' expected losses in order. The thesis's equation, with a small correction, sorts {agree.sum()} of
    the {agree.size} correctly. Its conjecture about which noises allow immunity
    {"survives" if conjecture.holds else "fails"} when labels slip to neighbouring classes.""",
    [exact, conjecture],
)
study.verdicts()

# %% [markdown]
# ## What to take away
#
# - A loss tolerates $T$ when it stays in one eigenspace of $T^\top$. Building one needs the pattern of the noise but
#   not its rate. It gives up strict properness and, unless the noise is symmetric, consistency on ambiguous inputs.
# - More noise can be tolerated than the thesis conjectured, but the usual flips between look-alike classes cannot.
# - Tolerance says where the minimum of the risk is, not whether training will reach it. Try a tolerant loss on
#   clean labels first, and compare it with a correction.

# %% tags=["remove-input"]
study

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import numpy as np
import torch

import noisebound as nb
from noisebound.selfcheck import expect, require

# %% [markdown]
# ### 1. Make a loss tolerant
#
# The squared error charges $L(q)_k = \lVert q - e_k \rVert^2$, where $e_k$ is the forecast that is certain of class
# $k$.
#
# 1. Add up its prices over the $c$ labels. Does it tolerate symmetric noise?
# 2. Subtract from each price the mean of all $c$. Which familiar loss is the result, up to a constant?
# 3. What did the subtraction cost?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. Each price is $\lVert q \rVert^2 - 2q_k + 1$, so the sum is $c\lVert q \rVert^2 - 2 + c$. That depends on $q$, and
#    so the loss is not tolerant.
# 2. The mean is $\lVert q \rVert^2 - 2/c + 1$, which leaves $2/c - 2q_k$. This is MAE, less a constant. Its prices sum
#    to zero, so it tolerates symmetric noise at any rate below $(c - 1)/c$.
# 3. Properness. The term $\lVert q \rVert^2$ was the penalty for overconfidence that made $q = p$ cheapest. Without it
#    the expected price is linear in $q$, and is least at a corner.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Test for tolerance
#
# Each row of `prices` is the vector $L(q)$ of one forecast. Find the single pair $\lambda$, $\kappa$ that best fits
# $T^\top L(q) = \lambda L(q) + \kappa \mathbf{1}$ over all rows and labels, by least squares. Return them with the
# largest absolute error of the fit. `np.polyfit` will help.


# %%
def fit_tolerance(prices: np.ndarray, T: np.ndarray) -> tuple[float, float, float]:
    """From (N, c) prices to (λ, κ, the largest error)."""
    ### BEGIN SOLUTION
    before, after = prices.ravel(), (prices @ T).ravel()
    slope, shift = np.polyfit(before, after, deg=1)
    return slope, shift, np.abs(slope * before + shift - after).max()
    ### END SOLUTION


# %% tags=["check"]
q = np.random.default_rng(0).dirichlet(np.ones(3), size=20)
T = nb.noise.transition("symmetric", 0.4, 3)
got = fit_tolerance(nb.losses.loss_vector(nb.losses.make("mae"), q), T)
expect("(λ, κ, error) for MAE", got, [0.4, 0.8, 0], "Fit noisy prices to clean ones.")

T = np.array([[0.8, 0.2, 0.2], [0.12, 0.72, 0.12], [0.08, 0.08, 0.68]])
got = fit_tolerance(nb.losses.loss_vector(nb.theory.Tolerant(T), q), T)
hint = "This T is not symmetric, and each L(q) is a row: check the transpose."
expect("(λ, κ, error) under redraw noise", got, [0.6, 0.4, 0], hint)

got = fit_tolerance(np.array([[0.0, 1.0], [1.0, 0.0], [0.0, 3.0]]), np.eye(2)[::-1])
hint = "Fit all the rows at once, and report the largest error, whatever its sign."
expect(
    "(λ, κ, error) for a loss that is not tolerant",
    got,
    [-25 / 41, 55 / 41, 68 / 41],
    hint,
)
print("For a loss that is not tolerant, (λ, κ, error) =", np.round(got, 3))
print("All checks pass.")

# %% [markdown]
# The fit is exact for some loss. What else must you check before you call it tolerant?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# For a row, $T^\top L$ becomes $L^\top T$, so this time the code has no transpose. One line must fit every entry.
#
# First, $\lambda$ must be positive. MAE fits exactly under symmetric noise at any rate, but past $(c - 1)/c$ its slope
# is negative and the noise reverses the ranking of models. Second, you have tried only some forecasts. One misfit
# disproves tolerance, whereas proving it takes algebra. A constant loss also fits, so check that yours can tell a good
# forecast from a bad one.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Build a tolerant loss
#
# Under redraw noise, $T = \lambda I + (1 - \lambda)\, u \mathbf{1}^\top$, a loss is tolerant if $u \cdot L(q)$ is the
# same for every $q$. Rescale cross-entropy's vector, forecast by forecast, so that this constant is 1.


# %%
class RedrawCE(nb.losses.Loss):
    def __init__(self, u: list[float]) -> None:
        super().__init__()
        self.u = u

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        """From (N, c) log-probabilities to (N, c) prices, one for each label."""
        u = log_q.new_tensor(self.u)
        ### BEGIN SOLUTION
        return log_q / (log_q @ u).unsqueeze(-1)  # the two minus signs cancel
        ### END SOLUTION


# %% tags=["check"]
u = [0.6, 0.3, 0.1]
q = np.random.default_rng(0).dirichlet(np.ones(3), size=5)
prices = RedrawCE(u).vector(torch.tensor(q).log())
require(getattr(prices, "shape", None) == (5, 3), "Return a price for every label.")
hint = "A plain sum suits only symmetric noise, and each row needs its own scale."
expect("u·L(q)", prices.numpy() @ u, np.ones(5), hint)
scales = prices.numpy() / np.log(q)
require(np.allclose(scales, scales[:, :1]), "Each row must be a multiple of CE's.")
print("L(q) =", prices[0].numpy().round(3), "at q =", q[0].round(3))
print("All checks pass.")

# %% [markdown]
# What are $\lambda$ and $\kappa$ for your loss? What must you know about the noise in order to use it?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Since $T^\top L = \lambda L + (1 - \lambda)(u \cdot L)\mathbf{1}$ and $u \cdot L = 1$, the slope is the matrix's own
# $\lambda$, the share of labels that are not redrawn, and $\kappa = 1 - \lambda$. The code never mentions $\lambda$, so
# one loss serves at every rate. You do need $u$, the labels that the annotator favours when guessing. If $u$ is
# uniform, this is $c$ times NCE.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: tolerance on a finite sample
#
# Two models always forecast with certainty. One is right on 80% of inputs and the other on 70%, independently. MAE
# tolerates symmetric noise, so the first has the lower noisy risk at any rate below 0.9. How often does it have the
# strictly lower *mean loss on $n$ noisy labels*? Estimate that for rates of 0, 0.45 and 0.72, with $n$ from 100 to
# 2,500.

# %%
rng = np.random.default_rng(0)


def draw(rate: float, n: int, trials: int = 500) -> np.ndarray:
    """Ten-class labels, a row a trial, for inputs whose true class is always 0."""
    T = nb.noise.transition("symmetric", rate, 10)
    return rng.choice(10, size=(trials, n), p=T[:, 0])


# draw(0.2, n) also serves as the predictions of a model that is 80% right.
### BEGIN SOLUTION
for rate in (0, 0.45, 0.72):
    for n in (100, 500, 2500):
        labels = draw(rate, n)
        better, worse = ((draw(error, n) != labels).mean(1) for error in (0.2, 0.3))
        print(f"λ = {1 - rate / 0.9:.1f}, n = {n:4}: {np.mean(better < worse):.0%}")
### END SOLUTION

# %% [markdown]
# How must $n$ grow as $\lambda$ shrinks? In what sense, then, is a tolerant loss blind to noise?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# On a certain forecast MAE is twice the error count, so the code compares error rates. The noise shrinks the expected
# gap between the models by the factor $\lambda$, while the scatter of the measured gap falls only as $1/\sqrt n$.
# Keeping the same reliability therefore takes of the order of $1/\lambda^2$ times as many labels. (Fewer here, because
# noise also makes the two models' scores differ on fewer samples.) Compare the rows in which $\lambda^2 n$ is about the
# same. Tolerance removes the bias from the ranking, but it cannot put back the information that the noise destroyed.
# <!-- END SOLUTION -->
