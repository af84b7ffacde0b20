"""The finding, from made-up verdicts: m is met, x missed, ? unclear and ! a failed point."""

import pytest

from queuesim.analysis.reporting.study import finding
from queuesim.analysis.studies.lines import Line

VERDICTS = {"m": ("met", 0.1), "?": ("unclear", 0.24), "x": ("missed", 0.5)}
NO_INTERVAL = {"low": None, "high": None}


def line(key, values, held=None, **marks):
    def policy(mark, cost):
        verdict, mean = VERDICTS[mark]
        wait = {"queue": "chat", "metric": "wait", "limit": 0.25, "mean": mean, **NO_INTERVAL}
        loss = {"queue": None, "metric": "loss", "limit": 0.1, "mean": 0, "verdict": "met"}
        verdicts = [loss, wait | {"verdict": verdict}]
        return {"cost": {"mean": cost, **NO_INTERVAL}, "targets": verdict, "verdicts": verdicts}

    def point(step):
        if any(row[step] == "!" for row in marks.values()):
            return None
        policies = {name: policy(row[step], -i) for i, (name, row) in enumerate(marks.items())}
        where = (held or {}) | {key: values[step]}
        return {"values": where, "policies": policies, "best": "", "load": 1 / (step + 1)}

    return Line(held or {}, values, [point(step) for step in range(len(values))])


def said(*lines, **scenario):
    points = [point for each in lines for point in each.points if point]
    study = {"keys": list(points[0]["values"]), "points": points, "unit": 1.0}
    return finding(study, list(lines), {"queues": [{"name": "chat"}]} | scenario)


def test_the_fewest_servers_with_ties_and_the_target_that_fails_first():
    counts = line("server.count", [2, 4, 6, 8], a="xmmm", b="xmmm", c="xxxm", d="xxxx")
    assert said(counts, labels={"server": "agent"}) == (
        "The fewest agents that meet the targets are 4, under b and a. With 2 agents, b misses "
        "the target on the mean wait of chat: 500 ms, against a limit of 250 ms. "
        "It is 8 under c and none of those tried under d.",
        {"server.count": 4},
    )


@pytest.mark.parametrize(
    ("marks", "words"),
    [
        ({"a": "mmmm"}, "are 2 or fewer, under a. The range tried ends at 2."),
        ({"a": "x??m"}, "are 4 to 8, under a. They are met at 8; with fewer, the verdicts are un"),
        ({"a": "??mm"}, "are 2 to 6 or fewer, under a."),
        ({"a": "?xmm"}, "are 6, under a. With 4 servers"),
        ({"a": "xxmm", "b": "x?xx"}, "are 4 to 6, under a."),
        ({"a": "xmxm"}, "But a misses them again at 6."),
        ({"a": "x!mm"}, "are 4 to 6, under a. They are met at 6; with fewer, a point failed."),
        ({"a": "xmmm", "b": "x?mm"}, "It is 4 to 6 under b."),
        ({"a": "xxxx"}, "No policy tried meets the targets at any point. The nearest is a with 8"),
        ({"a": "xxxx", "b": "xxx?"}, "The nearest is b with 8 servers, which is unclear on"),
    ],
)
def test_the_answer_is_a_range_where_points_are_unclear(marks, words):
    assert words in said(line("server.count", [2, 4, 6, 8], **marks))[0]


@pytest.mark.parametrize(("marks", "most"), [("mmx", "1.5×"), ("m?x", "1× to 1.5×")])
def test_the_most_traffic(marks, most):
    text, where = said(line("traffic", [1, 1.5, 2], a=marks))
    assert text.startswith(f"The most traffic that meets the targets is {most}, under a.")
    assert "With 2× the traffic, a misses" in text
    assert where == {"traffic": float(most.partition("×")[0])}


@pytest.mark.parametrize(
    ("values", "marks", "words"),
    [
        ([1, 2, 3], "xmm", "The least k that meets the targets is 2"),
        ([1, 2, 3], "mmx", "The greatest k that meets the targets is 2"),
        ([1, 2, 3], "xmx", "The targets are met at k = 2, under a. With k = 1, a misses"),
        ([1, 2, 3], "mmm", "met at k = 1, 2 and 3"),
        (["fifo", "lifo", "shortest"], "xxm", "The targets are met at k = shortest"),
    ],
)
def test_another_key_takes_its_direction_from_the_verdicts(values, marks, words):
    assert words in said(line("k", values, a=marks))[0]


def test_two_keys():
    rows = {1: "xmm", 2: "xxm", 3: "xxx"}
    lines = [line("server.count", [2, 4, 6], {"traffic": t}, a=row) for t, row in rows.items()]
    text, where = said(*lines)
    assert text.startswith("With 1× the traffic, the fewest servers that meet the targets are 4")
    assert text.endswith("It is 6 with 2× the traffic and none of those tried with 3× the traffic.")
    assert where == {"traffic": 1, "server.count": 4}
