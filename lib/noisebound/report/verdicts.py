"""A verdict is a source's claim, a rule fixed before the run, what was measured, and the outcome."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from noisebound.report.numbers import number
from noisebound.report.output import Output

KINDS = {"theorem": "a source's theory", "experiment": "a source's experiment", "ours": "our own claim"}
OUTCOMES = {True: "holds", False: "does not hold here", None: "inconclusive"}


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds with its 95% t-interval. Its tests give True, False, or None for inconclusive."""

    mean: float
    low: float
    high: float
    count: int
    missing: int

    def above(self, threshold: float = 0.0) -> bool | None:
        """Whether the whole interval lies over the threshold, or None if it touches it, as an exact tie does."""
        return True if self.low > threshold else False if self.high < threshold else None

    def below(self, threshold: float = 0.0) -> bool | None:
        """Whether the whole interval lies under the threshold, or None if it touches it."""
        return None if (above := self.above(threshold)) is None else not above

    def __format__(self, spec: str) -> str:
        spec = spec or "+.1f"
        if not self.count:
            return "no value (diverged or not run)"
        mean, low, high = (number(x, spec) for x in (self.mean, self.low, self.high))
        spread = "one seed" if self.count == 1 else f"95% interval {low} to {high}"
        if self.count > 1 and self.low == self.high:
            spread = "a tie in every seed" if self.mean == 0 else "the same in every seed"
        lost = f"; {self.missing} of {self.count + self.missing} left out as diverged" if self.missing else ""
        return f"{mean} ({spread}{lost})"

    def __str__(self) -> str:
        return format(self)


def estimate(values: ArrayLike) -> Estimate:
    """From one value a seed. To compare two methods, pass their differences, paired by seed."""
    every_value = np.asarray(values, dtype=float).ravel()
    x = every_value[~np.isnan(every_value)]
    mean = float(x.mean()) if len(x) else math.nan
    half = float(stdtrit(len(x) - 1, 0.975) * x.std(ddof=1) / math.sqrt(len(x))) if len(x) > 1 else math.inf
    return Estimate(mean, mean - half, mean + half, len(x), len(every_value) - len(x))


def every(outcomes: Iterable[bool | None]) -> bool | None:
    """False if any test failed, True if there are some and all held, otherwise None."""
    results = [None if outcome is None else bool(outcome) for outcome in outcomes]
    return False if False in results else True if results and None not in results else None


@dataclass(frozen=True)
class Verdict:
    """`source` is the place, such as "§5.5.3". The texts are Markdown. `holds` is None when inconclusive.

    `kind` is one of `KINDS`, and `evidence` names a figure or table. `ran` is False if the runs were left out.
    """

    claim: str
    source: str
    rule: str
    measured: str
    holds: bool | None
    kind: str = "experiment"
    evidence: str | None = None
    ran: bool = True

    @property
    def outcome(self) -> str:
        """In words: "holds", "does not hold here", "inconclusive" or "not run"."""
        return OUTCOMES[every([self.holds])] if self.ran else "not run"


def _item(verdict: Verdict) -> str:
    place = ", ".join(filter(None, (KINDS[verdict.kind], verdict.source)))
    lines = [f"1. **{verdict.outcome.capitalize()}.** {verdict.claim} ({place})"]
    if verdict.ran:
        link = f" [See the evidence](#{verdict.evidence})." if verdict.evidence else ""
        lines += [f"*Rule:* {verdict.rule}", f"*Measured:* {verdict.measured}{link}"]
    return "\\\n   ".join(lines)


def verdicts(found: Iterable[Verdict]) -> Output:
    """Show a chapter's verdicts."""
    found = list(found)
    rows = [asdict(v) | {"holds": every([v.holds]), "outcome": v.outcome} for v in found]
    return Output("\n\n".join(map(_item, found)), {"kind": "verdicts", "verdicts": rows})
