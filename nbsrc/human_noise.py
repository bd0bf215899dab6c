# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Real mistakes
#
# **Do the methods still work when people made the wrong labels?** Nearly all of the thesis's noise is drawn from a
# matrix, so that a clear photo is as likely to be mislabelled as a blurred one. It names this as a limitation (§8.4.2).
# Two public datasets let us put people's mistakes in its place, and still test on clean labels.
#
# - **CIFAR-10N** has three more labels for each of CIFAR-10's training images, from workers on Amazon Mechanical Turk.
#   Wei, Zhu, Cheng, Liu, Niu and Liu (ICLR 2022) collected them. The licence is CC BY-NC 4.0.
# - **CIFAR-10H** has about 50 people's votes on each test image. Peterson and colleagues (ICCV 2019) collected them.
#   The licence is CC BY-NC-SA 4.0.
#
# The images are Krizhevsky's (2009), and we count his labels as the true ones.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
model: str = None  # train this network from scratch on the pixels, as in cnn
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate
subset: int = None  # train and test on only this many images
precision: str = None  # float32, bfloat16 or float16
noises: list[str] = None  # sets of labels, as in [human_random2, human_worst]
losses: list[str] = None  # train only these methods, as in [ce, sce+b]
recorded: bool = None  # show the book's records; by default, only if data is missing
save_measurements: str = None  # write the statistics of the labels to this .json file

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from torch import nn

import noisebound as nb
from noisebound import report
from noisebound.data import human

settings = nb.experiments.settings(globals())
report.use_style()

absent = ", ".join(f"{name} (from {at})" for name, at in human.missing().items())
from_records = settings.recorded
if from_records is None:
    from_records = bool(absent) and not settings.sweeping
if absent and not from_records:
    raise nb.InputError(
        f"this needs {absent}: set NOISEBOUND_DATA to a folder that holds the data"
    )

if from_records:
    defaults = {"profile": "laptop", "device": "auto", "executor": "local"}
    given = {name: globals()[name] for name in settings.summary() if name != "recorded"}
    idle = [name for name, value in given.items() if value != defaults.get(name)]
    notice = "**This page was made from the book's records: it trained nothing and read no dataset.** "
    if absent:
        notice += f"To run it yourself, put {report.escape(absent)} in the folder that `NOISEBOUND_DATA` names."
    if idle:
        notice += f"\n\n**These parameters therefore had no effect:** {report.escape(', '.join(idle))}."
    report.show(report.settings({"profile": settings.profile}), report.say(notice))
else:
    cifar = nb.data.load("cifar10")
    labels, votes = human.labels(cifar), human.votes(cifar)
    true, true_test = np.split(cifar.labels, [-cifar.num_test])
    report.show(report.settings(settings.summary()))

# %% [markdown]
# ## What people confuse
#
# CIFAR-10N's three labels for an image are called *random* 1, 2 and 3. The *aggregate* label is their majority, or one
# of them if all differ. The *worst* is a wrong one whenever any is wrong. Counting each set against the true labels
# gives its transition matrix.

# %% tags=["hide-input"]
if from_records:
    facts = nb.experiments.measurements("human_noise")
else:
    facts = {
        "source": "Statistics of CIFAR-10N (Wei et al., 2022; CC BY-NC 4.0) "
        "and CIFAR-10H (Peterson et al., 2019; CC BY-NC-SA 4.0).",
        "classes": cifar.classes,
        "images": {"train": len(true), "test": len(true_test)},
        "rates": {name: (noisy != true).mean() for name, noisy in labels.items()},
        "matrices": {
            name: human.transition(cifar, noisy).tolist()
            for name, noisy in labels.items()
        },
    }

MAIN = ["human_aggregate", "human_random1", "human_worst"]
classes, rates = facts["classes"], facts["rates"]
matrices = {name: np.array(T) for name, T in facts["matrices"].items()}


def title(name: str) -> str:
    return name.removeprefix("human_").replace("random", "random ")


fig, axes = plt.subplots(1, 3, figsize=(9, 3.7), sharey=True)
for ax, name in zip(axes, MAIN, strict=True):
    percent = 100 * matrices[name]
    sns.heatmap(
        np.where(np.eye(10), 0, percent),
        annot=np.where(percent > 0.5, np.char.mod("%.0f", percent), ""),
        fmt="",
        annot_kws={"size": 7.5},
        cmap="Oranges",
        vmin=0,
        vmax=20,
        cbar=False,
        square=True,
        xticklabels=classes,
        yticklabels=classes,
        ax=ax,
    )
    ax.set(title=f"{title(name)}: {rates[name]:.1%} wrong", xlabel="true class")
    ax.grid(False)
