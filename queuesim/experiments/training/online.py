"""What a run shows of a mixture that learns while it is judged, and so has no trials."""

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.comparison import Learned
from queuesim.analysis.measurement.summary import Judged
from queuesim.experiments.candidates import Candidates
from queuesim.model.streams import Phase, children, root
from queuesim.policies.policy import Mixture, Policy
from queuesim.setup import Setup
from queuesim.storage.records.run import Learning

REPLICATIONS = 8  # the first of those that were judged, which are run again to be watched
READINGS = 400


def add_weights(candidates: Candidates, judged: dict[str, Judged], found: Learned) -> None:
    """Describe each such learner, and add its rows to the table `weights`."""
    setup, tables = candidates.setup, [found.tables.get("weights")]
    methods = setup.scenario.learn.methods() if setup.scenario.learn else {}
    for name in (name for name in methods if name not in found.learners):
        policy, horizon = candidates.policies[name], judged[name].document["horizon"]
        decision, mixture = next(
            (i, each)
            for i, each in enumerate(policy.deciders)
            if isinstance(each, Mixture) and each.selector and each.name == name
        )
        tables.append(table := _watch(setup, policy, decision, horizon))
        last = table[table["round"] == table["round"].max()]
        found.learners[name] = Learning(
            method=methods[name].method,
            trials=1,
            slots=int(last["slots"].max()),
            weights=last.groupby("scheduler", sort=False)["weight"].mean().to_dict(),
            dwell=mixture.dwell,
            regret=None,
            gap_regret=None,
            choosing_slots=0,
            kept=None,
            online=True,
        )
        found.tables["weights"] = pd.concat(tables, ignore_index=True)


def _watch(setup: Setup, policy: Policy, decision: int, horizon: float) -> pd.DataFrame:
    """A `trial` is a replication, and a `round` is a reading."""
    system, scenario, mixture = setup.system, setup.scenario, policy.deciders[decision]
    assert isinstance(mixture, Mixture)
    trials = np.arange(min(scenario.simulate.replications, REPLICATIONS))
    keys = children(root(scenario.seed, Phase.EVALUATE), trials)
    simulation, weights = setup.open(system, policy).start(keys), []
    times = np.linspace(0, horizon, READINGS + 1)
    times = times if system.continuous else np.unique(times.round())
    for time in times.tolist():
        simulation.advance(time)
        weights.append(mixture.weights_in(simulation.memory(decision)))
    rounds, trial, part = np.indices(np.shape(weights)).reshape(3, -1)
    where = {"policy": policy.name, "trial": trial, "round": rounds}
    when = {"slots": (times[rounds] / system.tick).round().astype(int), "time": times[rounds]}
    names = np.array([each.name for each in mixture.parts], object)
    return pd.DataFrame(where | when | {"scheduler": names[part], "weight": np.ravel(weights)})
