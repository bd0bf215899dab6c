"""A method turns a batch into a number to minimise. It is the loop's one plug-in."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from noisebound.data.batches import Batches
from noisebound.losses import Bounded, Loss
from noisebound.losses.batch import MixUp, Truncated


def _call(network: nn.Module, inputs: Tensor) -> Tensor:
    return network(inputs)


class Method(nn.Module):
    """One network and one loss. `network` is what gets evaluated; every parameter here gets optimised."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss
        self.call: Callable[[nn.Module, Tensor], Tensor] = _call
        self._mixers = [part for part in loss.modules() if isinstance(part, MixUp)]
        self._pruners = [part for part in loss.modules() if isinstance(part, Truncated)]

    @property
    def judge(self) -> nn.Module:
        """The network whose forecasts `loss` scores."""
        return self.network

    def begin_epoch(self, batches: Batches, epochs_done: int, epochs: int) -> None:
        """The truncated loss reweighs its samples here, by the current model."""
        for loss in self._pruners:
            if loss.prunes_after(epochs_done, epochs):
                everything = torch.arange(len(batches), device=batches.given.device)
                loss.prune(self.predict(batches, self.judge), batches.given, everything)

    def forward(self, batches: Batches, index: Tensor) -> tuple[Tensor, Tensor]:
        """The objective, and the training loss to record: the same number without any bound."""
        views, target = [batches.view(index) for _ in range(self.loss.views)], batches.given[index]
        inputs = views[0] if len(views) == 1 else torch.cat(views)
        for loss in self._mixers:
            inputs, target = loss.mix(inputs, target)
        logits = self.logits(self.network, inputs)
        objective = self.loss(logits if len(views) == 1 else logits.chunk(len(views)), target, index)
        return objective, self.loss.risk if isinstance(self.loss, Bounded) else objective.detach()

    def logits(self, network: nn.Module, inputs: Tensor) -> Tensor:
        """A training pass. Whatever is computed from its result is float32 or wider."""
        logits = self.call(network, inputs)
        return logits.to(torch.promote_types(logits.dtype, torch.float32))

    def compile_passes(self, backend: Any = "inductor") -> None:
        """Compile the training passes. Weights are inputs to the code, so later runs of one shape reuse it."""
        torch.compiler.config.recompile_limit = 64  # a sweep meets several class counts and batch sizes
        self.call = torch.compile(_call, backend=backend, dynamic=False)

    def measure(self, logits: dict[str, Tensor], parts: dict[str, Batches]) -> dict[str, Tensor]:
        """Metrics of this method's own, to record after each epoch."""
        return {}

    @torch.no_grad()
    def predict(self, batches: Batches, network: nn.Module | None = None) -> Tensor:
        """Float32 logits for every row, without augmentation."""
        network = self.network if network is None else network
        was_training = network.training
        network.eval()
        logits = torch.cat([network(batches.view(index, augmented=False)) for index in batches.serve(500)])
        network.train(was_training)
        return logits.float()
