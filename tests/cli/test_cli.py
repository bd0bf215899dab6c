import json

import pytest

from noisebound.cli import main

WITHOUT_JUPYTER = """
import sys
sys.modules.update(dict.fromkeys(["IPython", "ipykernel", "nbformat", "papermill", "jupytext", "jupyter_book"]))
from noisebound.cli import main
from noisebound import report
assert "torch" not in sys.modules
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_train_prints_one_json_object_without_jupyter(python):
    done = python(
        "-c", WITHOUT_JUPYTER, "train", "--rate", 0.4, "--loss", "gce+b", "--option", "a=0.7", "--epochs", 3, "--json"
    )
    result = json.loads(done.stdout)
    assert set(result["test_accuracy"]) == {"last", "nes", "es"} and min(result["test_accuracy"].values()) > 70
    assert result["bound"] == pytest.approx(0.5710337) and result["realised_rate"] == pytest.approx(0.4, abs=0.03)
    assert 'pip install ".[book]"' in python("-c", WITHOUT_JUPYTER, "book").stderr


def test_a_diverged_run_says_so(capsys):
    assert main(["train", "--optimiser", "sgd", "--lr", "1e20"]) == 0
    assert "diverged" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --loss gec", "did you mean 'gce'"),
        ("train --rate 40", "pass 0.4"),
        ("train --rate -0.1", "not -0.1"),
        ("train --loss ce+b", "add --rate"),
        ("train --epochs ten", "invalid int value"),
        ("train --option a", "NAME=VALUE"),
        ("train --device cuda:99", "cuda:99"),
        ("book --profile thesys", "did you mean 'thesis'"),
        ("book risk-bounding", "did you mean 'risk_bounding'"),
    ],
)
def test_bad_input_gets_one_line(capsys, store, monkeypatch, root, arguments, message):
    monkeypatch.chdir(root)
    assert main(arguments.split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not store.exists()


def test_the_book_is_not_written_into_a_folder_that_holds_something_else(tmp_path, capsys):
    (tmp_path / "thesis.tex").write_text("mine")
    assert main(["html", "--folder", str(tmp_path)]) == 2
    assert "holds no noisebound book" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1
