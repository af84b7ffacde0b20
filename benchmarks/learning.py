"""How close the mixture learners come to the best, by closed forms and the exact solver."""

import time

import numpy as np
from targets import finish, report

import queuesim
from queuesim.experiments import paper

SERVE = ["serve_q1", "serve_q2"]


def run(rates, schedulers=SERVE, **keys):
    queues = [{"arrivals": rate} for rate in rates]
    quick = {"horizon": 10}
    return queuesim.run(
        queuesim.Scenario(queues=queues, schedulers=schedulers, simulate=quick, **keys)
    )


def excess(rates, seed=0, **learn):
    """The learned mixture's backlog over the best mixture's, as a percentage."""
    names, rates = [f"serve_q{q + 1}" for q in range(len(rates))], np.array(rates)
    weights = run(rates.tolist(), names, seed=seed, learn=learn).document["learning"]["weights"]
    spare, variances = np.array([*weights.values()]) - rates, rates * (1 - rates)
    best = np.sqrt(variances).sum() ** 2 / (1 - rates.sum())
    return 100 * ((variances / spare).sum() / best - 1) if spare.min() > 0 else np.inf


def gaps(name, changes):
    """Percentages from the optimum and from the best mixture."""
    exact = queuesim.run(queuesim.load(name, {"simulate.horizon": 10} | changes)).exact
    return 100 * exact.set_index("policy")[["gap", "gap_to_best_mixture"]]


grid = [excess((a / 20, b / 20), budget=1e6) for a in range(1, 20) for b in range(1, 20 - a)]
report("spsa, 171 points, budget 1e6: median % over the best mixture", np.median(grid), most=0.5)
report("and the worst", max(grid), most=10)
report(
    "at (0.49, 0.49): the worst of 25 seeds",
    max(excess((0.49,) * 2, s) for s in range(25)),
    most=100,
)
report("with five queues", excess((0.02, 0.08, 0.15, 0.25, 0.4)), most=100)
found = run((0.49, 0.49), [*SERVE, "lqf"], discount=0.9, learn={"budget": 1e5, "trials": 25})
report("LQF's weight after 1e5 slots", found.document["learning"]["weights"]["lqf"], least=0.95)
mixed = [gaps("setup_times", {"seed": s}).loc["learned", "gap_to_best_mixture"] for s in range(10)]
report("set-up case: the worst % over the best mixture, of 10 seeds", max(mixed), most=0.3)
gated = sorted(gaps("setup_gated", {"seed": s}).loc["learned", "gap"] for s in range(10))
report("its gate: the median % over the optimum", np.median(gated))
report("the ninth of 10 seeds", gated[8], most=2)
report("the worst", gated[9])
for rates, cost, move in [
    ((0.3, 0.3), 1, 1),
    ((0.15, 0.45), 6, 3),
    ((0.1, 0.7), 10, 1),
    ((0.4, 0.2), 3, 2),
    ((0.05, 0.3), 20, 5),
]:
    changes = {"queues.q1.arrivals": rates[0], "queues.q2.arrivals": rates[1], "queues.buffer": 20}
    found = gaps("setup_gated", changes | {"queues.q1.cost": cost, "server.switchover": move})
    shown = found.loc[["learned", "priority", "exhaustive"], "gap"].round(1).to_dict()
    print(f"rates {rates}, cost {cost}, switch-over {move}: % over the optimum {shown}", flush=True)
dwelling = (queuesim.run(queuesim.load("dwell", {"seed": s, "mixtures": {}})) for s in range(10))
backlogs = [each.document["policies"]["learned"]["backlog"]["mean"] for each in dwelling]
report('dwell = "auto": the worst backlog of 10 seeds', max(backlogs), most=7.5)

began = time.perf_counter()
figure = paper.measure({panel: queuesim.load(f"figure3{panel}") for panel in "abcd"}, jobs=2)
paper.draw(figure)
report("Figure 3 on two workers, in seconds", time.perf_counter() - began, most=120)
last = figure.tables["weights"].query("round == 10_000").groupby(["panel", "scheduler"])["weight"]
report("spge: Q1's weight at (0.49, 0.49)", last.mean()["a", "serve_q1"], 0.475, 0.525)
report("at (0.3, 0.4)", last.mean()["b", "serve_q1"], 0.41, 0.45)
report("LQF's weight", last.mean()["d", "lqf"], least=0.75)
print("panel (c):", figure.document["schedulers"], figure.tables["costs"]["cost"].mean())
finish()