axes[0].set(ylabel="label given")
report.figure(
    fig,
    f"""The measured matrices (%), from {facts["images"]["train"]:,} images. Columns sum to 100, blanks round
    to 0, and only mistakes are shaded.""",
    alt="Three ten-by-ten transition matrices, for the aggregate, random 1 and worst labels of CIFAR-10N.",
    name="fig-human-matrices",
)

# %% tags=["remove-input"]
mistakes = matrices["human_random1"] * (1 - np.eye(10))
largest = [divmod(at, 10) for at in np.argsort(-mistakes, axis=None)[:3]]
listed = ", ".join(
    f"{classes[j]} called {classes[i]} ({mistakes[i, j]:.1%})" for i, j in largest
)
by_class = mistakes.sum(0)
report.say(f"""
    The commonest mistakes in random 1 are {listed}. Symmetric noise at the same rate would put
    {rates["human_random1"] / 9:.1%} in each cell. The rate itself runs from {by_class.min():.0%} for
    {classes[by_class.argmin()]} to {by_class.max():.0%} for {classes[by_class.argmax()]}.
""")

# %% [markdown]
# ## Does the mistake depend on the image?
#
# A matrix says that the class alone decides the chance of each mistake:
# $p(\tilde y \mid y, x) = p(\tilde y \mid y)$. If so, one person's mistake on an image tells us nothing about the next
# person's, once we know the class. To see what such noise would look like, we shuffle each set of labels among the
# images of a class. That keeps its matrix exactly and cuts its tie to the image. We do the same with the single votes
# of CIFAR-10H.


# %%
def shuffled(given: np.ndarray, true: np.ndarray, seed: list[int]) -> np.ndarray:
    rng, result = np.random.default_rng(seed), given.copy()
    for k in range(10):
        result[true == k] = rng.permutation(given[true == k])
    return result


# %% tags=["hide-input"]
SHUFFLES = 20


