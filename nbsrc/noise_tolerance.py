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
# **Can a loss be blind to label noise?** Some can. For the right pairing of loss and noise, wrong labels only
# rescale the expected loss, so the model that scores best on noisy labels also scores best on clean ones. Nothing is
# corrected, and nobody needs to know the noise rate.
#
# Chapter 7 of Toner's thesis finds the equation that such a pair must satisfy, and solves it for two classes. It
# leaves open how to build these losses for more classes, and it trains no network with them. This page does both,
# and on the way settles the chapter's conjecture.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # mnist5k, mnist, fashion, emnist, cifar10 or cifar100
model: str = None  # mlp, cnn or resnet18
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # train under each kind of noise at these rates
losses: list[str] = None  # train only these losses, as in [ce, tolerant]

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from matplotlib.patches import Patch

import noisebound as nb
from noisebound import report, theory
from noisebound.report import simplex

settings = nb.experiments.settings(globals())
report.use_style()
report.settings(settings.summary())

# %% [markdown]
# ## The answer in one figure
#
# We use two kinds of noise. Under *redraw* noise, an annotator sometimes ignores the image and draws a label from a
# fixed distribution $u$, which here favours class 0. Under *ring* noise, the classes sit in a circle, like the
# months of the year, and a label slips to either neighbour. In both, $T_{ij}$ is the chance that class $j$ is
# labelled $i$, and the rate is the share of labels that change when the classes are balanced.


# %%
def redraw(rate: float, c: int) -> np.ndarray:
    u = 0.5 * np.eye(c)[0] + 0.5 / c
    redrawn = rate * c / (c - 1)  # a redraw may return the true label
    return (1 - redrawn) * np.eye(c) + redrawn * np.outer(u, np.ones(c))


def ring(rate: float, c: int) -> np.ndarray:
    one_way = nb.noise.transition("circular", rate, c)
    return (one_way + one_way.T) / 2


# %% [markdown]
# For each kind, `theory.Tolerant` builds a tolerant loss, as explained below. Its rivals are cross-entropy (CE), mean
# absolute error (MAE), and the forward correction (FCE), which is given the true $T$. The tolerant loss knows the
# pattern of the noise, $u$ or the order of the ring, but not its rate: we always build it for a rate of 0.1.

# %%
nb.losses.register("tolerant", theory.Tolerant)
rows = settings.losses or ["ce", "mae", "fce", "tolerant"]
noise_rates = sorted(settings.rates or [0.0, 0.4, 0.7])
kinds = {"redraw": redraw, "ring": ring}

# %% tags=["hide-input"]
classes = len(nb.data.load(settings.base.dataset).classes)


def cell(kind: str, loss: str, rate: float) -> list[nb.experiments.Run]:
    """One loss under one noise, over the seeds."""
    run = settings.base.but(loss=loss)
    if rate:
        run = run.but(noise=kinds[kind](rate, classes), rate=rate)
    elif loss == "fce":  # with nothing to correct, FCE is CE
        run = run.but(loss="ce")
    if loss.startswith("tolerant"):
        run = run.but(assumed_noise=kinds[kind](0.1, classes))
    if settings.profile == "thesis" and loss in ("mae", "tolerant"):
        run = run.but(lr=1e-3)  # MAE's rate in C.3.1; both losses are linear in q
    return settings.grid(run)


lines = {
    (kind, loss): [run for rate in noise_rates for run in cell(kind, loss, rate)]
    for kind in kinds
    for loss in rows
}
count = settings.check([run for runs in lines.values() for run in runs])

# %% tags=["hide-input"]
parts = []
for (kind, loss), runs in lines.items():
    curves = settings.run(runs)
    error = nb.experiments.outcomes(curves, "test_calibration_error")["last"]
    outcomes = nb.experiments.outcomes(curves)
    parts.append(outcomes.assign(kind=kind, loss=loss, calibration=error))
results = pd.concat(parts, ignore_index=True)
results["setting"] = list(map(report.setting, results["kind"], results["rate"]))

