"""Early stopping, replayed over a recorded trajectory."""

from collections.abc import Iterable

from noisebound._checks import whole


def stopping_epoch(scores: Iterable[float], patience: int = 10) -> int | None:
    """The epoch, counted from 1, whose model is kept when training halts after `patience` without a new best.

    A tie is no improvement, and neither is NaN. None if no epoch has a score.
    """
    whole(patience, "patience")
    best, kept = float("-inf"), 0
    for epoch, score in enumerate(scores, start=1):
        if score > best:
            best, kept = score, epoch
        elif epoch - kept >= patience:
            break
    return kept or None
