"""The pipeline: nbsrc → notebooks → (papermill) → book/chapters → (jupyter-book) → HTML."""

import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from noisebound._checks import InputError, one_of
from noisebound._files import book_folder, write_whole

if not all(map(find_spec, ("jupytext", "papermill", "jupyter_book"))):
    raise InputError('the book needs more packages: run pip install ".[book]" in the noisebound folder')

import jupytext
import nbformat
import papermill
from traitlets.config import Config

PARTS = ("_config.yml", "_toc.yml", "book", "nbsrc")
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def locate(folder: str | None) -> Path:
    """The book's folder. One that is named, and new or empty, gets a copy of the book's sources."""
    root = Path(folder or ".").expanduser().absolute()
    if folder and (not root.exists() or (root.is_dir() and not any(root.iterdir()))):
        source = book_folder()
        root.mkdir(parents=True, exist_ok=True)
        for part in PARTS:
            (shutil.copytree if (source / part).is_dir() else shutil.copyfile)(source / part, root / part)
    if not all((root / part).exists() for part in PARTS):
        raise InputError(f"{root} holds no noisebound book: go to the book's folder, or pass --folder NEW_FOLDER")
    return root


def convert(source: Path) -> Any:
    """A chapter's notebook, without outputs and with cell ids that do not change between conversions."""
    notebook = jupytext.read(source, fmt="py:percent")
    notebook.metadata = nbformat.from_dict({"kernelspec": KERNEL, "language_info": {"name": "python"}})
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = nbformat.from_dict({"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {})
    return notebook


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


def _save(notebook: Any, path: Path) -> None:
    write_whole(path, (nbformat.writes(notebook) + "\n").encode())


def notebooks(folder: str | None = None) -> None:
    root = locate(folder)
    for source in sorted((root / "nbsrc").glob("*.py")):
        _save(convert(source), root / "notebooks" / f"{source.stem}.ipynb")


def execute(root: Path, chapter: str, profile: str, device: str) -> None:
    """A chapter that fails, or is interrupted, leaves its last executed copy as it was."""
    notebook, scratch = (convert(root / "nbsrc" / f"{chapter}.py"), root / "_build" / "executed" / f"{chapter}.ipynb")
    _save(notebook, root / "notebooks" / scratch.name)
    scratch.parent.mkdir(parents=True, exist_ok=True)
    print(f"{chapter}: executing under {profile}", flush=True)
    start, parameters = time.perf_counter(), {"profile": profile, "device": device}
    try:
        executed = papermill.execute_notebook(
            root / "notebooks" / scratch.name,
            scratch,
            parameters,
            progress_bar=False,
            stderr_file=sys.stderr,
            cwd=root,
            config=Config(KernelManager=Config(transport_encryption="auto")),
        )
    except papermill.PapermillExecutionError as error:
        kind = InputError if error.ename == "InputError" else RuntimeError
        raise kind(f"{chapter} stopped with {error.ename}: {error.evalue} (see {scratch})") from None
    if any(cell.metadata["papermill"]["status"] != "completed" for cell in executed.cells):
        raise KeyboardInterrupt
    _save(tidy(executed, notebook), root / "book" / "chapters" / scratch.name)
    print(f"{chapter}: done in {time.perf_counter() - start:.0f} s", flush=True)


def html(folder: str | None = None) -> None:
    """Always from scratch: an incremental build passes after a failed one."""
    root = locate(folder)
    for stale in ("html", ".doctrees", "jupyter_execute"):
        shutil.rmtree(root / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(root)]
    built = subprocess.run([*command, "-W", "-n", "--keep-going", "-q"], capture_output=True, text=True, check=False)
    if built.returncode:
        raise RuntimeError(f"the book did not build:\n{built.stderr.split('Traceback (most')[0] or built.stderr}")
    print(f"The book is at {(root / '_build' / 'html' / 'index.html').as_uri()}")


def book(chapters: list[str], profile: str, device: str, folder: str | None = None) -> None:
    from noisebound.experiments import Settings

    Settings({"profile": profile, "device": device})
    root = locate(folder)
    known = sorted(source.stem for source in (root / "nbsrc").glob("*.py"))
    for chapter in [one_of(name, known, "chapter") for name in chapters] or known:
        execute(root, chapter, profile, device)
    html(str(root))
