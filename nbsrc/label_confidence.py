# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Label confidence
#
# **Can a network have the safety of a robust loss and the fit of cross-entropy?** Cross-entropy (CE) learns every
# label, mistakes included. Its robust relative, generalised cross-entropy (GCE), gives up on labels that it finds
# implausible, the hard but correct ones among them. Ahn, Kim, Baek, Lim and Han use both. One network trains with GCE
# and says how much it believes each label. A second trains with CE, weighted by that belief, and is the one you keep.
# On digits there is little for it to gain, so we also ask how much of any gain is due to the weighting.

# %% tags=["parameters", "hide-input", "publish-full"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # a name such as fashion, or your own .npz or folder of images
model: str = None  # mlp, cnn, resnet18, preact_resnet34 and others
epochs: int = None  # the length of every run; the schedule scales with it
batch_size: int = None  # samples in a batch
lr: float = None  # the initial learning rate
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # run each kind of noise at these rates
losses: list[str] = None  # train only these methods, as in [gce, confidence]
sensitivity: bool = None  # vary m, λ and ρ; by default on mnist5k, at the usual rates

# %% tags=["runs", "set-up"]
from copy import deepcopy
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

import noisebound as nb
from noisebound import report
from noisebound.study import Quantity, Study, Test, every, span
from noisebound.training.confidence import Confidence

study = Study(globals(), protocol="supp2")

# %% [markdown]
# ## The answer in one figure
#
# Unless you choose others, we train the methods of Table 2 in the paper's supplement, and plain CE for scale.

# %% tags=["runs"]
compared = study.losses  # or a list of your own, such as ["gce", "confidence"]
if study.profile != "thesis" and not losses:
    compared = ["ce", *compared]
one_view = study.base.augment == "none"  # a dataset of features has no second view
if one_view and not losses:
    compared.remove("gjs")

results = study.run(study.columns, loss=compared)

# The column to look at closely: the heaviest symmetric noise.
focus = max(study.columns, key=lambda c: (c.noise.startswith("sym"), c.rate))

# %% tags=["hide-input"]
in_focus = results.where(dataset=focus.dataset, noise=focus.noise, rate=focus.rate)
focus_name = report.setting(focus.noise, focus.rate)

drawn = in_focus.where(loss=["ce", "gce", "confidence"]) or in_focus
networks = in_focus.where(loss="confidence").curves.groupby("model", sort=False)
for ax, (_, curves) in zip(drawn.plot()[0], networks, strict=False):
    judge = curves.groupby("epoch")["robust_test_accuracy"].mean()
    ax.plot(judge, "-.", color="grey", label="its robust network, θ")
drawn.figure(
    f"""Clean test accuracy as training goes on (noise: {focus_name}). A curve that peaks and then sinks is memorising
    wrong labels, so compare where the curves end. Lines are means and bands the range over seeds. The learning rate
    falls tenfold at a half and at three quarters of the run.""",
    alt="Clean test accuracy by epoch for CE, GCE and the two networks of the label-confidence method.",
    name="fig-confidence-curves",
)

# %% tags=["remove-input"]
over = {name: in_focus.paired("loss", "confidence", name) for name in ("ce", "gce")}
study.say(f"""
    At the last epoch, the method's lead in points of clean test accuracy is {over["ce"]:+.2f} over CE, and
    {over["gce"]:+.2f} over GCE.
""")
if plain := in_focus.where(loss="ce").measure("train_fit_wrong"):
    study.say(f"""
        Plain CE ends by repeating {plain.mean():.0f}% of the wrong training labels. The less it memorises, the less
        there is for any method to gain.
    """)

