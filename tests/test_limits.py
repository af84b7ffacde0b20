"""Input just past each limit is refused, under a cap on memory and on processor time."""

import json
import signal
import sys
from pathlib import Path

import pytest
from cases import scenario

import queuesim
from queuesim import limits as most
from queuesim.setup import prepare

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
MEMORY, SECONDS = 2**30, 60


@pytest.fixture(autouse=True)
def _capped(monkeypatch, tmp_path):
    import resource

    monkeypatch.chdir(tmp_path)
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it was not refused in time"))
    resource.setrlimit(resource.RLIMIT_AS, (taken + MEMORY, before[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, handler)
    resource.setrlimit(resource.RLIMIT_AS, before)


def check(queues=2, rate=1e-4, **keys):
    prepare(scenario([rate] * queues, **keys)).check_learners()


def solve(queues, buffer, policy="lqf", **keys):
    """`solve` gives a policy a reason where the system itself is not refused."""
    found = queuesim.solve(scenario([0.1] * queues, each={"buffer": buffer}, **keys))
    raise queuesim.InputError(found.document["policies"][policy].get("reason"))


def log(text, clock="slotted", traffic=1, top=(), **keys):
    if text:
        Path("log.csv").write_text(text)
    check(1, {"kind": "trace", "file": "log.csv"} | keys, time=clock, traffic=traffic, **dict(top))


def hollow(name, size):
    """A file that takes no room on the disk."""
    with Path(name).open("wb") as file:
        file.truncate(size)
    return name


def nested_policy():
    stored = json.loads((Path(__file__).parent / "stored/format1/run/policy.json").read_text())
    top = {key: value for key, value in stored["policy"].items() if key != "parts"}
    for _ in range(most.POLICY_DEPTH):
        stored["policy"] = top | {"parts": [stored["policy"]], "numbers": [1]}
    Path("deep.json").write_text(json.dumps(stored))
    queuesim.load_policy("deep.json")


def nested_scenario():
    Path("deep.toml").write_text("name = " + "[" * (most.NESTING + 1) + "]" * (most.NESTING + 1))
    queuesim.load("deep.toml")


def own(state):
    return 0


def fleet(queues=1, **keys):
    check(queues, time="continuous", **keys)


def rostered(rows):
    Path("roster.csv").write_text("start,count\n" + "".join(f"{n},1\n" for n in range(rows)))
    fleet(server={"count": {"file": "roster.csv"}})


def named(kind, count):
    return [{"kind": kind, "name": f"{kind}{number}"} for number in range(count)]


STAFFED = {"time": "continuous", "every": 1, "targets": {"wait": 1}}
POOLED = {"every": 1, "period": 2, "horizon": None}
OUTAGE = {"at": 1, "servers": 1, "lasts": 1}
ENDLESS = {"attempts": float("inf"), "backoff": 1e-9}
PAIRS = [[f"q{q}", f"q{q + 1}"] for q in range(1, 60, 2)]
PHASES = most.PHASES + 1
MANY = most.ONLINE_PAIRS + 1
PAST = {
    "QUEUES": lambda: check(most.QUEUES + 1),
    "SERVERS": lambda: check(servers=[{"count": most.SERVERS}, {}]),
    "POOLS": lambda: check(servers=[{}] * (most.POOLS + 1)),
    "CONFLICT_GROUPS": lambda: check(conflicts=PAIRS[:1] * (most.CONFLICT_GROUPS + 1)),
    "CONFLICT_SETS": lambda: check(60, conflicts=PAIRS),
    "CONFLICT_SETS with channels": lambda: check(60, each={"connected": 0.5}, servers=[{}, {}]),
    "SCHEDULERS": lambda: check(schedulers=["lqf"] * (most.SCHEDULERS + 1)),
    "POLICIES": lambda: fleet(schedulers=named("lqf", 50), dispatchers=named("random", 41)),
    "CONCURRENCY": lambda: fleet(server={"concurrency": most.CONCURRENCY + 1, "slowdown": 0}),
    "OUTAGES": lambda: fleet(server={"outages": [OUTAGE] * (most.OUTAGES + 1)}),
    "CHANGES by a scaler": lambda: fleet(
        server={"max_count": 2, "cost": 1}, scalers=[{"kind": "hpa", "interval": 1e-9}]
    ),
    "CHANGES by failures": lambda: fleet(
        server={"uptime": 1e-9, "repair": 1e-9, "on_failure": "drop"}
    ),
    "ROSTER_ROWS": lambda: rostered(most.ROSTER_ROWS + 1),
    "ROSTER_ROWS of intervals": lambda: log(
        f"t\n0\n1\n{most.ROSTER_ROWS + 9}", "continuous", top=POOLED, time="t"
    ),
    "INTERVALS": lambda: fleet(every=1e-9, period=1),
    "SHIFT_PLACES": lambda: queuesim.plan(
        scenario([1], **STAFFED, period=10**4, plan={"shifts": [most.SHIFT_PLACES // 10**4 + 1]})
    ),
    "RETRIES": lambda: queuesim.run(
        scenario([0.9], each={"buffer": 1, "retry": ENDLESS}, time="continuous")
    ),
    "RETRIES that an overload makes certain": lambda: fleet(
        rate=2, each={"buffer": 1, "retry": ENDLESS | {"backoff": 1}}, horizon=1e5
    ),
    "TEAM_PLACES": lambda: fleet(
        20,
        servers=[{"count": 90_000}, *({"serves": [f"q{q + 1}"]} for q in range(20))],
        dispatchers=["random"],
    ),
    "HORIZON": lambda: check(horizon=most.HORIZON + 1),
    "REPLICATIONS": lambda: check(replications=most.REPLICATIONS + 1),
    "QUEUE_REPLICATIONS": lambda: check(11, replications=most.REPLICATIONS),
    "BUDGET": lambda: check(learn={"budget": most.BUDGET + 1}),
    "TRIALS": lambda: check(learn={"trials": most.TRIALS + 1}),
    "BATCH": lambda: check(1, {"kind": "poisson", "rate": most.BATCH + 1}),
    "PHASES": lambda: check(
        1,
        {"kind": "markov", "rates": [0] * PHASES, "transitions": [[1 / PHASES] * PHASES] * PHASES},
    ),
    "INITIAL": lambda: check(each={"initial": most.INITIAL + 1}),
    "WAITING": lambda: check(2, 1, horizon=most.WAITING + 9, replications=1),
    "RECORDS": lambda: check(2, 1, horizon=most.RECORDS + 9, replications=1, each={"deadline": 1}),
    "MEMORY": lambda: check(schedulers=[{"kind": own, "memory": most.MEMORY + 1}]),
    "INDEX_COEFFICIENTS": lambda: check(223, learn={"tune": "index"}),
    "POLICY_DEPTH": nested_policy,
    "NESTING": nested_scenario,
    "SCENARIO_BYTES": lambda: queuesim.load(hollow("big.toml", most.SCENARIO_BYTES + 1)),
    "POLICY_BYTES": lambda: queuesim.load_policy(hollow("big.json", most.POLICY_BYTES + 1)),
    "TRACE_BYTES": lambda: hollow("log.csv", most.TRACE_BYTES + 1) and log("", time="t"),
    "TRACE_SLOTS": lambda: log(f"t\n0\n1\n{most.TRACE_SLOTS}", time="t"),
    "TRACE_COPIES": lambda: log("n\n1\n0", traffic=most.TRACE_COPIES + 1, counts="n"),
    "INTERVAL_JOBS": lambda: log(
        f"t,n\n0,{most.INTERVAL_JOBS + 1}", time="t", counts="n", interval=9
    ),
    "INTERVAL_JOBS with sizes": lambda: log(
        "t,n,s\n" + f"0,{most.BATCH},1\n" * 1001, "continuous", time="t", counts="n", size="s"
    ),
    "SWEEP_POINTS": lambda: check(sweep={"rates": {"from": 0, "to": 1, "step": 1e-9}}),
    "STUDY_POINTS": lambda: check(study={"vary": {"seed": {"from": 0, "to": most.STUDY_POINTS}}}),
    "STUDY_SIZE": lambda: queuesim.study(
        scenario([0.01] * 10), vary={"seed": range(most.STUDY_POINTS)}
    ),
    "RAYS": lambda: check(sweep={"rays": most.RAYS + 1}),
    "JOBS": lambda: queuesim.run(scenario([0.1]), jobs=most.JOBS + 1),
    "ONLINE_STATES": lambda: check(each={"buffer": 16}, learn={"method": "psrl"}),
    "ONLINE_STATES of a network": lambda: check(
        each={"buffer": 10**6}, server={"count": 2}, learn={"method": "psrl"}
    ),
    "ONLINE_PAIRS": lambda: check(
        0,
        schedulers=[],
        mdp={"transitions": [[[1]] * MANY], "rewards": [[0] * MANY]},
        learn={"method": "psrl"},
    ),
    "EXACT_QUEUES": lambda: solve(most.EXACT_QUEUES + 1, 0),
    "EXACT_QUEUES of a network": lambda: solve(most.EXACT_QUEUES + 1, 0, time="continuous"),
    "EXACT_STATES": lambda: solve(2, 1050),
    "EXACT_STATES of a network": lambda: solve(2, 1050, time="continuous"),
    "EXACT_TRANSITIONS": lambda: solve(15, 1),
    "EXACT_TRANSITIONS of a network": lambda: solve(19, 1, server={"count": 2}),
    "EXACT_CHOICES": lambda: solve(
        3, 30, "optimal", time="continuous", servers=[{"preemptive": True}] * 8
    ),
}
# Past these the solver changes its method, or a run is no longer extended. Nothing is refused.
SWITCHES = {"EXACT_FILL", "DIAMETER_STATES", "EVENTS", "SIMPY_EVENTS"}
SWITCHES |= {"STORM_RETRIES", "STORM_BACKLOG"}


def test_every_limit_is_tried():
    assert {name.split()[0] for name in PAST} | SWITCHES == set(filter(str.isupper, vars(most)))


@pytest.mark.slow
@pytest.mark.parametrize("name", PAST)
def test_past_a_limit_is_refused(name):
    with pytest.raises(queuesim.InputError) as refusal:
        PAST[name]()
    limit, said = getattr(most, name.split()[0]), str(refusal.value)
    assert f"{limit:,}" in said or str(limit) in said or f"{limit / 2**20:g} M" in said, said
