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
# Two findings do matter. A conjecture, which Toner's thesis clearly marks as unproved, turns out to be false, so more
# kinds of noise can be tolerated than it expected. And the argument for risk bounding holds only for symmetric noise:
# under any other, the bound can stop a network that has memorised nothing.
#
# | place | what the computation shows | what it changes |
# |:--|:--|:--|
# | <a href="#winner">Lemma 4.3.4</a> | one-way flips need a clearer winner | a constant |
# | <a href="#below">§5.4.3</a> | a loss below the bound need not mean overfitting | **where the bound is safe** |
# | <a href="#shares">§5.5.3, §6.5.2</a> | two shares come out a little lower | nothing |
# | <a href="#emnist">D.2.1.2</a> | one benchmark may not be class-preserving | how to read it |
# | <a href="#conjecture">Conjecture 7.2.5</a> | there is a counterexample | **a main result** |
# | <a href="#consequences">Lemma 7.3.1, Theorem 7.3.2</a> | both fall with the conjecture | **a main result** |
# | <a href="#offset">Theorem 7.1.2</a> | the offset must be the same for every label | a hypothesis |
# | <a href="#improper">§7.2.3.1</a> | Lemma 7.2.7 is true only of tolerant losses | a hypothesis and a word |
# | <a href="#family">Example A.1.1</a> | the two minimisers agree | the example, not its lesson |
# | <a href="#between">A.1.2.1, Lemma A.1.4</a> | both need more conditions | hypotheses |
# | <a href="#threshold">Ahn et al.'s Theorem 1</a> | it is right, but does not cover the method as run | emphasis |
# | <a href="#cells">Tables C.1, C.4, A.1</a> | a sign, some cells and two rates are in doubt | a few cells |
# | <a href="#slips">Smaller slips</a> | signs, subscripts and captions | nothing |
#
# Bold marks the findings that matter. We read both sources as text extracted from their PDFs, so a dagger (†) marks a
# slip that could be the extraction's. As everywhere in this book, $T_{ij}$ is the chance that class $j$ is labelled
# $i$, and $L(q)$ lists the losses of the forecast $q$, one for each label.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop, full or thesis; here it only picks the seeds
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps; nothing is trained
seeds: list[int] = None  # seed the random batches that test Ahn et al.'s theorem

# %% tags=["runs", "set-up"]
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.linalg import sqrtm
from scipy.special import expit

from noisebound import losses, noise, report, theory
from noisebound.losses import entropy, loss_vector, minimiser
from noisebound.study import Study

study = Study(globals())
ce, mse, mae, nce = (losses.make(name) for name in ("ce", "mse", "mae", "nce"))
np.set_printoptions(precision=3, suppress=True)

# %% [markdown]
# <a id="winner"></a>
#
# ## How clear the winner must be (Lemma 4.3.4)
#
# **Printed.** Pairwise noise at a rate $\eta < 1/2$ keeps the most likely class on top if it is at least
# $(1-\eta)/(1-2\eta)$ times as likely as the runner-up. At $\eta = 0.4$ that ratio is 3.

# %%
circular, flips = noise.transition("circular", 0.4, 3), noise.transition("cifar10", 0.4)
swap = noise.transition("pairwise", 0.4, 3, flips={0: 1, 1: 0})
ratios = np.array([theory.preserving_ratio(T) for T in (circular, swap, flips)])
print("ratio needed by circular noise, a two-way swap and CIFAR-10's flips:", ratios)

p = 0.8 * np.eye(10)[9] + 0.2 * np.eye(10)[1]
print("truck, automobile:", p[[9, 1]], "→", (flips @ p)[[9, 1]])
assert np.allclose(ratios[[0, 2]], [3, 5]) and ratios[1] < 3
assert (flips @ p).argmax() == 1 and np.isclose(*(circular @ [0.75, 0.25, 0])[:2])

