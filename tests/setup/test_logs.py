"""Logs through the engines: sizes, holding out, replays and the bootstrap."""

import heapq

import numpy as np
import pandas as pd
import pytest
from cases import policies, scenario
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import queuesim
from queuesim.compiled.engine import CompiledEngine
from queuesim.errors import InputError
from queuesim.model.streams import children, root
from queuesim.setup import prepare_queues
from queuesim.simulation.engine import SimpyEngine

SERVICE = {"service": {"kind": "deterministic", "mean": 0.1}}


def log(times, sizes=None):
    keys = {"kind": "trace", "data": pd.DataFrame({"t": times, "s": sizes}), "time": "t"}
    return keys if sizes is None else keys | {"size": "s"}


def rush_hour(seed):
    """A load of 0.6 for an hour, but of 1.2 for five minutes of it."""
    random = np.random.default_rng(seed)
    return np.sort([*random.uniform(0, 3600, 6 * 3600), *random.uniform(2000, 2300, 6 * 300)])


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
def test_a_sized_replay_through_many_servers_follows_the_recursion(engine):
    random = np.random.default_rng(0)
    times = np.append(0, random.exponential(0.25, 599).cumsum().round(1))  # with ties
    sizes = random.lognormal(0, 1, 600).round(6) * (random.random(600) > 0.05)
    starts = times + waits_in_turn(times, sizes, 7)
    keys = {"time": "continuous", "server": {"count": 7}}
    case = scenario([log(times, sizes)], ["oldest_first"], 1000, 1, **keys)
    jobs = queuesim.event_log(case, "oldest_first").sort_values("job")
    assert jobs["size"].tolist() == sizes.tolist()
    assert jobs["start"].tolist() == pytest.approx(starts)
    found = queuesim.run(case, engine=engine).document["policies"]["oldest_first"]
    assert found["delay"]["mean"] == pytest.approx(np.mean(starts + sizes - times))


SOURCES = [
    log([0, 0, 0.5, 3, 3, 3.1, 7, 9.5], [2, 0, 0.5, 4, 1, 1, 0, 3]),
    log([0, 4, 8], [1, 0.2, 0]) | {"counts": "t", "interval": 4},
    {"kind": "timetable", "rates": [0, 2], "starts": [0, 2.5], "period": 4},
    {"kind": "on_off", "rate": 3, "on": 0.5, "off": 2},
    {"kind": "batch", "rate": 0.4, "sizes": [0, 3], "probabilities": [0.2, 0.8]},
]
DURATIONS = [
    {"kind": "hyperexponential", "scv": 4},
    {"kind": "uniform", "low": 0, "high": 2},
    {"kind": "pareto", "shape": 1.5},
]


@seed(4)
@settings(max_examples=40, deadline=None, database=None)
@given(
    sources=st.lists(st.sampled_from(SOURCES), min_size=2, max_size=2),
    service=st.sampled_from(DURATIONS),
    patience=st.sampled_from([None, 0, *DURATIONS]),
    discipline=st.sampled_from(["fifo", "lifo", "shortest"]),
    server=st.fixed_dictionaries({"count": st.integers(1, 3), "preemptive": st.booleans()}),
    rule=st.sampled_from(["oldest_first", "shortest_first", "fair", "c_mu"]),
    traffic=st.sampled_from([0.6, 1, 2.5]),
)
def test_the_engines_agree(sources, service, patience, discipline, server, rule, traffic):
    each = {"service": (None, service), "next": ("q2", None), "buffer": (None, 4)}
    each |= {"patience": patience, "discipline": discipline}
    keys = {"time": "continuous", "server": server, "traffic": traffic}
    setup = prepare_queues(scenario(sources, [rule], 40, each=each, **keys))
    totals = []
    for engine in SimpyEngine, CompiledEngine:
        replications = engine(setup.system, setup.policies[rule])
        simulation = replications.start(children(root(0), np.arange(2)), detail=40)
        simulation.advance(40)
        names = "area", "arrived", "served", "dropped", "abandoned", "delay", "wait"
        totals.append(np.concatenate([getattr(simulation.totals, name) for name in names]))
    np.testing.assert_allclose(*totals, 1e-9, 1e-9)


