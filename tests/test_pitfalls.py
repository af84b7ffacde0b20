"""Faults that other simulators and SPSA libraries have had."""

from pathlib import Path

import numpy as np
import pytest
from cases import HALF, SERVE, TOML, covers, policies, scenario

import queuesim
from queuesim.learners.spge import one_sided

both_engines = pytest.mark.parametrize("engine", ["simpy", "compiled"])


def counts(*arguments, **keys):
    """(arrived, served, dropped, remaining) of each queue, in one replication."""
    (policy,) = policies(*arguments, replications=1, **keys).values()
    return [(q["arrived"], q["served"], q["dropped"], q["remaining"]) for q in policy["queues"]]


def idle(state):
    return queuesim.IDLE


@both_engines
def test_counts_balance_at_the_horizon(engine):
    assert counts((1,), horizon=24, engine=engine) == [(24, 23, 0, 1)]


@both_engines
@pytest.mark.parametrize(("horizon", "left"), [(4, 1), (5, 0)])
def test_a_run_can_start_loaded(engine, horizon, left):
    found = counts((0, 0), horizon=horizon, each={"initial": (3, 2)}, engine=engine)
    assert sum(queue[3] for queue in found) == left


@both_engines
def test_idling_serves_nothing_and_a_full_queue_blocks_no_other(engine):
    assert counts((1,), [idle], horizon=10, each={"buffer": 3}, engine=engine) == [(10, 0, 7, 3)]
    each = {"buffer": (2, 5), "initial": (0, 5)}
    found = counts((1, 1), [idle], horizon=2, each=each, engine=engine)
    assert found == [(2, 0, 0, 2), (2, 0, 2, 5)]


@both_engines
def test_a_batch_stops_at_the_cap(engine):
    batch = {"kind": "batch", "sizes": [5], "probabilities": [1]}
    assert counts((batch,), horizon=1, each={"buffer": 2}, engine=engine) == [(5, 0, 3, 2)]


def test_a_mixture_never_falls_back():
    found = policies((0.49, 0.49), [*SERVE, "lqf"], horizon=4e5, mixtures=HALF)
    assert covers(found["half"]["backlog"], 49.98)
    assert covers(found["lqf"]["backlog"], 12.985)


def test_the_policy_leaves_the_traffic_alone():
    case = scenario((0.3, 0.4), ["lqf", {"kind": "random", "shares": [0.5, 0.5]}], horizon=500)
    first, second = (queuesim.event_log(case, name) for name in ("lqf", "random"))
    assert first[["queue", "arrival"]].equals(second[["queue", "arrival"]])
    assert not first["departure"].equals(second["departure"])


def test_the_edges_of_a_sweep_run():
    keys = {"rates": [0, 1], "longest": 2**14}
    table = queuesim.sweep(scenario((0, 0), horizon=100, sweep=keys), jobs=1).sweep
    assert list(table["verdict"]) == ["stable", "stable", "stable", "unstable"]
    assert table["delay"].isna().tolist() == [True, False, False, False]
    (closed,) = policies((1,), horizon=100, each={"buffer": 0}).values()
    assert closed["delay"] == {"mean": None, "low": None, "high": None}
    assert closed["loss"]["mean"] == 1


def test_a_decimal_step_keeps_its_points(command):
    Path("s.toml").write_text(
        'schedulers = ["lqf"]\n[[queues]]\narrivals = 0.5\n[simulate]\nhorizon = 100\n'
        "[sweep]\nrates = { from = 0.1, to = 0.9, step = 0.1 }"
    )
    assert command("sweep", "s.toml", "--out", "o", "--jobs", 1).status == 0
    rates = [line.split(",")[0] for line in Path("o/sweep.csv").read_text().splitlines()[1:]]
    assert rates == [f"0.{digit}" for digit in range(1, 10)]


@pytest.mark.parametrize("horizon", [200, 1e4])
def test_overload_is_called_unstable(horizon):
    result = queuesim.run(scenario((0.6, 0.6), horizon=horizon))
    policy = result.document["policies"]["lqf"]
    assert policy["status"] == "unstable"
    assert policy["backlog"]["low"] is policy["cost"]["high"] is policy["delay"]["low"] is None
    assert "No policy keeps these queues stable" in result.finding


def test_random_ties_share_the_loss():
    schedulers = ["lqf", {"kind": "lqf", "name": "even", "ties": "random"}]
    found = policies((0.8, 0.8), schedulers, horizon=2e4, each={"buffer": 5})
    fixed, even = ([q["loss"]["mean"] for q in found[name]["queues"]] for name in found)
    assert fixed[1] > 4 * fixed[0]
    assert even[0] == pytest.approx(even[1], abs=0.005)


def test_directions_do_not_repeat():
    slope, rng = np.array([1.0, 2, 3]), np.random.default_rng(0)
    found = [one_sided(lambda at: at @ slope, np.zeros(3), 0.1, 1, rng)[0] for _ in range(10_000)]
    assert np.mean(found, axis=0) == pytest.approx(slope, abs=0.15)


def weights(rates, cost=1):
    case = scenario(rates, SERVE, horizon=100, each={"cost": cost}, learn={"budget": 1e5})
    return queuesim.run(case).document["learning"]["weights"]


def test_a_learner_ignores_the_scale_of_costs_and_keeps_nothing_between_runs():
    alone = weights((0.3, 0.4))
    assert weights((0.3, 0.4), cost=1000) == pytest.approx(alone, abs=1e-6)
    assert weights((0.6, 0.1)) != alone
    assert weights((0.3, 0.4)) == alone


def test_spellings_and_windows_files_give_the_same_run(command):
    texts = [TOML.replace("2000", spelling) for spelling in ("2000", "2e3", "2_000", "2000.0")]
    runs = []
    for text in [*texts, "\ufeff" + TOML.replace("\n", "\r\n")]:
        Path("s.toml").write_bytes(text.encode())
        runs.append(command("run", "s.toml", "--json").json)
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3", "nan", "line 5: queues[0].arrivals: must be a finite number"),
        ("0.4", "inf", "line 9: queues[1].arrivals: must be a finite number"),
        ("2000", "1.5", "simulate.horizon: must be a whole number"),
        ("0.3", "0.3\nbuffer = 4", "a key is given twice (at line 7"),
        (
            "0.4\nbuffer",
            "0.4\nbufer",
            "line 10: queues[1].bufer: unknown key; did you mean buffer?",
        ),
    ],
)
def test_bad_keys_are_refused(command, old, new, message):
    Path("s.toml").write_text(TOML.replace(old, new))
    outcome = command("run", "s.toml")
    assert outcome.status == 2
    assert outcome.err.startswith("error: s.toml: ")
    assert message in outcome.err


@both_engines
def test_utilisation_stops_at_the_horizon(engine, tmp_path):
    (tmp_path / "log.csv").write_text("t,class\n0,a\n8,b\n")
    trace = {"kind": "trace", "file": str(tmp_path / "log.csv"), "time": "t"}
    arrivals = [trace | {"where": {"class": name}} for name in "ab"]
    each = {"service": tuple({"kind": "deterministic", "mean": mean} for mean in (1, 4))}
    found = policies(arrivals, ["lqf"], 10, 1, each, time="continuous", engine=engine)
    assert found["lqf"]["utilisation"]["mean"] == pytest.approx(0.3)
