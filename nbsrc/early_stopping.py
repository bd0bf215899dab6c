# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Early stopping
#
# **Can wrong labels tell you when to stop?** A network learns the classes first and memorises the mistakes later,
# so it pays to stop in between. The usual way to find that moment is to watch accuracy on a validation set. But if
# your training labels are noisy, so are your validation labels.
#
# Chapter 6 of Toner's thesis says to watch them anyway, and calls this *Noisy Early Stopping* (NES). Noisy accuracy
# is a poor measure of how good a model is, but stopping needs only that it peaks at the right time. Unlike
# [risk bounding](risk_bounding.ipynb), NES needs no noise rate. This page shows when it must work, how it can fail,
# and how many labels it takes.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # under thesis, keeps only its cells of the main table
model: str = None  # mlp, cnn or resnet18
epochs: int = None  # the length of every run on images
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # run each noise of the main table at these rates
losses: list[str] = None  # the losses of the main table, as in [ce, gce]
patience: int = 10  # halt after this many epochs without a new best

# %% tags=["hide-input"]
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from matplotlib.ticker import MaxNLocator
from scipy.linalg import circulant
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import noisebound as nb
from noisebound import report, theory
from noisebound.experiments import Run, grid
from noisebound.training import NoisyEarlyStopping, stopping_epoch

settings = nb.experiments.settings(globals())
patience = NoisyEarlyStopping(patience=settings.patience).patience
report.use_style()
report.settings(settings.summary())

# %% [markdown]
# ## The answer in one figure
#
# We split the data 70/15/15 into training, validation and test rows, and corrupt the labels of the first two. Each
# network trains to the end while its accuracies are recorded, so three policies can be read off one run:
#
# - **NES** keeps the epoch with the best accuracy on the *noisy* validation labels, until its patience runs out.
# - **ES** does the same with the *clean* labels of those rows. It is the ideal that NES hopes to match.
# - **Last epoch** does not stop early. The thesis calls this WES.
#
# *Symmetric* noise moves a label to any other class, and *asymmetric* noise moves some classes to a look-alike.
# *Classifier* noise depends on the image: it replaces a label with the guess of a weak linear classifier.

# %%
loss_names = settings.losses or ["ce", "mse", "gce", "sce", "fce", "bce"]
noises = ["symmetric", "asymmetric", "classifier"]
laptop_columns = grid(settings.base, noise=noises, rate=0.4)

# %% tags=["hide-input"]
# The runs of this page, under the thesis's own settings (§6.5.1, D.2.1) and on a laptop.
protocol = settings.base.but(test=0.15, epochs=100)
thesis_columns = [
    protocol.but(dataset=name, noise=noise, rate=rate)
    for name, noise, rate in [
        ("mnist", "symmetric_incl_self", 0.8),
        ("fashion", "symmetric_incl_self", 0.6),
        ("cifar10", "symmetric", 0.6),
        ("cifar100", "symmetric", 0.6),
        ("mnist", "mnist_grouped", 0.2),
        ("fashion", "asymmetric", 0.4),
        ("cifar10", "asymmetric", 0.4),
        ("cifar100", "asymmetric", 0.6),
        ("mnist", "principal_component", 0.3),
        ("emnist", "classifier", 0.6),
    ]
]
columns = settings.columns(
    settings.choose(laptop=laptop_columns, thesis=thesis_columns)
)
table_runs = settings.grid(columns, loss=loss_names)

mnist, fashion, cifar10 = (
    settings.choose(laptop=settings.base, thesis=protocol.but(dataset=name))
    for name in ("mnist", "fashion", "cifar10")
)
thesis_watched = [
    fashion.but(noise="symmetric_incl_self", rate=0.2),
    fashion.but(noise="asymmetric", rate=0.4),  # Figure 6.4 gives no rate
]
watched_runs = settings.grid(
    settings.choose(laptop=laptop_columns, thesis=thesis_watched), keep_predictions=True
)


def rates_by_ink(inputs: np.ndarray, rate: float) -> np.ndarray:
    """Twice the rate for the brighter half of the images, and none for the rest."""
    ink = inputs.reshape(len(inputs), -1).mean(1)
    return 2 * rate * (ink > np.median(ink))


def by_ink(
    inputs: np.ndarray, labels: np.ndarray, rate: float, c: int, seed: int
) -> np.ndarray:
    rates, truth = rates_by_ink(inputs, rate)[:, None], np.eye(c)[labels]
    return (1 - rates) * truth + rates * (1 - truth) / (c - 1)


affine = mnist.but(rate=settings.choose(laptop=0.4, thesis=0.36), keep_predictions=True)
uniform_runs = settings.grid(affine)
uneven_runs = settings.grid(affine, noise=by_ink, seed=settings.seeds[0])


def clusters(seed: int) -> nb.data.Dataset:
    shape = {"n_informative": 10, "n_redundant": 0, "n_clusters_per_class": 1}
    x, y = make_classification(2000, 20, n_classes=3, random_state=seed, **shape)
    return nb.data.Dataset("clusters", scale(x), y, ["0", "1", "2"])


def small_mlp(shape: tuple[int], c: int) -> nn.Module:
    hidden = [nn.Linear(shape[0], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, c))


toy = Run(noise="circular", rate=0.42, model=small_mlp, keep_predictions=True)
toy = toy.but(optimiser="sgd", lr=0.01, batch_size=100, precision=mnist.precision)
toy = toy.but(epochs=settings.choose(laptop=100, smoke=2))
draws = range(settings.choose(laptop=4, smoke=1))
toy_seeds = [4 * seed + draw for seed in settings.seeds for draw in draws]
toy_runs = [toy.but(dataset=clusters(seed), seed=seed) for seed in toy_seeds]

