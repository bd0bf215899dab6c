# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Class-preserving noise
#
# **How much label noise is too much?** It depends less on how many labels are wrong than on where they go. With ten
# classes, eight labels in ten can be scattered at random and the true class is still the commonest label. Send six
# wolves in ten to "dog", and an ordinary network will call them all dogs, however much data it sees.
#
# Chapter 4 of Toner's thesis calls noise *class-preserving* when the most likely class of every input is also its
# most likely label. This page shows why learning needs some such assumption, reduces it to one number that you can
# compute for any noise matrix, and checks the thesis's survey of published experiments. It trains nothing.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis; here it only picks the seeds
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps; nothing is trained
seeds: list[int] = None  # seed the sampled inputs and the random matrices
rate: float = 0.4  # the noise rate of the triangles and the table of thresholds
num_classes: int = 10  # classes in the table of thresholds, where a model allows it
matrix: list = None  # your own T, row by row, as in [[0.9, 0.3], [0.1, 0.7]]

# %% tags=["hide-input"]
from contextlib import suppress

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import yaml
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import noisebound as nb
from noisebound import noise, report, theory
from noisebound.report import simplex

settings = nb.experiments.settings(globals())
rate, num_classes, matrix = settings.rate, settings.num_classes, settings.matrix
if isinstance(matrix, str):  # as papermill's -p passes it
    with suppress(yaml.YAMLError):
        matrix = yaml.safe_load(matrix)
matrix = None if matrix is None else noise.as_transition(matrix)

BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
report.use_style()
in_force = settings.summary() | ({} if matrix is None else {"matrix": "your own"})
del in_force["precision"]  # of training, and there is none
report.settings(in_force)

# %% [markdown]
# ## The answer in one figure
#
# An input has a clean class distribution $p$, and its *dominant class* is the most likely one. Let $T_{ij}$ be the
# chance that class $j$ is labelled $i$. The labels then follow $Tp$, and the noise preserves the dominant class when
#
# $$
# \arg\max_i\, (Tp)_i = \arg\max_i\, p_i.
# $$
#
# With three classes, every $p$ is a point in a triangle, the *simplex*. A corner is certainty about one class and the
# centre is complete doubt. So we can try every $p$ on a fine grid, under three noises in which
# an affected label changes with the same chance, the *rate*.

# %%
noises = {
    "symmetric": noise.transition("symmetric", rate, 3),
    "circular, 0→1→2→0": noise.transition("circular", rate, 3),
    "one-way flip, 0→1": noise.transition("pairwise", rate, 3, flips={0: 1}),
}
points = simplex.grid(240)
kept = {name: theory.preserves(T, points) for name, T in noises.items()}

# %% tags=["hide-input"]
COLOURS, MARKERS = [BLUE, ORANGE, GREEN], "os^"


def triangle(ax: plt.Axes, title: str, tinted: bool = True) -> None:
    """The simplex, divided into the regions in which each class is dominant."""
    simplex.frame(ax)
    for k, corner in enumerate(np.eye(3)):
        left, right = (corner + np.delete(np.eye(3), k, axis=0)) / 2
        region = simplex.project([corner, left, np.full(3, 1 / 3), right])
        tint = (COLOURS[k], 0.2) if tinted else "none"
        ax.fill(*region.T, facecolor=tint, edgecolor="#333333", linewidth=0.8)
    ax.set_title(title)


fig, axes = plt.subplots(1, 3, figsize=(8, 3.1))
for ax, (name, same) in zip(axes, kept.items(), strict=True):
    triangle(ax, name, tinted=False)
    simplex.shade(ax, points, same, [RED, "#eeeeee"])
key = [
    Patch(color="#eeeeee", label="dominant class kept"),
    Patch(color=RED, label="dominant class changed"),
]
fig.legend(handles=key, loc="outside lower center", ncols=2)
shares = ", ".join(f"{1 - same.mean():.0%}" for same in kept.values())
report.figure(
    fig,
    f"""The clean distributions whose dominant class is changed by noise at rate {rate:g}, computed. The lines inside
    each triangle are the borders between classes. Share of each triangle changed, from the left: {shares}.""",
    alt="Three triangles of class distributions, shaded where symmetric, circular and one-way noise change the winner.",
    name="fig-preserved-regions",
)

# %% [markdown]
# Damage starts at the borders, where two classes are nearly level, and reaches the corners last. Whether noise is
# class-preserving therefore depends on the data as well as on $T$: it is, as long as no input lies where the
# class is changed.
#
# ## Why an assumption is needed
#
# Could a clever enough loss cope with any noise? Section 4.2.1 says no, with two worlds that produce the same data.
# Take two classes along a line. In world A the clean distribution is $p$ and the noise is $T_2T_1$. In world B the
# clean distribution is $T_1p$ and the noise is $T_2$.

# %%
T1 = np.array([[0.4, 0.6], [0.6, 0.4]])
T2 = np.array([[0.9, 0.1], [0.1, 0.9]])