# %% [markdown]
# ## The method
#
# Two networks of one shape start from the same weights: $\theta$, the robust one, and $\theta^*$, the one that is kept.
# For a batch with labels $y$, let $\ell$ be each sample's GCE loss under $\theta$, and $\mu$ a running mean of it
# ($\mu \leftarrow 0.7\mu + 0.3\,\bar\ell$). The **confidence** in a label is high when its loss is below the usual:
#
# $$
# h = \sigma\big(0.5\,(\mu + m - \ell)\big), \qquad m = 0.05.
# $$
#
# With two augmented views $x'$ and $x''$ of each image, one step lowers
#
# $$
# \bar\ell
# + \alpha\,\frac{\sum h \cdot \mathrm{CE}\big(f(x';\theta^*), \tilde y\big)}{\sum (1 - h)}
# + \rho\,\mathrm{JSD}\big(f(x';\theta^*), f(x'';\theta^*)\big)
# + \lambda\,\lVert\theta - \theta^*\rVert^2 .
# $$
#
# The first term trains $\theta$. The second trains $\theta^*$ on the labels that $\theta$ believes. The third, a
# Jensen–Shannon divergence (JSD), asks $\theta^*$ for the same answer on both views, and the last keeps the networks
# close. The target $\tilde y$ is the given label for the first quarter of the run, and after that an even mix of the
# label and $\theta$'s forecast. The defaults are $\alpha = 1$, $\rho = 5$, $\lambda = 0.001$ and GCE's $a = 0.7$.
#
# The loss and $h$ are in the supplement. The update of $\mu$ and the recipe for $\tilde y$ come from the main paper
# (Algorithm 1 and §3.3). The rest is our reading: the shared start; $a$; no gradient through $h$, $\mu$ or $\tilde y$;
# the divergence as a mean over the batch; and a floor of a hundredth of the batch size under $\sum(1 - h)$.
#
# ## One step, from scratch
#
# Here is that formula, a term at a time. `judge` is $\theta$, `kept` is $\theta^*$, and `late` says that the first
# quarter of the run is over. It returns the loss and the new $\mu$.


# %%
def confidence_loss(
    judge: nn.Module,
    kept: nn.Module,
    x1: Tensor,
    x2: Tensor,
    y: Tensor,
    mu: float,
    late: bool,
) -> tuple[Tensor, float]:
    label = one_hot(y, 10).double()
    forecast = judge(x1).softmax(1)
    p = (label * forecast).sum(1)
    robust = (1 - p**0.7) / 0.7  # ℓ, each sample's GCE

    mu = 0.7 * mu + 0.3 * robust.mean().item()
    h = torch.sigmoid(0.5 * (mu + 0.05 - robust.detach()))
    target = (label + forecast.detach()) / 2 if late else label
    ce = cross_entropy(kept(x1), target, reduction="none")
    weighted = (h * ce).sum() / (1 - h).sum()

    q1 = kept(x1).softmax(1)
    q2 = kept(x2).softmax(1)
    middle = (q1 + q2) / 2
    jsd = (q1 * (q1 / middle).log() + q2 * (q2 / middle).log()).sum(1).mean() / 2

    pairs = zip(judge.parameters(), kept.parameters(), strict=True)
    distance = sum((one - other).square().sum() for one, other in pairs)
    return robust.mean() + weighted + 5 * jsd + 0.001 * distance, mu


# %% [markdown]
# Two details matter. Without `detach`, the judge could lower the second term by *raising* its own loss, and would be
# rewarded for disbelieving labels. And that term is not a weighted mean. If every label has the confidence $h$, it is
# $h/(1 - h)$ times the mean CE, so a batch that is doubted as a whole teaches less.
#
# One optimiser moves both networks. We take eight steps on one batch of digits with wrong labels, using linear
# networks, and a shift of one pixel for the second view.

# %%
digits = nb.data.load("mnist5k").cut(size=128)
images = torch.tensor(digits.inputs / 255)
x1 = images.flatten(1)
x2 = images.roll(1, dims=-1).flatten(1)
T = nb.noise.transition("symmetric", 0.4, 10)
y = torch.tensor(nb.noise.corrupt(digits.labels, T, seed=0))

torch.manual_seed(0)
start = nn.Linear(784, 10).double()
judge = deepcopy(start)
kept = deepcopy(start)
optimiser = torch.optim.SGD([*judge.parameters(), *kept.parameters()], lr=0.1)

mu = 0.0
by_hand = []
for step in range(8):
    loss, mu = confidence_loss(judge, kept, x1, x2, y, mu, late=step >= 2)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    by_hand.append(loss.item())

# %% [markdown]
# The library's method should take the very same steps, when it is served that batch and those two views.


