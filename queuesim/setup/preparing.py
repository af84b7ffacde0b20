"""From a scenario to its setup. This is where queues and MDPs part ways."""

from dataclasses import replace

from queuesim import limits
from queuesim.config.plugins import BUILT_IN_LEARNERS, hashes
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError, at, suggest
from queuesim.learners.problems.problem import NO_QUEUES
from queuesim.learners.protocol import Learner
from queuesim.model.targets import targets_of
from queuesim.policies.built_in import record_of
from queuesim.policies.policy import Policy, depth, schedulers_in
from queuesim.setup import policies
from queuesim.setup.logs import notes_on_parts, read_logs
from queuesim.setup.prepared import Setup
from queuesim.setup.sizes import check_size
from queuesim.setup.systems import HORIZON, discounted_span, systems_of

ENGINES = ("auto", "simpy", "compiled")


def prepare(scenario: Scenario, engine: str = "auto") -> Setup:
    if engine not in ENGINES:
        raise InputError(f"unknown engine '{engine}'; {suggest(str(engine), ENGINES)}")
    if scenario.mdp is None:
        return prepare_queues(scenario, engine)
    if engine == "simpy":
        raise InputError("the simpy engine models queues, and cannot run an [mdp] scenario")
    learners, plugins = _learners(scenario)
    return Setup(
        scenario=scenario,
        engine=engine,
        horizon=scenario.simulate.horizon or max(HORIZON, discounted_span(scenario.discount)),
        warmup=scenario.simulate.warmup,
        unit=scenario.unit,
        learners=learners,
        plugins=plugins,
        inputs={},
        system=NO_QUEUES,
        training=NO_QUEUES,
        whole=NO_QUEUES,
    )


def prepare_queues(scenario: Scenario, engine: str = "auto", use: str = "this") -> Setup:
    """For a `use` that has no meaning on an MDP, and is named if it is given one."""
    if scenario.mdp:
        raise InputError(f"{use} needs a scenario of queues, not an [mdp]")
    (learners, plugins), logs = _learners(scenario), read_logs(scenario)
    system, training, whole, horizon, warmup, replay = systems_of(scenario, logs)
    schedulers, inputs, optimum = list[Policy](), dict(logs.digests), None
    for i, entry in enumerate(scenario.schedulers):
        with at(f"schedulers[{i}]"):
            if entry.kind == "optimal" and entry.function is None:
                policy, optimum = policies.optimal(system, scenario.discount, optimum)
                policy = replace(policy, name=entry.label)
            else:
                policy = policies.policy_of(entry, system, scenario.folder)
            if depth(policy) >= limits.POLICY_DEPTH:
                raise InputError(f"mixtures are nested over {limits.POLICY_DEPTH - 1} deep")
        schedulers.append(policy)
        if policies.is_stored(entry):
            inputs[entry.label] = policies.digest(policy, system)
        for scheduler in schedulers_in(policy):
            if not record_of(scheduler):
                plugins |= hashes(scheduler.name, scheduler.rule)
    check_size(system, schedulers, horizon, scenario.simulate.replications)
    mixtures = [
        policies.mixture(name, given, schedulers) for name, given in scenario.mixtures.items()
    ]
    setup = Setup(
        scenario=scenario,
        engine=engine,
        horizon=horizon,
        warmup=warmup,
        unit=logs.unit,
        origin=logs.origin,
        learners=learners,
        plugins=plugins,
        inputs=inputs,
        notes=(*logs.notes, *notes_on_parts(system, whole)),
        system=system,
        training=training,
        whole=whole,
        replay=replay,
        targets=targets_of(scenario.queues, scenario.targets),
        schedulers=schedulers,
        policies={policy.name: policy for policy in (*schedulers, *mixtures)},
        optimum=optimum,
    )
    for name in learners:
        with at("learn.tune"):
            setup.tunable(name)  # which may be too large
    return setup


def _learners(scenario: Scenario) -> tuple[dict[str, Learner], dict[str, str]]:
    """Each by the name of its policy, and the digests of users' own."""
    methods, plugins = scenario.learn.methods() if scenario.learn else {}, dict[str, str]()
    learners = {name: method.learner() for name, method in methods.items()}
    for name, method in methods.items():
        if method.method not in BUILT_IN_LEARNERS:
            plugins |= hashes(method.method, type(learners[name]))
    return learners, plugins
