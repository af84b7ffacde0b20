"""Generated scenarios that use every key of the schema, with the files that they name.

Most make sense. Now and then a key goes where it does not belong, and is then to be refused.
"""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MARKOVIAN, TIMETABLE
from hypothesis import strategies as st
from whole_fleet import add_fleet, furnish_fleet

import queuesim
from queuesim.config.tables.rules import kinds
from queuesim.policies.hooks import SCHEDULER

DURATIONS = [
    {"kind": "deterministic", "mean": 0.5},
    {"kind": "deterministic", "mean": 0.1},
    {"kind": "gamma", "mean": 0.3, "scv": 3},
    {"kind": "lognormal", "mean": 1, "scv": 2},
    {"kind": "hyperexponential", "mean": 0.6, "scv": 4},
    {"kind": "uniform", "low": 0, "high": "1500ms"},
    {"kind": "pareto", "mean": 0.8, "shape": 1.5},
    {"kind": "empirical", "values": [0, 0.25, 2]},
    {"kind": "deterministic", "mean": 1e-12},
]
EXPONENTIAL = [{"kind": "exponential", "mean": mean} for mean in (0.3, 0.7, 2)]
LOGS = [
    {"file": "log.csv", "time": "seconds"},
    {"file": "log.csv.gz", "time": "millis", "unit": "ms"},
    {"file": "log.csv", "time": "micros", "unit": "us", "decimal": "point"},
    {"file": "log.csv", "time": "nanos", "unit": "ns"},
    {"file": "log.csv", "time": ["american", "clock"], "dates": "month_first"},
    {"file": "log.csv", "time": "stamp", "where": {"class": ["a", "b"]}},
    {"file": "log.csv", "time": "stamp", "where": {"class": "rare"}},
    {"file": "log.csv", "time": ["date", "clock"], "dates": "day_first"},
    {"file": "log.csv", "time": "packed", "format": "%Y%m%d %H%M%S"},
    {"file": "log.csv", "time": "seconds", "counts": "jobs"},
    {"file": "log.csv", "time": "stamp", "counts": "jobs", "interval": "2s"},
    {"file": "commas.csv", "time": "seconds", "decimal": "comma"},
    {"data": "a DataFrame", "time": "seconds"},
    {"file": "log.csv", "time": "seconds", "unit": "s", "counts": False},
    {"file": "log.csv", "time": "minutes", "unit": "min"},
    {"file": "log.csv", "time": "hours", "unit": "h"},
    {"file": "log.csv", "time": "days", "unit": "d"},
    {"file": "log.xlsx", "sheet": "Sheet1", "time": "stamp", "timezone": "Asia/Tokyo"},
]
OBSERVED = [
    {"file": "log.csv", "time": "stamp", "start": "began", "end": "ended"},
    {"file": "log.csv", "time": "stamp", "wait": "waited", "duration_format": "%M:%S"}
    | {"abandoned": {"class": "c"}},
    {"file": "log.csv", "time": "stamp", "start": "stamp", "abandoned": False},
]
WIDTHS = {"intervals": "hoeffding", "delta": 0.1, "shrink": 0.5, "support": "known"}
ONLINE = [
    {"method": "ucrl2", "budget": 300},
    {"method": "ucrl2", "budget": 300} | WIDTHS,
    {"method": "scal", "budget": 300, "span": 2},
    {"method": "scal", "budget": 300, "span": 0.1, "greedy": True} | WIDTHS,
    {"method": "psrl", "budget": 300},
    {"method": "psrl", "budget": 300, "support": "known"},
]
SPGE = {"method": "spge", "rounds": 2, "step": 0.01, "runs": 2, "rollouts": 2}
MIXERS = [
    {"budget": 2000},
    {"method": "spsa", "budget": 2000, "dwell": 2},
    {"method": "spsa", "budget": 3000, "dwell": "auto"},
    SPGE | {"rollout_length": 5, "perturbation": 0.3, "budget": 1000},
    {"method": "exact_pg", "rounds": 2},
    {"method": "exact_pg", "rounds": 2, "step": "theory", "budget": 1000},
    {"method": "even"},
    {"method": "actor_critic"},
    {"method": "actor_critic", "dwell": 2},
]


