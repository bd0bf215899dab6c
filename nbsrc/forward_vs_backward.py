# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Forward or backward?
#
# **If you know exactly how the labels were corrupted, how should you correct the loss?** There are two classic
# answers. The *forward* correction adds the same noise to the network's forecast. The *backward* correction takes
# the noise out of the loss.
#
# Appendix A of Toner's thesis proves that the backward correction has much the stronger guarantee, and then reports
# that the forward one trains better networks. This page checks both halves, looks for the reason, and tries the two
# rescues that the thesis proposes as future work.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # under thesis, keeps only this dataset's columns
model: str = None  # mlp, cnn or resnet18
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
lr: float = None  # the learning rate of every loss
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # noise rates; T is singular if asymmetric at 0.5

# %% tags=["hide-input"]
import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from matplotlib.ticker import MaxNLocator

import noisebound as nb
from noisebound import report

settings = nb.experiments.settings(globals())
report.use_style()
report.settings(settings.summary())

# %% [markdown]
# ## The answer in one figure
#
# We train one network with plain cross-entropy (CE), its forward correction (FCE) and its backward correction (BCE).
# The B is for *backward*, not *binary*. Our BCE is the thesis's BCE\*, which has a small safeguard that is explained
# below. Both corrections are given the true noise, and runs with the same seed share their split, their wrong labels
# and their initial weights.
#
# *Symmetric* noise moves a label to any other class, and *asymmetric* noise moves some classes to a look-alike (for
# digits, 2↔7, 3→8 and 5→6). The rate is the chance that a label of an affected class changes.

# %%
compared = ["ce", "fce", "bce"]
laptop_columns = [
    *nb.experiments.grid(settings.base, noise="symmetric", rate=[0.4, 0.6, 0.8]),
    settings.base.but(noise="asymmetric", rate=0.4),
]

# %% tags=["hide-input"]
# The thesis's own columns and protocol (Table A.1, A.3), and the runs of this page.
grid = nb.experiments.grid
protocol = settings.base.but(validation=0, epochs=80, milestones=())
thesis_columns = [
    *grid(protocol, dataset="mnist", rate=[0.6, 0.8], epochs=50),
    *grid(protocol, dataset="fashion", rate=[0.6, 0.8]),
    *grid(protocol, dataset="cifar10", noise="asymmetric", rate=[0.2, 0.4]),
    *grid(protocol, dataset="cifar100", rate=[0.2, 0.4]),
]
columns = settings.columns(
    settings.choose(laptop=laptop_columns, thesis=thesis_columns)
)
focus = columns[0]  # the column that the smaller experiments use
lopsided = [column for column in columns if column.noise == "asymmetric"][-1:]


class LiteralCE(nb.losses.Loss):
    """Cross-entropy as it is written on paper: form q, then take its logarithm."""

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        q = log_q.exp()
        return -q.log()


def halfway(transition: np.ndarray) -> nb.losses.Loss:
    return nb.theory.InterpolatedCorrection(nb.losses.make("ce"), transition, 0.5)


variants = {
    "ε = 0, from q": focus.but(loss=LiteralCE, loss_options={"correction": "backward"}),
    "ε = 0, from log q": focus.but(loss="bce", loss_options={"epsilon": 0}),
    "ε = 0.0001 (BCE)": focus.but(loss="bce"),
    "α = 0.5": focus.but(loss=halfway),
    "α = 0 (FCE)": focus.but(loss="fce"),
}
variant_runs = {name: settings.grid(run) for name, run in variants.items()}
table_runs = settings.grid(columns, loss=compared)

corrections = ["fce", "bce"]
guesses = settings.choose(laptop=[0.2, 0.4, 0.6, 0.8], smoke=[0.2, 0.6])
guesses = [None, *(rate for rate in guesses if rate != focus.rate)]
rate_runs = settings.grid(focus, loss=corrections, assumed_rate=guesses)
shape_runs = settings.grid(
    lopsided, loss=corrections, assumed_noise=[None, "symmetric"]
)
rescue_runs = settings.grid(
    columns, loss=["bce", "bce+b", "fce", "fce+b"], validation=0.15
)

other_runs = [run for runs in variant_runs.values() for run in runs]
count = settings.check(table_runs, other_runs + rate_runs + shape_runs + rescue_runs)
report.say(
    f"This page needs {count} runs. Those already in the result store are not trained again."
)

# %%
curves = settings.run(table_runs)  # one row a run and epoch


# %% tags=["hide-input"]
def scored(frame: pd.DataFrame) -> pd.DataFrame:
    """Add `accuracy`, which is top-5 for CIFAR-100, as in Table A.1."""
    top1 = frame["dataset"] != "cifar100"
    return frame.assign(accuracy=frame["test_accuracy"].where(top1, frame["test_top5"]))


def outcomes(frame: pd.DataFrame) -> pd.DataFrame:
    """One row a run."""
    return report.with_setting(nb.experiments.outcomes(scored(frame), "accuracy"))


def provenance(frame: pd.DataFrame) -> str:
    top5 = (frame["dataset"] == "cifar100").any()
    return report.provenance(frame) + (" CIFAR-100 is scored top-5." if top5 else "")


def look(loss: str) -> dict:
    style = {"ce": ":", "fce": "-", "bce": "--"}[loss]
    return {"color": report.colour(loss), "linestyle": style}


def lead(wide: pd.DataFrame, first: str, second: str) -> report.Estimate:
    """First minus second, averaged over the columns within each seed."""
    difference = wide[first] - wide[second]
    return report.estimate(difference.groupby("seed").mean(skipna=False))


