"""Read a user's file, and say what is wrong with it in the user's terms."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from queuesim.errors import InputError, suggest

_KINDS = {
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


def describe(error: ValidationError, text: str = "") -> str:
    """The first faults, each with its key, and its line where the TOML `text` shows it."""
    faults = error.errors(include_url=False)
    # A list whose only item is bad is also called too short, which misleads.
    faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
    return "\n".join(_one(fault, text) for fault in faults[:3])


def _one(fault: ErrorDetails, text: str) -> str:
    kind, context, value = fault["type"], fault.get("ctx", {}), fault["input"]
    steps, place = list(fault["loc"]), list[str | int]()
    while steps:  # without the tags by which pydantic tells the forms of a value apart
        step = steps.pop(0)
        if step in ("<table>", "service", "gaps") and steps and steps[0] not in ("<table>", "from"):
            steps.pop(0)
        if not (isinstance(step, str) and re.fullmatch(r"<\w+>|\[key\]", step)):
            place.append(step)
    cause = re.sub(r"^(Value error, |(Input|String|Tuple|Dictionary) )", "", fault["msg"])
    cause = _KINDS.get(kind, cause.replace("should", "must").replace(" after validation", ""))
    if kind == "unknown_key":
        place.append(context["key"])
    elif kind == "missing":
        cause = "is missing"
    elif kind == "union_tag_invalid":
        known = re.findall(r"'(\w+)'", context["expected_tags"])
        cause = f"unknown kind '{context['tag']}'; {suggest(context['tag'], known)}"
    elif kind == "union_tag_not_found":
        cause = "needs a kind"
    elif kind not in ("value_error", "too_long", "too_short"):
        cause += f", not {value!r:.60}"
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    line = _line(text, place) if kind != "missing" else None
    return ": ".join(filter(None, [f"line {line}" if line else "", key.lstrip("."), cause]))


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
