"""From a scenario to its setup. This is where queues and MDPs part ways."""

from collections.abc import Iterator
from dataclasses import replace

from queuesim import limits
from queuesim.config.plugins import BUILT_IN_LEARNERS, hashes
from queuesim.config.scenario import Scenario, entries, mixtures_of
from queuesim.errors import InputError, at, suggest
from queuesim.learners.problems.problem import NO_QUEUES
from queuesim.learners.protocol import Learner
from queuesim.model.system import System
from queuesim.model.targets import targets_of
from queuesim.policies import effects
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import HOOKS
from queuesim.policies.policy import Decider, depth, rules_in
from queuesim.setup import policies, stored
from queuesim.setup.intervals import intervals_of
from queuesim.setup.logs import notes_on_parts, read_logs
from queuesim.setup.prepared import Setup
from queuesim.setup.sizes import check_endless_retries, check_size
from queuesim.setup.systems import HORIZON, discounted_span, first_horizon, systems_of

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
    listed, inputs, optimum = {hook: list[Decider]() for hook in HOOKS}, dict(logs.digests), None
    brought, notes = dict[str, list[Decider]](), [*logs.notes, *notes_on_parts(system, whole)]
    for hook, i, entry in [(h, *each) for h in HOOKS for each in enumerate(entries(scenario, h))]:
        with at(f"{hook.key}[{i}]"):
            if entry.is_built_in("optimal"):
                decider, optimum = policies.optimal(system, scenario.discount, optimum)
                decider = replace(decider, name=entry.label)
            elif stored.is_stored(entry):
                decider, *brought[entry.label] = own = stored.deciders_of(entry, system, scenario)
                inputs[entry.label] = stored.digest(own)
                notes += stored.notes(own, scenario)
            else:
                decider = policies.decider_of(entry, system, scenario)
            own = [decider, *brought.get(entry.label, ())]
            if max(map(depth, own)) >= limits.POLICY_DEPTH:
                raise InputError(f"mixtures are nested over {limits.POLICY_DEPTH - 1} deep")
        listed[hook].append(decider)
        for rule in (rule for each in own for rule in rules_in(each)):
            if not record_of(rule):
                plugins |= hashes(rule.name, rule.function)
    lists = [
        own
        + [policies.mixture(*each, own, brought) for each in mixtures_of(scenario, hook).items()]
        for hook, own in listed.items()
    ]
    combined = policies.policies_of(lists, brought)
    if system.scales and not (scenario.simulate.horizon or logs.length):
        slowest = max(map(effects.settling, combined.values()), default=0)
        horizon = first_horizon(replace(system, settling=slowest), scenario)
    drops = system.dropping.any() or any(map(effects.rejects, combined.values()))
    check_size(system, combined.values(), horizon, scenario.simulate.replications)
    if scenario.simulate.horizon and system.stationary:
        check_endless_retries(system, horizon)
    notes += _idle_keys(system, bool(drops))
    targets = targets_of(scenario.queues, scenario.targets, bool(drops))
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
        notes=tuple(notes),
        system=system,
        training=training,
        whole=whole,
        replay=replay,
        targets=targets,
        intervals=intervals_of(scenario, system, targets, horizon, logs),
        listed=listed,
        policies=combined,
        optimum=optimum,
    )
    with at("learn.tune"):
        tunables = setup.tunables  # which may be too large
    if learners.keys() - tunables.keys():
        with at("learn.over"):
            policies.check_mixable(setup.parts, brought if len(setup.parts) > 1 else {})
    return setup


def _idle_keys(system: System, drops: bool) -> Iterator[str]:
    """They are allowed, since a study may pass through such a point, but may be a slip."""
    if any(pool.slowdown and not pool.shares_time for pool in system.pools):
        yield "slowdown changes nothing while concurrency is 1."
    for queue in system.queues:
        limited = queue.timeout, queue.patience, queue.buffer
        if queue.retry and not drops and all(each is None for each in limited):
            yield f"No job of {queue.name} can be lost, so none retries: it has no timeout."


def _learners(scenario: Scenario) -> tuple[dict[str, Learner], dict[str, str]]:
    """Each by the name of its policy, and the digests of users' own."""
    methods, plugins = scenario.learn.methods() if scenario.learn else {}, dict[str, str]()
    learners = {name: method.learner() for name, method in methods.items()}
    for name, method in methods.items():
        if method.method not in BUILT_IN_LEARNERS:
            plugins |= hashes(method.method, type(learners[name]))
    return learners, plugins
