"""A real log: the fewest servers for its targets.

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    fewest("the whole log", scenario(folder), range(30, 61))
    tuned = {"kind": head_start, "params": [0], "ranges": [[0, 60]]}
    for what, keys in {
        "a learned mixture": {"learn": {}},
        "the index rule": {"learn": {"tune": "index"}},
        "a tuned head start": {"learn": {"tune": "head_start"}, "schedulers": [*RULES, tuned]},
    }.items():
        fewest(f"the held-out part, with {what}", scenario(folder, **keys), range(30, 37))
