"""Generated scenarios with several servers, routes, conflicts and real jobs."""

from cases import chances, durations
from hypothesis import strategies as st

# Tenths, whose sums coincide but for rounding.
tenths = st.sampled_from([0.1, 0.2, 0.3, 0.5, 1]).map(
    lambda t: {"kind": "deterministic", "mean": t}
)
times = durations | tenths


@st.composite
def _queue(draw, names, first, continuous):
    buffer = draw(st.sampled_from([None, None, 0, 1, 4, 30]))
    queue = {"buffer": buffer, "initial": draw(st.integers(0, 5 if buffer is None else buffer))}
    queue |= {"cost": draw(st.integers(0, 3)), "drop_cost": draw(st.integers(0, 3))}
    queue["deadline"] = draw(st.sampled_from([None, None, 0.3, 2]))
    onward = draw(st.lists(st.sampled_from(names), unique=True, max_size=2))
    if onward == names[first + 1 : first + 2] != []:
        queue["next"] = onward[0]
    elif onward:
        queue["next"] = dict.fromkeys(onward, 0.3)
    if continuous:
        renewal = st.builds(lambda gaps: {"kind": "renewal", "gaps": gaps}, times)
        return queue | {
            "arrivals": draw(chances | renewal),
            "service": draw(times),
            "discipline": draw(st.sampled_from(["fifo", "fifo", "lifo", "shortest"])),
            "patience": draw(st.none() | st.none() | st.just(0) | times),
        }
    queue["arrivals"] = draw(chances | st.just({"kind": "poisson", "rate": 1.2}))
    return queue | {key: draw(st.sampled_from([1, 1, 0.6])) for key in ("success", "connected")}


@st.composite
def _pool(draw, names, serves, continuous):
    more = draw(st.lists(st.sampled_from(names), min_size=not serves, max_size=2))
    speeds = st.sampled_from([1, 1, 0.5, 2 if continuous else 1])
    return {
        "count": draw(st.sampled_from([1, 1, 2, 3, 70])),
        "serves": {name: draw(speeds) for name in [*serves, *more]},
        "preemptive": continuous and draw(st.booleans()),
        "switchover": draw(st.just(0) | st.just(0) | (times if continuous else st.integers(1, 3))),
    }


@st.composite
def networks(draw, continuous):
    """The keys of a small scenario, whose mixture `mix` holds all its schedulers."""
    names = [f"q{q + 1}" for q in range(draw(st.integers(1, 4)))]
    queues = [draw(_queue(names, q, continuous)) for q in range(len(names))]
    count = draw(st.integers(1, 3))
    servers = [draw(_pool(names, names[p::count], continuous)) for p in range(count)]
    groups = st.lists(st.sampled_from(names), min_size=1, max_size=3, unique=True)
    kinds = ["lqf", "max_weight", "c_mu", "max_pressure", "exhaustive", "round_robin", "fair"]
    kinds += ["oldest_first", "earliest_deadline", "serve_q1", *["shortest_first"] * continuous]
    entries = [{"kind": kind} for kind in kinds] + [
        {"kind": "lqf", "ties": "random"},
        {"kind": "random", "shares": [1 / len(names)] * len(names)},
        {"kind": "priority", "order": names[::-1]},
    ]
    chosen = draw(st.lists(st.sampled_from(entries), min_size=1, max_size=3))
    schedulers = [entry | {"name": f"s{i}"} for i, entry in enumerate(chosen)]
    mix = {entry["name"]: 1 / len(schedulers) for entry in schedulers}
    return {
        "seed": draw(st.integers(0, 1000)),
        "time": "continuous" if continuous else "slotted",
        "queues": queues,
        "servers": servers,
        "conflicts": draw(st.none() | st.lists(groups, min_size=1, max_size=2)),
        "schedulers": schedulers,
        "mixtures": {"mix": mix | {"dwell": draw(st.sampled_from([1, 1, 3]))}},
        "simulate": {"horizon": 100, "replications": 2},
    }
