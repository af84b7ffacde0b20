import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuesim.analysis.reporting.cells import GAP, View, fitted
from queuesim.analysis.reporting.units import Units

SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86400}


def units(seconds, continuous=False):
    return Units(seconds, continuous, discounted=False, queues=True)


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


def test_continuous_time_without_a_unit_claims_none():
    assert units(None, continuous=True).time([5]) == (1, "time units")


@given(st.floats(1e-6, 1e5), st.floats(1e-3, 1e4))
def test_a_scale_keeps_the_quantity(seconds, value):
    factor, unit = units(seconds).time([value])
    assert value * factor * SECONDS[unit] == pytest.approx(value * seconds)
    factor, unit = units(seconds).rate([value])
    assert value * factor / SECONDS[unit.split()[-1]] == pytest.approx(value / seconds)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=15))
def test_a_wide_table_is_cut_into_pieces_that_fit(widths):
    cells = [chr(97 + i) * width for i, width in enumerate(widths)]
    pieces = list(fitted(View("title", ["h"] * len(cells), [cells]), 80))
    assert [cell for piece in pieces for cell in piece.rows[0][1:]] == cells[1:]
    for piece in pieces:
        assert piece.rows[0][0] == cells[0]
        assert len((" " * GAP).join(piece.rows[0])) <= 80