# %%
class OneBatch:
    def __init__(self) -> None:
        self.given = y
        self.views = [x1, x2]

    def __len__(self) -> int:
        return len(y)

    def view(self, index: Tensor) -> Tensor:
        return self.views.pop(0)


method = Confidence(deepcopy(start), nb.losses.make("gce", a=0.7)).double()
optimiser = torch.optim.SGD(method.parameters(), lr=0.1)
for step in range(8):
    batch = OneBatch()
    method.begin_epoch(batch, epochs_done=step, epochs=8)
    loss = method(batch, index=torch.arange(len(y)))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    assert abs(loss.item() - by_hand[step]) < 1e-9

assert torch.allclose(method.robust.weight, judge.weight)
assert torch.allclose(method.network.weight, kept.weight)
print(f"The last loss is {by_hand[-1]:.6f} by hand, and {loss:.6f} by the library.")

# %% [markdown]
# That class is in `lib/noisebound/training/confidence.py`, where it also has the floor under $\sum(1 - h)$. In a run
# it is one more name, and any loss with a per-sample value can take GCE's place:

# %%
example = nb.experiments.Run(rate=0.4, augment="shift", loss="confidence")
over_sce = example.but(loss_options={"base": "sce", "rho": 1})

# %% [markdown]
# ## Why CE may be used at all
#
# On a label that is plausible enough, a low robust loss forces a low cross-entropy. That is the supplement's Lemma 2.
# Let $p$ be the probability that the network gives the label, and take the difference of the two losses:
#
# $$
# r(p) = \mathrm{GCE} - \alpha\,\mathrm{CE} = \frac{1 - p^a}{a} + \alpha \log p.
# $$
#
# At $p = 1$ it is zero and has the slope $\alpha - 1$. So if $\alpha < 1$ it comes down to zero from above, and
# $r \ge 0$ all the way from some threshold $\tau$ up to 1. It cannot be so for every $p$: as $p \to 0$, CE grows
# without limit while GCE stops at $1/a$.

# %%
a, alpha, published_tau = 0.5, 0.5, 0.2128  # the supplement's example
tau = nb.theory.confidence_threshold(a, alpha)  # the smallest that will do

p = np.geomspace(0.002, 1, 300)
difference = (1 - p**a) / a + alpha * np.log(p)  # GCE − α·CE

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2)
left.semilogx(p, difference, color=report.colour("gce"))
left.axhline(0, color="black", linewidth=0.8)
left.axvline(tau, color="black", ls=":", label=f"smallest τ = {tau:.4f}")
left.axvline(published_tau, color="grey", ls="--", label=f"published {published_tau}")
left.set(xlabel="probability p of the label", ylabel="GCE − α·CE")
weights = np.linspace(0.05, 0.999, 200)
thresholds = [nb.theory.confidence_threshold(a, weight) for weight in weights]
right.plot(weights, thresholds, color=report.colour("gce"))
right.set(xlabel="weight α of CE", ylabel="smallest τ")
study.figure(
    rf"""Where GCE, at $a = {a}$, lies above $\alpha$ times CE; computed. First, at $\alpha = {alpha}$: it does so to
    the right of the crossing, so any $\tau$ there serves Lemma 2. Second: the crossing rises to 1 as $\alpha$ does, so
    there is no threshold at $\alpha = 1$.""",
    alt="First, GCE minus alpha times CE crosses zero at tau. Second, tau rises from 0 to 1 with alpha.",
    name="fig-confidence-threshold",
)

