# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Risk bounding
#
# **How low should the training loss go when some labels are wrong?** Not to zero. If four labels in ten were
# changed at random, even someone who knows every true class is surprised by four labels in ten, and pays for
# that surprise in loss. A network that pays less has memorised the mistakes.
#
# Chapter 5 of Toner's thesis turns this into a method. It computes that unavoidable loss from the noise rate
# alone, calls it the *noise-bound* $B$, and trains the network to sit at $B$ instead of at zero. This page
# derives the bound, tests it, and sets the results beside the published ones.
#
# Holding the training loss at a fixed level is *flooding*, which the thesis credits to Ishida et al. (ICML 2020). What
# it adds is a way to derive the level from the noise. The chapter also appeared as Toner and Storkey's paper,
# *Label Noise: Correcting the Forward-Correction* (arXiv 2307.13100); we follow the thesis.

# %% tags=["parameters", "hide-input", "publish-full"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # a name such as fashion, or your own .npz or folder of images
model: str = None  # mlp, cnn, cnn_bn or resnet18
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # run each kind of noise at these rates
losses: list[str] = None  # train only these losses, as in [ce, ce+b]
search_bound: bool = None  # search for B*; by default on mnist5k only

# %% tags=["runs", "set-up"]
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import and_

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import noisebound as nb
from noisebound import report
from noisebound.study import Quantity, Results, Study, Test, computed, each, every

study = Study(globals(), protocol="5.2")

# %% [markdown]
# ## The answer in one figure
#
# The experiment is a table with a loss in each row and a kind of noise in each column. The thesis runs five losses in
# pairs, without and with the bound (+B): cross-entropy (CE) and its forward-corrected (FCE), generalised (GCE),
# symmetric (SCE) and with-a-prior (CEP) relatives. Its other losses serve as baselines. A *run* is one cell and one
# seed. Runs with the same seed share their split, their wrong labels and their initial weights, so the difference
# within a pair is due to the bound alone.

# %% tags=["runs"]
compared = study.losses  # or a list of your own, such as ["ce", "ce+b", "taylor"]
if study.dataset in ("tiny_imagenet", "animal10n") and not losses:  # Table C.4
    compared = [name for name in compared if name not in ("spherical", "sce+b")]
quick = study.profile == "laptop" and rates is not None  # so, fewer runs at new rates
if quick and not losses:
    compared = [n for n in compared if n.endswith("+b") or f"{n}+b" in compared]

results = study.run(study.columns, loss=compared)


def telling(column: nb.experiments.Run) -> tuple[bool, ...]:
    """The column to look at closely has symmetric noise at 40%, on photos if any."""
    return column.noise == "symmetric", column.rate == 0.4, column.dataset == "cifar10"


focus = max(study.columns, key=telling)

# %% tags=["hide-input"]
pairs = [name for name in compared if f"{name}+b" in compared]
in_focus = results.where(dataset=focus.dataset, noise=focus.noise, rate=focus.rate)
focus_name = f"{report.setting(focus.noise, focus.rate)} noise"
focus_name += f" on {report.label(focus.dataset)}"

shown = [name for name in ("ce", "gce", "sce", "fce") if name in pairs] or pairs
drawn = [name + suffix for name in shown for suffix in ("", "+b")] or compared[:4]
drawn = in_focus.where(loss=drawn).forms()
axes = drawn.plot(y=["train_loss", "test_accuracy"], hue="form", panels="loss")
bounds = drawn.mean("loss", "bound").dropna().rename(report.label)
for ax in axes[0]:
    if (name := ax.get_title().split(",")[0]) in bounds:
        ax.axhline(bounds[name], color="black", linestyle=":", label="the bound B")
    ax.set_ylim(min(0, ax.get_ylim()[0]), None)
drawn.figure(
    f"""Training loss (above) and clean test accuracy (below) with and without the bound, under {focus_name}. Watch what
    happens to the accuracy once an unbounded loss sinks through the dotted floor. Lines are means and bands the range
    over seeds.""",
    alt="Training loss above and clean test accuracy below, by epoch, for each loss with and without its bound.",
    name="fig-bounded-training",
)

# %% tags=["remove-input"]
gains = {name: in_focus.paired("loss", f"{name}+b", name) for name in pairs}
lines = [f"- {report.escape(report.label(name))}: {gains[name]}" for name in pairs]
study.say(
    f"Under {focus_name}, the bound changes the final accuracy by this many points:\n\n"
    + "\n".join(lines or ["- No loss was run both with and without its bound."])
)

# %% [markdown]
# ## Robust losses are noise models in disguise
#
# Write a loss as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the label turns out to be
# $k$. If labels are drawn from $p$, the expected price is $p \cdot L(q)$. A *proper* loss, such as cross-entropy
# (CE), makes honesty the best policy: the cheapest forecast is $q = p$.
#
# The *forward correction* FCE scores $Tq$ in place of $q$, where $T_{ij}$ is the chance that class $j$ is labelled
# $i$. It is cheapest when $Tq = p$, so it asks for $T^{-1}p$, which undoes the noise. Lemma 5.2.2 shows that two
# popular robust losses do the same thing with a curved map $f$ in place of the matrix:
#
# $$
# \begin{aligned}
# L_\text{GCE}(q)_k &= (1 - q_k^a)/a, & f^{-1}(p)_k &\propto p_k^{1/(1-a)}, \\
# L_\text{SCE}(q)_k &= -\log q_k + A(1 - q_k), & f^{-1}(p)_k &= p_k / (\lambda - A p_k),
# \end{aligned}
# $$
#
# with $\lambda$ chosen so that the entries sum to one. So we can read a loss's hidden noise model by asking for its
# cheapest forecast.
#
# <details><summary>Deriving Lemma 5.2.2</summary>
#
# **The cheapest forecast.** Both losses charge $\ell(q_k)$, for some falling, convex function $\ell$. Giving class $k$
# a little more probability saves $-p_k\, \ell'(q_k)$ for each unit given. At the cheapest forecast this saving must be
# the same for every class that can occur, or we could gain by moving probability from one to another. Call it
# $\lambda$. By convexity, a forecast that passes this test is the minimum.
#
# - For GCE, $-\ell'(q) = q^{a-1}$. So $p_k\, q_k^{a-1} = \lambda$, and $q_k \propto p_k^{1/(1-a)}$.
# - For SCE, $-\ell'(q) = 1/q + A$. So $p_k (1/q_k + A) = \lambda$, and $q_k = p_k/(\lambda - A p_k)$. The sum of these
#   falls from infinity to zero as $\lambda$ rises from $A \max_k p_k$, so just one $\lambda$ makes it 1.
#
# **The noise model.** Read backwards, the same equations give $p$ from $q$. That is the map $f$, with
# $f(q)_k \propto q_k^{1-a}$ for GCE and $f(q)_k \propto q_k/(1 + A q_k)$ for SCE.
#
# **The proper loss underneath.** Define a new loss by $L_0(s) = L(f^{-1}(s))$. Its expected price $p \cdot L_0(s)$ is
# least when $f^{-1}(s)$ is the cheapest forecast under $L$, which means $s = p$. So $L_0$ is proper, and
# $L(q) = L_0(f(q))$ is its forward correction by $f$, just as FCE is CE's by $T$.
#
# </details>

