"""From logs to a commented scenario that runs as it stands."""

import math
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from queuesim import limits
from queuesim.config.logs.rows import classes_in
from queuesim.config.scenario import Scenario
from queuesim.errors import CONTROL, InputError, at
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.trace import Trace
from queuesim.setup import sizing
from queuesim.setup.logs import read_logs

CLASSES = 100  # more than this is a column of ids, and not of classes

Keys = dict[str, Any]


class _Pool(NamedTuple):
    servers: int
    reason: str
    size: float  # of the jobs that would load it well, for a log that has no sizes


def write_starter(
    name: str,
    target: Path,
    logs: Sequence[Path],
    trace: Keys,
    label: str | None,
    queue: Keys,
    server: Keys,
    force: bool,
) -> Path:
    """`target` is the new file or its folder, and `label` the column of classes.

    Every queue gets the keys of `queue`, its arrivals those of `trace`, and the pool `server`.
    """
    if "time" not in trace:
        raise InputError("--from needs --time COLUMN, the column that says when each job arrived")
    for log in (log for log in logs if not log.is_file()):
        raise InputError(f"--from {log}: no such file")
    if target.suffix != ".toml":
        target = target / f"{name.removesuffix('.toml')}.toml"
    if target.exists() and (not force or any(map(target.samefile, logs))):
        raise InputError(f"{target} exists; name another file, or replace it with --force")
    throughput = _scenario([{"arrivals": 0}], server).server.throughput
    with _advice_as_flags():
        queues = [each | queue for each in _queues(logs, trace, label)]
        recordings = _read(queues)
        pool = _pool(queues, recordings, throughput)
    for arrivals in (each["arrivals"] for each in queues):
        log = Path(arrivals["file"])
        near = log if log.is_absolute() else os.path.relpath(log.resolve(), target.parent.resolve())
        arrivals["file"] = Path(near).as_posix()
    text = _text(_line(Path(name).name.removesuffix(".toml")), queues, recordings, pool, server)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")
    return target


def _scenario(queues: list[Keys], server: Keys | None = None) -> Scenario:
    keys: Keys = {"time": "continuous", "slot": "1s", "schedulers": ["oldest_first"]}
    with at("--from"):
        return Scenario(queues=queues, server=server or {}, **keys)


def _read(queues: list[Keys]) -> list[Recording]:
    return list(read_logs(_scenario(queues)).whole.values())


def _queues(logs: Sequence[Path], trace: Keys, label: str | None) -> list[Keys]:
    """One for each file, or for each class in each file."""
    queues: dict[str, Keys] = {}
    for log in logs:
        keys: Keys = {"kind": "trace", "file": str(log)} | trace
        checked = _scenario([{"arrivals": keys}]).queues[0].arrivals
        assert isinstance(checked, Trace)
        stem = log.name.partition(".")[0] if logs[1:] else ""
        for value in classes_in(checked, Path(), label, CLASSES) if label else [None]:
            name = _line(stem if value is None else f"{stem} {value or 'blank'}") or "jobs"
            where = {"where": keys.get("where", {}) | {label: value}} if label else {}
            queues[f"{name} {len(queues) + 1}" if name in queues else name] = keys | where
    return [{"name": name, "arrivals": arrivals} for name, arrivals in queues.items()]


def _line(text: str) -> str:
    return CONTROL.sub(" ", text)[:100].strip()


@contextmanager
def _advice_as_flags() -> Iterator[None]:
    """The reader's advice names keys, as in `unit = "d"`, but there is no scenario to hold them."""

    def flags(advice: re.Match[str]) -> str:
        key, flag = advice[1], f"--{advice[1].replace('_', '-')}"
        try:
            value = tomllib.loads(advice[0].strip("`"))[key]
        except tomllib.TOMLDecodeError:
            return f"`{flag}`"
        pairs = value.items() if isinstance(value, dict) else [("", value)]
        values = [
            f"{column}={each}".removeprefix("=") if each is not False else "false"
            for column, some in pairs
            for each in (some if isinstance(some, list) else [some])
        ]
        return f"`{' '.join(f'{flag} {shlex.quote(each)}' for each in values)}`"

    try:
        yield
    except InputError as error:
        keys = "|".join([*Trace.model_fields, "patience"])
        raise InputError(re.sub(rf"`({keys})( = [^`]*)?`", flags, str(error))) from None


def _pool(queues: list[Keys], recordings: list[Recording], throughput: float) -> _Pool:
    """A server does the work of `throughput` plain ones, which each run one job at a time."""
    if not any(log.jobs for log in recordings):
        raise InputError("--counts: the log has no jobs")
    keys, work = queues[0]["arrivals"], sizing.busy_work(recordings) / throughput
    stamped = "start" in keys and "end" in keys
    if stamped and "size" in keys:  # which need not be the time from one to the other
        recordings = _read(
            [each | {"arrivals": each["arrivals"] | {"size": None}} for each in queues]
        )
    if served := sizing.served_in(recordings):
        plain = sizing.most_in_service(served) if stamped else sizing.fitted_to_waits(served)
        count = math.ceil(plain / throughput - 1e-9)
        reason = "the most jobs that the log has in service at once"
        reason = reason if stamped else "what best explains the log's waits"
    else:
        count = sizing.servers_for(work)
        load = work / count if "size" in keys else sizing.LOAD
        reason = f"a load of {load:.2g} in the log's busy hours"
    if throughput != 1:
        reason += f", where a server at its best does the work of {throughput:.3g}"
    if count > limits.SERVERS:
        raise InputError(
            f"this log would need {count:,} servers, over the limit of {limits.SERVERS:,}; "
            "if its sizes are not in seconds, give their factor, as in --size COLUMN=1ms"
        )
    return _Pool(count, reason, sizing.LOAD * count / work if work else 1)


def _text(
    name: str, queues: list[Keys], recordings: list[Recording], pool: _Pool, server: Keys
) -> str:
    sized, jobs = any(len(log.sizes) for log in recordings), sum(log.jobs for log in recordings)
    count, reason, size = pool
    rules = {"oldest_first": "first come, first served"}
    if len(queues) > 1:
        rules["lqf"] = "the longest queue"
        rules["fair"] = "equal shares of work for the busy queues"
    if len(queues) > 1 and sized:
        rules["c_mu"] = "the queue whose jobs are shortest on average"
        rules["shortest_first"] = "the queue whose next job is shortest"
    lines = [
        f"# Made from a log of {jobs:,.0f} jobs. Times are in seconds.",
        f"name = {_toml(name or 'scenario')}",
        'time = "continuous"',
        'slot = "1s"           # the unit of time',
        "# traffic = 1.5       # try more traffic of the same kind",
        "schedulers = [",
        *(f"  {_toml(rule) + ',':20}# {gist}" for rule, gist in rules.items()),
        "]",
        "",
        "[server]",
        f"count = {count:<14}# {reason}",
        *(f"{key} = {_toml(value)}" for key, value in server.items()),
    ]
    for queue, log in zip(queues, recordings, strict=True):
        lines += ["", "[[queues]]", *(f"{key} = {_toml(value)}" for key, value in queue.items())]
        if sized:
            lines += ['# discipline = "shortest"   # take the shortest job, not the oldest']
        else:
            service = {"kind": "exponential", "mean": float(f"{size:.3g}")}
            lines += [f"service = {_toml(service)}   # a placeholder: put in your own"]
        if not (log.patience or "patience" in queue):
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
    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    pairs = (f"{tomlkit.key(key).as_string()} = {_toml(item)}" for key, item in value.items())
    return f"{{ {', '.join(pairs)} }}"
