"""What a run found, in words: the answer first, and no claim beyond what was shown."""

from queuesim.measurement.caveats import left_out
from queuesim.measurement.findings import Clock, listed, number, recipe
from queuesim.measurement.statistics import Estimate
from queuesim.measurement.verdicts import furthest
from queuesim.model.metrics import metric
from queuesim.storage.records.run import Interval, Run, TargetRecord, estimates

_CAUSES = {"unstable": "is unstable", "starved": "is left unserved"}


def finding(document: Run, score: str, clock: Clock | None = None, replications: int = 1) -> str:
    words = _Words(document, score, clock or Clock())
    answer = words.on_targets() if "targets" in words.best else words.on_score()
    if jobs := words.best.get("unfinished"):
        answer += f" Under {document['best']}, {left_out(jobs, replications)}."
    return answer + words.on_exact()


class _Words:
    def __init__(self, document: Run, score: str, clock: Clock) -> None:
        self.document, self.score, self.clock = document, score, clock
        self.policies, self.name = document["policies"], document["best"]
        self.best, self.learning = self.policies[self.name], document["learning"]
        self.others = [name for name in self.policies if name != self.name]

    def on_score(self) -> str:
        unstable = self._having("status", "unstable")
        if len(unstable) == len(self.policies) and self._score(self.name).low is None:
            if (load := self.document.get("load")) and load > 1 + 1e-9:
                return (
                    f"No policy keeps these queues stable: the load is {load:.1%} of capacity, and "
                    f"{_are(unstable)} unstable."
                )
            tried = (
                "None of the policies tried keeps"
                if self.others
                else "The policy tried does not keep"
            )
            return f"{tried} these queues stable: {_are(unstable)} unstable."
        ties, stable = self._ties(self.others), self._having("status", "stable")
        steady = "is stable and " if self.name in stable and stable != [*self.policies] else ""
        if ties:
            equal = all(self.policies[name]["difference"]["mean"] == 0 for name in ties)
            names = listed([self._title(), *ties])
            clauses = [
                f"{names} tie for best, with {self._cost()}"
                if equal
                else f"{names} cannot be told apart as the best; {self.name} has {self._cost()}"
            ]
        elif self.others and self.best.get("status") in ("unsettled", "unstable"):
            clauses = [f"{self._title()} is best over this horizon, with {self._cost()}"]
        else:
            verb = "is best, with" if self.others else "has"
            clauses = [f"{self._title()} {steady}{verb} {self._cost()}"]
        if self.learning and "learned" not in (self.name, *ties, *unstable):
            clauses.append(f"the learned policy has {number(self._score('learned').mean)}")
        return "; ".join([*clauses, *self._troubles()]) + "." + self._delay()

    def on_targets(self) -> str:
        met, unclear = self._having("targets", "met"), self._having("targets", "unclear")
        count, target = len(self.best["verdicts"]), furthest(self.best)
        them = (
            "the target" if count == 1 else "both targets" if count == 2 else f"all {count} targets"
        )
        if not met:
            if not self.others:
                missing = "misses the target" if count == 1 else "misses a target"
                start = f"{self._title()} {f'is not shown to meet {them}' if unclear else missing}"
            else:
                meets = "is shown to meet" if unclear else "meets"
                start = f"None of the policies tried {meets} {them}. {self._title()} comes nearest"
            text = f"{start}: {self._standing(target)}."
            if unclear and target["mean"] is not None and self.best.get("status") != "unsettled":
                text += " More replications or a longer horizon may settle it."
        else:
            ties = self._ties([name for name in met if name != self.name])
            if ties:
                start = f"{listed([self._title(), *ties])} meet {them}, and tie as the cheapest"
            elif met[1:]:
                start = f"{self._title()} is the cheapest of {len(met)} policies that meet {them}"
            else:
                only = (
                    "is the only policy shown to meet"
                    if unclear
                    else "is the only policy that meets"
                )
                start = f"{self._title()} {only if self.others else 'meets'} {them}"
            whose = f"under {self.name}, " * bool(ties)
            text = f"{start}: {whose}{self._standing(target)}{', the tightest' * (count > 1)}."
            missed = self._having("targets", "missed")
            clauses = [f"its {self.score} is {self._cost().partition(' of ')[2]}"]
            clauses += (
                [f"{listed(missed)} {'miss' if missed[1:] else 'misses'} a target"]
                if missed
                else []
            )
            clauses += [f"{_are(unclear)} unclear"] if unclear else []
            text += f" I{'; '.join(clauses)[1:]}."
        troubles = self._troubles()
        return text + (f" Also, {'; '.join(troubles)}." if troubles else "")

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
        if not (weights := self.learning["weights"]):
            return "The learned policy"
        dwell = f", with a dwell of {self.learning['dwell']}" if self.learning["dwell"] > 1 else ""
        return f"The learned mixture ({recipe(weights)}{dwell})"

    def _score(self, name: str) -> Estimate:
        return Estimate(**estimates(self.policies[name])[self.score])

    def _cost(self) -> str:
        mean, low, high = self._score(self.name)
        interval = "" if low is None else f" (95% interval {number(low)} to {number(high)})"
        return f"a {self.score} of {number(mean)}{interval}"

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

    def _standing(self, target: TargetRecord) -> str:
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
        return f"{what} is {value}, against a limit of {limit}"

    def _having(self, key: str, value: str) -> list[str]:
        return [name for name, policy in self.policies.items() if policy.get(key) == value]

    def _ties(self, names: list[str]) -> list[str]:
        return [name for name in names if _holds_zero(self.policies[name]["difference"])]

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


def _holds_zero(difference: Interval) -> bool:
    mean, low, high = Estimate(**difference)
    return mean == 0 if low is None or high is None else low <= 0 <= high
