"""A folder of class folders, a CSV file or arrays, as one list of labelled items."""

import unicodedata
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from noisebound._checks import InputError
from noisebound.fitting import pictures, tables

MAX_ARRAY_BYTES = 2_000_000_000
Label = str | int


@dataclass
class Items:
    """`inputs` holds image paths, (N, H, W[, C]) images or (N, d) features. `faults` says why a row is left out."""

    names: list[str] | list[int]
    labels: list[Label]
    inputs: list[Path] | np.ndarray
    faults: dict[int, str] = field(default_factory=dict)

    @property
    def are_images(self) -> bool:
        return isinstance(self.inputs, list) or self.inputs.ndim > 2

    def kept(self) -> list[int]:
        return [row for row in range(len(self.names)) if row not in self.faults]

    def left_out(self) -> str:
        row = min(self.faults)
        count = f"{len(self.faults)} of {len(self.names)}"
        return f"Left out {count} items, such as {self.names[row]!r}: {self.faults[row]}"


def read(data: Any, path_column: str | None = None, label_column: str | None = None) -> Items:
    """Images are opened but not decoded here, so that a refusal comes quickly."""
    if isinstance(data, tuple) and len(data) == 2:
        items = _arrays(*data)
    elif not isinstance(data, str | Path):
        raise InputError(f"data must be a folder, a .csv or .npz file, or a pair (x, y), not {type(data).__name__}")
    else:
        path = Path(data).expanduser()
        try:
            if path.is_dir():
                items = _folder(path)
            elif path.suffix.lower() == ".npz":
                items = _arrays(*_npz(path))
            elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
                items = _table(path, path_column, label_column)
            else:
                raise InputError(f"{data} is not a folder, a .csv file or an .npz file: check the path")
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path} ({error.strerror}): check the path") from None
    for row in items.kept():
        if items.labels[row] == "":
            items.faults[row] = "no label"
        elif isinstance(items.inputs, list) and (fault := pictures.fault_of(items.inputs[row])):
            items.faults[row] = fault
    return items


def _text(label: object) -> str:
    """One spelling for what looks the same: macOS stores accents in folder names decomposed."""
    return " ".join(unicodedata.normalize("NFC", _printable(label)).split())


def _printable(name: object) -> str:
    """A file's name may hold bytes that are not text."""
    return str(name).encode(errors="backslashreplace").decode()


def _folder(root: Path) -> Items:
    """A file's label is the name of its first folder below the root."""
    entries = sorted(path for path in root.iterdir() if not pictures.is_clutter(path.name))
    folders = {path: pictures.files_under(path) for path in entries if path.is_dir()}
    if not any(folders.values()):
        raise InputError(f"{root} has no subfolder with files: put each class's images in a folder named after it")
    names = {path.name.lower() for path in folders}
    if "train" in names and names <= {"train", "test", "val", "valid", "validation"}:
        raise InputError(f"{root} holds splits, not classes: pass its train folder")
    pairs = [(file, _text(folder.name)) for folder, files in folders.items() for file in files]
    pairs += [(path, "") for path in entries if path not in folders]
    paths = [path for path, _ in pairs]
    faults = {row: "not in a class's folder" for row, path in enumerate(paths) if path.parent == root}
    return Items(list(map(_printable, paths)), [label for _, label in pairs], paths, faults)


def _table(path: Path, path_column: str | None, label_column: str | None) -> Items:
    """Relative paths start from the file's own folder."""
    pictures.check_size(path)
    rows = tables.read(path, path_column, label_column)
    paths = [path.parent / item.replace("\\", "/") for _, item, _ in rows]
    faults = {row: f"no path on line {line}" for row, (line, item, _) in enumerate(rows) if not item}
    if not any(image.is_file() for image in paths):
        raise InputError(f"no image in {path} exists, such as {paths[0]}: paths must be absolute or start from there")
    return Items([item for _, item, _ in rows], [_text(label) for *_, label in rows], paths, faults)


def _npz(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy").lower(): member for member in archive.infolist()}
            if not {"x", "y"} <= members.keys():
                raise InputError(f"{path} holds {', '.join(members) or 'nothing'}: save it by np.savez(file, x=…, y=…)")
            if (size := members["x"].file_size + members["y"].file_size) > MAX_ARRAY_BYTES:
                raise InputError(
                    f"{path} unpacks to {size / 1e9:.1f} GB, and the limit is {MAX_ARRAY_BYTES / 1e9:g}: "
                    "save the images as files"
                )
            x, y = (np.lib.format.read_array(archive.open(members[name]), allow_pickle=False) for name in "xy")
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are never unpickled: save y.astype(str), and x of one shape"
            ) from None
        raise InputError(f"{path} is not a whole .npz file ({error}): save it again with np.savez") from None
    return x, y


def as_inputs(x: Any) -> np.ndarray:
    """(N, d) features as they are, or else images in one layout."""
    try:
        x = np.asarray(x)
    except ValueError:
        raise InputError("the items of x differ in shape: resize them, or save the images as files") from None
    if x.dtype.kind not in "iubf" or x.ndim < 2 or not x.size:
        raise InputError(f"x must be numbers, (N, d) features or N images, not {x.dtype} of shape {x.shape}")
    return x if x.ndim == 2 else pictures.as_images(x)


def _arrays(x: Any, y: Any) -> Items:
    x, y = as_inputs(x), np.asarray(y)
    if y.shape not in ((len(x),), (len(x), 1)):
        raise InputError(f"x has {len(x)} rows and y has shape {y.shape}: give one label a row, not one-hot")
    labels = [_label(value) for value in y.ravel().tolist()]
    if len({type(label) for label in labels if label != ""}) > 1:
        labels = [str(label) for label in labels]
    faults = {}
    if x.ndim == 2:
        pictures.check_values(len(x), x.shape[1], "features")
        usable = (np.abs(x) <= 1e18).all(1)  # a square must fit in float32 too
        faults = dict.fromkeys(np.flatnonzero(~usable).tolist(), "a feature is missing, infinite or above 1e18")
    return Items(list(range(len(x))), labels, x, faults)


def _label(value: Any) -> Label:
    """Whole numbers stay numbers, so that predictions can be compared with `y`."""
    if pd.isna(value):
        return ""
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return _text(value.decode(errors="backslashreplace") if isinstance(value, bytes) else value)
