# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The bench
#
# **Does any method beat stopping early?** Most papers compare their method with cross-entropy (CE) that is trained
# until it has memorised the wrong labels. That is easy to beat. Our baseline is CE with two cheap habits: it predicts
# with *averaged weights*, and it keeps the epoch that does best on held-out *noisy* labels.
#
# **What we found.** In our six settings no method beats it by much, so [start with the baseline](#what-to-use). Many
# gain up to about a point when labels are wrong at random, but when classes flip to look-alikes, only the method that
# is told the true noise is ahead. We saw larger gains where the noise depends on the input, or there are 100 classes.

# %% tags=["parameters", "hide-input", "publish-full"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
seeds: list[int] = None  # None, here and below, leaves the choice to the plan
dataset: str = None  # a name such as fashion, or your own .npz or folder of images
model: str = None  # mlp, cnn, resnet18 and others
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
noises: list[str] = None  # in place of the plan's settings, as in ["symmetric"]
rate: float = None  # the rate of those noises; 0.4 if only they are given
learning_rates: list[float] = None  # try these, in place of each method's own trials
losses: list[str] = None  # put only these beside CE, as in ["gjs", "sce+b"]

# %% tags=["runs", "set-up"]
import copy

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_breast_cancer
from torch import nn

import noisebound as nb
from noisebound import report
from noisebound.experiments import Run, candidates_for, grid
from noisebound.study import (
    Results,
    Study,
    bench,
    bench_plan,
    each,
    every,
    sample,
    span,
)

study = Study(globals(), chapter="comparison")

# %% [markdown]
# ## The answer in one figure
#
# Every method gets the same data, wrong labels, network and initial weights, and the baseline's two habits too. One
# call tunes and trains them all.

# %% tags=["runs"]
found = bench(study=study)
photos = "CIFAR-10N, photos"  # the one setting with only three methods
complete = [setting for setting in found.settings if setting != photos]

# %% tags=["hide-input"]
found.plot()
found.results.figure(
    """Each method's lead in clean test accuracy over averaged CE with Noisy Early Stopping (NES), with its 95%
    interval. A coloured dot is significant after Holm's correction, which allows for making many comparisons.""",
    alt="A panel for each setting, with each method's lead over the baseline as a dot and an interval.",
    name="fig-bench",
    found="""No method is significantly ahead in more than three of the six settings. On the photos, a row with no dot
    was not run.""",
)

# %% tags=["hide-input"]
gains = found.gains()
wins = gains.where(p_holm=lambda p: p < 0.05, gain=lambda gain: gain > 0)
symmetric, flips = "Fashion, symmetric 40%", "Fashion, asymmetric 40%"
people = "CIFAR-10N, features"
winners = wins.frame.groupby("setting")["loss"].agg(list).to_dict()
counts = {setting: len(names) for setting, names in winners.items()}
as_said = counts == {symmetric: 8, people: 4, flips: 1} and winners[flips] == ["fce"]
study.finding(
    f"""Eight of twelve methods beat the baseline under symmetric noise, by
    {span(wins.where(setting=symmetric).values())} points, and four on people's labels with frozen features, by
    {span(wins.where(setting=people).values())}. Under asymmetric noise only FCE does, by {gains["fce", flips]},
    and it is told how often each class turns into each other. None does on clean labels or with rare classes.""",
    every("these are the significant leads", [as_said]),
    "fig-bench",
)
study.finding(
    f"""The thesis's bound, a floor under CE, adds little to averaging and early stopping: CE+B gains
    {gains["ce+b", symmetric]} points under symmetric noise. Where the noise is uneven it harms CE:
    {gains["ce+b", people]} on people's labels, and {gains["ce+b", flips]} under asymmetric noise.""",
    gains["ce+b", symmetric].within(1)
    & gains.where(loss="ce+b", setting=[people, flips]).below(0),
    "fig-bench",
)
largest = gains.where(loss=lambda name: name != "fce").frame["gain"].max()
study.answer("lead", f"{largest:.1f}")

