"""Time and memory against the size of the work, and the time to start."""

import os
import subprocess
import sys
import tempfile
import tracemalloc

from targets import finish, report, slower

import queuesim


def work(horizon=1e5, replications=20, queues=4):
    scenario = queuesim.Scenario(
        queues=[{"arrivals": 0.7 / queues}] * queues,
        schedulers=["lqf"],
        simulate={"horizon": horizon, "replications": replications},
    )
    return lambda: queuesim.run(scenario)


def peak(function):
    tracemalloc.start()
    function()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def python(*arguments):
    return lambda: subprocess.check_output([sys.executable, *arguments], text=True)


for key, size in {"horizon": 1e6, "replications": 200, "queues": 40}.items():
    report(f"10 times the {key}: time", slower(work(**{key: size}), work()), most=12)
report("10 times the horizon: memory", peak(work(1e7)) / peak(work(1e6)), most=1.25)

for command in ["--help"], ["check", "two_queues"]:
    ratio = slower(python("-m", "queuesim", *command), python("-c", "import pandas"), 7)
    report(f"{command[0]} ÷ importing pandas", ratio, most=1.5)
COUNT = """
import queuesim, numba.core.event
with numba.core.event.install_recorder("numba:compile") as seen:
    queuesim.run("setup_times")
print(len(seen.buffer) // 2)
"""
python("-c", COUNT)()
report("functions that a second run compiles", int(python("-c", COUNT)()), most=0)


def cpu_time(*arguments, repeats=5):
    """The least of a new process's CPU times, after one run to compile."""
    times = []
    for _ in range(1 + repeats):
        before = os.times()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        after = os.times()
        times.append(sum(after[2:4]) - sum(before[2:4]))
    return min(times[1:])


imports = cpu_time("-c", "import pandas, seaborn, numba")
SMALL = ["--set", "simulate.horizon=1e4", "--set", "learn.budget=1e5"]
with tempfile.TemporaryDirectory() as folder:
    seconds = cpu_time("-m", "queuesim", "run", "two_queues", *SMALL, "--out", folder)
report(
    "a small run, with its figures ÷ importing pandas, seaborn and numba", seconds / imports, most=2
)
finish()
