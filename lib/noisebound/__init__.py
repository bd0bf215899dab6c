"""Losses, noise models and fast trainers for learning from wrong labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from noisebound._checks import InputError

if TYPE_CHECKING:
    from noisebound import data, experiments, losses, models, noise, report, theory, training

__version__ = "0.1.0"
__all__ = ["InputError", "data", "experiments", "losses", "models", "noise", "report", "theory", "training"]


def __getattr__(name: str) -> Any:
    """Import a layer on first use, so that `noisebound --help` does not wait for torch."""
    if name in __all__:
        return import_module(f"noisebound.{name}")
    raise AttributeError(f"module 'noisebound' has no attribute {name!r}")
