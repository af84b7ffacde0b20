"""Users' schedulers: what they may do, and what they are told when they go wrong."""

import os
import subprocess
import sys
import types

import numpy as np
import pytest
from cases import policies
from exact_cases import own

import queuesim
from queuesim import IDLE, SchedulerError
from queuesim.compiled.hooks import for_sim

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


class Settings:
    limit = 1


PACKAGE = types.ModuleType("package")
PACKAGE.config = types.ModuleType("package.config")
PACKAGE.config.LIMIT = 1
NESTED = ((0, 1), (0, 0))


def one():
    return 1


def five():
    return 5


ALIAS = one


def by_module(state):
    return 0 if state.lengths[0] > PACKAGE.config.LIMIT else IDLE


def by_class(state):
    return 0 if state.lengths[0] > Settings.limit else IDLE


def by_tuple(state):
    return 0 if state.lengths[0] > NESTED[0][1] else IDLE


def by_alias(state):
    return 0 if state.lengths[0] > ALIAS() else IDLE


@pytest.mark.filterwarnings("ignore:.*cannot be compiled")
@pytest.mark.parametrize(
    ("rule", "holder", "name", "value"),
    [
        (by_module, PACKAGE.config, "LIMIT", 5),
        (by_class, Settings, "limit", 5),
        (by_tuple, sys.modules[__name__], "NESTED", ((0, 5), (0, 0))),
        (by_alias, sys.modules[__name__], "ALIAS", five),
    ],
)
def test_so_is_a_value_that_is_read_indirectly(monkeypatch, rule, holder, name, value):
    for limit in 1, 5:
        (queue,) = policies((1,), [rule], **SHORT)[rule.__name__]["queues"]
        assert queue["remaining"] == 2 * (limit + 1)
        monkeypatch.setattr(holder, name, value)


def negative_power(state):
    return 0 if 2 ** -(state.position + 1) > 0.1 else IDLE


def overflows(state):
    return 0 if (state.time + 10) ** 30 > 10**18 else IDLE


@pytest.mark.parametrize("rule", [negative_power, overflows])
def test_a_function_that_compiles_to_something_else_runs_as_it_was_written(rule):
    with pytest.warns(UserWarning, match="chooses differently when it is compiled"):
        assert policies((1,), [rule], **SHORT)[rule.__name__]["queues"][0]["served"] == 98


@pytest.mark.slow
def test_bounds_are_checked_whatever_numba_is_set_to_and_its_settings_are_left_alone():
    program = """
import numba, queuesim
def past(state):
    return state.lengths[5 if state.time == 7 else 0] % 1
try:
    queuesim.run(queuesim.Scenario(queues=[{"arrivals": 0.3}], schedulers=[past]))
except queuesim.SchedulerError as error:
    print(error, numba.config.BOUNDSCHECK)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "0"}
    said = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert ("IndexError" in said, said.split()[-1]) == (True, "0")


def by_index(state):
    return int(state[7][1] > state[7][0])


def by_unpacking(state):
    _, _, _, _, _, _, _, ages = state[:8]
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

    assert for_sim(own(calls), True).reads == {"lengths", "time"}
    assert for_sim(own(renames), True).reads > {"lengths", "ages"}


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