x = np.linspace(-1, 1, 200)
chance = 1 / (1 + np.exp(-8 * x))
clean_a = np.stack([1 - chance, chance])  # one column for each input x
clean_b = T1 @ clean_a
noisy_a, noisy_b = (T2 @ T1) @ clean_a, T2 @ clean_b

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 3, figsize=(8, 2.8), sharey=True)
looks = {
    "world A": {"color": BLUE, "linewidth": 3},
    "world B": {"color": ORANGE, "linewidth": 2, "linestyle": "--"},
}
for ax, (world, look), clean, noisy in zip(
    axes[:2], looks.items(), (clean_a, clean_b), (noisy_a, noisy_b), strict=True
):
    ax.plot(x, clean[1], **look)
    ax.set(title=f"the truth in {world}")
    axes[2].plot(x, noisy[1], label=world, **look)
for ax in axes:
    ax.axhline(0.5, color="black", linestyle=":", linewidth=1)
    ax.set(xlabel="input x")
axes[0].set(ylabel="chance of class 1")
axes[2].set(title="the labels that a learner sees")
axes[2].legend()
same_labels = np.allclose(noisy_a, noisy_b)
opposed = (clean_a.argmax(0) != clean_b.argmax(0)).mean()
report.figure(
    fig,
    f"""Two worlds with one noisy distribution, computed (thesis Figure 4.1). Class 1 is dominant above the dotted
    line. The worlds disagree about the dominant class at {opposed:.0%} of the inputs.""",
    alt="The chance of class 1 rises with x in world A and falls in world B, yet their noisy curves coincide.",
    name="fig-no-free-lunch",
)

# %% [markdown]
# A learner sees only the right-hand panel, so it gives the same answer in both worlds, and wherever it is right in
# one it is wrong in the other. There is no free lunch: some worlds must be ruled out in advance. Assuming that the
# noise is class-preserving rules out world A and keeps B, where the labels point the right way. (The thesis's list of
# the two cases gives B's noise as $T_1$; its Figure 4.1 has the intended $T_2$.)
#
# ## Diagonal dominance
#
# Start with the easiest inputs, those whose class is certain. They sit at the corners, and $T$ sends corner $k$ to its
# own column $k$. So they keep their class exactly when the largest entry of each column is on the diagonal,
#
# $$
# T_{kk} > T_{ik} \quad \text{for all } i \ne k,
# $$
#
# which the thesis calls *diagonal dominance*. If every input is certain, as in a *separable* dataset, nothing more is
# needed (Lemma 4.3.7).

# %%
mild = np.array([[0.70, 0.10, 0.25], [0.20, 0.65, 0.15], [0.10, 0.25, 0.60]])
harsh = np.array([[0.35, 0.10, 0.25], [0.55, 0.65, 0.15], [0.10, 0.25, 0.60]])

theory.diagonally_dominant(mild), theory.diagonally_dominant(harsh)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(7, 3.2))
for ax, (name, T) in zip(axes, {"mild": mild, "harsh": harsh}.items(), strict=True):
    negation = "" if theory.diagonally_dominant(T) else "not "
    triangle(ax, f"{name}: {negation}diagonally dominant")
    image = simplex.project(T.T)
    ax.fill(*image.T, facecolor="none", edgecolor="black", linestyle=":", linewidth=1.5)
    for k, corner in enumerate(simplex.project(np.eye(3))):
        arrow = {"arrowstyle": "->", "color": COLOURS[k], "shrinkB": 5}
        ax.annotate("", image[k], corner, arrowprops=arrow)
        ax.scatter(*image[k], c=COLOURS[k], marker=MARKERS[k], ec="black", zorder=3)
report.figure(
    fig,
    """Noise squeezes the simplex into the dotted triangle, computed (thesis Figure 2.1). Each class is dominant in
    the tinted region at its corner. On the left every corner stays in its own region; on the right corner 0 lands
    in the region of class 1.""",
    alt="Two simplices with arrows from each corner to its image under noise. On the right one arrow crosses a border.",
    name="fig-diagonal-dominance",
)

# %% [markdown]
# Real inputs are not all certain, and diagonal dominance promises nothing for the others. Here are some inputs with a
# little doubt in them, before and after two of the noises from the first figure.

# %%
rng = np.random.default_rng(settings.seeds)
sample = rng.dirichlet([0.5, 0.5, 0.5], size=60)  # one clean distribution a row
compared = {name: noises[name] for name in ("symmetric", "circular, 0→1→2→0")}
changed = {name: ~theory.preserves(T, sample) for name, T in compared.items()}

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 2, figsize=(7, 6.2))
for row, (name, T) in zip(axes, compared.items(), strict=True):
    titles = "clean", f"{name}: {changed[name].sum()} of {len(sample)} changed"
    for ax, title, moved in zip(row, titles, (sample, sample @ T.T), strict=True):
        triangle(ax, title)
        places = simplex.project(moved)
        for k in range(3):
            own = places[sample.argmax(1) == k]
            ax.scatter(*own.T, s=16, c=COLOURS[k], marker=MARKERS[k], lw=0, zorder=3)
        ax.scatter(*places[changed[name]].T, s=70, fc="none", ec="black", zorder=4)
report.figure(
    fig,
    f"""Sampled inputs before (left) and after (right) noise at rate {rate:g}, computed (thesis Figure 2.2). A point's
    colour and shape give its clean dominant class. It is ringed if the noise moves it to another region.""",
    alt="The same points on a simplex before and after symmetric noise (top) and circular noise (bottom).",
    name="fig-preserved-samples",
)

