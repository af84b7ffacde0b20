from pathlib import Path

import numpy as np
import pytest
from cases import SERVE, TOML, scenario

import queuesim

PLUGIN = """
import numpy as np
import queuesim

print("loading")

@queuesim.scheduler
def threshold(state):
    return 1 if state.lengths[1] > state.params[0] else 0

@queuesim.learner
class BestOf(queuesim.Learner):
    length: int = 100

    def learn(self, problem, rng):
        each = np.eye(len(problem.names))
        rewards = problem.rollouts(each, self.length, np.zeros(len(each), int))
        yield queuesim.Record(weights=each[rewards.argmax()])
"""


def test_a_file_of_plugins(command):
    Path("mine.py").write_text(PLUGIN)
    text = TOML.replace('"lqf"', '{ kind = "threshold", params = [1] }')
    Path("s.toml").write_text(text + '[learn]\nmethod = "best_of"\nlength = 500')
    assert "your own need --plugin" in command("run", "s.toml", "--set", "learn={}").err
    found = command("run", "s.toml", "--plugin", "mine.py", "--json").json
    assert found["engine"] == "compiled"
    assert found["learning"]["weights"] == {"serve_q1": 0, "serve_q2": 0, "threshold": 1}
    assert found["learning"]["slots"] == 1500
    assert found["exact"]["learned"]["cost"] == pytest.approx(found["exact"]["threshold"]["cost"])


@pytest.mark.slow
def test_plugins_travel_to_workers(command):
    Path("mine.py").write_text(PLUGIN)
    text = TOML.replace('"lqf"', '{ kind = "threshold", params = [1] }')
    Path("s.toml").write_text(text + '[learn]\nmethod = "best_of"\n[sweep]\npoints = [[0.2, 0.2]]')
    rows = command("sweep", "s.toml", "--plugin", "mine.py", "--jobs", 2, "--json").json["sweep"]
    assert (rows[-1]["verdict"], rows[-1]["weight_threshold"]) == ("stable", 1)


def test_a_broken_file_is_named(command):
    Path("mine.py").write_text("x = 1\nimport missing_module")
    outcome = command("check", "two_queues", "--plugin", "mine.py")
    assert outcome.status == 2
    assert "mine.py, line 2: ModuleNotFoundError" in outcome.err


def test_a_learner_is_held_to_its_budget():
    @queuesim.learner
    class Greedy(queuesim.Learner):
        def learn(self, problem, rng):
            while True:
                problem.rollouts([[0.5, 0.5]], 30, [0])
                yield queuesim.Record(weights=[0.5, 0.5])

    case = scenario((0.3, 0.4), SERVE, 100, learn={"method": "greedy", "budget": 100})
    assert queuesim.run(case).document["learning"]["slots"] == 90


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda problem: queuesim.Record(weights=[0.5, 0.6]), "make no policy"),
        (lambda problem: queuesim.Record(weights=[np.nan, 1]), "make no policy"),
        (lambda problem: [0.5, 0.5], "not a queuesim.Record"),
        (lambda problem: problem.rollouts([[1, 0, 0]], 5, [0]), "of shape"),
        (lambda problem: 1 / 0, "learner Odd raised ZeroDivisionError"),
    ],
)
def test_a_faulty_learner_is_named(answer, message):
    @queuesim.learner
    class Odd(queuesim.Learner):
        def learn(self, problem, rng):
            yield answer(problem)

    with pytest.raises(queuesim.InputError, match=message):
        queuesim.run(scenario((0.3, 0.4), SERVE, 100, learn={"method": "odd"}))


def test_a_file_that_exits_is_named(command):
    Path("mine.py").write_text("import sys\nsys.exit(0)")
    outcome = command("run", "two_queues", "--plugin", "mine.py")
    assert outcome.status == 2
    assert "mine.py, line 2: it called sys.exit(0)" in outcome.err


def fixed(default):
    class Fixed(queuesim.Learner):
        share: float = default

        def learn(self, problem, rng):
            yield queuesim.Record(weights=[self.share, 1 - self.share])

    return Fixed


@pytest.mark.parametrize(
    ("learn", "share"),
    [
        (fixed(0.25), 0.25),
        (fixed(0.25)(share=0.75), 0.75),
        ({"method": fixed(0.25), "share": 0.5}, 0.5),
        ({"method": fixed(0.25)(share=0.75), "trials": 2}, 0.75),
    ],
)
def test_a_learner_may_be_given_in_place_of_its_name(learn, share):
    case = scenario((0.3, 0.4), SERVE, 100, learn=learn)
    queuesim.learner(fixed(1))  # another of the same name must not take its place
    learning = queuesim.run(case).document["learning"]
    assert (learning["method"], learning["weights"]["serve_q1"]) == ("fixed", share)
    assert case.replace({"learn.budget": 9}).learn.learner().share == share
    assert case.replace({"learn.method": "spge"}).learn.method == "spge"


@pytest.mark.parametrize("arguments", [["list"], ["check", "two_queues", "--engine", "SimPy"]])
def test_a_files_own_printing_does_not_spoil_the_json(command, arguments):
    Path("mine.py").write_text(PLUGIN)
    outcome = command(*arguments, "--plugin", "mine.py", "--json")
    assert (outcome.json["format"], outcome.err) == (1, "loading\n")
