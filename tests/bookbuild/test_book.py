import ast
import io
import re
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

from noisebound import experiments, report
from noisebound.bookbuild import book, conversion, exercises, front_page
from noisebound.cli import main
from noisebound.experiments import execute, records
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
    assert read("notebooks", chapter) == conversion.convert(path), "run `make notebooks`"
    source = conversion.convert(path, printed := executed.metadata.noisebound.get("printed", {}))
    assert printed.keys() == exercises.solved(conversion.read(path)[1]).keys(), f"run `noisebound book {chapter}`"
    cells = [[(cell.source, cell.metadata) for cell in notebook.cells] for notebook in (source, executed)]
    assert cells[0] == cells[1], f"run `noisebound book {chapter}`"
    assert all(cell.execution_count for cell in executed.cells if cell.cell_type == "code")
    assert not [output for output in outputs(executed) if output.output_type == "error"]
    text = "".join(output.get("data", {}).get("text/markdown", "") for output in outputs(executed))
    assert f"profile {book.published_profile(source)}" in text
    assert not re.search(r"\bnan\b|/home/|site-packages|[−-]0\.0\b", text)
    captions = [conversion.details(output).get("caption", "") for output in outputs(executed)]
    ours = [line.split("Ours: ")[1] for line in [*text.splitlines(), *captions] if "Ours: " in line]
    assert all(re.search("; recorded|trained by this page", line) for line in ours), "use an empty store"
    assert not re.search("trained (now|earlier)", "".join(ours)), "record the chapter's runs"


def test_the_front_page_finds_every_figure_and_verdict():
    page = front_page.filled((ROOT / "book" / "index.md").read_text("utf-8"), ROOT)
    assert "not run under these settings" not in page.lower() and "<!--" not in page and "data:image/png" in page
    found = [output for chapter in CHAPTERS for output in outputs(read("book/chapters", chapter))]
    verdicts = [v for output in found for v in output.get("metadata", {}).get("noisebound", {}).get("verdicts", ())]
    assert verdicts and all(f"**{v['outcome'].capitalize()}.** {v['claim']}" in page for v in verdicts)
    names = {conversion.details(output).get("name") for output in found} - {None}
    assert [v["claim"] for v in verdicts if not v["ran"] or v["evidence"] not in names] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", records.files(ROOT / "book" / "records"), ids=lambda path: path.stem)
def test_a_recording_holds_only_what_its_chapter_asks_for(path, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("NOISEBOUND_DATA", str(tmp_path))
    recorded = records.by_description([path])
    asked = script.asked(path, execute.Runner("cpu", recorded=recorded))
    assert len(recorded) == records.read(path)[0]["runs"] and recorded.keys() <= asked.keys()


def section_at(link):
    """What the section that a link leads to shows, apart from any answer for the front page."""
    page, _, anchor = link.partition("#")
    for chapter in [Path(page).stem] if page else CHAPTERS:
        sections = [[]]
        for cell in read("book/chapters", chapter).cells:
            for heading in re.findall(r"(?m)^## (.*)", cell.source if cell.cell_type == "markdown" else ""):
                sections.append([re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")])
            for output in cell.get("outputs", ()):
                about = conversion.details(output)
                if about.get("kind") != "answer":
                    shown = about.get("caption") or output.get("data", {}).get("text/markdown", "")
                    sections[-1] += [about.get("name") or "", shown]
        for section in sections:
            if anchor in section:
                return " ".join(section)


def test_each_number_of_an_answer_on_the_front_page_is_at_its_link():
    page = front_page.filled((ROOT / "book" / "index.md").read_text("utf-8"), ROOT)
    answers = re.findall(r"(?m)^(?:\d\.|-) \*\w.*?\* (.*?) \[Evidence\]\((.*?)\)", page)
    assert len(answers) == 8
    for answer, link in answers:
        wanted, shown = (set(re.findall(r"\d+(?:\.\d+)?", text)) for text in (answer, section_at(link)))
        assert wanted <= shown, link


def table_of(chapter, name):
    found = map(conversion.details, outputs(read("book/chapters", chapter)))
    (about,) = (about for about in found if about.get("name") == name)
    return pd.read_csv(io.StringIO(about["csv"]), index_col=0)


def test_the_readmes_findings_are_what_their_tables_hold():
    readme = (ROOT / "README.md").read_text("utf-8")
    floors = table_of("open_questions", "tab-estimated-bound")
    asymmetric = floors.index.str.contains("asymmetric")
    gains, losses = floors["estimated bound"][asymmetric], -floors["noise-bound"][asymmetric]
    assert f"gains {gains.min():.0f} to {gains.max():.0f} points under asymmetric noise" in readme
    assert f"floor loses {losses.min():.0f} to {losses.max():.0f}." in readme
    behind = floors.loc[floors.index.str.contains("CIFAR-10N|Fashion-MNIST, symmetric")]
    assert len(behind) == 3 and (behind["estimated bound"] < behind["noise-bound"]).all()

    averaging = table_of("open_questions", "tab-averaging")
    gains, lows = (averaging[f"CE with NES: gain from averaging{end}"] for end in ("", " low"))
    assert f"adds {gains.min():.1f} to {gains.max():.1f} points" in readme
    assert ((lows > 0).sum(), len(lows)) == (6, 7) and "clearly so in six settings of seven" in readme

    leads = table_of("comparison", "tab-chosen-plain")
    assert f"{leads.at['mean', 'chosen']:.1f} points ahead on average" in readme
    assert f"GCE was {leads.at['mean', 'GCE']:.1f} ahead, but {-leads['GCE'].min():.1f} behind" in readme

    photos = experiments.outcomes(experiments.recordings(ROOT / "book" / "records")["replications_full"].curves)
    stopped = photos.query("dataset == 'cifar10' and noise == 'symmetric' and loss == 'ce'")["nes"].mean()
    assert f"plain CE reaches {stopped:.1f} on CIFAR-10" in readme


def test_the_map_calls_a_table_not_run_exactly_if_none_of_its_cells_is_recorded():
    coverage = table_of("replications", "tab-coverage")
    rows = dict(re.findall(r"(?m)^\| (Table \S+) \| (.*) \|$", (ROOT / "book" / "index.md").read_text("utf-8")))
    tables = coverage.index.intersection(rows)
    assert len(tables) == 5
    for table in tables:
        assert ("not run" in rows[table]) == (coverage.at[table, "not run"] == coverage.at[table, "published cells"])


def test_the_recordings_are_small_enough_to_clone():
    assert sum(path.stat().st_size for path in (ROOT / "book" / "records").iterdir()) < 30e6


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
        executed = nbformat.read(tmp_path / "copy" / "book" / "chapters" / f"{chapter}.ipynb", as_version=4)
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


def test_the_readmes_table_is_what_the_records_hold():
    readme = (ROOT / "README.md").read_text("utf-8")
    recordings = experiments.recordings(ROOT / "book" / "records")
    for dataset, chapter in {"mnist": "risk_bounding", "fashion": "risk_bounding", "cifar10": "replications"}.items():
        results = experiments.outcomes(recordings[f"{chapter}_full"].curves)
        chosen = "noise == 'symmetric' and rate == 0.4 and dataset == @dataset and assumed_rate.isna() and seed < 3"
        cells = results.query(chosen).groupby("loss")["last"]
        means = cells.mean()[cells.size() == 3]
        for title, suffix in (("", ""), (", bounded", "+b")):
            row = " | ".join(f"{means[loss + suffix]:.1f}" for loss in ("ce", "gce", "sce", "fce", "cep"))
            assert f"| {report.label(dataset)}{title} | {row} |" in readme
