import os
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


@pytest.mark.slow
def test_a_worker_that_grows_is_replaced_without_a_warning(recwarn):
    def grow(n):
        os.kept = b"x" * 350_000_000
        time.sleep(1.1)  # a worker's memory is checked once a second
        return n, os.getpid()

    numbers, processes = zip(*workers.in_parallel(grow, [(n,) for n in range(6)], 2), strict=True)
    assert numbers == tuple(range(6))
    assert len(set(processes)) > 2
    assert not recwarn.list
