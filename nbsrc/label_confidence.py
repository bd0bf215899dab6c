# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Label confidence
#
# **Can a network have the safety of a robust loss and the fit of cross-entropy?** A robust loss such as GCE gives
# up on labels that it finds implausible, which protects it from wrong labels and also makes it slow to learn hard,
# correct ones. Cross-entropy (CE) learns everything, mistakes included.
#
# Ahn, Kim, Baek, Lim and Han use both. One network trains with the robust loss and says how much it believes each
# label. A second network trains with CE, weighted by that belief, and is the one you keep.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # under thesis: cifar10, cifar100, webvision or clothing1m
model: str = None  # mlp, cnn, resnet18, preact_resnet34 and others
epochs: int = None  # the length of every run; the schedule scales with it
batch_size: int = None  # samples in a batch
lr: float = None  # the initial learning rate
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
rates: list[float] = None  # run each kind of noise at these rates
losses: list[str] = None  # train only these methods, as in [gce, confidence]
sensitivity: bool = None  # vary m, λ and ρ; off under thesis

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy.special import expit

import noisebound as nb
from noisebound import report
from noisebound.experiments import Run, grid

settings = nb.experiments.settings(globals(), thesis_seeds=5)
report.use_style()

rows = ["gce", "js", "confidence_single", "confidence_two", "gjs", "confidence"]
rows = settings.losses or settings.choose(laptop=["ce", *rows], thesis=rows)

sgd = settings.base.but(optimiser="sgd", weight_decay=1e-4, batch_size=128, decay=0.1)
small = sgd.but(augment="shift", lr=0.03, epochs=settings.choose(laptop=60, smoke=2))
laptop_columns = [small.but(rate=0.7), small.but(noise="asymmetric", rate=0.4)]

# The supplement's Tables 1 and 2. Its web datasets are run only when asked for by name.
cifar = sgd.but(model="preact_resnet34", augment="strong", lr=0.1, epochs=400)
cifar = grid(cifar, dataset=["cifar10", "cifar100"], validation=0)
web = cifar[0].but(model="resnet50", batch_size=64)
web = {
    "webvision": web.but(dataset="webvision", epochs=100),
    "clothing1m": web.but(dataset="clothing1m", lr=0.001, epochs=10),
}
thesis_columns = [
    *grid(cifar, noise="symmetric_incl_self", rate=[0.2, 0.4, 0.6, 0.8]),
    *grid(cifar[0], noise="asymmetric", rate=[0.2, 0.4]),
    *grid(cifar[1], noise="superclass_circular", rate=[0.2, 0.4]),
]
noisy = settings.columns(settings.choose(laptop=laptop_columns, thesis=thesis_columns))
if settings.profile == "thesis" and settings.dataset in web:
    columns = noisy = [web[settings.dataset]]
else:
    clean = {run.dataset: run.but(noise="symmetric", rate=0) for run in noisy}
    columns = [*clean.values(), *(run for run in noisy if run.rate)]
focus = max(noisy, key=lambda run: (run.noise.startswith("sym"), run.rate))

# The weight π that the authors of GJS chose at each symmetric, then asymmetric, rate.
PI = {
    ("js", False): ([0.1, 0.7, 0.7, 0.9, 0.9], [0.3, 0.3]),
    ("gjs", False): ([0.5, 0.3, 0.9, 0.1, 0.1], [0.3, 0.3]),
    ("js", True): ([0.1, 0.1, 0.3, 0.5, 0.3], [0.5, 0.5]),
    ("gjs", True): ([0.3, 0.3, 0.5, 0.9, 0.1], [0.5, 0.1]),
}


