"""The bench's plan: which methods are tried, on what, and with which seeds. It was fixed before any of its runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from noisebound.experiments import Run

Trial = Mapping[str, Any]  # some fields of a run


class Setting(NamedTuple):
    run: Run  # cross-entropy, with averaged weights
    seeds: Sequence[int]
    methods: Sequence[str]  # those of the book's that can be afforded here


def _options(**values: float) -> Trial:
    return {"loss_options": values}


TWO_RATES: list[Trial] = [{}, {"lr": 3e-3}]
# Two trials each: two values of a method's main parameter or, if it has none, two learning rates.
TRIALS: dict[str, list[Trial]] = {
    "ce": TWO_RATES,
    "gce": [_options(a=0.4), _options(a=0.7)],
    "elr": [{}, _options(lam=1, beta=0.9)],
    "ce+b": TWO_RATES,
    "sce+b": [{}, _options(A=92)],
    "fce": TWO_RATES,
    "js": [_options(pi=0.5), _options(pi=0.9)],
    "nce_agce": [{}, _options(alpha=0, beta=1, a=4, q=0.2)],
    "anl_ce": [{"l1": 5e-5}, {"l1": 1e-6, **_options(alpha=1, beta=1)}],
    "mixup": [_options(alpha=1), _options(alpha=8)],
    "sop": [{}, _options(lr_u=100, lr_v=1000)],
    "coteaching": [_options(ramp=10), _options(ramp=5)],
    "confidence_two": [_options(lam=1e-3), _options(lam=1e-4)],
}
METHODS = list(TRIALS)
ON_PHOTOS = METHODS[:3]  # a run there takes a quarter of an hour of one core

TUNING_SEED = 400  # each setting keeps the trial with the best noisy validation accuracy under NES. It is not reported
EIGHT_SEEDS = range(300, 308)  # no other experiment has used these
FIVE_SEEDS = range(300, 305)
FIXED_EPOCH = 5  # at which the second baseline stops, with no held-out labels


def synthetic(name: str, run: Run) -> dict[str, Setting]:
    runs = {
        f"{name}, clean": run,
        f"{name}, symmetric 40%": run.but(rate=0.4),
        f"{name}, asymmetric 40%": run.but(noise="asymmetric", rate=0.4),
        f"{name}, 20:1 tail, 20%": run.but(tail=20, rate=0.2),
    }
    return {heading: Setting(each, EIGHT_SEEDS, METHODS) for heading, each in runs.items()}


def settings(profile: str) -> dict[str, Setting]:
    """By heading. The recorded profiles name their precision, so that a new row is trained as its baseline was."""
    small = Run(epochs=25, average=True, precision="float32")
    if profile == "smoke":
        run = small.but(subset=400, epochs=FIXED_EPOCH, batch_size=100, rate=0.4)
        return {"mnist5k, symmetric 40%": Setting(run, EIGHT_SEEDS[:2], METHODS[:4])}
    if profile == "laptop":
        return synthetic("mnist5k", small.but(batch_size=100))
    if profile == "full":
        features = small.but(dataset="cifar10_features", noise="human_worst")
        photos = features.but(dataset="cifar10", model="cnn_bn", epochs=50)
        return synthetic("Fashion", small.but(dataset="fashion")) | {
            "CIFAR-10N, features": Setting(features, EIGHT_SEEDS, METHODS),
            "CIFAR-10N, photos": Setting(photos, FIVE_SEEDS, ON_PHOTOS),
        }
    resnet = Run("cifar10", model="resnet18", epochs=120, average=True)
    runs = {
        "CIFAR-10N": resnet.but(noise="human_worst"),
        "CIFAR-100N": resnet.but(dataset="cifar100", noise="human_fine"),
        "CIFAR-10, asymmetric 40%": resnet.but(noise="asymmetric", rate=0.4),
    }
    return {heading: Setting(run, FIVE_SEEDS, METHODS) for heading, run in runs.items()}
