"""Methods by name, and by what a loss needs."""

from noisebound.losses import Loss
from noisebound.training import averaging, confidence, coteaching, mixup, pruning, rays, sop, views
from noisebound.training.methods import Method, needs

METHODS: dict[str, type[Method]] = {
    "mixup": mixup.Mixing,
    "truncated": pruning.Pruning,
    "gjs": views.Views,
    "coteaching": coteaching.CoTeaching,
    "sop": sop.SOP,
    "confidence": confidence.Confidence,
    "confidence_two": confidence.TwoModels,
    "confidence_single": confidence.SingleModel,
    "averaged": averaging.Averaging,
}


def method_for(loss: Loss) -> type[Method]:
    """The method that trains a loss when none is named."""
    for kind in (mixup.Mixing, pruning.Pruning, views.Views, rays.RayReading):
        if set(kind.serves) & set(needs(loss)):
            return kind
    return Method
