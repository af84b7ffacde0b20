"""Dispatchers, shared servers and scalers on one core: against Ciw, and against their own size.

`python benchmarks/fleets.py FOLDER` also races scenarios that use none of these against a checkout
of an earlier release. All times are CPU times.
"""

import math
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import ciw
import numpy as np
from targets import agree, finish, race, report

import queuesim

SHARING = {"concurrency": math.inf, "slowdown": 1}


def ours(jobs, rate, server, queue=(), replications=20, **keys):
    """A number of jobs, and the work that gives their mean delay."""
    scenario = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": rate, **dict(queue)}],
        server=server,
        simulate={"horizon": jobs / rate / replications, "replications": replications},
        **keys,
    )
    return jobs, lambda: delay(scenario)


def delay(scenario):
    (policy,) = queuesim.run(scenario).document["policies"].values()
    return policy["delay"]["mean"]


def in_ciw(jobs, rate, simulation):
    def work():
        ciw.seed(1)
        run = simulation(ciw.dists.Exponential(rate), ciw.dists.Exponential(1))
        run.simulate_until_max_time(jobs / rate)
        records = run.get_all_records()
        total = sum(each.exit_date - each.arrival_date for each in records)
        return total / len({each.id_number for each in records})

    return jobs, work


def ciw_balancer(gaps, sizes):
    """Its first node only routes, to the one of ten others that has the fewest jobs."""
    routers = [ciw.routing.LoadBalancing(list(range(2, 12)), tie_break="order")]
    network = ciw.create_network(
        arrival_distributions=[gaps] + [None] * 10,
        service_distributions=[ciw.dists.Deterministic(0)] + [sizes] * 10,
        number_of_servers=[math.inf] + [1] * 10,
        routing=ciw.routing.NetworkRouting(routers + [ciw.routing.Leave() for _ in range(10)]),
    )
    return ciw.Simulation(network)


def ciw_sharing(gaps, sizes):
    network = ciw.create_network(
        arrival_distributions=[gaps], service_distributions=[sizes], number_of_servers=[math.inf]
    )
    return ciw.Simulation(network, node_class=ciw.PSNode)


def ratio(title, first, second, tolerance=None):
    """The first one's time for a job ÷ the second's. With a tolerance, their answers must agree."""
    raced = race([first[1], second[1]], clock=time.process_time)
    (one, answer), (other, truth) = raced
    one, other = one / first[0], other / second[0]
    print(f"  {title}: {one * 1e9:,.0f} and {other * 1e9:,.0f} ns a job; {answer:.4g}, {truth:.4g}")
    if tolerance:
        agree(title, answer, truth, tolerance)
    return one / other


def against_ciw():
    own = ours(4e6, 8, {"count": 10}, dispatchers=["fewest_jobs"])
    found = ratio("fewest_jobs", in_ciw(15_000, 8, ciw_balancer), own, 0.1)
    report("fewest_jobs over 10 servers: run ÷ Ciw", found, least=100)
    found = ratio("sharing", in_ciw(30_000, 0.7, ciw_sharing), ours(4e6, 0.7, SHARING), 0.1)
    report("processor sharing: run ÷ Ciw", found, least=100)


def against_size():
    for rule in "round_robin", "power_of", "fewest_jobs":
        pools = (ours(2e6, 0.8 * n, {"count": n}, dispatchers=[rule]) for n in (1000, 10))
        report(f"{rule}: a job among 1,000 servers ÷ among 10", ratio(rule, *pools), most=3)
    # With these slowdowns, about 1,000 jobs and 10 run at once.
    crowds = (ours(2e6, n / 2, SHARING | {"slowdown": 1 / n}) for n in (1000, 10))
    report("sharing: a job among 1,000 running ÷ among 10", ratio("sharing", *crowds), most=3)


def shortest_line(state):
    return state.jobs.argmin()


def own_dispatcher():
    both = (ours(2e6, 8, {"count": 10}, dispatchers=[d]) for d in (shortest_line, "fewest_jobs"))
    report("a user's argmin ÷ fewest_jobs", ratio("argmin", *both, 1e-9), most=1.5)


def autoscaling():
    hours = np.arange(24)
    rates = 1e6 / 86_400 * (1 + 0.7 * np.sin(2 * np.pi * hours / 24))
    day = {"kind": "timetable", "rates": list(rates), "starts": list(3600.0 * hours)}
    fixed = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": day, "service": {"kind": "exponential", "mean": 2}}],
        server={"count": 50},
        targets={"wait_p99": 10},
        simulate={"horizon": 86_400, "replications": 1},
    )
    scaling = {"server.max_count": 100, "server.startup": 60, "scalers": ["hpa"]}
    for rule in "fewest_jobs", "power_of", "round_robin":
        scaled = fixed.replace(scaling | {"dispatchers": [rule]})
        found = ratio(rule, (1e6, lambda s=scaled: delay(s)), (1e6, lambda: delay(fixed)))
        report(f"a day under {rule} and hpa ÷ on a fixed pool with one line", found, most=2)


def memory():
    """Were there a line for each pair, the last would need a hundred times the first's."""

    def peak(servers, queues):
        scenario = queuesim.Scenario(
            time="continuous",
            queues=[{"arrivals": 0.5 * servers / queues}] * queues,
            server={"count": servers},
            dispatchers=["power_of"],
            simulate={"horizon": 4, "replications": 2},
        )
        tracemalloc.start()
        delay(scenario)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {servers:,} servers and {queues} queues: {most / 1e6:.0f} MB")
        return most

    apart = peak(20_000, 20) + peak(2_000, 200)
    report("memory for many servers and queues ÷ for each apart", peak(20_000, 200) / apart, most=1)


PLAIN = """
import sys, time, queuesim
line = [{"next": f"q{q + 2}"} for q in range(4)] + [{}]
line[0]["arrivals"] = 0.7
def case(horizon, queues, **keys):
    simulate = {"horizon": horizon, "replications": 20}
    return queuesim.Scenario(queues=queues, schedulers=["lqf"], simulate=simulate, **keys)
cases = [
    case(4e5, [{"arrivals": 0.3}, {"arrivals": 0.4}]),
    case(1e5, [{"arrivals": 0.8}], time="continuous"),
    case(1e4, [{"arrivals": 8}], time="continuous", server={"count": 10}),
    case(2e4, line, time="continuous", servers=[{"serves": [f"q{q + 1}"]} for q in range(5)]),
]
for number in sys.stdin:
    began = time.process_time()
    queuesim.run(cases[int(number)])
    print(time.process_time() - began, flush=True)
"""


def against_release(folder):
    def start(place):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        env = os.environ | {"PYTHONPATH": str(place)}
        return subprocess.Popen([sys.executable, "-c", PLAIN], cwd=place, env=env, **pipes)

    def seconds(process, number):
        print(number, file=process.stdin)
        return float(process.stdout.readline())

    with start(Path(__file__).resolve().parents[1]) as now, start(folder.resolve()) as before:
        for number, name in enumerate(["two slotted queues", "M/M/1", "M/M/10", "a tandem of 5"]):
            rounds = [(seconds(now, number), seconds(before, number)) for _ in range(12)]
            ratios = [new / old for new, old in rounds[1:]]  # the first may compile
            print(f"  {name}: from {min(ratios):.2f} to {max(ratios):.2f}")
            report(f"{name}: time ÷ the earlier release's", np.median(ratios), most=1.05)


if __name__ == "__main__":
    for part in against_ciw, against_size, own_dispatcher, autoscaling, memory:
        part()
    for folder in sys.argv[1:]:
        against_release(Path(folder))
    finish()
