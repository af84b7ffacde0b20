"""A roster's file is set on the log's clock, or refused with its line and the cause."""

import pytest

import queuesim
from queuesim.errors import InputError
from queuesim.setup import prepare_queues

LOG = "t\n2025-03-04 09:10\n2025-03-04 09:41\n2025-03-04 11:53\n"  # a Tuesday
ROWS = [f"2025-03-04 {hour:02}:00,{hour - 7}" for hour in range(8, 15)]


@pytest.fixture
def rostered(prepare, tmp_path):
    def rostered(rows, log=LOG, header="start,count", **keys):
        (path := tmp_path / "roster.csv").write_text("\n".join([header, *rows]))
        return prepare(log, {"server": {"count": {"file": path} | keys}}, interval=0)

    return rostered


def changes(setup):
    """The minutes after the first job at which the count changes, and to what."""
    roster = setup.system.pools[0].roster
    return dict(zip((start / 60 for start in roster.starts), roster.counts, strict=True))


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1], [f"{row}.0" for row in ROWS]])
def test_it_is_on_the_logs_clock(rostered, rows):
    assert changes(rostered(rows)) == {0: 2, 50: 3, 110: 4, 170: 5, 230: 6, 290: 7}


def test_its_columns_have_any_names(rostered):
    rows = ["04.03.2025;09:00;4", "04.03.2025;10:00;0", "14.03.2025;10:00;1"]
    setup = rostered(rows, header="day;from;agents", time=["day", "from"], counts="agents")
    assert changes(setup) == {0: 4, 50: 0, 14_450: 1}


def test_a_day_starts_at_midnight(rostered, prepare):
    in_file = rostered(["10:00,5", "22:00,1"], period="1d")
    assert changes(in_file) == {0: 1, 50: 5, 770: 1}
    table = {"counts": [1, 5, 1], "starts": [0, "10h", "22h"], "period": "1d"}
    assert changes(prepare(LOG, {"server": {"count": table}})).items() >= changes(in_file).items()


def test_a_week_starts_on_monday(prepare):
    table = {"counts": [1, 5, 2], "starts": [0, "1d", "34h"], "period": "7d"}
    assert list(changes(prepare(LOG, {"server": {"count": table}})).items())[:2] == [
        (0, 5),
        (50, 2),
    ]


def test_an_earlier_weeks_roster_repeats(rostered):
    setup = rostered(["2025-02-18 09:00,4", "2025-02-18 10:00,0"], period="7d")
    assert changes(setup) == {0: 4, 50: 0, 7 * 1440 - 10: 4}


@pytest.mark.parametrize(
    ("rows", "line", "cause"),
    [
        (ROWS[:3] + ROWS[4:], 4, "a gap follows it"),
        ([*ROWS[:2], "2025-03-04 10:00,-1"], 4, "negative"),
        ([*ROWS[:2], "2025-03-04 10:00,2.5"], 4, "whole number"),
        ([*ROWS[:2], "2025-03-04 10:00,"], 4, "is empty"),
        ([*ROWS[:2], "2025-03-04 10:00,many"], 4, "many"),
        ([*ROWS[:2], ROWS[1]], 4, "another row has too"),
        ([row.replace("03-04", "03-05") for row in ROWS], 2, "do not overlap"),
        ([row.replace("03-04", "03-03") for row in ROWS], 8, "do not overlap"),
        (["09:00,1", "10:00,2"], 2, "cannot be lined up"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(rostered, rows, line, cause):
    with pytest.raises(InputError, match=rf"server.count: .*roster.csv.* line {line}\b.*{cause}"):
        rostered(rows)


def test_a_roster_that_covers_only_a_part_of_the_log_is_noted(rostered):
    assert "nobody is on duty until" in " ".join(rostered(ROWS[2:]).notes)
    assert "its last count, 3, holds" in " ".join(rostered(ROWS[:3]).notes)
    assert not rostered(ROWS[:4]).notes


def test_each_of_several_pools_may_have_a_file(prepare, tmp_path):
    (path := tmp_path / "roster.csv").write_text("\n".join(["start,count", *ROWS]))
    pools = [{"count": {"file": path}}, {"count": 99_993}]
    assert prepare(LOG, {"servers": pools}).system.servers == 100_000
    with pytest.raises(InputError, match="over 100,000 in all"):
        prepare(LOG, {"servers": [*pools, {}]})


def test_with_no_period_it_needs_a_log_or_a_horizon():
    keys = {"time": "continuous", "queues": [{"arrivals": 1}]}
    keys["server"] = {"count": {"counts": [2, 3], "starts": [0, 5]}}
    with pytest.raises(InputError, match=r"needs a log or a simulate\.horizon"):
        prepare_queues(queuesim.Scenario(**keys))
    assert prepare_queues(queuesim.Scenario(**keys, simulate={"horizon": 9})).horizon == 9