band = {"errorbar": ("pi", 100), "legend": False}
focus_name = report.setting(focus.noise, focus.rate)
results = outcomes(curves)
last = results.pivot(index=["setting", "seed"], columns="loss", values="last")

panels = report.with_setting(scored(curves)).groupby("setting", sort=False)
down = (len(panels) + 1) // 2
fig = plt.figure(figsize=(7.5, 0.5 + 2.3 * down))
for place, (setting, runs) in enumerate(panels, start=1):
    ax = fig.add_subplot(down, min(2, len(panels)), place)
    for loss, line in runs.groupby("loss", sort=False):
        style = look(loss) | band | {"label": report.label(loss)}
        sns.lineplot(line, x="epoch", y="accuracy", ax=ax, **style)
    ax.set(title=setting, ylabel="clean test accuracy (%)" if place % 2 else "")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
report.share_y(fig.axes)
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
report.figure(
    fig,
    f"""No correction, the forward one and the backward one during training (as in thesis Figure A.1). Lines are
    means and bands the range over seeds. {provenance(curves)}""",
    alt="Clean test accuracy by epoch for CE, FCE and BCE, with a panel for each kind and rate of noise.",
    name="fig-corrections-training",
)

# %% tags=["remove-input"]
report.say(f"""
    At the last epoch, averaged over the panels and paired by seed, FCE minus BCE is {lead(last, "fce", "bce")}
    points of accuracy, and BCE minus CE is {lead(last, "bce", "ce")}.
""")

# %% [markdown]
# ## Two ways to undo noise
#
# Write a loss as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the label is $k$. Let $T_{ij}$
# be the chance that class $j$ is labelled $i$. If true classes follow $p$, the labels that we see follow $Tp$. The
# two corrections (§3.3.2) are
#
# $$
# L_F(q) = L(Tq), \qquad L_B(q) = T^{-\top} L(q).
# $$
#
# Chapter 3 prints the second with $T^{-1}$; the transpose, which chapter 2 and the appendix have, matters whenever
# $T$ is not symmetric. The expected price, or *risk*, on noisy labels shows how the two differ:
#
# $$
# Tp \cdot L_F(q) = Tp \cdot L(Tq), \qquad Tp \cdot L_B(q) = p \cdot L(q).
# $$
#
# Forward moves the forecast into the noisy world and compares there. Backward brings the label back to the clean
# world, and its noisy risk *is* the clean risk. No other loss does that for every $p$ and $q$ (Lemma A.1.1).

# %%
ce = nb.losses.make("ce")
T = np.array([[1, 0.2], [0, 0.8]])  # a fifth of class 1 is labelled 0
forward, backward = nb.losses.Forward(ce, T), nb.losses.Backward(ce, T)
L = nb.losses.loss_vector

p, q = np.array([0.2, 0.8]), np.array([0.6, 0.4])
print(f"clean risk           {p @ L(ce, q):.4f}")
print(f"noisy risk, backward {T @ p @ L(backward, q):.4f}")
print(f"noisy risk, forward  {T @ p @ L(forward, q):.4f}")

# %% [markdown]
# ## A weak promise and a strong one
#
# A correction has the **weak corrective property** if the best of *all* models on noisy labels is also the best on
# clean ones. It has the **strong corrective property** if that remains true within *any* family of models, even one
# that cannot express the truth. Backward has both, since the two risks are the same function. Forward has the weak
# one when $L$ is *strictly proper*, meaning that the truth is the only cheapest forecast: then $Tq = Tp$ is best,
# and so $q = p$ if $T$ is invertible.
#
# Example A.1.1 tests the strong property on two equally likely inputs. The family has one parameter $t$: it gives
# class 0 the chance $t$ at the first input and $1 - t$ at the second. The thesis takes the true chances to be 0.2
# and 0.8, but $t = 0.2$ then fits the truth exactly and the weak property settles the matter. To make its point, the
# example needs a truth outside the family, so we also try 0.2 and 0.4.

# %%
t = np.linspace(0.001, 0.999, 999)
family = np.array([[t, 1 - t], [1 - t, t]]).transpose(2, 0, 1)  # model, input, class


def risks(first: float, second: float) -> pd.DataFrame:
    """The risk of every model, given the true chance of class 0 at each input."""
    p = np.array([[first, 1 - first], [second, 1 - second]])
    cases = {"ce": (ce, p), "fce": (forward, p @ T.T), "bce": (backward, p @ T.T)}
    return pd.DataFrame(
        {k: (y * L(loss, family)).sum(2).mean(1) for k, (loss, y) in cases.items()}, t
    )


printed, repaired = risks(0.2, 0.8), risks(0.2, 0.4)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True)
names = {"ce": "CE, clean labels", "bce": "BCE, noisy", "fce": "FCE, noisy"}
titles = ["As printed: 0.2 and 0.8", "Repaired: 0.2 and 0.4"]
for ax, risk, title in zip(axes, (printed, repaired), titles, strict=True):
    best = risk.idxmin()
    near = (risk - risk.min())[abs(t - best["ce"]) < 0.0405]
    for loss, label in names.items():
        wide = {"linewidth": 5, "alpha": 0.35, "linestyle": "-"} if loss == "ce" else {}
        ax.plot(1000 * near[loss], label=label, **look(loss) | wide)
        ax.plot(best[loss], 0, "o", color=report.colour(loss))
    ax.set(title=title, xlabel="model t")
