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
# **Can wrong labels tell you when to stop?** Usually, yes. A network learns the classes first and memorises the
# mistakes later, so it pays to stop in between. The usual way to find that moment is to watch accuracy on a validation
# set. But if your training labels are noisy, so are your validation labels.
#
# Chapter 6 of Toner's thesis says to watch them anyway, and calls this *Noisy Early Stopping* (NES). Noisy accuracy
# is a poor measure of how good a model is, but stopping needs only that it peaks at the right time. The chapter is
# also a paper by Toner and Storkey (2024), [*Noisy Early Stopping for Noisy Labels*](https://arxiv.org/abs/2409.06830).
# The numbers of theorems, tables and figures below are the thesis's.

# %% tags=["parameters", "hide-input", "publish-full"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # a name such as fashion, or your own .npz or folder of images
model: str = None  # mlp, cnn, cnn_bn or resnet18
epochs: int = None  # the length of every run on images
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # run each noise of the main table at these rates
losses: list[str] = None  # the losses of the main table, as in [ce, gce]
patience: int = 10  # halt after this many epochs without a new best

# %% tags=["runs", "set-up"]
import copy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.linalg import circulant
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import noisebound as nb
from noisebound import report, theory
from noisebound.experiments import Run, grid
from noisebound.study import Quantity, Study, computed, each, sample
from noisebound.training import stopping_epoch

study = Study(globals(), protocol="6.1")

# %% [markdown]
# ## The answer in one figure
#
# We split the data 70/15/15 into training, validation and test rows, and corrupt the labels of the first two. Each
# network, by default a multilayer perceptron (MLP), trains to the end, so three policies can be read off one run:
#
# - **NES** keeps the epoch with the best accuracy on the *noisy* validation labels, until its patience runs out.
# - **ES**, clean early stopping, does the same with the *true* labels of those rows. It is the ideal to match.
# - **Last epoch** does not stop early.
#
# *Symmetric* noise moves a label to any other class, and a *uniform redraw* may also return the true one. *Asymmetric*
# noise moves some classes to a look-alike. *Classifier* noise replaces a label with a weak linear classifier's guess.

# %% tags=["runs"]
results = study.run(study.columns, loss=study.losses)

# Runs to watch closely keep every prediction, which on a whole dataset is bulky.
few = study.seeds[:1] if study.profile == "full" else study.seeds
figure_6_4 = [
    study.column(dataset="fashion", noise="symmetric_incl_self", rate=0.2),
    study.column(dataset="fashion", noise="asymmetric", rate=0.4),
]
closely = study.choose(laptop=study.columns[:3], thesis=figure_6_4)
watched = study.run(closely, keep="predictions", seed=few)


# %% tags=["hide-input"]
def trail(ax: plt.Axes, x: np.ndarray, y: np.ndarray, **look: object) -> object:
    """Points coloured by their order, from dark to light."""
    return ax.scatter(x, y, c=np.arange(len(x)) + 1, s=16, cmap="viridis", **look)


first = watched.where(seed=few[0])
fig, axes = plt.subplots(2, len(first), figsize=(8, 5.2), sharey="row", squeeze=False)
for (top, bottom), run in zip(axes.T, first.runs.itertuples(), strict=True):
    curve = first.where(id=run.id).curves.set_index("epoch")
    clean, noisy = curve["test_accuracy"], curve["noisy_validation_accuracy"]
    top.plot(clean, label="clean test")
    top.plot(noisy, "--", label="noisy validation")
    dots = trail(bottom, noisy, clean)
    for ax, x in (top, run.nes_epoch), (bottom, noisy.get(run.nes_epoch, np.nan)):
        ax.plot(x, run.nes, "k+", markersize=12, mew=2, label="kept by NES")
    top.set(title=run.setting, xlabel="epoch")
    bottom.set(xlabel="noisy validation (%)")
axes[0, 0].set_ylabel("accuracy (%)")
axes[1, 0].set_ylabel("clean test accuracy (%)")
fig.colorbar(dots, ax=axes[1], label="epoch")
first.figure(
    """Accuracy on clean test labels and on noisy validation labels while a network trains with cross-entropy (CE): by
    epoch above, and against each other below (as in thesis Figure 6.4). The cross is the epoch that Noisy Early
    Stopping (NES) keeps. The rule works where the two curves peak together, however far apart they lie.""",
    alt="Clean test and noisy validation accuracy under each noise, with the epoch that NES keeps marked.",
    name="fig-nes-trajectories",
)

# %% tags=["remove-input"]
policies = results.policies()
by_case = results.runs.groupby(["setting", "loss", "model"], sort=False)
means = by_case[["nes", "es", "last"]].mean().astype(float)
gains, costs = means["nes"] - means["last"], means["es"] - means["nes"]


def extent(values: pd.Series) -> str:
    low, high = (report.number(end, "+.1f") for end in (values.min(), values.max()))
    return f"from {low} to {high}" if values.count() else "by an unknown number of"


study.say(f"""
    Over our {len(means)} pairings of a loss and a noise, NES changes mean clean test accuracy {extent(gains)} points
    against the last epoch, and {extent(-costs)} points against stopping with clean labels.
""")

# %% [markdown]
# ## The rule, in your own loop
#
# After each epoch, measure accuracy on the noisy validation set. If it is a new best, copy the weights; a tie does
# not count. After `patience` epochs without a new best, halt and go back to the copy (Algorithm 2).
#
# To try it we need something to train: a small network, and 2,000 digits with 40% of their labels changed.

# %%
task = Run(dataset="mnist5k", subset=2000, validation=0.25, test=0.25, rate=0.4)
digits = nb.experiments.split_of(task)
images = torch.tensor(digits.dataset.inputs).flatten(1).float()
images = (images - images.mean()) / images.std()
labels = torch.tensor(digits.given)  # only the test rows' are clean

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
optimiser = torch.optim.Adam(network.parameters())