# %%
chance = 0.5 + 0.499 * np.linspace(-1, 1, 60) ** 3  # closest together near 0.5
p = np.column_stack([chance, 1 - chance])
examples = {
    "CE": nb.losses.make("ce", 2),
    "FCE, η = 0.4": nb.losses.make("fce", 2, noise_rate=0.4),
    "GCE, a = 0.7": nb.losses.make("gce", 2, a=0.7),
    "SCE, A = 8": nb.losses.make("sce", 2, A=8),
    "MAE": nb.losses.make("mae", 2),
}
cheapest = {name: nb.losses.minimiser(loss, p) for name, loss in examples.items()}

# %% tags=["hide-input"]
for (name, q), dash in zip(cheapest.items(), ["-", "-.", "--", ":"] * 3, strict=False):
    colour = report.colour(name.split(",")[0].lower())
    plt.plot(chance, q[:, 0], dash, color=colour, label=name)
plt.xlabel("chance p that the label is class 0")
plt.ylabel("cheapest forecast q for class 0")
study.figure(
    r"""The forecast that each loss asks for, $f^{-1}(p)$, for two classes, computed (thesis Figure 5.2). CE reports $p$
    as it is and the absolute error, MAE, rounds it. The others sharpen it, as if part of the doubt were noise.""",
    alt="Five curves from (0, 0) to (1, 1): CE is the diagonal, MAE a step, and FCE, GCE and SCE lie between.",
    name="fig-noise-models",
)

# %% [markdown]
# ## The floor under the loss
#
# The cheapest forecast still has a price, the *entropy* $\mathcal H(p) = \min_q\, p \cdot L(q)$. Suppose that the label
# of an image $x$ is drawn from $p(x)$. A model that has not seen the label must choose its forecast $q(x)$ before the
# draw, so it expects to pay $p(x) \cdot L(q(x))$, and that is at least the minimum over all forecasts. Averaging over
# the images gives the floor (Lemma 5.4.2):
#
# $$
# \text{expected loss} \;\ge\; \mathbb E_x\, \mathcal H\big(p(x)\big).
# $$
#
# A model that has seen the label escapes this argument, as its forecast can depend on the draw. That is memorising.
#
# Now assume that each image has one true class, and that a share $\eta$ of labels is changed. The labels are
# hardest to predict when the changes are spread evenly over the other $c - 1$ classes (Corollary 5.4.4). That worst
# case is the **noise-bound**:
#
# $$
# B(\eta, c) = \min_q\; u \cdot L(q), \qquad u = \Big(1 - \eta,\ \tfrac{\eta}{c-1}, \dots, \tfrac{\eta}{c-1}\Big).
# $$
#
# <details><summary>Why even spreading is the worst case</summary>
#
# Two facts about $\mathcal H$ are enough. It is *concave*: a blend of two distributions has at least the blend of their
# entropies, because one forecast for both can do no better than a forecast for each. And for a loss that treats the
# classes alike, reordering $p$ leaves it unchanged.
#
# **One image (Lemma 5.4.3).** Its label is right with chance $1 - \eta$, and the rest is shared among the wrong classes
# in some way. Reorder those shares in every possible way, and average: the result is $u$. Each reordering has the same
# entropy, so by concavity $\mathcal H(u) \ge \mathcal H(p)$. In the other direction, $p$ is itself a blend of
# distributions that give all of $\eta$ to a single wrong class, so
# $\mathcal H(p) \ge \mathcal H(1 - \eta, \eta, 0, \dots)$.
#
# **All the images (Corollary 5.4.4).** Let each have its own rate, with the mean $\eta$. As $u$ is a linear function of
# the rate, the mean of the images' $u$ is the $u$ of the mean rate. By concavity again, their mean entropy is at most
# $B(\eta, c)$, and symmetric noise attains it.
#
# A forward correction only narrows the choice of forecasts, from every $q$ to those of the form $Tq$. So the floor of
# the uncorrected loss holds for it too.
#
# </details>
#
# The minimum matters. For a proper loss it falls at $q = u$, but for GCE and SCE it falls at $f^{-1}(u)$, and
# simply evaluating $u \cdot L(u)$ sets the bound too high.

# %%
u = nb.noise.transition("symmetric", rate=0.4, num_classes=10)[:, 0]
bounds = pd.DataFrame(columns=["noise-bound B", "u·L(u)"])
for name in ["ce", "mse", "spherical", "gce", "sce"]:
    loss = nb.losses.make(name, num_classes=10)
    bound = nb.losses.noise_bound(loss, noise_rate=0.4)
    bounds.loc[report.label(name)] = bound, u @ nb.losses.loss_vector(loss, u)


# %% tags=["remove-input"]
caption = r"""The noise-bound at $\eta = 0.4$ and $c = 10$, beside the price of forecasting $u$ itself, computed. They
agree only for the proper losses. GCE has $a = 0.4$ and SCE has $A = 8$."""
study.table(bounds, caption, name="tab-noise-bounds")

