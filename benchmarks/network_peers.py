"""Pools and networks in other tools. Each function gives the mean number in the system."""

import random

import cimba
import ciw
import numba
import numpy as np
import simpy
from peers import _uniform

POOL, POOL_RATE = 10, 8.0  # servers, whose services have a mean of 1
TANDEM_RATE = 0.7  # through five such servers in a row
JACKSON_RATES = [0.3, 0.2, 0, 0.1, 0]
JACKSON_ROUTES = np.array(
    [
        [0, 0.5, 0.4, 0, 0],
        [0, 0, 0.3, 0.5, 0],
        [0.2, 0, 0, 0.3, 0.4],
        [0, 0, 0.1, 0, 0.6],
        [0.1, 0.1, 0, 0, 0],
    ]
)


@numba.njit
def loop_reentrant(horizon, means, rate):
    """Four pre-emptive stations under cμ. It keeps each job's size, but no delays."""
    queues = len(means)
    lengths, left = np.zeros(queues, np.int64), np.zeros(queues)
    order = np.array([3 * s + k for s in range(4) for k in np.argsort(means[3 * s : 3 * s + 3])])
    serving, due = np.full(4, -1), np.full(6, np.inf)
    due[4], due[5] = -np.log(1 - _uniform(1)) / rate, -np.log(1 - _uniform(2)) / rate
    now, area, jobs, drawn = 0.0, 0.0, 0, 2
    while now < horizon:
        event = np.argmin(due)
        area, now = area + jobs * (due[event] - now), due[event]
        if event >= 4:
            drawn, jobs, joined = drawn + 1, jobs + 1, 2 * (event - 4)
            due[event] = now - np.log(1 - _uniform(drawn)) / rate
        else:
            q = serving[event]
            lengths[q], left[q], serving[event], due[event] = lengths[q] - 1, 0, -1, np.inf
            joined = q + 3 if q < queues - 3 else 1 if q == queues - 3 else -1
            jobs -= joined < 0
        if joined >= 0:
            lengths[joined] += 1
        for s in range(4):
            for q in order[3 * s : 3 * s + 3]:
                if lengths[q]:
                    if q != serving[s]:
                        if serving[s] >= 0:
                            left[serving[s]] = due[s] - now
                        if left[q] == 0:
                            drawn += 1
                            left[q] = -means[q] * np.log(1 - _uniform(drawn))
                        serving[s], due[s] = q, now + left[q]
                    break
    return area / now


def _ciw_backlog(horizon, **keys):
    ciw.seed(1)
    simulation = ciw.Simulation(ciw.create_network(**keys))
    simulation.simulate_until_max_time(horizon)
    return sum(r.exit_date - r.arrival_date for r in simulation.get_all_records()) / horizon


def ciw_jackson(horizon):
    return _ciw_backlog(
        horizon,
        arrival_distributions=[ciw.dists.Exponential(r) if r else None for r in JACKSON_RATES],
        service_distributions=[ciw.dists.Exponential(1)] * 5,
        number_of_servers=[1] * 5,
        routing=JACKSON_ROUTES.tolist(),
    )


def ciw_erlang_a(horizon):
    return _ciw_backlog(
        horizon,
        arrival_distributions=[ciw.dists.Exponential(48)],
        service_distributions=[ciw.dists.Exponential(1)],
        reneging_time_distributions=[ciw.dists.Exponential(0.5)],
        number_of_servers=[50],
    )


def simpy_stations(horizon, rate, counts):
    """Jobs visit each of these pools in turn."""
    env, rng, spent = simpy.Environment(), random.Random(1), 0.0
    stations = [simpy.Resource(env, count) for count in counts]

    def job():
        nonlocal spent
        came = env.now
        for station in stations:
            with station.request() as turn:
                yield turn
                yield env.timeout(rng.expovariate(1))
        spent += env.now - came

    def arrivals():
        while True:
            yield env.timeout(rng.expovariate(rate))
            env.process(job())

    env.process(arrivals())
    env.run(horizon)
    return spent / horizon


class Pool(cimba.Model):
    gap: cimba.Input[float] = cimba.inputs.dist.exponential(mean=1 / POOL_RATE)
    work: cimba.Input[float] = cimba.inputs.dist.exponential(mean=1)
    line: cimba.Container
    waiting: cimba.Output[float]

    @cimba.process
    def source(self):
        while True:
            cimba.hold(self.gap.next())
            self.line.put(1)

    @cimba.process(copies=POOL)
    def server(self):
        while True:
            self.line.get(1)
            cimba.hold(self.work.next())

    @cimba.on_end
    def read(self):
        self.waiting = self.line.mean_level()


class Tandem(cimba.Model):
    gap: cimba.Input[float] = cimba.inputs.dist.exponential(mean=1 / TANDEM_RATE)
    work: cimba.Input[float] = cimba.inputs.dist.exponential(mean=1)
    a: cimba.Container
    b: cimba.Container
    c: cimba.Container
    d: cimba.Container
    e: cimba.Container
    waiting: cimba.Output[float]

    @cimba.process
    def source(self):
        while True:
            cimba.hold(self.gap.next())
            self.a.put(1)

    @cimba.process
    def station_1(self):
        while True:
            self.a.get(1)
            cimba.hold(self.work.next())
            self.b.put(1)

    @cimba.process
    def station_2(self):
        while True:
            self.b.get(1)
            cimba.hold(self.work.next())
            self.c.put(1)

    @cimba.process
    def station_3(self):
        while True:
            self.c.get(1)
            cimba.hold(self.work.next())
            self.d.put(1)

    @cimba.process
    def station_4(self):
        while True:
            self.d.get(1)
            cimba.hold(self.work.next())
            self.e.put(1)

    @cimba.process
    def station_5(self):
        while True:
            self.e.get(1)
            cimba.hold(self.work.next())

    @cimba.on_end
    def read(self):
        first = self.a.mean_level() + self.b.mean_level() + self.c.mean_level()
        self.waiting = first + self.d.mean_level() + self.e.mean_level()


def cimba_backlog(model, horizon, in_service):
    window = cimba.Window(warmup=0, duration=horizon / 20)
    results = cimba.Experiment(model, replications=20, window=window, seed=1).run(workers=1)
    return float(np.mean(results[model].waiting.values)) + in_service