num_classes = len(nb.data.load(settings.dataset or fashion.dataset).classes)
thresholds = {"symmetric": 1 - 1 / num_classes}
sweep_rates = settings.choose(laptop=[0.2, 0.4, 0.6, 0.8, 0.9, 0.95], smoke=[0.4, 0.95])
sweep_runs = settings.grid(fashion, rate=sweep_rates)
if num_classes == 10:
    thresholds["mnist_grouped"] = 1 / 3
    sweep_rates = settings.choose(
        laptop=[0.1, 0.2, 0.3, 0.35, 0.4, 0.45], smoke=[0.2, 0.4]
    )
    sweep_runs += settings.grid(mnist, noise="mnist_grouped", rate=sweep_rates)

few_classes = [
    mnist.but(classes=3, noise=circulant([0.55, 0.3, 0.15])),
    cifar10.but(classes=5, noise=circulant([0.5, 0.2, 0.15, 0.1, 0.05])),
]
g_runs = settings.grid(few_classes, keep_predictions=True)

figure_runs = watched_runs + uniform_runs + uneven_runs + toy_runs + sweep_runs + g_runs
count = settings.check(table_runs, figure_runs)
report.say(
    f"This page needs {count} runs. Those already in the result store are not trained again."
)

# %% tags=["hide-input"]
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
POLICIES = {"nes": (BLUE, "-"), "es": (ORANGE, "--"), "last": ("grey", ":")}
NOISY, CLEAN = "noisy_validation_accuracy", "clean_validation_accuracy"


class Recording(NamedTuple):
    """A run with its predicted classes: a row for each epoch, a column for each held-out input."""

    run: Run
    curve: pd.DataFrame
    split: nb.data.Split
    predictions: np.ndarray
    clean: np.ndarray
    noisy: np.ndarray


def recordings(runs: list[Run], part: str = "validation") -> Iterator[Recording]:
    trained = settings.run(runs).groupby("run", sort=False)
    for run, (key, curve) in zip(runs, trained, strict=True):
        split = nb.experiments.split_of(run)
        rows = getattr(split, part)
        predictions = nb.experiments.arrays(key)[f"{part}_predictions"]
        labels = split.dataset.labels[rows], split.given[rows]
        yield Recording(run, curve, split, predictions, *labels)


def trail(ax: plt.Axes, x: np.ndarray, y: np.ndarray, **look: object) -> object:
    """Points coloured by their order, from dark to light."""
    return ax.scatter(x, y, c=np.arange(len(x)) + 1, s=16, cmap="viridis", **look)


watched = list(recordings(watched_runs))
watched_curves = pd.concat(recording.curve for recording in watched)
shown = [recording for recording in watched if recording.run.seed == settings.seeds[0]]
fig, axes = plt.subplots(2, len(shown), figsize=(8, 5.2), sharey="row")
for (top, bottom), (run, curve, *_) in zip(axes.T, shown, strict=True):
    by_epoch = curve.set_index("epoch").fillna(0)
    test, noisy = by_epoch["test_accuracy"], by_epoch[NOISY]
    top.plot(test, color=BLUE, label="clean test")
    top.plot(noisy, "--", color=ORANGE, label="noisy validation")
    dots = trail(bottom, noisy, test)
    for epoch, marker, colour, label in (
        (test.idxmax(), "x", RED, "best on test"),
        (stopping_epoch(noisy, patience), "+", "black", "kept by NES"),
    ):
        look = {"color": colour, "markersize": 10, "markeredgewidth": 2}
        top.plot(epoch, test[epoch], marker, label=label, **look)
        bottom.plot(noisy[epoch], test[epoch], marker, **look)
    top.set(title=report.setting(run.noise, run.rate), xlabel="epoch")
    bottom.set(xlabel="noisy validation (%)")
axes[0, 0].set_ylabel("accuracy (%)")
axes[1, 0].set_ylabel("clean test accuracy (%)")
fig.colorbar(dots, ax=axes[1], label="epoch")
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    f"""Clean and noisy accuracy under cross-entropy (CE), by epoch above and against each other below (as in thesis
    Figure 6.4). {report.provenance(pd.concat(recording.curve for recording in shown))}""",
    alt="Clean test and noisy validation accuracy under each noise, with the best epoch and the one NES keeps marked.",
    name="fig-nes-trajectories",
)

# %% tags=["remove-input"]
opening = nb.experiments.outcomes(watched_curves, patience=patience)
lines = [
    f"- {report.setting(noise, rate)}: {mean['nes']:.1f}% with NES, {mean['es']:.1f}% with ES and "
    f"{mean['last']:.1f}% at the last epoch"
    for (noise, rate), mean in opening.groupby(["noise", "rate"], sort=False)[
        list(POLICIES)
    ]
    .mean()
    .iterrows()
]
report.say("Averaged over all seeds, clean test accuracy is:\n\n" + "\n".join(lines))

# %% [markdown]
# ## The rule, in your own loop
#
# After each epoch, measure accuracy on the noisy validation set. If it is a new best, copy the weights; a tie does
# not count. After `patience` epochs without a new best, halt and go back to the copy (Algorithm 2). Here it is in a
# plain PyTorch loop on 5,000 digits, where no clean label is used once the noise is added.

# %%
digits = nb.data.load("mnist5k")
T = nb.noise.transition("symmetric", rate=0.4, num_classes=10)
x = torch.tensor(digits.inputs / 255, dtype=torch.float32)
y = torch.tensor(nb.noise.corrupt(digits.labels, T, seed=0))

torch.manual_seed(0)
train, validation = torch.randperm(5000).split([4000, 1000])
network = nb.models.make("mlp", shape=(1, 28, 28), num_classes=10)
optimiser = torch.optim.Adam(network.parameters(), fused=True)

# %%
stopper = NoisyEarlyStopping(network, patience=patience)
for _ in range(100):
    for batch in train.split(500):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
        optimiser.step()
    agrees = network(x[validation]).argmax(1) == y[validation]
    if stopper.step(agrees.float().mean()):
        break
stopper.restore()

