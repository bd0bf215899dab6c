# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Every method on equal terms
#
# **Which method should you use?** Published tables cannot say, because each paper tunes its own method, on its own
# network, and most report the last epoch, where a method that merely learns slowly looks robust. The thesis asks for a
# comparison in which every method may stop early (§6.7.2.1, §8.5.1). This page makes one.
#
# Every method in the library gets the same data, wrong labels, network, initial weights, augmentation and tuning
# budget. No clean label is used for any choice.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
seeds: list[int] = None  # None, here and below, leaves the choice to the profile
dataset: str = None  # mnist5k, mnist, fashion, cifar10 and others
model: str = None  # mlp, cnn, resnet18 and others
epochs: int = None  # the length of every run
batch_size: int = None  # samples in a batch
subset: int = None  # use only this many samples of the dataset
precision: str = None  # float32, bfloat16 or float16
noises: list[str] = None  # kinds of noise; learning rates are tuned under the first
rate: float = 0.4  # the noise rate
learning_rates: list[float] = None  # the values that every method may try
losses: list[str] = None  # compare only these methods, as in [ce, gjs, sce+b]

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

import noisebound as nb
from noisebound import report
from noisebound.experiments import outcomes

settings = nb.experiments.settings(globals())
report.use_style()
report.settings(settings.summary())

# %% [markdown]
# ## The rules
#
# Three recent losses join those of the two sources. ANL-CE adds a normalised *negative* loss to normalised CE; its
# authors also use an L1 penalty on the weights, which we leave out so that all methods have the same regularisation.
# ε-softmax+MAE pushes the forecast almost to one-hot before scoring it with CE, and adds MAE. JAL-CE adds to
# normalised CE a squared error against a much enlarged label.
#
# Each method keeps the library's default parameters and may try the same learning rates, on the first seed. The
# optimiser is Adam, because the losses' gradients differ in size by orders of magnitude and Adam ignores that. A
# trial is scored by its accuracy on the *noisy* validation labels, averaged over the two epochs that we report: the
# last, and the one that Noisy Early Stopping (NES) keeps.

# %%
bounded = ["ce+b", "gce+b", "sce+b", "fce+b", "cep+b"]
confidence = ["confidence_single", "confidence_two", "confidence"]
methods = settings.losses or [*nb.losses.names(), *bounded, *confidence]

kinds = settings.noises or ["symmetric", "asymmetric"]
trial_rates = settings.learning_rates or [3e-4, 1e-3, 3e-3]

# %% tags=["hide-input"]
small = {"augment": "shift", "epochs": settings.choose(laptop=30, smoke=2)}
base = settings.base.but(
    rate=settings.rate, noise=kinds[0], **settings.choose(laptop=small, thesis={})
)
trial_runs = settings.grid(base, loss=methods, lr=trial_rates, seed=settings.seeds[0])
settings.check(
    trial_runs, later=settings.grid(base, loss=methods, noise=kinds, lr=trial_rates[0])
)


def scored(curves: pd.DataFrame) -> pd.DataFrame:
    """One row a run, with its score on noisy validation labels. A diverged run scores 0."""
    noisy = outcomes(curves, "noisy_validation_accuracy")
    calibration = outcomes(curves, "test_calibration_error")
    return outcomes(curves).assign(
        score=((noisy["last"] + noisy["nes"]) / 2).fillna(0),
        last_calibration=calibration["last"],
        nes_calibration=calibration["nes"],
    )


def chosen_rates(trials: pd.DataFrame) -> pd.Series:
    """Each method's best learning rate; a tie goes to the one tried first."""
    return trials.loc[trials.groupby("loss")["score"].idxmax()].set_index("loss")["lr"]


# %%
trials = scored(settings.run(trial_runs))
best = chosen_rates(trials)
tuned = [base.but(loss=name, lr=best[name]) for name in methods]
results = scored(settings.run(settings.grid(tuned, noise=kinds)))

