"""The keys of fleets and staffing, which whole_schema.py adds to some of its scenarios."""

import json
import math
from pathlib import Path

import pandas as pd

import queuesim
from queuesim.setup import prepare_queues
from queuesim.storage.policies import QueuePolicy

DISPATCHERS = [
    *({"kind": k} for k in ("shared", "random", "round_robin", "fewest_jobs", "least_work")),
    {"kind": "power_of", "choices": 3},
    {"kind": "admit", "below": 3},
    {"kind": "dispatch_index"},
    {"kind": "spill", "params": [1], "memory": 1},
    {"kind": "policy", "file": "fleet.json"},
]
SCALERS = [
    {"kind": "fixed"},
    {"kind": "hpa", "target": 0.6, "window": 4, "interval": 2, "metric": "utilisation"},
    {"kind": "hpa", "metric": "backlog", "target": 1.5, "window": 0, "interval": "1500ms"},
    {"kind": "square_root", "beta": 0.5, "window": 3, "interval": 1},
    {"kind": "follow", "params": [0.5], "memory": 1, "interval": 3},
    {"kind": "policy", "file": "fleet.json"},
]
RANGES = {"admit": [[1, 5]], "spill": [[0, 3]], "follow": [[0, 2]]}
RANGES["square_root"] = [[0, 2], [1, 5]]
SHARING = [(2, 0), (4, 0.3), (3, [1, 1.5, 4]), (math.inf, 1)]
ROSTERS = [
    {"counts": [1, 0, 3], "starts": [0, 5, "8s"], "period": 16},
    {"counts": [2, 1], "starts": [0, 10]},
    {"file": "roster.csv", "time": "seconds", "counts": "agents", "period": "20s"},
    {"file": "roster.csv", "time": "seconds", "counts": "agents", "unit": "s"},
    {"file": "roster.xlsx", "sheet": "Sheet1", "time": "stamp", "counts": "agents"}
    | {"format": "%Y-%m-%d %H:%M:%S", "timezone": "Asia/Tokyo", "where": {"team": "a"}},
    {"file": "roster.csv", "time": "stamp", "counts": "agents", "dates": "day_first"}
    | {"decimal": "point"},
]


def spill(state):
    state.memory[0] += 1
    if state.random < 0.1:
        return queuesim.REJECT if state.size > 1 else queuesim.SHARED
    return 0 if state.jobs[0] <= state.params[0] else state.work.argmin()


def follow(state):
    state.memory[0] = 0.5 * (state.memory[0] + state.backlog)
    return state.params[0] * state.memory[0] + state.random


def furnish_fleet(log):
    """Register the plug-ins, and write the rosters and the policy, that scenarios name."""
    queuesim.dispatcher(spill), queuesim.scaler(follow)
    roster = pd.DataFrame({"seconds": [0, 6, 12], "agents": [2, 0, 3], "team": "a"})
    roster["stamp"] = log.stamp[0].floor("s") + pd.to_timedelta(roster.seconds, "s")
    roster.to_csv("roster.csv", index=False)
    roster.to_excel("roster.xlsx", index=False)
    keys = {"queues": [{"arrivals": 0.1}] * 2, "server": {"max_count": 4, "cost": 1}}
    keys |= {"time": "continuous", "dispatchers": ["fewest_jobs"], "scalers": ["hpa"]}
    setup = prepare_queues(queuesim.Scenario(**keys))
    (policy,) = setup.policies.values()
    Path("fleet.json").write_text(json.dumps(QueuePolicy.on(setup.system, policy).document()))


def add_fleet(writer, keys):
    pools = keys.get("servers") or [keys["server"]]
    scales = writer.one_in(3)
    for pool in pools:
        _change_pool(writer, pool, scales)
    for queue in keys["queues"]:
        retry = {"attempts": writer.pick(2, 4), "backoff": writer.pick(0.5, writer.duration())}
        retry |= writer.some(2, factor=[2]) | writer.some(8, attempts=[math.inf])
        queue |= writer.some(4, timeout=[0.5, "3s"], retry=[retry])
    if any("outages" in pool for pool in pools) and not writer.careless:
        keys["simulate"] = {"horizon": 64, "replications": keys["simulate"]["replications"]}
    if writer.one_in(2) and writer.fits("conflicts" not in keys):
        _list_rules(writer, keys, "dispatchers", DISPATCHERS)
    if scales:
        _list_rules(writer, keys, "scalers", SCALERS)
    if writer.one_in(5 if scales else 2):
        _add_intervals(writer, keys, pools)


def _change_pool(writer, pool, scales):
    pool |= writer.some(1 if scales else 3, cost=[2, 0.1])
    if writer.one_in(3) and writer.fits(not {"preemptive", "switchover"} & pool.keys()):
        pool["concurrency"], pool["slowdown"] = writer.pick(*SHARING)
    if scales:
        pool["max_count"] = pool.get("count", 1) + 3
        pool |= writer.some(2, min_count=[0], startup=[0.5, "4s"])
    if writer.one_in(3) and writer.fits(not scales):
        pool["count"] = writer.pick(*ROSTERS)
    if writer.one_in(4):
        pool |= {"uptime": writer.pick(6, {"kind": "exponential", "mean": 9}), "repair": 1.5}
    pool |= writer.some(4, outages=[[{"at": at, "servers": 1, "lasts": "4s"} for at in (0, 2, 20)]])
    if writer.fits("uptime" in pool or "outages" in pool):
        pool["on_failure"] = writer.pick("resume", "drop")


def _list_rules(writer, keys, key, options):
    entries = [writer.pick(*options) | {"name": f"{key[:4]}{i}"} for i in range(writer.pick(1, 2))]
    keys[key], first = entries, entries[0]
    names = [entry["name"] for entry in entries]
    if writer.one_in(3):
        keys.setdefault("mixtures", {})[f"mixed_{key}"] = dict.fromkeys(names, 1 / len(names))
    if not writer.one_in(3):
        return
    for entry in keys["schedulers"]:
        entry.pop("ranges", None)
    keys["learn"] = {"budget": 2000, "over": names} | writer.some(4, mixture=["gated"])
    if writer.one_in(2) and writer.fits(first["kind"] in (*RANGES, "hpa", "dispatch_index")):
        first |= {"ranges": RANGES[first["kind"]]} if first["kind"] in RANGES else {}
        keys["learn"] = {"budget": 2000, "tune": first["name"]}


def _add_intervals(writer, keys, pools):
    keys["every"] = writer.pick(8, 8, "4s", 1000)
    keys |= writer.some(3, writer.logged, period=[16, "24s"])
    keys.setdefault("targets", {"wait_p80": 3})
    keys["plan"] = writer.some(2, shifts=[[keys["every"]], [8, 16]], shrinkage=[0.3])
    if writer.fits("servers" in keys):
        keys["plan"]["pool"] = pools[0].get("name", "s1")