axes[0].set_ylabel("risk above its minimum (× 0.001)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
as_printed, as_repaired = printed.idxmin(), repaired.idxmin()
report.figure(
    fig,
    f"""Thesis Example A.1.1, computed; dots mark the minima. As printed, the clean risk is lowest at
    {as_printed["ce"]:.3f} and the forward risk at {as_printed["fce"]:.3f}. Repaired, they part:
    {as_repaired["ce"]:.3f} against {as_repaired["fce"]:.3f}. The backward risk lies on the clean one in both.""",
    alt="Three risk curves in each of two panels. Only in the repaired example is the forward minimum displaced.",
    name="fig-strong-property",
)

# %% [markdown]
# So the thesis's conclusion stands: the forward correction can prefer a different model from the one that clean
# labels would choose. (The printed example finds 0.5 for the clean minimum because its clean risk omits the weights
# 0.2 and 0.8.)
#
# ## Everything in between
#
# The weak property is easy to come by. Undo a share $\alpha$ of the noise backward and the rest forward (A.1.2.1):
#
# $$
# L_\alpha(q) = (T^{-\alpha})^\top L(T^{1-\alpha} q), \qquad
# Tp \cdot L_\alpha(q) = T^{1-\alpha} p \cdot L(T^{1-\alpha} q).
# $$
#
# This is forward at $\alpha = 0$ and backward at $\alpha = 1$. The thesis offers it for any loss, but it has two
# conditions when $\alpha < 1$. First, $L$ must be strictly proper, as CE is and generalised cross-entropy (GCE) is
# not. Below, a loss has the weak property if its best forecast on noisy labels matches the one on clean labels.

# %%
bases = {"CE": ce, "GCE": nb.losses.make("gce", a=0.7)}
p = np.array([0.4, 0.6])

forecasts = pd.DataFrame()
for name, base in bases.items():
    forecasts.loc[name, "clean labels"] = nb.losses.minimiser(base, p)[0]
    for alpha in (0, 0.25, 0.5, 0.75, 1):
        loss = nb.theory.InterpolatedCorrection(base, T, alpha)
        forecasts.loc[name, f"α = {alpha}"] = nb.losses.minimiser(loss, T @ p)[0]

# %% tags=["remove-input"]
caption = rf"""The best forecast for class 0 when its true chance is {p[0]}: with the base loss on clean labels, and
with $L_\alpha$ on noisy ones. Computed."""
report.table(forecasts.rename_axis("base loss"), caption, "tab-interpolated")

# %% [markdown]
# Second, $T^{1-\alpha}$ must itself be a transition matrix, or $T^{1-\alpha}q$ may hold a negative probability. Not
# every noise can be done by halves. Noise that moves each label one step round a circle cannot, as two half-steps
# would sometimes add up to two steps.

# %%
try:
    nb.theory.InterpolatedCorrection(ce, nb.noise.transition("circular", 0.3, 3), 0.5)
except nb.InputError as refusal:
    print(textwrap.fill(str(refusal)))

# %% [markdown]
# Could the two ends of the family be the same loss? Lemma A.1.4 says that only a constant loss allows it, if $T$ has
# a unique stationary distribution. Its proof lets $T^n$ converge, so $T$ must also be aperiodic. Noise that always
# swaps two classes has one stationary distribution, yet the corrections agree:

# %%
swap = [[0, 1], [1, 0]]
print("forward ", L(nb.losses.Forward(ce, swap), [0.3, 0.7]).round(4))
print("backward", L(nb.losses.Backward(ce, swap), [0.3, 0.7]).round(4))

# %% [markdown]
# ## Bias against variance
#
# Training follows gradients. For a sample labelled $k$, all three losses have the gradient $q - y$ with respect to
# the logits, and differ only in the target $y$:
#
# $$
# y^\text{CE} = e_k, \qquad y^\text{FCE}_j = \frac{T_{kj}\, q_j}{(Tq)_k}, \qquad y^\text{BCE} = T^{-1} e_k,
# $$
#
# where $e_k$ is the one-hot label. FCE's target is Bayes' rule for the true class, with the network's own forecast
# as the prior. It is always a distribution, but it leans towards what the network already believes, so its gradient
# is *biased* (Lemma A.1.5). BCE's target averages to the true one-hot label, so its gradient is unbiased. To manage
# that, it must overshoot:

# %%
for rate in (0.4, 0.8):
    target = np.linalg.inv(nb.noise.transition("symmetric", rate, 10))[:, 0]
    print(f"rate {rate}: {target[0]:.2f} on the label, {target[1]:.2f} on the others")

# %% [markdown]
# To measure both effects, we freeze a partly trained network, take one batch that it has not seen, and redraw the
# batch's wrong labels several times. With $g$ the gradient of all the weights, and $g_0$ that of CE on clean labels,
# the *bias* is $\lVert \mathbb{E}g - g_0 \rVert$ and the *spread* is the root mean square of
# $\lVert g - \mathbb{E}g \rVert$, both in units of $\lVert g_0 \rVert$. Adam takes little notice of a gradient's
# length, so we also measure the *angle* between a single $g$ and $g_0$. The mean $\mathbb{E}g$ is exact, because a
# loss accepts the label's distribution as a soft target. BCE has no safeguard in this experiment.


# %% tags=["hide-input"]
def frozen_network(seed: int) -> tuple[list, torch.Tensor, np.ndarray]:
    """An MLP's weights after 20 SGD steps on clean labels; its logits and the true labels of 300 unseen samples."""
    split = nb.experiments.split_of(focus.but(seed=seed))
    seen, unseen, data = split.train[:3000], split.test[:300], split.dataset
    inputs = torch.from_numpy(data.inputs[np.r_[seen, unseen]]).float()
    inputs = (inputs - inputs.mean()) / inputs.std()
    torch.manual_seed(seed)
    network = nb.models.make("mlp", inputs.shape[1:], len(data.classes))
    weights, labels = list(network.parameters()), torch.tensor(data.labels[seen])
    for batch in torch.randint(len(seen), (20, 300)):
        steps = torch.autograd.grad(ce(network(inputs[batch]), labels[batch]), weights)
        for weight, step in zip(weights, steps, strict=True):
            weight.data -= 0.1 * step
    return weights, network(inputs[len(seen) :]), data.labels[unseen]


networks = {seed: frozen_network(seed) for seed in settings.seeds}


# %%
def measure(loss: nb.losses.Loss, T: np.ndarray, seed: int, draws: int = 4) -> dict:
    weights, logits, clean = networks[seed]

    def gradient(loss: nb.losses.Loss, labels: np.ndarray) -> torch.Tensor:
        value = loss(logits, torch.tensor(labels))
        parts = torch.autograd.grad(value, weights, retain_graph=True)
        return torch.cat([part.flatten() for part in parts])

    g0, mean = gradient(ce, clean), gradient(loss, T.T[clean])
    noisy = nb.noise.corrupt(np.tile(clean, (draws, 1)), T, seed)
    g = torch.stack([gradient(loss, labels) for labels in noisy])
    return {
        "bias": float((mean - g0).norm() / g0.norm()),
        "spread": float((g - mean).norm() / draws**0.5 / g0.norm()),
        "angle": float((g @ g0 / g.norm(dim=1) / g0.norm()).acos().rad2deg().mean()),
    }


# %% tags=["hide-input"]
classes, rows = networks[settings.seeds[0]][1].shape[1], []
for rate in (0.2, 0.4, 0.6, 0.8):
    symmetric = nb.noise.transition("symmetric", rate, classes)
    built = [ce, nb.losses.Forward(ce, symmetric), nb.losses.Backward(ce, symmetric)]
    rows += [
        {"loss": name, "rate": rate, "seed": seed, **measure(loss, symmetric, seed)}
        for name, loss in zip(compared, built, strict=True)
        for seed in settings.seeds
    ]
moments = pd.DataFrame(rows)

fig, axes = plt.subplots(1, 3, figsize=(8, 3.2))
units = {"bias": "clean gradients", "spread": "clean gradients", "angle": "degrees"}
for ax, (value, unit) in zip(axes, units.items(), strict=True):
    for loss, line in moments.groupby("loss", sort=False):
        style = look(loss) | band | {"label": report.label(loss), "marker": "o"}
        sns.lineplot(line, x="rate", y=value, ax=ax, **style)
    ax.set(title=value.capitalize(), xlabel="symmetric noise rate", ylabel=unit)
    ax.set_xticks(moments["rate"].unique())
axes[1].set(yscale="log", ylabel="clean gradients (log scale)")
axes[1].yaxis.set_major_formatter("{x:g}")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
frozen = (
    f"Ours: {report.label(focus.dataset)}, an MLP after 20 SGD steps on clean labels"
)
report.figure(
    fig,
    f"""The gradient of one batch under redrawn labels (thesis A.1.2.2, which has no figure). Lower is better in each
    panel, and bands are the range over seeds. {frozen}.""",
    alt="Bias, spread and angle of the gradient against the noise rate, for CE, FCE and BCE. BCE's bias is zero.",
    name="fig-gradient-bias",
)

# %% tags=["remove-input"]
typical = moments.query("rate == 0.4").groupby("loss").mean()
fce, bce = typical.loc["fce"], typical.loc["bce"]
report.say(f"""
    At a rate of 0.4, FCE has a bias of {fce["bias"]:.2f} and a spread of {fce["spread"]:.2f}; BCE has a bias of
    {bce["bias"]:.2f} and a spread of {bce["spread"]:.2f}. One batch points {fce["angle"]:.0f}° away from the clean
    gradient under FCE and {bce["angle"]:.0f}° under BCE. Spread averages out over fresh labels, but a training set
    draws its labels only once, so every epoch repeats the same error.
""")

# %% [markdown]
# ## A loss with no bottom
#
# The negative entries of $T^{-1}$ do more than add variance. BCE charges $-\log q_j$ with a *negative* weight for
# the classes that the label does not name, so pushing such a $q_j$ towards zero earns a reward without limit. Over
# all the labels that a sample might have had, penalties cancel those rewards. But a training sample has only one
# label, and a flexible network can collect the reward.
#
# The thesis reports that the loss turns to NaN after about eight epochs, and prevents it by using
# $-\log(q_j + \varepsilon)$ with $\varepsilon = 0.0001$, at the cost of some bias. We remove that safeguard with
# `loss_options={"epsilon": 0}`. The library works from log-probabilities, which do not underflow, so we also try
# the formula as it is written: form $q$, then take its logarithm. For comparison there is $L_\alpha$ at
# $\alpha = 0.5$, with no $\varepsilon$ at all; under symmetric noise it needs none, as $T^{1/2}q$ cannot reach zero.

# %% tags=["hide-input"]
trials = {name: settings.run(runs) for name, runs in variant_runs.items()}
styles = [
    {"color": "black", "linestyle": "-", "linewidth": 1, "zorder": 3},
    {"color": "#D55E00", "linestyle": "-."},
    look("bce"),
    {"color": "#009E73", "linestyle": ":"},
    look("fce"),
]
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.8))
for (name, runs), style in zip(trials.items(), styles, strict=True):
    finite = scored(runs).dropna(subset="train_loss")
    sns.lineplot(finite, x="epoch", y="train_loss", ax=left, **style | band)
    sns.lineplot(finite, x="epoch", y="accuracy", ax=right, **style | band)
    ends = finite[finite["diverged"]].groupby("seed").tail(1)
    for ax, value in ((left, "train_loss"), (right, "accuracy")):
        ax.plot(ends["epoch"], ends[value], "x", color=style["color"], zorder=4)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    left.plot([], [], label=name, **style)
