"""Records as tidy tables, and stopping as a query on them."""

from pathlib import Path

import numpy as np
import pandas as pd

from noisebound._checks import InputError, one_of
from noisebound.data import Split
from noisebound.experiments.description import Run
from noisebound.experiments.planning import Planner
from noisebound.experiments.store import Record, Store
from noisebound.training import stopping_epoch

POLICIES = {"nes": "noisy_validation_accuracy", "es": "clean_validation_accuracy"}


def frame(records: list[Record]) -> pd.DataFrame:
    """One row a run and epoch. Columns before `epoch` describe the run; those after it are metrics."""
    runs = pd.DataFrame(
        {"run": r["key"], **r["run"], "diverged": r["diverged"], "seconds": r["provenance"]["seconds"]} for r in records
    )
    runs = runs.astype(dict.fromkeys(("realised_rate", "told_rate", "bound"), float))
    lengths = [len(record["metrics"]["train_loss"]) for record in records]
    columns = {"epoch": np.concatenate([np.arange(1, length + 1) for length in lengths])}
    for name in dict.fromkeys([*(name for record in records for name in record["metrics"]), *POLICIES.values()]):
        values = [r["metrics"].get(name, [None] * length) for r, length in zip(records, lengths, strict=True)]
        columns[name] = np.array([value for run in values for value in run], dtype=float)
    return runs.loc[runs.index.repeat(lengths)].reset_index(drop=True).assign(**columns)


def outcomes(curves: pd.DataFrame, metric: str = "test_accuracy", patience: int = 10) -> pd.DataFrame:
    """One row a run: `metric` at the `last` epoch, and where `nes` and `es` stop, with the epochs they keep.

    `last` is NaN if the run diverged; `nes` and `es` are NaN if it has no validation split.
    """
    first_metric = curves.columns.tolist().index("epoch")
    one_of(metric, curves.columns[first_metric + 1 :], "metric")
    values, rows = curves[metric].to_numpy(), []
    scores = {policy: curves[column].to_numpy() for policy, column in POLICIES.items()}
    # Two descriptions can share a key, as a loss under two names does, so a run is told by its labels too.
    described = curves.iloc[:, :first_metric].reset_index(drop=True)
    number = described.groupby(list(described.columns), dropna=False, sort=False).ngroup()
    runs, epochs = described[~number.duplicated()].reset_index(drop=True), curves["epoch"].to_numpy()
    for _, positions in sorted(number.groupby(number).indices.items(), key=lambda item: item[1][0]):
        at = positions[np.unique(epochs[positions], return_index=True)[1]]
        row = {"last": values[at[-1]]}
        for policy in POLICIES:
            epoch = stopping_epoch(scores[policy][at], patience)
            row |= {policy: values[at[epoch - 1]] if epoch else np.nan, f"{policy}_epoch": epoch or np.nan}
        rows.append(row)
    return runs.join(pd.DataFrame(rows))


def stored(store: str | Path | None = None) -> pd.DataFrame:
    """Every run in the store, as `run` would return them."""
    results = Store(store)
    records = [record for path in sorted(results.root.glob("*.json")) if (record := results.read(path.stem))]
    if not records:
        raise InputError(f"the store {results.root} holds no runs: check NOISEBOUND_STORE")
    return frame(records)


def arrays(key: str, store: str | Path | None = None) -> dict[str, np.ndarray]:
    """The arrays stored with the run whose `run` column is `key`, such as its predictions at each epoch."""
    if (record := Store(store).read(key)) is None:
        raise InputError(f"the store holds no run {key!r}: pass a value from the `run` column of run()'s table")
    return {name: np.array(values) for name, values in record["arrays"].items()}


def split_of(run: Run) -> Split:
    """The rows and noisy labels that this run trains on."""
    return Planner().noised(run.resolved()).split
