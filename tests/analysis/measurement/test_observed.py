"""A log that the simulator wrote, exported as a call centre would, and replayed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import queuesim
from queuesim.setup import prepare_queues

KEYS = {"time": "continuous", "schedulers": ["oldest_first"], "server": {"count": 4}}


def centre(horizon, **keys):
    queue = {"arrivals": 1 / 50, "service": {"kind": "lognormal", "mean": 180, "scv": 1}}
    queue["patience"] = {"kind": "exponential", "mean": 90}
    return queuesim.Scenario(queues=[queue], simulate={"horizon": horizon}, **KEYS | keys)


@cache
def export(calls):
    """In whole seconds, with bare clock times after the first column."""
    jobs = queuesim.event_log(centre(50 * calls + 20_000))[:calls]

    def stamps(column):
        return (pd.Timestamp("2024-01-29") + pd.to_timedelta(jobs[column], "s")).dt.floor("s")

    clocks = {name: stamps(name).dt.strftime("%H:%M:%S") for name in ("start", "departure")}
    return pd.DataFrame({"queued": stamps("arrival")} | clocks)


def replay(calls, **keys):
    trace = {"kind": "trace", "time": "queued", "start": "start", "end": "departure"}
    return queuesim.Scenario(queues=[{"arrivals": trace | {"data": export(calls)}}], **KEYS | keys)


def test_a_replay_has_the_same_waits_and_the_same_calls_abandon():
    (log,) = prepare_queues(replay(3000)).system.sources
    jobs = queuesim.event_log(replay(3000, simulate={"horizon": 1e6}))
    assert 0.1 < log.abandoned.mean() < 0.3
    assert (jobs["outcome"] == "abandoned").tolist() == log.abandoned.tolist()
    waits = jobs["start"].fillna(jobs["departure"]) - jobs["arrival"]
    np.testing.assert_allclose(waits, log.waits, atol=1e-5)


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_a_run_puts_observed_beside_simulated(engine):
    result = queuesim.run(replay(3000, simulate={"replications": 2}), engine=engine)
    observed, policy = result.document["observed"], result.document["policies"]["oldest_first"]
    assert observed["abandonment"] == export(3000)["start"].isna().mean()
    for metric, error in ("wait", 1e-9), ("abandonment", 1e-9), ("wait_p95", 0.004):
        assert policy[metric]["mean"] == pytest.approx(observed[metric], rel=error)
    np.testing.assert_allclose(result.observed["simulated"], result.observed["observed"], 0.004)
    by_source = result.observed_timeline.pivot(index="time", columns="source", values="wait")
    np.testing.assert_allclose(by_source["simulated"], by_source["observed"], atol=1e-6)
    assert "The model reproduces the log" in result.finding


@pytest.mark.slow
def test_a_wrong_model_is_said_to_be_far_and_the_result_is_stored(tmp_path):
    result = queuesim.run(replay(3000, server={"count": 7}))
    assert "The model is far from the log" in result.finding
    result.save(tmp_path)
    stored = queuesim.load_results(tmp_path)
    pd.testing.assert_frame_equal(stored.observed, result.observed)
    assert "The log, and the model under oldest_first" in (tmp_path / "report.html").read_text()
    ax = queuesim.plot.observed(stored, Figure().subplots(), metric="abandonment")
    assert len(ax.lines) == 2


@pytest.mark.slow
def test_patience_is_estimated_and_predicts_a_smaller_pool():
    (log,) = prepare_queues(replay(20_000)).system.sources
    # About 2,500 calls abandon before the median, which gives it a standard error of 2%.
    assert np.median(log.job_patiences()) == pytest.approx(90 * np.log(2), rel=0.05)
    truth, found = (
        queuesim.run(each).document["policies"]["oldest_first"]
        for each in (centre(1e6, server={"count": 2}), replay(20_000, server={"count": 2}))
    )
    for metric in "abandonment", "wait":
        assert found[metric]["mean"] == pytest.approx(truth[metric]["mean"], rel=0.06)


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize("lines", ["a", "abc"])
def test_a_busy_log_with_many_ties_is_reproduced_in_every_queue(lines, engine):
    """Calls share stamps within and across queues, and some come and go within one second."""
    queue = {"arrivals": 1 / len(lines), "service": {"kind": "exponential", "mean": 30}}
    queue["patience"] = {"kind": "exponential", "mean": 8}
    keys = KEYS | {"server": {"count": 25}}
    queues = [queue | {"name": line} for line in lines]
    jobs = queuesim.event_log(queuesim.Scenario(queues=queues, simulate={"horizon": 2000}, **keys))
    jobs = jobs[jobs["arrival"] < 1500]
    log = (jobs[["arrival", "start", "departure"]] // 1 + 1.7e9).assign(line=jobs["queue"])
    trace = {"kind": "trace", "data": log, "time": "arrival", "start": "start", "end": "departure"}
    queues = [{"name": line, "arrivals": trace | {"where": {"line": line}}} for line in lines]
    case = queuesim.Scenario(queues=queues, simulate={"replications": 2}, **keys)
    table = queuesim.run(case, engine=engine).observed.query("metric != 'wait_p95'")
    assert (table["observed"] > 0.1).all()
    np.testing.assert_allclose(table["simulated"], table["observed"], 1e-6)


def test_the_bundled_week_is_reproduced():
    table = queuesim.run(queuesim.load("calls")).observed.query("metric != 'wait_p95'")
    np.testing.assert_allclose(table["simulated"], table["observed"], 1e-6)


def test_a_resampled_log_is_not_compared_over_time():
    result = queuesim.run(replay(3000, simulate={"block": "4h", "replications": 2}))
    assert ("observed" in result.tables, "observed_timeline" in result.tables) == (True, False)


def test_a_replay_under_the_true_roster_is_the_log():
    roster = {"count": {"counts": [5, 2, 4], "starts": [0, 3600, 9000], "period": 14_400}}
    jobs = queuesim.event_log(centre(80_000, server=roster))[:1000]
    log = jobs[["arrival", "start", "departure"]] - jobs["arrival"][0]
    roster["count"]["starts"] = [0, *(np.array([3600, 9000, 14_400]) - jobs["arrival"][0])]
    roster["count"]["counts"].append(5)
    trace = {"kind": "trace", "data": log, "time": "arrival", "start": "start", "end": "departure"}
    case = queuesim.Scenario(queues=[{"arrivals": trace}], **KEYS | {"server": roster})
    table = queuesim.run(case).observed.query("metric != 'wait_p95'")
    np.testing.assert_allclose(table["simulated"], table["observed"], 1e-6)
