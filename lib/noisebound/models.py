"""Networks. Each is a function from an input shape and a number of classes to a module."""

import math
from collections.abc import Callable

from torch import Tensor, nn

from noisebound._checks import InputError, one_of

__all__ = ["MODELS", "make"]

Shape = tuple[int, ...]
Factory = Callable[[Shape, int], nn.Module]


def mlp(shape: Shape, num_classes: int) -> nn.Module:
    """Two hidden layers of 256 units."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, num_classes),
    )


def cnn(shape: Shape, num_classes: int) -> nn.Module:
    """Two 3×3 convolutions of 16 and 32 channels, each with max-pooling, then 128 hidden units."""
    channels, height, width = _image(shape, "cnn")
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(32 * (height // 4) * (width // 4), 128),
        nn.ReLU(inplace=True),
        nn.Linear(128, num_classes),
    )


class GlobalPool(nn.Module):
    """The mean over each image. Unlike `nn.AdaptiveAvgPool2d(1)`, it keeps the gradient channels-last."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.avg_pool2d(x, (x.shape[2], x.shape[3]))


def resnet18(shape: Shape, num_classes: int) -> nn.Module:
    """torchvision's ResNet-18 with a 3×3 stem and no max-pool, as suits small images."""
    from torchvision import models

    network = models.resnet18(num_classes=num_classes)
    network.conv1 = nn.Conv2d(_image(shape, "resnet18")[0], 64, 3, padding=1, bias=False)
    network.maxpool, network.avgpool = nn.Identity(), GlobalPool()
    return network


def _image(shape: Shape, name: str) -> Shape:
    if len(shape) != 3:
        raise InputError(f"{name} needs (C, H, W) images, not inputs of shape {shape}: use model='mlp'")
    return shape


MODELS: dict[str, Factory] = {"mlp": mlp, "cnn": cnn, "resnet18": resnet18}


def make(model: str | Factory, shape: Shape, num_classes: int) -> nn.Module:
    """A freshly initialised network, from its name or from your own function of `(shape, num_classes)`."""
    if isinstance(model, nn.Module):
        raise InputError("each run needs fresh weights: pass a function of (shape, num_classes), not a network")
    factory = model if callable(model) else MODELS[one_of(model, MODELS, "model")]
    return factory(tuple(shape), num_classes)
