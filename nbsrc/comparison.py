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
# network, and most report the last epoch, where a method that merely learns slowly looks robust. Toner's thesis asks
# for a comparison in which every method may stop early (§6.7.2.1, §8.5.1). This page makes one.

# %% tags=["parameters", "hide-input"]
profile: str = "laptop"  # smoke, laptop, full or thesis
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
executor: str = "local"  # local, or slurm to submit the runs to a cluster
retrain: bool = False  # ignore the book's recordings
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

# %% tags=["runs", "remove-input"]
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

import noisebound as nb
from noisebound import report
from noisebound.study import Results, Study, sample

study = Study(globals())

# %% [markdown]
# ## The answer in one figure
#
# Every method gets the same data, wrong labels, network, initial weights and augmentation, and keeps the library's
# default parameters. Each may try the same learning rates, on the first seed. The optimiser is Adam, because the
# losses' gradients differ in size by orders of magnitude and Adam ignores that.

# %% tags=["runs"]
bounded = ["ce+b", "gce+b", "sce+b", "fce+b", "cep+b"]
confidence = ["confidence_single", "confidence_two", "confidence"]
methods = study.losses if losses else [*nb.losses.names(), *bounded, *confidence]
kinds = study.noises or ["symmetric", "asymmetric"]
tried = study.learning_rates or [3e-4, 1e-3, 3e-3]

short = {"augment": "shift", "epochs": 30} if study.profile != "thesis" else {}
task = study.column(noise=kinds[0], rate=study.rate, **short)
trials = study.run(task, loss=methods, lr=tried, seed=study.seeds[0])

# %% [markdown]
# No clean label is used for tuning or stopping. A trial is scored by its accuracy on *noisy* validation labels,
# averaged over the two epochs that we report: the last, and the one that [Noisy Early Stopping](early_stopping.ipynb)
# (NES) keeps. Each method's best trial is then repeated for every seed and kind of noise.


# %% tags=["runs"]
def scored(runs: Results) -> Results:
    """With a `score` for each run, which is 0 if it diverged."""
    noisy = runs.measure("noisy_validation_accuracy").runs
    return runs.assign(score=((noisy["last"] + noisy["nes"]) / 2).fillna(0))


best = scored(trials).best("score", among=["loss", "model"]).runs
tuned = [task.but(**row) for row in best[["loss", "model", "lr"]].to_dict("records")]
results = scored(study.run(tuned, noise=kinds)).measure(policy="nes")


# %% tags=["hide-input"]
def experiments(runs: Results) -> dict[str, Results]:
    """The runs of each network under each noise, by a heading."""
    groups = runs.runs.groupby(["dataset", "model", "setting"], sort=False).groups
    return {
        f"{report.label(data)}, {report.label(net)}, {noise}": runs.where(
            model=net, setting=noise
        )
        for data, net, noise in groups
    }


def ranked(runs: Results, by: str = "value") -> pd.Series:
    """Each method's mean, highest first."""
    return runs.mean("loss", by).sort_values(ascending=False, kind="stable")


def marked(name: str) -> str:
    """A method's name, with † if it must be told the noise rate and ‡ if the matrix."""
    if name.removesuffix("+b") in ("fce", "bce"):
        return f"{report.label(name)} ‡"
    told = name.endswith("+b") or name in ("cep", "curriculum")
    return report.label(name) + " †" * told


ours = experiments(results)
main = next(iter(ours.values()))

# %% tags=["remove-input"]
order = list(ranked(main).index)
size = (8, 1.4 + 0.22 * len(order))
_, axes = plt.subplots(1, len(ours), figsize=size, sharey=True, squeeze=False)
look = {"linestyle": "none", "markers": ["o", "s"], "markersize": 3, "linewidth": 1}
for ax, (heading, runs) in zip(axes[0], ours.items(), strict=True):
    points = runs.policies().where(policy=["nes", "last"]).runs
    when = points["policy"].map(report.label)
    sns.pointplot(
        points,
        x="value",
        y="loss",
        hue=when,
        order=order,
        errorbar=("pi", 100),
        dodge=0.3,
        ax=ax,
        **look,
    )
    ax.set(title=heading, xlabel="clean test accuracy (%)", ylabel="")
    ax.yaxis.grid(True)
    ax.get_legend().remove()
