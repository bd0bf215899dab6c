"""Where data and results live, and writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path

from noisebound._checks import InputError


def folder(name: str) -> Path:
    """`$NOISEBOUND_DATA`, `_STORE` or `_CACHE`, or else that name in the user's cache folder."""
    chosen = os.environ.get(f"NOISEBOUND_{name.upper()}")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("noisebound") / name


def book_folder() -> Path:
    """The sources of the book: the current folder or one above it, or else the copy that came with the package."""
    package = Path(__file__).parent
    places = (Path.cwd(), *Path.cwd().parents, package / "_book")
    return next((place for place in places if (place / "nbsrc").is_dir()), package.parents[1])


def records_folder(chosen: str | Path | None = None) -> Path:
    return book_folder() / "book" / "records" if chosen is None else Path(chosen).expanduser()


def write_export(path: Path, text: str) -> None:
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): nothing is lost, so export elsewhere") from None


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that no reader, crash or full disk ever meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
