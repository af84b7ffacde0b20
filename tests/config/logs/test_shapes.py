"""Logs in the shapes that people have."""

import gzip
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import queuesim
from queuesim import limits
from queuesim.errors import InputError
from queuesim.setup import prepare_queues

START = datetime(2005, 12, 3, 23, 59, 58)
SECONDS = [0, 0, 1, 4, 4, 4, 9]
STAMPS = [START + timedelta(seconds=second) for second in SECONDS]
SIZED = "t,kind,a,b\n2,x,10,1\n0,x,0,0\n2,x,5,2.5\n1,health,,\n"


@pytest.fixture
def prepare(tmp_path):
    """A log, as text or as a DataFrame, and the keys of its one queue's arrivals."""

    def prepare(log, top=(), **keys):
        if isinstance(log, pd.DataFrame):
            keys["data"] = log
        else:
            keys["file"] = tmp_path / "log.csv"
            keys["file"].write_bytes(log if isinstance(log, bytes) else log.encode())
        queues = [{"arrivals": {"kind": "trace", "time": "t"} | keys}]
        top = {"time": "continuous", "schedulers": ["lqf"], "queues": queues} | dict(top)
        return prepare_queues(queuesim.Scenario(**top))

    return prepare


def written(form, header="t"):
    return "\n".join([header, *(f"{stamp:{form}}" for stamp in STAMPS)])


@pytest.mark.parametrize("top", [{}, {"time": "slotted", "slot": "1s"}])
@pytest.mark.parametrize(
    ("log", "keys"),
    [
        (gzip.compress(written("%F %T").encode()), {}),
        (written("%a %b %d %T %Y"), {}),
        (written("[%a %b %e %T.%f %Y]"), {}),
        (written("%a %b %d %T +0100 %Y"), {}),
        (written("%F,%T", "d,h"), {"time": ["d", "h"]}),
        (written("%Y,%-m,%-d,%-H,%-M,%-S", "y,m,d,h,n,s"), {"time": list("ymdhns")}),
        (written("%y%m%d%H%M%S"), {"format": "%y%m%d%H%M%S"}),
        (written("%y%m%d,%H%M%S", "d,h"), {"time": ["d", "h"], "format": "%y%m%d %H%M%S"}),
        ("t,n\n4,2\n0,2\n1,1\n3,0\n9,1\n4,1", {"counts": "n"}),
        ("t,c\n0,a\n0,b\n1,a\n2,z\n4,b\n4,b\n4,a\n9,a", {"where": {"c": ["a", "b"]}}),
        (pd.DataFrame({"t": STAMPS}), {}),
        (pd.DataFrame({"t": pd.to_timedelta(SECONDS, "s")}), {}),
        (pd.DataFrame({"t": [*SECONDS, 5], "c": [1.0] * 7 + [None]}), {"where": {"c": 1}}),
        (pd.DataFrame({"ok": True}, pd.Index(STAMPS, name="t", dtype="M8[ns, Asia/Tokyo]")), {}),
    ],
)
def test_every_shape_gives_the_same_recording(prepare, log, keys, top):
    (source,) = prepare(log, top, **keys).system.sources
    assert (source.stamps.repeat(source.batches).tolist(), source.length) == (SECONDS, 10)
    assert len(source.stamps) == 4


def test_a_date_beside_a_bare_hour(prepare):
    log = "day,hour,n\n2024-01-31,23,4\n2024-02-01,0,0\n2024-02-01,2,8"
    setup = prepare(log, time=["day", "hour"], counts="n", interval="1h")
    assert setup.system.sources[0].stamps.tolist() == [0, 3 * 3600]
    assert (setup.horizon, setup.unit, setup.notes) == (4 * 3600, 1, ())


def test_sizes_are_summed_and_keep_the_order_of_their_rows(prepare):
    setup = prepare(SIZED, size={"a": "100ms", "b": 2}, where={"kind": "x"})
    assert setup.system.sources[0].job_sizes().tolist() == [0, 3, 5.5]


def test_sizes_put_numeric_stamps_in_seconds(prepare):
    log = "t,s\n0,1\n2500,1"
    assert prepare(log, unit="ms", size="s").system.sources[0].stamps.tolist() == [0, 2.5]
    unsized = prepare(log, unit="ms")
    assert (unsized.system.sources[0].stamps.tolist(), unsized.unit) == ([0, 2500], 0.001)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "is empty"),
        ("-3", "'-3', which is negative"),
        ("nan", "'nan', which is not a number"),
        ("12ms", "'12ms', which is not a number"),
        ("1e99", "'1e99', which is too large"),
        ('"1,200"', "'1,200' is ambiguous"),
    ],
)
def test_a_bad_size_names_its_file_line_and_value(prepare, cell, cause):
    with pytest.raises(InputError, match=f"log.csv, line 3: .*{cause}"):
        prepare(f"t,s\n0,1\n1,{cell}\n2,1", size="s")