# %% [markdown]
# ## The ranking
#
# Some methods must be told about the noise, and here they are told the truth, which flatters them. The corrections
# (FCE, BCE) need the whole transition matrix; the bounds, CEP and Curriculum need only the rate.


# %% tags=["hide-input"]
def needs(name: str) -> str:
    if name.removesuffix("+b") in ("fce", "bce"):
        return "matrix"
    return "rate" if name.endswith("+b") or name in ("cep", "curriculum") else "nothing"


def ranked(runs: pd.DataFrame) -> list[str]:
    return list(
        runs.groupby("loss")["nes"]
        .mean()
        .sort_values(ascending=False, kind="stable")
        .index
    )


def heading(runs: pd.DataFrame) -> str:
    return report.setting(runs["noise"].iloc[0], runs["rate"].iloc[0])


order = ranked(results.query("noise == @kinds[0]"))
fig, axes = plt.subplots(
    1, len(kinds), figsize=(8, 1.2 + 0.22 * len(order)), sharey=True, squeeze=False
)
for ax, (_, runs) in zip(axes[0], results.groupby("noise", sort=False), strict=True):
    for policy, marker, colour, shift in (
        ("nes", "o", "#0072B2", -0.15),
        ("last", "s", "#E69F00", 0.15),
    ):
        low, mean, high = (
            runs.groupby("loss")[policy]
            .agg(["min", "mean", "max"])
            .loc[order]
            .to_numpy()
            .T
        )
        heights = [position + shift for position in range(len(order))]
        ax.hlines(heights, low, high, color=colour, linewidth=1)
        ax.plot(
            mean,
            heights,
            marker,
            color=colour,
            markersize=4,
            label=report.label(policy),
        )
    ax.set(
        title=heading(runs),
        xlabel="clean test accuracy (%)",
        ylim=(len(order) - 0.5, -0.5),
    )
marks = {"nothing": "", "rate": " †", "matrix": " ‡"}
axes[0, 0].set_yticks(
    range(len(order)), [report.label(name) + marks[needs(name)] for name in order]
)
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"""Every method, in order of its accuracy under NES in the first panel. Points are means and lines the range over
    seeds. † needs the noise rate and ‡ the matrix. {report.provenance(results)}""",
    alt="A dot plot of clean test accuracy for each method, at the last epoch and under noisy early stopping.",
    name="fig-ranking",
)

# %% [markdown]
# The tables add calibration error, the gap between a network's stated confidence and its accuracy, and training time
# as a multiple of the cheapest method's. A busy machine slows some runs, so each method is timed by its fastest.
# *Behind* says whether a method's shortfall under NES against the table's leader has a 95% interval, paired by seed,
# that excludes zero. Where it does not, these runs do not separate the two.


# %% tags=["hide-input"]
def shortfalls(runs: pd.DataFrame, policy: str) -> dict[str, report.Estimate]:
    """How far each method is behind the one with the highest mean, which comes first."""
    wide = runs.pivot(index="seed", columns="loss", values=policy)
    names = wide.mean(skipna=False).sort_values(ascending=False, kind="stable").index
    return {name: report.estimate(wide[names[0]] - wide[name]) for name in names}


def ranking(runs: pd.DataFrame, cost: bool) -> pd.DataFrame:
    behind = shortfalls(runs, "nes")
    names, by_loss = list(behind), runs.groupby("loss")
    runs = pd.concat(by_loss.get_group(name) for name in names)
    table = pd.DataFrame(
        {"needs": map(needs, names)}, pd.Index(map(report.label, names), name="method")
    )
    table["lr"] = [f"{rate:g}" for rate in by_loss["lr"].first()[names]]
    for title, value in {
        "NES": "nes",
        "last epoch": "last",
        "calibration, NES": "nes_calibration",
        "calibration, last": "last_calibration",
    }.items():
        table[title] = (
            report.summary(runs, "loss", "noise", value).iloc[:, 0].to_numpy()
        )
    table["behind"] = [
        "leader",
        *("yes" if behind[name].above(0) else "unclear" for name in names[1:]),
    ]
    if cost:
        timed = pd.concat([trials, results]).query("not diverged")
        seconds = timed.groupby("loss")["seconds"].min().reindex(names)
        table["time"] = [
            f"{ratio:.1f}×" if ratio > 0 else None for ratio in seconds / seconds.min()
        ]
    return table


