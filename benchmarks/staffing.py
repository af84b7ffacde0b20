"""How small a plan is, whether it holds on traffic that it never saw, and how long it takes.

Name `day`, `steady`, `week` or `fortnight` to run only those parts.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from targets import finish, report

import queuesim

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import centres


def day(folder):
    for seed in range(3):
        plan = queuesim.plan(centres.a_day(seed=seed)).plan
        report(f"a day, seed {seed}: the sum of the counts", plan["count"].sum(), most=565)
        shares = centres.shares_in_time(plan["count"].tolist(), 20_000, seed)
        report("  its worst interval, simulated independently", shares.min(), least=0.8)
    report("Erlang C's sum", plan["erlang_c"].sum(), 597, 597)
    shares = centres.shares_in_time(plan["erlang_c"].tolist(), 5_000)
    report("  its worst interval", shares.min())
    report("  its intervals that miss", (shares < 0.8).sum())


def steady(folder):
    for rate in 2, 10, 48, 200:
        for name, giving_up in ("C", 0), ("A", 0.5):
            (count,) = queuesim.plan(centres.steady(rate, 0.1, giving_up)).plan["count"]
            exact = centres.steady_count(rate, 0.1, giving_up)
            report(f"a load of {rate}: servers over Erlang {name}'s {exact}", count - exact, 0, 1)


def week(folder):
    queuesim.plan(centres.centre(folder / "first.csv", centres.calls(2_000, 1, 0)))  # to compile
    used = []
    for count in 20_000, 200_000:
        scenario = centres.centre(folder / f"{count}.csv", centres.calls(count, 7, 0))
        began = time.perf_counter(), time.process_time()
        result = queuesim.plan(scenario, jobs=2, out=folder / str(count))
        most = 60 if count == 20_000 else np.inf
        report(
            f"{count:,} calls on two threads: seconds", time.perf_counter() - began[0], most=most
        )
        used.append(time.process_time() - began[1])
        report("  CPU seconds", used[-1])
        print(f"  {result.finding}")
    report("ten times the calls: CPU time", used[1] / used[0], most=12)


def fortnight(folder):
    for weekly in 2_000, 20_000:
        past = centres.centre(folder / "past.csv", centres.calls(weekly, 14, 0), period="7d")
        result = queuesim.plan(past, out=folder / f"fortnight{weekly}")
        print(f"{weekly:,} calls a week: {result.finding}")
        roster = {"count": {"file": str(result.folder / "plan.csv"), "period": "7d"}}
        whole, met = [], []
        for seed in range(1, 6):
            log = centres.calls(weekly, 14, seed, "2025-03-17")
            fresh = centres.centre(folder / "fresh.csv", log, period="7d", server=roster)
            found = queuesim.run(fresh)
            shares = found.intervals.query("metric == 'within_wait_p80' and queue == 'q1'")["mean"]
            whole.append(found.targets["within"][0])
            met.append((shares.dropna() >= 0.8).mean())
        report("  the worst of five fresh fortnights: calls in time", min(whole), least=0.8)
        report("  and pooled intervals that meet the target", min(met), least=0.9)


parts = {part.__name__: part for part in (day, steady, week, fortnight)}
with tempfile.TemporaryDirectory() as temporary:
    for name in sys.argv[1:] or parts:
        parts[name](Path(temporary))
finish()
