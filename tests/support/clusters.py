"""A Dask cluster for tests, which listens on this machine alone."""

from distributed import LocalCluster


def local_cluster(workers):
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=60,
        scheduler_kwargs=scheduler,
    )
