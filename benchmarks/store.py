"""Time reading 10,000 runs of 40 epochs beside parsing their JSON alone: `python benchmarks/store.py`."""

import json
import time
from tempfile import TemporaryDirectory

from noisebound import experiments
from noisebound.experiments.execute import plan
from noisebound.experiments.store import Store


def main() -> None:
    runs = experiments.grid(loss=["ce", "ce+b", "gce+b", "fce"], rate=[i / 50 for i in range(25)], seed=range(100))
    with TemporaryDirectory() as folder:
        store = Store(folder)
        record = store.read(experiments.run(runs[0], "cpu", store=folder)["run"][0])
        for job in plan(runs, "cpu", "local"):  # one real record stands in for all
            store.write(record | {"key": job.key, "run": job.labels})
        ways = {
            "json.loads alone": lambda: [json.loads(path.read_bytes()) for path in store.root.glob("*.json")],
            "experiments.stored()": lambda: experiments.stored(folder),
            "experiments.run(grid)": lambda: experiments.run(runs, "cpu", store=folder),
        }
        times = []
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            times.append(time.perf_counter() - start)
            print(f"{name:<24}{times[-1]:6.1f} s{times[-1] / times[0]:8.1f}×")


if __name__ == "__main__":
    main()
