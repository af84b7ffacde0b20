"""Values computed elsewhere, and closed forms."""

import math

import numpy as np
import pytest
from exact_cases import Q1, Q2, REST, builtin, mdp, mix, own, system
from pytest import approx  # noqa: PT013

from queuesim.exact import QueueChain, best_mixture, diameter, evaluate, optimum
from queuesim.model.arrivals.processes import Batch, Poisson
from queuesim.model.arrivals.varying import Markov, OnOff
from queuesim.policies.policy import Mixture, actions

LQF, HALF = builtin("lqf"), mix([Q1, Q2], 0.5, 0.5)


def costs(chain, policies, discount=None):
    return [chain.evaluate(policy, discount).cost for policy in policies]


def least(chain, discount=None):
    return -optimum(chain.tabular, discount).value


def mixed(chain, parts, discount=None):
    model = chain.tabular.over(np.array([chain.actions(part) for part in parts]))
    weights, value = best_mixture(model, discount)
    return weights, -value


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ((0.49, 0.49), [48.51, 48.51, 27.482023, 17.765841]),
        ((0.3, 0.4), [38.7, 30.6, 16.319419, 8.747186]),
    ],
)
def test_discounted_costs(rates, expected):
    chain = QueueChain(system(rates, 100), [LQF])
    assert costs(chain, [Q1, Q2, HALF, LQF], 0.9) == approx(expected, abs=1e-6)


def test_best_discounted_mixture():
    weights, cost = mixed(QueueChain(system((0.3, 0.4), 30), []), [Q1, Q2], 0.9)
    assert (weights[0], cost) == approx((0.4328, 15.9512), abs=5e-5)


def test_small_buffers():
    three, five = (QueueChain(system((0.3, 0.4), buffer), [LQF]) for buffer in (3, 5))
    found = [*costs(three, [Q1, Q2, HALF, LQF]), least(three)]
    assert found == approx([3.3, 3.4, 2.148138, 1.093901, 1.051372], abs=1e-6)
    found = [*costs(five, [HALF, LQF]), least(five)]
    assert found == approx([2.740690, 1.099930, 1.093901], abs=1e-6)


def test_three_unlike_queues():
    keys = {"cost": (3, 1, 2), "drop_cost": (10, 0, 0), "success": (0.8, 0.9, 1)}
    chain = QueueChain(system((0.2, 0.3, 0.15), (4, 6, 2), initial=(0, 0, 2), **keys), [LQF])
    found = [*costs(chain, [LQF, builtin("priority", 0, 2, 1)]), least(chain)]
    assert found == approx([2.706348, 2.262280, 2.262168], abs=1e-6)
    found = [*costs(chain, [LQF], 0.95), least(chain, 0.95)]
    assert found == approx([53.608842, 46.508813], abs=1e-6)


def test_channels():
    chain = QueueChain(system((0.3, 0.35), 10, connected=(0.6, 0.7)), [])
    found = [*costs(chain, [LQF, builtin("lcq")]), least(chain)]
    assert found == approx([9.954000, 2.044962, 2.044214], abs=1e-6)


def test_set_up_times():
    chain = QueueChain(system((0.15, 0.45), 40, switchover=1, cost=(6, 1)), [])
    parts = [builtin("priority", 0, 1), builtin("exhaustive")]
    weights, cost = mixed(chain, parts)
    found = [*costs(chain, [LQF, *parts]), cost, least(chain)]
    assert found == approx([41.698769, 3.807610, 3.764402, 3.677438, 3.555093], abs=1e-6)
    assert weights[0] == approx(0.368, abs=5e-4)


def test_a_long_move_by_hand():
    """Three slots of moving and one of service: the packet is counted in four."""
    chain = QueueChain(system((0, 0), 1, switchover=3, initial=(0, 1)), [])
    assert costs(chain, [LQF], 0.5) == approx([1 + 0.5 + 0.25 + 0.125])