# %% [markdown]
# Theorem 1 builds on this. If $h$ falls as the loss rises and is *zero* for $p < \tau$, then
#
# $$
# \bar\ell \;\ge\; (1 - \bar h)\,\bar\ell + \alpha\,\overline{h \cdot \mathrm{CE}},
# $$
#
# where a bar is a mean over the batch. So the robust loss already contains a weighted cross-entropy. To see why, split
# each sample's loss into a believed part and a doubted part, $\ell = h\ell + (1 - h)\ell$, and bound each from below.
#
# **The believed part.** Where $p \ge \tau$, Lemma 2 gives $\ell \ge \alpha\,\mathrm{CE}$. Everywhere else $h = 0$. So
# $h\ell \ge \alpha\,h\,\mathrm{CE}$ for every sample, and therefore for their mean.
#
# **The doubted part.** The doubt $w = 1 - h$ rises with the loss. So for any two samples, $w_i - w_j$ and
# $\ell_i - \ell_j$ never have opposite signs. Average their product over all $n^2$ pairs, and multiply out:
#
# $$
# 0 \;\le\; \frac{1}{n^2} \sum_{i,j} (w_i - w_j)(\ell_i - \ell_j)
# \;=\; 2\,\big(\overline{w\ell} - \bar w\,\bar\ell\big).
# $$
#
# That is $\overline{(1 - h)\ell} \ge (1 - \bar h)\,\bar\ell$, the supplement's Lemma 1 and Corollary 1: a mean can only
# go up when the larger values get the larger weights. Adding the two parts gives the theorem.
#
# The method steps outside the theorem twice, both times in the believed part, and the supplement says so. Its sigmoid
# is never zero, which is defended by experiment, and it sets $\alpha = 1$, which is defended as a rescaling. To see
# what each does, we draw random batches with a share of implausible labels in each, and compute the *gap*, the left
# side minus the right.

# %%
rng = np.random.default_rng(0)
shape = (5000, 128)  # batches, samples in each
implausible = rng.random(shape) < rng.uniform(0, 0.8, size=(shape[0], 1))
ps = np.where(implausible, rng.beta(0.3, 20, shape), rng.beta(5, 1, shape)).clip(1e-9)

gce = (1 - ps**a) / a
soft = expit(0.5 * (gce.mean(axis=1, keepdims=True) + 0.05 - gce))
cut = nb.theory.confidence_gap(ps, soft * (ps >= tau), a, alpha)
gaps = {
    f"cut to 0 below τ, α = {alpha}": cut,
    f"sigmoid, α = {alpha}": nb.theory.confidence_gap(ps, soft, a, alpha),
    "sigmoid, α = 1": nb.theory.confidence_gap(ps, soft, a, 1),
}

# %% tags=["remove-input"]
lines = [
    (name, report.Cell(100 * (gap < 0).mean()), gap.min()) for name, gap in gaps.items()
]
study.table(
    pd.DataFrame(
        lines, columns=["confidence h", "gaps below zero (%)", "smallest gap"]
    ),
    f"""Ahn et al.'s Theorem 1 on {shape[0]:,} random batches of {shape[1]}, computed. A gap below zero breaks its
    inequality. Only the first row meets its conditions, and the last is the method as it is run.""",
    name="tab-theorem-1",
)

# %% [markdown]
# ## Does the confidence find the wrong labels?
#
# We know which labels we changed, so we can watch $h$ on each kind. Because $\ell$ is at most $1/a$ and the sigmoid is
# gentle, $h$ cannot get near 0 or 1. It tilts the weights and discards nothing.

# %% tags=["hide-input"]
judged = in_focus.where(loss="confidence", realised_rate=lambda share: share > 0)
_, (left, right) = plt.subplots(1, 2)
if judged:
    means = judged.curves.groupby("epoch").mean(numeric_only=True)
    for kind, dash in (("correct", "-"), ("wrong", "--")):
        h, spread = means[f"confidence_{kind}"], means[f"confidence_{kind}_sd"]
        left.plot(h, dash, label=f"{kind} labels")
        left.fill_between(h.index, h - spread, h + spread, alpha=0.2, linewidth=0)
    right.plot(means["confidence_ranking"], color=report.colour("confidence"))
left.set(xlabel="epoch", ylabel="confidence h")
right.set(xlabel="epoch", ylabel="pairs ranked rightly (%)", ylim=(50, 100))
judged.figure(
    f"""Whether the confidence $h$ tells right labels from wrong ones (noise: {focus_name}). First: its mean on each
    kind, ± its standard deviation (sd) over training samples; the further apart the bands, the better. Second: how
    often a right label has a higher $h$ than a wrong one, where 50% is chance. Both are means over seeds.""",
    alt="Confidence in correct and in wrong labels by epoch, and the share of pairs that it ranks rightly.",
    name="fig-confidence-h",
)

