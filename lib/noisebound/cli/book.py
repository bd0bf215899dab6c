"""The pipeline: nbsrc → notebooks → (papermill) → book/chapters → (jupyter-book) → HTML."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import papermill
import yaml
from traitlets.config import Config

from noisebound._checks import InputError, one_of
from noisebound._files import book_folder, write_whole
from noisebound.cli import launch
from noisebound.cli.conversion import assemble, convert, encode, refresh, save, tidy

PARTS = ("_config.yml", "_toc.yml", "book", "nbsrc")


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


def _launchable(root: Path, repository: str) -> dict[Path, bytes]:
    """Each chapter behind a cell that installs the fork, under the name that a launch button will ask for."""
    folder, install = root / launch.FOLDER / "book" / "chapters", launch.install(repository)
    sources = sorted((root / "nbsrc").glob("*.py"))
    return {folder / f"{source.stem}.ipynb": encode(assemble(install + convert(source).cells)) for source in sources}


def _write_launchable(root: Path, repository: str) -> None:
    for path, content in _launchable(root, repository).items():
        write_whole(path, content)
    print(f"Commit and push {root / launch.FOLDER}: the launch buttons open the notebooks there.")


def notebooks(folder: str | None = None, repository: str | None = None) -> None:
    repository, root = launch.address(repository), locate(folder)
    for source in sorted((root / "nbsrc").glob("*.py")):
        notebook, name = convert(source), f"{source.stem}.ipynb"
        save(notebook, root / "notebooks" / name)
        if not refresh(notebook, root / "book" / "chapters" / name):
            print(f"{source.stem}: this code has not been executed, so run `noisebound book {source.stem}`")
    if repository:
        _write_launchable(root, repository)


def execute(root: Path, chapter: str, profile: str, device: str) -> None:
    """A chapter that fails, or is interrupted, leaves its last executed copy as it was."""
    notebook, scratch = (convert(root / "nbsrc" / f"{chapter}.py"), root / "_build" / "executed" / f"{chapter}.ipynb")
    save(notebook, root / "notebooks" / scratch.name)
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
    save(tidy(executed, notebook), root / "book" / "chapters" / scratch.name)
    print(f"{chapter}: done in {time.perf_counter() - start:.0f} s", flush=True)


def _config_with_buttons(root: Path, repository: str) -> Path:
    """A copy of _config.yml with launch buttons. Colab's is left out unless there is a notebook for it to open."""
    colab = all(path.is_file() and path.read_bytes() == new for path, new in _launchable(root, repository).items())
    if not colab:
        print(f"Binder buttons only. For Colab too, run `noisebound notebooks --repository {repository}` and commit.")
    config = launch.with_buttons(yaml.safe_load((root / "_config.yml").read_text("utf-8")), repository, colab)
    write_whole(path := root / "_build" / "_config.yml", yaml.safe_dump(config, sort_keys=False).encode())
    return path


def html(folder: str | None = None, repository: str | None = None) -> None:
    """Always from scratch: an incremental build passes after a failed one."""
    repository, root = launch.address(repository), locate(folder)
    for stale in ("html", ".doctrees", "jupyter_execute"):
        shutil.rmtree(root / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(root)]
    if repository:
        command += ["--config", str(_config_with_buttons(root, repository))]
    built = subprocess.run([*command, "-W", "-n", "--keep-going", "-q"], capture_output=True, text=True, check=False)
    if built.returncode:
        raise RuntimeError(f"the book did not build:\n{built.stderr.split('Traceback (most')[0] or built.stderr}")
    print(f"The book is at {(root / '_build' / 'html' / 'index.html').as_uri()}")


def book(
    chapters: list[str], profile: str, device: str, folder: str | None = None, repository: str | None = None
) -> None:
    from noisebound.experiments import Settings

    Settings({"profile": profile, "device": device})
    repository, root = launch.address(repository), locate(folder)
    known = sorted(source.stem for source in (root / "nbsrc").glob("*.py"))
    for chapter in [one_of(name, known, "chapter") for name in chapters] or known:
        execute(root, chapter, profile, device)
    if repository:
        _write_launchable(root, repository)
    html(str(root), repository)