def test_the_value_is_not_concave():
    end = [0, 0, 1]
    maze = mdp([[[0, 1, 0], end], [end, end], [end, end]], [[0, 0], [1, 0], [0, 0]])
    model = maze.over(np.array([[[p, 1 - p]] * 3 for p in (1 / 4, 3 / 4)]))
    values = [evaluate(model, np.tile([w, 1 - w], (3, 1)), 0.5).value / 0.5 for w in (1, 0.5, 0)]
    assert values == approx([1 / 16, 1 / 4, 9 / 16])
    assert best_mixture(model, 0.5)[0].tolist() == [0, 1]


def three_state(d):
    rows = [[[0, d, 1 - d]], [[1, 0, 0]], [[0, 0, 1], [1 - d, d, 0]]]
    return mdp(rows, [[0], [1 / 3], [2 / 3, 2 / 3]])


def river_swim():
    left = np.eye(6, k=-1)
    right = 0.05 * left + 0.6 * np.eye(6) + 0.35 * left.T
    left[0, 0], right[0, :2], right[5, 4] = 1, (0.4, 0.6), 0.4
    rewards = np.zeros((6, 2))
    rewards[0, 0], rewards[5, 1] = 0.005, 1
    return mdp(np.stack([left, right], axis=1).tolist(), rewards.tolist())


def capped(buffer):
    chain = QueueChain(system((0.3, 0.4), buffer), [])
    return chain.tabular.over(np.array([chain.actions(Q1), chain.actions(Q2)]))


@pytest.mark.parametrize(
    ("build", "gain", "span", "journey"),
    [
        (lambda: three_state(0.005), 2 / 3, 1.005025, approx(200)),
        (lambda: three_state(0), 2 / 3, 1, math.inf),
        (river_swim, 0.428622, 6.310324, approx(14.722, abs=5e-4)),
        (lambda: capped(3), 0.824771, 4.615651, approx(131.15, abs=5e-3)),
        (lambda: capped(5), 0.890610, 8.350109, approx(1705.41, abs=5e-3)),
    ],
)
def test_gain_span_and_diameter(build, gain, span, journey):
    model = build()
    best, (low, high) = optimum(model, None), model.bounds
    scaled = (best.value - low) / (high - low), best.span / (high - low)
    assert scaled == approx((gain, span), abs=1e-6)
    assert diameter(model) == journey


def test_bias_and_gaps_in_closed_form():
    d = 0.005
    best = optimum(three_state(d), None)
    bias = np.array([-(2 + d) / (3 * (1 - d)), -1 / (1 - d), 0])
    assert best.bias == approx(bias)
    assert best.gaps == approx(np.array([[0, 0], [0, 0], [0, -bias[:2] @ [1 - d, d]]]))


def test_a_diameter_out_of_reach_is_none():
    assert diameter(capped(20)) is None  # too many states
    assert diameter(QueueChain(system((0.01,), 20), []).tabular) == approx(2000)
    slow = QueueChain(system((0.1,), 20, success=0.9), []).tabular
    assert diameter(slow.over(np.tile([1.0, 0], (1, 21, 1)))) is None  # about 81²⁰ slots


@pytest.mark.parametrize(
    ("source", "rate", "square"),
    [
        (Poisson(rate=0.6), 0.6, 0.6 + 0.36),
        (Batch(sizes=(0, 1, 4), probabilities=(0.7, 0.2, 0.1)), 0.6, 1.8),
        (Markov(rates=(0.2, 1), transitions=((0.5, 0.5),) * 2, poisson=True), 0.6, 0.6 + 0.52),
    ],
)
def test_batches(source, rate, square):
    found = QueueChain(system((source,), 150), []).evaluate(Q1, None)
    assert found.cost == approx((square + rate - 2 * rate**2) / (2 * (1 - rate)), abs=1e-9)


def test_bursts():
    """With no room to wait, a slot's packet is kept only if the last one has gone."""
    on, off, success = 5, 3, 0.4
    bursts = OnOff(rate=1, on=on, off=off)
    found = QueueChain(system((bursts,), 1, success=success), []).evaluate(Q1, None)
    # The queue is full in each slot after a burst's slot, and then until served or refilled.
    lingering = (1 - success) / (1 - (1 - success) * (1 - 1 / off))
    backlog = (on + lingering) / (on + off)
    assert found.backlog == approx([backlog])
    assert found.arrivals == approx([on / (on + off)])
    assert found.drops == approx(found.arrivals - success * backlog)