# %% [markdown]
# ## Which parts matter?
#
# Table 2 takes the method apart. *Single model* trains one network on the right side of Theorem 1. *Two models* has
# both networks, but no second view and no corrected labels. The rivals are GCE, the Jensen–Shannon loss (JS), and
# generalised JS (GJS), which adds agreement between two views. Nothing was tuned here.
#
# - Our *symmetric* rate is the chance that a label changes. The supplement does not define its own. Following GJS, we
#   take it for a redraw that may return the true label, so that its 80% changes 72% of CIFAR-10's labels, close to our
#   default of 70%. *Asymmetric* noise moves some classes to a look-alike.
# - The supplement's Table 1 gives the batch size, learning rate, weight decay, $\lambda$ and $\rho$, and at its scale
#   we use them for every method. The network, the 400 epochs, the schedule, gradient descent with Nesterov momentum and
#   the augmentation come from the main paper and from GJS. We assume no validation set, and report the last epoch.
# - On digits our defaults are a multilayer perceptron (MLP), fewer epochs, a learning rate of 0.03 and shifts of ±2
#   pixels.
# - JS and GJS take the weight $\pi$ that their authors chose for CIFAR at the nearest noise rate.

# %%
caption = """Clean test accuracy (%) of each method at the last epoch, mean ± sd over seeds. Bold marks each column's
highest mean, which need not be clearly ahead of the next."""
results.table(caption, rows="loss", best="column", name="tab-confidence")

# %% tags=["remove-input"]
for name in ("cifar10", "cifar100"):
    caption = f"""the supplement's Table 2 on {report.label(name)}, accuracy (%), with each column's highest in bold.
    The method's lead over the next best is widest at 80%. Pre-activation ResNet-34, 400 epochs."""
    study.published("supp2", caption, best="column", dataset=name)

# %% [markdown]
# ## Is it the weighting that helps?
#
# The supplement singles out heavy noise and asymmetric noise, so we compare at the highest rate of each kind. The whole
# method meets its three rivals. Then it is taken apart: *two models* against GCE is what the second network and its
# weighted labels add on their own, and the whole method against *two models* is what the rest adds.
#
# In the book's runs, the three planned seeds leave five of the whole method's leads open. Adding seeds until an
# interval clears 0 would make it too sure of itself. So those leads are measured again on four fresh seeds, a number
# fixed beforehand, and the fresh seeds alone judge them.

# %% tags=["runs"]
unseen = study.unused_seeds(4)
flipped = [c for c in study.columns if c.noise == "asymmetric"][-1:]
left_open = [focus.but(loss=name) for name in ("gce", "js", "confidence_two")]
left_open += nb.experiments.grid([focus, *flipped], loss=["gjs", "confidence"])
retried = [run for run in left_open if run.rate > 0 and run.loss in compared]
fresh = study.run(retried, seed=unseen)

# %%
noisy = results.where(dataset=focus.dataset, rate=lambda share: share > 0)
by_rate = noisy.runs.sort_values("rate")
hardest = sorted(by_rate.groupby("noise")["setting"].last(), reverse=True)

rivals = [("confidence", "gce"), ("confidence", "js"), ("confidence", "gjs")]
weighting = ("confidence_two", "gce")
parts = [("confidence", "confidence_two"), ("confidence_two", "confidence_single")]

planned, again = {}, {}
for setting in hardest:
    for pair in [*rivals, weighting, *parts]:
        planned[setting, pair] = noisy.where(setting=setting).paired("loss", *pair)
        again[setting, pair] = fresh.where(setting=setting).paired("loss", *pair)
leads = {key: again[key] or planned[key] for key in planned}

# %% tags=["remove-input"]
against = [leads[key] for key in leads if key[1] in rivals and leads[key].count]
clear = [lead.above(0).holds for lead in against]
tally = f"""clearly for the better in {clear.count(True) or "none"} of {len(clear)} comparisons and clearly for the
worse in {clear.count(False) or "none"}"""

lines = []
for (setting, pair), lead in planned.items():
    line = {"noise": setting, "comparison": " minus ".join(map(report.label, pair))}
    line["lead"] = lead.cell("+.2f")
    if again[setting, pair]:
        line["on fresh seeds"] = again[setting, pair].cell("+.2f")
    if lead:
        lines.append(line)
