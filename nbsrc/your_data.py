# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own data
#
# **Some of your labels are wrong, and you know neither which nor how many.** This page estimates how many, trains a
# classifier that resists them, and lists the labels to check first. It needs no clean label. Run it on your data:
#
# ```
# papermill notebooks/your_data.ipynb report.ipynb -p data PATH -p out DIR
# ```
#
# `PATH` is a folder with a subfolder for each class, a CSV file of image paths and labels, or an `.npz` file with `x`
# (images or features) and `y`. Without it, the page corrupts the labels of some digits and works on those.

# %% tags=["parameters", "hide-input"]
data: str = None  # a folder of class folders, a .csv or an .npz; None demonstrates
out: str = None  # the folder for the suspects and the model; by default, fitted
backbone: str = None  # a timm name (resnet18.a1_in1k by default), pixels or grey_pixels
weights: str = None  # a .safetensors file for the backbone, in place of a download
side: int = None  # images are cut to squares of this many pixels
losses: list[str] = None  # the losses to choose among, as in [sce+b, gce+b]
label_column: str = None  # the heading of a CSV file's labels
path_column: str = None  # the heading of a CSV file's image paths
merge_labels: bool = None  # whether Cat and cat are one class
top: int = 24  # how many suspects to show
seeds: list[int] = None  # one seed, for the folds and the initial weights
profile: str = "laptop"  # smoke shrinks the demonstration
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps

# %% tags=["runs", "remove-input"]
import tempfile
import textwrap
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import noisebound as nb
from noisebound import report
from noisebound.study import Study

study = Study(globals())
if seeds is not None and len(study.seeds) > 1:
    raise nb.InputError("this page fits one model: give one seed, as in -p seeds 1")
if not 1 <= study.top <= 200:
    raise nb.InputError(f"top must be from 1 to 200, not {study.top}")
names = ["backbone", "weights", "side", "losses"]
names += ["label_column", "path_column", "merge_labels"]
options = {
    name: value for name in names if (value := vars(study.settings)[name]) is not None
}
options |= {"device": study.device, "seed": study.seeds[0]}

# %% tags=["remove-input"]
demonstrating = study.data is None
source, folder = study.data, study.out or "fitted"
if demonstrating:
    digits = nb.data.load("mnist5k").cut(size=study.choose(laptop=5000, smoke=200))
    T = nb.noise.transition("symmetric", 0.3, 10)
    noisy = nb.noise.corrupt(digits.labels, T, options["seed"])
    rows = nb.data.split(digits, noisy, validation=0, seed=options["seed"])
    source = digits.inputs[rows.train], rows.given[rows.train]
    scratch = tempfile.TemporaryDirectory()
    folder = study.out or scratch.name
    if "backbone" not in options:
        options = {"backbone": "grey_pixels", "side": 14} | options
shown = {"profile": study.profile, "data": study.data or "corrupted mnist5k"}
report.settings(shown | options)

# %% [markdown]
# ## One call
#
# `fit` turns each image into features with a frozen, pretrained network (for the digits, their pixels, shrunk), and
# divides the items into five folds. Then it takes three steps, training a small network on the features in each.
#
# 1. **Estimate the noise.** Cross-entropy gives each item a forecast from a network that never saw its label.
#    cleanlab's *confident joint* counts the items that are forecast firmly as one class and labelled as another.
# 2. **Choose a loss.** Each candidate gets the [noise-bound](risk_bounding.ipynb) for the estimated rate, and the one
#    with the best accuracy on a fold of *noisy* labels wins. By default they are cross-entropy (CE) and its
#    symmetric (SCE) and generalised (GCE) relatives.
# 3. **Train.** The winner trains once for each fold, which serves for [Noisy Early Stopping](early_stopping.ipynb).
#    The model averages these five networks, and each label is judged by the one that did not train on it.

# %%
with warnings.catch_warnings(action="ignore", category=UserWarning):  # shown below
    result = nb.fit(source, folder, **options)

# %% tags=["remove-input"]
classes, count = [str(name) for name in result.model.classes], len(result.suspects)
study.say(f"""
    Of {count:,} items in {len(classes)} classes, **about {result.noise_rate:.1%} have a wrong label**.
    The chosen loss is {report.escape(report.label(result.loss))}. Its cross-validated forecasts agree with
    {result.noisy_accuracy:.1f}% of the given labels; wrong labels count against that figure, so it is not the accuracy
    on right ones.
""")
for warning in result.warnings:
    study.say(f"**Warning.** {report.escape(warning)}")
