"""Judge one policy on queues, on the random numbers that every other policy meets."""

from collections.abc import Callable

from queuesim.analysis.measurement import sampling
from queuesim.analysis.measurement.summary import Judged, summarise
from queuesim.model.streams import Phase, root
from queuesim.policies.policy import Policy
from queuesim.setup import Setup


def judge(
    setup: Setup, name: str, policy: Policy, report: Callable[[float], None] = lambda _: None
) -> Judged:
    scenario, system = setup.scenario, setup.system
    engine, key = setup.open(system, policy), root(scenario.seed, Phase.EVALUATE)
    size = setup.horizon, scenario.simulate.replications
    sample = sampling.measure(
        engine, system, key, *size, setup.warmup, progress=report, targets=setup.targets
    )
    discounted = None
    if scenario.discount:
        discounted = sampling.discounted_costs(engine, system, key, scenario.discount, *size)
    return summarise(name, system, sample, setup.replay, discounted, setup.targets)
