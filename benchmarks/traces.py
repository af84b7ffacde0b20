"""Loading a trace costs time and memory in proportion to its size, and not to its span."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Trace
from queuesim.traces.reading import read_traces

SMALL, LARGE, STEP = 10**6, 10**7, 10**5


def write(path: Path, rows: int) -> None:
    random, now = np.random.default_rng(1), np.datetime64("2024-03-04", "us")
    with path.open("w") as file:
        file.write("time,size\n")
        for _ in range(rows // STEP):
            times = now + random.exponential(140_000, STEP).cumsum().astype("m8[us]")
            file.writelines(f"{stamp},512\n" for stamp in np.datetime_as_string(times).tolist())
            now = times[-1]


def load(path: Path) -> int | str:
    try:
        found, *_ = read_traces({"q": Trace(file=path.name, time="time")}, path.parent, 0.1, False)
    except InputError as error:
        return str(error)
    return int(found["q"].batches.sum())


def bare(path: Path) -> int:
    return len(pd.read_csv(path))


def _measure(job: Callable[[Path], int | str], path: Path) -> tuple[float, int, int | str]:
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result = job(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.process_time() - start, peak * (1 if sys.platform == "darwin" else 1024), result


def measure(job: Callable[[Path], int | str], path: Path) -> tuple[float, int, int | str]:
    """CPU seconds, added peak bytes and the result, in a fresh process: a peak never falls."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_measure, job, path).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        write(path, LARGE)
        large, pandas = measure(load, path), measure(bare, path)
        write(path, SMALL)
        small = measure(load, path)
        with path.open("a") as file:
            file.write("1970-01-01T00:00:00,512\n")
        stray = measure(load, path)
    assert (small[2], large[2], pandas[2]) == (SMALL, LARGE, LARGE)
    assert f"line {SMALL + 2}:" in str(stray[2])
    print(f"{LARGE:,} dated rows: {large[0]:.1f} s, {large[1] / LARGE:.0f} bytes a row")
    for label, top, bottom in (
        ("10 million rows / 1 million", large, small),
        ("10 million rows / pandas.read_csv", large, pandas),
        ("1 million with a stray stamp / without", stray, small),
    ):
        print(f"{label:40} time {top[0] / bottom[0]:5.2f}  memory {top[1] / bottom[1]:5.2f}")
    print(f"refused: {stray[2]}")


if __name__ == "__main__":
    main()
