import signal
import subprocess
import sys
import time

import pytest

STUCK = """
import sys, numba, queuesim

@queuesim.scheduler
def stuck(state):
    print("inside")
    while state.lengths[0] >= 0:
        state.memory[0] += 1
    return 0
"""


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
@pytest.mark.slow
def test_ctrl_c_ends_a_scheduler_that_never_returns(tmp_path, engine):
    (tmp_path / "mine.py").write_text(STUCK)
    flags = ["--plugin", "mine.py", "--set", "schedulers=['stuck']", "--engine", engine, "--json"]
    command = [sys.executable, "-u", "-m", "queuesim", "run", "two_queues", *flags]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        assert "inside\n" in process.stderr
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert process.stderr.read().strip() == "interrupted"
    finally:
        process.kill()
