"""When does noise leave the most likely class on top? (Chapter 4 and appendix B.)

p_max is the largest entry of a clean distribution p, and p_res the next largest.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from noisebound._checks import InputError, number
from noisebound.losses.entropy import as_distribution
from noisebound.noise import as_transition, transition

TIE = 1e-12  # probabilities this close count as equal


def preserves(T: ArrayLike, p: ArrayLike) -> Any:
    """Whether Tp has the same most likely class as p: a bool, or an array of them for an array of distributions.

    Noise that makes or breaks a tie for first place does not preserve it.
    """
    p = as_distribution(p)
    noisy = p @ as_transition(T, p.shape[-1]).T
    before, after = (x >= x.max(-1, keepdims=True) - TIE for x in (p, noisy))
    same = (before == after).all(-1)
    return bool(same) if p.ndim == 1 else same


def diagonally_dominant(T: ArrayLike) -> bool:
    """Whether each class keeps its label more often than it takes any one other (§2.2.1)."""
    return bool(_leads(as_transition(T)).min() > TIE)


def preserving_ratio(T: ArrayLike) -> float:
    """The least r such that T preserves the most likely class of every p with p_max > r·p_res.

    It is 1 for symmetric noise below its threshold, and inf unless T is diagonally dominant.
    """
    return _worst_pair(as_transition(T))[0]


def preserving_witness(T: ArrayLike, ratio: float | None = None) -> np.ndarray | None:
    """A p with p_max ≥ ratio·p_res whose most likely class T does not preserve, or None if there is none.

    By default the ratio is halfway between 1 and `preserving_ratio(T)`, so None means that T preserves every p.
    """
    T = as_transition(T)
    if ratio is not None and number(ratio, "ratio") <= 1:
        raise InputError(f"ratio is p_max / p_res, so it must be above 1, not {ratio:g}: raise it or leave it out")
    needed, rival, k = _worst_pair(T)
    if needed == 1:
        return None
    p = np.zeros(len(T))
    if math.isfinite(needed):
        p[T[rival] > T[k]] = 1 / ((1 + needed) / 2 if ratio is None else ratio)
    p[k] = 1
    p /= p.sum()
    return p if (T[k] - T[rival]) @ p <= TIE else None


def preserving_threshold(name: str, num_classes: int | None = None, **options: Any) -> float:
    """The rate from which a model of `noise.transition` is not diagonally dominant; 1 if there is no lower one."""
    # Every lead is 1 without noise and falls in a straight line, so one rate is enough to find where the first ends.
    fall = (1 - _leads(transition(name, 0.5, num_classes, **options)).min()) / 0.5
    return round(1 / max(float(fall), 1.0), 14)


def _leads(T: np.ndarray) -> np.ndarray:
    """Entry [i, k] is T[k, k] − T[i, k], the lead of label k over label i when the class is surely k."""
    leads = T.diagonal() - T
    np.fill_diagonal(leads, np.inf)
    return leads


def _worst_pair(T: np.ndarray) -> tuple[float, int, int]:
    """The preserving ratio, with the rival label i and the dominant class k that set it."""
    leads = _leads(T)
    if leads.min() <= TIE:
        return math.inf, *divmod(int(leads.argmin()), len(T))
    # The rival's help is Σ_j (T[i, j] − T[k, j])₊. As x₊ = (|x| + x) / 2, it needs no c × c × c array.
    rows = T.sum(1)
    helps = (squareform(pdist(T, "cityblock")) + rows[:, None] - rows) / 2
    ratios = np.where(helps > leads + TIE, helps / leads, 1.0)
    return float(ratios.max()), *divmod(int(ratios.argmax()), len(T))
