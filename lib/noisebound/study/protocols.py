"""A protocol is data, stated once as its source states it. Each profile is a function of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from noisebound.experiments import PROFILES, Run

Changes = Mapping[str, Any]
WHOLE = ("mnist", "fashion")  # the datasets on which a CPU can afford a table
SHRUNK = ("dataset", "subset", "epochs", "batch_size")


@dataclass(frozen=True)
class Protocol:
    """One experiment of a source. A column is a dictionary of the fields in which it differs from `base`."""

    base: Run  # with our assumptions where the source is silent
    columns: Sequence[Changes]
    losses: Sequence[str]
    stand_ins: Sequence[Changes]  # the columns of `laptop` and `smoke`
    tables: Sequence[str] = ()  # where its results are published
    chapter: str = ""  # the one that runs it
    unstated: Sequence[str] = ()  # fields that the source leaves open, so that any value meets the protocol
    on_request: Sequence[Changes] = ()  # columns that are run only when their dataset is named
    readings: Sequence[Changes] = ()  # columns that `full` adds, where the source can be read in two ways
    full: Changes = field(default_factory=dict)  # what changes along with the network
    laptop: Changes = field(default_factory=dict)  # what `laptop` keeps of it
    controls: bool = False  # whether each dataset keeps a column with no noise, whatever the user's rates
    seeds: int = 3
    settle: Callable[[Run, bool], Run] = lambda run, whole: run  # one cell's own settings; `whole` is off on mnist5k

    def at(self, profile: str, **column: Any) -> Run:
        """A column at a profile's scale. `laptop` and `smoke` put mnist5k in place of its dataset."""
        if profile == "thesis":
            return self.base.but(**column)
        if profile == "full":
            return self.base.but(**{"dataset": WHOLE[0], "model": "mlp", **self.full, **column})
        small = PROFILES["laptop"].but(**{**self.laptop, **column})
        return small.but(
            **{name: getattr(PROFILES[profile], name) for name in SHRUNK[: 4 if profile == "smoke" else 1]}
        )

    def table(self, profile: str, dataset: str | None = None) -> list[Run]:
        """The columns that a profile runs. `full` keeps those on MNIST and Fashion-MNIST, with an MLP."""
        if profile in ("laptop", "smoke"):
            columns = list(self.stand_ins)
        elif profile == "full":
            columns = [column for column in self.columns if column["dataset"] in WHOLE] + list(self.readings)
        else:
            columns = [column for column in self.on_request if column["dataset"] == dataset] or list(self.columns)
        return [self.at(profile, **column) for column in columns or self.stand_ins]