@pytest.mark.parametrize(
    ("log", "keys", "message"),
    [
        (pd.DataFrame({"t": [0, 1], "s": [1, None]}, [7, 8]), {"size": "s"}, "row 8: s is empty"),
        (pd.DataFrame({"t": []}), {}, "no rows"),
        (gzip.compress(b"t\n1\n2\n")[:-6], {}, "incomplete gzip"),
        ("t\n1", {"interval": 5}, "interval needs both time and counts"),
        ("t,s\n1,1", {"dates": "day_first", "size": "s"}, "`dates` has no effect"),
        ("t,n\n2024-01-31,1", {"unit": "ms", "counts": "n"}, "`unit` has no effect"),
        ("t\n1", {"format": "%Q"}, "not a strptime pattern"),
        ("t\n01\nnow", {"format": "%H"}, "line 3: .*does not fit the format"),
        ("t\nDec 30\nDec 31\nJan 01\nJan 02", {"format": "%b %d"}, "line 4: .*no year"),
        ("d,h\n2024-01-31,3\n2024-01-31,", {"time": ["d", "h"]}, "line 3: d with h is empty"),
        ("d,h\n1,100\n2,200", {"time": ["d", "h"]}, "line 2: .*`format`"),
        ("t,c\n1,web", {"where": {"c": ["web", "wbe"]}}, "no row has c = 'wbe'; did you mean web"),
        ("t,c\n1,web", {"where": {"c": []}}, "where.c: must be text, a number or a list"),
        ("t,s\n1,1", {"size": "s", "top": {"time": "slotted"}}, 'size needs time = "continuous"'),
    ],
)
def test_refusals(prepare, log, keys, message):
    with pytest.raises(InputError, match=message):
        prepare(log, **keys)


def test_the_limit_on_bytes_holds_after_unpacking(prepare, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_BYTES", 1000)
    with pytest.raises(InputError, match="1,000 bytes when unpacked"):
        prepare(gzip.compress(b"t\n" + b"1\n" * 1000))


@pytest.mark.parametrize(
    ("header", "times", "line"),
    [
        ("t", "0 1 3", 4),
        ("epoch", "10 20 30 40 60 70", 6),
        ("at", "10:00 10:05 10:10 10:20", 5),
        ("start", "2024-02-27 2024-02-28 2024-03-01 2024-03-02", 4),
        ("time", "3 2 1 0", 3),
        ("hour", "0 1 2 0 1 2", None),
        ("hour", "0 0 1 1 2", None),
        ("day", " ".join(map(str, [30, 31, *range(1, 29), 1, 2])), None),
        ("slot", "0 1 2 2 3 4", 5),
        ("month", "2024-01-01 2024-02-01 2024-03-01 2024-04-01", None),
        ("total", "3 4 9 20 22 40", None),
    ],
)
def test_counts_whose_time_column_skips_a_row(prepare, header, times, line):
    log = "\n".join([f"{header},n", *(f"{time},2" for time in times.split())])
    keys = {"top": {"time": "slotted"}, "time": None, "counts": "n"}
    if line is None:
        assert prepare(log, **keys).horizon == len(times.split())
    else:
        with pytest.raises(InputError, match=f'line {line}: {header} goes.*time = "{header}"'):
            prepare(log, **keys)


@pytest.mark.parametrize(
    ("log", "keys", "note"),
    [
        ("t\n2024-01-30\n2024-01-30\n2024-01-31", {}, "dates but no times"),
        ("t\n0\n0.1\n0.25", {}, "ends at time 0.25 but is taken to last until 1"),
        ("t,Requests\n0,3\n7,5", {}, 'add counts = "Requests"'),
        ("t,web\n0,3\n60,5\n120,0", {}, 'add counts = "web"'),
        ("t,n\n0,3\n60,5\n120,0", {"counts": "n"}, "set `interval`"),
        ("t,n\n0,3\n60,5", {"counts": "n", "interval": 3600}, "closer than `interval`"),
    ],
)
def test_a_likely_misreading_gets_a_note(prepare, log, keys, note):
    assert note in prepare(log, **keys).notes[0]


@pytest.mark.slow
def test_a_dataframe_goes_to_workers_and_into_stored_results(prepare, tmp_path):
    def scenario(last):
        frame = pd.DataFrame({"t": [*np.arange(50.0), last]})
        return prepare(frame, {"simulate": {"replications": 1}}).scenario

    result = queuesim.run(scenario(60))
    assert pickle.loads(pickle.dumps(scenario(60))) == scenario(60) != scenario(61)
    assert queuesim.run(scenario(60).replace({"seed": 0})).provenance == result.provenance
    assert queuesim.run(scenario(61)).provenance["id"] != result.provenance["id"]
    result.save(tmp_path / "out")
    assert queuesim.load_results(tmp_path / "out").document == result.document


@pytest.mark.parametrize(
    ("log", "keys", "ignored"),
    [
        ("t\n1\n4", {}, {"dates": "day_first"}),
        (written("%F %T"), {}, {"unit": "ms"}),
        (written("%F %T"), {}, {"decimal": "comma"}),
        ("n\n1\n4", {"time": None, "counts": "n"}, {"unit": "ms"}),
        ("n\n1\n4", {"time": None, "counts": "n"}, {"dates": "day_first"}),
    ],
)
def test_keys_that_format_1_ignores_get_a_note_and_change_nothing(prepare, log, keys, ignored):
    top = {"time": "slotted", "slot": "1s"}
    plain, setup = prepare(log, top, **keys), prepare(log, top, **keys, **ignored)
    assert setup.inputs == plain.inputs
    (note,) = set(setup.notes) - set(plain.notes)
    assert f"`{next(iter(ignored))}` has no effect" in note


def test_a_skip_in_a_column_that_need_not_be_a_time_is_only_noted(prepare):
    log = "id,n\n" + "".join(f"{i + 3 * (i > 9)},{i % 2}\n" for i in range(20))
    setup = prepare(log, {"time": "slotted"}, time=None, counts="n")
    assert setup.horizon == 20
    assert "line 12: id goes from '9' to '13'" in setup.notes[0]
