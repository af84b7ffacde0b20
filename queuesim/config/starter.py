"""From a log to a commented scenario that runs as it stands."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from queuesim import limits
from queuesim.config.logs.csv_table import CsvTable
from queuesim.config.logs.reading import read_traces
from queuesim.config.scenario import Scenario
from queuesim.errors import CONTROL, InputError, at
from queuesim.model.arrivals.recording import Trace

LOAD = 0.8
MOST_LOAD = 0.95
CLASSES = 100  # more than this is a column of ids, and not of classes


class Columns(NamedTuple):
    """What the flags say of the log."""

    time: Sequence[str]
    label: str | None  # the column of classes
    sizes: Sequence[str]  # each COLUMN or COLUMN=FACTOR
    pattern: str | None


def write_starter(name: str, target: Path, log: Path, columns: Columns, force: bool) -> Path:
    """`target` is the new file or its folder."""
    time, label, sizes, pattern = columns
    if not time:
        raise InputError("--from needs --time COLUMN, the column that says when each job arrived")
    if target.suffix != ".toml":
        target = target / f"{name.removesuffix('.toml')}.toml"
    if target.exists() and (not force or (log.exists() and target.samefile(log))):
        raise InputError(f"{target} exists; name another file, or replace it with --force")
    keys: dict[str, Any] = {"kind": "trace", "file": str(log)}
    keys["time"] = time[0] if len(time) == 1 else list(time)
    keys |= {"format": pattern} if pattern else {}
    keys |= {"size": _size(sizes)} if sizes else {}
    classes, unit = _survey(log, time[0], label)
    keys |= {"unit": unit} if unit != "s" and not pattern else {}
    queues = {
        queue: keys | ({"where": {label: value}} if label else {})
        for queue, value in _named(classes).items()
    }
    rate, work = _traffic(queues)
    near = log if log.is_absolute() else os.path.relpath(log.resolve(), target.parent.resolve())
    file = Path(near).as_posix()
    queues = {queue: arrivals | {"file": file} for queue, arrivals in queues.items()}
    text = _text(
        _line(Path(name).name.removesuffix(".toml")), queues, rate, work if sizes else None
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")
    return target


def _size(sizes: Sequence[str]) -> str | dict[str, float | str]:
    if len(sizes) == 1 and "=" not in sizes[0]:
        return sizes[0]
    factors: dict[str, float | str] = {}
    for size in sizes:
        column, _, factor = size.rpartition("=") if "=" in size else (size, "", "1")
        try:
            factors[column] = float(factor)
        except ValueError:
            factors[column] = factor  # such as 20ms
    return factors


def _survey(log: Path, time: str, label: str | None) -> tuple[list[str], str]:
    """The classes, the commonest first; and the unit of stamps that count from 1970."""
    if not log.is_file():
        raise InputError(f"--from {log}: no such file")
    counts, first = Counter[str](), ""
    for _, cells in CsvTable(Path(), str(log), [time, label or time]).chunks():
        first = first or cells[time][0]
        if label is None:
            break
        counts.update(cells[label])
        if len(counts) > CLASSES:
            raise InputError(
                f"{log}: {label} has over {CLASSES} different values, and each would be a queue; "
                "name a column with fewer, or leave out --class"
            )
    whole = first.partition(".")[0]
    unit = {13: "ms", 16: "us", 19: "ns"}.get(len(whole), "s") if whole.isdecimal() else "s"
    return [value for value, _ in counts.most_common()] or ["jobs"], unit


def _named(classes: list[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for value in classes:
        name = _line(value) or "blank"
        named[f"{name} {len(named) + 1}" if name in named else name] = value
    return named


def _line(text: str) -> str:
    return CONTROL.sub(" ", text)[:100].strip()


def _traffic(queues: dict[str, dict[str, Any]]) -> tuple[float, float]:
    """The jobs, and the seconds of work, that arrive in a second."""
    tables = [{"name": name, "arrivals": arrivals} for name, arrivals in queues.items()]
    with at("--from"):
        scenario = Scenario(time="continuous", queues=tables, schedulers=["lqf"])
    traces = {q.name: q.arrivals for q in scenario.queues if isinstance(q.arrivals, Trace)}
    try:
        recordings = read_traces(traces, Path(), "1s", True).recordings.values()
    except InputError as error:
        # The scenario that would hold `dates` is not written yet.
        advice = 'give a pattern, such as --format "%d/%m/%Y %H:%M"'
        raise InputError(re.sub("set dates = .*", advice, str(error))) from None
    rate = sum(each.mean_rate() for each in recordings)
    return rate, sum(float(each.job_sizes().sum()) / each.length for each in recordings)


def _servers(work: float) -> int:
    near = {max(math.floor(work / LOAD), 1), max(math.ceil(work / LOAD), 1)}
    count = min((n for n in near if work / n < MOST_LOAD), key=lambda n: abs(work / n - LOAD))
    if count > limits.SERVERS:
        raise InputError(
            f"this log would need {count:,} servers, over the limit of {limits.SERVERS:,}; "
            "if its sizes are not in seconds, give their factor, as in --size COLUMN=1ms"
        )
    return count


def _text(name: str, queues: dict[str, dict[str, Any]], rate: float, work: float | None) -> str:
    count, rules = _servers(rate if work is None else work), {}
    rules["oldest_first"] = "first come, first served"
    if len(queues) > 1:
        rules["lqf"] = "the longest queue"
        rules["fair"] = "equal shares of work for the busy queues"
    if len(queues) > 1 and work is not None:
        rules["c_mu"] = "the queue whose jobs are shortest on average"
        rules["shortest_first"] = "the queue whose next job is shortest"
    lines = [
        f"# Made from a log of {rate:.4g} jobs a second. Times are in seconds.",
        f"name = {_toml(name or 'scenario')}",
        'time = "continuous"',
        'slot = "1s"           # the unit of time',
        "# traffic = 1.5       # try more traffic of the same kind",
        "schedulers = [",
        *(f"  {_toml(rule) + ',':20}# {gist}" for rule, gist in rules.items()),
        "]",
        "",
        "[server]",
        f"count = {count:<14}# a load of {LOAD if work is None else work / count:.2g}",
    ]
    for queue, arrivals in queues.items():
        lines += ["", "[[queues]]", f"name = {_toml(queue)}", f"arrivals = {_toml(arrivals)}"]
        if work is None:
            service = {"kind": "exponential", "mean": float(f"{LOAD * count / rate:.3g}")}
            lines += [f"service = {_toml(service)}   # a placeholder: put in your own"]
        else:
            lines += [
                '# discipline = "shortest"   # take this queue\'s shortest job, not its oldest'
            ]
        lines += ['# patience = "30s"          # a job that has waited so long leaves']
        lines += ['# targets = { wait_p99 = "2s" }']
    lines += [
        "",
        "# With targets, `queuesim study` finds the fewest servers that meet them.",
        "# [study]",
        f'# vary = {{ "server.count" = {{ from = {count}, to = {2 * count + 2}, '
        f"step = {count // 10 + 1} }} }}",
    ]
    return "\n".join(lines) + "\n"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if key.isascii() and key.isidentifier() else _toml(key) for key in value)
        pairs = (f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    # A JSON string, number or list is TOML too, but for this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
