import math
import tracemalloc
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import linprog

from noisebound import noise, theory
from noisebound._checks import InputError
from noisebound.report import simplex


def random_matrix(seed, c, weight=0.55):
    """Diagonally dominant whenever the identity's weight is above a half."""
    return weight * np.eye(c) + (1 - weight) * np.random.default_rng(seed).dirichlet(np.full(c, 0.5), c).T


def sharpness(p):
    second, first = np.sort(p)[-2:]
    return first / second if second else math.inf


def by_linear_programme(T):
    """The largest x_k at which some label i still catches up with k, while every other x_j lies in [0, 1]."""
    c, found = len(T), []
    for k, i in permutations(range(c), 2):
        bounds = [(0, None if j == k else 1) for j in range(c)]
        result = linprog(-np.eye(c)[k], A_ub=[T[k] - T[i]], b_ub=[0], bounds=bounds)
        assert result.status in (0, 3)
        found.append(math.inf if result.status == 3 else -result.fun)
    return max(found)


@pytest.mark.parametrize(("c", "weight"), [(2, 0.55), (3, 0.55), (3, 0.1), (4, 0.4), (6, 0.55)])
def test_the_ratio_matches_a_linear_programme(c, weight):
    for seed in range(3):
        T = random_matrix(seed, c, weight)
        assert theory.preserving_ratio(T) == pytest.approx(by_linear_programme(T))


def test_the_ratio_matches_independent_values(golden):
    flips = [case for case in golden["class_preserving_ratio"]["cases"] if case["flips_from_to"]]
    assert flips
    for case in flips:
        T = np.eye(10)
        for clean, noisy in case["flips_from_to"]:
            T[[clean, noisy], clean] += -case["eta"], case["eta"]
        assert theory.preserving_ratio(T) == pytest.approx(case["ratio"] or math.inf)
    for case in golden["matrices"].values():
        assert theory.preserving_ratio(case["T"]) == pytest.approx(case["ratio"])


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.49])
def test_closed_forms(rate):
    def ratio(name, **options):
        return theory.preserving_ratio(noise.transition(name, rate, **options))

    assert ratio("circular", num_classes=10) == pytest.approx((1 - rate) / (1 - 2 * rate))
    assert ratio("superclass_circular") == pytest.approx((1 - rate) / (1 - 2 * rate))
    assert ratio("cifar10") == pytest.approx(1 / (1 - 2 * rate))
    assert ratio("pairwise", num_classes=3, flips={0: 1, 1: 0}) == pytest.approx(1 / (1 - rate))


@pytest.mark.parametrize("c", [2, 3, 10, 200])
def test_symmetric_noise_preserves_everything_up_to_its_threshold(c):
    threshold = (c - 1) / c
    for rate in (0, 0.3, threshold - 1e-6):
        T = noise.transition("symmetric", rate, c)
        assert theory.preserving_ratio(T) == 1 and theory.preserving_witness(T) is None
        assert theory.preserves(T, np.random.default_rng(0).dirichlet(np.ones(c), 100)).all()
    for rate in (threshold, threshold + 1e-6, 1):
        T = noise.transition("symmetric", rate, c)
        assert theory.preserving_ratio(T) == math.inf
        assert not theory.preserves(T, theory.preserving_witness(T))


@pytest.mark.parametrize("seed", range(10))
def test_no_other_noise_preserves_everything(seed):
    T = 0.9999 * noise.transition("symmetric", 0.3, 4) + 0.0001 * random_matrix(seed, 4)
    p = theory.preserving_witness(T)
    assert sharpness(p) > 1 and (T @ p).argmax() != p.argmax()


@pytest.mark.parametrize("seed", range(10))
def test_the_ratio_is_enough_and_no_smaller_one_is(seed):
    T = random_matrix(seed, 5)
    ratio = theory.preserving_ratio(T)
    p = theory.preserving_witness(T, 0.999 * ratio)
    assert p.sum() == pytest.approx(1) and sharpness(p) == pytest.approx(0.999 * ratio)
    assert (T @ p).argmax() != p.argmax()
    assert not theory.preserves(T, theory.preserving_witness(T, ratio))
    assert theory.preserving_witness(T, 1.001 * ratio) is None

    sample = np.random.default_rng(seed).dirichlet(np.full(5, 0.3), 2000)
    changed = sample[~theory.preserves(T, sample)]
    assert max(map(sharpness, changed)) <= ratio
    assert (1 - changed.max(1)).min() >= 1 / (1 + ratio)  # which bounds their share by (1 + r) × the Bayes error


