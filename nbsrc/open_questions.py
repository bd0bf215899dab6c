# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The thesis's open questions
#
# **What does the thesis leave open, and how much of it can be settled on a CPU?** Its author lists his questions in
# §5.6.1, §6.7.2, §8.3.4.3 and §8.5. Here they all are, with what the book's runs say. This chapter takes up six. The
# answers are ours, from small networks and short runs, and each section says what it does not show.
#
# | the question | the answer |
# |:--|:--|
# | Can early stopping on noisy labels (NES) work when a wrong label is the likeliest? (§6.7.2.1) | [Yes, with the matrix](#can-nes-work-when-a-wrong-label-is-the-likeliest), if the score is corrected as well as the loss |
# | Can the backward correction grade models with no clean test set? (§8.5.1) | [Yes](#can-nes-work-when-a-wrong-label-is-the-likeliest), given the matrix and many more labels |
# | Can the peak be raised? (§6.7.2.2, §8.5.1) | [A little](#can-the-peak-be-raised), by averaging the weights |
# | Can the bound do without the noise rate? (§5.6.1) | [Yes](#can-the-bound-survive-asymmetric-noise): estimate the floor, which also survives asymmetric noise but gives up some gain. Or [let noisy labels choose the rate](comparison.ipynb#letting-the-noisy-labels-choose) |
# | Must scarce labels be held out? (§6.7.2.2) | [It is the safer course](#must-labels-be-held-out), and the rows were mostly worth under a point |
# | How small can the validation set be? (§6.7.2.2) | [Measured](early_stopping.ipynb#how-many-validation-labels), size by size |
# | What of uneven classes? (§8.5.2) | [Noisy accuracy keeps its order, and balanced accuracy need not](#what-of-rare-classes-and-of-inputs-from-no-class) |
# | What of open-set noise? (§6.7.2.1) | [NES came through, and the noise-bound did great harm](#what-of-rare-classes-and-of-inputs-from-no-class) |
# | Do tolerant losses help in practice? (§8.3.4.3) | [Under redraw noise, yes](noise_tolerance.ipynb#does-tolerance-help-in-practice) |
# | What does tolerance allow on a restricted set of distributions? (§8.5.1) | For redraw noise, [there is a ceiling, and a loss attains it](#how-good-can-a-tolerant-loss-be). For restricted models, still open |
# | Can chapter 7 drop its assumption about dimension? (§8.3.4.3) | [No](noise_tolerance.ipynb#the-ring-a-counterexample-to-the-conjecture): without it there is a counterexample |
# | Can stopping or a bound rescue the backward correction? (§5.6.1, §8.5.1) | [Both help](forward_vs_backward.ipynb#can-the-backward-correction-be-rescued), and it still trails the forward one |
# | How do robust losses compare at their peak? (§6.7.2.1) | [More closely](comparison.ipynb#the-answer-in-one-figure) than at the last epoch |
# | Are tolerant losses worse calibrated than corrections? (§8.5.2) | [Not always](noise_tolerance.ipynb#does-tolerance-help-in-practice) |
# | Do the methods work on people's mistakes? (§8.5.2) | [Mostly](human_noise.ipynb), though none does much better than stopping early |
# | Can the bound be extended to classes that overlap? (§5.6.1) | Still open, though the estimated floor counts overlap as noise |
# | Why does the bound help some losses more than others? (§5.6.1) | Still open |
# | Does the account of NES extend to classes that overlap? (§6.7.2.1) | Still open |
# | Why is every kind of mistake rarest at one epoch? (§6.7.2.1) | Still open, and [it need not be](early_stopping.ipynb#why-it-can-work-anyway-g-vectors) |
# | Does a second descent fool early stopping? (§6.7.2.2) | Still open: our runs are too short to meet one |
# | What can losses over a whole batch tolerate? (§8.5.1) | Still open |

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
rate: float = 0.4  # of the symmetric and the asymmetric noise
patience: int = 10  # halt after this many epochs without a new best

# %% tags=["runs", "set-up"]
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import noisebound as nb
from noisebound import report, theory
from noisebound.data.batches import Batches
from noisebound.experiments import Run
from noisebound.report import simplex
from noisebound.study import Quantity, Results, Study, Test, each, every, sample, span
from noisebound.training import Method

study = Study(globals(), seeds=5)

# %% [markdown]
# ## The bench
#
# Three of the questions share their settings: MNIST and Fashion-MNIST under symmetric noise and under flips to a
# look-alike, Fashion-MNIST with no noise, and two sets of [people's labels](human_noise.ipynb) for CIFAR-10 (Wei and
# colleagues' CIFAR-10N), learnt from frozen features. The `laptop` profile has 5,000 digits in place of them all.
#
# We explored on seed 100, and chose the average and the estimated bound by validation labels. Then we committed each
# claim and its rule, and only then ran the seeds that this page shows. Differences are in points, paired by seed, with
# a 95% t-interval. A claim about several settings must hold in each, and a threshold inside an interval leaves it
# inconclusive.


# %% tags=["runs"]
def column(**fields: object) -> Run:
    return study.column(epochs=study.choose(laptop=25, full=20, thesis=120), **fields)


def head(shape: tuple[int, ...], num_classes: int) -> nn.Module:
    hidden = nn.Linear(shape[0], 128)
    return nn.Sequential(hidden, nn.ReLU(), nn.Linear(128, num_classes))


bench = [
    column(dataset=name, noise=kind, rate=study.rate)
    for kind in ("symmetric", "asymmetric")
    for name in ("mnist", "fashion")
]
bench.append(column(dataset="fashion"))
if study.profile in ("full", "thesis") and not (study.dataset or study.model):
    photos = Run("cifar10_features", model=head, epochs=20, batch_size=500, lr=3e-3)
    bench += [photos.but(noise=f"human_{name}") for name in ("aggregate", "worst")]

classes = nb.data.num_classes(bench[0].dataset)
standard = study.run(bench, loss=["ce", "ce+b"], method=[None, "averaged"])


