"""The tidy tables of a study, which `storage.records.study` describes."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from queuesim.analysis.studies.values import written
from queuesim.storage.records.run import Measured, PolicyRecord, estimates
from queuesim.storage.records.study import StudyRecord, Values

_INTERVAL = ("mean", "low", "high")
_TARGET = ("queue", "metric", "limit", *_INTERVAL, "verdict", "within")


def of_study(document: StudyRecord, axes: Mapping[str, list[Any]]) -> dict[str, pd.DataFrame]:
    keys = document["keys"]
    numeric = {key: all(type(value) in (int, float) for value in axes[key]) for key in keys}

    def cells(values: Values) -> list[Any]:
        return [value if numeric[key] else written(value) for key, value in values.items()]

    policies = [
        ((*cells(point["values"]), name), policy)
        for point in document["points"]
        for name, policy in point["policies"].items()
    ]
    rows = [(*where, *row) for where, policy in policies for row in _metrics(policy)]
    columns = [*keys, "policy", "queue", "metric", *_INTERVAL, "status", "targets"]
    tables = {"study": _table(rows, columns, *_INTERVAL)}
    if document["limits"]:
        rows = [
            (*where, *map(target.get, _TARGET))
            for where, policy in policies
            for target in policy.get("verdicts", ())
        ]
        tables["targets"] = _table(rows, [*keys, "policy", *_TARGET], "limit", "within", *_INTERVAL)
        rows = [
            (
                *cells(limit["values"]),
                limit["policy"],
                *(
                    None if end is None else cells({keys[-1]: end})[0]
                    for end in (limit["least"], limit["greatest"])
                ),
            )
            for limit in document["limits"]
        ]
        ends, whole = ["least", "greatest"], all(type(value) is int for value in axes[keys[-1]])
        tables["limits"] = _table(rows, [*keys[:-1], "policy", *ends])
        if numeric[keys[-1]]:
            kinds = dict.fromkeys(ends, "Int64" if whole else "float64")
            tables["limits"] = tables["limits"].astype(kinds)
    if document["failures"]:
        rows = [(*cells(failure["values"]), failure["error"]) for failure in document["failures"]]
        tables["failures"] = _table(rows, [*keys, "error"])
    return tables


def _metrics(policy: PolicyRecord) -> Iterator[tuple[Any, ...]]:
    parts: list[tuple[str | None, Measured]] = [(None, policy)]
    parts += [(queue["name"], queue) for queue in policy.get("queues", ())]
    for queue, part in parts:
        for metric, interval in estimates(part).items():
            yield queue, metric, *interval.values(), part.get("status"), policy.get("targets")


def _table(rows: list[tuple[Any, ...]], columns: list[str], *floats: str) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(floats, float))
    for name in {"queue", "status", "targets"}.intersection(columns):  # text, even if all missing
        table[name] = table[name].astype("str").where(table[name].notna())
    return table
