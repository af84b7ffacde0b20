"""The area of a two-queue region: from its traced boundary, or from verdicts at points."""

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.statistics import Estimate
from queuesim.model.types import Floats


def fan(corners: Floats) -> float:
    """The area between the origin and a boundary, given as [corner, queue] in order of angle."""
    x, y = corners.T
    return float(np.abs(x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2)


def traced(rays: pd.DataFrame, columns: list[str]) -> Estimate | None:
    """The area that any of the policies in `rays` covers, if the rays run from axis to axis."""
    reach = rays.groupby(columns, as_index=False)[["load", "low", "high"]].max()
    full = reach[columns].to_numpy()
    if len(full) < 3 or not (full == 0).any(axis=0).all():
        return None
    order = np.argsort(np.arctan2(full[:, 1], full[:, 0]))
    loads = reach[["load", "low", "high"]].to_numpy().T
    mean, low, high = (fan((full * load[:, None])[order]) for load in loads)
    return Estimate(mean, low, None if rays["high"].isna().any() else high)


def bracketed(points: pd.DataFrame, columns: list[str], box: Floats) -> Estimate | None:
    """The same from verdicts, if these pin it down to a fifth of the `box` that holds all regions.

    All rates under a stable point are taken to be stable, and all over an unstable one unstable.
    """
    flags = points[columns].assign(
        stable=points["verdict"] == "stable", unstable=points["verdict"] == "unstable"
    )
    flags = flags.groupby(columns, as_index=False).agg({"stable": "any", "unstable": "all"})
    rates = np.minimum(flags[columns].to_numpy(), box)
    low = _staircase(rates[flags["stable"].to_numpy()])
    high = float(box.prod()) - _staircase(box - rates[flags["unstable"].to_numpy()])
    middle = (low + high) / 2 if low else 0.0  # no sign of any region, so none is claimed
    return Estimate(middle, low, high) if 0 <= high - low < box.prod() / 5 else None


def _staircase(corners: Floats) -> float:
    """The area of the union of the rectangles from the origin to each corner."""
    x, y = corners[np.argsort(-corners[:, 0])].T
    return float(x @ np.diff(np.maximum.accumulate(y), prepend=0))