left.set(yscale="symlog", ylabel="training loss (log scale beyond ±2)")
left.set_ylim(top=10)
left.yaxis.set_major_formatter("{x:g}")
right.set(ylabel="clean test accuracy (%)")
fig.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=5)
report.figure(
    fig,
    f"""The backward correction without and with its safeguard (thesis A.3), noise: {focus_name}. Lines are means,
    bands the range over seeds, and a cross is a run's last epoch before a NaN.
    {provenance(pd.concat(trials.values()))}""",
    alt="Training loss and clean test accuracy by epoch for three forms of BCE, the halfway correction and FCE.",
    name="fig-backward-instability",
)

# %% tags=["hide-input"]
endings = pd.concat(
    outcomes(runs).assign(
        correction=name,
        lowest=runs.groupby("seed", sort=False)["train_loss"].min().to_numpy(),
    )
    for name, runs in trials.items()
)
stability = pd.DataFrame(
    {
        "lowest training loss, mean": endings.groupby("correction")["lowest"].mean(),
        "last accuracy (%)": report.summary(endings, "correction", "setting").iloc[
            :, 0
        ],
    }
).loc[list(trials)]
caption = f"How those runs end. Accuracy is mean ± sd. {provenance(endings)}"
report.table(stability, caption, "tab-backward-instability", digits=1)

