"""Measurements: plain numbers that a chapter took from data which a reader may lack."""

import json
from pathlib import Path
from typing import Any

from noisebound._checks import InputError, readable_format
from noisebound._files import records_folder, write_export

FORMAT = 2


def export_measurements(values: dict[str, Any], path: str | Path) -> None:
    """Write plain numbers that a chapter measured on data which a reader may lack, one entry a line."""
    if Path(path).suffix != ".json":
        raise InputError(f"measurements are written to a name that ends in .json, not to {path}")
    entries = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
    write_export(Path(path), f'{{"format": {FORMAT}, "entries": {len(values)}, "values": {{\n{entries}\n}}}}\n')


def measurements(name: str, folder: str | Path | None = None) -> dict[str, Any]:
    """What `export_measurements` wrote to `NAME.json` in a folder. By default, the book's own."""
    path = records_folder(folder) / f"{name}.json"
    try:
        content = json.loads(path.read_bytes())
        if readable_format(content.pop("format"), FORMAT, path) == 1:
            return content
        if len(content["values"]) == content["entries"]:
            return content["values"]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is missing or is not a whole file of measurements: export it again")
