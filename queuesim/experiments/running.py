"""`run`: learn, and then compare every policy on random numbers that no learner saw."""

from collections.abc import Collection

from queuesim.analysis.measurement.comparison import compare
from queuesim.analysis.measurement.observed import add_observed
from queuesim.analysis.reporting.run import finding
from queuesim.errors import InputError
from queuesim.experiments import solving, training
from queuesim.experiments.candidates import Candidates
from queuesim.experiments.judging import add_whole_log, draws, without_repeats
from queuesim.findings import Findings, Progress
from queuesim.model.objective import counts_servers, loss_is_free
from queuesim.setup import Setup
from queuesim.storage.records.run import Run


def run(
    setup: Setup,
    jobs: int | None,
    progress: Progress,
    exact: bool = True,
    brief: Collection[str] = (),
) -> Findings[Run]:
    """With `exact`, the policies are also checked against the solver and against the logs.

    Those named in `brief` get only a part of the usual cap on their horizon.
    """
    setup = setup.compiled()
    scenario, candidates = setup.scenario, Candidates(setup)
    if not candidates.policies and not scenario.learn:
        raise InputError("mdp: there is nothing to run; add controllers or [learn], or use solve")
    learned = training.learn_all(candidates, jobs, progress)
    candidates.setup = setup = without_repeats(setup, candidates.policies.values())
    judged = {name: candidates.judge(name, progress, name in brief) for name in candidates.policies}
    training.add_weights(candidates, judged, learned)
    free_loss = not scenario.mdp and loss_is_free(setup.system, setup.targets)
    rules = free_loss, counts_servers(setup.system)
    found = compare(judged, candidates.score, candidates.sign, setup.engine_used, learned, *rules)
    document = found.document
    for name, policy in candidates.policies.items():
        add_whole_log(setup, policy, document["policies"][name])
    document["notes"] = [*setup.notes, *document["notes"], *solving.span_warnings(candidates)]
    if scenario.simulate.horizon and (left_out := (scenario.discount or 0) ** setup.horizon) > 1e-3:
        document["notes"].append(
            f"The discounted {candidates.score} is summed only up to the horizon, which leaves out "
            f"{left_out:.1%} of the discount's weight. Raise simulate.horizon for the whole sum."
        )
    document["replications"] = setup.scenario.simulate.replications
    if setup.replay:
        document["replay"] = True
        if document["replications"] == 1 and draws(setup.system):
            document["notes"].append(
                "The scenario leaves something to chance, so with simulate.replications = 1 the "
                "figures and verdicts are those of one draw. Leave that key out for intervals."
            )
    candidates.describe(document)
    if exact:
        solving.add_exact(candidates, found)
        add_observed(setup, *next(iter(candidates.policies.items())), found)
    document["finding"] = finding(document, scenario.document())
    return found
