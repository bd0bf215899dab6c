"""`noisebound pin`: accept the library's present code. Earlier runs are retired, unless the editor vouches for them."""

import ast
import json
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from noisebound import _source
from noisebound._checks import one_of
from noisebound._files import write_whole
from noisebound.cli import probes
from noisebound.experiments import library
from noisebound.experiments.identity import short_hash
from noisebound.experiments.jobs.planning import Planner
from noisebound.experiments.store import Store

Curves = dict[str, list[float | None]]
SMOOTH = ("train_loss", "bound", "told_rate", "kept")  # the other metrics count predictions


def curves(chosen: dict[str, probes.Probe]) -> dict[str, Curves]:
    """Each probe's metrics, trained now."""
    planner = Planner("cpu")
    found = {}
    with TemporaryDirectory() as empty:
        for label, probe in chosen.items():
            record, tensors = planner.job(probe.run).train(Store(empty), lambda: None)
            told = {name: [record["run"][name]] for name in ("bound", "told_rate")}
            found[label] = record["metrics"] | told | {"kept": _sizes(tensors)}
    return found


def _sizes(kept: Any) -> list[float]:
    """The length of each tensor in a nest of dictionaries and lists."""
    if isinstance(kept, dict | list):
        parts = kept.values() if isinstance(kept, dict) else kept
        return [size for part in parts for size in _sizes(part)]
    return [round(kept.double().norm().item(), 5)] if hasattr(kept, "norm") else []


def same(pinned: Curves, now: Curves) -> bool:
    """A loss must match to 1 part in 2,000. Rounding on another processor may turn one prediction of a few dozen."""
    for metric, values in pinned.items():
        if metric not in now or len(now[metric]) != len(values):
            return False
        old = np.nan_to_num(np.array(values, float))
        gaps = np.abs(np.nan_to_num(np.array(now[metric], float)) - old)
        if metric in SMOOTH and (gaps > 5e-4 * np.maximum(np.abs(old), 0.1)).any():
            return False
        if metric not in SMOOTH and np.median(gaps) > 0.05:
            return False
    return True


def differing(now: dict[str, Curves]) -> list[str]:
    """The probes that no longer give their pinned curves."""
    pinned = library.pinned()["probes"]
    return [label for label in now if label in pinned and not same(pinned[label], now[label])]


def _homes() -> dict[str, list[str]]:
    """The pin's, and the module of each function or class that it has not seen before."""
    new: dict[str, list[str]] = {}
    for module, text in _source.IMPORTED.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                new.setdefault(node.name, []).append(_source.module_name(module))
    return dict(sorted((new | library.pinned()["homes"]).items()))


def move(same_results: bool = False, changed: Sequence[str] = ()) -> None:
    """`same_results` claims that the edit changes no number, and `changed` that it changes only runs with those names.

    The probes can refute such a claim, and cannot prove it.
    """
    pin = library.pinned()
    modules = library.digests(_source.IMPORTED)
    chosen = probes.probes()
    known = sorted({name for probe in chosen.values() for name in probe.names})
    retired = [one_of(name, known, "name") for name in changed]
    claimed = same_results or bool(retired)
    if not claimed and not library.edits():
        return print("The library is as it was pinned.")

    now = curves(chosen)
    moved = differing(now)
    mark = short_hash(modules)[:12]
    if not claimed:
        _write(mark, versions={}, modules=modules, homes=_homes(), probes=now)
        return print(
            "The pin has moved, and every stored and recorded run is retired. If your edit changes no number, "
            f"restore {library.PIN}, and say so with `noisebound pin --same-results`."
        )
    refuting = [label for label in moved if not set(retired) & set(chosen[label].names)]
    if refuting:
        raise RuntimeError(
            f"the pin stays, as your edit changes these short runs too: {', '.join(refuting)}. "
            "Name what it changes with --changed, or run `noisebound pin` alone to retire every run"
        )
    unmoved = {label: found for label, found in pin["probes"].items() if label not in moved}
    versions = pin["versions"] | dict.fromkeys(retired, mark)
    # A probe keeps its first curve, so that small drifts cannot add up.
    _write(pin["generation"], versions=versions, modules=modules, homes=_homes(), probes=now | unmoved)
    which = f"all runs but those that name {', '.join(retired)}" if retired else "all runs"
    print(f"The library is pinned. On your word {which} are kept: {len(now)} short runs did not refute it.")


def _write(generation: int | str, **tables: dict[str, Any]) -> None:
    """One entry a line, for short diffs."""
    blocks = [f'"generation": {json.dumps(generation)}']
    for name, table in tables.items():
        entries = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        blocks.append(f'"{name}": {{\n{entries}\n}}')
    write_whole(library.PIN, ("{" + ",\n".join(blocks) + "}\n").encode())
