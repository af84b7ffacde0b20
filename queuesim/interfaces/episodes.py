"""Any Gymnasium environment as a problem for the mixture learners."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Annotated, Any, NoReturn

import gymnasium
import numpy as np
from pydantic import Field, ValidationError

from queuesim import limits
from queuesim.analysis.measurement.comparison import Learned, compare
from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.analysis.reporting.run import finding
from queuesim.config import files
from queuesim.config.plugins import hashes
from queuesim.config.spelling import respell
from queuesim.config.tables.sections import Learn
from queuesim.errors import InputError
from queuesim.experiments import training
from queuesim.experiments.training.choosing import Checks, choose
from queuesim.experiments.training.learning import CHOOSING, describe, notes
from queuesim.learners.problems.goal import Goal, Outcome
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.model.streams import Phase, children, root
from queuesim.model.types import Count, Floats, Ints, Keys, Positive, Settings
from queuesim.storage import identity
from queuesim.storage.policies import ControllerMixture

Environment = gymnasium.Env[Any, Any]
Controller = Callable[[Any], Any]
BUDGET = 200_000  # steps; environments in Python are a thousand times slower than our queues


class RunSettings(Settings):
    discount: Annotated[Positive, Field(lt=1)] | None
    horizon: Annotated[Count, Field(ge=1, le=limits.HORIZON)] | None
    replications: Annotated[Count, Field(ge=1, le=limits.REPLICATIONS)]
    seed: Count
    learn: Learn


class Episodes(Problem):
    """A rollout is one episode. Its seed sets both the environment and the mixture's draws."""

    def __init__(
        self,
        envs: Sequence[Environment],
        controllers: dict[str, Controller],
        settings: RunSettings,
        key: Keys,
    ) -> None:
        super().__init__(key, Goal(settings.discount, span=0))
        self.names, self.discount = list(controllers), settings.discount
        self._env, self._live_env = envs
        self._functions = list(controllers.values())
        self.episode = settings.horizon or getattr(self._env.spec, "max_episode_steps", None)
        if not self.episode:
            raise InputError("this environment sets no limit on an episode; pass horizon=STEPS")
        self._live: Any = None
        self._live_rng = np.random.default_rng(children(key, np.array([-1])))

    def rollouts(
        self,
        mixtures: Floats,
        length: int,
        seeds: Ints,
        discount: float | None = None,
        dwell: int = 1,
    ) -> Floats:
        mixtures, seeds = self.checked(mixtures, length, seeds, dwell)
        return -self.outcomes(mixtures, length, seeds, discount, dwell).cost

    def outcomes(
        self, rows: Floats, length: int, seeds: Ints, discount: float | None, dwell: int
    ) -> Outcome:
        self.spend(len(seeds) * length)
        rewards = np.zeros(len(seeds))
        for i, key in enumerate(children(self.key, seeds).tolist()):
            observation, _ = self._env.reset(seed=key >> 33)
            self._env.action_space.seed(key >> 33)
            bounds, rng, steps = rows[i, :-1].cumsum(), np.random.default_rng(key), 0
            while steps < min(length, self.episode or length):
                if steps % dwell == 0:
                    controller = self._functions[bounds.searchsorted(rng.random(), "right")]
                observation, reward, *ended, _ = self._env.step(controller(observation))
                rewards[i] += (discount or 1) ** steps * float(reward)
                steps += 1
                if any(ended):
                    break
            self.slots -= length - steps  # paid for, and not needed
        if not np.isfinite(rewards).all():
            raise InputError("the environment gave a reward that is not a finite number")
        return Outcome.of_costs(-rewards if discount else -rewards / length)

    def assess(self, answer: Answer, replications: int, length: int) -> Outcome:
        whole = min(self.natural_length() or length, length)
        seeds = np.arange(replications * (length // whole))
        rows = np.tile(np.asarray(answer.weights), (len(seeds), 1))
        costs = self.outcomes(rows, whole, seeds, self.discount or 1.0, answer.dwell).cost
        return Outcome.of_costs(costs.reshape(replications, -1).mean(axis=1))

    def model(self) -> NoReturn:
        raise InputError("a Gymnasium environment has no exact model")

    def trajectory(self, controllers: bool = False) -> NoReturn:
        raise InputError("a Gymnasium environment offers no trajectory of numbered states")

    def play(self, weights: Floats) -> float:
        drawn = self._live_rng.choice(len(weights), p=self.checked_play(weights))
        if self._live is None:
            self._live = self._live_env.reset(seed=int(self._live_rng.integers(2**31)))
        *self._live, terminated, truncated, _ = self._live_env.step(
            self._functions[drawn](self._live[0])
        )
        reward, self._live = self._live[1], None if terminated or truncated else self._live
        return float(reward)


def run(
    make_env: Callable[[], Environment],
    controllers: Sequence[Controller] | Mapping[str, Controller],
    keys: dict[str, Any],
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The parts of a result: provenance, document, tables and policies."""
    if keys["learn"].get("method", "spsa") == "spsa":
        keys = keys | {"learn": {"budget": BUDGET} | keys["learn"]}
    respell(RunSettings, keys)
    try:
        settings = RunSettings.model_validate(keys)
    except ValidationError as error:
        raise InputError(files.describe(error, keys=keys)) from None
    if settings.learn.over or settings.learn.compare or settings.learn.learner().tune:
        raise InputError("over, compare and tune are not supported on a Gymnasium environment")
    if not callable(make_env):
        raise InputError('pass a function that makes the environment: lambda: gymnasium.make("…")')
    named = _named(controllers)
    with _no_exit(), closing(make_env()) as env, closing(make_env()) as live:
        trials = []
        for number in range(settings.learn.trials):
            key = root(settings.seed, Phase.LEARN, number)
            trials += training.learn(
                settings.learn.learner(), Episodes([env, live], named, settings, key), key
            )
        checker = Episodes([env, live], named, settings, root(settings.seed, Phase.LEARN, CHOOSING))
        choice = choose(trials, Checks(checker), checker.starts())
        answer = choice.answer
        policy = ControllerMixture(named, np.asarray(answer.weights), answer.dwell)
        judge = Episodes([env, live], named, settings, root(settings.seed, Phase.EVALUATE))
        mixtures = {name: (row, 1) for name, row in zip(named, np.eye(len(named)), strict=True)}
        mixtures["even"] = np.full(len(named), 1 / len(named)), policy.dwell
        mixtures["learned"] = policy.weights, policy.dwell
        judged = {name: _judge(judge, settings, *mixture) for name, mixture in mixtures.items()}
        several = choice.trials if len(trials) > 1 else []
        each = [_judge(judge, settings, np.asarray(a.weights), a.dwell) for a in several]
        title = env.spec.id if env.spec else type(env.unwrapped).__name__
    learning = describe(settings.learn.method, settings.learn.learner(), trials, choice, checker)
    histories = training.histories({"learned": trials}, list(named))
    learned = Learned(
        {"learned": learning}, notes=notes("learned", trials, choice), tables=histories
    )
    if several:
        learned.trials["learned"] = each
    found = compare(judged, "reward", 1, "gymnasium", learned)
    found.document["finding"] = finding(found.document, {})
    plugins = {k: v for name, each in named.items() for k, v in hashes(name, each).items()}
    about = identity.provenance("run", settings, plugins, {}, environment=title)
    return (
        about,
        {"format": identity.FORMAT, **found.document},
        found.tables,
        {"policy": policy.document()},
    )


@contextmanager
def _no_exit() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise InputError(
            f"a controller or the environment called sys.exit({error.code!r})"
        ) from error


def _named(controllers: Sequence[Controller] | Mapping[str, Controller]) -> dict[str, Controller]:
    if not isinstance(controllers, Mapping):
        names = [getattr(controller, "__name__", "<lambda>") for controller in controllers]
        if len(set(names)) < len(names) or "<lambda>" in names:
            names = [f"controller_{i}" for i in range(1, len(names) + 1)]
        controllers = dict(zip(names, controllers, strict=True))
    if not controllers or not all(map(callable, controllers.values())):
        raise InputError("controllers must be functions, each from an observation to an action")
    if taken := {"even", "learned"} & set(controllers):
        raise InputError(f"the name '{taken.pop()}' is reserved; give the controller another")
    return dict(controllers)


def _judge(problem: Episodes, settings: RunSettings, weights: Floats, dwell: int) -> Judged:
    length, seeds = problem.episode or 1, np.arange(settings.replications)
    mixtures = np.tile(weights, (settings.replications, 1))
    rewards = problem.rollouts(mixtures, length, seeds, settings.discount or 1.0, dwell)
    return Judged({"reward": estimate(rewards).record()}, rewards)