caption = f"""Leads in points of clean test accuracy at the last epoch, paired by seed. A lead is clear if its interval
leaves out 0. Against GCE, JS and GJS, the whole method changes accuracy {tally}. {noisy.provenance}"""
if fresh:
    caption += f" The last column is from {len(unseen)} other seeds; where it is filled, it is the one that counts."
study.table(pd.DataFrame(lines), caption, "tab-confidence-leads")

# %% [markdown]
# ## How much do m, λ and ρ matter?
#
# The supplement fixes $m$, because the main paper found that it matters little, and picks $\lambda$ and $\rho$ from
# three values each. Here each moves alone, down and up from its default. That is six more runs of the slowest method
# for each seed, so by default they are made on 5,000 digits.

# %% tags=["runs"]
variations = {
    "defaults": {},
    "m = −0.5": {"m": -0.5},
    "m = 0.5": {"m": 0.5},
    "λ = 0.0001": {"lam": 1e-4},
    "λ = 0.01": {"lam": 1e-2},
    "ρ = 1": {"rho": 1.0},
    "ρ = 10": {"rho": 10.0},
}
if one_view:
    del variations["ρ = 1"], variations["ρ = 10"]
side = study if study.sensitivity else study.aside()
usually = side.choose(laptop=not rates, thesis=False)
varying = usually if study.sensitivity is None else study.sensitivity
column = side.columns[study.columns.index(focus)].but(loss="confidence")
tried = [column] if varying and "confidence" in compared else []
varied = {name: side.run(tried, loss_options=[v]) for name, v in variations.items()}

# %% tags=["remove-input"]
first, *others = (runs.assign(variation=name) for name, runs in varied.items())
moved = sum(others, first)
changes = {name: moved.paired("variation", name, "defaults") for name in varied}
lines = [(name, change.cell()) for name, change in changes.items() if change]
study.table(
    pd.DataFrame(lines[1:], columns=["setting", "change from the defaults"]),
    f"""The change in the whole method's clean test accuracy at the last epoch when one setting moves, in points and
    paired by seed (noise: {focus_name}). An interval that includes 0 shows no effect that these runs can detect.
    {moved.provenance or "It needs `sensitivity`, and `confidence` among the losses."}""",
    name="tab-confidence-sensitivity",
)

# %% [markdown]
# ## Verdicts
#
# Differences are in points, paired by seed, with a 95% t-interval. The range of $m$ and the margin of two points are
# ours. That margin rules out only a large effect: on the whole of MNIST, the method's lead over its rivals is smaller.


# %% tags=["remove-input"]
def ahead(lead: Quantity) -> Test:
    """To the digits of the table, which show on which side of 0 an interval ends."""
    return replace(lead, spec="+.2f").above(0)


beats = []
for name in hardest:
    first, second, third = (ahead(leads[name, pair]) for pair in rivals)
    beats.append(first & second & third)
    claim = f"Under {name} noise the method beats each of GCE, JS and GJS."
    study.claim(claim, beats[-1], "supplement, Table 2", "tab-confidence-leads")

claims = "the second view and corrected labels together help", "two networks beat one"
for claim, pair in zip(claims, parts, strict=True):
    lead = in_focus.where(rate=lambda share: share > 0).paired("loss", *pair)
    test = ahead(fresh.where(noise=focus.noise).paired("loss", *pair) or lead)
    claim = (
        f"Under {focus_name} noise, {claim}."
        if focus.rate
        else f"Under noise, {claim}."
    )
    study.claim(claim, test, "supplement, D", "tab-confidence-leads")

# %% tags=["remove-input"]
test = changes["m = −0.5"].within(2) & changes["m = 0.5"].within(2)
claim = f"On {report.label(column.dataset)}, moving the offset $m$ to ±0.5 changes accuracy by under two points."
study.claim(claim, test, "supplement, B", "tab-confidence-sensitivity")

test = every(
    "GCE is at least α·CE from there up to 1",
    difference[p >= published_tau] >= 0,
    "points",
)
claim = rf"At $a = \alpha = 0.5$, $\tau \approx {published_tau}$ is a valid threshold."
study.claim(claim, test, "supplement, Lemma 2", "fig-confidence-threshold", "theorem")

