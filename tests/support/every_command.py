"""Put a scenario through all that queuesim does: each step works, or is refused with its cause."""

import contextlib
import io
import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from whole_schema import built

import queuesim
from queuesim.cli.commands import show
from queuesim.gym import QueuesEnv
from queuesim.setup import prepare
from queuesim.storage.tables import to_csv

WORKS = "works"
ENDS = "served", "dropped", "abandoned", "remaining"
LISTS = "schedulers", "dispatchers", "scalers"
# What must not be shown in place of a number or a name.
UNREADABLE = re.compile(r"\b(nan|None(?! of)|inf)\b|np\.float")


def check(scenario):
    """What `queuesim check` does."""
    setup = prepare(scenario)
    setup.check_learners()
    assert not UNREADABLE.search(setup.outline()), setup.outline()
    json.dumps(scenario.document(), allow_nan=False)
    return setup


def close(ours, theirs, where=""):
    """Two documents are equal but for rounding."""
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), where
        for key in ours:
            close(ours[key], theirs[key], f"{where}.{key}")
    elif isinstance(ours, list):
        for each in zip(ours, theirs, strict=True):
            close(*each, where)
    elif not isinstance(ours, float):
        assert ours == theirs, f"{where}: {ours} != {theirs}"
    else:
        # Rounding may take a time across the edge of a percentile's bin.
        tolerance = 0.2 if re.search(r"_p\d|verdicts", where) else 1e-6
        assert ours == pytest.approx(theirs, tolerance, 1e-6), f"{where}: {ours} != {theirs}"


def presentable(result):
    json.dumps(result.document, allow_nan=False)
    assert not result.document.get("failures"), result.document["failures"][0]["error"]
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        show(result, False)
    for shown in text.getvalue(), result._repr_html_():
        assert not (found := UNREADABLE.search(shown)), shown[max(found.start() - 120, 0) :][:200]
    for name, table in result.tables.items():
        to_csv(table)
        # The load is infinite where a queue can never be served.
        numbers = table.drop(columns="load", errors="ignore").select_dtypes(float)
        assert not np.isinf(numbers).any(axis=None), name
    return result


def balanced(scenario, policies):
    for policy in policies.values():
        assert policy["reward" if scenario.mdp else "cost"]["mean"] is not None
        if requests := policy.get("requests"):
            initial = sum(queue.initial for queue in scenario.queues)
            arrived = initial * policy["replications"] + requests["arrived"]
            assert arrived == sum(requests.get(name, 0) for name in ENDS)
        for keys, queue in zip(scenario.queues, policy.get("queues", ()), strict=True):
            gone = sum(queue.get(n, 0) for n in ENDS)
            assert keys.initial * scenario.simulate.replications + queue["arrived"] == gone
        # Loss is over arrivals, so it may pass 1 where jobs that came earlier are lost too.
        earlier = policy["warmup"] or any(queue.initial for queue in scenario.queues)
        shares = {"late", "waited", "utilisation", *["loss"] * (not earlier)}
        for part in policy, *policy.get("queues", ()), *policy.get("servers", ()):
            for share in shares & part.keys():
                assert -1e-9 <= (part[share]["mean"] or 0) <= 1 + 1e-9, share


def is_small(scenario):
    """Whether it is quick to solve."""
    long = sum(queue.buffer is None or queue.buffer > 9 for queue in scenario.queues)
    return long <= (len(scenario.queues) <= 2)


