"""Loading a trace costs time and memory in proportion to its size, and not to its span."""

import math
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
from targets import finish, report

import queuesim
from queuesim.errors import InputError
from queuesim.setup import prepare_queues

SMALL, LARGE, STEP = 10**6, 10**7, 10**5


def write(path: Path, rows: int) -> None:
    random, now = np.random.default_rng(1), np.datetime64("2024-03-04", "us")
    with path.open("w") as file:
        file.write("time,input,output\n")
        for _ in range(rows // STEP):
            times = now + random.exponential(140_000, STEP).cumsum().astype("m8[us]")
            tokens = random.integers(1, 4000, (2, STEP)).tolist()
            cells = zip(np.datetime_as_string(times).tolist(), *tokens, strict=True)
            file.writelines(f"{stamp},{first},{second}\n" for stamp, first, second in cells)
            now = times[-1]


def load(path: Path) -> int | str:
    arrivals = {"kind": "trace", "file": path, "time": "time"}
    queue = {"arrivals": arrivals | {"size": {"input": "0.2ms", "output": "1ms"}}}
    keys = {"time": "continuous", "server": {"count": 20}, "schedulers": ["oldest_first"]}
    try:
        setup = prepare_queues(queuesim.Scenario(queues=[queue], **keys))
    except InputError as error:
        return str(error)
    return len(setup.system.sources[0].job_sizes())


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
        frame = pd.read_csv(path, engine="pyarrow")  # which gives the stamps their type
        frame.to_parquet(path.with_suffix(".parquet"))
        del frame
        parquet = measure(load, path.with_suffix(".parquet"))
        write(path, SMALL)
        small = measure(load, path)
        with path.open("a") as file:
            file.write("1970-01-01T00:00:00,512,512\n")
        stray = measure(load, path)
    assert (small[2], large[2], pandas[2], parquet[2]) == (SMALL, LARGE, LARGE, LARGE)
    assert f"line {SMALL + 2}:" in str(stray[2])
    print(f"{LARGE:,} dated and sized rows: {large[0]:.1f} s, {large[1] / LARGE:.0f} bytes a row")
    for label, top, bottom, most in (
        ("10 million rows / 1 million", large, small, 12),
        ("10 million rows / pandas.read_csv", large, pandas, math.inf),
        ("1 million with a stray stamp / without", stray, small, math.inf),
    ):
        report(f"{label}, time", top[0] / bottom[0], most=most)
        report(f"{label}, memory", top[1] / bottom[1], most=most)
    report("10 million rows, Parquet / CSV, time", parquet[0] / large[0], most=1 / 3)
    print(f"refused: {stray[2]}")


if __name__ == "__main__":
    main()
    finish()