# %% [markdown]
# There are two separate failures to look for. A NaN is a matter of arithmetic: $q_j$ rounds to zero. A training loss
# far below zero is overfitting, and neither careful arithmetic nor $\varepsilon$ removes its cause; $\varepsilon$
# only limits how far the loss can fall.
#
# ## The result beside the published one
#
# The thesis gives the learning rate, batch size and epochs, but not the network or the optimiser. Under the `thesis`
# profile we assume Adam and a ResNet-18 with a 3×3 stem and no max-pool, crop and flip only the photos, and hold out
# no validation set for this table. Under any other profile, compare the pattern and not the level.

# %% tags=["hide-input"]
published = report.with_setting(report.published("A.1"), dataset=True)
noted = published["note"].notna()
published.loc[published["metric"] == "top5", "setting"] += ", top-5"
published.loc[noted, "setting"] += " †"
notes = " ".join(f"† In the source, {n}." for n in published["note"].dropna().unique())
theirs = published.pivot(index="setting", columns="loss", values="mean")
report.show(
    report.table(
        report.summary(results, rows="setting", columns="loss"),
        f"""Clean test accuracy (%) at the last epoch, mean ± sd, with the highest mean of each row in bold (as in
        thesis Table A.1). {provenance(results)}""",
        "tab-corrections-results",
        best="row",
    ),
    report.table(
        report.published_summary(published, "setting", "loss"),
        f"""**Published**: thesis Table A.1, clean test accuracy (%) after 80 epochs (MNIST 50), with no network or
        spread stated. {notes} We follow the header.""",
        "tab-corrections-published",
        best="row",
    ),
)


# %% tags=["remove-input"]
def in_order(means: pd.DataFrame) -> str:
    ordered = (means["fce"] > means["bce"]) & (means["bce"] > means["ce"])
    return f"{ordered.sum()} of {len(means)}"


report.say(f"""
    The order is FCE, then BCE, then CE in {in_order(theirs)} published rows, and in
    {in_order(last.groupby("setting").mean())} of ours, going by the means.
""")

# %% [markdown]
# ## When the matrix is a guess
#
# In practice $T$ is estimated. Given a wrong $\hat T$, both corrections aim at $\hat T^{-1} T p$ in place of $p$, as
# long as that is a distribution. Under symmetric noise a wrong *rate* only flattens or sharpens $p$, and the most
# likely class stays the same. What changes is how hard the network is pushed, and so how it overfits. Here the
# labels stay as they are while the assumed rate varies. Assuming no noise at all gives plain CE.

# %% tags=["hide-input"]
guessed = outcomes(settings.run(rate_runs))
guessed["assumed"] = guessed["assumed_rate"].astype(float).fillna(focus.rate)
plain = results.query("loss == 'ce' and setting == @guessed.setting.iloc[0]")
fig, ax = plt.subplots(figsize=(6.5, 3.4))
for loss, runs in guessed.groupby("loss", sort=False):
    line = pd.concat([plain.assign(assumed=0.0), runs], ignore_index=True)
    style = look(loss) | band | {"label": report.label(loss), "marker": "o"}
    sns.lineplot(line, x="assumed", y="last", ax=ax, **style)
