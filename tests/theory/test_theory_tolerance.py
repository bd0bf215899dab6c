import numpy as np
import pytest
import torch
from formulas import Formula

from noisebound import experiments, losses, noise, theory
from noisebound._checks import InputError

U = np.array([0.5, 0.3, 0.2])


def redraw(kept, u):
    return kept * np.eye(len(u)) + (1 - kept) * np.asarray(u)[:, None]


def ring(rate, c):
    one_way = noise.transition("circular", rate, c)
    return (one_way + one_way.T) / 2


def cosines(c):
    return np.cos(2 * np.pi * np.subtract.outer(range(c), range(c)) / c)


def points(c, count=200):
    return np.random.default_rng(1).dirichlet(np.ones(c), count)


def linear(matrix, offset=0.0):
    return Formula(lambda q: q @ torch.tensor(matrix).T + torch.tensor(offset))


@pytest.mark.parametrize("name", losses.names())
def test_only_constant_sums_tolerate_symmetric_noise(name):
    loss = losses.make(name, 5, noise_rate=0.4, num_samples=1)
    expected = pytest.approx(1 - 0.4 * 5 / 4) if name in ("mae", "nce", "nce_mae", "anl_ce") else None
    assert theory.tolerance(loss, noise.transition("symmetric", 0.4, 5)) == expected
    assert theory.tolerance(loss, noise.transition("circular", 0.4, 5)) is None
    assert theory.tolerance(loss, np.eye(5)) == 1


@pytest.mark.parametrize("rate", [0.9, 0.95])
def test_the_eigenvalue_must_be_positive(rate):
    assert theory.tolerance(losses.make("mae"), noise.transition("symmetric", rate, 10)) is None


def test_near_misses_are_not_tolerant():
    T = noise.transition("symmetric", 0.4, 10)
    assert theory.tolerance(losses.make("ce"), noise.transition("symmetric", 1e-7, 10)) is None
    assert theory.tolerance(losses.make("gce", a=0.999), T) is None
    assert theory.tolerance(Formula(lambda q: 1e6 + q**2), T) is None
    assert theory.tolerance(Formula(lambda q: 1 - q.clamp_max(0.999)), T) is None
    assert theory.tolerance(losses.make("mae+b", 10, noise_rate=0.4), T) is None


@pytest.mark.parametrize(
    "formula", [lambda q: 1e-9 * (1 - q), lambda q: 1e6 - q, lambda q: (q < q.amax(-1, keepdim=True)).double()]
)
def test_scale_and_smoothness_do_not_matter(formula):
    T = noise.transition("symmetric", 0.45, 10).astype(np.float32)
    assert theory.tolerance(Formula(formula), T) == pytest.approx(0.5)


@pytest.mark.parametrize("base", ["ce", "gce", "mse"])
def test_normalising_by_u_tolerates_redraws_from_u(base):
    def normalised(q):
        values = losses.make(base).vector(q.log())
        return values / (values @ torch.tensor(U))[:, None]

    assert theory.tolerance(Formula(normalised), redraw(0.6, U)) == pytest.approx(0.6)
    assert theory.tolerance(Formula(normalised), redraw(0.6, U[::-1])) is None


def test_a_vector_offset_meets_the_theorem_but_not_the_definition(golden):
    loss, T = linear(-cosines(4), [2.0, 1, 1, 1]), ring(0.2, 4)
    assert theory.tolerance(loss, T) is None
    assert theory.tolerance(loss, T, any_offset=True) == pytest.approx(0.8)
    for case in golden["theorem_7_1_2_vector"]["cases"]:  # equal clean risks, unequal noisy ones
        vector = losses.loss_vector(loss, case["q"])
        assert [vector @ case["p"], vector @ T @ case["p"]] == pytest.approx([case["clean"], case["noisy"]])