def dependence(three: np.ndarray, counts: np.ndarray) -> dict[str, dict]:
    """Percentages that tell whether mistakes gather on some images."""
    wrong = three != true
    both = wrong[0] & wrong[1]
    against = counts.sum(1) - counts[np.arange(len(counts)), true_test]
    hardest = np.sort(against)[-len(against) // 10 :]
    shares = {
        "10N: random 2 is wrong, where random 1 is": wrong[1][wrong[0]],
        "10N: the two agree, where both are wrong": (three[0] == three[1])[both],
        "10N: all three labels are wrong": wrong.all(0),
        "10H: no vote is wrong": against == 0,
        "10H: most votes are wrong": 2 * against > counts.sum(1),
        "10H: wrong votes that fall on the hardest tenth of images": hardest.sum()
        / against.sum(),
    }
    tenths = np.minimum(10 * against // counts.sum(1), 9)
    return {
        "shares": {name: 100 * np.mean(share) for name, share in shares.items()},
        "three": np.bincount(wrong.sum(0), minlength=4).tolist(),
        "votes": np.bincount(tenths, minlength=10).tolist(),
    }


if not from_records:
    three = np.stack([labels[f"human_random{n}"] for n in (1, 2, 3)])
    image, vote = divmod(np.repeat(np.arange(votes.size), votes.ravel()), 10)
    facts["people"], facts["shuffled"] = dependence(three, votes), []
    for seed in range(SHUFFLES):
        mixed = [shuffled(given, true, [seed, n]) for n, given in enumerate(three)]
        cells = 10 * image + shuffled(vote, true_test[image], [seed, 3])
        counts = np.bincount(cells, minlength=votes.size).reshape(votes.shape)
        facts["shuffled"].append(dependence(np.stack(mixed), counts))

PEOPLE, MATRIX = "#D55E00", "#0072B2"
fig, (left, right) = plt.subplots(1, 2, sharey=True, width_ratios=[2, 3])
for ax, part, middles, width in (
    (left, "three", np.arange(4), 0.4),
    (right, "votes", np.arange(5, 100, 10), 4),
):
    expected = np.mean([draw[part] for draw in facts["shuffled"]], axis=0)
    ax.bar(middles - width / 2, facts["people"][part], width, color=PEOPLE)
    ax.bar(middles + width / 2, expected, width, color=MATRIX, hatch="//")
left.set(title="CIFAR-10N", xlabel="wrong labels, of three", xticks=range(4))
left.set(ylabel="images", yscale="log", ylim=(0.7, None))
right.set(title="CIFAR-10H", xlabel="wrong votes (%)", xticks=range(0, 101, 10))
right.legend(["people", "shuffled within each class"])
report.figure(
    fig,
    f"Images by how many people mislabel them, on a log scale. Shuffled bars are the mean of {SHUFFLES} shuffles.",
    alt="Two histograms of the number of wrong labels an image has, for people's labels and for shuffled ones.",
    name="fig-human-dependence",
)

# %% tags=["remove-input"]
observed = pd.Series(facts["people"]["shares"])
by_chance = pd.DataFrame(draw["shares"] for draw in facts["shuffled"])
table = pd.DataFrame(
    {
        "people": observed,
        "shuffled": by_chance.mean(),
        "range of shuffles": by_chance.apply(
            lambda s: f"{s.min():.1f} to {s.max():.1f}"
        ),
    }
).rename_axis("how often (%)")
report.table(
    table,
    "People's mistakes beside class-conditional noise with the same matrices.",
    "tab-human-dependence",
    digits=1,
)

# %% [markdown]
# Where CIFAR-10's own label is wrong, people who are right count here as agreeing on a mistake. We cannot separate
# those images from the ones that are merely hard.
#
# ## Does the dominant class survive?
#
# [Chapter 4](class_preserving.ipynb) assumes that noise leaves each image's most likely class on top. That depends on
# how peaked $p(y \mid x)$ is, which the thesis could only infer from test accuracies (§4.4). CIFAR-10H offers a direct
# estimate: an image's share of the votes. So we can apply each matrix of §4.5 and count.


# %%
def surviving(T: np.ndarray, p: np.ndarray) -> float:
    return 100 * nb.theory.preserves(T, p).mean()


# %% tags=["hide-input"]
survey = report.published("4.2").query("dataset == 'cifar10'")
MODELS = {
    "CIFAR-10's flips": ("cifar10", {}),
    "circular": ("circular", {}),
    "MNIST's flips †": ("mnist", {}),
    "Fashion-MNIST's flips †": ("fashion", {}),
    "circular in groups of five †": (
        "superclass_circular",
        {"groups": [range(5), range(5, 10)]},
    ),
    "symmetric": ("symmetric", {}),
}
if not from_records:
    ranked = np.sort(votes, axis=1)
    decided = ranked[:, -1] > ranked[:, -2]
    p = (votes / votes.sum(1, keepdims=True))[decided]
    facts["votes"] = {
        "tied": int((~decided).sum()),
        "top_share": (ranked[:, -1] / votes.sum(1)).mean(),
        "other_class": int((p.argmax(1) != true_test[decided]).sum()),
    }
    facts["surviving"] = {
        row: {
            f"{rate:.0%}": surviving(nb.noise.transition(name, rate, 10, **options), p)
            for rate in sorted(survey["rate"].unique())
        }
        for row, (name, options) in MODELS.items()
    }
    facts["surviving_human"] = {name: surviving(T, p) for name, T in matrices.items()}
    if settings.save_measurements:
        nb.experiments.export_measurements(facts, settings.save_measurements)

survivors = pd.DataFrame(facts["surviving"]).T.rename_axis("noise model")
tied = facts["votes"]["tied"]
report.table(
    survivors,
    f"""CIFAR-10H images (%) whose dominant class survives, at each rate that Table 4.2 lists for CIFAR-10. Of
    {facts["images"]["test"]:,} images, the {tied} whose top vote is tied are left out. † Defined for another
    dataset, and applied here by class number. IMDB's noise has two classes and Clothing1M's has no matrix.""",
    "tab-human-surviving",
    digits=2,
)

# %% tags=["remove-input"]
kept = ", ".join(
    f"{facts['surviving_human'][name]:.2f}% ({title(name)})" for name in MAIN
)
report.say(f"""
    The measured matrices, applied in the same way, keep {kept}. But people are not a matrix. If we take the votes as
    the *noisy* distribution instead, and CIFAR-10's label as the truth, another class comes first on
    {facts["votes"]["other_class"]} images. On those, more labels would only confirm the mistake.

    Votes include slips of attention, so they probably make $p(y \\mid x)$ look flatter than it is.
""")

# %% [markdown]
# ## Training on people's labels
#
# Each set of labels gets a *synthetic twin*: labels drawn afresh, for each seed, from its measured matrix. The two have
# the same rate and the same confusions, and differ in which images are mislabelled. Losses are told the measured
# matrix and rate. That flatters them, as measuring either takes true labels (§5.6.1).
#
# The `thesis` profile trains ResNet-18 from scratch. That is too slow for a CPU, so `laptop` passes each image once
# through a frozen network that was pretrained on ImageNet, and trains a small head on its features.


# %%
def head(shape: tuple[int, ...], num_classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(shape[0], 128), nn.ReLU(), nn.Linear(128, num_classes)
    )


def with_twin(run: nb.experiments.Run) -> list[nb.experiments.Run]:
    return [run, run.but(noise=matrices[run.noise], rate=rates[run.noise])]


# %% tags=["hide-input"]
if not from_records:
    methods = settings.losses or ["ce", "ce+b", "fce", "bce", "confidence"]
    base = settings.base.but(dataset="cifar10")
    if settings.profile == "smoke":
        base = base.but(augment="none")
    if unknown := sorted(set(settings.noises or ()) - set(matrices)):
        raise nb.InputError(f"noises takes {', '.join(matrices)}, not {unknown[0]!r}")
    if settings.profile == "laptop" and not settings.model:
        # Find a bad parameter before the features, which are slow.
        trial = settings.grid(base, loss=methods, noise=MAIN[0], seed=0)
        nb.experiments.check(trial, settings.device, executor=settings.executor)
        here = settings.device if settings.executor == "local" else "cpu"
        features = nb.data.features(cifar, device=here)
        base = base.but(
            dataset=features, model=head, epochs=20, batch_size=500, lr=3e-3
        )
    chosen = settings.noises or settings.choose(laptop=MAIN, smoke=MAIN[-1:])
    people = settings.grid(base, loss=methods, noise=chosen)
    table_runs = [run for one in people for run in with_twin(one)]
    clean_runs = settings.grid(base, loss="ce")
    settings.check(table_runs, clean_runs)

# %% tags=["hide-input"]
if from_records:
    record = nb.experiments.recordings()["human_noise"]
    curves = record.curves
    report.show(report.origin(record))
else:
    curves = settings.run(table_runs + clean_runs)

twin = curves["noise"] == "matrix"
sets = curves["noise"].mask(twin, curves["rate"].map({r: n for n, r in rates.items()}))
curves.insert(0, "labels", sets.map(title))
curves.insert(0, "source", np.where(twin, "twin", "people"))
on_clean = nb.experiments.outcomes(curves.query("noise == 'symmetric'"))
curves = curves.query("noise != 'symmetric'")
results = nb.experiments.outcomes(curves)
methods, names = list(results["loss"].unique()), list(results["labels"].unique())

frozen = results["dataset"].iloc[0] == "cifar10_features"
made = report.provenance(results.replace({"dataset": {"cifar10_features": "cifar10"}}))
caveat = ""
if frozen:
    caveat = "*Frozen features: not comparable with published from-scratch results.*"
    made = made.replace(
        "head",
        "one hidden layer on the features of timm's resnet18.a1\\_in1k at 128 pixels",
    )
    made += f" {caveat}"

# %% [markdown]
# ### Are real mistakes worse?

# %% tags=["hide-input"]
first = "ce" if "ce" in methods else methods[0]
fig, axes = plt.subplots(
    2, len(names), figsize=(8, 5), sharex=True, sharey="row", squeeze=False
)
for column, name in zip(axes.T, names, strict=True):
    runs = curves.query("loss == @first and labels == @name")
    for ax, metric in zip(column, ("test_accuracy", "train_fit_wrong"), strict=True):
        for source, colour, style in (("people", PEOPLE, "-"), ("twin", MATRIX, "--")):
            sns.lineplot(
                runs[runs["source"] == source],
                x="epoch",
                y=metric,
                errorbar=("pi", 100),
                color=colour,
                ls=style,
                ax=ax,
            )
    column[0].set(title=name, ylabel="clean test accuracy (%)")
    column[1].set(ylabel="wrong labels repeated (%)")
fig.legend(ax.lines, ["people", "synthetic twin"], loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"""{report.escape(report.label(first))} on people's labels and on their twins. Below: how many of the wrong
    training labels the network predicts. Lines are means and bands the range over seeds. {made}""",
    alt="Clean test accuracy, and the share of wrong training labels repeated, by epoch for each set of labels.",
    name="fig-human-curves",
)


# %% tags=["remove-input"]
def by_seed(policy: str, source: str = "people", loss: str | None = None) -> pd.Series:
    """Accuracy averaged over the sets of labels, and over the methods unless one is named."""
    runs = results[results["source"] == source]
    runs = runs if loss is None else runs[runs["loss"] == loss]
    return runs.groupby("seed")[policy].mean(skipna=False)


early = curves.query("loss == @first and epoch == 1")
early = early.groupby("source")["train_fit_wrong"].mean()
gap = report.estimate(by_seed("nes", "twin", first) - by_seed("nes", "people", first))
report.say(f"""
    After one epoch, on the mean over the sets, the network repeats {early["people"]:.0f}% of people's wrong labels and
    {early["twin"]:.0f}% of the twins'. It has had little time to memorise, so these are mostly mistakes that it would
    make itself. Under NES, its accuracy with the twins minus that with people's labels is {gap} points. For scale, CE
    with NES on the true labels reaches {on_clean["nes"].mean():.1f}%. {caveat}
""")

# %% [markdown]
# ### Can noisy labels still choose the epoch?
#
# [Noisy Early Stopping](early_stopping.ipynb) (NES) is guaranteed to rank models rightly only under uniform symmetric
# noise. With people's labels there is a new risk: a network that shares their mistakes is rewarded for it. ES makes
# the same choice with clean validation labels.

# %% tags=["hide-input"]
rows = {}
for (name, source), runs in results.groupby(["labels", "source"], sort=False):
    means = runs.groupby("seed")[["last", "nes", "es"]].mean(skipna=False)
    rows[name, source] = {
        **{report.label(policy): means[policy].mean() for policy in means},
        "ES minus NES": f"{report.estimate(means['es'] - means['nes']):+.2f}",
    }
report.table(
    pd.DataFrame.from_dict(rows, orient="index").rename_axis(["labels", "from"]),
    f"Clean test accuracy (%), averaged over the methods below. {made}",
    "tab-human-stopping",
    digits=1,
)

# %% [markdown]
# ### The bound, the corrections and label confidence
#
# [The bound](risk_bounding.ipynb) (+B) uses the rate alone. [The corrections](forward_vs_backward.ipynb), FCE and BCE,
# use the whole matrix, which is the full story for a twin and only an average for people.
# [Label confidence](label_confidence.ipynb) is told nothing. All share one schedule, and none was tuned.

# %% tags=["hide-input"]
one_view = results["augment"].iloc[0] == "none" and "confidence" in methods
one_view = one_view * (
    f"{'Features' if frozen else 'Unaugmented images'} have no second view, "
    "so label confidence runs without its agreement term."
)
for policy, when in (("last", "at the last epoch"), ("nes", "under NES")):
    report.show(
        report.table(
            report.summary(results, "loss", ["labels", "source"], policy),
            f"Clean test accuracy (%) {when}, mean ± sd. {made} {one_view}",
            f"tab-human-{policy}",
            best="column",
        )
    )

# %% tags=["remove-input"]
rivals = [name for name in methods if name != "ce" and "ce" in methods]


def gain(loss: str, policy: str, source: str = "people") -> report.Estimate:
    return report.estimate(
        by_seed(policy, source, loss) - by_seed(policy, source, "ce")
    )


def marked(lead: report.Estimate) -> str | None:
    text = f"{lead.mean:+.1f}".replace("-", "−")
    return text + " (unclear)" * (lead.above(0) is None) if lead.count else None


if rivals:
    gains = {
        (report.label(policy), source): {
            report.label(name): marked(gain(name, policy, source)) for name in rivals
        }
        for policy in ("last", "nes")
        for source in ("people", "twin")
    }
    caption = f"""Points gained over CE under the same stopping rule, averaged over the sets of labels. *Unclear*
    marks a 95% interval, paired by seed, that covers zero. {made} {one_view}"""
    report.show(report.table(pd.DataFrame(gains), caption, "tab-human-gains"))

# %% [markdown]
# ## Verdicts
#
# Differences are in points of clean test accuracy on people's labels, averaged over the sets and paired by seed, with a
# 95% t-interval.

# %% tags=["hide-input"]
# Of the papers in Table 4.2, VolMinNet alone uses circular noise.
surveyed = pd.Series(
    {
        f"{row} at {rate:.0%}": survivors.loc[row, f"{rate:.0%}"]
        for paper, rate in survey.query("rate < 0.5")[["paper", "rate"]].to_numpy()
        for row in ["circular" if paper == "VolMinNet" else "CIFAR-10's flips"]
    }
)
beyond = observed > by_chance.max()
top_share = facts["votes"]["top_share"]
found = [
    report.Verdict(
        "People's mistakes depend on the image, and not only on its class.",
        "Wei et al.",
        "each statistic of dependence is higher than in every shuffle.",
        f"{beyond.sum()} of {len(beyond)} are.",
        beyond.all(),
    ),
    report.Verdict(
        "CIFAR-10's dominant class has a mean probability of at least 0.995.",
        "§4.4.1.1",
        "the mean share of the top vote is that high.",
        f"it is {top_share:.3f}, with people's slips included. §4.5 relies only on 0.94.",
        top_share >= 0.995,
    ),
    report.Verdict(
        "The asymmetric CIFAR-10 experiments at rates below a half preserve every image's class.",
        "§4.5, by Definition 4.2.2",
        "in each of their settings, the dominant class of every image's votes survives.",
        f"it does in {(surveyed == 100).sum()} of {len(surveyed)} settings.",
        (surveyed == 100).all(),
    ),
    report.Verdict(
        "Those experiments are very nearly class-preserving.",
        "our looser reading of §4.5",
        "in each setting, it survives on at least 99% of images.",
        f"it does in {(surveyed >= 99).sum()} of {len(surveyed)}. "
        f"The lowest share is {surveyed.min():.2f}%, for {surveyed.idxmin()}.",
        (surveyed >= 99).all(),
    ),
]


def judge(claim: str, source: str, rule: str, value: str, holds: bool | None) -> None:
    found.append(report.Verdict(claim, source, rule, f"{value}. {caveat}", holds))


flattery = report.estimate(by_seed("nes", "twin") - by_seed("nes"))
claim = "Synthetic noise is easier than people's, at the same matrix."
rule = "over the methods, under NES, the twins' accuracy minus people's is above zero."
judge(claim, "a worry of §8.4.2", rule, f"{flattery}", flattery.above(0))

regret = report.estimate(by_seed("es") - by_seed("nes"))
claim = "NES is as good as ES on people's labels."
rule = "over the methods, ES minus NES is below 1."
judge(claim, "§6.5.2", rule, f"{regret:+.2f}", regret.below(1))

saved = report.estimate(by_seed("nes") - by_seed("last"))
claim = "NES beats not stopping on people's labels."
rule = "over the methods, NES minus the last epoch is above zero."
judge(claim, "§6.5.2", rule, f"{saved}", saved.above(0))

for loss, subject, source in (
    ("ce+b", "The bound", "§5.5.3"),
    ("fce", "The forward correction", "A.3"),
    ("bce", "The backward correction", "Figure A.1"),
    ("confidence", "Label confidence", "the method's aim"),
):
    if loss in rivals:
        lead = gain(loss, "last")
        rule = f"at the last epoch, {report.label(loss)} minus CE is above zero."
        value = f"{lead}; with the twins, {gain(loss, 'last', 'twin')}"
        if loss == "confidence" and one_view:
            value += f". {one_view.removesuffix('.')}"
        claim = f"{subject} improves on CE with people's labels."
        judge(claim, source, rule, value, lead.above(0))
report.verdicts(found)

# %% [markdown]
# ## What to take away

# %% tags=["remove-input"]
lessons = [
    f"""**People's mistakes gather on some images.** The hardest tenth of CIFAR-10H draws {observed.iloc[-1]:.0f}% of
    the wrong votes, where a matrix would give it {by_chance.iloc[:, -1].mean():.0f}%.""",
    f"""**Class preservation is an approximation.** In the surveyed experiments below a rate of a half, it fails on
    at most {100 - surveyed.min():.1f}% of images.""",
    f"""**Hold out some noisy labels, and stop by them.** With people's labels that changes accuracy by
    {saved.mean:+.1f} points. Stopping by clean labels would change it by a further {regret.mean:+.1f}.""",
]
if rivals:
    late, stopped = (
        [gain(name, policy).mean for name in rivals] for policy in ("last", "nes")
    )
    lessons.append(
        f"""**Judge a method against CE that is stopped early.** Over CE, the others gain from {min(late):+.1f} to
        {max(late):+.1f} points at the last epoch, and from {min(stopped):+.1f} to {max(stopped):+.1f} under NES."""
    )
lessons = [" ".join(lesson.split()).replace(" -", " −") for lesson in lessons]
report.say("".join(f"- {lesson}\n" for lesson in lessons) + f"\n{caveat}")

# %% [markdown]
# The losses here were told the true noise. [The next chapter](your_data.ipynb) estimates it from noisy labels alone.
