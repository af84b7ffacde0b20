"""Generated scenarios either work everywhere or are refused on loading, with the cause.

For a long run on new scenarios: `SCENARIOS=500 pytest tests/test_features_meet.py -m slow`.
"""

import contextlib
import os
import random

import pytest
import whole_schema
from every_command import WORKS, Steps
from hypothesis import event, given, note, seed, settings
from pydantic import BaseModel

import queuesim
from queuesim.config import plugins
from queuesim.config.schema import tables_in, words_in
from queuesim.config.tables.rules import DispatcherEntry, ScalerEntry, SchedulerEntry, kinds
from queuesim.config.tables.sections import Method

LONG = int(os.environ.get("SCENARIOS", 0))
# Keys that a table inherits and has no use for.
ALWAYS_REFUSED = {("Learn", "name"), ("ActorCritic", "budget")} | {
    (method, "tune")
    for method in ("ActorCritic", "BanditPg", "ExactPg", "Psrl", "Scal", "Spge", "Ucrl2")
}


@pytest.fixture(autouse=True)
def _furnished(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    whole_schema.furnish()


def meet(keys, drawing):
    note(keys)
    steps = Steps(keys)
    for step in steps.steps(drawing):
        steps.take(step)
        event(step.__name__, WORKS if steps.outcomes[step.__name__] == WORKS else "refused")


@pytest.mark.slow
@seed(1)
@settings(max_examples=10)
@given(whole_schema.everything)
def test_a_few_scenarios(keys):
    meet(keys, drawing=False)


@pytest.mark.slow
@settings(max_examples=LONG or 30, derandomize=not LONG)
@given(whole_schema.everything)
def test_many_scenarios(keys):
    meet(keys, drawing=keys["seed"] % 8 == 7)


def defined(table):
    """Every key in and under a table, and every fixed word that a key may be."""
    for name, field in table.model_fields.items():
        if not field.exclude:
            yield table.__name__, name
            yield from ((table.__name__, name, word) for word in words_in(field.annotation))
            for inner in tables_in(field.annotation):
                yield from defined(inner)


def used(value, keys):
    """The same for the keys that were given for a value."""
    if isinstance(value, tuple) and isinstance(keys, list):
        for pair in zip(value, keys, strict=True):
            yield from used(*pair)
    if not (isinstance(value, BaseModel) and isinstance(keys, dict)):
        return
    for table in [value, value.learner()] if isinstance(value, Method) else [value]:
        for name, field in type(table).model_fields.items():
            inner = getattr(table, name)
            if isinstance(inner, str):  # a default is tried without being given
                yield type(table).__name__, name, inner
            if (field.alias or name) in keys:
                yield type(table).__name__, name
                yield from used(inner, keys[field.alias or name])


def test_every_key_of_the_schema_is_generated():
    tables = queuesim.Scenario, *map(plugins.find_learner, plugins.BUILT_IN_LEARNERS)
    missing = {key for table in tables for key in defined(table)}
    for entry in SchedulerEntry, DispatcherEntry, ScalerEntry:
        missing |= {(entry.__name__, "kind", kind) for kind in kinds(entry.hook)}
    missing -= ALWAYS_REFUSED
    for number in range(2500):
        keys = whole_schema.generate(random.Random(number))
        with contextlib.suppress(queuesim.InputError):
            missing -= set(used(whole_schema.built(keys), keys))
        if not missing:
            break
    assert not missing, sorted(missing)