# %% [markdown]
# Symmetric noise pulls every point straight towards the centre, because
#
# $$
# (Tp)_k = \Big(1 - \tfrac{c}{c-1}\,\eta\Big)\, p_k + \tfrac{\eta}{c-1}
# $$
#
# for $c$ classes at rate $\eta$.
# While $\eta < (c-1)/c$ the bracket is positive, so the order of the classes survives whatever $p$ is
# (Lemma 4.3.1). Beyond that rate the order is reversed, as in this example from appendix B.

# %%
noise.transition("symmetric", rate=0.8, num_classes=3) @ [0.7, 0.2, 0.1]

# %% [markdown]
# ## How clear must the winner be?
#
# No other matrix preserves every $p$ (Lemma 4.3.2). Circular noise, for one, twists the triangle as it shrinks it.
# The dominant class then needs a head start. Call its probability $p_\text{max}$ and the runner-up's $p_\text{res}$,
# and ask how large $p_\text{max} / p_\text{res}$ must be.
#
# If class $k$ is dominant, the lead of label $k$ over a rival label $i$ is
#
# $$
# (Tp)_k - (Tp)_i = (T_{kk} - T_{ik})\, p_\text{max} - \sum_{j \ne k} (T_{ij} - T_{kj})\, p_j.
# $$
#
# The worst $p$ gives $p_\text{res}$ to every class $j$ that helps the rival, and nothing to the rest. So the dominant
# class is safe whenever $p_\text{max} > r\, p_\text{res}$, where the **preserving ratio** is
#
# $$
# r = \max_{k,\; i \ne k}\; \frac{\sum_{j \ne k} \max(T_{ij} - T_{kj},\, 0)}{T_{kk} - T_{ik}},
# $$
#
# and no smaller number will do. If $T$ is not diagonally dominant, even certainty is not enough, and $r = \infty$.
#
# This formula is not in the thesis. Its Lemma 4.3.4 gives the ratio $(1-\eta)/(1-2\eta)$ for all *pairwise* noise, in
# which each class sends labels to at most one other and receives them from at most one. At $\eta = 0.4$ that is 3.
# Compare it with $r$ for circular noise and for the flips usually applied to CIFAR-10.

# %%
circular = noise.transition("circular", rate=0.4, num_classes=10)
flips = noise.transition("cifar10", rate=0.4)  # truck→automobile, cat↔dog, ...

print(f"circular noise needs {theory.preserving_ratio(circular):.3g}")
print(f"CIFAR-10's flips need {theory.preserving_ratio(flips):.3g}")

# %% [markdown]
# The flips need more than the lemma asks for. To be sure, ask for a *witness*: a distribution that passes the lemma's
# test with room to spare, yet loses its dominant class.

# %%
witness = theory.preserving_witness(flips, ratio=4)
after = flips @ witness

# %% tags=["remove-input"]
names = "plane automobile bird cat deer dog frog horse ship truck"
winner, rival = (names.split()[p.argmax()] for p in (witness, after))
before_pair, after_pair = (
    f"{p[witness.argmax()]:.2f} {winner} and {p[after.argmax()]:.2f} {rival}"
    for p in (witness, after)
)
grouped = noise.transition("superclass_circular", 0.4, 6, groups=[(0, 1, 2), (3, 4, 5)])
spread = grouped @ [0.45, 0, 0, 0.13, 0.42, 0]
report.say(rf"""
    An image that is {before_pair} gets labels that are {after_pair}. The lemma's proof works through the circular
    case, where the rival passes a share $\eta$ of its own labels on. At the end of a one-way flip the rival keeps
    them all, and the ratio becomes $1/(1-2\eta)$.

    Two smaller points. The inequality must be strict, since at $p_\text{{max}} = r\, p_\text{{res}}$ the labels can
    tie. And when noise circles within groups of classes (Corollary 4.3.6), $p_\text{{res}}$ must be the runner-up
    among *all* classes. With groups holding (0.45, 0, 0) and (0.13, 0.42, 0), each has a ratio above 3, yet noise at
    0.4 leaves the dominant class with {spread[0]:.3f} and its rival with {spread[4]:.3f}.
""")

# %% [markdown]
# ## Every family has a threshold
#
# Raise the rate far enough and a column's largest entry leaves the diagonal. From this *threshold rate* on, the noise
# misleads even where the class is beyond doubt. Below it, the ratio tells the families apart.

# %%
for name in ["symmetric", "circular"]:
    print(name, theory.preserving_threshold(name, num_classes=10))

# %% tags=["hide-input"]
families = {
    "symmetric": ("symmetric", {"num_classes": 10}),
    "symmetric in groups of 5": ("superclass_symmetric", {}),
    "circular": ("circular", {"num_classes": 10}),
    "one-way flips": ("cifar10", {}),
    "grouped digits": ("mnist_grouped", {}),
}
ratio_curves = {}
for family, (name, options) in families.items():
    threshold = theory.preserving_threshold(name, **options)
    rates = np.linspace(0, threshold - 1e-6, 80)
    ratios = [
        theory.preserving_ratio(noise.transition(name, eta, **options)) for eta in rates
    ]
    ratio_curves[family] = threshold, rates, ratios