def test_binary_construction_and_its_consistent_set(golden):
    a, b, threshold = (golden["binary_7_2_2"][key] for key in ("a", "b", "threshold"))
    T = [[1 - a, b], [a, 1 - b]]
    thesis = linear(np.array([[0, 1], [b / a, 0]]))
    assert theory.tolerance(thesis, T) == pytest.approx(1 - a - b)
    assert theory.tolerance(linear(np.array([[0, 1], [a / b, 0]])), T) is None
    p = np.array([[x, 1 - x] for x in (0.1, 0.55, threshold - 0.01, threshold + 0.01)])
    assert losses.minimiser(thesis, p).argmax(1).tolist() == theory.Tolerant(T).decision(p).tolist() == [1, 1, 1, 0]


def test_redraw_form(golden):
    recipe = golden["tolerant_recipe"]
    for T in (recipe["T"], np.float32(recipe["T"])):
        kept, u = theory.redraw_form(T)
        assert [kept, *u] == pytest.approx([recipe["lam"], *recipe["u"]])
    assert theory.redraw_form(np.eye(4))[0] == 1
    for T in (ring(0.2, 4), ring(1e-8, 4), noise.transition("cifar10", 0.4), redraw(0, U), redraw(-0.1, U)):
        assert theory.redraw_form(T) is None


def test_the_redraw_loss_ignores_the_rate_and_predicts_p_minus_u():
    loss, p = theory.Tolerant(redraw(0.6, U)), points(3, 20_000)
    assert losses.loss_vector(loss, p) == pytest.approx(1 - p + (p @ U)[:, None])
    assert theory.tolerance(loss, redraw(0.1, U)) == pytest.approx(0.1)
    assert (loss.decision(p) == (p - U).argmax(1)).all()
    assert (loss.decision(p[:5]) == losses.minimiser(loss, p[:5]).argmax(1)).all()
    right, margin = loss.decision(p) == p.argmax(1), np.diff(np.sort(p))[:, -1]
    assert right.mean() == pytest.approx(0.817, abs=0.01)
    assert margin[~right].max() == pytest.approx(np.ptp(U), abs=0.01)


def test_the_ring_refutes_the_conjecture(golden):
    for case in golden["conjecture_7_2_5_counterexample"]["cases"]:
        c, T = case["c"], ring(case["eta"], case["c"])
        loss, q = theory.Tolerant(T), points(c)
        assert losses.loss_vector(loss, q) == pytest.approx(1 - q @ cosines(c))
        assert theory.tolerance(loss, T) == pytest.approx(case["eigenvalue"])
        spectrum = 1 - case["eta"] + case["eta"] * cosines(c)[0]
        assert sorted(spectrum) == pytest.approx(case["spectrum"])
        assert max(c - np.linalg.matrix_rank(T - value * np.eye(c), tol=1e-9) for value in spectrum) == 2
        assert loss.decision(np.eye(c)).tolist() == list(range(c))


def test_one_loss_tolerates_noise_that_depends_on_the_input(golden):
    loss, q = theory.Tolerant(ring(0.2, 4)), points(4)
    for T in golden["lemma_7_3_1_counterexample"]["T_at_x"]:
        assert losses.loss_vector(loss, q) @ T == pytest.approx(0.8 * losses.loss_vector(loss, q) + 0.2)


@pytest.mark.parametrize(
    "T",
    [
        np.kron(redraw(0.6, U), redraw(0.6, [0.8, 0.2])),  # not symmetric, and its points differ in length
        ring(0.3, 7)[np.ix_(*[[3, 0, 5, 1, 6, 2, 4]] * 2)].astype(np.float32),
        [[1, 0, 0.1], [0, 1, 0.2], [0, 0, 0.7]],
    ],
)
def test_other_eigenspaces_give_useful_tolerant_losses(T):
    loss, certain = theory.Tolerant(T), np.eye(len(T))
    assert theory.redraw_form(T) is None
    assert theory.tolerance(loss, T) > 0
    assert loss.decision(certain).tolist() == loss.decision(np.transpose(T)).tolist() == list(range(len(T)))


