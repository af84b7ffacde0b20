"""Gymnasium, both ways: queues as an environment, and any environment as a problem.

Importing this module registers `queuesim/Queues-v0`.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

try:
    import gymnasium
except ImportError as error:
    raise ImportError('this needs Gymnasium: in the checkout, pip install ".[gym]"') from error

from queuesim.analysis.result import Result
from queuesim.arguments import checked
from queuesim.interfaces import episodes
from queuesim.interfaces.environment import QueuesEnv

__all__ = ["QueuesEnv", "learn"]

gymnasium.register("queuesim/Queues-v0", "queuesim.gym:QueuesEnv")

Controller = Callable[[Any], Any]


@checked
def learn(
    make_env: Callable[[], "gymnasium.Env[Any, Any]"],
    controllers: Sequence[Controller] | Mapping[str, Controller],
    *,
    discount: float | None = None,
    horizon: int | None = None,
    replications: int = 100,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    **settings: Any,
) -> Result:
    """Learn a mixture of controllers, each a function from an observation to an action.

    It is then compared with each controller and with their even mixture, on `replications`
    episodes that learning never saw. An episode ends when it is terminated or truncated, or after
    `horizon` steps, by default the environment's own limit. Its reward is its total, discounted if
    `discount` is given. `settings` are the keys of `[learn]`; spsa's `budget` is 200,000 steps.
    """
    keys = {"discount": discount, "horizon": horizon, "replications": replications, "seed": seed}
    result = Result(*episodes.run(make_env, controllers, keys | {"learn": settings}))
    if out:
        result.save(out, force=force)
    return result
