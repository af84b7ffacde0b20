"""The exact solver against a bare sparse solve of the same chain, and on published networks."""

import resource
import sys
import time

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

import queuesim
from queuesim.exact import QueueChain
from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.system import Queue, System
from queuesim.policies.policy import Mixture, actions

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


def peak_memory() -> float:
    """In GB. macOS gives bytes, and Linux kilobytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def network(label: str, name: str, changes: dict, seconds: float, published: float | None) -> bool:
    began = time.process_time()
    found = queuesim.solve(queuesim.load(name, changes)).document["policies"]["optimal"]
    took, cut = time.process_time() - began, found["truncation"]
    print(
        f"{label}: {found['cost']:.6f} (published {published}) in {took:.0f} s (target {seconds}); "
        f"cut at {list(cut['limits'].values())}, last change {cut['change']:.1e}, "
        f"relative error {cut['error']:.1e}",
        flush=True,
    )
    return took < seconds and (published is None or abs(found["cost"] - published) < 5e-4)


def networks() -> bool:
    """The criss-cross optima are from Dai and Gluzman (2022)."""

    def rate(each: float) -> dict:
        return {"queues[0].arrivals": each, "queues[2].arrivals": each}

    # With "optimal" as its only scheduler, a scenario is solved for nothing else.
    heavy = rate(0.9) | {"queues[1].service.mean": 1, "schedulers": ["optimal"]}
    met = network("light criss-cross", "criss_cross", rate(0.3), 60, 0.671)
    met &= network("medium criss-cross", "criss_cross", {}, 60, 2.084)
    met &= network("N-model", "n_model", {}, 120, None)
    met &= network("heavy criss-cross", "criss_cross", heavy, 300, None)
    print(f"peak memory: {peak_memory():.2f} GB (target 4)")
    return met and peak_memory() < 4


def main() -> bool:
    """Print each figure beside its target, and return whether all were met."""
    loads = [(0.49, 0.49), (0.3, 0.4)]
    found = {(rates, d): ours(rates, d) for rates in loads for d in (None, DISCOUNT)}
    peak = peak_memory()  # before the bare solves, whose own peak would count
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
    return bool(met & networks())


if __name__ == "__main__":
    sys.exit(not main())
