"""What a run found, in words: the answer first, and no claim beyond what was shown."""

from queuesim.analysis.measurement.caveats import left_out
from queuesim.analysis.measurement.statistics import Estimate
from queuesim.analysis.measurement.verdicts import furthest, ties_with_best
from queuesim.findings import Clock, listed, number, recipe
from queuesim.model.metrics import metric
from queuesim.storage.records.run import Run, TargetRecord, estimates

_CAUSES = {"unstable": "is unstable", "starved": "is left unserved"}


def finding(
    document: Run,
    score: str,
    clock: Clock | None = None,
    replications: int = 1,
    overloaded: bool = False,
) -> str:
    """`overloaded` says that no policy at all could keep up, tried or not."""
    words = _Words(document, score, clock or Clock())
    verdict = words.best.get("targets")
    if verdict:
        answer = words.on_targets_met() if verdict == "met" else words.on_targets_missed()
        answer += words.on_overload() if overloaded else words.on_troubles()
    else:
        answer = words.on_instability(overloaded) or words.on_score()
    if jobs := words.best.get("unfinished"):
        answer += f" Under {document['best']}, {left_out(jobs, replications)}."
    return answer + words.on_exact()


class _Words:
    def __init__(self, document: Run, score: str, clock: Clock) -> None:
        self.document, self.score, self.clock = document, score, clock
        self.policies, self.name = document["policies"], document["best"]
        self.best, self.learning = self.policies[self.name], document["learning"]
        self.others = [name for name in self.policies if name != self.name]
        self.unstable = self._having("status", "unstable")

    def on_instability(self, overloaded: bool) -> str:
        """Nothing, unless there is no policy to choose."""
        if len(self.unstable) < len(self.policies) or self._score(self.name).low is not None:
            return ""
        if overloaded:
            return self.on_overload().lstrip()
        if not self.others:
            return f"{self._title()} does not keep these queues stable."
        return (
            f"None of the policies tried keeps these queues stable: {_are(self.unstable)} unstable."
        )

    def on_overload(self) -> str:
        load = self.document.get("load") or 0
        why = (
            f"the load is {load:.1%} of capacity" if load > 0.9999 else "the servers cannot keep up"
        )
        return f" No policy keeps these queues stable: {why}, and {_are(self.unstable)} unstable."

    def on_score(self) -> str:
        ties, status = self._ties(self.others), self.best.get("status")
        cost, troubles = f"a {self.score} of {self._cost()}", self._troubles()
        if ties:
            names = listed([self._title(), *ties])
            if all(self.policies[name]["difference"]["mean"] == 0 for name in ties):
                first = f"{names} tie for best, with {cost}"
            else:
                first = f"{names} cannot be told apart as the best; {self.name} has {cost}"
        elif not self.others and status == "unsettled" and self._score(self.name).low is None:
            return (
                f"{self._title()} has not settled, so its {cost[2:]} holds only for this horizon."
            )
        elif not self.others:
            first = f"{self._title()} has {cost}"
        elif status in ("unsettled", "unstable"):
            first = f"{self._title()} is best over this horizon, with {cost}"
        else:
            steady = "is stable and " if status == "stable" and troubles else ""
            first = f"{self._title()} {steady}is best, with {cost}"
        if self.learning and "learned" not in (self.name, *ties, *self.unstable):
            first += f"; the learned policy has {number(self._score('learned').mean)}"
        return "; ".join([first, *troubles]) + "." + self._delay()

    def on_targets_met(self) -> str:
        met, missed, unclear = (self._having("targets", v) for v in ("met", "missed", "unclear"))
        title, them = self._title(), self._targets()
        if ties := self._ties([name for name in met if name != self.name]):
            first = f"{listed([title, *ties])} meet {them}, at costs that cannot be told apart"
        elif met[1:]:
            first = f"{title} is the cheapest of {len(met)} policies that meet {them}"
        elif self.others:
            first = (
                f"{title} is the only policy {'shown to meet' if unclear else 'that meets'} {them}"
            )
        else:
            first = f"{title} meets {them}"
        tightest = "tightest target is " if self.best["verdicts"][1:] else ""
        second = self._standing(furthest(self.best), tightest)
        second = f"Under {self.name}, {second}" if ties else f"T{second[1:]}"
        rest = [f"The {self.score} is {self._cost()}"]
        if missed:
            rest.append(f"{listed(missed)} {'miss' if missed[1:] else 'misses'} a target")
        if unclear:
            rest.append(f"{_are(unclear)} unclear")
        return f"{first}. {second}. {'; '.join(rest)}."

    def on_targets_missed(self) -> str:
        target, title, them = furthest(self.best), self._title(), self._targets()
        unclear = target["verdict"] == "unclear"
        if self.others:
            meets = "is shown to meet" if unclear else "meets"
            first = f"None of the policies tried {meets} {them}. {title} comes nearest"
        elif unclear:
            first = f"{title} is not shown to meet {them}"
        else:
            first = f"{title} misses {'a' if self.best['verdicts'][1:] else 'the'} target"
        advice = " More replications or a longer horizon may decide it."
        return f"{first}: {self._standing(target)}." + advice * (unclear and bool(target["mean"]))

    def on_troubles(self) -> str:
        return f" Also, {'; '.join(troubles)}." if (troubles := self._troubles()) else ""

    def on_exact(self) -> str:
        subject = "learned" if self.learning else self.name
        exact = self.document.get("exact", {}).get(subject)
        if not exact or exact.get("gap") is None:
            return ""
        gaps = [f"{exact['gap']:.2%} from the optimum"]
        if (
            self.learning
            and self.learning["weights"]
            and exact.get("gap_to_best_mixture") is not None
        ):
            gaps.insert(0, f"{exact['gap_to_best_mixture']:.2%} from the best mixture")
        ignoring = ", which ignores the targets" * ("targets" in self.best)
        return f" Solved exactly, {subject} is {listed(gaps)}{ignoring}."

    def _title(self) -> str:
        if self.name != "learned" or not self.learning:
            return self.name
        if kept := self.learning.get("kept"):
            return f"The learned policy (which is {kept})"
        if 0 < len(params := self.learning.get("params") or ()) <= 6:
            return f"The learned policy (params {', '.join(map(number, params))})"
        if not (weights := self.learning["weights"]):
            return "The learned policy"
        dwell = f", with a dwell of {self.learning['dwell']}" if self.learning["dwell"] > 1 else ""
        return f"The learned mixture ({recipe(weights)}{dwell})"

    def _score(self, name: str) -> Estimate:
        return Estimate(**estimates(self.policies[name])[self.score])

    def _cost(self) -> str:
        mean, low, high = self._score(self.name)
        interval = "" if low is None else f" (95% interval {number(low)} to {number(high)})"
        return number(mean) + interval

    def _delay(self) -> str:
        """What the cost comes to for a job, where times have a unit that a reader knows."""
        found = estimates(self.best)
        mean, tail = (found[n]["mean"] if n in found else None for n in ("delay", "delay_p99"))
        if self.clock.seconds is None or mean is None or tail is None:
            return ""
        if self.best.get("status") in ("unstable", "unsettled"):
            return ""
        loss = found["loss"]["mean"]
        lost = f", and {self.clock.amount(loss, 'share')} of jobs are lost" if loss else ""
        times = f"the mean delay is {self.clock.time(mean)} and its p99 {self.clock.time(tail)}"
        return f" Under {self.name}, {times}{lost}."

    def _standing(self, target: TargetRecord, lead: str = "") -> str:
        limited, queue = metric(target["metric"]), target["queue"]
        what = f"the {limited.label}" + ("" if queue is None else f" of {queue}")
        limit = self.clock.amount(target["limit"], limited.unit)
        if cause := target.get("cause"):
            return f"{queue or 'a queue'} {_CAUSES[cause]}, so {what} cannot be held to {limit}"
        if target["mean"] is None:
            return f"there was no job by which to measure {what}"
        value = self.clock.amount(target["mean"], limited.unit)
        if target["verdict"] == "unclear":
            ends = [
                self.clock.amount(e, limited.unit)
                for e in (target["low"], target["high"])
                if e is not None
            ]
            value += f" (95% interval {' to '.join(ends)})" if ends else " (with no interval)"
        stands = f"the {lead}{what}, at" if lead else f"{what} is"
        return f"{stands} {value}, against a limit of {limit}"

    def _targets(self) -> str:
        count = len(self.best["verdicts"])
        return {1: "the target", 2: "both targets"}.get(count, f"all {count} targets")

    def _having(self, key: str, value: str) -> list[str]:
        return [name for name, policy in self.policies.items() if policy.get(key) == value]

    def _ties(self, names: list[str]) -> list[str]:
        return [name for name in names if ties_with_best(self.policies[name])]

    def _troubles(self) -> list[str]:
        endings = {
            "unstable": "unstable",
            "unsettled": "not settled by the horizon",
            "saturated": "saturated, with a queue that stays near its buffer",
        }
        having = {status: self._having("status", status) for status in endings}
        return [f"{_are(names)} {endings[status]}" for status, names in having.items() if names]


def _are(names: list[str]) -> str:
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
