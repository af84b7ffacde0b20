import subprocess
import sys
from datetime import datetime, timedelta, timezone
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from queuesim import limits
from queuesim.config.logs import tables
from queuesim.config.logs.reading import read_traces
from queuesim.errors import InputError
from queuesim.model.arrivals.trace import Trace
from queuesim.model.units import slot_nanoseconds

NUMERIC = "t,kind\n0.3,a\n0,b\n1234.5,a\n0.35,b\n"
DATED = "t,kind\n2024-01-31 23:59:59.9,a\n2024-02-01 00:00:00,b\n2024-02-01 13:00:00.25,a\n"
COUNTS = "t,n\n0,2\n1,0\n2,5\n3,0\n"


@pytest.fixture
def read(tmp_path):
    """Reads one text as log.csv for each queue, or as the queue `q` with the keys given."""

    def read(text, slot="100ms", continuous=False, queues=None, **keys):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        traces = {
            queue: Trace(**{"file": "log.csv", "time": None if "counts" in own else "t", **own})
            for queue, own in (queues or {"q": keys}).items()
        }
        return read_traces(traces, tmp_path, slot, continuous)

    return read


def batches(result, queue="q"):
    recording = result[0][queue]
    return list(zip(recording.stamps.tolist(), recording.batches.tolist(), strict=True))


@pytest.mark.parametrize(
    ("slot", "length"),
    [("100ms", 1e8), ("0.1 s", 1e8), (0.1, 1e8), ("1min", 6e10), ("2h", 72e11), ("250us", 25e4)],
)
def test_slot_lengths(slot, length):
    assert slot_nanoseconds(slot) == length


@pytest.mark.parametrize("slot", ["", "1m", "1,5s", "0s", -1, "1.5ns", 1e300, float("nan"), True])
def test_bad_slot_lengths(slot):
    with pytest.raises(ValueError, match="must be"):
        slot_nanoseconds(slot)


def test_checking_a_slot_needs_no_pandas():
    code = "import sys, queuesim.config.loading; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("stamps", "slot", "unit", "slots"),
    [
        ("0 0.3 0.7", 0.1, "s", [0, 3, 7]),
        ("0 2.999999999999999889e-01", 0.1, "s", [0, 3]),
        ("-0.25 -0.05 .05", 0.1, "s", [0, 2, 3]),
        ("1700000000.0000001 1700000000.2 1700000000.2000001", 0.1, "s", [0, 1, 2]),
        ("1700000000000000001 1700000000000000004", "1ns", "ns", [0, 3]),
        ("1700000000000 1700000000250.5", 0.1, "ms", [0, 2]),
        ("1700000000005 1700000000009.5", None, "ms", [0, 4]),
        ("2024-01-01T00:00:00.000000001 2024-01-01T00:00:00.2", 0.1, "s", [0, 1]),
        ("2020-01-01 2021-06-01 2022-01-01", "1d", "s", [0, 517, 731]),
    ],
)
def test_slots_are_exact(read, stamps, slot, unit, slots):
    result = read("\n".join(["t", *stamps.split()]), slot, unit=unit)
    assert batches(result) == [(each, 1) for each in slots]
    assert result[0]["q"].length == slots[-1] + 1


def test_continuous_time_is_not_rounded(read):
    result = read(NUMERIC, continuous=True)
    assert batches(result) == [(0, 1), (3, 1), (3.5, 1), (12345, 1)]
    assert not result[0]["q"].slotted
    assert batches(read(DATED, None, continuous=True)) == [(0, 1), (0.1, 1), (46800.35, 1)]


@pytest.mark.parametrize(
    "text",
    [
        NUMERIC,
        *(NUMERIC.replace(",", separator) for separator in [";", "\t", "|", " , "]),
        *(NUMERIC.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n,,,\n", ",\n"]),
        NUMERIC.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        NUMERIC.replace("1234.5", '"1,234.5"'),
        NUMERIC.replace("t,", ' "T",'),
        "\ufeff" + NUMERIC,
        "sep=:\n" + NUMERIC.replace(",", ":"),
        "Requests; by day, hour\n\nT\n" + NUMERIC,
        't,kind\n"0,3",a\n"0","b, ""c"""\n"1234,5",a\n"0,35",b',
        "t\n0,3\n0\n\n1234,5\n0,35\n",
        pytest.param(NUMERIC.replace("b", "b" * 200_000), id="long cells"),
        NUMERIC.replace("b", '"two lines,\nof text"'),
    ],
)
def test_a_file_as_people_save_it(read, text):
    assert batches(read(text)) == [(0, 1), (3, 2), (12345, 1)]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M:%S UTC",
        "%Y%m%dT%H%M%S",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y at %I:%M:%S.%f %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S %z",
        "%d/%m/%Y %H:%M:%S+01",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
    ],
)
def test_date_spellings(read, form):
    start = datetime(2024, 4, 30, 23, 59, tzinfo=timezone(timedelta(hours=2)))
    text = "".join(f'"{start + timedelta(minutes=n):{form}}"\n' for n in (0, 1, 800))
    assert batches(read("t\n" + text, "1min")) == [(0, 1), (1, 1), (800, 1)]


