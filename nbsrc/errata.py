# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Errata
#
# **Where does computation disagree with the text, and does it matter?** In a dozen or so places, and mostly not much.
# Turning a long piece of mathematics into code finds the missing hypotheses and swapped letters that any such work
# has. Only one finding changes a main result: a conjecture, which Toner's thesis clearly marks as unproved, turns out
# to be false, and more kinds of noise can be tolerated than it expected.
#
# | item | place | what the computation shows | what it changes |
# |:--|:--|:--|:--|
# | 1 | Lemma 4.3.4 | one-way flips need a clearer winner | a constant |
# | 2 | §5.4.3 | a loss below the bound need not mean overfitting | one sentence |
# | 3 | §5.5.3, §6.5.2 | two shares come out a little lower | nothing |
# | 4 | D.2.1.2 | one benchmark is probably not class-preserving | how to read it |
# | 5 | Conjecture 7.2.5 | there is a counterexample | **a main result** |
# | 6 | Lemma 7.3.1, Theorem 7.3.2 | both fall with the conjecture | **a main result** |
# | 7 | Theorem 7.1.2 | the offset must be the same for every label | a hypothesis |
# | 8 | §7.2.2.1 | two letters are swapped | nothing |
# | 9 | §7.2.3.1 | NCE's best forecast is not unique | a word and a hypothesis |
# | 10 | Example A.1.1 | the two minimisers agree | the example, not its lesson |
# | 11 | A.1.2.1, Lemma A.1.4 | both need more conditions | hypotheses |
# | 12 | Ahn et al.'s supplement, Lemma 2 | a smaller threshold will do | nothing |
# | 13 | Tables C.1, C.4, A.1 | a sign, some cells and two rates are in doubt | a few cells |
#
# Each item is recomputed below, and a list of smaller slips follows. Hidden checks stop the notebook if a computation
# no longer supports its paragraph. We read both sources as text extracted from their PDFs, so we say where a slip
# could be the extraction's. As everywhere in this book, $T_{ij}$ is the chance that class $j$ is labelled $i$, and
# $L(q)$ lists the losses of the forecast $q$, one for each label. Nothing is trained.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis; here it only picks the seeds
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps; nothing is trained
seeds: list[int] = None  # seed the random batches of item 12

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.linalg import sqrtm
from scipy.special import expit

import noisebound as nb
from noisebound import losses, noise, report, theory
from noisebound.losses import entropy, loss_vector, minimiser

settings = nb.experiments.settings(globals())
ce, mse, mae, nce = (losses.make(name) for name in ("ce", "mse", "mae", "nce"))
np.set_printoptions(precision=3, suppress=True)

in_force = settings.summary()
del in_force["precision"]  # of training, and there is none
report.settings(in_force)

# %% [markdown]
# ## Chapters 4 to 6
#
# ### 1. How clear the winner must be (Lemma 4.3.4)
#
# **Printed.** Pairwise noise at a rate $\eta < 1/2$ keeps the most likely class on top if
# $p_\text{max} \ge \frac{1-\eta}{1-2\eta}\, p_\text{res}$, where $p_\text{res}$ is the runner-up's probability. At
# $\eta = 0.4$ the ratio is 3.
#
# Here is the exact ratio for three pairwise noises, and a picture that is four times as
# likely to be a truck (class 9) as an automobile (class 1).

# %%
pairwise = {
    "circular": noise.transition("circular", 0.4, 3),
    "two-way swap": noise.transition("pairwise", 0.4, 3, flips={0: 1, 1: 0}),
    "CIFAR-10's flips": noise.transition("cifar10", 0.4),
}
for name, T in pairwise.items():
    print(f"{name}: ratio {theory.preserving_ratio(T):.2f}")

p = np.zeros(10)
p[[9, 1]] = 0.8, 0.2
print("truck, automobile:", p[[9, 1]], "→", (pairwise["CIFAR-10's flips"] @ p)[[9, 1]])
print("circular, at ratio 3:", pairwise["circular"] @ [0.75, 0.25, 0])

# %% tags=["remove-cell"]
circular, swap, flips = pairwise.values()
assert np.isclose(theory.preserving_ratio(circular), (1 - 0.4) / (1 - 2 * 0.4))
assert theory.preserving_ratio(swap) < 3
assert np.isclose(theory.preserving_ratio(flips), 1 / (1 - 2 * 0.4))
assert p[9] > 3 * p[1] and (flips @ p).argmax() == 1
assert np.isclose(*(circular @ [0.75, 0.25, 0])[:2])

