"""A real log: how resampling compares with its replay, and the fewest servers for its targets.

`python benchmarks/real_log.py FOLDER` needs the two files of the Azure LLM inference trace of 2023,
which docs/benchmarks.md credits and says where to get.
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
    keys = {"schedulers": RULES, "simulate": {"replications": 1}} | keys
    return queuesim.Scenario(time="continuous", queues=queues, **keys)


def resampled(log, servers):
    """Print the replay's waits, one seed's intervals, and how many seeds' intervals hold them."""

    def waits(**changes):
        changes |= {"server.count": servers, "schedulers": ["oldest_first"]}
        return queuesim.run(log.replace(changes)).document["policies"]["oldest_first"]

    replay = waits()
    seeds = [waits(seed=seed, simulate={"replications": 20}) for seed in range(20)]
    for metric in "wait", "wait_p99":
        truth, found = replay[metric]["mean"], [each[metric] for each in seeds]
        held = sum(each["low"] <= truth <= each["high"] for each in found)
        print(
            f"{servers} servers, {metric}: replay {truth:.4g}; resampled "
            f"{found[0]['low']:.4g} to {found[0]['high']:.4g}; held by {held} of 20 seeds",
            flush=True,
        )


def fewest(what, scenario, counts):
    """Print the fewest servers from which every larger count that was tried meets the targets."""
    points = queuesim.study(scenario, vary={"server.count": counts}).document["points"]
    print(f"{what}, from {counts[0]} to {counts[-1]} servers:", flush=True)
    for name in points[0]["policies"]:
        met = [point["policies"][name]["targets"] == "met" for point in points]
        least = next((count for i, count in enumerate(counts) if all(met[i:])), "more")
        print(f"  {name}: {least}   {''.join('+' if each else '-' for each in met)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    for servers in 32, 40:
        resampled(scenario(folder), servers)
    fewest("the whole log", scenario(folder), range(30, 61))
    tuned = {"kind": head_start, "params": [0], "ranges": [[0, 60]]}
    for what, keys in {
        "a learned mixture": {"learn": {}},
        "the index rule": {"learn": {"tune": "index"}},
        "a tuned head start": {"learn": {"tune": "head_start"}, "schedulers": [*RULES, tuned]},
    }.items():
        fewest(f"the held-out part, with {what}", scenario(folder, **keys), range(30, 37))
