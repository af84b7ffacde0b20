import re
import tomllib

import pandas as pd
import pytest

import queuesim
from queuesim.errors import InputError
from queuesim.setup import prepare_queues


@pytest.fixture
def prepare(tmp_path):
    """A log, as text, a path or a DataFrame, and the keys of its one queue's arrivals."""

    def prepare(log, top=(), queue=(), **keys):
        if isinstance(log, pd.DataFrame):
            keys["data"] = log
        elif isinstance(log, str | bytes):
            keys["file"] = tmp_path / "log.csv"
            keys["file"].write_bytes(log if isinstance(log, bytes) else log.encode())
        else:
            keys["file"] = log
        queues = [{"arrivals": {"kind": "trace", "time": "t"} | keys} | dict(queue)]
        top = {"time": "continuous", "schedulers": ["oldest_first"], "queues": queues} | dict(top)
        return prepare_queues(queuesim.Scenario(**top))

    return prepare


@pytest.fixture
def advised(prepare):
    """Expects a refusal, and gives the recording that its first piece of advice leads to."""

    def advised(log, cause, **keys):
        with pytest.raises(InputError, match=cause) as refusal:
            prepare(log, **keys)
        assert "delete" not in str(refusal.value)
        advice = tomllib.loads(re.search(r"`(\w+ = .*?)`", str(refusal.value))[1])
        return prepare(log, **keys | advice).system.sources[0]

    return advised
