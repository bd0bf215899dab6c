"""Recordings answer a chapter, `sweep` makes them, and `verify` checks them."""

import json

import numpy as np
import pages
import pytest

from noisebound import data, experiments, losses
from noisebound.cli import main
from noisebound.experiments import Run, execute, records
from noisebound.experiments.jobs import Job
from noisebound.experiments.profiles import Settings

CHAPTER = """
# %% tags=["parameters"]
profile: str = "smoke"
device: str = "auto"
retrain: bool = False
seeds: list[int] = None
losses: list[str] = None

# %% tags=["runs"]
from torch import nn
from noisebound.study import Study

study = Study(globals())


def linear(shape, c):  # a comment
    return nn.Sequential(nn.Flatten(), nn.Linear(784, c))


results = study.run(loss=study.losses, rate=0.3, model=["mlp", linear], keep_predictions=True)

# %%
results.table("Accuracy.")
"""
SWEEP = ["sweep", "mine", "--profile", "smoke", "--export", "book/records/mine.jsonl"]


@pytest.fixture
def book(tmp_path, monkeypatch):
    (tmp_path / "nbsrc").mkdir()
    (tmp_path / "nbsrc" / "mine.py").write_text(CHAPTER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("noisebound.training.precision_race.remembered", lambda processor: "float32")
    monkeypatch.setenv("NOISEBOUND_WORKERS", "1")
    return tmp_path / "book" / "records" / "mine.jsonl"


@pytest.fixture
def recorded(book, tmp_path, monkeypatch):
    """The chapter is recorded, and the store is empty."""
    with monkeypatch.context() as patch:
        patch.setenv("NOISEBOUND_STORE", str(tmp_path / "elsewhere"))
        assert main(SWEEP) == 0
    return book


def origins(text=CHAPTER, **parameters):
    runs = pages.run(text, **parameters)[0]["results"].runs
    return runs.groupby("origin")["model"].agg(set).to_dict()


def test_a_chapter_takes_the_store_then_the_recordings_then_trains(recorded, store):
    namespace, page = pages.run(CHAPTER.replace("a comment", "another"))
    assert "2 seeds; recorded on" in page and not store.exists()
    first = namespace["results"].where(seed=0, model="mlp")
    kept = namespace["study"].predictions(first.runs["run"][0], "test")
    assert 100 * (kept.predicted == kept.clean).mean(1) == pytest.approx(first.curves["test_accuracy"])
    assert (experiments.arrays(first.runs["run"][0])["test_predictions"] == kept.predicted).all()
    _, page = pages.run(CHAPTER, losses="ce,mae")
    assert "4 runs recorded on" in page and "4 runs trained now on" in page
    assert set(experiments.stored()["loss"]) == {"mae"}
    assert origins(retrain="true") == {"trained now": {"mlp", "linear"}}
    assert origins() == {"trained earlier": {"mlp", "linear"}}


def test_editing_a_cell_retrains_what_it_reaches(recorded):
    assert origins(CHAPTER.replace("784, c", "784, c, bias=False")) == {"recorded": {"mlp"}, "trained now": {"linear"}}


def test_the_library_and_a_named_gpu_ignore_recordings(recorded, monkeypatch):
    run = experiments.PROFILES["smoke"].but(rate=0.3, keep_predictions=True)
    assert set(Settings({"profile": "smoke"}).run(run)["origin"]) == {"recorded"}
    assert set(Settings({"profile": "smoke"}).run(run.but(precision="bfloat16"))["origin"]) == {"trained now"}
    assert experiments.run(run)["run"][0] in set(experiments.stored()["run"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (9, 0))
    assert [Settings({"profile": "smoke", "device": name}).replays for name in ("auto", "cuda")] == [True, False]


def test_nothing_of_ones_own_is_answered_by_a_built_in_of_its_name(recorded):
    def mlp(shape, c): ...

    def symmetric(*arguments): ...

    class ce(losses.Loss): ...

    run = experiments.PROFILES["smoke"].but(rate=0.3, keep_predictions=True)
    runner = execute.Runner(recorded=records.by_description([recorded]))
    own = {"model": mlp, "noise": symmetric, "loss": ce, "dataset": data.load("mnist5k")}
    assert runner.recording(run) and not any(runner.recording(run.but(**{name: own[name]})) for name in own)


def test_a_recording_needs_no_dataset_and_yields_to_a_different_one(root, monkeypatch, tmp_path):
    monkeypatch.chdir(root)
    monkeypatch.setenv("NOISEBOUND_DATA", str(tmp_path))
    monkeypatch.setattr(data, "load", lambda name: pytest.fail("it would have downloaded MNIST"))
    run = Run(dataset="mnist", rate=0.4, validation=0, epochs=100, lr=1e-4, milestones=(60,), decay=0.6)
    settings = Settings({"profile": "laptop"})
    assert settings.check([run]) == 1 and settings.run(run)["test_accuracy"].min() > 80
    (tmp_path / "MNIST" / "raw" / "mine").mkdir(parents=True)
    monkeypatch.setattr(data, "load", lambda name: data.Dataset(name, np.eye(20), np.arange(20) % 10, "0123456789"))
    assert set(settings.run(run)["origin"]) == {"trained now"}


def test_a_sweep_goes_seed_by_seed_stops_in_time_and_goes_on_from_its_export(book, monkeypatch, tmp_path, capsys):
    now, trained, train = [0.0], [], Job.train

    def minute_long(job, *arguments):
        trained.append(job.seed)
        record = train(job, *arguments[:1], lambda: None)
        now[0] += 60
        return record

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(Job, "train", minute_long)
    assert main([*SWEEP, "--minutes", "1.5"]) == 0 and "2 of 4 runs are done" in capsys.readouterr().out
    assert trained == [0, 0] and set(experiments.recordings()["mine"].curves["seed"]) == {0}
    monkeypatch.setenv("NOISEBOUND_STORE", str(tmp_path / "another machine"))
    assert main(SWEEP) == 0 and main([*SWEEP, "-p", "losses", "gce", "-p", "seeds", "5"]) == 0
    recording = experiments.recordings()["mine"]
    assert trained == [0, 0, 1, 1, 5, 5] and recording.curves["run"].nunique() == 6
    assert len(recording.command.splitlines()) == 2
    assert main([*SWEEP, "--profile", "laptop"]) == 2 and "export to another file" in capsys.readouterr().err


def test_a_chapter_written_on_settings_still_sweeps(book, tmp_path):
    (tmp_path / "nbsrc" / "mine.py").write_text(
        CHAPTER.split('# %% tags=["runs"]')[0]
        + "# %%\nimport noisebound as nb\nsettings = nb.experiments.settings(globals())\n"
        + "settings.check(settings.grid(), later=settings.grid(loss='mae'))\n"
        + "# %%\nbest = settings.run(settings.grid())['loss'][0]\nsettings.run(settings.grid(loss=best + '+b'))\n"
    )
    assert main(SWEEP) == 0 and set(experiments.recordings()["mine"].curves["loss"]) == {"ce", "ce+b"}


def test_verify_passes_on_a_true_recording_and_uses_no_store(recorded, store, capsys):
    assert main(["verify", "mine", "--sample", "9"]) == 0
    assert "All 4 agree" in capsys.readouterr().out and not store.exists()
    assert main(["verify", "--seconds", "0"]) == 2 and "no recorded run can be checked" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metric", "epoch", "change"),
    [("test_accuracy", -1, 15), ("train_loss", 0, 0.1), ("noisy_validation_accuracy", slice(None), 10)],
)
def test_verify_catches_an_altered_recording(recorded, capsys, metric, epoch, change):
    header, first, *others = recorded.read_text().splitlines()
    record = json.loads(first)
    values = np.array(record["metrics"][metric])
    values[epoch] += change
    record["metrics"][metric] = values.tolist()
    recorded.write_text("\n".join([header, json.dumps(record), *others]))
    assert main(["verify", "--sample", "4"]) == 1
    shown = capsys.readouterr()
    assert shown.out.count("DISAGREES") == 1 and "1 of 4 runs disagree" in shown.err
