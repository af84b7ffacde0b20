import pytest
from pydantic import ValidationError

from queuesim.config.files import describe
from queuesim.model.durations import Duration
from queuesim.model.system import Queue
from queuesim.model.types import NonNegative, Settings


class Table(Settings):
    """Keys of each shape, under names that the messages cannot know."""

    first: Queue | None = None
    length: Duration | None = None
    either: str | dict[str, NonNegative] | tuple[str, ...] = ""


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"length": {"kind": "gamma"}}, "length.scv: is missing"),
        ({"length": {"kind": "gama"}}, "length: unknown kind 'gama'; did you mean gamma?"),
        (
            {"length": {"kind": "empirical", "values": [1, -1]}},
            "length.values[1]: must be greater than or equal to 0, not -1",
        ),
        (
            {"first": {"arrivals": {"kind": "poisson", "rate": 1, "poisson": True}}},
            "first.arrivals.poisson: unknown key; choose from kind, rate",
        ),
        ({"either": {"p99.9": True}}, 'either."p99.9": must be a number, not True'),
        ({"either": 3}, "either: must be text, in quotes or a table or a list, not 3"),
    ],
)
def test_a_fault_is_named_by_the_users_own_keys(keys, message):
    with pytest.raises(ValidationError) as raised:
        Table(**keys)
    assert describe(raised.value, keys=keys) == message
