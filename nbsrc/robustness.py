# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Wrong labels and robust losses
#
# **What happens to a classifier when some of its training labels are wrong?** That depends on the *loss*, the
# formula that scores its forecasts during training. The usual one, cross-entropy, presses the network to repeat every
# label it is given, mistakes included. Others let it disagree. A loss is *robust* if a network trained with it on
# wrong labels still does well on right ones.
#
# This page follows chapter 2 of Toner's thesis and brings in the ideas that the rest of the book uses. You need only
# to have seen a neural network trained, and to be able to multiply a vector by a matrix.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # under thesis, keeps only this dataset's runs
model: str = None  # mlp, cnn or resnet18
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # the rates of symmetric noise to train at
losses: list[str] = None  # train these losses in place of [ce, mae]

# %% tags=["hide-input"]
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

import noisebound as nb
from noisebound import report

settings = nb.experiments.settings(globals())
report.use_style()
report.settings(settings.summary())

# %% [markdown]
# ## The experiment, and its answer
#
# Take a dataset whose labels we trust, and change each training label to some other class with a chance $\eta$, the
# *noise rate*. Train one network with cross-entropy (CE) and another with the mean absolute error (MAE). Then test
# both on labels that were left *clean*. Unless you choose otherwise, the data are 5,000 handwritten digits from
# MNIST (`mnist5k`) and the network is a small fully connected one (an MLP).
#
# As a yardstick we add an *oracle*, which is told which labels were changed and trains with CE on the rest. Nobody has
# that knowledge in practice. A *run* is one network, trained once; its *seed* fixes the split of the data, the wrong
# labels and the initial weights, so runs that share a seed can be compared fairly.

# %%
compared = settings.losses or ["ce", "mae"]
laptop_tasks = nb.experiments.grid(settings.base, rate=[0, 0.1, 0.2, 0.4, 0.6])

# %% tags=["hide-input"]
# The thesis's own datasets and rates (Figures 2.3 to 2.5), and the runs of this page.
grid, protocol = nb.experiments.grid, settings.base.but(epochs=150)
thesis_tasks = [
    *grid(protocol, dataset="cifar10", rate=[step / 20 for step in range(6)]),
    *grid(protocol, dataset="mnist", rate=[step / 10 for step in range(7)]),
]
tasks = settings.columns(settings.choose(laptop=laptop_tasks, thesis=thesis_tasks))
tasks.sort(key=lambda task: (task.dataset, task.rate))
focus = min(tasks, key=lambda task: (task.rate == 0, abs(task.rate - 0.4)))

runs = []
for task in tasks:
    for name in compared:
        faster = settings.profile == "thesis" and name == "mae"  # as in C.3.1
        runs += settings.grid(task, loss=name, lr=1e-3 if faster else task.lr)
    if task.rate > 0:  # with nothing to drop, the oracle is CE
        runs += settings.grid(task, loss="ce", drop_wrong=True)

count = settings.check(runs)
report.say(
    f"This page needs {count} runs. Those already in the result store are not trained again."
)

# %%
curves = settings.run(runs)  # one row a run and epoch
results = nb.experiments.outcomes(curves)  # one row a run

# %% tags=["hide-input"]
split = nb.experiments.split_of(focus.but(seed=settings.seeds[0]))
data = split.dataset
fig, axes = plt.subplots(2, 10, figsize=(7.5, 2.5))
for ax in axes.flat:
    ax.axis("off")
for ax, row in zip(axes.flat, split.train, strict=False):
    given, true = data.classes[split.given[row]], data.classes[data.labels[row]]
    ax.imshow(data.inputs[row].transpose(1, 2, 0).squeeze(), cmap="gray_r")
    look = {} if given == true else {"color": "#B34700", "weight": "bold"}
    title = given.split(" - ")[0] + ("" if given == true else " ✗")
    ax.set_title(title, size=12 if len(title) < 5 else 7, **look)
report.figure(
    fig,
    f"""What the network is shown: the first training images of {report.label(data.name)} under the labels they were
    given, at a noise rate of {focus.rate:g}. In the whole training set {split.realised_rate:.1%} of the labels are
    wrong. The crosses mark wrong labels for you; the network does not see them.""",
    alt="Two rows of training images, each under its given label. Wrong labels are marked with a cross.",
    name="fig-mislabelled-digits",
)

# %% tags=["hide-input"]
results["method"] = results["loss"].mask(results["drop_wrong"], "oracle")
nothing_to_drop = results.query("rate == 0 and loss == 'ce'").assign(method="oracle")
results = pd.concat([results, nothing_to_drop], ignore_index=True)
datasets = list(results["dataset"].unique())
band = {"errorbar": ("pi", 100), "legend": False}

