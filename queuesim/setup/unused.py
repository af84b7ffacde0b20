"""Keys that a scenario may hold to no effect. Format 1 accepts them, so each gets a note."""

from queuesim.config.scenario import Scenario
from queuesim.config.tables.sections import Learn
from queuesim.model.arrivals.recording import Trace


def notes_on_unused(scenario: Scenario) -> tuple[str, ...]:
    simulate, learn, causes = scenario.simulate, scenario.learn, dict[str, str]()
    arrivals = [queue.arrivals for queue in scenario.queues if queue.arrivals is not None]
    if not any(isinstance(each, Trace) for each in arrivals):
        if simulate.block:
            causes["simulate.block"] = "it is for resampling a trace, and no queue has one"
        if learn and learn.holdout != Learn.model_fields["holdout"].default:
            causes["learn.holdout"] = "it is for splitting a trace, and no queue has one"
    if learn and learn.name:
        causes["learn.name"] = "it is for the learners of compare, and this one gives `learned`"
    if scenario.mdp and scenario.discount and simulate.warmup:
        causes["simulate.warmup"] = "a discounted reward counts from the start"
    if not arrivals and scenario.traffic != 1:
        causes["traffic"] = "it scales arrivals, and a closed network has none"
    return tuple(f"{key} has no effect: {cause}." for key, cause in causes.items())