test = every("the gap is not negative", cut >= 0, "random batches")
claim = "With a hard threshold, the robust loss bounds the weighted sum."
study.claim(claim, test, "supplement, Theorem 1", "tab-theorem-1", "theorem")
study.verdicts()

# %% [markdown]
# ## What to take away

# %% tags=["remove-input"]
found = "Label confidence was not compared with its rivals under added noise."
if against:
    place = report.label(focus.dataset)
    if focus.dataset in ("mnist", "mnist5k"):
        place = f"handwritten digits ({place})"
    found = f"""On {place}, the whole method changed accuracy by {span(against)} points
    against the robust losses that its authors compare it with, {tally}."""
if alone := [leads[key] for key in leads if key[1] == weighting and leads[key].count]:
    found += f""" Weighting the labels alone, without the method's second view of each image and its corrected labels,
    changed it by {span(alone)} against the robust loss that does the judging."""
study.answer("confidence", found, beats)

# %% [markdown]
# - The method needs no noise rate and no clean label. It pays with three passes through a network at each step.
# - Its confidence is a gentle tilt. Read it as a ranking of labels, not as the chance that one is right.
# - It has several parts. Before you credit the weighting with a gain, compare *two models* with GCE.
# - The theorem motivates the method but does not cover it as it is run, so the case for it rests on experiments.
# - Its rivals here use the source's settings. [The comparison](comparison.ipynb) gives its two-network form
#   the same tuning as its rivals.

# %% tags=["remove-input"]
study

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import torch

import noisebound as nb
from noisebound.selfcheck import expect, require

# A short run: 1,000 digits to train on, 200 to validate and 800 to test.
short = nb.experiments.Run(subset=2000, validation=0.1, test=0.4, batch_size=100)

# %% [markdown]
# ### 1. How gentle is the tilt?
#
# The confidence is $h = \sigma(0.5\,(\mu + m - \ell))$, with $m = 0.05$ and $\ell$ the GCE loss at $a = 0.7$. Suppose
# that $\mu = 0.6$ and that 40% of the labels are wrong.
#
# 1. What are the largest and smallest values that $h$ can take?
# 2. At best, what share of the total weight falls on wrong labels?
# 3. Could that weighting alone stop the second network from memorising them?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. GCE runs from 0 to $1/a \approx 1.43$, so $h$ runs from $\sigma(0.325) \approx 0.58$ down to
#    $\sigma(-0.39) \approx 0.40$.
# 2. Give every right label the largest and every wrong one the smallest. The wrong ones then hold
#    $0.4 \cdot 0.40 / (0.4 \cdot 0.40 + 0.6 \cdot 0.58)$, about 32% of the weight, where they had 40%.
# 3. No. A network that can fit every label minimises a weighted CE by doing so, whatever the positive weights. They
#    only slow it down. Lasting protection has to come from the other parts: the corrected targets, the agreement
#    between views and the pull towards the robust network.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Score a judge
#
# A judge is useful if it ranks right labels above wrong ones. Given each label's confidence, and which labels are
# wrong, return the percentage of pairs of a right label and a wrong one in which the right one has the higher
# confidence. Count a tie as half.


# %%
def ranked_rightly(h: torch.Tensor, wrong: torch.Tensor) -> float:
    ### BEGIN SOLUTION
    margins = h[~wrong][:, None] - h[wrong]  # a row a right label, a column a wrong one
    wins = (margins > 0).float().mean()
    ties = (margins == 0).float().mean()
    return 100 * (wins + ties / 2).item()
    ### END SOLUTION


# %% tags=["check"]
h = torch.tensor([0.6, 0.55, 0.5, 0.4, 0.45])
wrong = torch.tensor([False, True, False, True, False])
slips = {
    "That is how often the wrong label is ahead.": 100 / 3,
    "That is a share: give a percentage.": 2 / 3,
}
got = ranked_rightly(h, wrong)
expect(
    "The score", got, 200 / 3, "Compare every right label with every wrong one.", slips
)
print(f"Three right labels and two wrong ones score {got:.1f}%.")
got = ranked_rightly(torch.full((5,), 0.5), wrong)
expect("With equal confidences, the score", got, 50, "A tie counts as half.")
print("All checks pass.")

