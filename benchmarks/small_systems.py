"""A mixture, a gate and the index rule on random small systems, against the exact solver.

`python benchmarks/small_systems.py [FIRST LAST]` runs some of the 50.
"""

import sys
import tempfile

import numpy as np
from targets import finish, report

import queuesim

LEARNERS = {"mixture": {}, "gate": {"mixture": "gated"}, "index": {"tune": "index"}}


def system(number):
    """One server. Every fourth is in continuous time, where jobs abandon."""
    rng, continuous = np.random.default_rng(number), number % 4 == 3
    count = 2 + (rng.random() < 0.3)
    load = rng.uniform(1, 1.3) if rng.random() < 0.3 else rng.uniform(0.5, 0.95)
    queues = []
    for share in rng.dirichlet([3] * count):
        speed = rng.uniform(0.5, 1)
        queue = {
            "arrivals": min(load * share * speed, 0.95),
            "buffer": int(rng.integers(3, 30 if count == 2 else 9)),
            "cost": rng.uniform(1, 5),
            "drop_cost": rng.choice([0.0, 10.0, 100.0]),
        }
        if continuous:
            queue["service"] = {"kind": "exponential", "mean": 1 / speed}
            queue["patience"] = {"kind": "exponential", "mean": rng.uniform(3, 30)}
        queues.append(queue if continuous else queue | {"success": speed})
    server, schedulers = {}, ["c_mu", "lqf"]
    if rng.random() < 0.5:
        move = int(rng.integers(1, 4))
        server["switchover"] = {"kind": "exponential", "mean": move} if continuous else move
        schedulers.append("exhaustive")
    time = "continuous" if continuous else "slotted"
    keys = {"server": server, "schedulers": schedulers, "simulate": {"horizon": 100}}
    return queuesim.Scenario(time=time, queues=queues, seed=number, **keys)


def exact_costs(scenario):
    policies = queuesim.solve(scenario).document["policies"]
    return {name: policy["cost"] for name, policy in policies.items()}


def learned_cost(scenario, learn, best):
    """The solver takes no dwell, so such a mixture is simulated beside the best scheduler."""
    with tempfile.TemporaryDirectory() as folder:
        found = queuesim.run(scenario.replace({"learn": learn}), jobs=1, out=folder).document
        policy = queuesim.load_policy(folder)
    if (dwell := found["learning"]["dwell"]) == 1:
        if "exact" in found:  # a run has it only where it is cheap
            return found["exact"]["learned"]["cost"]
        return exact_costs(scenario.replace({"schedulers": [policy]}))["policy"]
    mixtures = {"learned_again": found["learning"]["weights"] | {"dwell": dwell}}
    again = scenario.replace({"mixtures": mixtures, "simulate.horizon": 1e5, "seed": 99})
    policies = queuesim.run(again, jobs=1).document["policies"]
    ours, theirs = (policies[name]["cost"]["mean"] for name in ("learned_again", best[0]))
    return best[1] * ours / theirs


def percentages(number):
    """Of each learner: over the best scheduler, and over the optimum."""
    costs = exact_costs(scenario := system(number))
    listed = [(entry.label, costs[entry.label]) for entry in scenario.schedulers]
    best = min(listed, key=lambda pair: pair[1])
    ends = np.array([learned_cost(scenario, learn, best) for learn in LEARNERS.values()])
    return 100 * (ends / [[best[1]], [costs["optimal"] or np.nan]] - 1)


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:] or (0, 49))
    found = []
    for number in range(first, last + 1):
        found.append(each := percentages(number))
        print(f"  system {number}: {each[0].round(2)}, and {each[1].round(2)}", flush=True)
    for name, (start, optimum) in zip(LEARNERS, np.transpose(found), strict=True):
        report(f"{name}: the worst % over its best start", start.max(), most=2)
        report("the median % over the optimum", np.nanmedian(optimum))
        report("the worst", np.nanmax(optimum))
    finish()
