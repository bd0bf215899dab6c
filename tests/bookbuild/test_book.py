import ast
import io
import re
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

from noisebound import study
from noisebound.bookbuild import book, conversion, exercises
from noisebound.bookbuild.front_page import Gathered
from noisebound.cli import main
from noisebound.cli.verify import checkable
from noisebound.experiments import records
from noisebound.study import script

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.stem for path in (ROOT / "nbsrc").glob("*.py"))


def read(folder, chapter):
    return nbformat.read(ROOT / folder / f"{chapter}.ipynb", as_version=4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_generated_notebooks_match_their_source(chapter):
    path, executed = ROOT / "nbsrc" / f"{chapter}.py", read("book/chapters", chapter)
    assert read("notebooks", chapter) == conversion.unexecuted(path), "run `make notebooks`"
    source = conversion.convert(path, printed := executed.metadata.noisebound.get("printed", {}))
    assert printed.keys() == exercises.solved(conversion.read(path)[1]).keys(), f"run `noisebound book {chapter}`"
    cells = [[(cell.source, cell.metadata) for cell in notebook.cells] for notebook in (source, executed)]
    assert cells[0] == cells[1], f"run `noisebound book {chapter}`"
    assert all(cell.execution_count for cell in executed.cells if cell.cell_type == "code")
    assert not [output for output in outputs(executed) if output.output_type == "error"]
    text = "".join(output.get("data", {}).get("text/markdown", "") for output in outputs(executed))
    assert f"profile {book.published_profile(source)}" in text
    assert not re.search(r"\bnan\b|/home/|site-packages|[−-]0\.0\b", text)
    assert conversion.is_ours(executed) and not re.search("trained (now|earlier)", text), "record the chapter's runs"


@pytest.fixture(scope="module")
def gathered():
    return Gathered(ROOT)


def page_of(gathered, name):
    return gathered.filled((ROOT / "book" / f"{name}.md").read_text("utf-8"))


def test_the_front_page_is_one_figure_and_250_words(gathered):
    page = page_of(gathered, "index")
    words = re.sub(r"!\[.*?\]\(.*?\)|\]\(.*?\)", "", page).split()
    assert page.count("data:image/png") == 1 and "<!--" not in page
    assert sum(bool(re.search(r"\w", word)) for word in words) <= 250


def test_every_finding_holds_and_every_claim_is_on_the_scoreboard_with_its_evidence(gathered):
    said = [conversion.details(output) for output in gathered.quoted]
    findings = [about for about in said if about.get("kind") == "finding"]
    written = sum(script.source(chapter).count("study.finding(") for chapter in CHAPTERS)
    assert len(findings) == written and all(about["holds"] for about in findings)
    verdicts = [verdict for about in said for verdict in about.get("verdicts", ())]
    page = page_of(gathered, "scoreboard")
    assert verdicts and all(verdict["claim"] in page for verdict in verdicts)
    assert {each["evidence"] for each in findings + verdicts} <= gathered.names | {None}


@pytest.mark.slow
@pytest.mark.parametrize("path", records.files(ROOT / "book" / "records"), ids=lambda path: path.stem)
def test_a_recording_holds_what_its_chapter_asks_for_or_what_the_explorer_can_spell(path, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("NOISEBOUND_DATA", str(tmp_path))
    header, found = records.read(path)
    asked = script.asked(path)
    assert len({record["description"] for record in found}) == header["runs"]
    assert all(record["description"] in asked or record.get("code") for record in found)
    assert "made by other code or from other data" not in checkable([path], seconds=6)[1]


def table_of(chapter, name):
    found = map(conversion.details, outputs(read("book/chapters", chapter)))
    (about,) = (about for about in found if about.get("name") == name)
    return pd.read_csv(io.StringIO(about["csv"]), index_col=0)


def test_the_readmes_numbers_are_the_books(gathered):
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    found = study.bench(profile="full")
    rows = [found.read("latest", "last").where(loss="ce")]
    rows += [found.read().where(loss=name) for name in ("ce", "gce", "sce+b", "fce")]
    settings = ["Fashion, symmetric 40%", "Fashion, asymmetric 40%", "CIFAR-10N, features", "CIFAR-10N, photos"]
    shown = re.findall(r"\| (\d\d\.\d) ", readme)
    assert shown == [f"{mean:.1f}" for row in rows for mean in row.mean("setting").filter(settings)]
    headlines = re.findall(r"at most \S+ points|\d+ of \d+ \w+", page_of(gathered, "index"))
    assert len(headlines) == 3 and all(words in readme for words in headlines)


def test_the_map_calls_a_table_not_run_exactly_if_none_of_its_cells_is_recorded():
    coverage = table_of("replications", "tab-coverage")
    rows = dict(re.findall(r"(?m)^\| (Table \S+) \| (.*) \|$", (ROOT / "book" / "map.md").read_text("utf-8")))
    tables = coverage.index.intersection(rows)
    assert len(tables) == 5
    for table in tables:
        assert ("not run" in rows[table]) == (coverage.at[table, "not run"] == coverage.at[table, "published cells"])


def test_the_recordings_are_small_enough_to_clone():
    assert sum(path.stat().st_size for path in (ROOT / "book" / "records").iterdir()) < 40e6


def test_no_notebook_is_left_without_a_source():
    for folder in ("notebooks", "book/chapters"):
        assert sorted(path.stem for path in (ROOT / folder).glob("*.ipynb")) == CHAPTERS


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_papermills_help_lists_every_parameter(chapter):
    (cell,) = (c for c in read("notebooks", chapter).cells if "parameters" in c.metadata.get("tags", ()))
    declared = [line.target.id for line in ast.parse(cell.source).body]
    listed = papermill.inspect_notebook(str(ROOT / "notebooks" / f"{chapter}.ipynb"))
    assert list(listed) == declared and all(parameter["help"] for parameter in listed.values())
    assert {"profile", "device", "seeds"} <= set(declared)


@pytest.mark.slow
def test_chapters_execute_under_smoke_and_the_book_builds(tmp_path, monkeypatch):
    """tests/chapters/ runs the other chapters under smoke, without starting a kernel for each."""
    chosen = ["class_preserving", "errata", "replications", "risk_bounding", "your_data"]
    monkeypatch.setenv("NOISEBOUND_WORKERS", "1")  # starting workers would take longer than these runs
    assert main(["book", *chosen, "--profile", "smoke", "--folder", str(tmp_path / "copy")]) == 0
    for chapter in chosen:
        page = (tmp_path / "copy" / "_build" / "html" / "book" / "chapters" / f"{chapter}.html").read_text("utf-8")
        assert "Rule:" not in page and "profile smoke" in page and "<table" in page and str(tmp_path) not in page
        executed = nbformat.read(tmp_path / "copy" / "book" / "yours" / f"{chapter}.ipynb", as_version=4)
        assert page.count("<figcaption") == sum("image/png" in out.get("data", {}) for out in outputs(executed))
        assert not re.search(r"<(script|link|img)[^>]*(src|href)=\"(https?:)?//", page)


@pytest.mark.slow
def test_plain_papermill_runs_a_slice_from_any_folder(python, tmp_path, store):
    notebook = ROOT / "notebooks" / "risk_bounding.ipynb"
    passed = ["-p", "profile", "smoke", "-p", "seeds", "[0,1]", "-p", "search_bound", "false", "-p", "rates", "0.3"]
    done = python(
        "-m", "papermill", notebook, "out.ipynb", *passed, "-y", "{lr: 1e-2, losses: [mae]}", NOISEBOUND_WORKERS="1"
    )
    assert done.returncode == 0, done.stderr
    assert "lr 0.01" in (tmp_path / "out.ipynb").read_text("utf-8") and len(list(store.glob("*.json"))) == 6


@pytest.mark.slow
def test_a_misspelt_parameter_stops_papermill_before_any_training(python, store):
    done = python("-m", "papermill", ROOT / "notebooks" / "risk_bounding.ipynb", "out.ipynb", "-p", "epoch", "9")
    assert done.returncode != 0 and not store.exists()
    assert (
        done.stderr.strip().splitlines()[-1].startswith("InputError: unknown parameter 'epoch': did you mean 'epochs'?")
    )


@pytest.mark.slow
def test_a_failing_chapter_keeps_its_last_executed_copy(tmp_path, capsys):
    copy = book.locate(str(tmp_path / "copy"))
    (copy / "nbsrc" / "risk_bounding.py").write_text("# %%\n1 / 0\n")
    assert main(["book", "risk_bounding", "--folder", str(copy)]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err
    kept = Path("book/chapters/risk_bounding.ipynb")
    assert (copy / kept).read_bytes() == (ROOT / kept).read_bytes()


@pytest.mark.slow
def test_a_plain_build_shows_what_it_executed_and_rewrites_only_chapters_whose_code_changed(tmp_path):
    for folder in ("nbsrc", "book"):
        (tmp_path / folder).mkdir()
    (tmp_path / "_config.yml").write_text("only_build_toc_files: true\nexecute: {execute_notebooks: 'off'}")
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: book/chapters/clock")
    source, page = tmp_path / "nbsrc" / "clock.py", tmp_path / "book" / "chapters" / "clock.ipynb"
    source.write_text("# %% [markdown]\n# # Clock\n\n# %%\nimport time\nprint('at', time.time_ns())\n")

    def build():
        assert main(["book", "--folder", str(tmp_path)]) == 0
        html = (tmp_path / "_build" / "html" / "book" / "chapters" / "clock.html").read_text("utf-8")
        return page.read_text("utf-8"), re.search(r"at \d+", html)[0]

    (first, shown), (second, shown_again) = build(), build()
    assert shown in first and second == first and shown_again != shown
    source.write_text(source.read_text() + "print('more')\n")
    third, shown = build()
    assert shown in third