# %% [markdown]
# **Computed.** The lemma holds for circular noise, which is the case that its proof works through, and for two-way
# swaps. It fails at the end of a one-way flip: automobile gains labels and loses none, so truck needs a ratio of
# $1/(1-2\eta)$. The inequality must also be strict, as equality can give a tie.
#
# **What it changes.** The usual benchmarks need somewhat clearer images than §4.5 says. The limit $\eta < 1/2$
# stands, and with it the survey's conclusion. [Class-preserving noise](class_preserving.ipynb) derives the exact ratio
# for any $T$.
#
# ### 2. A loss below the bound (§5.4.3)
#
# **Printed.** The section ends by saying that a training loss below the noise bound $B$ all but proves overfitting.
#
# Take separable data with CIFAR-10's flips at 0.4, and a model that forecasts column $k$ of $T$ for class $k$. It has
# memorised no label.

# %%
T = noise.transition("cifar10", 0.4)
honest = entropy(ce, T.T).mean()
print(f"cross-entropy without memorising: {honest:.3f}")

bounds = {}
for eta in (0.4, noise.mean_rate(T)):
    bounds[eta] = losses.noise_bound("ce", noise_rate=eta, num_classes=10)
    print(f"B at a rate of {eta:.1f}: {bounds[eta]:.3f}")

# %% tags=["remove-cell"]
assert np.isclose(noise.mean_rate(T), 0.4 / 2) and honest < min(bounds.values()) / 2
columns = noise.transition("symmetric", 0.4, 10).T
assert np.isclose(entropy(ce, columns).mean(), bounds[0.4])

# %% [markdown]
# **Computed.** The model is far below $B$. Only half of the classes flip, so the second bound, which uses the share of
# all labels that change, is the fair one to compare with.
#
# **What it changes.** Only that sentence, which is right for uniform symmetric noise. The thesis itself says, in the
# paragraph before and in appendix C.2.1, that the bound is higher than necessary for any other noise. See
# [risk bounding](risk_bounding.ipynb) for what that costs.
#
# ### 3. Two shares (§5.5.3 and §6.5.2)
#
# **Printed.** The bound helps in 82% of cases. Noisy early stopping (NES) beats no stopping in 75%, and is level with
# stopping on clean labels (ES) in 93%.
#
# We recount the published cells of Tables 5.2, 5.3 and 6.1.

# %%
setting = ["dataset", "noise", "rate", "metric"]
mean = report.published("5.2", "5.3").pivot(index=setting, columns="loss")["mean"]
gain = pd.concat(mean[f"{k}+b"] - mean[k] for k in ("ce", "fce", "gce", "sce", "cep"))
print(f"bound: {sum(gain > 0)} wins and {sum(gain == 0)} ties of {gain.count()}")

cells = report.published("6.1").pivot(index=[*setting, "loss"], columns="policy")
mean, sd = cells["mean"], cells["std"]
ahead = mean["nes"] > mean["last"]
level = mean["nes"] + sd["nes"] >= mean["es"] - sd["es"]
for claim, holds in {"beats no stopping": ahead, "is level with ES": level}.items():
    print(f"NES {claim}: {holds.sum()} of {len(holds)}, or {holds.mean():.0%}")

# %% tags=["remove-cell"]
assert (gain > 0).mean() < 0.82 and np.isclose((gain >= 0).mean(), 0.82)
assert ahead.sum() + 1 == 0.75 * len(ahead) and not (mean["nes"] == mean["last"]).any()
assert round(100 * level.mean()) == 93 and len(report.published("4.1", "4.2")) == 211

# %% [markdown]
# **Computed.** The 82% is reached if the ties count. They are ties only to the one decimal printed, so the thesis may
# well be right on its unrounded figures. The 75% is one cell too many. The 93% holds, as does chapter 4's count of
# 211 experiments.
#
# **What it changes.** Nothing: both methods help in most of the published settings.
#
# ### 4. Non-uniform EMNIST (appendix D.2.1.2)
#
# **Printed.** With chance $\eta$, a label is replaced by the guess of a classifier that is right 28% of the time.
# Chapter 6 uses this benchmark, and says in closing that it assumes class-preserving noise throughout. It gives no
# rate.
#
# We take chapter 5's rate, 0.6, and an input whose class is certain.

