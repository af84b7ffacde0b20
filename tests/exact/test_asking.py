"""Which schedulers and systems can be solved, and what is said about the others."""

import bisect
import itertools
import random

import numpy as np
import pytest
from exact_cases import Q1, Q2, builtin, mix, own, system
from pytest import approx  # noqa: PT013

from queuesim import limits
from queuesim.errors import InputError, SchedulerError
from queuesim.exact import QueueChain, count_states, fitting_buffer, is_cheap
from queuesim.model.arrivals.processes import Poisson
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.varying import OnOff, Timetable
from queuesim.policies import schedulers
from queuesim.policies.policy import Mixture

SMALL = system((0.3, 0.4), 3)


def table(scheduler, queues=SMALL):
    return QueueChain(queues, [scheduler]).actions(scheduler)


@pytest.mark.parametrize(
    "scheduler",
    [
        builtin("random", 0.3, 0.7),
        own(lambda state: 0 if state.random <= 0.3 else 1),
        own(lambda state: 0 if 0.5 < state.random < 0.8 else 1),
        own(lambda state: 0 if np.float64(0.7) < state.random else 1),
        own(lambda state: int((state.random > np.array([0.3, 1])).sum())),
        own(lambda state: int((np.array([0.3, 1]) <= state.random).sum())),
        own(lambda state: bisect.bisect([0.3, 1], state.random)),
        own(lambda state: np.searchsorted([0.3, 1], state.random)),
    ],
)
def test_comparisons_are_followed(scheduler):
    assert table(scheduler) == approx(np.tile([0.3, 0.7, 0], (16, 1)))


def test_random_ties():
    rows = table(builtin("random_ties", 1, 1, 0)).reshape(4, 4, 3)
    assert rows[[0, 2, 1], [0, 2, 2]].tolist() == [[0, 0, 1], [0.5, 0.5, 0], [0, 1, 0]]


def test_an_altered_state_can_be_handed_on():
    mirrored = own(lambda state: schedulers.lqf(state._replace(lengths=state[0][::-1])))
    assert table(mirrored).reshape(4, 4, 3)[1, 2].tolist() == [1, 0, 0]


def test_calls_do_not_grow_with_states_that_are_not_read(capsys):
    noisy, calls = own(lambda state: print() or 0), []
    for buffer in (3, 40):
        chain = QueueChain(system((0.3, 0.4), buffer), [])
        assert chain.actions(noisy) is chain.actions(noisy)
        calls.append(len(capsys.readouterr().out))
    assert calls[0] == calls[1] < 100


def swallowing(state):
    try:
        return int(state.time % 2)
    except BaseException:
        return 0


def counting():
    turns = [0]

    def rule(state):
        turns[0] ^= 1
        return 0

    return rule


def unseen_counter():
    turns = itertools.count()
    return eval("lambda state: next(globals()['turn' + 's']) % 2", {"turns": turns})


def private_generator(rng):
    return lambda state: int(rng.random() < 1e-9)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda state: int(state.time) % 2, "state.time"),
        (lambda state: int(state.memory[0]), "state.memory"),
        (schedulers.oldest_first, "state.ages"),
        (swallowing, "state.time"),
        (lambda state: state.time if state.lengths.tolist() == [3, 2] else 0, "state.time"),
        (lambda state: int(state.random * 2), "compare it with numbers"),
        (lambda state: round(state.random), "compare it with numbers"),
        (lambda state: int(np.floor(state.random)), "compare it with numbers"),
        (lambda state: int(state.random == 0.5), "compare it with numbers"),
        (lambda state: sum(state.random < k / 1024 for k in range(1024)) % 2, "1,000 pieces"),
        (lambda state: int(random.random() < 1e-9), "random numbers of its own"),
        (lambda state: int(np.random.rand() < 1e-9), "random numbers of its own"),
        (lambda state: int(np.random.default_rng().random() < 1e-9), "random numbers of its own"),
        (private_generator(np.random.default_rng(0)), "between calls"),
        (private_generator(random.Random(0)), "between calls"),
        (counting(), "between calls"),
        (unseen_counter(), "different answers"),
    ],
)
def test_schedulers_that_are_refused(rule, cause):
    with pytest.raises(InputError, match=f"scheduler 'mine' .*{cause}.*queuesim run"):
        table(own(rule))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda state: 2, "returned 2"),
        (lambda state: 1 // int(state.lengths[0]), "raised ZeroDivisionError"),
        (lambda state: state.lengths.fill(0), "wrote to the state"),
    ],
)
def test_faulty_schedulers(rule, cause):
    with pytest.raises(SchedulerError, match=rf"with lengths \[0, 0\], scheduler 'mine' {cause}"):
        table(own(rule))


