"""Label noise applied again and again is a Markov chain on the classes (§2.2.3)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components, shortest_path

from noisebound.noise import as_transition


def is_ergodic(transition: ArrayLike) -> bool:
    """Whether T is irreducible and aperiodic (Definition 2.2.3). Any entry above zero counts, however small."""
    moves = _moves(as_transition(transition))
    if connected_components(moves, connection="strong")[0] > 1:
        return False
    depth = shortest_path(moves, unweighted=True, indices=0).astype(int)
    source, target = moves.nonzero()
    period = np.gcd.reduce(depth[source] + 1 - depth[target])  # around a cycle, these sum to its length
    return bool(period == 1)


def stationary_distributions(transition: ArrayLike) -> np.ndarray:
    """Solutions of Tπ = π, a row for each group of classes that labels circulate in and never leave.

    Every other solution is a mixture of these, so a single row means that π is unique, as it is for an ergodic T
    (Theorem 2.2.4). Rows are in the order of their first class.
    """
    T = as_transition(transition)
    moves = _moves(T)
    group = connected_components(moves, connection="strong")[1]
    source, target = (group[ends] for ends in moves.nonzero())
    leaky = set(source[source != target])
    closed = [name for name in dict.fromkeys(group) if name not in leaky]
    solutions = np.zeros((len(closed), len(T)))
    for solution, name in zip(solutions, closed, strict=True):
        members = group == name
        solution[members] = _balance(T[np.ix_(members, members)])
    return solutions


def _moves(T: np.ndarray) -> csr_matrix:
    """The graph with an edge from each clean class to each label that it can be given."""
    return csr_matrix(T.T > 0)


def _balance(T: np.ndarray) -> np.ndarray:
    """π for an irreducible T, by removing one class at a time. Nothing is subtracted, so tiny rates stay accurate."""
    T = T.copy()
    for k in range(len(T) - 1, 0, -1):
        T[k, :k] /= T[:k, k].sum()
        T[:k, :k] += np.outer(T[:k, k], T[k, :k])  # a label that would have gone to k goes where k sends it
    pi = np.ones(len(T))
    for k in range(1, len(T)):
        pi[k] = T[k, :k] @ pi[:k]
        pi[: k + 1] /= pi[: k + 1].sum()
    return pi
