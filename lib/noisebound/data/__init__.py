"""Datasets, their splits, and batches on the device."""

from noisebound.data import human
from noisebound.data.augment import AUGMENTATIONS
from noisebound.data.backbones import features
from noisebound.data.dataset import Dataset, Split, split
from noisebound.data.sources import DATASETS, load

__all__ = ["AUGMENTATIONS", "DATASETS", "Dataset", "Split", "features", "human", "load", "split"]
