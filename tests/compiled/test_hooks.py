"""Users' schedulers: what they may do, and what they are told when they go wrong."""

import sys

import numpy as np
import pytest
from cases import policies
from exact_cases import own

import queuesim
from queuesim import IDLE, SchedulerError
from queuesim.compiled.engine import fields_read

SHORT = {"horizon": 50, "replications": 2}
LIMIT = 1


def raises(state):
    if state.time == 7:
        raise ValueError("no luck")
    return 0


def too_high(state):
    return 2 if state.time == 7 else 0


def too_low(state):
    return -2 if state.time == 7 else 0


def fraction(state):
    return 0.5 if state.time == 7 else 0


def nothing(state):
    return None if state.time == 7 else 0


def past_the_end(state):
    return state.lengths[2 if state.time == 7 else 0] % 2


def divides(state):
    return 0 // (state.time - 7)


def divides_lengths(state):
    return int(state.lengths[0] / (state.lengths[0] * 0 + state.time - 7) > 9)


def divides_an_array(state):
    return np.argmax(state.lengths / (state.time - 7.0))


def exits(state):
    if state.time == 7:
        sys.exit(0)
    return 0


def truth(state):
    return state.time < 0


def text(state):
    return "q1"


def writes(state):
    state.lengths[0] = 0
    return 0


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (raises, "at time 7, scheduler 'raises' raised ValueError: no luck"),
        (too_high, "at time 7, scheduler 'too_high' returned 2;"),
        (too_low, "at time 7, scheduler 'too_low' returned -2;"),
        (fraction, "at time 7, scheduler 'fraction' returned 0.5;"),
        (nothing, "at time 7, scheduler 'nothing' returned None;"),
        (past_the_end, "at time 7, scheduler 'past_the_end' raised IndexError"),
        (divides, "at time 7, scheduler 'divides' raised ZeroDivisionError"),
        (divides_lengths, "at time 7, scheduler 'divides_lengths' raised ZeroDivisionError: div"),
        (divides_an_array, "at time 7, scheduler 'divides_an_array' raised ZeroDivisionError: div"),
        (truth, "at time 0, scheduler 'truth' returned False;"),
        (text, "at time 0, scheduler 'text' returned 'q1';"),
        (writes, "scheduler 'writes' .*(wrote|writes) to the state"),
    ],
)
def test_faults_are_named(engine, rule, message):
    with pytest.raises(SchedulerError, match=message):
        policies((0.3, 0.4), [rule], engine=engine, **SHORT)


@pytest.mark.filterwarnings("ignore:.*cannot be compiled")
def test_a_scheduler_cannot_end_the_program():
    with pytest.raises(SchedulerError, match="at time 7, scheduler 'exits' raised SystemExit"):
        policies((0.3,), [exits], **SHORT)


def test_numpy_and_helpers_compile():
    def busiest(lengths):
        return np.argmax(lengths * 2.0)

    def mine(state):
        return busiest(state.lengths) if state.lengths.sum() else queuesim.IDLE

    found = policies((0.3, 0.4), [mine, "lqf"], horizon=2000, engine="compiled")
    assert found["mine"]["queues"] == found["lqf"]["queues"]


def test_what_cannot_compile_falls_back_with_the_reason():
    class Box:
        choice = IDLE

    def boxed(state):
        return Box().choice

    with pytest.warns(UserWarning, match="'boxed' cannot be compiled: .*Box.*SimPy"):
        assert policies((1,), [boxed], **SHORT)["boxed"]["queues"][0]["remaining"] == 100
    with pytest.raises(SchedulerError, match="cannot be compiled"):
        policies((1,), [boxed], engine="compiled", **SHORT)


def test_a_changed_global_is_seen(monkeypatch):
    def patient(state):
        return 0 if state.lengths[0] > LIMIT else IDLE

    for limit in 1, 5:
        monkeypatch.setitem(globals(), "LIMIT", limit)
        (queue,) = policies((1,), [patient], engine="compiled", **SHORT)["patient"]["queues"]
        assert queue["remaining"] == 2 * (limit + 1)


def by_index(state):
    return int(state[7][1] > state[7][0])


def by_unpacking(state):
    _, _, _, _, _, _, _, ages = state
    return int(ages[1] > ages[0] and state.backlog[1] > 0)


def by_a_helper(state):
    return by_index(state)


@pytest.mark.parametrize("rule", [by_index, by_unpacking, by_a_helper])
def test_ages_are_supplied_however_they_are_read(rule):
    found = policies((0.3, 0.4), [rule, "oldest_first"], 500, 2, engine="compiled")
    assert found[rule.__name__]["queues"] == found["oldest_first"]["queues"]


def test_only_fields_that_are_provably_ignored_are_left_out():
    def longest(state):
        return np.argmax(state.lengths)

    def calls(state):
        return longest(state) if state.time else 0

    def renames(state):
        seen = state
        return seen[0].argmax()

    assert fields_read(own(calls)) == {"lengths", "time"}
    assert fields_read(own(renames)) == set(queuesim.State._fields)


def test_a_recursive_helper_falls_back():
    def count_down(n):
        return 0 if n <= 0 else count_down(n - 1)

    def mine(state):
        return count_down(state.lengths[0])

    with pytest.warns(UserWarning, match="count_down calls itself"):
        assert policies((1,), [mine], **SHORT)["mine"]["queues"][0]["served"] == 98


def test_a_fault_on_a_network_names_the_scheduler_and_the_time():
    with pytest.raises(SchedulerError, match="at time 7, scheduler 'too_high' returned 2;"):
        policies((0.3, 0.4), ["lqf", too_high], engine="compiled", server={"count": 2}, **SHORT)


def test_check_scheduler():
    queuesim.check_scheduler(lambda state: int(state.lengths[1] > 3))
    with pytest.raises(SchedulerError, match="chooses differently"):
        queuesim.check_scheduler(lambda state: np.random.randint(2))
    with pytest.raises(SchedulerError, match="returned 2"):
        queuesim.check_scheduler(too_high)
