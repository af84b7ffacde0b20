"""docs/api.md lists the public names, with the signatures and attributes that the code has."""

import dataclasses
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest
import simpy

import queuesim
import queuesim.gym
from queuesim.interfaces.policies import StoredPolicy
from queuesim.policies.hooks import HOOKS

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text()
NAMES = [*queuesim.__all__, *(f"gym.{name}" for name in queuesim.gym.__all__)]


def section(heading):
    return re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE)[1]


def entries(text):
    """The name and the parameters, if any, of everything in the first column of the tables."""
    cells = "".join(re.findall(r"(?m)^\| (.*?) \|", text))
    return dict(re.findall(r"`([\w.]+)(\([^`]*\))?`", cells))


def parameters(function):
    signature = inspect.signature(function.__init__ if isinstance(function, type) else function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature([p for p in bare if p.name != "self"]))


def public(names):
    return {name for name in names if not name.startswith("_")}


def model():
    """One that has run, since some attributes appear only then."""
    started = queuesim.Model(simpy.Environment(), "criss_cross")
    started.env.run(until=10)
    return started


def assert_listed(heading, owner, attributes):
    listed = {name[1:]: call for name, call in entries(section(heading)).items() if name[0] == "."}
    assert set(listed) == attributes
    for name, call in listed.items():
        member = getattr(owner, name, None)
        assert call == (parameters(member) if inspect.isfunction(member) else ""), name


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_is_listed_with_its_signature(name):
    assert re.search(rf"`{name}[`(]", PAGE)
    thing, call = attrgetter(name)(queuesim), entries(PAGE).get(name)
    if call or inspect.isfunction(thing):
        assert call == parameters(thing)


def test_nothing_else_is_listed():
    calls = {name: call for name, call in entries(PAGE).items() if call and name[0] != "."}
    assert calls.pop("policy") == parameters(StoredPolicy.__call__)
    assert set(calls) <= set(NAMES)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"IDLE", "SHARED", "REJECT", "gym.QueuesEnv"}))
def test_what_a_docstring_names_is_on_the_page(name):
    described = inspect.getdoc(attrgetter(name)(queuesim))
    named = set(re.findall(r"`(\w+)`", described)) - {"ax"}  # figures.md describes `plot`
    assert named <= set(re.findall(r"\w+", "".join(re.findall(r"`[^`]+`", PAGE))))


def test_result():
    result = queuesim.Result({"kind": "run", "scenario": {"name": ""}}, {}, {}, {})
    assert_listed("Result", queuesim.Result, public(dir(result)))


@pytest.mark.parametrize(
    ("name", "hook"), list(zip(["State", "DispatcherState", "ScalerState"], HOOKS, strict=True))
)
def test_a_states_fields_are_listed_in_order(name, hook):
    assert tuple(field[1:] for field in entries(section(name))) == hook.fields
    assert getattr(queuesim, name)._fields[: len(hook.fields)] == hook.fields


def test_model():
    workings = section("Model").partition("may change in any release:")[2]
    workings, attributes = set(re.findall(r"`(\w+)`", workings)), public(dir(model()))
    assert workings <= attributes
    assert_listed("Model", queuesim.Model, attributes - workings)
    assert list(entries(section("Columns of the log"))) == list(model().log())


def test_scenario_and_record():
    own = {name for name in public(vars(queuesim.Scenario)) if not name.startswith("model_")}
    assert_listed("Scenario", queuesim.Scenario, own)
    fields = {field.name for field in dataclasses.fields(queuesim.Record)}
    assert_listed("Learner and Record", queuesim.Record, fields)
