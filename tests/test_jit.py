import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

KERNEL = """
from queuesim.jit import kernel
from callee import constant

@kernel
def answer():
    return constant()

print(answer(), sum(answer.dispatcher.stats.cache_hits.values()))
"""
CALLEE = "from queuesim.jit import helper\n\n@helper\ndef constant():\n    return {}\n"


def run(folder, value, **environment):
    (folder / "callee.py").write_text(CALLEE.format(value))
    if not (folder / "main.py").exists():
        (folder / "main.py").write_text(KERNEL)
    environment = {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, "-B", "main.py"]
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | environment)
    return tuple(map(int, printed.split()))


def test_the_cache_is_used_and_never_stale(tmp_path):
    assert [run(tmp_path, value) for value in (1, 1, 2)] == [(1, 0), (1, 1), (2, 0)]


def test_no_writable_cache(tmp_path):
    (blocked := tmp_path / "file").touch()  # a file stops even root from making the folder
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run(tmp_path, 3, **homes) == (3, 0)


def test_a_damaged_cache_is_compiled_again(tmp_path):
    run(tmp_path, 1)
    (entry,) = tmp_path.glob("cache/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [run(tmp_path, 1), run(tmp_path, 1)] == [(1, 0), (1, 1)]


def test_nothing_is_cached_beside_the_source(tmp_path):
    """Files left in site-packages would shadow a later editable install."""
    home = str(tmp_path / "home")
    run(tmp_path, 1, NUMBA_CACHE_DIR="", HOME=home, XDG_CACHE_HOME=home, NUMBA_DISABLE_JIT="1")
    (entry,) = tmp_path.rglob("*.nb?")
    assert entry.is_relative_to(home)


def test_only_a_first_run_says_that_it_compiles(tmp_path):
    (tmp_path / "s.toml").write_text('schedulers = ["lqf"]\nqueues = [{ arrivals = 0.3 }]')
    program = "import queuesim; queuesim.run('s.toml', progress=True)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    said = [
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, stderr=subprocess.STDOUT
        )
        for _ in range(2)
    ]
    assert [b"compiling" in each for each in said] == [True, False]
    assert not list(tmp_path.glob("cache/play_instants*")), "one server needs no network kernel"
