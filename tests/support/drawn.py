"""Small results that between them have every figure. Each is made once."""

from functools import cache
from pathlib import Path

import queuesim

STORED = Path(__file__).parents[1] / "stored" / "format1"
# Names that matplotlib would read as mathematics, or hide from a legend.
QUEUE, POLICY = "$a^$", "_$b_$"


def service(**keys):
    """Two classes on a pool, in milliseconds, with a target each."""
    queues = [
        {"name": QUEUE, "arrivals": 8, "targets": {"wait_p90": "400ms"}},
        {"name": "batch", "arrivals": 4, "targets": {"wait": "2s"}},
    ]
    return queuesim.Scenario(
        time="continuous",
        queues=[q | {"service": {"kind": "exponential", "mean": "200ms"}} for q in queues],
        server={"count": 3},
        schedulers=[{"kind": "lqf", "name": POLICY}, "oldest_first", "serve_batch"],
        simulate={"horizon": 200, "replications": 4},
        **keys,
    )


def _small(name, **changes):
    return queuesim.load(name, {"simulate.horizon": 500, "simulate.replications": 3} | changes)


_MAKERS = {
    "service": lambda: queuesim.run(service()),
    "study": lambda: queuesim.study(
        service(study={"vary": {"traffic": [1, 1.5], "server.count": [2, 4, 6]}}), jobs=1
    ),
    "gate": lambda: queuesim.run(
        _small(
            "setup_gated",
            **{
                "learn.budget": 3e4,
                "learn.trials": 2,
                "queues.q1.buffer": 5,
                "queues.q2.buffer": 5,
            },
        )
    ),
    "optimal": lambda: queuesim.run(
        _small(
            "two_queues",
            traffic=0.5,
            schedulers=["serve_q1", "serve_q2", "optimal"],
            learn={"budget": 1e3, "over": ["serve_q1", "serve_q2"]},
        )
    ),
    "network": lambda: queuesim.run(_small("rybko_stolyar", learn=None)),
    "fleet": lambda: queuesim.run(
        _small("retry_storm", dispatchers=["fewest_jobs", "random"], **{"simulate.horizon": 200})
    ),
    "calls": lambda: queuesim.run(queuesim.load("calls", {"simulate.replications": 3})),
    "plan": lambda: queuesim.plan(
        queuesim.load("calls", {"every": "2h", "targets.wait_p80": "20s"}), jobs=1
    ),
    "spge": lambda: queuesim.run(_small("figure3a", **{"learn.rounds": 3, "learn.trials": 2})),
    "mdp": lambda: queuesim.run(_small("riverswim", **{"learn.budget": 500, "learn.trials": 2})),
}


@cache
def result(name):
    if name in _MAKERS:
        return _MAKERS[name]()
    return queuesim.load_results(STORED.parent / name)
