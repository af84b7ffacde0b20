"""What the exact model of queues offers a learner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuesim import exact, limits
from queuesim.errors import InputError
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.policies.policy import Decider


class ExactModel(NamedTuple):
    chain: exact.QueueChain | exact.NetworkChain
    tabular: Tabular  # whose actions are the schedulers
    discount: float | None  # for one of its steps


def model_of(system: System, schedulers: Sequence[Decider], discount: float | None) -> ExactModel:
    if exact.is_one_server(system):
        plain = exact.QueueChain(system, schedulers)
        tables = np.stack(list(map(plain.actions, schedulers)))
        return ExactModel(plain, plain.tabular.over(tables), discount)
    network = exact.Network(system, discount)
    chain = network.chain(schedulers)
    tabular = chain.tabular(discount, network.tolls(chain.encoding.limits))
    return ExactModel(chain, tabular, chain.discount(discount))


def check_online(system: System, schedulers: Sequence[Decider]) -> None:
    """Refuse a system that an online learner cannot take, without building a large model."""
    if system.continuous:
        raise InputError(
            "an online learner needs slots; in continuous time its steps would differ in length"
        )
    most, unlimited = limits.ONLINE_STATES, system.unbuffered.any()
    first = system.names[system.unbuffered.argmax()]
    cause = f"queue {first} has no buffer" if unlimited else "the buffers are large"
    refusal = f"an online learner takes at most {most:,} states, and {cause}"
    if system.single_server:
        if unlimited or exact.count_states(system, schedulers) > most:
            fits = exact.fitting_buffer(system, schedulers, most)
            advice = f"buffers of {fits} fit" if fits > 0 else "no buffer is small enough"
            raise InputError(f"{refusal}; {advice}")
        return
    if unlimited and system.rates.any():
        raise InputError(refusal)
    try:
        states = exact.Network(system, None, most=50 * most).chain(schedulers).states
    except exact.TooLarge:
        raise InputError(refusal) from None
    if states > most:
        raise InputError(refusal)