# %% tags=["hide-input"]
def named(found: Results) -> Results:
    """With each setting headed by its dataset, and a column that tells averaged weights from the latest."""

    def heading(runs: pd.DataFrame) -> pd.Series:
        people = runs["noise"].str.replace("human_", "CIFAR-10N, ")
        usual = report.with_setting(runs, dataset=True)["setting"]
        return usual.mask(runs["noise"].str.startswith("human"), people)

    def weights(runs: pd.DataFrame) -> np.ndarray:
        return np.where(runs["method"] == "averaged", "averaged", "latest")

    return found.assign(setting=heading, weights=weights)


def values(found: Results, name: str = "value") -> pd.Series:
    """A number for each setting and seed, so that a difference pairs the runs."""
    return found.runs.set_index(["setting", "seed"])[name].astype(float)


def gaps(what: str, differences: pd.Series, spec: str = "+.2f") -> dict[str, Quantity]:
    by_setting = differences.groupby("setting", sort=False)
    return {name: sample(what, part, spec) for name, part in by_setting}


standard = named(standard)


# %% tags=["hide-input"]
def above(found: dict[str, Quantity], limit: float = 0) -> Test:
    return each({name: gap.above(limit) for name, gap in found.items()}, "setting")


def below(found: dict[str, Quantity], limit: float = 0) -> Test:
    return each({name: gap.below(limit) for name, gap in found.items()}, "setting")


def show(columns: dict[str, dict[str, Quantity]], caption: str, name: str) -> None:
    cells = {
        title: {setting: gap.cell() for setting, gap in found.items()}
        for title, found in columns.items()
    }
    study.table(pd.DataFrame(cells).rename_axis("setting"), caption, name)


# %% [markdown]
# ## Can NES work when a wrong label is the likeliest?
#
# [Noisy Early Stopping](early_stopping.ipynb) (NES) keeps the epoch that agrees most with held-out noisy labels. If the
# noise is not [class-preserving](class_preserving.ipynb), the commonest label of some class is a wrong one, and the
# right answer is not the one that agrees most. The thesis guesses that training with the forward correction (FCE) is
# enough to mend this (§6.7.2.1). But that changes what the network learns, and leaves the score as it was.
#
# So correct the score. For a prediction $k$ and a given label $i$, award $(T^{-1})_{ki}$ in place of 1 or 0. If the
# true class is $j$, the label is $i$ with chance $T_{ij}$, and the expected award is
#
# $$
# \sum_i (T^{-1})_{ki}\, T_{ij} = (T^{-1}T)_{kj},
# $$
#
# which is 1 if $k = j$ and 0 otherwise. So the mean award, the **corrected accuracy**, is an unbiased estimate of clean
# accuracy. It needs only that $T$ has an inverse, that the label depends on the class alone, and that the model has not
# seen these labels. This is the backward correction of Natarajan et al. (2013) and Patrini et al. (2017), applied to
# accuracy; §8.5.1 suggests such a use. Here it is, as a metric that a run measures after each epoch:


# %% tags=["runs"]
def corrected_accuracy(predicted: Tensor, given: Tensor, T: np.ndarray) -> Tensor:
    awards = torch.tensor(np.linalg.inv(T), dtype=torch.float32, device=given.device)
    return 100 * awards[predicted, given].mean()


class Scored(Method):
    def __init__(
        self, network: nn.Module, loss: nn.Module, transition: np.ndarray
    ) -> None:
        super().__init__(network, loss)
        self.T = transition

    def measure(self, logits: dict, parts: dict) -> dict[str, Tensor]:
        predicted = logits["validation"].argmax(1)
        given = parts["validation"].given
        return {"corrected": corrected_accuracy(predicted, given, self.T)}


# %% [markdown]
# The price is spread. An award's mean square is $\sum_i T_{ij} (T^{-1})_{ki}^2$, which exceeds a clean label's as the
# entries of $T^{-1}$ grow. With $n$ labels and awards of variance $V$, the standard error is $\sqrt{V/n}$, so an error
# of one point takes $10{,}000\,V$ labels. We compute that for a model that is right nine times in ten.

# %%
chances = 0.9 * np.eye(10) + 0.1 * (1 - np.eye(10)) / 9  # of predicting k in class j
noises = [("symmetric", 0), ("symmetric", 0.4), ("symmetric", 0.8)]
noises += [("fashion", 0.55), ("fashion", 0.7), ("mnist_grouped", 0.45)]

needs = {}
for kind, share in noises:
    T = nb.noise.transition(kind, share, 10)
    awards = np.linalg.inv(T)
    joint = chances @ T.T / 10  # of the prediction k and the label i
    mean = (joint * awards).sum()
    variance = (joint * awards**2).sum() - mean**2
    name = report.setting(kind.replace("fashion", "Fashion's flips"), share)
    needs[name] = 100 * joint.trace(), 100 * mean, round(10_000 * variance)

predicted, given = torch.randint(10, (2, 1000))
library = nb.training.corrected_accuracy(predicted, given, T)
assert np.isclose(library, corrected_accuracy(predicted, given, T), atol=1e-3)

# %% tags=["remove-input"]
headings = ["noisy accuracy (%)", "corrected accuracy (%)", "labels for ±1 point"]
needs = pd.DataFrame.from_dict(needs, "index", columns=headings)
caption = """What a model with a clean accuracy of 90% expects to score, and the labels that bring the corrected score's
standard error down to a point, computed. The cost is greatest where $T$ is nearly singular, as flips near 50% are."""
study.table(needs, caption, "tab-corrected-labels", digits=1)

# %% [markdown]
# Both the loss and the score need $T$, and here the noisy labels cannot supply it. Suppose that 70% of pullovers are
# called coats, and 70% of coats pullovers. Swap the two true classes' names, and the same images with the same labels
# come from a rate of 30%. No estimator can tell the two worlds apart, and the usual ones choose the milder. Someone
# must look at some images. So we try three matrices: the true one, one from an *audit* of 50 labels a class, and one
# estimated from the noisy labels alone. We simulate the audit by drawing its counts from the true matrix.