# %% [markdown]
# ## The baseline, from scratch
#
# <!-- search: baseline -->
#
# Wrong labels shake the weights from step to step, and an average steadies them. After step $t$ we move a copy of the
# network $9/(t+8)$ of the way to the latest weights, so that it trails by about a tenth of the run. Training never
# sees the copy. After each epoch we score the copy on held-out noisy labels, and keep the best:
# that is [Noisy Early Stopping](early_stopping.ipynb).

# %%
digits = nb.experiments.split_of(Run(subset=2000, validation=0.25, test=0.25, rate=0.4))
images = torch.tensor(digits.dataset.inputs).flatten(1).float()
images = (images - images.mean()) / images.std()
labels = torch.tensor(digits.given)  # only the test rows' are clean


def accuracy(net: nn.Module, rows: np.ndarray) -> float:
    return (net(images[rows]).argmax(1) == labels[rows]).float().mean().item()


torch.manual_seed(0)
network = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
optimiser = torch.optim.Adam(network.parameters())
average = copy.deepcopy(network).requires_grad_(False)
library = nb.training.WeightAverage(network)  # to check ours against

# %%
step = 0
best = copy.deepcopy(average)
for _ in range(40):
    shuffled = torch.tensor(digits.train)[torch.randperm(len(digits.train))]
    for batch in shuffled.split(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimiser.step()
        step += 1
        for mean, latest in zip(
            average.parameters(), network.parameters(), strict=True
        ):
            mean += 9 / (step + 8) * (latest.detach() - mean)
        library.update(network)
    if accuracy(average, digits.validation) > accuracy(best, digits.validation):
        best = copy.deepcopy(average)

assert torch.allclose(average(images), library(images), atol=1e-3)
print(f"Left to run: {accuracy(network, digits.test):.1%} on clean labels.")
print(f"Averaged and stopped: {accuracy(best, digits.test):.1%}.")

# %% [markdown]
# A second baseline is averaged CE after five epochs. It needs no held-out labels to stop, though here it has the first
# baseline's training rows and learning rate.
#
# ## The methods and the settings
#
# In each setting a method gets two trials, on a seed that is not reported, and keeps the one with the better noisy
# validation accuracy. Some methods must be told about the noise. They are told the truth, which you would not know.
#
# | method | its idea | is told | its two trials |
# |---|---|---|---|
# | CE | the baseline | nothing | learning rates |
# | GCE | [a loss between CE and the absolute error](robustness.ipynb) | nothing | its exponent |
# | JS | the Jensen–Shannon divergence from the label | nothing | the label's weight |
# | NCE+AGCE | normalised CE, plus a second bounded loss | nothing | both, or a reshaped AGCE alone |
# | ANL-CE | the same, with an L1 penalty on the weights | nothing | the penalty, and the loss's scale |
# | ELR | stay near your own earlier forecasts | nothing | its strength and memory |
# | SOP | learn an error for each label | nothing | the errors' learning rates |
# | MixUp | train on blends of two samples | nothing | how much to blend |
# | Two models | [one weighs the labels for the other](label_confidence.ipynb) | nothing | how closely they are tied |
# | Co-teaching | two networks pick low-loss samples for each other | the rate | how fast they come to drop samples |
# | CE+B, SCE+B | [stop at the loss's floor](risk_bounding.ipynb) | the rate | learning rates; SCE's constant |
# | FCE | [pass the forecast through the noise](forward_vs_backward.ipynb) | the matrix | learning rates |
#
# Five settings train a multilayer perceptron for 25 epochs with Adam, and have eight seeds. Four of them are
# Fashion-MNIST. In the *tail*, 20% of the labels are wrong, and the commonest class is 20 times the rarest, in the test
# set too. The fifth has CIFAR-10's photos as frozen features of a pretrained network, with the
# [worst of three people's labels](human_noise.ipynb), from CIFAR-10N. The sixth has the same labels, and
# [learns from the photos themselves](#photos-from-scratch).
#
# These are small networks and short runs, and only CE, CE+B and FCE try a second learning rate. NCE+AGCE and ANL-CE
# learn slowly: on Fashion-MNIST their best epoch is usually among the last, so longer runs may suit them.

# %%
found.gains().table(
    "The figure's numbers: points ahead of averaged CE with NES. A dash means not run.",
    "tab-bench",
    holm=True,
)

# %% [markdown]
# ## Why papers report more
#
# Averaging leaves training as it was, so one run can be read in four ways. Papers usually print the first.

# %%
readings = {
    "latest weights, last epoch": found.read("latest", "last"),
    "averaged, last epoch": found.read("averaged", "last"),
    "latest weights, NES": found.read("latest", "nes"),
    "averaged, NES": found.read("averaged", "nes"),
}
means = {n: runs.where(setting=complete).mean("loss") for n, runs in readings.items()}
study.table(
    pd.DataFrame(means).rename(index=report.label),
    "Clean test accuracy (%), as a mean over the seeds, and over all settings but the photos.",
    "tab-readings",
    found="""Most methods look far better than CE in the first column, and much like it in the last. With averaged
    weights, SOP and SCE+B are level with the baseline without being stopped.""",
    digits=1,
)

# %% tags=["hide-input"]
usual, fair = found.read("latest", "last"), found.read()
habits = found.gains(usual.where(loss="ce"), fair.where(loss="ce"))
lead = {}
for name, runs in {"usual": usual, "fair": fair}.items():
    ce = runs.where(setting=complete, loss="ce")
    others = runs.where(setting=complete, loss=lambda name: name != "ce")
    lead[name] = others.mean("seed") - ce.mean("seed")
shrinkage = sample("the fall in their mean lead over CE", lead["usual"] - lead["fair"])
study.finding(
    f"""The two habits alone lift CE in every setting, by {span(habits.values())} points.
    Without them the twelve methods lead CE by {sample("", lead["usual"])} on average, photos aside.
    When all have them, the lead is {sample("", lead["fair"])}, which is below zero mainly because of CE+B.""",
    habits.above(0) & shrinkage.above(0),
    "tab-readings",
)

# %% [markdown]
# ## Photos from scratch
#
# Here a small convolutional network must also learn its features. It trains for 50 epochs, on randomly cropped and
# flipped photos. A run takes a quarter of an hour of one core, so we ran only CE, GCE and ELR, on five seeds.
# The second baseline fails here, since five epochs are far too few.

# %%
if photos in found.settings:
    repeated = found.results.measure("train_fit_wrong")
    columns = readings | {"wrong labels repeated": repeated}
    means = {n: runs.where(setting=photos).mean("loss") for n, runs in columns.items()}
    study.table(
        pd.DataFrame(means).rename(index=report.label),
        """On the photos: clean test accuracy (%), and the share (%) of wrong training labels that the averaged network
        repeats at the last epoch.""",
        "tab-bench-photos",
        digits=1,
    )

# %% tags=["hide-input"]
if study.as_published:
    memorised = repeated.where(loss="ce").mean("setting")
    assert 15 < memorised[photos] < 18 and memorised[people] > 95
    assert memorised.filter(like="Fashion").max() < 33
    lift = habits["ce", photos]
    study.finding(
        f"""On photos from scratch, the two habits lift CE by {lift} points. GCE adds {gains["gce", photos]} to that,
        and ELR {gains["elr", photos]}. Neither lead is significant after Holm's correction.""",
        lift.above(0) & every("neither is significant", [photos not in winners]),
        "tab-bench-photos",
    )

# %% [markdown]
# **This network hardly memorises.** With CE it ends up repeating about a sixth of the wrong labels, so stopping has
# little to prevent, and most of the lift comes from averaging. CE repeats under a third on Fashion-MNIST, and nearly
# all on the frozen features. The bench cannot show how the methods rank when a large network memorises photos, as it
# does in most papers.

# %% [markdown]
# ## Letting the noisy labels choose
#
# If noisy labels can choose an epoch, they can choose a method. `experiments.choose` trains five candidates, and tells
# them nothing: CE, ELR, GCE, and SCE+B at guessed rates of 10% and 30%. It has three guards. A rival replaces CE only
# if, on the held-out labels,
#
# - it predicts every class that CE predicts;
# - it is not behind in accuracy, nor in *balanced* accuracy, which counts every class equally; and
# - its lead in the mean of the two is over 1.5 standard errors.
#
# Is that worth five trainings? We try it in the bench's four synthetic settings, on 5,000 digits. Then we try thirteen
# small and *awkward* ones, with noise that depends on the input, 100 classes, rare classes, tabular data, or people's
# labels. The guards were settled on other seeds of twelve of those, without averaging.


# %% tags=["runs"]
def digit_pairs() -> nb.data.Dataset:
    """The numbers 00 to 99, at half size. No digit of the test set is trained on."""
    digits = nb.data.load("mnist5k")
    small = digits.inputs[:, :, ::2, ::2]
    order = np.random.RandomState(0).permutation(len(small))
    draw = np.random.RandomState(1).choice
    pairs = [*draw(order[1000:], (6000, 2)), *draw(order[:1000], (3000, 2))]
    left, right = np.transpose(pairs)
    images = np.concatenate([small[left], small[right]], axis=3)
    labels = 10 * digits.labels[left] + digits.labels[right]
    return nb.data.Dataset("digit pairs", images, labels, range(100), num_test=3000)


cancer = load_breast_cancer()  # Wolberg, Street and Mangasarian's 569 tumours
tumours = nb.data.Dataset("tumours", cancer.data, cancer.target, cancer.target_names)
mnist = Run(test=0.3, rate=0.4, epochs=25)
fashion = Run("fashion", subset=9000, test=0.35, epochs=25)
cifar = Run("cifar10", subset=9000, model="cnn_bn", augment="none", epochs=8)
awkward = [
    mnist.but(noise="classifier"),
    mnist.but(noise="principal_component"),
    Run(digit_pairs(), rate=0.3, epochs=25),
    Run(tumours, test=0.35, rate=0.2, batch_size=32, epochs=25),
    fashion,
    fashion.but(rate=0.4),
    fashion.but(noise="asymmetric", rate=0.3),
    fashion.but(rate=0.4, epochs=3),
    fashion.but(tail=20),
    fashion.but(tail=20, rate=0.2),
    fashion.but(classes=2, tail=19, subset=6000, rate=0.2),
    fashion.but(classes=2, subset=4000, rate=0.35),
    cifar.but(noise="human_random1"),
]


# %% tags=["runs"]
def field(settings: list[Run], seeds: list[int]) -> Results:
    """The five candidates, for every setting and seed."""
    entries = [
        (place, name, run.but(seed=seed, keep="predictions"))
        for place, setting in enumerate(settings)
        for name, run in candidates_for(setting).items()
        for seed in seeds
    ]
    places, names, runs = zip(*entries, strict=True)
    return study.run_as_given(runs).assign(place=places, name=names)


as_recorded = study.profile == "full" and not study.overrides
benched = [found.settings[setting] for setting in complete]
if as_recorded:
    benched = list(bench_plan.settings("laptop").values())
where = "digits" if as_recorded else "bench"
first = field([setting.run for setting in benched], benched[0].seeds)
fields = {f"{where}, averaged": first}
if as_recorded:
    averaged = grid(awkward, average=True, precision="float32")
    fields["awkward, averaged"] = field(averaged, range(300, 305))
    fields["awkward, latest weights"] = field(awkward, range(5))

# %% [markdown]
# Each candidate is taken at its NES epoch. Beside `choose`'s rule we put two simpler ones, and an *oracle*, which
# chooses by the held-out rows' clean labels. The test set scores them all.


# %%
def accuracies(predicted: np.ndarray, labels: np.ndarray) -> pd.Series:
    hits = pd.Series(100.0 * (predicted == labels))
    return pd.Series(
        {"plain": hits.mean(), "balanced": hits.groupby(labels).mean().mean()}
    )


def contest(runs: pd.DataFrame) -> pd.DataFrame:
    """For one setting and seed: each rule's lead over CE, in both test accuracies."""
    held_out, clean, tested = {}, {}, {}
    for run in runs.itertuples():
        epoch = int(run.nes_epoch) - 1
        validation = study.predictions(run.run)
        test = study.predictions(run.run, "test")
        held_out[run.name] = validation.predicted[epoch]
        clean[run.name] = accuracies(held_out[run.name], validation.clean).sum()
        tested[run.name] = accuracies(test.predicted[epoch], test.clean)
    ranking = nb.training.ranking(held_out, validation.given)
    picks = {
        "choose": ranking.index[0],
        "best noisy accuracy": ranking["accuracy"][list(held_out)].idxmax(),
        "always GCE": "gce",
        "oracle": max(clean, key=clean.get),
    }
    leads = {rule: tested[name] - tested["ce"] for rule, name in picks.items()}
    return pd.DataFrame(leads).rename_axis("accuracy")


every_run = pd.concat(
    {name: runs.runs for name, runs in fields.items()}, names=["field"]
)
contests = every_run.groupby(["field", "place", "seed"], sort=False)
leads = contests[["run", "name", "nes_epoch"]].apply(contest)
plain = leads.xs("plain", level="accuracy")

# %% tags=["hide-input"]
summary = plain.groupby("field", sort=False).agg(["mean", "min"]).stack(1)
summary = summary.rename(index={"min": "worst seed"}).rename_axis([None, None])
study.table(
    summary.map(report.Cell, spec="+.2f"),
    """Each rule's lead over CE with NES, in points of clean test accuracy: the mean over settings and seeds, and the
    worst single seed of any setting. All five candidates predict with the weights that the row names.""",
    "tab-choice",
    found="Without averaging, the guards prevent the worst losses. With it, they lower the mean and prevent little.",
)

# %% tags=["hide-input"]
by_seed = plain.groupby(["field", "seed"]).mean()
if as_recorded:
    fresh = by_seed.loc["awkward, averaged"]
    gain = sample("its lead over CE", fresh["choose"])
    guards = sample(
        "the guards' effect", fresh["choose"] - fresh["best noisy accuracy"]
    )
    over_gce = sample("its lead over GCE", fresh["choose"] - fresh["always GCE"])
    study.finding(
        f"""In the thirteen awkward settings, `choose` gains {gain} points over the baseline, but no more than always
        taking GCE does: the difference is {over_gce}. Simply taking the best noisy accuracy does better than
        either: against it, `choose` scores {guards}.""",
        gain.above(0) & over_gce.within(0.5) & guards.below(0),
        "tab-choice",
    )
    chosen = plain.loc["awkward, averaged"].groupby("place")["choose"]
    by_setting = [sample("its lead", values) for _, values in chosen]
    large, small = by_setting[:3], by_setting[3:]
    study.finding(
        f"""Nearly all of its gain over the baseline comes from three settings, in which the noise depends on the input
        or there are 100 classes. There it is {span(large)} points, and in the other ten {span(small)}.""",
        every("the three gain over 3 points", [lead.mean > 3 for lead in large])
        & every("the others gain under 1", [lead.mean < 1 for lead in small]),
        "tab-choice",
    )

# %% [markdown]
# ## What to use
#
# 1. **Start with the baseline:** CE, averaged weights and NES. It needs to know nothing about the noise.
# 2. **If the noise is uneven and you know its matrix, use FCE.** We did not test it here with an estimated one.
# 3. **Otherwise, try a few methods, and let noisy labels choose.** `choose` does that. Expect a point or two at most,
#    unless the noise depends on the input or the classes are many. Its table also gives each candidate's noisy
#    accuracy, and taking the best of those did better on average than its guarded choice. On the digits with a
#    tail, that choice lost about a point of balanced accuracy.
#
# This goes from your arrays to a prediction:
#
# ```python
# import noisebound as nb
# from sklearn.datasets import load_digits
#
# inputs, labels = load_digits(return_X_y=True)  # put your own arrays here
# mine = nb.data.Dataset("mine", inputs, labels, classes=range(10), noisy=True)
# run = nb.experiments.Run(mine, average=True, test=0, epochs=25, batch_size=100)
#
# model = nb.experiments.model(run, "nes")  # or nb.experiments.choose(run).model
# print(model(inputs[:10]).argmax(1))
# ```
#
# ## Your method on the bench
#
# <!-- search: benchmark my method -->
#
# One call tunes your loss or `Method`, trains only its runs, and puts its row beside ours. The `laptop` profile has the
# four synthetic settings on 5,000 digits, and takes a few minutes. Its test set is small, and none of our twelve
# methods is significantly ahead there.
#
# ```python
# from noisebound import losses, study
#
#
# class Focal(losses.Loss):
#     def vector(self, log_q):
#         return -((1 - log_q.exp()) ** 2) * log_q
#
#
# found = study.bench(Focal, [{"lr": 1e-3}, {"lr": 3e-3}], profile="laptop")
# print(found)
# found.save("focal")  # LaTeX, CSV and the figure
# ```
#
# [The manual](../manual/papers.md) shows how to hand the runs to a co-author. The `thesis` profile is the same plan
# with ResNet-18 on CIFAR-10N, CIFAR-100N and asymmetric CIFAR-10. It needs a GPU, and we have not run it.

# %% [markdown]
# ## Verdicts
#
# These claims are ours, and each interval is judged alone, without Holm's correction. The rival with the best noisy
# score is FCE, photos aside. See [how we test](../method.md) for the rules.

# %% tags=["hide-input"]
claim = "Robust methods gain less over CE once every method may stop early."
study.claim(claim, shrinkage.above(0), evidence="tab-readings", kind="ours")

kept = found.trials.best("value").where(setting=complete)
scores = kept.where(loss=lambda name: name != "ce").mean("loss")
rival = list(scores.nlargest(1).index)
assert rival == ["fce"] or not study.as_published
test = gains.where(loss=rival).above(0)
claim = "The rival with the best noisy validation score beats the baseline everywhere."
study.claim(claim, test, evidence="tab-bench", kind="ours")

claim = "The bound adds to what early stopping gives CE."
test = gains.where(loss="ce+b").above(0)
study.claim(claim, test, evidence="tab-bench", kind="ours")

# %% tags=["hide-input"]
worst = leads["choose"].groupby(["field", "place", "accuracy"]).mean().unstack()
rule = "its mean lead over CE is at least −1 point, in plain and in balanced accuracy"
test = every(rule, worst.min(axis=1) >= -1, "settings")
claim = "`choose` is in no setting more than a point behind CE with NES."
study.claim(claim, test, evidence="tab-choice", kind="ours")

spare = by_seed["choose"] - 0.7 * by_seed["oracle"]
what = "its mean lead minus 70% of the oracle's"
tests = {name: sample(what, spare[name], "+.2f").above(0) for name in fields}
claim = "On average it gains at least 70% of what choosing on clean labels does."
study.claim(claim, each(tests, "group of settings"), evidence="tab-choice", kind="ours")

tests = {}
for name in filter(lambda name: "averaged" in name, fields):
    latest = fields[name].stopped_by("latest_noisy_validation_accuracy")
    before = latest.measure("latest_test_accuracy", "nes").mean("seed")
    after = fields[name].measure("test_accuracy", "nes").mean("seed")
    tests[name] = sample("their mean gain under NES", after - before).above(0)
claim = "Averaged weights help `choose`'s candidates, on fresh seeds."
study.claim(claim, each(tests, "group of settings"), kind="ours")
study.verdicts()

# %% tags=["remove-input"]
study

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter.

# %%
import numpy as np
from scipy import stats

from noisebound.selfcheck import expect, unaided

# %% [markdown]
# ### 1. Referee a table
#
# A paper trains for 200 epochs with 40% of the labels wrong, and reports the last epoch: CE 61%, its own loss 84%. It
# chose its loss's one parameter from ten values, by test accuracy. Name three things that you would ask for.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. CE stopped by held-out noisy labels, with averaged weights. At the last epoch, a loss that only learns slowly
#    looks robust.
# 2. The parameter chosen on noisy validation labels, and as many trials for CE. The best of ten test scores is
#    flattered by luck.
# 3. Several seeds, shared by both methods, and an interval for the difference.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. A paired interval
#
# Two methods ran on the same seeds. Return the 95% interval for the first one's mean lead. `stats.t.ppf(0.975, n - 1)`
# is the number of standard errors to allow on each side.


# %%
def interval(first: np.ndarray, second: np.ndarray) -> tuple:
    """From two methods' accuracies, one for each seed, to (low, high)."""
    ### BEGIN SOLUTION
    leads = first - second
    error = leads.std(ddof=1) / np.sqrt(len(leads))
    half = stats.t.ppf(0.975, len(leads) - 1) * error
    return leads.mean() - half, leads.mean() + half
    ### END SOLUTION


# %% tags=["check"]
first, second = np.array([81.0, 86.0, 84.5, 79.5]), np.array([80.0, 84.0, 83.0, 79.0])
answer = unaided(interval, first, second)
slips = {
    "Put n − 1 in the variance's denominator.": [0.360479, 2.139521],
    "With so few seeds, 1.96 standard errors are not enough.": [0.617413, 1.882587],
    "Subtract the second from the first.": [-2.277130, -0.222870],
}
hint = "Take the difference seed by seed, and then its mean and standard error."
expect("(low, high)", answer, [0.222870, 2.277130], hint, slips)
### BEGIN HIDDEN TESTS
first, second = np.random.default_rng(0).normal(80, 2, size=(2, 9))
answer = unaided(interval, first, second)
expect("On nine seeds", answer, stats.ttest_rel(first, second).confidence_interval())
### END HIDDEN TESTS
print("All checks pass.")

# %% [markdown]
# Each method's accuracy varies by several points from seed to seed. How can a lead of one point be clear?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# A seed decides the split and the wrong labels, so a hard seed is hard for both. That luck cancels in the difference.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Holm's correction
#
# Sort $m$ p-values. Multiply the smallest by $m$, the next by $m - 1$, and so on. Raise any that is now below an
# earlier one, and cap them at 1. Return them in their first order, using NumPy alone.


# %%
def holm(p: np.ndarray) -> np.ndarray:
    ### BEGIN SOLUTION
    order = np.argsort(p)
    scaled = p[order] * np.arange(len(p), 0, -1)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(scaled)
    return np.minimum(adjusted, 1)
    ### END SOLUTION


# %% tags=["check"]
answer = unaided(holm, np.array([0.04, 0.01, 0.7, 0.012]))
slips = {
    "No p-value may fall below an earlier one.": [0.08, 0.04, 0.7, 0.036],
    "Put them back in their first order.": [0.04, 0.04, 0.08, 0.7],
    "That is Bonferroni's correction, which multiplies all by m.": [
        0.16,
        0.04,
        1,
        0.048,
    ],
}
hint = "np.argsort gives the order, and np.maximum.accumulate the running maximum."
expect("The adjusted p-values", answer, [0.08, 0.04, 0.7, 0.04], hint, slips)
### BEGIN HIDDEN TESTS
expect("Large p-values", unaided(holm, np.array([0.9, 0.6, 0.1])), [1, 1, 0.3])
expect("A single p-value", unaided(holm, np.array([0.03])), [0.03])
### END HIDDEN TESTS
print("All checks pass.")

# %% [markdown]
# Bonferroni's correction multiplies every p-value by $m$. Can it ever find a lead that Holm's does not?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# No. Holm's multiplies by $m$ at most, and raises a p-value only to that of a smaller one. It gives the same guarantee.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: a bench of equals
#
# Suppose that twelve methods are exactly as good as the baseline in five settings, so that every lead is luck. Below
# are the p-values of 1,000 such benches. In what share of them does some method look different at 5%? And after Holm's
# correction?

# %%
luck = np.random.default_rng(0).normal(size=(1000, 12 * 5, 8))  # bench, cell, seed
p = stats.ttest_1samp(luck, 0, axis=2).pvalue
### BEGIN SOLUTION
print(f"Uncorrected: {np.mean(p.min(axis=1) < 0.05):.0%}.")
print(f"Corrected: {np.mean([holm(each).min() < 0.05 for each in p]):.0%}.")
### END SOLUTION

# %% [markdown]
# The correction has a price. What does a grey dot in the chapter's figure *not* tell you?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# That the method is no better. Eight seeds may be too few to show a real lead, so read the interval: it says how large
# a lead the runs still allow.
# <!-- END SOLUTION -->
