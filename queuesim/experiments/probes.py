"""What a worker does in a sweep: judge every policy at a point, or trace one along a ray.

Random numbers are addressed by the rates, so a point's result is the same in any sweep.
"""

from dataclasses import replace

import numpy as np

from queuesim.analysis.stability import bounds, means, rays
from queuesim.analysis.stability.verdicts import Verdict, judge
from queuesim.errors import InputError
from queuesim.experiments import training
from queuesim.learners.protocol import Learner
from queuesim.model import capacity
from queuesim.model.streams import Phase, root
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.policy import Mixture, Policy
from queuesim.setup import Setup
from queuesim.storage.journal import Row

FULL = 1 - 1e-9  # a load at which more learning could not make a policy stable
NEARBY = 2  # tolerances, within which loads on a ray may share what was learned


class Point:
    def __init__(self, setup: Setup, rates: list[float]) -> None:
        assert setup.scenario.sweep is not None
        self.setup, self.keys = setup.at_rates(rates), setup.scenario.sweep
        self.address: list[int] = np.array(rates, np.float64).view(np.int64).tolist()

    def judge(self, name: str) -> tuple[Policy, Verdict]:
        """A learner tries on the scenario's own system and, if that fails, on the one judged.

        spsa's first try is brief, so its full budget is spent only where the answer is in doubt.
        """
        setup, learner = self.setup, self.setup.learners.get(name)
        if learner is None:
            return self.tried(setup.policies[name])
        brief = learner._brief(self.keys.screen)
        policy = self._learn(name, brief or learner, setup.training)
        # Exact and online learners need the buffers, to have finitely many states.
        unbuffered = learner.needs == "rollouts" and not setup.system.unbuffered.all()
        full = FULL * capacity.with_overtime(setup.system)
        hopeless = bounds.serves_all(setup.system, policy) and capacity.load(setup.system) > full
        first = self.tried(policy, briefly=bool(brief) and not hopeless)
        if hopeless or first[1].verdict == "stable" or not (brief or unbuffered):
            return first
        training = setup.training.without_buffers() if unbuffered else setup.training
        second = self.tried(self._learn(name, learner, training))
        return first if not brief and second[1].verdict == "unstable" else second

    def tried(self, policy: Policy, briefly: bool = False) -> tuple[Policy, Verdict]:
        key = self.key(Phase.VERDICT)
        return policy, judge(self.setup, policy, key, self.keys.longest, briefly)

    def key(self, phase: Phase) -> Keys:
        return root(self.setup.scenario.seed, phase, *self.address)

    def _learn(self, name: str, learner: Learner, system: System) -> Policy:
        setup = replace(self.setup, learners={name: learner}, training=system)
        return training.learned_policy(setup, name, self.address)


def at_point(setup: Setup, rates: list[float], name: str) -> Row:
    point = Point(setup, rates)
    policy, verdict = point.judge(name)
    row: Row = {"verdict": verdict.verdict, "slots": verdict.slots}
    row |= means.at(point.setup, policy, point.key(Phase.EVALUATE), verdict.verdict)
    mixture = policy.scheduler
    if name in setup.learners and isinstance(mixture, Mixture) and mixture.kind == "fixed":
        weights = zip(mixture.parts, mixture.numbers.tolist(), strict=True)
        row |= {f"weight_{part.name}": weight for part, weight in weights}
    return row


def along_ray(setup: Setup, full: list[float], name: str) -> Row:
    """The largest load that is stable, where `full` holds the rates at a load of 1."""
    assert setup.scenario.sweep is not None
    tolerance, tried = setup.scenario.sweep.tolerance, dict[float, tuple[Policy, Verdict]]()

    def rates(load: float) -> list[float]:
        return [round(load * rate, 12) for rate in full]

    def possible(load: float) -> Verdict:
        return Verdict("stable" if reachable(setup, rates(load)) else "unstable", 0)

    def verdict(load: float) -> Verdict:
        """A policy that was undecided at a slightly higher load is not learned again."""
        point = Point(setup, rates(load))
        close = [
            policy
            for other, (policy, found) in tried.items()
            if found.verdict == "undecided" and 0 < other - load < NEARBY * tolerance
        ]
        tried[load] = point.tried(close[-1]) if close else point.judge(name)
        return tried[load][1]

    top = 1.0 if reachable(setup, rates(1)) else rays.boundary(possible, 1, tolerance / 4)[0]
    low, high = rays.boundary(verdict, top, tolerance)
    if high == top:  # nothing was unstable
        if not all(bounds.serves_all(setup.system, policy) for policy, _ in tried.values()):
            return {"load": low, "low": low, "high": None, "cut_short": True}
        if top < 1:  # the traffic gave out before the policy did
            return {"load": low, "low": low, "high": 1.0, "cut_short": True}
    middle = (low + high) / 2 if low else 0.0  # nothing was stable, so nothing is claimed
    return {"load": middle, "low": low, "high": high, "cut_short": False}


def reachable(setup: Setup, rates: list[float]) -> bool:
    """False where, say, bursts would need over one arrival a slot."""
    try:
        setup.at_rates(rates)
    except InputError:
        return False
    return True
