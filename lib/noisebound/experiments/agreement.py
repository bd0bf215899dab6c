"""Whether a run that was trained again agrees with its recording. docs/store.md has the measurements behind this."""

from typing import NamedTuple

import numpy as np

from noisebound.experiments.results import POLICIES
from noisebound.experiments.store import Record


class Gaps(NamedTuple):
    """Rounding differs between processors and training magnifies it, so the first epoch is held the tightest."""

    first_loss: float  # in % of the training loss, or of 1 if that is smaller
    first_epoch: float  # in points of test accuracy, as are the others
    curve: float  # the mean over epochs; the largest among the test and validation accuracies
    last_epoch: float


TOLERANCE = {"float32": Gaps(1.0, 3.0, 3.0, 8.0), "half": Gaps(1.0, 3.0, 3.0, 8.0)}


def gaps(recorded: Record, retrained: Record) -> Gaps:
    """Over the epochs before either diverged."""

    def both(metric: str) -> np.ndarray:
        pairs = zip(recorded["metrics"].get(metric, ()), retrained["metrics"].get(metric, ()), strict=False)
        return np.array([pair for pair in pairs if None not in pair] or [(0, 0)]).T

    test, *validation = (np.abs(np.subtract(*both(metric))) for metric in ("test_accuracy", *POLICIES.values()))
    loss, again = both("train_loss")[:, 0]
    return Gaps(
        100 * abs(loss - again) / max(abs(loss), 1), test[0], max(each.mean() for each in (test, *validation)), test[-1]
    )


def faults(recorded: Record, retrained: Record) -> list[str]:
    """What is out of tolerance, in words."""
    exact = recorded["provenance"]["precision"] == retrained["provenance"]["precision"] == "float32"
    found, allowed = gaps(recorded, retrained), TOLERANCE["float32" if exact else "half"]
    wrong = [name.replace("_", " ") for name, gap, most in zip(Gaps._fields, found, allowed, strict=True) if gap > most]
    return wrong + ["divergence"] * (recorded["diverged"] != retrained["diverged"])
