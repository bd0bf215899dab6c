"""The bench: does a method beat cross-entropy with averaged weights and Noisy Early Stopping?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from noisebound import experiments, report
from noisebound._checks import InputError, one_of
from noisebound.experiments import PROFILES, Run, records
from noisebound.experiments.execute import Runner
from noisebound.experiments.results import frame
from noisebound.report.style import PALETTE
from noisebound.report.tables import Table, as_csv
from noisebound.study import bench_plan as plan
from noisebound.study import comparisons
from noisebound.study.bench_plan import Setting, Trial
from noisebound.study.chapter import Study
from noisebound.study.comparisons import Gains
from noisebound.study.results import Results
from noisebound.training import Method

CHAPTER = "comparison"  # whose recordings hold the book's rows
FIXED = f"CE, {plan.FIXED_EPOCH} epochs"
WIDEST_LOSS = 4  # points. The figure names a larger one, and does not draw it
COMPACT = "{\\footnotesize\\setlength{\\tabcolsep}{4pt}%%\n%s}\n"  # so that six settings fit across a page

Answer = Callable[[list[Run]], Results]
Rows = Mapping[str, Sequence[Trial]]


@dataclass(frozen=True, eq=False)
class Bench:
    """What `bench` returns. In `results` and `trials`, `loss` is a row's name and `setting` its column's."""

    results: Results  # each row's better trial, on the reported seeds
    trials: Results  # every trial, on the tuning seed
    own: list[Run]  # the runs of your row, or of all rows if you gave none
    settings: Mapping[str, Setting]
    recording: str | Path | None = None

    def read(self, weights: str = "averaged", policy: str = "nes") -> Results:
        """Each run's clean test accuracy by its "averaged" or "latest" weights, and the policy "nes" or "last"."""
        one_of(policy, ("nes", "last"), "policy")
        if one_of(weights, ("averaged", "latest"), "weights") == "averaged":
            return self.results.measure("test_accuracy", policy)
        return self.results.stopped_by("latest_noisy_validation_accuracy").measure("latest_test_accuracy", policy)

    def fixed(self) -> Results:
        """The baseline that needs no held-out labels: averaged CE, stopped after five epochs."""
        early = self.results.where(loss="ce").assign(
            last_epoch=lambda runs: runs["epochs"].clip(upper=plan.FIXED_EPOCH)
        )
        return early.measure().assign(loss=FIXED)

    def gains(self, baseline: Results | None = None, rivals: Results | None = None) -> Gains:
        """By row and setting. By default, every other row over averaged CE with NES, all read in that way."""
        if baseline is None:
            baseline = self.read().where(loss="ce")
            rivals = rivals or self.read().where(loss=lambda names: names != "ce") + self.fixed()
        rivals = rivals or self.read()
        pairs = comparisons.joined(rivals.runs, baseline.runs, ["setting", "seed"], ["loss"])
        return Gains.of("the lead over the baseline", pairs, ["loss", "setting"], self.results.caption)

    def plot(self) -> np.ndarray:
        """Draw `gains()`, with a panel a setting, and return the axes."""
        gains = self.gains().frame
        order = list(gains["loss"].unique())
        baselines = self.read().where(loss="ce").mean("setting")
        across = 3 if len(baselines) > 4 else min(len(baselines), 2)
        down = -(-len(baselines) // across)
        size = 8, down * (0.9 + 0.2 * len(order)) + 0.4
        figure, axes = plt.subplots(down, across, figsize=size, sharex=True, sharey=True, squeeze=False)
        for ax, (setting, accuracy) in zip(axes.flat, baselines.items(), strict=False):
            for row in gains[gains["setting"] == setting].itertuples():
                _draw(ax, order.index(row.loss), row)
            ax.axvline(0, color="black", linewidth=0.8)
            ax.set_title(f"{setting}\nbaseline {accuracy:.1f}%")
            ax.tick_params(labelbottom=True)
        for spare in axes.flat[len(baselines) :]:
            spare.remove()
        axes[0, 0].set_yticks(range(len(order)), map(report.label, order))
        axes[0, 0].set_ylim(len(order) - 0.4, -0.6)
        axes[0, 0].set_xlim(-WIDEST_LOSS - 0.2, max(2, axes[0, 0].get_xlim()[1]))
        for ax in axes[-1]:
            ax.set_xlabel("points ahead of the baseline")
        figure.align_labels()
        return axes

    def __repr__(self) -> str:
        gains = self.gains()
        cells = gains.cells(holm=True).fillna("").to_string()
        return f"Points ahead of averaged CE with NES. {gains.legend(holm=True)}\n{cells}"

    def save(self, folder: str | Path) -> None:
        """Write the gains there as bench.tex and bench.csv, and their figure as bench.pdf and bench.svg."""
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        gains = self.gains()
        tabular = Table(gains.cells(holm=True)).latex()
        (folder / "bench.tex").write_text(COMPACT % tabular, "utf-8")
        (folder / "bench.csv").write_text(as_csv(gains.frame), "utf-8")
        report.use_style()
        figure = self.plot()[0, 0].figure
        for name in ("bench.pdf", "bench.svg"):
            figure.savefig(folder / name)
        plt.close(figure)

    def verify(self, sample: int = 3, device: str = "cpu") -> None:
        """Train a few runs of your `recording` again, and raise `RuntimeError` if any disagrees with it."""
        if not self.recording:
            raise InputError("there is nothing to verify: call bench with recording='mine.jsonl'")
        experiments.verify(self.own, self.recording, sample, device)


def _draw(ax: Any, place: int, row: Any) -> None:
    """A gain and its interval, in colour if it is significant."""
    colour = "grey" if not row.p_holm < 0.05 else PALETTE[0] if row.gain > 0 else PALETTE[4]
    if row.gain < -WIDEST_LOSS:
        ax.plot(-WIDEST_LOSS, place, "<", color=colour, markersize=4)
        ax.text(0.3 - WIDEST_LOSS, place, report.number(row.gain), color=colour, va="center", size="small")
    else:
        ax.plot([row.low, row.high], [place, place], color=colour, linewidth=1)
        ax.plot(
            row.gain, place, "o", color=colour, markersize=4, markerfacecolor=colour if row.p_holm < 0.05 else "white"
        )


def bench(
    method: Any = None,
    trials: Sequence[Trial] | None = None,
    *,
    name: str | None = None,
    profile: str = "laptop",
    device: str = "auto",
    recording: str | Path | None = None,
    retrain: bool = False,
    study: Study | None = None,
) -> Bench:
    """Put a loss or a `Method` on the bench, beside the book's recorded rows. With none, return those rows.

    `trials` are one or two dictionaries of a run's fields, by default two learning rates. `recording` names a .jsonl
    file that keeps your runs and answers them on any machine. `retrain` sets the book's recordings aside, so that the
    baseline is trained on your machine too. In a chapter, pass its `study` in place of those four.
    """
    settings = _as_edited(study) if study else plan.settings(one_of(profile, PROFILES, "profile"))
    rows: Rows = plan.TRIALS
    answer: Answer
    if study:
        answer = study.run_as_given
        study.settings.seeds = list(next(iter(settings.values())).seeds)  # for the page's list of settings
        rates = [{"lr": lr} for lr in study.given.get("learning_rates") or ()]
        names = dict.fromkeys(["ce", *(study.given.get("losses") or rows)])
        rows = {each: rates or plan.TRIALS.get(each, plan.TWO_RATES) for each in names}
    else:
        runner = Runner(device, recorded={} if retrain else records.by_description(records.files(chapter=CHAPTER)))
        if method is not None:  # of the book's rows, only the baseline is ever trained
            first = next(iter(settings.values())).run.but(seed=plan.TUNING_SEED)
            rows = {
                n: tried for n, tried in rows.items() if n == "ce" or runner.recording(first.but(loss=n, **tried[0]))
            }
        if recording:
            runner.record_in(recording)

        def answer(runs: list[Run]) -> Results:
            return Results.of(frame(runner.answers(runs), origins=True))

    own_row = {} if method is None else _row(method, trials, name)
    found = _benched({n: [{"loss": n, **trial} for trial in tried] for n, tried in rows.items()}, settings, answer)
    if not own_row:
        return found
    mine = _benched(own_row, settings, answer)
    return Bench(mine.results + found.results, mine.trials + found.trials, mine.own, settings, recording)


def _row(method: Any, trials: Sequence[Trial] | None, name: str | None) -> Rows:
    trials = plan.TWO_RATES if trials is None else trials
    if isinstance(trials, Mapping) or not 1 <= len(trials) <= 2:
        raise InputError("every row has two trials, so give a list of one or two, as in [{}, {'lr': 0.003}]")
    for field in (*comparisons.CONDITIONS, "augment", "precision", "average", "seed", "drop_wrong"):
        if any(field in trial for trial in trials):
            raise InputError(f"a trial may not change {field}, which is the same for every row")
    kind = "method" if isinstance(method, type) and issubclass(method, Method) else "loss"
    name = name or Run().but(**{kind: method}).labels()[kind]
    return {f"{name} (yours)" if name in plan.TRIALS else name: [{kind: method, **trial} for trial in trials]}


def _benched(rows: Rows, settings: Mapping[str, Setting], answer: Answer) -> Bench:
    """Tune each row in each setting on noisy labels, and then run its better trial on the reported seeds."""

    def labelled(entries: list[tuple[str, str, Run]]) -> Results:
        names, headings, runs = zip(*entries, strict=True)
        return answer(list(runs)).assign(loss=names, setting=headings)

    tried = []
    for row, trials in rows.items():
        for heading, setting in settings.items():
            if row in setting.methods or row not in plan.TRIALS:
                runs = [setting.run.but(**trial, seed=plan.TUNING_SEED) for trial in trials]
                tried += [(row, heading, run) for n, run in enumerate(runs) if run not in runs[:n]]
    tuning = labelled(tried).measure("noisy_validation_accuracy", "nes").assign(place=range(len(tried)))
    kept = [tried[place] for place in tuning.best("value").runs["place"]]
    reported = [(row, heading, run.but(seed=seed)) for row, heading, run in kept for seed in settings[heading].seeds]
    return Bench(labelled(reported), tuning, [run for _, _, run in tried + reported], settings)


def _as_edited(study: Study) -> dict[str, Setting]:
    """The plan's settings, with a chapter's parameters."""
    settings = plan.settings(study.profile)
    given = study.given
    base = next(iter(settings.values())).run.but(noise="symmetric", rate=0, **study.overrides)
    dataset = report.label(base.dataset)
    if given.get("noises") or given.get("rate") is not None:
        rate = 0.4 if given.get("rate") is None else given["rate"]
        like = next(iter(settings.values()))
        runs = [base.but(noise=noise, rate=rate) for noise in given.get("noises") or ["symmetric", "asymmetric"]]
        settings = {f"{dataset}, {report.setting(run.noise, rate)}": like._replace(run=run) for run in runs}
    elif "dataset" in study.overrides:
        settings = plan.synthetic(dataset, base)
    edited = {}
    for heading, setting in settings.items():
        run = setting.run.but(**study.overrides)
        methods = plan.METHODS if given.get("losses") else setting.methods
        edited[heading] = Setting(study.trusted(run), given.get("seeds") or setting.seeds, methods)
    return edited
