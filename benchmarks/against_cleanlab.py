"""`noisebound.fit` beside cleanlab's own pipeline, on CIFAR-10N with the same frozen features.

Each method sees the 50,000 training images with one set of human labels, and nothing else. It is then marked on
clean test accuracy, and on the average precision with which it ranks the wrong training labels.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from cleanlab.classification import CleanLearning
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import noisebound as nb
from noisebound.data import human
from noisebound.fitting import heads

Result = tuple[np.ndarray, np.ndarray, float]  # test predictions, each training label's score, the noise rate


class Head(ClassifierMixin, BaseEstimator):
    """Our network and trainer with cross-entropy, stopped early on a tenth of the labels that it is given."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        held, train = np.split(np.random.default_rng(self.seed).permutation(len(y)), [len(y) // 10])
        dataset = nb.data.Dataset("features", x, y, list(map(str, np.unique(y))))
        split = nb.data.Split(dataset, train, held, held[:0], dataset.labels)
        self.head_ = heads.train(split, "ce", 0, nb.training.choose_device("auto", "float32"), self.seed).head
        return self

    @torch.no_grad()
    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.head_(torch.from_numpy(x)).softmax(1).numpy()

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_proba(x).argmax(1)


def ours(x: np.ndarray, y: np.ndarray, test: np.ndarray, seed: int) -> Result:
    result = nb.fit((x, y), seed=seed)
    return result.model.predict(test), result.suspects.sort_values("item")["score"].to_numpy(), result.noise_rate


def theirs(classifier: Callable[[int], object], x: np.ndarray, y: np.ndarray, test: np.ndarray, seed: int) -> Result:
    mean, spread = heads.scale_of(x)
    pipeline = CleanLearning(classifier(seed), seed=seed, find_label_issues_kwargs={"n_jobs": 1})
    pipeline.fit((x - mean) / spread, y)
    score = 1 - pipeline.get_label_issues()["label_quality"].to_numpy()
    return pipeline.predict((test - mean) / spread), score, 1 - pipeline.confident_joint.trace() / len(y)


METHODS = {
    "noisebound.fit": ours,
    "cleanlab, logistic regression": partial(theirs, lambda seed: LogisticRegression(max_iter=1000)),
    "cleanlab, our head": partial(theirs, Head),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", nargs="+", default=["aggregate", "random1", "worst"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    data = nb.data.features(nb.data.load("cifar10"))
    (x, test), (clean, test_labels) = (np.split(part, [-data.num_test]) for part in (data.inputs, data.labels))
    rows = []
    for seed in arguments.seeds:
        for labels in arguments.labels:
            given = human.labels(data)[f"human_{labels}"]
            for method, run in METHODS.items():
                start = time.process_time()
                predicted, score, rate = run(x, given, test, seed)
                row = {
                    "accuracy": 100 * np.mean(predicted == test_labels),
                    "average precision": average_precision_score(given != clean, score),
                    "estimated rate": 100 * rate,
                    "true rate": 100 * np.mean(given != clean),
                    "core seconds": time.process_time() - start,
                }
                rows.append({"labels": labels, "method": method, "seed": seed, **row})
                print(labels, method, seed, *(f"{value:.4f}" for value in row.values()), sep="\t", flush=True)

    results = pd.DataFrame(rows).set_index(["labels", "method", "seed"])
    print(results.groupby(["labels", "method"], sort=False).agg(["mean", "std"]).round(3).to_string())
    print("\nOur lead, paired by seed")
    for (labels, method), rival in results.drop("noisebound.fit", level="method").groupby(["labels", "method"]):
        lead = results.xs((labels, "noisebound.fit")) - rival.droplevel(["labels", "method"])
        accuracy, precision = (nb.report.estimate(lead[name]) for name in ("accuracy", "average precision"))
        print(f"{labels} over {method}: accuracy {accuracy:+.2f}; average precision {precision:+.3f}")


if __name__ == "__main__":
    main()
