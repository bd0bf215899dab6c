# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Recorded replications
#
# **Do the published tables replicate?** In part. We have run a minority of their cells, nearly all with a small
# network. Most comparisons come out the same way round, but fewer than half of the accuracies land within two points.
# This page trains nothing. It sets the book's recorded runs on whole datasets beside the published cells, and its
# comments describe those runs.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke gives no verdicts; nothing else depends on it
device: str = "auto"  # has no effect here
seeds: list[int] = None  # show only these seeds of each recording
records: str = None  # a folder of recordings, in place of the book's own

# %% tags=["runs", "set-up"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from noisebound import losses, report
from noisebound.data.batches import Batches
from noisebound.experiments import Run, grid, recordings
from noisebound.study import Quantity, Replication, Results, Study, Test, protocol, span
from noisebound.study import each as each_of
from noisebound.study import replications as recorded
from noisebound.study.bounded import judge_pairs
from noisebound.study.tables import matched, published
from noisebound.training import Method

study = Study(globals())
paired_losses = ["ce", "gce", "sce", "fce", "cep"]  # each also has a bounded form
bounded = [(f"{name}+b", name) for name in paired_losses]


# %% tags=["remove-input"]
def recorded_by(*chapters: str) -> Results:
    curves = [r.curves for r in sources if r.chapter in chapters]
    return Results.of(pd.concat(curves) if curves else pd.DataFrame())


compares = {
    "5.2": ("loss", bounded),
    "6.1": ("policy", [("nes", "last")]),
    "A.1": ("loss", [("fce", "bce"), ("fce", "ce"), ("bce", "ce")]),
    "supp2": ("loss", [("confidence", rival) for rival in ("gce", "js", "gjs")]),
}
chosen = study.seeds if seeds is not None else None
found = {name: recorded(name, study.records, chosen) for name in compares}
everything = [(name, each) for name in found for each in found[name]]

sources = recordings(study.records).values()
own = recorded_by("replications")
own = own.where(seed=chosen) if chosen else own
stock = own.where(model="resnet18_stock", noise="symmetric", epochs=100).assign(
    setting=lambda runs: report.with_setting(runs, dataset=True)["setting"]
)
literal = [("5.2", Replication("", stock, ("5.2",)))] if stock else []


# %% tags=["remove-input"]
def title(name: str) -> str:
    return "Ahn et al.'s Table 2" if name == "supp2" else f"Table {name}"


def compared(each: Replication) -> pd.DataFrame:
    """Each cell that was run, and how far ours is from the published one."""
    cells = each.cells()
    return cells.assign(miss=(cells["ours"] - cells["published"]).abs())


def misprinted(cells: pd.DataFrame) -> pd.Series:
    """Our flips for Fashion-MNIST leave out one that the thesis prints."""
    return (cells["dataset"] == "fashion") & (cells["noise"] == "asymmetric")


def departures(each: Replication) -> str:
    flips = "one flip of Fashion-MNIST's" if misprinted(each.results.runs).any() else ""
    return ", ".join(filter(None, [each.departures, flips]))


# %% tags=["remove-input"]
def signs(name: str, cells: pd.DataFrame) -> pd.Series:
    """Whether each comparison has the published sign. Cells tie if they agree to one decimal."""
    field, pairs = compares[name]
    others = [key for key in ("setting", "loss", "policy", "metric") if key != field]
    means = cells.set_index([field, *others])[["ours", "published"]].round(1)
    gaps = [means.loc[a] - means.loc[b] for a, b in pairs if {a, b} <= {*cells[field]}]
    both = np.sign(pd.concat([means[:0], *gaps]).dropna())
    return both["ours"] == both["published"]


counted = []  # a second reading of a cell is not a second cell
for name, each in literal + everything:
    readings = [column["noise"] for column in protocol(name).readings]
    cells = compared(each).query("noise not in @readings")
    counted += [(name, number, each, part) for number, part in cells.groupby("table")]

# %% tags=["remove-input"]
causes = {
    "5.2": """The likeliest cause of the misses is the pace at which the unbounded losses memorise, since
    [the MLP's bounded ones replicate best](#where-table-52-differs). On one seed,
    [the literal ResNet-18](#the-thesiss-own-network) misses too, and on the other side: the published accuracy of
    cross-entropy lies between those of our two networks. The thesis names no optimiser.""",
    "6.1": """The largest misses are at the last epoch, and their likeliest cause is
    [settings that the thesis leaves unsaid](#where-table-61-differs): no one change that we tried mends them
    all, but [a weight decay and GCE's exponent](#does-a-fix-for-one-dataset-predict-the-other) each mend a part.""",
    "A.1": "We tried four explanations of the misses, and [the cause is still unknown](#where-table-a1-differs).",
}
coverage, lines, untried = {}, [], []
for name in compares:
    for number, cells in published(protocol(name).tables).groupby("table"):
        made = [(e, c) for _, table, e, c in counted if table == number]
        if not made:
            coverage[title(number)] = len(cells), 0, 0, len(cells)
            untried.append(f"{title(number)} ({len(cells)} cells)")
            continue
        ours = pd.concat(
            c.assign(exact=~misprinted(c) & (not e.departures)) for e, c in made
        )
        keys = ["dataset", "noise", "rate", "loss", "policy", "metric"]
        ours = report.by_kind_of_noise(ours).drop_duplicates(keys)  # the most faithful
        run, exact, miss = len(ours), int(ours["exact"].sum()), ours["miss"]
        coverage[title(number)] = len(cells), exact, run - exact, len(cells) - run
        small = any(e.results.where(model="mlp") for e, _ in made)
        share = {0: "none", run: "all"}.get(exact, exact)
        line = f"""- **{title(number)}.** We ran {run} of its {len(cells)} cells, {share} of them to protocol, and
        {(miss <= 2).sum()} came within two points. The median miss is {miss.median():.1f} points, and the largest
        {miss.max():.1f}. {causes.get(number, "") if small else ""}"""
        lines.append(" ".join(line.split()))

