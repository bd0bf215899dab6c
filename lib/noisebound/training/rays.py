"""Scoring a network that the ray loss trains."""

from torch import Tensor, nn

from noisebound.data.batches import Batches
from noisebound.losses import Loss
from noisebound.losses.ray import RayLoss, RayReader
from noisebound.training.methods import Method, parts


class RayReading(Method):
    """Trains as usual. The loss fixes only the ray on which a forecast lies, so the class is read from that."""

    serves = ("reading by ray",)

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__(network, loss)
        self.reader = RayReader(parts(loss, RayLoss)[0].u)

    def predict(self, batches: Batches, network: nn.Module | None = None) -> Tensor:
        return self.reader(super().predict(batches, network))
