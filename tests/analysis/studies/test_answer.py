"""The finding, from made-up verdicts: m is met, x missed, ? unclear and ! a failed point."""

import pytest

from queuesim.analysis.studies.answer import finding
from queuesim.analysis.studies.lines import Line

VERDICTS = {"m": ("met", 0.1), "?": ("unclear", 0.24), "x": ("missed", 0.5)}


def line(key, values, held=None, **marks):
    def policy(mark, cost):
        verdict, mean = VERDICTS[mark]
        wait = {"queue": "chat", "metric": "wait_p99", "limit": 0.25, "mean": mean}
        loss = {"queue": None, "metric": "loss", "limit": 0.1, "mean": 0, "verdict": "met"}
        verdicts = [loss, wait | {"verdict": verdict}]
        return {"cost": {"mean": cost}, "targets": verdict, "verdicts": verdicts}

    def point(step):
        if any(row[step] == "!" for row in marks.values()):
            return None
        policies = {name: policy(row[step], -i) for i, (name, row) in enumerate(marks.items())}
        where = (held or {}) | {key: values[step]}
        return {"values": where, "policies": policies, "unit": 1.0, "load": 1 / (step + 1)}

    return Line(held or {}, values, [point(step) for step in range(len(values))])


def said(*lines):
    points = [point for each in lines for point in each.points if point]
    return finding(list(points[0]["values"]), list(lines), points)


def servers(**marks):
    return said(line("server.count", [2, 4, 6, 8], **marks))[0]


def test_the_fewest_servers_with_ties_and_the_target_that_fails_first():
    assert said(line("server.count", [2, 4, 6, 8], a="xmmm", b="xmmm", c="xxxm", d="xxxx")) == (
        "The fewest servers that meet the targets are 4, under b and a. "
        "At 2, b misses the target on chat's p99 wait (500 ms against 250 ms). "
        "By comparison, it is 8 under c; no value tried is shown to meet them under d.",
        {"server.count": 4},
    )


@pytest.mark.parametrize(
    ("marks", "words"),
    [
        ({"a": "mmmm"}, "are 2, under a. That is the end of the range, so fewer may"),
        ({"a": "xxmm", "b": "x?xx"}, "At 4 the verdict on b is unclear, so fewer may"),
        ({"a": "xmxm"}, "not monotone: a misses them again at 6."),
        ({"a": "xm?m"}, "not monotone: a is unclear again at 6."),
        ({"a": "x!mm"}, "The point at 4 failed"),
        ({"a": "xmmm", "b": "x?mx"}, "6 (unclear with fewer, not monotone) under b"),
        (
            {"a": "xxxx"},
            "No policy tried meets the targets at any point. The nearest is a at server.count = 8",
        ),
        ({"a": "xxxx", "b": "xxx?"}, "The nearest is b at server.count = 8, which is unclear on"),
    ],
)
def test_doubts_are_told(marks, words):
    assert words in servers(**marks)


def test_the_most_traffic():
    text, where = said(line("traffic", [1, 1.5, 2], a="mmx"))
    assert text.startswith("The most traffic that meets the targets is 1.5×, under a. At 2×, a")
    assert where == {"traffic": 1.5}


@pytest.mark.parametrize(
    ("values", "marks", "words"),
    [
        ([1, 2, 3], "xmm", "The least k that meets the targets is 2"),
        ([1, 2, 3], "mmx", "The greatest k that meets the targets is 2"),
        ([1, 2, 3], "xmx", "The targets are met at k = 2, under a. At 1, a misses"),
        ([1, 2, 3], "mmm", "met at every k tried (1, 2 and 3)"),
        (["fifo", "lifo", "shortest"], "xxm", "The targets are met at k = shortest"),
    ],
)
def test_another_key_takes_its_direction_from_the_verdicts(values, marks, words):
    assert words in said(line("k", values, a=marks))[0]


def test_two_keys():
    rows = {1: "xmm", 2: "xxm", 3: "xxx"}
    lines = [line("server.count", [2, 4, 6], {"traffic": t}, a=row) for t, row in rows.items()]
    text, where = said(*lines)
    assert text.startswith("At traffic = 1, the fewest servers that meet the targets are 4")
    assert text.endswith(
        "At traffic = 2 it is 6, under a; at traffic = 3 no value tried is shown to meet them."
    )
    assert where == {"traffic": 1, "server.count": 4}
