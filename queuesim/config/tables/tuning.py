"""Checks on `tune`, which span `[learn]` and the list of schedulers."""

from collections.abc import Sequence

from queuesim.config.plugins import own_functions
from queuesim.config.tables.rules import Entry, SchedulerEntry
from queuesim.config.tables.sections import Learn
from queuesim.errors import InputError, at, suggest
from queuesim.policies.hooks import SCHEDULER


def tuned(learn: Learn | None) -> dict[str, str | None]:
    """The scheduler that each learner tunes, by the key that would name it."""
    if learn is None:
        return {}
    rivals = {f"learn.compare[{i}].tune": other for i, other in enumerate(learn.compare)}
    return {key: each.learner().tune for key, each in ({"learn.tune": learn} | rivals).items()}


def check_tuning(entries: Sequence[Entry], learn: Learn | None, mdp: bool) -> None:
    listed, labels = {entry.label: entry for entry in entries}, tuned(learn)
    for key, label in labels.items():
        if label is not None:
            with at(key):
                if mdp:
                    raise InputError("is for queues; an [mdp] has no schedulers to tune")
                _check_tunable(label, listed)
    for i, entry in enumerate(entries):
        if entry.ranges is not None and entry.label not in labels.values():
            raise InputError(
                f"schedulers[{i}].ranges: are the bounds for tuning, and nothing tunes it; "
                f'add tune = "{entry.label}" under [learn], or leave ranges out'
            )
    own = [label in listed and listed[label].own_rule for label in labels.values()]
    if learn and learn.over and all(own):
        raise InputError("learn.over: names the parts of a mixture, and tune learns none")


def _check_tunable(label: str, listed: dict[str, Entry]) -> None:
    if label not in listed and label in own_functions(SCHEDULER):
        raise InputError(
            f'list your scheduler with its start, as {{ kind = "{label}", params = [1] }}'
        )
    if label not in listed and label != "index":
        hint = suggest(label, [*listed, "index"])
        raise InputError(f"'{label}' is not among the schedulers; {hint}")
    entry = listed.get(label) or SchedulerEntry.model_validate(label)
    if entry.own_rule and not entry.params:
        raise InputError(f"'{label}' has no params; give it some to start from, as params = [1]")
    if not entry.own_rule and entry.kind != "index":
        raise InputError(
            f"'{label}' has no params to tune; name a scheduler of your own, or \"index\""
        )
