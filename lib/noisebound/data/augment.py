"""Augmentation of a whole batch on its device, drawn separately for each image."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType

import torch
from torch import Tensor
from torch.nn import functional

from noisebound.data.randaugment import rand_augment


def crop(images: Tensor, padding: int, flip: bool) -> Tensor:
    """Shift each (C, H, W) image by up to `padding` pixels over black, and mirror half of them if `flip`."""
    n, _, height, width = images.shape
    on = images.device
    padded = functional.pad(images.permute(0, 2, 3, 1), (0, 0, *[padding] * 4))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).movedim(3, -1)  # a view: (n, top, left, H, W, C)
    top, left = (torch.randint(2 * padding + 1, (n,), device=on) for _ in range(2))
    shifted = windows[torch.arange(n, device=on), top, left]
    if flip:
        shifted = torch.where(torch.rand(n, 1, 1, 1, device=on) < 0.5, shifted.flip(2), shifted)
    return shifted.permute(0, 3, 1, 2)


def crop_flip(images: Tensor) -> Tensor:
    return crop(images, max(4, images.shape[2] // 8), flip=True)


def cutout(images: Tensor) -> Tensor:
    """Grey out a square of half the image's side, 16 pixels on CIFAR, centred anywhere in it."""

    def band(side: int) -> Tensor:
        start = torch.randint(side, (len(images), 1), device=images.device) - side // 4
        offset = torch.arange(side, device=images.device) - start
        return (offset >= 0) & (offset < side // 2)

    return images.masked_fill(band(images.shape[2])[:, None, :, None] & band(images.shape[3])[:, None, None], 128)


_BUILT_IN: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda images: images,
    "shift": partial(crop, padding=2, flip=False),
    "crop_flip": crop_flip,
    "strong": lambda images: cutout(crop_flip(rand_augment(images))),
}
AUGMENTATIONS = MappingProxyType(_BUILT_IN)  # read-only, as a stored run knows one by its name alone
