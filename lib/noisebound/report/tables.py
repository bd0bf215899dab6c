"""Tables of our results and of the sources' published ones. The two never share a cell."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from noisebound._checks import InputError, one_of
from noisebound.report.output import escape
from noisebound.report.style import label, setting

SOURCES = Path(__file__).parent / "sources"
NAMED = ("loss", "dataset", "model", "policy")
Axis = str | Sequence[str]


def with_setting(frame: pd.DataFrame, dataset: bool = False) -> pd.DataFrame:
    """Add a column of headings, `setting`. They name the dataset if asked to, or if there are several."""
    named = dataset or frame["dataset"].nunique() > 1
    described = zip(frame["noise"], frame["rate"], frame["dataset"], strict=True)
    return frame.assign(setting=[setting(noise, rate, name if named else None) for noise, rate, name in described])


def summary(outcomes: pd.DataFrame, rows: Axis, columns: Axis, value: str = "last", digits: int = 1) -> pd.DataFrame:
    """Cells of "mean ± sd" over seeds, in order of appearance. Diverged runs are counted in their cell."""

    def cell(runs: pd.DataFrame) -> str:
        if runs["seed"].duplicated().any():
            raise InputError("a cell mixes runs that differ in more than their seed: add that field to rows or columns")
        values, diverged = runs[value].dropna(), int(runs["diverged"].sum())
        if values.empty:
            return "diverged" if diverged else "–"
        spread = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
        return f"{values.mean():z.{digits}f}{spread}" + (f" ({diverged} of {len(runs)} diverged)" if diverged else "")

    return _pivot(outcomes, rows, columns, cell).fillna("not run")


def published(*tables: str) -> pd.DataFrame:
    """Cells of the sources' tables, one a row, under this library's names: `published("5.2", "5.3")`."""
    known = sorted(path.stem for path in SOURCES.glob("*.csv"))
    frames = [pd.read_csv(SOURCES / f"{one_of(t, known, 'table')}.csv").assign(table=t) for t in tables]
    return pd.concat(frames, ignore_index=True)


def by_kind_of_noise(cells: pd.DataFrame) -> pd.DataFrame:
    """Rename each noise model as the sources' tables do, so that our rows can be matched with theirs."""
    kinds = dict.fromkeys(("symmetric_incl_self", "unstated", "none", "real"), "symmetric")
    kinds |= dict.fromkeys(("mnist", "mnist_grouped", "fashion", "fashion_printed", "cifar10"), "asymmetric")
    kinds |= dict.fromkeys(("superclass_symmetric", "superclass_circular"), "asymmetric")
    return cells.assign(noise=cells["noise"].replace(kinds), rate=cells["rate"].where(cells["noise"] != "real", 0.0))


def published_summary(cells: pd.DataFrame, rows: Axis, columns: Axis) -> pd.DataFrame:
    """Published cells laid out as `summary` lays out ours, to the decimals that the source prints."""
    digits = 1 if (cells["mean"].round(1) == cells["mean"]).all() else 2

    def cell(found: pd.DataFrame) -> str:
        pairs = zip(found["mean"], found["std"], strict=True)
        return " or ".join(f"{mean:.{digits}f}" + ("" if pd.isna(std) else f" ± {std:.2f}") for mean, std in pairs)

    return _pivot(cells, rows, columns, cell).fillna("–")


def _pivot(frame: pd.DataFrame, rows: Axis, columns: Axis, cell: Callable[[pd.DataFrame], str]) -> pd.DataFrame:
    rows, columns = ([axis] if isinstance(axis, str) else list(axis) for axis in (rows, columns))
    frame = frame.assign(**{name: frame[name].map(label) for name in NAMED if name in (*rows, *columns)})
    down, across = (frame[axis].drop_duplicates().set_index(axis).index for axis in (rows, columns))
    cells = {
        (_key(row), _key(column)): cell(group)
        for row, line in frame.groupby(rows, dropna=False)
        for column, group in line.groupby(columns, dropna=False)
    }
    return pd.DataFrame([[cells.get((_key(r), _key(c))) for c in across] for r in down], down, across, dtype=object)


def _key(value: object) -> tuple[object, ...]:
    return tuple(None if pd.isna(part) else part for part in (value if isinstance(value, tuple) else (value,)))


def _origins(results: pd.DataFrame) -> str:
    if "origin" not in results:
        return ""
    counts = results.groupby(["origin", "machine"], sort=False)["run"].nunique()
    text = "".join(
        f"; {f'{count} run' + 's' * (count > 1) + ' ' if len(counts) > 1 else ''}{origin} on {escape(machine)}"
        for (origin, machine), count in counts.items()
    )
    versions = {escape(machine.rpartition(", ")[2]) for _, machine in counts.index}
    if len(counts) > 1 and len(versions) == 1:
        return f"{text.replace(f', {min(versions)}', '')}; {min(versions)}"
    return text


def provenance(results: pd.DataFrame) -> str:
    """What made these results, for a caption: "Ours: mnist5k, MLP, 40 epochs, 3 seeds; recorded on …"."""

    def listed(column: str) -> str:
        return " and ".join(escape(label(str(value))) for value in results[column].unique())

    sizes = results["subset"].dropna().unique()
    cut = f" (cut to {int(sizes[0])} samples)" if len(sizes) else ""
    seeds, diverged = results["seed"].nunique(), results.loc[results["diverged"], "run"].nunique()
    fewest = results.groupby(["dataset", "noise", "rate", "loss"], dropna=False)["seed"].nunique().min()
    length = f"{listed('epochs')} epochs, {f'{fewest} to ' * int(fewest < seeds)}{seeds} seed{'s' * (seeds > 1)}"
    text = f"Ours: {listed('dataset')}{cut}, {listed('model')}, {length}{_origins(results)}."
    return text + (f" Runs that diverged ({diverged}) count only up to that point." if diverged else "")