# %% [markdown]
# Without noise the cheapest forecast is certainty, and it is free. As $\eta$ rises, certainty gets dearer and the
# floor lifts. CE's cheapest forecast retreats to $1 - \eta$, while GCE's and SCE's stay closer to certainty.

# %% tags=["hide-input"]
sure = 1 - 0.9 * np.linspace(1, 0.005, 30) ** 2  # closest together near certainty
forecasts = np.column_stack([sure, *[(1 - sure) / 9] * 9])


def floor(eta: float) -> None:
    labels = nb.noise.transition("symmetric", eta, 10)[:, 0]
    for ax, name in zip(axes, ["ce", "gce", "sce"], strict=True):
        loss = nb.losses.make(name, num_classes=10)
        prices = nb.losses.loss_vector(loss, forecasts)
        B, best = nb.losses.noise_bound(loss, eta), nb.losses.minimiser(loss, labels)
        ax.plot(sure, prices @ labels, color=report.colour(name))
        ax.plot([0.1, 1], [B, B], "k:", label="the bound B")
        ax.plot(best[0], B, "ko", label="the cheapest forecast")
        ax.set_title(f"{report.label(name)} at η = {eta:g}\nB = {B:z.2f}")
        ax.set(xlim=(0.1, 1.02), ylim=(0, 1.5 * prices[0, 0]))
        ax.set_xlabel("q of the true class")
    axes[0].set_ylabel("expected loss u·L(q)")


_, axes = plt.subplots(1, 3, figsize=(7.5, 3.1))
study.figure(
    r"""The expected loss of a forecast that spreads its doubt evenly, under symmetric noise at rate $\eta$ on ten
    classes, computed. The dot is the cheapest forecast, and the dotted line is its price, the noise-bound.""",
    alt="For CE, GCE and SCE, the expected loss against the forecast for the true class. Each curve touches its bound.",
    name="fig-bound-by-rate",
    slider=report.slider(floor, np.arange(18) / 20, 0.4, "Noise rate η"),
)

# %% [markdown]
# ## The bound from scratch
#
# The **bounded loss** is the distance between $B$ and the mean loss of a batch (Definition 5.3.1):
#
# $$
# \Big|\, B - \frac1N \sum_{i=1}^N L\big(q(x_i)\big)_{y_i} \Big|.
# $$
#
# CE is proper, so its cheapest forecast is $u$ and its bound is $B = -\sum_k u_k \log u_k$. That is the whole method:


# %%
def ce_bound(rate: float, c: int) -> torch.Tensor:
    u = torch.full((c,), rate / (c - 1))
    u[0] = 1 - rate
    return -torch.xlogy(u, u).sum()  # xlogy takes 0 log 0 to be 0