# %%
eta, accuracy = 0.6, 0.28
truth, wrong_guess = np.eye(2)
labels = (1 - eta) * truth + eta * wrong_guess
print(f"on the {1 - accuracy:.0%} of inputs where the guess is wrong,")
print("the chances of the true and the guessed label are", labels)

# %% tags=["remove-cell"]
assert labels.argmax() != truth.argmax() and 1 - accuracy > 0.5
assert not theory.diagonally_dominant(noise.transition("superclass_circular", 0.6))

# %% [markdown]
# **Computed.** Wherever the classifier is wrong, its guess is the most likely label. That is so at any rate above a
# half.
#
# **What it changes.** If chapter 6 used that rate, this benchmark tests NES outside the chapter's assumption. So does
# asymmetric CIFAR-100, if it is circular at 0.6 as D.2.1.3 says; we follow D.2.0.3, which makes it symmetric within
# each superclass. Chapter 5 does not make the assumption.
#
# ## Chapter 7
#
# [The chapter on noise tolerance](noise_tolerance.ipynb) takes these further.
#
# A loss *tolerates* $T$ if the noisy risk is an increasing function of the clean risk. `theory.tolerance` returns the
# $\lambda > 0$ for which $T^\top L(q) = \lambda L(q) + \kappa\mathbf{1}$, or `None` if there is none. Most of our
# examples are linear losses, $L(q) = Mq$, whose least expected value is always found at a corner of the simplex.


# %%
class Linear(losses.Loss):
    def __init__(self, M: ArrayLike) -> None:
        super().__init__()
        self.M = np.array(M, dtype=float)

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        return log_q.exp() @ torch.tensor(self.M.T).to(log_q)


# %% [markdown]
# ### 5. The conjecture (Conjecture 7.2.5)
#
# **Printed.** A useful tolerant loss can exist only if $T^\top$ has an eigenspace of dimension $c - 1$, for $c$
# classes.
#
# Put the classes on a ring, send a share $\eta/2$ of the labels to each neighbour, and take
#
# $$
# L(q)_k = 1 - \sum_j q_j \cos\frac{2\pi (j-k)}{c}.
# $$


# %%
def ring(eta: float, c: int) -> tuple[np.ndarray, Linear]:
    step = np.roll(np.eye(c), 1, axis=0)
    T = (1 - eta) * np.eye(c) + eta / 2 * (step + step.T)
    angle = 2 * np.pi * np.arange(c) / c
    return T, Linear(1 - np.cos(angle[:, None] - angle))


def largest_eigenspace(T: np.ndarray) -> int:  # of a symmetric matrix
    return np.unique(np.linalg.eigvalsh(T).round(9), return_counts=True)[1].max()


for c in (4, 5, 10):
    T, loss = ring(0.2, c)
    eigenvalue, dimension = theory.tolerance(loss, T), largest_eigenspace(T)
    print(f"{c} classes: λ = {eigenvalue:.3f}, largest eigenspace {dimension}")

# %% tags=["remove-cell"]
for c in (4, 5, 10):
    T, loss = ring(0.2, c)
    assert np.isclose(theory.tolerance(loss, T), 0.8 + 0.2 * np.cos(2 * np.pi / c))
    assert largest_eigenspace(T) == 2 < c - 1
    assert np.array_equal(loss.M > 1e-9, ~np.eye(c, dtype=bool))

# %% [markdown]
# **Computed.** The loss is tolerant, with $\lambda = 1 - \eta + \eta\cos(2\pi/c)$, and no eigenspace has more than two
# dimensions. It is also useful. When the class is surely $k$, it is zero at $q_k = 1$ and positive everywhere else,
# so it classifies separable data perfectly.
#
# **What it changes.** The conjecture is false for every $c \ge 4$. The thesis is open about the risk, and names the
# conjecture as the chapter's main limitation.
#
# Its proof for $c = 3$ stands if a useful loss must be able to choose every class. The definition in §7.2.3 asks for
# less: best decisions on one distribution with balanced classes. A loss that never chooses the third class can pass.

# %%
T = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8]])
loss = Linear([[-1, 1, 0], [1, -1, 0], [0, 0, 0]])
balanced = np.array([[2, 0, 1], [0, 2, 1]]) / 3  # p at two equally likely inputs
chosen = (balanced @ loss.M).argmin(1)
print(f"λ = {theory.tolerance(loss, T):.1f}, largest eigenspace", largest_eigenspace(T))
print("chosen classes:", chosen, " most likely classes:", balanced.argmax(1))

