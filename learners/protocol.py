"""The protocol of a learner: its settings, and a generator of records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from queuesim import limits
from queuesim.model.types import Count, Floats, Settings
from queuesim.problems.problem import Problem

Budget = Annotated[Count, Field(ge=1, le=limits.BUDGET)]


@dataclass(frozen=True)
class Record:
    """Where a learner stands. Its last record is its answer.

    Give `weights`, `gate` or `table`. The rest is optional, and is drawn where it is given.
    """

    weights: Floats | None = None  # [controller]
    gate: Floats | None = None  # shaped as `problem.gate_shape()`
    table: Floats | None = None  # [state, action] probabilities, for `problem.trajectory()`
    dwell: int = 1
    value: float | None = None  # the learner's own estimate of its present reward
    regret: float | None = None  # so far, realised, in rewards scaled to [0, 1]
    gap_regret: float | None = None  # so far, as the summed gaps of the actions taken
    round: int | None = None  # by default, the number of records so far
    note: str | None = None  # in the last record, something that the user should be told


class Learner(Settings):
    """Subclass this. Fields become the keys of `[learn]`, and `learn` does the work.

    ```python
    @queuesim.learner
    class Even(queuesim.Learner):
        def learn(self, problem, rng):
            yield queuesim.Record(weights=np.ones(len(problem.names)) / len(problem.names))
    ```
    """

    needs: ClassVar[Literal["rollouts", "trajectory", "model"]] = "rollouts"
    budget: Budget | None = None  # most slots simulated in one trial

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        raise NotImplementedError

    def _parallel_trials(self) -> int:
        """How many trials it can run at once; see `Problem.parallel_trials`."""
        return 1