if len(result.skipped):
    caption = f"Items left out: the first of {len(result.skipped):,}, which `skipped.csv` lists in full."
    study.table(result.skipped.head(20), caption)

# %% [markdown]
# ## The noise
#
# Each column is a class, and shows the labels that its items seem to get. The methods need the noise to be
# [class-preserving](class_preserving.ipynb), with the largest entry of each column on the diagonal, and `fit` warns
# where it is not. The estimate cannot tell a wrong label from a class that the features confuse with another, so weak
# features or few items raise it.


# %% tags=["hide-input"]
def short(name: object, width: int = 16) -> str:
    return textwrap.wrap(str(name), width, max_lines=2, placeholder="…")[0]


plt.rcParams["text.parse_math"] = False  # a label such as $5 is text
fig, ax = plt.subplots(figsize=(5.4, 4.4))
picture = ax.imshow(100 * result.transition, cmap="Blues", vmin=0, vmax=100)
if len(classes) <= 30:
    ticks = range(len(classes)), [short(name) for name in classes]
    ax.set_xticks(*ticks, rotation=90 * (max(map(len, classes)) > 3))
    ax.set_yticks(*ticks)
for (i, j), share in np.ndenumerate(result.transition if len(classes) <= 12 else []):
    ink = "white" if share > 0.55 else "black"
    ax.text(j, i, f"{100 * share:.0f}", ha="center", va="center", color=ink, size=8)
ax.set(xlabel="class", ylabel="given label")
ax.grid(False)
fig.colorbar(picture, label="share of the class (%)")
study.figure(
    "The estimated transition matrix. Each column sums to 100%.",
    alt="A heat map of how often each class is estimated to be given each label.",
)

# %% tags=["remove-input"]
trials = result.trials.assign(loss=result.trials["loss"].map(report.label))
trials.columns = ["loss", "noisy validation accuracy (%)", "epoch kept"]
study.table(trials, "The losses tried on one fold. A tie goes to the first.", digits=1)

# %% [markdown]
# ## The suspects
#
# A label's score is one minus the probability that the out-of-sample forecast gives it. Read it as a ranking, and not
# as the chance of a mistake: the bound holds confidence down, and so scores up. A right label on a hard image scores
# high too, so look before you relabel.

# %% tags=["hide-input"]
first = result.suspects.head(study.top)
if pictures := result.pictures(study.top):
    lines = -(-len(pictures) // 6)
    fig, axes = plt.subplots(lines, 6, figsize=(7.5, 1.45 * lines))
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, image, row in zip(axes.flat, pictures, first.itertuples(), strict=False):
        ax.imshow(image)
        title = f"given {short(row.given_label, 12)}\nseems {short(row.suggested_label, 12)}"
        ax.set_title(title, size=8)
    alt = "A grid of the most suspect images, each with its given and its suggested label."
    study.figure("The most suspect items, row by row.", alt=alt)
caption = f"The head of `suspects.csv`, which ranks all {count:,} items."
study.table(first.head(10) if demonstrating else first, caption)

# %% [markdown]
# ## The model
#
# The output folder holds `suspects.csv`, `skipped.csv` and the model, which needs no download to load.
#
# ```python
# model = noisebound.load("DIR")
# model.predict(["new/1.jpg", "new/2.jpg"])  # class names; a folder or an array will do
# ```

# %% tags=["remove-input"]
if demonstrating:
    wrong = (rows.given != digits.labels)[rows.train][result.suspects["item"]]
    flagged = round(result.noise_rate * count)
    predicted = nb.load(folder).predict(digits.inputs[rows.test])
    accuracy = (predicted == digits.labels[rows.test]).mean()
    precision = average_precision_score(wrong, result.suspects["score"])
    found = {
        "labels that are wrong": f"{wrong.mean():.1%}",
        "the estimate of that": f"{result.noise_rate:.1%}",
        f"wrong labels among the first {flagged:,} suspects": f"{wrong[:flagged].mean():.1%}",
        "average precision of the ranking": f"{precision:.3f}",
        f"accuracy on {len(rows.test)} unseen digits with clean labels": f"{accuracy:.1%}",
    }
    study.say("""Here we corrupted the labels ourselves, so we can mark the result. Symmetric noise is the easy
        case: [people's mistakes](human_noise.ipynb) fall on the hard images, and are harder to find.""")
    caption = f"Ours: {count:,} digits of mnist5k, one seed, trained by this page. `fit` saw no clean label."
    study.table(pd.DataFrame({"value": found}).rename_axis("measure"), caption)
else:
    study.say(f"This run's folder is {report.escape(folder)}.")