for number, (_, runs) in enumerate(results.groupby("noise", sort=False)):
    caption = f"""Clean test accuracy and calibration error (%), mean ± sd, noise: {heading(runs)}.
    {report.provenance(runs)} Augmentation: {report.escape(runs["augment"].iloc[0])}."""
    report.show(
        report.table(ranking(runs, cost=True), caption, f"tab-ranking-{number}")
    )

# %% tags=["remove-input"]
scores = results.query("noise == @kinds[0]").groupby("loss")["score"].mean()
leading = list(scores.sort_values(ascending=False, kind="stable").index[:8])
at_edge = best.isin([min(trial_rates), max(trial_rates)]).sum()
report.say(f"""
    {at_edge} of the {len(best)} methods chose a learning rate at an end of the range, so a wider search could
    move them.
    By mean score on noisy validation labels under {kinds[0]} noise, the leading {len(leading)} are
    {", ".join(report.escape(report.label(name)) for name in leading)}.

    Over all these runs, stopping early changes accuracy by {(results["nes"] - results["last"]).mean():+.1f} points on
    the mean. Augmentation and a short run already slow memorisation, so there is less here for NES or a bound to
    prevent than in [the chapter on bounds](risk_bounding.ipynb), which trains without augmentation.
""")

# %% [markdown]
# ## The leaders on a larger dataset
#
# A test set of 750 digits cannot separate methods that are a point apart. So the eight that lead on `mnist5k` by *noisy
# validation* score, with CE for reference, went through the same procedure, under symmetric noise, on full
# Fashion-MNIST, whose test set has 10,000 images. Those runs are too long for this page, which reads them from the
# book's records.

# %% tags=["hide-input"]
record = nb.experiments.recordings()["comparison_fashion"]
large = scored(record.curves)
first = large.query("noise == @large.noise[0] and seed == @large.seed.min()")
large = large[large["lr"] == large["loss"].map(chosen_rates(first))]
for number, (_, runs) in enumerate(large.groupby("noise", sort=False)):
    caption = f"""Recorded runs: clean test accuracy and calibration error (%), mean ± sd, noise: {heading(runs)}.
    {report.provenance(runs)}"""
    report.show(
        report.table(
            ranking(runs, cost=False), caption, f"tab-ranking-fashion-{number}"
        )
    )
report.show(report.origin(record))
if absent := [name for name in leading if name not in set(large["loss"])]:
    listed = ", ".join(report.escape(report.label(name)) for name in absent)
    report.show(
        report.say(f"""The eight were chosen where these runs were recorded. Close scores change places between
        machines and settings, and of this page's leaders the record lacks {listed}.""")
    )

# %% [markdown]
# ## Verdicts

# %% tags=["hide-input"]
main = results.query("noise == @kinds[0]")
by_policy = {
    policy: main.pivot(index="seed", columns="loss", values=policy)
    for policy in ("last", "nes")
}
found = []
if "ce" in methods and len(methods) > 1:
    lead = {
        policy: wide.drop(columns="ce").mean(axis=1, skipna=False) - wide["ce"]
        for policy, wide in by_policy.items()
    }
    shrinks = report.estimate(lead["last"] - lead["nes"])
    found.append(
        report.Verdict(
            "Robust methods gain less over CE once every method may stop early.",
            "§6.7.2.1",
            f"their mean lead over CE is larger at the last epoch than under NES, noise: {heading(main)}.",
            f"the lead is {lead['last'].mean():+.1f} points at the last epoch and {lead['nes'].mean():+.1f} "
            f"under NES, a difference of {shrinks}.".replace("-", "−"),
            shrinks.above(0),
        )
    )