fig, ax = plt.subplots(figsize=(7.5, 3.8))
styles = (
    [BLUE, "#CC79A7", GREEN, ORANGE, RED],
    ["-", "-.", "-", "--", (0, (3, 1, 1, 1, 1, 1))],
)
for (family, (threshold, rates, ratios)), colour, style in zip(
    ratio_curves.items(), *styles, strict=True
):
    look = {"color": colour, "linestyle": style, "linewidth": 1.8}
    ax.plot([*rates, threshold], [*ratios, 1e9], label=family, **look)
ticks = [1, 2, 3, 5, 10, 20]
ax.set(yscale="log", ylim=(0.9, 25), xlim=(0, 1), xticks=np.arange(11) / 10)
ax.set_yticks(ticks, ticks)
ax.minorticks_off()
ax.set(xlabel="noise rate η", ylabel="preserving ratio r")
fig.legend(loc="outside upper center", ncols=5, columnspacing=1.2)
report.figure(
    fig,
    """The head start that the dominant class needs, computed for 10 classes (100 for the groups of 5). Each curve
    goes to infinity at its threshold. The next table describes the families, `mnist_grouped` being the grouped digits.
    Lemma 4.3.4's ratio is the circular curve.""",
    alt="Preserving ratio against noise rate for five families. Symmetric noise stays at 1 until its threshold of 0.9.",
    name="fig-preserving-ratio",
)


# %% tags=["hide-input"]
def shown(ratio: float) -> str:
    return "∞" if np.isinf(ratio) else f"{ratio:.2f}"


models = {
    "symmetric": "to any other class",
    "symmetric_incl_self": "redrawn, perhaps as itself",
    "circular": "to the next class",
    "pairwise": "here one flip, 0→1",
    "cifar10": "9→1, 2→0, 4→7, 3↔5",
    "fashion": "9→7, 7→5, 2→6, 3↔4",
    "mnist": "2↔7, 3→8, 5→6",
    "mnist_public": "7→1, 2→7, 3→8, 5↔6",
    "mnist_grouped": "within 0–2, 3–5, 6–8; from 2, 5 and 8 at twice the rate",
    "superclass_symmetric": "to any other of its 5",
    "superclass_circular": "to the next of its 5",
}
lines = {}
for name, moves in models.items():
    free = name in ("symmetric", "symmetric_incl_self", "circular", "pairwise")
    options = {"num_classes": num_classes} if free else {}
    options |= {"flips": {0: 1}} if name == "pairwise" else {}
    threshold = theory.preserving_threshold(name, **options)
    T = noise.transition(name, min(rate, threshold), **options)
    lines[name] = moves, len(T), threshold, shown(theory.preserving_ratio(T))
headings = ["where a label goes", "classes", "threshold rate", f"ratio at {rate:g}"]
report.table(
    pd.DataFrame.from_dict(lines, "index", columns=headings).rename_axis("noise model"),
    "The threshold rate and preserving ratio of each model of `noise.transition`, computed.",
    "tab-threshold-rates",
)

# %% [markdown]
# ## Are published experiments class-preserving?
#
# An assumption is useful only if it covers the cases that people study. Tables 4.1 and 4.2 list the noise in every
# experiment of eleven papers on robust losses, and the thesis finds all but three class-preserving. We rebuild each
# experiment's matrix from §4.5 and let the code judge it. These are our readings.
#
# - **Clothing1M has no matrix.** Its noise is real, and the thesis gives only an overall rate, so we cannot judge it.
# - The thesis does not describe Kuzushiji's asymmetric noise. We give it MNIST's flips.
# - For Fashion-MNIST the thesis also lists sneaker→boot, which would make sneakers flip twice as often as any other
#   class. We take that as a misprint, and say below what it would change.
# - A rate is the chance that a label of an affected class changes.

# %%
CLASSES = {"cifar100": 100, "tiny_imagenet": 200, "imdb": 2}  # the others have 10
FLIPS = {"cifar100": "superclass_circular", "kuzushiji": "mnist"}


def matrix_of(paper: str, dataset: str, kind: str, rate: float) -> np.ndarray | None:
    c = CLASSES.get(dataset, 10)
    if dataset == "clothing1m":
        return None
    if kind == "symmetric":
        return noise.transition("symmetric", rate, c)
    if paper == "VolMinNet":
        return noise.transition("circular", rate, c)
    if dataset == "imdb":  # negative reviews always flip at 5%
        return np.array([[0.95, rate], [0.05, 1 - rate]])
    return noise.transition(FLIPS.get(dataset, dataset), rate, c)


survey = report.published("4.1", "4.2")
matrices = [matrix_of(e.paper, e.dataset, e.noise, e.rate) for e in survey.itertuples()]
survey["exact"] = [None if T is None else theory.preserving_ratio(T) for T in matrices]

# %% tags=["hide-input"]
DATASETS = {
    **{name: report.label(name) for name in ("cifar10", "cifar100", "mnist")},
    "fashion": "Fashion",
    "kuzushiji": "Kuzushiji",
    "imdb": "IMDB",
    "tiny_imagenet": "Tiny ImageNet",
    "clothing1m": "Clothing1M",
}
JUDGEMENTS = {  # a mark for the tables, then a marker and a colour for the figure
    "preserves every p": ("", "o", BLUE),
    "the thesis's ratio is enough": ("", "^", GREEN),
    "needs a larger ratio": ("†", "D", ORANGE),
    "no ratio is enough": ("✗", "X", "black"),
    "no matrix to judge": ("?", "$?$", GREY),
}
ALWAYS, ENOUGH, LARGER, NEVER, UNKNOWN = JUDGEMENTS


