import numpy as np
import pytest
from cases import covers, policies, scenario
from scipy import stats

import queuesim
from queuesim.analysis.measurement.statistics import Distribution, estimate, mser, share


def test_the_interval_is_students():
    values = np.random.default_rng(0).exponential(size=7)
    assert estimate(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert estimate(values[:1]) == (values[0], None, None)


def test_a_share_of_no_jobs_has_wilsons_interval():
    found = share(np.zeros(1000), np.ones(1000))
    truth = stats.binomtest(0, 1000).proportion_ci(method="wilson")
    assert found == pytest.approx((0, *truth), rel=0.01)


def test_a_percentiles_interval_holds_the_truth_where_jobs_come_in_clusters():
    random, held = np.random.default_rng(0), 0
    for _ in range(200):  # so the standard error of the share that hold it is 1.5%
        times, counts = random.exponential(size=2000), random.geometric(0.1, 2000)
        jobs = Distribution((np.arange(2000) % 20, times, counts), np.zeros(20))
        mean, low, high = jobs.percentile(99)
        assert mean == np.percentile(times.repeat(counts), 99, method="inverted_cdf")
        held += low <= np.log(100) <= high
    assert 0.91 < held / 200 < 0.995


def test_mser_cuts_the_transient():
    noise = np.random.default_rng(0).normal(size=100)
    assert mser(noise + 50 * (np.arange(100) < 20)) in range(20, 30)


def test_the_warm_up_forgets_a_loaded_start():
    (found,) = policies((0.3, 0.4), each={"initial": 1000}).values()
    assert found["warmup"] >= 2000 / 0.3
    assert found["status"] == "stable"
    assert covers(found["backlog"], 1.1)


def test_differences_are_paired():
    result = queuesim.run(
        scenario((0.45, 0.45), ["lqf", "exhaustive"], 1e4, each={"cost": (1, 1.01)})
    )
    worse = max(result.document["policies"].values(), key=lambda policy: policy["cost"]["mean"])
    (gap, _, gap_high), (cost, _, cost_high) = worse["difference"].values(), worse["cost"].values()
    assert 0 < gap_high - gap < 0.05 * (cost_high - cost)


def test_more_replications_change_none_of_the_first():
    few, many = (
        queuesim.run(scenario((0.3, 0.4), ["lqf"], 500, n, simulate={"warmup": 0})).replications
        for n in (3, 300)
    )
    assert few.equals(many[:3])


@pytest.mark.parametrize("replications", [1, 2])
def test_a_short_run_still_sees_plain_growth(replications):
    found = policies((0.3, 0.4), ["serve_q1", "lqf"], 1000, replications)
    assert [policy["status"] for policy in found.values()] == ["unstable", "stable"]


def test_a_discounted_sum_that_is_cut_short_says_so():
    assert (
        "leaves out 36.8%" in queuesim.run(scenario((0.3,), horizon=1000, discount=0.999)).notes[0]
    )
    assert "leaves out" not in str(queuesim.run(scenario((0.3,), horizon=1000, discount=0.9)).notes)
