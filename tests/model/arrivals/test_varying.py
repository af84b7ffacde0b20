"""Arrivals whose rate varies, and batches, in continuous time."""

import ciw
import numpy as np
import pytest
from cases import covers, policies, scenario
from scipy import stats

from queuesim.errors import InputError
from queuesim.model.streams import children, root
from queuesim.setup import prepare_queues

TIMETABLE = {"kind": "timetable", "rates": [2, 0, 12.5], "starts": [0, 1.5, 4], "period": 4.4}
MARKOV = {"kind": "markov", "rates": [1, 7], "transitions": [[0, 0.5], [1.5, 0]]}
ON_OFF = {"kind": "on_off", "rate": 6, "on": 0.5, "off": 2}
BATCH = {"kind": "batch", "rate": 2, "sizes": [1, 4], "probabilities": [0.75, 0.25]}


def source(keys):
    return prepare_queues(scenario([keys], horizon=10, time="continuous")).system.sources[0]


def lanes(source, *stops, count=400):
    feed = source.times(children(root(2), np.arange(count)), 0)
    pieces = [np.split(jobs.times, jobs.starts[1:-1]) for jobs in map(feed, stops)]
    return [np.concatenate([part[:-1] for part in lane]) for lane in zip(*pieces, strict=True)]


@pytest.mark.parametrize(("period", "later"), [(4.4, [3, 0, 5]), (None, [18.75, 31.25, 5])])
def test_a_timetables_count_in_each_stretch_is_poisson(period, later):
    edges, means = [0, 1.5, 4, 4.4, 5.9, 8.4, 8.8], np.array([3, 0, 5, *later])
    times = lanes(source(TIMETABLE | {"period": period}), 8.8, count=2000)
    counts = np.array([np.histogram(lane, edges)[0] for lane in times])
    assert (abs(counts.mean(axis=0) - means) <= 4 * np.sqrt(means / 2000)).all()
    assert counts.var(axis=0) == pytest.approx(means, rel=0.15)


def modulated(low, high, up, down, time):
    """The mean and variance of a two-phase process's count (Heffes and Lucantoni, 1986)."""
    mean, decay = (low * down + high * up) / (up + down) * time, up + down
    bursts = 2 * (high - low) ** 2 * up * down / decay**3
    return mean, mean + bursts * (time + np.expm1(-decay * time) / decay)


@pytest.mark.parametrize(
    ("keys", "moments"),
    [
        (MARKOV, modulated(1, 7, 0.5, 1.5, 3)),
        (MARKOV | {"transitions": [[-0.5, 0.5], [1.5, -1.5]]}, modulated(1, 7, 0.5, 1.5, 3)),
        (ON_OFF, modulated(0, 6, 0.5, 2, 3)),
        (BATCH, (6 * 1.75, 6 * 4.75)),
    ],
)
def test_counts_have_their_mean_and_variance(keys, moments):
    counts = np.array([len(lane) for lane in lanes(source(keys), 3, count=5000)])
    assert counts.mean() == pytest.approx(moments[0], abs=4 * stats.sem(counts))
    assert counts.var() == pytest.approx(moments[1], abs=4 * stats.sem((counts - moments[0]) ** 2))
    assert 3 * source(keys).scaled(2).mean_rate() == pytest.approx(2 * moments[0])


@pytest.mark.parametrize("keys", [TIMETABLE, MARKOV, ON_OFF, BATCH])
def test_where_a_feed_is_paused_changes_nothing(keys):
    paused = lanes(source(keys), 0, 1.5, 4.4, 17.3, 900, count=3)
    assert all(map(np.array_equal, paused, lanes(source(keys), 900, count=3)))


def test_clockwork_does_not_drift():
    gaps = {"kind": "deterministic", "mean": 0.1}
    (times,) = lanes(source({"kind": "renewal", "gaps": gaps}), 50, 1e4, count=1)
    assert np.array_equal(times, np.arange(1, 100_001) * 0.1)


@pytest.mark.parametrize(
    ("keys", "time", "message"),
    [
        (BATCH, "slotted", "rate is for continuous time"),
        (BATCH | {"rate": None}, "continuous", "needs the rate of batches"),
        (MARKOV | {"transitions": [[-9, 1], [1, 0]]}, "continuous", "on the diagonal"),
        (MARKOV | {"transitions": [[0, 1], [0, 0]]}, "continuous", "from every phase"),
        (MARKOV | {"poisson": True}, "slotted", "must sum to 1"),
        (TIMETABLE | {"poisson": True}, "slotted", "whole numbers of slots"),
        (ON_OFF | {"on": 1e-11, "off": 1e-11}, "continuous", "rates would change about"),
    ],
)
def test_refusals(keys, time, message):
    with pytest.raises(InputError, match=message):
        prepare_queues(scenario([keys], time=time))


@pytest.mark.slow
def test_a_rush_hour_against_ciw():
    rates, ends, horizon, delays = [0.3, 1.6, 0.5], [20, 30, 50], 500, []
    for seed in range(150):
        ciw.seed(seed)
        arrivals = ciw.dists.PoissonIntervals(rates, ends, horizon)
        network = ciw.create_network(
            arrival_distributions=[arrivals],
            service_distributions=[ciw.dists.Exponential(1)],
            number_of_servers=[1],
        )
        peer = ciw.Simulation(network)
        peer.simulate_until_max_time(horizon)
        records = peer.get_all_records()
        delays.append((sum(r.exit_date - r.arrival_date for r in records), len(records)))
    total, served = np.array(delays).T
    truth = total.sum() / served.sum()
    error = stats.sem(total - truth * served) / served.mean()
    keys = {"kind": "timetable", "rates": rates, "starts": [0, 20, 30], "period": 50}
    found = policies([keys], ["lqf"], horizon, 3000, time="continuous", simulate={"warmup": 0})
    assert found["lqf"]["delay"]["mean"] == pytest.approx(truth, abs=4 * error)
    assert not covers(found["lqf"]["delay"], 1 / (1 - 0.64))  # as steady arrivals would give