def cell(column: Run, loss: str, **changes: float) -> list[Run]:
    """One method under one noise, over the seeds, with the sources' settings for it."""
    symmetric, hundred = column.noise.startswith("sym"), column.dataset == "cifar100"
    options = (
        {"a": 0.5} if column.dataset in web else {"a": 0.7} if loss == "gce" else {}
    )
    if column.dataset in web:
        options |= {"lam": 1e-4, "rho": 10 if column.dataset == "clothing1m" else 5}
    elif settings.profile == "thesis" and hundred and symmetric and column.rate >= 0.6:
        column = column.but(lr=0.2, weight_decay=2e-5)
        options |= {"lam": 1e-4, "rho": 10}
    takes = {"gce": 1, "confidence_single": 1, "confidence_two": 2, "confidence": 3}
    takes = ["a", "lam", "rho"][: takes.get(loss, 0)]
    options = {name: value for name, value in options.items() if name in takes}
    if loss in ("js", "gjs"):
        weights = PI[loss, hundred][not symmetric]
        nearest = np.clip(
            round(column.rate / 0.2) - (not symmetric), 0, len(weights) - 1
        )
        options["pi"] = weights[nearest]
    length = settings.epochs or column.epochs
    milestones = (max(1, length // 2), max(1, 3 * length // 4))
    return settings.grid(
        column.but(loss=loss, loss_options=options | changes, milestones=milestones)
    )


table_runs = [run for loss in rows for column in columns for run in cell(column, loss)]
variations = {"m": [-0.5, 0.5], "lam": [1e-4, 1e-2], "rho": [1.0, 10.0]}
vary = (
    settings.profile != "thesis"
    if settings.sensitivity is None
    else settings.sensitivity
)
varied_runs = {
    (name, value): cell(focus, "confidence", **{name: value})
    for name, values in variations.items()
    for value in values
    if vary and "confidence" in rows
}
settings.check(table_runs, [run for runs in varied_runs.values() for run in runs])
report.settings(settings.summary())

# %% [markdown]
# ## The answer in one figure

# %%
curves = settings.run(table_runs)
results = nb.experiments.outcomes(curves)


# %% tags=["hide-input"]
def in_focus(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.query(
        "dataset == @focus.dataset and noise == @focus.noise and rate == @focus.rate"
    )


focus_name = report.setting(focus.noise, focus.rate)
shown = [name for name in ("ce", "gce", "confidence") if name in rows] or rows[:1]
band = {"x": "epoch", "errorbar": ("pi", 100)}
fig, ax = plt.subplots()
for name, style in zip(shown, [":", "--", "-"][-len(shown) :], strict=True):
    runs, label = in_focus(curves).query("loss == @name"), report.label(name)
    label += ", the kept network θ*" if name == "confidence" else ""
    sns.lineplot(
        runs,
        y="test_accuracy",
        color=report.colour(name),
        ls=style,
        label=label,
        **band,
    )
    if name == "confidence":
        label = "Label confidence, the robust network θ"
        sns.lineplot(
            runs, y="robust_test_accuracy", color="grey", ls="-.", label=label, **band
        )
ax.set(ylabel="clean test accuracy (%)")
report.figure(
    fig,
    f"""Both networks of the method beside its ingredients, noise: {focus_name}. Lines are means and bands the range
    over seeds. The learning rate falls tenfold at a half and at three quarters of the run.
    {report.provenance(in_focus(curves))}""",
    alt="Clean test accuracy by epoch for CE, GCE and the two networks of the label-confidence method.",
    name="fig-confidence-curves",
)

# %% tags=["remove-input"]
last = in_focus(results).pivot(index="seed", columns="loss", values="last")
ends = ", ".join(
    f"{report.label(name)} {last[name].mean():.1f}%"
    for name in shown
    if last[name].notna().all()
)
report.say(
    f"At the last epoch, on the mean: {ends or 'no method finished in every seed'}. Intervals are in the verdicts."
)

# %% [markdown]
# ## The method
#
# Two networks of one shape start from the same weights: $\theta$, the robust one, and $\theta^*$, the one that is kept.
# For a batch with labels $y$, let $\ell$ be each sample's GCE loss under $\theta$, and $\mu$ a running mean of it
# ($\mu \leftarrow 0.7\mu + 0.3\,\bar\ell$). The **confidence** in a label is high when its loss is below the usual:
#
# $$
# h = \sigma\big(0.5\,(\mu + m - \ell)\big), \qquad m = 0.05.
# $$
#
# With two augmented views $x'$ and $x''$ of each image, one step lowers
#
# $$
# \bar\ell
# + \alpha\,\frac{\sum h \cdot \mathrm{CE}\big(f(x';\theta^*), \tilde y\big)}{\sum (1 - h)}
# + \rho\,\mathrm{JSD}\big(f(x';\theta^*), f(x'';\theta^*)\big)
# + \lambda\,\lVert\theta - \theta^*\rVert^2 .
# $$
#
# The first term trains $\theta$. The second trains $\theta^*$ on the labels that $\theta$ believes. The third, a
# Jensen–Shannon divergence, asks $\theta^*$ for the same answer on both views, and the last keeps the networks close.
# The target $\tilde y$ is the given label for the first quarter of the run, and after that an even mix of the label and
# $\theta$'s forecast. The defaults are $\alpha = 1$, $\rho = 5$, $\lambda = 0.001$ and GCE's $a = 0.7$.
#
# Our readings, where the source is silent: no gradient flows through $h$, $\mu$ or $\tilde y$; the divergence is a mean
# over the batch; and $\sum(1 - h)$ is kept above a hundredth of the batch size, so that the loss stays finite.
#
# To the library this is one more name, and any loss with a per-sample value can take GCE's place:

# %%
example = Run(rate=0.4, augment="shift", loss="confidence")
over_sce = example.but(loss_options={"base": "sce", "rho": 1})

# %% [markdown]
# ## Why CE may be used at all
#
# The supplement's Lemma 2 notes that GCE lies above $\alpha\,\mathrm{CE}$ as long as the probability $p$ given to the
# label is above a threshold $\tau$. On labels that the network already finds that plausible, a low robust loss
# forces a low cross-entropy.

# %%
a, alpha = 0.5, 0.5  # the supplement's example
tau = nb.theory.confidence_threshold(a, alpha)

p = np.geomspace(0.002, 1, 300)
difference = (1 - p**a) / a + alpha * np.log(p)  # GCE − α·CE

# %% tags=["hide-input"]
printed_tau = 0.2128
fig, (left, right) = plt.subplots(1, 2)
left.semilogx(p, difference, color=report.colour("gce"))
left.axhline(0, color="black", linewidth=0.8)
left.axvline(tau, color="black", linestyle=":", label=f"computed τ = {tau:.4f}")
left.axvline(
    printed_tau, color="grey", linestyle="--", label=f"published τ ≈ {printed_tau}"
)
left.set(
    xlabel="probability p of the label",
    ylabel="GCE − α·CE",
    title=f"a = {a}, α = {alpha}",
)
left.legend(loc="lower right", frameon=True, framealpha=1, edgecolor="white")
weights = np.linspace(0.05, 0.999, 200)
for power, style in ((0.4, ":"), (0.5, "-"), (0.7, "--")):
    thresholds = [nb.theory.confidence_threshold(power, weight) for weight in weights]
    right.plot(
        weights, thresholds, style, color=report.colour("gce"), label=f"a = {power}"
    )
right.set(xlabel="weight α of CE", ylabel="smallest τ")
right.legend()
report.figure(
    fig,
    r"""The threshold $\tau$, computed. Left: the published value is on the safe side of the crossing, but is not the
    smallest. Right: $\tau$ rises to 1 as $\alpha$ does, so none exists at the $\alpha = 1$ that the method uses.""",
    alt="Left, GCE minus alpha times CE crosses zero at tau. Right, tau rises from 0 to 1 with alpha.",
    name="fig-confidence-threshold",
)

# %% [markdown]
# Theorem 1 builds on this. If $h$ falls as the loss rises and is *zero* for $p < \tau$, then
#
# $$
# \bar\ell \;\ge\; (1 - \bar h)\,\bar\ell + \alpha\,\overline{h \cdot \mathrm{CE}},
# $$
#
# where a bar is a mean over the batch. So the robust loss already contains a weighted cross-entropy. The method's
# sigmoid is never zero, though, and it runs at $\alpha = 1$. We can see what that does by drawing random batches, with
# a share of implausible labels in each, and computing the left side minus the right.

# %%
rng = np.random.default_rng(0)
shape = (5000, 128)  # batches, samples in each
implausible = rng.random(shape) < rng.uniform(0, 0.8, size=(shape[0], 1))
p = np.where(implausible, rng.beta(0.3, 20, shape), rng.beta(5, 1, shape)).clip(1e-9)

loss = (1 - p**a) / a
soft = expit(0.5 * (loss.mean(axis=1, keepdims=True) + 0.05 - loss))
gaps = {
    "cut to 0 below τ, α = 0.5": nb.theory.confidence_gap(p, soft * (p >= tau), a, 0.5),
    "sigmoid, α = 0.5": nb.theory.confidence_gap(p, soft, a, 0.5),
    "sigmoid, α = 1": nb.theory.confidence_gap(p, soft, a, 1),
}

# %% tags=["remove-input"]
broken = {name: (gap < 0).mean() for name, gap in gaps.items()}
checked = pd.DataFrame(
    {
        "confidence h": list(gaps),
        "batches that break the inequality": [
            f"{share:.1%}" for share in broken.values()
        ],
        "smallest gap": [gap.min() for gap in gaps.values()],
    }
)
report.table(
    checked,
    f"Theorem 1 on {shape[0]:,} random batches of {shape[1]}, computed.",
    "tab-theorem-1",
)

# %% [markdown]
# The supplement says as much: the soft threshold is a simplification, which it justifies by experiment and not by the
# theorem.
#
# ## Does the confidence find the wrong labels?
#
# We know which labels we changed, so we can watch $h$ on each kind. Because $\ell$ is at most $1/a$ and the sigmoid is
# gentle, $h$ cannot get near 0 or 1. It tilts the weights and discards nothing.

# %% tags=["hide-input"]
judged = in_focus(curves).query("loss == 'confidence'")
judged = judged.dropna(subset="confidence_ranking") if len(judged) else judged
if len(judged):
    means = judged.groupby("epoch").mean(numeric_only=True)
    fig, (left, right) = plt.subplots(1, 2)
    for kind, colour, style in (
        ("correct", "#0072B2", "-"),
        ("wrong", "#D55E00", "--"),
    ):
        middle, spread = means[f"confidence_{kind}"], means[f"confidence_{kind}_sd"]
        left.plot(middle, style, color=colour, label=f"{kind} labels")
        left.fill_between(
            means.index, middle - spread, middle + spread, color=colour, alpha=0.2, lw=0
        )
    left.set(xlabel="epoch", ylabel="confidence h")
    left.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    sns.lineplot(
        judged,
        y="confidence_ranking",
        color=report.colour("confidence"),
        ax=right,
        **band,
    )
    right.set(ylabel="pairs ranked rightly (%)", ylim=(50, 100))
    end = means.iloc[-1]
    caption = f"""Left: the mean of $h$, ± its standard deviation over training samples, which ends at
    {end["confidence_correct"]:.2f} for correct labels and {end["confidence_wrong"]:.2f} for wrong ones.
    Right: how often a correct label has a higher $h$ than a wrong one,
    {end["confidence_ranking"]:.1f}% at the end; 50% is chance.
    Noise: {focus_name}. {report.provenance(judged)}"""
    alt = "Confidence in correct and in wrong labels by epoch, and the share of pairs that it ranks rightly."
    report.show(report.figure(fig, caption, alt, "fig-confidence-h"))
else:
    report.show(
        report.say(
            "Not run: this needs `confidence` among the methods, and labels known to be wrong."
        )
    )

# %% [markdown]
# ## Which parts matter?
#
# The supplement's Table 2 takes the method apart. *Single model* trains one network on the right side of Theorem 1.
# *Two models* has both networks, but no second view and no corrected labels. *JS* is another robust loss, and *GJS*
# adds agreement between two views to it, so GJS is to JS roughly what the full method is to two models. JS and GJS
# take the weight $\pi$ that their authors chose for CIFAR at the nearest noise rate. Nothing was tuned here. Under
# `thesis` every method gets the supplement's Table 1, and we assume that it holds out no validation set and reports
# the last epoch.


# %% tags=["hide-input"]
results = report.with_setting(results)
protocol = settings.choose(
    laptop="Nesterov SGD, shifts of ±2 pixels.",
    thesis="Nesterov SGD; RandAugment, crop, flip and Cutout; the supplement's Table 1 for every method.",
)
for _, runs in results.groupby("dataset", sort=False):
    caption = f"Clean test accuracy (%) at the last epoch, mean ± sd. {report.provenance(runs)} {protocol}"
    name = "tab-confidence" if runs.index[0] == 0 else None
    report.show(
        report.table(
            report.summary(runs, "loss", "setting"), caption, name, best="column"
        )
    )

published = report.published("supp2")
for name, cells in published.groupby("dataset"):
    caption = f"""**Published**: the supplement's Table 2, {report.label(name)}, accuracy (%). Pre-activation
    ResNet-34, 400 epochs. Its symmetric noise may redraw the true label, so fewer labels change than the rate says."""
    report.show(
        report.table(
            report.published_summary(report.with_setting(cells), "loss", "setting"),
            caption,
            best="column",
        )
    )

# %% [markdown]
# ## How much do m, λ and ρ matter?
#
# The source fixes $m$, reporting that it matters little, and picks $\lambda$ and $\rho$ from three values each. Here
# each moves alone, down and up from its default.

# %% tags=["hide-input"]
changes = {}
if varied_runs:
    settings.run([run for runs in varied_runs.values() for run in runs])
    lines = []
    for (name, value), runs in varied_runs.items():
        outcome = nb.experiments.outcomes(settings.run(runs))
        changes[name, value] = report.estimate(
            outcome.set_index("seed")["last"] - last["confidence"]
        )
        symbol = {"lam": "λ", "rho": "ρ"}.get(name, name)
        accuracy = report.summary(outcome, "loss", "noise").iloc[0, 0]
        lines.append((f"{symbol} = {value:g}", accuracy, f"{changes[name, value]}"))
    default = report.summary(
        in_focus(results).query("loss == 'confidence'"), "loss", "noise"
    ).iloc[0, 0]
    table = pd.DataFrame(
        [("defaults", default, None), *lines],
        columns=["setting", "accuracy (%)", "change, paired by seed"],
    )
    caption = f"The full method at the last epoch, noise: {focus_name}. {report.provenance(outcome)}"
    report.show(report.table(table, caption, "tab-confidence-sensitivity"))
else:
    report.show(
        report.say(
            "Not run. It needs `-p sensitivity true`, and `confidence` among the methods."
        )
    )

# %% [markdown]
# ## Verdicts
#
# Differences are in points of clean test accuracy at the last epoch, paired by seed, with a 95% t-interval.

# %% tags=["hide-input"]
found = []
for better, worse, claim in [
    ("confidence", "ce", "The full method beats CE under heavy noise."),
    ("confidence", "gce", "The full method beats its base loss, GCE."),
    ("confidence", "gjs", "The full method beats GJS."),
    ("confidence", "confidence_two", "The second view and the corrected labels help."),
    ("confidence_two", "confidence_single", "Two networks beat one."),
]:
    if {better, worse} <= set(rows):
        lead = report.estimate(last[better] - last[worse])
        source = "the method's aim" if worse == "ce" else "supplement, D"
        rule = f"{report.label(better)} minus {report.label(worse)} is above zero, noise: {focus_name}."
        found.append(report.Verdict(claim, source, rule, f"{lead}.", lead.above(0)))

if changes:
    moved = {value: changes["m", value] for value in variations["m"]}
    found.append(
        report.Verdict(
            "The margin $m$ matters little.",
            "supplement, B",
            "moving it to −0.5 or to 0.5 changes accuracy by less than 2 points.",
            "; ".join(f"{change} at {value:g}" for value, change in moved.items())
            + ".",
            report.every(
                test for c in moved.values() for test in (c.above(-2), c.below(2))
            ),
        )
    )

hard, _, as_used = broken.values()
found += [
    report.Verdict(
        "With a hard threshold, the robust loss bounds the weighted sum.",
        "supplement, Theorem 1",
        "no random batch breaks the inequality.",
        f"{hard:.1%} do. With the sigmoid and the $\\alpha = 1$ of the method, "
        f"which the theorem does not cover, {as_used:.1%} do.",
        hard == 0,
    ),
    report.Verdict(
        f"At $a = \\alpha = 0.5$ the smallest threshold is about {printed_tau}.",
        "supplement, Lemma 2",
        r"the smallest $\tau$ is within 0.001 of that.",
        f"it is {tau:.4f}. The published value is a valid threshold too, which is all the lemma needs.",
        abs(tau - printed_tau) < 0.001,
    ),
]
report.verdicts(found)

# %% [markdown]
# ## What to take away
#
# - The method needs no noise rate and no clean label. It pays with three passes through a network at each step.
# - Its confidence is a gentle tilt. Read it as a ranking of labels, not as the chance that one is right.
# - The theorem motivates the method but does not cover it as it is run, so the case for it rests on experiments.
# - It bundles several ideas, and its rivals here use the source's settings. [The next chapter](comparison.ipynb) gives
#   every method the same tuning budget.

# %% [markdown]
# ## Exercises
#
# These stand alone: run the set-up below, and none of the chapter. `noisebound coursework DIR` writes them as a
# notebook with room for your answers. A self-check says what is wrong with your code, if anything.

# %%
import torch

import noisebound as nb
from noisebound.selfcheck import expect, require

# A short run: 1,000 digits to train on, 200 to validate and 800 to test.
short = nb.experiments.Run(subset=2000, validation=0.1, test=0.4, batch_size=100)

# %% [markdown]
# ### 1. How gentle is the tilt?
#
# The confidence is $h = \sigma(0.5\,(\mu + m - \ell))$, with $m = 0.05$ and $\ell$ the GCE loss at $a = 0.7$. Suppose
# that $\mu = 0.6$ and that 40% of the labels are wrong.
#
# 1. What are the largest and smallest values that $h$ can take?
# 2. At best, what share of the total weight falls on wrong labels?
# 3. Could that weighting alone stop the second network from memorising them?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# 1. GCE runs from 0 to $1/a \approx 1.43$, so $h$ runs from $\sigma(0.325) \approx 0.58$ down to
#    $\sigma(-0.39) \approx 0.40$.
# 2. Give every right label the largest and every wrong one the smallest. The wrong ones then hold
#    $0.4 \cdot 0.40 / (0.4 \cdot 0.40 + 0.6 \cdot 0.58)$, about 32% of the weight, where they had 40%.
# 3. No. A network that can fit every label minimises a weighted CE by doing so, whatever the positive weights. They
#    only slow it down. Lasting protection has to come from the other parts: the corrected targets, the agreement
#    between views and the pull towards the robust network.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 2. Compute the confidence
#
# Given a batch's robust losses, first update the running mean, $\mu \leftarrow 0.7\mu + 0.3\,\bar\ell$, and then
# compute each label's confidence from the new $\mu$. Return both. No gradient may flow through either.


# %%
def confidence(losses: torch.Tensor, mu: float, m: float) -> tuple[torch.Tensor, float]:
    """Returns (h, the new μ)."""
    ### BEGIN SOLUTION
    fixed = losses.detach()
    mu = 0.7 * mu + 0.3 * fixed.mean().item()
    return torch.sigmoid(0.5 * (mu + m - fixed)), mu
    ### END SOLUTION


# %% tags=["check"]
losses = torch.tensor([0.1, 0.4, 1.3], requires_grad=True)
answer = confidence(losses, mu=1.0, m=0.05)
require(isinstance(answer, tuple) and len(answer) == 2, "Return the pair (h, μ).")
h, mu = answer
expect("The new μ", mu, 0.88, slips={"The old μ should keep the larger weight.": 0.72})
slips = {
    "You used μ from before the update.": [0.616567, 0.580542, 0.468791],
    "A high loss should mean a low confidence.": [0.397714, 0.434135, 0.546119],
}
expect("h", h, [0.602286, 0.565865, 0.453881], "Check the factor of 0.5.", slips)
for name, value in {"h": h, "μ": mu}.items():
    require(not getattr(value, "requires_grad", False), f"{name} carries a gradient.")
h, _ = confidence(torch.ones(2), mu=1.0, m=2.0)
expect("With m = 2, h", h, [0.731059, 0.731059], "Use the argument m.")
print("All checks pass.")

# %% [markdown]
# What could the robust network learn to do if the gradient did flow through $h$?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# `detach` keeps the values and cuts the gradient, and one call serves for both results.
#
# The weighted term falls whenever a confidence does, as its numerator shrinks and its denominator grows. With a
# gradient through $h$, the robust network could lower that term by *raising* its own loss, above all on the samples
# that the second network finds hard. It would be rewarded for disbelieving labels, when its job is to judge them.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 3. Weight the cross-entropy
#
# Write the term that trains the second network, $\sum h \cdot \mathrm{CE} \,/ \sum (1 - h)$, for given labels `y`. Keep
# the denominator from falling below a hundredth of the batch size.


# %%
def weighted_ce(logits: torch.Tensor, y: torch.Tensor, h: torch.Tensor) -> torch.Tensor:
    ### BEGIN SOLUTION
    each = torch.nn.functional.cross_entropy(logits, y, reduction="none")
    return (h * each).sum() / (1 - h).sum().clamp(min=len(y) / 100)
    ### END SOLUTION


# %% tags=["check"]
logits = -torch.tensor([[1.0, 0.458675], [0.051069, 3.0]], requires_grad=True)
y = torch.tensor([0, 1])  # so that the cross-entropies are 1 and 3
slips = {
    "That is a weighted mean, but this denominator is another sum.": 1.5,
    "The cross-entropies were averaged before they were weighted.": 3,
}
got = weighted_ce(logits, y, torch.tensor([0.9, 0.3]))
expect("The loss", got, 2.25, "Weight each sample's own cross-entropy.", slips)
require(getattr(got, "requires_grad", False), "The result has lost its gradient.")
got, hint = weighted_ce(logits, y, torch.ones(2)), "Check the denominator's floor."
expect("With full confidence, the loss", got, 200, hint)
print("All checks pass.")

# %% [markdown]
# If every label has the same confidence $h$, how does this term compare with plain CE? What does a weighted mean do?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# The default reduction would average the batch before the weights could act, so the code asks for a loss per sample.
#
# With equal confidences the term is $h/(1 - h)$ times the mean CE: the odds that a label is trusted. It equals plain CE
# at $h = 1/2$, fades for a doubtful batch and grows without limit as $h \to 1$, which is why the floor is there. A
# weighted mean would cancel $h$ altogether, and learn as hard from a batch that is all doubted as from one that is all
# believed.
# <!-- END SOLUTION -->

# %% [markdown]
# ### 4. Experiment: does the judge need to be robust?
#
# The metric `confidence_ranking` is the chance, in percent, that a right training label gets more confidence than a
# wrong one. Follow it through 25 epochs of the two-model method at a noise rate of 0.4, with the first network trained
# by GCE at $a = 0.7$ and at $a = 0.05$, which is nearly CE. Use two seeds or more.

# %%
task = short.but(rate=0.4, epochs=25, loss="confidence_two")
# One run is task.but(loss_options={"a": 0.7}, seed=0); nb.experiments.run takes a list.
### BEGIN SOLUTION
judges = [{"a": 0.7}, {"a": 0.05}]
runs = nb.experiments.grid(task, loss_options=judges, seed=range(2))
ranking = nb.experiments.run(runs).pivot(
    index="epoch", columns=["a", "seed"], values="confidence_ranking"
)
print(ranking.iloc[::3].round(1))
### END SOLUTION

# %% [markdown]
# When is each judge at its best? Would the ranking change if you changed the sigmoid's slope, for a given network?

# %% [markdown]
# <!-- BEGIN SOLUTION -->
# A wrong label stands out only while the judge knows the classes and has not yet memorised that label. So expect
# both rankings to rise at first, and look for the one that then slides towards 50%, which is guessing. The gradient
# argument says that it will be the judge that is nearer to CE. A robust loss need not raise the peak in order to be
# useful: it can keep the ranking good for as long as the second network is training.
#
# For a given network and $\mu$, $h$ is a decreasing function of $\ell$ at any positive slope, so the order of the
# labels would not change. The slope decides only how strongly the second network acts on that order.
# <!-- END SOLUTION -->
