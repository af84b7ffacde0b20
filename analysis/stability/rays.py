"""Find the boundary along a ray. A verdict costs most where it is closest, so few are taken there.

Whatever guides the search, the ends of its answer are loads that were judged.
"""

from collections.abc import Callable

import numpy as np

from queuesim.analysis.stability.verdicts import Verdict
from queuesim.model.types import Floats

GUIDED = 12  # verdicts, after which the guesses have failed and each gap is halved


def boundary(
    judge: Callable[[float], Verdict], top: float, tolerance: float
) -> tuple[float, float]:
    """The highest stable load, and the lowest unstable one or else `top`.

    It closes in on any undecided loads from both sides, until neither gap is over `tolerance`.
    """
    low, high, tried = 0.0, top, 0
    undecided, growths = list[float](), dict[float, Floats]()
    while True:
        inside = sorted(load for load in undecided if low < load < high)
        edges = [low, *inside, high]
        start, stop = max(edges[:2], edges[-2:], key=lambda gap: gap[1] - gap[0])
        if stop - start <= tolerance * (1 + 1e-9):
            return low, high
        if inside:
            guess = (inside[0] + inside[-1]) / 2
        else:  # many policies are stable right up to capacity
            guess = top if low and high == top else _where_growth_stops(growths)
        guided = tried < GUIDED and low - tolerance < guess < high + tolerance
        load = _towards(guess, start, stop, tolerance) if guided else (start + stop) / 2
        found, tried = judge(load), tried + 1
        if found.verdict == "stable":
            low = load
        elif found.verdict == "undecided":
            undecided.append(load)
        else:
            high = load
            growths |= {} if found.growth is None else {load: found.growth}


def _where_growth_stops(growths: dict[float, Floats]) -> float:
    """Past the boundary, a queue's growth is about linear in the load. NaN if that is no help."""
    if len(growths) < 2:
        return np.nan
    near, far = sorted(growths)[:2]
    slopes = (growths[far] - growths[near]) / (far - near)
    roots = near - growths[near][slopes > 0] / slopes[slopes > 0]
    return float(roots.min()) if len(roots) else np.nan


def _towards(guess: float, start: float, stop: float, tolerance: float) -> float:
    """The next load in a gap. The aim is one on each side of the guess, `tolerance` apart."""
    if (
        start + tolerance < guess < stop - 10 * tolerance
    ):  # a cheap verdict nearer by will sharpen the guess
        return guess + 4 * tolerance
    if start + tolerance < guess < stop - tolerance / 2:
        return guess - tolerance / 2
    # Step in from the nearer end, by as much as the guess has already proved wrong.
    past = max(start - guess, guess - stop)
    step = max(min(past, (stop - start) / 2), tolerance)
    return start + step if guess < (start + stop) / 2 else stop - step
