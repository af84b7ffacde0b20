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

START = datetime(2005, 12, 3, 23, 59, 58)
SECONDS = [0, 0, 1, 4, 4, 4, 9]
STAMPS = [START + timedelta(seconds=second) for second in SECONDS]
SIZED = "t,kind,a,b\n2,x,10,1\n0,x,0,0\n2,x,5,2.5\n1,health,,\n"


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
        (pd.DataFrame({"t": SECONDS, "blob": b"\xff\xfe", "list": [[1]] * 7}), {}),
        (pd.DataFrame({"t": pd.to_timedelta(SECONDS, "s")}), {}),
        (pd.DataFrame({"t": [*SECONDS, 5], "c": [1.0] * 7 + [None]}), {"where": {"c": 1}}),
        (pd.DataFrame({"ok": True}, pd.Index(STAMPS, name="t", dtype="M8[ns, Asia/Tokyo]")), {}),
    ],
)
def test_every_shape_gives_the_same_recording(prepare, log, keys, top):
    (source,) = prepare(log, top, interval=0, **keys).system.sources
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
        ("nan", "is empty"),
        ("soon", "'soon', which is not a number"),
        ("12ms", "durations cannot be mixed with numbers"),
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
        ("t\n1", {"timezone": "UTC"}, "`timezone` has no effect"),
        ("t\n1", {"timezone": "Europe/Berlim"}, "did you mean Europe/Berlin"),
        ("t\n1", {"sheet": "March"}, "`sheet` has no effect"),
        ("t,n\n0,3\n60,5", {"counts": "n", "interval": 3600}, 'overlap; set `interval = "1min"`'),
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
        with pytest.raises(InputError, match=f'line {line}: {header} is.*time = "{header}"'):
            prepare(log, **keys)


def test_a_log_of_less_than_a_unit_of_time_keeps_its_rate(prepare):
    log = "\n".join(["t", *map(str, range(0, 600, 2))])
    (source,) = prepare(log, {"slot": "1h"}).system.sources
    assert source.mean_rate() == pytest.approx(1800, rel=0.02)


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


def test_a_skip_in_a_column_of_ids_is_no_skipped_slot(prepare):
    log = "id,n\n" + "".join(f"{i + 3 * (i > 9)},{i % 2}\n" for i in range(20))
    setup = prepare(log, {"time": "slotted"}, time=None, counts="n")
    assert setup.horizon == 20
