"""How far recorded runs move when trained again in another way: `python benchmarks/tolerance.py --precision bfloat16`.

`noisebound verify` takes its tolerance from this. For another processor's kernels, run it under
`ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2`.
"""

import argparse
from fnmatch import fnmatch
from itertools import islice
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from noisebound.cli.verify import checkable
from noisebound.experiments import agreement, records
from noisebound.experiments.execute import Runner
from noisebound.experiments.jobs import Job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", default="*", help="a pattern for their names")
    parser.add_argument("--sample", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10, help="draw no run that took longer")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    paths = [path for path in records.files() if fnmatch(path.stem, arguments.recordings)]
    drawn = list(islice(checkable(paths, arguments.seed, arguments.seconds), arguments.sample))
    with TemporaryDirectory() as empty, patch.object(Job, "threads", arguments.threads):
        again = Runner("cpu", store=empty, workers=1).answers(
            [r.but(precision=arguments.precision) for _, r, _ in drawn]
        )
    rows = [
        {"recording": name, "loss": old["run"]["loss"], "recorded in": old["provenance"]["precision"]}
        | agreement.gaps(old, new)._asdict()
        | {"share of tolerance": max(np.divide(agreement.gaps(old, new), agreement.tolerance(new)))}
        | {"faults": ", ".join(agreement.faults(old, new))}
        for (name, _, old), new in zip(drawn, again, strict=True)
    ]
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False))
    print(table.select_dtypes("number").agg(["median", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
