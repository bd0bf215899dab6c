"""The time and memory of `noisebound.fit` on folders of CIFAR-10's photos with 20% of them misfiled.

Each size is fitted in a new process, so its time includes starting Python. Ratios are to the first size.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from noisebound import data, noise
from noisebound.data.backbones import DEFAULT

FIT = "import sys, noisebound; noisebound.fit(*sys.argv[1:3], backbone=sys.argv[3], side=int(sys.argv[4]))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[5000, 50_000])
    parser.add_argument("--backbone", default=DEFAULT)
    parser.add_argument("--side", default="128")
    arguments = parser.parse_args()
    cifar, times = data.load("cifar10"), []
    labels = noise.corrupt(cifar.labels, noise.transition("symmetric", 0.2, 10))
    for size in arguments.sizes:
        with TemporaryDirectory() as folder:
            photos = Path(folder, "photos")
            for row in range(size):
                path = photos / cifar.classes[labels[row]] / f"{row}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(cifar.inputs[row].transpose(1, 2, 0)).save(path)
            command = [sys.executable, "-c", FIT, photos, Path(folder, "out"), arguments.backbone, arguments.side]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
            times.append(time.perf_counter() - start)
        if status:
            sys.exit("fit failed")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        print(f"{size:>7,} photos{times[-1]:7.0f} s{times[-1] / times[0]:6.1f}×{peak:6.1f} GB", flush=True)


if __name__ == "__main__":
    main()
