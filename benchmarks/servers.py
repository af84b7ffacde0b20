"""Pools, networks and real jobs on one core: against peers, and against their own size."""

import network_peers as peers
import numpy as np
from targets import agree, finish, race, report

import queuesim


def ours(horizon, queues, schedulers=("lqf",), replications=20, **keys):
    """`horizon` is shared among the replications."""
    simulate = {"horizon": horizon / replications, "replications": replications}
    scenario = queuesim.Scenario(
        time="continuous", queues=queues, schedulers=schedulers, simulate=simulate, **keys
    )

    def backlog():
        (policy,) = queuesim.run(scenario).document["policies"].values()
        return policy["backlog"]["mean"]

    return horizon, backlog


def peer(function, horizon, *arguments):
    return horizon, lambda: function(horizon, *arguments)


def times(title, truth, events, **contenders):
    """Each one's time for a unit of the horizon, in which there are this many events."""
    found, raced = {}, race([work for _, work in contenders.values()])
    for (name, (horizon, _)), (seconds, answer) in zip(contenders.items(), raced, strict=True):
        if truth:
            agree(f"{title}, {name}", answer, truth, 0.01 + 60 / (horizon * events) ** 0.5)
        found[name] = seconds / horizon
        print(
            f"  {title}, {name}: {found[name] / events * 1e9:,.0f} ns an event, gives {answer:.4g}"
        )
    return found


def erlang_c(rate, servers):
    blocked = 1.0
    for k in range(1, servers + 1):
        blocked = rate * blocked / (k + rate * blocked)
    waited = servers * blocked / (servers - rate * (1 - blocked))
    return rate + waited * rate / (servers - rate)


def stations(count):
    return [{"serves": [f"q{q + 1}"]} for q in range(count)]


def tandem(horizon, count):
    queues = [{"next": f"q{q + 2}"} for q in range(count - 1)] + [{}]
    queues[0]["arrivals"] = peers.TANDEM_RATE
    return ours(horizon, queues, servers=stations(count))


def pool(horizon, rate, count, **keys):
    return ours(horizon, [{"arrivals": rate, **keys}], server={"count": count})


def reentrant():
    means, rate = np.array([8, 2, 4, 6, 7, 1] * 2, float), 9 / 140
    onward = [*(f"q{k + 3}" for k in range(1, 10)), "q2", None, None]
    queues = [
        {"service": {"kind": "exponential", "mean": mean}, "next": to}
        | ({"arrivals": rate} if q in (0, 2) else {})
        for q, (mean, to) in enumerate(zip(means, onward, strict=True))
    ]
    servers = [
        {"serves": [f"q{3 * s + k}" for k in (1, 2, 3)], "preemptive": True} for s in range(4)
    ]
    found = times(
        "12 queues under c_mu",
        peers.loop_reentrant(1e8, means, rate),
        14 * rate,
        run=ours(2e7, queues, ["c_mu"], servers=servers),
        loop=peer(peers.loop_reentrant, 2e7, means, rate),
    )
    report("re-entrant line: time ÷ the Numba loop's", found["run"] / found["loop"], most=1.7)


def jackson():
    routes, rates = peers.JACKSON_ROUTES, peers.JACKSON_RATES
    flows = np.linalg.solve(np.eye(5) - routes.T, rates)
    queues = [
        {"arrivals": rate or None, "next": {f"q{k + 1}": p for k, p in enumerate(row) if p}}
        for rate, row in zip(rates, routes, strict=True)
    ]
    found = times(
        "Jackson network",
        (flows / (1 - flows)).sum(),
        flows.sum() + sum(rates),
        run=ours(2e6, queues, servers=stations(5)),
        ciw=peer(peers.ciw_jackson, 1e4),
    )
    report("Jackson network: run ÷ Ciw", found["ciw"] / found["run"], least=100)


def abandonment():
    patience = {"kind": "exponential", "mean": 2}
    contenders = {"run": pool(1e5, 48, 50, patience=patience), "ciw": peer(peers.ciw_erlang_a, 400)}
    found = times("M/M/50 with abandonment", 49.48379, 96, **contenders)
    report("M/M/50 with abandonment: run ÷ Ciw", found["ciw"] / found["run"], least=100)


def against_cimba():
    rate, count, through = peers.POOL_RATE, peers.POOL, peers.TANDEM_RATE
    cases = {
        "pool": times(
            "a pool of 10",
            erlang_c(rate, count),
            2 * rate,
            run=pool(5e5, rate, count),
            cimba=peer(lambda horizon: peers.cimba_backlog(peers.Pool(), horizon, rate), 2e5),
            simpy=peer(peers.simpy_stations, 5e3, rate, [count]),
        ),
        "tandem": times(
            "a tandem of 5",
            5 * erlang_c(through, 1),
            6 * through,
            run=tandem(2e6, 5),
            cimba=peer(
                lambda horizon: peers.cimba_backlog(peers.Tandem(), horizon, 5 * through), 6e5
            ),
            simpy=peer(peers.simpy_stations, 2e4, through, [1] * 5),
        ),
    }
    for name, found in cases.items():
        report(f"{name}: run ÷ cimba", found["cimba"] / found["run"], least=2.5)
        report(f"{name}: run ÷ plain SimPy", found["simpy"] / found["run"], least=50)


def scaling():
    def per_event(title, truth, events, work):
        return times(title, truth, events, run=work)["run"] / events

    pools = {
        n: per_event(f"{n} servers", erlang_c(0.9 * n, n), 1.8 * n, pool(4e6 / n, 0.9 * n, n))
        for n in (10, 100, 1000)
    }
    report("a job among 1,000 servers ÷ among 10", pools[1000] / pools[10], most=3)
    report("10 times the servers: time an event", pools[100] / pools[10], most=12)
    rate = peers.TANDEM_RATE
    lines = {
        n: per_event(f"{n} stations", n * erlang_c(rate, 1), (n + 1) * rate, tandem(1e7 / n, n))
        for n in (5, 50)
    }
    report("10 times the queues: time an event", lines[50] / lines[5], most=12)
    # At a load of 1, about as many jobs stay waiting as were there at first.
    waiting = {
        n: per_event(
            f"shortest of {n:,}",
            None,
            2,
            ours(2e6, [{"arrivals": 1, "initial": n, "discipline": "shortest"}], replications=2),
        )
        for n in (1000, 100_000)
    }
    report("a job among 100,000 waiting ÷ among 1,000", waiting[100_000] / waiting[1000], most=3)


if __name__ == "__main__":
    for part in reentrant, jackson, abandonment, against_cimba, scaling:
        part()
    finish()