# %% tags=["remove-cell"]
assert largest_eigenspace(T) == 1 and np.allclose(balanced.mean(0), 1 / 3)
assert np.array_equal(chosen, balanced.argmax(1))

# %% [markdown]
# ### 6. What rests on the conjecture (Lemma 7.3.1 and Theorem 7.3.2)
#
# **Printed.** Given the conjecture, tolerated noise cannot vary with the input. Its matrix must have one value
# $\eta_i$ all along row $i$, apart from the diagonal, and $\sum_i \eta_i > 1$.
#
# We try the ring loss on three
# different matrices, and then MAE on matrices of the theorem's form.

# %%
T, loss = ring(0.2, 4)
opposite = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 2, axis=0)
matrices = [T, noise.transition("symmetric", 0.15, 4), opposite]
shared = np.array([theory.tolerance(loss, T) for T in matrices])
print("ring loss: λ =", shared)

by_sum = {}
for total in (0.6, 1.2):
    T = (1 - total) * np.eye(3) + total / 3
    by_sum[total] = found = theory.tolerance(mae, T)
    print(f"MAE, Ση = {total}:", f"λ = {found:.1f}" if found else "not tolerant")

# %% tags=["remove-cell"]
for T in matrices:
    assert np.allclose(T.T @ loss.M, shared[0] * loss.M + 1 - shared[0])
assert theory.redraw_form(matrices[0]) is None
assert np.isclose(by_sum[0.6], 1 - 0.6) and by_sum[1.2] is None

# %% [markdown]
# **Computed.** All three matrices give the same $\lambda$ and the same $\kappa$. Each input may therefore have a
# different one, against the lemma, and the ring's matrix is not of the theorem's form. For matrices that are,
# $\lambda = 1 - \sum_i \eta_i$, so the condition should read $\sum_i \eta_i < 1$. That sign could be the
# extraction's, though appendix E has it too.
#
# **What it changes.** The theorem describes one family of noises that can be tolerated, but not all of them. The
# chapter's results for symmetric noise and for two classes do not use the conjecture.
#
# ### 7. The offset (Theorem 7.1.2)
#
# **Printed.** A loss is tolerant exactly when $T^\top L(q) = \lambda L(q) + \mathbf{c}$, where the constant vector
# $\mathbf{c}$ is unrestricted.
#
# Add 1 to the ring loss whenever the label is 0, and score a perfect forecast on two datasets.

# %%
T, loss = ring(0.2, 4)
shifted = Linear(loss.M + np.array([[1], [0], [0], [0]]))
print(f"the theorem's λ: {theory.tolerance(shifted, T, any_offset=True):.1f}")

risks = {}
for k in (1, 2):
    p = np.eye(4)[k]
    risks[k] = np.array([p, T @ p]) @ loss_vector(shifted, p)
    print(f"every input of class {k}: clean and noisy risk {risks[k]}")

# %% tags=["remove-cell"]
assert np.isclose(risks[1][0], risks[2][0]) and not np.isclose(risks[1][1], risks[2][1])
assert theory.tolerance(shifted, T) is None

# %% [markdown]
# **Computed.** The equation holds, yet one clean risk goes with two noisy risks. Definition 7.1.1 asks for a single
# function from one to the other, whatever the data, and for that $\mathbf{c}$ must be a multiple of $(1, \dots, 1)$.
#
# **What it changes.** Nothing in practice. On any one distribution $\mathbf{c}$ adds the same amount to every model's
# risk, so the ranking of models survives, and the ranking is what training needs.
#
# ### 8. Two classes (§7.2.2.1)
#
# **Printed.** If the first class flips with chance $a$ and the second with chance $b$, the tolerant losses are those
# for which $aL_1 + bL_2$ is constant.

# %%
a, b = 0.1, 0.2
T = [[1 - a, b], [a, 1 - b]]
printed = Linear([[0, 1], [a / b, 0]])  # a L1 + b L2 is constant
swapped = Linear([[0, 1], [b / a, 0]])  # b L1 + a L2 is constant
print("as printed:", theory.tolerance(printed, T) or "not tolerant")
print(f"swapped: λ = {theory.tolerance(swapped, T):.1f}")

# %% tags=["remove-cell"]
assert np.ptp([a, b] @ printed.M) < 1e-12 and theory.tolerance(printed, T) is None
assert np.ptp([b, a] @ swapped.M) < 1e-12
assert np.isclose(theory.tolerance(swapped, T), 1 - a - b)

