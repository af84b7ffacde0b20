"""Run each learner's trials, choose its answer, and describe how learning went."""

from queuesim.experiments.training.learning import learn_all, learned_policy
from queuesim.experiments.training.online import add_weights
from queuesim.experiments.training.tables import histories
from queuesim.experiments.training.trials import learn, train

__all__ = ["add_weights", "histories", "learn", "learn_all", "learned_policy", "train"]
