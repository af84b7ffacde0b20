import json

import pytest

from queuesim.storage import journal
from queuesim.storage.journal import Journal

ROWS = {0: {"backlog": 1.25}, 1: {"backlog": 2.5}, 2: {"backlog": None}}


@pytest.fixture
def path(tmp_path):
    record = Journal(tmp_path / ".points")
    for number, row in ROWS.items():
        record.add(number, row)
    return record.path


def test_a_line_that_was_cut_off_spares_the_next(path):
    path.write_bytes(path.read_bytes()[:-5])
    Journal(path).add(3, {})
    assert Journal(path).done == {0: ROWS[0], 1: ROWS[1], 3: {}}


@pytest.mark.parametrize(("old", "new"), [("2.5", "2.6"), ("[1,", "[7,"), ("2.5}", '2.5, "a": 1}')])
def test_a_line_that_is_other_valid_json_is_not_believed(path, old, new):
    path.write_text(path.read_text().replace(old, new))
    with pytest.warns(UserWarning, match="damaged .*: 1"):
        assert Journal(path).done == {0: ROWS[0], 2: ROWS[2]}


@pytest.mark.parametrize("line", [3, None, [], [[], {}], {"a": 1, "b": 2}, "ab"])
@pytest.mark.filterwarnings("ignore:redoing")
def test_a_line_of_any_other_shape_is_passed_over(path, line):
    path.write_text(f"{json.dumps(line)}{path.read_text()}")
    assert Journal(path).done == ROWS


def test_lines_count_only_for_their_own_experiment_and_code(path, monkeypatch):
    other = path.with_name(".other")
    other.write_bytes(path.read_bytes())
    with pytest.warns(UserWarning, match=": 3"):
        assert not Journal(other).done
    monkeypatch.setattr(journal, "code_version", lambda: "9.9")
    with pytest.warns(UserWarning, match="another version"):
        assert not Journal(path).done