def test_offsets_may_differ_and_fractions_come_and_go(read):
    text = "t\n2024-03-31T01:59:59.5+01:00\n2024-03-31T03:00:00+0200\n2024-03-31 01:00:00.25Z\n"
    assert batches(read(text)) == [(0, 1), (5, 1), (7, 1)]


def test_a_key_or_a_later_row_settles_an_ambiguity(read, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK", 1)
    dates = "t\n01/02/2024\n02/02/2024\n"
    assert batches(read(dates, "1d", dates="day_first"))[1] == (1, 1)
    assert batches(read(dates, "1d", dates="month_first"))[1] == (31, 1)
    assert batches(read(dates + "02/13/2024", "1d"))[1] == (31, 1)
    numbers = "t\n0\n1,234\n"
    assert batches(read(numbers, 1, decimal="comma"))[1] == (1, 1)
    assert batches(read(numbers, 1, decimal="point"))[1] == (1234, 1)
    assert batches(read(numbers + "2,5", 1))[1] == (1, 1)
    assert batches(read("t,kind\n0,a\n1.234,a", 1))[1] == (1, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("t\n\n", "line 1: there are no rows"),
        ("Log\nts,kind\n1,a", "line 2: .*no column 't'; did you mean ts"),
        ("t,t\n1,2", "2 columns are named 't'"),
        ("t,kind\n1,é".encode("cp1252"), "save it as CSV in UTF-8"),
        (NUMERIC.encode("utf-16"), "save it as CSV in UTF-8"),
        ('Log\n\nt,kind\n1,"a\nb"\n\nsoon,a', "line 7: t is 'soon'"),
        ("t,kind\n1,a\n,a", "line 3: t is empty"),
        ("t,kind\n1,a\n2", "line 3: the header has 2 fields but '2' has 1"),
        ("t,kind\n1,a\n2,5,a", "line 3: the row has more than the header's 2 fields"),
        ('t,kind\n1,"a\n2,a\n3,a', "line 2: .*quotation mark"),
        ("t\n1\nnan", "line 3: t is empty"),
        ("t,kind\n" + "1,a\n" * 200 + "2,5,6,a", "line 202: the row has more"),
        ('t,kind\n1,"a\n2,b"\n', "line 2: .*runs on over the row '2,b'"),
        ("0.5,web\n0.7,web", "line 1: has no header"),
        ("2024-01-31 09:00:00;3\n2024-01-31 09:00:01;4", "line 1: has no header"),
        ("t\n1\n1e99", "line 3: .*too large"),
        ("t\n5\n1,234", "line 3: '1,234' is ambiguous; set `decimal"),
        ("t;kind\n1.234;a", "line 2: '1.234' is ambiguous"),
        ("t\n0.5\n1,5", "line 3: t is '1,5', but line 2 implies `decimal = \"point\""),
        ("t\n01/02/2024 10:00", "line 2: '01/02/2024 10:00' is ambiguous; set `dates"),
        ("t\n13/01/2024\n01/14/2024", 'line 3: .*line 2 implies `dates = "day_first"'),
        ("t\n24-01-31 10:00", "line 2: .*full date"),
        ("t\n17:04.5", "line 2: .*full date"),
        ("t\n2024-02-28\n2024-02-30", "line 3: t is '2024-02-30'"),
        ("t\n2024-02-28\nnow", "line 3: t is 'now'"),
        ("t\n2024-02-28\n2024", "line 3: .*numbers cannot be mixed"),
        ("t\n2024-02-28 10:00\n2024-02-28 10:00Z", "line 3: .*with a UTC offset cannot be mixed"),
        ("t\n0\n5\n20000000", "line 4: .*200,000,000 slots"),
    ],
)
def test_refusals_name_the_file_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=f"^log.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("slot", ["1ms", "1d"])
@pytest.mark.parametrize("year", ["0001", "1970", "2023", "2026", "9999"])
def test_a_stray_stamp_is_refused_whatever_the_slot(read, slot, year):
    cause = "(years|centuries) from|neither a number nor"  # pandas 2 has no year 1 or 9999
    with pytest.raises(InputError, match=f"line 5: t is '{year}-.*({cause})"):
        read(DATED + f"{year}-01-31 00:00:00,a\n2024-02-01 13:00:01,a", slot)


def test_files_that_are_not_opened(read, monkeypatch):
    with pytest.raises(InputError, match="does not exist"):
        read(NUMERIC, file="other.csv")
    with pytest.raises(InputError, match="not a regular file"):
        read(NUMERIC, file=".")
    monkeypatch.setattr(limits, "TRACE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit of 10 bytes"):
        read(NUMERIC)


