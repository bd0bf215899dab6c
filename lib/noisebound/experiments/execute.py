"""Train what the store lacks, and return everything that was asked for."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from noisebound._checks import InputError, whole
from noisebound.experiments import local
from noisebound.experiments.description import Run
from noisebound.experiments.jobs import Job
from noisebound.experiments.planning import Planner
from noisebound.experiments.results import frame
from noisebound.experiments.store import Store


def plan(runs: Run | Iterable[Run], device: str, executor: str) -> list[Job]:
    planner = Planner(device, executor)
    jobs = [planner.job(run) for run in ([runs] if isinstance(runs, Run) else runs)]
    if not jobs:
        raise InputError("the grid is empty: give each of its axes at least one value")
    return list({(job.key, repr(job.labels)): job for job in jobs}.values())


def check(runs: Run | Iterable[Run], device: str = "auto", *, executor: str = "local") -> int:
    """Raise the error that `run` would, but train nothing. Returns the number of distinct runs."""
    return len({job.key for job in plan(runs, device, executor)})


def worker_limit(workers: int | None = None) -> int | None:
    if workers is None and (text := os.environ.get("NOISEBOUND_WORKERS")):
        return whole(int(text) if text.isdecimal() else text, "NOISEBOUND_WORKERS")
    return None if workers is None else whole(workers, "workers")


def run(
    runs: Run | Iterable[Run],
    device: str = "auto",
    *,
    store: str | Path | None = None,
    workers: int | None = None,
    executor: str = "local",
) -> pd.DataFrame:
    """Train whichever runs the store lacks, and return them all: one row a run and epoch.

    Every run is checked before the first one trains, and is stored as it finishes. `workers` caps the processes
    on this machine, and does not change the results. `executor="slurm"` submits job arrays and waits for them.
    """
    workers, jobs, results = worker_limit(workers), plan(runs, device, executor), Store(store)
    records = {job.key: results.read(job.key) for job in jobs}
    if missing := {job.key: job for job in jobs if records[job.key] is None}:
        _train(missing, len(records), results, workers, executor)
        records |= {key: results.read(key) for key in missing}
    return frame([{**(records[job.key] or {}), "run": job.labels} for job in jobs])


def _train(missing: dict[str, Job], wanted: int, store: Store, workers: int | None, executor: str) -> None:
    store.check_writable()
    jobs, failures = list(missing.values()), []
    done = {key: epochs for key, epochs in store.progress().items() if key in missing}
    bar = tqdm(
        desc=f"{len(jobs)} of {wanted} runs to train on {jobs[0].device.name}",
        total=sum(job.schedule.epochs for job in jobs),
        initial=sum(done.values()),
        unit=" epochs",
        mininterval=0.2 if sys.stderr.isatty() else 5,
        smoothing=0,
    )

    def tick() -> None:
        done.update({key: max(n, done.get(key, 0)) for key, n in store.progress().items() if key in missing})
        bar.update(sum(done.values()) - bar.n)

    if executor == "slurm":
        from noisebound.experiments import slurm

        ended = slurm.execute(jobs, store, tick)
    else:
        ended = local.execute(jobs, store, workers, tick)
    with bar, closing(ended):
        for job, failure in ended:
            done[job.key] = job.schedule.epochs
            tick()
            if failure:
                which = ", ".join(f"{name}={job.labels[name]}" for name in ("dataset", "model", "loss", "seed"))
                failures.append(f"The run with {which} {failure}.")
                bar.write(failures[-1], file=sys.stderr)
    if failures:
        raise RuntimeError(f"{len(failures)} of {len(jobs)} runs failed; the rest are stored. {failures[0]}")