fig, axes = plt.subplots(1, len(datasets), squeeze=False)
for ax, name in zip(axes[0], datasets, strict=True):
    for method, marker in zip([*compared, "oracle"], cycle("osD^v"), strict=False):
        oracle = method == "oracle"
        if len(line := results.query("dataset == @name and method == @method")):
            look = {
                "color": "#444444" if oracle else report.colour(method),
                "linestyle": ":" if oracle else "--" if "+b" in method else "-",
                "label": report.label(method),
            }
            sns.lineplot(line, x="rate", y="last", marker=marker, ax=ax, **look, **band)
    ax.set(title=report.label(name), xlabel="noise rate η")
    ax.set(ylabel="clean test accuracy (%)")
axes[0, 0].legend()
report.figure(
    fig,
    f"""Accuracy at the end of training against the noise rate (as in thesis Figure 2.5). Lines are means and bands the
    range over seeds. {report.provenance(results)}""",
    alt="Final clean test accuracy against the noise rate, with a line for each loss and a dotted one for the oracle.",
    name="fig-accuracy-by-rate",
)


# %% tags=["remove-input"]
def in_focus(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.query("dataset == @focus.dataset and rate == @focus.rate")


def accuracy(value: float) -> str:
    return "no result (diverged)" if np.isnan(value) else f"{value:.1f}%"


means = in_focus(results).groupby("method", sort=False)["last"].mean()
reached = [
    f"{report.escape(report.label(method))} **{accuracy(value)}**"
    for method, value in means.items()
]
report.say(f"""
    At a noise rate of {focus.rate:g} on {report.label(focus.dataset)}, the same network ends with these accuracies:
    {", ".join(reached)}. To see why the loss can matter, we first need words for noise and for losses.
""")

# %% [markdown]
# ## Kinds of noise
#
# With $c$ classes, noise is described by a $c \times c$ *transition matrix*,
#
# $$
# T_{ij} = P(\text{given label is } i \mid \text{true class is } j).
# $$
#
# Column $j$ says what becomes of class $j$, so every column sums to one. If the true class of an image has the
# distribution $p$, its given label has the distribution $Tp$. We count classes from 0, and a rate is always the chance
# that a label *changes*. Here is what 40% symmetric noise does to a 7:

# %%
T = nb.noise.transition("symmetric", rate=0.4, num_classes=10)
seven = np.eye(10)[7]
print((T @ seven).round(2))

# %% [markdown]
# Noise is *symmetric* when every mistake is as likely as every other, and *asymmetric* otherwise. Real mistakes are
# rarely symmetric, because people confuse things that look alike. *Pairwise* noise gives a class at most one wrong
# label. *Circular* noise is the pairwise noise in which that label is always the next class. Noise can also stay within
# groups of related classes.

# %%
groups = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
matrices = {
    "symmetric": T,
    "pairwise": nb.noise.transition("mnist", 0.4),  # 2↔7, 3→8 and 5→6
    "circular": nb.noise.transition("circular", 0.4, 10),
    "in groups": nb.noise.transition("superclass_symmetric", 0.4, 10, groups=groups),
}

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 2, figsize=(7.5, 7))
for ax, (name, matrix) in zip(axes.flat, matrices.items(), strict=True):
    text = [[f"{100 * x:.0f}" if x else "" for x in row] for row in matrix]
    look = {"cmap": "Blues", "vmin": 0, "vmax": 1, "cbar": False, "square": True}
    sns.heatmap(matrix, annot=text, fmt="", annot_kws={"size": 8}, ax=ax, **look)
    ax.set(title=f"{name}: {nb.noise.mean_rate(matrix):.0%} of all labels change")
    ax.set(xlabel="true class j", ylabel="given label i")
    ax.tick_params(rotation=0, length=0)
    ax.grid(False)
report.figure(
    fig,
    """Four transition matrices at a rate of 0.4, in rounded percentages; an empty cell is zero (thesis §2.2.1,
    equations 2.1 and 2.2). Read each column downwards. Where some classes are left alone, fewer than 40% of all
    labels change.""",
    alt="Four ten-by-ten heat maps with strong diagonals: symmetric, pairwise, circular and grouped noise.",
    name="fig-noise-taxonomy",
)

# %% [markdown]
# Three more terms complete the vocabulary.
#
# - All four matrices are *diagonally dominant*: in each column the true class is the likeliest label.
# - Noise is *class-conditional* (the thesis also says *uniform*) if one $T$ serves for every image, and
#   *instance-dependent* if each image $x$ has its own $T(x)$. For example, `noise.principal_component` divides the
#   images of each digit in two by their shape, and gives one part the first matrix above and the other part the
#   last.
# - Noise is *class-preserving* if, for every image, the largest entry of $Tp$ is in the same place as that of $p$. This
#   depends on the data as well as on $T$. If each image has just one possible class, diagonal dominance is enough.
#
# All of this is *closed-set* noise: every image belongs to one of the $c$ classes, whatever its label says.
#
# ## What a loss asks for
#
# A network's *forecast* $q$ gives a probability to each class, and its *prediction* is the class with the largest.
# We want few wrong predictions, but a count of errors has no slope for gradient descent to follow. So we train on a
# smooth stand-in, the loss. Write it as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the
# label is $k$:
#
# $$
# L_\text{CE}(q)_k = -\log q_k, \qquad L_\text{MAE}(q)_k = 2(1 - q_k).
# $$
#
# If the label is drawn from $p$, the expected price is $p \cdot L(q)$. Its average over all images is the *risk*.
# To learn what a loss is asking of the network, look for the forecast with the lowest expected price.

