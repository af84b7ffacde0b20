"""Systems and decision processes that the exact engine's tests share."""

import numpy as np
from hypothesis import strategies as st

from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.pools import Pool
from queuesim.model.queues import Queue
from queuesim.model.system import System
from queuesim.model.tabular import Mdp
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Mixture, actions

Q1, Q2, REST = actions(["q1", "q2"])


def system(arrivals, buffer, switchover=0, **keys):
    """Each key is one value for all queues, or a tuple with one for each."""
    queues = []
    for q in range(len(arrivals)):
        own = {k: v[q] if isinstance(v, tuple) else v for k, v in dict(keys, buffer=buffer).items()}
        queues.append(Queue(name=f"q{q + 1}", arrivals=0, **own))
    sources = [Bernoulli(rate=a) if isinstance(a, int | float) else a for a in arrivals]
    return System(tuple(queues), tuple(sources), (Pool(switchover=switchover),))


def builtin(kind, *params):
    return Rule(kind, kind, built_ins()[kind].function, params)


def own(rule):
    return Rule("mine", "mine", rule)


def mix(parts, *weights, **keys):
    return Mixture("mix", tuple(parts), np.array(weights, float), **keys)


def mdp(transitions, rewards, start=0):
    return Mdp(transitions=transitions, rewards=rewards, start=start).tabular()


@st.composite
def mdps(draw, ragged=True):
    """Sparse rows and few distinct rewards, so that classes, cycles and ties are all common."""
    states, most = draw(st.integers(1, 5)), draw(st.integers(2, 3))
    targets = st.lists(st.integers(0, states - 1), min_size=1, max_size=3)
    transitions, rewards = [], []
    for s in range(states):
        count = draw(st.integers(1, most)) if ragged else most
        ends = [draw(st.just([s]) | targets) for _ in range(count)]
        transitions.append([(np.bincount(e, minlength=states) / len(e)).tolist() for e in ends])
        rewards.append([draw(st.integers(0, 4)) / 4 for _ in range(count)])
    return mdp(transitions, rewards, draw(st.integers(0, states - 1)))


def dense_values(tabular, policy, discount):
    """Every state's value, with no sparse solver. The long run squares the lazy chain."""
    chain = sum(policy[:, [a]] * step.toarray() for a, step in enumerate(tabular.transitions))
    rewards, eye = (policy * tabular.rewards).sum(axis=1), np.eye(len(chain))
    if discount is not None:
        return np.linalg.solve(eye - discount * chain, rewards)
    limit = (eye + chain) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ rewards