def threshold(state):
    if state.lengths[0] > state.params[0]:
        return 0
    return len(state.lengths) - 1


def restless(state):
    state.memory[0] += 1 + state.backlog[0]
    if state.random < 0.2:
        return queuesim.IDLE
    return int(state.memory[0] + state.server) % len(state.lengths)


class Even(queuesim.Learner):
    def learn(self, problem, rng):
        yield queuesim.Record(weights=np.ones(len(problem.names)) / len(problem.names))


@cache
def log():
    rng = np.random.default_rng(1)
    millis = np.sort(rng.integers(0, 240, 90)) * 250  # some rows share an instant
    stamps = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(millis, "ms"))
    patterns = {"date": "%d/%m/%Y", "clock": "%H:%M:%S", "packed": "%Y%m%d %H%M%S"}
    patterns["american"] = "%m/%d/%Y"
    return pd.DataFrame(
        {"seconds": millis / 1000, "millis": millis, "stamp": stamps}
        | {"micros": millis * 10**3, "nanos": millis * 10**6}
        | {name: stamps.dt.strftime(pattern) for name, pattern in patterns.items()}
        | {"class": ["rare", *rng.choice(["a", "b", "c"], 89)], "jobs": rng.integers(0, 3, 90)}
        | {"size": rng.choice([0, 0.25, 0.4, 1.5], 90), "nothing": 0}
        | {"minutes": millis / 60e3, "hours": millis / 36e5, "days": 45_352 + millis / 864e5}
        | {"began": (stamps + pd.Timedelta("1s")).mask(millis % 1000 == 0), "waited": "0:01.5"}
        | {"ended": stamps + pd.Timedelta("1.5s")}
    )


def furnish():
    """Register the plug-ins, and write the files, that scenarios name in the working folder."""
    queuesim.scheduler(threshold), queuesim.scheduler(restless), queuesim.learner(Even)
    furnish_fleet(log())
    log().to_csv("log.csv", index=False)
    log().to_excel("log.xlsx", index=False)
    log().to_csv("commas.csv", index=False, sep=";", decimal=",")
    Path("log.csv.gz").write_bytes(gzip.compress(Path("log.csv").read_bytes()))
    stored = Path(__file__).parents[1] / "stored/format1"
    for name in "run/policy", "run_gated/policy", "solve/optimal":
        Path(f"{name.partition('/')[0]}.json").write_bytes((stored / f"{name}.json").read_bytes())


def built(keys):
    """The scenario, with the DataFrames that generated keys only stand for."""
    queues = [
        queue | {"arrivals": given | {"data": log()}}
        if isinstance(given := queue.get("arrivals"), dict) and "data" in given
        else queue
        for queue in keys.get("queues", ())
    ]
    return queuesim.Scenario(**keys | ({"queues": queues} if queues else {}))


