import time

import pytest

from queuesim.experiments import workers


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_workers_can_be_ended_at_any_moment():
    for _ in range(20):
        with workers.pool(2) as submit:
            future = submit(time.sleep, 1000)
        assert future.exception(timeout=0)


@pytest.mark.slow
def test_results_keep_their_order():
    def late(n):
        time.sleep(0.5 * (n == 0))
        return n

    tasks = [(n,) for n in range(12)]
    assert list(workers.in_parallel(late, tasks, 2)) == list(range(12))
