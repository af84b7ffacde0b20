"""The speed, memory and regret of the online learners.

python benchmarks/online.py            # speed and memory, in seconds
python benchmarks/online.py --regret   # the table in docs/benchmarks.md, in minutes
"""

import random
import sys
import time
import tomllib
import tracemalloc
from collections import deque
from importlib.resources import files

import numpy as np

from queuesim.exact import QueueChain
from queuesim.learners.problems.problem import Problem
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.learners.psrl import Psrl
from queuesim.learners.scal import Scal, Ucrl2
from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.streams import root
from queuesim.model.system import Queue, System
from queuesim.model.tabular import Mdp
from queuesim.policies.policy import actions

TARGET = 2e6  # steps a second
SEEDS = 20


class Online(Problem):
    def __init__(self, tabular, seed):
        super().__init__(root(seed))
        self.tabular = tabular

    def trajectory(self, controllers=False):
        return Trajectory(self.tabular, self.key, spend=self.spend)


def bundled(name):
    text = (files("queuesim.scenarios") / f"{name}.toml").read_text()
    return Mdp(**tomllib.loads(text)["mdp"]).tabular()


def two_queues(buffer):
    rates = {"q1": 0.3, "q2": 0.4}
    system = System(
        tuple(Queue(name=name, arrivals=rate, buffer=buffer) for name, rate in rates.items()),
        tuple(Bernoulli(rate=rate) for rate in rates.values()),
    )
    serving = actions(system.names)[:2]
    chain = QueueChain(system, serving)
    return chain.tabular.over(np.stack([chain.actions(scheduler) for scheduler in serving]))


def last_record(learner, tabular, seed=0):
    return deque(learner.learn(Online(tabular, seed), np.random.default_rng(seed)), maxlen=1)[0]


def plain_python(tabular, steps):
    """Random play with the same counts kept, and no planning."""
    cumulative = np.stack([p.toarray() for p in tabular.transitions], 1).cumsum(axis=2).tolist()
    means, choices = tabular.rewards.tolist(), tabular.allowed.sum(axis=1).tolist()
    moves, sums = np.zeros(np.shape(cumulative)).tolist(), np.zeros(np.shape(means)).tolist()
    state, uniform = 0, random.Random(0).random
    for _ in range(steps):
        action, u, following = int(uniform() * choices[state]), uniform(), 0
        while u >= cumulative[state][action][following]:
            following += 1
        sums[state][action] += uniform() < means[state][action]
        moves[state][action][following] += 1
        state = following


def rate(steps, work, *arguments):
    """Steps a second of processor time, at the best of three."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments)
        seconds.append(time.process_time() - start)
    return steps / min(seconds)


def main():
    tabular = bundled("three_state")
    plain = rate(10**6, plain_python, tabular, 10**6)
    print(f"three states, 10^6 steps; the target is {TARGET / 1e6:g} million a second")
    print(f"  plain Python, no planning {plain / 1e6:6.1f} million a second")
    for learner in (Ucrl2(), Scal(span=2), Psrl()):
        speed = rate(learner.budget, last_record, learner, tabular)
        print(
            f"  {learner.title:25} {speed / 1e6:6.1f} million a second, "
            f"{speed / plain:.1f} times plain Python: {'met' if speed >= TARGET else 'MISSED'}"
        )
    print("peak memory allocated by scal")
    for power in (4, 6, 8):
        tracemalloc.start()  # the kernels allocate nothing, so this sees everything
        last_record(Scal(span=2, budget=10**power), tabular)
        print(f"  10^{power} steps {tracemalloc.get_traced_memory()[1] / 1024:6.0f} KiB")
        tracemalloc.stop()


def regret_table():
    def cell(learner, tabular):
        lost = [last_record(learner, tabular, seed).gap_regret for seed in range(SEEDS)]
        return f"{np.mean(lost):,.0f} ± {np.std(lost, ddof=1) / SEEDS**0.5:,.0f}"

    three, unreachable, river = map(bundled, ("three_state", "three_state_d0", "riverswim"))
    small, large = two_queues(3), two_queues(5)
    print(
        "| problem | `support` | `shrink` | `ucrl2` | `scal` (`span`) | `psrl` |\n"
        + "|---" * 6
        + "|"
    )
    for name, tabular, support, shrinks, spans in [
        ("three states, d = 0.005", three, "unknown", [1], [0.5, 2, 5, 10]),
        ("three states, d = 0.005", three, "known", [1], [2]),
        ("three states, d = 0", unreachable, "unknown", [1], [2]),
        ("RiverSwim", river, "unknown", [1, 0.05], [7]),
        ("queues, buffers 3", small, "unknown", [1, 0.05], [5]),
        ("queues, buffers 5", large, "unknown", [0.05], [10]),
        ("queues, buffers 5", large, "known", [1, 0.05], [10]),
    ]:
        psrl = cell(Psrl(support=support), tabular)
        for shrink in shrinks:
            keys = {"support": support, "shrink": shrink}
            scal = "; ".join(f"{cell(Scal(span=c, **keys), tabular)} ({c})" for c in spans)
            cells = name, support, shrink, cell(Ucrl2(**keys), tabular), scal, psrl
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    regret_table() if "--regret" in sys.argv else main()