fig, axes = plt.subplots(2, 2, figsize=(7.5, 5.2), sharex=True, sharey="row")
styles = {"ce": ("--", "s"), "mae": (":", "^"), "fce": ("-.", "D")}
for (top, bottom), kind in zip(axes.T, kinds, strict=True):
    for loss, runs in results.query("kind == @kind").groupby("loss", sort=False):
        style, marker = styles.get(loss, ("-", "o"))
        look = {"x": "rate", "errorbar": ("pi", 100), "color": report.colour(loss)}
        look |= {"linestyle": style, "marker": marker, "legend": False}
        sns.lineplot(runs, y="last", ax=top, label=report.label(loss), **look)
        sns.lineplot(runs, y="calibration", ax=bottom, **look)
    top.set(title=f"{kind} noise", ylabel="clean test accuracy (%)")
    bottom.set(xlabel="noise rate", ylabel="calibration error (%)", xticks=noise_rates)
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    f"""Accuracy (higher is better) and calibration error (lower is better) at the last epoch. Lines are means and
    bands the range over seeds. The thesis has no such experiment. {report.provenance(results)}""",
    alt="Clean test accuracy above and calibration error below, against the rate of redraw and of ring noise.",
    name="fig-tolerant-training",
)


# %% tags=["remove-input"]
def lead(rival: str, value: str = "last", **where: object) -> report.Estimate:
    """The tolerant loss minus a rival, paired by seed and averaged over the chosen settings."""
    chosen = results
    for column, wanted in where.items():
        chosen = chosen[chosen[column] == wanted]
    wide = chosen.pivot(index=["seed", "setting"], columns="loss", values=value)
    gaps = wide["tolerant"] - wide[rival]
    return report.estimate(gaps.unstack().mean(axis=1, skipna=False))


highest = noise_rates[-1]
rivals = [loss for loss in rows if loss != "tolerant" and "tolerant" in rows]
means = results.query("rate == @highest").groupby(["kind", "loss"])["last"].mean()
scores = [
    f"- under {kind} noise: "
    + ", ".join(
        f"{report.escape(report.label(loss))} {score:.1f}%"
        for loss, score in means[kind].sort_values(ascending=False).items()
    )
    for kind in kinds
]
unharmed = ""
if noise_rates[0] == 0 and "ce" in rivals:
    unharmed = (
        "With no noise at all, the tolerant loss's accuracy minus CE's is "
        + " and ".join(
            f"{lead('ce', kind=kind, rate=0)} for the {kind} loss" for kind in kinds
        )
        + ". "
    )
report.say(
    f"At a rate of {highest:g}, the mean accuracies over seeds are, from best to worst,\n\n"
    + "\n".join(scores)
    + f"\n\n{unharmed}This page needs {count} runs. Those already in the result store are not trained again."
)

# %% [markdown]
# ## Tolerance is an eigenvalue equation
#
# Write a loss as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the label is $k$. If clean
# labels follow $p$, noisy ones follow $Tp$, and the expected price changes from $p \cdot L(q)$ to
# $Tp \cdot L(q) = p \cdot T^\top L(q)$. A model's *risk* is that price averaged over inputs.
#
# A loss is *tolerant* to $T$ if one increasing function turns clean risk into noisy risk, for every model and every
# data distribution (Definition 7.1.1). Mixing two distributions mixes their risks, so that function must be a
# straight line. This gives Theorem 7.1.2: for some $\lambda > 0$, some number $\kappa$ and all $q$,
#
# $$
# \vphantom{\Big|} T^\top L(q) = \lambda L(q) + \kappa \mathbf{1},
# \qquad\text{so that}\qquad
# \text{noisy risk} = \lambda \cdot \text{clean risk} + \kappa.
# $$
#
# Apart from a constant, then, $L(q)$ never leaves one eigenspace of $T^\top$. The eigenvalue $\lambda$ is the share
# of the gap between two models that survives the noise. `theory.tolerance` tries the equation on a few hundred
# forecasts, and returns $\lambda$ or `None`.
#
# The thesis allows any constant vector in place of $\kappa \mathbf{1}$. That keeps models in order on any one
# distribution, but the shift then depends on the class balance, which the definition forbids. We follow the
# definition; pass `any_offset=True` for the theorem as printed.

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

