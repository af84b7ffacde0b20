"""A study's time and its workers' memory, against the number of points."""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from targets import finish, report

SCENARIO = """
time = "continuous"
schedulers = ["oldest_first", "c_mu"]
queues = [{ arrivals = 5, cost = 2, targets = { wait_p99 = 1 } }, { arrivals = 3 }]
simulate = { horizon = 2000 }
study.vary = { traffic = [1], "server.count" = { from = 9, to = 18 } }
"""


def study(folder, points):
    """The whole command's seconds on two workers, its CPU seconds, and a worker's most memory."""
    traffic = [1 - step / 1000 for step in range(points // 10)]
    flags = ["--vary", f"traffic={traffic}", "--jobs", "2", "--out", f"out{points}"]
    command = [sys.executable, "-m", "queuesim", "study", "s.toml", *flags]
    began, used, memory = time.perf_counter(), cpu(), 0
    process = psutil.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = max([memory, *(each.memory_info().rss for each in process.children())])
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"the study of {points} points failed")
    return time.perf_counter() - began, cpu() - used, memory


def cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "s.toml").write_text(SCENARIO)
    study(folder, 10)  # to compile
    few, many = study(folder, 50), study(folder, 500)
report("500 points on two workers, in seconds", many[0])
report("500 points ÷ 50: time", many[0] / few[0], most=11)
report("500 points ÷ 50: CPU time", many[1] / few[1], most=11)
report("500 points ÷ 50: a worker's memory", many[2] / few[2], most=1.1)
finish()
