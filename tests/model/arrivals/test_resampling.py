"""The jobs that a recording gives: replayed, resampled, spread and scaled."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scipy import stats

from queuesim.model.arrivals.recording import Recording
from queuesim.model.streams import children, root
from queuesim.setup.logs import reach_of


def jobs(source, *stops, replications=1, queue=0):
    """Each replication's times and sizes."""
    feed = source.times(children(root(3), np.arange(replications)), queue)
    pieces = [feed(stop) for stop in stops]
    return [
        [
            np.concatenate(
                [p[part][p.starts[replication] : p.starts[replication + 1] - 1] for p in pieces]
            )
            for part in (0, 2)
        ]
        for replication in range(replications)
    ]


def recording(stamps, length, batches=1, **keys):
    stamps = np.asarray(stamps, float)
    return Recording(stamps, np.full(len(stamps), batches), length, slotted=False, **keys)


def poisson(rate, length):
    random = np.random.default_rng(0)
    return np.sort(random.uniform(0, length, random.poisson(rate * length)))


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(
    block=st.sampled_from([None, 7.5, 50]),
    scale=st.sampled_from([0.4, 1, 2.5]),
    interval=st.sampled_from([0, 10]),
    reach=st.sampled_from([0, 3]),
    pauses=st.lists(st.integers(0, 1200).map(lambda n: n / 10), max_size=6),
)
def test_where_a_feed_is_paused_changes_nothing(block, scale, interval, reach, pauses):
    keys = {"block": block, "scale": scale, "interval": interval, "reach": reach}
    source = recording([0, 10, 30, 40], 50, 70, sizes=np.arange(4.0), **keys)
    at_once = jobs(source, 120, replications=2)
    for whole, paused in zip(
        at_once, jobs(source, *sorted(pauses), 120, replications=2), strict=True
    ):
        assert np.array_equal(whole, paused)
        assert (np.diff(whole[0]) >= 0).all()


def test_a_row_keeps_its_size():
    """Each size is the gap to the next row, which a block or a copy leaves as it is."""
    stamps = poisson(1, 1000)
    source = recording(stamps, 1000, sizes=np.diff(stamps, append=1000), block=100)
    for each, part in ((source, stamps), (source.part(700, 1000), stamps[stamps >= 700])):
        ((times, sizes),) = jobs(each, 1000)
        assert np.isin(sizes, source.sizes[-len(part) :]).all()
        assert (~np.isclose(np.diff(times), sizes[:-1])).sum() <= 20  # joins and wraps
    ((_, sizes),) = jobs(replace(source, replay=True).scaled(3), 1000)
    assert np.array_equal(np.sort(sizes), np.sort(source.sizes.repeat(3)))


@pytest.mark.parametrize("count", [20, 5000])
def test_an_interval_holds_its_count_spread_uniformly(count):
    replications = jobs(recording([0, 20], 30, count, interval=10), 30, replications=40)
    for times, _ in replications:
        assert np.histogram(times, [0, 10, 20, 30])[0].tolist() == [count, 0, count]
    assert (
        stats.kstest(np.concatenate([t[:count] for t, _ in replications]) / 10, "uniform").pvalue
        > 1e-3
    )
    halves = [(times < 5).sum() for times, _ in replications]
    assert 0.4 < np.var(halves) / (count / 4) < 1.9  # binomial; the standard error is 0.22


def test_an_interval_in_slots_and_across_the_held_out_cut():
    source = replace(recording([0, 10], 20, 1000, interval=10), slotted=True)
    out = np.empty((15, 20), np.int32)
    source.part(5, 20).counts(children(root(0), np.arange(20)), 0)(out, 0)
    assert (out[5:].sum(axis=0) == 1000).all()
    assert out[:5].mean() == pytest.approx(100, abs=3)
    assert source.part(5, 20).mean_rate() == 100


@pytest.mark.parametrize("scale", [0.3, 2, 7.5])
@pytest.mark.parametrize("block", [None, 500])
def test_more_of_a_poisson_log_is_poisson(scale, block):
    source = recording(poisson(2, 10_000), 10_000, block=block)
    assert reach_of([source], None) == 0
    ((times, _),) = jobs(source.scaled(scale), 10_000)
    counts = np.histogram(times, np.arange(0, 10_001, 2))[0]
    assert np.diff(times).min() > 0
    assert counts.mean() == pytest.approx(4 * scale, rel=0.04)
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.1)


def test_fewer_of_a_poisson_count_is_poisson():
    counts, out = np.random.default_rng(0).poisson(20, 5000), np.empty((5000, 1), np.int32)
    Recording(np.arange(5000.0), counts, 5000).scaled(0.5).counts(root(0), 0)(out, 0)
    assert (out.mean(), out.var()) == pytest.approx((10, 10), rel=0.08)


def test_more_traffic_keeps_a_rush_hour_and_queues_still_burst_together():
    rush = np.sort(np.concatenate([poisson(1, 2400), 1000 + poisson(8, 200)]))
    source = recording(rush, 2400)
    source = replace(source, reach=reach_of([source], None)).scaled(4)
    ((times, _),), ((others, _),) = jobs(source, 2400), jobs(source, 2400, queue=1)
    assert ((times > 1050) & (times < 1150)).sum() == pytest.approx(4 * 900, rel=0.1)
    assert np.array_equal(times, others)