# %% tags=["hide-input"]
report.table(
    eigenvalues,
    r"""The eigenvalue $\lambda$ of each loss under each noise, computed for ten classes. A dash means not tolerant.
    The forward and backward corrections (FCE, BCE) assume symmetric noise at 40%.""",
    "tab-tolerance",
)

# %% [markdown]
# Most of the table is empty. Even the corrections are not tolerant: a corrected loss on noisy labels imitates a
# *different* loss on clean ones.
#
# ## Symmetric noise and normalisation
#
# Symmetric noise at rate $\eta$ has $\lambda = 1 - \eta c/(c - 1)$, and its eigenspace holds every vector whose
# entries sum to zero. So a loss is tolerant when $\sum_k L(q)_k$ is the same for all $q$. MAE's sum is $2(c - 1)$.
# The condition does not mention $\eta$, so it covers every rate below $(c - 1)/c$. Above that, as in the table's
# second column, $\lambda$ is negative and the noise puts the worst model first.
#
# To give a positive loss a constant sum, divide it by its sum. Doing so to CE gives NCE. Here it is done to the
# generalised cross-entropy (GCE), which also shows how to test a loss of your own.


# %%
class NormalisedGCE(nb.losses.Loss):
    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        prices = 1 - log_q.exp() ** 0.4
        return prices / prices.sum(-1, keepdim=True)


print(f"λ = {theory.tolerance(NormalisedGCE(), noises['symmetric 40%']):.3f}")

# %% [markdown]
# ## What tolerance costs
#
# A tolerant loss has the same cheapest forecast at $p$ as at $Tp$. Two consequences follow.
#
# - It cannot be *strictly proper*, since that forecast cannot equal both $p$ and $Tp$ (Lemma 7.2.8). There is no
#   reason to read its outputs as probabilities.
# - If the noise changes the most likely class of some $p$, the loss backs the wrong class at $p$ or at $Tp$. So it
#   cannot be *consistent*, which means backing the most likely class, everywhere. Only symmetric noise escapes this
#   (Corollary 7.2.2).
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


for scale in (1, 3):
    T = np.eye(2) + scale * np.array([[-a, b], [a, -b]])
    print(f"flips × {scale}: λ = {theory.tolerance(Binary(), T):.1f}")

chance = (np.arange(60) + 0.5) / 60
p = np.column_stack([chance, 1 - chance])
cheapest = nb.losses.minimiser(Binary(), p)

# %% tags=["hide-input"]
threshold = b / (a + b)
binary_wrong = cheapest.argmax(1) != p.argmax(1)
RIGHT, WRONG = "#BFE0F5", "#E69F00"
fig, ax = plt.subplots(figsize=(7.5, 2.9))
ax.axvspan(0, 1, color=RIGHT, label="consistent: the set A")
ax.axvspan(0.5, threshold, color=WRONG, label="backs the wrong class")
ax.step(chance, cheapest[:, 0], "k", where="mid", label="tolerant loss")
ax.plot(chance, chance, "k:", label="a proper loss")
ax.set(xlabel="chance that the clean label is class 0", xlim=(0, 1))
ax.set(ylabel="cheapest forecast for class 0")
ax.grid(False)
fig.legend(loc="outside upper center", ncols=4)
report.figure(
    fig,
    f"""The binary tolerant loss at $a = {a}$ and $b = {b}$, computed (thesis Lemma 7.2.4). It changes its mind at
    $b/(a + b) = {threshold:.3f}$, the point that the noise leaves where it is, and not at one half.""",
    alt="The cheapest forecast jumps from 0 to 1 to the right of one half, leaving a band where it is wrong.",
    name="fig-tolerant-binary",
)

# %% [markdown]
# ## Any number of classes
#
# The matrices of Theorem 7.3.2 are those in which the chance of receiving a wrong label depends on that label
# alone. They are exactly our redraw noise, for some $u$:
#
# $$
# \vphantom{\Big|} T = \lambda I + (1 - \lambda)\, u \mathbf{1}^\top .
# $$
#
# The theorem's $\eta_i$ is $(1 - \lambda) u_i$, so $\lambda > 0$ needs $\sum_i \eta_i < 1$; the printed $> 1$ is a
# slip. `theory.redraw_form` recognises such a matrix and returns $\lambda$ and $u$.

