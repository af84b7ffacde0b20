"""What a worker does in a sweep: judge every policy at a point, or trace one along a ray.

Random numbers are addressed by the rates, so a point's result is the same in any sweep.
"""

from collections.abc import Callable

import numpy as np

from queuesim.analysis.stability import verdicts
from queuesim.errors import InputError
from queuesim.experiments import training
from queuesim.experiments.setup import QueueSetup
from queuesim.learners.protocol import Learner
from queuesim.learners.spsa import Spsa
from queuesim.measurement.findings import silent
from queuesim.measurement.sampling import measure
from queuesim.model.scheduling.policy import Mixture, Policy
from queuesim.model.streams import Phase, root
from queuesim.model.types import Keys
from queuesim.storage.journal import Row


class Point:
    def __init__(self, setup: QueueSetup, rates: list[float]) -> None:
        assert setup.scenario.sweep is not None
        self.setup, self.keys = setup.at_rates(rates), setup.scenario.sweep
        self.address: list[int] = np.array(rates, np.float64).view(np.int64).tolist()
        self.overloaded = setup.system.load(np.array(rates)) > 1 + 1e-9

    def judge(self, name: str) -> tuple[Policy, verdicts.Verdict]:
        """spsa's full budget is spent only where a brief try leaves the answer in doubt."""
        system, key = self.setup.system.without_buffers(), self._key(Phase.VERDICT)
        lengths, learner = (
            verdicts.lengths(system, self.keys.longest),
            self.setup.learners.get(name),
        )

        def verdict(policy: Policy, lengths: list[int]) -> verdicts.Verdict:
            return verdicts.judge(self.setup.open(system, policy), system, key, lengths)

        if learner is None:
            return self.setup.policies[name], verdict(self.setup.policies[name], lengths)
        plain = isinstance(learner, Spsa) and learner.mixture == "fixed" and learner.dwell != "auto"
        if plain and 100 <= self.keys.screen < (learner.budget or 0):
            policy = self._learn(name, learner.model_copy(update={"budget": self.keys.screen}))
            found = verdict(policy, lengths if self.overloaded else lengths[:1])
            if self.overloaded or found.verdict == "stable":
                return policy, found
        policy = self._learn(name, learner)
        return policy, verdict(policy, lengths)

    def performance(self, policy: Policy) -> Row:
        """At the scenario's own buffers and horizon. The delay is by Little's law."""
        setup, system = self.setup, self.setup.system
        size = setup.horizon, setup.scenario.simulate.replications, setup.warmup
        engine, key = setup.open(system, policy), self._key(Phase.EVALUATE)
        sample = measure(engine, system, key, *size, detail=False)
        area, dropped, arrived = (
            sample.after[k].mean(axis=1) for k in ("area", "dropped", "arrived")
        )
        admitted = arrived.sum() - dropped.sum()
        least = 0.0 if system.continuous else 1.0  # which the horizon's edge could undercut
        return {
            "backlog": area.sum() / sample.span,
            "loss": dropped.sum() / arrived.sum() if arrived.any() else None,
            "delay": max(area.sum() / admitted, least) if admitted > 0 else None,
            "cost": (system.costs @ area + system.drop_costs @ dropped) / sample.span,
        }

    def _learn(self, name: str, learner: Learner) -> Policy:
        self.setup.learners = {name: learner}
        trials = training.train(self.setup, name, 1, silent, self.address)
        return self.setup.learned(name, training.answer(trials))

    def _key(self, phase: Phase) -> Keys:
        return root(self.setup.scenario.seed, phase, *self.address)


def at_point(setup: QueueSetup, rates: list[float], name: str) -> Row:
    point = Point(setup, rates)
    policy, verdict = point.judge(name)
    row = {"verdict": verdict.verdict, **point.performance(policy), "slots": verdict.slots}
    if name in setup.learners and isinstance(policy, Mixture) and policy.kind == "fixed":
        weights = zip(policy.parts, policy.numbers.tolist(), strict=True)
        row |= {f"weight_{part.name}": weight for part, weight in weights}
    return row


def along_ray(setup: QueueSetup, full: list[float], name: str) -> Row:
    """The largest load that is stable, where `full` holds the rates at a load of 1."""
    assert setup.scenario.sweep is not None
    tolerance = setup.scenario.sweep.tolerance

    def rates(load: float) -> list[float]:
        return [round(load * rate, 12) for rate in full]

    def possible(load: float) -> str:
        return "stable" if reachable(setup, rates(load)) else "unstable"

    def verdict(load: float) -> str:
        return Point(setup, rates(load)).judge(name)[1].verdict

    reach = 1.0 if possible(1) == "stable" else bisect(possible, 1, tolerance / 4)[0]
    low, high = bisect(verdict, reach, tolerance)
    if high == reach < 1:  # the traffic gave out before the policy did
        return {"load": low, "low": low, "high": 1.0, "cut_short": True}
    middle = (low + high) / 2 if low else 0.0  # nothing was stable, so nothing is claimed
    return {"load": middle, "low": low, "high": high, "cut_short": False}


def reachable(setup: QueueSetup, rates: list[float]) -> bool:
    """False where, say, bursts would need over one arrival a slot."""
    try:
        setup.at_rates(rates)
    except InputError:
        return False
    return True


def bisect(verdict: Callable[[float], str], high: float, tolerance: float) -> tuple[float, float]:
    """Close in on the undecided loads from both sides, until neither gap is over `tolerance`."""
    low, undecided = 0.0, list[float]()
    while True:
        edges = [low, *(load for load in sorted(undecided) if low < load < high), high]
        start, stop = max(edges[:2], edges[-2:], key=lambda gap: gap[1] - gap[0])
        if stop - start <= tolerance:
            return low, high
        middle = (start + stop) / 2
        match verdict(middle):
            case "stable":
                low = middle
            case "unstable":
                high = middle
            case _:
                undecided.append(middle)
