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
# **Do the results hold on the sources' own datasets?** The other chapters train on 5,000 digits so that the book builds
# on a laptop. Larger runs are made once and *recorded* in `book/records/`, with their command and hardware. This page
# trains nothing. It sets those records beside the published cells, and says where they depart from the protocol.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # has no effect here: nothing is trained
device: str = "auto"  # has no effect here
seeds: list[int] = None  # show only these seeds of each recording
records: str = None  # a folder of recordings, in place of the book's own

# %% tags=["hide-input"]
import pandas as pd

import noisebound as nb
from noisebound import report

settings = nb.experiments.settings(globals())
chosen_seeds = settings.seeds if seeds is not None else None
report.settings({"profile": settings.profile, "seeds": chosen_seeds or "all"})

# %% tags=["hide-input"]
# Each chapter's published tables, and the protocol that its thesis profile follows.
TABLES = {
    "risk_bounding": ["5.2", "5.3", "C.4"],
    "early_stopping": ["6.1"],
    "forward_vs_backward": ["A.1"],
    "label_confidence": ["supp2"],
}
CELL = ["dataset", "noise", "rate", "loss", "policy", "metric"]


def published_cells(chapter: str) -> pd.DataFrame:
    cells = report.published(*TABLES[chapter]).fillna({"rate": 0.6})
    # Table 6.1 names no metric, but its rows for the larger datasets look like top-5.
    top5 = cells["metric"].eq("top5") | cells["note"].astype(str).str.contains("top-5")
    cells["metric"] = top5.map({True: "top-5", False: "top-1"})
    return report.by_kind_of_noise(cells).drop_duplicates(CELL)


def our_cells(curves: pd.DataFrame) -> pd.DataFrame:
    """One row a run, stopping policy and metric."""
    if chosen_seeds:
        curves = curves[curves["seed"].isin(chosen_seeds)]
    parts = []
    for metric, column in (("top-1", "test_accuracy"), ("top-5", "test_top5")):
        runs = nb.experiments.outcomes(curves, column)
        parts += [
            runs.assign(policy=p, metric=metric, value=runs[p])
            for p in ("last", "nes", "es")
        ]
    return report.by_kind_of_noise(pd.concat(parts))


recordings = {
    name: recording
    for name, recording in nb.experiments.recordings(settings.records).items()
    if recording.chapter in TABLES and recording.profile == "thesis"
    if "--table" in recording.command.split()
    if not chosen_seeds or recording.curves["seed"].isin(chosen_seeds).any()
}
ours = {
    name: our_cells(recording.curves).merge(
        published_cells(recording.chapter)[[*CELL, "table"]]
    )
    for name, recording in recordings.items()
}
in_order = sorted(ours, key=lambda name: list(TABLES).index(recordings[name].chapter))
ours = {name: ours[name] for name in in_order if len(ours[name])}

# %% [markdown]
# ## What has been run
#
# A cell counts as *to protocol* when the `thesis` profile made it with nothing overridden. Even that profile rests on
# our assumptions wherever a source is silent, and each chapter lists them.


# %% tags=["hide-input"]
def departures(name: str) -> list[str]:
    changed = recordings[name].overrides.items()
    return [f"{field} = {value}" for field, value in changed if field != "dataset"]


coverage = []
for chapter in TABLES:
    for number, cells in published_cells(chapter).groupby("table", sort=False):
        run = {True: set(), False: set()}
        for name, found in ours.items():
            run[bool(departures(name))] |= set(
                found.query("table == @number")[CELL].itertuples(index=False)
            )
        exact, departing = len(run[False]), len(run[True] - run[False])
        title = (
            "Ahn et al., supplement Table 2"
            if number == "supp2"
            else f"Thesis Table {number}"
        )
        coverage.append(
            (title, len(cells), exact, departing, len(cells) - exact - departing)
        )
headings = [
    "source",
    "published cells",
    "run to protocol",
    "run with departures",
    "not run",
]
report.table(
    pd.DataFrame(coverage, columns=headings),
    "The published cells, and how many have a recording.",
    "tab-coverage",
)

