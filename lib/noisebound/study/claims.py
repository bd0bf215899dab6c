"""A claim's test. Its rule is written from the test itself, so the two cannot differ."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from noisebound import report

MOST_SEEDS = 100


@dataclass(frozen=True)
class Test:
    """`holds` is None when inconclusive, and `ran` False when there was nothing to measure. Join tests with `&`."""

    __test__ = False  # for pytest

    rule: str
    measured: str
    holds: bool | None
    ran: bool = True

    def __and__(self, other: "Test") -> "Test":
        """Both must hold."""
        holds, ran = report.every([self.holds, other.holds]), self.ran and other.ran
        return Test(f"{self.rule}; and {other.rule}", f"{self.measured}; and {other.measured}", holds, ran)


@dataclass(frozen=True)
class Quantity:
    """Something measured, with the words that say what. In an f-string it gives its mean and interval."""

    what: str
    estimate: report.Estimate
    spec: str = "+.1f"
    exact: bool = False
    unit: str = "seeds"

    @property
    def mean(self) -> float:
        """NaN if nothing was measured."""
        return self.estimate.mean

    def __bool__(self) -> bool:
        return self.estimate.count + self.estimate.missing > 0

    def __format__(self, spec: str) -> str:
        if self.exact and self:
            return report.number(self.mean, spec or self.spec)
        return format(self.estimate, spec or self.spec) if self else "not run"

    def __str__(self) -> str:
        return format(self)

    def above(self, threshold: float = 0.0) -> Test:
        """Holds if the whole interval lies over the threshold."""
        return self._test(f"is above {threshold:g}", threshold, math.inf)

    def below(self, threshold: float = 0.0) -> Test:
        """Holds if the whole interval lies under the threshold."""
        return self._test(f"is below {threshold:g}", -math.inf, threshold)

    def within(self, margin: float, of: float = 0.0) -> Test:
        """Holds if the whole interval lies within the margin. This is what "as good as" and "equals" mean."""
        return self._test(f"is within {margin:g} of {of:g}", of - margin, of + margin)

    def _test(self, words: str, low: float, high: float) -> Test:
        found = self.estimate
        holds = report.every(
            [found.above(low) if low > -math.inf else True, found.below(high) if high < math.inf else True]
        )
        if self.exact:
            holds = bool(holds)
        advice = self._to_settle(min(abs(found.mean - low), abs(found.mean - high))) if holds is None else ""
        return Test(f"{self.what} {words.replace(' -', ' −')}", f"{self}{advice}", holds, bool(self))

    def _to_settle(self, distance: float) -> str:
        """How many values would shrink the interval to this distance, were the mean and spread to stay as they are."""
        found = self.estimate
        if found.count < 2:
            return f", which needs more {self.unit} to settle"
        spread = (
            max(found.high - found.mean, found.mean - found.low)
            * math.sqrt(found.count)
            / stdtrit(found.count - 1, 0.975)
        )
        enough = (n for n in range(found.count + 1, MOST_SEEDS) if stdtrit(n - 1, 0.975) * spread < distance * n**0.5)
        if (needed := next(enough, None)) is None:
            return f", too close to the threshold for {MOST_SEEDS} {self.unit} to settle"
        return f", which about {needed} {self.unit} would settle"


def sample(what: str, values: ArrayLike, spec: str = "+.1f", unit: str = "seeds") -> Quantity:
    """From independent values, usually one a seed. NaN stands for a run that diverged."""
    return Quantity(what, report.estimate(values), spec, unit=unit)


def computed(what: str, value: float, spec: str = ".3g") -> Quantity:
    """A number that chance has no part in, so a test of it is never inconclusive. NaN means that it was not run."""
    return Quantity(what, report.Estimate(value, value, value, int(not math.isnan(value)), 0), spec, exact=True)


def every(what: str, cases: ArrayLike, unit: str = "cases") -> Test:
    """Holds if `what` is true of each of the cases."""
    flags = np.asarray(cases, dtype=bool)
    return Test(what, f"it is so in {flags.sum():,} of {flags.size:,} {unit}", bool(flags.all()), flags.size > 0)


def overall(outcomes: list[bool | None]) -> str:
    """Several tests' outcomes, in the front page's words."""
    if False in outcomes:
        return "Partly held" if True in outcomes else "Did not hold"
    if True in outcomes:
        return "Held, where the runs can tell" if None in outcomes else "Held"
    return "Not settled"