# %% tags=["remove-input"]
guesses = network(x[validation]).argmax(1).numpy()
report.say(f"""
    The loop ended after epoch {stopper.epoch} and went back to epoch {stopper.best_epoch}. That model agrees with
    {stopper.best_accuracy:.1%} of the noisy validation labels, and with
    {(guesses == digits.labels[validation]).mean():.1%} of the true ones.
""")

# %% [markdown]
# To survive an interruption, put `stopper.state_dict()` in your checkpoint beside the optimiser's. Our NES and ES
# results come from `stopping_epoch(scores, patience)`, which feeds a recorded run to the same object.
#
# ## When it must work: symmetric noise
#
# Let a share $\eta$ of labels be moved at random to one of the other $c - 1$ classes. A right prediction matches the
# noisy label with chance $1 - \eta$, and a wrong one with chance $\eta / (c - 1)$. So a model with clean accuracy $A$
# expects a noisy accuracy of
#
# $$
# \tilde A = \Big(1 - \frac{c\,\eta}{c - 1}\Big) A + \frac{\eta}{c - 1}.
# $$
#
# This is the **affine law** (Proposition 6.4.1). The line rises as long as $\eta < (c - 1)/c$, so the model with the
# best noisy accuracy has the best clean accuracy too. No other noise keeps the order of every pair of models on
# every dataset (Proposition 6.4.2).
#
# Even symmetric noise loses the guarantee if its rate $\eta(x)$ depends on the input. With $\eta$ now the mean rate,
# Lemma D.1.2 adds one term to the line:
#
# $$
# -\frac{c}{c - 1} \operatorname{Cov}\big(\text{the model is right at } x,\ \eta(x)\big).
# $$
#
# A model gets extra credit for being right where the labels are reliable. To see this, we move all the noise to the
# half of the images that have the most ink.

# %%
uneven = next(recordings(uneven_runs))
inputs, rows = uneven.split.dataset.inputs, uneven.split.validation
eta, c = rates_by_ink(inputs, affine.rate)[rows], len(uneven.split.dataset.classes)

right = uneven.predictions == uneven.clean  # a row an epoch, a column an image
covariance = (right * (eta - eta.mean())).mean(1)
expected = theory.noisy_accuracy(right.mean(1), eta.mean(), c, covariance)

# %% tags=["hide-input"]
uniform = list(recordings(uniform_runs))
fig, axes = plt.subplots(1, 2, figsize=(8, 3.7), sharey=True)
for ax, recording, rate, title in (
    (axes[0], uniform[0], affine.rate, f"{affine.rate:.0%} everywhere"),
    (axes[1], uneven, eta.mean(), f"{2 * affine.rate:.0%} on half of the images"),
):
    clean = (recording.predictions == recording.clean).mean(1)
    span = np.linspace(max(clean.min() - 0.02, 0), min(clean.max() + 0.02, 1))
    line = theory.noisy_accuracy(span, rate, c)
    error = 2 * np.sqrt(line * (1 - line) / len(recording.clean))
    ax.plot(100 * span, 100 * line, color="black", label="affine law")
    band = 100 * (line - error), 100 * (line + error)
    ax.fill_between(100 * span, *band, color="#dddddd", label="± 2 standard errors")
    dots = trail(ax, recording.curve[CLEAN], recording.curve[NOISY], label="measured")
    ax.set(title=title, xlabel="clean validation accuracy (%)")
ax.plot(100 * clean, 100 * expected, "+", color=RED, label="law with covariance")
axes[0].set_ylabel("noisy validation accuracy (%)")
fig.colorbar(dots, ax=axes, label="epoch")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    f"""The affine law under uniform symmetric noise (as in thesis Figure 6.2), and its covariance term under uneven
    noise. Every epoch is scored on the same {len(uneven.clean):,} labels, so chance moves the points together.
    CE. {report.provenance(uneven.curve)}""",
    alt="Noisy against clean accuracy at each epoch, beside the straight line that the affine law predicts.",
    name="fig-affine-law",
)

# %% tags=["remove-input"]
term = 100 * (expected - theory.noisy_accuracy(right.mean(1), eta.mean(), c))
report.say(f"""
    On the right, the covariance term is worth {term[0]:.1f} points at the first epoch and {term[-1]:.1f} at the
    last. A constant would do no harm; it is the change from one model to the next that can upset their order.
""")

# %% [markdown]
# ## When it can fail: a tree and a network
#
# Under asymmetric noise, some wrong answers match the noisy label more often than others. Write $T_{ij}$ for the
# chance that class $j$ is labelled $i$. Suppose that each input has one true class, that every class has the same
# rate $\eta$, and that the chances of the wrong labels run from $\eta_{\min}$ to $\eta_{\max} < 1 - \eta$. The line
# opens into a wedge:
#
# $$
# (1 - \eta) A + \eta_{\min} (1 - A) \;\le\; \tilde A \;\le\; (1 - \eta) A + \eta_{\max} (1 - A).
# $$
#
# Call the clean accuracy lost by choosing the wrong model the *regret*. If the best noisy accuracy is $\tilde A$, the
# regret is at most the wedge's width at that height (Theorem D.1.3), and that can be a great deal.

# %%
T = nb.noise.transition("circular", rate=0.42, num_classes=3)
worst = theory.worst_regret(0.5, T)
print(f"at 50% noisy accuracy, the regret can be {100 * worst:.0f} points")

# %% [markdown]
# The thesis tries this noise, which moves a label to the next class, on 2,000 synthetic points in three clusters. It
# chooses the depth of a decision tree, and the epoch of a network with two hidden layers of 64, by the highest noisy
# accuracy. Its Figure 6.3 gives the rate as 42% and D.2.1.5 as 41%; we take the first. Our SGD has momentum 0.9, so
# we use a learning rate of 0.01 for its 0.1, with batches of 100.
#
# A choice can go wrong in two ways: the noise favours the wrong model, or the validation labels are an unlucky draw.
# Knowing $T$, we can remove the luck by computing each model's *expected* noisy accuracy, and choose by that too.