def test_classes_share_a_clock_and_one_pass_over_the_file(read, monkeypatch):
    passes, chunks = [], tables.Table.chunks
    monkeypatch.setattr(tables.Table, "chunks", lambda log: passes.append(1) or chunks(log))
    result = read(NUMERIC, queues={kind: {"where": {"kind": kind}} for kind in "ab"})
    assert batches(result, "a") == [(3, 1), (12345, 1)]
    assert batches(result, "b") == [(0, 1), (3, 1)]
    assert (result[0]["b"].length, result[1], len(passes)) == (12346, [], 1)


def test_a_class_that_matches_nothing(read):
    with pytest.raises(InputError, match="no row has kind = 'wbe'; did you mean web"):
        read("t,kind\n1,web", where={"kind": "wbe"})
    with pytest.raises(InputError, match='choose from ""'):
        read("t,kind\n1,", where={"kind": "web"})
    with pytest.raises(InputError, match="no row has all of"):
        read(NUMERIC, where={"kind": "a", "t": 0})


@pytest.mark.parametrize(
    ("text", "keys", "note"),
    [
        (NUMERIC, {"where": {"kind": "a"}}, "no queue picks 2 of the 4 rows, with kind 'b' (2)"),
        ("7,a\n" + NUMERIC, {}, "the text above it ('7,a') is skipped"),
        ("t,n\n0,1\n,\n2,1", {"counts": "n"}, "as on line 3, are not slots"),
    ],
)
def test_nothing_is_left_out_silently(read, text, keys, note):
    (only,) = read(text, **keys)[1]
    assert note in only


def test_traces_that_cannot_share_a_clock(read, tmp_path):
    (tmp_path / "zoned.csv").write_text("t\n2024-02-01T00:00:00Z")
    for text in NUMERIC, DATED:
        with pytest.raises(InputError, match=r"^zoned.csv: .*log.csv.*ambiguous"):
            read(text, queues={"a": {}, "b": {"file": "zoned.csv"}})
    with pytest.raises(InputError, match="need the length of a slot"):
        read(DATED, None)
    with pytest.raises(InputError, match="differ in `unit`"):
        read(NUMERIC, None, queues={"a": {}, "b": {"unit": "ms"}})
    with pytest.raises(InputError, match="need slotted time"):
        read(COUNTS, continuous=True, counts="n")


def test_counts_keep_their_quiet_slots(read, tmp_path):
    (tmp_path / "short.csv").write_text("n\n1\n\n\n")
    result = read(COUNTS, queues={"q": {"counts": "n"}, "r": {"counts": "n", "file": "short.csv"}})
    assert batches(result) == [(0, 2), (2, 5)]
    assert [recording.length for recording in result[0].values()] == [4, 4]
    assert "end after 1 of 4 slots" in result[1][0]


@pytest.mark.parametrize("cell", ["", '""', "-1", "2.5", "100001", "many"])
def test_bad_counts(read, cell):
    with pytest.raises(InputError, match=f"line 3: .*{cell.strip(chr(34)) or 'empty row'}"):
        read(f"n\n1\n{cell}\n2\n", counts="n")


def test_the_bundled_log_has_a_steady_and_a_bursty_class(read):
    text = (files("queuesim.scenarios") / "requests.csv").read_text()
    queues = {c: {"time": "timestamp", "where": {"class": c}} for c in ("interactive", "batch")}
    steady, bursty = read(text, "1s", queues=queues)[0].values()
    assert steady.mean_rate() + bursty.mean_rate() == pytest.approx(7, abs=0.5)
    assert bursty.batches.mean() > 2 * steady.batches.mean()


PIECES = [*'019,;.:-+/"\n\r\t\0 %TZe²٣', "", "nan", "e99", "9" * 20, " PM", "May", "+25:00", "th"]
SAMPLES = [NUMERIC, DATED, COUNTS, 't\n"Jan 31, 2024 1:00:00 PM +01:00"\n13/01/24 10:00Z\n']


@pytest.mark.slow
@seed(6)
@settings(max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    sample=st.sampled_from(SAMPLES),
    edits=st.lists(
        st.tuples(st.integers(0, 80), st.integers(0, 3), st.sampled_from(PIECES)), max_size=4
    ),
    slot=st.sampled_from([None, "1ns", "100ms", "1d"]),
    continuous=st.booleans(),
)
def test_a_mutated_file_is_read_or_refused(read, sample, edits, slot, continuous):
    text = sample
    for place, cut, piece in edits:
        place %= len(text)
        text = text[:place] + piece + text[place + cut :]
    try:
        keys = {"counts": "n"} if sample == COUNTS else {}
        recording = read(text, slot, continuous and not keys, **keys)[0]["q"]
    except InputError as error:
        recording = str(error)
    if isinstance(recording, str):
        assert recording.startswith("log.csv")
    else:
        assert np.all(np.diff([-1, *recording.stamps, recording.length]) > 0)
        assert np.all(recording.batches > 0)