def test_diagonal_dominance_is_preservation_of_the_corners():
    seen = set()
    for seed in range(40):
        T = random_matrix(seed, 4, weight=0.35)
        expected = bool((T.argmax(0) == np.arange(4)).all())
        assert theory.diagonally_dominant(T) is expected
        assert theory.preserves(T, np.eye(4)).all() == math.isfinite(theory.preserving_ratio(T)) == expected
        if not expected:
            p = theory.preserving_witness(T, 1e6)
            assert p.max() == 1 and (T @ p).argmax() != p.argmax()
        seen.add(expected)
    assert seen == {True, False}


def test_the_pairwise_lemma_fails_for_one_way_flips_and_at_equality(golden):
    one_way, tie = golden["lemma_4_3_4_counterexample"], golden["lemma_4_3_4_tie_at_equality"]
    assert theory.preserves(noise.transition("cifar10", 0.4), one_way["p"]) is False
    assert theory.preserves(noise.transition("cifar10", 0.3), one_way["p"]) is True
    assert theory.preserves(tie["T"], tie["p"]) is False


def test_a_ratio_within_each_group_is_not_enough():
    T = noise.transition("superclass_circular", 0.4, 6, groups=[(0, 1, 2), (3, 4, 5)])
    p = np.array([0.45, 0, 0, 0.13, 0.42, 0])
    assert min(sharpness(p[:3]), sharpness(p[3:])) > theory.preserving_ratio(T)
    assert not theory.preserves(T, p)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("symmetric", {"num_classes": 10}, 0.9),
        ("symmetric", {"num_classes": 11}, 10 / 11),
        ("symmetric_incl_self", {"num_classes": 10}, 1),
        ("circular", {"num_classes": 7}, 0.5),
        ("pairwise", {"num_classes": 3, "flips": {0: 1}}, 0.5),
        ("cifar10", {}, 0.5),
        ("mnist_grouped", {}, 1 / 3),
        ("superclass_symmetric", {}, 0.8),
        ("superclass_circular", {}, 0.5),
    ],
)
def test_threshold_rates(name, options, expected):
    threshold = theory.preserving_threshold(name, **options)
    assert threshold == pytest.approx(expected)
    assert theory.diagonally_dominant(noise.transition(name, threshold - 1e-6, **options))
    assert not theory.diagonally_dominant(noise.transition(name, threshold, **options))


def test_noise_that_changes_nothing_has_no_threshold_below_one():
    assert theory.preserving_threshold("pairwise", 3, flips={}) == 1


def test_a_thousand_classes_take_little_memory():
    T = 0.6 * noise.transition("circular", 0.4, 1000) + 0.4 / 1000
    tracemalloc.start()
    ratio = theory.preserving_ratio(T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert type(ratio) is float and ratio == pytest.approx(3)
    assert peak < 100e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.preserving_ratio([[0.9, 0.1], [0.3, 0.7]]), "transpose"),
        (lambda: theory.diagonally_dominant([[1, 0, 0], [0, 1, 1]]), "square"),
        (lambda: theory.preserving_witness([[math.nan, 0], [0, 1]]), "non-finite"),
        (lambda: theory.preserving_witness(np.eye(2), 0.5), "above 1"),
        (lambda: theory.preserves(np.eye(3), [0.5, 0.5]), "2 classes"),
        (lambda: theory.preserves(np.eye(2), [0.5, 0.6]), "sums to 1.1"),
        (lambda: theory.preserving_threshold("circlar", 3), "did you mean 'circular'"),
        (lambda: simplex.project([0.5, 0.5]), "three classes"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_simplex_is_shaded_where_the_values_say():
    points = simplex.grid(30)
    assert len(np.unique(points, axis=0)) == 31 * 32 / 2 and points.min() == 0 and np.allclose(points.sum(1), 1)
    fig, ax = plt.subplots()
    simplex.frame(ax)
    simplex.shade(ax, points, points.argmax(1), ["#ff0000", "#00ff00", "#0000ff"])
    fig.canvas.draw()
    pixels = np.asarray(fig.canvas.buffer_rgba())[::-1]
    x, y = ax.transData.transform(simplex.project(0.7 * np.eye(3) + 0.1)).astype(int).T
    plt.close(fig)
    assert (pixels[y, x, :3] == 255 * np.eye(3)).all()
