"""Where data and results live, and writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path


def folder(name: str) -> Path:
    """`$NOISEBOUND_DATA`, `_STORE` or `_CACHE`, or else that name in the user's cache folder."""
    chosen = os.environ.get(f"NOISEBOUND_{name.upper()}")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("noisebound") / name


def book_folder() -> Path:
    """The sources of the book: the current folder if it holds them, or else the copy that came with the package."""
    package = Path(__file__).parent
    places = (Path.cwd(), package / "_book")
    return next((place for place in places if (place / "nbsrc").is_dir()), package.parents[1])


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that no reader, crash or full disk ever meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