# %%
p = np.array([0.6, 0.3, 0.1])
ce, mae = nb.losses.make("ce", num_classes=3), nb.losses.make("mae", num_classes=3)

print("CE asks for ", nb.losses.minimiser(ce, p))
print("MAE asks for", nb.losses.minimiser(mae, p))

# %% [markdown]
# CE asks for the truth. MAE asks for everything on the favourite, which is a poor forecast but the right prediction.
# These two virtues have names (Definitions 2.1.2 and 2.1.1).
#
# - A loss is **proper** if $q = p$ is a cheapest forecast for every $p$, and *strictly* proper if it is the only one.
# - A loss is **Fisher consistent** if, for every $p$, each cheapest forecast predicts a most probable class.
#
# A strictly proper loss is therefore Fisher consistent. We can put both questions to any loss, including one of our
# own, which needs only its vector. Take the spherical loss, $1 - q_k / \|q\|$. The thesis defines it so in
# §2.1.1.1, but its Table 2.1 prints the norm squared. Does that matter?


# %%
class SphericalAsPrinted(nb.losses.Loss):
    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        q = log_q.exp()
        return -q / q.square().sum(-1, keepdim=True)


print("asks for", nb.losses.minimiser(SphericalAsPrinted(), p).round(3))
print("proper here:", nb.theory.proper_at(SphericalAsPrinted(), p))

# %% [markdown]
# It does, so we take the square for a misprint, and this book uses the first form. Now for every loss of Table 2.1,
# at a few distributions $p$ drawn at random. One failure is enough to rule a property out, whereas passing is only
# evidence. The library knows by formula what CE, MSE, MAE and the spherical loss ask for; so that their checks can
# fail, we make it search.
#
# Two of the losses need more than one forecast and one label. MixUp blends two images and their labels, and we
# check the loss that it then applies, which is CE. Early-learning regularisation (ELR) rewards agreement with $t$,
# a running average of the network's earlier forecasts for the image, and we hold $t$ fixed at a memory that favours
# class 0.


# %% tags=["hide-input"]
class ELRWithFixedMemory(nb.losses.Loss):
    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        t = log_q.new_tensor([0.8, 0.1, 0.1])
        return -log_q + 3 * (1 - log_q.exp() @ t).log().unsqueeze(-1)


class Searched(nb.losses.Loss):
    """Hides which loss this is, so that its cheapest forecast is not looked up."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.base = nb.losses.make(name, 3)

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        return self.base.vector(log_q)


formulas = {
    "ce": "−log qₖ",
    "mse": "‖q − eₖ‖²",
    "spherical": "1 − qₖ/‖q‖",
    "spherical as printed": "−qₖ/‖q‖²",
    "mae": "2(1 − qₖ)",
    "gce": "(1 − qₖᵃ)/a, with a = 0.4",
    "sce": "−log qₖ + 8(1 − qₖ)",
    "taylor": "(1 − qₖ) + (1 − qₖ)²/2",
    "nce_mae": "log qₖ / Σᵢ log qᵢ + 2(1 − qₖ)",
    "bootstrap": "−0.9 log qₖ − 0.1 log max q",
    "smoothing": "CE with 0.1 of the label spread over the other classes",
    "mixup": "CE with a blended label",
    "elr": "−log qₖ + 3 log(1 − t·q), with t = (0.8, 0.1, 0.1)",
}
own = {"spherical as printed": SphericalAsPrinted(), "elr": ELRWithFixedMemory()}
own |= {name: Searched(name) for name in ("ce", "mse", "spherical", "mae")}
catalogue = {
    name: own[name] if name in own else nb.losses.make(name, 3) for name in formulas
}

# %%
trials = np.random.default_rng(0).dirichlet(np.ones(3), size=8)
proper, consistent = {}, {}
for name, loss in catalogue.items():
    proper[name] = nb.theory.proper_at(loss, trials)
    consistent[name] = nb.theory.fisher_consistent_at(loss, trials)


# %% tags=["remove-input"]
def tally(passed: np.ndarray) -> str:
    return f"{'✓' if passed.all() else '✗'} {passed.sum()}/{len(passed)}"


def vector(values: np.ndarray) -> str:
    return ",\u00a0".join(f"{value:.2f}" for value in values)


rows = [
    {
        "loss": report.label(name).replace("spherical as", "Spherical as"),
        "price of label k": formulas[name],
        "asks for": vector(nb.losses.minimiser(loss, p)),
        "proper": tally(proper[name]),
        "consistent": tally(consistent[name]),
    }
    for name, loss in catalogue.items()
]
report.table(
    pd.DataFrame(rows),
    rf"""The losses of thesis Table 2.1, computed for three classes: the cheapest forecast at $p$ = ({vector(p)}),
    and the number of random distributions at which each check passes. $e_k$ is the forecast that is certain of
    class $k$. SCE's weight of 8 is the table's $A = 4$, which multiplies $2(1 - q_k)$.
    MSE is the squared error, and the thesis calls
    Taylor's loss TCE.""",
    "tab-loss-properties",
)

