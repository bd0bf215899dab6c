"""`fit`: estimate the noise, choose a bounded loss, train, and rank the labels by suspicion."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from noisebound import losses as loss_functions
from noisebound._checks import InputError, need, whole
from noisebound.data import Dataset
from noisebound.data.backbones import DEFAULT, Backbone
from noisebound.fitting import classes, heads, items, learning, pictures, saving
from noisebound.fitting.model import Model, as_bytes
from noisebound.training import choose_device

LOSSES = ("sce+b", "gce+b", "ce+b")


@dataclass(frozen=True, repr=False)
class Fit:
    """What `fit` found.

    `suspects` has every item that was used, most suspect first, and `skipped` the others, each with its reason.
    `transition[i, j]` estimates P(label i | class j), in the order of `model.classes`. `trials` has each loss's
    accuracy on noisy validation labels, `loss` is the best of them, and `noisy_accuracy` is its cross-validated one.
    """

    model: Model
    suspects: pd.DataFrame
    skipped: pd.DataFrame
    noise_rate: float
    transition: np.ndarray
    trials: pd.DataFrame
    loss: str
    noisy_accuracy: float
    warnings: list[str]
    _pictures: Sequence[Any]

    def __repr__(self) -> str:
        return f"Fit({len(self.suspects)} items, {self.noise_rate:.1%} estimated wrong, trained with {self.loss})"

    def pictures(self, count: int = 24, side: int = 128) -> list[Image.Image]:
        """The first suspects as the backbone sees them. Empty if the items were features."""
        views = [pictures.view(picture, side) for picture in self._pictures[:count]]
        return [Image.new("RGB", (side, side)) if isinstance(seen, str) else seen for seen in views]


def fit(
    data: str | Path | tuple[Any, Any],
    out: str | Path | None = None,
    *,
    backbone: str = DEFAULT,
    weights: str | Path | None = None,
    side: int | None = None,
    losses: Sequence[str] = LOSSES,
    label_column: str | None = None,
    path_column: str | None = None,
    merge_labels: bool | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Fit:
    """Train on labels of which some are wrong, knowing neither which nor how many.

    `data` is a folder of class folders, a CSV file of image paths and labels, an .npz file with `x` and `y`, or the
    pair `(x, y)`. Images are cut to squares of `side` pixels and go through `backbone`: a timm name, "pixels" or
    "grey_pixels". `weights` is a local .safetensors file for it. `label_column`, `path_column` and `merge_labels`
    settle what a file leaves ambiguous. The folder `out` gets suspects.csv, skipped.csv and the model.
    """
    need("cleanlab", "safetensors")
    place, seed = choose_device(device, "float32"), whole(seed, "seed", least=0)
    losses = [losses] if isinstance(losses, str) else list(losses)
    for name in losses or [""]:
        loss_functions.make(name, 3, noise_rate=0.1, num_samples=1)
    if merge_labels not in (None, True, False):
        raise InputError(f"merge_labels must be True or False, not {merge_labels!r}")
    folder = None if out is None else saving.destination(out, data, weights)
    found = items.read(data, path_column, label_column)
    classes.number(found, merge_labels)  # refuses now, before the slow part

    network = Backbone(backbone, side, weights).to(place.place) if found.are_images else None
    features = _features(found, network)
    names, labels = classes.number(found, merge_labels)
    mean, spread = heads.scale_of(features)
    features -= mean
    features /= spread
    dataset = Dataset("yours", features, labels, list(map(str, names)), noisy=True)
    learnt = learning.learn(dataset, losses, place, seed)

    rows, predicted = np.array(found.kept()), learnt.probabilities.argmax(1)
    score = 1 - learnt.probabilities[np.arange(len(labels)), labels].astype(float)
    order = np.argsort(-score, kind="stable")
    suspects = pd.DataFrame(
        [(found.names[rows[k]], names[labels[k]], names[predicted[k]], float(score[k])) for k in order],
        columns=["item", "given_label", "suggested_label", "score"],
    )
    skipped = pd.DataFrame(
        [(found.names[row], found.labels[row], fault) for row, fault in sorted(found.faults.items())],
        columns=["item", "given_label", "reason"],
    )
    doubts = [f"{found.left_out()}. See `skipped`, or skipped.csv."] if found.faults else []
    result = Fit(
        model=Model(names, network, (mean, spread), learnt.heads),
        suspects=suspects,
        skipped=skipped,
        noise_rate=learnt.rate,
        transition=learnt.transition,
        trials=learnt.trials,
        loss=learnt.loss,
        noisy_accuracy=100 * float((predicted == labels).mean()),
        warnings=doubts + learning.doubts(dataset, learnt),
        _pictures=[found.inputs[row] for row in rows[order]] if found.are_images else [],
    )
    if folder is not None:
        contents = saving.as_csv(suspects), saving.as_csv(skipped), as_bytes(result.model)
        saving.save(folder, dict(zip(saving.FILES, contents, strict=True)))
    for message in result.warnings:
        warnings.warn(message, stacklevel=2)
    return result


def _features(found: items.Items, network: Backbone | None) -> np.ndarray:
    """A new array, with a row for each item that is kept. Images that fail to decode join the faults."""
    rows = found.kept()
    if network is None:
        return np.asarray(found.inputs)[rows].astype(np.float32, copy=False)
    features, faults = pictures.features_of([found.inputs[row] for row in rows], network)
    found.faults |= {rows[k]: fault for k, fault in faults.items()}
    return np.delete(features, list(faults), axis=0)
