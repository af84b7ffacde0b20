import inspect
from pathlib import Path

import numpy as np
import pytest
import simpy
from cases import scenario

import queuesim
from queuesim import gym
from queuesim.arguments import checked

CASE = scenario((0.3,), horizon=50)
STORED = Path(__file__).parent / "stored" / "format1" / "run"
# Each public callable, with arguments that it accepts.
CALLS = [
    (queuesim.run, {"scenario": CASE}),
    (queuesim.solve, {"scenario": CASE}),
    (queuesim.sweep, {"scenario": CASE}),
    (queuesim.study, {"scenario": CASE}),
    (queuesim.load, {"path": "two_queues"}),
    (queuesim.load_results, {"folder": STORED}),
    (queuesim.load_results(STORED).save, {"folder": "unused"}),
    (queuesim.Result, {"provenance": {}, "document": {}, "tables": {}, "policies": {}}),
    (queuesim.load_policy, {"path": STORED}),
    (queuesim.event_log, {"scenario": CASE}),
    (queuesim.Model, {"env": simpy.Environment(), "scenario": CASE}),
    (queuesim.check_scheduler, {"function": lambda state: 0}),
    (gym.learn, {"make_env": gym.QueuesEnv, "controllers": [len]}),
    (queuesim.scheduler, {}),
    (queuesim.learner, {}),
    (CASE.replace, {}),
]


@pytest.mark.parametrize(("call", "valid"), CALLS, ids=lambda each: getattr(each, "__name__", ""))
def test_an_argument_of_the_wrong_type_is_bad_input(call, valid):
    for name, parameter in inspect.signature(call).parameters.items():
        if parameter.kind != parameter.VAR_KEYWORD:
            for wrong in object(), 2.5:
                with pytest.raises(queuesim.InputError):
                    call(**valid | {name: wrong})


def test_the_message_names_the_function_the_argument_and_what_it_takes():
    with pytest.raises(queuesim.InputError, match="run: jobs must be an integer, not 'all'"):
        queuesim.run(CASE, jobs="all")
    with pytest.raises(queuesim.InputError, match=r"load: plugins must be a list, not 'mine\.py'"):
        queuesim.load("two_queues", plugins="mine.py")


def test_what_serves_as_the_type_is_accepted():
    @checked
    def given(count: int, share: float, flag: bool):
        return type(count), share, flag

    assert given(1e6, np.float32(0.5), flag=np.True_) == given(np.int64(3), 0.5, 1) == (int, 0.5, 1)
