"""From a sweep's verdicts to areas, headroom and agreement with theory."""

from functools import cache

import numpy as np
import pandas as pd

from queuesim.analysis.stability import areas, theory
from queuesim.analysis.stability.conclusions import finding, notes
from queuesim.analysis.stability.verdicts import VERDICTS
from queuesim.experiments.setup import QueueSetup
from queuesim.measurement.findings import Findings
from queuesim.measurement.statistics import Estimate
from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.storage.records.sweep import Bracket, Region, SweepFailure, SweepRecord

Tables = dict[str, pd.DataFrame]
OUTLINE = 401  # rays on which a theoretical boundary is drawn


def analyse(
    setup: QueueSetup, points: pd.DataFrame, rays: pd.DataFrame, failures: list[SweepFailure]
) -> Findings:
    system, names, gauges = setup.system, [*setup.policies, *setup.learners], _gauges(setup)
    columns = rate_columns(system)
    points = _sweep_table(points, setup, gauges)
    tables = {"sweep": points} | _outlines(system, gauges)
    if len(rays):
        rays = rays.sort_values("policy", key=lambda c: c.map(names.index), kind="stable")
        limits = [1 / g if g else np.nan for g in _gauged(rays, columns, gauges)]
        tables["rays"] = rays.assign(theory=limits).reset_index(drop=True)
    policies = {name: _describe(name, tables, system) for name in names}
    parts = [part.name for part in setup.parts] if setup.learners else []
    alone, together = _area(parts, tables), _area([*parts, "learned"], tables).mean
    document: SweepRecord = {
        "engine": setup.engine_used,
        "queues": system.names,
        "rates": system.rates.tolist(),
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
        "notes": setup.notes + notes(rays, failures),
    }
    document["finding"] = finding(document, points, rays)
    tables["regions"] = _regions_table(policies)
    return Findings(
        dict(document), tables | ({"failures": pd.DataFrame(failures)} if failures else {})
    )


def rate_columns(system: System) -> list[str]:
    return [f"rate_{name}" for name in system.names]


def _describe(name: str, tables: Tables, system: System) -> Region:
    mine, area, capacity = _rows(tables, "sweep", [name]), _area([name], tables), _capacity(tables)
    known = mine[mine["theory"].isin(["stable", "unstable"]) & (mine["verdict"] != "undecided")]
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
        "scale": _bracket(_scale(_rows(tables, "rays", [name]), system)),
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
    return traced or areas.bracketed(points, columns, box) or Estimate()


def _outlines(system: System, gauges: dict[str, theory.Gauge | None]) -> Tables:
    """The boundaries that theory knows, for two queues."""
    columns = rate_columns(system)
    if len(columns) != 2 or system.load(np.ones(2)) == np.inf:
        return {}
    known = [
        pd.DataFrame(_outline(gauge, system), columns=columns).assign(policy=name)
        for name, gauge in gauges.items()
        if gauge
    ]
    tables = {"capacity": pd.DataFrame(_outline(system.load, system), columns=columns)}
    return tables | ({"theory": pd.concat(known, ignore_index=True)} if known else {})


def _gauges(setup: QueueSetup) -> dict[str, theory.Gauge | None]:
    gauges = {name: theory.of_policy(p, setup.system) for name, p in setup.policies.items()}
    best = theory.of_best_mixture(setup.parts, setup.system) if setup.learners else None
    for name, learner in setup.learners.items():
        fixed = learner.needs != "trajectory" and getattr(learner, "mixture", "fixed") == "fixed"
        gauges[name] = best if fixed else None
    return gauges


def _gauged(
    table: pd.DataFrame, columns: list[str], gauges: dict[str, theory.Gauge | None]
) -> list[float | None]:
    rows = zip(table["policy"], table[columns].to_numpy(), strict=True)
    return [(gauge := gauges[name]) and round(gauge(rates), 9) for name, rates in rows]


def _sweep_table(
    points: pd.DataFrame, setup: QueueSetup, gauges: dict[str, theory.Gauge | None]
) -> pd.DataFrame:
    columns = rate_columns(setup.system)
    weights = [f"weight_{part.name}" for part in setup.parts] if setup.learners else []
    numbers = ["backlog", "loss", *weights, "delay", "cost"]
    table = points.reindex(columns=[*columns, "policy", "verdict", *numbers, "slots"])
    table = table.astype(dict.fromkeys([*columns, *numbers], float) | {"slots": int})
    load = cache(lambda rates: round(setup.system.load(np.array(rates)), 9))
    sides = [
        "unknown" if g is None else "boundary" if g == 1 else "stable" if g < 1 else "unstable"
        for g in _gauged(table, columns, gauges)
    ]
    loads = [load(tuple(rates)) for rates in table[columns].to_numpy()]
    return table.assign(load=np.array(loads, float), theory=sides)


def _outline(gauge: theory.Gauge, system: System) -> Floats:
    shares = np.linspace(0, 1, OUTLINE)
    directions = np.column_stack([1 - shares, shares]) * system.service_rates
    points = np.array([direction / gauge(direction) for direction in directions])
    steps = np.diff(points / system.service_rates, axis=0)
    bends = np.abs(np.diff(np.arctan2(*steps.round(12).T))) > 1e-6
    return np.asarray(points[[True, *bends, True]])  # the corners


def _scale(rays: pd.DataFrame, system: System) -> Estimate:
    """The most that the scenario's own rates can be multiplied by."""
    load = system.load(system.rates)
    if not len(rays) or not 0 < load < np.inf:
        return Estimate()
    own = rays[np.isclose(rays[rate_columns(system)].to_numpy(), system.rates / load).all(axis=1)]
    return Estimate(*(own[["load", "low", "high"]].iloc[0] / load)) if len(own) else Estimate()


def _regions_table(policies: dict[str, Region]) -> pd.DataFrame:
    table = pd.json_normalize([dict(region) for region in policies.values()], sep="_")
    table = table.rename(columns=lambda name: name.removesuffix("_mean"))
    table = table.astype({name: float for name in table if name not in VERDICTS})
    return pd.concat([pd.Series(list(policies), name="policy"), table], axis=1)
