import json
import shutil
from pathlib import Path

import pytest
from cases import scenario

import queuesim

RELEASED = Path(__file__).parents[1] / "stored" / "format1"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    queuesim.run(scenario((0.3,), horizon=50, learn={"budget": 100}), out=folder)
    return folder


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "copy")


@pytest.mark.parametrize("name", ["summary.csv", "policy.json"])
def test_a_file_of_another_run_is_detected(folder, name):
    shutil.copy(RELEASED / "run" / name, folder)
    with pytest.raises(queuesim.InputError, match=f"{name}: .*from another run"):
        queuesim.load_results(folder)


def test_a_table_that_lost_a_whole_row_is_detected(folder):
    lines = (folder / "summary.csv").read_text().splitlines(keepends=True)
    (folder / "summary.csv").write_text("".join(lines[:-1]))
    with pytest.raises(queuesim.InputError, match=r"summary\.csv: .*cut short"):
        queuesim.load_results(folder)


def test_a_cut_table_is_detected_without_checksums(tmp_path):
    table = shutil.copytree(RELEASED / "run", tmp_path / "copy") / "summary.csv"
    table.write_bytes(table.read_bytes()[:-3])
    with pytest.raises(queuesim.InputError, match=r"summary\.csv: .*cut short"):
        queuesim.load_results(table.parent)


def test_windows_line_endings_are_no_damage(folder, stored):
    for path in [*folder.glob("*.csv"), *folder.glob("*.json")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert queuesim.load_results(folder).summary.equals(queuesim.load_results(stored).summary)


@pytest.mark.parametrize("kind", ["run", "solve", "sweep"])
@pytest.mark.parametrize(
    "key", ["id", "policies", "scenario.name", "document.policies", "document.notes"]
)
@pytest.mark.parametrize("value", [..., 3])
def test_a_missing_or_wrong_key_is_named(tmp_path, kind, key, value):
    manifest = holder = json.loads((RELEASED / kind / "result.json").read_text())
    *steps, last = key.split(".")
    for step in steps:
        holder = holder[step]
    holder[last] = value
    if value is ...:
        del holder[last]
    (tmp_path / "result.json").write_text(json.dumps(manifest))
    cause = "is missing" if value is ... else "must be"
    with pytest.raises(queuesim.InputError, match=rf"result\.json: .*{last}: {cause}"):
        queuesim.load_results(tmp_path)