# %% [markdown]
# **Computed.** It is $bL_1 + aL_2$ that must be constant.
#
# **What it changes.** Nothing. The slip is in a summary; the derivation, equation 7.7 and both examples are right.
#
# ### 9. Improper losses (§7.2.3.1)
#
# **Printed.** Normalised cross-entropy (NCE) is *improper*, meaning that its expected value has a unique minimiser, on
# the boundary of the simplex. Lemma 7.2.7 says the same of every loss that is continuous and has a continuous inverse.

# %%
p = np.array([0.6, 0.3, 0.1])
forecasts = np.array([[0.9, 0.1, 1e-300], [0.1, 0.9, 1e-300]])
nce_risks = loss_vector(nce, forecasts) @ p
print(f"NCE: {nce_risks} at the two forecasts, and {entropy(nce, p):.3f} at best")
print("MSE's best forecast:", minimiser(mse, p))

# %% tags=["remove-cell"]
assert np.isclose(entropy(nce, p), p.min()) and (nce_risks < p.min() + 0.002).all()
assert np.allclose(loss_vector(nce, forecasts * [1, 1, 0]) @ p, p.min(), atol=1e-6)
assert forecasts[1].argmax() != p.argmax() and np.allclose(minimiser(mse, p), p)
assert np.ptp(loss_vector(mae, np.eye(3)[:2]) @ [0.4, 0.4, 0.2]) < 1e-12

# %% [markdown]
# **Computed.** NCE nears its least value whenever the rarest class's forecast goes to zero, however the others share
# the rest, and even if the wrong one leads. So the best forecasts are on the boundary, but they are not unique. MSE
# meets the lemma's stated conditions and has its minimum inside the simplex: the lemma omits to say that the loss is
# tolerant, as the text around it intends.
#
# **What it changes.** Add that hypothesis and drop "unique", which the formula in Definition 7.2.6 does not ask for,
# and which fails for MAE too when two classes tie. The message, that tolerance costs calibration, stands.
#
# ## Appendices and the supplement
#
# ### 10. The forward correction in a small family (Example A.1.1)
#
# **Printed.** Two equally likely inputs belong to the first class with chances 0.2 and 0.8. A model forecasts $q$ at
# one and $1 - q$ at the other. The clean cross-entropy is least at $q = 0.5$, and the forward-corrected noisy one at
# $q = 0.2$, so the correction can pick the wrong model.

# %%
T = np.array([[1, 0.2], [0, 0.8]])
q = np.arange(1, 1000) / 1000
models = np.stack([q, 1 - q], axis=1)


def best_q(loss: losses.Loss, p1: ArrayLike, p2: ArrayLike) -> float:
    risk = loss_vector(loss, models) @ p1 + loss_vector(loss, models[:, ::-1]) @ p2
    return float(q[risk.argmin()])


best = {}
for chance in (0.8, 0.4):
    p1, p2 = [0.2, 0.8], [chance, 1 - chance]
    best[chance] = best_q(ce, p1, p2), best_q(losses.Forward(ce, T), T @ p1, T @ p2)
    print(f"second input at {chance}: best q, clean and corrected, {best[chance]}")

# %% tags=["remove-cell"]
assert best[0.8] == (0.2, 0.2) and 0.005 < abs(best[0.4][0] - best[0.4][1]) < 0.02

# %% [markdown]
# **Computed.** With the printed chances the two minimisers agree, as they must, because the family contains the true
# model. The example's formula for the clean risk leaves out the weights 0.2 and 0.8. Change the second chance to 0.4,
# so that no model is exactly right, and the minimisers do differ.
#
# **What it changes.** The lesson stands, although here the difference is small.
# [Forward and backward corrections](forward_vs_backward.ipynb) takes it further.
#
# ### 11. Between forward and backward (A.1.2.1 and Lemma A.1.4)
#
# **Printed.** For any loss and any $\alpha \in [0, 1]$, the correction
# $L_\alpha(q) = (T^{-\alpha})^\top L(T^{1-\alpha} q)$ has the same best forecast on noisy labels as $L$ has on clean
# ones.
#
# We try a strictly proper loss and one that is not, and then look at a square root of circular noise.