# %% [markdown]
# ## Ours beside the published
#
# Tables 5.2 and 5.3 come from a ResNet-18 trained for 100 epochs or more; Table 6.1 does not name its network. Where a
# recording uses a smaller network or a shorter run, compare the pattern and not the level: a network that trains for
# less also has less time to memorise. For Table 6.1, symmetric noise on MNIST and Fashion-MNIST redraws a label from
# all ten classes, so a tenth of the redrawn labels stay right.

# %% tags=["hide-input"]
for name, cells in ours.items():
    recording = recordings[name]
    theirs = published_cells(recording.chapter).merge(
        cells[["dataset", "noise", "rate"]].drop_duplicates()
    )
    cells, theirs = (
        frame.assign(
            setting=[
                report.setting(row.noise, row.rate, row.dataset)
                + (", top-5" if row.metric == "top-5" else "")
                for row in frame.itertuples()
            ]
        )
        for frame in (cells, theirs)
    )
    rows = ["loss", "policy"] if theirs["policy"].nunique() > 1 else ["loss"]
    theirs = pd.concat(group for _, group in theirs.groupby("loss", sort=False))
    printed = report.published_summary(theirs, rows, "setting")
    measured = (
        report.summary(cells, rows, "setting", "value")
        .reindex_like(printed)
        .fillna("not run")
    )
    sides = {
        (column, side): frame[column]
        for column in printed
        for side, frame in (("ours", measured), ("published", printed))
    }
    changes = departures(name)
    note = (
        f"**Departures from the protocol:** {report.escape(', '.join(changes))}."
        if changes
        else "No departure from the protocol."
    )
    caption = f"""Clean test accuracy (%), mean ± sd, beside Table {" and ".join(theirs["table"].unique())} as
    published. {report.provenance(cells)} {note}"""
    report.show(
        report.table(
            pd.DataFrame(sides),
            caption,
        ),
        report.origin(recording),
    )

# %% [markdown]
# ## Verdicts
#
# Differences are in points of clean top-1 accuracy, paired by seed and averaged over a recording's cells, with a 95%
# t-interval.


# %% tags=["hide-input"]
def mean_difference(
    cells: pd.DataFrame, column: str, first: str, second: str
) -> report.Estimate:
    others = [field for field in [*CELL, "seed"] if field != column]
    wide = cells.query("metric == 'top-1'").pivot(
        index=others, columns=column, values="value"
    )
    return report.estimate(
        (wide[first] - wide[second]).groupby("seed").mean(skipna=False)
    )


found = []
for name, cells in ours.items():
    chapter, where = (
        recordings[name].chapter,
        " and ".join(map(report.label, cells["dataset"].unique())),
    )
    where += f" ({report.label(cells['model'].iloc[0])})"
    if chapter == "risk_bounding":
        names = cells["loss"].unique()
        for loss in (loss for loss in names if f"{loss}+b" in names):
            gain = mean_difference(cells, "loss", f"{loss}+b", loss)
            claim = f"The bound improves {report.label(loss)} on {where}."
            found.append(
                report.Verdict(
                    claim,
                    "§5.5.3",
                    "bounded minus unbounded is above zero.",
                    f"{gain}.",
                    gain.above(0),
                )
            )
    if chapter == "early_stopping":
        regret, gain = (
            mean_difference(cells, "policy", *pair)
            for pair in (("es", "nes"), ("nes", "last"))
        )
        found += [
            report.Verdict(
                f"NES is about as good as clean early stopping on {where}.",
                "§6.5.2",
                "ES minus NES is below 1 point.",
                f"{regret}.",
                regret.below(1),
            ),
            report.Verdict(
                f"NES beats not stopping on {where}.",
                "§6.5.2",
                "NES minus the last epoch is above zero.",
                f"{gain}.",
                gain.above(0),
            ),
        ]
report.verdicts(found)

# %% [markdown]
# ## Add your own
#
# On a GPU, this records one dataset's columns of Table 5.2 to protocol and puts them on this page:
#
# ```
# noisebound sweep risk_bounding --profile thesis --table -p dataset cifar10 \
#     --export book/records/risk_bounding_cifar10.jsonl
# noisebound book replications
# ```
