"""Time the theory's answers at 1,000 classes beside one eigendecomposition: `python benchmarks/theory.py`."""

import timeit

import numpy as np

from noisebound import losses, noise, theory


def main() -> None:
    T, loss = 0.6 * noise.transition("circular", 0.4, 1000) + 0.4 / 1000, losses.make("mae")
    symmetric = noise.transition("symmetric", 0.4, 1000)
    ways = {
        "numpy.linalg.eigvals": lambda: np.linalg.eigvals(T),
        "preserving_ratio": lambda: theory.preserving_ratio(T),
        "tolerance": lambda: theory.tolerance(loss, symmetric),
    }
    times = []
    for name, way in ways.items():
        times.append(timeit.timeit(way, number=1))
        print(f"{name:<24}{times[-1]:6.2f} s{times[-1] / times[0]:8.2f}×")


if __name__ == "__main__":
    main()
