"""A chapter run as a script, with no Jupyter, to learn which runs it asks for."""

import hashlib
import io
import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import matplotlib

from noisebound._checks import one_of
from noisebound._files import book_folder
from noisebound.experiments import Run, Settings, records
from noisebound.experiments.execute import Runner
from noisebound.experiments.parameters import INJECTED
from noisebound.experiments.store import Record

Answer = Callable[[Settings, list[Run]], list[Record]]
EXERCISES = "# ## Exercises"


class Unanswered(BaseException):
    """Raised by an `Answer` to end the script where it needs results."""


def unanswered(settings: Settings, runs: list[Run]) -> list[Record]:
    raise Unanswered


def replayed(runner: Runner, runs: list[Run]) -> list[Record]:
    """An answer that trains nothing."""
    found = [record for run in runs if (record := runner.find(run))]
    if len(found) < len(runs):
        raise Unanswered
    return found


def source(chapter: str) -> str:
    sources = {path.stem: path for path in sorted((book_folder() / "nbsrc").glob("*.py"))}
    return sources[one_of(chapter, sources, "chapter")].read_text("utf-8-sig")


def cells(text: str, parameters: dict[str, Any], namespace: dict[str, Any], tagged: bool = False) -> Iterator[None]:
    """Run a chapter's cells as papermill would, up to its exercises: all, or those tagged `parameters` and `runs`."""
    matplotlib.use("agg")
    namespace |= {"__name__": "__main__", "In": []}
    for header, code in re.findall(r"(?ms)^# %%(.*?)\n(.*?)(?=^# %%|\Z)", text):
        if EXERCISES in map(str.rstrip, code.splitlines()):
            return
        if tagged and not re.search(r'"(parameters|runs)"', header):
            continue
        namespace["In"].append(code)
        name = f"<cell {hashlib.sha256(code.encode()).hexdigest()[:12]}>"
        linecache.cache[name] = len(code), None, code.splitlines(True), name  # as IPython does, for fingerprints
        exec(compile(code, name, "exec"), namespace)
        if '"parameters"' in header:
            namespace["In"].append(INJECTED + "".join(f"{k} = {v!r}\n" for k, v in parameters.items()))
            namespace.update(parameters)
        yield


def _settings(namespace: dict[str, Any]) -> Settings | None:
    found = (vars(value).get("settings", value) for value in namespace.values() if hasattr(value, "__dict__"))
    return next((value for value in found if isinstance(value, Settings)), None)


def declared(
    chapter: str, parameters: dict[str, Any], answer: Answer = unanswered, table: bool = False
) -> tuple[Settings | None, bool]:
    """The chapter's settings, which hold its `table` and `others`; and whether those are all that it asks for.

    `answer` is called if some runs depend on the results of others. `table` stops at the main table.
    A chapter with no cell tagged `runs` is run as far as its call of `Settings.check`.
    """
    text, namespace = source(chapter), {"__sweep__": answer}
    tagged = bool(re.search(r'(?m)^# %%.*"runs"', text))
    with redirect_stdout(io.StringIO()), suppress(Unanswered):
        for _ in cells(text, parameters, namespace, tagged):
            if (found := _settings(namespace)) and found.table and (table or not (tagged or found.later)):
                break
        return _settings(namespace), True
    return _settings(namespace), table


def asked(recording: Path, runner: Runner) -> dict[str, Run]:
    """The runs that a recording's chapter asks for today, by description. Nothing is trained."""
    header, runs = records.read(recording)[0], []
    for parameters in header["parameters"]:
        given = {"profile": header["profile"], **parameters, "device": "cpu"}
        settings, _ = declared(header["chapter"], given, lambda _, wanted: replayed(runner, wanted))
        runs += settings.table + settings.others if settings else []
    return {runner.planner.describe(run): run for run in runs}