# %%
T, p = np.array([[1, 0.2], [0, 0.8]]), np.array([0.4, 0.6])
firsts = {}
for name, loss in {"CE": ce, "GCE": losses.make("gce", a=0.7)}.items():
    corrected = theory.InterpolatedCorrection(loss, T, alpha=0.5)
    firsts[name] = np.array([minimiser(loss, p)[0], minimiser(corrected, T @ p)[0]])
    print(f"{name}: best q, clean and corrected, {firsts[name]}")

root = sqrtm(noise.transition("circular", 0.3, 3)).real
print("the root sends the forecast (1, 0, 0) to", root @ [1, 0, 0])

# %% [markdown]
# Lemma A.1.4 adds that if $T$ has only one stationary distribution, the forward and backward corrections agree only
# for a constant loss. Let $T$ swap two classes every time.

# %%
T = np.array([[0, 1], [1, 0]])
stationary = theory.stationary_distributions(T)
forward = loss_vector(losses.Forward(ce, T), [0.3, 0.7])
backward = loss_vector(losses.Backward(ce, T), [0.3, 0.7])
print(f"stationary: {stationary}, forward CE: {forward}, backward CE: {backward}")

# %% tags=["remove-cell"]
assert np.ptp(firsts["CE"]) < 1e-4 and np.ptp(firsts["GCE"]) > 0.05
assert root[:, 0].min() < -0.01
assert len(stationary) == 1 and not theory.is_ergodic(T)
assert np.allclose(
    *(loss_vector(k(ce, T), models) for k in (losses.Forward, losses.Backward))
)

# %% [markdown]
# **Computed.** For $\alpha < 1$ the claim needs a strictly proper loss. It also needs $T^{1-\alpha}$ to be a
# transition matrix, or the loss may be handed a negative probability. And the swap meets the lemma's condition, yet its
# two corrections agree. The proof takes a limit as $T$ is applied again and again, so $T$ must also be *aperiodic*,
# and the loss continuous.
#
# **What it changes.** Little. Lemma A.1.3, just before, does ask for a strictly proper loss, and any noise that leaves
# each class some of its own labels is aperiodic.
#
# ### 12. The confidence threshold (Ahn et al.'s supplement, Lemma 2)
#
# **Printed.** GCE is at least $\alpha$ times the cross-entropy once the label's probability is above a threshold
# $\tau$. With GCE's $a = 0.5$ and $\alpha = 0.5$, $\tau \approx 0.2128$. Theorem 1 uses this to bound the GCE risk
# from below, if the confidence $h$ in a label is zero below $\tau$. The *gap* here is the risk minus that bound.

# %%
tau = theory.confidence_threshold(a=0.5, alpha=0.5)
print(f"smallest τ: {tau:.4f}; at α = 1: {theory.confidence_threshold(a=0.5, alpha=1)}")

batches = np.random.default_rng(settings.seeds).uniform(1e-4, 1, (1000, 8))
hard = [theory.confidence_gap(batches, batches >= t, 0.5, 0.5) for t in (tau, 0.2128)]
print("least gap in random batches, at that τ and the printed one:", np.min(hard, 1))

p = np.array([0.9, 0.001])
gce = (1 - p**0.5) / 0.5
h = expit(0.5 * (-gce + gce.mean() + 0.05))  # the method's sigmoid; μ is the mean loss
soft = theory.confidence_gap(p, h, 0.5, 0.5)
print(f"gap with the sigmoid confidence: {soft:.3f}")

# %% tags=["remove-cell"]
assert np.isclose((1 - tau**0.5) / 0.5, -0.5 * np.log(tau)) and tau < 0.2128
assert theory.confidence_threshold(a=0.5, alpha=1) is None
assert np.min(hard) >= 0 > soft

# %% [markdown]
# **Computed.** The printed threshold is valid but not the smallest. The method as it is run lies outside the theorem
# in two ways: it sets $\alpha = 1$, for which there is no threshold, and its sigmoid confidence is never zero, which
# can break the bound.
#
# **What it changes.** Nothing. A smaller $\tau$ only strengthens the lemma, and the authors point out both departures
# themselves. The theorem motivates the method, and the experiments are its evidence.
#
# ### 13. Three tables (C.1, C.4 and A.1)
#
# This book keeps the published cells as it found them, with a note on each that is in doubt.

# %%
cells = report.published("C.1", "C.4", "A.1")
notes = cells[["table", "note"]].dropna().drop_duplicates().set_index("table")
report.table(notes, "Our notes on three published tables.", "tab-errata-notes")

