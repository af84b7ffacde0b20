"""How close `actor_critic` comes to the best fixed mixture, which has a closed form."""

import numpy as np
from targets import finish, report

import queuesim

SEEDS = range(1, 6)
PHASES, PHASE = [(0.3, 0.6), (0.6, 0.3), (0.49, 0.49), (0.1, 0.8)], 200_000


def best_shares(rates, costs=1, continuous=False):
    """The cost of the best mixture of the rules that each serve one queue.

    In continuous time, with exponential sizes, a job first waits out the service under way.
    """
    rates = np.array(rates)
    variances = rates if continuous else rates * (1 - rates)
    waiting = np.sqrt(costs * variances).sum() ** 2 / (1 - rates.sum())
    return waiting + continuous * (costs * rates).sum()


def never_idle(rates):
    """The backlog in slots under LQF, which no policy can better."""
    rates = np.array(rates)
    return rates.sum() / 2 + (rates * (1 - rates)).sum() / (2 * (1 - rates.sum()))


def costs_over(result, start, stop, costs=1):
    rows = result.timeline.query("policy == 'learned' and @start <= time < @stop")
    return (rows.groupby("queue")["backlog"].mean() * costs).sum()


def shifting(schedulers, best):
    """The worst seed's backlog over the run, and its excess in each phase's second half."""
    wholes, excesses = [], []
    for seed in SEEDS:
        changes = {"seed": seed, "schedulers": schedulers, "mixtures": {}}
        result = queuesim.run(queuesim.load("shifting_load", changes), jobs=1)
        wholes.append(result.document["policies"]["learned"]["backlog"]["mean"])
        halves = [costs_over(result, (k + 0.5) * PHASE, (k + 1) * PHASE) for k in range(4)]
        excesses.append(100 * (np.divide(halves, list(map(best, PHASES))) - 1))
    report("  the backlog over the run", max(wholes), most=27)
    for rates, excess in zip(PHASES, np.max(excesses, axis=0), strict=True):
        report(f"  % over the best mixture at {rates}", excess, most=10)


def steady(rates, costs, time):
    """The worst seed's excess in the second half of a run."""
    queues = [{"arrivals": r, "cost": c} for r, c in zip(rates, costs, strict=True)]
    keys = {"queues": queues, "time": time, "learn": {"method": "actor_critic"}}
    keys |= {"schedulers": [f"serve_q{q + 1}" for q in range(len(rates))]}
    keys |= {"simulate": {"horizon": 2 * PHASE, "replications": 4}}
    results = (queuesim.run(queuesim.Scenario(seed=seed, **keys), jobs=1) for seed in SEEDS)
    worst = max(costs_over(result, PHASE, 2 * PHASE, costs) for result in results)
    return 100 * (worst / best_shares(rates, np.array(costs), time == "continuous") - 1)


print("a load that shifts, the worst of five seeds")
shifting(["serve_q1", "serve_q2"], best_shares)
print("with LQF too")
shifting(["serve_q1", "serve_q2", "lqf"], never_idle)
excess = steady((0.2, 0.3, 0.4), [1, 2, 5], "slotted")
report("three queues with unequal costs: % over the best mixture", excess, most=10)
report("in continuous time", steady((0.3, 0.6), [1, 1], "continuous"), most=10)
finish()