# %% tags=["runs"]
def audited(run: Run, rows: int = 50) -> Run:
    T = nb.noise.transition(run.resolved().noise, run.rate, classes)
    random = np.random.RandomState(run.seed)
    counts = np.transpose([random.multinomial(rows, chances) for chances in T.T])
    return run.but(assumed_noise=counts / rows)


hostile = [column(dataset="fashion", noise="asymmetric", rate=0.7)]
if classes == 10:
    hostile.append(column(dataset="mnist", noise="mnist_grouped", rate=0.45))

corrected = study.grid(hostile, loss="fce", method=Scored)
told = {
    "FCE, the true T": study.run_as_given(corrected),
    "FCE, an audited T": study.run_as_given(map(audited, corrected)),
    "FCE, an estimated T": study.run(
        hostile, loss="fce", method=Scored, assumed_noise="confident"
    ),
    "CE, the true T": study.run(hostile, method=Scored),
}

# %% tags=["hide-input"]
told = {name: named(found) for name, found in told.items()}
exact = told["FCE, the true T"]
scores = {
    "clean_validation_accuracy": ("clean accuracy", "k:"),
    "corrected": ("corrected accuracy", "C0-"),
    "noisy_validation_accuracy": ("noisy accuracy", "C1--"),
}
first = exact.where(seed=study.seeds[0])
panels = first.curves.groupby("setting", sort=False)
_, axes = plt.subplots(2, len(panels), figsize=(7.5, 4.6), sharex=True, squeeze=False)
for (top, bottom), (name, curves) in zip(axes.T, panels, strict=True):
    for ax, (score, (words, look)) in zip(
        (top, top, bottom), scores.items(), strict=True
    ):
        best = [curves[score].fillna(0).argmax()]
        ax.plot(curves["epoch"], curves[score], look + "o", markevery=best, label=words)
    top.set(title=name)
    bottom.set(xlabel="epoch")
for ax in axes[:, 0]:
    ax.set(ylabel="validation score (%)")
first.figure(
    """Three scores of FCE on the same held-out images, with a dot at the best epoch of each. The corrected accuracy
    uses only noisy labels and the true matrix. See whether it, or the noisy accuracy below, follows the clean one.""",
    alt="Clean and corrected validation accuracy by epoch above, and noisy accuracy below, under two heavy noises.",
    name="fig-corrected-score",
)

# %%
stops = {}
for name, found in told.items():
    stops[name, "noisy accuracy"] = found.measure(policy="nes")
    stops[name, "corrected accuracy"] = found.stopped_by("corrected")
    stops[name, "clean accuracy"] = found.measure(policy="es")

# %% tags=["remove-input"]
first, *others = (
    found.assign(training=name, score=score) for (name, score), found in stops.items()
)
caption = """Clean test accuracy (%) where each validation score stops, when the noise is not class-preserving,
mean ± sd. The loss and the corrected score are told the same matrix. The last column needs clean labels, and is the
yardstick."""
sum(others, first).table(caption, ["setting", "training"], "score", name="tab-hostile")

kept = {key: values(found) for key, found in stops.items()}
true, audit, guess, _ = told
what = "stopping by clean accuracy minus stopping by {}"
for score, claim, source, kind in [
    ("noisy", "NES", "its guess in §6.7.2.1", "experiment"),
    ("corrected", "stopping by corrected accuracy", "", "ours"),
]:
    lost = kept[true, "clean accuracy"] - kept[true, f"{score} accuracy"]
    test = below(gaps(what.format(f"{score} accuracy"), lost), 1)
    claim = f"With FCE and the true T, {claim} gives up less than a point when the noise is not class-preserving."
    study.claim(claim, test, source, "tab-hostile", kind)

gained = kept[audit, "corrected accuracy"] - kept[audit, "noisy accuracy"]
test = above(gaps("stopping by corrected accuracy minus NES", gained))
claim = "With a T from an audit of 50 labels a class, the corrected score beats NES."
study.claim(claim, test, evidence="tab-hostile", kind="ours")

lost = kept[true, "corrected accuracy"] - kept[guess, "corrected accuracy"]
test = above(gaps("the true T's result minus the estimated T's", lost), 5)
claim = "A T estimated from those noisy labels alone costs more than five points."
study.claim(claim, test, evidence="tab-hostile", kind="ours")
study.verdicts("tab-hostile")

# %% [markdown]
# In the book's runs the thesis's guess is nearly right. Correcting the loss does most of the work, and none of the
# three scores rescues CE. Correcting the score as well closes the gap that is left. One set of labels serves every
# epoch, so much of the score's error is a shift of the whole curve, which does not move its peak. None of this shows
# that the score works when the noise depends on the image, or that so small an audit is enough where $T$ is nearly
# singular.
#
# ## Can the peak be raised?
#
# Stopping can only keep the best epoch there is, so the thesis asks for higher peaks (§8.5.1). It looks to the loss.
# We look to the optimiser. Wrong labels make each batch's gradient noisier, so the weights jitter about the path that
# they would otherwise take. An average of recent weights lies nearer that path, and costs no more gradients.
# Morales-Brotons et al. (2024) found that an exponential average helps under label noise.
#
# An exponential average needs a time scale, and in a short run it lags. So we use *polynomial-decay* averaging, known
# from Shamir and Zhang (2013), which trails by a fixed tenth of the steps so far. After step $t$,
#
# $$
# \bar\theta \leftarrow \bar\theta + \frac{9}{t + 8}\,(\theta - \bar\theta).
# $$
#
# Here one weight seeks the value 1 through noisy gradients. The library's `training.WeightAverage` must agree.

# %%
torch.manual_seed(0)
learner = nn.Linear(1, 1, bias=False)
optimiser = torch.optim.SGD(learner.parameters(), lr=0.1)
library = nb.training.WeightAverage(learner)
average = 0.0

for t in range(1, 501):
    noisy_target = 1 + torch.randn(1)
    optimiser.zero_grad()
    (learner.weight - noisy_target).square().sum().backward()
    optimiser.step()
    average += 9 / (t + 8) * (learner.weight.item() - average)
    library.update(learner)

