"""What a log observed: waits, sizes, and who gave up."""

import numpy as np
import pandas as pd
import pytest

from queuesim.errors import InputError
from queuesim.model.arrivals.patience import Patience
from queuesim.model.streams import children, root

CALLS = """\
t,answered,ended,at,left,queued_for,talk,outcome
2024-01-31 23:58:00,2024-01-31 23:58:00,2024-02-01 00:01:00,23:58:00,00:01:00,0,00:03:00,Answered
2024-01-31 23:59:00,,2024-01-31 23:59:30,NULL,23:59:30,30,,Abandoned
2024-01-31 23:59:10,2024-02-01 00:01:00,2024-02-01 00:02:00,00:01:00,00:02:00,110,00:01:00,Answered
"""
MARKED = {"abandoned": {"outcome": "abandoned"}}


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize(
    "keys",
    [
        {"start": "answered", "end": "ended"},
        {"start": "at", "end": "left"},
        {"start": "at", "end": "ended", "size": "talk"},
        {"start": "at", "end": "left", "format": "%Y-%m-%d %H:%M:%S"},
        {"wait": "queued_for", "size": "talk"} | MARKED,
        {"wait": "queued_for", "end": "left"} | MARKED,
        {"end": "ended", "size": "talk", "abandoned": {"talk": ""}},
    ],
)
def test_every_form_gives_the_same_jobs(prepare, keys, zone):
    (source,) = prepare(CALLS, timezone=zone, **keys).system.sources
    assert (source.stamps.tolist(), source.waits.tolist()) == ([0, 60, 70], [0, 30, 110])
    assert source.abandoned.tolist() == [False, True, False]
    assert source.job_sizes().tolist() == [180, 60]


def test_the_start_of_a_row_that_abandoned_is_ignored(prepare):
    log = CALLS.replace("NULL", "0:00:00").replace(",,Ab", ",-1,Ab")
    (source,) = prepare(log, start="at", end="left", size="talk", **MARKED).system.sources
    assert source.waits.tolist() == [0, 30, 110]


def test_a_call_that_spans_the_end_of_summer_time(prepare):
    log = "t,a,b\n2024-10-27 02:58:00,2024-10-27 02:59:00,2024-10-27 02:03:00"
    with pytest.raises(InputError, match=r"line 2: b is .*before its arrival.*`timezone`"):
        prepare(log, start="a", end="b")
    (source,) = prepare(log, start="a", end="b", timezone="Europe/Berlin").system.sources
    assert (source.waits.tolist(), source.sizes.tolist()) == ([60], [240])


@pytest.mark.parametrize("talk", ["", "0"])
def test_calls_that_hung_up_are_not_counted_as_served(advised, talk):
    log = CALLS.replace(",,Ab", f",{talk},Ab")
    source = advised(log, 'line 3: .*"outcome" = "Abandoned"', wait="queued_for", size="talk")
    assert source.abandoned.tolist() == [False, True, False]


def test_a_column_that_says_which_calls_were_answered(advised):
    log = "t,w,talk,Answered (Y/N)\n0,0,9,Y\n1,4,0,N\n5,4,7,Y"
    assert advised(log, "line 3", wait="w", size="talk").abandoned.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (("NULL", "0:00:00"), {"end": "left", "start": "at"}, "line 3: left .*than service began"),
        ((",23:58:00,", ",23:57:00,"), {"start": "at"}, "line 2: at is '23:57:00'.*12 hours"),
        (
            ("", ""),
            {"size": "talk"} | MARKED,
            "line 3: some jobs gave up.*`end` or `wait`.*`patience`",
        ),
        (("", ""), {"start": "at", "abandoned": False}, "line 3: at is empty"),
        (("", ""), {"size": "talk"}, "line 3: talk is empty.*`abandoned.*`wait`, `end` or"),
        (
            ("2024-02-01 00:02", "2099-12-31 00:02"),
            {"start": "at", "end": "ended"},
            "line 4: ended .*a year after",
        ),
        (("", ""), {"start": "queued_for"}, "numbers cannot be mixed"),
        (("", ""), {"end": "ended"}, "end needs start, wait or size"),
        (("", ""), {"start": "at", "abandoned": {"outcome": "Abandon"}}, "did you mean Abandoned"),
    ],
)
def test_refusals(prepare, change, keys, message):
    with pytest.raises(InputError, match=message):
        prepare(CALLS.replace(*change), **keys)


def brought(source, replications=200):
    """Sizes and patience, as [replication, row]."""
    jobs = source.times(children(root(0), np.arange(replications)), 0)(1e6)
    return [each.reshape(replications, -1)[:, :-1] for each in (jobs.sizes, jobs.patiences)]


def test_what_the_log_does_not_show_is_drawn_in_each_replication(prepare):
    (source,) = prepare(CALLS, start="at", end="left").system.sources
    sizes, patiences = brought(source)
    assert [set(each) for each in sizes.T] == [{180}, {60, 180}, {60}]
    assert (patiences[:, 1] < 30).all()
    assert patiences[:, 1] == pytest.approx(30)
    assert (patiences[:, 2] > 110).all()
    # Of the two calls that waited for 30 s, one left then. The standard error is 0.035.
    assert (patiences[:, 0] == 30).mean() == pytest.approx(0.5, abs=0.14)
    assert np.array_equal(brought(source, 3)[1], patiences[:3])


def test_a_queues_own_patience_overrides_the_logs(prepare):
    (source,) = prepare(CALLS, queue={"patience": 5}, size="talk", **MARKED).system.sources
    assert (len(source.job_patiences()), source.jobs) == (0, 3)


def test_a_loss_system_has_no_patience_at_all():
    estimate = Patience.estimate(np.zeros(10), np.arange(10) < 3)
    assert not estimate.sample().any()


def test_a_wait_is_not_made_of_rounding(prepare):
    times = 1.7e9 + np.sqrt(np.arange(200)) * 99

    def read(size):
        log = pd.DataFrame({"t": times // 1, "left": (times + size) // 1, "s": size})
        return prepare(log, end="left", size="s").system.sources[0]

    assert read(200.3).waits.max() < 1
    with pytest.raises(InputError, match=r"too coarse.*leave out `end`"):
        read(0.3)


def test_rows_of_one_stamp_come_in_the_order_of_their_service(prepare):
    log = pd.DataFrame({"t": 5, "a": [None, 9, 5], "b": [7, 12, 9]})
    assert prepare(log, start="a", end="b").system.sources[0].waits.tolist() == [0, 4, 2]


def test_a_start_of_0_among_epoch_stamps_points_to_abandoned(prepare):
    log = pd.DataFrame({"t": 17 * 10**11 + np.arange(3), "a": [17 * 10**11, 0, 17 * 10**11 + 9]})
    with pytest.raises(InputError, match=r"a is '0', which is before its arrival.*`abandoned`"):
        prepare(log, start="a")