class Steps:
    """`outcomes` holds each step's refusal, or `WORKS`. Later steps use what earlier ones found."""

    def __init__(self, keys):
        self.keys, self.results, self.outcomes = keys, {}, {}

    def steps(self, drawing):
        """Those that apply. The dearest take turns, by the seed."""
        yield self.check
        if self.outcomes.get("check") != WORKS:
            return
        scenario = self.scenario
        yield from [self.run] * bool(scenario.queues or scenario.learn or scenario.mdp.controllers)
        yield from [self.solve] * is_small(scenario)
        yield from {0: [self.sweep], 1: [self.study]}.get(scenario.seed % 3, [])
        yield from [self.plan] * ("plan" in self.keys)
        if scenario.queues and "run" in self.results:
            yield from (self.engines, self.gym)
            yield from [self.stored] * bool(scenario.learn and scenario.learn.trials == 1)
        if "solve" in self.results and (scenario.queues or scenario.mdp.controllers):
            yield self.exact
        yield from [self.report] * drawing

    def take(self, step):
        """Only the commands that ask more than `run` may refuse what `check` accepts."""
        with warnings.catch_warnings(action="error"):
            try:
                step()
                self.outcomes[step.__name__] = WORKS
            except queuesim.InputError as error:
                refusing = self.check, self.solve, self.sweep, self.study, self.plan
                if step not in refusing or UNREADABLE.search(str(error)):
                    raise
                self.outcomes[step.__name__] = str(error)

    def check(self):
        self.scenario = built(self.keys)
        check(self.scenario)
        if "DataFrame" not in str(self.keys):
            document = self.scenario.document()
            assert queuesim.Scenario(**document).document() == document

    def run(self):
        self.results["run"] = result = presentable(queuesim.run(self.scenario, jobs=1))
        balanced(self.scenario, result.document["policies"])

    def solve(self):
        self.results["solve"] = presentable(queuesim.solve(self.scenario))

    def sweep(self):
        self.results["sweep"] = presentable(queuesim.sweep(self.scenario, jobs=1))

    def study(self):
        self.results["study"] = result = presentable(queuesim.study(self.scenario, jobs=1))
        point = result.document["points"][-1]
        alone = queuesim.run(self.scenario.replace(point["values"]), jobs=1)
        assert point["policies"] == alone.document["policies"]

    def plan(self):
        self.results["plan"] = presentable(queuesim.plan(self.scenario, jobs=1))

    def engines(self):
        fixed = self._without_learning()
        slow = queuesim.run(fixed, engine="simpy")
        fast = queuesim.run(fixed) if self.scenario.learn else self.results["run"]
        assert (slow.document["engine"], fast.document["engine"]) == ("simpy", "compiled")
        close(slow.document["policies"], fast.document["policies"])

    def stored(self):
        """A stored policy is the one that was judged."""
        learn = {"method": "even", "holdout": self.scenario.learn.holdout}  # on the same part
        learn = learn if self.scenario.learn.trains() else None
        changes = {"schedulers": [self._stored("run", "policy")], "mixtures": {}, "learn": learn}
        keys = {key: value for key, value in self.keys.items() if key not in LISTS}
        again = queuesim.run(built(keys | changes)).document["policies"]["stored"]
        close(again["queues"], self.results["run"].document["policies"]["learned"]["queues"])

    def gym(self):
        """An episode costs what the first replication does."""
        scenario = self._without_learning().replace({"discount": None, "simulate.warmup": 0})
        env, paid = QueuesEnv(scenario, "schedulers"), 0.0
        observation, _ = env.reset(seed=scenario.seed)
        for _ in range(10**5):
            assert observation in env.observation_space
            observation, reward, _, ended, info = env.step(0)
            paid -= reward
            if ended:
                break
        assert ended
        first = scenario.schedulers[0]
        if first.ties != "random" and first.kind not in ("random", "restless", "policy"):
            alone = {"schedulers": [first.model_dump(exclude_none=True)], "mixtures": {}}
            result = queuesim.run(scenario.replace(alone))
            if "until" not in next(iter(result.document["policies"].values())):
                cost = result.replications.cost[0]
                assert paid / info["time"] == pytest.approx(cost, 1e-6, 1e-9)

    def exact(self):
        """With a discount, a short simulation has no bias, so it must match the solver."""
        simulate = {"horizon": 30, "replications": 400}
        scenario = self._without_learning().replace({"discount": 0.6, "simulate": simulate})
        self.results["discounted"] = queuesim.solve(scenario)
        truths = self.results["discounted"].document["policies"]
        if scenario.queues and "optimal" in self.results["discounted"]._policies:
            entries = [entry.model_dump(exclude_none=True) for entry in scenario.schedulers]
            entries += [self._stored("discounted", "optimal")]
            scenario = scenario.replace({"schedulers": entries})
            truths = truths | {"stored": truths["optimal"]}
        score = "reward" if scenario.mdp else "cost"
        for name, policy in queuesim.run(scenario).document["policies"].items():
            if (truth := truths[name][score]) is not None:
                found = policy[score]
                margin = 3 * ((found["high"] or found["mean"]) - found["mean"]) + 0.02
                assert abs(found["mean"] - truth) <= margin, f"{name}: {found} against {truth}"

    def report(self):
        """What `queuesim report` does, after the results have been stored."""
        for kind in self.results.keys() - {"discounted"}:
            self.results[kind].save(kind, force=True)
            loaded = presentable(queuesim.load_results(kind))
            assert loaded.document == self.results[kind].document
            assert loaded._repr_html_() == self.results[kind]._repr_html_()

    def _stored(self, kind, name):
        policy = self.results[kind]._policies[name]
        Path("stored.json").write_text(json.dumps(policy, allow_nan=False))
        return {"kind": "policy", "file": "stored.json", "name": "stored"}

    def _without_learning(self):
        keys = {key: value for key, value in self.keys.items() if key != "learn"}
        for key in keys.keys() & LISTS:
            keys[key] = [{k: v for k, v in e.items() if k != "ranges"} for e in keys[key]]
        return built(keys)
