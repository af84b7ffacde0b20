"""Words such as `time = "Continuous"` may be in any case. One spelling is kept, and so one id."""

from typing import Any

from pydantic import BaseModel

from queuesim.config import plugins
from queuesim.config.schema import fields_of, spelled, tables_in, words_in
from queuesim.config.tables.rules import kinds
from queuesim.config.tables.sections import Method
from queuesim.errors import InputError
from queuesim.policies.hooks import HOOKS, Hook


def respell(schema: type[BaseModel], keys: dict[str, Any]) -> None:
    """Put every word in its usual spelling, in place."""
    for hook in HOOKS:
        if isinstance(keys.get(hook.key), list):
            _rules(hook, keys)
    _table([schema], keys)


def _table(forms: list[type[BaseModel]], table: Any) -> None:
    if isinstance(table, list):
        for item in table:
            if isinstance(item, dict):
                _table(forms, item)
    if not isinstance(table, dict):
        return
    if issubclass(forms[0], Method):
        forms = [*forms, *_learner(table)]
    for key, value in table.items():
        annotations = [field.annotation for field in fields_of(forms, key)]
        if isinstance(value, str):
            table[key] = spelled(value, (word for each in annotations for word in words_in(each)))
        elif inner := [form for each in annotations for form in tables_in(each)]:
            _table(inner, value)


def _learner(table: dict[str, Any]) -> list[type[BaseModel]]:
    """The class that defines the learner's own keys, if it is known."""
    try:
        return [plugins.find_learner(table.get("method", Method.model_fields["method"].default))]
    except InputError:  # validation will say so, with the key
        return []


def _rules(hook: Hook, keys: dict[str, Any]) -> None:
    """A rule with no name goes by its kind, so its name changes wherever it is used."""
    entries, renamed = keys[hook.key], {}
    for i, entry in enumerate(entries):
        kind = entry.get("kind") if isinstance(entry, dict) else entry
        usual = spelled(kind, kinds(hook))
        if isinstance(kind, str) and usual != kind and kind not in plugins.own_functions(hook):
            entries[i] = entry | {"kind": usual} if isinstance(entry, dict) else usual
            if not (isinstance(entry, dict) and entry.get("name")):
                renamed[kind] = usual

    def rename(name: Any) -> Any:
        return renamed.get(name, name) if isinstance(name, str) else name

    if isinstance(mixtures := keys.get("mixtures"), dict):
        for name, parts in mixtures.items():
            if isinstance(parts, dict):
                mixtures[name] = {rename(part): weight for part, weight in parts.items()}
    if isinstance(learn := keys.get("learn"), dict):
        if isinstance(learn.get("over"), list):
            learn["over"] = [rename(name) for name in learn["over"]]
        if "tune" in learn:
            learn["tune"] = rename(learn["tune"])
