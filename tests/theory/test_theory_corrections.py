"""Appendix A: what the forward and backward corrections guarantee, and the family between them."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from noisebound import InputError, losses, noise
from noisebound.losses import Backward, Forward, loss_vector, minimiser
from noisebound.theory import InterpolatedCorrection

CE = losses.make("ce")
ROOT = np.array([[0.8, 0.1, 0.3], [0.15, 0.7, 0.1], [0.05, 0.2, 0.6]])  # not symmetric, so a transpose shows
T = np.linalg.matrix_power(ROOT, 4)
P = np.array([0.6, 0.3, 0.1])
Q = np.random.default_rng(0).dirichlet(np.ones(3), size=20)


def gradients(loss, q):
    """Row k is the gradient with respect to the logits when the label is k."""
    logits = torch.tensor(np.log(q)).repeat(len(q), 1).requires_grad_()
    return len(q) * torch.autograd.grad(loss(logits, torch.arange(len(q))), logits)[0].numpy()


@pytest.mark.parametrize("name", ["ce", "gce", "mse"])
def test_the_family_runs_from_forward_to_backward(name):
    base = losses.make(name)
    for alpha, end in ((0, Forward), (1, Backward)):
        assert np.allclose(loss_vector(InterpolatedCorrection(base, T, alpha), Q), loss_vector(end(base, T), Q))


def test_the_formula_with_a_known_root():
    expected = -np.log(Q @ np.linalg.matrix_power(ROOT, 3).T) @ np.linalg.inv(ROOT)
    loss, labels = InterpolatedCorrection(CE, T, 0.25, reduction="none"), np.arange(len(Q)) % 3
    assert np.allclose(loss_vector(loss, Q), expected)
    trained_on = loss(torch.tensor(np.log(Q), dtype=torch.float32), torch.from_numpy(labels))
    assert np.allclose(trained_on, expected[np.arange(len(Q)), labels], atol=1e-4)


@pytest.mark.parametrize("name", ["ce", "mse", "spherical"])
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_a_strictly_proper_loss_has_the_weak_property(name, alpha):
    mild = ROOT @ ROOT
    assert np.allclose(minimiser(InterpolatedCorrection(losses.make(name), mild, alpha), mild @ P), P, atol=1e-4)


def test_an_improper_loss_keeps_its_minimiser_only_when_corrected_backward(golden):
    case = golden["forward_needs_proper_base"]
    flip, gce = np.array(case["T"]), losses.make("gce", a=0.7)
    noisy = flip @ [case["p"], 1 - case["p"]]
    for alpha, key in ((0, "forward_argmin"), (1, "clean_argmin")):
        assert minimiser(InterpolatedCorrection(gce, flip, alpha), noisy)[0] == pytest.approx(case[key], abs=1e-5)


def test_only_the_backward_correction_reproduces_the_clean_risk():
    clean = loss_vector(CE, Q) @ P
    assert np.allclose(loss_vector(Backward(CE, T), Q) @ T @ P, clean)
    for alpha in (0, 0.5, 0.75):
        assert np.ptp(loss_vector(InterpolatedCorrection(CE, T, alpha), Q) @ T @ P - clean) > 0.1


@pytest.mark.parametrize("version", ["as_printed", "repaired"])
def test_example_a_1_1(golden, version):
    case = golden["example_A_1_1"][version]
    flip, p = np.array(case["T"]), np.array([[case[x], 1 - case[x]] for x in ("p_x1", "p_x2")])

    def best(loss, labels):
        def risk(t):
            return (labels * loss_vector(loss, [[t, 1 - t], [1 - t, t]])).sum()

        return minimize_scalar(risk, bounds=(0.01, 0.99)).x

    assert best(Forward(CE, flip), p @ flip.T) == pytest.approx(case["forward_argmin"], abs=1e-4)
    assert best(Backward(CE, flip), p @ flip.T) == pytest.approx(case["clean_argmin"], abs=1e-4)


def test_the_corrections_coincide_under_a_swap_but_not_under_aperiodic_noise(golden):
    case = golden["lemma_A_1_4_counterexample"]
    for correction in (Forward, Backward):
        assert np.allclose(loss_vector(correction(CE, case["T"]), case["q"]), case["forward_CE"])
    assert not np.allclose(loss_vector(Forward(CE, T), Q), loss_vector(Backward(CE, T), Q), atol=0.1)


def test_backward_gradients_are_unbiased_and_forward_ones_are_not():
    q = Q[0]
    forward, backward = gradients(Forward(CE, T), q), gradients(Backward(CE, T), q)
    assert np.allclose(forward, q - T * q / (T @ q)[:, None])
    assert np.allclose(backward, q - np.linalg.inv(T).T)
    assert np.allclose(T @ P @ backward, q - P) and not np.allclose(T @ P @ forward, q - P, atol=0.05)


def test_the_floor_or_any_forward_share_stops_the_loss_falling_without_limit():
    symmetric = noise.transition("symmetric", 0.4, 3)
    sharp = [[1 - 2 * tail, tail, tail] for tail in (1e-20, 1e-40)]
    unfloored = loss_vector(losses.make("bce", transition=symmetric, epsilon=0), sharp)[:, 0]
    assert unfloored[0] < -40 and unfloored[1] == pytest.approx(2 * unfloored[0])
    for loss in (losses.make("bce", transition=symmetric), InterpolatedCorrection(CE, symmetric, 0.9)):
        assert np.allclose(*loss_vector(loss, sharp))


def test_the_backward_correction_of_a_hit_estimates_clean_accuracy():
    clean, predicted = np.repeat([0, 1, 2, 2], 20_000), np.repeat([0, 1, 2, 0], 20_000)
    given = noise.corrupt(clean, ROOT, seed=0)
    assert np.linalg.inv(ROOT)[predicted, given].mean() == pytest.approx(0.75, abs=0.015)


def test_a_root_with_exact_zeros_is_accepted():
    flips, q = noise.transition("cifar10", 0.4), np.arange(1, 11) / 55
    assert np.allclose(minimiser(InterpolatedCorrection(CE, flips, 0.3), flips @ q), q, atol=1e-4)


@pytest.mark.parametrize(
    ("matrix", "alpha", "message"),
    [
        (noise.transition("circular", 0.3, 3), 0.5, r"stochastic root.*negative entry \(-0.019\)"),
        ([[0.2, 0.8], [0.8, 0.2]], 0.5, "stochastic root.*complex"),
        (noise.transition("symmetric", 0.5, 2), 0.5, "singular"),
        (T, 1.5, r"alpha must lie in \[0, 1\]"),
        (ROOT.T, 0.5, "transpose"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(matrix, alpha, message):
    with pytest.raises(InputError, match=message) as caught:
        InterpolatedCorrection(CE, matrix, alpha)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("alpha", [0, 1])
def test_the_two_ends_need_no_root(alpha):
    ring = noise.transition("circular", 0.3, 3)
    assert np.allclose(minimiser(InterpolatedCorrection(CE, ring, alpha), ring @ P), P, atol=1e-4)
