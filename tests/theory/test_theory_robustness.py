from itertools import product

import numpy as np
import pytest
import torch
from formulas import Formula

from noisebound import InputError, losses, noise, theory

P = np.array([[0.6, 0.3, 0.1], [0.15, 0.4, 0.45]])


@pytest.mark.parametrize("name", ["ce", "mse", "spherical"])
def test_proper_losses_pass_both_checks(name):
    loss, p = losses.make(name, 3), [*P, [1, 0, 0], [0.5, 0.5, 0], [0.5002, 0.4998, 0], [1 / 3] * 3]
    assert theory.proper_at(loss, p).all()
    assert theory.fisher_consistent_at(loss, p).all()
    searched = Formula(lambda q: loss.vector(q.log()))  # the closed form would only assume the answer
    assert theory.proper_at(searched, P[0]) is True


@pytest.mark.parametrize("name", ["mae", "gce", "sce", "nce_mae", "taylor", "smoothing", "bootstrap"])
def test_robust_losses_are_consistent_but_not_proper(name):
    loss = losses.make(name, 3)
    assert theory.proper_at(loss, P[1]) is False
    assert theory.fisher_consistent_at(loss, P[1]) is True


def test_spherical_loss_with_a_squared_norm_is_not_proper(golden):
    case = golden["table_2_1_spherical_as_printed_not_proper"]
    printed = Formula(lambda q: -q / q.square().sum(-1, keepdim=True))
    assert losses.minimiser(printed, case["p"])[0] == pytest.approx(case["argmin_q0"], abs=1e-6)
    assert not theory.proper_at(printed, case["p"])


def test_class_weights_move_the_decision_boundary():
    weighted = Formula(lambda q: -torch.tensor([1, 3]) * q.log())  # predicts class 0 only if p₀ > 3p₁
    p = [[[0.76, 0.24], [0.74, 0.26]], [[0.51, 0.49], [0.49, 0.51]]]
    assert theory.fisher_consistent_at(weighted, p).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    "loss",
    [
        losses.make("nce", 3),  # cares only that the least probable class gets 0
        Formula(lambda q: 0 * q),
        Formula(lambda q: 0 * q - q.square().sum(-1, keepdim=True)),  # every vertex is a minimiser
        Formula(lambda q: (0.3 - q).relu() * torch.tensor([1, 0, 0])),  # flat wherever q₀ ≥ 0.3
    ],
)
def test_one_wrong_minimiser_among_many_is_inconsistent(loss):
    assert not theory.fisher_consistent_at(loss, P[0])


@pytest.mark.parametrize("scale", [1e-12, 1e6])
def test_the_units_of_a_loss_do_not_matter(scale):
    mae, ce = Formula(lambda q: scale * (1 - q)), Formula(lambda q: -scale * q.log())
    assert theory.proper_at(ce, P[0]) and not theory.proper_at(mae, P[0])
    assert theory.fisher_consistent_at(mae, P[0])


@pytest.mark.parametrize(("name", "proper"), [("ce", True), ("mse", True), ("spherical", True), ("mae", False)])
def test_savage_rebuilds_only_a_proper_loss_from_its_entropy(name, proper):
    loss, q = losses.make(name, 3), P[0]
    steps = 1e-6 * (np.eye(3) - q)
    ahead, behind = ((p * losses.loss_vector(loss, p)).sum(1) for p in (q + steps, q - steps))
    rebuilt = q @ losses.loss_vector(loss, q) + (ahead - behind) / 2e-6
    assert np.allclose(rebuilt, losses.loss_vector(loss, q), atol=1e-6) == proper


@pytest.mark.parametrize("name", ["ce", "mae", "gce", "sce"])
def test_the_noisy_minimiser_is_right_while_noise_preserves_the_class(name):
    """Lemma 2.4.1. Symmetric noise on ten classes preserves the class below a rate of 0.9."""
    p = np.random.default_rng(0).dirichlet(np.ones(10), 20)
    for rate, preserved in ((0.89, True), (0.91, False)):
        best = losses.minimiser(losses.make(name, 10), p @ noise.transition("symmetric", rate, 10).T)
        assert ((best.argmax(1) == p.argmax(1)) == preserved).all()


