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
rates: list[float] = None  # run each kind of noise at these rates
losses: list[str] = None  # train only these losses, as in [ce, ce+b]
search_bound: bool = None  # search for B*; off under thesis (2,475 runs)

# %% tags=["hide-input"]
from itertools import product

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
# ## The answer in one figure
#
# The experiment is a table with a loss in each row and a kind of noise in each column. Five losses come in
# pairs, without and with the bound (`+b`): cross-entropy (CE) and its forward-corrected (FCE), generalised (GCE),
# symmetric (SCE) and with-a-prior (CEP) relatives. Nine others serve as baselines.
# A *run* is one cell and one seed.
# Runs with the same seed share their split, their wrong labels and their initial weights, so the difference
# within a pair is due to the bound alone.

# %%
baselines = ["mse", "mae", "nce_mae", "mixup", "spherical"]
baselines += ["bootstrap", "truncated", "curriculum", "elr"]
boundable = ["fce", "gce", "sce", "ce", "cep"]
paired = [name + suffix for name in boundable for suffix in ("", "+b")]

rows = settings.losses or baselines + paired
noises = ["symmetric", "asymmetric", "classifier"]
laptop_columns = nb.experiments.grid(settings.base, noise=noises, rate=0.4)

# %% tags=["hide-input"]
# The thesis's own columns and protocol (Tables 5.2 and 5.3, C.3.1), and the runs of this page.
grid, protocol = nb.experiments.grid, settings.base.but(validation=0)
thesis_columns = [
    *grid(protocol, dataset="mnist", rate=[0.4, 0.6], epochs=100),
    *grid(protocol, dataset="fashion", rate=[0.2, 0.4], epochs=100),
    *grid(protocol, dataset=["emnist", "cifar10", "cifar100"], rate=[0.2, 0.4]),
    *grid(protocol, dataset="cifar100", noise="superclass_symmetric", rate=[0.2, 0.4]),
    *grid(protocol, dataset="emnist", noise="classifier", rate=0.6),
]
if settings.profile == "thesis" and settings.dataset in ("tiny_imagenet", "animal10n"):
    # Table C.4 is run only when one of its datasets is asked for.
    protocol = protocol.but(model="resnet34", epochs=100, batch_size=200)
    thesis_columns = grid(protocol, dataset="tiny_imagenet", rate=[0.2, 0.4])
    thesis_columns.append(protocol.but(dataset="animal10n", assumed_rate=0.11))
    rows = settings.losses or [row for row in rows if row not in ("spherical", "sce+b")]
pairs = [name for name in rows if f"{name}+b" in rows]
columns = settings.columns(
    settings.choose(laptop=laptop_columns, thesis=thesis_columns)
)
focus = max(
    columns,
    key=lambda run: (
        run.noise == "symmetric",
        run.rate == 0.4,
        run.dataset == "cifar10",
    ),
)


def cell(
    column: nb.experiments.Run, loss: str, **changes: object
) -> list[nb.experiments.Run]:
    """One loss under one noise, over the seeds."""
    if loss.startswith("fce") and column.noise != "symmetric":
        changes["assumed_noise"] = "symmetric"
    if settings.profile == "thesis":
        changes["lr"] = {"mae": 1e-3, "elr": 1e-2}.get(loss, column.lr)
    return settings.grid(column.but(loss=loss, **changes))


table_runs = [run for loss in rows for column in columns for run in cell(column, loss)]

sweep_panels = [(focus, "ce+b"), (focus, "sce+b")]
if settings.profile == "thesis" and settings.dataset is None:
    sweep_panels[0] = (focus.but(dataset="emnist"), "ce+b")
assumed_rates = settings.choose(
    laptop=[step / 10 for step in range(9)], smoke=[0.2, 0.6]
)
sweep_runs = [
    run
    for column, loss in sweep_panels
    for assumed in sorted({*assumed_rates, column.rate})
    for run in cell(
        column, loss, assumed_rate=None if assumed == column.rate else assumed
    )
    if loss in rows and column.rate
]

