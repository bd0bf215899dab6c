"""The state of an unfinished run, saved between epochs. docs/store.md gives the format."""

import io
import pickle
import warnings
from pathlib import Path
from typing import Any

import torch

from noisebound._checks import InputError
from noisebound._files import write_whole

FORMAT = 1


def save(path: Path, state: dict[str, Any]) -> None:
    """A checkpoint that cannot be written costs the run nothing but its safety net."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **state}, buffer)
    try:
        write_whole(path, buffer.getvalue())
    except OSError as error:
        warnings.warn(f"cannot write {path} ({error.strerror}): the run goes on without it", stacklevel=2)


def load(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        state = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError):
        warnings.warn(f"{path} is damaged: its run starts again", stacklevel=2)
        return None
    if state["format"] > FORMAT:
        raise InputError(f"{path} has format {state['format']}, newer than this noisebound reads: upgrade noisebound")
    return state
