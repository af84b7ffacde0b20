"""The `init` command, which has a flag for every key of a trace."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from queuesim import terminal
from queuesim.cli.flags import Force, Json
from queuesim.errors import InputError


def _flag(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


One = str | None
Many = list[str] | None


def init(
    name: Annotated[
        One, Argument(help="A bundled scenario, by default two_queues; or with --from, a new name.")
    ] = None,
    path: Annotated[Path | None, Argument(help="The new file, or its folder.")] = None,
    out: Annotated[Path | None, _flag("DIR", "The same as PATH.")] = None,
    logs: Annotated[
        list[Path] | None, _flag("FILE", "A log; repeat for a queue from each.", "--from")
    ] = None,
    time: Annotated[Many, _flag("COLUMN", "When each job arrived; repeat to join some.")] = None,
    label: Annotated[One, _flag("COLUMN", "Gives a queue for each value.", "--class")] = None,
    size: Annotated[Many, _flag("COLUMN[=FACTOR]", "A job's work; repeat to sum some.")] = None,
    start: Annotated[One, _flag("COLUMN", "When its service began.")] = None,
    end: Annotated[One, _flag("COLUMN", "When it left.")] = None,
    wait: Annotated[One, _flag("COLUMN", "How long it waited.")] = None,
    abandoned: Annotated[Many, _flag("COLUMN=VALUE", "The rows that gave up, or false.")] = None,
    patience: Annotated[One, _flag("TIME", "Its mean, in place of the log's.")] = None,
    concurrency: Annotated[One, _flag("N|inf", "The jobs that a server runs at once.")] = None,
    slowdown: Annotated[
        One, _flag("SHARE|FACTORS", "What each extra job adds, as 0.05; or factors, as 1,1.1,1.4.")
    ] = None,
    where: Annotated[Many, _flag("COLUMN=VALUE", "Use only these rows.")] = None,
    counts: Annotated[One, _flag("COLUMN", "How many jobs each row brings, or false.")] = None,
    interval: Annotated[One, _flag("TIME", "Spread a row's jobs over this time.")] = None,
    unit: Annotated[One, _flag("ns|us|ms|s|min|h|d", "Of numeric stamps.")] = None,
    pattern: Annotated[One, _flag("PATTERN", "Of odd stamps, for strptime.", "--format")] = None,
    duration_format: Annotated[One, _flag("%M:%S|%H:%M", "Of a duration such as 4:38.")] = None,
    timezone: Annotated[One, _flag("ZONE", "Of local stamps, such as Europe/Berlin.")] = None,
    dates: Annotated[One, _flag("day_first|month_first", "How to read 01/02/2024.")] = None,
    decimal: Annotated[One, _flag("point|comma", "The decimal mark.")] = None,
    sheet: Annotated[One, _flag("NAME", "Of an Excel file.")] = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Copy out a bundled scenario, or write one for a log, to start your own from."""
    keys = {
        "sheet": sheet,
        "time": time[0] if time and not time[1:] else time,
        "start": start,
        "end": end,
        "wait": wait,
        "size": _size(size or []),
        "abandoned": False if abandoned == ["false"] else _labels("--abandoned", abandoned or []),
        "where": _labels("--where", where or []),
        "counts": False if counts == "false" else counts,
        "interval": interval and _number(interval),
        "unit": unit,
        "format": pattern,
        "duration_format": duration_format,
        "timezone": timezone,
        "dates": dates,
        "decimal": decimal,
    }
    keys = {key: value for key, value in keys.items() if value not in (None, [], {})}
    server = {"concurrency": _numbers(concurrency), "slowdown": _numbers(slowdown)}
    server = {key: value for key, value in server.items() if value is not None}
    target = path or out or Path()
    if logs:
        from queuesim.setup.starter import write_starter

        mean = patience and {"patience": {"kind": "exponential", "mean": _number(patience)}}
        name = name or logs[0].name.partition(".")[0]
        files = [write_starter(name, target, logs, keys, label, mean or {}, server, force)]
    elif keys or server or label or patience:
        flag = next(iter(keys | server), "class" if label else "patience").replace("_", "-")
        raise InputError(f"--{flag} needs a log, in --from")
    else:
        from queuesim.config.bundle import copy_out

        files = copy_out(name or "two_queues", target, force)
    if json:
        terminal.dump({"format": 1, "files": list(map(str, files))})
    else:
        terminal.say(f"Wrote {' and '.join(map(str, files))}. Try: queuesim run {files[0]}")


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # such as 20ms


def _numbers(text: str | None) -> Any:
    """One, or a list if there are commas. Whole numbers stay whole."""
    if text is None:
        return None
    parts = [part.strip() for part in text.strip("[]").split(",")]
    numbers = [int(part) if part.isdecimal() else _number(part) for part in parts]
    return numbers if numbers[1:] else numbers[0]


def _size(sizes: list[str]) -> str | list[str] | dict[str, float | str]:
    if not any("=" in size for size in sizes):
        return sizes[0] if len(sizes) == 1 else sizes
    from queuesim.config.logs.cells import unit_in

    factors = {}
    for size in sizes:
        column, _, factor = size.rpartition("=") if "=" in size else (size, "", "")
        factors[column] = _number(factor or f"1{unit_in(column) or ''}")
    return factors


def _labels(flag: str, pairs: list[str]) -> dict[str, str | list[str]]:
    """A column that is repeated may have any of its values."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        column, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{flag} takes COLUMN=VALUE, not {pair!r}")
        values.setdefault(column, []).append(value)
    return {column: each if each[1:] else each[0] for column, each in values.items()}