# %% tags=["remove-input"]
short = own.where(dataset="cifar10", model="cnn_bn")
distances = []
for noise, number in ("symmetric", "5.2"), ("asymmetric", "6.1"):
    if runs := short.where(noise=noise):
        runs = runs.assign(setting=noise)
        distances += list(compared(Replication("", runs, (number,)))["miss"])
if distances:
    lines.append(
        f"- **Not counted:** {len(distances)} cells of Tables 5.2 and 6.1 on CIFAR-10, from "
        "[short runs of a small network](#photos-from-scratch) that test only signs. "
        f"They miss by {min(distances):.0f} to {max(distances):.0f} points, with the bound or without."
    )
if untried:
    lines.append(f"- **Not run:** {', '.join(untried)}.")
study.say("\n".join(lines))

# %% [markdown]
# A cell is run *to protocol* when its runs match all that the source states about a run, though they may have fewer
# seeds. Chapter 6 and appendix A name no network or optimiser, so a small multilayer perceptron (MLP) meets their
# protocol. Chapter 5 names ResNet-18, so there it is a departure. So are Table 6.1's asymmetric cells on Fashion-MNIST,
# where we leave out one flip that we take for a misprint.
#
# ## Ours against the published
#
# Each source reports a table in order to compare some of its cells. Chapter 5 of the thesis compares each loss with its
# noise-bounded form (+B). Chapter 6 compares Noisy Early Stopping (NES) with the last epoch. Appendix A ranks the
# forward correction (FCE), the backward correction (BCE) and plain cross-entropy (CE). A replication can agree in
# *level*, cell by cell, and in the *sign* of those comparisons.


# %% tags=["remove-input"]
def network(each: Replication) -> str:
    return report.label(each.results.runs["model"].iloc[0])


rows = []
for name, number, each, cells in counted:
    same = signs(name, cells)
    counts = sorted(set(each.results.runs.groupby("dataset")["seed"].nunique()))
    rows.append(
        {
            "source": title(number),
            "network": network(each),
            "departures": departures(each) or "none",
            "seeds": counts[0] if len(counts) == 1 else " or ".join(map(str, counts)),
            "cells": len(cells),
            "within 2 points": (cells["miss"] <= 2).sum(),
            "comparisons": len(same),
            "of the same sign": same.sum(),
        }
    )
caption = """How far our means agree with the published tables: in level, by the cells within two points, and in sign,
by the comparisons that come out the same way round. A sign is counted however small the difference."""
study.table(pd.DataFrame(rows), caption, "tab-agreement")

headings = ["published cells", "run to protocol", "run with departures", "not run"]
caption = "The cells of each published table, and how many we have run. Each is counted once, by its most faithful run."
study.table(pd.DataFrame(coverage, headings).T, caption, "tab-coverage")