def bounded_ce(logits: torch.Tensor, y: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
    log_q = logits.log_softmax(dim=1)
    prices = -log_q[torch.arange(len(y)), y]
    return (B - prices.mean()).abs()


B = ce_bound(rate=0.4, c=10)
print(f"B = {B:.3f}")

# %% [markdown]
# Above $B$ the gradient is the usual one. Below $B$ it changes sign, and the network unlearns until it is back at
# the floor. To see this, take a batch that is unsure of its labels and one that has memorised them, and ask which way
# each is pushed. The library's `"ce+b"` must give the same loss and the same gradient.

# %%
criterion = nb.losses.make("ce+b", num_classes=10, noise_rate=0.4)
y = torch.arange(10)

for batch, score in {"An unsure": 0.5, "A memorised": 5.0}.items():
    logits = (score * torch.eye(10)).requires_grad_()  # each label gets this score
    ours = bounded_ce(logits, y, B)
    ours.backward()
    push = "up" if logits.grad[0, 0] < 0 else "down"
    print(f"{batch} batch is {ours:.3f} from B. Its labels' scores are pushed {push}.")

    library = criterion(logits, y)
    torch.testing.assert_close(ours, library)
    torch.testing.assert_close(logits.grad, torch.autograd.grad(library, logits)[0])

# %% [markdown]
# In your own code, `criterion` takes the place of `nn.CrossEntropyLoss`. The library bounds any loss in
# `noisebound/losses/bounds.py`, and finds its $B$ in `noisebound/losses/floors.py`.
#
# The mean must be inside the bars. An ideal network pays little for a right label and much for a wrong one, and only
# its average is $B$. Bounding each sample would ask for the same probability on every given label, right or wrong,
# which a network can deliver only by memorising them. For the same reason, a batch must be large enough to hold a fair
# share of both kinds.
#
# Is a forward correction not enough? It has a floor of its own, because $Tq$ is never certain. But a network
# reaches that floor by being sure of every *given* label, and it lies below the entropy. To see this, compare the
# least that each loss can charge a model that knows the labels with what it charges one that knows only the truth.

# %%
T = nb.noise.transition("symmetric", rate=0.4, num_classes=2)
ce, fce = nb.losses.make("ce", 2), nb.losses.make("fce", transition=T)
seen, unseen = [1.0, 0.0], T[:, 0]

entropy, bound = nb.losses.entropy, nb.losses.noise_bound(fce, noise_rate=0.4)
floors = {
    "CE": (entropy(ce, seen), entropy(ce, unseen)),
    "FCE": (entropy(fce, seen), entropy(fce, unseen)),
    "FCE+B": (max(entropy(fce, seen), bound), entropy(fce, unseen)),
}

# %% tags=["remove-input"]
study.table(
    pd.DataFrame(floors, ["lowest training loss", "loss of the optimal model"]).T,
    """How low each loss can go, beside what a model pays that knows only the truth, for two separable classes under 40%
    symmetric noise, computed (thesis Table 5.1). Any gap between the two is a reward for memorising.""",
    name="tab-floors",
)

# %% [markdown]
# ## Every loss under every noise
#
# *Symmetric* noise moves a label to any other class. *Asymmetric* noise moves some classes to a look-alike; for
# digits, 2↔7, 3→8 and 5→6. *Classifier* noise depends on the image: it replaces a label with the guess of a linear
# classifier that is trained only until it is 28% accurate, as the thesis's was.
#
# Where the thesis is silent, these are our readings.
#
# - A symmetric rate is the chance that a label *changes*. Table 5.2 does not say whether a redraw may return the true
#   label, as it may in chapter 6.
# - The thesis tells FCE and the bound "the given noise rate". We tell them the share of *all* labels that change, which
#   is lower when some classes are left alone. Under classifier noise the bound takes $c = 2$, as in §5.5.2.
# - FCE always assumes symmetric noise at that $\eta$, as in C.3.1, and takes CE's bound.
# - CEP is CE plus a prior that pulls the sorted forecast towards $u$. CEP+B bounds the CE term and adds the prior
#   outside, because their sum never falls as low as $B$.
# - Curriculum drops the largest share $\eta$ of each batch's losses, MixUp draws its weight from Beta(1, 1), and
#   Truncated prunes with the current model.
# - The optimiser is Adam. ResNet-18 has a 3×3 stem and no max-pool, and only photos are cropped and flipped.
# - The thesis names no split of EMNIST, so we take `balanced`, with 47 classes.

# %%
results.table(
    """Clean test accuracy (%) at the last epoch, mean ± sd (as in thesis Table 5.2). Compare each bounded loss (+B)
    with its plain form. Bold marks the highest mean of each column, however small its lead.""",
    rows="loss",
    beside=["5.2", "5.3", "C.4"],
    best="column",
    name="tab-bound-results",
)

# %% tags=["remove-input"]
wrong = results.mean("setting", "realised_rate").dropna()
shares = "; ".join(f"{share:.1%} under {name}" for name, share in wrong.items())
study.say(f"Training labels in fact wrong: {shares or 'unknown'}.")
if study.profile == "thesis":
    top5 = results.measure("test_top5")
    top5.table("Top-5 accuracy (%) of the same runs.", beside=["5.3", "C.4"])

# %% [markdown]
# The published tables follow. They come from ResNet-18 on the whole datasets, so with a smaller network or fewer
# images, compare the pattern and not the level. [The replications](replications.ipynb) set our largest runs by them.
# The book's recordings include no cell of Table 5.3 or Table C.4.

# %% tags=["remove-input"]
for number in ("5.2", "5.3"):
    caption = f"""thesis Table {number}, top-1 accuracy (%) on clean labels, mean ± sd, for each loss without and with
    its bound (+B). Bold marks the highest mean of each column. ResNet-18, 100 or 120 epochs, 3 seeds."""
    name = f"tab-published-{number.replace('.', '-')}"
    study.published(number, caption, name=name, best="column", metric="top1")
caption = """thesis Table C.4, top-1 accuracy (%) of ResNet-34 on two larger datasets, for each loss without and with
its bound (+B). The [errata](errata.ipynb) question a few of these cells."""
study.published("C.4", caption, name="tab-published-c4", metric="top1")


# %% tags=["remove-input"]
def record(means: pd.DataFrame) -> str:
    """How bounded losses fare against their own unbounded forms, from a column a loss."""
    names = [name for name in means if f"{name}+b" in means]
    return report.tally(means[[f"{name}+b" for name in names]], means[names])


published = report.published("5.2", "5.3")
cell = ["dataset", "noise", "rate", "metric"]
theirs = published.pivot(index=cell, columns="loss", values="mean")
study.say(f"""
    Counting each pair under each noise, the bounded loss's mean is
    {record(results.mean(["setting", "loss"]).unstack())} comparisons of ours. In the published tables, top-5 columns
    included, it is {record(theirs)}; the thesis's 82% may count those two, which tie only to the decimal printed.
""")

# %% [markdown]
# Digits are easy. [The replications](replications.ipynb#photos-from-scratch) also train the five pairs on photos.
#
# ## When the noise rate is a guess
#
# The bound needs $\eta$, which nobody knows exactly. Guess too low and the floor leaves room to memorise. Guess too
# high and the network is held back before it has learnt the classes. Here the labels stay as they are while the
# *assumed* rate varies.

# %% tags=["runs"]
wide = study.choose(laptop=not quick, thesis=True, full=False, smoke=False)
steps = range(-8, 9) if wide else [-2, 2]
guesses = [round(focus.rate + step / 10, 6) for step in steps if step]
guesses = [g for g in guesses if 0 <= g <= 0.8 and g == study.bearable(g)]
guesses = [None, *guesses]  # None is the truth

for_ce = focus
if study.profile == "thesis" and study.dataset is None:
    for_ce = focus.but(dataset="emnist")  # as in Figure 5.3
tried = [for_ce.but(loss="ce+b"), focus.but(loss="sce+b")]
tried = [run for run in tried if run.loss in compared and run.rate > 0]
guessed = study.run(tried, assumed_rate=guesses)

# %% tags=["hide-input"]
for ax in guessed.plot(x="told_rate", y="value", panels="dataset")[0]:
    ax.axvline(focus.rate, color="black", linestyle=":", label="true rate")
guessed.figure(
    f"""Final accuracy against the rate given to the bound, under {focus_name} (as in thesis Figure 5.3). If the derived
    level is the right one, each curve peaks near the dotted true rate. Bands are the range over seeds.""",
    alt="Clean test accuracy against the assumed noise rate, with a vertical line at the true rate.",
    name="fig-assumed-rate",
)

# %% [markdown]
# ## When the noise is not symmetric
#
# $B$ is the entropy of the *worst* noise at rate $\eta$. The mildest sends every changed label to one other class,
# $(1 - \eta, \eta, 0, \dots)$, and any noise at that rate lies between the two (Lemma 5.4.3). The wider this
# interval, the further $B$ can overshoot the true floor and stop training while there is still something to learn.


# %%
lines = []
for name, classes in product(["ce", "gce", "sce"], [10, 200]):
    loss = nb.losses.make(name, classes)
    for rate in np.linspace(0.02, 0.5, 25):
        lower = nb.losses.entropy(loss, np.pad([1 - rate, rate], (0, classes - 2)))
        lines.append((name, classes, rate, lower, nb.losses.noise_bound(loss, rate)))

limits = pd.DataFrame(lines, columns=["loss", "classes", "rate", "lower", "upper"])
limits["ratio"] = limits["upper"] / limits["lower"]

# %% tags=["hide-input"]
_, axes = plt.subplots(2, 2, figsize=(7.5, 5), sharex=True, sharey="row")
for (classes, name), line in limits.groupby(["classes", "loss"]):
    top, bottom = axes[:, int(classes > 10)]
    scale, look = line["lower"].iloc[-1], {"color": report.colour(name)}
    top.plot(line["rate"], line["lower"] / scale, label=report.label(name), **look)
    top.plot(line["rate"], line["upper"] / scale, ":", **look)
    bottom.plot(line["rate"], line["ratio"], **look)
    top.set(title=f"{classes} classes")
    bottom.set(xlabel="noise rate η")
axes[0, 0].set(ylabel="entropy, scaled")
axes[1, 0].set(ylabel="upper limit / lower limit")
study.figure(
    r"""How far the noise-bound can overshoot the true floor, computed (thesis Figure C.1). Above: the noise-bound
    (dotted) and the entropy of the mildest, pairwise noise (solid), each loss scaled by the latter at $\eta = 0.5$.
    Below: their ratio, which is largest for CE.""",
    alt="Upper and lower entropy limits and their ratio against the noise rate. CE's limits are the furthest apart.",
    name="fig-entropy-interval",
)

# %% [markdown]
# So the bound should suit CE least. The thesis tests this on CIFAR-100 and EMNIST, and reports that the bound harms CE
# there and helps FCE, GCE and SCE (§5.5.3). The book's recordings use 5,000 digits in their place, with more seeds to
# make up for the scatter of so small a set.

# %% tags=["runs"]
side = study.aside(seeds=20)
shapes = [column for column in side.columns if column.noise != "symmetric"]
four = [n for n in compared if f"{n}".removesuffix("+b") in ("ce", "fce", "gce", "sce")]
uneven = side.run(shapes, loss=four)


# %% tags=["hide-input"]
def cell_gains(
    forms: Results, first: str = "bounded", second: str = "unbounded"
) -> pd.DataFrame:
    """A row for each setting and loss: one form's accuracy minus another's."""
    fields = ["dataset", "rate", "setting", "loss"]
    rows = []
    for dataset, rate, setting, name in forms.runs[fields].drop_duplicates().to_numpy():
        gain = forms.where(setting=setting, loss=name).paired("form", first, second)
        what = report.escape(f"{report.label(name)}'s gain under {setting}")
        if gain:
            gain = replace(gain, what=what, spec="+.2f")
            rows.append((dataset, rate, setting, name, gain))
    return pd.DataFrame(rows, columns=[*fields, "gain"])


def as_column(found: pd.DataFrame) -> pd.Series:
    keys = [found["setting"], found["loss"].map(report.label)]
    cells = [gain.cell() for gain in found["gain"]]
    return pd.Series(cells, pd.MultiIndex.from_arrays(keys), dtype=object)


# %% tags=["remove-input"]
caption = """Clean test accuracy (%) at the last epoch when the noise is not symmetric, mean ± sd. Bold marks the higher
mean of each row, however small its lead."""
uneven.forms().table(
    caption, ["setting", "loss"], "form", name="tab-uneven", best="row"
)

uneven_gains = cell_gains(uneven.forms())
caption = """What the noise-bound adds to final clean test accuracy when the noise is not symmetric, in points, paired
by seed. An interval wholly below zero means that the bound does harm."""
study.table(as_column(uneven_gains).to_frame("gain"), caption, "tab-uneven-gains")

# %% [markdown]
# ## If you know the matrix
#
# With $T$ in hand you need not assume the worst. The labels of class $j$ follow column $j$, so for balanced classes the
# exact floor is the mean entropy of the columns (Lemma C.1.3). We call it the **tight bound**:
#
# $$
# B_T = \frac1c \sum_j \mathcal H(T_{\cdot j}).
# $$

# %%
flips = nb.noise.transition("cifar10", rate=0.4)
tight = nb.losses.noise_bound("ce", transition=flips)
worst_case = nb.losses.noise_bound("ce", nb.noise.mean_rate(flips), num_classes=10)

# %% tags=["remove-input"]
study.table(
    pd.DataFrame({"the optimal model's loss": [tight], "noise-bound B": [worst_case]}),
    """CE under CIFAR-10's flips at 0.4, which change a fifth of all labels, computed. The optimal model pays the tight
    bound, so it goes far below the noise-bound without memorising a label.""",
    name="tab-tight-bound",
)

# %% [markdown]
# Does the exact floor train a better network? The thesis does not try it, so we do, under asymmetric noise. Classifier
# noise has no matrix, and FCE is left out because telling it $T$ would change its correction as well as its bound. In
# the book's recordings the tight bound was trained in bfloat16 arithmetic and its rivals in float32, so a small gap may
# owe something to that.

# %% tags=["runs"]
asymmetric = [column for column in shapes if column.noise != "classifier"]
three = [name for name in compared if name in ("ce+b", "gce+b", "sce+b")]
tightened = side.run(asymmetric, loss=three, loss_options=[{"bound": "tight"}])

# %% tags=["remove-input"]
alike = uneven.forms().where(
    noise=[column.noise for column in asymmetric],
    loss=[name.removesuffix("+b") for name in three],
)
levels = alike + tightened.forms().assign(form="tight")
headings = {"unbounded": "no bound", "bounded": "noise-bound", "tight": "tight bound"}
levels.assign(level=levels.runs["form"].map(headings)).table(
    """Clean test accuracy (%) at the last epoch under asymmetric noise, with no bound, with the worst-case floor and
    with the exact one, mean ± sd. Bold marks the highest mean of each row, however small its lead.""",
    rows=["setting", "loss"],
    columns="level",
    name="tab-tight-training",
    best="row",
)

over = {
    "the noise-bound": cell_gains(levels, "tight", "bounded"),
    "no bound": cell_gains(levels, "tight", "unbounded"),
}
shown = {f"gain over {rival}": as_column(found) for rival, found in over.items()}
caption = """What the tight bound adds to final clean test accuracy under asymmetric noise, in points, paired by seed.
It is clearly the better choice where an interval lies wholly above zero."""
study.table(pd.DataFrame(shown), caption, "tab-tight-gains")

# %% [markdown]
# ## Is there a better bound nearby?
#
# Section C.3.2 shifts $B$ in steps of 0.05 and keeps the shift with the best *clean test* accuracy, calling the
# result $B^*$. Nobody with noisy labels can make that choice, so we show it as an oracle, beside the choice that is
# open to them: the shift with the best accuracy on a *noisy* validation set. Each seed makes both choices for itself.
# At the thesis's size the search takes 2,475 runs, so the book's recordings make a smaller one, on 5,000 digits.


# %% tags=["runs"]
def shifted(column: nb.experiments.Run, steps: int) -> list[nb.experiments.Run]:
    shifts = [{"bound_offset": k / 20} if k else {} for k in range(-steps, steps + 1)]
    return nb.experiments.grid(column, loss_options=shifts, validation=0.15)


searcher = study if study.search_bound else side
centre = max(searcher.columns, key=telling)
tuned = [name for name in compared if f"{name}".endswith("+b")]
if study.profile == "thesis":
    near = [shifted(c, 4 if c.noise == "symmetric" else 12) for c in study.columns]
else:
    tuned = [name for name in tuned if name in ("ce+b", "sce+b")]
    near = [shifted(centre, 1 if quick else study.choose(laptop=4, smoke=1))]

usually = searcher.choose(laptop=True, thesis=False)
searching = usually if study.search_bound is None else study.search_bound
search = searcher.run([run for runs in near for run in runs], loss=tuned * searching)

# %%
search = search.assign(
    shift=lambda runs: runs.get("bound_offset", 0 * runs["seed"]).fillna(0),
    noisy=search.measure("noisy_validation_accuracy").runs["value"],
)
search = search.assign(nearness=lambda runs: -runs["shift"].abs())
alike = ["setting", "loss", "model"]
choices = (
    search.best("nearness", alike).assign(choice="B as computed")
    + search.best(["noisy", "nearness"], alike).assign(choice="B* by noisy validation")
    + search.best(["value", "nearness"], alike).assign(choice="B* by test (oracle)")
)

# %% tags=["remove-input"]
layout = {"rows": ["setting", "loss"], "columns": "choice"}
caption = """Clean test accuracy (%) with the bound as computed, and shifted to the $B^*$ that is best on noisy
validation labels or on the test set, mean ± sd (as in thesis Tables C.2 and C.3). The last is an oracle: it is scored
on the labels that chose it, so it cannot lose."""
choices.table(caption, name="tab-bound-search", **layout)
caption = """How far each way of choosing moves the bound from the computed $B$, mean ± sd over seeds (as in thesis
Table C.1). A mean that is small beside its sd is no sign of a better bound."""
choices.table(caption, name="tab-bound-shifts", value="shift", digits=2, **layout)
caption = """thesis Table C.1, how far the bound with the best clean test accuracy lies from the noise-bound. The
[errata](errata.ipynb) discuss the sign of these shifts."""
study.published("C.1", caption, name="tab-published-c1")

starred = report.published("C.2", "C.3").set_index([*cell, "loss"])["mean"]
extra = (starred - theirs.stack()).dropna()
study.say(f"""
    **Published** (Tables C.2 and C.3): the oracle improves on $B$ in {(extra > 0).sum()} of {len(extra)} cells, by a
    median of {extra[extra > 0].median():.1f} points and at most {extra.max():.1f}.
""")

# %% [markdown]
# The best of many runs beats a given one even if the shift does nothing, and most of all on a small test set. So read
# the gain with the shifts: if they scatter around zero, the search has found a lucky run and not a better bound.
#
# ## Verdicts
#
# Differences are in points, paired by seed, with a 95% t-interval. A rule whose threshold lies inside the interval is
# inconclusive. A claim that names several losses or noises holds only if it holds for each, and one clear reversal
# refutes it. Under symmetric noise, each pair is held to the sign that the thesis publishes for it at the same rate.
#
# We chose to judge cell by cell, and not on averages, after seeing the book's runs. It is the stricter test, and the
# signs are the thesis's own. On Fashion-MNIST the three planned seeds leave four gains open. Those are measured again
# on four fresh seeds, a number fixed beforehand, and the fresh seeds alone judge them. The other cells have not been
# repeated. The two claims about the tight bound were written before it was trained. Tuning gains "little" if even the
# oracle adds under 2 points.

# %% tags=["runs"]
left_open = [(0.2, "sce"), (0.2, "cep"), (0.4, "fce"), (0.4, "cep")]
retried = [
    column.but(loss=name)
    for column, name in product(study.columns, compared)
    if column.dataset == "fashion"
    and (column.rate, f"{name}".removesuffix("+b")) in left_open
]
unseen_seeds = study.unused_seeds(4)
fresh = study.run(retried, seed=unseen_seeds)

# %% tags=["remove-input"]
printed = theirs.stack().to_dict()


def published_gain(dataset: str, rate: float, name: str) -> float:
    place = "mnist" if dataset == "mnist5k" else dataset, "symmetric", rate, "top1"
    bounded = printed.get((*place, f"{name}+b"), np.nan)
    return bounded - printed.get((*place, name), np.nan)


even_gains = cell_gains(results.where(noise="symmetric", rate=lambda r: r > 0).forms())
even_gains["published"] = [
    published_gain(row.dataset, row.rate, row.loss) for row in even_gains.itertuples()
]
shown = as_column(even_gains).to_frame("our gain")
caption = """What the noise-bound adds to final clean test accuracy under symmetric noise, in points. Ours is paired by
seed. The **published** gain is the difference of two means in thesis Table 5.2 or 5.3. Runs on mnist5k take
MNIST's. Look for cells whose signs disagree."""
if fresh:
    named = fresh.assign(
        setting=report.with_setting(fresh.runs, dataset=True)["setting"]
    )
    found = cell_gains(named.forms())
    again = {(row.dataset, row.rate, row.loss): row.gain for row in found.itertuples()}
    later = [again.get((r.dataset, r.rate, r.loss)) for r in even_gains.itertuples()]
    shown["on fresh seeds"] = [g.cell() if g else report.Cell(np.nan) for g in later]
    caption += f" Where a gain was measured again, on {len(unseen_seeds)} fresh seeds, that is the one that counts."
    both = zip(later, even_gains["gain"], strict=True)
    even_gains["gain"] = [new or planned for new, planned in both]
shown["published gain"] = [report.Cell(g, "+.1f") for g in even_gains["published"]]
study.table(shown, caption, "tab-bound-gains")


# %% tags=["remove-input"]
def by_cell(found: pd.DataFrame, what: str) -> dict[str, Quantity]:
    names = found["loss"].map(report.label) + ", " + found["setting"]
    gains = (replace(gain, what=what) for gain in found["gain"])
    return dict(zip(map(report.escape, names), gains, strict=True))


def positive(found: pd.DataFrame, what: str) -> Test:
    tests = {name: gain.above(0) for name, gain in by_cell(found, what).items()}
    return each(tests, "loss and setting")


def listing(names: list[str]) -> str:
    *others, last = list(dict.fromkeys(map(report.label, names))) or [""]
    return report.escape(f"{', '.join(others)} and {last}" if others else last)


def on(some: Results) -> str:
    names = listing(some.runs["dataset"])
    return names and f", on {names}"


for (data, name), cells in even_gains.groupby(["dataset", "loss"], sort=False):
    tests, effects = [], {}
    for row in cells.itertuples():
        verb = "harms" if row.published < 0 else "helps"
        tests.append(row.gain.below(0) if verb == "harms" else row.gain.above(0))
        effects.setdefault(verb, []).append(f"{row.rate:.0%}")
    parts = [f"{v} {listing([name])} at {listing(at)}" for v, at in effects.items()]
    claim = f"On {listing([data])}, the bound {' and '.join(parts)}."
    if cells["published"].notna().all():
        source = "Table 5.3" if data == "cifar100" else "Table 5.2"
        study.claim(claim, reduce(and_, tests), source, "tab-bound-gains")
    else:
        study.claim(claim, reduce(and_, tests), evidence="tab-bound-gains", kind="ours")

# %% tags=["remove-input"]
opening = "Under each noise that is not symmetric, the bound"
others = uneven_gains.query("loss != 'ce'")
claim = f"{opening} helps {listing(others['loss']) or 'FCE, GCE and SCE'}{on(uneven)}."
test = positive(others, "the bound's gain")
study.claim(claim, test, "§5.5.3", "tab-uneven-gains")
for_plain = by_cell(uneven_gains.query("loss == 'ce'"), "the bound's gain")
test = each({name: gain.below(0) for name, gain in for_plain.items()}, "setting")
study.claim(f"{opening} harms CE{on(uneven)}.", test, "§5.5.3", "tab-uneven-gains")

for rival, found in over.items():
    names = listing(found["loss"]) or "CE, GCE and SCE"
    claim = f"Under asymmetric noise, the tight bound beats {rival} for {names}{on(levels)}."
    test = positive(found, f"the tight bound minus {rival}")
    study.claim(claim, test, evidence="tab-tight-gains", kind="ours")

# %% tags=["remove-input"]
for name in ("ce+b", "sce+b"):
    tests = {}
    for guess in guesses[1:]:
        if np.isclose(abs(guess - focus.rate), 0.2):
            lead = guessed.where(loss=name).paired("told_rate", focus.rate, guess)
            lead = replace(lead, what="the true rate's lead")
            tests[f"{guess:.0%}"] = lead.above(0)
    claim = f"{report.label(name)} does better at the true noise rate than at a guess that is 20 points off."
    test = each(tests, "guess that is 20 points off")
    study.claim(claim, test, "Figure 5.3", "fig-assumed-rate")

by_choice = choices.assign(form=choices.runs["choice"])
found = cell_gains(by_choice, "B* by test (oracle)", "B as computed")
tests = {k: gain.below(2) for k, gain in by_cell(found, "the oracle's gain").items()}
claim = f"Tuning the bound gains little{on(search)}."
study.claim(claim, each(tests, "loss and setting"), "C.3.2", "tab-bound-search")

ratios = limits.pivot(index=["rate", "classes"], columns="loss", values="ratio")
widest = ratios["ce"] > ratios[["gce", "sce"]].max(axis=1)
test = every("CE has the largest ratio of upper to lower limit", widest, "points")
claim = "CE's entropy depends more on the shape of the noise than GCE's or SCE's."
study.claim(claim, test, "C.2.1", "fig-entropy-interval", kind="theorem")

what = "the optimal model's CE minus $B$, under CIFAR-10's flips at 0.4,"
test = computed(what, tight - worst_case).above(0)
claim = (
    "A training loss below the noise-bound is almost impossible without overfitting."
)
study.claim(claim, test, "§5.4.3", "tab-tight-bound", kind="theorem")
study.verdicts()

# %% [markdown]
# ## What to take away
#
# - Wrong labels put a floor under the loss of any honest model, and the noise rate and the number of classes are
#   enough to estimate it.
# - Bounding a loss costs one subtraction and one absolute value a batch. It needs no clean label and no validation
#   set, but it does need a rough noise rate.
# - The noise-bound is a worst case. It is exact for symmetric noise and too high for any other, most of all for CE,
#   and a bound that is too high can do worse than none. If you know $T$, the tight bound removes the overshoot, though
#   that is no promise of beating the unbounded loss. It can also be
#   [estimated from the noisy labels](open_questions.ipynb#can-the-bound-survive-asymmetric-noise).
# - If you can spare a validation set, [early stopping](early_stopping.ipynb) is the other remedy, and needs no rate.
#   [The comparison](comparison.ipynb) sets the two side by side.
# - The argument assumes one true class for each input. Where classes overlap, the true floor is higher.

# %% tags=["remove-input"]
study

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import numpy as np

import noisebound as nb
from noisebound.selfcheck import expect

# A short run: 1,000 digits to train on, 200 to validate and 800 to test.
short = nb.experiments.Run(subset=2000, validation=0.1, test=0.4, batch_size=100)

# %% [markdown]
# ### 1. Too good to be true
#
# A dataset has five classes, each image has one true class, and 20% of the labels were changed symmetrically.
#
# 1. Compute CE's noise-bound by hand, in natural logarithms.
# 2. A colleague's training loss has fallen to 0.1. What do you know about the network, without a test set?
# 3. What is the bound at a rate of 0.8, and which network attains it?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. CE is proper, so the cheapest forecast is $u$ itself and $B = -0.8 \log 0.8 - 0.2 \log(0.2/4) \approx 0.78$.
# 2. No forecast made without seeing a label can expect to pay less than $B$ for it. On a large training set, then,
#    0.1 is possible only by remembering individual labels, wrong ones included. On fresh noisy labels the same network
#    can expect to pay at least $B$.
# 3. Every label then has the chance 0.2 whatever the class, so $B = \log 5$. A network that ignores the image and
#    forecasts evenly attains it: the labels have nothing left to teach.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Derive a bound
#
# GCE charges $(1 - q_k^a)/a$, and its cheapest forecast for labels that follow $u$ has $q_k \propto u_k^{1/(1-a)}$.
# Compute its noise-bound $B(\eta, c)$ for $0 < a < 1$, with NumPy alone.


# %%
def gce_bound(rate: float, c: int, a: float) -> float:
    ### BEGIN SOLUTION
    chances = np.array([1 - rate] + [rate / (c - 1)] * (c - 1))
    best = chances ** (1 / (1 - a))
    best /= best.sum()
    return float(chances @ (1 - best**a) / a)
    ### END SOLUTION


# %% tags=["check"]
for rate, c, a in [(0.4, 10, 0.4), (0.2, 2, 0.7), (0.6, 100, 0.5), (0.0, 10, 0.7)]:
    gce = nb.losses.make("gce", c, a=a)
    u = nb.noise.transition("symmetric", rate, c)[:, 0]
    at_u = u @ nb.losses.loss_vector(gce, u)
    slips = {"That is the price of forecasting u, but GCE is not proper.": at_u}
    hint = "Do u and your forecast both sum to 1? The labels still follow u."
    wanted = nb.losses.noise_bound(gce, rate)
    expect(f"gce_bound({rate}, {c}, {a})", gce_bound(rate, c, a), wanted, hint, slips)
print("All checks pass.")

# %% [markdown]
# Suppose that you used $u \cdot L(u)$ as the bound. Would the network tend to overfit or to underfit?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The code uses $u$ twice: to find the cheapest forecast, and then to weight that forecast's prices. Substituting one
# into the other gives a closed form, $B = (1 - \lVert u \rVert_{1/(1-a)})/a$.
#
# No forecast is cheaper than the cheapest, so $u \cdot L(u) \ge B$. A floor that is too high turns the gradient round
# while there is still honest progress to make, so the error is towards underfitting.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. The floor when classes are uneven
#
# The tight bound assumes that the classes are equally common. Suppose instead that a share `shares[j]` of the images
# belong to class $j$. Return the least CE that a model which has not seen the labels can expect to pay under the noise
# $T$, with NumPy alone. Some entries of $T$ may be zero.


# %%
def uneven_floor(T: np.ndarray, shares: np.ndarray) -> float:
    ### BEGIN SOLUTION
    logs = np.log(np.where(T > 0, T, 1))  # a label that never occurs costs nothing
    entropies = -(T * logs).sum(axis=0)
    return float(shares @ entropies)
    ### END SOLUTION


# %% tags=["check"]
ce = nb.losses.make("ce")
T = np.array([[0.6, 0.0, 0.1], [0.4, 1.0, 0.2], [0.0, 0.0, 0.7]])
for shares in (np.full(3, 1 / 3), np.array([0.1, 0.8, 0.1])):
    wanted = np.average(nb.losses.entropy(ce, T.T), weights=shares)
    slips = {
        "Weight each class by its share.": nb.losses.noise_bound(ce, transition=T),
        "That model ignores the image.": nb.losses.entropy(ce, T @ shares),
    }
    hint = "Class j's labels follow column j, and 0 log 0 counts as 0."
    got = uneven_floor(T, shares)
    expect(f"The floor for shares of {shares.round(2)}", got, wanted, hint, slips)
    print(f"Shares of {shares.round(2)} have a floor of {got:.3f}.")
print("All checks pass.")

# %% [markdown]
# Suppose that the commonest class is never mislabelled, and that you train against the tight bound for balanced
# classes. Which way do you err? Why does this not arise under symmetric noise?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The floor is a mean over images, so each column's entropy counts as often as its class occurs. A class that is never
# mislabelled has no entropy. If it holds most of the images, the plain mean gives it too little weight and sets the
# floor too high, so the network is held back while it still has something to learn.
#
# Under symmetric noise each column is a reordering of $u$. All have the same entropy, and the weights do not matter.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: insurance that you did not need
#
# You believe that 40% of your labels are wrong, and train with `"ce+b"` accordingly. What if they were all right?
# Compare `"ce"` and `"ce+b"` at true rates of 0 and 0.4, over three seeds. Look at the final `test_accuracy`, and at
# `test_calibration_error`, the gap between the network's confidence and its accuracy.

# %%
task = short.but(assumed_rate=0.4, epochs=15)
# nb.experiments.grid(task, field=[values], ...) makes runs for nb.experiments.run.
### BEGIN SOLUTION
runs = nb.experiments.grid(task, rate=[0, 0.4], loss=["ce", "ce+b"], seed=range(3))
final = nb.experiments.run(runs).query("epoch == 15")
by_case = final.groupby(["rate", "loss"])[["test_accuracy", "test_calibration_error"]]
print(by_case.agg(["mean", "std"]).round(1).to_string())
### END SOLUTION

# %% [markdown]
# On clean labels, what does the bound do to the probability of the true class? Does that have to cost accuracy?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Holding the mean of $-\log q_y$ at $B$ holds the geometric mean of $q_y$ at $e^{-B} \approx 0.21$. That could still
# be the largest of ten entries for every image, so accuracy does not *have* to suffer. But nothing asks for that
# solution: a network that knows some classes and confuses the rest can have the same mean loss. Clean labels bring it
# to the floor early, and from then on the steps down and up cancel, so it has no reason to improve.
#
# Set what is lost at a true rate of 0 beside what is gained at 0.4, and you have the price of guessing the rate too
# high. At either rate the bound forbids confidence, so do not read the outputs as chances of the true class.
# <!-- END SOLUTION -->