# %%
T = np.array([[0.8, 0.2, 0.2], [0.12, 0.72, 0.12], [0.08, 0.08, 0.68]])
kept, u = theory.redraw_form(T)
print(f"λ = {kept:.1f} and u = {u.round(2)}")

# %% [markdown]
# The thesis asks which losses suit these matrices, and where they are consistent (§7.4.0.1). Since
# $T^\top L = \lambda L + (1 - \lambda)(u \cdot L)\mathbf{1}$, it is enough that $u \cdot L(q)$ is constant. One way
# is to normalise by $u \cdot L(q)$ in place of the plain sum. Another is to add a charge to MAE for backing the
# classes that the noise favours, and this is what `theory.Tolerant` does:
#
# $$
# L(q)_k = 1 - q_k + u \cdot q,
# \qquad
# p \cdot L(q) = 1 - (p - u) \cdot q .
# $$
#
# The cheapest forecast stakes everything on the largest entry of $p - u$. That is the most likely class whenever
# its lead over the runner-up exceeds $\max u - \min u$. With two classes this is the binary loss above, shifted and
# rescaled.

# %%
p = simplex.grid(200)
targets = [np.full(3, 1 / 3), u, np.array([0.8, 0.1, 0.1])]
consistent = []
for target in targets:
    loss = theory.Tolerant(0.6 * np.eye(3) + 0.4 * np.outer(target, np.ones(3)))
    consistent.append(p[np.arange(len(p)), loss.decision(p)] == p.max(1))

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, len(targets), figsize=(7.5, 3.6))
for ax, target, inside in zip(axes, targets, consistent, strict=True):
    simplex.frame(ax, ["0", "1", "2"])
    simplex.shade(ax, p, inside, [WRONG, RIGHT])
    for edge in (1 - np.eye(3)) / 2:
        ax.plot(*simplex.project([np.full(3, 1 / 3), edge]).T, "k:", linewidth=1)
    (dot,) = ax.plot(*simplex.project(target), "ko", label="u")
    entries = ", ".join(f"{entry:.2g}" for entry in target)
    ax.set_title(f"u = ({entries})\n{inside.mean():.0%} consistent", pad=12)
keys = [Patch(color=RIGHT, label="consistent: the set A")]
keys += [Patch(color=WRONG, label="backs the wrong class"), dot]
fig.legend(handles=keys, loc="outside lower center", ncols=3)
report.figure(
    fig,
    """Where the tolerant loss is consistent, computed; thesis Figure 7.1 sketches such a set. Each point is a clean
    distribution $p$ over three classes, and the dotted lines mark where its most likely class changes.
    The loss suits a dataset if
    every input's $p$ lies in the blue region.""",
    alt="Three triangles. As u moves towards class 0, an inconsistent region grows between u and the centre.",
    name="fig-tolerant-region",
)

# %% [markdown]
# The corners are blue, so data with one true class for each input are safe. No tolerant loss can turn the whole
# triangle blue unless $u$ is uniform: noise slides $p$ straight towards $u$, so the loss must make one decision along
# each ray from $u$, and some rays cross a dotted line. We do not claim that this region is the largest possible.
#
# ## The ring: a counterexample to the conjecture
#
# Conjecture 7.2.5 says that a useful tolerant loss needs an eigenspace of dimension $c - 1$, which would make redraw
# noise the only kind that can be tolerated. The thesis is careful to call this unproved. For $c \ge 4$ it turns out
# to be false. Put class $k$ at the angle $k\theta$, where $\theta = 2\pi/c$, and charge by how far round the circle
# the forecast is from the label:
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

# %%
T = ring(0.4, 10)
ring_loss = theory.Tolerant(T)
ring_eigenvalue = theory.tolerance(ring_loss, T)
recovered = (ring_loss.decision(np.eye(10)) == np.arange(10)).sum()
dimension = np.unique(np.linalg.eigvalsh(T).round(9), return_counts=True)[1].max()
print(f"λ = {ring_eigenvalue:.3f}; {recovered} classes told apart in {dimension}-D")

