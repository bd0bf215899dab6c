"""Users' images, as files or arrays, and their features."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from noisebound._checks import InputError
from noisebound.data.backbones import Backbone
from noisebound.data.images import square

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".heic")
CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir")
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 200_000_000  # of an image or a CSV file
MAX_VALUES = 160_000_000  # items × features, and items × classes
Picture = Path | Image.Image | np.ndarray


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_clutter(name: str) -> bool:
    """Whether a file manager left this file or folder."""
    return name.startswith(".") or name.lower() in CLUTTER


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, in order, less the clutter."""
    found = []
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if not is_clutter(name)]
        links = [name for name in folders if Path(parent, name).is_symlink()]  # not followed, so reported as unread
        found += [Path(parent, name) for name in files + links if not is_clutter(name)]
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot list {error.filename} ({error.strerror}): make it readable, or move it away")


def check_size(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path} is {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f}: shrink or remove it")


def check_values(items: int, width: int, kind: str) -> None:
    if items * width > MAX_VALUES:
        raise InputError(
            f"{items:,} items × {width:,} {kind} is over the limit of {MAX_VALUES:,} values: use fewer of either"
        )


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Only the header is read, so a file past the limits is refused at once."""
    if not path.is_file():
        raise OSError("no such file" if not path.exists() else "not a file")
    check_size(path)
    too_large = InputError(f"{path} has more than {MAX_PIXELS / 1e6:.0f} million pixels: shrink or remove it")
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None


def _fault(error: Exception) -> str:
    if isinstance(error, InputError):
        raise error
    if isinstance(error, Image.UnidentifiedImageError):
        return f"not an image in a known format ({', '.join(FORMATS)})"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def fault_of(path: Path) -> str | None:
    """Why this file cannot be opened as an image, if it cannot."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), _opened(path):
            return None
    except Exception as error:  # Pillow's readers raise many kinds
        return _fault(error)


def view(picture: Picture, side: int) -> Image.Image | str:
    """The picture as a backbone sees it, or why it cannot be read."""
    if isinstance(picture, np.ndarray):
        return square(Image.fromarray(picture), side)
    if isinstance(picture, Image.Image):
        return square(picture, side)
    try:
        with _opened(picture) as image:
            image.draft(None, (4 * side, 4 * side))  # a large JPEG decodes faster at a fraction of its size
            return square(image, side)
    except Exception as error:
        return _fault(error)


def as_images(x: np.ndarray) -> np.ndarray:
    """(N, H, W) or (N, H, W, C) uint8, from either order of axes and from values up to 1 or up to 255."""
    if x.ndim == 4 and x.shape[3] not in (1, 3, 4) and x.shape[1] in (1, 3, 4):
        x = x.transpose(0, 2, 3, 1)
    if x.ndim not in (3, 4) or x.shape[3:] not in ((), (1,), (3,), (4,)) or not x.size:
        raise InputError(f"x of shape {x.shape} is not images: give (N, H, W), or 1, 3 or 4 channels first or last")
    x = x[..., 0] if x.shape[3:] == (1,) else x
    if x.dtype == np.uint8:
        return x
    low, high = x.min(), x.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"the pixels of x run from {low:g} to {high:g}: give them from 0 to 1 or to 255, or flatten x into features"
        )
    return np.stack([np.rint(image * (255.0 if high <= 1 else 1.0)).astype(np.uint8) for image in x])


def features_of(pictures: Sequence[Any] | np.ndarray, backbone: Backbone) -> tuple[np.ndarray, dict[int, str]]:
    """One row of features a picture, and the fault of each that could not be read."""
    check_values(len(pictures), backbone([Image.new("RGB", (backbone.side,) * 2)]).shape[1], "features")
    return backbone.extract(pictures, view)
