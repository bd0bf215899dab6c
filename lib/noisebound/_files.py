"""Where data and results live, and writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path


def folder(name: str) -> Path:
    """`$NOISEBOUND_DATA` or `$NOISEBOUND_STORE`, or else that name in the user's cache folder."""
    chosen = os.environ.get(f"NOISEBOUND_{name.upper()}")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("noisebound") / name


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that no reader, crash or full disk ever meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
