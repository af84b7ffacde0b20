"""What `plan` finds: the roster, and all that `run` finds with it under the first policy."""

from typing import NotRequired

from typing_extensions import TypedDict

from queuesim.storage.records.run import Run, TargetRecord


class PlanRow(TypedDict):
    start: float  # as in the table `intervals`
    count: int  # on duty
    erlang_c: int | None
    paid: NotRequired[int]  # with shrinkage


class ShiftRow(TypedDict):
    start: float
    length: float
    people: int
    when: str


class Rival(TypedDict):
    """Another way to staff, tried on the same traffic."""

    time: float  # servers × time on duty
    most: int
    missed: int  # intervals


class PlanRecord(Run):
    """With a log, `policies` are of its replay as a whole, and `check` is of fresh traffic."""

    plan: list[PlanRow]
    when: list[str]  # each row's start in words
    pool: str
    roster: str  # the line that gives a scenario this plan
    check: list[TargetRecord]
    judged: int  # intervals that have jobs
    fixed: Rival | None  # one count, whenever the plan has anyone on duty or jobs arrive
    erlang_c: Rival | None
    need: NotRequired[list[int]]  # on duty in each interval, where shifts may bring more
    shifts: NotRequired[list[ShiftRow]]
