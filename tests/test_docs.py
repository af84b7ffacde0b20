"""The manual's examples run, its links lead somewhere, and its tables match the code."""

import inspect
import re
import shlex
import sys
import typing
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import queuesim
from queuesim import limits
from queuesim.analysis.figures import charts
from queuesim.config import plugins
from queuesim.config.tables import sections
from queuesim.config.tables.rules import DispatcherEntry, ScalerEntry, SchedulerEntry, kinds
from queuesim.config.tables.study import Study
from queuesim.model.durations import Duration
from queuesim.model.pools import Pool
from queuesim.model.queues import Arrivals, Queue
from queuesim.model.tabular import Mdp
from queuesim.policies.hooks import DISPATCHER, SCALER, SCHEDULER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Long commands are run as written, but smaller.
SMALLER = {
    "run": "--set simulate.horizon=500 --set learn.budget=2e4 --set learn.trials=1",
    "sweep": "--jobs 1 --set sweep.longest=1024 --set sweep.tolerance=0.25 --set learn.budget=200"
    " --set simulate.horizon=100",
    "study": "--jobs 1 --set simulate.horizon=100",
    "plan": "--jobs 1 --set every=2h",
    "figure3": "--jobs 1 --set learn.rounds=5",
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, command, monkeypatch):
    if page.name != "figures.md":  # the others need no more than one figure
        monkeypatch.setattr(charts, "CHARTS", [c for c in charts.CHARTS if c.name == "comparison"])
    text, scope = page.read_text().replace("\\\n", ""), {}
    for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", text):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, scope)
        for line in re.findall(r"(?m)^queuesim (.*)", code) if language == "sh" else ():
            words = shlex.split(line, comments=True)
            smaller = SMALLER.get(words[0], "")
            if page.name == "fleets.md" or "shifting_load" in words:  # these have no budget
                smaller = smaller.partition("--set learn")[0]
            outcome = command(*words, *smaller.split())
            assert outcome.status == 0, outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def rows(page, heading):
    """The quoted words in each cell of a section's table."""
    section = (ROOT / "docs" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = re.findall(r"(?m)^\|.*", section)[2:]
    return [[re.findall(r"`([\w<>]+)`", cell) for cell in line.split("|")[1:]] for line in lines]


@pytest.mark.parametrize(
    ("heading", "tables"),
    [
        ("Top level", [queuesim.Scenario]),
        ("`[[queues]]`", [Queue]),
        ("`[server]` and `[[servers]]`", [Pool]),
        ("A rule's table", [SchedulerEntry, DispatcherEntry, ScalerEntry]),
        ("`[simulate]`", [sections.Simulate]),
        ("`[learn]`", [sections.Learn]),
        ("Learners", list(map(plugins.find_learner, plugins.BUILT_IN_LEARNERS))),
        ("`[sweep]`", [sections.Sweep]),
        ("`[study]`", [Study]),
        ("`[plan]`", [sections.Plan]),
        ("`[mdp]`", [Mdp]),
    ],
)
def test_every_key_is_in_the_reference(heading, tables):
    keys = {key for table in tables for key, f in table.model_fields.items() if not f.exclude}
    assert {key for row in rows("scenarios.md", heading) for key in row[0]} == keys


@pytest.mark.parametrize(("heading", "union"), [("Arrivals", Arrivals), ("Durations", Duration)])
def test_every_kind_is_in_the_reference(heading, union):
    fields = [kind.model_fields for kind in typing.get_args(typing.get_args(union)[0])]
    documented = {row[0][0]: {"kind", *row[1]} for row in rows("scenarios.md", heading)}
    assert documented == {each["kind"].default: set(each) for each in fields}


def test_every_figure_is_listed_with_its_options():
    listed = {row[0][0]: set(row[3]) for row in rows("figures.md", "The figures")}
    functions = {name: getattr(queuesim.plot, name) for name in queuesim.plot.__all__}
    options = {name: set(inspect.signature(f).parameters) for name, f in functions.items()}
    assert listed == {name: keys - {"result", "ax"} for name, keys in options.items()}


@pytest.mark.parametrize(("heading", "hook"), [("Dispatchers", DISPATCHER), ("Scalers", SCALER)])
def test_every_rule_of_a_fleet_is_listed(heading, hook):
    page = (ROOT / "docs/fleets.md").read_text()
    section = page.split(f"## {heading}\n")[1].split("\n#")[0]
    assert set(re.findall(r"(?m)^\| `(\w+)`", section)) == set(kinds(hook))


def test_every_scheduler_and_limit_is_listed():
    assert {row[0][0] for row in rows("schedulers.md", "Built-in schedulers")} == {
        "serve_<queue>",
        *kinds(SCHEDULER),
    }
    stated = re.findall(r"\| ([\d,]+) \| `(\w+)`", (ROOT / "docs/limits.md").read_text())
    in_code = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert {name: int(value.replace(",", "")) for value, name in stated} == in_code


@pytest.mark.slow
def test_notebooks(tmp_path, monkeypatch):
    """They share a kernel, which is slow to start. Each one's metadata makes its work smaller."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    cells = []
    for path in sorted(ROOT.glob("analysis/notebooks/*.ipynb")):
        notebook = nbformat.read(path, 4)
        first, *rest = (cell for cell in notebook.cells if cell.cell_type == "code")
        first.source = f"%reset -f\n{first.source}\n{notebook.metadata['smaller']}"
        cells += [first, *rest]

    def pictures():
        return [any("image/png" in out.get("data", {}) for out in cell.outputs) for cell in cells]

    shown, joined = pictures(), nbformat.v4.new_notebook()
    joined.cells = cells
    NotebookClient(joined, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures() == shown
    assert any(shown)
