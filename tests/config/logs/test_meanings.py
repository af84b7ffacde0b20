"""One log, written in many ways, is read as the same jobs or refused with advice that works."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from queuesim import limits
from queuesim.errors import InputError

RANDOM = np.random.default_rng(0)
SECONDS = np.append(0, RANDOM.integers(1, 40, 299).cumsum())  # about 100 minutes, with no ties
SIZES = RANDOM.integers(0, 600, 300)
TIMES = pd.Series(pd.Timestamp("2024-01-31 09:00") + pd.to_timedelta(SECONDS, "s"))
EPOCH = 1_706_691_600 + SECONDS
SPANS = pd.Series(pd.to_timedelta(SIZES, "s"))


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def same_jobs(source, unit=1):
    np.testing.assert_allclose(source.stamps * unit, SECONDS, atol=1e-6)
    np.testing.assert_allclose(source.sizes * unit, SIZES, atol=1e-6)
    return not source.interval


@pytest.mark.parametrize("slot", [None, "1min"])
@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize(
    ("name", "stamps"),
    [
        *(("t", EPOCH * 1000**power) for power in range(4)),
        ("t", TIMES.dt.strftime("%Y%m%d%H%M%S").astype(int)),
        ("t", TIMES.dt.strftime("%H:%M:%S")),
        ("timestamp_ms", SECONDS * 1000),
        ("arrivalMicros", SECONDS * 10**6),
        ("Time (min)", SECONDS / 60),
    ],
)
def test_stamps_in_any_unit(prepare, name, stamps, as_text, slot):
    log = pd.DataFrame({name: stamps, "size_s": SIZES})
    log = log.to_csv(index=False) if as_text else log
    (source,) = prepare(log, {"slot": slot}, time=name, size="size_s").system.sources
    assert same_jobs(source, 60 if slot else 1)


def test_epoch_stamps_are_in_seconds_with_no_size_either(prepare):
    setup = prepare(csv(t=EPOCH * 1000))
    assert setup.system.sources[0].stamps.tolist() == SECONDS.tolist()
    assert (setup.unit, setup.origin.isoformat()) == (1, "2024-01-31T09:00:00+00:00")


@pytest.mark.parametrize("slot", [None, "1min"])
@pytest.mark.parametrize(
    ("name", "sizes", "keys"),
    [
        ("duration_ms", SIZES * 1000, {}),
        ("duration (min)", SIZES / 60, {}),
        ("duration_ms", SIZES, {"size": {"duration_ms": "1s"}}),
        ("d", SPANS, {}),
        ("d", SPANS.astype(str), {}),
        ("d", [span.isoformat() for span in SPANS], {}),
        ("d (min)", [f"00:{n // 60:02}:{n % 60:02}" for n in SIZES], {}),
        ("d", [f"0-00:{n // 60:02}:{n % 60:02}" for n in SIZES], {}),
        ("d", [f"{n // 60}:{n % 60:02}.0" for n in SIZES], {"duration_format": "%M:%S"}),
        ("d", [f"{n * 1000}ms" for n in SIZES], {}),
        ("d", [f"{n // 60}m {n % 60}s" for n in SIZES], {}),
    ],
)
def test_sizes_in_any_unit(prepare, name, sizes, keys, slot):
    log = pd.DataFrame({"t": TIMES, name: sizes})
    (source,) = prepare(log, {"slot": slot}, **{"size": name} | keys).system.sources
    assert same_jobs(source, 60 if slot else 1)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"t": 45_322.375 + SECONDS / 86_400}, "line 2: t is '45322.375'.*day number"),
        ({"t": 36_161.375 + SECONDS / 86_400}, "day number"),  # in 1999
        ({"t": TIMES.dt.strftime("%H%M%S").astype(int)}, "looks like a clock time"),
        ({"t": TIMES, "s": [f"{n // 60}:{n % 60:02}" for n in SIZES]}, "minutes or hours"),
    ],
)
def test_what_could_be_misread_is_refused_and_the_advice_is_right(advised, columns, cause):
    assert same_jobs(advised(csv(**{"s": SIZES} | columns), cause, size="s"))


@pytest.mark.parametrize("name", ["t", "hour"])
def test_hours_and_minutes_as_one_number(advised, name):
    minutes = np.arange(5, 1440, 37)
    log = csv(**{name: minutes // 60 * 100 + minutes % 60})
    source = advised(log, "'2331', which looks like a clock", time=name)
    assert source.stamps.tolist() == ((minutes - 5) * 60).tolist()


def test_a_name_that_contradicts_the_size_of_its_stamps(advised):
    log = csv(time_s=EPOCH * 1000, s=SIZES)
    assert same_jobs(advised(log, "its name says s", time="time_s", size="s"))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 1, 3]])
def test_days_are_never_folded(advised, order):
    rows = ["2024-01-30,08:00:01", "2024-01-30,17:00:00", "2024-01-31,09:00:00"]
    rows += ["2024-01-31,18:00:00"]
    source = advised("\n".join(["day,t", *(rows[i] for i in order)]), "has no date")
    assert source.stamps.tolist() == [0, 9 * 3600 - 1, 25 * 3600 - 1, 34 * 3600 - 1]


@pytest.mark.parametrize("pattern", ["%H:%M:%S", "%H%M"])
def test_a_format_of_clock_times_need_not_change_when_dates_are_joined(prepare, advised, pattern):
    times = pd.Series(pd.to_datetime(["2024-01-30 09:05", "2024-01-30 17:00", "2024-01-31 00:07"]))
    clocks = times.dt.strftime(pattern)
    log = csv(day=times.dt.date, t=clocks.astype(int) if pattern == "%H%M" else clocks)
    assert advised(log, "steps back", format=pattern).stamps.tolist() == [0, 28_500, 54_120]
    log = log.replace("2024-01-30", "01/02/2024").replace("2024-01-31", "02/02/2024")
    source = advised(log, "ambiguous", time=["day", "t"], format=pattern)
    assert source.stamps.tolist() == [0, 28_500, 54_120]


@pytest.mark.parametrize("dash", ["-", " - "])
def test_a_range_of_times_is_its_start_and_no_utc_offset(prepare, dash):
    ranges = [f"9:00{dash}9:30", f"09:30{dash}10:00", f"10:00{dash}10:30"]
    setup = prepare(csv(day="2024-01-31", t=ranges, n=5), time=["day", "t"], counts="n")
    assert (setup.system.sources[0].stamps.tolist(), setup.horizon) == ([0, 1800, 3600], 5400)
    zoned = prepare("t\n2024-03-10 01:59-05:00\n2024-03-10 04:00-04:00\n2024-03-10 05:00-04:00")
    assert zoned.system.sources[0].stamps.tolist() == [0, 3660, 7260]


def test_dates_may_span_more_seconds_than_there_may_be_slots(prepare):
    days = np.append(0, RANDOM.integers(1, 60, 120).cumsum())
    (source,) = prepare(csv(t=TIMES[0] + pd.to_timedelta(days, "D"))).system.sources
    assert source.stamps[-1] == days[-1] * 86_400 > limits.TRACE_SLOTS


@pytest.mark.parametrize(
    ("rounding", "size", "keys", "interval"),
    [
        ("1min", 1, {}, 60),
        ("5min", 60, {}, 300),
        ("1min", 600, {}, 0),
        ("1h", 1, {"interval": 0}, 0),
    ],
)
def test_rounded_stamps_are_spread(prepare, rounding, size, keys, interval):
    times = TIMES.dt.floor(rounding)
    for stamps in times, times.astype("M8[ms]").astype(int):
        logged = prepare(csv(t=stamps, s=size), size="s", **keys)
        modelled = prepare(
            csv(t=stamps), queue={"service": {"kind": "gamma", "scv": 1, "mean": size}}, **keys
        )
        assert [each.system.sources[0].interval for each in (logged, modelled)] == [interval] * 2


def test_noise_in_rounded_stamps_does_not_hide_their_step(prepare):
    days = np.round(45_322.375 + SECONDS // 60 / 1440, 6)  # minutes, each off by up to 43 ms
    assert prepare(csv(t=days), unit="d").system.sources[0].interval == 60


def test_real_batches_are_not_taken_for_rounding(prepare):
    log = csv(t=TIMES.dt.floor("1min") + pd.Timedelta("7.123s"), s=1)
    assert prepare(log, size="s").system.sources[0].interval == 0


def test_stamps_that_a_spreadsheet_cut_to_six_digits(prepare):
    with pytest.raises(InputError, match=r"'1\.70669E\+12'.*steps of 10000s"):
        prepare(csv(t=[f"{stamp * 1000:.5E}" for stamp in EPOCH]))


def test_whole_days_are_not_spread_unasked(advised):
    assert advised(csv(t=["2024-01-30"] * 3), "steps of 1d").interval == 8 * 3600
    log = csv(t=[20240130] * 3 + [20240131] * 4)
    assert advised(log, "steps of 1d").interval == 8 * 3600
    timed = csv(t=["2024-01-30"] * 2 + ["2024-01-31"], at=["09:00", "09:30", "09:00"])
    assert advised(timed, "steps of 1d").stamps.tolist() == [0, 1800, 86_400]


@pytest.mark.parametrize("name", ["web", "calls"])
def test_a_file_of_counts_is_not_one_job_a_row(prepare, advised, name):
    hours = pd.date_range("2024-01-31", periods=40, freq="30min").delete(range(10, 20))
    log = csv(id=range(30), t=hours, **{name: SIZES[:30]})
    source = advised(log, f"line 2: {name} is")
    assert (source.jobs, source.interval) == (SIZES[:30].sum(), 1800)
    assert prepare(log, counts=False).system.sources[0].jobs == 30
    assert prepare(log, counts=name, interval=0).system.sources[0].interval == 0


@pytest.mark.parametrize("column", [range(100, 400, 10), [*range(29, 0, -1), "NA"]])
def test_counts_that_rise_or_lack_a_value_are_noticed_too(prepare, column):
    log = csv(t=range(0, 1800, 60), web=column, began=range(5, 1800, 60), left=range(9, 1800, 60))
    with pytest.raises(InputError, match='`counts = "web"`'):
        prepare(log)
    assert prepare(log, start="began", end="left").system.sources[0].jobs == 30


def test_an_interval_with_no_jobs_needs_no_size(prepare):
    (source,) = prepare("t,n,s\n0,0,\n60,3,2\n120,0,", counts="n", size="s").system.sources
    assert source.job_sizes().tolist() == [2, 2, 2]


def test_a_busy_log_with_rounded_stamps_is_no_file_of_counts(prepare):
    log = csv(t=TIMES.dt.floor("1min"), retry_count=SIZES)
    assert prepare(log).system.sources[0].jobs == 300


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("zone", "first"),
    [("Europe/Berlin", "2024-10-26 22:00"), ("America/New_York", "2024-11-03 03:00")],
)
def test_the_end_of_summer_time(advised, zone, first, order):
    instants = pd.Timestamp(first, tz="UTC") + pd.to_timedelta(SECONDS * 4, "s")
    log = csv(t=instants.tz_convert(zone).tz_localize(None)[::order])
    for keys in {}, {"timezone": "Asia/Tokyo"}:
        assert advised(log, f"repeats.*{zone}", **keys).stamps.tolist() == (SECONDS * 4).tolist()


def test_a_repeated_hour_in_sorted_rows_and_in_counts(advised):
    def local(freq):
        instants = pd.date_range("2024-10-26 22:00", "2024-10-27 04:00", freq=freq, tz="UTC")
        return instants.tz_convert("Europe/Berlin").tz_localize(None).sort_values()

    source = advised(csv(t=local("7s")), "repeats")
    assert np.abs(np.diff(source.before(np.arange(7) * 3600.0)) - 514).max() < 65  # 4 errors of 16
    hourly = advised(csv(t=local("1h"), n=range(1, 8)), "repeats", counts="n")
    assert hourly.stamps.tolist() == [*range(0, 7 * 3600, 3600)]


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False, startrow=2)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    return path


@pytest.mark.parametrize("name", ["log.jsonl", "log.ndjson.gz", "log.xlsx", "log.parquet"])
def test_other_formats(prepare, tmp_path, monkeypatch, name):
    frame = pd.DataFrame({"t": TIMES, "s": SIZES * 1.0, "kind": "web"})
    path = save(frame, tmp_path / name)
    assert same_jobs(prepare(path, size="s", where={"kind": "web"}).system.sources[0])
    save(frame.assign(s=frame["s"].mask(frame.index == 4, -1)), path)
    place = {".xlsx": "row 8", ".parquet": "row 5"}.get(path.suffix, "line 5")
    with pytest.raises(InputError, match=f"{name}, {place}: s is '-1', which is negative"):
        prepare(path, size="s")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=name):
        prepare(path)


@pytest.mark.parametrize("name", ["log.jsonl.gz", "log.xlsx", "log.parquet"])
def test_the_limit_on_bytes_is_checked_before_unpacking(prepare, tmp_path, monkeypatch, name):
    path = save(pd.DataFrame({"t": np.ones(3000, int)}), tmp_path / name)
    monkeypatch.setattr(limits, "TRACE_BYTES", 23_000)
    for reader in "read_parquet", "read_excel", "json_normalize":
        monkeypatch.setattr(pd, reader, lambda *_, **__: pytest.fail("it was unpacked"))
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_, **__: pytest.fail("it was unpacked"))
    with pytest.raises(InputError, match="23,000 bytes when unpacked"):
        prepare(path)


@pytest.mark.parametrize("name", ["log.xlsx", "log.parquet"])
def test_a_text_that_many_rows_share_counts_for_each(prepare, tmp_path, monkeypatch, name):
    frame = pd.DataFrame({"t": np.sqrt(range(100)), "note": "x" * 30_000})
    monkeypatch.setattr(limits, "TRACE_BYTES", 2_000_000)
    with pytest.raises(InputError, match="bytes when unpacked"):
        prepare(save(frame, tmp_path / name))


def test_a_workbook_with_no_header_or_in_the_old_format(prepare, tmp_path):
    pd.DataFrame({"t": TIMES}).to_excel(path := tmp_path / "log.xlsx", header=False, index=False)
    with pytest.raises(InputError, match="row 1: has no header"):
        prepare(path)
    with pytest.raises(InputError, match=r"save it as \.xlsx"):
        prepare(path.rename(path.with_suffix(".xls")))


def test_nested_json_with_fields_left_out(prepare, tmp_path):
    rows = [{"t": 1.7e9 + 0.1, "use": {"n": 5}}, {}, {"t": 1.7e9 + 0.3, "use": {"n": 7}, "x": 1}]
    (path := tmp_path / "log.jsonl").write_text(
        "\n".join((r and json.dumps(r)) or "" for r in rows)
    )
    (source,) = prepare(path, size="use.n").system.sources
    assert (source.stamps.tolist(), source.sizes.tolist()) == ([0, 0.2], [5, 7])


def test_a_sheet_is_found_or_asked_for(prepare, advised, tmp_path):
    def book(*names):
        with pd.ExcelWriter(path := tmp_path / "log.xlsx") as writer:
            pd.DataFrame({"about": ["calls"]}).to_excel(writer, sheet_name="Cover")
            for n, name in enumerate(names, 1):
                pd.DataFrame({"t": [0, n]}).to_excel(writer, sheet_name=name, index=False)
        return path

    assert prepare(book("May")).system.sources[0].stamps.tolist() == [0, 1]
    assert advised(book("May", "June"), "2 sheets").stamps.tolist() == [0, 1]
    assert prepare(book("May", "June"), sheet="June").system.sources[0].stamps.tolist() == [0, 2]


def test_numbers_that_a_spreadsheet_holds_as_text(advised, tmp_path):
    path = save(pd.DataFrame({"t": [0, 1.234], "s": ["3.403", "12"]}), tmp_path / "log.xlsx")
    assert advised(path, "row 4: '3.403' is ambiguous", size="s").sizes.tolist() == [3.403, 12]
