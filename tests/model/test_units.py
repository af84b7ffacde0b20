"""Times with units, and the traffic key."""

import pytest
from cases import MARKOVIAN, TIMETABLE, scenario

from queuesim.errors import InputError
from queuesim.setup import prepare_queues


def written(time, clock, **top):
    """Every key that holds a time, each written by `time` from a whole number."""
    timetable = {"kind": "timetable", "rates": [0.1, 0.2], "starts": [time(0), time(3)]}
    arrivals = [
        timetable | {"period": time(600)},
        {"kind": "on_off", "rate": 0.5, "on": time(7), "off": time(36_000)},
    ]
    each = {"deadline": time(12)}
    if clock == "continuous":
        uniform = {"kind": "uniform", "low": time(1), "high": time(3)}
        each |= {"service": (uniform, {"kind": "empirical", "values": [time(2)]})}
        each |= {"patience": (time(5), {"kind": "pareto", "mean": time(4), "shape": 3})}
    top |= {"simulate": {"warmup": time(30)}, "server": {"switchover": time(2)}}
    top |= {"targets": {"delay_p99": time(9)}}
    return scenario(arrivals, horizon=time(6000), each=each, time=clock, **top)


@pytest.mark.parametrize("clock", ["slotted", "continuous"])
@pytest.mark.parametrize("text", [lambda n: f"{100 * n}ms", lambda n: f"{n / 10} s"])
def test_text_is_converted_to_slots(clock, text):
    converted = written(text, clock, slot="100ms")
    assert converted.document() == written(int, clock, slot="100ms").document()
    assert converted.unit == 0.1


def test_without_a_slot_the_unit_is_a_second():
    converted, plain = (written(f, "continuous") for f in (lambda n: f"{n}min", lambda n: 60 * n))
    assert converted.document() == plain.document()
    assert (converted.unit, plain.unit) == (1, None)
    assert converted.replace({"slot": "1min"}).simulate.horizon == 6000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizon": "8h"}, 'simulate.horizon: .*set, say, slot = "100ms"'),
        ({"horizon": "250ms", "slot": "100ms"}, "whole number of slots, not 2.5"),
        ({"horizon": "5m", "slot": 1}, "in ns, us, ms, s, min, h, d.*'5m'"),
        ({"horizon": "500", "slot": 1}, "must be a number, or a time"),
        ({"horizon": "-1s", "slot": 1}, "simulate.horizon: must be greater"),
        ({"horizon": "1s", "slot": "soon"}, "^slot: must be a duration"),
    ],
)
def test_bad_times(keys, message):
    with pytest.raises(InputError, match=message):
        scenario([0.3], **keys)


def test_traffic_multiplies_every_rate():
    stops = {"kind": "timetable", "rates": [0.5, 0], "starts": [0, 9]}
    arrivals = [0.3, 0, *MARKOVIAN, TIMETABLE, stops]
    usual, more = (
        prepare_queues(scenario(arrivals, horizon=50, traffic=t)).system for t in (1, 1.1)
    )
    assert more.rates == pytest.approx(1.1 * usual.rates)
    assert more.sources[-1].rates == (0.55, 0)
    assert prepare_queues(scenario([0.1], traffic=10)).system.rates == 1
    with pytest.raises(InputError, match=r"traffic: queue q1: .*1\.2, .*a probability over 1"):
        prepare_queues(scenario([0.6], traffic=2))