print(
    f"The latest weight is {learner.weight.item():.2f}, and the average {average:.2f}"
)
assert np.isclose(library.model.weight.item(), average, atol=1e-4)

# %% [markdown]
# A run with `method="averaged"` trains exactly as one without, and scores the average in place of the latest weights.
# The bound should gain most. It holds the loss at its floor by stepping up and down, so its weights never settle.

# %% tags=["hide-input"]
drawn = standard.where(dataset=bench[1].dataset, rate=study.rate)
drawn = drawn.assign(setting=lambda runs: report.with_setting(runs)["setting"])
drawn.plot(hue="weights", panels=["setting", "loss"])
drawn.figure(
    """Clean test accuracy of the latest weights and of their average, for cross-entropy (CE) with and without the bound
    (+B). Lines are means and bands the range over seeds. See whether the average is higher, and whether it is
    steadier.""",
    alt="Clean test accuracy by epoch for the latest and the averaged weights, by noise and by loss.",
    name="fig-averaging",
)


# %%
def swing(found: Results) -> pd.Series:
    """The range of each run's accuracy over its last five epochs."""
    by_run = found.curves.groupby(["setting", "seed"], sort=False)["test_accuracy"]
    return by_run.agg(lambda accuracy: np.ptp(accuracy.tail(5)))


latest = standard.where(weights="latest")
averaged = standard.where(weights="averaged")
rise = values(averaged.where(loss="ce"), "nes") - values(latest.where(loss="ce"), "nes")
peak = gaps("the average's lead over the latest weights, for CE under NES,", rise)

what = "the range of the last five epochs"
bounded = standard.where(loss="ce+b", bound=lambda level: level > 0)
swings = {
    name: gaps(what, swing(bounded.where(weights=name)), ".2f")
    for name in ("latest", "averaged")
}

# %% tags=["remove-input"]
columns = {"CE with NES: gain from averaging": peak}
columns |= {f"CE+B: swing of the {name} weights": swings[name] for name in swings}
caption = f"""What averaging the weights adds to the accuracy at which NES stops, and how far the bound's accuracy
swings over its last five epochs without and with it, in points. {standard.provenance}"""
show(columns, caption, "tab-averaging")

claim = "Averaging the weights raises the accuracy at which NES stops."
study.claim(claim, above(peak), "after §8.5.1", "tab-averaging", "ours")
for kind in ("symmetric", "asymmetric"):
    here = set(bounded.where(noise=kind).runs["setting"])
    test = below({k: gap for k, gap in swings["averaged"].items() if k in here}, 1)
    claim = f"Under {kind} noise, averaging keeps the bound's swing below a point."
    study.claim(claim, test, evidence="tab-averaging", kind="ours")
study.verdicts("tab-averaging")
clear = sum(gain.low > 0 for gain in peak.values())
study.answer(
    "averaging",
    f"""Predicting with a running average of the weights changed the accuracy of early-stopped cross-entropy by
    {span(peak.values())} points, and clearly for the better in {clear} of {len(peak)} settings.""",
    [above(peak)],
)

# %% [markdown]
# Averaging helped on clean labels too, so this does not show that it fights the noise as such. Our learning rate is
# constant, and one that decays would calm the same jitter. Nor does it mend a bound that is too high: it steadies a
# poor network.
#
# Before these runs we ruled that averaged CE would join the default candidates of `experiments.choose` if it clearly
# raised the peak in every noisy setting. On CIFAR-10N's worst labels the gain is not clear, so it has not. To try it,
# pass `["averaged", "gce", "elr"]` as the candidates.
#
# ## Can the bound survive asymmetric noise?
#
# The noise-bound needs the rate (§5.6.1), and assumes the worst noise at that rate. Under flips to a look-alike the
# true floor is far lower, and the network is
# [held back before it has learnt](risk_bounding.ipynb#when-the-noise-is-not-symmetric). We want a bound that is told
# nothing, is never more than a point behind CE, and keeps nine tenths of the noise-bound's gain under symmetric noise.
#
# The pieces exist. Train with CE for five epochs, before it memorises. Estimate $T$ from its forecasts, by Northcutt et
# al.'s confident counts. Then start again under the tight bound of that estimate, the mean entropy of its columns. Two
# things favour this. Entropy does not care which label in a column is the right one, so the estimate need only have the
# right *shape*. And classes that truly overlap are counted as noise, which is as it should be, since they raise the
# floor too. Here are the steps, with ideal forecasts in place of a network's:

# %%
T = nb.noise.transition("fashion", 0.4)
true_classes = np.arange(20_000) % 10
labels = nb.noise.corrupt(true_classes, T, seed=0)
forecasts = T.T[true_classes]

estimate = nb.noise.estimate(forecasts, labels, method="confident")
columns = torch.tensor(estimate)
B = -torch.xlogy(columns, columns).sum(0).mean()

criterion = nb.losses.make("ce+b", transition=estimate)
torch.testing.assert_close(criterion.bound, B.float())
worst_case = nb.losses.noise_bound("ce", nb.noise.mean_rate(T), 10)
floor = nb.losses.noise_bound("ce", transition=T)
print(f"estimated {B:.2f}, true floor {floor:.2f}, noise-bound {worst_case:.2f}")

# %% tags=["runs"]
untold = study.run(
    bench,
    loss="ce+b",
    assumed_noise="confident",
    loss_options=[{"bound": "tight"}],
    method=[None, "averaged"],
)

# %% tags=["hide-input"]
untold = named(untold)
levels = (
    standard.where(loss="ce").assign(level="no bound")
    + standard.where(loss="ce+b").assign(level="noise-bound, told the rate")
    + untold.assign(level="estimated bound")
)
drawn = levels.where(weights="averaged")
for ax in drawn.plot(hue="level", panels="setting")[0]:
    ax.set_title(ax.get_title(), size=9)
