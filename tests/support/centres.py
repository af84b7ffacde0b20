"""Call centres to staff, and truths about them that owe nothing to queuesim's own code."""

import numpy as np
import pandas as pd
from scipy.special import gammaincc

import queuesim

RATES = 20 * (1 + 0.7 * np.sin(2 * np.pi * np.arange(24) / 24))  # for half a unit of time each


def a_day(**keys):
    starts = (np.arange(24) / 2).tolist()
    arrivals = {"kind": "timetable", "rates": RATES.tolist(), "starts": starts, "period": 12}
    queue = {"arrivals": arrivals, "targets": {"wait_p80": 0.05}}
    return queuesim.Scenario(time="continuous", every=0.5, queues=[queue], **keys)


def shares_in_time(counts, days, seed=0):
    """Each interval's share that waits at most 0.05, in `a_day` with this roster.

    Jobs are served in order, so each takes the first server that is both free and on duty.
    """
    rng = np.random.default_rng(seed)
    steps = np.arange(24 * (days + 1)).repeat(rng.poisson(np.tile(RATES / 2, days + 1)))
    times = np.sort(steps + rng.random(len(steps))) / 2
    sizes, free, waits, now = rng.exponential(size=len(times)), [0.0] * max(counts), [], 0.0
    for time, size in zip(times.tolist(), sizes.tolist(), strict=True):
        now = max(now, time)
        while True:
            step, on_duty = int(2 * now), free[: counts[int(2 * now) % 24]]
            if (soonest := min(on_duty)) < (step + 1) / 2:
                break
            now = (step + 1) / 2
        now = max(now, soonest)
        free[next(n for n, at in enumerate(on_duty) if at <= now)] = now + size
        waits.append(now - time)
    places, in_time = steps[steps >= 24] % 24, np.array(waits)[steps >= 24] <= 0.05
    return np.bincount(places, in_time) / np.bincount(places)


def steady_share(rate, servers, limit, giving_up=0.0):
    """The share that is served within a limit under Erlang C, or Erlang A with a rate of giving up.

    A job that finds j others waiting needs j + 1 stages, each ended by a service or by one of those
    ahead of it giving up. Their chain is solved by uniformisation.
    """
    states = np.arange(1, servers + 2000)
    leaving = np.minimum(states, servers) + giving_up * np.maximum(states - servers, 0)
    logs = np.append(0, np.log(rate / leaving).cumsum())
    found = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    waiting, share = found[servers:], found[:servers].sum()
    stages = servers + giving_up * np.arange(len(waiting))
    pace = stages[-1] + giving_up
    for ticks in range(1, int(2 * pace * limit) + 50):
        moved = waiting * stages / pace
        share += moved[0] * (1 - gammaincc(ticks, pace * limit))
        waiting = waiting * (1 - giving_up / pace) - moved + np.append(moved[1:], 0)
    return share


def steady_count(rate, limit, giving_up=0.0):
    first = 1 if giving_up else int(rate) + 1
    return next(n for n in range(first, 10**4) if steady_share(rate, n, limit, giving_up) >= 0.8)


def steady(rate, limit, giving_up=0.0, **keys):
    queue = {"arrivals": rate, "targets": {"wait_p80": limit}}
    if giving_up:
        queue["patience"] = {"kind": "exponential", "mean": 1 / giving_up}
    return queuesim.Scenario(time="continuous", every=10, queues=[queue], **keys)


def calls(weekly, days, seed, first="2025-03-03"):
    """A log of a centre that never closes, with two peaks a day and quiet weekends."""
    rng, hours = np.random.default_rng(seed), (np.arange(48) + 0.5) / 2
    day = 0.08 + np.exp(-(((hours - 10.5) / 2.2) ** 2)) + 0.8 * np.exp(-(((hours - 15) / 2.6) ** 2))
    week = np.outer([1.25, 1.05, 1, 1, 0.95, 0.5, 0.35], day).ravel()
    counts = rng.poisson(np.resize(weekly * week / week.sum(), 48 * days))
    seconds = 1800 * np.sort(np.arange(len(counts)).repeat(counts) + rng.random(counts.sum()))
    times = pd.Timestamp(first) + pd.to_timedelta(seconds.round(3), "s")
    return pd.DataFrame({"time": times, "talk": rng.lognormal(5.2, 0.75, len(times)).round(1)})


def centre(path, log, **keys):
    """The log is written to the path, and its callers hang up after three minutes on average."""
    log.to_csv(path, index=False)
    queue = {
        "arrivals": {"kind": "trace", "file": str(path), "time": "time", "size": "talk"},
        "patience": {"kind": "exponential", "mean": "3min"},
        "targets": {"wait_p80": "20s"},
    }
    return queuesim.Scenario(time="continuous", queues=[queue], **{"every": "30min"} | keys)
