import html
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from cases import TOML

import queuesim

STORED = Path(__file__).parents[1] / "stored"
NASTY = "<script>$x^$ [bold] =1+1 ../a"


@pytest.mark.parametrize("folder", sorted(STORED.glob("format*/*/")), ids=lambda path: path.name)
def test_released_results_open_whole(folder, command):
    result = queuesim.load_results(folder)
    assert result.kind == folder.name.partition("_")[0]
    assert set(result.tables) == {path.stem for path in folder.glob("*.csv")}
    assert queuesim.Scenario(**result.provenance["scenario"]).name == result.name
    for policy in set(folder.glob("*.json")) - {folder / "result.json"}:
        assert queuesim.load_policy(policy)([1, 2]) in (0, 1)
    shutil.copytree(folder, "copy")
    assert command("report", "copy").status == 0
    assert html.escape(result.finding, quote=False)[:30] in Path("copy/report.html").read_text()
    for table in folder.glob("*.csv"):
        assert Path("copy", table.name).read_bytes() == table.read_bytes()


def test_what_is_stored_loads_back_equal(tmp_path):
    result = queuesim.run(queuesim.load("capped_queues", {"learn.budget": 1e3}), out=tmp_path)
    loaded = queuesim.load_results(tmp_path)
    assert (loaded.document, loaded.provenance) == (result.document, result.provenance)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_exact=True)
    assert "numba" in loaded.provenance["versions"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("result.json", '"format": 1', '"format": 2', "needs a newer queuesim"),
        ("result.json", '"summary.csv"', '"../summary.csv"', "outside its folder"),
        ("result.json", '"document"', '"other"', "damaged"),
        ("result.json", '"span": ', '"spam": ', "is missing"),
        ("summary.csv", "cost", "price", "damaged"),
    ],
)
def test_damage_is_named(command, file, old, new, message):
    shutil.copytree(STORED / "format1/solve", "o")
    Path("o", file).write_text(Path("o", file).read_text().replace(old, new))
    outcome = command("report", "o")
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize("kind", ["run", "solve", "sweep"])
def test_users_text_stays_text(command, kind, tmp_path):
    policy, queue = "=_$y_$ [/red]", "@<b>$"
    text = TOML.replace('"serve_q1"', f'{{ kind = "exhaustive", name = "{policy}" }}')
    text = text.replace("arrivals = 0.3", f'name = "{queue}"\narrivals = 0.3')
    more = "[learn]\nbudget = 1e3\n[sweep]\nrates = [0.1, 0.3]\nlongest = 1024"
    Path("s.toml").write_text(f'name = "{NASTY}"\n{text}{more}')
    outcome = command(kind, "s.toml", *["--jobs", 1] * (kind == "sweep"))
    assert NASTY in outcome.out
    assert policy in outcome.out
    (folder,) = Path("results").iterdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["results", "s.toml"]
    page = (folder / "report.html").read_text()
    assert f"<h1>{html.escape(NASTY)}</h1>" in page
    assert not re.search(r"<script|<b>|(src|href)=\"(?!data:)", page)
    drawn = [list(ElementTree.parse(svg).getroot().itertext()) for svg in folder.glob("*.svg")]
    assert all(NASTY in texts for texts in drawn)
    assert any(policy in texts for texts in drawn)
    for table in folder.glob("*.csv"):
        assert not re.search(r'(?m)(^|,)"?[=@]', table.read_text())