# %% [markdown]
# **Computed.** With a strict inequality, the lemma holds for two-way swaps and for circular noise, the case that its
# proof works through. It fails for a one-way flip: automobile gains labels and loses none, so truck needs a ratio of
# $1/(1-2\eta)$. The limit $\eta < 1/2$ stands, and with it the survey's conclusion.
# [Class-preserving noise](class_preserving.ipynb) gives the exact ratio for any $T$.
#
# <a id="below"></a>
#
# ## A loss below the bound (§5.4.3)
#
# **Printed.** A training loss below the noise-bound $B$ all but proves overfitting. Take separable data with CIFAR-10's
# flips, and the cross-entropy (CE) of a model that forecasts column $k$ of $T$ for class $k$. It memorises nothing.

# %%
honest, eta = entropy(ce, flips.T).mean(), noise.mean_rate(flips)
bound = losses.noise_bound("ce", noise_rate=eta, num_classes=10)
print(f"its loss is {honest:.3f}; at the {eta:.0%} of labels changed, B = {bound:.3f}")
assert honest < bound / 2

uneven = report.published("5.3").query("noise != 'symmetric' and metric == 'top1'")
uneven = uneven.pivot(index=["dataset", "rate"], columns="loss")["mean"]
change = (uneven["ce+b"] - uneven["ce"]).to_numpy()
print(
    "as published, under noise that is not symmetric, the bound changes CE by", change
)
assert (change < 0).all()
assert (uneven["gce+b"] > uneven["gce"]).all()
assert (uneven["sce+b"] > uneven["sce"]).all()

# %% [markdown]
# **Computed.** The sentence is right only for uniform symmetric noise. The thesis itself says, just before and in
# C.2.1, that the bound is higher than necessary for any other. That weakens the method, and not only the sentence:
# training is held at $B$, so it cannot reach this model, which is the best there is. In the thesis's own Table 5.3 the
# bound lowers CE's top-1 accuracy under each noise that is not symmetric. That alone does not show the cause: it also
# does so at symmetric 20%, and it helps the generalised and the symmetric cross-entropy under all three. In our runs it
# harms CE under flips, and helps it under a classifier's noise.
# [Risk bounding](risk_bounding.ipynb#when-the-noise-is-not-symmetric) measures the cost, and gives a tighter bound.
#
# <a id="shares"></a>
#
# ## Two shares (§5.5.3 and §6.5.2)
#
# **Printed.** The bound helps in 82% of cases. Noisy Early Stopping (NES) beats no stopping in 75%, and is level with
# early stopping on clean labels (ES) in 93%. We recount the published cells of Tables 5.2, 5.3 and 6.1.

# %%
setting = ["dataset", "noise", "rate", "metric"]
mean = report.published("5.2", "5.3").pivot(index=setting, columns="loss")["mean"]
gain = pd.concat(mean[f"{k}+b"] - mean[k] for k in ("ce", "fce", "gce", "sce", "cep"))
print(f"bound: {sum(gain > 0)} wins and {sum(gain == 0)} ties of {gain.count()}")

cells = report.published("6.1").pivot(index=[*setting, "loss"], columns="policy")
mean, sd = cells["mean"], cells["std"]
ahead = mean["nes"] > mean["last"]
level = mean["nes"] + sd["nes"] >= mean["es"] - sd["es"]
print(f"NES: ahead in {ahead.sum()} and level in {level.sum()} of {len(cells)}")
assert np.isclose((gain >= 0).mean(), 0.82) and ahead.sum() + 1 == 0.75 * len(cells)
assert round(100 * level.mean()) == 93 and len(report.published("4.1", "4.2")) == 211