# %%
def tree_predictions(split: nb.data.Split) -> Iterator[np.ndarray]:
    x, y = split.dataset.inputs, split.given
    for depth in range(1, 16):
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        yield tree.fit(x[split.train], y[split.train]).predict(x[split.validation])


# %% tags=["hide-input"]
DRAWN, EXPECTED = "measured noisy accuracy", "expected noisy accuracy"
contests, regrets = {}, []
for run, _, split, by_epoch, truth, given in recordings(toy_runs):
    by_depth = np.array(list(tree_predictions(split)))
    for learner, predicted in (("decision tree", by_depth), ("network", by_epoch)):
        clean = 100 * (predicted == truth).mean(1)
        for choice, hits in (
            (DRAWN, predicted == given),
            (EXPECTED, T[predicted, truth]),
        ):
            noisy = 100 * hits.mean(1)
            contests.setdefault((learner, choice), (clean, noisy))
            regret = clean.max() - clean[noisy.argmax()]
            regrets.append((run.seed, learner, choice, regret))
regrets = pd.DataFrame(regrets, columns=["seed", "learner", "choice", "regret"])

fig, axes = plt.subplots(2, 2, figsize=(8, 6), sharex=True, sharey=True)
span = np.array([0.3, 1])
wedge = 100 * np.array(theory.noisy_accuracy_range(span, T))
for column, (learner, unit) in zip(
    axes.T, [("decision tree", "depth"), ("network", "epoch")], strict=True
):
    for ax, choice in zip(column, (DRAWN, EXPECTED), strict=True):
        clean, noisy = contests[learner, choice]
        ax.fill_between(
            100 * span, *wedge, color="#d6eaf8", label="Theorem D.1.3's region"
        )
        chosen = clean[noisy.argmax()]
        ax.axvline(chosen, color=RED, linestyle="--", label="best noisy accuracy")
        ax.axvline(clean.max(), color=BLUE, linestyle=":", label="best clean accuracy")
        dots = trail(ax, clean, noisy, zorder=3)
    fig.colorbar(dots, ax=column, label=unit, aspect=40)
    column[0].set(title=learner)
    column[1].set(xlabel="clean validation accuracy (%)")
