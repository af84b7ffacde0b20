from itertools import combinations

import numpy as np
import pytest
from cases import scenario
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import OptimizeResult

import queuesim
from queuesim.model import capacity
from queuesim.setup import prepare_queues

some = st.sampled_from([0.05, 0.3, 0.6, 0.9, 1])


@given(st.lists(st.tuples(some | st.just(0), some, some), min_size=1, max_size=6))
def test_load_is_that_of_the_tightest_set_of_queues(queues):
    rates, success, connected = zip(*queues, strict=True)
    system = prepare_queues(
        scenario(rates, each={"success": success, "connected": connected})
    ).system
    sets = [chosen for size in range(1, 7) for chosen in combinations(queues, size)]
    loads = [sum(r / s for r, s, _ in c) / (1 - np.prod([1 - p for *_, p in c])) for c in sets]
    assert capacity.load(system) == pytest.approx(max(loads))


def system_of(rates, **keys):
    return prepare_queues(scenario(rates, **keys)).system


@pytest.mark.parametrize(
    ("name", "load", "pools", "bottleneck"),
    [
        ("criss_cross", 0.6, [0.6, 0.4], "pool s1"),
        ("reentrant_21", 0.9, [0.9] * 7, "pools s1, s2, s3, s4, s5, s6, s7"),
        ("n_model", 0.95, [0.95, 0.95], "pools specialist, helper"),
        ("rybko_stolyar", 0.7, [0.7, 0.7], "pools s1, s2"),
        ("path_graph", 0.9, [0.9], "pool s1"),
    ],
)
def test_the_loads_of_known_networks(name, load, pools, bottleneck):
    system = prepare_queues(queuesim.load(name)).system
    assert capacity.load(system) == pytest.approx(load)
    assert capacity.pool_loads(system) == pytest.approx(pools)
    assert capacity.bottleneck(system) == bottleneck


def test_an_odd_cycle_of_conflicts_is_tighter_than_its_pairs():
    ring = [[f"q{q + 1}", f"q{(q + 1) % 5 + 1}"] for q in range(5)]
    system = system_of([0.3] * 5, conflicts=ring, server={"count": 5})
    assert capacity.load(system) == pytest.approx(0.3 * 5 / 2)
    assert capacity.bottleneck(system) == "the conflicts"


def test_servers_and_conflicts_bind_together():
    """The hub is served alone, and the rest of the time two servers face three leaves."""
    star = [["q1", leaf] for leaf in ("q2", "q3", "q4")]
    system = system_of([0.5] * 4, conflicts=star, server={"count": 2})
    assert capacity.load(system) == pytest.approx(0.5 + 1.5 / 2)


def test_two_pools_that_share_channels_are_as_one_pool_of_two():
    keys = {"rates": (0.5, 0.2, 0.3), "each": {"connected": (0.3, 0.9, 0.5)}}
    shared, one = system_of(**keys, servers=[{}, {}]), system_of(**keys, server={"count": 2})
    assert capacity.load(shared) == pytest.approx(capacity.load(one))


@given(st.lists(st.sets(st.integers(0, 6), min_size=1, max_size=3), min_size=1, max_size=6))
def test_compatible_sets_are_the_maximal_ones(groups):
    rivals = [sorted(set().union(*(g for g in groups if q in g))) for q in range(7)]
    members = set().union(*groups)
    subsets = (set(c) for size in range(8) for c in combinations(members, size))
    free = [chosen for chosen in subsets if all(len(chosen & group) < 2 for group in groups)]
    maximal = [tuple(sorted(chosen)) for chosen in free if not any(chosen < s for s in free)]
    assert capacity.compatible_sets(rivals) == sorted(maximal)


@pytest.mark.parametrize("length", [17, 60])
def test_a_line_whose_flows_dwindle_has_its_load(length):
    queues = [{"next": {f"q{q + 2}": 0.1}} for q in range(length - 1)] + [{}]
    queues[0]["arrivals"] = 0.9
    keys = {"time": "continuous", "servers": [{}, {}], "schedulers": ["oldest_first"]}
    system = prepare_queues(queuesim.Scenario(queues=queues, **keys)).system
    assert capacity.load(system) == pytest.approx(0.5, rel=1e-8)
    assert capacity.pool_loads(system) == pytest.approx([0.5, 0.5])


powers = st.integers(-11, 0).map(lambda power: 10.0**power)


@given(st.lists(st.tuples(powers, powers, powers), min_size=1, max_size=4))
def test_the_programme_keeps_its_digits_on_unequal_queues(queues):
    rates, success, connected = zip(*queues, strict=True)
    keys = {"rates": rates, "each": {"success": success, "connected": connected}}
    shared, one = system_of(**keys, servers=[{}, {}]), system_of(**keys, server={"count": 2})
    assert capacity.load(shared) == pytest.approx(load := capacity.load(one), rel=1e-6)
    assert capacity.pool_loads(shared).max() <= load * (1 + 1e-6) + 1e-8


def test_a_programme_that_fails_is_not_taken_for_a_load(monkeypatch):
    failed = OptimizeResult(success=False, x=np.zeros(9), message="Iteration limit reached")
    monkeypatch.setattr("scipy.optimize.linprog", lambda *_, **__: failed)
    with pytest.raises(queuesim.InputError, match=r"load cannot be found.*Iteration limit"):
        capacity.load(system_of([0.3, 0.3], servers=[{}, {}]))
