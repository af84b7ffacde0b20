"""What is known of a policy without running it, which shortcuts must take into account."""

import math
from dataclasses import replace

from queuesim.model.queues import Queue
from queuesim.model.system import UNLIMITED, System
from queuesim.policies.built_in import record_of
from queuesim.policies.dispatchers import admit, power_of, random, round_robin
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Policy, rules_in


def system_under(system: System, policy: Policy) -> System:
    """The system as this policy meets it, for judging and not for simulating.

    Under `fixed`, a pool's count is its most. Under `admit`, the threshold is a buffer.
    """
    if not (policy.dispatches or system.scales):
        return system
    rule, queues, pools = policy.dispatcher, system.queues, system.pools
    if admits := isinstance(rule, Rule) and rule.function is admit:
        queues = tuple(
            _below(queue, math.ceil(policy.params[policy.spans[1]][0])) for queue in queues
        )
    if policy.interval == math.inf:
        pools = tuple(pool.unscaled for pool in pools)
    blind = any(each.function in (random, round_robin, power_of) for each in rules_in(rule))
    return replace(
        system,
        queues=queues,
        pools=pools,
        rejects=rejects(policy) and not admits,
        blind=blind,
        settling=settling(policy),
    )


def rejects(policy: Policy) -> bool:
    """Whether it may turn a job away, as any dispatcher of the user's may."""
    records = map(record_of, rules_in(policy.dispatcher))
    return any(record is None or record.rejects for record in records)


def settling(policy: Policy) -> float:
    """The longest that its scaler takes to answer a change: its interval, and any window."""
    times = [0.0]
    for rule in rules_in(policy.scaler):
        keys = record.keys if (record := record_of(rule)) else {}
        if rule.interval < math.inf:
            times.append(
                rule.interval + dict(zip(keys, rule.params, strict=False)).get("window", 0)
            )
    return max(times)


def _below(queue: Queue, most: int) -> Queue:
    buffer = min(most, UNLIMITED if queue.buffer is None else queue.buffer)
    return queue.model_copy(update={"buffer": buffer})
