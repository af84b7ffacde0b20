import numpy as np
from scipy import stats

from queuesim.model.streams import children, root, stream, uniforms


def test_splitmix64s_published_outputs():
    words = children(np.array([1234567], np.uint64), np.arange(3))
    assert words.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_a_number_depends_on_its_address_alone():
    keys = stream(children(root(1), np.arange(8)), 0, 0)
    assert (uniforms(keys[5:], 90, 10) == uniforms(keys, 0, 100)[90:, 5:]).all()


def test_neighbouring_streams_are_uniform_and_unrelated():
    replications = np.concatenate([children(root(seed), np.arange(4)) for seed in (0, 1)])
    numbers = uniforms(
        np.concatenate([stream(replications, 0, 0), stream(replications, 0, 1)]), 0, 10_000
    )
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(numbers.T) - np.eye(16)).max() < 4.5 / 100
