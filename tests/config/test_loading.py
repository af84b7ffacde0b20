import json
import re
from pathlib import Path

import pytest
from cases import TOML, scenarios
from hypothesis import given, settings
from hypothesis import strategies as st

import queuesim
from queuesim.config.bundle import bundled
from queuesim.setup import prepare


@pytest.mark.parametrize("name", bundled())
def test_bundled_scenarios_copy_out_and_check(command, name):
    assert command("init", name).status == 0
    assert command("check", f"{name}.toml").status == 0
    keys = queuesim.load(name).document()
    assert queuesim.Scenario(**keys).document() == keys


def test_a_name_may_hold_any_text(command):
    name = "Caf\u00e9\u00a0\U0001f469\u200d\U0001f4bb"
    assert name in command("check", "two_queues", "--set", f"name={name}").out
    assert "one line of text" in command("check", "two_queues", "--set", "name=a\x1b[2J").err


def test_changes(tmp_path):
    (path := tmp_path / "s.toml").write_text(TOML)
    changes = {
        "queues.buffer": 9,
        "queues.q2.arrivals": 0.1,
        "queues[0].cost": 2,
        "learn.trials": 3,
    }
    scenario = queuesim.load(path, changes)
    assert [(q.buffer, q.arrivals, q.cost) for q in scenario.queues] == [(9, 0.3, 2), (9, 0.1, 1)]
    assert scenario.learn.trials == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("schedulers=['lfq']", "did you mean lqf?"),
        ("schedulers=['lqf', 'lqf']", "used twice"),
        ("schedulers=[{kind='random', shares=[0.5, 0.6]}]", "must sum to 1"),
        ("mixtures.m={lqf=0.5, serve_q3=0.5}", "mixtures.m: 'serve_q3' is not among"),
        ("learn.method=spas", "did you mean spsa?"),
        ("learn.rounds=5", "learn.rounds: unknown key"),
        ("learn.over=['lcq']", "learn.over: 'lcq' is not among"),
        ("queues.q1.arrivals=1.5", "at most 1"),
        ("queues.q1.arrivals={kind='renewal', gaps={kind='exponential'}}", "not supported in slot"),
        ("queues.q1.initial=6", "more than buffer"),
        ("discount=1", "discount: must be less than 1; for the long-run average, leave"),
        ("seed=true", "seed: must be a number"),
        ("simulate.horizon=1e13", "over the limit"),
        ("simulate.replications=1e9", "simulate.replications: must be less than or equal to"),
        ("learn.budget=1e15", "learn.budget"),
        ("sweep.rates={from=0, to=1, step=1e-9}", "more points than the limit"),
        ("queues=" + "[" * 5000, "queues"),
        ("seed", "write KEY=VALUE"),
    ],
)
def test_refusals(command, change, message):
    Path("s.toml").write_text(TOML)
    outcome = command("check", "s.toml", "--set", change)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "queues: is missing"),
        (TOML.encode("utf-16"), "save it as UTF-8"),
        (b"a = " + b"[" * 5000, "nested over"),
        (b"#" * (17 * 2**20), "over the limit of 16 MB"),
        (b"schedulers = ['lqf']\n" + b"[[queues]]\narrivals = 0\n" * 1001, "at most 1000"),
    ],
    ids=["empty", "utf-16", "deep", "large", "many"],
)
def test_bad_files(command, content, message):
    Path("s.toml").write_bytes(content)
    outcome = command("check", "s.toml")
    assert outcome.status == 2
    assert re.match(f"error: s.toml: .*{message}", outcome.err)


ODD = [
    0,
    1,
    -1,
    0.5,
    2,
    1e-300,
    1e6,
    1e15,
    1e300,
    2**70,
    float("nan"),
    True,
    None,
    "",
    "lqf",
    "auto",
]
ODD += [[], [0], [[]], [1, 0], {}, {"kind": "poisson"}, {"kind": "poisson", "rate": 50}]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def runs_or_is_refused(keys, experiments):
    try:
        scenario = queuesim.Scenario(**keys)
        setup = prepare(scenario)
        pace = setup.system.event_rate if scenario.queues else 1
        if setup.horizon * pace * scenario.simulate.replications > 1e6:
            return  # valid, and only long
        for experiment in experiments:
            assert json.dumps(experiment(scenario).document, allow_nan=False)
    except queuesim.InputError:
        pass


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=120)
@given(st.data())
@pytest.mark.slow
def test_mutated_scenarios(data):
    mdp = st.sampled_from(["bandit", "non_concave"]).map(lambda n: queuesim.load(n).document())
    keys = data.draw(scenarios() | scenarios(continuous=True) | scenarios(solvable=True) | mdp)
    keys |= {"simulate": {"horizon": 50, "replications": 2, "warmup": None}, "discount": None}
    keys |= {"learn": {"budget": 300, "dwell": 1, "mixture": "fixed"}}
    keys = json.loads(json.dumps(keys))
    holder, key = data.draw(st.sampled_from(list(places(keys))))
    if holder is not keys["learn"] and key != "learn":  # a larger budget is only longer
        holder[key] = data.draw(st.sampled_from(ODD))
    runs_or_is_refused(keys, [queuesim.run])


@settings(max_examples=150)
@given(st.integers(0, len(TOML)), st.integers(0, 6), st.text("[]{}=\"'.,#\n\\e-0x\0é", max_size=3))
def test_mutated_text(tmp_path_factory, at, cut, inserted):
    path = tmp_path_factory.getbasetemp() / "mutated.toml"
    path.write_text(TOML[:at] + inserted + TOML[at + cut :], encoding="utf-8")
    try:
        assert prepare(queuesim.load(path)).horizon > 0
    except queuesim.InputError as error:
        message = str(error)
    else:
        message = str(path)
    assert message.startswith(str(path))