def test_drops_are_charged():
    chain = QueueChain(system((Batch(sizes=(5,), probabilities=(1,)),), 2, drop_cost=10), [])
    assert costs(chain, [Q1, REST]) == approx([2 + 40, 2 + 50])
    assert costs(chain, [Q1], 0.0) == approx([30])
    assert chain.tabular.bounds == (-52, 0)


def test_buffers_of_zero():
    chain = QueueChain(system((0.3, 1), 0), [])
    assert chain.evaluate(LQF, None).drops == approx([0.3, 1])
    assert least(chain) == mixed(chain, [Q1, Q2])[1] == 0


def test_three_long_queues():
    """Too wide to factorise cheaply. Each queue alone gives the answer."""
    rates, shares, parts = (0.1, 0.2, 0.45), (0.3, 0.3, 0.4), actions(["a", "b", "c"])[:3]
    whole = QueueChain(system(rates, 20), []).evaluate(mix(parts, *shares), 0.9)
    alone = [
        QueueChain(system((rate,), 20, success=share), []).evaluate(Q1, 0.9)
        for rate, share in zip(rates, shares, strict=True)
    ]
    assert whole.backlog == approx([each.backlog[0] for each in alone], abs=1e-8)
    assert whole.cost == approx(sum(each.cost for each in alone), abs=1e-8)


def test_a_narrow_ridge_of_stable_mixtures():
    """Only shares from 0.15 to 0.2 are stable, and elsewhere the slope leads away from them."""
    rates = np.array([0.15, 0.8])
    weights, cost = mixed(QueueChain(system(rates.tolist(), 50), []), [Q1, Q2])
    spreads = np.sqrt(rates * (1 - rates))
    assert weights == approx(rates + 0.05 * spreads / spreads.sum(), abs=1e-3)
    assert cost == approx(spreads.sum() ** 2 / 0.05, rel=5e-3)


def test_the_optimum_as_a_table():
    queues = system((0.2, 0.3), (3, 4), switchover=2, connected=(1, 0.8), cost=(2, 1))
    chain = QueueChain(queues, [])
    best = optimum(chain.tabular, None)
    table = Mixture("optimal", (Q1, Q2, REST), chain.table(best.policy), "table")
    assert table.numbers.shape == (2, 4, 5, 1, 2, 3)
    assert costs(chain, [table]) == approx([-best.value])


def test_ties_do_not_serve_an_empty_queue():
    chain = QueueChain(system((0.3, 0.4), 2, cost=0), [])
    shown = optimum(chain.tabular, None).policy
    assert (shown == chain.actions(builtin("priority", 0, 1))).all()


def test_gates_and_nesting():
    gate = np.zeros((1, 5, 2))
    gate[0, 3, 0] = 100  # serve q1 whenever it is non-empty
    nested = mix([Mixture("gate", (Q1, Q2), gate, "gated"), Q2], 0.5, 0.5)
    same = own(lambda state: 0 if state.random < (0.5 if state.lengths[0] else 0.25) else 1)
    chain = QueueChain(system((0.3, 0.4), 3), [nested, same])
    assert chain.actions(nested) == approx(chain.actions(same))


@pytest.mark.slow
def test_like_queues_in_overload():
    """Either may be starved. Policy iteration alone would take hundreds of rounds to choose."""
    chain, solves = QueueChain(system((0.8, 0.8), 100), []), []
    best = optimum(chain.tabular, None, lambda: solves.append(1))
    # One queue holds its arrival. The other is full, but for a short geometric tail.
    assert -best.value == approx(0.8 + 100 - 0.04 / 0.6)
    assert chain.evaluate_actions(best.policy, None).cost == approx(-best.value)
    assert len(solves) < 100
