"""Figure 3 of Zaki, Mohan, Gopalan and Mannor (2021), from the scenarios figure3a to figure3d."""

from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from queuesim.analysis.figures.canvas import Key, Panel, compose, render
from queuesim.analysis.figures.learning import lines
from queuesim.analysis.figures.style import look, styled
from queuesim.analysis.measurement.sampling import discounted_costs
from queuesim.config.scenario import Scenario
from queuesim.experiments import training
from queuesim.experiments.workers import check_jobs, in_parallel
from queuesim.findings import Findings, Progress, silent
from queuesim.model.streams import Phase, root
from queuesim.setup import Setup, prepare_queues
from queuesim.storage import folders, identity
from queuesim.storage.tables import to_csv


def measure(
    scenarios: dict[str, Scenario], jobs: int | None, progress: Progress = silent
) -> Findings:
    """Each panel's weights, and for (c) the learner's cost beside that of every scheduler."""
    setups = {panel: prepare_queues(scenario) for panel, scenario in scenarios.items()}
    tables, learned = {}, "dcb"  # (a) shows the same trials as (c)
    progress("learning", 0)
    for panel, found in in_parallel(_learn, [(p, setups[p]) for p in learned], jobs):
        tables[panel] = found
        progress("learning", len(tables) / len(learned))
    shown = {"a": tables["c"], "b": tables["b"], "d": tables["d"]}
    weights = pd.concat([found["weights"].assign(panel=p) for p, found in shown.items()])
    history = tables["c"]["history"]
    costs = history[["policy", "trial", "round"]].assign(cost=-history["value"])
    rates = {panel: setup.system.rates.tolist() for panel, setup in setups.items()}
    document = {"rates": rates, "schedulers": _costs(setups["c"])}
    return Findings(document, {"weights": weights, "costs": costs})


def draw(found: Findings) -> Figure:
    policies = [*found.document["schedulers"], *found.tables["weights"]["scheduler"].unique()]

    def weights(panel: str, ax: Axes) -> Key:
        table = found.tables["weights"]
        key = lines(ax, table[table["panel"] == panel], "weight", "scheduler", policies)
        ax.set(ylim=(0, 1), ylabel="weight (share of decisions)")
        return key

    def costs(ax: Axes) -> Key:
        key = lines(ax, found.tables["costs"], "cost", "policy", policies)
        for name, cost in found.document["schedulers"].items():
            key[name] = ax.axhline(cost, **look(policies, name, marker=""))
        ax.set(ylabel="cost of a rollout (discounted total)", ylim=(0, None))
        return key

    panels = [
        Panel(costs if p == "c" else partial(weights, p), f"({p}) rates {tuple(rates)}", 4.8, 3.4)
        for p, rates in found.document["rates"].items()
    ]
    with styled():
        return compose("", panels)


def save(
    scenarios: dict[str, Scenario], folder: Path, jobs: int | None, force: bool, progress: Progress
) -> list[Path]:
    check_jobs(jobs)
    about = identity.provenance("figure3", scenarios["c"], {}, {})
    with folders.claim(folder, about, force):
        found = measure(scenarios, jobs, progress)
        figure = draw(found)
        files = {f"figure3.{form}": render(figure, form) for form in ("png", "svg")}
        files |= {f"{name}.csv": to_csv(table) for name, table in found.tables.items()}
        folders.write(folder, about | {"document": found.document}, files, force)
    return [folder / name for name in files]


def _learn(panel: str, setup: Setup) -> tuple[str, dict[str, pd.DataFrame]]:
    trials = {"learned": training.train(setup, "learned", 1, silent)}
    return panel, training.histories(trials, [part.name for part in setup.parts])


def _costs(setup: Setup) -> dict[str, float]:
    """Over as many slots as the learner's rollouts have."""
    scenario, system = setup.scenario, setup.system
    slots = getattr(setup.learners["learned"], "rollout_length", 30) + 1
    key, size = root(scenario.seed, Phase.EVALUATE), (scenario.discount or 0.9, slots, 100_000)
    return {
        name: float(discounted_costs(setup.open(system, policy), system, key, *size).mean())
        for name, policy in setup.policies.items()
    }