# %% [markdown]
# Why not score a judge by how often $h > 1/2$ agrees with whether the label is right?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Broadcasting a column against a row gives every pair at once. The score is also known as the area under the ROC curve.
#
# A cut at $1/2$ asks whether a loss is below $\mu + m$, so the result would move with $m$ and with the noise rate, even
# for the same judge. When few labels are wrong, believing them all would score well too. The share of pairs depends
# only on the order, and a judge that knows nothing gets 50% at any noise rate.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Train on the theorem
#
# Write the right side of Theorem 1 as a loss for one network, $(1 - \bar h)\,\bar\ell + \alpha\,\overline{h \cdot
# \mathrm{CE}}$, at $a = \alpha = 0.5$. Use a confidence that meets the theorem's conditions: 1 if the label's
# probability is at least $\tau$, and 0 if it is not.


# %%
def theorem_loss(logits: torch.Tensor, y: torch.Tensor, tau: float) -> torch.Tensor:
    ### BEGIN SOLUTION
    ce = torch.nn.functional.cross_entropy(logits, y, reduction="none")
    p = (-ce).exp()
    robust = (1 - (-0.5 * ce).exp()) / 0.5
    h = (p >= tau).float()
    return (1 - h.mean()) * robust.mean() + 0.5 * (h * ce).mean()
    ### END SOLUTION


# %% tags=["check"]
logits = torch.tensor([[0.81, 0.19], [0.96, 0.04]]).log().requires_grad_()
y = torch.tensor([0, 1])  # so that the labels' probabilities are 0.81 and 0.04
slips = {
    "Average over the whole batch, not only the believed labels.": 0.555361,
    "The first term is a product of two means.": 0.852680,
}
got = theorem_loss(logits, y, tau=0.2)
expect("The loss", got, 0.502680, "Only the first label is believed.", slips)
require(getattr(got, "requires_grad", False), "The result has lost its gradient.")
print(f"The loss is {got:.3f}, which the theorem puts below the mean GCE.")
got = theorem_loss(logits, y, tau=0.9)
expect("With no label believed, the loss", got, 0.9, "That should be the mean GCE.")
print("All checks pass.")

# %% [markdown]
# An untrained network gives each of ten classes about the same probability. What does this loss do in its first steps,
# with the published $\tau = 0.2128$? And with the smallest $\tau$ that the chapter found?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# A comparison carries no gradient, so this $h$ needs no `detach`.
#
# Every label starts near $p = 0.1$. That is below the published threshold, so none is believed, and the loss is plain
# GCE until the network has learnt enough to lift some labels over it. The smallest threshold is below 0.1, so there
# every label starts out believed, and the loss is half of CE until some sink under it. Both satisfy the theorem, which
# therefore says little about how training will go.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: does the judge need to be robust?
#
# The metric `confidence_ranking` is the chance, in percent, that a right training label gets more confidence than a
# wrong one. Follow it through 25 epochs of the two-model method at a noise rate of 0.4, with the first network trained
# by GCE at $a = 0.7$ and at $a = 0.05$, which is nearly CE. Use two seeds or more.

# %%
task = short.but(rate=0.4, epochs=25, loss="confidence_two")
# One run is task.but(loss_options={"a": 0.7}, seed=0); nb.experiments.run takes a list.
### BEGIN SOLUTION
judges = [{"a": 0.7}, {"a": 0.05}]
runs = nb.experiments.grid(task, loss_options=judges, seed=range(2))
ranking = nb.experiments.run(runs).pivot(
    index="epoch", columns=["a", "seed"], values="confidence_ranking"
)
print(ranking.iloc[::3].round(1))
### END SOLUTION

# %% [markdown]
# When is each judge at its best? Would the ranking change if you changed the sigmoid's slope, for a given network?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# A wrong label stands out only while the judge knows the classes and has not yet memorised that label. So expect
# both rankings to rise at first, and look for the one that then slides towards 50%, which is guessing. The gradient
# argument says that it will be the judge that is nearer to CE. A robust loss need not raise the peak in order to be
# useful: it can keep the ranking good for as long as the second network is training.
#
# For a given network and $\mu$, $h$ is a decreasing function of $\ell$ at any positive slope, so the order of the
# labels would not change. The slope decides only how strongly the second network acts on that order.
# <!-- END SOLUTION -->
