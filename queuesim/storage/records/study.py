"""The document of a study.

Each of its tables starts with a column for each of `keys`, named as the key is. A column holds
numbers if all of that key's values are numbers, and otherwise text, with tables and lists as JSON.
Rows follow the points, among which the last key changes fastest. `queue` is missing (NaN, and empty
in the file) for the whole system.

| table | further columns | a row for each |
|---|---|---|
| `study` | policy, queue, metric, mean, low, high, status, targets | point, policy, queue, metric |
| `targets` | policy, queue, metric, limit, mean, low, high, verdict, within | point and target |
| `limits` | policy, least, greatest | policy and value of the other keys |

In `study`, `status` is that of the row's queue, or of the whole system, and `targets` is the
policy's verdict on all its targets together. `limits` has no column for the last key: `least` and
`greatest` are values of that key, and are missing where the targets are never met. `targets` and
`limits` exist only if there are targets, and `failures` (with the column `error`) only if a point
failed. A failed point has no other rows.
"""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from queuesim.storage.records.run import Learning, PolicyRecord

Values = dict[str, Any]  # by varied key


class StudyPoint(TypedDict):
    """The varied keys' values, and what `run` finds there."""

    values: Values
    policies: dict[str, PolicyRecord]
    best: str
    load: float | None
    unit: float | None
    replay: NotRequired[bool | None]
    learning: Learning | None
    finding: str
    notes: list[str]


class Limit(TypedDict):
    """The least and the greatest value of the last key at which a policy meets every target."""

    policy: str
    values: Values  # of the other keys
    least: Any
    greatest: Any


class StudyFailure(TypedDict):
    values: Values
    error: str


class StudyRecord(TypedDict):
    format: NotRequired[int]
    keys: list[str]  # those that vary, in order
    unit: float | None  # the seconds in one unit of time, where tables and figures name units
    points: list[StudyPoint]
    limits: list[Limit]
    failures: list[StudyFailure]
    answer: Values | None  # the point that the finding speaks of
    finding: str
    notes: list[str]