# %% [markdown]
# The published numbers themselves can settle two of these.

# %%
offsets = report.published("C.1")
offset = offsets["mean"].groupby(offsets["noise"] == "symmetric").mean()
print(f"C.1, mean offset: {offset[True]:+.3f} symmetric, {offset[False]:+.3f} other")

tiny = report.published("C.4").query("dataset == 'tiny_imagenet' and rate == 0.4")
rows = {name: row["mean"].to_numpy() for name, row in tiny.groupby("loss")}
for name in ("fce", "fce+b", "gce", "sce"):
    print(f"C.4, Tiny ImageNet at 0.4, {name}: top-1 and top-5 {rows[name]}")

# %% tags=["remove-cell"]
assert list(notes.index) == ["C.1", *["C.4"] * 3, "A.1"]
assert offset[True] > 0 > offset[False]
assert rows["fce"][0] > max(rows["fce"][1], rows["fce+b"][0])
assert (rows["fce"][::-1] < rows["fce+b"]).all()
assert np.array_equal(rows["gce"], rows["sce"]) and "sce+b" not in rows
assert np.array_equal(rows["mixup"][:2], rows["mixup"][2:])
assert set(cells.query("table == 'A.1' and dataset == 'cifar100'")["rate"]) == {
    0.2,
    0.4,
}

# %% [markdown]
# **What it changes.**
#
# - *Table C.1.* The text adds each offset to the bound, while the caption says that a negative one raises it. The
#   signs side with the text: C.3.2 finds that a higher bound usually helps, except under noise that is not symmetric.
# - *Table C.4.* A top-1 accuracy cannot exceed its top-5. FCE's two cells look swapped. Put them back and the bound
#   helps in both, so this slip works against the thesis's own method. The second Mix-Up row, SCE's copy of GCE's cells
#   and the missing SCE+B row could be the extraction's.
# - *Table A.1.* We cannot tell which rates CIFAR-100 had, and follow the header. The order of the losses is the same
#   either way.
#
# ## Smaller slips
#
# None of these changes a conclusion, but each could trip up someone who works from the page.
#
# **Table 2.1** gives the spherical loss as $-q_k \lVert q \rVert^{-2}$, which is not proper. The power should be $-1$,
# as in §2.1.1.1. This could be the extraction's.

# %%
p, length = [0.7, 0.3], np.linalg.norm(models, axis=1)
spherical = {n: q.item((-(models @ p) * length**n).argmin()) for n in (-2, -1)}
print("best forecast of 0.7, by power:", spherical)

# %% tags=["remove-cell"]
assert spherical[-1] == 0.7 and abs(spherical[-2] - 0.7) > 0.05

# %% [markdown]
# **§2.1.1.1** counts every proper loss as Fisher consistent. That takes *strictly* proper: a constant loss is proper,
# yet a forecast of the wrong class minimises it too.
#
# **Theorem 2.1.3** closes by saying that a loss is proper if and only if its entropy $p \cdot L(p)$ is concave. The
# thesis defines that entropy for proper losses only, and as a test for other losses it fails. MAE's is twice MSE's,
# so it is concave, but MAE is not proper. Savage's formula, the body of the theorem, is unaffected.

# %%
constant = loss_vector(Linear(np.ones((2, 2))), [p, [0, 1]]) @ p
print("a constant loss, forecasting p and the wrong class:", constant)
own = {loss: (models * loss_vector(loss, models)).sum(1) for loss in (mae, mse)}
print("MAE's entropy is twice MSE's:", np.allclose(own[mae], 2 * own[mse]))
print(f"MAE's best forecast of {p}: {minimiser(mae, p)}")

# %% tags=["remove-cell"]
assert np.isclose(*constant)
assert np.allclose(own[mae], 2 * own[mse]) and (np.diff(own[mae], 2) < 0).all()
assert (loss_vector(mae, minimiser(mae, p)) - loss_vector(mae, p)) @ p < -0.1

# %% [markdown]
# **§3.3.2** writes the backward correction as $T^{-1} L$. It is $(T^{-1})^\top L$, as in Lemma A.1.1, and the two
# differ unless $T$ is symmetric. This could be the extraction's.
#
# **Lemma C.1.1** gives the noise model of forward-corrected cross-entropy (FCE) as $f(p) = T^{-1} p$. It is $Tp$, as in
# Lemma 5.2.2; $T^{-1} p$ is its inverse, the best forecast. The extraction could have dropped a $-1$ from the $f$.

