import pytest
from pydantic import create_model

import queuesim
from queuesim.config.tables import sections
from queuesim.learners.spsa import Spsa
from queuesim.model.types import Settings
from queuesim.storage.identity import provenance

SCENARIO = queuesim.Scenario(
    queues=[{"arrivals": {"kind": "poisson", "rate": 0.3}}], schedulers=["lqf"], learn={}
)
TABLES = "", "server", "simulate", "learn", "schedulers.0", "queues.0", "queues.0.arrivals"


class Inner(Settings):
    size: int = 1


def id_of(scenario):
    return provenance("run", scenario, {}, {})["id"]


def extended(table, path, default, given):
    """The table as a later release would have it, with a key added at `path`."""
    step, _, rest = path.partition(".")
    if isinstance(table, tuple):
        return (extended(table[int(step)], rest, default, given),)
    if step:
        inner = extended(getattr(table, step), rest, default, given)
        kind = tuple[type(inner[0]), ...] if isinstance(inner, tuple) else type(inner)
        field, values = {step: (kind, ...)}, {step: inner}
    else:
        field, values = {"added": (type(default) | None, default)}, {"added": given}
    return create_model("Later", __base__=type(table), **field).model_construct(
        **dict(table) | values
    )


@pytest.mark.parametrize("path", TABLES)
def test_a_new_key_changes_the_id_only_away_from_its_default(path):
    assert id_of(extended(SCENARIO, path, 1, 1)) == id_of(SCENARIO)
    assert id_of(extended(SCENARIO, path, Inner(), Inner(size=1))) == id_of(SCENARIO)
    changes = (1, 2), (1, 3), (1, None), (Inner(), Inner(size=2))
    others = [extended(SCENARIO, path, *change) for change in changes]
    assert len({id_of(scenario) for scenario in [SCENARIO, *others]}) == 5


def test_so_does_a_new_key_of_a_learner(monkeypatch):
    def learning(**keys):
        return id_of(queuesim.Scenario(queues=[{"arrivals": 0.3}], schedulers=["lqf"], learn=keys))

    before, later = learning(), create_model("Later", __base__=Spsa, added=(int, 1))
    monkeypatch.setattr(sections, "find_learner", lambda method: later)
    assert learning() == learning(added=1) == before != learning(added=2)
