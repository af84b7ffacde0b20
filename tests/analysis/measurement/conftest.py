import pytest

import queuesim


@pytest.fixture
def replay(tmp_path):
    """Runs a log of these stamps, a list for each queue, through fixed services."""

    def run(*stamps, service=1.0, each=None, schedulers=("lqf",), simulate=None, **keys):
        rows = sorted((float(stamp), q) for q, own in enumerate(stamps) for stamp in own)
        path = tmp_path / "log.csv"
        path.write_text("t,class\n" + "".join(f"{stamp:.6f},c{q}\n" for stamp, q in rows))
        trace = {"kind": "trace", "file": str(path), "time": "t"}
        queue = {"service": {"kind": "deterministic", "mean": service}} | (each or {})
        queues = [
            queue | {"arrivals": trace | {"where": {"class": f"c{q}"}}} for q in range(len(stamps))
        ]
        simulate = {"replications": 1} | (simulate or {})
        keys |= {"time": "continuous", "schedulers": schedulers, "simulate": simulate}
        return queuesim.run(queuesim.Scenario(queues=queues, **keys))

    return run
