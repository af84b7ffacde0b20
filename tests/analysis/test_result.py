import html
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from cases import TOML

import queuesim
from queuesim.storage.tables import to_csv

STORED = Path(__file__).parents[1] / "stored"
NASTY = "<script>$x^$ [bold] =1+1 ../a"


FOLDERS = sorted(STORED.glob("format*/*/"))
FIRST = {"run", "run_gated", "solve", "sweep"}  # as 975c057 stored them


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_stored_results_open_whole(folder):
    result, about = queuesim.load_results(folder), json.loads((folder / "result.json").read_text())
    assert (result.kind, result.document) == (folder.name.partition("_")[0], about["document"])
    written = {f"{name}.csv": to_csv(table) for name, table in result.tables.items()}
    assert written == {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    assert html.escape(result.finding, quote=False)[:30] in result._repr_html_()
    if folder.name == "run_gym":  # which has an environment in place of a scenario
        assert queuesim.load_policy(folder, [lambda _: 7] * 2)([1, 2]) == 7
        return
    scenario = queuesim.Scenario(**result.provenance["scenario"])
    assert scenario.name == result.name
    for file in set(folder.glob("*.json")) - {folder / "result.json"}:
        if scenario.mdp:
            assert queuesim.load_policy(file)(0) in (0, 1)
            continue
        if folder.name in FIRST:
            assert queuesim.load_policy(file)([1, 2]) in (0, 1)
        alone = {"schedulers": [{"kind": "policy", "file": str(file)}], "mixtures": {}}
        short = {"learn": None, "simulate": {"horizon": 50, "replications": 2}}
        assert queuesim.run(scenario.replace(alone | short), engine="simpy").counts.served.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    [pytest.param(each, marks=[pytest.mark.slow] * (each.name not in FIRST)) for each in FOLDERS],
    ids=lambda path: path.name,
)
def test_stored_results_are_reported_again(folder, command):
    result = queuesim.load_results(folder)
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


@pytest.mark.slow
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
