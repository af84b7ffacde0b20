import copy
import html

import drawn
import pytest

from queuesim.analysis import report
from queuesim.analysis.result import reading
from queuesim.cli.commands import show


def table(result, title, brief=True):
    with reading(result) as source:
        (found,) = (each for each in report.tables(source, brief) if each.title.startswith(title))
    return {
        " ".join(row[: found.labels]): dict(zip(found.columns, row, strict=True))
        for row in found.rows
    }


@pytest.mark.parametrize(
    ("mean", "verdict", "margin"),
    [
        (0.5, "met", "1.5 s to spare"),
        (2.25, "missed", "250 ms over"),
        (150, "missed", "2.47 min over"),
        (2, "unclear", "at the limit"),
    ],
)
def test_a_margin_is_the_distance_to_the_limit(mean, verdict, margin):
    result = copy.deepcopy(drawn.result("service"))
    verdicts = result.document["policies"]["oldest_first"]["verdicts"]
    (target,) = (each for each in verdicts if each["metric"] == "wait")
    target |= {"mean": mean, "low": None, "high": None, "verdict": verdict}
    row = table(result, "Target for batch: mean wait at most 2 s")["oldest_first"]
    assert (row["verdict"], row["margin"]) == (verdict, margin)


def test_a_starved_queue_has_no_margin_and_no_times():
    result = drawn.result("service")
    row = table(result, f"Target for {drawn.QUEUE}")["serve_batch"]
    assert row["verdict"] == "missed"
    assert row["margin"].startswith("none")
    times = table(result, "Backlog and times, by queue")
    assert times[f"serve_batch {drawn.QUEUE}"]["mean wait"] == "–"
    assert times["serve_batch batch"]["mean delay"].endswith(" ms")


def test_an_unstable_policy_shows_no_cost():
    row = table(drawn.result("service"), "Policies")["serve_batch"]
    assert (row["jobs in the system"], row["against the best"]) == ("unstable", "–")


def test_one_policy_is_not_ranked():
    (row,) = table(drawn.result("format1/run_replay"), "Result at a load of 71%").values()
    assert list(row) == ["policy", "targets", "jobs in the system", "utilisation"]


def test_the_loss_stands_beside_the_metrics_wherever_jobs_are_lost():
    result = drawn.result("format1/run")
    loss = f"{100 * result.document['policies']['half']['loss']['mean']:.3g}%"
    assert table(result, "Policies")["half"]["loss"] == loss
    assert table(result, "Backlog, and times (slots) of served jobs")["half (all)"]["loss"] == loss


def test_unfinished_jobs_and_pools_are_shown():
    result = drawn.result("network")
    for name, policy in result.document["policies"].items():
        left = sum(queue["remaining"] for queue in policy["queues"])
        assert (
            table(result, "Work done", brief=False)[name]["unfinished jobs, in all"] == f"{left:,}"
        )
        for pool in policy["servers"]:
            cell = table(result, "Utilisation of each pool")[pool["name"]][name]
            assert float(cell[:-1]) == pytest.approx(100 * pool["utilisation"]["mean"], rel=0.01)


def test_a_study_gives_its_limits_and_the_margins_at_its_answer():
    result = drawn.result("study")
    rows = table(result, "Where every target is met, among the servers")
    for limit in result.document["limits"]:
        row = rows[f"{limit['values']['traffic']:g} {limit['policy']}"]
        assert row["least"] == str(limit["least"] or "never")
    assert drawn.QUEUE in rows["1 serve_batch"]["held back by"]
    where = f"1× the traffic and {result.document['answer']['server.count']} servers"
    margins = table(result, f"Target for batch with {where}: mean wait")
    assert next(iter(margins.values()))["verdict"] == "met"


def test_a_sweep_says_what_each_figure_is():
    result = drawn.result("format1/sweep")
    assert table(result, "Stability regions")["half"]["area in theory"] == "0.25"
    assert table(result, "The most traffic")["half"]["times the scenario's traffic"][:4] == "1.25"


@pytest.mark.parametrize("name", ["service", "study", "network", "format1/sweep"])
def test_the_terminal_ends_with_the_answer_and_fits_80_columns(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    show(drawn.result(name), False)
    *rest, answer = capsys.readouterr().out.splitlines()
    assert answer == drawn.result(name).finding
    assert 40 < max(map(len, rest)) <= 80


def test_the_page_has_the_answer_then_the_targets_then_the_figures(monkeypatch):
    monkeypatch.setattr("queuesim.analysis.figures.canvas.render", lambda figure, form: b"")
    result = drawn.result("service")
    with reading(result) as source:
        page = html.unescape(report.files(source)["report.html"].decode())
    places = [page.index(text) for text in (result.finding, "Target for batch", "<figure>")]
    assert places == sorted(places)
