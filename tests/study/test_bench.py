"""The bench, and a method of one's own on it."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from noisebound import InputError, experiments, losses, report, study
from noisebound.experiments import attempts
from noisebound.study import bench_plan
from noisebound.training import Method


class Focal(losses.Loss):
    def __init__(self, gamma=2):
        super().__init__()
        self.gamma = gamma

    def vector(self, log_q):
        return -((1 - log_q.exp()) ** self.gamma) * log_q


class Idle(Method):
    pass


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOISEBOUND_WORKERS", "1")


@pytest.fixture(scope="module")
def recorded():
    return study.bench()


def test_every_row_has_two_trials_and_no_reported_seed_tuned_it():
    assert {len(trials) for trials in bench_plan.TRIALS.values()} == {2} and len(bench_plan.TRIALS) == 13
    for profile in experiments.PROFILES:
        assert all(bench_plan.TUNING_SEED not in each.seeds for each in bench_plan.settings(profile).values())
    thesis = {(each.run.dataset, each.run.noise, each.run.model) for each in bench_plan.settings("thesis").values()}
    assert thesis == {
        ("cifar10", "human_worst", "resnet18"),
        ("cifar100", "human_fine", "resnet18"),
        ("cifar10", "asymmetric", "resnet18"),
    }


def test_a_gain_is_the_paired_test_of_the_trial_that_noisy_labels_chose(recorded):
    where = {"setting": "mnist5k, symmetric 40%"}
    tried = recorded.trials.where(loss="gce", **where).curves.groupby("a")
    scores = {a: curve["noisy_validation_accuracy"].iloc[int(curve["nes_epoch"].iloc[0]) - 1] for a, curve in tried}
    gce, ce = (recorded.read().where(loss=name, **where).runs for name in ("gce", "ce"))
    assert set(gce["a"]) == {max(scores, key=scores.get)} and set(gce["origin"]) == {"recorded"}
    test = stats.ttest_rel(gce["nes"], ce["nes"])
    (row,) = recorded.gains().where(loss="gce", **where).frame.itertuples()
    assert (row.low, row.high, row.p) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_no_method_is_significantly_ahead_on_the_digits_as_the_chapter_says(recorded):
    gains = recorded.gains().frame
    assert len(gains) == 13 * 4 and gains.query("p_holm < 0.05")["gain"].max() < 0


def test_on_the_photos_only_the_rows_that_were_run_have_a_gain():
    gains = study.bench(profile="full").gains().where(setting="CIFAR-10N, photos").frame
    assert dict(zip(gains["loss"], gains["pairs"], strict=True)) == {"gce": 5, "elr": 5, "CE, 5 epochs": 5}


def test_the_four_readings_and_the_fixed_baseline_are_those_of_runs_made_for_them():
    found = study.bench(Idle, [{}], profile="smoke")
    run = found.own[-1].but(method=None)
    for weights in ("averaged", "latest"):
        alone = experiments.outcomes(experiments.run(run.but(average=weights == "averaged"), "cpu")).iloc[0]
        for policy in ("nes", "last"):
            assert found.read(weights, policy).where(loss="Idle", seed=run.seed).mean() == alone[policy]
    assert list(found.gains().frame["loss"]) == ["Idle", "CE, 5 epochs"]


def test_the_fixed_baseline_is_read_at_the_fifth_epoch(recorded):
    fifth = recorded.results.where(loss="ce").curves.query("epoch == 5")["test_accuracy"]
    assert np.array_equal(recorded.fixed().runs["value"], fifth)


def test_only_your_row_trains_and_a_co_author_gets_it_from_one_file(monkeypatch, tmp_path, capsys):
    first = bench_plan.settings("laptop")["mnist5k, 20:1 tail, 20%"]
    monkeypatch.setattr(bench_plan, "settings", lambda _: {"tail": first._replace(seeds=first.seeds[:2])})
    trials = [{"loss_options": {"gamma": 1}}, {"loss_options": {"gamma": 3}}]
    mine = study.bench(Focal, trials, recording="mine.jsonl", device="cpu")
    assert list(experiments.stored().drop_duplicates("run")["loss"]) == ["Focal"] * 4 and len(mine.gains()) == 14

    with monkeypatch.context() as patch:
        patch.setenv("NOISEBOUND_STORE", str(tmp_path / "theirs"))
        patch.setattr(attempts, "train", None)
        theirs = study.bench(Focal, trials, recording="mine.jsonl", device="cpu")
    assert repr(theirs) == repr(mine)
    theirs.verify(1)
    assert "identical" in capsys.readouterr().out


@pytest.mark.parametrize(("trials", "cause"), [([{}] * 3, "one or two"), ([{"epochs": 99}], "may not change epochs")])
def test_a_row_gets_no_more_than_the_others(trials, cause):
    with pytest.raises(InputError, match=cause):
        study.bench(Focal, trials)


def test_it_saves_vectors_and_tables_that_fit_a_page(recorded, tmp_path):
    study.bench(profile="full").save("out")  # the widest
    assert b"/Subtype /Image" not in (tmp_path / "out/bench.pdf").read_bytes()
    gains = report.latex(recorded.read().where(loss=["ce", "confidence_two"]).compare(loss="ce"))
    assert "p (Holm)" in gains and "Two models" in gains and "_" not in gains
    if shutil.which("pdflatex"):
        opening = r"\documentclass{article}\usepackage{booktabs}\usepackage[margin=1in]{geometry}\begin{document}"
        (tmp_path / "a.tex").write_text(rf"{opening}\noindent\input{{out/bench}}\par\noindent {gains}\end{{document}}")
        done = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], capture_output=True, text=True, check=True)
        assert "Overfull" not in done.stdout