# %% [markdown]
# Most of the losses designed for noise give up properness and keep consistency. Generalised CE (GCE), symmetric CE
# (SCE), Taylor and NCE-MAE (normalised CE plus MAE) are compromises between CE and MAE, and like MAE they
# exaggerate the favourite; label smoothing plays it down. ELR can side with its memory against the labels, which is
# its purpose.
#
# Proper losses have a tidy description. The price of honesty is $\mathcal H(p) = p \cdot L(p)$, which for a proper
# loss is called its *entropy*; CE's is Shannon's. Savage's theorem (2.1.3) says that a smooth loss is proper
# exactly when $\mathcal H$ is concave and the loss is its tangent plane,
# $L(q)_k = \mathcal H(q) + \nabla \mathcal H(q) \cdot (e_k - q)$. Both parts are needed: MAE's
# $p \cdot L(p) = 2(1 - \|p\|^2)$ is concave, yet MAE is not proper.
#
# ## Does noise move the target?
#
# With noisy labels the network minimises the *noisy risk*, whose price is $Tp \cdot L(q)$. One explanation of CE's
# trouble, which the thesis calls the *risk hypothesis*, is that this is the wrong target. The remedy would then be to
# correct the loss: *forwards*, by using $L(Tq)$, or *backwards*, by using $T^{-\top} L(q)$. So let us ask what plain CE
# wants for our 7 when most of the labels are wrong.

# %%
heavy = nb.noise.transition("symmetric", rate=0.6, num_classes=10)
forecast = nb.losses.minimiser(nb.losses.make("ce", 10), heavy @ seven)
print(forecast.round(2), "predicts", forecast.argmax())

# %% [markdown]
# The forecast is less sure, but the prediction is right. That is Lemma 2.4.1: **a Fisher consistent loss under
# class-preserving noise still asks for the best prediction.** The loss picks the largest entry of $Tp$, and the
# noise has not moved it. Symmetric noise preserves the class at any rate below $(c - 1)/c$, which is 0.9 for ten
# classes.
#
# So with unlimited data, and a network able to reach the minimum, CE would lose no accuracy to such noise. But a
# real training set holds each image once, with one label. The network never sees the distribution $Tp$, only one
# draw from it, and it can lower its training loss by learning that draw by heart.
#
# ## Watching it happen
#
# If that is the cause, the damage should build up as training goes on: look for lines that rise while the network
# learns the classes, and then fall. An *epoch* is one pass through the training set.

# %% tags=["hide-input"]
trained = curves.query("not drop_wrong")
size = (7.5, 3.4 * len(datasets))
fig, axes = plt.subplots(
    len(datasets), len(compared), figsize=size, sharey="row", squeeze=False
)
for line, name in zip(axes, datasets, strict=True):
    levels = [task.rate for task in tasks if task.dataset == name]
    shades = plt.cm.viridis(np.linspace(0, 0.85, len(levels)))
    for ax, loss in zip(line, compared, strict=True):
        panel = trained.query("dataset == @name and loss == @loss")
        styles = cycle(["-", "--", "-.", ":"])
        for rate, shade, style in zip(levels, shades, styles, strict=False):
            look = {"color": shade, "linestyle": style, "label": f"{rate:g}"}
            at_rate = panel[panel["rate"] == rate]
            sns.lineplot(at_rate, x="epoch", y="test_accuracy", ax=ax, **look, **band)
        ax.set(title=f"{report.label(loss)} on {report.label(name)}")
        ax.set(ylabel="clean test accuracy (%)")
    ax.legend(title="noise rate η", loc="center left", bbox_to_anchor=(1, 0.5))
report.figure(
    fig,
    f"""Clean test accuracy through training, at each noise rate (as in thesis Figures 2.3 and 2.4). Lines are means and
    bands the range over seeds. {report.provenance(trained)}""",
    alt="Clean test accuracy by epoch, with a panel for each loss and a line for each noise rate.",
    name="fig-accuracy-by-epoch",
)

# %% tags=["remove-input"]
report.table(
    report.summary(results, ["dataset", "rate"], "method").rename(columns=report.label),
    f"""Clean test accuracy (%) at the last epoch, mean ± sd over seeds. {report.provenance(results)} Our oracle
    removes the wrong labels before training, so it also takes fewer steps an epoch; without noise it is CE.""",
    "tab-accuracy-by-rate",
)

