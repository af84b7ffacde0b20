import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuesim.analysis.reporting.tables import GAP, Table, fitted, wrapped
from queuesim.analysis.reporting.units import Units, percent_beside

SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86400}


def units(seconds=None, **keys):
    return Units.read({"queues": [{"name": "q1"}]} | keys, seconds)


@pytest.mark.parametrize(
    ("seconds", "metric", "value", "text"),
    [
        (0.1, "delay", 2.5, "250 ms"),
        (0.1, "delay_p99.9", 45, "4.5 s"),
        (1, "wait", 5400, "90 min"),
        (60, "wait", 180, "3 h"),
        (None, "delay", 1, "1 slot"),
        (None, "delay", 12.5, "12.5 slots"),
        (1, "loss", 0.015, "1.5%"),
        (1, "backlog", 3, "3 jobs"),
    ],
)
def test_amounts_name_their_unit(seconds, metric, value, text):
    assert units(seconds).amount(metric, value) == text


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({}, "jobs in the system"),
        ({"queues": [{"cost": 1, "drop_cost": 0}]}, "jobs in the system"),
        ({"labels": {"job": "query"}}, "queries in the system"),
        ({"labels": {"job": "batch"}}, "batches in the system"),
        ({"labels": {"job": "person", "jobs": "people"}}, "people in the system"),
        ({"queues": [{"cost": 1}, {"cost": 2}]}, "cost (per slot)"),
        ({"queues": [{"drop_cost": 5}]}, "cost (per slot)"),
        ({"study": {"vary": {"queues.q1.cost": [1, 2]}}}, "cost (per slot)"),
        ({"discount": 0.9}, "cost (discounted total)"),
    ],
)
def test_a_cost_that_only_counts_jobs_is_called_that(keys, label):
    assert units(**keys).score_label == label


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"traffic": 1.5, "server.count": 12}, "1.5× the traffic and 12 agents"),
        ({"servers.night.count": 1}, "1 agent of night"),
        ({"queues.chat.service.mean": "2s"}, "service mean of chat = 2s"),
        ({"queues.service.mean": 0.1 + 0.2}, "service mean = 0.3"),
        ({"queues[1].buffer": None}, "buffer of queues[1] = none"),
    ],
)
def test_keys_are_put_in_words(values, words):
    assert units(labels={"server": "agent"}).point(values) == words


@pytest.mark.parametrize(
    ("share", "goal", "text"),
    [(0.762, 0.8, "76%"), (0.798, 0.8, "79.8%"), (0.8, 0.8, "80%"), (0.9996, 0.99, "99.96%")],
)
def test_a_share_is_not_rounded_onto_its_goal(share, goal, text):
    assert percent_beside(share, goal) == text


def test_continuous_time_without_a_unit_claims_none():
    assert units(None, time="continuous").time([5]) == (1, "time units")


@given(st.floats(1e-6, 1e5), st.floats(1e-3, 1e4))
def test_a_scale_keeps_the_quantity(seconds, value):
    factor, unit = units(seconds).time([value])
    assert value * factor * SECONDS[unit] == pytest.approx(value * seconds)
    factor, unit = units(seconds).rate([value])
    assert value * factor / SECONDS[unit.split()[-1]] == pytest.approx(value / seconds)


def test_a_long_name_breaks_between_its_parts():
    assert wrapped("oldest_first+fewest_jobs+hpa", 20) == "oldest_first+\nfewest_jobs+hpa"
    assert wrapped("a + b+c", 20) == "a + b+c"


@given(st.lists(st.integers(1, 30), min_size=2, max_size=15))
def test_a_wide_table_is_cut_into_pieces_that_fit(widths):
    cells = [chr(97 + i) * width for i, width in enumerate(widths)]
    pieces = list(fitted(Table("title", ["h"] * len(cells), [cells]), 80))
    assert [cell for piece in pieces for cell in piece.rows[0][1:]] == cells[1:]
    for piece in pieces:
        assert piece.rows[0][0] == cells[0]
        assert len((" " * GAP).join(piece.rows[0])) <= 80
