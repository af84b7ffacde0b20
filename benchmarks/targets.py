"""Time things, and print each figure beside its target."""

import math
import sys
import time

missed = []


def race(works, rounds=5, clock=time.perf_counter):
    """Each one's least time and its answer, after one call to compile.

    They take turns, so that a slow spell of the machine does not fall on one of them alone.
    """
    answers, best = [work() for work in works], [math.inf] * len(works)
    for _ in range(rounds):
        for number, work in enumerate(works):
            began = clock()
            work()
            best[number] = min(best[number], clock() - began)
    return list(zip(best, answers, strict=True))


def slower(work, base, rounds=5):
    """How many times as long `work` takes as `base`."""
    (seconds, _), (baseline, _) = race([work, base], rounds)
    return seconds / baseline


def report(what, figure, least=-math.inf, most=math.inf):
    bounds = [f"{w} {b:g}" for w, b in [("≥", least), ("≤", most)] if math.isfinite(b)]
    met = least <= figure <= most
    target = f"  (target {' and '.join(bounds)}{'' if met else ': MISSED'})" if bounds else ""
    print(f"{what}: {figure:,.4g}{target}", flush=True)
    if not met:
        missed.append(what)


def agree(what, answer, truth, tolerance):
    """A speed counts only if the answer is right."""
    if abs(answer / truth - 1) > tolerance:
        print(f"{what} gives {answer:.4g}, where the truth is {truth:.4g}")
        missed.append(what)


def finish():
    sys.exit(bool(missed))
