"""The protocol of a learner: its settings, and a generator of records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag

from queuesim import limits
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.model.types import Count, Name, Settings
from queuesim.policies.policy import Mixture

Budget = Annotated[Count, Field(ge=1, le=limits.BUDGET)]
Names = Annotated[
    Annotated[Name, Tag("<name>")]
    | Annotated[tuple[Name, ...], Field(min_length=1, max_length=3), Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<name>"),
]
Form = Literal["weights", "gate", "table", "params"]


@dataclass(frozen=True)
class Record(Answer):
    """Where a learner stands. Its last record is its answer.

    Give `weights`, `gate`, `table` or `params`. The rest is optional, and is drawn if given.
    """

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
    tune: Names | None = None  # the rules whose numbers it learns, in place of a mixture

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        raise NotImplementedError

    # What the rest of queuesim asks a learner. The names leave all others free for users' keys.

    def _check(self, problem: Problem) -> None:
        """Refuse now what `learn` would. A user's may yield another form than it declares."""
        if type(self).__module__.startswith("queuesim."):
            problem.shape_of(self._form())

    def _tuned(self) -> tuple[str, ...]:
        return (self.tune,) if isinstance(self.tune, str) else self.tune or ()

    def _trains(self) -> bool:
        """Whether it learns before its policy is judged, and not while that runs."""
        return True

    def _online(self, problem: Problem, name: str) -> Mixture | None:
        """Its policy, if it does not train."""
        return None

    def _form(self) -> Form:
        """What its answer holds, as far as can be said beforehand."""
        return "params" if self.tune else "table" if self.needs == "trajectory" else "weights"

    def _heeds_targets(self) -> bool:
        """Whether it lowers what "best" means in the scenario, and not just the cost."""
        return self.needs == "rollouts"

    def _shows_own_weights(self) -> bool:
        """Whether `learning.weights` stays what it reached, where a scheduler is kept instead."""
        return True

    def _span(self) -> float | None:
        """The bound on the bias span that it relies on."""
        return None

    def _rounds(self) -> int | None:
        """The number of its last round, if that tells its progress better than its budget does."""
        return None

    def _brief(self, budget: int) -> Self | None:
        """Itself on a smaller budget, if a try with that is worth while."""
        return None

    def _parallel_trials(self) -> int:
        """How many trials it can run at once; see `Problem.parallel_trials`."""
        return 1