def thesis_ratio(rate: float) -> float:
    """Lemma 4.3.4."""
    return (1 - rate) / (1 - 2 * rate) if rate < 0.5 else np.inf


exact, lemma = survey["exact"], survey["rate"].map(thesis_ratio)
survey["judgement"] = np.select(
    [exact.isna(), np.isinf(exact), exact == 1, exact > lemma + 1e-9],
    [UNKNOWN, NEVER, ALWAYS, LARGER],
    ENOUGH,
)
tally = survey["judgement"].value_counts().reindex(JUDGEMENTS, fill_value=0)
papers = list(survey["paper"].unique())

fig, axes = plt.subplots(
    2, 7, figsize=(8.6, 6.4), sharey=True, width_ratios=[3, 3, 2.6, 2.6, 2.6, 1.8, 2.4]
)
for row, (kind, cells) in zip(axes, survey.groupby("noise", sort=False), strict=True):
    used = [name for name in DATASETS if name in set(cells["dataset"])]
    for ax, dataset in zip(row, used, strict=True):
        for judgement, found in cells.query("dataset == @dataset").groupby("judgement"):
            _, marker, colour = JUDGEMENTS[judgement]
            places = 100 * found["rate"], found["paper"].map(papers.index)
            size = 50 if judgement in (NEVER, UNKNOWN) else 24
            ax.scatter(*places, s=size, marker=marker, c=colour, lw=0, zorder=3)
        limit, ticks = (98, [0, 40, 80]) if kind == "symmetric" else (68, [0, 30, 60])
        ax.set(xlim=(0, limit), xticks=ticks)
        ax.set_title(DATASETS[dataset], fontsize=9)
    row[0].set(ylabel=f"{kind} noise", ylim=(len(papers) - 0.4, -0.6))
    row[0].set_yticks(range(len(papers)), papers)
    row[3].set(xlabel="noise rate (%)")
key = [
    Line2D(
        [],
        [],
        marker=marker,
        color=colour,
        ls="",
        mew=0,
        ms=7,
        label=f"{name} ({tally[name]})",
    )
    for name, (_, marker, colour) in JUDGEMENTS.items()
]
fig.legend(handles=key, loc="outside upper center", ncols=3)
report.figure(
    fig,
    f"""All {len(survey)} experiments of thesis Tables 4.1 (top) and 4.2 (bottom), one mark each, with a paper in each
    row. The rates are published; the judgements are ours, computed from each matrix.""",
    alt="A mark for each experiment by paper, dataset and rate. Only three, all at 60% asymmetric noise, are crosses.",
    name="fig-survey",
)

# %% tags=["remove-input"]
as_printed = []
for eta in survey.query("dataset == 'fashion' and noise == 'asymmetric'")["rate"]:
    T = noise.transition("fashion", eta)
    T[[7, 9], 7] += -eta, eta
    as_printed.append(theory.diagonally_dominant(T))
failures = survey[survey["judgement"] == NEVER]
failed = ", ".join(
    f"{DATASETS[e.dataset]} at {e.rate:.0%}" for e in failures.itertuples()
)
failed_papers = " and ".join(failures["paper"].unique())
report.say(f"""
    Of the {len(survey)} experiments, {tally[UNKNOWN]} are on Clothing1M and cannot be judged. Of the others,
    {tally[ALWAYS]} preserve the dominant class whatever the data, and {tally[ENOUGH] + tally[LARGER]} preserve it if
    the data is clear enough, though {tally[LARGER]} of those need a larger ratio than the thesis gives. That leaves
    {tally[NEVER]} that no ratio can save: {failed}, from the {failed_papers} paper. That paper corrects its
    loss with $T$, so it does not rely on the assumption. (The caption of Table 4.2 names one exception; the
    thesis's text counts three.) With Fashion-MNIST's flips as printed, {as_printed.count(False)} more would fail.
""")

# %% [markdown]
# Under symmetric noise the thesis's ratio and the exact one are both 1. The asymmetric experiments share a few
# matrices, so one small table holds all their ratios.

# %% tags=["hide-input"]
uneven = survey.query("noise == 'asymmetric'").dropna(subset="exact")
shapes = {"cifar100": "circular in superclass", "imdb": "two-way, unequal"}
uneven = uneven.assign(
    matrix=[
        f"exact: {DATASETS[e.dataset]}, {shapes.get(e.dataset, 'flips')}"
        if e.paper != "VolMinNet"
        else f"exact: {DATASETS[e.dataset]}, circular"
        for e in uneven.itertuples()
    ]
)
ratios = uneven.pivot_table(index="matrix", columns="rate", values="exact")
ratios = ratios.loc[uneven["matrix"].unique()]
claimed = pd.Series(
    {eta: thesis_ratio(eta) for eta in ratios}, name="thesis: Lemma 4.3.4"
)
marks = (ratios > claimed + 1e-9).map(lambda larger: " †" if larger else "")
cells = (ratios.map(shown) + marks).where(ratios.notna())
report.table(
    pd.concat([claimed.map(shown).to_frame().T, cells])
    .rename(columns="{:.0%}".format)
    .rename_axis("ratio"),
    r"""The ratio $p_\text{max}/p_\text{res}$ that each asymmetric experiment needs, by noise rate. The first row is
    the thesis's formula, and the rest are computed from the matrices. † marks a ratio above the thesis's, ∞ means that
    none is enough, and a dash that no paper used that rate.""",
    "tab-survey-ratios",
)

