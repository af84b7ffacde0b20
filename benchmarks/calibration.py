"""How right the answers are under default settings, against theory, over many seeds.

Name cases to run only those, as in `python benchmarks/calibration.py load_0.9 day --seeds 5`.
"""

import argparse
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import waits
from scipy import stats
from targets import finish, report

import queuesim


class Case(NamedTuple):
    queue: dict
    servers: int
    truth: Callable[[], waits.Waits]
    targets: bool = True  # whether verdicts are tried too, which the costliest cases are spared

    def scenario(self, seed, **targets):
        keys = {"time": "continuous", "schedulers": ["oldest_first"], "seed": seed}
        queue = self.queue | ({"targets": targets} if targets else {})
        return queuesim.Scenario(queues=[queue], server={"count": self.servers}, **keys)

    def run(self, seed, **targets):
        result = queuesim.run(self.scenario(seed, **targets), jobs=1)
        return result.document["policies"]["oldest_first"]


def pool(rate, servers=1, patience=math.inf, targets=True):
    queue = {"arrivals": rate}
    if patience < math.inf:
        queue["patience"] = {"kind": "exponential", "mean": patience}
    return Case(queue, servers, lambda: waits.pool(rate, servers, patience), targets)


def sized(rate, service, sizes):
    return Case({"arrivals": rate, "service": service}, 1, lambda: waits.one_server(rate, sizes))


LOGNORMAL = stats.lognorm(math.sqrt(math.log(11)), scale=11**-0.5)
BURSTS = {"kind": "on_off", "rate": 1.2, "on": 100, "off": 400}
DAY = {"kind": "timetable", "rates": [0.1, 0], "starts": [0, 480]}
CASES = {
    **{f"load_{load}": pool(load, targets=load < 0.99) for load in (0.5, 0.8, 0.9, 0.95, 0.99)},
    "pool_10": pool(9, 10),
    "pool_100": pool(90, 100),
    "pool_5000": pool(4900, 5000, targets=False),
    "erlang_a": pool(48, 50, patience=2),
    "lognormal": sized(0.6, {"kind": "lognormal", "scv": 10}, LOGNORMAL),
    "pareto": sized(0.6, {"kind": "pareto", "shape": 2.5}, stats.pareto(2.5, scale=0.6)),
    "bursts": Case({"arrivals": BURSTS}, 1, lambda: waits.bursts(1.2, 100, 400)),
    "day": Case(
        {"arrivals": DAY, "service": {"kind": "exponential", "mean": 16}},
        2,
        lambda: waits.day(0.1, 480, 2, 16),
    ),
}
# The rate, the mean patience, and the wait within which 80% are to be served. With one server too
# few, 79.6% and 79.8% are, which makes it easy to answer with too few.
STUDIES = {"study_erlang_c": (20, math.inf, 0.095), "study_erlang_a": (40, 0.125, 1 / 12)}


def calibrate(case, seeds):
    """A row of the table: the bias and the coverage of the mean wait and its p99, and verdicts."""
    truth, row, errors = case.truth(), Counter(), {"wait": [], "wait_p99": []}
    for seed in range(seeds):
        found = case.run(seed)
        for metric, value in ("wait", truth.mean), ("wait_p99", truth.percentile(99)):
            mean, low, high = found[metric].values()
            errors[metric].append(mean / value - 1)
            row[f"{metric} held"] += (low is not None and low <= value <= high) / seeds
    for metric, each in errors.items():
        row[f"{metric} bias"], row[f"{metric} standard error"] = np.mean(each), stats.sem(each)
    # A target on a percentile counts lost jobs too, so where there are any it takes a lower rank.
    rank = 99 if truth.within[-1] > 0.999 else 90
    values = [("wait", truth.mean), (f"wait_p{rank}", truth.percentile(rank, served=False))]
    for seed in range(seeds * case.targets):
        metric, value = values[seed % 2]
        over, under = (
            case.run(seeds + seed, **{metric: value / share})["verdicts"][0]["verdict"]
            for share in (1.1, 0.75)
        )
        row.update(targets=1, met=over == "met", unclear=under == "unclear")
    return row


def staff(rate, patience, limit, seeds):
    """How far a study's fewest servers are from the right number, on each seed."""

    def in_time(servers):
        truth = waits.pool(rate, servers, patience)
        return np.interp(limit, truth.times, truth.within) >= 0.8

    right = next(filter(in_time, range(1 if patience < math.inf else rate + 1, 2 * rate)))
    case, vary = pool(rate, right, patience), {"server.count": range(right - 2, right + 2)}
    for seed in range(seeds):
        study = queuesim.study(case.scenario(seed, wait_p80=limit), vary=vary, jobs=1)
        yield study.limits["least"][0] - right


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", help=", ".join([*CASES, *STUDIES]))
parser.add_argument("--seeds", type=int, default=30)
arguments = parser.parse_args()
rows, errors = {}, []
for name in arguments.cases or [*CASES, *STUDIES]:
    began = time.process_time()
    if name in STUDIES:
        errors += (own := list(staff(*STUDIES[name], arguments.seeds)))
        figures = f"servers over the right number: {dict(Counter(map(int, own)))}"
    else:
        rows[name] = calibrate(CASES[name], arguments.seeds)
        figures = ", ".join(f"{key} {value:.3g}" for key, value in rows[name].items())
    print(f"{name}: {figures} ({time.process_time() - began:.0f} s)", flush=True)

if rows:
    table = pd.DataFrame(rows).T
    held = table.filter(like="held").to_numpy()
    report("largest bias", table.filter(like="bias").abs().to_numpy().max(), most=0.05)
    report("share of intervals that hold the truth", held.mean(), least=0.88)
    report("the same, in the worst case", held.min(), least=0.75)
    if "targets" in table:
        shares = table.sum() / table["targets"].sum()
        report("share met, where the truth is 10% over the limit", shares["met"], most=0.01)
        report("share unclear, where the truth is 25% under it", shares["unclear"], most=0.1)
if errors:
    report("studies that give too few servers", sum(error < 0 for error in errors), most=0)
finish()