for runs in (main, large.query("noise == @large.noise.iloc[0]")):
    wide = runs.pivot(index="seed", columns="loss", values="nes")
    rivals = wide.columns.difference(confidence)
    if "confidence" in wide and len(rivals):
        rival = wide[rivals].mean().idxmax()
        lead = report.estimate(wide["confidence"] - wide[rival])
        place = report.label(runs["dataset"].iloc[0])
        claim = f"Label confidence beats the other methods, on {place}."
        rule = f"under NES it leads the best of them, noise: {heading(runs)}."
        measured = f"{lead} against {report.escape(report.label(rival))}."
        found.append(
            report.Verdict(claim, "supplement, D", rule, measured, lead.above(0))
        )
report.verdicts(found)

# %% [markdown]
# ## What to use
#
# You will seldom know the *kind* of noise, so this advice ranks methods by their mean accuracy under NES over the
# kinds of noise run on each dataset. It is read off the tables, and picking the best of many flatters the winner a
# little.


# %% tags=["remove-input"]
def advice(runs: pd.DataFrame, allowed: list[str]) -> str:
    runs = runs[runs["loss"].map(needs).isin(allowed)]
    if runs.empty:
        return "no such method was run"
    overall = runs.groupby(["loss", "seed"])["nes"].mean(skipna=False).reset_index()
    behind, means = shortfalls(overall, "nes"), overall.groupby("loss")["nes"].mean()
    leader, *others = behind
    close = [name for name in others if not behind[name].above(0)]
    named = [
        f"{report.escape(report.label(name))} ({means[name]:.1f}%)"
        for name in [leader, *close[:3]]
    ]
    more = f" and {len(close) - 3} more" if len(close) > 3 else ""
    rest = (
        f", not clearly ahead of {', '.join(named[1:])}{more}"
        if close
        else ", clearly ahead of the rest" * bool(others)
    )
    return f"{named[0]}{rest}"


sources = [(report.label(runs["dataset"].iloc[0]), runs) for runs in (results, large)]
cases = {
    "If you do not know the noise rate": ["nothing"],
    "If you know the rate": ["nothing", "rate"],
}


def safest(allowed: list[str]) -> str:
    """Of the methods run on both datasets, the one whose larger shortfall from the best is smallest."""
    means = [
        runs[runs["loss"].map(needs).isin(allowed)].groupby("loss")["nes"].mean()
        for _, runs in sources
    ]
    worst = (
        pd.concat([mean.max() - mean for mean in means], axis=1).dropna().max(axis=1)
    )
    if worst.empty:
        return "no method was run on both datasets."
    name = report.escape(report.label(worst.idxmin()))
    text = f"**start with {name}**, which is within {worst.min():.1f} points of the best on both datasets"
    for (place, _), mean in zip(sources, means, strict=True):
        if mean[worst.idxmin()] < mean.get("ce", 0):
            text += f", though behind plain CE on {place}"
    return f"{text}."


lines = [
    f"- {case}, {safest(allowed)} "
    + " ".join(
        f"The best on {name} is {advice(runs, allowed)}." for name, runs in sources
    )
    for case, allowed in cases.items()
]
if "fce" in methods:
    told = results.query("loss == 'fce'")["nes"].mean()
    lines.append(
        f"- If you know the whole matrix, add FCE to your shortlist: it reaches {told:.1f}% on {sources[0][0]}."
    )
means = {name: runs.groupby("loss")["nes"].mean() for name, runs in sources}
plain = [f"{mean['ce']:.1f}% on {name}" for name, mean in means.items() if "ce" in mean]
report.say(
    "\n".join(lines)
    + f"\n\nFor scale, plain CE with NES reaches {' and '.join(plain)}."
)

# %% [markdown]
# Whichever you choose, hold out some of your noisy labels and let them pick the learning rate and the stopping epoch.
# And mind the limits of this page: small images, one network, one noise rate, synthetic noise, and no tuning of any
# method's own parameters.