search_runs = []
if (
    settings.choose(laptop=True, thesis=False)
    if settings.search_bound is None
    else settings.search_bound
):
    for column in settings.choose(laptop=[focus], thesis=columns):
        steps = settings.choose(
            laptop=4, smoke=1, thesis=4 if column.noise == "symmetric" else 12
        )
        for name in settings.choose(laptop=["ce", "sce"], thesis=boundable):
            for step in range(-steps, steps + 1) if f"{name}+b" in rows else ():
                options = {"bound_offset": step / 20} if step else {}
                search_runs += cell(
                    column, f"{name}+b", loss_options=options, validation=0.15
                )

count = settings.check(table_runs, sweep_runs + search_runs)
report.say(
    f"This page needs {count} runs. Those already in the result store are not trained again."
)

# %%
curves = settings.run(table_runs)  # one row a run and epoch
results = nb.experiments.outcomes(curves)  # one row a run


# %% tags=["hide-input"]
def in_focus(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.query(
        "dataset == @focus.dataset and noise == @focus.noise and rate == @focus.rate"
    )


results = report.with_setting(results)
focus_name = report.setting(focus.noise, focus.rate)
plotted = (
    [name for name in ("ce", "gce", "sce", "fce") if name in pairs] or pairs or rows[:1]
)
fig, axes = plt.subplots(2, len(plotted), figsize=(8, 4.6), sharex=True, squeeze=False)
for (top, bottom), name in zip(axes.T, plotted, strict=True):
    for loss, style, label in ((name, "--", "as it is"), (f"{name}+b", "-", "bounded")):
        runs = in_focus(curves).query("loss == @loss")
        look = {
            "x": "epoch",
            "errorbar": ("pi", 100),
            "color": report.colour(loss),
            "linestyle": style,
        }
        if len(runs):
            sns.lineplot(
                runs, y="train_loss", ax=top, label=label, legend=False, **look
            )
            sns.lineplot(runs, y="test_accuracy", ax=bottom, **look)
        if runs["bound"].notna().any():
            top.axhline(
                runs["bound"].iloc[0], color="black", linestyle=":", label="the bound B"
            )
    top.set(title=report.label(name), ylabel="", ylim=(min(0, top.get_ylim()[0]), None))
    bottom.set(ylabel="")
report.share_y(axes[1])
axes[0, 0].set_ylabel("training loss")
axes[1, 0].set_ylabel("clean test accuracy (%)")
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
report.figure(
    fig,
    f"""Training with and without the bound, noise: {focus_name}. Lines are means and bands the range over seeds.
    {report.provenance(in_focus(curves))}""",
    alt="Training loss above and clean test accuracy below, by epoch, for each loss with and without its bound.",
    name="fig-bounded-training",
)


# %% tags=["remove-input"]
def gains(frame: pd.DataFrame) -> pd.DataFrame:
    """Bounded minus unbounded accuracy: a row for each setting and seed, a column for each pair."""
    wide = frame.pivot(index=["setting", "seed"], columns="loss", values="last")
    return pd.DataFrame(
        {name: wide[f"{name}+b"] - wide[name] for name in pairs}, index=wide.index
    )


means = in_focus(results).groupby("loss")[["last"]].mean()
focus_gains = gains(in_focus(results))
changes = [
    f"- {report.escape(report.label(name))} from {means['last'][name]:.1f}% to {means['last'][name + '+b']:.1f}%, "
    f"a change of {report.estimate(focus_gains[name])}"
    for name in pairs
]
report.say(
    "At the last epoch the bound takes clean test accuracy, with changes in points and paired by seed:\n\n"
    + "\n".join(changes)
    if pairs
    else "No loss was run both with and without its bound, so there is no pair to compare."
)

# %% [markdown]
# ## Robust losses are noise models in disguise
#
# Write a loss as a vector $L(q)$, whose entry $k$ is the price of forecasting $q$ when the label turns out to be
# $k$. If labels are drawn from $p$, the expected price is $p \cdot L(q)$. A *proper* loss, such as cross-entropy
# (CE), makes honesty the best policy: the cheapest forecast is $q = p$.
#
# The *forward correction* FCE scores $Tq$ in place of $q$, where $T_{ij}$ is the chance that class $j$ is labelled
# $i$. Its cheapest forecast is $T^{-1}p$, which undoes the noise. Lemma 5.2.2 shows that two popular robust
# losses do the same thing with a curved map $f$ in place of the matrix:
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

# %%
chance = 0.5 + 0.499 * np.linspace(-1, 1, 60) ** 3  # closest together near 0.5
p = np.column_stack([chance, 1 - chance])
options = {
    "ce": {},
    "fce": {"noise_rate": 0.4},
    "gce": {"a": 0.7},
    "sce": {"A": 8},
    "mae": {},
}
cheapest = {
    name: nb.losses.minimiser(nb.losses.make(name, 2, **given), p)[:, 0]
    for name, given in options.items()
}

# %% tags=["hide-input"]
fig, ax = plt.subplots()
for (name, forecast), style in zip(
    cheapest.items(), ["-", "-.", "-", "--", ":"], strict=True
):
    detail = "".join(
        f", {key.replace('noise_rate', 'η')} = {value}"
        for key, value in options[name].items()
    )
    ax.plot(
        chance,
        forecast,
        style,
        color=report.colour(name),
        label=report.label(name) + detail,
    )
ax.set(
    xlabel="chance p that the label is class 0",
    ylabel="cheapest forecast q for class 0",
)
ax.legend()
report.figure(
    fig,
    r"""The inverse noise models $f^{-1}$ for two classes, computed (thesis Figure 5.2). CE reports $p$ as it is and
    the absolute error, MAE, rounds it. The others sharpen it, as if part of the doubt were noise.""",
    alt="Five curves from (0, 0) to (1, 1): CE is the diagonal, MAE a step, and FCE, GCE and SCE lie between.",
    name="fig-noise-models",
)

# %% [markdown]
# ## The floor under the loss
#
# The cheapest forecast still has a price, the *entropy* $\mathcal H(p) = \min_q\, p \cdot L(q)$. No model that has
# not seen a label can expect to pay less for it (Lemma 5.4.2).
#
# Now assume that each image has one true class, and that a share $\eta$ of labels is changed. The labels are
# hardest to predict when the changes are spread evenly over the other $c - 1$ classes (Corollary 5.4.4). That worst
# case is the **noise-bound**:
#
# $$
# B(\eta, c) = \min_q\; u \cdot L(q), \qquad u = \Big(1 - \eta,\ \tfrac{\eta}{c-1}, \dots, \tfrac{\eta}{c-1}\Big).
# $$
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
caption = r"Noise-bounds at $\eta = 0.4$ and $c = 10$, computed, with GCE's $a = 0.4$ and SCE's $A = 8$."
report.table(bounds, caption)

# %% [markdown]
# The **bounded loss** is the distance between $B$ and the mean loss of a batch:
#
# $$
# \Big|\, B - \frac1N \sum_{i=1}^N L\big(q(x_i)\big)_{y_i} \Big|.
# $$
#
# Above $B$ the gradient is the usual one. Below $B$ it changes sign, and the network unlearns until it is back at
# the floor. In your own code it takes the place of `nn.CrossEntropyLoss`:

# %%
criterion = nb.losses.make("ce+b", num_classes=10, noise_rate=0.4)

labels = torch.arange(10)
memorised = 20 * torch.eye(10)  # logits that are certain of every given label
print(f"a memorised batch costs {criterion(memorised, labels):.3f}, not 0")

# %% [markdown]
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
headings = ["lowest attainable training loss", "loss of the optimal model"]
caption = (
    "Two separable classes under 40% symmetric noise, computed (thesis Table 5.1)."
)
report.table(pd.DataFrame(floors, headings).T, caption, "tab-floors")

# %% [markdown]
# ## Every loss under every noise
#
# *Symmetric* noise moves a label to any other class. *Asymmetric* noise moves some classes to a look-alike; for
# digits, 2↔7, 3→8 and 5→6. *Classifier* noise depends on the image: it replaces a label with the guess of a linear
# classifier that is trained only until it is 28% accurate, as the thesis's was.
#
# Where the thesis is silent, these are our readings.
#
# - The bound's $\eta$ is the share of *all* labels that change, which is below the nominal rate when some classes
#   are left alone. Under classifier noise the bound takes $c = 2$, as in §5.5.2.
# - FCE always assumes symmetric noise at that $\eta$, as in C.3.1, and takes CE's bound.
# - CEP is CE plus a prior that pulls the sorted forecast towards $u$. CEP+B bounds the CE term and adds the prior
#   outside, because their sum never falls as low as $B$.
# - Curriculum drops the largest share $\eta$ of each batch's losses, MixUp draws its weight from Beta(1, 1), and
#   Truncated prunes with the current model.
# - The optimiser is Adam. ResNet-18 has a 3×3 stem and no max-pool, and only photos are cropped and flipped.

# %% tags=["hide-input"]
wrong = results.groupby("setting", sort=False)["realised_rate"].mean()
shares = "; ".join(
    f"{value:.1%} under {setting}" for setting, value in wrong.dropna().items()
)
report.show(
    report.table(
        report.summary(results, rows="loss", columns="setting"),
        f"""Clean test accuracy (%) at the last epoch, mean ± sd, with the highest mean of each column in bold (as in
        thesis Tables 5.2 and 5.3). {report.provenance(results)} Labels in fact wrong: {shares or "unknown"}.""",
        "tab-bound-results",
        best="column",
    )
)
if settings.profile == "thesis":
    top5 = report.with_setting(nb.experiments.outcomes(curves, "test_top5"))
    caption = f"Top-5 accuracy (%) of the same runs. {report.provenance(top5)}"
    report.show(
        report.table(report.summary(top5, "loss", "setting"), caption, best="column")
    )

# %% [markdown]
# The published tables follow. They come from ResNet-18 on the full datasets, so unless this page ran under the
# `thesis` profile, compare the pattern and not the level.

# %% tags=["hide-input"]
published = report.with_setting(report.published("5.2", "5.3"))
for (number, metric), cells in published.groupby(["table", "metric"]):
    if metric == "top1" or settings.profile == "thesis":
        caption = f"""**Published**: thesis Table {number}, {metric.replace("top", "top-")} accuracy (%), mean ± sd.
        ResNet-18, 100 or 120 epochs, 3 seeds."""
        report.show(
            report.table(
                report.published_summary(cells, "loss", "setting"),
                caption,
                best="column",
            )
        )


# %% tags=["hide-input"]
larger = (
    report.published("C.4")
    .query("metric == 'top1'")
    .drop_duplicates(["dataset", "rate", "loss", "mean"])
)
larger["setting"] = [
    report.label(name) + (f", {rate:.0%}" if name == "tiny_imagenet" else "")
    for name, rate in zip(larger["dataset"], larger["rate"], strict=True)
]
caption = """**Published**: thesis Table C.4, top-1 accuracy (%), ResNet-34. The [errata](errata.ipynb) question a few
of these cells. To run them, pass `-p profile thesis` with `-p dataset tiny_imagenet` or `animal10n`."""
report.table(
    report.published_summary(larger, "loss", "setting"), caption, "tab-published-c4"
)


# %% tags=["remove-input"]
def record(differences: pd.Series) -> str:
    counts = (differences > 0).sum(), (differences == 0).sum(), (differences < 0).sum()
    return (
        "higher in {}, tied in {} and lower in {}".format(*counts)
        + f" of {differences.count()}"
    )


all_gains = gains(results)
mean_gains = pd.Series(all_gains.groupby("setting").mean().round(1).to_numpy().ravel())
theirs = published.pivot(index=["setting", "metric"], columns="loss", values="mean")
their_gains = pd.concat([theirs[f"{name}+b"] - theirs[name] for name in boundable])
report.say(f"""
    Counting each pair under each noise, the bounded loss's mean is {record(mean_gains)} comparisons of ours. In the
    published tables, top-5 columns included, it is {record(their_gains)}; the thesis's 82% includes those two,
    which tie only to the decimal printed.
""")

# %% [markdown]
# ## When the noise rate is a guess
#
# The bound needs $\eta$, which nobody knows exactly. Guess too low and the floor leaves room to memorise. Guess too
# high and the network is held back before it has learnt the classes. Here the labels stay as they are while the
# *assumed* rate varies.

# %% tags=["hide-input"]
sweep = nb.experiments.outcomes(settings.run(sweep_runs)) if sweep_runs else results[:0]
if len(sweep):
    panels = sweep.groupby(["loss", "dataset"], sort=False)
    fig, axes = plt.subplots(1, len(panels), sharey=True, squeeze=False)
    for ax, ((loss, name), runs) in zip(axes[0], panels, strict=True):
        sns.lineplot(
            runs,
            x="told_rate",
            y="last",
            errorbar=("pi", 100),
            marker="o",
            color=report.colour(loss),
            ax=ax,
        )
        ax.axvline(focus.rate, color="black", linestyle=":", label="true rate")
        ax.set(
            title=f"{report.label(loss)} on {report.label(name)}",
            xlabel="assumed noise rate",
        )
        ax.set(ylabel="clean test accuracy (%)")
    ax.legend(loc="lower right")
    peaks = [
        f"{report.label(loss)} peaks at {runs.groupby('told_rate')['last'].mean().fillna(0).idxmax():g}"
        for (loss, _), runs in panels
    ]
    caption = f"""Accuracy at the last epoch against the rate given to the bound, noise: {focus_name} (as in thesis
    Figure 5.3). On the mean, {" and ".join(peaks)}. Bands are the range over seeds. {report.provenance(sweep)}"""
    alt = "Clean test accuracy against the assumed noise rate, with a vertical line at the true rate."
    report.show(report.figure(fig, caption, alt, "fig-assumed-rate"))
else:
    report.show(
        report.say("Not run: this section needs `ce+b` or `sce+b` among the losses.")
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
fig, axes = plt.subplots(2, 2, figsize=(7.5, 5), sharex=True, sharey="row")
for (top, bottom), (classes, panel) in zip(
    axes.T, limits.groupby("classes"), strict=True
):
    for name, line in panel.groupby("loss"):
        scale, colour = line["lower"].iloc[-1], report.colour(name)
        top.plot(
            line["rate"], line["lower"] / scale, color=colour, label=report.label(name)
        )
        top.plot(line["rate"], line["upper"] / scale, ":", color=colour)
        bottom.plot(line["rate"], line["ratio"], color=colour)
    top.set(title=f"{classes} classes")
    bottom.set(xlabel="noise rate η")
axes[0, 0].set(ylabel="entropy, scaled")
axes[1, 0].set(ylabel="upper limit / lower limit")
axes[0, 0].legend()
report.figure(
    fig,
    r"""The entropy interval, computed (thesis Figure C.1). Above: the noise-bound (dotted) and the pairwise entropy
    (solid), each loss scaled by its pairwise entropy at $\eta = 0.5$. Below: their ratio.""",
    alt="Upper and lower entropy limits and their ratio against the noise rate. CE's limits are the furthest apart.",
    name="fig-entropy-interval",
)

# %% [markdown]
# If you know the matrix $T$, you need not assume the worst. The mean entropy of its columns is the exact floor for
# balanced classes (Lemma C.1.3), and `make("ce+b", transition=T, bound="tight")` trains against it.

# %%
flips = nb.noise.transition("cifar10", rate=0.4)
tight = nb.losses.noise_bound("ce", transition=flips)
worst_case = nb.losses.noise_bound("ce", nb.noise.mean_rate(flips), num_classes=10)
print(f"Under CIFAR-10's flips, CE's floor is {tight:.3f} but B is {worst_case:.3f}")

# %% [markdown]
# ## Is there a better bound nearby?
#
# Section C.3.2 shifts $B$ in steps of 0.05 and keeps the shift with the best *clean test* accuracy, calling the
# result $B^*$. Nobody with noisy labels can make that choice, so we show it as an oracle, beside the choice that is
# open to them: the shift with the best accuracy on a *noisy* validation set. Each seed makes both choices for itself.

# %% tags=["hide-input"]
choices = pd.DataFrame()
if search_runs:
    search_curves = settings.run(search_runs)
    search = report.with_setting(nb.experiments.outcomes(search_curves))
    search["validation"] = nb.experiments.outcomes(
        search_curves, "noisy_validation_accuracy"
    )["last"]
    search["shift"] = search["bound_offset"].fillna(0)
    search = search.sort_values(
        "shift", key=abs, kind="stable"
    )  # a tie goes to the smaller shift
    each = ["setting", "loss", "seed"]
    picked = {
        "B as computed": search.drop_duplicates(each),
        "B* by noisy validation": search.sort_values(
            "validation", ascending=False, kind="stable"
        ).drop_duplicates(each),
        "B* by clean test (oracle)": search.sort_values(
            "last", ascending=False, kind="stable"
        ).drop_duplicates(each),
    }
    choices = pd.concat(
        frame.sort_values(each).assign(choice=choice)
        for choice, frame in picked.items()
    )
    for value, digits, what in (
        ("last", 1, "Clean test accuracy (%) at the last epoch"),
        ("shift", 2, "The shift of B"),
    ):
        caption = f"{what} under each way of choosing the bound, mean ± sd. {report.provenance(search)}"
        name = "tab-bound-search" if value == "last" else None
        report.show(
            report.table(
                report.summary(choices, ["setting", "loss"], "choice", value, digits),
                caption,
                name,
            )
        )
else:
    report.show(report.say("Not run. To run the search, pass `-p search_bound true`."))

starred = report.with_setting(report.published("C.2", "C.3")).set_index(
    ["setting", "metric", "loss"]
)["mean"]
extra = (starred - published.set_index(["setting", "metric", "loss"])["mean"]).dropna()
report.say(f"""
    **Published** (Tables C.2 and C.3): the oracle improves on $B$ in {(extra > 0).sum()} of {len(extra)} cells, by a
    median of {extra[extra > 0].median():.1f} points and at most {extra.max():.1f}.
""")

# %% [markdown]
# ## Verdicts
#
# Differences are in points of clean test accuracy at the last epoch, paired by seed, with a 95% t-interval. A rule
# whose threshold lies inside the interval is inconclusive.

# %% tags=["hide-input"]
found = []
for name in pairs:
    gain = report.estimate(focus_gains[name])
    claim = (
        f"The bound improves {report.escape(report.label(name))} under symmetric noise."
    )
    rule = f"bounded minus unbounded is above zero, noise: {focus_name}."
    found.append(report.Verdict(claim, "§5.5.3", rule, f"{gain}.", gain.above(0)))

if pairs:
    helped = report.estimate(
        100
        * (all_gains > 0)
        .where(all_gains.notna())
        .astype(float)
        .mean(axis=1)
        .groupby("seed")
        .mean()
    )
    rule = (
        "the percentage of pairs and noises in which the bounded run wins is above 50."
    )
    found.append(
        report.Verdict(
            "The bound helps in most cases.",
            "§5.5.3",
            rule,
            f"{helped:.0f}.",
            helped.above(50),
        )
    )

if {"ce", "gce", "sce"} <= set(pairs) and len(
    uneven := results.query("noise != 'symmetric'")
):
    by_seed = gains(uneven).groupby("seed").mean(skipna=False)
    edge = report.estimate((by_seed["gce"] + by_seed["sce"]) / 2 - by_seed["ce"])
    claim = (
        "When the noise is not symmetric, the bound suits GCE and SCE better than CE."
    )
    rule = "over the other noises, their mean gain minus CE's is above zero."
    found.append(report.Verdict(claim, "§5.5.3", rule, f"{edge}.", edge.above(0)))

for loss, runs in sweep.groupby("loss"):
    wide = runs.pivot(index="seed", columns="told_rate", values="last")
    away = [rate for rate in wide if np.isclose(abs(rate - focus.rate), 0.2)]
    leads = {rate: report.estimate(wide[focus.rate] - wide[rate]) for rate in away}
    claim = f"The accuracy of {report.label(loss)} peaks near the true noise rate."
    rule = "assuming the true rate beats assuming 0.2 less and 0.2 more."
    measured = (
        "; ".join(f"{lead} against {rate:g}" for rate, lead in leads.items())
        or "those rates were not run"
    )
    holds = report.every(lead.above(0) for lead in leads.values())
    found.append(report.Verdict(claim, "Figure 5.3", rule, f"{measured}.", holds))

if len(choices):
    wide = choices.pivot_table(
        index="seed", columns="choice", values="last", dropna=False
    )
    regret = report.estimate(wide["B* by clean test (oracle)"] - wide["B as computed"])
    rule = "averaged over the searches, the oracle adds less than 2 points."
    found.append(
        report.Verdict(
            "Tuning the bound gains little.",
            "C.3.2",
            rule,
            f"{regret}.",
            regret.below(2),
        )
    )

ratios = limits.pivot(index=["rate", "classes"], columns="loss", values="ratio")
widest = ratios["ce"] > ratios[["gce", "sce"]].max(axis=1)
found += [
    report.Verdict(
        "CE's entropy depends more on the shape of the noise than GCE's or SCE's.",
        "C.2.1",
        "CE has the largest ratio of upper to lower limit at every point plotted.",
        f"it has at {widest.sum()} of {len(widest)} points.",
        widest.all(),
    ),
    report.Verdict(
        "A training loss below the noise-bound all but proves overfitting.",
        "§5.4.3",
        "the optimal model's loss is not below $B$, under CIFAR-10's flips at 0.4.",
        f"its CE is {tight:.3f}, against $B$ = {worst_case:.3f}. The claim needs symmetric noise.",
        tight >= worst_case,
    ),
]
report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - Wrong labels put a floor under the loss of any honest model, and the noise rate and the number of classes are
#   enough to estimate it.
# - Bounding a loss costs one subtraction and one absolute value a batch. It needs no clean label and no validation
#   set, but it does need a rough noise rate.
# - The noise-bound is a worst case. It is exact for symmetric noise and too high for any other, most of all for CE,
#   and a bound that is too high can do worse than none. If you know $T$, use the tight bound.
# - If you can spare a validation set, [early stopping](early_stopping.ipynb) is the other remedy, and needs no rate.
#   [The comparison](comparison.ipynb) sets the two side by side.
# - The argument assumes one true class for each input. Where classes overlap, the true floor is higher.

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
# ### 1. Too good to be true
#
# A dataset has ten classes, each image has one true class, and 40% of the labels were changed symmetrically.
#
# 1. Compute CE's noise-bound by hand, in natural logarithms.
# 2. A colleague's training loss has fallen to 0.3. What do you know about the network, without a test set?
# 3. What is the bound at a rate of 0.9, and which network attains it?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. CE is proper, so the cheapest forecast is $u$ itself and $B = -0.6 \log 0.6 - 0.4 \log(0.4/9) \approx 1.55$.
# 2. No forecast made without seeing a label can expect to pay less than $B$ for it. On a large training set, then,
#    0.3 is possible only by remembering individual labels, wrong ones included. On fresh noisy labels the same network
#    can expect to pay at least $B$.
# 3. Every label then has the chance 0.1 whatever the class, so $B = \log 10$. A network that ignores the image and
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
# ### 3. Write the bounded loss
#
# Return the distance between `bound` and the batch's mean cross-entropy, as a tensor that can be differentiated. You
# may use `torch.nn.functional.cross_entropy`.


# %%
def bounded_ce(logits: torch.Tensor, y: torch.Tensor, bound: float) -> torch.Tensor:
    ### BEGIN SOLUTION
    batch_mean = torch.nn.functional.cross_entropy(logits, y)
    return (batch_mean - bound).abs()
    ### END SOLUTION


# %% tags=["check"]
logits = torch.tensor([[3.0, 0, 0], [2, 0, 1], [0, 1, 4]], requires_grad=True)
y = torch.tensor([0, 1, 2])
for bound, side in [(0.5, "above"), (1.5, "below")]:
    wanted = nb.losses.make("ce", 3, bound=bound)(logits, y)
    alone = [
        nb.losses.make("ce", 3, bound=bound)(*row)
        for row in zip(logits, y, strict=True)
    ]
    slips = {
        "You bound each sample, but the floor is for the batch.": sum(alone) / 3,
        "Below the floor the network must be pushed back, not left alone.": 0,
        "A distance cannot be negative.": -wanted,
    }
    got = bounded_ce(logits, y, bound)
    expect(f"The loss {side} the floor", got, wanted, "Is it a mean?", slips)
    require(getattr(got, "requires_grad", False), "The result has lost its gradient.")
    slopes = [torch.autograd.grad(value, logits)[0] for value in (got, wanted)]
    expect(f"The gradient {side} the floor", *slopes, "Detach nothing.")
print("All checks pass.")

# %% [markdown]
# Why is the mean inside the absolute value? Think about what an ideal network pays for a right label, and for a wrong
# one.

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The ideal network forecasts $u$ around the true class. With ten classes and 40% noise it pays $-\log 0.6 \approx 0.51$
# for a right label and $-\log(0.4/9) \approx 3.11$ for a wrong one. Only the *average* is $B$, and no single sample
# costs that. Bounding each sample would ask for the same probability, $e^{-B}$, on every given label, right or wrong,
# and the network could deliver that only by memorising them. For the same reason the method needs batches large
# enough to hold a fair share of both kinds.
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