ax.axvline(focus.rate, color="black", linestyle=":", label="true rate")
ax.set(xlabel="assumed noise rate", ylabel="clean test accuracy (%)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
means = guessed.groupby(["loss", "assumed"])["last"].mean().fillna(0)
report.figure(
    fig,
    f"""Accuracy at the last epoch against the rate given to the correction, noise: {focus_name}. Of the rates tried,
    FCE's mean is highest at {means["fce"].idxmax():g} and BCE's at {means["bce"].idxmax():g}. Bands are the range
    over seeds. {provenance(guessed)}""",
    alt="Clean test accuracy of FCE and BCE against the assumed noise rate, with a vertical line at the true rate.",
    name="fig-misjudged-rate",
)

# %% tags=["remove-input"]
by_guess = guessed.pivot(index="seed", columns=["loss", "assumed"], values="last")
changes = [
    f"- {report.label(loss)} told {rate:g}: {report.estimate(by_guess[loss, rate] - by_guess[loss, focus.rate])}"
    for loss, rate in sorted(by_guess.columns, key=lambda pair: pair[1])
    if rate != focus.rate and abs(rate - focus.rate) < 0.21
]
report.say(
    "Against the true rate, the nearest wrong guesses change accuracy by these points, paired by seed:\n\n"
    + "\n".join(changes)
)

# %% [markdown]
# The true rate need not be the best one to assume. A correction that expects more noise is readier to put a
# surprising label down to chance, which can protect the network from memorising it. The price is in the
# probabilities: where classes overlap, it aims at a forecast that is sharper than the truth.
#
# A wrong *shape* is a different mistake. Next the noise is asymmetric, and the correction knows what share of the
# labels is wrong but assumes that the mistakes are spread evenly.

# %% tags=["hide-input"]
if shape_runs:
    shaped = outcomes(settings.run(shape_runs))
    shaped["assumed"] = np.where(
        shaped["assumed_noise"].isna(), "the true T", "a symmetric T"
    )
    caption = f"""Clean test accuracy (%) at the last epoch, mean ± sd, by the matrix that the correction is given.
    Noise: {shaped["setting"].iloc[0]}. {provenance(shaped)}"""
    cells = report.summary(shaped, "loss", "assumed")
    report.show(report.table(cells, caption, "tab-misjudged-shape"))
else:
    report.show(report.say("Not run: no column of this slice has asymmetric noise."))

# %% [markdown]
# ## Can the backward correction be rescued?
#
# If BCE's trouble is overfitting, the thesis's own remedies should help, and §8.5.1 hopes that they will.
#
# - **Noisy Early Stopping (NES)** keeps the epoch with the best accuracy on a validation set whose labels are as
#   noisy as the training set's, and gives up after ten epochs without a new best.
# - **A bound (+B)** trains the batch's loss towards a floor $B$, as in [Risk bounding](risk_bounding.ipynb). The
#   thesis defines none for a backward correction, so we take the lowest risk of a model that has not seen the
#   labels: the mean over classes $j$ of $\min_q T_{:j} \cdot L_B(q)$. That is the lowest *clean* risk, about zero.
#   In short, BCE+B may not profit from going negative.
#
# FCE gets the same help. Its bound is CE's noise-bound, which is exact for symmetric noise and too high for any
# other, so under asymmetric noise it can hold FCE back.

# %%
rescue = outcomes(settings.run(rescue_runs))

# %% tags=["hide-input"]
stopped = rescue.query("loss in @corrections")
treated = pd.concat(
    [
        rescue.assign(method=rescue["loss"].map(report.label), accuracy=rescue["last"]),
        stopped.assign(
            method=stopped["loss"].map(report.label) + ", NES", accuracy=stopped["nes"]
        ),
    ]
)
order = ["BCE", "BCE+B", "BCE, NES", "FCE", "FCE+B", "FCE, NES"]
helped = treated.pivot(index=["setting", "seed"], columns="method", values="accuracy")
report.table(
    report.summary(treated, "method", "setting", "accuracy").loc[order],
    f"""Clean test accuracy (%), mean ± sd, where NES stops or else at the last epoch. The highest mean of each column
    is in bold. {provenance(rescue)}""",
    "tab-backward-rescue",
    best="column",
)

# %% tags=["remove-input"]
contrasts = {
    "What NES adds to BCE": ("BCE, NES", "BCE"),
    "What the bound adds to BCE": ("BCE+B", "BCE"),
    "FCE's lead when both use NES": ("FCE, NES", "BCE, NES"),
    "FCE's lead when both are bounded": ("FCE+B", "BCE+B"),
}
lines = []
for text, (first, second) in contrasts.items():
    each = (helped[first] - helped[second]).groupby("setting").mean()
    span = f"{each.min():+.1f} to {each.max():+.1f}".replace("-", "−")
    span = f"; single columns run from {span}" if each.count() > 1 else ""
    lines.append(f"- {text}: {lead(helped, first, second)}{span}.")
report.say(
    "In points, averaged over the columns and paired by seed:\n\n" + "\n".join(lines)
)

# %% [markdown]
# ## Scoring without clean labels
#
# Section 8.5.1 suggests another use, in which nothing can overfit: *scoring* a finished model on noisy
# labels. Correct "1 if right, 0 if wrong" backward, and a prediction $j$ with the noisy label $k$ scores
# $(T^{-1})_{jk}$. The mean score is an unbiased estimate of clean accuracy. We try it on one frozen network from the
# gradient experiment, with 1,000 redraws of its batch's labels at 40% noise.

# %%
_, logits, clean = networks[settings.seeds[0]]
predicted = logits.argmax(1).numpy()
symmetric = nb.noise.transition("symmetric", 0.4, classes)
noisy = nb.noise.corrupt(np.tile(clean, (1000, 1)), symmetric, seed=0)

raw = (predicted == noisy).mean(1)
corrected = np.linalg.inv(symmetric)[predicted, noisy].mean(1)
print(f"clean accuracy     {(predicted == clean).mean():.1%}")
print(f"noisy accuracy     {raw.mean():.1%} ± {raw.std():.1%}")
print(f"backward-corrected {corrected.mean():.1%} ± {corrected.std():.1%}")

# %% [markdown]
# ## Verdicts
#
# Differences in accuracy are in points, averaged over the kinds and rates of noise and paired by seed, with a 95%
# t-interval. A rule whose threshold lies inside the interval is inconclusive.

# %% tags=["hide-input"]
gap = max(abs(risk["bce"] - risk["ce"]).max() for risk in (printed, repaired))
drift = forecasts.sub(forecasts["clean labels"], axis=0).abs().max(axis=1)
by_loss = moments.pivot(index=["rate", "seed"], columns="loss")
bias, spread = by_loss["bias"], lead(by_loss["spread"], "bce", "fce")
literal, from_logs = (trials[name].groupby("seed").tail(1) for name in list(trials)[:2])
failed = literal.loc[literal["diverged"], "epoch"]
when = f" (in epochs {', '.join(map(str, failed))})" if len(failed) else ""

found = [
    report.Verdict(
        "The backward correction's noisy risk is the clean risk.",
        "Lemma A.1.1",
        "they differ by less than $10^{-9}$ for every model of both examples.",
        f"the largest difference is {gap:.0e}.",
        gap < 1e-9,
    ),
    report.Verdict(
        "The forward correction lacks the strong corrective property.",
        "A.1.1",
        "its minimiser differs from the clean one in some family of models.",
        f"""{as_repaired["fce"]:.3f} against {as_repaired["ce"]:.3f} in the repaired example. In the printed one they
        are {as_printed["fce"]:.3f} and {as_printed["ce"]:.3f}.""",
        as_repaired["fce"] != as_repaired["ce"],
    ),
    report.Verdict(
        r"$L_\alpha$ has the weak corrective property whatever the base loss.",
        "A.1.2.1",
        r"no $\alpha$ moves the best forecast by 0.001, for CE or for GCE.",
        f"it moves by up to {drift['CE']:.3f} for CE and {drift['GCE']:.3f} for GCE, which is not proper.",
        drift.max() < 0.001,
    ),
    report.Verdict(
        "Forward gradients are biased and backward ones are not.",
        "Lemma A.1.5",
        "at every rate and seed, FCE's bias is above 0.01 and BCE's is below 0.001.",
        f"FCE's is at least {bias['fce'].min():.2f} and BCE's at most {bias['bce'].max():.4f}.",
        bias["fce"].min() > 0.01 and bias["bce"].max() < 0.001,
    ),
    report.Verdict(
        "The backward correction has the larger gradients.",
        "§2.4.1",
        "averaged over the rates, BCE's spread minus FCE's is above zero.",
        f"{spread} clean gradients.",
        spread.above(0),
    ),
    report.Verdict(
        "Without its safeguard, the backward correction ends in NaN.",
        "A.3",
        f"every run that takes the logarithm of $q$ diverges, noise: {focus_name}.",
        f"""{len(failed)} of {len(literal)} did{when}. Working from log-probabilities, {from_logs["diverged"].sum()}
        of {len(from_logs)} did.""",
        len(failed) == len(literal),
    ),
]
for claim, source, wide, first, second in (
    ("FCE is more robust than BCE.", "A.3", last, "fce", "bce"),
    ("BCE is more robust than no correction.", "Figure A.1", last, "bce", "ce"),
    ("NES improves BCE.", "a hope of §8.5.1", helped, "BCE, NES", "BCE"),
    ("A bound improves BCE.", "a hope of §8.5.1", helped, "BCE+B", "BCE"),
):
    edge = lead(wide, first, second)
    pair = f"{report.label(first)} minus {report.label(second)}"
    rule = f"{pair.replace(', NES', ' with NES')} is above zero."
    found.append(report.Verdict(claim, source, rule, f"{edge}.", edge.above(0)))

for remedy, suffix in (("NES", ", NES"), ("a bound", "+B")):
    edge = lead(helped, f"FCE{suffix}", f"BCE{suffix}")
    claim = f"With {remedy}, the backward correction catches up with the forward one."
    rule = "when both have that help, FCE minus BCE is below 1 point."
    source = "our reading of §8.5.1"
    found.append(report.Verdict(claim, source, rule, f"{edge}.", edge.below(1)))
report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - The backward correction reproduces the clean risk, and so the clean gradient, on average over the labels. The
#   forward correction promises only the same best forecast, and only for a strictly proper loss.
# - A training set is one draw of the labels, not their average. The backward correction pays for its lack of bias
#   with variance, and with a loss that a flexible network can drive below zero.
# - If you train with it, avoiding NaN is not enough: guard against overfitting too. A training loss that stays
#   negative is a free warning, since the clean cross-entropy that it estimates cannot be negative.
# - A guarantee about the expected loss says little about which loss will train the better network. It is most useful
#   where nothing is fitted to the labels, as in scoring a model on a noisy test set.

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
# ### 1. Two targets by hand
#
# There are two classes. A fifth of class 1 is labelled 0, and class 0 is never mislabelled. The network is undecided
# about some input, $q = (0.5, 0.5)$, whose true class is 1.
#
# 1. For each label that the input might get, find the targets $y^\text{BCE} = T^{-1} e_k$ and
#    $y^\text{FCE}_j = T_{kj}\, q_j / (Tq)_k$.
# 2. Average each target over the labels. Which correction is unbiased?
# 3. In a training set this input has the label 1 for ever. How low can each loss go on it?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. The columns of $T$ are $(1, 0)$ and $(0.2, 0.8)$, and those of $T^{-1}$ are $(1, 0)$ and $(-0.25, 1.25)$. These
#    last are BCE's targets for the labels 0 and 1. FCE's are $(5/6, 1/6)$ and $(0, 1)$.
# 2. The labels have the chances 0.2 and 0.8. BCE's targets average to $(0, 1)$, which is the truth. FCE's average to
#    $(1/6, 5/6)$, which is drawn towards the network's own forecast.
# 3. FCE charges $-\log(0.8\, q_1)$, which is never below $-\log 0.8$. BCE charges $0.25 \log q_0 - 1.25 \log q_1$,
#    which falls without limit as $q_0 \to 0$. The overshoot that cancels the bias is also what removes the floor.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Write both corrections
#
# Each row of `q` is a forecast. Return the corrected cross-entropies $L(Tq)$ and $T^{-\top} L(q)$, with a row for each
# forecast and a column for each label. Use NumPy alone, and no safeguard.


# %%
def forward_ce(q: np.ndarray, T: np.ndarray) -> np.ndarray:
    ### BEGIN SOLUTION
    return -np.log(q @ T.T)
    ### END SOLUTION


def backward_ce(q: np.ndarray, T: np.ndarray) -> np.ndarray:
    ### BEGIN SOLUTION
    return -np.log(q) @ np.linalg.inv(T)
    ### END SOLUTION


# %% tags=["check"]
T = np.array([[0.7, 0.1, 0.0], [0.3, 0.6, 0.2], [0.0, 0.3, 0.8]])
q = np.random.default_rng(0).dirichlet(np.ones(3), size=4)
ce, L = nb.losses.make("ce"), nb.losses.loss_vector

hint = "Add the noise before the logarithm. Each noised forecast must sum to 1."
expect("forward_ce", forward_ce(q, T), L(nb.losses.Forward(ce, T), q), hint)
hint = "Averaged over a column of T, the prices must be CE's. Check the transpose."
expect("backward_ce", backward_ce(q, T), L(nb.losses.Backward(ce, T), q), hint)
print("All checks pass.")

# %% [markdown]
# Two classes are labelled so carelessly that their columns of $T$ are equal. What happens to each correction?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# With rows in place of columns, every product is transposed: $Tq$ becomes $q^\top T^\top$, and $T^{-\top} L$ becomes
# $L^\top T^{-1}$.
#
# Equal columns make $T$ singular, so the backward correction does not exist. The forward one still computes, but
# moving probability between the two classes leaves $Tq$ as it was, so nothing tells the network which is which. The
# labels hold no such information, and only one of the corrections says so.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Estimate the matrix
#
# Nobody hands you $T$. Suppose that an expert has checked a few samples, so that for those you have the true class as
# well as the given label. Estimate $T$ by counting. If a class is not among them, assume that it is never mislabelled.


# %%
def estimate_matrix(true: np.ndarray, given: np.ndarray, c: int) -> np.ndarray:
    """Entry [i, j] estimates the chance that class j is labelled i."""
    ### BEGIN SOLUTION
    counts = np.zeros((c, c))
    np.add.at(counts, (given, true), 1)
    counts += np.diag(counts.sum(axis=0) == 0)
    return counts / counts.sum(axis=0)
    ### END SOLUTION


# %% tags=["check"]
true, given = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 1, 1])
slips = {
    "The true class picks the column.": [[0.75, 0.25], [0, 1]],
    "That is the chance of a class given a label.": [[1, 0], [1 / 3, 2 / 3]],
    "A pair that occurs several times was counted once.": [[0.5, 0], [0.5, 1]],
}
got, hint = estimate_matrix(true, given, 2), "Each column must sum to 1."
expect("The estimate", got, [[0.75, 0], [0.25, 1]], hint, slips)
got, hint = estimate_matrix(true, given, 3), "Class 2 was never seen."
expect("With a third class, it", got, [[0.75, 0, 0], [0.25, 1, 0], [0, 0, 1]], hint)
print("All checks pass.")

