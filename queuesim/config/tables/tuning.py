"""Checks on `tune` and `over`, which span `[learn]` and the lists of rules."""

from collections.abc import Mapping, Sequence

from queuesim.config.plugins import own_functions
from queuesim.config.tables.rules import DispatcherEntry, Entry, SchedulerEntry
from queuesim.config.tables.sections import Learn
from queuesim.errors import InputError, at, suggest
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import HOOKS

# The rules that can be tuned with no entry in a list.
UNLISTED = {
    "index": SchedulerEntry(kind="index"),
    "dispatch_index": DispatcherEntry(kind="dispatch_index"),
}


def tuned(learn: Learn | None) -> dict[str, tuple[str, ...]]:
    """The rules that each learner tunes, by the key that would name them."""
    if learn is None:
        return {}
    rivals = {f"learn.compare[{i}].tune": other for i, other in enumerate(learn.compare)}
    return {key: each.learner()._tuned() for key, each in ({"learn.tune": learn} | rivals).items()}


def tuned_entries(entries: Sequence[Entry], learn: Learn | None) -> dict[str, Entry]:
    """Of all that any learner tunes, by name."""
    known = UNLISTED | {entry.label: entry for entry in entries}
    return {label: known[label] for labels in tuned(learn).values() for label in labels}


def check_tuning(entries: Sequence[Entry], learn: Learn | None, time: str, mdp: bool) -> None:
    """`entries` are those of all three lists."""
    known, learners = UNLISTED | {entry.label: entry for entry in entries}, tuned(learn)
    for key, labels in learners.items():
        with at(key):
            if labels and mdp:
                raise InputError("is for queues; an [mdp] has no schedulers to tune")
            for label in labels:
                _check_tunable(label, known, time)
            for hook in HOOKS:
                if len(own := [label for label in labels if known[label].hook == hook]) > 1:
                    raise InputError(
                        f"'{own[0]}' and '{own[1]}' are both {hook.key}, and a policy has one; "
                        "tune the other under learn.compare"
                    )
    chosen = tuned_entries(entries, learn)
    for hook in HOOKS:
        for i, entry in enumerate(entry for entry in entries if entry.hook == hook):
            if entry.ranges is not None and entry.label not in chosen:
                raise InputError(
                    f"{hook.key}[{i}].ranges: are the bounds for tuning, and nothing tunes it; "
                    f'add tune = "{entry.label}" under [learn], or leave ranges out'
                )
    if learn and learn.over:
        hooks = [h for h in HOOKS if any(e.hook == h and e.label in learn.over for e in entries)]
        if len(hooks) > 1:
            raise InputError(
                f"learn.over: has {hooks[0].key} and {hooks[1].key}; mix only one kind"
            )
        # The index rule starts from the best of the schedulers that are named.
        starts = any(e.is_built_in("index") and e.hook in hooks for e in chosen.values())
        if all(learners.values()) and not starts:
            raise InputError("learn.over: names the parts of a mixture, and tune learns none")


def _check_tunable(label: str, known: Mapping[str, Entry], time: str) -> None:
    for hook in HOOKS if label not in known else ():
        if label in own_functions(hook):
            raise InputError(
                f'list your {hook.name} with its start, as {{ kind = "{label}", params = [1] }}'
            )
        if label in built_ins(hook) and built_ins(hook)[label].tunable:
            raise InputError(f"list '{label}' in {hook.key}, which gives it its start")
    if label not in known:
        raise InputError(f"'{label}' is not among those listed; {suggest(label, known)}")
    entry = known[label]
    if entry.own_rule and not entry.params:
        raise InputError(f"'{label}' has no params; give it some to start from, as params = [1]")
    record = built_ins(entry.hook).get(entry.kind)
    if not (entry.own_rule or entry.kind in UNLISTED or (record and record.tunable)):
        keyed = [name for hook in HOOKS for name, each in built_ins(hook).items() if each.tunable]
        raise InputError(
            f"'{label}' has no params to tune; name a rule of your own, or one of "
            + ", ".join([*UNLISTED, *keyed])
        )
    if isinstance(entry, DispatcherEntry) and time == "slotted":
        raise InputError(f'{label} needs time = "continuous"')
