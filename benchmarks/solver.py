"""The exact solver at the paper's size, against a bare sparse solve of the same chain."""

import resource
import sys
import time

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

from queuesim.engines.exact import QueueChain
from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.scheduling.policy import Mixture, actions
from queuesim.model.system import Queue, System

BUFFER, DISCOUNT = 500, 0.9
RATIO, GIGABYTES = 1.5, 2
HALF = Mixture("half", actions(["q1", "q2"])[:2], np.array([0.5, 0.5]))


def build(rates: tuple[float, float]) -> QueueChain:
    queues = (Queue(name=f"q{q + 1}", arrivals=rate, buffer=BUFFER) for q, rate in enumerate(rates))
    return QueueChain(System(tuple(queues), tuple(Bernoulli(rate=r) for r in rates)), [HALF])


def ours(rates: tuple[float, float], discount: float | None) -> tuple[float, float]:
    """Seconds and cost. With a discount, this includes the long-run backlog and loss."""
    began = time.process_time()
    cost = build(rates).evaluate(HALF, discount).cost
    return time.process_time() - began, cost


def bare(rates: tuple[float, float]) -> tuple[float, float]:
    """Seconds and discounted cost, with the matrix ready made."""
    chain = build(rates)
    steps, rewards = chain.tabular.chain(chain.actions(HALF))
    matrix = (eye_array(len(rewards)) - DISCOUNT * steps).tocsc()
    began = time.process_time()
    values = spsolve(matrix, rewards)
    return time.process_time() - began, -values[0]


def main() -> bool:
    """Print each figure beside its target, and return whether all were met."""
    loads = [(0.49, 0.49), (0.3, 0.4)]
    found = {(rates, d): ours(rates, d) for rates in loads for d in (None, DISCOUNT)}
    # Read before the bare solves, whose own peak would count. macOS gives bytes, Linux kilobytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
    met = peak < GIGABYTES
    for rates in loads:
        baseline, truth = bare(rates)
        met &= abs(found[rates, DISCOUNT][1] - truth) < 1e-6
        print(f"rates {rates}: spsolve takes {baseline:.1f} s, cost {truth:.6f}")
        for discount, label in ((None, "average"), (DISCOUNT, "discounted")):
            seconds, cost = found[rates, discount]
            met &= seconds <= RATIO * baseline
            print(f"  {label}: {seconds / baseline:.2f}× that (target {RATIO}), cost {cost:.6f}")
    print(f"peak memory: {peak:.2f} GB (target {GIGABYTES})")
    return bool(met)


if __name__ == "__main__":
    sys.exit(not main())