# %% [markdown]
# The backward correction is unbiased when it is given $T$. Is it still unbiased, on average, when given your estimate?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# `np.add.at` counts repeated pairs, which `counts[given, true] += 1` does not. A single made-up count on the diagonal
# deals with an unseen class.
#
# No. Each seen column of $\hat T$ is right on average, but inversion is not linear, so $\hat T^{-1}$ is not. To first
# order an error $E$ in the matrix becomes $-T^{-1} E\, T^{-1}$ in its inverse. It is magnified twice, and most when
# heavy noise brings $T$ near to singular.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: a matrix from 200 checked labels
#
# Estimate $T$ from 20 checked samples of each digit, under 40% symmetric noise. Train `"fce"` and `"bce"` with the
# true matrix and with your estimate, which a run takes as `assumed_noise`. Use three seeds, each with an estimate of
# its own, and compare the final `test_accuracy`.

# %%
T = nb.noise.transition("symmetric", rate=0.4, num_classes=10)
checked = np.repeat(np.arange(10), 20)  # nb.noise.corrupt(checked, T, seed) labels them
task = short.but(rate=0.4, epochs=15)
### BEGIN SOLUTION
runs = []
for seed in range(3):
    guess = estimate_matrix(checked, nb.noise.corrupt(checked, T, seed), 10)
    told = [None, guess]  # None stands for the truth
    runs += nb.experiments.grid(
        task, loss=["fce", "bce"], assumed_noise=told, seed=seed
    )
final = nb.experiments.run(runs).query("epoch == 15")
final = final.assign(estimated=final["assumed_noise"].notna())
by_case = final.groupby(["loss", "estimated"])["test_accuracy"]
print(by_case.agg(["mean", "std"]).round(1))
### END SOLUTION

# %% [markdown]
# Which matters more here, the choice of correction or the quality of the matrix? How could you get a better matrix
# from the same 200 labels?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# Compare the gap between the losses with the gap between the matrices, and both with the spread over seeds. Each
# correction has its own reason to suffer. Backward magnifies the estimate's errors. Forward is misled by its zeros: a
# mistake that never turned up among 20 samples is declared impossible, so the network must explain that label by
# some other class.
#
# The estimate spends 200 labels on 90 free numbers. If you are willing to assume that the noise is symmetric, they all
# go to one number, the rate. Short of that, adding a small count to every cell removes the zeros.
# <!-- END SOLUTION -->
