"""What is learnt from features and their labels: the noise, a loss, the heads, and which labels to doubt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import nn
from tqdm import tqdm

from noisebound import theory
from noisebound.data import Dataset
from noisebound.fitting import heads
from noisebound.training import Device


class Learnt(NamedTuple):
    rate: float
    transition: np.ndarray
    trials: pd.DataFrame
    loss: str
    heads: list[nn.Module]
    probabilities: np.ndarray  # out of sample


def learn(dataset: Dataset, losses: Sequence[str], device: Device, seed: int) -> Learnt:
    """Cross-validate CE to estimate the noise, try each loss on one fold, and cross-validate the best."""
    splits, c = heads.folds(dataset, seed), len(dataset.classes)
    with tqdm(desc="training", total=2 * len(splits) + len(losses) - 1, delay=2, mininterval=2) as bar:

        def train(fold: int, loss: str, rate: float, calibrated: bool = False) -> heads.Trained:
            trained = heads.train(splits[fold], loss, rate, device, seed * len(splits) + fold, calibrated)
            bar.update()
            return trained

        plain = heads.out_of_sample(splits, [train(fold, "ce", 0, calibrated=True) for fold in range(len(splits))])
        rate, transition = estimate_noise(dataset.labels, plain)
        told = min(rate, 0.95 * (c - 1) / c)  # at (c − 1)/c the bound asks for uniform forecasts
        tried = [train(0, loss, told) for loss in losses]
        best = int(np.argmax([trial.accuracy for trial in tried]))
        final = [tried[best], *(train(fold, losses[best], told) for fold in range(1, len(splits)))]
    trials = pd.DataFrame(
        [(loss, trial.accuracy, trial.epoch) for loss, trial in zip(losses, tried, strict=True)],
        columns=["loss", "noisy_validation_accuracy", "epoch"],
    )
    probabilities = heads.out_of_sample(splits, final)
    return Learnt(rate, transition, trials, losses[best], [each.head for each in final], probabilities)


def estimate_noise(labels: np.ndarray, probabilities: np.ndarray) -> tuple[float, np.ndarray]:
    """The noise rate and T, from cleanlab's confident joint, whose rows are labels and columns classes."""
    from cleanlab.count import estimate_joint

    joint = estimate_joint(labels, probabilities.astype(float))
    joint += 1e-12 * np.eye(len(joint))  # rounding to counts can empty a rare class's column
    return max(0.0, round(float(1 - joint.trace()), 9)), joint / joint.sum(0)


def doubts(dataset: Dataset, learnt: Learnt) -> list[str]:
    """Reasons not to trust the result."""
    T, names, labels, found = learnt.transition, dataset.classes, dataset.labels, []
    if not theory.diagonally_dominant(T):
        rivals = T - np.diag(T.diagonal() + 1)
        k = int((rivals.max(0) - T.diagonal()).argmax())
        i = int(rivals[:, k].argmax())
        found.append(
            f"The noise seems not to be class-preserving: items of {names[k]!r} are labelled {names[i]!r} "
            f"({T[i, k]:.0%}) at least as often as {names[k]!r} ({T[k, k]:.0%}). Either the features cannot tell "
            "them apart, or most of those labels are wrong, which no loss here can undo."
        )
    predicted = learnt.probabilities.argmax(1)
    if ignored := [repr(names[k]) for k in range(len(T)) if not (predicted == k).any()]:
        found.append(f"The model never predicts {', '.join(ignored)}: add items of that class, or check its labels.")
    guess = np.bincount(labels).max() / len(labels)
    if (predicted == labels).mean() <= guess + 2 * np.sqrt(guess * (1 - guess) / len(labels)):
        found.append(
            "The model does not clearly beat guessing the commonest label, so the noise estimate and the suspects "
            "may mean little: add items, or try another backbone."
        )
    return found
