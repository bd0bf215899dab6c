"""A verdict is a claim, its rule, what was measured, and the outcome."""

from collections.abc import Iterable
from typing import NamedTuple

from noisebound.report.output import Output
from noisebound.study.claims import Test

KINDS = {"theorem": "a source's theory", "experiment": "a source's experiment", "ours": "our own claim"}
OUTCOMES = {True: "holds", False: "does not hold here", None: "inconclusive"}


class Claim(NamedTuple):
    text: str
    test: Test
    source: str  # the place, such as "§5.5.3"
    evidence: str | None  # the name of a figure or table
    kind: str

    @property
    def outcome(self) -> str:
        return OUTCOMES[self.test.holds] if self.test.ran else "not run"

    def markdown(self, edited: list[str]) -> str:
        """`edited` names the parameters that the user has set."""
        place = ", ".join(filter(None, (KINDS[self.kind], self.source)))
        lines = [f"1. **{self.outcome.capitalize()}.** {self.text} ({place})"]
        if self.test.ran:
            link = f" [See the evidence](#{self.evidence})." if self.evidence else ""
            lines += [f"*Rule:* {self.test.rule}.", f"*Measured:* {self.test.measured}.{link}"]
        else:
            if self.test.rule:
                lines.append(f"*Rule:* {self.test.rule}.")
            cause = f"your {' and '.join(f'`{name}`' for name in edited)}" if edited else "this profile or your edits"
            lines.append(f"*Why:* some of the runs that it compares are left out by {cause}.")
        return "\\\n   ".join(lines)


def listed(claims: Iterable[Claim], edited: list[str]) -> Output:
    """For the page, with what the front page gathers."""
    claims = list(claims)
    rows = [
        {"claim": c.text, "source": c.source, "kind": c.kind, "evidence": c.evidence, "ran": c.test.ran}
        | {"outcome": c.outcome}
        for c in claims
    ]
    return Output("\n\n".join(claim.markdown(edited) for claim in claims), {"kind": "verdicts", "verdicts": rows})


def overall(outcomes: list[bool | None]) -> str:
    """Several comparisons' outcomes, in the front page's words."""
    if False in outcomes:
        return "Held in part, failed in part" if True in outcomes else "Did not hold"
    if True in outcomes:
        return "Held in part, open in part" if None in outcomes else "Held"
    return "Not settled"