# %% tags=["hide-input"]
height = max(1, -(-len(counted) // 2))
fig = plt.figure(figsize=(7.5, 3.4 * height))
for place, (_, number, each, cells) in enumerate(counted, 1):
    ax = fig.add_subplot(height, 2, place)
    ends = np.array([min(cells["published"].min(), cells["ours"].min()) - 3, 100])
    ax.fill_between(ends, ends - 2, ends + 2, color="#dddddd", label="within 2 points")
    for dataset, points in cells.groupby("dataset"):
        marker, colour = {"mnist": "o0", "fashion": "x1"}.get(dataset, "+2")
        look = {"marker": marker, "color": f"C{colour}", "label": report.label(dataset)}
        ax.scatter(points["published"], points["ours"], 14, **look)
    ax.set(title=f"{title(number)}\n{each.departures or network(each)}")
    ax.set(xlabel="published (%)", ylabel="ours (%)")
caption = """Our clean test accuracy against the published one, with a point for each cell that we ran. A perfect
replication would lie in the grey band. Points above it are cells where ours is the higher."""
alt = "Our accuracy against the published one, cell by cell, around the diagonal."
study.figure(caption, alt, "fig-replication")

# %% [markdown]
# ## The tables
#
# Where a recording uses a smaller network or a shorter run, compare the pattern and not the level: a network that
# trains for less has less time to memorise. In Table 6.1, *uniform redraw* draws a label afresh from all ten classes,
# so a tenth of the redrawn labels stay right, and ES is early stopping on clean validation labels. Table A.1
# does not say whether its symmetric noise is such a redraw, so each reading is set beside the same published cell. The
# counts above use only the first, in which the rate is the chance that a label changes.

# %% tags=["remove-input"]
evidence = {}
for number, (name, each) in enumerate(everything):
    evidence[name, each.departures] = f"tab-replication-{number + 1}"
    note = f"**Departures:** {report.escape(departures(each))}."
    caption = f"""Our clean test accuracy (%), mean ± sd over seeds, with each cell of {title(name)} as published to its
    right.
    {note if departures(each) else "To protocol."}"""
    options = {"name": evidence[name, each.departures], "beside": each.tables}
    if name == "6.1":
        each.results.policies().table(caption, ["setting", "loss"], "policy", **options)
    elif name == "A.1":
        each.results.table(caption, "setting", "loss", **options)
    else:
        each.results.table(caption, **options)

# %% [markdown]
# ## Where Table 5.2 differs
#
# Our MLP is far smaller than the thesis's. How much an unbounded loss memorises depends on the network, while the
# bound is the same number for any network, so we expect the bounded rows to replicate better.

# %% tags=["remove-input"]
for each in [e for e in found["5.2"] if e.results.where(model="mlp")][:1]:
    cells = compared(each)
    form = np.where(cells["loss"].str.endswith("+b"), "With", "Without")
    for preposition, part in cells.groupby(form):
        worst = part.loc[part["miss"].idxmax()]
        study.say(f"""
            {preposition} the bound, the median miss is {part["miss"].median():.1f} points. The largest is
            {worst["miss"]:.1f}, for {report.label(worst["loss"])} on {worst["setting"]}.
        """)
    for dataset, part in cells.groupby("dataset", sort=False):
        higher = report.tally(part["ours"], part["published"])
        study.say(f"On {report.label(dataset)}, our mean is {higher} cells.")

# %% [markdown]
# CEP is CE plus a prior, and the thesis does not say how it bounds that sum. We bound the CE term and add the prior
# outside. The other reading bounds the sum by its own noise-bound, which is twice CE's. We try it on one seed.


# %% tags=["runs"]
class WholeCEP(losses.Loss):
    """CEP with its prior inside the loss, where a bound reaches it."""

    def __init__(self, noise_rate: float) -> None:
        super().__init__()
        self.cep = losses.make("cep", noise_rate=noise_rate, num_classes=10)

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        return self.cep.vector(log_q)


losses.register("cep_whole", WholeCEP)
if study.sweep:  # only `noisebound sweep replications` trains these
    columns = protocol("5.2").table("full")
    study.run_as_given(
        grid([c for c in columns if c.dataset == "mnist"], loss="cep_whole+b")
    )


# %% tags=["remove-input"]
readings = {"cep+b": "the CE term", "cep_whole+b": "the whole sum"}
priors = recorded_by("risk_bounding", "replications")
priors = priors.where(dataset="mnist", noise="symmetric", model="mlp")
priors = priors.where(epochs=100, seed=0, loss=list(readings))
priors.assign(bounded=lambda runs: runs["loss"].map(readings), loss="cep+b").table(
    """Clean test accuracy (%) of CEP+B at the last epoch, by which part of it is bounded, beside Table 5.2 as
    published. If the reading mattered, the two rows of a setting would differ.""",
    rows=["setting", "bounded"],
    columns="loss",
    beside="5.2",
    name="tab-cep-readings",
)

# %% [markdown]
# The two readings end together, so neither explains the miss at 60%. The published cell is itself fragile: when the
# thesis moves the bound by 0.15, it reports 97.9 there (Tables C.1 and C.2).
#
# The largest misses of the baselines are on MNIST at 60%. A network can lose accuracy by repeating wrong labels or by
# failing to learn right ones, and its training set tells us which. Early-learning regularisation (ELR) is given a
# learning rate of 0.01 by the thesis, so we also try a tenth of that, on one seed. The thesis names no optimiser, so
# for three losses we try gradient descent with momentum (SGD) in place of Adam, at the rate that the next section uses.

# %% tags=["runs"]
heaviest = protocol("5.2").at("full", dataset="mnist", rate=0.6)
if study.sweep:
    by_sgd = grid(heaviest, loss=["ce", "mse", "spherical"], optimiser="sgd", lr=0.01)
    study.run_as_given([heaviest.but(loss="elr", lr=1e-3), *by_sgd])

# %% tags=["remove-input"]
missed = recorded_by("risk_bounding", "replications").where(
    dataset="mnist", noise="symmetric", rate=0.6, model="mlp", epochs=100, seed=0
)
missed = missed.where(loss=["ce", "mse", "spherical", "curriculum", "elr"]).assign(
    optimiser=lambda runs: runs["optimiser"].map({"adam": "Adam", "sgd": "SGD"})
)
measures = {
    "test_accuracy": "clean test accuracy",
    "train_fit_correct": "right labels repeated",
    "train_fit_wrong": "wrong labels repeated",
}
first, *rest = (missed.measure(m).assign(what=what) for m, what in measures.items())
caption = """Why some baselines miss Table 5.2 on MNIST at 60% noise: percentages at the last epoch. A network that
repeats many wrong training labels has memorised, and one that repeats few right ones has not learnt. Both are counted
on 1,000 images."""
rows = ["loss", "optimiser", "lr"]
sum(rest, first).table(caption, rows, "what", name="tab-baseline-misses")

# %% [markdown]
# - **Curriculum** never learns about half of the right labels. The thesis does not describe its form, and ours drops
#   each batch's largest losses from the first step, before the network can tell right from wrong. So this row tests our
#   reading, and says little about the published method.
# - **The mean squared error (MSE) and the spherical loss** memorise as CE does under Adam, where the published ones do
#   far better than CE. Under SGD both pull far ahead of CE, in the published order, so the optimiser is a likely cause
#   of that gap. It does not explain the levels: at this learning rate all three end well below their published cells.
# - **ELR** hardly memorises. The lower learning rate closes only part of its gap.
#
# ## The thesis's own network
#
# Chapter 5 says "ResNet-18" and no more. The literal reading is torchvision's as it comes, with a first layer that
# takes one channel. If the MLP is why our unbounded losses miss, this network should bring CE closer to its published
# cell and leave CE+B near its own. A run takes an hour and a half on a core, so we planned four cells at one seed: CE
# and CE+B, on MNIST at 60% and on Fashion-MNIST at 40%. The optimiser, Adam, is our guess, and the products are in
# bfloat16.

# %% tags=["runs"]
settings = [("mnist", 0.6), ("fashion", 0.4)]
as_stated = [
    protocol("5.2").at(
        "thesis", dataset=name, rate=rate, epochs=100, model="resnet18_stock"
    )
    for name, rate in settings
]
if study.sweep:
    study.run_as_given(grid(as_stated, loss=["ce", "ce+b"]))

# %% tags=["remove-input"]
keys = ["dataset", "rate", "loss"]
theirs = published(["5.2", "5.3"], "test_accuracy").query("noise == 'symmetric'")
theirs = theirs.set_index(keys)
planned = [(*setting, loss) for setting in settings for loss in ("ce", "ce+b")]
done = [cell for cell in stock.runs[keys].itertuples(False) if cell in theirs.index]
small = [e.results.where(model="mlp", noise="symmetric") for e in found["5.2"]]
small = next(filter(None, small), Results.of(pd.DataFrame()))

rows, lines, absent = {}, [], report.Cell(np.nan, note="not run")
for cell in dict.fromkeys([*planned, *map(tuple, done)]):
    row = report.setting("symmetric", cell[1], cell[0]), report.label(cell[2])
    mean, sd = theirs.loc[cell, ["mean", "std"]]
    rows[row], misses = {}, {}
    for name, runs in (("torchvision's ResNet-18", stock), ("the MLP", small)):
        runs = runs.where(**dict(zip(keys, cell, strict=True)))
        rows[row][f"ours: {name}"] = runs.summary().iloc[0, 0] if runs else absent
        if runs and np.isfinite(runs.mean()):
            misses[name] = f"{abs(round(runs.mean(), 1) - mean):.1f} points with {name}"
    rows[row]["published"] = report.Cell(mean, sd=sd, sd_spec=".2f")
    if "torchvision's ResNet-18" in misses:
        lines.append(
            f"- {row[0]}: {row[1]} misses by {', and by '.join(misses.values())}."
        )

table = pd.DataFrame.from_dict(rows, "index").rename_axis(["setting", "loss"])
caption = f"""Clean test accuracy (%) at the last epoch on the network that chapter 5 names, beside our MLP and Table
5.2 as published. See which of ours is the nearer. {stock.provenance.replace("Ours:", "Our ResNet-18:")}"""
study.table(table, caption, "tab-stock-resnet")
left = sum(cell not in done for cell in planned)
status = f"We have run {len(planned) - left or 'none'} of the {len(planned)} planned cells on this network."
study.say("\n".join([status, "", *lines]))

# %% [markdown]
# That prediction is only half right. The network does move CE far more than it moves CE+B, and on Fashion-MNIST it
# brings CE much nearer to its published cell. But it overshoots: with CE it learns every wrong label that we watch,
# and on MNIST it ends twice as far from the published cell as the MLP does. All four cells come out low, and only one
# is within two points. These runs' accuracy moves by a few points from epoch to epoch, which could cover the three
# smaller misses, and not the largest.
#
# So this is no match, and the `thesis` profile keeps the ResNet-18 with a 3×3 stem, which we have not run on these
# cells. To train the literal one there, give `risk_bounding` the parameter `-p model resnet18_stock`.

# %% [markdown]
# ## Where Table 6.1 differs
#
# Stopping early cuts memorising short, so those cells should depend least on how fast a network memorises.

# %% tags=["remove-input"]
for each in found["6.1"][:1]:
    medians = compared(each).groupby("policy")["miss"].median()
    study.say(f"""
        The median miss is {medians["nes"]:.1f} points under NES, {medians["es"]:.1f} under ES and {medians["last"]:.1f}
        at the last epoch.
    """)

# %% [markdown]
# Chapter 6 leaves much unsaid, so a miss may come from one of our assumptions. We vary four of them, on one seed. They
# were suggested by the misses, so they are a diagnosis, and no part of the replication above.
#
# - Fashion-MNIST's flips, as printed, also turn sneakers into boots. We took that for a misprint.
# - We give the generalised cross-entropy (GCE) chapter 5's $a = 0.4$, where most papers use 0.7.
# - We use Adam, which ignores the size of a loss's gradient. SGD does not, so under it a loss with small gradients, as
#   GCE or MSE may have, should memorise more slowly.
# - We use Adam's default learning rate, ten times the 0.0001 of chapter 5 and appendix A. Most of our networks
#   end lower than the published ones, as they would if they memorised faster. That is plainest for BCE, and under the
#   *PCA split*, which divides each class by its first principal component and gives each half its own noise.

# %% tags=["runs"]
_, redrawn, _, _, halved = protocol("6.1").table("full")  # Fashion's 60%; the PCA split
variants = [
    redrawn.but(loss="gce", loss_options={"a": 0.7}),
    *grid(redrawn, loss=["ce", "gce", "mse"], optimiser="sgd", lr=0.01),
    *grid(redrawn, loss=["ce", "bce"], lr=1e-4),
    halved.but(lr=1e-4),
]
if study.sweep:
    study.run_as_given(variants)


# %% tags=["remove-input"]
def variant(runs: pd.DataFrame) -> np.ndarray:
    causes = {
        "the flips as printed": runs["noise"] == "fashion_printed",
        "a = 0.7": runs.reindex(columns=["a"])["a"] == 0.7,
        "SGD at 0.01": runs["optimiser"] == "sgd",
        "Adam at 0.0001": runs["lr"] == 1e-4,
    }
    return np.select(list(causes.values()), list(causes), "as above")


noises = {
    redrawn.noise: "Fashion-MNIST, redraw 60%",
    "asymmetric": "Fashion-MNIST, flips 40%",
    "fashion_printed": "Fashion-MNIST, flips 40%",
    halved.noise: "MNIST, PCA split 30%",
}
tried = recorded_by("early_stopping", "replications")
tried = tried.where(dataset=["mnist", "fashion"], model="mlp", epochs=100, seed=0)
tried = tried.where(noise=list(noises), rate=[0.3, 0.4, 0.6], keep_predictions=False)
tried = tried.where(weight_decay=0)
tried = tried.assign(
    variant=variant,
    cell=lambda runs: runs["noise"].map(noises) + ", " + runs["loss"].map(report.label),
)
varied = tried.where(variant=lambda name: name != "as above").runs["cell"]
tried = tried.where(cell=list(varied)).policies().where(policy=["nes", "last"])
tried.table(
    """Clean test accuracy (%) when one of our assumptions is changed, beside Table 6.1 as published. Read each variant
    against the row "as above", which is the replication's own run: does it move towards the published cell?""",
    rows=["cell", "variant"],
    columns="policy",
    beside="6.1",
    name="tab-variants",
)

# %% tags=["remove-input"]
if tried:
    beside = matched(tried.runs, ["6.1"], "test_accuracy")
    beside["miss"] = (beside["value"] - beside["mean"]).abs()
    misses = beside.groupby(["cell", "variant"])["miss"].max()
    lines = [
        f"- {cell}: {misses.get((cell, 'as above'), np.nan):.1f} as above, and {miss:.1f} with {name}."
        for (cell, name), miss in misses.items()
        if name != "as above"
    ]
    study.say("The larger of a row's two misses, in points:\n\n" + "\n".join(lines))

# %% [markdown]
# Where a variant closes most of a gap, it is a likely cause, though one seed cannot prove that the thesis used it.
# The lower learning rate is not the whole story, since it narrows two gaps and opens a third that is wider than either.
#
# ## Where Table A.1 differs
#
# Appendix A states its learning rate, batch size and epochs. That leaves the reading of "symmetric", which the table
# above varies, and the network. One that learnt as ours does, only more slowly, would end with the accuracies that ours
# has at an earlier epoch, so we first look for such an epoch.

# %% tags=["remove-input"]
lines = []
for each in found["A.1"][:1]:
    near = compared(each).groupby("noise", sort=False)["miss"]
    for noise, miss in near:
        reading = "a redraw" if noise == redrawn.noise else "a change"
        if noise.startswith("symmetric"):
            study.say(f"""
                With the rate read as the chance of {reading}, the median miss is {miss.median():.1f} points, and the
                cells within two points number {(miss <= 2).sum()} of {len(miss)}.
            """)
    target = each.cells().set_index(["setting", "loss"])["published"]
    curves = each.results.curves.groupby(["setting", "loss", "epoch"], sort=False)
    misses = curves["test_accuracy"].mean().unstack().sub(target, axis=0).abs()
    for setting, miss in misses.groupby("setting", sort=False).max().iterrows():
        miss = miss.dropna()
        lines.append((setting, miss.iloc[-1], miss.min(), int(miss.idxmin())))
headings = ["setting", "at the last epoch", "at the closest epoch", "that epoch"]
caption = """The largest distance of CE, FCE and BCE from Table A.1, in points, at our last epoch and at the epoch where
it is least. Had the published network only been slower than ours, the least would be near 0."""
study.table(pd.DataFrame(lines, columns=headings), caption, "tab-a1-epochs", digits=1)
if lines:
    closest = min(line[2] for line in lines)
    study.say(f"No epoch brings all three losses closer than {closest:.1f} points.")

# %% [markdown]
# Then we change the kind of network, to two convolutions, on one seed of MNIST, where the misses are largest.

# %% tags=["runs"]
digits = protocol("A.1").at("full", dataset="mnist", noise=redrawn.noise, epochs=50)
if study.sweep:
    study.run_as_given(grid(digits, model="cnn", rate=[0.6, 0.8], loss=["ce", "fce"]))

# %% tags=["remove-input"]
networks = recorded_by("forward_vs_backward", "replications")
networks = networks.where(dataset="mnist", noise=digits.noise, epochs=50, seed=0)
networks.where(loss=["ce", "fce"], model=["mlp", "cnn"]).table(
    """Clean test accuracy (%) at the last epoch on two networks, beside Table A.1 as published. A network that
    explained the misses would bring both CE and FCE closer to their published cells.""",
    rows=["setting", "loss", "model"],
    columns="policy",
    beside="A.1",
    name="tab-a1-networks",
)

# %% [markdown]
# The convolutions memorise less. That brings FCE at 80% close to its published cell, and takes CE further from both of
# its own. So neither the reading, the speed of learning nor this change of network explains the misses, and their
# cause is still unknown. One clue is that the published BCE does better on MNIST at 80% noise than at 60%, which ours
# does under neither reading. The table gives no spread, so chance may play a part.
#
# ## Does a fix for one dataset predict the other?
#
# With enough guesses, something will match a published number by luck. So for three more guesses we choose the value
# that comes closest on one dataset, and only then train it on the other. Each is on one seed, and is a diagnosis: the
# choice looks at test accuracy, so none of these runs counts as a replication.
#
# - **An L2 decay in Adam** weighs most on a loss with small gradients, and might spare MSE and GCE in Table 6.1.
# - **GCE's** $a$ may be 0.7 there.
# - **A warm-up with CE** might stop FCE from losing a class at 80% noise, in Table A.1.


# %% tags=["runs"]
class WarmedUp(Method):
    """CE for the first few epochs, and then the run's own loss."""

    def __init__(self, network: torch.nn.Module, loss: losses.Loss, warm: int) -> None:
        super().__init__(network, loss)
        self.warm = warm

    def begin_epoch(self, batches: Batches, epochs_done: int, epochs: int) -> None:
        self.warming = epochs_done < self.warm

    def forward(self, batches: Batches, index: torch.Tensor) -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy if self.warming else self.loss
        return loss(
            self.logits(self.network, batches.view(index)), batches.given[index]
        )


redrawn_digits = protocol("6.1").table("full")[0]
three = ["ce", "mse", "gce"]
heavy = {run.dataset: run for run in protocol("A.1").table("full")[1:4:2]}
warmed = {name: run.but(loss="fce", method=WarmedUp) for name, run in heavy.items()}
fitted = grid(redrawn, loss=three, weight_decay=[1e-4, 3e-4, 1e-3])
fitted += grid(warmed["mnist"], method_options=[{"warm": 2}, {"warm": 10}])

predicted = grid(redrawn_digits, loss=three, weight_decay=3e-4)
predicted += [redrawn_digits.but(loss="gce", loss_options={"a": 0.7})]
predicted += [warmed["fashion"].but(method_options={"warm": 2})]
if study.sweep:
    study.run_as_given(fitted + predicted)

# %% tags=["remove-input"]
pool = recorded_by("early_stopping", "forward_vs_backward", "replications")
pool = pool.where(model="mlp", optimiser="adam", seed=0, keep_predictions=False)
datasets = ["fashion", "mnist"]
pool = pool.where(dataset=datasets, assumed_rate=None)
options = pool.runs.reindex(columns=["weight_decay", "a", "warm"])
pool = pool.assign(**options.fillna({"weight_decay": 0, "a": 0.4, "warm": 0}))
six = pool.where(noise=redrawn.noise, rate=[0.6, 0.8], epochs=100, lr=1e-3)
appendix = pool.where(noise="symmetric", rate=0.8, loss="fce", validation=0)
guesses = {
    "L2 decay": ("weight_decay", "6.1", six.where(loss=three, a=0.4)),
    "GCE's a": ("a", "6.1", six.where(loss="gce", weight_decay=0)),
    "epochs of warm-up": ("warm", "A.1", appendix),
}

# %% tags=["remove-input"]
rows = {}
for guess, (field, number, runs) in guesses.items():
    if runs and runs.runs[field].nunique() > 1:
        beside = matched(runs.runs, [number], "test_accuracy")
        miss = (beside["value"] - beside["mean"]).abs()
        keys = [beside["loss"], beside[field], beside["dataset"]]
        misses = miss.groupby(keys).mean().unstack().reindex(columns=datasets)
        for (loss, value), both in misses.iterrows():
            cells = [report.Cell(x) if x >= 0 else absent for x in both]
            rows[guess, report.label(loss), f"{value:g}"] = cells
headings = [f"miss on {report.label(name)}" for name in datasets]
table = pd.DataFrame.from_dict(rows, "index", columns=headings)
if rows:
    table.index = pd.MultiIndex.from_tuples(rows, names=["guess", "loss", "value"])
caption = f"""The distance in points from the published last-epoch accuracy, for each value of each guess. The
first row of each loss is the replication's own run. A guess explains a miss if both columns fall near 0. {
    (six + appendix).provenance
}"""
study.table(table, caption, "tab-predicted-fixes")

# %% [markdown]
# - **The decay** was chosen on Fashion-MNIST, by the mean of the three losses' misses. It removes over half of MSE's
#   miss on both datasets, and leaves CE close. A larger one mends GCE on Fashion-MNIST, but takes CE far away. So a
#   decay may be part of the cause, though no one value fits all three.
# - **GCE's** $a = 0.7$ closes nearly all of the gap on Fashion-MNIST, and over half of it on MNIST.
# - **The warm-up** was chosen on MNIST, where it did nothing. It does not help on Fashion-MNIST either.

# %% [markdown]
# ## Photos, from scratch
#
# A small network tells digits apart within an epoch or two, long before it memorises anything. Photos take longer
# to learn. Here the five pairs of Table 5.2 learn CIFAR-10 with 40% of its labels changed at random, in a network of
# three convolutions that a CPU can afford. Nothing is cropped or flipped, so it is free to overfit. We hold out 15% of
# the noisy labels, so that the bound and early stopping can be read off the same runs. The thesis's network is far
# larger, so these runs test the signs of its table and not the levels.

# %% tags=["runs"]
task = Run(dataset="cifar10", model="cnn_bn", augment="none", rate=0.4, epochs=20)
if study.sweep:
    study.run(task, loss=[name for pair in bounded for name in reversed(pair)])

# %% tags=["hide-input"]
photos = own.where(dataset=task.dataset, model=task.model, noise=task.noise)
forms = photos.forms()
forms.where(loss=["ce", "gce", "sce", "fce"]).plot(
    y=["train_loss", "test_accuracy"], hue="form", panels="loss"
)
photos.figure(
    """CIFAR-10 with 40% of its labels wrong, with and without the bound. Above, the bounded loss levels off where the
    other goes on falling. Below, that saves some of the accuracy that memorising costs, but not the peak. Lines are
    means and bands the range over seeds.""",
    alt="Training loss above and clean test accuracy below, by epoch, for four losses with and without the bound.",
    name="fig-photos",
)
caption = """Clean test accuracy (%) on CIFAR-10 with 40% of its labels wrong, mean ± sd over seeds, when training stops
by noisy labels (NES), by clean ones (ES) or not at all. Bold marks each column's highest mean. The bound matters most
in the last column."""
photos.policies().table(caption, "loss", "policy", name="tab-photos", best="column")

# %% tags=["remove-input"]
on_photos = photos.paired("loss", "ce+b", "ce")
if on_photos:
    plain = photos.where(loss="ce")
    stopping = plain.policies().paired("policy", "nes", "last")
    course = plain.curves.groupby("epoch")[["test_accuracy", "train_loss"]].mean()
    above = course["train_loss"] > photos.where(loss="ce+b").mean(value="bound")
    study.say(f"""
        CE ends at {plain.mean():.1f}%. In points, the bound changes that by {on_photos}, and NES by
        {stopping}. CE's mean accuracy peaks at epoch
        {course["test_accuracy"].idxmax()}, and its loss stays above the bound for {above.sum()} epochs.
    """)

# %% [markdown]
# The bound is the loss of a model that knows every true class. This network is far from knowing them, and gets its loss
# that low only by memorising. So the bound acts after the best epoch has passed, and does less than stopping does.

# %% [markdown]
# ## Where NES is published as losing
#
# In Table 6.1, on CIFAR-10 with 40% of five classes' labels flipped to a look-alike, every loss does better at its
# last epoch than where NES stops. We try that column with FCE and GCE, and with the same small network. The photos are
# now cropped and flipped, which holds memorising back. The published runs have 100 epochs and ours a quarter of that,
# so ours can show the sign of the difference early in training, and no more. The rule was written before these runs.

# %% tags=["runs"]
flipped = task.but(noise="asymmetric", test=0.15, augment=None, epochs=25)
if study.sweep:
    study.run(flipped, loss=["fce", "gce"])

# %% tags=["remove-input"]
losing = own.where(dataset="cifar10", model="cnn_bn", noise="asymmetric").policies()
caption = """Clean test accuracy (%) on CIFAR-10 under asymmetric 40% noise, mean ± sd over seeds, beside Table 6.1.
Compare NES with the last epoch, in our columns and in the published ones."""
losing.table(caption, "loss", "policy", name="tab-nes-losing", beside="6.1")

# %% [markdown]
# ## A check from outside the thesis
#
# Most papers on robust losses share one recipe. This is its MNIST form, from the code of the active negative loss
# (ANL-CE) at github.com/Virusdoll/Active-Negative-Loss. We give CE the weight decay of that code's other baselines.

# %% tags=["runs"]
recipe = Run(dataset="mnist", rate=0.4, validation=0, model="cnn4", epochs=50)
recipe = recipe.but(batch_size=128, optimiser="sgd", lr=0.01, nesterov=False)
recipe = recipe.but(schedule="cosine", clip=5)
outside = [
    recipe.but(loss="ce", weight_decay=1e-3),
    recipe.but(loss="anl_ce", loss_options={"alpha": 1, "beta": 1}, l1=1e-6),
]
if study.sweep:
    study.run_as_given(outside)

# %% tags=["remove-input"]
checked = own.where(model=recipe.model, schedule="cosine")
caption = """Clean test accuracy (%) at the last epoch of ANL-CE's recipe for MNIST. The robust loss should end far
above CE. We could not open its authors' table, so no published figure stands beside these."""
checked.table(caption, name="tab-outside")

# %% [markdown]
# ## What the bound is worth
#
# Here is the comparison that Table 5.2 was made for, one loss and one setting at a time, so that no mean can hide a
# loss that the bound harms. Each dataset is taken from its most faithful runs that have three seeds. All of this noise
# is symmetric, which is the kind that the bound is derived for.
# [Under other noise it can do harm](risk_bounding.ipynb#when-the-noise-is-not-symmetric).

# %% tags=["remove-input"]
enough, scarce = {}, {}  # for each dataset, its runs and the name of their table
for each in recorded("5.2", study.records, chosen, [n for p in bounded for n in p]):
    counts = each.results.runs.groupby("dataset")["seed"].nunique()
    for dataset, count in counts.items():
        part = each.results.where(dataset=dataset), evidence["5.2", each.departures]
        (enough if count >= 3 else scarce).setdefault(dataset, part)
judged = enough or scarce
tabled = [runs.where(noise="symmetric") for runs, _ in judged.values()]
tabled = list(filter(None, tabled))

fresh = recorded_by("risk_bounding")  # its `study.unused_seeds` start at 200
fresh = fresh.where(noise="symmetric", seed=lambda seed: seed >= 200)
fresh = fresh.where(seed=chosen) if chosen else fresh

# %% tags=["remove-input"]
gains, rows = {}, {}
for part in [*tabled, photos]:
    for (dataset, rate, model), _ in part.runs.groupby(["dataset", "rate", "model"]):
        here = part.where(dataset=dataset, rate=rate, model=model)
        for with_bound, name in bounded:
            if not (gain := here.paired("loss", with_bound, name)).count:
                continue
            retried = fresh.where(dataset=dataset, rate=rate, model=model)
            again = retried.paired("loss", with_bound, name)
            gains[dataset, rate, model, name] = again or gain
            pair = [(dataset, rate, loss) for loss in (with_bound, name)]
            first, second = (theirs["mean"].get(cell, np.nan) for cell in pair)
            setting = report.setting("symmetric", rate, dataset)
            rows[setting, report.label(model), report.label(name)] = {
                "ours": gain.cell("+.2f"),
                "on fresh seeds": again.cell("+.2f") if again else report.Cell(np.nan),
                "published": report.Cell(first - second, "+.1f"),
            }

# %% tags=["remove-input"]
helped = [gain.above(0) for gain in gains.values()]
clear = [test.holds for test in helped]
tally = f"""clearly helped in {clear.count(True) or "none"} of {len(clear)} cases and clearly harmed in
{clear.count(False) or "none"}"""
results = sum(tabled, Results.of(pd.DataFrame()))
caption = f"""Points of clean test accuracy that the bound adds to each loss at the last epoch, under symmetric noise.
Ours are paired by seed, and clear if the interval leaves out 0. Where a gain was measured again on fresh seeds, that is
the one that counts. The bound {tally}. The published ones are differences
of the thesis's means, on ResNet-18. {results.provenance} {photos.provenance}"""
table = pd.DataFrame.from_dict(rows, "index")
table = table.rename_axis(["setting", "network", "loss"]) if rows else table
study.table(table, caption, "tab-bound-worth")

also = ""
if on_photos:
    also = f""" On photos it changed it by {span([on_photos])}, where stopping early by noisy labels, with no bound,
    changed it by {span([stopping])}."""
    study.say(f"""
        These gains are over training to the last epoch. On the photos the bound adds {span([on_photos])} points to CE,
        and stopping early adds {span([stopping])} without it.
    """)

# %% tags=["remove-input"]
on_ce = [
    gain
    for key, gain in gains.items()
    if key[2:] != (task.model, "ce") and key[3] == "ce"
]
if on_ce:
    places = []
    for (model, epochs), runs in results.runs.groupby(["model", "epochs"], sort=False):
        data = " and ".join(map(report.label, runs["dataset"].unique()))
        called = "a small network" if model == "mlp" else report.label(model)
        places.append(f"{data}, with {called} trained for {epochs} epochs")
    sentence = f"""That is for symmetric noise only, where every wrong label is equally likely. Training down to the
    floor and no further changed the accuracy of plain cross-entropy by {span(on_ce)} points, on the whole of
    {", and of ".join(places)}.{also} Over all the losses and settings, the bound {tally}. Under other
    noise it can do harm."""
    study.answer("bound", sentence, helped)

# %% [markdown]
# ## Verdicts
#
# The chapters on [risk bounding](risk_bounding.ipynb#verdicts), [early stopping](early_stopping.ipynb#verdicts) and
# [the corrections](forward_vs_backward.ipynb#verdicts) judge our runs of Tables 5.2, 6.1 and A.1 on a small network.
# Here we judge the photos, and any other recording of Table 5.2's five pairs. Differences are in points, paired by
# seed, with a 95% t-interval. A claim about the photos must hold for each loss. We chose that rule after seeing the
# runs, over one that asked only for a majority. It is the stricter of the two, but it has not been tried on fresh
# seeds.


# %% tags=["remove-input"]
def for_each_loss(what: str, leads: dict[str, Quantity]) -> Test:
    tests = {
        report.label(name): replace(lead, what=what, spec="+.2f").above(0)
        for name, lead in leads.items()
    }
    return each_of(tests, "loss")


for here, table in judged.values():
    if records or not here.where(model="mlp", dataset=["mnist", "fashion"]):
        judge_pairs(study, here, table)

if photos:
    leads = {name: photos.paired("loss", first, name) for first, name in bounded}
    test = for_each_loss("the bound's gain at the last epoch", leads)
    claim = "On photos under symmetric noise, the bound helps each of the five losses."
    study.claim(claim, test, "Table 5.2", "tab-bound-worth")

    stopped = {name: photos.where(loss=name).policies() for name in paired_losses}
    leads = {
        name: runs.paired("policy", "nes", "last") for name, runs in stopped.items()
    }
    test = for_each_loss("NES minus the last epoch", leads)
    claim = "On photos, NES beats not stopping for each of the five unbounded losses."
    study.claim(claim, test, "after §6.5.2", "tab-photos", "ours")

# %% tags=["remove-input"]
if losing:
    leads = {
        name: losing.where(loss=name).paired("policy", "last", "nes")
        for name in losing.runs["loss"].unique()
    }
    test = for_each_loss("the last epoch minus NES", leads)
    claim = "On photos under asymmetric noise, not stopping beats NES for FCE and GCE."
    study.claim(claim, test, "Table 6.1", "tab-nes-losing")
study.verdicts()

# %% [markdown]
# ## Add your own
#
# Each of these trains for an hour, adds what has finished to a recording, and goes on from there when it is repeated.
# The first adds two seeds to Table 5.2, and needs only a CPU. The second, on a GPU, runs its CIFAR-10 cells to
# protocol.
#
# ```
# noisebound sweep risk_bounding --profile full --table -p seeds 3,4 --minutes 60 \
#     --export book/records/risk_bounding_full.jsonl
# noisebound sweep risk_bounding --profile thesis --table -p dataset cifar10 --minutes 60 \
#     --export book/records/risk_bounding_cifar10.jsonl
# ```
#
# `noisebound book replications` then puts the runs on this page.

# %% tags=["remove-input"]
study
