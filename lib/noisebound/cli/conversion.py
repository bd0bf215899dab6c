"""A chapter's source as a notebook, and an executed notebook as a page of the book."""

from pathlib import Path
from typing import Any

import jupytext
import nbformat

from noisebound._files import write_whole
from noisebound.cli import exercises
from noisebound.cli.exercises import Cell

KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def read(source: Path) -> tuple[list[Cell], list[Cell]]:
    """The cells of a chapter, and those of its exercises."""
    return exercises.split(jupytext.read(source, fmt="py:percent").cells, source.name)


def markdown(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def plain(cells: list[Cell]) -> list[Cell]:
    """The cells with no metadata but their tags."""
    return [cell | {"metadata": {"tags": tags} if (tags := cell["metadata"].get("tags")) else {}} for cell in cells]


def assemble(cells: list[Cell]) -> Any:
    """A notebook whose cell ids do not change between conversions."""
    numbered = [cell | {"id": f"cell-{number}"} for number, cell in enumerate(cells)]
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return nbformat.from_dict({"cells": numbered, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def convert(source: Path) -> Any:
    """A chapter's notebook, without outputs. Its exercises become Markdown, so they are read and never executed."""
    chapter, tasks = read(source)
    return assemble(plain(chapter) + [markdown(text) for text in exercises.for_book(tasks)])


def tidy(executed: Any, notebook: Any) -> Any:
    """Put the outputs into the plain notebook, less timings, progress bars and anything with a local path."""
    results = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    for cell, result in zip(notebook.cells, results, strict=True):
        if cell.cell_type == "code":
            cell.execution_count = result.execution_count
            cell.outputs = [output for output in result.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                if output.get("metadata", {}).get("noisebound", {}).get("kind") == "figure":
                    del output.data["text/markdown"]  # a second copy of the picture
    return notebook


def encode(notebook: Any) -> bytes:
    return (nbformat.writes(notebook) + "\n").encode()


def save(notebook: Any, path: Path) -> None:
    write_whole(path, encode(notebook))


def refresh(notebook: Any, path: Path) -> bool:
    """Put this notebook's prose into the executed copy at `path`, provided that their code is the same."""
    try:
        executed = nbformat.read(path, as_version=4)
    except (FileNotFoundError, ValueError):
        return False
    new, old = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (notebook, executed))
    if [cell.source for cell in new] != [cell.source for cell in old]:
        return False
    for cell, result in zip(new, old, strict=True):
        cell.execution_count, cell.outputs = result.execution_count, result.outputs
    if notebook != executed:
        save(notebook, path)
    return True
