"""Learned rules on the field's standard networks, with default settings, judged on fresh numbers.

`python benchmarks/networks.py [--seeds N] [CASE ...]` runs some of them, such as `line_6 n_model`.
"""

import argparse
import time

import numpy as np
from targets import finish, report

import queuesim

INDEX = {"learn": {"tune": "index"}}
# Queues: the backlog of Dai and Gluzman's PPO (2022), and the lowest that we found published.
LINES = {6: (14.13, 13.6), 9: (23.27, 21.3), 12: (32.17, 29.4)}
LINES |= {15: (39.30, 36.2), 18: (51.47, 42.9), 21: (55.12, 52.8)}
# Each arrival rate, the second server's rate, the optimum, and a horizon for an interval under 1%.
# The heavy optimum is the solver's, which is under the published 15.228.
CRISS_CROSS = {
    "light": (0.3, 1.5, 0.671, 3e5),
    "medium": (0.6, 1.5, 2.084, 3e5),
    "heavy": (0.9, 1.0, 15.094, 2e6),
}
BUILT_IN = ["c_mu", "max_pressure", "max_weight", "lqf", "oldest_first"]


def runs(scenario, seeds):
    """Each seed's document. The time is the whole run's, judging included, summed over cores."""
    documents = []
    for seed in range(1, seeds + 1):
        began = time.process_time()
        documents.append(found := queuesim.run(scenario.replace({"seed": seed})).document)
        found["seconds"] = time.process_time() - began
        cost, learning = found["policies"]["learned"]["cost"], found["learning"]
        print(
            f"  seed {seed}: {cost['mean']:.4f} ({cost['low']:.4f} to {cost['high']:.4f}), "
            f"{learning['slots']:.2g} slots, {found['seconds']:.0f} s of CPU"
            + (f", kept {learning['kept']}" if learning["kept"] else ""),
            flush=True,
        )
    return documents


def costs(documents, name="learned", part="mean"):
    return np.array([document["policies"][name]["cost"][part] for document in documents])


def summarise(what, figures, most=np.inf):
    report(f"{what}, the median", np.median(figures))
    report("and the worst", max(figures), most=most)


def line(size, seeds):
    stations, means = size // 3, [8, 2, 4, 6, 7, 1]
    queues = [{"service": {"kind": "exponential", "mean": means[k % 6]}} for k in range(size)]
    for k, queue in enumerate(queues[:-3], 1):
        queue["next"] = f"q{k + 3}"
    queues[-3]["next"] = "q2"
    queues[0]["arrivals"] = queues[2]["arrivals"] = 9 / 140
    servers = [
        {"serves": [f"q{3 * s + k}" for k in (1, 2, 3)], "preemptive": True}
        for s in range(stations)
    ]
    simulate = {"horizon": 1e7 / stations}
    keys = {"time": "continuous", "queues": queues, "servers": servers, "simulate": simulate}
    found, (ppo, lowest) = runs(queuesim.Scenario(**keys, **INDEX), seeds), LINES[size]
    report(f"a line of {size} queues: the median backlog", np.median(costs(found)), most=lowest)
    report("the worst", costs(found).max())
    report("the highest end of an interval", costs(found, part="high").max(), most=ppo)
    report("the most seconds of CPU", max(each["seconds"] for each in found), most=2 * 300)


def criss_cross(regime, seeds):
    rate, second, optimum, horizon = CRISS_CROSS[regime]
    changes = {"queues.q1.arrivals": rate, "queues.q3.arrivals": rate, "schedulers": []}
    changes |= {"queues.q2.service.mean": 1 / second, "simulate.horizon": horizon}
    found = costs(runs(queuesim.load("criss_cross", changes | INDEX), seeds))
    summarise(f"criss-cross, {regime}: % over the optimum", 100 * (found / optimum - 1), 1)


def threshold(state):
    needed = state.backlog[0] > state.params[0] or state.lengths[1] == 0
    return 0 if state.pool == 0 or (needed and state.lengths[0] > 0) else 1


def n_model(seeds):
    """Each answer is set against the whole thresholds from 8 to 15, on the same fresh numbers."""
    entry = {"kind": threshold, "params": [40], "ranges": [[0, 40]]}
    tuning = queuesim.load("n_model", {"schedulers": [entry], "learn": {"tune": "threshold"}})
    found = [int(each["learning"]["params"][0]) for each in runs(tuning, seeds)]
    tried = sorted({*range(8, 16), *found})
    entries = [{"kind": threshold, "name": f"at_{n}", "params": [n]} for n in tried]
    judged = queuesim.run(queuesim.load("n_model", {"schedulers": entries, "seed": 0})).document
    cost = {n: costs([judged], f"at_{n}")[0] for n in tried}
    print(f"  thresholds {found}; the best is {min(cost, key=cost.get)}")
    gaps = [100 * (cost[n] / min(cost.values()) - 1) for n in found]
    summarise("the N-model: % over the best threshold", gaps, 1)


def against_built_in(name, seeds):
    found = runs(queuesim.load(name, INDEX | {"schedulers": BUILT_IN}), seeds)
    best = min(BUILT_IN, key=lambda rule: costs(found, rule).mean())
    print(f"  the best built-in rule is {best}, with {costs(found, best).mean():.4f}")
    # A rule gives way only to one that is better by over 0.2%.
    summarise(f"{name}: % over it", 100 * (costs(found) / costs(found, best) - 1), 0.2)


def under_a_target(seeds):
    """With no slot wasted the total backlog is fixed, and q2 may hold its rate times the limit."""
    for (first, second), limit in ((0.3, 0.4), 1.5), ((0.45, 0.45), 4):
        orders = [
            {"kind": "priority", "name": o[0], "order": o} for o in (["q1", "q2"], ["q2", "q1"])
        ]
        queues = [{"arrivals": first, "cost": 3}, {"arrivals": second, "targets": {"delay": limit}}]
        found = runs(queuesim.Scenario(queues=queues, schedulers=orders, learn={}), seeds)
        total = first + second + first * second / (1 - first - second)
        optimum = 3 * total - 2 * second * limit
        what = f"a delay target at a load of {first + second:.1f}"
        summarise(f"{what}: % over the optimum", 100 * (costs(found) / optimum - 1), 3)
        met = [each["policies"]["learned"]["targets"] == "met" for each in found]
        report("the share of seeds that meet it", np.mean(met), least=1)


CASES = {f"line_{size}": (line, size) for size in LINES}
CASES |= {f"criss_cross_{regime}": (criss_cross, regime) for regime in CRISS_CROSS}
CASES |= {name: (against_built_in, name) for name in ("rybko_stolyar", "path_graph")}
CASES |= {"n_model": (n_model,), "target": (under_a_target,)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    for case in given.cases:
        function, *arguments = CASES[case]
        print(case, flush=True)
        function(*arguments, given.seeds)
    finish()
