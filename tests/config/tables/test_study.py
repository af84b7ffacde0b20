import numpy as np
import pytest
from cases import scenario

import queuesim


def axes(vary):
    case = scenario([0.3], study={"vary": vary})
    assert queuesim.Scenario(**case.document()).study.axes() == case.study.axes()
    return case.study.axes()


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ({"from": 30, "to": 35, "step": 2}, [30, 32, 34]),
        ({"from": -1, "to": 1}, [-1, 0, 1]),
        ({"from": 0.1, "to": 0.3, "step": 0.1}, [0.1, 0.2, 0.3]),
        ({"from": 1e-7, "to": 2e-7, "step": 1e-7}, [1e-7, 2e-7]),
        ({"from": "50ms", "to": "150ms", "step": "50ms"}, ["50ms", "100ms", "150ms"]),
        ([2, 1, 2.0, "none", [1], [1]], [2, 1, "none", [1]]),
        (np.arange(2), [0, 1]),
        (range(3, 5), [3, 4]),
        ("lifo", ["lifo"]),
    ],
)
def test_values(given, values):
    assert repr(axes({"seed": given})["seed"]) == repr(values)


def test_a_dotted_key_needs_no_quotes():
    assert axes({"server": {"count": {"from": 1, "to": 2}}}) == {"server.count": [1, 2]}


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"traffic": []}, "traffic: needs at least one value"),
        ({"traffic": {"from": 0.5, "to": 0.9}}, "a range such as"),
        ({"traffic": {"from": 2, "to": 1}}, "less than from"),
        ({"traffic": {"from": 1, "to": 2, "step": 0}}, "above 0"),
        ({"traffic": {"from": True, "to": 2, "step": 1}}, "must be numbers"),
        ({"slot": {"from": "1ms", "to": "2s", "step": "1ms"}}, "same unit"),
        ({"traffic": [float("inf")]}, "finite"),
        ({"schedulers": [[len]]}, "numbers, text, lists or tables"),
        ({"seed": {"from": 0, "to": 10**15}}, "limit of 10,000"),
        ({"seed": range(10**15)}, "limit of 10,000"),
        ({"seed": range(101), "traffic": range(100)}, "limit of 10,000"),
        ({"sweep.rays": [2]}, "no part in a run"),
        ({"targets": [{}]}, "one target at a time"),
        ({"server.count": [1], "server": {"count": [2]}}, "given twice"),
    ],
)
def test_refusals(vary, cause):
    with pytest.raises(queuesim.InputError, match=f"study.vary.*{cause}"):
        axes(vary)
