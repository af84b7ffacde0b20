"""Scenarios, made by hand and generated, and a check of an estimate against the truth."""

from hypothesis import strategies as st

import queuesim

SERVE = ["serve_q1", "serve_q2"]
HALF = {"half": {"serve_q1": 0.5, "serve_q2": 0.5}}
TOML = """
schedulers = ["serve_q1", "serve_q2", "lqf"]

[[queues]]
arrivals = 0.3
buffer = 5

[[queues]]
arrivals = 0.4
buffer = 5

[simulate]
horizon = 2000
replications = 4
"""


def scenario(rates, schedulers=("lqf",), horizon=1e5, replications=20, each=None, **keys):
    """`each` holds the queues' other keys: one value for all, or a tuple of one a queue."""
    queues = [
        {"arrivals": rate}
        | {k: v[q] if isinstance(v, tuple) else v for k, v in (each or {}).items()}
        for q, rate in enumerate(rates)
    ]
    simulate = {"horizon": horizon, "replications": replications} | keys.pop("simulate", {})
    return queuesim.Scenario(queues=queues, schedulers=schedulers, simulate=simulate, **keys)


def setup_case(schedulers, **keys):
    each = {"buffer": 40, "cost": (6, 1)}
    return scenario((0.15, 0.45), schedulers, each=each, server={"switchover": 1}, **keys)


def policies(*arguments, engine="auto", **keys):
    return queuesim.run(scenario(*arguments, **keys), engine=engine).document["policies"]


def covers(estimate, truth):
    """Within twice the 95% half-width: about four standard errors."""
    return abs(estimate["mean"] - truth) <= 2 * (estimate["high"] - estimate["mean"]) + 1e-9


chances = st.sampled_from([0, 0.1, 0.25, 0.5, 0.8, 1])
durations = st.sampled_from(
    [
        {"kind": "exponential", "mean": 0.7},
        {"kind": "deterministic", "mean": 0.5},
        {"kind": "deterministic", "mean": 0.1},  # whose sums meet the others but for rounding
        {"kind": "gamma", "mean": 1.3, "scv": 0.4},
        {"kind": "gamma", "mean": 0.3, "scv": 3},
        {"kind": "lognormal", "mean": 1, "scv": 2},
        {"kind": "empirical", "values": [0, 0.25, 2]},
    ]
)
MARKOVIAN = [
    {"kind": "poisson", "rate": 0.6},
    {"kind": "batch", "sizes": [0, 5], "probabilities": [0.9, 0.1]},
    {"kind": "on_off", "rate": 0.9, "on": 5, "off": 12},
    {"kind": "markov", "rates": [0.1, 0.7], "transitions": [[0.9, 0.1], [0.3, 0.7]]},
]
TIMETABLE = {
    "kind": "timetable",
    "rates": [0.1, 2],
    "starts": [0, 30],
    "period": 40,
    "poisson": True,
}


@st.composite
def scenarios(draw, continuous=False, solvable=False):
    """The keys of a small scenario, whose mixture `mix` holds all its schedulers."""
    count = draw(st.integers(1, 2 if solvable else 4))
    names, queues = [f"q{q + 1}" for q in range(count)], []
    for _ in names:
        buffer = draw(st.integers(0, 3) if solvable else st.sampled_from([None, 0, 1, 4, 30]))
        queue = {"buffer": buffer, "initial": draw(st.integers(0, 5 if buffer is None else buffer))}
        queue |= {"cost": draw(st.integers(0, 3)), "drop_cost": draw(st.integers(0, 3))}
        if continuous:
            renewal = st.builds(lambda gaps: {"kind": "renewal", "gaps": gaps}, durations)
            queue |= {"arrivals": draw(chances | renewal), "service": draw(durations)}
        else:
            tables = st.sampled_from(MARKOVIAN + [TIMETABLE] * (not solvable))
            queue |= {"arrivals": draw(chances | tables)}
            queue |= {key: draw(st.sampled_from([1, 1, 0.6])) for key in ("success", "connected")}
        queues.append(queue)
    kinds = ["lqf", "lcq", "max_weight", "exhaustive", *(f"serve_{name}" for name in names)]
    kinds += [] if solvable else ["round_robin", "oldest_first"]
    entries = [{"kind": kind} for kind in kinds] + [
        {"kind": "lqf", "ties": "random"},
        {"kind": "random", "shares": [1 / count] * count},
        {"kind": "priority", "order": names[::-1]},
    ]
    chosen = draw(st.lists(st.sampled_from(entries), min_size=1, max_size=3))
    schedulers = [entry | {"name": f"s{i}"} for i, entry in enumerate(chosen)]
    mix = {entry["name"]: 1 / len(schedulers) for entry in schedulers}
    return {
        "seed": draw(st.integers(0, 1000)),
        "time": "continuous" if continuous else "slotted",
        "queues": queues,
        "schedulers": schedulers,
        "mixtures": {"mix": mix | {"dwell": 1 if solvable else draw(st.sampled_from([1, 1, 3]))}},
        "server": {
            "switchover": draw(st.just(0) | (durations if continuous else st.integers(1, 3)))
        },
    }
