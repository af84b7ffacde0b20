import copy
import re
import subprocess
import sys
from xml.etree import ElementTree

import drawn
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import queuesim
from queuesim.analysis.figures.canvas import render
from queuesim.analysis.figures.charts import CHARTS
from queuesim.analysis.figures.style import COLOURS, OWN_COLOURS
from queuesim.analysis.measurement import policy_tables

# What each figure is drawn from.
EXAMPLES = {
    "service": ["tails", "comparison", "timeline"],
    "study": ["targets", "metrics", "comparison"],
    "network": ["network"],
    "fleet": ["balance", "timeline"],
    "calls": ["observed"],
    "plan": ["roster", "intervals"],
    "optimal": ["switching"],
    "gate": ["switching", "map", "gate", "curves"],
    "spge": ["weights", "value"],
    "mdp": ["regret", "actions"],
    "format1/run_gated": ["map", "gate"],
    "format1/solve": ["comparison", "map"],
    "format1/sweep": [c.name for c in CHARTS if "sweep" in c.kinds],
}
UNITLESS = {"policy", "state", "action", "rounds of learning", "slots simulated", "servers"}
UNITLESS |= {"agents", "replica, by number"}


def plot(name, example, **options):
    ax = Figure().subplots()
    result = drawn.result(example) if isinstance(example, str) else example
    assert getattr(queuesim.plot, name)(result, ax, **options) is ax
    return ax


def key_of(legend):
    return dict(zip((t.get_text() for t in legend.get_texts()), legend.legend_handles, strict=True))


def test_every_figure_has_a_function_and_an_example():
    names = {chart.name for chart in CHARTS}
    assert names == set(queuesim.plot.__all__) == {n for each in EXAMPLES.values() for n in each}


@pytest.mark.slow
@pytest.mark.parametrize(("example", "name"), [(e, n) for e, ns in EXAMPLES.items() for n in ns])
def test_a_function_draws_on_the_given_axes_and_labels_them(example, name):
    ax = plot(name, example)
    assert ax.has_data()
    for label in (ax.get_xlabel(), ax.get_ylabel()) if name != "network" else ():
        assert (
            "(" in label
            or "jobs in the system" in label
            or label.removesuffix(", log scale") in UNITLESS
        )


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_whole_figures_label_every_axis_and_keep_each_policys_colour(example):
    result = drawn.result(example)
    figures, colours = result.figures(), {}
    assert set(EXAMPLES[example]) <= set(figures)
    for name, figure in figures.items():
        assert render(figure, "svg")
        for ax in (ax for ax in figure.axes if ax.axison and ax.get_label() != "<colorbar>"):
            assert all([ax.get_xlabel(), ax.get_ylabel()]), name
            rows = [tick.get_text() for tick in ax.get_yticklabels()]
            for line in ax.lines if ax.get_ylabel() == "policy" and name != "targets" else ():
                if len(line.get_ydata()) == 3:
                    colours.setdefault(rows[line.get_ydata()[0]], set()).add(line.get_color())
        for label, handle in key_of(figure.legends[0]).items() if figure.legends else ():
            if hasattr(handle, "get_color") and handle.get_color() in [
                *COLOURS,
                *OWN_COLOURS.values(),
            ]:
                colours.setdefault(label, set()).add(handle.get_color())
    assert colours
    assert all(len(each) == 1 for each in colours.values())


def test_a_policy_keeps_its_colour_alone_and_in_a_study():
    def colour(name, example, **options):
        return to_rgb(
            key_of(plot(name, example, **options).get_legend())["oldest_first"].get_color()
        )

    together = colour("timeline", "service")
    assert together == colour("timeline", "service", policy="oldest_first")
    assert together == colour("metrics", "study")
    assert together != to_rgb(
        key_of(plot("metrics", "study").get_legend())["serve_batch"].get_color()
    )