# %% [markdown]
# **Computed.** The 82% is reached if the ties count. They tie only to the decimal printed, so it may well be right
# before rounding. The 75% is one cell too many. The 93% holds, as does chapter 4's count of 211 experiments.
#
# <a id="emnist"></a>
#
# ## Non-uniform EMNIST (D.2.1.2)
#
# **Printed.** With chance $\eta$, a label is replaced by the guess of a classifier that is right 28% of the time.
# Chapter 6 uses this benchmark, gives no rate, and assumes class-preserving noise throughout.
#
# **Computed.** On the other 72% of inputs, the true label has the chance $1 - \eta$ and the wrong guess $\eta$. So if
# the rate was chapter 5's 0.6, a wrong label is dominant there, and NES was tested outside the assumption. The same
# goes for asymmetric CIFAR-100 if it is circular at 0.6, as D.2.1.3 says. We follow D.2.0.3, which makes it symmetric
# within each superclass.
#
# <a id="conjecture"></a>
#
# ## The conjecture (Conjecture 7.2.5)
#
# A loss [*tolerates*](noise_tolerance.ipynb) $T$ if the noisy risk is an increasing function of the clean risk.
# `theory.tolerance` returns the $\lambda > 0$ for which $T^\top L(q) = \lambda L(q) + \kappa\mathbf{1}$, or `None`.
#
# **Printed.** With $c$ classes, a useful tolerant loss needs an eigenspace of $T^\top$ of dimension $c - 1$. Put the
# classes on a ring, send a share $\eta/2$ of the labels to each neighbour, and take the linear loss
# $L(q)_k = 1 - \sum_j q_j \cos\big(2\pi (j-k)/c\big)$.


# %%
class Linear(losses.Loss):
    def __init__(self, M: ArrayLike) -> None:
        super().__init__()
        self.M = np.array(M, dtype=float)

    def vector(self, log_q: torch.Tensor) -> torch.Tensor:
        return log_q.exp() @ torch.tensor(self.M.T).to(log_q)


for c in (10, 5, 4):
    step, angle = np.roll(np.eye(c), 1, axis=0), 2 * np.pi * np.arange(c) / c
    ring = 0.8 * np.eye(c) + 0.1 * (step + step.T)
    cosine = Linear(1 - np.cos(angle[:, None] - angle))
    found = theory.tolerance(cosine, ring)
    dimension = pd.Series(np.linalg.eigvalsh(ring)).round(9).value_counts().max()
    print(f"{c} classes: λ = {found:.3f}, largest eigenspace {dimension}")
    assert np.isclose(found, 0.8 + 0.2 * np.cos(angle[1])) and dimension == 2

# %% [markdown]
# **Computed.** The loss is tolerant, with $\lambda = 1 - \eta + \eta\cos(2\pi/c)$, and no eigenspace has more than two
# dimensions. It is also useful: when the class is surely $k$, it is zero at $q_k = 1$ and positive everywhere else. So
# the conjecture is false for every $c \ge 4$. The thesis is open about the risk, and calls it the chapter's main
# limitation. Its proof for $c = 3$ stands if a useful loss must be able to choose every class. The definition in
# §7.2.3 asks only for best decisions on one balanced distribution, which a loss that never chooses the third can pass.

# %% tags=["remove-cell"]
T = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8]])
loss = Linear([[-1, 1, 0], [1, -1, 0], [0, 0, 0]])
balanced = np.array([[2, 0, 1], [0, 2, 1]]) / 3  # p at two equally likely inputs
assert theory.tolerance(loss, T) and np.diff(np.linalg.eigvalsh(T)).min() > 0.1
assert np.array_equal((balanced @ loss.M).argmin(1), balanced.argmax(1))

# %% [markdown]
# <a id="consequences"></a>
#
# ## What rests on it (Lemma 7.3.1 and Theorem 7.3.2)
#
# **Printed.** Given the conjecture, tolerated noise cannot vary with the input. Its matrix must have one value $\eta_i$
# all along row $i$, apart from the diagonal, and $\sum_i \eta_i > 1$. We try the ring's loss on three matrices of four
# classes, and then the mean absolute error (MAE) on matrices of the theorem's form.

# %%
opposite = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 2, axis=0)
matrices = [ring, noise.transition("symmetric", 0.15, 4), opposite]
print("the ring's loss: λ =", np.array([theory.tolerance(cosine, T) for T in matrices]))
assert all(np.allclose(T.T @ cosine.M, 0.8 * cosine.M + 0.2) for T in matrices)