# %% [markdown]
# Theorem 7.3.2 rests on the conjecture and falls with it. So does Lemma 7.3.1, which says that tolerated noise cannot
# depend on the input. The three matrices below differ, yet give the ring loss the same $\lambda$, and with it the
# same $\kappa = 1 - \lambda$. Each input may therefore use whichever it likes.

# %%
opposite = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 2, axis=0)
local = [ring(0.2, 4), nb.noise.transition("symmetric", 0.15, 4), opposite]
shared = [theory.tolerance(theory.Tolerant(ring(0.2, 4)), T) for T in local]
print("λ =", np.round(shared, 3))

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
# `theory.Tolerant` looks for such an eigenspace, and refuses a matrix that has none. The thesis's wider message
# stands: many common kinds of noise have none.


# %% tags=["hide-input"]
def can_be_tolerated(T: np.ndarray) -> bool:
    try:
        theory.Tolerant(T)
    except nb.InputError:
        return False
    return True


surveyed = noises | {"CIFAR-10 flips 40%": nb.noise.transition("cifar10", 0.4)}
survey = pd.DataFrame(
    [(bool(theory.redraw_form(T)), can_be_tolerated(T)) for T in surveyed.values()],
    list(surveyed),
    ["has the form of Theorem 7.3.2", "has a useful tolerant loss"],
)
report.table(
    survey.map(lambda answer: "yes" if answer else "no"),
    "Which noise can be tolerated, computed for ten classes.",
    "tab-tolerable-noise",
)

# %% [markdown]
# ## Does tolerance help in practice?
#
# Tolerance is a statement about the risk, an average over unlimited data. It does not stop a network from memorising
# a finite sample, and it does not promise that gradient descent will find the minimum. These tables give the
# numbers behind the first figure. The columns at 0% show how well each loss trains with no noise at all; there FCE
# is CE. Calibration error is the gap between confidence and accuracy on clean labels, averaged over 15 bins.
# Early stopping on noisy labels can mislead once a wrong label is commoner than the right one, which for ten
# classes happens above a rate of 0.6 for our redraw noise and 2/3 for the ring.
#
# Chapter 7 has no published results to compare with. The `thesis` profile borrows the protocol of
# [risk bounding](risk_bounding.ipynb), with ResNet-18 on CIFAR-10, and gives the tolerant losses MAE's learning rate.

# %% tags=["hide-input"]
wrong = results.query("rate > 0").groupby("setting", sort=False)["realised_rate"].mean()
shares = "; ".join(f"{setting}: {value:.1%}" for setting, value in wrong.items())
shares = f"Training labels in fact wrong under {shares}." if shares else ""
for value, what, name in (
    ("last", "Clean test accuracy (%) at the last epoch", "accuracy"),
    (
        "nes",
        "Clean test accuracy (%), stopping early on noisy validation accuracy",
        "nes",
    ),
    (
        "calibration",
        "Calibration error (%) at the last epoch; lower is better",
        "calibration",
    ),
):
    caption = f"{what}. Mean ± sd. {report.provenance(results)} "
    report.show(
        report.table(
            report.summary(results, "loss", "setting", value),
            caption + (shares if value == "last" else ""),
            f"tab-tolerant-{name}",
            best=None if value == "calibration" else "column",
        )
    )

# %% tags=["remove-input"]
words = {True: "ahead", False: "behind", None: "inconclusive"}
leads: dict[str, dict[str, str]] = {
    f"against {report.label(rival)}": {} for rival in rivals
}
for rival, column in zip(rivals, leads.values(), strict=True):
    for setting in results["setting"].unique():
        gap = lead(rival, setting=setting)
        shown = f"{gap.mean:+.1f}, {words[gap.above(0)]}".replace("-", "−")
        column[setting] = shown if gap.count else "diverged"
caption = f"""The tolerant loss's lead in points of accuracy at the last epoch, paired by seed. It is inconclusive
where its 95% t-interval covers zero. {report.provenance(results)}"""
report.show(
    report.table(pd.DataFrame(leads), caption, "tab-tolerant-lead")
    if rivals
    else report.say(
        "The tolerant loss was not run beside another, so there is no pair to compare."
    )
)