axes[0, 0].set_yticks(range(len(order)), map(marked, order))
results.figure(
    """Every method, in order of its clean test accuracy under NES in the first panel. Points are means and lines the
    range over seeds. † needs the noise rate and ‡ the matrix; both are told the truth, which flatters them.""",
    alt="A dot plot of clean test accuracy for each method, at the last epoch and under noisy early stopping.",
    name="fig-ranking",
)

over_ce = [main.paired("loss", name, "ce") for name in order if name != "ce"]
if any(over_ce):
    clear = [lead.above(0).holds for lead in over_ce]
    study.say(f"""Once all may stop early, plain cross-entropy (CE) is clearly behind {clear.count(True)} of the
    {len(clear)} others in the first panel, and clearly ahead of {clear.count(False)}. *Clearly* means that the 95%
    t-interval of the difference, paired by seed, excludes zero; it makes no allowance for the number of methods.""")

# %% [markdown]
# ## The ranking
#
# Most methods come from [the chapter on bounds](risk_bounding.ipynb): the mean squared and absolute errors (MSE, MAE);
# generalised, symmetric, normalised, forward-corrected and backward-corrected CE (GCE, SCE, NCE, FCE, BCE); CE with a
# prior (CEP); early-learning regularisation (ELR); and the bounded forms (+B). The Jensen–Shannon loss and its
# generalisation (JS, GJS) come with [label confidence](label_confidence.ipynb). Three are newer. The active negative
# loss (ANL-CE) adds a normalised *negative* loss to NCE; we leave out its authors' penalty on the weights, so that all
# methods have the same regularisation. ε-softmax+MAE pushes the forecast almost to one-hot before scoring it. The joint
# asymmetric loss (JAL-CE) adds to NCE a squared error against a much enlarged label.
#
# The tables add calibration error, the gap between a network's stated confidence and its accuracy. *Behind* says
# whether a method clearly trails the one with the highest test accuracy under NES. *Time* is that of a method's
# fastest run, as a multiple of the cheapest method's. The default network is a multilayer perceptron (MLP).


# %% tags=["hide-input"]
def show_ranking(runs: Results, heading: str, name: str, timed: bool) -> None:
    leader, *others = names = list(ranked(runs).index)
    by_loss = runs.runs.groupby("loss")
    table = by_loss["lr"].first()[names].map("{:g}".format).to_frame("learning rate")
    for title, metric, policy in [
        ("NES", "test_accuracy", "nes"),
        ("last epoch", "test_accuracy", "last"),
        ("calibration, NES", "test_calibration_error", "nes"),
        ("calibration, last", "test_calibration_error", "last"),
    ]:
        cells = report.summary(runs.measure(metric).runs, "loss", "setting", policy)
        table[title] = cells.iloc[:, 0][list(map(report.label, names))].to_numpy()
    behind = (runs.paired("loss", leader, other).above(0).holds for other in others)
    table["behind"] = ["leader", *("yes" if holds else "unclear" for holds in behind)]
    if timed:
        done = (trials + results).where(diverged=False, model=runs.runs["model"][0])
        seconds = done.runs.groupby("loss")["seconds"].min()
        table["time"] = (seconds / seconds.min()).map("{:.1f}×".format)
    caption = f"{heading}: clean test accuracy and calibration error (%), mean ± standard deviation."
    study.table(
        table.rename(index=marked).rename_axis("method"),
        f"{caption} {runs.provenance}",
        name,
    )


for number, (heading, runs) in enumerate(ours.items()):
    show_ranking(runs, heading, f"tab-ranking-{number}", timed=True)

# %% tags=["remove-input"]
at_edge = best["lr"].isin([min(tried), max(tried)]).sum()
study.say(f"""
    {at_edge} of the {len(best)} learning rates chosen lie at an end of the range, so a wider search could move them.
    Over all these runs, stopping early changes accuracy by {results.policies().paired("policy", "nes", "last")}
    points. Augmentation and a short run already slow memorisation, which leaves less for NES or a bound to prevent.
""")

# %% [markdown]
# ## The leaders on a larger dataset
#
# The test set of `mnist5k`, 750 digits, cannot separate methods that are a point apart. So eight that led there by
# *noisy validation* score, and CE, went through the same procedure on the whole of Fashion-MNIST, whose test set has
# 10,000 images. These runs come from the book's records, whatever parameters you choose above.

