"""`noisebound sweep`: a chapter's cells run as a script, as far as is needed to learn its grid."""

import io
import re
import shlex
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from noisebound import experiments
from noisebound._checks import InputError, one_of
from noisebound._files import book_folder
from noisebound.cli.exercises import HEADING
from noisebound.experiments import estimates, execute
from noisebound.experiments.store import Store


def cells(chapter: str, parameters: dict[str, Any]) -> Iterator[experiments.Settings]:
    """Run the chapter's code cells as papermill would, yielding its settings after each once they exist."""
    sources = {path.stem: path for path in sorted((book_folder() / "nbsrc").glob("*.py"))}
    path = sources[one_of(chapter, sources, "chapter")]
    matplotlib.use("agg")
    namespace: dict[str, Any] = {"__name__": "__main__", "__sweep__": True, "In": []}
    for header, code in re.findall(r"(?ms)^# %%(.*?)\n(.*?)(?=^# %%|\Z)", path.read_text("utf-8")):
        if f"# {HEADING}" in map(str.rstrip, code.splitlines()):
            return
        namespace["In"].append(code)
        with redirect_stdout(io.StringIO()):
            exec(compile(code, f"<a cell of {path.name}>", "exec"), namespace)
        if '"parameters"' in header:
            namespace["In"].append("# Parameters\n" + "".join(f"{k} = {v!r}\n" for k, v in parameters.items()))
            namespace.update(parameters)
        if isinstance(settings := namespace.get("settings"), experiments.Settings):
            settings.sweeping = settings.sweeping and not settings.table
            yield settings


def sweep(
    chapter: str,
    profile: str,
    device: str,
    executor: str,
    parameters: list[tuple[str, str]],
    table: bool,
    dry_run: bool,
    export: str | None,
) -> None:
    if export and (dry_run or Path(export).suffix != ".jsonl"):
        raise InputError("--export takes a name that ends in .jsonl, and cannot go with --dry-run")
    given = {"profile": profile, "device": device, **dict(parameters)}
    steps = cells(chapter, given if executor == "local" else {**given, "executor": executor})
    settings = next((found for found in steps if found.table), None)
    if settings is None:
        raise InputError(f"{chapter} trains nothing with these parameters: run it with `noisebound book {chapter}`")
    first, later = (settings.table, []) if table else (settings.table + settings.others, settings.later)
    if dry_run:
        return _describe(first, later, settings)
    wanted = experiments.check(first + later, settings.device, executor=settings.executor) if later else 0
    settings.run(first)
    for _ in steps if len(settings.used) < wanted else ():  # some runs depend on the results of others
        if len(settings.used) >= wanted:
            break
    print(f"The store {Store().root} holds all {len(settings.used)} runs of {chapter}.")
    if export:
        words = [word for pair in parameters for word in ("-p", *pair)]
        command = shlex.join(
            ["noisebound", "sweep", chapter, "--profile", settings.profile, *["--table"] * table, *words]
        )
        experiments.export(
            settings.used,
            export,
            chapter=chapter,
            profile=settings.profile,
            command=command,
            overrides=settings.overrides,
        )
        print(f"They are recorded in {export}.")


def _describe(first: list[experiments.Run], later: list[experiments.Run], settings: experiments.Settings) -> None:
    planned = execute.plan(first + later, settings.device, settings.executor)
    store, jobs = Store(), {job.key: job for job in planned}
    left = {key: job for key, job in jobs.items() if store.read(key) is None}
    rows = [{"dataset": j.labels["dataset"], "model": j.labels["model"], "wanted": 1} for j in jobs.values()]
    table = pd.DataFrame(rows, list(jobs)).assign(done=lambda t: ~t.index.isin(left), left=lambda t: t.index.isin(left))
    if settings.executor == "local":
        seconds = estimates.seconds_left(list(left.values()), store.progress(), execute.worker_limit())
        table["time"] = pd.Series(seconds, dtype=float)
    table = table.groupby(["dataset", "model"], sort=False).sum()
    table.loc[("all", ""), :] = table.sum()
    clock = {"time": lambda seconds: str(timedelta(seconds=int(seconds)))}
    print(table.round().astype(int).reset_index().to_string(index=False, formatters=clock))
    if later:
        print("Some runs depend on the results of others, so the counts of done and left are approximate.")
    if settings.executor == "local":
        print(f"Times are estimated from a few batches on {planned[0].device.hardware}.")
    else:
        print("For a time estimate, repeat this on a compute node without --executor.")