for total in (0.6, 1.2):
    found = theory.tolerance(mae, (1 - total) * np.eye(3) + total / 3)
    print(f"MAE, Ση = {total}:", f"λ = {found:.1f}" if found else "not tolerant")
    assert bool(found) == (total < 1)

# %% [markdown]
# **Computed.** The three matrices share $\lambda$ and $\kappa$, so each input may have a different one, and the ring's
# is not of the theorem's form. For those that are, $\lambda = 1 - \sum_i \eta_i$, so the condition should read
# $\sum_i \eta_i < 1$.† The theorem thus describes one family of noises that can be tolerated, but not all. The results
# for symmetric noise and for two classes do not use the conjecture.
#
# <a id="offset"></a>
#
# ## The offset (Theorem 7.1.2)
#
# **Printed.** A loss is tolerant exactly when $T^\top L(q) = \lambda L(q) + \mathbf{c}$, for any constant vector
# $\mathbf{c}$. Add 1 to the ring's loss whenever the label is 0, and score a perfect forecast on two datasets.

# %%
shifted = Linear(cosine.M + np.array([[1], [0], [0], [0]]))
risks = [np.array([p, ring @ p]) @ loss_vector(shifted, p) for p in np.eye(4)[1:3]]
print("clean and noisy risk, if every input is of class 1, or of class 2:", *risks)
assert theory.tolerance(shifted, ring, any_offset=True)
assert np.isclose(*risks).tolist() == [True, False]

# %% [markdown]
# **Computed.** The equation holds, yet one clean risk goes with two noisy risks. Definition 7.1.1 asks for a single
# function from one to the other, and for that $\mathbf{c}$ must be a multiple of $(1, \dots, 1)$. Within one
# distribution any $\mathbf{c}$ keeps the ranking of models, which is all that training needs.
#
# <a id="improper"></a>
#
# ## Improper losses (§7.2.3.1)
#
# **Printed.** Normalised cross-entropy (NCE) is *improper*: its expected value has a unique minimiser, on the boundary
# of the simplex. Lemma 7.2.7 says the same of every continuous loss that has a continuous inverse.

# %%
p = np.array([0.6, 0.3, 0.1])
risks = loss_vector(nce, [[0.9, 0.1, 1e-300], [0.1, 0.9, 1e-300]]) @ p
print(f"NCE: {risks} at two forecasts, and {entropy(nce, p):.3f} at best")
print("the best forecast of the mean squared error (MSE):", minimiser(mse, p))
assert (risks < entropy(nce, p) + 0.002).all() and np.allclose(minimiser(mse, p), p)

# %% [markdown]
# **Computed.** MSE meets the lemma's stated conditions and has its minimum inside the simplex: the lemma omits to say
# that the loss is tolerant. NCE's infimum is indeed on the boundary, anywhere that the rarest class gets zero. That it
# is not unique is a matter of wording, as the formula in Definition 7.2.6 does not ask for that.
#
# <a id="family"></a>
#
# ## The forward correction in a small family (Example A.1.1)
#
# **Printed.** Two equally likely inputs belong to the first class with chances 0.2 and 0.8. A model forecasts $q$ at
# one and $1 - q$ at the other. The clean CE is least at $q = 0.5$, and the forward-corrected noisy one at $q = 0.2$.

# %%
T, q = np.array([[1, 0.2], [0, 0.8]]), np.arange(1, 1000) / 1000
models = np.stack([q, 1 - q], axis=1)


def best_q(loss: losses.Loss, p1: ArrayLike, p2: ArrayLike) -> float:
    risk = loss_vector(loss, models) @ p1 + loss_vector(loss, models[:, ::-1]) @ p2
    return float(q[risk.argmin()])


for chance in (0.8, 0.4):
    p1, p2 = [0.2, 0.8], [chance, 1 - chance]
    clean, noisy = best_q(ce, p1, p2), best_q(losses.Forward(ce, T), T @ p1, T @ p2)
    print(f"second input at {chance}: best q {clean:.3f} clean, {noisy:.3f} corrected")
    assert (clean == noisy) == (chance == 0.8)

