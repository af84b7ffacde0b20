"""The whole command on the 19 × 19 grid with learning, against workers and points.

python benchmarks/sweep.py            # this checkout alone
python benchmarks/sweep.py CHECKOUT   # CPU time against another, such as the previous release
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from targets import finish, report

import queuesim


def sweep(jobs, *changes):
    """Seconds, the largest worker's memory, and the result."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--jobs", str(jobs), "--out", folder, *(f"--set={change}" for change in changes)]
        command = [sys.executable, "-m", "queuesim", "sweep", "grid", *flags]
        began, memory = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = max([memory, *(each.memory_info().rss for each in process.children())])
            time.sleep(0.2)
        return time.perf_counter() - began, memory, queuesim.load_results(folder)


def cpu_time(checkout, *arguments):
    """Of the whole command, on one worker, so that it is all in one process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "queuesim", "sweep", *arguments, "--jobs=1"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        where = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout)}}
        subprocess.run([*command, "--out", folder], check=True, capture_output=True, **where)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if sys.argv[1:]:
    checkouts = Path(sys.argv[1]).resolve(), Path(__file__).resolve().parents[1]
    for name, least in {"figure1b": 2.5, "grid": 2}.items():
        for checkout in checkouts:
            cpu_time(checkout, name, "--set=sweep={points=[[0.3, 0.3]]}")  # to compile
        theirs, ours = (cpu_time(checkout, name) for checkout in checkouts)
        report(f"{name}: {theirs:.0f} s ÷ our {ours:.0f} s", theirs / ours, least=least)
    finish()

sweep(1, "sweep.rates=[0.3]")  # to compile
two, memory, result = sweep(2)
report("361 points on two workers, in seconds", two, most=60)
report(
    "points where learning is stable", result.document["policies"]["learned"]["stable"], 171, 171
)
report("two workers' speed ÷ one's", sweep(1)[0] / two, least=1.6)
few, less, _ = sweep(2, "sweep.rates={from=0.05, to=0.95, step=0.18}")
report("361 points ÷ 36: time", two / few, most=11)
report("361 points ÷ 36: a worker's memory", memory / less, most=1.1)
finish()