@pytest.mark.parametrize(("name", "example"), [("tails", "service"), ("metrics", "study")])
def test_users_text_stays_text_on_their_own_axes(name, example, tmp_path):
    ax = plot(name, example, queue=drawn.QUEUE)
    ax.set_xlabel(r"$\lambda$")  # which is still theirs to use
    ax.figure.draw_without_rendering()  # "$a^$" is no valid formula
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules["matplotlib"].rcParams, "svg.fonttype", "none")
        ax.figure.savefig(tmp_path / "f.svg")
    texts = set(ElementTree.parse(tmp_path / "f.svg").getroot().itertext())
    assert drawn.POLICY in texts
    assert any(text.startswith(f"queue {drawn.QUEUE}") for text in texts)
    assert r"$\lambda$" not in texts


def test_tails_mark_the_target_and_the_values_in_the_axis_unit():
    result = drawn.result("service")
    ax = plot("tails", result, queue=drawn.QUEUE, policy="oldest_first")
    factor = {"wait (s)": 1, "wait (ms)": 1000}[ax.get_xlabel().removesuffix(", log scale")]
    (target,) = (line for line in ax.lines if line.get_linestyle() == "--")
    assert target.get_xdata()[0] == pytest.approx(0.4 * factor)
    queue = result.document["policies"]["oldest_first"]["queues"][0]
    drawn_at = [line.get_xdata()[1] for line in ax.lines if len(line.get_xdata()) == 3]
    means = [queue[metric]["mean"] for metric in ("wait", "wait_p90", "wait_p95", "wait_p99")]
    assert drawn_at == pytest.approx([factor * mean for mean in means])


@pytest.mark.parametrize("status", ["saturated", "unstable"])
def test_one_bad_policy_does_not_flatten_the_differences(status):
    result = copy.deepcopy(drawn.result("format1/run_gated"))
    policies = result.document["policies"]
    others = [name for name in policies if name != result.document["best"]]
    for name, mean in zip(others, [0.01, 0.03, 1e5], strict=True):
        policies[name]["difference"] = {"mean": mean, "low": 0.9 * mean, "high": 1.1 * mean}
        policies[name]["status"] = status if mean > 1 else "stable"
    ax = plot("comparison", result, metric="difference")
    places = (ax.transScale + ax.transLimits).transform([(0, 0), (0.01, 0), (0.03, 0)])[:, 0]
    assert np.diff(places).min() > 0.03  # of the axis; on a linear one, 1e-7


def test_a_study_draws_the_points_that_are_asked_for():
    result = drawn.result("study")
    ax = plot("metrics", result, metric="utilisation", policy="oldest_first", at={"traffic": 1.5})
    rows = result.study.query("traffic == 1.5 and policy == 'oldest_first' and queue.isna()")
    rows = rows[rows["metric"] == "utilisation"]
    assert list(ax.lines[0].get_xdata()) == [2, 4, 6]
    assert ax.lines[0].get_ydata() == pytest.approx(100 * rows["mean"].to_numpy())


def test_the_map_of_targets_marks_the_points_that_meet_them():
    result = drawn.result("study")
    ax = plot("targets", result, policy="oldest_first")
    across, down = ([float(t.get_text()) for t in a.get_ticklabels()] for a in (ax.xaxis, ax.yaxis))
    marked = {(down[int(y)], across[int(x)]) for x, y in ax.lines[0].get_xydata()}
    points = result.document["points"]
    met = [p["values"] for p in points if p["policies"]["oldest_first"]["targets"] == "met"]
    assert marked == {tuple(values.values()) for values in met}
    assert 0 < len(marked) < len(points)


@pytest.mark.parametrize(
    ("zone", "ticks"),
    [(None, ["01:00", "02:00", "03:00"]), ("Europe/Berlin", ["01:00", "03:00", "04:00"])],
)
def test_a_dated_timeline_tells_the_clock_time_across_a_change_of_the_clocks(zone, ticks):
    result = copy.deepcopy(drawn.result("format1/run_replay"))
    result.document |= {"origin": "2024-03-31T00:30:00", "timezone": zone, "unit": 10.0}
    ax = plot("timeline", result)
    assert "Sun 31 Mar 2024, 00:30" in ax.get_xlabel()
    hours = (ax.get_xticks() - ax.get_xlim()[0]) * 24
    labels = dict(zip(hours.round(3), (t.get_text() for t in ax.get_xticklabels()), strict=True))
    assert [labels[hour] for hour in (0.5, 1.5, 2.5)] == ticks
    assert np.ptp(ax.lines[0].get_xdata()) * 86_400 == pytest.approx(12_000, rel=0.02)


