from itertools import product

import numpy as np
import pytest

from noisebound import InputError, noise, theory

TERNARY = np.array([[0.55, 0.15, 0.3], [0.3, 0.55, 0.15], [0.15, 0.3, 0.55]])


@pytest.mark.parametrize("c", [2, 3, 10])
@pytest.mark.parametrize("uniform", [True, False])
def test_the_affine_law_is_exact_with_its_covariance_term(c, uniform):
    rng = np.random.default_rng(c)
    p, predicted = rng.dirichlet(np.ones(c), 50), rng.integers(c, size=50)
    right = p[np.arange(50), predicted]
    rates = np.full(50, 0.36) if uniform else 0.8 * (1 - right)
    direct = [(noise.transition("symmetric", r, c) @ row)[k] for r, row, k in zip(rates, p, predicted, strict=True)]
    covariance = np.cov(right, rates, bias=True)[0, 1]
    assert theory.noisy_accuracy(right.mean(), rates.mean(), c, covariance) == pytest.approx(np.mean(direct))
    assert (theory.noisy_accuracy(right.mean(), rates.mean(), c) == pytest.approx(np.mean(direct))) == uniform


def test_the_law_is_flat_at_the_threshold_and_reversed_beyond_it():
    assert theory.noisy_accuracy([0, 1], 0.9, 10) == pytest.approx([0.1, 0.1])
    assert np.diff(theory.noisy_accuracy([0, 1], 0.95, 10)) < 0


def test_the_range_is_that_of_every_classifier_on_six_points():
    labels, predictions = np.arange(6) % 3, np.array(list(product(range(3), repeat=6)))
    right, noisy = (predictions == labels).sum(1), TERNARY[predictions, labels].mean(1)
    low, high = theory.noisy_accuracy_range(np.arange(7) / 6, TERNARY)
    assert low == pytest.approx([noisy[right == n].min() for n in range(7)])
    assert high == pytest.approx([noisy[right == n].max() for n in range(7)])


def test_the_worst_regret_matches_a_linear_programme(golden):
    for case in golden["theorem_D_1_3"][:2]:
        assert theory.worst_regret(1 - case["noisy_risk"], case["T"]) == pytest.approx(case["LP_worst"])
    assert theory.worst_regret(0.5, noise.transition("symmetric", 0.4, 10)) == pytest.approx(0)


def test_no_pair_of_classifiers_exceeds_the_worst_regret():
    g = np.random.default_rng(0).dirichlet([1, 0.2, 0.2], 500)
    clean, noisy = g[:, 0], g @ TERNARY[:, 0]
    regret = np.where(noisy[:, None] >= noisy, clean - clean[:, None], 0).max(1)
    used = regret / theory.worst_regret(noisy, TERNARY)
    assert 0.95 < used.max() <= 1 + 1e-9


def test_the_g_vectors_of_the_worked_example(golden):
    example = golden["example_6_6_3"]
    T = np.column_stack([np.roll(example["noisy_p"], k) for k in range(3)])
    g = theory.g_vector([[1, 1, 1, 2, 2], [1, 1, 1, 0, 0]], [1] * 5, T)
    assert g == pytest.approx(np.array(example["g"]))
    assert g @ example["noisy_p"] == pytest.approx(example["noisy_acc"])


def test_a_g_vector_gives_both_accuracies():
    rng = np.random.default_rng(0)
    column = np.array([0.5, 0.1, 0.2, 0.05, 0.15])
    T = np.column_stack([np.roll(column, k) for k in range(5)])
    predictions, labels = rng.integers(5, size=(2, 200))
    g = theory.g_vector(predictions, labels, T)
    assert g[0] == pytest.approx((predictions == labels).mean())
    assert g @ np.sort(column)[::-1] == pytest.approx(T[predictions, labels].mean())


def test_simultaneous_minima_align_the_peaks_only_if_the_columns_are_permutations(golden):
    """Lemma 6.6.1, and a counterexample to it without that assumption."""
    labels = np.repeat([0, 1], 10)
    case = golden["lemma_6_6_1_needs_permuted_columns"]
    wrong = [np.concatenate([np.arange(10) < round(10 * e) for e in errors]) for errors in case["per_class_errors"]]
    predictions = labels ^ np.array(wrong)
    for T, peak in ((noise.transition("symmetric", 0.2, 2), 1), (np.array(case["T"]), 2)):
        assert theory.g_vector(predictions, labels, T)[:, 1] == pytest.approx(case["g2"])
        assert T[predictions, labels].mean(1).argmax() == peak


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: theory.noisy_accuracy(85, 0.4, 10), "divide a percentage"),
        (lambda: theory.noisy_accuracy("high", 0.4, 10), "must be a number"),
        (lambda: theory.noisy_accuracy(0.8, 0.4, 10, covariance=-3), "not percentages"),
        (lambda: theory.noisy_accuracy_range(0.8, [[0.9, 0.1], [0.3, 0.7]]), "transpose"),
        (lambda: theory.worst_regret(0.7, noise.transition("cifar10", 0.4)), "one noise rate for all classes"),
        (lambda: theory.worst_regret(0.4, noise.transition("circular", 0.5, 3)), "not class-preserving"),
        (lambda: theory.worst_regret(0.6, TERNARY), "above 0.55"),
        (lambda: theory.g_vector([0, 1], [0, 1, 2], TERNARY), "do not match"),
        (lambda: theory.g_vector([], [], TERNARY), "1 or more"),
        (lambda: theory.g_vector([0, 3], [0, 1], TERNARY), "out of range"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