def test_mae_weights_the_gradient_of_ce_by_the_forecast():
    logits, label = torch.tensor([[2.0, -1.0, 0.5]], requires_grad=True), torch.tensor([1])
    ce, mae = (torch.autograd.grad(losses.make(name, 3)(logits, label), logits)[0] for name in ("ce", "mae"))
    q = logits.softmax(1)
    assert torch.allclose(ce, q - torch.eye(3)[1])
    assert torch.allclose(mae, 2 * q[0, 1] * ce)


@pytest.mark.parametrize("check", [theory.proper_at, theory.fisher_consistent_at])
@pytest.mark.parametrize(
    ("loss", "p", "message"),
    [
        (losses.make("ce", 3), [0.5, 0.3, 0.1], "sums to 0.9"),
        (losses.make("ce", 3), [0.5, 0.5], "made with 3"),
        ("ce", P, "losses.make"),
        (losses.make("elr", 3, num_samples=4), P, "ELR depends on"),
        (losses.make("ce+b", 3, noise_rate=0.2), P, "Bounded depends on"),
    ],
)
def test_what_cannot_be_checked_is_refused(check, loss, p, message):
    with pytest.raises(InputError, match=message):
        check(loss, p)


def test_every_chain_on_three_classes_agrees_with_linear_algebra():
    rng = np.random.default_rng(0)
    columns = [column for column in product([0, 1], repeat=3) if any(column)]
    for pattern in product(columns, repeat=3):
        T = np.transpose(pattern) * rng.uniform(0.2, 1, (3, 3))
        T /= T.sum(0)
        solutions = theory.stationary_distributions(T)
        assert theory.is_ergodic(T) == (np.linalg.matrix_power(T, 20) > 0).all()
        assert len(solutions) == 3 - np.linalg.matrix_rank(T - np.eye(3), tol=1e-9)
        assert np.allclose(solutions @ T.T, solutions) and np.allclose(solutions.sum(1), 1) and solutions.min() >= 0


def test_an_ergodic_chain_forgets_where_it_began():
    """Theorem 2.2.4."""
    T = np.random.default_rng(0).dirichlet(np.ones(12), 12).T
    (pi,) = theory.stationary_distributions(T)
    assert theory.is_ergodic(T)
    assert np.allclose(np.linalg.matrix_power(T, 200), pi[:, None])


def test_a_unique_stationary_distribution_does_not_need_ergodicity():
    for T, pi in ((noise.transition("circular", 1, 4), [0.25] * 4), ([[1, 0.2], [0, 0.8]], [1, 0])):
        assert not theory.is_ergodic(T)
        assert np.allclose(theory.stationary_distributions(T), [pi])


def test_pairwise_flips_leave_a_solution_for_each_closed_group():
    solutions = theory.stationary_distributions(noise.transition("mnist", 0.4))
    assert [np.flatnonzero(row).tolist() for row in solutions] == [[0], [1], [2, 7], [4], [6], [8], [9]]


def test_tiny_rates_and_long_chains_stay_accurate():
    assert np.allclose(theory.stationary_distributions([[1, 3e-18], [1e-18, 1]]), [[0.75, 0.25]])
    T = 0.9 * np.eye(400, k=-1) + 0.1 * np.eye(400, k=1)  # π grows ninefold a class, past the largest float
    T += np.diag(1 - T.sum(0))
    assert theory.stationary_distributions(T)[0, -2:] == pytest.approx([8 / 81, 8 / 9])


@pytest.mark.parametrize("function", [theory.is_ergodic, theory.stationary_distributions])
def test_a_transposed_matrix_is_recognised(function):
    with pytest.raises(InputError, match="transpose"):
        function([[0.9, 0.1], [0.3, 0.7]])
