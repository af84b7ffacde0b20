"""What a worker does in a sweep: judge every policy at a point, or trace one along a ray.

Random numbers are addressed by the rates, so a point's result is the same in any sweep.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from queuesim.analysis.stability import means, verdicts
from queuesim.analysis.stability.inflow import Inflow
from queuesim.errors import InputError
from queuesim.experiments import training
from queuesim.learners.protocol import Learner
from queuesim.model.streams import Phase, root
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.policy import Mixture, Policy
from queuesim.setup import Setup
from queuesim.storage.journal import Row


class Point:
    def __init__(self, setup: Setup, rates: list[float]) -> None:
        assert setup.scenario.sweep is not None
        self.setup, self.keys = setup.at_rates(rates), setup.scenario.sweep
        self.address: list[int] = np.array(rates, np.float64).view(np.int64).tolist()
        inflow = Inflow(setup.system)
        self.overloaded = inflow.capped and inflow.load(rates) > 1 + 1e-9

    def judge(self, name: str) -> tuple[Policy, verdicts.Verdict]:
        """A learner tries on the scenario's own system and, if that fails, on the one judged.

        spsa's first try is brief, so its full budget is spent only where the answer is in doubt.
        """
        setup, learner = self.setup, self.setup.learners.get(name)
        system, key = setup.system.without_buffers(), self.key(Phase.VERDICT)
        lengths = verdicts.lengths(system, self.keys.longest)

        def tried(policy: Policy, lengths: list[int]) -> tuple[Policy, verdicts.Verdict]:
            engine = setup.open(system, policy)
            return policy, verdicts.judge(engine, system, key, lengths, self.overloaded)

        if learner is None:
            return tried(setup.policies[name], lengths)
        brief = learner._brief(self.keys.screen)
        first = tried(
            self._learn(name, brief or learner, setup.training),
            lengths[:1] if brief and not self.overloaded else lengths,
        )
        # Exact and online learners need the buffers, to have finitely many states.
        unbuffered = learner.needs == "rollouts" and not setup.system.unbuffered.all()
        if self.overloaded or first[1].verdict == "stable" or not (brief or unbuffered):
            return first
        training = setup.training.without_buffers() if unbuffered else setup.training
        second = tried(self._learn(name, learner, training), lengths)
        return first if not brief and second[1].verdict == "unstable" else second

    def key(self, phase: Phase) -> Keys:
        return root(self.setup.scenario.seed, phase, *self.address)

    def _learn(self, name: str, learner: Learner, system: System) -> Policy:
        setup = replace(self.setup, learners={name: learner}, training=system)
        return training.learned_policy(setup, name, self.address)


def at_point(setup: Setup, rates: list[float], name: str) -> Row:
    point = Point(setup, rates)
    policy, verdict = point.judge(name)
    row = verdict._asdict() | means.at(
        point.setup, policy, point.key(Phase.EVALUATE), verdict.verdict
    )
    mixture = policy.scheduler
    if name in setup.learners and isinstance(mixture, Mixture) and mixture.kind == "fixed":
        weights = zip(mixture.parts, mixture.numbers.tolist(), strict=True)
        row |= {f"weight_{part.name}": weight for part, weight in weights}
    return row


def along_ray(setup: Setup, full: list[float], name: str) -> Row:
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


def reachable(setup: Setup, rates: list[float]) -> bool:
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
