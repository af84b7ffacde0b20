import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

import queuesim
from queuesim.config.bundle import bundled
from queuesim.config.json_schema import json_schema

SCHEMA = json_schema()
VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_command_prints_a_valid_schema_with_every_key(command):
    printed = command("schema").json
    Draft202012Validator.check_schema(printed)
    assert printed == json.loads(json.dumps(SCHEMA))
    assert set(printed["properties"]) == set(queuesim.Scenario.model_fields)


@pytest.mark.parametrize("name", bundled())
def test_bundled_scenarios_fit_it_as_written_and_with_their_defaults(name):
    VALIDATOR.validate(tomllib.loads(bundled()[name].read_text(encoding="utf-8")))
    VALIDATOR.validate(queuesim.load(name).document())


@pytest.mark.parametrize(
    "text",
    [
        "sed = 1",
        'time = "discrete"',
        "queues = [{ arivals = 0.3 }]",
        "queues = [{ arrivals = -1 }]",
        'queues = [{ arrivals = { kind = "poison", rate = 1 } }]',
        "queues = [{ arrivals = { rate = 1 } }]",
        'queues = [{ arrivals = 1, patience = "long" }]',
        'schedulers = [{ kind = "lqf", tie = "random" }]',
        "server = { count = 0.5 }",
        "targets = { delay = -7 }",
    ],
)
def test_it_refuses_slips_that_loading_does(text):
    sound = {"time": "continuous", "queues": [{"arrivals": 0.3}], "schedulers": ["lqf"]}
    assert VALIDATOR.is_valid(sound)
    keys = sound | tomllib.loads(text)
    assert not VALIDATOR.is_valid(keys)
    with pytest.raises(queuesim.InputError):
        queuesim.Scenario(**keys)