# %% [markdown]
# **Published.** The thesis gives curves and no table. Over 150 epochs on CIFAR-10, raising the rate from 0 to 0.25
# costs CE 20 points of accuracy and MAE 3 (Figure 2.3). On MNIST, up to a rate of 0.6, it reports a very large drop
# for CE and almost none for MAE (Figure 2.4). It does not name the network or the optimiser. Our `thesis` profile
# takes those datasets, rates and epochs, borrows ResNet-18 and the learning rates from chapter 5, and uses Adam.
# Every profile holds out 15% of the data for validation. At any smaller scale, compare the pattern and not the
# level.
#
# ## Memorising the mistakes
#
# We changed the labels ourselves, so we can look inside the training set. For an image with a wrong label, the network
# may repeat that label, which it can only do reliably by memorising it. Or it may overrule the label and give the true
# class, which it must have learnt from other images.

# %% tags=["hide-input"]
watched = in_focus(trained)
measures = {
    "train_fit_correct": ("right label, repeated", "#444444", ":"),
    "train_recovered": ("wrong label, true class given", "#009E73", "--"),
    "train_fit_wrong": ("wrong label, repeated", "#882255", "-"),
}
if watched["train_fit_wrong"].notna().any():
    fig, axes = plt.subplots(1, len(compared), sharey=True, squeeze=False)
    sentences = []
    for ax, loss in zip(axes[0], compared, strict=True):
        panel = watched.query("loss == @loss")
        for measure, (label, colour, style) in measures.items():
            look = {"color": colour, "linestyle": style, "label": label}
            sns.lineplot(panel, x="epoch", y=measure, ax=ax, **look, **band)
        ax.set(title=report.label(loss), ylim=(-2, 102))
        ax.set(ylabel="share of such images (%)")
        mean = panel.groupby("epoch")[list(measures)].mean().dropna()
        if len(mean):
            recovered, repeated = mean["train_recovered"], mean["train_fit_wrong"]
            sentences.append(
                f"- {report.escape(report.label(loss))} gives the true class of {recovered.max():.0f}% of the "
                f"mislabelled images at its best, in epoch {recovered.idxmax()}. In epoch {mean.index[-1]} it does so "
                f"for {recovered.iloc[-1]:.0f}%, and repeats the wrong label for {repeated.iloc[-1]:.0f}%."
            )
    fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    caption = f"""Predictions on up to 1,000 training images, divided by whether their label is right or wrong, at a
    noise rate of {focus.rate:g} (the argument of thesis §2.4). Bands are the range over seeds.
    {report.provenance(watched)}"""
    alt = "By epoch, for each loss: right labels repeated, wrong labels repeated and true classes given."
    report.show(report.figure(fig, caption, alt, "fig-memorisation"))
    report.show(report.say("\n".join(sentences)))
else:
    report.show(report.say("Not shown: this section needs some wrong labels."))

# %% [markdown]
# Why should CE and MAE differ? Look at how hard each pulls on the network's raw scores $z$, from which
# $q = \operatorname{softmax}(z)$, when the label is $k$:
#
# $$
# \nabla_z L_\text{CE} = q - e_k, \qquad \nabla_z L_\text{MAE} = 2 q_k \,(q - e_k).
# $$
#
# The direction is the same, but MAE scales it by the network's own belief in the label. Suppose that the network is
# fairly sure of class 0, and the label says 2:

# %%
z = torch.tensor([[0.90, 0.09, 0.01]]).log().requires_grad_()
for name, loss in {"CE": ce, "MAE": mae}.items():
    (gradient,) = torch.autograd.grad(loss(z, torch.tensor([2])), z)
    print(f"{name} pulls with strength {gradient.norm():.3f}")

# %% [markdown]
# CE pulls hardest on the labels that the network believes least, and once it has learnt the classes those are mostly
# the wrong ones. MAE all but ignores them. There is a price: MAE also ignores a *right* label that the network does not
# yet believe, so it can learn slowly, or miss a difficult class altogether. That is the reason for compromises such as
# GCE and SCE.
#
# ## Noise upon noise
#
# One last idea is needed later, for the theory of corrections. Suppose that labels are copied again and again, with
# the same noise each time. After $n$ copies their distribution is $T^n p$. A distribution $\pi$ that copying leaves
# unchanged, $T\pi = \pi$, is *stationary*. The matrix $T$ is **ergodic** (Definition 2.2.3) if it is
#
# - *irreducible*: any class can turn into any other, given enough copies; and
# - *aperiodic*: the numbers of copies after which a label can be back where it began have no common factor above 1.
#   This holds whenever every label has some chance of staying as it is.
#
# An ergodic $T$ has exactly one stationary distribution (Theorem 2.2.4), and $T^n p$ approaches it from any start. Here
# are three mushrooms, after the thesis's Figure 1.1, with chances that we made up. Two are easily confused.