# %% [markdown]
# For reference, here are the same judgements in the layout of the thesis's two tables.

# %% tags=["hide-input"]
survey["entry"] = [
    f"{100 * e.rate:.0f}{JUDGEMENTS[e.judgement][0]}" for e in survey.itertuples()
]
for (number, kind), cells in survey.groupby(["table", "noise"]):
    wide = cells.groupby(["paper", "dataset"])["entry"].agg(" ".join).unstack()
    wide = wide.loc[papers, [name for name in DATASETS if name in wide]]
    counts = cells["judgement"].value_counts()
    legend = "; ".join(
        f"{mark or 'unmarked'}: {name} ({counts[name]})"
        for name, (mark, *_) in JUDGEMENTS.items()
        if name in counts
    )
    caption = f"""The **published** rates (%) of {kind} noise in thesis Table {number}, marked by our judgement.
    {legend.capitalize()}."""
    report.show(
        report.table(wide.rename(columns=DATASETS), caption, f"tab-survey-{kind}")
    )

# %% [markdown]
# ## Is real data clear enough?
#
# Nobody can see $p$ for a photograph, but §4.4 finds a way to bound it. No classifier is right more often than the
# mean of $p_\text{max}$, so a high test accuracy shows that most inputs have a clear winner.
#
# We can put a number on "most". An input is at risk only if $p_\text{max} \le r\, p_\text{res}$. Since
# $p_\text{res} \le 1 - p_\text{max}$, even the best classifier errs on such an input with a chance of at least
# $1/(1+r)$. There cannot be many of them if the error rate is low:
#
# $$
# \text{share of inputs whose dominant class changes} \;\le\; (1 + r)\,(1 - \text{accuracy}).
# $$

# %%
accuracy = report.published("4.3").set_index("dataset")["mean"]  # in percent
at_40 = survey.query("noise == 'asymmetric' and rate == 0.4")
needed = at_40.groupby("dataset")["exact"].max()
at_risk = ((1 + needed) * (100 - accuracy)).dropna()

# %% tags=["remove-input"]
columns = {
    "published accuracy (%)": accuracy,
    "ratio r at 40%": needed,
    "inputs changed, at most (%)": at_risk,
}
report.show(
    report.table(
        pd.DataFrame(columns).loc[accuracy.index].rename(index=DATASETS),
        """Test accuracies of leading models, **published** in thesis Table 4.3, and the bound that we compute from
        them for each dataset's usual asymmetric noise at 40%.""",
        "tab-sharpness",
        digits=2,
    ),
    report.say(f"""
        For {DATASETS[at_risk.idxmin()]} the argument is strong: the noise can change the dominant class of at most
        {at_risk.min():.1f}% of inputs. For {DATASETS[at_risk.idxmax()]} it leaves room for {at_risk.max():.0f}%. These
        are upper limits and the true shares may be far lower, but an average cannot show that *every* input is safe,
        as the definition asks. The thesis adds a caution of its own: years of tuning on one test set may have
        inflated these accuracies.
    """),
)

# %% [markdown]
# ## Try your own matrix
#
# Put your own $T$ here, or pass it as the parameter `matrix`. Each column is a true class and must sum to 1.

# %%
T = mild if matrix is None else matrix
r, p = theory.preserving_ratio(T), theory.preserving_witness(T)


# %% tags=["remove-input"]
def leaders(p: np.ndarray) -> str:
    top = [k for k in np.argsort(-p.round(12), kind="stable")[:3] if p[k] > 0]
    return ", ".join(f"{p[k]:.3f} on class {k}" for k in top)


if p is None:
    finding = "Its ratio is 1: it preserves the dominant class of every distribution."
else:
    finding = (
        f"It is diagonally dominant, with a preserving ratio of {r:.4g}."
        if np.isfinite(r)
        else "It is not diagonally dominant, so no ratio is enough."
    )
    finding += f" The witness puts {leaders(p)}; after the noise, the likeliest labels have {leaders(T @ p)}."
report.say(
    f"This matrix changes {noise.mean_rate(T):.0%} of the labels of balanced classes. {finding}"
)

# %% [markdown]
# ## Verdicts
#
# These claims are mathematical, so there is no interval over seeds. One counterexample refutes a claim; a check that
# passes supports the thesis's proof but does not replace it.

# %% tags=["hide-input"]
sizes = [2, 3, 10, 100]
sharp_edge = [
    theory.preserving_ratio(noise.transition("symmetric", (c - 1) / c - 1e-3, c)) == 1
    and not theory.diagonally_dominant(noise.transition("symmetric", (c - 1) / c, c))
    for c in sizes
]
drawn = 0.4 * np.eye(4) + 0.6 * rng.dirichlet(np.ones(4), (200, 4)).transpose(0, 2, 1)
dominant = [T for T in drawn if theory.diagonally_dominant(T)]
corners_kept = [theory.preserves(T, np.eye(4)).all() for T in dominant]
witnesses = [(T, theory.preserving_witness(T)) for T in dominant]
refuted = [p is not None and (T @ p).argmax() != p.argmax() for T, p in witnesses]
circular_fits = [
    np.isclose(
        theory.preserving_ratio(noise.transition("circular", eta, c)), thesis_ratio(eta)
    )
    for c in sizes[1:]
    for eta in (0.1, 0.2, 0.3, 0.4, 0.45)
]