axes[0, 0].set(ylabel=f"{DRAWN} (%)", ylim=(28, None))
axes[1, 0].set(ylabel=f"{EXPECTED} (%)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
source = f"Ours: synthetic clusters, trees of depth 1 to 15, a small MLP for {toy.epochs} epochs"
report.show(
    report.figure(
        fig,
        f"""Choosing by noisy accuracy under 42% circular noise (as in thesis Figure 6.3). The gap between the vertical
        lines is the regret. Expected accuracies (below) must lie in the region, while those measured on
        {len(truth)} labels (above) can stray outside it. {source}, the first dataset.""",
        alt="Noisy against clean accuracy for trees and for a network, over a wedge that narrows towards the right.",
        name="fig-tree-and-network",
    ),
    report.table(
        report.summary(regrets.assign(diverged=False), "learner", "choice", "regret"),
        f"""Regret in points of clean validation accuracy, mean ± sd, when the choice is made by each
        score. {source}, {len(toy_runs)} datasets.""",
        "tab-tree-and-network",
    ),
)

# %% tags=["remove-input"]
toy_regrets = regrets.query("choice == @DRAWN").pivot(
    index="seed", columns="learner", values="regret"
)
trees, networks = toy_regrets["decision tree"], toy_regrets["network"]
report.say(f"""
    Choosing by the measured accuracy, the tree has the larger regret on {(trees > networks).sum()} of our {len(trees)}
    datasets. Its regret runs from {trees.min():.1f} to {trees.max():.1f} points, and the network's from
    {networks.min():.1f} to {networks.max():.1f}. The thesis shows one dataset, on which the tree loses 18 points.
""")

# %% [markdown]
# ## Six losses under every noise
#
# Theory promises little beyond symmetric noise, so the thesis turns to experiment. Beside CE it trains with the
# squared error (MSE), the generalised and symmetric cross-entropies (GCE, SCE), and CE corrected forwards and
# backwards (FCE, BCE).
#
# Where the thesis is silent or says two things, these are our readings.
#
# - FCE and BCE are given the true $T$. Where the noise depends on the image, they get a symmetric $T$ at the share of
#   labels that change.
# - Chapter 6 names no network or optimiser, and gives 100 to 150 epochs. For the `thesis` profile we assume Adam
#   and 100 epochs, with chapter 5's ResNet-18 and learning rate: $10^{-4}$, multiplied by 0.6 after epoch 60.
# - On MNIST and Fashion-MNIST the thesis's symmetric noise may redraw the true label, so its 80% changes 72%.
# - Fashion-MNIST's flips leave out sneaker → boot, which we take for a misprint: with it, a sneaker would keep its
#   label only 20% of the time.
# - CIFAR-100's asymmetric noise is symmetric within each superclass, as in D.2.0.3. The circular noise of D.2.1.3
#   would, at 60%, make a wrong label the likeliest.
# - Table 6.1 gives no rate for EMNIST, so we take chapter 5's 60%. There too a wrong label is often the likeliest.

# %%
curves = settings.run(table_runs)  # one row a run and epoch
results = nb.experiments.outcomes(curves, patience=patience)  # one row a run


# %% tags=["hide-input"]
def by_policy(frame: pd.DataFrame) -> pd.DataFrame:
    """One row a run and policy, with the policies of a setting together."""
    return pd.concat(
        runs.assign(policy=policy, accuracy=runs[policy])
        for _, runs in report.with_setting(frame).groupby("setting", sort=False)
        for policy in POLICIES
    ).reset_index(drop=True)


def blocked(table: pd.DataFrame) -> pd.DataFrame:
    """Name each setting once, on the first of its rows."""
    names = [(s * (p == "NES"), p.removesuffix(" epoch")) for s, p in table.index]
    return table.set_axis(pd.MultiIndex.from_tuples(names, names=table.index.names))


results, down = report.with_setting(results), ["setting", "policy"]
wrong = results.groupby("setting", sort=False)["realised_rate"].mean()
shares = "; ".join(f"{setting}: {value:.1%}" for setting, value in wrong.items())
report.show(
    report.table(
        blocked(report.summary(by_policy(results), down, "loss", "accuracy")),
        f"""Clean test accuracy (%) under each policy, mean ± sd, with a patience of {patience} (as in thesis Table
        6.1). {report.provenance(results)} Training labels in fact wrong under {shares}.""",
        "tab-nes-results",
    )
)
if settings.profile == "thesis":
    top5 = by_policy(nb.experiments.outcomes(curves, "test_top5", patience))
    caption = f"Top-5 accuracy (%) of the same models. {report.provenance(top5)}"
    report.show(
        report.table(blocked(report.summary(top5, down, "loss", "accuracy")), caption)
    )

# %% [markdown]
# The published table comes from the full datasets, so unless this page ran under the `thesis` profile, compare the
# pattern and not the level. Its CIFAR-100 and EMNIST rows look like top-5 accuracy, although it does not say so, and
# the `thesis` profile reports both kinds.

# %% tags=["hide-input"]
published = report.published("6.1")
grouped = (published["dataset"] == "mnist") & (published["noise"] == "asymmetric")
published.loc[grouped, "noise"] = "mnist_grouped"
published = report.with_setting(published)
in_order = pd.concat(
    cells[cells["policy"] == policy]
    for _, cells in published.groupby("setting", sort=False)
    for policy in POLICIES
)
report.table(
    blocked(report.published_summary(in_order, down, "loss")),
    "**Published**: thesis Table 6.1, clean test accuracy (%), mean ± sd. 100 to 150 epochs, patience 10, 3 seeds.",
    "tab-nes-published",
)


# %% tags=["remove-input"]
def tally(mean: pd.DataFrame, sd: pd.DataFrame) -> str:
    level = mean["nes"] + sd["nes"] >= mean["es"] - sd["es"]
    lead = (mean["nes"] - mean["last"]).round(6)
    return (
        f"NES is level with ES in {level.sum()} of {len(mean)} cells. Against the last epoch it is higher in "
        f"{(lead > 0).sum()}, tied in {(lead == 0).sum()} and lower in {(lead < 0).sum()}"
    )


ours = results.groupby(["setting", "loss"])[list(POLICIES)]
theirs = published.pivot(index=["setting", "loss"], columns="policy")
report.say(f"""
    The thesis counts NES as level with ES if its mean is higher or their ranges of one standard deviation overlap.

    - **Ours:** {tally(ours.mean(), ours.std().fillna(0))}.
    - **Published:** {tally(theirs["mean"], theirs["std"])}. The thesis quotes these as 93% and 75%.
""")

# %% [markdown]
# ## Past the threshold
#
# Noise is *class-preserving* if the true class is still the likeliest label. Only then is the best model for the
# noisy labels also the best for the clean ones (Theorem D.1.1). Symmetric noise crosses that threshold at
# $\eta = (c - 1)/c$. The thesis's *grouped* noise mixes the classes {0, 1, 2}, {3, 4, 5} and {6, 7, 8}; the last of
# each group keeps its label with chance $1 - 2\eta$ and takes each of the other two with chance $\eta$, so it crosses
# at $\eta = 1/3$. The true class's lead shrinks to nothing on the way there, so with a small validation set NES can
# fall behind before the threshold.

# %% tags=["hide-input"]
sweep = nb.experiments.outcomes(settings.run(sweep_runs), patience=patience)
sweep["excess"] = (sweep["rate"] - sweep["noise"].map(thresholds)).round(9)
fig, axes = plt.subplots(1, len(thresholds), figsize=(8, 3.6), squeeze=False)
for ax, (noise, runs) in zip(axes[0], sweep.groupby("noise"), strict=True):
    for policy, (colour, style) in POLICIES.items():
        look = {"color": colour, "linestyle": style, "marker": "o", "legend": False}
        look |= {"errorbar": ("pi", 100), "label": report.label(policy)}
        sns.lineplot(runs, x="rate", y=policy, ax=ax, **look)
    ax.axvline(thresholds[noise], color="black", linestyle="-.", label="threshold")
    title = f"{report.label(runs['dataset'].iloc[0])}, {noise.removeprefix('mnist_')}"
    ax.set(title=title, xlabel="noise rate η", ylabel="clean test accuracy (%)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    f"""The three policies on each side of the class-preserving threshold (as in thesis Figure 6.5). Lines are means
    and bands the range over seeds. CE. {report.provenance(sweep)}""",
    alt="Clean test accuracy against the noise rate for NES, ES and the last epoch, with the threshold marked.",
    name="fig-nes-threshold",
)

# %% [markdown]
# ## Why it can work anyway: g-vectors
#
# At each input, rank the labels by how likely the noise makes them, so that the true class comes first. A model's
# **g-vector** holds the share $g_1$ of its predictions that have rank 1, the share $g_2$ that have rank 2, and so on.
# If every column of $T$ holds the same chances $t_1 > t_2 > \dots > t_c$ in some order, then
#
# $$
# A = g_1 = 1 - \sum_{i \ge 2} g_i, \qquad \tilde A = t \cdot g = t_1 - \sum_{i \ge 2} (t_1 - t_i)\, g_i.
# $$
#
# Clean accuracy charges the same for every mistake, while noisy accuracy charges less for a plausible one. So NES is
# fooled by a model that makes more mistakes, but likelier ones.

# %%
t = np.array([0.6, 0.35, 0.05])
examples = {"fewer mistakes": [0.7, 0, 0.3], "likelier mistakes": [0.6, 0.4, 0]}
scores = {name: (g[0], t @ g) for name, g in examples.items()}

# %% tags=["hide-input"]
RANKS = [BLUE, ORANGE, GREEN, "#CC79A7", "#332288"]
fig, axes = plt.subplots(1, 2, figsize=(7, 2.6), sharey=True)
for ax, (name, g) in zip(axes, examples.items(), strict=True):
    ranks = ["$g_1$\ntrue class", "$g_2$\nlikely mistake", "$g_3$\nunlikely mistake"]
    ax.bar_label(ax.bar(ranks, g, color=RANKS[:3]))
    ax.set(title="{}: clean {:.1%}, noisy {:.1%}".format(name, *scores[name]))
axes[0].set(ylabel="share of predictions", ylim=(0, 0.85))
report.figure(
    fig,
    r"""Two invented models that noisy accuracy puts in the wrong order when $t = (0.6, 0.35, 0.05)$, computed (as in
    thesis Figure 6.6).""",
    alt="Two bar charts. The model with the lower clean accuracy has the higher noisy accuracy.",
    name="fig-g-example",
)

# %% [markdown]
# That takes a trade, with one kind of mistake rising while another falls. If $g_2, \dots, g_c$ all reach their lowest
# point at the same epoch, both sums are smallest there, and both accuracies peak together (Lemma 6.6.1). The thesis
# argues that networks behave so, and checks it on three classes with $t = (0.55, 0.3, 0.15)$ and on five with
# $t = (0.5, 0.2, 0.15, 0.1, 0.05)$.

# %%
tracked = list(recordings(g_runs, "test"))
g_vectors = [theory.g_vector(r.predictions, r.clean, r.run.noise) for r in tracked]

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 2, figsize=(8, 5.2), sharex=True, sharey="row")
panels, timing = iter(axes.T), []
for (run, curve, *_, truth, _), g in zip(tracked, g_vectors, strict=True):
    lowest, chances = g[:, 1:].argmin(0), np.sort(np.array(run.noise)[:, 0])[::-1]
    regret = 100 * (g[:, 0].max() - g[(g @ chances).argmax(), 0])
    minima = ", ".join(map(str, lowest + 1))
    timing.append((run.classes, run.seed, len(truth), minima, np.ptp(lowest), regret))
    if run.seed != settings.seeds[0]:
        continue
    (top, bottom), steps = next(panels), curve["epoch"].to_numpy()
    for i, share in enumerate(100 * g.T):
        look = {"color": RANKS[i], "label": f"$g_{i + 1}$"}
        top.bar(steps, share, 1, 100 * g[:, :i].sum(1), linewidth=0, **look)
        if i:
            bottom.plot(steps, share, ["-", "--", "-.", ":"][i - 1], **look)
            bottom.plot(share.argmin() + 1, share.min(), "o", color=RANKS[i])
    top.set(title=f"{run.classes} classes of {report.label(run.dataset)}")
    bottom.set(xlabel="epoch")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
axes[0, 0].set(ylabel="share of predictions (%)", ylim=(0, 100))
axes[1, 0].set(ylabel="share of predictions (%)")
for ax in (top, bottom):
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
headings = [
    "classes",
    "seed",
    "test images",
    "epochs of the minima",
    "spread",
    "regret",
]
timing = pd.DataFrame(timing, columns=headings)
g_curves = pd.concat(recording.curve for recording in tracked)
report.show(
    report.figure(
        fig,
        f"""The g-vector on the test set at each epoch (as in thesis Figures 6.8 and 6.10), and its mistakes alone, with
        a dot at each minimum (Figures 6.9 and 6.11). CE.
        {report.provenance(g_curves[g_curves["seed"] == settings.seeds[0]])}""",
        alt="Stacked bars of the g-vector by epoch for three and five classes, above curves of each kind of mistake.",
        name="fig-g-vectors",
    ),
    report.table(
        timing,
        rf"""When each of $g_2, \dots, g_c$ is first at its lowest, and the regret, in points of $g_1$, of choosing the
        epoch with the highest $t \cdot g$. {report.provenance(g_curves)}""",
        "tab-g-minima",
        digits=1,
    ),
)

# %% [markdown]
# ## How many validation labels?
#
# All of the theory assumes a validation set so large that chance plays no part, a limit that the thesis notes in
# §6.7.2.2. Noise flattens the differences between epochs, so a small set can miss the peak. We have every epoch's
# predictions, so we can replay the rule on random subsets of the validation rows without training again. Regret is
# now the run's best test accuracy minus that of the epoch kept.


# %%
def mean_regret(recording: Recording, labels: np.ndarray, size: int) -> float:
    test = recording.curve["test_accuracy"].fillna(0).to_numpy()
    agrees, rng = recording.predictions == labels, np.random.default_rng(0)
    subsets = [rng.choice(len(labels), size, replace=False) for _ in range(100)]
    kept = [stopping_epoch(agrees[:, rows].mean(1), patience) for rows in subsets]
    return test.max() - test[np.array(kept) - 1].mean()


# %% tags=["hide-input"]
available = len(watched[0].clean)
sizes = [available >> k for k in range(10) if k == 0 or available >> k >= 20]
by_size = pd.DataFrame(
    [
        (r.run.noise, r.run.rate, policy, size, mean_regret(r, labels, size))
        for r in watched
        for policy, labels in (("nes", r.noisy), ("es", r.clean))
        for size in sizes
    ],
    columns=["noise", "rate", "policy", "size", "regret"],
)
peaks = watched_curves.groupby("run")["test_accuracy"].max()
unstopped = (
    (opening["run"].map(peaks) - opening["last"]).groupby(opening["noise"]).mean()
)
panels = by_size.groupby(["noise", "rate"], sort=False)
fig, axes = plt.subplots(1, len(panels), figsize=(8, 3.4), sharey=True)
for ax, ((noise, rate), runs) in zip(axes, panels, strict=True):
    for policy, line in runs.groupby("policy", sort=False):
        colour, style = POLICIES[policy]
        look = {"color": colour, "linestyle": style, "marker": "o", "legend": False}
        look |= {"errorbar": ("pi", 100), "label": report.label(policy)}
        sns.lineplot(line, x="size", y="regret", ax=ax, **look)
    ax.set(title=report.setting(noise, rate), xscale="log")
    ax.set(xlabel="validation labels", ylabel="regret (points)")
    ticks = sizes[:: 1 + len(sizes) // 7]
    ax.set_xticks(ticks, map(str, ticks))
    ax.minorticks_off()
ax.set_ylim(0, None)
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"""Mean regret over 100 subsets of each size; the thesis has no such figure. Bands are the range over seeds. The
    best test accuracy is itself a lucky maximum, which can add to the regret. CE.
    {report.provenance(watched_curves)}""",
    alt="Regret of NES and of ES against the number of validation labels, on a logarithmic axis, under each noise.",
    name="fig-validation-size",
)

# %% tags=["remove-input"]
overall = by_size.groupby(["policy", "size"])["regret"].mean()
report.say(f"""
    Averaged over these noises, NES gives up {overall["nes", sizes[-1]]:.1f} points with {sizes[-1]} labels and
    {overall["nes", sizes[0]]:.1f} with {sizes[0]:,}. With clean labels, ES gives up {overall["es", sizes[-1]]:.1f} and
    {overall["es", sizes[0]]:.1f}. Not stopping at all gives up {unstopped.mean():.1f}.
""")

# %% [markdown]
# ## Verdicts
#
# Differences are in points of clean accuracy, paired by seed, with a 95% t-interval. A rule whose threshold lies
# inside the interval is inconclusive. We read "as good as" to mean within one point, the margin of D.1.4.1. That
# is a fine margin for a few seeds to resolve; to narrow the intervals, pass more `seeds`.

# %% tags=["hide-input"]
found = []


def over_seeds(frame: pd.DataFrame, values: pd.Series) -> report.Estimate:
    return report.estimate(values.groupby(frame["seed"]).mean())


def judge(
    claim: str, source: str, rule: str, measured: object, holds: bool | None
) -> None:
    found.append(report.Verdict(claim, source, rule, f"{measured}.", holds))


symmetric = results["noise"].str.startswith("symmetric")
for kind, runs in (("symmetric", results[symmetric]), ("other", results[~symmetric])):
    if len(runs):
        gap = over_seeds(runs, runs["es"] - runs["nes"])
        claim = f"NES is as good as ES under {kind} noise."
        rule = "over those cells of the table, ES minus NES is below 1."
        judge(claim, "§6.5.2", rule, f"{gap:+.2f}", gap.below(1))

wins = over_seeds(results, 100 * (results["nes"] > results["last"].fillna(0)))
rule = "the percentage of the table's cells in which NES is higher is above 50."
judge("NES usually beats not stopping.", "§6.5.2", rule, f"{wins:.0f}", wins.above(50))

peaks = results["run"].map(curves.groupby("run")["test_accuracy"].max())
gap = over_seeds(results, peaks - results["nes"])
claim = "NES comes within a point of the best epoch."
rule = "over the table, a run's best test accuracy minus NES's is below 1."
judge(claim, "D.1.4.1", rule, gap, gap.below(1))

misses = []
for recording in uniform:
    line = theory.noisy_accuracy(recording.curve[CLEAN] / 100, affine.rate, c)
    variance = line * (1 - line) / len(recording.clean)
    misses.append(((recording.curve[NOISY] / 100 - line) ** 2 / variance).mean() ** 0.5)
miss = report.estimate(misses)
claim = "Under uniform symmetric noise, the epochs follow the affine law."
rule = "their root-mean-square distance from the line is below 2 standard errors."
judge(claim, "Figure 6.2", rule, f"{miss:.1f}", miss.below(2))

gap = report.estimate(trees - networks)
claim = "Noisy accuracy chooses a tree's depth worse than a network's epoch."
rule = (
    "over the synthetic datasets, the tree's regret minus the network's is above zero."
)
judge(claim, "Figure 6.3", rule, gap, gap.above(0))

for noise, runs in sweep.groupby("noise"):
    before, after = (
        over_seeds(side, side["es"] - side["nes"])
        for side in (runs.query("excess < 0"), runs.query("excess > 0"))
    )
    if before.count and after.count:
        claim = f"Under {noise.removeprefix('mnist_')} noise, NES and ES part at the threshold."
        rule = "ES minus NES is below 1 over the rates before it, and above 1 over those after."
        holds = report.every([before.below(1), after.above(1)])
        judge(claim, "Figure 6.5", rule, f"{before} before; {after} after", holds)

for classes, runs in timing.groupby("classes"):
    spread = report.estimate(runs["spread"])
    claim = f"With {classes} classes, every kind of mistake is rarest at about the same epoch."
    rule = "the first and last of the minima are less than 3 epochs apart."
    judge(claim, "§6.6.5", rule, f"{spread:.1f}", spread.below(3))

report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - Hold out some of your noisy data, watch its accuracy and keep the best epoch. You need no clean label and no
#   noise rate, and the rule works with any loss.
# - Noisy accuracy ranks models; it does not grade them. Under 40% symmetric noise, a perfect model scores 60%.
# - The ranking is guaranteed only for uniform symmetric noise and a large validation set. Under other noise,
#   NES can fall short of what clean labels would choose, for a network as well as for a tree.
# - Once a wrong label is the likeliest one, noisy accuracy rewards the wrong answer, and more labels will not help.
# - NES can only choose among the epochs that it sees. A better loss can raise the peak, and a short patience can
#   halt before it.

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import numpy as np

import noisebound as nb
from noisebound.selfcheck import expect

# A short run: 1,000 digits to train on, 400 to validate and 600 to test.
short = nb.experiments.Run(subset=2000, validation=0.2, test=0.3, batch_size=100)

# %% [markdown]
# ### 1. Read a noisy score
#
# There are ten classes, and 40% of the validation labels were changed symmetrically.
#
# 1. A model scores 50% on them. Estimate its clean accuracy.
# 2. There are 750 labels. What is the standard error of your estimate?
# 3. Another model scores 70%. What do you conclude?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. The affine law is $\tilde A = \tfrac59 A + \tfrac{2}{45}$, so $A = (0.5 - \tfrac{2}{45}) \cdot \tfrac95 = 0.82$.
# 2. The noisy score has the standard error $\sqrt{0.5 \cdot 0.5/750}$, or 1.8 points. Undoing the slope multiplies it
#    by $9/5$, which gives 3.3 points. Clean labels would give 1.4, so you need over five times as many noisy ones.
# 3. That something is amiss. A perfect model expects 60%, and 70% is more than five standard errors above that. Either
#    the model has seen these labels, or the noise is milder than you thought, or it can be predicted from the image.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Write the stopping rule
#
# `scores` holds the noisy validation accuracy after each epoch. Return the epoch that NES keeps, counting from 1.
# A tie is not a new best. Training halts once `patience` epochs in a row have brought no new best, so any later score
# is never seen.


# %%
def kept_epoch(scores: list[float], patience: int) -> int:
    ### BEGIN SOLUTION
    kept, record = 0, -np.inf
    for epoch, score in enumerate(scores, start=1):
        if score > record:
            kept, record = epoch, score
        elif epoch - kept >= patience:
            break
    return kept
    ### END SOLUTION


# %% tags=["check"]
cases = [
    ([10, 20, 30], 2, "Count from 1, and answer even if the patience never runs out."),
    ([10, 30, 20, 15], 2, "Return the best epoch, and not the one that halts."),
    ([10, 30, 30, 20], 5, "A tie is not a new best."),
    ([30, 20, 20, 40], 2, "Training halted before that last score was seen."),
    ([30, 20, 20, 40], 3, "You halted too soon."),
    ([30, 20, 40, 35, 50], 2, "A new best starts the wait afresh."),
    ([30, 10, 20, 25, 40], 3, "Compare with the best score, and not the previous one."),
    ([0, 0, 0], 1, "The first epoch is always a new best."),
]
for scores, patience, hint in cases:
    got = kept_epoch(scores, patience)
    wanted = nb.training.stopping_epoch(scores, patience)
    expect(f"kept_epoch({scores}, {patience})", got, wanted, hint)
print("All checks pass.")

# %% [markdown]
# In a real training loop you would also keep the weights. What is wrong with `best = network.state_dict()`?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The rule needs to remember only the best score and its epoch, since the wait so far is the distance from that epoch.
#
# `state_dict()` returns tensors that share their memory with the network, so they go on changing as it trains. You
# would restore the last epoch while believing it the best, and no error would tell you. Take a `copy.deepcopy` of it.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Fool the rule
#
# Given a model's predictions and the true classes, return the accuracy that it can *expect* on labels corrupted by $T$.
# Draw no random numbers.


# %%
def expected_score(predicted: np.ndarray, true: np.ndarray, T: np.ndarray) -> float:
    """A share from 0 to 1. T[i, j] is the chance that class j is labelled i."""
    ### BEGIN SOLUTION
    return float(T[predicted, true].mean())
    ### END SOLUTION


# %% tags=["check"]
T = np.array([[0.7, 0.1, 0.0], [0.3, 0.5, 0.2], [0.0, 0.4, 0.8]])
true, predicted = np.array([0, 0, 1, 2]), np.array([0, 1, 2, 2])
slips = {
    "You have swapped the roles of the label and the true class.": 0.45,
    "That is the clean accuracy.": 0.5,
    "A wrong prediction can match the noisy label too.": 0.375,
}
hint = "For each input, how likely is the label to equal the prediction?"
expect("The score", expected_score(predicted, true, T), 0.55, hint, slips)
expect("A perfect model's score", expected_score(true, true, T), 0.675, hint)
print("All checks pass.")

# %% [markdown]
# Under circular noise at a rate of 0.4 with three classes, invent two models of which NES prefers the worse. How far
# apart can their clean accuracies be? Try your pair on your function.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# A prediction $i$ for an input of class $j$ matches the label with chance $T_{ij}$, so the score is the mean of those
# entries. Here a right answer earns 0.6, the next class 0.4 and the previous class nothing. A model that *always*
# names the next class scores 0.4, with no right answer. One with accuracy $A$ whose mistakes all name the previous
# class scores $0.6A$, which is less whenever $A < 2/3$. So the gap can approach two thirds, which is
# `nb.theory.worst_regret(0.4, T)`. More validation labels would only make the wrong choice more certain.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: how much patience?
#
# The code below trains three networks to the end. Replay your rule on each with a patience of 1, 2, 5, 10 and 30. For
# each patience, report the mean regret (the run's best test accuracy minus that of the epoch kept) and the mean
# number of epochs that would have been trained.

# %%
runs = nb.experiments.grid(short, rate=0.4, epochs=30, lr=3e-4, seed=range(3))
curves = nb.experiments.run(runs)
noisy = curves.pivot(index="epoch", columns="seed", values="noisy_validation_accuracy")
test = curves.pivot(index="epoch", columns="seed", values="test_accuracy")
### BEGIN SOLUTION
for patience in (1, 2, 5, 10, 30):
    chosen = {seed: kept_epoch(list(noisy[seed]), patience) for seed in noisy}
    regret = np.mean([test[s].max() - test[s][epoch] for s, epoch in chosen.items()])
    cost = np.mean([min(epoch + patience, 30) for epoch in chosen.values()])
    print(f"patience {patience:2}: regret {regret:.1f} points, {cost:.0f} epochs")
### END SOLUTION

# %% [markdown]
# Can more patience ever give a worse model? Why is the regret not zero even when the rule sees every epoch?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# More patience can only raise the best *noisy* score, but that score is measured on a few hundred labels, so a later
# epoch can win by luck and be worse. Too little patience fails differently: one unlucky dip halts a network that is
# still learning. Look for a regret that falls and then levels off while the cost goes on rising.
#
# What remains is partly the luck of the validation labels, and partly that of the test set, whose own best epoch is
# flattered by being the largest of many estimates. Reporting the patience with the least regret as *the* result would
# be choosing on the test set.
# <!-- END SOLUTION -->