drawn.figure(
    """Clean test accuracy of the averaged weights with no bound, with the thesis's bound and with one that is estimated
    from the noisy labels. Lines are means and bands the range over seeds. The estimated bound should follow the higher
    of the other two.""",
    alt="Clean test accuracy by epoch in each setting, with no bound, the noise-bound and the estimated bound.",
    name="fig-estimated-bound",
)

# %% [markdown]
# We judge it at the last epoch, twice: with the latest weights, and with their average. Each time its rivals use the
# same weights, so that the bound gets no credit for the averaging.

# %%
even = list(latest.where(noise="symmetric", rate=lambda r: r > 0).runs["setting"])
lead, usual, spare = {}, {}, {}
for name in ("latest", "averaged"):
    ce = values(standard.where(weights=name, loss="ce"))
    told_gain = values(standard.where(weights=name, loss="ce+b")) - ce
    untold_gain = values(untold.where(weights=name)) - ce
    lead[name] = gaps("the estimated bound minus CE", untold_gain)
    usual[name] = gaps("the noise-bound minus CE", told_gain)

    what = "its gain minus nine tenths of the noise-bound's"
    found = gaps(what, untold_gain - 0.9 * told_gain)
    spare[name] = {setting: found[setting] for setting in even}

# %% tags=["remove-input"]
caption = f"""What each bound adds to CE's clean test accuracy at the last epoch, in points. The noise-bound is told the
true rate, and the estimated bound nothing. {untold.provenance}"""
for name, number in zip(
    lead, ("tab-estimated-latest", "tab-estimated-bound"), strict=True
):
    columns = {"noise-bound": usual[name], "estimated bound": lead[name]}
    show(columns, f"With the {name} weights. {caption}", number)
    opening = f"With the {name} weights, the estimated bound"
    claim = f"{opening} is never more than a point behind CE."
    study.claim(claim, above(lead[name], -1), "after §5.6.1", number, "ours")
    claim = (
        f"{opening} keeps nine tenths of the noise-bound's gain under symmetric noise."
    )
    study.claim(claim, above(spare[name]), "after §5.6.1", number, "ours")
study.verdicts("tab-estimated-latest", "tab-estimated-bound")
study.answer(
    "untold",
    f"""With averaged weights, a floor estimated from the noisy labels changed the final accuracy of cross-entropy by
    {span(lead["averaged"].values())} points. The thesis's floor, though told the noise rate, changed it by
    {span(usual["averaged"].values())}.""",
    [above(lead["averaged"], -1), above(spare["averaged"])],
)

# %% [markdown]
# So the aim is half met. In the book's runs the estimated bound is safe on this bench once the weights are averaged,
# and it turns the thesis's worst case into a gain. But on Fashion-MNIST it keeps only about half of the gain under
# symmetric noise, and on people's labels the noise-bound does better if you know their rate. It costs five more epochs,
# and we tried no other length of warm-up.
#
# ## Must labels be held out?
#
# NES cannot train on the rows that it holds out, which the thesis fears will matter when data are scarce (§6.7.2.2).
# *Label Wave* (Yuan et al., 2024) holds out none. It counts the training rows whose prediction has changed since the
# last epoch. While the network learns the classes, its predictions settle. Once it starts on the wrong labels they
# stir again, so it should stop at the first low point of that count.
#
# As in its authors' code, we take each prediction from the training pass itself, which costs nothing. That code leaves
# the smoothing to its user. We average over three epochs, and give it the same patience as NES.


# %% tags=["runs"]
class LabelWave(Method):
    def __init__(self, network: nn.Module, loss: nn.Module, num_samples: int) -> None:
        super().__init__(network, loss)
        self.register_buffer("latest", torch.full((num_samples,), -1))
        self.register_buffer("before", torch.full((num_samples,), -1))

    def begin_epoch(self, batches: Batches, epochs_done: int, epochs: int) -> None:
        self.before.copy_(self.latest)

    def forward(self, batches: Batches, index: Tensor) -> Tensor:
        logits = self.logits(self.network, batches.view(index))
        self.latest[index] = logits.argmax(1)
        return self.loss(logits, batches.given[index], index)

    def measure(self, logits: dict, parts: dict) -> dict[str, Tensor]:
        return {"changed": 100 * (self.latest != self.before).float().mean()}


def calm(curves: pd.DataFrame) -> pd.Series:
    """Highest where the fewest predictions change. The first epoch has none before it."""
    changed = curves["changed"].where(curves["epoch"] > 1)
    return -changed.rolling(3, min_periods=1).mean()


# Where data are scarce: 1,000 rows to share between training and validation.
scarce = Run(rate=study.rate, test=0.8, validation=0.03, batch_size=50, epochs=25)
scarce = [scarce] if study.profile == "full" and not study.overrides else []
waves = study.run(bench + scarce, method=LabelWave, validation=0)
held_out = study.run(scarce)

# %% tags=["hide-input"]
waves = named(waves)
drawn = waves.where(dataset=bench[1].dataset)
axes = drawn.plot(y=["changed", "test_accuracy"], hue=None, panels="setting")
highest = drawn.curves.query("epoch > 1")["changed"].max()
for ax in axes[0]:
    ax.set_ylim(0, 1.1 * highest if highest > 0 else 100)
axes[0, 0].set_ylabel("predictions changed (%)")
drawn.figure(
    """The share of training predictions that changed in each epoch (above), and clean test accuracy (below), for CE on
    all the rows. Label Wave works if the low point above comes at the high point below. Lines are means and bands the
    range over seeds.""",
    alt="The share of changed predictions above and clean test accuracy below, by epoch, for each kind of noise.",
    name="fig-label-wave",
)


# %%
def summit(found: Results) -> pd.Series:
    """Each run's best test accuracy. No rule can know it, so it is only a yardstick."""
    return found.curves.groupby(["setting", "seed"], sort=False)["test_accuracy"].max()


on_fewer = latest.where(loss="ce") + named(held_out)
by_wave = values(waves.stopped_by(calm))
contest = gaps("Label Wave minus NES", by_wave - values(on_fewer, "nes"))
what = "the peak on all the rows minus the peak without the held-out ones"
price = gaps(what, summit(waves) - summit(on_fewer))

