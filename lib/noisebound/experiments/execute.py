"""Train what the store lacks, spread over the machine's cores."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from tqdm import tqdm

from noisebound._checks import InputError, whole
from noisebound.experiments.description import Run
from noisebound.experiments.jobs import Job
from noisebound.experiments.planning import Planner
from noisebound.experiments.results import frame
from noisebound.experiments.store import Store


def plan(runs: Run | Iterable[Run], device: str) -> list[Job]:
    planner = Planner(device)
    jobs = [planner.job(run) for run in ([runs] if isinstance(runs, Run) else runs)]
    if not jobs:
        raise InputError("the grid is empty: give each of its axes at least one value")
    return list({(job.key, repr(job.labels)): job for job in jobs}.values())


def check(runs: Run | Iterable[Run], device: str = "auto") -> int:
    """Raise the error that `run` would, but train nothing. Returns the number of distinct runs."""
    return len({job.key for job in plan(runs, device)})


def run(
    runs: Run | Iterable[Run], device: str = "auto", *, store: str | Path | None = None, workers: int | None = None
) -> pd.DataFrame:
    """Train whichever runs the store lacks, and return them all: one row a run and epoch.

    Every run is checked before the first one trains, and is stored as it finishes. `workers` caps the
    processes on a CPU; it does not change the results.
    """
    workers = joblib.cpu_count(only_physical_cores=True) if workers is None else whole(workers, "workers")
    jobs, results = plan(runs, device), Store(store)
    records = {job.key: results.read(job.key) for job in jobs}
    if missing := list({job.key: job for job in jobs if records[job.key] is None}.values()):
        results.check_writable()
        description = f"{len(missing)} of {len(records)} runs to train on {jobs[0].device.name}"
        total = sum(job.schedule.epochs for job in missing)
        pause = 0.2 if sys.stderr.isatty() else 5
        with tqdm(total=total, desc=description, unit=" epochs", mininterval=pause, smoothing=0.05) as bar:
            failures = [failure for failure in _spread(missing, results, workers, bar) if failure]
        if failures:
            raise RuntimeError(f"{len(failures)} of {len(missing)} runs failed; the rest are stored. {failures[0]}")
        records |= {job.key: results.read(job.key) for job in missing}
    return frame([{**(records[job.key] or {}), "run": job.labels} for job in jobs])


def _spread(jobs: list[Job], store: Store, workers: int, bar: tqdm) -> Iterator[str | None]:
    """Small networks on a CPU get a process each. Anything else has the whole device, one run at a time."""
    pooled = {job.key: job for job in jobs if job.device.name == "cpu" and not job.large}
    if workers == 1 or len(pooled) == 1:
        pooled = {}
    if pooled:
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        for key, failure in pool(joblib.delayed(_attempt)(job.packed(), store) for job in pooled.values()):
            bar.update(pooled[key].schedule.epochs)
            yield failure
    for job in jobs:
        if job.key not in pooled:
            end = bar.n + job.schedule.epochs
            yield _attempt(job, store, bar.update)[1]
            bar.update(end - bar.n)


def _attempt(job: Job, store: Store, after_epoch: Callable[[], Any] = lambda: None) -> tuple[str, str | None]:
    """Whoever trains a run stores it, so an interruption elsewhere cannot lose it. A failure spares the rest."""
    try:
        store.write(job.train(after_epoch))
    except Exception as error:
        which = ", ".join(f"{name}={job.labels[name]}" for name in ("dataset", "model", "loss", "seed"))
        return job.key, f"The run with {which} raised {type(error).__name__}: {' '.join(str(error).split())}"
    return job.key, None
