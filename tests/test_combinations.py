"""Every cell of the table "What works with what" in docs/limits.md is tried, on both clocks."""

import re
from functools import cache
from pathlib import Path

import pytest
from cases import MARKOVIAN, scenario
from whole_schema import log

import queuesim
from queuesim.gym import QueuesEnv
from queuesim.setup import prepare

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
TABLE = PAGE.read_text().partition("## What works with what")[2].partition("\n#")[0]
HEAD, _, *ROWS = (
    [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\|.*", TABLE)
)
FAST, FIXED = {"kind": "exponential", "mean": 0.5}, {"kind": "deterministic", "mean": 0.5}
TRACE = {"kind": "trace", "data": log(), "time": "seconds", "counts": False}
TIMETABLE = {"kind": "timetable", "rates": [0.1, 0.9], "starts": [0, 2]}
BATCH, ON_OFF = MARKOVIAN[1:3]
HPA = {"kind": "hpa", "interval": 1, "window": 2}
OUTAGE = {"at": 5, "servers": 1, "lasts": 5}
MDP = {"transitions": [[[1], [1]]], "rewards": [[0, 1]], "controllers": {"lqf": [[0.5, 0.5]]}}


def first(**keys):
    return {f"queues.q1.{key}": value for key, value in keys.items()}


def only(kind):
    return {"schedulers": [{"kind": kind, "name": "lqf"}]}


# The changes that bring each row's feature in; or a pair of them, for slots and continuous time.
FEATURES = {
    "several servers (`count`)": {"server.count": 2},
    "pools and speeds (`[[servers]]`)": {"servers": [{"serves": {"q1": 0.5}}, {}]},
    "`preemptive` servers": {"server.preemptive": True},
    "`switchover`, in whole slots or exponential": (
        {"server.switchover": 1},
        {"server.switchover": FAST},
    ),
    "any other `switchover`": {"server.switchover": FIXED},
    "`dispatchers`": {"server.count": 2, "dispatchers": ["random"]},
    "`concurrency` and `slowdown`": {"server.concurrency": 2, "server.slowdown": 0.5},
    "`scalers`": {"server": {"max_count": 3, "cost": 1}, "scalers": [HPA]},
    "`uptime` and `repair`": {"server": {"uptime": FAST, "repair": 0.1, "on_failure": "drop"}},
    "`outages`": {"server": {"outages": [OUTAGE], "on_failure": "resume"}},
    "`timeout`": first(timeout=1),
    "`retry`": first(retry={"attempts": 2, "backoff": 0.5}),
    "`conflicts`": {"servers": [{"serves": {"q1": 0.5}}, {}], "conflicts": [["q1", "q2"]]},
    "routes (`next`)": first(next={"q1": 0.2, "q2": 0.5}),
    "a closed network": {
        "queues": [{"next": "q2", "initial": 2}, {"next": "q1"}],
        "sweep": None,
    },
    "a queue with no `buffer`": {"queues.q2.buffer": None, "queues.q1.arrivals": 0.1},
    "`success` under 1": first(success=0.7),
    "channels (`connected`)": first(connected=0.7),
    "exponential `service`": first(service=FAST),
    "any other `service`": first(service=FIXED),
    '`discipline = "lifo"`': first(discipline="lifo"),
    '`discipline = "shortest"`': first(discipline="shortest"),
    "exponential `patience`": first(patience=FAST),
    "any other `patience`": first(patience=0.5),
    "`deadline`": first(deadline=1),
    "`batch` arrivals": (first(arrivals=BATCH), first(arrivals=BATCH | {"rate": 0.5})),
    "`markov` and `on_off` arrivals": first(arrivals=ON_OFF),
    "a `timetable` with a `period`": first(arrivals=TIMETABLE | {"period": 4}),
    "a `timetable` with none": first(arrivals=TIMETABLE),
    "`renewal` arrivals": first(arrivals={"kind": "renewal", "gaps": FIXED}),
    "a log (`trace`)": first(arrivals=TRACE),
    "a log with each job's `size`": first(arrivals=TRACE | {"size": "size"}),
    "`discount`": {"discount": 0.9},
    "a scheduler that reads ages, as `oldest_first` does": only("oldest_first"),
    "a scheduler that keeps accounts, as `fair` does": only("fair"),
    "`shortest_first`": only("shortest_first"),
    "an `[mdp]` in place of queues": {"mdp": MDP, "queues": [], "schedulers": [], "sweep": None},
}


def base(clock):
    sweep = {"points": [[0.1, 0.1]], "longest": 1024}
    return scenario((0.7, 0.5), ["lqf"], 50, 2, {"buffer": 2}, time=clock, sweep=sweep)


@cache
def plain(clock):
    return queuesim.run(base(clock)).document["policies"]


def run(case):
    assert queuesim.run(case).document["policies"] != plain(case.time), "the key is ignored"


def solve(case):
    if reason := queuesim.solve(case).document["policies"]["lqf"].get("reason"):
        raise queuesim.InputError(reason)


def sweep(case):
    assert not queuesim.sweep(case, jobs=1).document["failures"]


def learner(**keys):
    def check(case):
        prepare(case.replace({"learn": keys})).check_learners()

    return check


USES = {
    "`run`, `study`": run,
    "`solve`": solve,
    "`sweep`": sweep,
    "tuning": learner(tune="index"),
    "`exact_pg`": learner(method="exact_pg"),
    "online learners": learner(method="ucrl2"),
    "`Queues-v0`": lambda case: QueuesEnv(case).reset(seed=0),
}
WORDS = {(1, 1): "yes", (1, 0): "slots", (0, 1): "continuous", (0, 0): "no"}


def works(use, clock, changes):
    try:
        use(base(clock).replace(changes))
    except queuesim.InputError:
        return False
    return True


def test_the_table_has_every_row_and_column():
    assert (HEAD[1:], [row[0] for row in ROWS]) == (list(USES), list(FEATURES))


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_the_table_is_true(row):
    changes = given if isinstance(given := FEATURES[row[0]], tuple) else (given, given)
    found = [
        WORDS[works(use, "slotted", changes[0]), works(use, "continuous", changes[1])]
        for use in USES.values()
    ]
    assert found == row[1:]
