"""Read a user's file, and say what is wrong with it in the user's terms."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from queuesim.errors import InputError, suggest

Place = tuple[str | int, ...]

_KINDS = {
    "list_type": "must be a list",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "tuple_type": "must be a list",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "model_attributes_type": "must be a table",
    "string_type": "must be text, in quotes",
    "float_type": "must be a number",
    "int_type": "must be a whole number",
    "int_from_float": "must be a whole number",
    "int_parsing_size": "is too large",
    "finite_number": "must be a finite number",
}


def read_text(path: Path, limit: int) -> str:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is over the limit of {limit // 2**20} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def describe(error: ValidationError, text: str = "", keys: Any = None) -> str:
    """The first faults, each with its key, and its line where the TOML `text` shows it.

    `keys` is what was validated. Without it, a key's path may hold the `kind` of a table.
    """
    faults = error.errors(include_url=False)
    # A list whose only item is bad is also called too short, which misleads.
    faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
    found: dict[Place, list[ErrorDetails]] = {}
    for fault in faults[:1000]:
        found.setdefault(_place(fault, keys), []).append(fault)
    # A value that may take several forms fails as each. Where it has one, the rest are beside
    # the point.
    holders = {place[:i] for place in found for i in range(len(place))}
    lines = []
    for place, each in found.items():
        telling = [fault for fault in each if not _is_of_form(fault)]
        if telling or place not in holders:
            line = _line(text, place) if each[0]["type"] != "missing" else None
            cause = _cause(telling[:1] or each)
            lines.append(
                ": ".join(filter(None, [f"line {line}" if line else "", _path(place), cause]))
            )
    return "\n".join(lines[:3])


def _path(place: Place) -> str:
    """A key as `--set` takes it."""
    steps = (f"[{s}]" if isinstance(s, int) else f'."{s}"' if "." in s else f".{s}" for s in place)
    return "".join(steps).removeprefix(".")


def _place(fault: ErrorDetails, keys: Any) -> Place:
    """Where a fault lies, without the tags by which pydantic tells the forms of a value apart."""
    steps, missing = list(fault["loc"]), fault["type"] == "missing"
    last = [steps.pop()] if missing else []
    if fault["type"] == "unknown_key":
        last = [str(fault["ctx"]["key"])]
    if keys is None:
        return *(step for step in steps if not re.fullmatch(r"<\w+>|\[key\]", str(step))), *last
    place, tagged = [], False
    for i, step in enumerate(steps):
        if isinstance(keys, dict) and step in keys:
            # A kind may also be a key, as `poisson` is. As a tag, it has that key still to come.
            if not tagged and step == str(keys.get("kind")) and (last or steps[i + 1 :]):
                tagged = True
                continue
        elif not (isinstance(keys, list | np.ndarray) and step in range(len(keys))):
            continue
        place.append(step)
        keys, tagged = keys[step], False
    return *place, *last


def _is_of_form(fault: ErrorDetails) -> bool:
    """Whether it says only that the value is not, say, a table or a number."""
    return fault["type"].endswith("_type") or "must be a number, not" in fault["msg"]


def _cause(faults: list[ErrorDetails]) -> str:
    """What is wrong. Several faults are the forms that the value could have had."""
    kind, context, value = faults[0]["type"], faults[0].get("ctx", {}), faults[0]["input"]
    if kind == "missing":
        return "is missing"
    if kind == "union_tag_invalid":
        known = re.findall(r"'(\w+)'", context["expected_tags"])
        return f"unknown kind '{context['tag']}'; {suggest(context['tag'], known)}"
    if kind == "union_tag_not_found":
        return "needs a kind"
    if len(faults) == 1 and kind in ("value_error", "too_long", "too_short", "unknown_key"):
        return _wording(faults[0])
    forms = dict.fromkeys(_wording(fault).partition(", not ")[0] for fault in faults)
    return f"{' or '.join(forms).replace(' or must be', ' or')}, not {value!r:.60}"


def _wording(fault: ErrorDetails) -> str:
    if fault["type"] in ("value_error", "unknown_key"):  # in our own words already
        return fault["msg"].removeprefix("Value error, ")
    cause = re.sub(r"^(Input|String|Tuple|List|Dictionary|Value) ", "", fault["msg"])
    cause = cause.replace("should", "must").replace(" after validation", "")
    return _KINDS.get(fault["type"], cause)


def _line(text: str, place: Sequence[str | int]) -> int | None:
    """Where a key is written, as far as a search for its name can tell."""
    text, start = re.sub(r"(?m)^\s*?#.*", lambda m: "\n" * m[0].count("\n"), text), 0
    if len(place) > 1 and isinstance(place[1], int):
        headers = list(re.finditer(rf"\[\[\s*{re.escape(str(place[0]))}\s*\]\]", text))
        if place[1] < len(headers):
            start, place = headers[place[1]].start(), place[2:]
    for step in place:
        if isinstance(step, str):
            found = re.compile(rf"(?<![\w-]){re.escape(step)}[\"']?\s*[=\].]").search(text, start)
            if found is None:
                return None
            start = found.start()
    return text.count("\n", 0, start) + 1 if text and (start or place) else None