def test_a_report_of_one_policy_has_no_chart_of_one_dot():
    result = drawn.result("format1/run_replay")
    assert set(result.figures()) == {"tails", "timeline", "network"}
    assert plot("comparison", result).has_data()


def test_a_heat_map_crosses_out_a_backlog_that_tells_only_the_horizon():
    result = copy.deepcopy(drawn.result("format1/sweep"))
    result.sweep["loss"] = 0.0
    ax = plot("backlog", result, policy="serve_q1")
    unstable = result.sweep.query("policy == 'serve_q1' and verdict == 'unstable'")
    assert ax.lines[0].get_xydata().tolist() == unstable[["rate_q1", "rate_q2"]].to_numpy().tolist()
    assert np.ma.count_masked(ax.collections[0].get_array()) == len(unstable) > 0


def test_served_jobs_are_not_drawn_as_if_they_met_a_target_that_lost_jobs_miss():
    """M/M/2/3 at a load of 1 loses 2 jobs in 7, and M/M/3/3 loses 4 in 19."""
    case = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 2, "buffer": 3}],
        server={"count": 2},
        schedulers=["oldest_first"],
        targets={"wait_p80": 50},
        simulate={"horizon": 2000},
    )
    texts = [text.get_text() for text in plot("tails", queuesim.run(case, jobs=1)).texts]
    assert re.fullmatch(r"7[12]% within 50 time units, 28\.\d% lost", texts[0])
    ax = plot("metrics", queuesim.study(case, vary={"server.count": [2, 3]}, jobs=1))
    assert ax.get_ylabel() == "jobs within 50 time units (%)"
    assert ax.lines[0].get_ydata() == pytest.approx([100 * 5 / 7, 100 * 15 / 19], abs=0.7)
    assert ax.lines[1].get_ydata()[0] == 80


def test_a_map_of_one_colour_is_left_out():
    result = copy.deepcopy(drawn.result("format1/run_gated"))
    result.map["probability"] = 1.0 * (result.map["choice"] == "serve_q1")
    with pytest.raises(queuesim.InputError, match=r"nothing for plot\.map; it has tails"):
        plot("map", result)


@pytest.mark.parametrize(
    ("name", "example", "options", "message"),
    [
        ("tails", "service", {"queue": "bach"}, "did you mean batch"),
        ("timeline", "service", {"policy": "oldest"}, "did you mean oldest_first"),
        ("metrics", "study", {"metric": "wiat"}, "did you mean wait"),
        ("metrics", "study", {"at": {"traffic": 7}}, "no point with 7× the traffic"),
        ("regions", "service", {}, "draws the result of sweep, and this is of run"),
        ("comparison", "service", {"at": {"traffic": 1}}, "takes no at"),
        ("tails", "service", {"queue": 1}, "queue must be"),
    ],
)
def test_a_wrong_option_is_named(name, example, options, message):
    with pytest.raises(queuesim.InputError, match=message):
        plot(name, example, **options)


@pytest.mark.slow
def test_matplotlib_loads_only_for_drawing():
    code = "import queuesim, sys; assert 'matplotlib' not in sys.modules; queuesim.plot.tails"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_switching_curve_parts_the_states_where_the_choice_differs():
    """Of three queues, the second has its own server, and sways the choice between the others."""
    result = copy.deepcopy(drawn.result("format1/run_gated"))
    result.provenance["scenario"]["queues"] = [{"name": name} for name in "abc"]
    states = np.indices((4, 6, 3)).reshape(3, -1).T
    a, b, c = states.T

    def rows(name, threshold):
        first = (a > 0) & ((b < threshold) | (c == 0))
        serving = np.column_stack([first, b > 0, ~first & (c > 0)])
        return policy_tables.visits(name, "abc", states, serving, np.ones(len(states)))

    result.tables["visits"] = pd.concat([rows("learned", 4), rows("optimal", 2)])
    ax = plot("switching", result, policy="learned")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("backlog of a (jobs)", "backlog of b (jobs)")
    heights = [set(np.concatenate(curve.get_segments())[:, 1]) for curve in ax.collections]
    assert heights == [{3.5}, {1.5}]
