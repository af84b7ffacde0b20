"""A run's id changes with its scenario, and with any value that a user's function reads."""

import enum
import functools
import sys
import types

import numpy as np
import pytest
from cases import scenario

import queuesim
from queuesim.fingerprint import fingerprint
from queuesim.storage.identity import provenance

# Each makes `rule` read a value that depends on N.
READERS = {
    "a module's module": "package.config.LIMIT = N\ndef rule(state): return package.config.LIMIT",
    "an import inside": "config.LIMIT = N\n"
    "def rule(state):\n from mine.config import LIMIT\n return LIMIT",
    "getattr": "config.LIMIT = N\ndef rule(state): return getattr(config, 'LIMIT')",
    "a module handed on": "config.LIMIT = N\ndef read(m): return m.LIMIT\n"
    "def rule(state): return read(config)",
    "a class": "class C: limit = N\ndef rule(state): return C.limit",
    "a base class": "class B: limit = N\nclass C(B): pass\ndef rule(state): return C().limit",
    "a static method": "class C:\n f = staticmethod(lambda: N)\ndef rule(state): return C.f()",
    "a property": "class C:\n p = property(lambda _: N)\nc = C()\ndef rule(state): return c.p",
    "slots": "class C: __slots__ = ['n']\nc = C()\nc.n = N\ndef rule(state): return c.n",
    "an enum": "class E(enum.Enum): A = N\ndef rule(state): return E.A.value",
    "a function's attribute": "def rule(state): return rule.limit\nrule.limit = N",
    "a nested tuple": "T = [((0, 1), 1), (0, (1, 1))][N]\ndef rule(state): return T[0]",
    "a repeated list": "a, b = [0], [1]\nT = a, b, [a, b][N]\ndef rule(state): return T[2][0]",
    "an alias": "def a(): return 0\ndef b(): return 1\nc = [a, b][N]\n"
    "def rule(state): return a() * b() + c()",
    "a library's function": "f = [np.argmin, np.argmax][N]\ndef rule(state): return f(state[0])",
    "a partial": "def f(x): return N\ng = functools.partial(f, 1)\ndef rule(state): return g()",
    "a namespace": "s = types.SimpleNamespace(f=lambda: N)\ndef rule(state): return s.f()",
    "an array": "a = np.full((2, 2), N)\ndef rule(state): return a[0, 0]",
    "a set": "s = {(N, 'a'), (2, 'b')}\ndef rule(state): return min(s)[0]",
}


@pytest.fixture
def package(monkeypatch):
    package, config = types.ModuleType("mine"), types.ModuleType("mine.config")
    package.config = config
    monkeypatch.setitem(sys.modules, "mine", package)
    monkeypatch.setitem(sys.modules, "mine.config", config)
    return package


@pytest.mark.parametrize("source", READERS.values(), ids=READERS)
def test_a_functions_digest_follows_what_it_reads_and_nothing_else(source, package):
    def digest(n):
        libraries = {module.__name__: module for module in (enum, functools, types)} | {"np": np}
        scope = {"__name__": "user", "N": n, "package": package, "config": package.config}
        exec(source, scope := scope | libraries)
        package.config.UNREAD = scope["unread"] = object(), np.random.default_rng().random()
        return fingerprint(scope["rule"])

    assert digest(0) == digest(0) != digest(1)


def test_a_study_does_not_resume_from_points_of_another_value(package, tmp_path):
    def rule(state):
        return package.config.QUEUE

    def served(queue, **keys):
        package.config.QUEUE = queue
        case = scenario((0.3, 0.3), schedulers=[rule], horizon=50)
        keys |= {"vary": {"seed": [1]}, "engine": "simpy", "jobs": 1, "out": tmp_path}
        (point,) = queuesim.study(case, **keys).document["points"]
        return [queue["served"] > 0 for queue in point["policies"]["rule"]["queues"]]

    assert served(0) == [True, False]
    with pytest.raises(queuesim.InputError, match="a different run"):
        served(1)
    assert served(1, force=True) == [False, True]


def test_an_id_is_of_what_a_scenario_means():
    def id_of(kind, **more):
        queue = {"arrivals": 0.3, "service": {"kind": kind, "mean": 1, "scv": 2}} | more
        case = queuesim.Scenario(time="continuous", queues=[queue], schedulers=["lqf"])
        return provenance("run", case, {}, {})["id"]

    assert id_of("gamma") == id_of("gamma", cost=1)
    assert len({id_of("gamma"), id_of("lognormal"), id_of("gamma", cost=2)}) == 3
