"""The three scales at which a chapter runs, and a chapter's effective settings."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pandas as pd

from noisebound._checks import InputError, one_of, share
from noisebound.data import DATASETS
from noisebound.experiments import execute, parameters
from noisebound.experiments.description import Run, grid
from noisebound.experiments.planning import EXECUTORS
from noisebound.models import MODELS

T = TypeVar("T")

PROFILES = {
    "smoke": Run(subset=400, epochs=2, batch_size=100),
    "laptop": Run(),
    "thesis": Run(dataset="cifar10", model="resnet18", epochs=120, lr=1e-4, milestones=(60,), decay=0.6),
}
OVERRIDES = ("dataset", "model", "epochs", "batch_size", "lr", "subset", "precision")


class Settings:
    """A chapter's parameters, checked and typed, as attributes. `base` is the profile's run with overrides."""

    def __init__(self, values: Mapping[str, Any], thesis_seeds: int = 3) -> None:
        vars(self).update(values)
        self.profile = one_of(values["profile"], PROFILES, "profile")
        self.executor = one_of(values.get("executor") or "local", EXECUTORS, "executor")
        self.device = EXECUTORS[self.executor](values.get("device") or "auto").name
        # For `noisebound sweep`, which checks the runs itself: what was declared, and the keys returned so far.
        self.sweeping = False
        self.table: list[Run] = []
        self.others: list[Run] = []
        self.later: list[Run] = []
        self.used: dict[str, None] = {}
        self.seeds: list[int] = values.get("seeds") or list(range(self.choose(smoke=2, laptop=3, thesis=thesis_seeds)))
        self.overrides = {name: values[name] for name in OVERRIDES if values.get(name) is not None}
        self.base = PROFILES[self.profile].but(**self.overrides)
        for name, known in (("dataset", DATASETS), ("model", MODELS)):
            if isinstance(self.overrides.get(name), str):
                one_of(self.overrides[name], known, name)
        for rate in values.get("rates") or ():
            share(rate, "each of rates")
        self._values = dict(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no parameter {name!r}: declare it, with its type, in the parameters cell")

    def choose(self, *, laptop: T, thesis: T | None = None, smoke: T | None = None) -> T:
        """The value for this profile; the laptop's where no other is given."""
        chosen = {"laptop": laptop, "thesis": thesis, "smoke": smoke}[self.profile]
        return laptop if chosen is None else chosen

    def columns(self, runs: Iterable[Run]) -> list[Run]:
        """Apply the user's `dataset` and `rates` to the columns of a table.

        A dataset that some columns already use keeps those alone, so that a slice is part of the whole table.
        """
        runs = list(runs)
        runs = [run for run in runs if run.dataset == self.overrides.get("dataset")] or runs
        rates = self._values.get("rates")
        chosen = [run.but(**self.overrides) for run in (grid(runs, rate=rates) if rates else runs)]
        return list({(run.dataset, run.noise, run.rate, run.classes): run for run in chosen}.values())

    def grid(self, base: Run | Iterable[Run] | None = None, **axes: Any) -> list[Run]:
        """`experiments.grid` over the seeds too, from `self.base` by default. The user's overrides come last."""
        runs = grid(self.base if base is None else base, **{"seed": self.seeds, **axes})
        return [run.but(**self.overrides) for run in runs]

    def run(self, runs: Run | Iterable[Run]) -> pd.DataFrame:
        """`experiments.run` on the chosen device."""
        if self.sweeping:
            raise InputError("a sweep reads the grid from settings.check: call it in a cell before any settings.run")
        curves = execute.run(runs, self.device, executor=self.executor)
        self.used |= dict.fromkeys(curves["run"])
        return curves

    def check(self, table: Iterable[Run], others: Iterable[Run] = (), later: Iterable[Run] = ()) -> int:
        """Declare all of a chapter's runs, to find errors before any trains. Returns how many there are.

        `table` is its main table. `later` stands in for runs that depend on the results of the others.
        """
        self.table, self.others, self.later = list(table), list(others), list(later)
        runs = self.table + self.others + self.later
        return len(runs) if self.sweeping else execute.check(runs, self.device, executor=self.executor)

    def summary(self) -> dict[str, Any]:
        """The settings in force, for the page: the parameters cell shows only the defaults."""
        precision = EXECUTORS[self.executor](self.device, self.base.precision).precision
        given = {name: value for name, value in self._values.items() if value is not None}
        return given | {"device": self.device, "precision": precision, "seeds": self.seeds}


def settings(namespace: Mapping[str, Any], thesis_seeds: int = 3) -> Settings:
    """Call with `globals()` after a notebook's parameters cell. Refuses misspelt names and wrong types."""
    found = Settings(parameters.read(namespace), thesis_seeds)
    found.sweeping = "__sweep__" in namespace
    return found
