"""From a sweep's verdicts to areas, headroom and agreement with theory."""

from functools import cache

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.statistics import Estimate
from queuesim.analysis.reporting.sweep import finding, notes
from queuesim.analysis.stability import areas, theory
from queuesim.analysis.stability.inflow import Inflow
from queuesim.analysis.stability.means import ENDS
from queuesim.analysis.stability.verdicts import VERDICTS
from queuesim.findings import Findings
from queuesim.model.types import Floats
from queuesim.setup import Setup
from queuesim.storage.records.sweep import Bracket, Region, SweepFailure, SweepRecord

Tables = dict[str, pd.DataFrame]
OUTLINE = 401  # rays on which a theoretical boundary is drawn


def analyse(
    setup: Setup, points: pd.DataFrame, rays: pd.DataFrame, failures: list[SweepFailure]
) -> Findings[SweepRecord]:
    inflow, names = Inflow(setup.system), [*setup.policies, *setup.learners]
    columns, gauges = inflow.columns, _gauges(setup, inflow)
    points = _sweep_table(points, setup, inflow, gauges)
    tables = {"sweep": points} | _outlines(inflow, gauges)
    if len(rays):
        rays = rays.sort_values("policy", key=lambda c: c.map(names.index), kind="stable")
        rows = zip(rays["policy"], rays[columns].to_numpy(), strict=True)
        limits = [1 / (_gauged(gauges[name], rates) or np.nan) for name, rates in rows]
        tables["rays"] = (
            rays.astype({"high": float}).copy().assign(theory=limits).reset_index(drop=True)
        )
    policies = {name: _describe(name, tables, inflow) for name in names}
    parts = _mixed(setup)
    alone, together = _area(parts, tables), _area([*parts, "learned"], tables).mean
    document: SweepRecord = {
        "engine": setup.engine_used,
        "queues": inflow.names,
        "rates": inflow.own.tolist(),
        "unit": setup.unit,
        "points": len(points.drop_duplicates(columns)),
        "policies": policies,
        "capacity_area": _capacity(tables),
        "schedulers_area": _bracket(alone),
        "area_added_by_learning": None
        if alone.mean is None
        else together and together - alone.mean,
        "failures": failures,
        "finding": "",
        "notes": [*setup.notes, *notes(points, rays, failures, inflow.capped)],
    }
    targets = bool(setup.targets)
    document["finding"] = finding(document, points, rays, inflow.capped, targets)
    tables["regions"] = _regions_table(policies)
    return Findings(document, tables | ({"failures": pd.DataFrame(failures)} if failures else {}))


def _mixed(setup: Setup) -> list[str]:
    """The schedulers that learners choose among. A learner that tunes one mixes none."""
    mixes = any(learner._form() != "params" for learner in setup.learners.values())
    return [part.name for part in setup.parts] if mixes else []


def _describe(name: str, tables: Tables, inflow: Inflow) -> Region:
    mine, area, capacity = _rows(tables, "sweep", [name]), _area([name], tables), _capacity(tables)
    decided = (mine["slots"] > 0) & (mine["verdict"] != "undecided")  # by simulation
    known = mine[decided & mine["theory"].isin(["stable", "unstable"])]
    outline = _rows(tables, "theory", [name]).drop(columns="policy").to_numpy()
    verdicts = list(mine["verdict"])
    return {
        "stable": verdicts.count("stable"),
        "undecided": verdicts.count("undecided"),
        "unstable": verdicts.count("unstable"),
        "area": _bracket(area),
        "share_of_capacity": capacity and area.mean and area.mean / capacity,
        "theoretical_area": areas.fan(outline) if len(outline) else None,
        "agreement": float((known["verdict"] == known["theory"]).mean()) if len(known) else None,
        "scale": _bracket(_scale(_rows(tables, "rays", [name]), inflow)),
    }


def _bracket(found: Estimate) -> Bracket:
    return {"mean": found.mean, "low": found.low, "high": found.high}


def _rows(tables: Tables, table: str, policies: list[str]) -> pd.DataFrame:
    rows = tables.get(table, pd.DataFrame(columns=["policy"]))
    return rows[rows["policy"].isin(policies)]


def _capacity(tables: Tables) -> float | None:
    return areas.fan(tables["capacity"].to_numpy()) if "capacity" in tables else None


def _area(policies: list[str], tables: Tables) -> Estimate:
    """What these policies cover between them."""
    if "capacity" not in tables or not policies:
        return Estimate()
    columns, box = list(tables["capacity"].columns), tables["capacity"].max().to_numpy()
    rays, points = _rows(tables, "rays", policies), _rows(tables, "sweep", policies)
    traced = areas.traced(rays, columns) if len(rays) else None
    if traced or ((points["verdict"] == "stable") & (points["load"] > 1)).any():
        return traced or Estimate()  # a region that passes capacity has no known end
    return areas.bracketed(points, columns, box) or Estimate()


