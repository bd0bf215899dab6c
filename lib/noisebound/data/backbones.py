"""Frozen networks that turn images into features."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from tqdm import tqdm

from noisebound._checks import InputError, need, one_of, whole
from noisebound._files import folder, write_whole
from noisebound.data.dataset import Dataset
from noisebound.data.images import square

DEFAULT = "resnet18.a1_in1k"
PIXELS = {"pixels": "RGB", "grey_pixels": "L"}  # no network: the image itself, in this mode of Pillow's
BATCH = 16
View = Callable[[Any, int], Image.Image | str]  # an item as a square of this side, or why it cannot be read


class Backbone(nn.Module):
    """A timm network without its classifier, or the pixels themselves. It sees RGB squares of `side` pixels.

    `weights` is a .safetensors file, or a `Backbone`'s own `state_dict`. Without it, timm downloads them.
    """

    def __init__(
        self, name: str = DEFAULT, side: int | None = None, weights: str | Path | Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.name, self.side = name, (32 if name in PIXELS else 128) if side is None else whole(side, "side")
        if self.side > 1024:
            raise InputError(f"side is at most 1024 pixels, not {side}: 128 or 224 is usual")
        if name not in PIXELS:
            self.network = _network(name, self.side, weights)
            for statistic in ("mean", "std"):
                self.register_buffer(statistic, 255 * torch.tensor(self.network.pretrained_cfg[statistic]))
        if isinstance(weights, Mapping):
            self.load_state_dict(weights)
        self.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def forward(self, squares: list[Image.Image]) -> np.ndarray:
        """(N, d) float32 features."""
        images = np.stack([np.asarray(image.convert(PIXELS.get(self.name, "RGB"))) for image in squares])
        if self.name in PIXELS:
            return images.reshape(len(images), -1).astype(np.float32)
        mean, std = self.get_buffer("mean"), self.get_buffer("std")
        pixels = torch.from_numpy(images).to(mean.device)
        return self.network(((pixels - mean) / std).permute(0, 3, 1, 2)).float().cpu().numpy()

    def extract(self, items: Sequence[Any] | np.ndarray, view: View) -> tuple[np.ndarray, dict[int, str]]:
        """A row of features an item, and the fault of each that `view` could not read. Only a batch is in memory."""
        found = np.empty((len(items), self([blank := Image.new("RGB", (self.side,) * 2)]).shape[1]), np.float32)
        faults: dict[int, str] = {}
        with ThreadPoolExecutor(4) as pool:
            for start in tqdm(range(0, len(items), BATCH), "features", unit_scale=BATCH, delay=2, mininterval=2):
                views = list(pool.map(view, items[start : start + BATCH], repeat(self.side)))
                faults |= {start + k: seen for k, seen in enumerate(views) if isinstance(seen, str)}
                found[start : start + BATCH] = self([blank if isinstance(v, str) else v for v in views])
        return found, faults


def _network(name: str, side: int, weights: Any) -> Any:
    need("timm")
    import timm

    if not timm.is_model(name):
        known = ", ".join([DEFAULT, *PIXELS])
        raise InputError(f"unknown backbone {name!r}: use {known} or a name from timm.list_pretrained()")
    if "." in name:
        one_of(name, timm.list_pretrained(name.partition(".")[0] + ".*"), "backbone")
    options: dict[str, Any] = {"pretrained": not isinstance(weights, Mapping), "num_classes": 0}
    if isinstance(weights, str | Path):
        if not (file := Path(weights).expanduser()).is_file() or file.suffix != ".safetensors":
            raise InputError(f"weights must be an existing .safetensors file (others are pickles), not {weights}")
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = side
    try:
        with torch.random.fork_rng([]):
            return timm.create_model(name, **options)
    except Exception as error:  # timm, the hub's client and safetensors share no base class
        cause = " ".join(str(error).split())[:200]
        fix = "name the backbone that they belong to" if weights else "fetch its model.safetensors, and pass weights="
        raise InputError(f"cannot load the weights of {name} ({cause}): {fix}") from None


def cached_at(dataset: Dataset, backbone: str = DEFAULT, side: int = 128) -> Path:
    key = hashlib.sha256(f"{dataset.digest()} {backbone} {side}".encode()).hexdigest()[:16]
    return folder("cache") / f"features-{key}.npy"


def features(dataset: Dataset, backbone: str = DEFAULT, side: int = 128, device: str = "cpu") -> Dataset:
    """The dataset with each image replaced by a frozen timm network's features, kept in `$NOISEBOUND_CACHE`."""
    if dataset.inputs.ndim != 4 or dataset.inputs.dtype != np.uint8 or dataset.inputs.shape[1] not in (1, 3):
        raise InputError(f"features are taken from grey or RGB images of uint8, which {dataset.name} does not hold")
    if not (path := cached_at(dataset, backbone, side)).exists():
        images = dataset.inputs[:, 0] if dataset.inputs.shape[1] == 1 else dataset.inputs.transpose(0, 2, 3, 1)
        found, _ = Backbone(backbone, side).to(device).extract(images, lambda x, side: square(Image.fromarray(x), side))
        np.save(buffer := io.BytesIO(), found)
        write_whole(path, buffer.getvalue())
    name = f"{dataset.name}_features"
    return Dataset(name, np.load(path), dataset.labels, dataset.classes, dataset.num_test, noisy=dataset.noisy)