# %% [markdown]
# **Computed.** The printed example's minimisers agree, as they must, because the family contains the true model. With
# a second chance of 0.4 no model is exactly right, and they do differ a little. So its lesson stands:
# [the correction](forward_vs_backward.ipynb) can pick the wrong model.
#
# <a id="between"></a>
#
# ## Between forward and backward (A.1.2.1 and Lemma A.1.4)
#
# **Printed.** For any loss, $L_\alpha(q) = (T^{-\alpha})^\top L(T^{1-\alpha} q)$ has the same best forecast on noisy
# labels as $L$ has on clean ones. And if $T$ has one stationary distribution, the forward and backward corrections
# agree only for a constant loss. We try generalised CE (GCE), a root of circular noise, and a $T$ that always swaps.

# %%
p, firsts = np.array([0.4, 0.6]), {}
for name, loss in {"CE": ce, "GCE": losses.make("gce", a=0.7)}.items():
    halfway = theory.InterpolatedCorrection(loss, T, alpha=0.5)
    firsts[name] = np.array([minimiser(loss, p)[0], minimiser(halfway, T @ p)[0]])
    print(f"{name}: best q, clean and corrected, {firsts[name]}")
root = sqrtm(noise.transition("circular", 0.3, 3)).real
print("the root sends the forecast (1, 0, 0) to", root[:, 0])
assert np.ptp(firsts["CE"]) < 1e-4 < 0.05 < np.ptp(firsts["GCE"]) and root.min() < 0

swap = np.array([[0, 1], [1, 0]])
both = [loss_vector(way(ce, swap), p) for way in (losses.Forward, losses.Backward)]
print("forward and backward CE under the swap:", *both)
assert np.allclose(*both) and len(theory.stationary_distributions(swap)) == 1

# %% [markdown]
# **Computed.** For $\alpha < 1$ the first claim needs a strictly proper loss, and a root $T^{1-\alpha}$ with no
# negative entry. The second needs $T$ to be *aperiodic* too, as is any noise that leaves each class some of its labels.
#
# <a id="threshold"></a>
#
# ## The confidence threshold (Ahn et al.'s Lemma 2 and Theorem 1)
#
# **Printed.** GCE is at least $\alpha$ times CE once the label's probability is above some $\tau$, which is about
# 0.2128 for $a = \alpha = 0.5$. Theorem 1 uses this to bound the GCE risk from below, if the confidence $h$ in a label
# is zero under $\tau$. The *gap* here is the risk minus that bound.

# %%
tau = theory.confidence_threshold(a=0.5, alpha=0.5)
batches = np.random.default_rng(study.seeds).uniform(1e-4, 1, (1000, 8))
hard = theory.confidence_gap(batches, batches >= 0.2128, 0.5, 0.5).min()

p = np.array([0.9, 0.001])
gce = (1 - p**0.5) / 0.5
h = expit(0.5 * (-gce + gce.mean() + 0.05))  # the method's sigmoid; μ is the mean loss
soft = theory.confidence_gap(p, h, 0.5, 0.5)
print(f"smallest τ: {tau:.4f}; least gap in random batches: {hard:.3f}")
print(f"a gap with the sigmoid confidence: {soft:.3f}")
assert tau < 0.2128 and hard >= 0 > soft and not theory.confidence_threshold(0.5, 1)

# %% [markdown]
# **Computed.** This is no error. The printed $\tau$ suffices, and the supplement never calls it the smallest. But
# [the method](label_confidence.ipynb) as it is run lies outside the theorem, as its authors point out: it sets
# $\alpha = 1$, for which there is no threshold, and its sigmoid confidence is never zero, which can break the bound.
#
# <a id="cells"></a>
#
# ## Three tables (C.1, C.4 and A.1)
#
# This book keeps every published cell as it found it, even where it is in doubt.

