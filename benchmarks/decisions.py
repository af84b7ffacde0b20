"""Learned dispatchers, scalers and index rules, with default settings, judged on fresh numbers.

`python benchmarks/decisions.py [--seeds N] [CASE ...]` runs some of them, such as `four hpa`.
"""

import argparse
import time

import numpy as np
from targets import finish, report

import queuesim


def pareto(count=2**17):
    """Shape 1.5 from 1, and at most 1,000: the mean of each of so many equally likely slices."""
    tails = np.linspace(1, 0, count + 1)
    capped = np.minimum(tails, 1000**-1.5)
    beyond = 3 * (np.cbrt(tails) - np.cbrt(capped)) + 1000 * capped
    return {"kind": "empirical", "values": (-np.diff(beyond) * count).tolist()}


def runs(scenario, seeds, *metrics):
    """Each seed's document, with the CPU time of its whole run."""
    documents = []
    for seed in range(1, seeds + 1):
        began = time.process_time()
        documents.append(found := queuesim.run(scenario.replace({"seed": seed}), jobs=1).document)
        found["seconds"], learning = time.process_time() - began, found["learning"]
        shown = [f"{name} {found['policies']['learned'][name]['mean']:.4g}" for name in metrics]
        if len(learning.get("params") or ()) in (1, 2):
            shown.append(f"params {np.round(learning['params'], 3)}")
        shown += [f"kept {learning['kept']}"] * bool(learning["kept"])
        shown += [f"{learning['slots']:.2g} slots", f"{found['seconds']:.0f} s of CPU"]
        print(f"  seed {seed}: {', '.join(shown)}", flush=True)
    return documents


def means(documents, metric, name="learned", part="mean"):
    return np.array([each["policies"][name][metric][part] for each in documents])


def summarise(what, figures, most=np.inf):
    report(f"{what}, the median", np.median(figures))
    report("and the worst", max(figures), most=most)


def dispatching(speeds, load, heavy, jobs):
    """`jobs` are judged in each of 20 replications."""
    service = pareto() if heavy else {"kind": "exponential"}
    rate = load * sum(speeds) / np.mean(service.get("values", 1))
    pools = zip(*np.unique(speeds, return_counts=True), strict=True)
    return queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": rate, "service": service}],
        servers=[{"serves": {"q1": float(speed)}, "count": int(count)} for speed, count in pools],
        dispatchers=["least_work"],
        simulate={"horizon": jobs / rate},
        learn={"tune": "dispatch_index"},
    )


def dispatch_index(speeds, load, heavy, metric, most, seeds):
    found = runs(dispatching(speeds, load, heavy, 5e5), seeds, metric)
    report(f"least_work's mean {metric}", means(found, metric, "oldest_first").mean())
    summarise(f"the learned mean {metric}", means(found, metric), most)


def hundred(speeds, load, seeds):
    """Clearly better is a paired difference in cost whose interval is all above 0."""
    found = runs(dispatching(speeds, load, True, 1e5), seeds, "delay", "wait")
    for metric in "delay", "wait":
        report(f"least_work's mean {metric}", means(found, metric, "oldest_first").mean())
        summarise(f"the learned mean {metric}", means(found, metric))
    clear = means(found, "difference", "oldest_first", "low") > 0
    report("the share of seeds that are clearly better", clear.mean(), least=1)
    report("the most seconds of CPU", max(each["seconds"] for each in found), most=300)


def naor(seeds):
    scenario = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 0.9, "drop_cost": 10.5}],
        dispatchers=[{"kind": "admit", "below": 20}],
        learn={"tune": "admit"},
    )
    right = [each["learning"]["params"] == [4] for each in runs(scenario, seeds, "cost")]
    report("the share of seeds that find below = 4", np.mean(right), least=1)


def fleet(scaler):
    steps = np.arange(48)
    rates = 2.5 + 2 * np.sin(2 * np.pi * steps / 48)
    arrivals = {"kind": "timetable", "rates": rates, "starts": 300 * steps, "period": 300 * 48}
    service = {"kind": "exponential", "mean": "10s"}
    return queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": arrivals, "service": service, "targets": {"wait_p99": "10s"}}],
        server={"count": 30, "max_count": 100, "startup": "60s"},
        scalers=[scaler],
        learn={"tune": scaler["kind"]},
    )


def scaling(seeds):
    most = 35
    for scaler in {"kind": "hpa", "target": 0.5}, {"kind": "square_root"}:
        found = runs(fleet(scaler), seeds, "server_count", "wait_p99")
        servers = means(found, "server_count")
        report("servers at the start", means(found, "server_count", "oldest_first").mean())
        summarise(f"servers under a tuned {scaler['kind']}", servers, most)
        met = [each["policies"]["learned"]["targets"] == "met" for each in found]
        report("the share of seeds that meet the target", np.mean(met), least=1)
        most = servers.min()


def near_optimum(scenario, seeds):
    """The learned rule is valued by the exact solver."""
    gaps = []
    for seed in range(1, seeds + 1):
        learned = queuesim.run(scenario.replace({"seed": seed, "simulate.horizon": 100}), jobs=1)
        entry = {"kind": "index", "params": learned.document["learning"]["params"]}
        rule = learned.document["learning"]["kept"] if entry["params"] is None else entry
        solved = queuesim.solve(scenario.replace({"schedulers": [rule], "learn": None})).document
        costs = [policy["cost"] for policy in solved["policies"].values()]
        gaps.append(100 * (costs[0] / solved["policies"]["optimal"]["cost"] - 1))
        print(f"  seed {seed}: {gaps[-1]:.2f}% over the optimum", flush=True)
    summarise("% over the optimum", gaps, 2)


def tandem():
    """A job costs more at the second station, so the first should hold jobs back."""
    first = {"arrivals": 0.6, "next": "q2", "service": {"kind": "exponential", "mean": 0.5}}
    each = {"buffer": 40, "drop_cost": 1000}
    return queuesim.Scenario(
        time="continuous",
        queues=[first | each, {"cost": 3} | each],
        servers=[{"serves": [name], "preemptive": True} for name in ("q1", "q2")],
        learn={"tune": "index"},
    )


def switching(slots):
    queues = [
        {"arrivals": rate, "buffer": 20 + 2 * slots, "drop_cost": 1000} for rate in (0.3, 0.4)
    ]
    return queuesim.Scenario(
        queues=queues,
        server={"switchover": slots},
        schedulers=["exhaustive", "lqf"],
        learn={"tune": "index"},
    )


UNEQUAL = np.linspace(0.15, 1.05, 10)
CASES = {
    "four": (dispatch_index, [1] * 4, 0.8, True, "delay", 7.0),
    "ten": (dispatch_index, UNEQUAL, 0.8, True, "delay", 6.0),
    "two": (dispatch_index, [1] * 2, 0.9, False, "wait", 3.2),
    "hundred": (hundred, [1] * 100, 0.8),
    "hundred_busy": (hundred, [1] * 100, 0.95),
    "hundred_unequal": (hundred, UNEQUAL.repeat(10), 0.8),
    "naor": (naor,),
    "scaling": (scaling,),
    "tandem": (near_optimum, tandem()),
    **{f"switchover_{slots}": (near_optimum, switching(slots)) for slots in (5, 10, 20)},
}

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
