import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from queuesim import terminal

STUCK = """
import sys, numba, queuesim

@queuesim.scheduler
def stuck(state):
    print("inside")
    while state.lengths[0] >= 0:
        state.memory[0] += 1
    return 0
"""


TUNING = "--set schedulers=[{kind='stuck',params=[1]}] --set learn.tune=stuck --jobs 2"
PLACES = {
    "simpy": "run two_queues --engine simpy",
    "one server": "run two_queues --engine compiled",
    "servers in slots": "run two_queues --engine compiled --set server.count=2",
    "a network": "run criss_cross --engine compiled",
    "the threads that tune": f"run criss_cross --engine compiled {TUNING}",
    "building a network's chain": "solve criss_cross",
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.slow
def test_ctrl_c_ends_a_scheduler_that_never_returns(tmp_path, place):
    verb, name, *more = PLACES[place].split()
    # The solver refuses a scheduler that has a memory.
    stuck = STUCK.replace("state.memory[0] += 1", "pass") if verb == "solve" else STUCK
    (tmp_path / "mine.py").write_text(stuck)
    flags = ["--plugin", "mine.py", "--set", "schedulers=['stuck']", *more, "--json"]
    command = [sys.executable, "-u", "-m", "queuesim", verb, name, *flags]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        assert any("inside" in line for line in process.stderr)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert process.stderr.read().replace("inside", "").strip() == "interrupted"
    finally:
        process.kill()


@pytest.mark.parametrize(("encoding", "sign"), [("cp1252", "±"), ("ascii", "+/-")])
def test_a_narrow_encoding_loses_no_result(command, monkeypatch, encoding, sign):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), encoding))
    names = "name=λ", "queues.q1.name=λ", "schedulers=[{kind='lqf', name='λ'}]", "learn=none"
    flags = [word for change in (*names, "simulate.horizon=50") for word in ("--set", change)]
    assert command("check", "two_queues", *flags).status == 0
    terminal.table("λ", ["λ"], [["1 ± 2"]])
    print("λ", flush=True)  # as a plug-in might
    printed = out.buffer.getvalue().decode(encoding)
    assert printed.count("\\u03bb") >= 4
    assert f"1 {sign} 2" in printed


WARNS = """
import warnings, numpy
numpy.mean([])
warnings.warn("the user's own")
"""


@pytest.mark.filterwarnings("always")
def test_only_a_librarys_warnings_are_hidden(command):
    Path("mine.py").write_text(WARNS)
    outcome = command("check", "two_queues", "--plugin", "mine.py")
    assert outcome.err == "warning: the user's own\n"


QUITS = """import sys, queuesim
@queuesim.learner
class Quits(queuesim.Learner):
    def model_post_init(self, context):
        sys.exit(0)
    def learn(self, problem, rng):
        yield
"""


def test_a_plug_in_that_exits_is_an_error(command):
    Path("mine.py").write_text(QUITS)
    outcome = command("run", "two_queues", "--plugin", "mine.py", "--set", "learn.method=quits")
    assert outcome.status == 2
    assert outcome.err.endswith("mine.py, line 5: it called sys.exit(0)\n")
