"""Sweeps with dispatchers, scalers, rosters, failures and retries, either side of known limits."""

import pytest

import queuesim

UNEQUAL = [{"serves": {"q1": 1}}, {"serves": {"q1": 3}}]
ROSTER = {"counts": [0, 4], "starts": [0, 20], "period": 40}
FAILING = {"uptime": {"kind": "exponential", "mean": 3}, "repair": 1}
RETRY = {"attempts": 3, "backoff": 1}
FOR_EVER = {"attempts": "inf", "backoff": 5}
ADMIT = {"kind": "admit", "below": 5000}
SCALED = {"count": 1, "max_count": 4, "startup": 5, "cost": 1}


def swept(sweep, queue=(), **keys):
    case = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 0.1, **dict(queue)}],
        simulate={"horizon": 200, "replications": 2},
        sweep={"longest": 2**16} | sweep,
        **keys,
    )
    result = queuesim.sweep(case, jobs=1)
    assert not result.document["failures"]
    return result


def limit(name, rate, queue=(), **keys):
    return pytest.param(rate, queue, keys, id=name)


@pytest.mark.parametrize(
    ("rate", "queue", "keys"),
    [
        # The slower server gets half of the jobs.
        limit("random", 2, servers=UNEQUAL, dispatchers=["random"]),
        limit("round_robin", 2, servers=UNEQUAL, dispatchers=["round_robin"]),
        limit("fewest_jobs", 4, servers=UNEQUAL, dispatchers=["fewest_jobs"]),
        limit("processor sharing", 1, server={"concurrency": "inf", "slowdown": 1}),
        # A server that is full does n ÷ its factor, whatever its best is.
        limit("thrashing", 1.5, server={"concurrency": 3, "slowdown": [1, 1, 2]}),
        limit("thrashing without end", 0.5, server={"concurrency": "inf", "slowdown": 2}),
        limit("a rare trap", 5, server={"concurrency": 40, "slowdown": [1] * 39 + [8]}),
        limit("hpa", 4, server=SCALED, scalers=[{"kind": "hpa", "interval": 5}]),
        limit("roster", 2, server={"count": ROSTER}),
        limit("resume", 0.75, server=FAILING | {"on_failure": "resume"}),
        # While it is up, jobs leave at the rate 1 + 1/3.
        limit("drop", 1, server=FAILING | {"on_failure": "drop"}),
        limit("timeout", 1, {"timeout": 2}),
        # Behind a long backlog every attempt is served. From empty, none would ever form.
        limit("retry storm", 1 / 3, {"timeout": 60, "retry": RETRY}),
        # These backlogs are bounded, and it is the jobs waiting to retry that grow.
        limit("patience", 1, {"patience": 2, "retry": FOR_EVER}),
        limit("buffer", 1, {"buffer": 5, "retry": FOR_EVER}),
    ],
)
def test_either_side_of_a_known_limit(rate, queue, keys):
    table = swept({"points": [[0.85 * rate], [1.15 * rate]]}, queue, **keys).sweep
    assert list(table["verdict"]) == ["stable", "unstable"]
    assert table["slots"][0] > 0
    assert table["theory"][0] == "unknown"
    assert table["theory"][1] == ("unstable" if table["slots"][1] == 0 else "unknown")


def test_jobs_that_wait_to_retry_count_as_growth():
    """The slower server's jobs abandon and come back, but only it may serve them."""
    queue = {"patience": 1, "retry": {"attempts": "inf", "backoff": 50}}

    def first(state):
        return 0

    keys = {"points": [[0.5], [1.5]], "longest": 2**15}
    table = swept(keys, queue, servers=UNEQUAL, dispatchers=[first]).sweep
    assert list(table["verdict"]) == ["stable", "unstable"]
    assert table["slots"].all()


@pytest.mark.parametrize(
    ("queue", "keys"),
    [
        ({}, {"dispatchers": [ADMIT]}),
        ({"patience": 2, "retry": RETRY}, {}),
        ({"buffer": 3000, "timeout": 5, "retry": RETRY}, {}),
    ],
)
def test_what_turns_jobs_away_is_stable_past_capacity(queue, keys):
    row = swept({"points": [[1.2]]}, queue, **keys).sweep.iloc[0]
    assert (row["verdict"], row["theory"]) == ("stable", "unknown")
    assert row["slots"] > 0


def test_patience_does_not_bound_jobs_that_start_at_once():
    server = {"concurrency": "inf", "slowdown": 1}
    assert (
        swept({"points": [[1.2]]}, {"patience": 1}, server=server).sweep["verdict"][0] == "unstable"
    )


def test_the_backlog_of_a_rush_hour_does_not_hide_slow_growth():
    rush = {"kind": "timetable", "rates": [5, 0], "starts": [0, 30], "period": 300, "poisson": True}
    case = queuesim.Scenario(
        queues=[{"arrivals": rush}, {"arrivals": 0}],
        schedulers=[{"kind": "random", "shares": [0.5, 0.5]}],
        simulate={"horizon": 300},
        sweep={"points": [[0.49, 0], [0.504, 0]]},
    )
    verdicts = list(queuesim.sweep(case, jobs=1).sweep["verdict"])
    assert verdicts == ["stable", "unstable"]


def test_a_fixed_count_falls_short_of_the_capacity_that_a_scaler_has():
    scalers = ["fixed", {"kind": "square_root", "interval": 5}]
    table = swept({"points": [[0.85], [1.15]]}, server=SCALED, scalers=scalers).sweep
    assert list(table["verdict"]) == ["stable", "stable", "unstable", "stable"]
    assert set(table["theory"]) == {"unknown"}


def test_a_scaler_is_given_time_to_add_its_servers():
    def slowly(state):
        return state.count + 1

    keys = {"server": SCALED | {"max_count": 30, "startup": 0}}
    keys["scalers"] = [{"kind": slowly, "interval": 20}]
    assert swept({"points": [[25]], "longest": 2**18}, **keys).sweep["verdict"][0] == "stable"


@pytest.mark.slow
def test_rays_for_each_dispatcher():
    keys = {"servers": UNEQUAL, "dispatchers": ["random", "shared", ADMIT | {"below": 9}]}
    result = swept({"points": [[1]], "rays": [], "tolerance": 0.02}, **keys)
    scales = {name: each["scale"] for name, each in result.document["policies"].items()}
    assert 18 < scales["random"]["low"] < 20 < scales["random"]["high"] < 22
    assert 37 < scales["shared"]["low"] < scales["shared"]["high"] == pytest.approx(40)
    assert scales["admit"]["high"] is None
    assert list(result.rays["theory"].notna()) == [False, True, False]
    assert any("turned away" in note for note in result.notes)


@pytest.mark.parametrize(
    ("queue", "keys", "cause"),
    [
        ({}, {"server": {"count": ROSTER | {"period": None}}}, "has no period"),
        ({}, {"server": {"count": ROSTER | {"period": 1e6}}}, "a roster's periods"),
        ({}, {"server": SCALED, "scalers": [{"kind": "hpa", "interval": 1e4}]}, "a scaler's"),
        ({}, {"server": {"concurrency": "inf", "slowdown": 0}}, "no end to it"),
        ({"timeout": 5, "retry": FOR_EVER}, {}, "retry.attempts"),
        (
            {},
            {"server": {"outages": [{"at": 1, "servers": 1, "lasts": 1}], "on_failure": "drop"}},
            "outages",
        ),
    ],
)
def test_refusals(queue, keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        swept({}, queue, **keys)