def test_a_service_that_no_job_uses_is_refused():
    sized = log([0, 1], [1, 2])
    with pytest.raises(InputError, match=r"queues\[0\].service: no job would use it"):
        scenario([sized], each=SERVICE, time="continuous")
    assert scenario([sized], each=SERVICE | {"initial": 1}, time="continuous")
    assert scenario([sized, 0.1], each=SERVICE | {"next": (None, "q1")}, time="continuous")


def test_the_load_is_the_whole_logs_with_the_held_out_parts_beside_it():
    times = [*np.arange(0, 70, 1 / 8), *np.arange(70, 100, 1 / 2)]
    setup = prepare_queues(
        scenario([log(times)], horizon=None, each=SERVICE, time="continuous", learn={})
    )
    assert "62.0% of capacity" in setup.outline()
    assert "The held-out part has a load of 20.0%, and the whole log 62.0%." in setup.notes


def waits_in_turn(times, sizes, servers):
    """Kiefer and Wolfowitz's recursion, for first come, first served."""
    free, waits = [0.0] * servers, []
    for time, size in zip(times, sizes, strict=True):
        waits.append(max(heapq.heappop(free) - time, 0))
        heapq.heappush(free, time + waits[-1] + size)
    return np.array(waits)


@pytest.mark.parametrize("seed", [0, 1])
def test_by_default_a_log_gives_its_replays_figure_and_no_narrow_interval(seed):
    random = np.random.default_rng(seed)
    times, sizes = random.exponential(1 / 9, 2000).cumsum(), random.exponential(1, 2000)
    keys = {"time": "continuous", "server": {"count": 10}}
    (found,) = policies([log(times, sizes)], ["oldest_first"], 1000, **keys).values()
    assert found["wait"]["mean"] == pytest.approx(waits_in_turn(times, sizes, 10).mean())
    assert found["wait"]["low"] in (None, pytest.approx(found["wait"]["mean"]))


@pytest.mark.parametrize("step", [1, 60])
def test_rounded_stamps_give_the_waits_of_exact_ones(step):
    random = np.random.default_rng(0)
    times, sizes = random.exponential(1 / 5, 30_000).cumsum(), random.exponential(0.1, 30_000)
    rounded = log(1_704_067_200 + times // step * step, sizes)
    (found,) = policies([rounded], ["oldest_first"], None, 4, time="continuous").values()
    # Spreading draws the times within each step afresh, which moves the mean wait by a few percent.
    assert found["wait"]["mean"] == pytest.approx(waits_in_turn(times, sizes, 1).mean(), rel=0.12)


def test_a_scheduler_that_reads_the_clock_meets_the_traffic_at_its_recorded_time():
    def on_duty(state):
        return 0 if state.time < 100 and state.lengths[0] else -1

    times = [*np.arange(0, 100, 0.5), *range(101, 200, 10)]  # ten calls come after hours
    each, keys = SERVICE | {"patience": 1}, {"time": "continuous", "engine": "simpy"}
    (found,) = policies([log(times)], [on_duty], 300, 3, each, **keys).values()
    assert found["abandonment"]["mean"] == pytest.approx(10 / 210)


def test_a_block_asks_for_the_bootstrap():
    def delay(**simulate):
        keys = {"each": SERVICE, "time": "continuous", "simulate": simulate}
        return policies([log(rush_hour(1))], ["lqf"], None, 4, **keys)["lqf"]["delay"]

    times = rush_hour(1)
    replayed = waits_in_turn(times, np.full(len(times), 0.1), 1).mean() + 0.1
    assert delay()["mean"] == pytest.approx(replayed, rel=1e-3)
    resampled = delay(block=60)  # which cuts the rush into pieces
    assert resampled["low"] < resampled["high"] < 0.7 * replayed


def test_twice_a_poisson_log_queues_as_poisson_arrivals_do():
    times = np.random.default_rng(2).uniform(0, 10_000, 30_000)
    found = policies([log(times)], ["lqf"], None, 4, SERVICE, time="continuous", traffic=2)
    # Pollaczek-Khinchine. Rows stacked in pairs would give 0.375.
    assert found["lqf"]["delay"]["mean"] == pytest.approx(0.1 + 0.06 / 0.8, rel=0.03)
