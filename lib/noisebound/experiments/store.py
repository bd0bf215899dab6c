"""The result store: one JSON file a run, named by its key. docs/store.md gives the format."""

import json
import warnings
from pathlib import Path
from typing import Any

from noisebound._checks import InputError
from noisebound._files import folder, write_whole

FORMAT = 1
Record = dict[str, Any]


class Store:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = folder("store") if root is None else Path(root).expanduser().absolute()

    def path(self, key: str) -> Path:
        return self.root / f"{key}.json"

    def read(self, key: str) -> Record | None:
        """The record, or None. A damaged file is renamed, not deleted, and its run counts as not done."""
        path = self.path(key)
        try:
            record = json.loads(path.read_bytes())
            version = record["format"]
            whole = version > FORMAT or (record["key"] == key and "metrics" in record)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            path.replace(path.with_suffix(".damaged"))
            warnings.warn(f"{path} was damaged: it is set aside, and its run will be redone", stacklevel=2)
            return None
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, newer than this noisebound reads: upgrade noisebound")
        return record

    def write(self, record: Record) -> None:
        text = json.dumps({"format": FORMAT, **record}, allow_nan=False, separators=(",", ":"))
        write_whole(self.path(record["key"]), text.encode())

    def check_writable(self) -> None:
        try:
            write_whole(self.root / "README.txt", b"Results of noisebound runs, one JSON file a run.\n")
        except OSError as error:
            raise InputError(
                f"cannot write to the store {self.root} ({error.strerror}): point NOISEBOUND_STORE elsewhere"
            ) from None