# %%
mushrooms = [
    [0.80, 0.30, 0.01],  # labelled chanterelle
    [0.19, 0.68, 0.04],  # labelled false chanterelle
    [0.01, 0.02, 0.95],  # labelled fly agaric
]
print("ergodic:", nb.theory.is_ergodic(mushrooms))
print("stationary:", nb.theory.stationary_distributions(mushrooms)[0].round(3))
print("200 copies:", (np.linalg.matrix_power(mushrooms, 200) @ [0, 0, 1]).round(3))

# %% tags=["hide-input"]
chains = matrices | {"circular, rate 1": nb.noise.transition("circular", 1, 10)}
ergodic = {name: nb.theory.is_ergodic(matrix) for name, matrix in chains.items()}
fig, axes = plt.subplots(1, len(chains), figsize=(8, 2.9), sharey=True)
for ax, (name, matrix) in zip(axes, chains.items(), strict=True):
    copies = [np.linalg.matrix_power(matrix, n) @ seven for n in range(41)]
    look = {"cmap": "Blues", "norm": plt.matplotlib.colors.PowerNorm(0.5, 0, 1)}
    image = ax.imshow(np.transpose(copies), aspect="auto", **look)
    solutions = len(nb.theory.stationary_distributions(matrix))
    kind = "ergodic" if ergodic[name] else "not ergodic"
    ax.set_title(f"{name}\n{kind}\n{solutions} stationary", size=10)
    ax.set(xlabel="copies n", yticks=range(10), xticks=[0, 20, 40])
    ax.grid(False)
axes[0].set(ylabel="label")
fig.colorbar(image, ax=axes, label="chance", ticks=[0, 0.1, 0.5, 1], pad=0.02)
report.figure(
    fig,
    """The label of a 7 after $n$ noisy copies, under the four matrices shown earlier and one that changes every
    label (thesis §2.2.3), computed. Titles count the basic stationary distributions; any mixture of those is
    stationary too.""",
    alt="""Five heat maps of label against copies. Symmetric and circular noise spread over all labels, pairwise and
    grouped noise over two and three, and circular noise at rate 1 cycles for ever.""",
    name="fig-repeated-noise",
)

# %% [markdown]
# Under the two ergodic matrices, every trace of the 7 fades. Pairwise and grouped noise trap it among a few classes, so
# where a label ends up depends on where it began. The last panel shows that ergodicity is sufficient for a unique $\pi$
# but not necessary: only the uniform distribution is stationary there, although the label goes round for ever.
#
# ## Verdicts
#
# Each chapter ends by testing the thesis's claims against rules that were fixed before the runs. Differences are in
# percentage points, between runs that share a seed, with a 95% t-interval over the seeds. A rule whose threshold lies
# inside the interval is inconclusive.

# %% tags=["hide-input"]
found = []


def judge(
    claim: str, source: str, rule: str, gaps: dict[str, pd.Series], below: float = 0
) -> None:
    """Every gap must be above zero or, if `below` is given, below that."""
    gaps = {where: report.estimate(values) for where, values in gaps.items()}
    measured = "; ".join(f"{where}: {gap}" for where, gap in gaps.items())
    holds = report.every(g.below(below) if below else g.above(0) for g in gaps.values())
    if gaps:
        found.append(report.Verdict(claim, source, rule, f"{measured}.", holds))


modest, falls, steadier, steady, leads, memorised = {}, {}, {}, {}, {}, {}
both = {"ce", "mae"} <= set(compared)
for name, frame in results.groupby("dataset"):
    last = frame.pivot(index="seed", columns=["method", "rate"], values="last")
    noisy = sorted(set(frame["rate"]) - {0})
    at = {rate: f"{report.label(name)} at {rate:g}" for rate in noisy}
    if both:
        leads |= {at[rate]: last["mae", rate] - last["ce", rate] for rate in noisy}
    if noisy and (frame["rate"] == 0).any():
        low, high = noisy[0], noisy[-1]
        cost = {loss: last[loss].rsub(last[loss, 0], axis=0) for loss in compared}
        if "ce" in compared and low <= 0.2:
            modest[at[low]] = cost["ce"][low]
        if "mae" in compared:
            steady[at[high]] = cost["mae"][high]
        if both:
            steadier[at[high]] = cost["ce"][high] - cost["mae"][high]
if focus.rate > 0 and "ce" in compared:
    where = f"{report.label(focus.dataset)} at {focus.rate:g}"
    plain = in_focus(results).query("method == 'ce'")
    falls[where] = plain["es"] - plain["last"]
    if both:
        repeated = nb.experiments.outcomes(watched, "train_fit_wrong")
        repeated = repeated.pivot(index="seed", columns="loss", values="last")
        memorised[where] = repeated["ce"] - repeated["mae"]

