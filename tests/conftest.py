import json
import signal
import sys
import threading
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from queuesim import cli
from queuesim.cli import exits
from queuesim.config import plugins

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell ignores Ctrl-C in what it runs in the background, and our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Packed files hold the time of packing, and workers must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def _own_plugins(monkeypatch):
    for registry in "_functions", "_learners", "_files":
        monkeypatch.setattr(plugins, registry, {})


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run `queuesim ...` in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(exits, "_watch", threading.Event)  # Ctrl-C stays pytest's

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["queuesim", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
