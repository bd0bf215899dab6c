"""What a run minimises: its method, and its loss with whatever that is told about the noise."""

import copy
import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from noisebound import losses, noise
from noisebound._checks import InputError, one_of
from noisebound.data import Split
from noisebound.experiments.description import Run, matrix_of
from noisebound.training.confidence import METHODS
from noisebound.training.methods import Method


def build(run: Run, split: Split, rate: float) -> tuple[Callable[..., Method], losses.Loss, float | None]:
    """The method's factory, the loss, and the noise rate that the loss was told."""
    name, options = run.loss, dict(run.loss_options)
    method: Callable[..., Method] = Method
    if isinstance(name, str):
        one_of(name, [*METHODS, *(known + suffix for suffix in ("", "+b") for known in losses.names())], "loss")
    if isinstance(name, str) and name in METHODS:  # options that the method does not take go to its base loss
        own = inspect.signature(METHODS[name]).parameters.keys() & options.keys()
        method = partial(METHODS[name], **{option: options.pop(option) for option in own})
        name = options.pop("base", "gce")
        options = {"a": 0.7, **options} if name == "gce" else options
    if isinstance(name, losses.Loss):
        if options or name.reduction == "none":
            raise InputError("a built loss takes no loss_options and must reduce: pass its class or name instead")
        loss, told_rate = name, None
    else:
        if run.noise == "classifier" and ("bound" in options or str(name).endswith("+b")):
            options = {"bound_classes": 2, **options}  # §5.5.2: a label is the truth or the prediction
        options = _told(run, split, rate) | options
        one_of(options.get("reduction", "mean"), ("mean", "sum"), "reduction for training")
        loss, told_rate = losses.make(name, len(split.dataset.classes), **options), options["noise_rate"]
    if method is not Method:
        method(torch.nn.Identity(), copy.deepcopy(loss))  # refuses bad options now, not in a worker
    return method, loss, told_rate


def _told(run: Run, split: Split, rate: float) -> dict[str, Any]:
    """The true noise unless the run assumes another. With no T, `losses.make` takes a symmetric one."""
    c, model = len(split.dataset.classes), run.noise if run.assumed_noise is None else run.assumed_noise
    if split.dataset.noisy and run.assumed_rate is None and not isinstance(model, tuple):
        return {"noise_rate": None, "num_samples": len(split.train)}
    if run.assumed_rate is None:
        T = matrix_of(model, rate if model == "symmetric" else run.rate, c)
    elif isinstance(model, tuple):
        raise InputError("a matrix has no rate to assume: pass assumed_noise='symmetric' with assumed_rate")
    else:
        T = matrix_of(model, run.assumed_rate, c)
        rate = run.assumed_rate if T is None else round(float(1 - T.diagonal()[split.dataset.labels].mean()), 9)
    if split.dataset.noisy and run.assumed_rate is None:
        rate = noise.mean_rate(model)
    return {"noise_rate": rate, "transition": T, "num_samples": len(split.train)}


def behaviour(loss: losses.Loss, c: int, n: int) -> str:
    """The loss on a fixed batch. A broken loss fails here, and an edit to a built-in one changes the key."""
    logits = (3 * torch.arange(8.0 * c).sin()).reshape(8, c).requires_grad_()
    with torch.enable_grad(), warnings.catch_warnings(action="ignore"):  # the trainer mixes, and gives two views
        value = copy.deepcopy(loss).cpu().train()(logits, torch.arange(8) % c, torch.arange(8) % n)
        gradient = torch.autograd.grad(value, logits)[0]
    return f"{value.item():.4g} {gradient.norm().item():.4g}"