@pytest.mark.parametrize(
    "T",
    [
        noise.transition("cifar10", 0.4),
        noise.transition("circular", 0.2, 6),
        noise.transition("symmetric", 0.95, 10),
        noise.transition("superclass_symmetric", 0.4, 6, groups=[[0, 1], [2, 3, 4, 5]]),
        [[1, 0.3], [0, 0.7]],
    ],
)
def test_matrices_with_no_useful_tolerant_loss_are_refused(T):
    with pytest.raises(InputError, match="no loss tolerates"):
        theory.Tolerant(T)


def test_a_thousand_classes_are_judged_exactly():
    T = noise.transition("symmetric", 0.4, 1000)
    assert theory.tolerance(theory.Tolerant(T), T) == pytest.approx(1 - 0.4 / 0.999)
    T[[998, 999], 999] += 1e-3, -1e-3
    assert theory.tolerance(losses.make("mae"), T) is None


def test_it_moves_between_devices_and_trains():
    T = ring(0.2, 10)
    loss = theory.Tolerant(T)
    assert {buffer.dtype for buffer in loss.buffers()} == {torch.float32}
    assert theory.Tolerant(T).to("meta").vector(torch.zeros(2, 10, device="meta")).is_meta
    base = experiments.Run(subset=400, epochs=2, batch_size=100, noise=T)
    built, by_class = (experiments.run(base.but(loss=given))["train_loss"] for given in (loss, theory.Tolerant))
    assert built.tolist() == by_class.tolist()
    assert built[1] < built[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.tolerance(losses.make("mae"), redraw(0.5, U).T), "transpose"),
        (lambda: theory.tolerance(losses.make("mae", 4), np.eye(3)), "there are 4 classes"),
        (lambda: theory.tolerance("mae", np.eye(3)), "losses.make"),
        (lambda: theory.tolerance(Formula(lambda q: (q - 0.5).log()), np.eye(3)), "not finite"),
        (lambda: theory.redraw_form([0.5, 0.5]), "square"),
        (lambda: theory.Tolerant(np.eye(3)).decision([0.5, 0.5]), "p has 2 classes"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_ray_loss_is_tolerant_and_right_at_every_corner():
    u = np.array([0.85, 0.1, 0.05])
    T = 0.3 * np.eye(3) + 0.7 * u[:, None]
    loss = theory.RayLoss(T)
    assert theory.tolerance(loss, T) == pytest.approx(0.3)
    near_u = torch.tensor(u + 0.01 * (np.eye(3) - u))  # on the corners' rays, where the argmax is always 0
    assert loss.predict(near_u.log()).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="redraws labels"):
        theory.RayLoss(noise.transition("circular", 0.2, 4))


def test_a_run_and_its_model_read_the_ray_losss_classes_from_the_ray():
    u = np.array([0.85, 0.1, 0.05])
    T = 0.3 * np.eye(3) + 0.7 * u[:, None]
    run = experiments.Run(classes=3, noise=T, loss=theory.RayLoss, epochs=3, batch_size=50, precision="float32")
    model = experiments.model(run, device="cpu")
    scored = experiments.run(run.but(keep=["weights"]), "cpu")["test_accuracy"].iloc[-1]

    split = experiments.split_of(run)
    inputs, labels = torch.tensor(split.dataset.inputs[split.test]), torch.tensor(split.dataset.labels[split.test])
    forecasts = model.network[0](inputs * model.factor + model.offset)
    by_ray = theory.RayLoss(T).predict(forecasts)
    assert not torch.equal(by_ray, forecasts.argmax(1))
    assert torch.equal(model(inputs).argmax(1), by_ray)
    assert scored == pytest.approx(100 * (by_ray == labels).float().mean().item(), abs=1e-3)
    with pytest.raises(InputError, match="reading by ray"):
        experiments.check(run.but(method="coteaching"))