def test_the_position_is_kept_only_where_it_matters():
    placed = Mixture("gate", (Q1, Q2), np.zeros((2, 5, 2)), "gated")
    for policy in (builtin("exhaustive"), own(lambda state: state[2]), mix([placed], 1)):
        assert count_states(SMALL, [policy]) == len(QueueChain(SMALL, [policy]).lengths) == 32
        with pytest.raises(InputError, match="position, which this model was built without"):
            QueueChain(SMALL, [Q1]).actions(policy)
    assert count_states(SMALL, [builtin("lqf")]) == 16
    # Neither wastes a slot, so they differ only by rare drops.
    turns = builtin("round_robin", 0)
    chain = QueueChain(system((0.3, 0.4), 20), [turns])
    assert chain.evaluate(turns, None).cost == approx(0.7 + 0.3 * 0.4 / 0.3)


def test_hidden_phases_make_no_table():
    chain = QueueChain(system((0.1, OnOff(rate=0.5, on=2, off=3)), 2, 3, connected=(0.5, 1)), [])
    assert chain.hidden
    assert len(chain.lengths) == count_states(chain.system, []) == 2 * 3 * 6 * 6
    with pytest.raises(InputError, match="queue q2 have hidden phases"):
        chain.table(chain.actions(Q1))


@pytest.mark.parametrize(
    ("queues", "policy", "cause"),
    [
        (system((0.3, Timetable(rates=(0.1,), starts=(0,))), 3), Q1, "queue q2: timetable"),
        (system((Recording(np.zeros(1), np.ones(1, int), 1), 0.3), 3), Q1, "queue q1: .*trace"),
        (system((0.3, 0.4), 10**17), Q1, "1e34 states.*buffer to 1047 or less"),
        (system((Poisson(rate=0.3),) * 2, 1000), Q1, "transitions.*buffer to"),
        (system((0.01,) * 25, 1), Q1, "fewer queues"),
        (system((0.01,) * 31, 0), Q1, "over 30 queues"),
        (SMALL, mix([mix([Q1, Q2], 0.5, 0.5, dwell=3)], 1), "dwell = 3"),
        (SMALL, builtin("oldest_first"), "state.ages"),
    ],
)
def test_systems_that_are_refused(queues, policy, cause):
    for attempt in (count_states, QueueChain):
        with pytest.raises(InputError, match=f"{cause}.*queuesim run"):
            attempt(queues, [policy])


def test_sizes():
    unlimited = system((0.3, 0.4), None)
    assert [fitting_buffer(unlimited, [], states) for states in (99, 100)] == [8, 9]
    assert fitting_buffer(unlimited, [builtin("exhaustive")], 100) == 6
    bursty = (Poisson(rate=0.3),) * 2
    buffer = fitting_buffer(system(bursty, None), [], limits.EXACT_STATES)
    assert count_states(system(bursty, buffer), []) == (buffer + 1) ** 2
    assert is_cheap(SMALL, [Q1, Q2])
    assert not is_cheap(system((0.3, 0.4), 500), [Q1, Q2])
