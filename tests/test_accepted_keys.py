"""The solver and the fast path take only the keys of the schema that they list as accepted."""

from dataclasses import replace

import pytest
from pydantic import create_model

import queuesim
from queuesim.exact import scope
from queuesim.experiments import solving
from queuesim.model.keys import unaccepted
from queuesim.model.pools import Pool
from queuesim.model.queues import Queue
from queuesim.model.system import SINGLE_SERVER
from queuesim.setup import prepare

KEYS = {"queues": [{"arrivals": 0.3, "buffer": 3}], "schedulers": ["lqf"]}
SCHEMA = [f"queues.{key}" for key in Queue.model_fields]
SCHEMA += [f"server.{key}" for key in Pool.model_fields]


def system_with(key, table_class=None):
    """A small system with this key at a value that is no key's default."""
    system = prepare(queuesim.Scenario(**KEYS)).system
    holder, name = key.replace("server.", "pools.").split(".")
    table = getattr(system, holder)[0]
    changed = (table_class or type(table)).model_construct(**dict(table) | {name: 7.5})
    return replace(system, **{holder: (changed,)})


def test_only_keys_of_the_schema_are_accepted():
    assert scope.ACCEPTED - set(SCHEMA) == {"conflicts"}
    assert solving.ACCEPTED - set(queuesim.Scenario.model_fields) <= {"labels"}


@pytest.mark.parametrize("key", SCHEMA)
def test_a_key_is_noticed_only_away_from_its_default(key):
    usual = unaccepted(prepare(queuesim.Scenario(**KEYS)).system, ())
    assert usual == ["queues.name", "queues.arrivals", "queues.buffer"]
    assert set(unaccepted(system_with(key), ())) == {*usual, key}


@pytest.mark.parametrize("key", sorted(set(SCHEMA) - scope.ACCEPTED))
def test_every_other_key_is_refused_by_name(key):
    with pytest.raises(queuesim.InputError, match=f"{key} has no exact model"):
        scope.distributions_of(system_with(key))


@pytest.mark.parametrize(("key", "base"), [("queues.added", Queue), ("server.added", Pool)])
def test_so_is_a_key_that_a_table_gains_later(key, base):
    later = create_model("Later", __base__=base, added=(float, 0))
    with pytest.raises(queuesim.InputError, match=f"{key} has no exact model"):
        scope.distributions_of(system_with(key, later))


def test_and_one_that_the_top_level_gains_later():
    scenario = queuesim.Scenario(**KEYS)
    later = create_model("Later", __base__=queuesim.Scenario, added=(int, 0))
    assert queuesim.solve(later.model_construct(**dict(scenario))).document["states"] == 4
    with pytest.raises(queuesim.InputError, match="added has no exact model"):
        queuesim.solve(later.model_construct(**dict(scenario), added=1))


def test_the_fast_path_accepts_only_keys_of_the_schema():
    assert set(SCHEMA) >= SINGLE_SERVER


@pytest.mark.parametrize("key", sorted(set(SCHEMA) - SINGLE_SERVER))
def test_every_other_key_takes_the_general_kernel(key):
    assert prepare(queuesim.Scenario(**KEYS)).system.single_server
    assert not system_with(key).single_server


@pytest.mark.parametrize(("key", "base"), [("queues.added", Queue), ("server.added", Pool)])
def test_and_so_does_a_key_that_a_table_gains_later(key, base):
    later = create_model("Later", __base__=base, added=(float, 0))
    assert not system_with(key, later).single_server
