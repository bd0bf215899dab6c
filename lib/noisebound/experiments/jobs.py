"""One run, ready to train in this process or another."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import cloudpickle
import joblib
import torch

from noisebound import __version__, models
from noisebound.data import Split
from noisebound.experiments.store import Record
from noisebound.training import Device
from noisebound.training.loop import Schedule, Trainer


@dataclass(frozen=True)
class Job:
    key: str
    labels: dict[str, Any]
    split: Split
    code: Any  # the network's factory, the method's, and the loss; bytes once packed
    modules: frozenset[ModuleType]
    schedule: Schedule
    device: Device
    large: bool
    keep_predictions: bool
    seed: int

    @property
    def threads(self) -> int:
        """Sums depend on the thread count, so it is set by the network and the machine, never by the grid."""
        return joblib.cpu_count(only_physical_cores=True) if self.large else 1

    def packed(self) -> "Job":
        """Carry the user's code by value: a worker that imported it earlier may hold an older version."""
        fresh = [m for m in self.modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        for module in fresh:
            cloudpickle.register_pickle_by_value(module)
        try:
            return replace(self, code=cloudpickle.dumps(self.code), modules=frozenset())
        finally:
            for module in fresh:
                cloudpickle.unregister_pickle_by_value(module)

    def trainer(self) -> Trainer:
        model, method, loss = cloudpickle.loads(self.code) if isinstance(self.code, bytes) else self.code
        self.device.seed(self.seed)
        dataset = self.split.dataset
        network = models.make(model, dataset.inputs.shape[1:], len(dataset.classes))
        return Trainer(method(network, copy.deepcopy(loss)), self.split, self.schedule, self.device, self.seed)

    def train(self, after_epoch: Callable[[], Any] = lambda: None) -> Record:
        metrics: dict[str, list[float | None]] = {}
        arrays: dict[str, list[Any]] = {}
        with self.device.tuned(self.threads), torch.enable_grad():
            trainer = self.trainer()
            start = time.perf_counter()
            for row in trainer:
                for name, value in row.items():
                    metrics.setdefault(name, []).append(float(f"{value:.7g}") if math.isfinite(value) else None)
                for part in trainer.logits.keys() - {"train"} if self.keep_predictions else ():
                    arrays.setdefault(f"{part}_predictions", []).append(trainer.logits[part].argmax(1).tolist())
                after_epoch()
        provenance = {
            "noisebound": __version__,
            "torch": str(torch.__version__),
            "device": self.device.place.type,
            "hardware": self.device.hardware,
            "precision": self.device.precision,
            "threads": self.threads,
            "seconds": round(time.perf_counter() - start, 3),
        }
        outcome = {"diverged": trainer.diverged, "metrics": metrics, "arrays": arrays}
        return {"key": self.key, "run": self.labels, "provenance": provenance, **outcome}