# %% tags=["remove-input"]
doubted = ["fce", "fce+b", "gce", "sce"]
cells = report.published("C.4").query("dataset == 'tiny_imagenet' and loss in @doubted")
cells = cells.pivot(index="loss", columns=["rate", "metric"], values="mean")
cells.columns = [f"noise {rate:.0%}, top-{metric[-1]}" for rate, metric in cells]
caption = """**Published**: four rows of the thesis's Table C.4, accuracy (%) on Tiny ImageNet. At 40%, FCE's top-1
accuracy is above its top-5, which cannot be. SCE's row is the same as GCE's."""
study.table(cells.rename(index=report.label), caption, "tab-errata-notes", digits=2)
assert cells.loc["gce"].equals(cells.loc["sce"])

offsets = report.published("C.1")
offset = offsets["mean"].groupby(offsets["noise"] == "symmetric").mean()
tiny = report.published("C.4").query("dataset == 'tiny_imagenet' and rate == 0.4")
fce, bounded = (tiny[tiny["loss"] == k]["mean"].to_numpy() for k in ("fce", "fce+b"))
assert offset[True] > 0 > offset[False]
assert fce[0] > max(fce[1], bounded[0]) and (fce[::-1] < bounded).all()

# %% [markdown]
# - *Table C.1.* The text adds each offset to the bound, and the caption subtracts it. The signs side with the text:
#   C.3.2 finds that a higher bound usually helps under symmetric noise, and only there is the mean offset positive.
# - *Table C.4.* FCE's two cells at 40% seem to be swapped. Put them back and the bound helps in both, so this slip
#   works against the thesis's own method. SCE repeats GCE on Tiny ImageNet, SCE+B has no row, and MixUp has two, which
#   differ on Animal-10N.†
# - *Table A.1.* Its header gives CIFAR-100 the rates 0.2 and 0.4, and the text gives 0.4 and 0.6. We cannot tell which
#   were used, and follow the header.
#
# <a id="slips"></a>
#
# ## Smaller slips
#
# None of these changes a conclusion, but each could trip up someone who works from the page. Each place links to
# the section of this book that treats its subject.
#
# | place | printed | it should be |
# |:--|:--|:--|
# | [Table 2.1][losses] † | the spherical loss divides by $\lVert q \rVert^2$ | $\lVert q \rVert$, or it is not proper |
# | [§2.1.1.1][losses] | proper losses are Fisher consistent | *strictly* proper ones: a constant loss is proper |
# | [Theorem 2.1.3][losses] | proper if and only if $p \cdot L(p)$ is concave | only if: MAE's is concave, twice MSE's |
# | [§2.2.4][kinds] † | the noisy empirical risk is a sum | a mean, as the clean one is: $1/N$ is missing |
# | [§3.3.2][undo] † | the backward correction is $T^{-1} L$ | $(T^{-1})^\top L$, as in Lemma A.1.1 |
# | [§4.2.1][worlds] † | $p_1 = T_1 p$ is then corrupted by $T_1$ | by $T_2$ |
# | [Table 4.2's caption][survey] | one experiment is not class-preserving | three, as §4.2.3 says |
# | [Corollary 4.3.6][ratio] | the runner-up within each group | among all classes, with a strict inequality |
# | [§5.3.1][floor] | the forward correction's floor is too high | too low, as Table 5.1 shows |
# | [Algorithm 2][rule] | patience is checked after the loop over epochs | inside it, or training is never cut short |
# | [Figure 6.3][tree] | a noise rate of 42% | 41% in D.2.1.5.2; we cannot tell which was used |
# | [Figure 6.4's caption][nes] | the lower right panel is MNIST | Fashion-MNIST with asymmetric noise, as in the text |
# | [§7.1.2][mae] | MAE sums to $c$ over the labels | $2(c-1)$, which is still constant |
# | [§7.2.2.1][cost] | $aL_1 + bL_2$ is constant | $bL_1 + aL_2$, as in equation 7.7 |
# | [Lemma B.1.4's proof][rates] † | $\eta < c/(c-1)$ | $(c-1)/c$, as in its statement |
# | [Lemma C.1.1][models] † | the forward correction's noise model is $T^{-1} p$ | $Tp$, as in Lemma 5.2.2 |
# | [Lemma D.1.2's proof][law] | a lower limit $\sigma_\eta\sigma_g - \mu_\eta\mu_g$ | its negative, as used next |
# | [Theorem D.1.3][tree] | any $T$, with $\eta$ undefined | $1 - \eta$ all along the diagonal, as its section assumes |
# | [Lemma D.1.5's proof][g] | $\eta_i < \eta_j$ for $i < j$ | $\eta_i > \eta_j$, as it later uses |
#
# [losses]: robustness.ipynb#what-a-loss-asks-for
# [kinds]: robustness.ipynb#kinds-of-noise
# [undo]: forward_vs_backward.ipynb#two-ways-to-undo-noise
# [worlds]: class_preserving.ipynb#why-an-assumption-is-needed
# [survey]: class_preserving.ipynb#are-published-experiments-class-preserving
# [ratio]: class_preserving.ipynb#how-clear-must-the-winner-be
# [floor]: risk_bounding.ipynb#the-floor-under-the-loss
# [rule]: early_stopping.ipynb#the-rule-in-your-own-loop
# [tree]: early_stopping.ipynb#when-it-can-fail-a-tree-and-a-network
# [nes]: early_stopping.ipynb#the-answer-in-one-figure
# [mae]: noise_tolerance.ipynb#symmetric-noise-and-normalisation
# [cost]: noise_tolerance.ipynb#what-tolerance-costs
# [rates]: class_preserving.ipynb#every-family-has-a-threshold
# [models]: risk_bounding.ipynb#robust-losses-are-noise-models-in-disguise
# [law]: early_stopping.ipynb#when-it-must-work-symmetric-noise
# [g]: early_stopping.ipynb#why-it-can-work-anyway-g-vectors

