"""Scenarios whose numbers every release must keep. They use only the public interface.

`format1.json` holds what commit 975c057 gave for them, and the gates that it learned are beside
it. Never regenerate them from later code. Those in continuous time drop no job, since jobs are now
numbered as they are offered.
"""

from pathlib import Path

import queuesim

COUNTS = "arrived", "served", "dropped", "remaining"
SMALL = {"horizon": 3000, "replications": 3, "warmup": 500}
PRIORITY = {"kind": "priority", "order": ["q2", "q1"]}
RANDOM = {"kind": "random", "shares": [0.45, 0.55]}
GAMMA = {"kind": "gamma", "mean": 0.5, "scv": 0.5}
LOGNORMAL = {"kind": "lognormal", "mean": 1.2, "scv": 1.5}
ON_OFF = {"kind": "on_off", "rate": 0.6, "on": 5, "off": 12}
MIXED = {"even": {"lqf": 0.5, "priority": 0.5}, "slow": {"lqf": 0.3, "priority": 0.7, "dwell": 3}}
GATE = {"mixture": "gated", "budget": 4000}


def threshold(state):
    state.memory[0] += 1
    return 1 if state.lengths[1] > state.params[0] or state.random < 0.3 else 0


def two(first, second, schedulers, **keys):
    keys = {"seed": 7, "simulate": SMALL} | keys
    return queuesim.Scenario(queues=[first, second], schedulers=schedulers, **keys)


def trace(**changes):
    return queuesim.load("requests", {"learn": None, "simulate.warmup": 0} | changes)


CASES = {
    "slots": lambda: two(
        {"arrivals": 0.3, "buffer": 4, "drop_cost": 5, "initial": 2},
        {"arrivals": 0.4, "cost": 2},
        ["lqf", PRIORITY, RANDOM, "oldest_first", {"kind": threshold, "params": [2]}],
        mixtures=MIXED,
    ),
    "channels": lambda: two(
        {"arrivals": ON_OFF, "connected": 0.6, "success": 0.9},
        {"arrivals": {"kind": "poisson", "rate": 0.3}, "connected": 0.7, "buffer": 6},
        ["lcq", "max_weight", {"kind": "lqf", "ties": "random"}],
    ),
    "switch-over and a gate": lambda: two(
        {"arrivals": 0.15, "cost": 6},
        {"arrivals": 0.3},
        ["exhaustive", "round_robin", PRIORITY],
        server={"switchover": 2},
        learn=GATE,
    ),
    "discounted": lambda: two(
        {"arrivals": 0.3},
        {"arrivals": 0.4},
        ["serve_q1", "serve_q2"],
        discount=0.5,
        simulate={"horizon": 300, "replications": 2, "warmup": 0},
        learn={"budget": 3000},
    ),
    "continuous": lambda: two(
        {"arrivals": 0.5, "service": GAMMA, "initial": 1},
        {"arrivals": {"kind": "renewal", "gaps": LOGNORMAL | {"mean": 3}}, "service": LOGNORMAL},
        ["lqf", PRIORITY, RANDOM, "oldest_first", "max_weight", {"kind": threshold, "params": [2]}],
        time="continuous",
        mixtures=MIXED,
    ),
    "continuous switch-over and a gate": lambda: two(
        {"arrivals": 0.2, "cost": 4},
        {"arrivals": 0.3, "service": {"kind": "empirical", "values": [0, 0.5, 2]}},
        ["exhaustive", "round_robin", PRIORITY],
        time="continuous",
        server={"switchover": {"kind": "exponential", "mean": 0.3}},
        learn=GATE,
    ),
    "a replay": lambda: trace(**{"simulate.replications": 1, "simulate.horizon": 8989}),
    "a resampled trace": lambda: trace(
        **{"simulate.replications": 2, "simulate.block": 200, "simulate.horizon": 3000}
    ),
    "a replay in continuous time": lambda: trace(
        **{"time": "continuous", "simulate.replications": 1, "simulate.horizon": 3000}
        | {"queues.interactive.buffer": 10**6, "queues.batch.buffer": 10**6}
    ),
}


def numbers(case, engine):
    scenario = CASES[case]()
    if "gate" in case:  # as the release learned it; a run now keeps a scheduler that beats it
        gate = {"kind": "policy", "file": Path(__file__).with_name(f"gate_{scenario.time}.json")}
        schedulers = [*scenario.document()["schedulers"], gate]
        scenario = scenario.replace({"learn": None, "schedulers": schedulers})
    policies = queuesim.run(scenario, engine=engine).document["policies"]
    return {
        name.replace("policy", "learned"): {
            "counts": [[queue[count] for count in COUNTS] for queue in policy["queues"]],
            "means": [policy[metric]["mean"] for metric in ("cost", "delay")],
        }
        for name, policy in policies.items()
    }