# %% [markdown]
# ## Verdicts
#
# Differences are in points at the last epoch, paired by seed, with a 95% t-interval. A rule whose threshold lies
# inside the interval is inconclusive. The thesis states the claims about training only in words, so their rules are
# ours, and they judge our tolerant losses, not every possible one.

# %% tags=["hide-input"]
forecasts = np.random.default_rng(0).dirichlet(np.ones(10), 50)
sums = [nb.losses.loss_vector(loss, forecasts).sum(1) for loss in tried.values()]
agree = (np.ptp(sums, axis=1) < 1e-9) == eigenvalues["symmetric 40%"].notna()
band = binary_wrong == ((chance - 0.5) * (chance - threshold) < 0)
found = [
    report.Verdict(
        "A loss tolerates symmetric noise when its sum over labels is constant, and only then.",
        "§7.1.2",
        "the two properties agree for every loss in the table of eigenvalues, at 40%.",
        f"they agree for {agree.sum()} of {len(agree)}.",
        agree.all(),
    ),
    report.Verdict(
        "The binary tolerant loss is consistent except between $1/2$ and $b/(a + b)$.",
        "Lemma 7.2.4",
        "its numerical minimiser backs the wrong class in that band and nowhere else.",
        f"it matches the band at {band.sum()} of {len(band)} points.",
        band.all(),
    ),
    report.Verdict(
        "A useful tolerant loss needs an eigenspace of dimension $c - 1$, and so needs redraw noise.",
        "Conjecture 7.2.5, Theorem 7.3.2",
        "no loss tolerates ring noise on ten classes and tells them all apart with a smaller eigenspace.",
        f"the ring loss has λ = {ring_eigenvalue:.3f} and tells {recovered} apart, in {dimension} dimensions.",
        not (recovered == 10 and dimension < 9),
    ),
    report.Verdict(
        "No loss tolerates noise that depends on the input.",
        "Lemma 7.3.1",
        "different matrices do not give one useful loss the same λ and κ.",
        f"the ring loss has λ = {', '.join(f'{value:.3f}' for value in shared)} under three different matrices.",
        np.ptp(shared) > 1e-9,
    ),
]
for kind in kinds if highest else ():
    where = report.setting(kind, highest)
    if "ce" in rivals:
        gap = lead("ce", kind=kind, rate=highest)
        claim = f"A tolerant loss generalises well despite {kind} noise."
        rule = f"its accuracy minus CE's is above zero, noise: {where}."
        found.append(report.Verdict(claim, "§7.1", rule, f"{gap}.", gap.above(0)))
    if "fce" in rivals:
        gap = lead("fce", kind=kind, rate=highest)
        claim = f"With a tolerant loss, {kind} noise needs no correction."
        rule = f"its accuracy minus FCE's is above −2, noise: {where}."
        found.append(report.Verdict(claim, "§7.1", rule, f"{gap}.", gap.above(-2)))
if "fce" in rivals:
    gap = lead("fce", "calibration")
    claim = "Tolerance comes at the cost of calibration."
    rule = (
        "averaged over all settings, its calibration error minus FCE's is above zero."
    )
    each = [
        f"{lead('fce', 'calibration', kind=kind)} for the {kind} loss" for kind in kinds
    ]
    measured = f"{gap}, made of {' and '.join(each)}."
    found.append(report.Verdict(claim, "§7.2.3.1", rule, measured, gap.above(0)))
report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - A loss tolerates $T$ when it stays in one eigenspace of $T^\top$. The noise then rescales the risk and leaves
#   the ranking of models alone.
# - Building such a loss needs the pattern of the noise but not its rate. For symmetric noise, a constant sum over
#   labels is enough.
# - A tolerant loss gives up strict properness and, unless the noise is symmetric, consistency on some ambiguous
#   inputs.
# - More noise can be tolerated than the thesis conjectured, but the usual flips between look-alike classes cannot.
# - Tolerance says where the minimum of the risk is, not whether training will reach it. Try a tolerant loss on
#   clean labels first, and compare it with a correction.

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
