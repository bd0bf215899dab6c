"""Time `noisebound book` in a copy of the book, with an empty store and no datasets: `python benchmarks/book.py`."""

import os
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil


def memory(process: psutil.Process) -> int:
    """Of a process and all its descendants. What they share is counted for each, so this errs on the high side."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
    return total


def main() -> int:
    with TemporaryDirectory() as folder:
        empty = {f"NOISEBOUND_{name}": f"{folder}/{name}" for name in ("DATA", "STORE", "CACHE")}
        command = [sys.executable, "-m", "noisebound", "book", "--folder", f"{folder}/book"]
        start, peak, process = time.perf_counter(), 0, psutil.Popen(command, env=os.environ | empty)
        while process.poll() is None:
            peak = max(peak, memory(process))
            time.sleep(0.5)
        print(f"{time.perf_counter() - start:.0f} s on {os.cpu_count()} cores; at most {peak / 1e9:.1f} GB")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