# %% tags=["remove-cell"]
p, length = np.array([0.7, 0.3]), np.linalg.norm(models, axis=1)
spherical = [q[(models @ p / length**power).argmax()] for power in (1, 2)]
assert spherical[0] == 0.7 and abs(spherical[1] - 0.7) > 0.05  # Table 2.1
own = [(models * loss_vector(loss, models)).sum(1) for loss in (mae, mse)]
assert np.allclose(own[0], 2 * own[1]) and minimiser(mae, p)[0] > 0.99  # Theorem 2.1.3
inverse = np.linalg.inv(T)
assert not np.allclose(T @ p @ inverse, p)  # §3.3.2
assert np.allclose(minimiser(losses.Forward(ce, T), p), inverse @ p)  # Lemma C.1.1
assert len(report.published("4.2").query("rate >= 0.5")) == 3
groups = noise.transition("superclass_circular", 0.4, 6, groups=[[0, 1, 2], [3, 4, 5]])
assert not theory.preserves(groups, [0.45, 0, 0, 0.13, 0.42, 0])  # Corollary 4.3.6
assert np.isclose(loss_vector(mae, np.full(10, 0.1)).sum(), 2 * (10 - 1))  # §7.1.2
a, b = 0.1, 0.2  # §7.2.2.1
assert not theory.tolerance(Linear([[0, 1], [a / b, 0]]), [[1 - a, b], [a, 1 - b]])
assert theory.tolerance(Linear([[0, 1], [b / a, 0]]), [[1 - a, b], [a, 1 - b]])
assert np.isclose(theory.preserving_threshold("symmetric", 10), 9 / 10)  # Lemma B.1.4
g, rate = np.eye(10)[0], 0.4 * np.eye(10)[1]
assert g.std() * rate.std() - g.mean() * rate.mean() > (g * rate).mean()  # Lemma D.1.2

# %% [markdown]
# ## What to take away
#
# - The noise-bound is the true floor only under uniform symmetric noise. Under any other it is too high, and holding
#   the loss there can cost accuracy.
# - The rule of Noisy Early Stopping is untouched, though some of its evidence may lie outside its assumption. Label
#   confidence has a sound theorem that does not cover it, so it rests on experiments.
# - The largest correction is good news: tolerant losses exist for more kinds of noise than was conjectured.
# - Before you rely on a lemma, ours included, try it on the smallest case that you can build.

# %% tags=["remove-input"]
study
