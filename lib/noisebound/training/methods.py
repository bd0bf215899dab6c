"""A method turns a batch into a number to minimise. It is the loop's one plug-in."""

import torch
from torch import Tensor, nn

from noisebound.data.batches import Batches
from noisebound.losses import Bounded, Loss
from noisebound.losses.batch import MixUp, Truncated


class Method(nn.Module):
    """One network and one loss. `network` is what gets evaluated; every parameter here gets optimised."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss
        self._mixers = [part for part in loss.modules() if isinstance(part, MixUp)]
        self._pruners = [part for part in loss.modules() if isinstance(part, Truncated)]

    def begin_epoch(self, batches: Batches, epochs_done: int, epochs: int) -> None:
        """The truncated loss reweighs its samples here, by the current model."""
        for loss in self._pruners:
            if loss.prunes_after(epochs_done, epochs):
                loss.prune(self.predict(batches), batches.given, torch.cat(batches.in_order(len(batches))))

    def forward(self, batches: Batches, index: Tensor) -> tuple[Tensor, Tensor]:
        """The objective, and the training loss to record: the same number without any bound."""
        inputs, target = batches.view(index), batches.given[index]
        for loss in self._mixers:
            inputs, target = loss.mix(inputs, target)
        objective = self.loss(self.network(inputs), target, index)
        return objective, self.loss.risk if isinstance(self.loss, Bounded) else objective.detach()

    @torch.no_grad()
    def predict(self, batches: Batches, network: nn.Module | None = None) -> Tensor:
        """Float32 logits for every row, without augmentation."""
        network = self.network if network is None else network
        was_training = network.training
        network.eval()
        logits = torch.cat([network(batches.view(index, augmented=False)) for index in batches.in_order(500)])
        network.train(was_training)
        return logits.float()