def count(checks: list[bool]) -> str:
    return f"{sum(checks)} of {len(checks)}"


report.verdicts(
    [
        report.Verdict(
            "No learner can be robust to every noise.",
            "§4.2.1",
            "the two worlds have the same noisy distribution and different dominant classes.",
            f"the noisy distributions {'agree' if same_labels else 'differ'}, and the dominant classes differ at "
            f"{opposed:.0%} of inputs.",
            same_labels and opposed > 0,
        ),
        report.Verdict(
            "Symmetric noise below $(c-1)/c$ is class-preserving for all data.",
            "Lemma 4.3.1",
            "the ratio is 1 just below that rate and infinite at it, for 2, 3, 10 and 100 classes.",
            f"it is in {count(sharp_edge)} cases.",
            all(sharp_edge),
        ),
        report.Verdict(
            "No other matrix is class-preserving for all data.",
            "Lemma 4.3.2",
            "every random, diagonally dominant 4×4 matrix has a witness whose dominant class changes.",
            f"{count(refuted)} have one.",
            report.every(refuted),
        ),
        report.Verdict(
            "Diagonally dominant noise is class-preserving for separable data.",
            "Lemma 4.3.7",
            "the same matrices preserve every corner of the simplex.",
            f"{count(corners_kept)} do.",
            report.every(corners_kept),
        ),
        report.Verdict(
            r"A ratio above $(1-\eta)/(1-2\eta)$ is enough under circular noise.",
            "Corollary 4.3.5, made strict",
            "the exact ratio equals it at five rates, for 3, 10 and 100 classes.",
            f"it does in {count(circular_fits)} cases.",
            all(circular_fits),
        ),
        report.Verdict(
            "The same ratio is enough under any pairwise noise.",
            "Lemma 4.3.4",
            f"the exact ratio of CIFAR-10's flips at 0.4 is at most {thesis_ratio(0.4):.3g}.",
            f"it is {theory.preserving_ratio(flips):.3g}; {before_pair} become {after_pair}.",
            theory.preserving_ratio(flips) <= thesis_ratio(0.4) + 1e-9,
        ),
        report.Verdict(
            "Given clear enough data, only three of the 211 experiments are not class-preserving.",
            "§4.2.3",
            "of those that have a matrix, exactly three have an infinite ratio, all from one paper.",
            f"{len(failures)} of {survey['exact'].count()} do, from {failed_papers}. The {tally[UNKNOWN]} on "
            "Clothing1M have no matrix.",
            len(failures) == 3 and failures["paper"].nunique() == 1,
        ),
    ]
)

# %% [markdown]
# ## What to take away
#
# - Noisy labels alone cannot say which world you are in. You must know something about the noise, or assume it.
# - Symmetric noise is the gentle case: below $(c-1)/c$ it never changes the dominant class. Any other matrix does so
#   for some inputs, and `theory.preserving_ratio` says how clear an input must be to escape.
# - Past its threshold rate, noise misleads even where the class is beyond doubt. For the usual flips and for circular
#   noise, that rate is a half.
# - Nearly all the surveyed experiments stay below their threshold. On clear inputs the commonest label is then the
#   right one, and with unlimited data even cross-entropy would find it. So when a loss fails there, suspect
#   overfitting, which is what [risk bounding](risk_bounding.ipynb) sets out to prevent.

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import numpy as np

import noisebound as nb
from noisebound.selfcheck import expect

# %% [markdown]
# ### 1. A flip in one direction
#
# A screening test has two classes. Class 0 is mislabelled as class 1 with chance $\eta = 0.3$, and class 1 is never
# mislabelled.
#
# 1. Write down $T$. Is it diagonally dominant?
# 2. For which $p_0$ does the dominant class change? What is the preserving ratio?
# 3. Now let class 1 be mislabelled at the same rate, which doubles the wrong labels in balanced data. Is that worse?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. The columns are $(0.7, 0.3)$ and $(0, 1)$, and each has its largest entry on the diagonal.
# 2. Label 0 has the chance $0.7\,p_0$, so it wins only if $p_0 > 5/7$. Every input with $1/2 < p_0 < 5/7$ loses its
#    class. At the far end the odds are 5 to 2, so $r = 2.5$, which is $1/(1 - 2\eta)$.
# 3. For the best prediction it is better. The noise is now symmetric with a rate below a half, so $r = 1$ and no input
#    changes class. What moves a decision boundary is the imbalance between the flips, and not their number. The extra
#    wrong labels do still make a finite sample harder to learn from.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Count the damage
#
# Each row of `p` is the clean class distribution of one input. Return the share of the inputs whose dominant class
# is changed by $T$. You may ignore ties. Use NumPy alone, and try to do without a loop.


