"""Generated scenarios with dispatchers, shared servers, changing counts, failures and retries."""

import math

from cases import chances
from hypothesis import strategies as st
from networks import times

DISPATCHERS = [
    *({"kind": k} for k in ("shared", "random", "round_robin", "fewest_jobs", "least_work")),
    {"kind": "power_of", "choices": 3},
    {"kind": "admit", "below": 3},
]
SCALERS = [
    {"kind": "hpa", "target": 0.6, "window": 2, "interval": 0.5},
    {"kind": "hpa", "metric": "backlog", "target": 1.5, "window": 0, "interval": 0.5},
    {"kind": "square_root", "beta": 0.5, "window": 1, "interval": 0.5},
    {"kind": "fixed"},
]
SCHEDULERS = ["oldest_first", "lqf", "round_robin", "fair", "shortest_first", "serve_q1"]
SHARING = [
    {},
    {},
    {"preemptive": True},
    {"switchover": 0.2},
    {"concurrency": 2, "slowdown": 0},
    {"concurrency": 4, "slowdown": 0.3},
    {"concurrency": 3, "slowdown": [1, 1.5, 4]},
    {"concurrency": math.inf, "slowdown": 1},
]
positive = times.filter(lambda time: time["kind"] != "empirical")


@st.composite
def _queue(draw, names):
    renewal = st.builds(lambda gaps: {"kind": "renewal", "gaps": gaps}, times)
    queue = {"arrivals": draw(chances | renewal), "service": draw(times)}
    queue["buffer"] = buffer = draw(st.sampled_from([None, None, 1, 6]))
    queue["initial"] = draw(st.integers(0, buffer or 5))
    queue["discipline"] = draw(st.sampled_from(["fifo", "fifo", "lifo", "shortest"]))
    queue["patience"] = draw(st.none() | st.none() | times)
    queue["timeout"] = draw(st.sampled_from([None, None, 0.5, 2]))
    if draw(st.booleans()):
        queue["next"] = {draw(st.sampled_from(names)): 0.4}
    if draw(st.booleans()):
        attempts, factor = draw(st.sampled_from([2, 4])), draw(st.sampled_from([1, 2]))
        queue["retry"] = {"attempts": attempts, "backoff": draw(positive), "factor": factor}
    return queue


@st.composite
def _pool(draw, names, serves, scales):
    more = draw(st.lists(st.sampled_from(names), min_size=not serves, max_size=2))
    pool = {"serves": {name: draw(st.sampled_from([1, 1, 0.5, 2])) for name in [*serves, *more]}}
    pool |= {"count": draw(st.sampled_from([1, 2, 3, 9])), "cost": draw(st.sampled_from([0, 2]))}
    pool |= draw(st.sampled_from(SHARING))
    if scales:
        pool |= {"min_count": draw(st.integers(0, 1)), "max_count": 12}
        pool["startup"] = draw(st.sampled_from([0, 0.5, 1.2]))
    elif draw(st.booleans()):
        counts = [draw(st.integers(0, 3)), 0, draw(st.integers(1, 4))]
        period = draw(st.sampled_from([None, 6]))
        pool["count"] = {"counts": counts, "starts": [0, 2, 3.5], "period": period}
    if draw(st.booleans()):
        pool |= {"uptime": {"kind": "exponential", "mean": 5}, "repair": draw(positive)}
    if draw(st.booleans()):
        pool["outages"] = [{"at": at, "servers": 1, "lasts": 2.5} for at in (1, 2, 11)]
    if "uptime" in pool or "outages" in pool:
        pool["on_failure"] = draw(st.sampled_from(["resume", "drop"]))
    return pool


def _named(draw, letter, entries):
    chosen = draw(st.lists(st.sampled_from(entries), min_size=1, max_size=2))
    return [entry | {"name": f"{letter}{i}"} for i, entry in enumerate(chosen)]


@st.composite
def fleets(draw):
    """The keys of a small scenario, whose last policy mixes all its rules."""
    names = [f"q{q + 1}" for q in range(draw(st.integers(1, 3)))]
    lists = {
        "schedulers": _named(draw, "s", [{"kind": kind} for kind in SCHEDULERS]),
        "dispatchers": _named(draw, "d", DISPATCHERS),
        "scalers": _named(draw, "c", SCALERS if draw(st.booleans()) else SCALERS[-1:]),
    }
    scales = any(entry["kind"] != "fixed" for entry in lists["scalers"])
    count = draw(st.integers(1, 2))
    return lists | {
        "seed": draw(st.integers(0, 1000)),
        "time": "continuous",
        "queues": [draw(_queue(names)) for _ in names],
        "servers": [draw(_pool(names, names[p::count], scales)) for p in range(count)],
        "mixtures": {
            f"mixed_{key}": {entry["name"]: 0.5 for entry in entries}
            for key, entries in lists.items()
            if len(entries) > 1
        },
        "simulate": {"horizon": 60, "replications": 2},
    }
