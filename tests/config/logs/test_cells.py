"""Our own parsers of numbers, durations and stamps: what is written is read back, or refused."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuesim.config.logs import cells
from queuesim.model.units import SECOND, UNITS, Clock, in_units, on_clock

DATES = {
    "day_first": ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%y", "%a, %d %b %Y", "%Y%m%d"],
    "month_first": ["%m/%d/%y", "%m/%d/%Y", "%B %d, %Y", "%Y-%m-%d"],
}
CLOCKS = {"%H:%M": 60e6, "%I:%M %p": 60e6, "%H:%M:%S": 1e6, "%I:%M:%S %p": 1e6}  # µs in a step
CLOCKS |= {"%H:%M:%S.%f": 1, "%H:%M:%S,%f": 1}
SPANS = [
    str,
    lambda span: str(pd.Timedelta(span)),
    lambda span: pd.Timedelta(span).isoformat(),
    lambda span: f"{span.days}-{datetime.min + span:%H:%M:%S.%f}",
    lambda span: f"{span // timedelta(minutes=1)}:{datetime.min + span:%S.%f}",
    lambda span: f"{span / timedelta(milliseconds=1):f}ms",
    lambda span: f"{span.days}d {span.seconds // 60} min {datetime.min + span:%S.%f}s",
]
PIECES = [*"0139:.,-+/ []TPZe\n\0²٣µ", "00", "59", "2024", "ms", "d", " days ", " PM", "May", "UTC"]
JUNK = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


@st.composite
def damaged(draw, *samples):
    text = draw(st.sampled_from(samples))
    place = draw(st.integers(0, len(text)))
    return text[:place] + draw(st.sampled_from(PIECES)) + text[place + draw(st.integers(0, 2)) :]


@settings(max_examples=300)
@given(
    st.datetimes(datetime(1970, 1, 2), datetime(2068, 1, 1)),
    st.sampled_from([(order, date) for order, dates in DATES.items() for date in dates]),
    st.sampled_from(sorted(CLOCKS)),
    st.none() | st.integers(-48, 56),
    st.sampled_from(["{}", "[{}]"]),
)
def test_a_stamp_is_read_as_the_instant_that_was_written(moment, date, clock, quarters, frame):
    moment -= (moment - datetime.min) % timedelta(microseconds=CLOCKS[clock])
    zone = None if quarters is None else timezone(timedelta(minutes=15 * quarters))
    cell = frame.format(f"{moment.replace(tzinfo=zone):{date[1]} {clock}%z}")
    (seconds,), (rest,) = cells.moments([cell], date[0], cells.kind_of(cell))
    read = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(0, int(seconds), rest / 1000)
    assert read == moment.replace(tzinfo=zone or UTC)
    assert cells.zone_of(cell) == (zone or UTC)


@settings(max_examples=200)
@given(st.timedeltas(timedelta(0), timedelta(400)), st.sampled_from(SPANS))
def test_a_duration_is_read_as_it_was_written(span, write):
    ((seconds,),) = cells.durations([write(span)], "point", one_colon=1)
    assert seconds == pytest.approx(span.total_seconds(), rel=1e-14)


@settings(max_examples=200)
@given(
    st.integers(0, 10**14),
    st.none() | st.integers(0, 10**9 - 1),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,", ".", ","]),
)
def test_a_number_is_read_to_its_last_digit(whole, billionths, marks):
    cell = f"{whole:,}".replace(",", marks[:-1])
    cell += "" if billionths is None else f"{marks[-1]}{billionths:09}"
    decimal = "point" if marks[-1] == "." else "comma"
    assert cells.numbers([cell], decimal).tolist() == [[whole], [billionths or 0]]
    assert cells.amounts([cell], decimal).item() == float(f"{whole}.{billionths or 0:09}")


@settings(max_examples=500)
@given(
    JUNK
    | damaged("2024-01-31T23:59:58.5+01:00", "Sun Dec 04 04:47:44 2005", "1/31/24 11:59 PM")
    | damaged("7-04:00:00", "PT4M38.5S", "4m 38s", "1,234.5e3")
)
def test_any_text_is_read_or_refused(cell):
    kind = cells.kind_of(cell)
    with suppress(cells.Unreadable):
        assert cells.moments([cell], "day_first", kind)[0, 0] != cells.MISSING
        assert cells.is_date(cell)
    with suppress(cells.Unreadable):
        assert 0 <= cells.numbers([cell], "comma")[1, 0] < SECOND
        assert kind == cells.NUMBERS
    with suppress(cells.Unreadable):
        assert 0 <= cells.amounts([cell], "point").item() <= 1e15
        assert kind == cells.NUMBERS
    with suppress(cells.Unreadable):
        seconds = cells.durations([cell], "point", 60).item()
        assert (seconds > 0) == any(each.isdecimal() and each != "0" for each in cell)


@settings(max_examples=200)
@given(st.decimals(0, 10**6, places=3), st.sampled_from(sorted(UNITS)), JUNK | damaged("2.5e1 ms"))
def test_a_time_in_a_scenario_is_read_exactly_or_refused(number, unit, junk):
    with on_clock(Clock(slot="1ns")):
        assert in_units(f"{number} {unit}") == float(number * UNITS[unit])
        with suppress(ValueError):
            assert isinstance(in_units(junk), float)


def test_days_before_a_duration_and_hours_before_one_colon():
    assert cells.durations(["7-04:00:00", "1-02:30", "4:38"], "point", 60).tolist() == [
        [7 * 86_400 + 4 * 3600, 86_400 + 2.5 * 3600, 4 * 3600 + 38 * 60]
    ]


@pytest.mark.parametrize(
    ("unit", "names"),
    [
        ("ms", "duration_ms;DURATIONMS;latencyms;durationMillis;Time [millisecond];ms"),
        ("us", "t (µs);t (μs);ts_usec"),
        ("min", "talk (Min.);Duration (m);arrival_minute;minutes"),
        ("s", "AHT (s);timestamp_secs;second"),
        (None, "s;d;items;status;times;timestamps;time_of_day;jobs_per_hour;ms_queued;timed"),
    ],
)
def test_the_unit_that_a_name_ends_in(unit, names):
    assert {name: cells.unit_in(name) for name in names.split(";")} == dict.fromkeys(
        names.split(";"), unit
    )