# %% tags=["remove-input"]
caption = f"""Label Wave on all the rows against NES, which holds some out, and what those rows add to the
best epoch's clean test accuracy, in points, with CE. {waves.provenance}"""
columns = {"Label Wave minus NES": contest, "what the held-out rows are worth": price}
show(columns, caption, "tab-label-wave")

claim = "Label Wave, on all the rows, is never more than a point behind NES."
study.claim(claim, above(contest, -1), "after §6.7.2.2", "tab-label-wave", "ours")
whole = {name: price[name] for name in latest.runs["setting"].unique()}
claim = "On the bench, the rows that NES holds out are worth less than a point."
study.claim(claim, below(whole, 1), "after §6.7.2.2", "tab-label-wave", "ours")
study.verdicts("tab-label-wave")

# %% [markdown]
# In the book's runs NES held out 10,500 of MNIST's and Fashion-MNIST's 60,000 training rows, 9,000 of CIFAR-10's
# 50,000, and 150 of the 1,000 in the scarce setting, which is the last row. They would have bought little. Label Wave
# matches NES on the whole datasets under symmetric noise, where the count has a clear valley. It loses on both sets of
# people's labels and on scarce data, and under flips five seeds do not settle it. On scarce data, and on the majority
# labels, the network soon memorises and the count sinks again, past a valley too shallow to hold our rule. A
# shorter patience might catch it; we tuned none, so this does not show Label Wave at its best.
#
# ## What of rare classes, and of inputs from no class?
#
# The thesis keeps to even classes (§8.5.2) and to *closed-set* noise, in which every input belongs to one of them
# (§6.7.2.1). When does noisy accuracy $\tilde A$ still put models in the order of their clean accuracy $A$?
#
# **Rare classes.** Under symmetric noise, a right prediction matches its label with chance $1 - \eta$ and a wrong one
# with chance $\eta/(c - 1)$, whatever the class. So $\tilde A$ is the same rising function of $A$ however uneven the
# classes are. But with rare classes we usually want *balanced* accuracy, the mean of the classes' own accuracies. For
# two classes its noisy form also keeps the order, as Menon et al. (2015) showed. For three it does not. A rare label
# sits mostly on mislabelled members of common classes, so finding the rare class earns very little.
#
# **Open-set noise.** Let a share $\rho$ of the inputs be *outsiders*, and the other labels be right. Then
#
# $$
# \tilde A = (1 - \rho)\, A + \rho\, P(\text{an outsider's prediction matches its label}).
# $$
#
# If outsiders get labels evenly at random, that chance is $1/c$ for every model, and the order is kept. If they get the
# label of the class that they resemble, a model can gain on the outsiders what it loses on the rest. Here are both
# counterexamples. Column $j$ of a model says what it predicts for class $j$.