rule = "CE's final accuracy without noise, minus that at the lowest noise rate, is above zero."
judge("Even a little noise harms CE.", "§2.3.1", rule, modest)
rule = "accuracy where early stopping on clean validation labels would end, minus final accuracy, is above zero."
judge("With CE, further training undoes earlier accuracy.", "§2.3.1", rule, falls)
rule = "from no noise to the highest rate, CE's drop in final accuracy minus MAE's is above zero."
judge("Noise costs MAE less than CE.", "Figures 2.3 and 2.4", rule, steadier)
rule = "from no noise to the highest rate, MAE drops by under 3 points, the larger of its published drops."
judge("Noise barely changes MAE's final accuracy.", "§2.3.1", rule, steady, below=3)
rule = "MAE's final accuracy minus CE's is above zero at each rate above zero."
judge("MAE beats CE whenever there is noise.", "Figure 2.5", rule, leads)
rule = "the share of wrong training labels that CE repeats at the end, minus MAE's, is above zero."
judge("CE overfits wrong labels more than a robust loss.", "§2.4", rule, memorised)

for claim, checks, names in (
    ("CE, MSE and MAE are Fisher consistent.", consistent, ["ce", "mse", "mae"]),
    ("CE, MSE and the spherical loss are proper.", proper, ["ce", "mse", "spherical"]),
):
    passed = np.concatenate([checks[name] for name in names])
    rule = "each passes at every random distribution tried."
    measured = f"{passed.sum()} of {len(passed)} checks pass."
    found.append(report.Verdict(claim, "§2.1.1.1", rule, measured, passed.all()))

expected = {"symmetric": True, "circular": True, "pairwise": False}
agreed = [ergodic[name] == value for name, value in expected.items()]
found.append(
    report.Verdict(
        "Symmetric and circular noise are ergodic, but pairwise noise need not be.",
        "§2.2.3",
        "those three matrices, as drawn above, are classed in that way.",
        f"{sum(agreed)} of {len(agreed)} are.",
        all(agreed),
    )
)
report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - A transition matrix $T$ describes label noise: it turns the true class distribution $p$ into $Tp$.
# - A proper loss asks for true probabilities, and a Fisher consistent one only for the right prediction. Neither
#   property makes a loss robust, for CE has both.
# - If the noise preserves the most probable class, a consistent loss already aims at the right predictions. What goes
#   wrong is that a large network, trained for long enough on limited data, memorises the wrong labels.
# - MAE resists this by paying little attention to labels that the network disbelieves, at the risk of ignoring some
#   right ones. Another remedy is to keep CE and forbid the low training loss that memorising brings. That is
#   [risk bounding](risk_bounding.ipynb).
# - A third is simply to [stop early](early_stopping.ipynb). First, though, [the next chapter](class_preserving.ipynb)
#   asks when noise does preserve the most probable class.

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

# A short run: 1,000 digits to train on, 200 to validate and 800 to test.
short = nb.experiments.Run(subset=2000, validation=0.1, test=0.4, batch_size=100)

# %% [markdown]
# ### 1. Read a transition matrix
#
# Photographs of cats, dogs and foxes, in that order, are labelled by someone whose noise is
#
# $$
# T = \begin{pmatrix} 0.7 & 0.1 & 0.2 \\ 0.3 & 0.9 & 0.2 \\ 0 & 0 & 0.6 \end{pmatrix}.
# $$
#
# 1. If the three animals are equally common, what share of the labels is wrong? Which label can always be trusted?
# 2. A blurred photograph has $p = (0.55, 0.45, 0)$. With unlimited noisy labels, what would CE forecast for it, and
#    what would MAE?
# 3. Both losses are Fisher consistent and $T$ is diagonally dominant. Does your answer contradict Lemma 2.4.1?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. The diagonal holds the labels that survive, so $(0.3 + 0.1 + 0.4)/3 = 4/15$ are wrong. To see where a label comes
#    from, read along its *row*. Only foxes are ever called foxes, although they are the class most often mislabelled.
# 2. The labels follow $Tp = (0.43, 0.57, 0)$. CE is proper and forecasts exactly that. MAE stakes everything on the
#    commonest label, $(0, 1, 0)$. Both say "dog" of what is more probably a cat.
# 3. No. The lemma needs class-preserving noise, and diagonal dominance gives that only for images whose class is
#    certain. Robustness to memorising is no help here, because the target itself has moved.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Write a noise model
#
# When the classes are grades, such as one to five stars, a mistake is usually out by one. Write the matrix for
# $c \ge 2$ grades in which every label changes with chance `rate`, and then moves up or down by one with equal chance.
# The lowest and highest grades have only one way to go.


# %%
def off_by_one(rate: float, c: int) -> np.ndarray:
    """T[i, j] is the chance that grade j is labelled i."""
    ### BEGIN SOLUTION
    steps = np.eye(c, k=1) + np.eye(c, k=-1)
    return (1 - rate) * np.eye(c) + rate * steps / steps.sum(axis=0)
    ### END SOLUTION


