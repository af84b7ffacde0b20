import json
import subprocess
import sys

import numpy as np
import pytest
from cases import SERVE, scenario, setup_case

import queuesim

LEARNERS = {
    "fixed": {"budget": 1e4, "dwell": 3},
    "gated": {"budget": 1e4, "mixture": "gated"},
    "table": {"budget": 1e4, "method": "psrl"},
}
KEYS = {"each": {"buffer": 3}, "server": {"switchover": 1}, "horizon": 2000}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    cases = {
        name: scenario((0.2, 0.3), SERVE, learn=keys, **KEYS) for name, keys in LEARNERS.items()
    }
    return folder, {name: queuesim.run(case, out=folder / name) for name, case in cases.items()}


@pytest.mark.slow
def test_a_new_process_reproduces_the_evaluation(stored):
    folder, results = stored
    entries = [{"kind": "policy", "name": name, "file": f"{name}/policy.json"} for name in results]
    code = "import json, sys, queuesim as q\n"
    code += "print(json.dumps(q.run(q.Scenario(**json.load(sys.stdin))).document))"
    given = json.dumps(scenario((0.2, 0.3), entries, **KEYS).document())
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=given, text=True, cwd=folder
    )
    for name, result in results.items():
        before, after = (
            result.document["policies"]["learned"],
            json.loads(printed)["policies"][name],
        )
        relative = {"difference": None, "sheds": None}  # to the other policies of the run
        assert before | relative == after | relative


def test_it_can_be_mixed_again(stored):
    policy = queuesim.load_policy(stored[0] / "gated")
    case = setup_case([policy, "exhaustive"], horizon=100, learn={"budget": 1e5})
    assert list(queuesim.run(case).document["learning"]["weights"]) == ["policy", "exhaustive"]


def test_the_same_queues_in_another_order_are_refused(stored):
    entry = {"kind": "policy", "file": stored[0] / "gated/policy.json"}
    with pytest.raises(queuesim.InputError, match="in the order q1, q2"):
        queuesim.run(scenario((0.2, 0.3), [entry], each={"name": ("q2", "q1")}))


def test_as_a_callable_it_keeps_its_weights_and_dwell(stored):
    policy = queuesim.load_policy(stored[0] / "fixed")
    choices = np.array([policy([1, 1]) for _ in range(9000)]).reshape(-1, 3)
    assert (choices == choices[:, :1]).all()
    weight = stored[1]["fixed"].document["learning"]["weights"]["serve_q2"]
    assert choices.mean() == pytest.approx(weight, abs=4 * 0.5 / 3000**0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"scheduler": "serve"', '"scheduler": "os.system"', "needs a newer queuesim"),
        ('"built_in": true', '"built_in": false', "load its plug-in first"),
        ('"params": [1]', '"params": [7]', "do not fit"),
        ('"numbers": [', '"numbers": [1, ', "do not fit"),
        ('"format": 1', '"format": 2', "needs a newer queuesim"),
        ("{", "[", "policy.json"),
    ],
)
def test_a_damaged_file_is_refused(stored, tmp_path, old, new, message):
    text = (stored[0] / "fixed" / "policy.json").read_text()
    (tmp_path / "policy.json").write_text(text.replace(old, new))
    with pytest.raises(queuesim.InputError, match=message):
        queuesim.load_policy(tmp_path)