# %%
def expected(model: np.ndarray, T: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The chance of each prediction (a row) with each label (a column)."""
    return model * shares @ T.T


def balanced(joint: np.ndarray) -> float:
    return 100 * np.mean(joint.diagonal() / joint.sum(0))


shares = np.array([0.7, 0.28, 0.02])
T = nb.noise.transition("symmetric", 0.4, 3)
finds_rare = np.array([[1, 0.2, 0], [0, 0.8, 0], [0, 0, 1]])
ignores_rare = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 0]])
rare = [
    (balanced(rival * shares), balanced(expected(rival, T, shares)))
    for rival in (finds_rare, ignores_rare)
]

shares = np.array([0.35, 0.35, 0.3])  # the third is the outsiders, all labelled 0
T = np.array([[1, 0, 1], [0, 1, 0]])
careful = np.array([[0.95, 0.05, 0.5], [0.05, 0.95, 0.5]])
generous = np.array([[1, 0.2, 1], [0, 0.8, 0]])
open_set = [
    (100 * rival.diagonal().mean(), 100 * expected(rival, T, shares).trace())
    for rival in (careful, generous)
]

# %% tags=["remove-input"]
rows = [
    ("a rare class, balanced accuracy", "finds it"),
    ("a rare class, balanced accuracy", "ignores it"),
    ("outsiders that resemble a class", "guesses on them"),
    ("outsiders that resemble a class", "widens that class"),
]
index = pd.MultiIndex.from_tuples(rows, names=["case", "the model"])
reversals = pd.DataFrame(rare + open_set, index, ["clean (%)", "noisy (%)"])
caption = """Two pairs of invented models that noisy labels put in the wrong order, computed. In each pair the first is
the better, and the second scores more."""
study.table(reversals, caption, "tab-reversals", digits=1)

# %% [markdown]
# Whether training meets such pairs is a matter for experiment. We thin Fashion-MNIST until its last class is 50 times
# rarer than its first. For open-set noise we strike coats, shirts and boots from the list of labels and leave their
# images in, labelled at random or as pullovers, T-shirts and sneakers. The noise-bound is told the share of wrong
# labels and the number of classes that remain, and the estimated bound is again told nothing. We score the classes that
# remain, and weigh them equally.


# %% tags=["runs"]
def balanced_over(known: list[int]) -> Callable:
    def balanced(logits: Tensor, labels: Tensor) -> float:
        hits = 100.0 * (logits.argmax(1) == labels)
        return torch.stack([hits[labels == k].mean() for k in known]).nanmean()

    return balanced


def three_levels(run: Run, **options: int) -> list[Run]:
    bounded = run.but(loss="ce+b", loss_options=options)
    untold = bounded.but(assumed_noise="confident", loss_options={"bound": "tight"})
    return [run, bounded, untold]


tailed = column(dataset="fashion", tail=50, rate=study.rate)
tailed = tailed.but(extra_metric=balanced_over(list(range(classes))))
unusual = {"a 50:1 tail": study.run(three_levels(tailed))}

outsiders, look_alikes, known = [4, 6, 9], [2, 0, 7], [0, 1, 2, 3, 5, 7, 8]
at_random, by_looks = np.eye(10), np.eye(10)
at_random[:, outsiders] = np.eye(10)[:, known].mean(1, keepdims=True)
by_looks[:, outsiders] = np.eye(10)[:, look_alikes]

opened = column(dataset="fashion", rate=0.3, extra_metric=balanced_over(known))
three = three_levels(opened, bound_classes=len(known))
if classes == 10:
    unusual["outsiders at random"] = study.run(three, noise=[at_random])
    unusual["outsiders by looks"] = study.run(three, noise=[by_looks])

# %% tags=["hide-input"]
first, *others = (found.assign(setting=name) for name, found in unusual.items())
strained = sum(others, first).measure("test_balanced")
kinds = [strained.runs["loss"] == "ce", strained.runs["assumed_noise"].isna()]
level = np.select(kinds, ["no bound", "noise-bound"], "estimated bound")
strained = strained.assign(level=level)
axes = strained.plot(y="test_balanced", hue="level", panels="setting")
axes[0, 0].set_ylabel("balanced test accuracy (%)")
strained.figure(
    """Clean accuracy on the known classes, weighed equally, with rare classes and with outsiders among the training
    images, for CE with no bound and with each of the two. Lines are means and bands the range over seeds.""",
    alt="Balanced test accuracy by epoch with and without a bound, with a long tail and with open-set noise.",
    name="fig-unusual",
)

# %% tags=["remove-input"]
plain = strained.where(loss="ce")
regret = gaps("ES minus NES", values(plain, "es") - values(plain, "nes"))
helps = {
    name: gaps(
        f"the {name} minus CE", values(strained.where(level=name)) - values(plain)
    )
    for name in ("noise-bound", "estimated bound")
}
caption = f"""Points of balanced accuracy on the known classes that NES gives up to stopping by clean labels (ES), and
that each bound adds to CE at the last epoch. {strained.provenance}"""
show({"ES minus NES": regret, **helps}, caption, "tab-unusual")

claim = "With rare classes or outsiders, NES gives up less than a point to ES."
study.claim(claim, below(regret, 1), "after §8.5.2", "tab-unusual", "ours")
claim = "With rare classes or outsiders, the noise-bound improves CE."
study.claim(claim, above(helps["noise-bound"]), "after §8.5.2", "tab-unusual", "ours")
claim = "With rare classes or outsiders, the estimated bound is never more than a point behind CE."
test = above(helps["estimated bound"], -1)
study.claim(claim, test, "after §8.5.2", "tab-unusual", "ours")
study.verdicts("tab-unusual")

# %% [markdown]
# The noise-bound counts an outsider's label as a surprise. But a network learns that a coat is always called a
# pullover, or that its label cannot be guessed at all, and either way the true floor is far below the bound. The
# estimated bound sees that, and stays out of the way. With a long tail five seeds settle little, and the estimated
# bound is no safe bet: it rests on each class's column of $T$, and a rare class has few rows to estimate that from. We
# did not try labels that are both open-set and flipped.
#
# ## How good can a tolerant loss be?
#
# Take the noise that keeps a label with chance $\lambda$ and otherwise redraws it from $u$. A loss
# [tolerates it](noise_tolerance.ipynb#any-number-of-classes) exactly when $u \cdot L(q)$ is a constant. Its expected
# price at class probabilities $p$ is then that constant plus $(p - u) \cdot L(q)$. Stretching $p - u$ changes no
# minimiser, so **the loss makes one decision along each ray from $u$**.
#
# That sets a ceiling. Along a ray the likeliest class may change, and the loss is *consistent* only on the stretch
# where its one decision is the likeliest. Rays do not overlap, so the largest consistent set takes the largest stretch
# of each. A stretch counts by the volume that it sweeps out, and the part of a ray up to the share $t$ of its length
# holds the share $t^{c-1}$. So the best decision is the class that wins most often at evenly spaced values of
# $t^{c-1}$.
#
# A loss attains the ceiling if its minimiser reveals the ray. Let $d$ be the unit vector from $u$ towards $q$, and
# charge
#
# $$
# L(q)_k = 1 - (e_k - u) \cdot d .
# $$
#
# Then $u \cdot L(q) = 1$, so it is tolerant. Its expected price is $1 - (p - u) \cdot d$, which is least exactly when
# $d$ points along $p - u$. We call it the **ray loss**; it is the spherical loss with its origin moved to $u$. Its
# cheapest forecasts fill the whole ray, so we read the class from the ray, and not from the largest entry of $q$.


# %% tags=["runs"]
class Ray(nb.losses.Loss):
    def __init__(self, transition: np.ndarray) -> None:
        super().__init__()
        _, u = theory.redraw_form(transition)
        self.register_buffer("u", torch.tensor(u, dtype=torch.float32))

    def vector(self, log_q: Tensor) -> Tensor:
        u = self.u.to(log_q)
        d = nn.functional.normalize(log_q.exp() - u, dim=-1)
        return 1 - d + (d * u).sum(-1, keepdim=True)


def by_ray(q: Tensor, u: Tensor, steps: int = 32) -> Tensor:
    """The class that is the likeliest along most of the ray from u through each q."""
    reach = (u / (u - q).clamp(min=1e-12)).amin(1, keepdim=True)  # to the edge
    volumes = (torch.arange(steps).to(q) + 0.5) / steps
    t = volumes ** (1 / (len(u) - 1))
    points = u + t[:, None, None] * reach * (q - u)
    return points.argmax(2).mode(0).values


class ReadByRay(Method):
    def predict(self, batches: Batches, network: nn.Module | None = None) -> Tensor:
        q = super().predict(batches, network).softmax(1)
        return nn.functional.one_hot(by_ray(q, self.loss.u), q.shape[1]).float()


def redraw(u: np.ndarray, kept: float = 0.3) -> np.ndarray:
    return kept * np.eye(len(u)) + (1 - kept) * u[:, None]


# %% [markdown]
# The book's *linear* tolerant loss decides by the largest entry of $p - u$. How far short of the ceiling is that? We
# draw $p$ evenly from the simplex, with a $u$ that gives the first class a half or more.

# %%
volumes, sound = {}, []
for c, heavy in [(3, 0.5), (3, 0.8), (10, 0.5), (10, 0.8)]:
    u = np.array([heavy] + [(1 - heavy) / (c - 1)] * (c - 1))
    p = np.random.default_rng(0).dirichlet(np.ones(c), 20_000)
    linear = (p - u).argmax(1)
    best = by_ray(torch.tensor(p), torch.tensor(u), steps=128).numpy()
    volumes[c, heavy] = [100 * np.mean(k == p.argmax(1)) for k in (linear, best)]

    # The ray loss is tolerant, and no other forecast is cheaper than one on p's ray.
    loss = Ray(redraw(u))
    prices = p[:300] @ nb.losses.loss_vector(loss, (p[:300] + u) / 2).T
    sound.append(theory.tolerance(loss, redraw(u)) is not None)
    sound.append((prices.argmin(1) == np.arange(300)).all())

# %% tags=["hide-input"]
library, logits = theory.RayLoss(redraw(u)), torch.tensor(p[:300]).float().log()
torch.testing.assert_close(library.vector(logits), loss.vector(logits))
assert torch.equal(library.predict(logits), by_ray(logits.softmax(1), loss.u))

# %% tags=["hide-input"]
u = np.array([0.8, 0.1, 0.1])
p = simplex.grid(200)
decisions = {
    "the linear loss": (p - u).argmax(1),
    "the ray loss: the ceiling": by_ray(torch.tensor(p), torch.tensor(u), 128).numpy(),
}
_, axes = plt.subplots(1, 2, figsize=(6.5, 3))
for ax, (name, decision) in zip(axes, decisions.items(), strict=True):
    simplex.frame(ax)
    consistent = p[np.arange(len(p)), decision] == p.max(1)
    simplex.shade(ax, p, consistent, ["#E69F00", "#CFE6F5"])
    for edge in (1 - np.eye(3)) / 2:
        ax.plot(*simplex.project([[1 / 3] * 3, edge]).T, "k:", linewidth=1)
    ax.plot(*simplex.project(u), "ko")
    ax.set_title(name)
study.figure(
    """Where each tolerant loss is consistent (pale blue) and where it backs the wrong class (orange), computed. Each
    point is a distribution over three classes, the dot is $u$, and the dotted lines mark where the likeliest class
    changes. No tolerant loss has less orange than the second.""",
    alt="Two triangles, each with an orange region between the point u and the centre. The second's is smaller.",
    name="fig-ray-region",
)
volumes = pd.DataFrame(volumes, ["the linear loss", "the ceiling"]).T
caption = """The share (%) of all class probabilities on which a tolerant loss is consistent, computed from 20,000
random points."""
volumes = volumes.rename(index=str).rename_axis(["classes", "largest entry of u"])
study.table(volumes, caption, "tab-ray-volumes", digits=1)

# %% [markdown]
# Now we train it, beside CE and the linear loss. Seven labels in ten are redrawn, and over half of those become the
# first class, which makes that the likeliest label of every image.

# %% tags=["runs"]
nb.losses.register("tolerant", theory.Tolerant)
T = redraw(0.5 * np.eye(classes)[0] + 0.5 / classes)
redrawn = [column(dataset=name, noise=T) for name in ("mnist", "fashion")]
rivals = study.run(redrawn, loss=["ce", "tolerant"])
rays = study.run(redrawn, loss=Ray, method=ReadByRay)

# %% tags=["remove-input"]
tolerated = (rivals + rays).assign(
    setting=lambda runs: runs["dataset"].map(report.label),
    loss=lambda runs: runs["loss"].replace({"tolerant": "linear", "Ray": "ray"}),
)
caption = """Clean test accuracy (%) at the last epoch under heavy redraw noise, mean ± sd, for CE and the two tolerant
losses."""
tolerated.table(caption, "setting", "loss", name="tab-ray-training")

what = "it is tolerant, and of 300 forecasts the cheapest for each p lies on p's ray"
claim = "The ray loss is tolerant, and its minimiser reveals the ray."
study.claim(claim, every(what, sound, "checks"), "", "tab-ray-volumes", "ours")
final = {name: values(tolerated.where(loss=name)) for name in ("ce", "linear", "ray")}
test = above(gaps("the ray loss minus CE", final["ray"] - final["ce"]))
claim = "Under redraw noise, the ray loss ends more accurate than CE."
study.claim(claim, test, "after §8.3.4.3", "tab-ray-training", "ours")
over_linear = gaps("the ray loss minus the linear", final["ray"] - final["linear"])
test = above(over_linear)
claim = "Under redraw noise, the ray loss ends more accurate than the linear one."
study.claim(claim, test, "after §8.3.4.3", "tab-ray-training", "ours")
study.verdicts("tab-ray-volumes", "tab-ray-training")
study.answer(
    "ray",
    f"""We found the largest set on which a loss that is immune to redrawn labels can be right, and a loss that attains
    it. At one heavy rate of noise, on {" and ".join(over_linear) or "no dataset"}, it changed the accuracy of the
    simplest such loss by {span(over_linear.values())} points.""",
    [test],
)

# %% [markdown]
# `theory.RayLoss` is the same loss, with the reading of the ray as its `predict`. We did not find this loss or the
# ceiling in print, but our search was brief.
#
# The ceiling counts all class probabilities alike, and real inputs crowd near the corners, where both losses are
# consistent. So the ray loss's lead in training may owe more to its gradients than to its larger set, and on 5,000
# digits, under `laptop`, it falls behind the linear loss. Both must be told $u$, and neither helps with other noise.
#
# ## What to take away
#
# - Average the weights. It costs no more gradients, and its mean gain was positive in every setting of the bench.
# - Use the noise-bound only if you know that the noise is close to symmetric and closed-set. Otherwise estimate the
#   floor, or stop early.
# - Go on holding out noisy labels. If a wrong label may be the likeliest, audit some, and correct both loss and score.

# %% tags=["remove-input"]
study