# %%
def share_changed(T: np.ndarray, p: np.ndarray) -> float:
    """T is (c, c) with columns that sum to 1, and p is (N, c)."""
    ### BEGIN SOLUTION
    labels_follow = p @ T.T
    return float(np.mean(labels_follow.argmax(axis=1) != p.argmax(axis=1)))
    ### END SOLUTION


# %% tags=["check"]
p = np.random.default_rng(0).dirichlet(np.ones(3), size=500)
T = np.array([[0.55, 0.0, 0.1], [0.45, 1.0, 0.2], [0.0, 0.0, 0.7]])
kept = nb.theory.preserves(T, p)
slips = {
    "That is the share that keep their class.": kept.mean(),
    "That is a count: return a share.": (~kept).sum(),
}
hint = "T acts on a column vector, but each input here is a row."
expect(
    "The share under lopsided noise", share_changed(T, p), 1 - kept.mean(), hint, slips
)
T = nb.noise.transition("symmetric", 0.6, 3)
expect("The share under 60% symmetric noise", share_changed(T, p), 0, hint)
print("All checks pass.")

# %% [markdown]
# Why would a test on symmetric noise alone be a poor check of this function?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# For a row, $Tp$ becomes $p^\top T^\top$, hence the transpose. A symmetric matrix is its own transpose, so leaving that
# out would go unnoticed. Worse, below its threshold symmetric noise changes no class, so a function that always
# returned zero would pass. Test code about label noise on a lopsided matrix.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Compute the preserving ratio
#
# Turn the chapter's formula into code, without calling `nb.theory`:
#
# $$
# r = \max_{k,\; i \ne k}\; \frac{\sum_{j \ne k} \max(T_{ij} - T_{kj},\, 0)}{T_{kk} - T_{ik}},
# $$
#
# or `np.inf` if $T$ is not diagonally dominant.


# %%
def ratio_needed(T: np.ndarray) -> float:
    ### BEGIN SOLUTION
    worst = 0.0
    for k, i in np.argwhere(~np.eye(len(T), dtype=bool)):
        lead = T[k, k] - T[i, k]
        if lead <= 0:
            return np.inf
        gains = (T[i] - T[k]).clip(min=0)  # entry k is −lead, so it drops out
        worst = max(worst, gains.sum() / lead)
    return worst
    ### END SOLUTION


# %% tags=["check"]
cases = {
    "symmetric": ("symmetric", 0.4, "Rival i is helped by class j = i too."),
    "circular": ("circular", 0.4, "Only classes that help the rival count."),
    "CIFAR-10": ("cifar10", 0.3, "Try every pair, and mind the order of the indices."),
    "50% circular": ("circular", 0.5, "A tie in a column is not dominance."),
    "70% circular": ("circular", 0.7, "Is this matrix diagonally dominant?"),
}
for title, (name, rate, hint) in cases.items():
    T = nb.noise.transition(name, rate, 10)
    wanted = nb.theory.preserving_ratio(T)
    expect(f"The ratio for {title} noise", ratio_needed(T), wanted, hint)
print("All checks pass.")

# %% [markdown]
# Why does the formula discard the negative terms? Show that $r$ is never below 1.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The ratio must protect the worst input. A class $j$ with $T_{ij} < T_{kj}$ sends more labels to the winner than to
# its rival, so the worst input gives it no probability, and its help cannot be counted on.
#
# Take any two classes, and call their leads over each other $d = T_{kk} - T_{ik}$ and $d' = T_{ii} - T_{ki}$. The term
# $j = i$ alone makes $r \ge d'/d$. With the roles swapped, $r \ge d/d'$. One of the two is at least 1.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: how cautious is the bound?
#
# The chapter bounds the share of changed inputs by $(1 + r)(1 - \text{accuracy})$, where the best accuracy is the mean
# of $p_\text{max}$. Invent datasets by drawing each $p$ from a Dirichlet distribution over ten classes; the smaller its
# concentration, the clearer the inputs. For concentrations from 0.001 to 1, compare the bound with the true share
# under CIFAR-10's flips at a rate of 0.4.

# %%
flips = nb.noise.transition("cifar10", rate=0.4)
rng = np.random.default_rng(0)  # rng.dirichlet([0.1] * 10, size=N) draws N inputs
### BEGIN SOLUTION
for concentration in (0.001, 0.01, 0.1, 1):
    inputs = rng.dirichlet([concentration] * 10, size=100_000)
    best = inputs.max(axis=1).mean()
    limit, share = (1 + ratio_needed(flips)) * (1 - best), share_changed(flips, inputs)
    print(f"best accuracy {best:.1%}: bound {limit:.1%}, changed {share:.1%}")
### END SOLUTION

# %% [markdown]
# When does the bound say nothing at all? Describe a dataset on which it is nearly exact.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Here $r = 5$, so the bound passes 100% once the best accuracy is below $5/6$. Above that it should still be generous
# on these data, because it blames every error on an input that only just loses its class. A Dirichlet draw spreads
# its doubt over all pairs of classes, most of which the noise never confuses.
#
# To meet the bound, make every input either certain or a truck at odds of just under 5 to 1 against an automobile.
# Each doubtful input then changes class while adding only about $1/6$ of an error. Real doubt gathers on the same
# look-alike pairs as real noise, so real data may lie nearer the bound than this simulation does.
# <!-- END SOLUTION -->
