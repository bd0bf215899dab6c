import numpy as np
import pytest
import torch

from noisebound import InputError, data, noise


def flips(T):
    return {(int(j), int(i)) for i, j in zip(*np.nonzero(T - np.diag(T.diagonal())), strict=True)}


@pytest.mark.parametrize("name", [name for name in noise.MODELS if name != "pairwise"])
@pytest.mark.parametrize("rate", [0, 0.2, 0.5])
def test_every_model_is_column_stochastic(name, rate):
    T = noise.transition(name, rate, 100 if name.startswith("superclass") else 10)
    assert T.dtype == np.float64 and T.min() >= 0
    np.testing.assert_allclose(T.sum(0), 1)


def test_the_matrices_are_the_published_ones(golden):
    assert flips(noise.transition("cifar10", 0.4)) == {(9, 1), (2, 0), (4, 7), (3, 5), (5, 3)}
    assert flips(noise.transition("mnist", 0.4)) == {(2, 7), (7, 2), (3, 8), (5, 6)}
    assert flips(noise.transition("mnist_public", 0.4)) == {(7, 1), (2, 7), (3, 8), (5, 6), (6, 5)}
    assert flips(noise.transition("fashion", 0.4)) == {(9, 7), (7, 5), (2, 6), (3, 4), (4, 3)}
    assert flips(noise.transition("pairwise", 0.4, 3, flips={0: 2})) == {(0, 2)}
    np.testing.assert_allclose(noise.transition("mnist_grouped", 0.2), golden["matrices"]["D.2_mnist_0.2"]["T"])
    np.testing.assert_allclose(noise.transition("circular", 0.4, 3), golden["lemma_4_3_4_tie_at_equality"]["T"])
    np.testing.assert_allclose(
        noise.transition("symmetric_incl_self", 0.8, 10), noise.transition("symmetric", 0.72, 10)
    )
    assert noise.mean_rate(noise.transition("cifar10", 0.4)) == pytest.approx(0.2)


def test_superclass_noise_stays_among_the_aquatic_mammals():
    mammals = [4, 30, 55, 72, 95]
    np.testing.assert_allclose(noise.transition("superclass_symmetric", 0.4)[mammals, 4], [0.6, 0.1, 0.1, 0.1, 0.1])
    np.testing.assert_allclose(noise.transition("superclass_circular", 0.4)[mammals, 95], [0.4, 0, 0, 0, 0.6])


def test_each_label_is_drawn_once_from_its_column():
    T, clean = noise.transition("cifar10", 0.4), np.repeat(np.arange(10), 20_000)
    before = clean.copy()
    noisy = noise.corrupt(clean, T, seed=0)
    measured = np.histogram2d(noisy, clean, bins=10)[0] / 20_000
    np.testing.assert_allclose(measured, T, atol=0.012)  # flipping in place would give cat→dog 0.24
    assert not measured[T == 0].any()
    assert (clean == before).all()
    assert (noisy == noise.corrupt(torch.tensor(clean), torch.tensor(T, dtype=torch.float32), seed=0)).all()
    assert (noisy != noise.corrupt(clean, T, seed=1)).any()


def test_classifier_noise_follows_a_weak_classifier():
    digits = data.load("mnist5k")
    chances = noise.classifier(digits.inputs, digits.labels, 0.6, 10)
    kept = chances[np.arange(5000), digits.labels]
    assert set(kept.round(9)) == {0.4, 1.0}
    assert (kept > 0.5).mean() == pytest.approx(0.28, abs=0.025)
    assert (np.count_nonzero(chances, axis=1) <= 2).all()


def test_principal_component_noise_splits_each_class_along_its_longest_axis():
    side = np.tile([-1.0, 1.0], 50)
    inputs = np.column_stack([5 * side, np.random.default_rng(0).normal(size=100)])
    labels = np.repeat([0, 9], 50)
    chances = noise.principal_component(inputs, labels, 0.3, 10)
    np.testing.assert_allclose(chances[side < 0], noise.transition("symmetric", 0.3, 10).T[labels[side < 0]])
    np.testing.assert_allclose(chances[1], [0.7, 0.15, 0.15, *[0] * 7])
    np.testing.assert_allclose(chances[99], np.eye(10)[9])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: noise.transition("symetric", 0.4, 10), "did you mean 'symmetric'"),
        (lambda: noise.transition("symmetric", 40, 10), "for 40% pass 0.4"),
        (lambda: noise.transition("symmetric", -0.1, 10), "not -0.1"),
        (lambda: noise.transition("symmetric", float("nan"), 10), "finite"),
        (lambda: noise.transition("symmetric", 0.4), "num_classes"),
        (lambda: noise.transition("cifar10", 0.4, 100), "for 10 classes"),
        (lambda: noise.transition("mnist_grouped", 0.6), "at most 0.5"),
        (lambda: noise.transition("pairwise", 0.4, 3), "flips="),
        (lambda: noise.transition("pairwise", 0.4, 3, flips={0: 3}), "class 3 is out of range"),
        (lambda: noise.transition("pairwise", 0.4, 3, flips=[(0, 1), (0, 2)]), "listed twice"),
        (lambda: noise.corrupt([0], [[0.5, 0.5, 0.2], [0.5, 0.5, 0.8]]), "must be square"),
        (lambda: noise.corrupt([0], [[1, 0], [0]]), "square matrix of numbers"),
        (lambda: noise.corrupt([0], [[0.9, 0.1], [0.3, 0.7]]), "transpose"),
        (lambda: noise.corrupt([0], [[0.9, 0.1], [0.3, 0.9]]), "column 0 of T sums to 1.2"),
        (lambda: noise.corrupt([0], [[1.1, 0], [-0.1, 1]]), "negative"),
        (lambda: noise.corrupt([1, 2], np.eye(2)), "label 2 is out of range"),
        (lambda: noise.corrupt([-1], np.eye(2)), "label -1 is out of range"),
        (lambda: noise.corrupt([0.5], np.eye(2)), "whole class numbers"),
        (lambda: noise.corrupt(["cat"], np.eye(2)), "whole class numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
