"""`run`: learn, and then compare every policy on random numbers that no learner saw."""

from queuesim.analysis.measurement.comparison import compare
from queuesim.analysis.reporting.run import finding
from queuesim.errors import InputError
from queuesim.experiments import solving, training
from queuesim.experiments.candidates import Candidates
from queuesim.findings import Clock, Findings, Progress
from queuesim.setup import Setup
from queuesim.storage.records.run import Run


def run(setup: Setup, jobs: int | None, progress: Progress, exact: bool = True) -> Findings[Run]:
    """With `exact`, the policies are also solved where that costs little."""
    setup = setup.compiled()
    scenario, candidates = setup.scenario, Candidates(setup)
    if not candidates.policies and not scenario.learn:
        raise InputError("mdp: there is nothing to run; add controllers or [learn], or use solve")
    learned = training.learn_all(candidates, jobs, progress)
    judged = {name: candidates.judge(name, progress) for name in candidates.policies}
    found = compare(judged, candidates.score, candidates.sign, setup.engine_used, learned)
    document = found.document
    document["notes"] = [*setup.notes, *document["notes"], *solving.span_warnings(candidates)]
    if (left_out := (scenario.discount or 0) ** setup.horizon) > 1e-3:
        document["notes"].append(
            f"The discounted {candidates.score} is summed only up to the horizon, which leaves out "
            f"{left_out:.1%} of the discount's weight. Raise simulate.horizon for the whole sum."
        )
    clock = Clock(setup.unit, scenario.time == "continuous")
    candidates.describe(document, clock)
    if exact:
        solving.add_exact(candidates, found)
    document["overloaded"] = all(policy.overloaded for policy in judged.values())
    document["finding"] = finding(document, scenario.document())
    return found
