"""A real log: the fewest servers for its targets.

`python benchmarks/real_log.py FOLDER [servers] [replicas]` needs the two files of the Azure LLM
inference trace of 2023, which docs/benchmarks.md credits and says where to get.
"""

import argparse
from pathlib import Path

import queuesim

LIMITS = {"conv": "2s", "code": "20s"}  # on the 99th percentile of the wait
RULES = [
    "oldest_first",
    "shortest_first",
    "fair",
    {"kind": "priority", "name": "conv_first", "order": ["conv", "code"]},
    {"kind": "priority", "name": "code_first", "order": ["code", "conv"]},
]


def head_start(state):
    """Oldest first, where a conv request counts as older by `params[0]` seconds."""
    if state.lengths[0] == 0 or state.lengths[1] == 0:
        return 0 if state.lengths[0] else 1
    return 0 if state.ages[0] + state.params[0] >= state.ages[1] else 1


def scenario(folder, **keys):
    queues = [
        {
            "name": name,
            "targets": {"wait_p99": limit},
            "arrivals": {
                "kind": "trace",
                "file": folder / f"AzureLLMInferenceTrace_{name}.csv",
                "time": "TIMESTAMP",
                "size": {"ContextTokens": "0.2ms", "GeneratedTokens": "20ms"},
            },
        }
        for name, limit in LIMITS.items()
    ]
    keys = {"schedulers": RULES} | keys
    return queuesim.Scenario(time="continuous", queues=queues, **keys)


def fewest(what, scenario, counts):
    """Print the fewest servers from which every larger count that was tried meets the targets."""
    points = queuesim.study(scenario, vary={"server.count": counts}).document["points"]
    print(f"{what}, from {counts[0]} to {counts[-1]} servers:", flush=True)
    for name in points[0]["policies"]:
        met = [point["policies"][name]["targets"] == "met" for point in points]
        least = next((count for i, count in enumerate(counts) if all(met[i:])), "more")
        print(f"  {name}: {least}   {''.join('+' if each else '-' for each in met)}", flush=True)


def servers(folder):
    fewest("the whole log", scenario(folder), range(30, 61))
    tuned = {"kind": head_start, "params": [0], "ranges": [[0, 60]]}
    for what, keys in {
        "a learned mixture": {"learn": {}},
        "the index rule": {"learn": {"tune": "index"}},
        "a tuned head start": {"learn": {"tune": "head_start"}, "schedulers": [*RULES, tuned]},
    }.items():
        fewest(f"the held-out part, with {what}", scenario(folder, **keys), range(30, 37))


def replicas(folder):
    """Each runs eight requests at once. A scaler starts with as many as the whole log needs."""
    server = {"concurrency": 8, "slowdown": 0.05}
    dispatchers = ["shared", "fewest_jobs", "least_work", "round_robin"]
    fixed = scenario(folder, schedulers=["oldest_first"], dispatchers=dispatchers, server=server)
    fewest("the whole log", fixed, range(5, 12))
    fewest("the held-out part", fixed.replace({"learn.budget": 100}), range(5, 12))
    scalers = ["hpa", "square_root"]
    rivals = [{"name": "hpa_with_index", "tune": ["dispatch_index", "hpa"]}]
    rivals += [{"name": f"{scaler}_alone", "tune": scaler} for scaler in scalers]
    learn = {"tune": ["dispatch_index", "square_root"], "compare": rivals}
    server |= {"count": 8, "max_count": 20, "startup": "60s"}
    found = queuesim.run(fixed.replace({"server": server, "scalers": scalers, "learn": learn}))
    learners = {"learned": found.document["learning"], **found.document["compared"]}
    for name, policy in found.document["policies"].items():
        waits = [f"{queue['wait_p99']['mean']:.3g}" for queue in policy["queues"]]
        print(
            f"  {name}: {policy['server_count']['mean']:.2f} replicas, {policy['targets']}, "
            f"p99 waits {' and '.join(waits)} {learners.get(name, {}).get('keys', '')}"
        )
    print(*found.notes, found.finding, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["servers", "replicas"])
    given = parser.parse_args()
    for part in given.parts:
        {"servers": servers, "replicas": replicas}[part](given.folder.resolve())
