"""The training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from noisebound.data import Split
from noisebound.data.batches import Scale, batches_for
from noisebound.training.devices import Device
from noisebound.training.methods import Method
from noisebound.training.metrics import NEED_TRUTH, measure

OPTIMISERS = ("adam", "sgd")
STATEFUL = ("method", "optimiser", "scaler")
WATCHED = 1000  # training rows on which memorisation is measured


@dataclass(frozen=True)
class Schedule:
    """The learning rate is multiplied by `decay` after each epoch in `milestones`."""

    epochs: int
    batch_size: int
    lr: float
    optimiser: str = "adam"
    weight_decay: float = 0.0
    milestones: tuple[int, ...] = ()
    decay: float = 0.1
    augment: str = "none"


class Trainer:
    """Trains a method on a split. The host waits for the device once an epoch, to read the metrics."""

    def __init__(
        self,
        method: Method,
        split: Split,
        schedule: Schedule,
        device: Device,
        seed: int,
        channels_last: bool = True,
        scale: Scale | None = None,
    ) -> None:
        layout = torch.channels_last if channels_last else torch.preserve_format
        self.method = method.to(device.place, memory_format=layout)  # type: ignore[call-overload]
        self.schedule, self.device, self.seed = schedule, device, seed
        kind, where = batches_for(split), (scale or Scale.of(split), device.place, device.dtype)
        self.batches = kind(split, split.train, *where, schedule.augment)
        rows = {"train": split.train[:WATCHED], "validation": split.validation, "test": split.test}
        self.watched = {name: kind(split, part, *where) for name, part in rows.items() if len(part)}
        options: dict = {"lr": schedule.lr, "weight_decay": schedule.weight_decay, "fused": True}
        self.optimiser = (
            torch.optim.Adam(method.parameters(), **options)
            if schedule.optimiser == "adam"
            else torch.optim.SGD(method.parameters(), momentum=0.9, nesterov=True, **options)
        )
        if schedule.optimiser == "sgd":  # the fused kernel leaves these unset if loss scaling skips its first step
            self.optimiser.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in method.parameters()})
        self.scaler = torch.amp.GradScaler(device.place.type, enabled=device.precision == "float16")
        self.logits: dict[str, Tensor] = {}
        self.epochs_done, self.diverged, self.truth_known = 0, False, not split.dataset.noisy

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on exactly: each epoch seeds its own random numbers."""
        return {"epochs_done": self.epochs_done} | {name: getattr(self, name).state_dict() for name in STATEFUL}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epochs_done = state["epochs_done"]
        for name in STATEFUL:
            getattr(self, name).load_state_dict(state[name])

    def __iter__(self) -> Iterator[dict[str, float]]:
        """Train to the end, yielding each epoch's metrics. Those of an epoch that diverges are NaN."""
        while self.epochs_done < self.schedule.epochs and not self.diverged:
            yield self.evaluate(self.train_epoch())

    def train_epoch(self) -> Tensor:
        """One pass over the training rows; returns their mean loss."""
        schedule, batches, place = self.schedule, self.batches, self.device.place
        # A seed for each epoch gives runs with different losses the same order of batches.
        self.device.seed(int(np.random.SeedSequence([self.seed, 3, self.epochs_done]).generate_state(1)[0]))
        order = torch.randperm(len(batches), device=place)
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.lr * schedule.decay ** sum(self.epochs_done >= m for m in schedule.milestones)
        self.method.train()
        with self.device.autocast():
            self.method.begin_epoch(batches, self.epochs_done, schedule.epochs)
        total = torch.zeros((), device=place)
        for index in batches.serve(schedule.batch_size, order):
            with self.device.autocast():
                objective, loss = self.method(batches, index)
            self.optimiser.zero_grad()
            self.scaler.scale(objective).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            total.add_(loss, alpha=len(index))
        self.epochs_done += 1
        return total / len(batches)

    def evaluate(self, train_loss: Tensor) -> dict[str, float]:
        self.method.eval()
        with self.device.autocast(), torch.no_grad():
            self.logits = {name: self.method.predict(part) for name, part in self.watched.items()}
            own = self.method.measure(self.logits, self.watched)
        metrics = {"train_loss": train_loss, **measure(self.logits, self.watched), **own}
        if not self.truth_known:
            metrics = {name: value for name, value in metrics.items() if name not in NEED_TRUTH}
        finite = train_loss.isfinite() & self.logits["train"].isfinite().all()
        *values, healthy = torch.stack([*metrics.values(), finite]).tolist()
        self.diverged = not healthy
        return {name: value if healthy else math.nan for name, value in zip(metrics, values, strict=True)}