# %%
T = np.array([[1, 0.2], [0, 0.8]])
inverse, L = np.linalg.inv(T), loss_vector(ce, [0.4, 0.6])
clean, as_printed, transposed = p @ L, T @ p @ inverse @ L, T @ p @ inverse.T @ L
print(f"risk: clean {clean:.3f}, printed {as_printed:.3f}, transposed {transposed:.3f}")
print("FCE's best forecast:", minimiser(losses.Forward(ce, T), p), "=", inverse @ p)

# %% tags=["remove-cell"]
assert np.isclose(clean, transposed) and not np.isclose(clean, as_printed)
assert np.allclose(loss_vector(losses.Forward(ce, T), p), loss_vector(ce, T @ p))
assert np.allclose(minimiser(losses.Forward(ce, T), p), inverse @ p)

# %% [markdown]
# **§4.2.1** reaches one noisy distribution in two ways, and lists the first as $p_1 = T_1 p$ corrupted by $T_1$. It
# means $T_2$, as in the sentence that defines them. The subscript could be the extraction's.

# %%
T1, T2 = np.array([[0.4, 0.6], [0.6, 0.4]]), np.array([[0.9, 0.1], [0.1, 0.9]])
p1 = T1 @ p
print("target:", (T2 @ T1) @ p, " with T1:", T1 @ p1, " with T2:", T2 @ p1)

# %% tags=["remove-cell"]
assert np.allclose(T2 @ p1, (T2 @ T1) @ p) and not np.allclose(T1 @ p1, T2 @ p1)

# %% [markdown]
# **Table 4.2**'s caption names one experiment that is not class-preserving, on MNIST, where §4.2.3 counts three. The
# text is right: these flips fail from a rate of a half. (The count also relies on our reading of Fashion-MNIST's flips,
# which [class-preserving noise](class_preserving.ipynb) explains.)

# %%
beyond = report.published("4.2").query("rate >= 0.5")
print(", ".join(f"{row.dataset} at {row.rate}" for row in beyond.itertuples()))

# %% tags=["remove-cell"]
assert len(beyond) == 3 and set(beyond["dataset"]) == {"cifar10", "cifar100", "mnist"}
for name in ("cifar10", "superclass_circular", "mnist"):
    assert theory.preserving_threshold(name) == 0.5

# %% [markdown]
# **Corollary 4.3.6**, on circular noise within groups of classes, takes the runner-up within each group. Both groups
# below pass that test at a rate of 0.4, where the ratio is 3, and yet the winner changes. The corollary holds with the
# runner-up among all classes, and a strict inequality.

# %%
T = noise.transition("superclass_circular", 0.4, 6, groups=[[0, 1, 2], [3, 4, 5]])
p = np.array([0.45, 0, 0, 0.13, 0.42, 0])
print(p, "→", T @ p)

# %% tags=["remove-cell"]
_, runners_up, winners = np.sort(p.reshape(2, 3)).T
assert (winners > 3 * runners_up).all() and not theory.preserves(T, p)
assert np.isclose(theory.preserving_ratio(T), 3)

# %% [markdown]
# **Lemma B.1.4**'s proof ends with $\eta < c/(c-1)$, which every rate satisfies. The lemma's own statement has the
# right limit, $(c-1)/c$. This could be the extraction's.
#
# **§5.3.1** calls the floor that FCE puts under the loss "too high" to prevent overfitting. It means too low, as the
# paragraph's last sentence says and Table 5.1 shows.

# %%
limit = theory.preserving_threshold("symmetric", 10)
print(f"symmetric noise on 10 classes preserves the winner below a rate of {limit}")

T = noise.transition("symmetric", 0.4, 2)
floor, optimal = entropy(losses.Forward(ce, T), [1, 0]), entropy(ce, T[:, 0])
print(f"FCE's floor: {floor:.3f}; the best loss without memorising: {optimal:.3f}")

# %% tags=["remove-cell"]
assert np.isclose(limit, 9 / 10) and floor < optimal

# %% [markdown]
# ## What to take away
#
# - Nothing here weakens the case for risk bounding, noisy early stopping or label confidence. Their own chapters put
#   them to the test.
# - The one large correction is good news: tolerant losses exist for more kinds of noise than was conjectured.
# - Most of these findings took a few classes and a few lines. Before you rely on a lemma, ours included, try it on
#   the smallest case that you can build.