# %% tags=["hide-input"]
recording = nb.experiments.recordings()["comparison_fashion"]
large = scored(Results.of(recording.curves)).measure(policy="nes")
chosen = large.where(seed=0).best("score").runs.set_index("loss")["lr"]
large = large.where(lr=lambda values: values == large.runs["loss"].map(chosen))

show_ranking(large, *experiments(large), "tab-ranking-fashion-0", timed=False)
report.show(report.origin(recording))
if absent := [name for name in ranked(main, "score").index[:8] if name not in chosen]:
    study.say(f"""Close scores change places between machines and settings, and of this page's first eight by noisy
    validation, that record lacks {report.escape(", ".join(map(report.label, absent)))}.""")

# %% [markdown]
# ## Verdicts
#
# These claims are ours. The thesis asks for this comparison without predicting it, and Ahn et al.'s supplement compares
# label confidence with three of these rivals, in [another protocol](label_confidence.ipynb). Its rival here is the best
# of the rest by test accuracy, which favours the rival.

# %% tags=["remove-input"]
stopping = main.assign(value=lambda runs: runs["nes"] - runs["last"])
plain = stopping.where(loss="ce").mean("seed")
robust = stopping.where(loss=lambda names: names != "ce").mean("seed")
what = f"the others' mean lead over CE at the last epoch, minus that under NES ({next(iter(ours))}),"
test = sample(what, (plain - robust).dropna()).above(0)
claim = "Robust methods gain less over CE once every method may stop early."
study.claim(claim, test, evidence="fig-ranking", kind="ours")

for runs, evidence in ((main, "tab-ranking-0"), (large, "tab-ranking-fashion-0")):
    rival = next((name for name in ranked(runs).index if name not in confidence), "ce")
    claim = f"Label confidence beats the other methods on {report.label(runs.runs['dataset'][0])}."
    test = runs.paired("loss", "confidence", rival).above(0)
    study.claim(claim, test, evidence=evidence, kind="ours")
study.verdicts()

# %% [markdown]
# ## What to use
#
# The leaders above were ranked on clean *test* accuracy. That flatters the best of many, and you will have no such
# labels. What you can do is pick the method with the best noisy validation score, or keep to plain CE.

# %% tags=["remove-input"]
cases = experiments(large) | ours
picks = {}
for heading, runs in cases.items():
    means = ranked(runs).dropna()
    names = ranked(runs).index[0], ranked(runs, "score").index[0], "ce"
    picks[heading] = [
        f"{marked(n)}: {means[n]:.1f}" if n in means else None for n in names
    ]
ways = ["best on the test set", "best by noisy validation", "plain CE"]
caption = "Three ways to choose a method, and the mean clean test accuracy (%) of each choice under NES."
study.table(pd.DataFrame(picks, ways).T, caption, name="tab-choices")
agreed = sum(on_test == on_noisy for on_test, on_noisy, _ in picks.values())
study.say(f"Over the seeds, the first two agree in {agreed} of {len(picks)} cases.")

# %% tags=["remove-input"]
shared = [name for name in order if name != "ce" and name in chosen and "ce" in order]
leads = {n: [runs.paired("loss", n, "ce") for runs in cases.values()] for n in shared}
table = pd.DataFrame({marked(n): list(map(str, leads[n])) for n in shared}, list(cases))
caption = "The lead over CE, in points of clean test accuracy under NES, of each method that is in every table."
study.table(table.T, caption, name="tab-leads")


def listed(names: list[str]) -> str:
    return report.escape(", ".join(map(marked, names))) or "none"


always = [n for n in shared if all(lead.above(0).holds for lead in leads[n])]
ahead = [n for n in shared if all(round(lead.mean, 1) > 0 for lead in leads[n])]
harmed = [n for n in shared if any(lead.below(0).holds for lead in leads[n])]
advice = (
    f"**Start with {listed(always)}.**"
    if always
    else "**No method clearly beats CE with NES in every experiment, so keep that as your baseline.**"
)
if shared:
    study.say(f"""
        {advice} Of the methods in that table:

        - clearly ahead of CE in every experiment: {listed(always)};
        - ahead on the mean in every experiment, and so worth a trial: {listed(ahead)};
        - clearly behind CE in at least one: {listed(harmed)}.
    """)

# %% [markdown]
# Whichever you try, hold out some of your noisy labels and let them pick the learning rate and the stopping epoch. And
# mind the limits of this page: small images, one network, one noise rate, synthetic noise, few seeds, and no tuning of
# any method's own parameters.

# %% tags=["remove-input"]
study
