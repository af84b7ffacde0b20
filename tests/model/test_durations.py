import numpy as np
import pytest
from cases import scenario
from scipy import stats

from queuesim.errors import InputError
from queuesim.model.durations import Hyperexponential, Pareto, Uniform, draw, pack
from queuesim.model.streams import root


def two_phases(x):
    """An scv of 17/8 is two exponentials with chances 0.8 and 0.2, which each bring a mean of 1."""
    return 1 - 0.8 * np.exp(-0.8 * x) - 0.2 * np.exp(-0.2 * x)


@pytest.mark.parametrize(
    ("duration", "cdf"),
    [
        (Hyperexponential(mean=2, scv=17 / 8), two_phases),
        (Uniform(low=0.5, high=3.5), stats.uniform(0.5, 3).cdf),
        (Pareto(mean=2, shape=4), stats.pareto(4, scale=1.5).cdf),
    ],
)
def test_distributions(duration, cdf):
    times = draw(pack([duration]), 0, root(1)[0], 0, 50_000)
    assert stats.kstest(times, cdf).pvalue > 0.001
    assert duration.mean == 2 == pytest.approx(times.mean(), abs=4 * stats.sem(times))


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ({"kind": "hyperexponential", "scv": 0.5}, "service.scv: must be at least 1"),
        ({"kind": "uniform", "low": 2, "high": 1}, "less than low"),
        ({"kind": "pareto", "shape": 1}, "service.shape: must be over 1"),
    ],
)
def test_impossible_ones_are_refused(service, message):
    with pytest.raises(InputError, match=message):
        scenario([0.1], each={"service": service}, time="continuous")