class Writer:
    """Makes the keys of one scenario from a source of choices."""

    def __init__(self, rng):
        self.pick = lambda *options: rng.choice(options)
        self.careless = self.one_in(8)
        self.continuous, self.solvable = self.one_in(2), self.one_in(3)
        self.network, self.logged = not self.one_in(3), not self.solvable and self.one_in(3)
        count = self.pick(1, 2, 2) if self.solvable else self.pick(1, 2, 2, 3, 4)
        self.names = [f"q{q + 1}" for q in range(count)]

    def one_in(self, n):
        return self.pick(*range(n)) == n - 1

    def fits(self, sensible):
        return sensible or (self.careless and self.one_in(6))

    def some(self, n, sensible=True, **options):
        """Each key one time in n, with one of its values."""
        return {
            k: self.pick(*v) for k, v in options.items() if self.one_in(n) and self.fits(sensible)
        }

    def subset(self, items):
        return [item for item in items if self.one_in(2)] or [self.pick(*items)]

    def duration(self):
        return self.pick(*EXPONENTIAL, *DURATIONS * self.fits(not self.solvable))

    def scenario(self):
        keys = {"seed": self.pick(*range(50))} | self.some(6, name=["λ $x$ <b>"])
        keys |= self.some(4, discount=[0.8, 0.8, 0.999])
        keys["simulate"] = {
            "horizon": self.pick(40, 40, 64, 3, 1),
            "replications": self.pick(2, 3, 1),
        }
        keys["simulate"] |= self.some(2, warmup=[0, 0, keys["simulate"]["horizon"] // 2])
        if self.one_in(12):
            return keys | self.mdp()
        keys["time"] = "continuous" if self.continuous else "slotted"
        slots = {"slot": ["1s", "500ms", 2]}
        keys |= self.some(1 if self.logged and not self.continuous else 4, **slots)
        keys["queues"] = self.queues()
        if keys["seed"] % 4 == 0:  # they change no number, so they take no draw
            keys["labels"] = {"server": "<b>", "servers": "staff", "job": "$x^$", "jobs": "{calls}"}
        keys |= self.some(4, traffic=[0.5, 1.1, 3 if self.continuous or self.logged else 0.1])
        keys |= self.servers() | self.policies() | self.some(4, targets=[self.targets(True)])
        if self.fits(self.continuous) and self.one_in(4) == self.solvable:
            add_fleet(self, keys)
        keys["simulate"] |= self.some(3, self.logged, block=[5, 1000])
        # With no slot, a log's stamps are the unit of time, and in nanoseconds it is very long.
        short = "slot" in keys or "'unit'" not in str(keys["queues"])
        if self.logged and short and self.one_in(2):
            del keys["simulate"]["horizon"]
        return keys | {"sweep": self.sweep(keys["queues"]), "study": self.study(keys)}

    def queues(self):
        queues = [self.queue(q) for q in range(len(self.names))]
        fed = {name for queue in queues for name in _routes(queue)}
        for name, queue in zip(self.names, queues, strict=True):
            if self.fits(name in fed and name != "q1") and self.one_in(2):
                del queue["arrivals"]
        if self.network and not self.logged and self.one_in(7):  # closed, wholly or in part
            loop = queues[self.pick(0, 0, -1) :]
            for queue, name in zip(loop, np.roll(self.names[-len(loop) :], -1), strict=True):
                queue.pop("arrivals", None)
                queue |= {"next": str(name), "initial": min(2, queue.get("buffer", 2))}
        return queues

    def queue(self, q):
        queue = {"arrivals": self.arrivals(q)} | self.some(8, name=[self.names[q]])
        queue |= self.some(
            1 if self.solvable else 2, buffer=[2, 3, 1, 0, 3 if self.solvable else 30]
        )
        queue |= self.some(3, cost=[0, 0.5, 3], drop_cost=[2], initial=[queue.get("buffer", 5)])
        queue |= self.some(4, not self.continuous, success=[0.6, 0.6, 0], connected=[0.6, 0.6, 0])
        if not (isinstance(queue["arrivals"], dict) and "size" in queue["arrivals"]):
            queue |= self.some(2, self.continuous, service=[self.duration()])
        if not self.network:
            return queue
        later = self.names[q + 1 :]
        queue |= self.some(2, next=[*later, dict.fromkeys(self.subset(self.names), 0.2)])
        queue |= self.some(4, self.continuous, discipline=["lifo", "shortest", "fifo"])
        queue |= self.some(4, self.continuous, patience=[self.duration(), self.duration(), 0, "2s"])
        queue |= self.some(3, not self.solvable, deadline=[0.3, 2, 5])
        return queue | self.some(4, targets=[self.targets(False, queue)])

    def arrivals(self, q):
        if self.logged and (q == 0 or self.one_in(3)):
            source = self.pick(
                *LOGS, *(OBSERVED if self.continuous else [{"file": "log.csv", "counts": "jobs"}])
            )
            sizes = ["size", {"size": "500ms", "jobs": 0.1}, "nothing"]
            self.log = source = getattr(self, "log", source) if self.fits(True) else source
            return {"kind": "trace"} | source | self.some(2, self.continuous, size=sizes)
        if self.one_in(2):
            return self.pick(0.2, 0.1, 0.45, 0.9, 0)
        poisson, batch, on_off, markov = MARKOVIAN
        tables = [poisson, on_off, on_off | {"poisson": True}, markov | {"poisson": True}]
        if self.fits(not self.solvable):
            tables += [TIMETABLE, {"kind": "timetable", "rates": [0.7, 0], "starts": [0, 10]}]
        if self.fits(self.continuous):
            tables += [batch | {"rate": 0.5}, {"kind": "renewal", "gaps": self.duration()}]
        if self.fits(not self.continuous):
            tables += [batch, markov, {"kind": "bernoulli", "rate": 0.3}]
        return self.pick(*tables)

    def targets(self, overall, queue=()):
        limits = {"delay": 3, "delay_p99": 8, "delay_p99.9": 0, "backlog": 2, "loss": 0.05}
        limits |= {"cost": 4} if self.fits(overall) else {}
        limits |= (
            {"wait": "1s", "wait_p80": 0.5, "waited": 0.5} if self.fits(self.continuous) else {}
        )
        limits |= {"late": 0.1} if self.fits("deadline" in queue) else {}
        limits |= {"abandonment": 0.1} if self.fits("patience" in queue) else {}
        return dict(self.pick(*limits.items()) for _ in range(2))

    def server(self):
        moves = [self.duration(), 0.5] if self.fits(self.continuous) else [1, 2]
        server = self.some(4, switchover=moves)
        server |= self.some(2, self.network, count=[2, 2, 3, 2 if self.solvable else 70])
        return server | self.some(3, self.network and self.continuous, preemptive=[True])

    def servers(self):
        keys = self.some(4, self.network, conflicts=[[self.subset(self.names) for _ in range(2)]])
        if not self.network or self.one_in(2):
            return keys | {"server": self.server()}
        pools, count = [], self.pick(2, 1, 2 if self.solvable else 3)
        for p in range(count):
            serves = list(dict.fromkeys(self.names[p::count] + self.subset(self.names)))
            speeds = {name: self.pick(1, 0.5, 2 if self.continuous else 1) for name in serves}
            pools.append(self.server() | self.some(3, name=[f"pool {p}"]))
            pools[-1] |= self.pick({"serves": serves}, {"serves": speeds}, {})
        return keys | {"servers": pools}

    def scheduler(self):
        even = [1 / len(self.names)] * len(self.names)
        kind = self.pick(*kinds(SCHEDULER), "serve_q1", "threshold", "threshold", "restless")
        possible = {
            "shortest_first": self.continuous,
            "policy": len(self.names) == 2,
            "optimal": self.solvable,
        }
        kind = kind if self.fits(possible.get(kind, True)) else "lqf"
        return {"kind": kind} | {
            "random": {"shares": even},
            "fair": self.some(2, shares=[list(range(1, len(even) + 1))]),
            "priority": {"order": self.pick(self.names[::-1], self.names[:1])},
            "policy": {"file": self.pick("run.json", "run_gated.json", "solve.json")},
            "threshold": {"params": [1]},
            "restless": self.some(2, memory=[1]),
        }.get(kind, self.some(2, kind in ("lqf", "lcq", "max_weight"), ties=["random", "lowest"]))

    def policies(self):
        entries = [self.scheduler() | {"name": f"s{i}"} for i in range(self.pick(2, 1, 2, 3))]
        names = [entry["name"] for entry in entries]
        mix = dict.fromkeys(names, 1 / len(names)) | self.some(3, dwell=[3])
        keys = {"schedulers": entries} | self.some(2, mixtures=[{"mix": mix}])
        if self.one_in(2):
            return keys
        own = [entry for entry in entries if entry["kind"] == "threshold"]
        methods = [*MIXERS, {"budget": 3000, "mixture": "gated"}, {"budget": 3000, "tune": "index"}]
        methods += ONLINE * self.fits(self.solvable and not self.continuous)
        if own and self.one_in(2):
            own[0] |= self.some(2, ranges=[[[0, 4]], [[1, 1]]])
            return keys | {"learn": self.learn([{"budget": 2000, "tune": own[0]["name"]}], methods)}
        learn = self.learn(methods, methods) | self.some(5, over=[self.subset(names)])
        return keys | {"learn": learn | self.some(3, self.logged, holdout=[0.5, 0.01])}

    def learn(self, methods, rivals):
        rival = self.pick(*rivals) | {"name": "rival"}
        main = self.pick(*methods) | self.some(4, compare=[[rival]])
        return main | self.some(4, main.get("method") != "actor_critic", trials=[2, 3])

    def sweep(self, queues):
        count = sum("arrivals" in queue for queue in queues) or 1
        grid = {"from": 0.1, "to": 0.8 if count < 3 else 0.1, "step": 0.7}
        where = [{"points": [[0.1] * count, [0.9] * count]}, {"points": [[0] * count]}]
        where += [{"rates": [0.2]}, {"rates": grid}, {"rates": [grid] * count}, {}]
        keys = {"longest": 4096, "tolerance": 0.25} | self.pick(*where)
        rays = [[], [[1] * count], *[2] * self.fits(count == 2)]
        return (
            keys
            | {"rays": self.pick(*rays) if self.one_in(3) else 0}
            | self.some(3, screen=[0, 500])
        )

    def study(self, keys):
        count = "servers.0.count" if "servers" in keys else "server.count"
        axes = {"traffic": [0.5, 1], count: {"from": 1, "to": 2}, "queues.q1.cost": [1, 2]}
        axes |= {"queues.buffer": [5, "none"], "discount": [0.5, "none"], "seed": [1, 2]}
        return {"vary": dict(self.pick(*axes.items()) for _ in range(self.pick(1, 1, 2)))}

    def mdp(self):
        states = self.pick(2, 1, 3)
        rows = [*np.eye(states).tolist(), [1 / states] * states]
        actions = [self.pick(2, 1, 3) for _ in range(states)]
        mdp = {
            "transitions": [[self.pick(*rows) for _ in range(n)] for n in actions],
            "rewards": [[self.pick(0, 0.3, 1) for _ in range(n)] for n in actions],
        } | self.some(3, noise=["bernoulli"], start=[states - 1])
        first, even = [np.eye(n)[0].tolist() for n in actions], [[1 / n] * n for n in actions]
        keys = {"mdp": mdp, "study": {"vary": {"seed": [1, 2]}}}
        if not self.one_in(5):
            mdp["controllers"] = {"first": first, "even": even}
            keys |= self.some(2, mixtures=[{"mix": {"first": 0.5, "even": 0.5}}])
        methods = [*MIXERS, *ONLINE, {"method": "bandit_pg", "rounds": 50, "step": 0.1}]
        methods += [{"method": "bandit_pg", "budget": 50}]
        methods = [each for each in methods if "controllers" in mdp or each.get("method") != "even"]
        keys |= self.some(4, False, traffic=[2], targets=[{"delay": 1}], time=["continuous"])
        return keys | ({} if self.one_in(4) else {"learn": self.learn(methods, methods)})


def _routes(queue):
    return [given] if isinstance(given := queue.get("next", ()), str) else given


def generate(rng):
    return Writer(rng).scenario()


everything = st.randoms().map(generate)
