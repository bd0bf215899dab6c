"""Recordings: finished runs, copied out of the store into `book/records/` with the command that made them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from noisebound._checks import InputError
from noisebound._files import book_folder, write_whole
from noisebound.experiments.results import frame
from noisebound.experiments.store import Store

FORMAT = 1


class Recording(NamedTuple):
    chapter: str
    profile: str
    command: str
    overrides: dict[str, Any]  # of the profile's settings
    machines: list[str]
    curves: pd.DataFrame


def export(
    keys: Iterable[str],
    path: str | Path,
    *,
    chapter: str,
    profile: str,
    command: str,
    overrides: dict[str, Any] | None = None,
    store: str | Path | None = None,
) -> None:
    """Write a header line and then one line a run, for keys from the `run` column. Arrays are left out."""
    lines: list[dict[str, Any]] = [
        {"format": FORMAT, "chapter": chapter, "profile": profile, "command": command, "overrides": overrides or {}}
    ]
    for key in dict.fromkeys(keys):
        if (record := Store(store).read(key)) is None:
            raise InputError(f"the store holds no run {key!r}: finish the runs before exporting them")
        lines.append(record | {"arrays": {}})
    try:
        write_whole(Path(path), "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode())
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): the runs are stored, so export elsewhere") from None


def recordings(folder: str | Path | None = None) -> dict[str, Recording]:
    """Every `NAME.jsonl` in a folder, by name. By default, the book's own."""
    folder = book_folder() / "book" / "records" if folder is None else Path(folder)
    return {path.stem: _read(path) for path in sorted(folder.glob("[!.]*.jsonl"))}


def export_measurements(values: dict[str, Any], path: str | Path) -> None:
    """Write plain numbers that a chapter measured on data which a reader may lack, one entry a line."""
    entries = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in {"format": FORMAT, **values}.items())
    if Path(path).suffix != ".json":
        raise InputError(f"measurements are written to a name that ends in .json, not to {path}")
    try:
        write_whole(Path(path), ("{\n" + ",\n".join(entries) + "\n}\n").encode())
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): choose another place") from None


def measurements(name: str, folder: str | Path | None = None) -> dict[str, Any]:
    """What `export_measurements` wrote to `NAME.json` in a folder. By default, the book's own."""
    path = (book_folder() / "book" / "records" if folder is None else Path(folder)) / f"{name}.json"
    try:
        values = json.loads(path.read_bytes())
        if (version := values.pop("format")) <= FORMAT:
            return values
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is missing or is not a whole file of measurements: export it again") from None
    raise InputError(f"{path} has format {version}, newer than this noisebound reads: upgrade noisebound")


def _read(path: Path) -> Recording:
    try:
        header, *records = (json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip())
        if header["format"] <= FORMAT:
            machines = {"{hardware} in {precision}, torch {torch}".format(**r["provenance"]) for r in records}
            about = {name: header[name] for name in ("chapter", "profile", "command", "overrides")}
            return Recording(**about, machines=sorted(machines), curves=frame(records))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a whole recording: export it again, or move it away") from None
    raise InputError(f"{path} has format {header['format']}, newer than this noisebound reads: upgrade noisebound")
