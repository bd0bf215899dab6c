"""Rows of a dataset, kept on the device and served as standardised batches."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from noisebound.data.augment import AUGMENTATIONS
from noisebound.data.dataset import Split


class Scale(NamedTuple):
    """Standardisation as x·factor + offset, for each channel or feature."""

    factor: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, split: Split) -> Self:
        """Measured on up to 2,000 of the training rows, which are in random order."""
        sample = split.dataset.inputs[split.train[:2000]].astype(np.float32)
        axes = (0, *range(2, sample.ndim))
        mean, deviation = sample.mean(axes, keepdims=True), sample.std(axes, keepdims=True)
        deviation[deviation == 0] = 1
        return cls(1 / deviation, -mean / deviation)


class Batches:
    """Images stay channels-last, and as bytes until they have been augmented."""

    def __init__(
        self,
        split: Split,
        rows: np.ndarray,
        scale: Scale,
        device: torch.device,
        dtype: torch.dtype,
        augment: str = "none",
    ) -> None:
        self.given = torch.from_numpy(split.given[rows]).to(device)
        self.clean = torch.from_numpy(split.dataset.labels[rows]).to(device)
        self.factor, self.offset = (torch.tensor(part, device=device) for part in scale)
        self.dtype, self.augment = dtype, None if augment == "none" else AUGMENTATIONS[augment]
        inputs = torch.from_numpy(split.dataset.inputs[rows]).to(device)
        self.inputs = (inputs if self.augment else self._standardise(inputs)).movedim(1, -1).contiguous()

    def __len__(self) -> int:
        return len(self.given)

    def _standardise(self, inputs: Tensor) -> Tensor:
        return (inputs * self.factor).add_(self.offset).to(self.dtype)

    def view(self, index: Tensor, augmented: bool = True) -> Tensor:
        """These rows, ready for the network. Each call draws its augmentation afresh."""
        inputs = self.inputs.index_select(0, index).movedim(-1, 1)
        if self.augment is None:
            return inputs
        return self._standardise(self.augment(inputs) if augmented else inputs)

    def in_order(self, size: int) -> tuple[Tensor, ...]:
        return torch.arange(len(self), device=self.given.device).split(size)
