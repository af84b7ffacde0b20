import json
from pathlib import Path

import pytest
from released import pinned

RELEASED = json.loads(Path(__file__).with_name("format1.json").read_text())


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize("case", pinned.CASES)
def test_seeds_give_the_released_numbers(case, engine):
    found, expected = pinned.numbers(case, engine), RELEASED["numbers"][case]
    assert list(found) == list(expected)
    for name, policy in expected.items():
        assert found[name]["counts"] == policy["counts"], name
        # The third figure is a mean of percentiles, which is no longer reported.
        assert found[name]["means"] == pytest.approx(policy["means"][:2], rel=1e-10), name