def train_one_epoch() -> None:
    shuffled = torch.tensor(digits.train)[torch.randperm(len(digits.train))]
    for batch in shuffled.split(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimiser.step()


def accuracy(rows: np.ndarray) -> float:
    agrees = network(images[rows]).argmax(1) == labels[rows]
    return agrees.float().mean().item()


# %% [markdown]
# Here is the rule. The test rows appear only in the report at the end.

# %%
history = []
best_score = -1.0
for epoch in range(1, 41):
    train_one_epoch()
    score = accuracy(digits.validation)
    history.append(score)
    if score > best_score:
        best_score = score
        best_epoch = epoch
        best_weights = copy.deepcopy(network.state_dict())  # or they go on changing
    elif epoch - best_epoch >= study.patience:
        break

print(f"Halted at epoch {epoch}, with a clean accuracy of {accuracy(digits.test):.1%}.")
network.load_state_dict(best_weights)
print(f"Kept epoch {best_epoch}, with a clean accuracy of {accuracy(digits.test):.1%}.")
print(f"Its accuracy on the noisy labels was only {best_score:.1%}.")

# %% [markdown]
# The library's rule is in `noisebound/training/stopping.py`. Given the same scores, it must halt where we halted and
# keep what we kept. Pass it your network too, and its `restore()` brings back the weights.

# %%
stopper = nb.training.NoisyEarlyStopping(patience=study.patience)
for score in history:
    if stopper.step(score):
        break
assert stopper.epoch == epoch and (stopper.stopped or epoch == 40)
assert stopper.best_epoch == best_epoch
assert stopper.best_accuracy == accuracy(digits.validation)

# %% [markdown]
# ## When it must work: symmetric noise
#
# Let a share $\eta$ of labels be moved at random to one of the other $c - 1$ classes, and take a model that has not
# seen these labels. It can match one in two ways. It is right, which has the chance $A$, its clean accuracy, and the
# label stayed where it was. Or it is wrong, and the label moved to the very class that it named. So it expects a noisy
# accuracy of
#
# $$
# \tilde A = A\,(1 - \eta) + (1 - A)\,\frac{\eta}{c - 1} = \Big(1 - \frac{c\,\eta}{c - 1}\Big) A + \frac{\eta}{c - 1}.
# $$
#
# This is the **affine law** (Proposition 6.4.1). It does not matter *which* mistakes the model makes, since all have
# the same chance of a match. The line rises as long as $\eta < (c - 1)/c$, so the model with the best noisy accuracy
# has the best clean accuracy too. No other noise guarantees that (Proposition 6.4.2). In the words of
# [the next chapter](noise_tolerance.ipynb), the error rate is a loss that *tolerates* symmetric noise.
#
# If the rate depends on the input, Lemma D.1.2 adds the term
# $-\frac{c}{c - 1} \operatorname{Cov}\big(\text{right at } x,\ \eta(x)\big)$: a model gets extra credit for being right
# where the labels are reliable. To see this, we move all the noise to the half of the images that have the most ink.
#
# <details><summary>Where the covariance comes from</summary>
#
# Let $r(x)$ be 1 if the model is right at $x$, and 0 if not. At that one input, the argument above gives a match the
# chance
#
# $$
# r(x)\,\big(1 - \eta(x)\big) + \big(1 - r(x)\big)\,\frac{\eta(x)}{c - 1}
# = r(x) + \frac{\eta(x)}{c - 1} - \frac{c}{c - 1}\, r(x)\,\eta(x).
# $$
#
# Now average over the inputs. The mean of $r$ is $A$; call that of the rate $\bar\eta$. The mean of their product is
# $A\bar\eta + \operatorname{Cov}(r, \eta)$, by the definition of a covariance. So
#
# $$
# \tilde A = \Big(1 - \frac{c\,\bar\eta}{c - 1}\Big) A + \frac{\bar\eta}{c - 1} -
# \frac{c}{c - 1} \operatorname{Cov}(r, \eta).
# $$
#
# Two models with the same $A$ can have different covariances, and then the noisy labels tell them apart for no good
# reason.
#
# </details>


# %% tags=["runs"]
def rates_by_ink(inputs: np.ndarray, rate: float) -> np.ndarray:
    """Twice the rate for the brighter half of the images, and none for the rest."""
    ink = inputs.reshape(len(inputs), -1).mean(1)
    return 2 * rate * (ink > np.median(ink))


def by_ink(
    inputs: np.ndarray, labels: np.ndarray, rate: float, c: int, seed: int
) -> np.ndarray:
    rates, truth = rates_by_ink(inputs, rate)[:, None], np.eye(c)[labels]
    return (1 - rates) * truth + rates * (1 - truth) / (c - 1)


affine = study.column(dataset="mnist", rate=study.choose(laptop=0.4, thesis=0.36))
uniform = study.run(affine, keep="predictions", seed=few[0])

# The verdict comes from small runs, on seeds that played no part in writing its rule.
small = study.aside()
fresh = small.column(dataset="mnist", rate=0.36)
fresh_seeds = [100 + seed for seed in small.seeds]
confirming = small.run(fresh, keep="predictions", seed=fresh_seeds)

# The ink is read from the images themselves, and mnist5k needs no download.
inked = Run(dataset="mnist5k", rate=0.4) if small is not study else affine
(inked,) = study.grid(inked, noise=by_ink, keep="predictions", seed=few[0])
uneven = study.run_as_given([inked])

# %%
split = nb.experiments.split_of(inked)
eta = rates_by_ink(split.dataset.inputs, inked.rate)[split.validation]
c = len(split.dataset.classes)

predicted, truth, _ = study.predictions(uneven.runs["run"][0])
right = predicted == truth  # a row an epoch, a column an image
covariance = (right * (eta - eta.mean())).mean(1)
expected = theory.noisy_accuracy(right.mean(1), eta.mean(), c, covariance)


# %% tags=["hide-input"]
def against_law(key: str, rate: float) -> np.ndarray:
    """Each epoch's clean and noisy accuracy, the law's value and its standard error."""
    predicted, truth, given = study.predictions(key)
    clean, noisy = (predicted == truth).mean(1), (predicted == given).mean(1)
    line = theory.noisy_accuracy(clean, rate, c)
    return 100 * np.array([clean, noisy, line, np.sqrt(line * (1 - line) / len(truth))])


fig, axes = plt.subplots(1, 2, figsize=(8, 3.7), sharey=True)
longest = (uniform + uneven).curves["epoch"].max()  # the panels share a colour bar
for ax, runs, rate in (axes[0], uniform, affine.rate), (axes[1], uneven, eta.mean()):
    points = against_law(runs.runs["run"][0], rate)
    span, _, line, error = points[:, points[0].argsort()]
    ax.plot(span, line, color="black", label="affine law")
    band = line - 2 * error, line + 2 * error
    ax.fill_between(span, *band, color="#dddddd", label="± 2 standard errors")
    dots = trail(ax, *points[:2], label="measured", zorder=3, vmax=longest)
    ax.set(xlabel="clean validation accuracy (%)")
ax.plot(points[0], 100 * expected, "C4+", label="law with covariance")
ax.set(title=f"{report.label(inked.dataset)}, {2 * inked.rate:.0%} on half the images")
axes[0].set(title=f"{report.label(affine.dataset)}, {affine.rate:.0%} everywhere")
axes[0].set(ylabel="noisy validation accuracy (%)")
fig.colorbar(dots, ax=axes, label="epoch")
(uniform + uneven).figure(
    """Noisy against clean accuracy on the validation rows, a dot for each epoch of training with CE. With the same rate
    everywhere the dots should follow the line (as in thesis Figure 6.2). With an uneven rate they should follow the
    crosses, which add the covariance term; it changes from one epoch to the next, so it can upset their order. Every
    epoch is scored on the same labels, so chance moves the dots together.""",
    alt="Noisy against clean accuracy at each epoch, beside the straight line that the affine law predicts.",
    name="fig-affine-law",
)

# %% tags=["remove-input"]
checked = pd.DataFrame(index=pd.Index(confirming.runs["seed"], name="seed"))
for run in confirming.runs.itertuples():
    _, noisy, line, error = against_law(run.run, run.rate)
    distance = np.sqrt(np.mean(((noisy - line) / error) ** 2))
    _, truth, given = study.predictions(run.run)
    checked.loc[run.seed, "distance from the line"] = distance
    checked.loc[run.seed, "validation labels changed (%)"] = 100 * np.mean(
        truth != given
    )
study.table(
    checked,
    f"""How far the epochs of further runs lie from the affine law under {fresh.rate:.0%} symmetric noise: the root mean
    square, in standard errors. The law is about the expected share of changed labels. Where a draw of {len(truth):,}
    changed more or fewer, all the run's epochs miss the line together. {confirming.provenance}""",
    name="tab-affine-law",
    digits=2,
)

# %% [markdown]
# ## When it can fail: a tree and a network
#
# Under asymmetric noise, some wrong answers match the noisy label more often than others. Suppose that each input has
# one true class, that every class has the same rate $\eta$, and that the chances of the wrong labels run from
# $\eta_{\min}$ to $\eta_{\max} < 1 - \eta$. The line opens into a wedge:
#
# $$
# (1 - \eta) A + \eta_{\min} (1 - A) \;\le\; \tilde A \;\le\; (1 - \eta) A + \eta_{\max} (1 - A).
# $$
#
# Call the clean accuracy lost by choosing the wrong model the *regret*. It is at most the wedge's width at the height
# of the best noisy accuracy (Theorem D.1.3), and that can be a great deal.
#
# <details><summary>The wedge, and its width</summary>
#
# A right prediction still matches the label with chance $1 - \eta$. A wrong one now matches with a chance between
# $\eta_{\min}$ and $\eta_{\max}$, which gives the two sides of the wedge. Let $\tilde A^*$ be the best noisy accuracy
# among our models, and solve each side for the error rate $1 - A$. No model scores above $\tilde A^*$, so by the left
# side none has an error rate below $(1 - \eta - \tilde A^*)/(1 - \eta - \eta_{\min})$. The model that we choose scores
# $\tilde A^*$, so by the right side its error rate is at most $(1 - \eta - \tilde A^*)/(1 - \eta - \eta_{\max})$. Hence
#
# $$
# \text{regret} \le (1 - \eta - \tilde A^*)
# \Big(\frac{1}{1 - \eta - \eta_{\max}} - \frac{1}{1 - \eta - \eta_{\min}}\Big).
# $$
#
# This is zero for symmetric noise, and for a perfect model.
#
# </details>
#
# The thesis tries *circular* noise, which moves a label to the next class, on three synthetic clusters. It chooses the
# depth of a decision tree, and the epoch of a small network, by the highest noisy accuracy. Its Figure 6.3 gives the
# rate as 42% and D.2.1.5 as 41%; we take the first. Our gradient descent has momentum 0.9, so we use a learning rate of
# 0.01 for its 0.1. It shows one dataset, and we draw several.


# %% tags=["runs"]
def clusters(seed: int) -> nb.data.Dataset:
    shape = {"n_informative": 10, "n_redundant": 0, "n_clusters_per_class": 1}
    x, y = make_classification(2000, 20, n_classes=3, random_state=seed, **shape)
    return nb.data.Dataset("clusters", scale(x), y, ["0", "1", "2"])


def small_mlp(shape: tuple[int], c: int) -> nn.Module:
    hidden = [nn.Linear(shape[0], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, c))


length, draws = study.choose(laptop=(100, 4), smoke=(2, 1))
toy = Run(noise="circular", rate=0.42, model=small_mlp, keep="predictions")
toy = toy.but(optimiser="sgd", lr=0.01, batch_size=100, epochs=length)
toy = toy.but(precision=study.base.precision)
toy_seeds = [100 + 4 * seed + draw for seed in study.seeds for draw in range(draws)]
toys = [toy.but(dataset=clusters(seed), seed=seed) for seed in toy_seeds]
networks = study.run_as_given(toys)

# %% [markdown]
# A choice can go wrong in two ways: the noise favours the wrong model, or the validation labels are an unlucky draw.
# Knowing $T_{ij}$, the chance that class $j$ is labelled $i$, we can remove the luck and choose by the *expected* noisy
# accuracy too.


# %%
def tree_predictions(split: nb.data.Split) -> np.ndarray:
    x, y = split.dataset.inputs[split.train], split.given[split.train]
    trees = [DecisionTreeClassifier(max_depth=d, random_state=0) for d in range(1, 16)]
    held_out = split.dataset.inputs[split.validation]
    return np.array([tree.fit(x, y).predict(held_out) for tree in trees])


T = nb.noise.transition(toy.noise, toy.rate, num_classes=3)
contests = []
for run, key in zip(toys, networks.runs["run"], strict=True):
    by_epoch, truth, given = study.predictions(key)
    by_depth = tree_predictions(nb.experiments.split_of(run))
    for learner, predicted in ("tree", by_depth), ("network", by_epoch):
        clean = 100 * (predicted == truth).mean(1)
        hits = {"measured": predicted == given, "expected": T[predicted, truth]}
        for score in hits:
            noisy = 100 * hits[score].mean(1)
            regret = clean.max() - clean[noisy.argmax()]
            contests.append((run.seed, learner, score, clean, noisy, regret))
headings = ["seed", "learner", "score", "clean", "noisy", "regret"]
contests = pd.DataFrame(contests, columns=headings)

# %% tags=["hide-input"]
measured = contests.query("score == 'measured'")
regrets = measured.pivot(index="seed", columns="learner", values="regret")
worst = regrets["tree"].idxmax()

fig, axes = plt.subplots(1, 2, figsize=(8, 3.7), sharex=True, sharey=True)
wedge = 100 * np.array(theory.noisy_accuracy_range([0.3, 1], T))
for ax, row in zip(axes, measured.query("seed == @worst").itertuples(), strict=True):
    ax.fill_between([30, 100], *wedge, color="#d6eaf8", label="Theorem D.1.3's region")
    ax.axvline(row.clean.max(), color="C0", ls=":", label="best clean accuracy")
    chosen = row.clean[row.noisy.argmax()]
    ax.axvline(chosen, color="C4", ls="--", label="best noisy accuracy")
    dots = trail(ax, row.clean, row.noisy, zorder=3)
    fig.colorbar(dots, label="depth" if row.learner == "tree" else "epoch")
    ax.set(title=row.learner, xlabel="clean validation accuracy (%)")
axes[0].set(ylabel="noisy validation accuracy (%)", ylim=(25, None))
networks.where(seed=worst).figure(
    f"""Choosing a tree's depth and a network's epoch by noisy accuracy, under circular noise (as in thesis Figure 6.3).
    Of our {len(toys)} datasets this is the one where the tree does worst, so it is not typical. The gap between the
    vertical lines is the regret: the clean accuracy that the choice loses. The region holds for expected accuracies, so
    those measured on {len(truth)} labels can stray outside it.""",
    alt="Noisy against clean accuracy for trees and for a network, over a wedge that narrows towards the right.",
    name="fig-tree-and-network",
)

# %% tags=["remove-input"]
study.table(
    report.summary(contests.assign(diverged=False), "learner", "score", "regret"),
    f"""Regret in points of clean validation accuracy when noisy accuracy chooses a tree's depth or a network's epoch,
    mean ± sd over {len(toys)} datasets. Lower is better. The *measured* score uses one draw of the labels, and the
    *expected* score has no luck in it, so what it loses is the fault of the noise's pattern. {networks.provenance}""",
    name="tab-tree-and-network",
)
study.say(f"""
    In the figure the tree loses {regrets["tree"][worst]:.1f} points and the network
    {regrets["network"][worst]:.1f}; the published tree loses 18. Over all of our datasets, the tree's regret by the
    measured score is {report.tally(regrets["tree"], regrets["network"])}, against the network's.
""")

# %% [markdown]
# ## Many losses, many noises
#
# Theory promises little beyond symmetric noise, so the thesis turns to experiment. Beside CE it trains with the mean
# squared error (MSE), the generalised and symmetric cross-entropies (GCE, SCE), and CE corrected forwards and
# backwards (FCE, BCE). Where it is silent or says two things, these are our readings.
#
# - FCE and BCE are given the true $T$. Where the noise depends on the image, they get a symmetric $T$ at the share of
#   labels that change; the thesis says "the given noise rate".
# - Chapter 6 names no network or optimiser, and gives 100 to 150 epochs, of which we take 100 on whole datasets.
#   Our MLP trains with Adam's defaults. At the thesis's own scale we would borrow chapter 5's ResNet-18 and its rate.
# - On MNIST and Fashion-MNIST its symmetric noise is a uniform redraw, so its 80% changes 72% of the labels.
# - Its asymmetric MNIST is the *grouped* noise of the next section, and its non-uniform MNIST splits the images by
#   principal component analysis (PCA).
# - Fashion-MNIST's flips leave out sneaker → boot, which we take for a misprint: with it, a sneaker would keep its
#   label only 20% of the time. On the whole dataset we run both.
# - CIFAR-100's asymmetric noise is symmetric within each superclass, as in D.2.0.3. The circular noise of D.2.1.3
#   would, at 60%, make a wrong label the likeliest.
# - Table 6.1 gives no rate or split for EMNIST, so we take chapter 5's 60%, and `balanced`. There too a wrong label is
#   often the likeliest. Its CIFAR-100 and EMNIST rows look like top-5 accuracy, though it does not say so.

# %% tags=["runs"]
as_printed = study.column(dataset="fashion", noise="fashion_printed", rate=0.4)
wanted = study.profile == "full" and study.dataset in (None, "fashion")
printed = study.run([as_printed] if wanted else [], loss=["ce", "fce"])

# %% tags=["remove-input"]
layout = {"rows": ["setting", "loss"], "columns": "policy", "beside": "6.1"}
caption = f"""Clean test accuracy (%), mean ± sd, when stopping by noisy labels (NES), by clean labels (ES) or not at
all, with a patience of {study.patience} (as in thesis Table 6.1). Read along a row: NES should be close to ES."""
policies.table(caption, name="tab-nes-results", **layout)
wrong = results.mean("setting", "realised_rate").dropna()
shares = "; ".join(f"{share:.1%} under {name}" for name, share in wrong.items())
study.say(f"Training labels in fact wrong: {shares or 'unknown'}.")
if study.profile == "thesis":
    top5 = results.measure("test_top5").policies()
    top5.table("Top-5 accuracy (%) of the same models.", **layout)
if printed:
    flips = results.where(dataset="fashion", noise="asymmetric", loss=["ce", "fce"])
    flips = flips.assign(setting="corrected") + printed.assign(setting="as printed")
    caption = """Clean test accuracy (%), mean ± sd, with Fashion-MNIST's flips as we correct them and as the thesis
    prints them. Both stand beside the same published cells: see which comes closer."""
    flips.policies().table(caption, name="tab-printed-flips", **layout)

caption = """thesis Table 6.1, clean test accuracy (%), mean ± sd. Whole datasets, 100 to 150 epochs, patience 10, 3
seeds. Look for the cells in which the last epoch beats NES: most are on CIFAR and EMNIST."""
study.published("6.1", caption, rows=["setting", "policy"], name="tab-nes-published")

# %% [markdown]
# [The replications](replications.ipynb#where-table-61-differs) count how many cells agree, and pursue the large misses.
#
# The thesis counts NES as *level* with ES if its mean is higher, or if their ranges of one standard deviation overlap.


# %%
def level(cells: pd.DataFrame) -> pd.Series:
    mean, sd = cells["mean"], cells["std"].fillna(0)
    return mean["nes"] + sd["nes"] >= mean["es"] - sd["es"]


by_cell = policies.runs.groupby(["setting", "loss", "model", "policy"])["value"]
ours = by_cell.agg(["mean", "std"]).unstack("policy")
theirs = report.with_setting(report.published("6.1"))
theirs = theirs.pivot(index=["setting", "loss"], columns="policy")

# %% tags=["remove-input"]
for name, cells in ("Ours", ours), ("Published (its text says 93% and 75%)", theirs):
    study.say(f"""
        **{name}:** NES is level with ES in {level(cells).sum()} of {len(cells)} cells. Against the last epoch it is
        {report.tally(cells["mean", "nes"], cells["mean", "last"], 1 if cells is ours else 2)}.
    """)

# %% [markdown]
# ## Past the threshold
#
# Noise is *class-preserving* if the true class is still the likeliest label. Only then is the best model for the
# noisy labels also the best for the clean ones (Theorem D.1.1). Symmetric noise crosses that threshold at
# $\eta = (c - 1)/c$. The thesis's *grouped* noise mixes the classes {0, 1, 2}, {3, 4, 5} and {6, 7, 8}; the last of
# each group keeps its label with chance $1 - 2\eta$ and takes each of the other two with chance $\eta$, so it crosses
# at $\eta = 1/3$. The true class's lead shrinks to nothing on the way there, so with a finite validation set NES can
# fall behind before the threshold.

# %% tags=["runs"]
symmetric = study.column(dataset="fashion")
grouped = study.column(dataset="mnist", noise="mnist_grouped")
classes = nb.data.num_classes(symmetric.dataset)
thresholds = {"symmetric": 1 - 1 / classes, "mnist_grouped": 1 / 3}

rising = grid(symmetric, rate=[0.2, 0.4, 0.6, 0.8, 0.9, 0.95])
if classes == 10:
    rising += grid(grouped, rate=[0.1, 0.2, 0.3, 0.35, 0.4, 0.45])
sweep = study.run(rising[2::3] if study.profile == "smoke" else rising)

# In the book's runs the planned seeds leave two symmetric rates open.
left_open = grid(symmetric, rate=[0.8, 0.95])
unused = study.unused_seeds(5)
again = study.run(left_open, seed=unused)

# %% tags=["hide-input"]
axes = sweep.policies().plot("rate", "value", hue="policy", panels=["dataset", "noise"])
for ax, threshold in zip(axes[0], thresholds.values(), strict=False):
    ax.axvline(threshold, color="black", linestyle="-.", label="threshold")
sweep.figure(
    """Clean test accuracy with CE when stopping by noisy labels (NES), by clean labels (ES) or not at all (as in thesis
    Figure 6.5). Right of the vertical line a wrong label is the likeliest, and that is where NES should fall away from
    ES. Lines are means and bands the range over seeds.""",
    alt="Clean test accuracy against the noise rate for NES, ES and the last epoch, with the threshold marked.",
    name="fig-nes-threshold",
)


# %% tags=["remove-input"]
def shortfall(runs: pd.DataFrame) -> Quantity:
    what = "ES minus NES in points of clean test accuracy"
    return sample(what, runs["es"] - runs["nes"], "+.2f")


parting, judged = {}, {}
for setting, runs in sweep.runs.groupby("setting", sort=False):
    noise, rate = runs[["noise", "rate"]].iloc[0]
    judged[noise, rate] = shortfall(runs)
    parting[setting] = {"ES minus NES": judged[noise, rate].cell()}
    if later := again.where(noise=noise, rate=rate):
        judged[noise, rate] = shortfall(later.runs)
        parting[setting]["on fresh seeds"] = judged[noise, rate].cell()
caption = "Points of clean test accuracy that NES gives up to ES at each rate, paired by seed. "
if again:
    caption += f"""The last column is from {len(unused)} other seeds, a number fixed beforehand; where it is filled, it
    is the one that counts. """
parting = pd.DataFrame.from_dict(parting, orient="index").rename_axis("setting")
study.table(parting, caption + sweep.provenance, "tab-nes-threshold")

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

# %% tags=["hide-input"]
t = (0.6, 0.35, 0.05)
examples = {"fewer mistakes": [0.7, 0, 0.3], "likelier mistakes": [0.6, 0.4, 0]}
ranks = ["$g_1$\ntrue class", "$g_2$\nlikely mistake", "$g_3$\nunlikely mistake"]
fig, axes = plt.subplots(1, 2, figsize=(7, 2.6), sharey=True)
for ax, (name, g) in zip(axes, examples.items(), strict=True):
    ax.bar_label(ax.bar(ranks, g, color=["C0", "C1", "C2"]))
    ax.set(title=f"{name}: clean {g[0]:.1%}, noisy {np.dot(t, g):.1%}")
axes[0].set(ylabel="share of predictions", ylim=(0, 0.85))
study.figure(
    f"""Two invented models that noisy accuracy puts in the wrong order when the labels' chances are $t = {t}$ (as in
    thesis Figure 6.6). The second is right less often, but all its mistakes name a label that the noise favours.""",
    alt="Two bar charts. The model with the lower clean accuracy has the higher noisy accuracy.",
    name="fig-g-example",
)

# %% [markdown]
# That takes a trade, with one kind of mistake rising while another falls. If $g_2, \dots, g_c$ all reach their lowest
# point at the same epoch, both sums are smallest there, and both accuracies peak together (Lemma 6.6.1). The thesis
# argues that networks behave so, and checks it on three classes of MNIST and five of CIFAR-10. We take our five from
# Fashion-MNIST, except at the thesis's own scale.

# %% tags=["runs"]
chances = {3: [0.55, 0.3, 0.15], 5: [0.5, 0.2, 0.15, 0.1, 0.05]}
five = study.choose(laptop="fashion", full="fashion", thesis="cifar10")
ranked = [
    study.column(dataset="mnist", classes=3, noise=circulant(chances[3])),
    study.column(dataset=five, classes=5, noise=circulant(chances[5])),
]
ranked = [run for run in ranked if run.classes <= classes]
unseen = study.fresh_seeds(10)
tracked = study.run(ranked, keep="predictions", seed=unseen)

# %%
g_vectors, timing = {}, []
for run in tracked.runs.itertuples():
    predicted, truth, _ = study.predictions(run.run, "test")
    t = chances[run.classes]
    g = g_vectors[run.run] = 100 * theory.g_vector(predicted, truth, circulant(t))
    lowest = g[:, 1:].argmin(0) + 1
    regret = g[:, 0].max() - g[(g @ t).argmax(), 0]
    minima = ", ".join(map(str, lowest))
    timing.append((run.classes, run.seed, len(truth), minima, np.ptp(lowest), regret))
headings = ["classes", "seed", "test images", "minima", "spread", "regret"]
timing = pd.DataFrame(timing, columns=headings)

# %% tags=["hide-input"]
first = tracked.where(seed=unseen[0])
fig, axes = plt.subplots(2, 2, figsize=(8, 5.2), sharex=True, sharey="row")
for (top, bottom), run in zip(axes.T, first.runs.itertuples(), strict=False):
    g = g_vectors[run.run].T
    steps = np.arange(g.shape[1]) + 1
    top.stackplot(steps, g, labels=[f"$g_{i + 1}$" for i in range(len(g))], lw=0)
    for i, dash in zip(range(1, len(g)), ["-", "--", "-.", ":"], strict=False):
        bottom.plot(steps, g[i], f"C{i}o{dash}", markevery=[g[i].argmin()])
    top.set(title=f"{run.classes} classes of {report.label(run.dataset)}")
    bottom.set(xlabel="epoch")
axes[0, 0].set(ylabel="share of predictions (%)", ylim=(0, 100))
axes[1, 0].set(ylabel="share of predictions (%)")
first.figure(
    """The share of test predictions that name the true class ($g_1$), the likeliest wrong label ($g_2$) and so on, at
    each epoch with CE (as in thesis Figures 6.8 and 6.10). Below are the mistakes alone, with a dot at each minimum
    (Figures 6.9 and 6.11). The thesis expects the dots to line up.""",
    alt="The g-vector stacked by epoch for three and five classes, above curves of each kind of mistake.",
    name="fig-g-vectors",
)

# %% tags=["remove-input"]
caption = r"""The epochs at which each kind of mistake, $g_2, \dots, g_c$, is first at its rarest; the spread from the
earliest to the latest; and the regret, in points of clean accuracy, of choosing the epoch with the highest expected
noisy accuracy. """
study.table(timing, caption + tracked.provenance, name="tab-g-minima", digits=1)

# %% [markdown]
# The lemma's condition is enough, but not necessary. Where the curves are flat near their lowest points, the minima can
# lie several epochs apart while the regret stays at zero.
#
# ## How many validation labels?
#
# All of the theory assumes a validation set so large that chance plays no part, a limit that the thesis notes in
# §6.7.2.2. Noise flattens the differences between epochs, so a small set can miss the peak. We have every epoch's
# predictions, so we can replay the rule on random subsets of the validation rows without training again. Regret is
# now the run's best test accuracy minus that of the epoch kept.


# %%
def mean_regret(key: str, policy: str, size: int) -> float:
    predicted, truth, given = seen[key]
    agrees = predicted == (given if policy == "nes" else truth)
    rng = np.random.default_rng(0)
    subsets = [rng.choice(len(truth), size, replace=False) for _ in range(100)]
    kept = [stopping_epoch(agrees[:, rows].mean(1), study.patience) for rows in subsets]
    test = watched.where(run=key).curves["test_accuracy"].fillna(0).to_numpy()
    return (test.max() - test[np.array(kept) - 1]).mean()


keys = watched.runs["run"]
seen = {key: study.predictions(key) for key in keys}
available = len(seen[keys[0]].clean)
sizes = [available // 2**k for k in range(10) if k == 0 or available // 2**k >= 20]
replays = [
    watched.assign(policy=p, size=n, regret=[mean_regret(key, p, n) for key in keys])
    for p in ("nes", "es")
    for n in sizes
]
by_size = sum(replays[1:], start=replays[0])

# %% tags=["hide-input"]
axes = by_size.plot("size", "regret", hue="policy", panels="setting")
for ax in axes[0]:
    ax.set(xscale="log", xlabel="validation labels", ylim=(0, None))
    ax.set_xticks(sizes[::2], [f"{size:,}" for size in sizes[::2]])
    ax.minorticks_off()
axes[0, 0].set_ylabel("regret (points)")
watched.figure(
    """Test accuracy lost against the best epoch when stopping by noisy (NES) or clean (ES) labels, with CE, averaged
    over 100 validation subsets of each size. The horizontal gap between the lines shows how many more labels it takes
    if they are noisy. The largest size is the whole set, and so a single draw. With several seeds, bands are their
    range. The best test accuracy is a lucky maximum, which adds to both alike. The thesis has no such figure.""",
    alt="Regret of NES and of ES against the number of validation labels, on a logarithmic axis, under each noise.",
    name="fig-validation-size",
)
lost = by_size.mean(["policy", "size"], "regret")
study.say(f"""
    Averaged over these noises, NES gives up {lost["nes", sizes[-1]]:.1f} points with {sizes[-1]} labels and
    {lost["nes", available]:.1f} with {available:,}. With clean labels, ES gives up {lost["es", sizes[-1]]:.1f} and
    {lost["es", available]:.1f}.
""")

# %% [markdown]
# ## Verdicts
#
# Differences are in points, paired by seed, with a 95% t-interval. A rule whose threshold lies inside the interval is
# inconclusive, and a claim about several cells must hold in each. The margins are the thesis's: one point is close and
# ten are a large loss (D.1.4.1), and minima coincide if they are a couple of epochs apart (D.1.5). Its test of NES
# against ES gets easier as the seeds disagree more, so we set a stricter one beside it.
#
# We wrote the rules for Figures 6.2 and 6.3 and for the g-vectors after seeing earlier runs, so they are judged on
# seeds and datasets that were first trained afterwards. So are two symmetric rates of Figure 6.5, which the planned
# seeds leave open. The other rules are judged on the seeds planned at the start. They too were revised after a look,
# chiefly to ask of each cell what they had asked of an average, and have not been tried on fresh seeds.
#
# The affine law itself is proved above. Its verdict asks whether measured runs lie close to it, and since a run's
# epochs share one draw of the labels, up to about one run in twenty will miss two standard errors by luck alone.

# %% tags=["remove-input"]
cell = ["dataset", "noise", "rate", "loss"]
source = report.by_kind_of_noise(report.published("6.1")).fillna({"rate": 0.6})
source = source.pivot(index=cell, columns="policy", values="mean")
their_gains = source["nes"] - source["last"]
we_ran = pd.MultiIndex.from_frame(report.by_kind_of_noise(results.runs)[cell])
shared = their_gains[their_gains.index.isin(we_ran)]
defeats = their_gains[their_gains < 0]
untried = defeats[~defeats.index.isin(we_ran)]


def in_points(value: float) -> str:
    return "an unknown number of" if np.isnan(value) else report.number(value)


def datasets(names: pd.Index) -> str:
    *others, final = (report.escape(report.label(name)) for name in names.unique())
    return f"{', '.join(others)} and {final}" if others else final


# %% tags=["remove-input"]
summary = f"""In {len(means)} cells on {datasets(results.runs["dataset"])}, stopping by wrong labels gave up
{in_points(costs.mean())} points of accuracy on average against stopping by right ones, and {in_points(costs.max())} in
the worst cell. It gained {in_points(gains.mean())} points over not stopping"""
if len(shared):
    summary += f", where the published gain in the {len(shared)} cells that we ran is {in_points(shared.mean())}"
summary += (
    f". Not stopping wins {len(defeats)} of the {len(their_gains)} published cells"
)
if len(untried):
    names = datasets(untried.index.get_level_values("dataset"))
    summary += f"; {len(untried)} of those, on {names}, were not run to protocol"
largest = in_points(max(gap.mean for gap in judged.values()))
summary += f""". In a separate sweep, up to and past the rate at which a wrong label becomes the likeliest, stopping by
wrong labels gave up as much as {largest} points."""
study.say(
    f"{summary} Over the whole published table, NES gains {in_points(their_gains.mean())} points."
)

# %% tags=["remove-input"]
gaps, close = {}, {"symmetric": {}, "other": {}}
for (setting, loss, net), runs in by_case:
    name = report.label(loss)
    if results.runs["model"].nunique() > 1:
        name += f", {report.label(net)}"
    gained = sample("", runs["nes"] - runs["last"]).cell()
    gaps[setting, name] = {
        "ES minus NES": shortfall(runs).cell(),
        "NES minus last epoch": gained,
    }
    even = runs["noise"].iloc[0] in ("symmetric", "symmetric_incl_self")
    close["symmetric" if even else "other"][f"{name}, {setting}"] = shortfall(
        runs
    ).below(1)
study.table(
    pd.DataFrame.from_dict(gaps, orient="index").rename_axis(["setting", "loss"]),
    f"""What stopping by noisy labels (NES) gives up to stopping by clean ones (ES), and what it gains over not
    stopping, in points of clean test accuracy, paired by seed. The first should be below 1, and the second above 0.
    {results.provenance}""",
    name="tab-nes-gaps",
)


# %% tags=["remove-input"]
what = "the percentage of cells in which NES is level with ES (published: 93)"
test = computed(what, 100 * level(ours).mean(), ".1f").above(90)
claim = "By the thesis's own criterion, NES does nearly as well as ES."
study.claim(claim, test, "§6.5.2", "tab-nes-results")

headline = []
for name, tests in close.items():
    headline.append(each(tests, "loss and setting"))
    claim = f"Under {name} noise, NES gives up less than a point to ES."
    study.claim(claim, headline[-1], "after D.1.4.1", "tab-nes-gaps", kind="ours")

what = f"the percentage of our {len(means)} cells in which NES's mean is above the last epoch's"
ahead = means["nes"] > means["last"].fillna(0)
test = computed(what, 100 * ahead.mean(), ".1f").above(75)
claim = "NES beats not stopping in over three quarters of the cells that we ran."
study.claim(claim, test, "§6.5.2", "tab-nes-gaps")
if len(shared):
    study.say(f"""
        The thesis's three quarters is a share of all its cells. Of the {len(shared)} that we ran, NES is published as
        beating not stopping in {(shared > 0).sum()}.
    """)

# %% tags=["remove-input"]
what = "the epochs' root-mean-square distance from the line, in standard errors,"
near = {}
for seed, distance in checked["distance from the line"].items():
    near[f"seed {seed}"] = computed(what, distance, ".2f").below(2)
claim = "Under uniform symmetric noise, the epochs follow the affine law."
study.claim(claim, each(near, "run"), "Figure 6.2", "tab-affine-law")

what = "the tree's regret minus the network's"
excess = sample(what, regrets["tree"] - regrets["network"], "+.2f", unit="datasets")
claim = "Over such datasets, noisy accuracy serves a network better than a tree."
study.claim(claim, excess.above(0), "§6.5.3", "tab-tree-and-network")

# %% tags=["remove-input"]
for noise, threshold in thresholds.items():
    before, after = {}, {}
    for (kind, rate), gap in judged.items():
        if kind == noise and rate < threshold - 1e-9:
            before[f"{rate:.0%}"] = gap.below(1)
        elif kind == noise and rate > threshold + 1e-9:
            after[f"{rate:.0%}"] = gap.above(1)
    test = each(before, "rate before the threshold") & each(after, "rate after it")
    claim = (
        f"Under {noise.removeprefix('mnist_')} noise, NES and ES part at the threshold."
    )
    study.claim(claim, test, "Figure 6.5", "tab-nes-threshold")

what = "the number of epochs from the first minimum to the last"
together = {}
for count, spread in timing.groupby("classes")["spread"]:
    together[f"{count} classes"] = sample(what, spread, ".1f").below(3)
claim = "Every kind of mistake is rarest at about the same epoch."
study.claim(claim, each(together, "dataset"), "§6.6.5", "tab-g-minima")
study.verdicts()

# %% [markdown]
# ## What to take away

# %% tags=["remove-input"]
study.answer("stopping", summary, headline)

# %% [markdown]
# - Hold out some of your noisy data, watch its accuracy and keep the best epoch. The rule works with any loss and
#   needs no clean label. Unlike [risk bounding](risk_bounding.ipynb), it needs no noise rate either.
# - Noisy accuracy ranks models; it does not grade them. Under 40% symmetric noise, a perfect model scores 60%.
# - The ranking is guaranteed only for uniform symmetric noise and a large validation set. Under other noise,
#   NES can fall short of what clean labels would choose, for a network as well as for a tree.
# - Once a wrong label is the likeliest one, noisy accuracy rewards the wrong answer, and more labels will not help.
# - NES can only choose among the epochs that it sees. A better loss can raise the peak, and a short patience can
#   halt before it. Where a network is still improving at the end, stopping early can do worse than not stopping.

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
# ### 2. Is the new best real?
#
# Two epochs are scored on the same $n$ noisy labels. Return the first one's lead in noisy accuracy, and the standard
# error of that lead. Each label adds 1, 0 or −1 to the lead, so it is a mean of $n$ independent values. Use their
# standard deviation with $n - 1$ in the denominator.


# %%
def lead(first: np.ndarray, second: np.ndarray, given: np.ndarray) -> tuple:
    """From two epochs' predicted classes to (lead, standard error), both as shares."""
    ### BEGIN SOLUTION
    differences = (first == given).astype(float) - (second == given)
    error = differences.std(ddof=1) / np.sqrt(len(given))
    return differences.mean(), error
    ### END SOLUTION


# %% tags=["check"]
given = np.array([0, 1, 2, 0, 1])
first, second = np.array([0, 1, 2, 0, 0]), np.array([0, 1, 0, 1, 1])
slips = {
    "Put n − 1 in the variance's denominator.": [0.2, 0.112**0.5],
    "That is the standard deviation of one label, and not of the mean.": [
        0.2,
        0.7**0.5,
    ],
    "The two scores share their labels, so they are not independent.": [0.2, 0.1**0.5],
    "Subtract the second from the first.": [-0.2, 0.14**0.5],
}
hint = "Take the difference label by label, and then its mean and spread."
expect("(lead, error)", lead(first, second, given), [0.2, 0.14**0.5], hint, slips)
hint = "Two epochs that predict alike cannot differ by luck."
expect("(lead, error) over itself", lead(first, first, given), [0, 0], hint)
print(
    "The lead is {:.2f}, with an error of {:.2f}.".format(*lead(first, second, given))
)
print("All checks pass.")

# %% [markdown]
# Each of two neighbouring epochs has a noisy accuracy with a standard error of 2 points. Can a lead of 1 point still
# mean something?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Yes. An input on which the two epochs agree adds exactly 0 to the lead, whatever its label, so most of the luck in the
# two scores is the same luck, and cancels. If they disagree on a share $d$ of the inputs, the lead's standard error is
# at most about $\sqrt{d/n}$. With $d = 0.02$ and $n = 750$ that is half a point. This is why a noisy validation set can
# rank epochs more finely than it can grade them.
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
print(f"A model that is half right expects {expected_score(predicted, true, T):.0%}.")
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
# The code below trains three networks to the end. Replay the rule on each with a patience of 1, 2, 5, 10 and 20:
# `nb.training.stopping_epoch(scores, patience)` gives the epoch kept. For each patience, report the mean regret (the
# run's best test accuracy minus that of the epoch kept) and the mean number of epochs that would have been trained.

# %%
runs = nb.experiments.grid(short, rate=0.4, epochs=20, lr=3e-4, seed=range(3))
curves = nb.experiments.run(runs)
noisy = curves.pivot(index="epoch", columns="seed", values="noisy_validation_accuracy")
test = curves.pivot(index="epoch", columns="seed", values="test_accuracy")
### BEGIN SOLUTION
for patience in (1, 2, 5, 10, 20):
    chosen = {s: nb.training.stopping_epoch(noisy[s], patience) for s in noisy}
    regret = np.mean([test[s].max() - test[s][epoch] for s, epoch in chosen.items()])
    cost = np.mean([min(epoch + patience, 20) for epoch in chosen.values()])
    print(f"patience {patience:2}: regret {regret:.1f} points, {cost:.0f} epochs")
### END SOLUTION

# %% [markdown]
# Can more patience ever give a worse model? Why is the regret not zero even when the rule sees every epoch?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# More patience can only raise the best *noisy* score, but that score is measured on a few hundred labels, so a later
# epoch can win by luck and be worse. Too little patience fails differently: one unlucky dip halts a network that is
# still learning. So the cost rises steadily with the patience, while the regret need not fall with it.
#
# What remains is partly the luck of the validation labels, and partly that of the test set, whose own best epoch is
# flattered by being the largest of many estimates. Reporting the patience with the least regret as *the* result would
# be choosing on the test set.
# <!-- END SOLUTION -->
