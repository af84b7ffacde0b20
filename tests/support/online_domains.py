"""The small decision processes that the online learners are tested on, and a way to run them."""

import itertools
import tomllib
from importlib.resources import files

import numpy as np

from queuesim.learners.problems.problem import Problem
from queuesim.model.streams import root
from queuesim.model.tabular import Mdp


def bundled(name):
    return Mdp(**tomllib.loads((files("queuesim.scenarios") / f"{name}.toml").read_text())["mdp"])


def queues(buffer, rates=(0.3, 0.4)):
    """Two queues, written out apart from the engines. Action i serves queue i."""
    states = list(itertools.product(range(buffer + 1), repeat=2))
    p = np.zeros((len(states), 2, len(states)))
    for (s, lengths), a in itertools.product(enumerate(states), range(2)):
        left = np.maximum(np.array(lengths) - np.eye(2, dtype=int)[a], 0)
        for arrived in itertools.product(range(2), repeat=2):
            following = states.index(tuple(np.minimum(left + arrived, buffer)))
            p[s, a, following] += np.where(arrived, rates, 1 - np.array(rates)).prod()
    rewards = [[1 - sum(lengths) / (2 * buffer)] * 2 for lengths in states]
    return Mdp(transitions=p.tolist(), rewards=rewards)


def records(learner, mdp, seed=0):
    return list(learner.learn(Problem(root(seed), mdp=mdp), np.random.default_rng(seed)))


def gap_regret(learner, mdp, trials=10):
    return np.mean([records(learner, mdp, seed)[-1].gap_regret for seed in range(trials)])


def gain(mdp, policy):
    """A policy's long-run average reward from the start."""
    tabular = mdp.tabular()
    chain, rewards = tabular.chain(policy)
    limit = (chain.toarray() + np.eye(len(rewards))) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return tabular.start @ limit @ rewards
