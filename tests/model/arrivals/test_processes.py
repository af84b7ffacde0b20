import numpy as np
import pytest
from cases import MARKOVIAN, TIMETABLE, scenario

from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.streams import children, root
from queuesim.setup import prepare_queues


def arrivals(keys, rate=None, slots=4000):
    system = prepare_queues(scenario([keys])).system
    system = system.at_rates([rate]) if rate else system
    return Traffic(system, children(root(1), np.arange(100))).block(0, slots).arrivals[0]


def has_rate(counts, rate):
    means = counts.mean(axis=0)
    return abs(means.mean() - rate) < 4 * means.std() / 10


@pytest.mark.parametrize(
    ("keys", "rate"),
    list(zip([*MARKOVIAN, TIMETABLE], [0.6, 0.5, 0.9 * 5 / 17, 0.25, 0.575], strict=True)),
)
def test_mean_rates_as_given_and_scaled(keys, rate):
    assert has_rate(arrivals(keys), rate)
    assert has_rate(arrivals(keys, 0.12), 0.12)


def test_bursts_last_as_long_as_asked():
    busy = arrivals({"kind": "on_off", "rate": 1, "on": 5, "off": 12})
    assert has_rate(np.diff(busy, axis=0) == 1, 1 / 17)


def test_a_timetable_changes_on_its_slot():
    keys = {"kind": "timetable", "rates": [0, 1], "starts": [0, 3], "period": 5}
    assert arrivals(keys, slots=10)[:, 0].tolist() == [0, 0, 0, 1, 1] * 2
