"""Time noisebound's trainer beside a plain DataLoader loop: `python benchmarks/trainer.py`.

Both sides train the same network from the same weights on the same noisy labels, with Adam and
cross-entropy, on the same threads. Their epochs alternate, so a busy machine slows both alike. Speed is the
median over epochs after the first, and leaves out evaluation.
"""

import argparse
import copy
import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import loky
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

from noisebound import InputError, data, experiments, training
from noisebound.data.batches import Scale
from noisebound.experiments.planning import Planner

# Sizes for a CPU, where an epoch of ResNet-18 on all of mnist5k would take the plain loop a minute.
CPU_RUNS = {"mlp": {"epochs": 10}, "cnn": {"epochs": 10}, "resnet18": {"epochs": 6, "subset": 2143, "lr": 1e-4}}


class Pictures(Dataset):
    """What torchvision's datasets do: one PIL image at a time through a transform."""

    def __init__(self, split: data.Split, part: str) -> None:
        rows, scale = getattr(split, part), Scale.of(split)
        self.images = split.dataset.inputs[rows].transpose(0, 2, 3, 1).squeeze()
        self.labels = split.given[rows].tolist()
        mean, deviation = (-scale.offset / scale.factor / 255).ravel(), (1 / scale.factor / 255).ravel()
        steps = [transforms.ToTensor(), transforms.Normalize(mean.tolist(), deviation.tolist())]
        if part == "train" and split.dataset.photos:
            steps = [transforms.RandomCrop(self.images.shape[1:3], 4), transforms.RandomHorizontalFlip(), *steps]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, i: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[i])), self.labels[i]


class Plain:
    """The loop of PyTorch's tutorials, in float32."""

    def __init__(
        self, network: nn.Module, split: data.Split, run: experiments.Run, place: torch.device, workers: int
    ) -> None:
        self.network, self.place = network.to(place, memory_format=torch.contiguous_format), place
        options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": place.type == "cuda"}
        self.train_loader = DataLoader(Pictures(split, "train"), run.batch_size, shuffle=True, **options)
        self.test_loader = DataLoader(Pictures(split, "test"), run.batch_size)
        self.optimiser = torch.optim.Adam(network.parameters(), lr=run.lr)

    def train_epoch(self) -> Tensor:
        self.network.train()
        for images, labels in self.train_loader:
            loss = nn.functional.cross_entropy(self.network(images.to(self.place)), labels.to(self.place))
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
        return loss

    @torch.no_grad()
    def accuracy(self) -> float:
        self.network.eval()
        hits = [self.network(x.to(self.place)).argmax(1).cpu() == y for x, y in self.test_loader]
        return 100 * torch.cat(hits).float().mean().item()


def seconds(work: Callable[[], Tensor]) -> float:
    start = time.perf_counter()
    result = work()
    result[(0,) * result.ndim].item()  # waits for the device
    return time.perf_counter() - start


def matrix_peak(device: training.Device) -> float:
    """The best rate, in operations a second, of square matrix products at the trainer's precision.

    Each is also tried as a 1×1 convolution, which some processors run through a faster library.
    """
    rates = []
    for n in (512, 1024, 2048) if device.name == "cpu" else (4096, 8192):
        a = torch.randn(n, n, device=device.place).to(device.dtype)
        image, kernel = a.view(1, n, 1, n).permute(0, 3, 1, 2), a.view(n, n, 1, 1)
        for product in (partial(torch.mm, a, a), partial(nn.functional.conv2d, image, kernel)):
            rates += [2 * n**3 / seconds(product) for _ in range(8)]
    return max(rates)


def compare(run: experiments.Run, device_name: str) -> dict[str, object]:
    job = Planner(device_name).job(run)
    place, images = job.device.place, len(job.split.train)
    torch.set_num_threads(job.threads)
    ours = job.trainer()
    start = copy.deepcopy(ours.method.network)
    with FlopCounterMode(display=False) as counter:
        copy.deepcopy(start)(ours.batches.view(torch.arange(2, device=place)).float()).sum().backward()

    def plain_loop(workers: int) -> Plain:
        return Plain(copy.deepcopy(start), job.split, run, place, workers)

    def trial(workers: int) -> float:
        loop = plain_loop(workers)
        return min(seconds(loop.train_epoch) for _ in range(2))

    # On a CPU, loader processes would take cores that the trainer is not given.
    choices = [n for n in (0, 2, 4, 8, 16) if n <= loky.cpu_count()]
    plain = plain_loop(0 if place.type == "cpu" else min(choices, key=trial))
    plain_times, our_times = [], []
    for _ in range(run.epochs):
        plain_times.append(seconds(plain.train_epoch))
        with job.device.tuned(job.threads):
            our_times.append(seconds(ours.train_epoch))
    plain_time, our_time = statistics.median(plain_times[1:]), statistics.median(our_times[1:])
    accuracies = plain.accuracy(), ours.evaluate(torch.zeros((), device=place))["test_accuracy"]
    with job.device.tuned(job.threads):
        peak = matrix_peak(job.device)
    mean = statistics.mean(accuracies)
    margin = 1.96 * math.sqrt(2 * mean * (100 - mean) / len(job.split.test))
    return {
        "network": run.model,
        "threads": job.threads,
        "plain images/s": round(images / plain_time),
        "our images/s": round(images / our_time),
        "ratio": round(plain_time / our_time, 2),
        "peak GFLOP/s": round(peak / 1e9),
        "share of peak": f"{counter.get_total_flops() / 2 * images / our_time / peak:.0%}",
        "plain %": round(accuracies[0], 1),
        "our %": round(accuracies[1], 1),
        "margin": round(margin, 1),
        "agree": abs(accuracies[0] - accuracies[1]) <= margin,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(CPU_RUNS), choices=list(CPU_RUNS))
    parser.add_argument("--dataset", default="mnist5k")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--epochs", type=int, help="at least 2")
    arguments = parser.parse_args()
    if arguments.epochs is not None and arguments.epochs < 2:
        parser.error("the first epoch is not timed, so --epochs must be at least 2")
    device = training.choose_device(arguments.device, arguments.precision)
    print(f"{device.hardware}, {device.precision}, torch {torch.__version__}; {arguments.dataset}, 20% noise")
    rows = []
    for model in arguments.models:
        run = experiments.Run(dataset=arguments.dataset, model=model, rate=0.2, precision=device.precision, epochs=10)
        run = run.but(**CPU_RUNS[model]) if device.name == "cpu" else run
        rows.append(compare(run.but(epochs=arguments.epochs or run.epochs), device.name))
    print(pd.DataFrame(rows).to_string(index=False))
    print("Accuracies agree when they differ by less than the margin, the 95% sampling error of the test set.")
    return 0 if all(row["agree"] for row in rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