# %% tags=["check"]
wanted = np.array([[0.6, 0.2, 0], [0.4, 0.6, 0.4], [0, 0.2, 0.6]])
slips = {
    "Your rows sum to 1, but it is the columns that must.": wanted.T,
    "The end grades lose some of their probability.": np.minimum(wanted, wanted.T),
}
hint = "Column j says what becomes of grade j, and the grades do not wrap round."
expect("off_by_one(0.4, 3)", off_by_one(0.4, 3), wanted, hint, slips)
expect("off_by_one(0.1, 2)", off_by_one(0.1, 2), [[0.9, 0.1], [0.1, 0.9]], hint)
five = np.asarray(off_by_one(0.3, 5))
expect("The column sums for five grades", five.sum(0), np.ones(5), hint)
expect("The middle of five columns", five[:, 2], [0, 0.15, 0.7, 0.15, 0], hint)
print("All checks pass.")

# %% [markdown]
# For which rates is this noise ergodic? Is its stationary distribution uniform? Decide first, and then ask
# `nb.theory.is_ergodic` and `nb.theory.stationary_distributions`.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The code marks each grade's neighbours, and divides each column by their number, which takes care of the ends.
#
# The noise is ergodic for $0 < \eta < 1$. At 0 no grade can reach another. At 1 every label moves at every copy, so it
# can be back only after an even number of them. The stationary distribution is proportional to $(1, 2, \dots, 2, 1)$:
# an end grade sends all its mistakes to its neighbour and gets only half of the neighbour's in return, so the flows
# balance when it is half as common.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Write a robust loss
#
# Generalised cross-entropy charges $(1 - q_k^a)/a$ for the label $k$, where $0 < a \le 1$. Write its vector. You are
# given $\log q$, with a row for each sample. The gradient must stay finite even when $q_k$ is too small for a float.


# %%
class Generalised(nb.losses.Loss):
    def __init__(self, a: float) -> None:
        super().__init__()
        self.a = a

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        """From (N, c) log-probabilities to (N, c) prices, one for each label."""
        ### BEGIN SOLUTION
        return (1 - (self.a * log_q).exp()) / self.a
        ### END SOLUTION


# %% tags=["check"]
log_q = torch.tensor([[0.64, 0.32, 0.04], [0.1, 0.2, 0.7]]).log()
for a in (0.5, 0.9):
    wanted = nb.losses.make("gce", a=a).vector(log_q)
    slips = {"That is a times too small.": a * wanted}
    hint = "The argument is log q, and not q."
    expect(f"With a = {a}, L(q)", Generalised(a).vector(log_q), wanted, hint, slips)

logits = torch.tensor([[200.0, 0.0]], requires_grad=True)
Generalised(0.5)(logits, torch.tensor([1])).backward()
require(
    logits.grad.isfinite().all(),
    "The values are right, but the gradient is not finite where q rounds to 0. "
    "Can you avoid forming q?",
)
print("All checks pass.")

# %% [markdown]
# Find the gradient with respect to the logits. What does the loss become as $a \to 0$, and at $a = 1$?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Writing $q_k^a$ as $\exp(a \log q_k)$ avoids the power function, whose slope at zero is infinite. The same form gives
# the gradient. Since $\nabla_z \log q_k = e_k - q$, the chain rule yields $q_k^a\,(q - e_k)$: CE's gradient, weighted
# by a power of the network's belief in the label. As $a \to 0$ the weight tends to 1 and the loss to CE. At $a = 1$ it
# is half of MAE. So $a$ sets how readily the network ignores a label that it doubts.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: from CE to MAE
#
# Train your loss with $a$ = 0.1, 0.5 and 1 at a noise rate of 0.4, for 20 epochs and three seeds. For each $a$, find
# the final `test_accuracy` and the shares of wrong and right training labels that the network repeats
# (`train_fit_wrong` and `train_fit_correct`). Predict the order of each column before you look.

# %%
task = short.but(rate=0.4, epochs=20, loss=Generalised)
# One run is task.but(loss_options={"a": 0.5}, seed=0); nb.experiments.run takes a list.
### BEGIN SOLUTION
powers = [{"a": a} for a in (0.1, 0.5, 1.0)]
runs = nb.experiments.grid(task, loss_options=powers, seed=range(3))
final = nb.experiments.run(runs).query("epoch == 20")
columns = ["test_accuracy", "train_fit_wrong", "train_fit_correct"]
print(final.groupby("a")[columns].agg(["mean", "std"]).round(1).to_string())
### END SOLUTION

# %% [markdown]
# What does a larger $a$ buy, and what does it cost? Could you use this table to choose $a$ for a real noisy dataset?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The weight $q_k^a$ predicts that both kinds of label are repeated less as $a$ grows. The fall for wrong labels is the
# gain, and the fall for right ones is the price: some of the labels that the network doubts are true. Test accuracy
# shows the balance, but trust only gaps that are large beside the spread over seeds. A class that is ignored
# altogether would show as a drop of about a tenth in `train_fit_correct`.
#
# None of the three columns exists for real data, since each needs the true labels. Choose $a$ by
# `noisy_validation_accuracy`; the chapter on early stopping explains why that can work.
# <!-- END SOLUTION -->
