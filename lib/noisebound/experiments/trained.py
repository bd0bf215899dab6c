"""A run's trained network, ready for raw inputs."""

from pathlib import Path

import torch
from torch import Tensor, nn

from noisebound import models
from noisebound._checks import InputError, one_of
from noisebound.experiments.execute import Runner
from noisebound.experiments.jobs import tensors
from noisebound.experiments.jobs.description import Run
from noisebound.losses.ray import RayReader


class Trained(nn.Module):
    """Standardises a batch as training did, and returns the network's logits."""

    factor: Tensor
    offset: Tensor

    def __init__(self, network: nn.Module, factor: Tensor, offset: Tensor, shape: list[int]) -> None:
        super().__init__()
        self.network = network
        self.shape = tuple(shape)
        self.register_buffer("factor", factor)
        self.register_buffer("offset", offset)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = torch.as_tensor(inputs, device=self.factor.device)
        if tuple(inputs.shape[1:]) != self.shape:
            wanted = ", ".join(map(str, self.shape))
            raise InputError(f"this network takes a batch of shape (N, {wanted}), not {tuple(inputs.shape)}")
        return self.network(inputs.to(self.factor.dtype) * self.factor + self.offset)


def model(run: Run, policy: str = "last", device: str = "auto", *, store: str | Path | None = None) -> nn.Module:
    """The network at the "last" epoch, or where "nes" stops with a patience of 10: on the CPU, in `eval()`.

    It takes inputs as the dataset holds them. Unless the store has this run with its weights kept, it is trained.
    """
    if one_of(policy, ("last", "nes"), "policy") == "nes" and not run.validation:
        raise InputError("noisy early stopping needs a validation split: give the run validation=0.15")
    runner = Runner(device, store=store)
    wanted = [run.but(keep=(*run.keep, *more)) for more in (["weights"], ["weights", "train_logits"])]
    record = next(filter(None, map(runner.find, wanted)), None) or runner.answers(wanted[:1])[0]
    found = tensors.load(runner.store.tensors(record["key"]))
    weights = found["weights"][policy]
    if weights is None:
        raise InputError(f"this run diverged, so it has no weights for policy={policy!r}: lower lr")
    with torch.random.fork_rng([]):
        network = models.make(run.model, found["shape"], found["classes"])
    network.load_state_dict(weights)
    if "redraw" in found:
        network = nn.Sequential(network, RayReader(found["redraw"]))
    factor, offset = found["scale"]
    return Trained(network, factor, offset, found["shape"]).eval()