def _outlines(inflow: Inflow, gauges: dict[str, theory.Gauge | None]) -> Tables:
    """The boundaries that theory knows, for two queues."""
    columns = inflow.columns
    if (
        len(columns) != 2
        or not inflow.capped
        or not all(0 < inflow.load(axis) < np.inf for axis in np.eye(2))
    ):
        return {}
    outline = cache(lambda gauge: pd.DataFrame(_outline(gauge, inflow), columns=columns))
    known = [outline(gauge).assign(policy=name) for name, gauge in gauges.items() if gauge]
    tables = {"capacity": outline(inflow.load)}
    return tables | ({"theory": pd.concat(known, ignore_index=True)} if known else {})


def _gauges(setup: Setup, inflow: Inflow) -> dict[str, theory.Gauge | None]:
    gauges = {name: theory.of_policy(p, inflow) for name, p in setup.policies.items()}
    parts = [setup.policy_with(part) for part in setup.parts]
    best = theory.of_best_mixture(parts, inflow) if _mixed(setup) else None
    for name, learner in setup.learners.items():
        gauges[name] = best if learner._form() == "weights" else None
    return gauges


def _gauged(gauge: theory.Gauge | None, rates: Floats) -> float | None:
    return None if gauge is None else round(gauge(rates), 9)


def _sweep_table(
    points: pd.DataFrame, setup: Setup, inflow: Inflow, gauges: dict[str, theory.Gauge | None]
) -> pd.DataFrame:
    columns = inflow.columns
    weights = [f"weight_{name}" for name in _mixed(setup)]
    numbers = ["backlog", "loss", *weights, "delay", "cost"]
    table = points.reindex(columns=[*columns, "policy", "verdict", *numbers, "slots"])
    table = table.astype(dict.fromkeys([*columns, *numbers], float) | {"slots": int})
    load = cache(lambda rates: round(inflow.load(rates), 9))
    loads = [load(tuple(rates)) for rates in table[columns].to_numpy()]
    own = [
        load if gauges[name] == inflow.load else _gauged(gauges[name], rates)
        for name, rates, load in zip(table["policy"], table[columns].to_numpy(), loads, strict=True)
    ]

    @cache
    def regardless(name: str, overloaded: bool) -> str:
        """A learner's policy may have any of the rules that are listed."""
        policies = [setup.policies[name]] if name in setup.policies else setup.policies.values()
        return theory.of_any_policy(list(policies), setup.system, overloaded)

    sides = [
        regardless(name, load > 1) if gauge is None else _side(gauge)
        for name, gauge, load in zip(table["policy"], own, loads, strict=True)
    ]
    known = pd.DataFrame({"load": np.array(loads, float), "theory": sides})
    return pd.concat([table, known, points.reindex(columns=ENDS).astype(float)], axis=1)


def _side(gauge: float) -> str:
    return "boundary" if gauge == 1 else "stable" if gauge < 1 else "unstable"


def _outline(gauge: theory.Gauge, inflow: Inflow) -> Floats:
    shares = np.linspace(0, 1, OUTLINE)
    directions = np.column_stack([1 - shares, shares]) * inflow.spans
    gauged = cache(lambda i: gauge(directions[i]))

    def between(first: int, last: int) -> list[float]:
        """A gauge is convex, so if it is linear at one direction between two, it is at all."""
        middle, line = (first + last) // 2, [gauged(first), gauged(last)]
        if middle == first:
            return line[:1]
        if np.isfinite(line).all():
            straight = np.linspace(line[0], line[1], last - first, endpoint=False)
            if np.isclose(gauged(middle), straight[middle - first], rtol=1e-9, atol=0):
                return list(straight)
        return between(first, middle) + between(middle, last)

    points = directions / np.array([*between(0, OUTLINE - 1), gauged(OUTLINE - 1)])[:, None]
    steps = np.diff(points / inflow.spans, axis=0)
    bends = np.abs(np.diff(np.arctan2(*steps.round(12).T))) > 1e-6
    return np.asarray(points[[True, *bends, True]])  # the corners


def _scale(rays: pd.DataFrame, inflow: Inflow) -> Estimate:
    """The most that the scenario's own rates can be multiplied by."""
    load = inflow.load(inflow.own)
    if not len(rays) or not 0 < load < np.inf:
        return Estimate()
    own = rays[np.isclose(rays[inflow.columns].to_numpy(), inflow.own / load).all(axis=1)]
    ends = own[["load", "low", "high"]].iloc[0] / load if len(own) else []
    return Estimate(*(None if np.isnan(end) else end for end in ends))


def _regions_table(policies: dict[str, Region]) -> pd.DataFrame:
    table = pd.json_normalize([dict(region) for region in policies.values()], sep="_")
    table = table.rename(columns=lambda name: name.removesuffix("_mean"))
    table = table.astype({name: float for name in table if name not in VERDICTS})
    return pd.concat([pd.Series(list(policies), name="policy"), table], axis=1)
