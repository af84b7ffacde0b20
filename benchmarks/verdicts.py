"""How often a verdict is wrong near a known boundary, and the areas that rays trace."""

import numpy as np
import pandas as pd
from targets import finish, report

import queuesim

PLACES = 40  # along each boundary
RANDOM = {"kind": "random", "shares": [0.1, 0.9]}


def verdicts(scheduler, points):
    scenario = queuesim.Scenario(
        queues=[{"arrivals": 0}] * 2,
        schedulers=[scheduler],
        simulate={"horizon": 1, "replications": 1},
        sweep={"points": np.round(points, 9).tolist()},
    )
    return queuesim.sweep(scenario).sweep["verdict"]


def near(beyond):
    """Points past each boundary by this much: in one rate, or for LQF in their sum."""
    along = np.linspace(0.05, 0.95, PLACES)
    yield verdicts("lqf", [(share + beyond / 2, 1 - share + beyond / 2) for share in along])
    yield verdicts(RANDOM, [(0.1 + beyond, 0.9 * share) for share in along[::2]])
    yield verdicts(RANDOM, [(0.085 * share, 0.9 + beyond) for share in along[::2]])


offsets = [-0.02, -0.01, -0.005, 0, 0.005, 0.01, 0.02]
counts = pd.DataFrame({x: pd.concat(near(x)).value_counts() for x in offsets}).T.fillna(0)
counts = counts.reindex(columns=["stable", "undecided", "unstable"], fill_value=0).astype(int)
print(counts.rename_axis("past the boundary"))
wrong = counts["unstable"][counts.index < 0].sum() + counts["stable"][counts.index > 0].sum()
report("wrong verdicts 0.005 or more away", wrong, most=0)
far = counts[np.abs(counts.index) >= 0.01]
report("share undecided 0.01 or more away", far["undecided"].sum() / far.sum().sum(), most=0.02)

keys = queuesim.load("figure1b").document()
keys["learn"]["over"] = [scheduler["name"] for scheduler in keys["schedulers"]]
keys["schedulers"].append("lqf")
found = queuesim.sweep(queuesim.Scenario(**keys)).document
report("area of the two rectangles", found["schedulers_area"]["mean"], 0.16, 0.18)
report("area of the learned mixture", found["policies"]["learned"]["area"]["mean"], 0.48, 0.5)
report("area of LQF", found["policies"]["lqf"]["area"]["mean"], 0.49, 0.51)
lost = queuesim.sweep("discounted_sweep").sweep.query("policy == 'learned' and load < 1")
report("points of 171 that discounting leaves unstable", (lost["verdict"] == "unstable").sum())
report("and undecided", (lost["verdict"] == "undecided").sum())

found = queuesim.sweep("rybko_stolyar").document["policies"]  # its own rates are 1
for rule, edge in {"priority": 1 / 1.2, "max_pressure": 1 / 0.7}.items():
    rate = found[rule]["scale"]["mean"]
    report(f"Rybko-Stolyar: the highest stable rate of {rule}", rate, edge - 0.02, edge + 0.02)
finish()
