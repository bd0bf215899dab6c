"""Reading image paths and labels from a CSV file."""

import csv
import io
import re
from pathlib import Path

from noisebound._checks import InputError, one_of
from noisebound.fitting.pictures import is_image

DELIMITERS = "\t;,|"
LABEL_WORDS = re.compile(r"label|class|category|target|^y$")
Rows = list[tuple[int, list[str]]]  # each with its line number


def read(path: Path, path_column: str | None, label_column: str | None) -> list[tuple[int, str, str]]:
    """The line number, image path and label of each row. Titles, blank rows and the header are passed over."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    rows = max((_rows(text, delimiter) for delimiter in DELIMITERS), key=lambda rows: sum(map(_names_image, rows)))
    start = next((number for number, row in enumerate(rows) if _names_image(row)), None)
    if start is None:
        raise InputError(f"{path} has no row with both an image's path, such as cats/1.jpg, and a label")
    # The header is the last row above the data that fills the paths' column and another.
    place = next(k for k, cell in enumerate(rows[start][1]) if is_image(cell))
    header = next((row for row in rows[:start][::-1] if _filled(row[1]) > 1 and any(row[1][place : place + 1])), None)
    rows = [row for row in rows if row[0] > header[0]] if header else rows[start:]
    width = len(header[1]) if header else len(rows[0][1])
    for line, cells in rows:
        if any(is_image(part) for cell in cells if "\n" in cell for part in re.split(f"[\n{DELIMITERS}]", cell)):
            raise InputError(f"a quote above line {line} of {path} is never closed: close it, or remove it")
        if any(cells[width:]):
            raise InputError(f"line {line} of {path} has more than {width} cells: put quotes around its path and label")
    names = [(header[1][k] if header else "") or f"column {k + 1}" for k in range(width)]
    columns = [[cells[k] if k < len(cells) else "" for _, cells in rows] for k in range(width)]

    images = [k for k, cells in enumerate(columns) if 2 * sum(map(is_image, cells)) > _filled(cells)]
    where = _choose(names, images, path_column, "path_column", f"{path} could have its image paths")
    others = [k for k, cells in enumerate(columns) if k != where and any(cells)]
    likely = [k for k in others if k not in images and LABEL_WORDS.search(names[k].casefold())]
    what = _choose(names, likely or others, label_column, "label_column", f"{path} could have its labels")
    return [(line, item, label) for (line, _), item, label in zip(rows, columns[where], columns[what], strict=True)]


def _rows(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error:
        return []


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _names_image(row: tuple[int, list[str]]) -> bool:
    return len(row[1]) > 1 and any(map(is_image, row[1]))


def _choose(names: list[str], candidates: list[int], chosen: str | None, parameter: str, doubt: str) -> int:
    if chosen is not None:
        folded = [name.casefold() for name in names]
        wanted = str(chosen).strip().casefold()
        if folded.count(wanted) > 1:
            raise InputError(f"{parameter} {chosen!r} heads two columns: rename one of them")
        return folded.index(wanted if wanted in folded else one_of(chosen, names, parameter))
    if len(candidates) != 1:
        listed = " or ".join(repr(names[k]) for k in candidates or range(len(names)))
        raise InputError(f"{doubt} in {listed}: say which with {parameter}")
    return candidates[0]
