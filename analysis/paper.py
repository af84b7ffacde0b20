"""Figure 3 of Zaki, Mohan, Gopalan and Mannor (2021), from the scenarios figure3a to figure3d."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from queuesim.analysis.figures.learning import curves
from queuesim.analysis.figures.style import COLOURS, panels, render, styled
from queuesim.config.scenario import Scenario
from queuesim.experiments import training
from queuesim.experiments.setup import QueueSetup
from queuesim.experiments.workers import check_jobs, in_parallel
from queuesim.measurement.findings import Findings, Progress, silent
from queuesim.measurement.sampling import discounted_costs
from queuesim.model.streams import Phase, root
from queuesim.storage import folders


def measure(
    scenarios: dict[str, Scenario], jobs: int | None, progress: Progress = silent
) -> Findings:
    """Each panel's weights, and for (c) the learner's cost beside that of every scheduler."""
    setups = {panel: QueueSetup(scenario) for panel, scenario in scenarios.items()}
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
    rates = {p: f"({p}) rates {tuple(r)}" for p, r in found.document["rates"].items()}
    with styled():
        figure, axes = panels(list(rates.values()), width=4.6, height=3.4, across=2)
        for panel, ax in zip(rates, axes, strict=True):
            if panel == "c":
                lines = curves(ax, found.tables["costs"], "cost", "policy")
                for i, (name, cost) in enumerate(found.document["schedulers"].items(), 1):
                    dashes = (3 * i, (3, 3))
                    lines[name] = ax.axhline(cost, color=COLOURS[i], linestyle=dashes)
                ax.set(ylabel="discounted cost of a rollout", ylim=(0, None))
            else:
                weights = found.tables["weights"].query("panel == @panel")
                lines = curves(ax, weights, "weight", "scheduler")
                ax.set_ylim(0, 1)
            ax.legend(lines.values(), lines, ncols=2, loc="lower left" if panel == "c" else "best")
    return figure


def save(
    scenarios: dict[str, Scenario], folder: Path, jobs: int | None, force: bool, progress: Progress
) -> list[Path]:
    check_jobs(jobs)
    about = folders.provenance("figure3", scenarios["c"].document(), {}, {})
    with folders.claim(folder, about, force):
        found = measure(scenarios, jobs, progress)
        figure = draw(found)
        files = {f"figure3.{form}": render(figure, form) for form in ("png", "svg")}
        files |= {f"{name}.csv": folders.to_csv(table) for name, table in found.tables.items()}
        folders.write(folder, about | {"document": found.document}, files, force)
    return [folder / name for name in files]


def _learn(panel: str, setup: QueueSetup) -> tuple[str, dict[str, pd.DataFrame]]:
    trials = {"learned": training.train(setup, "learned", 1, silent)}
    return panel, training.histories(trials, [part.name for part in setup.parts])


def _costs(setup: QueueSetup) -> dict[str, float]:
    """Over as many slots as the learner's rollouts have."""
    scenario, system = setup.scenario, setup.system
    slots = getattr(setup.learners["learned"], "rollout_length", 30) + 1
    key, size = root(scenario.seed, Phase.EVALUATE), (scenario.discount or 0.9, slots, 100_000)
    return {
        name: float(discounted_costs(setup.open(system, policy), system, key, *size).mean())
        for name, policy in setup.policies.items()
    }
