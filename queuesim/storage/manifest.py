"""`result.json`, which says what a folder holds, and by which a damaged folder is known."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from queuesim import limits
from queuesim.config.files import describe, read_text
from queuesim.errors import InputError, at
from queuesim.storage.identity import FORMAT
from queuesim.storage.records.plan import PlanRecord
from queuesim.storage.records.run import Run
from queuesim.storage.records.solve import Solve
from queuesim.storage.records.study import StudyRecord
from queuesim.storage.records.sweep import SweepRecord

MANIFEST = "result.json"
CONTENTS = "document", "tables", "policies", "files", "checksums"  # its other keys are provenance


RECORDS: dict[str, Any] = {"run": Run, "solve": Solve, "sweep": SweepRecord, "study": StudyRecord}
RECORDS["plan"] = PlanRecord


class _Manifest(TypedDict):
    format: int
    kind: str
    id: str
    files: list[str]
    checksums: NotRequired[dict[str, str]]  # of the tables and policies; release 0.1 wrote none


class _Named(TypedDict):
    name: str


class _Result(TypedDict):
    seed: int
    scenario: _Named
    plugins: dict[str, str]
    inputs: dict[str, str]
    versions: dict[str, str]
    document: dict[str, Any]
    tables: dict[str, dict[str, Literal["float64", "int64", "Int64", "bool", "str"]]]
    policies: list[str]


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    with at(folder):
        try:
            found = path.exists()
        except OSError as error:
            raise InputError(error.strerror) from None
        if not found and any(folder.glob(".points-*")):
            raise InputError(
                "this sweep, study or plan is unfinished; repeat its command to resume it"
            )
        if not found:
            raise InputError(f"no results are stored there ({MANIFEST} is missing)")
    text = read_text(path, limits.POLICY_BYTES)
    with at(path):
        manifest = from_json(text)
        if isinstance(written := manifest.get("format"), int) and written > FORMAT:
            raise InputError(f"format {written} needs a newer queuesim")
        _check(_Manifest, manifest)
        if any(Path(name).name != name or name in ("", "..") for name in manifest["files"]):
            raise InputError("it names a file outside its folder")
    return manifest


def check_result(manifest: dict[str, Any]) -> None:
    """Refuse a manifest that lacks part of a result of its kind."""
    if manifest["kind"] not in RECORDS:
        raise InputError(f"a result of kind {manifest['kind']!r:.60} needs a newer queuesim")
    _check(_Result, manifest)
    _check(RECORDS[manifest["kind"]], manifest["document"], "in its document, ")


def read_file(folder: Path, manifest: dict[str, Any], name: str) -> str:
    """A table or policy, provided that it is the one which was stored with this manifest."""
    if name not in manifest["files"]:
        raise InputError(f"{folder / MANIFEST}: this is damaged: it does not list {name}")
    text = read_text(folder / name, limits.TRACE_BYTES)
    if "checksums" in manifest and manifest["checksums"].get(name) != checksum(text):
        raise InputError(
            f"{folder / name}: this is damaged: it was cut short or edited, or is from another "
            f"run than {MANIFEST}; repeat the command that stored it"
        )
    return text


def checksum(text: str) -> str:
    """Blind to line endings, which git may change."""
    return hashlib.sha256(text.replace("\r\n", "\n").replace("\r", "\n").encode()).hexdigest()


def to_json(document: Any, indent: int | None = 1) -> str:
    return json.dumps(document, indent=indent, allow_nan=False) + "\n"


def from_json(text: str) -> dict[str, Any]:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a number")

    try:
        found = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is cut short or damaged: not valid JSON ({error})") from None
    if not isinstance(found, dict):
        raise InputError("this is damaged, or not from queuesim: it holds no table")
    return found


def _check(record: Any, found: dict[str, Any], where: str = "") -> None:
    try:
        TypeAdapter(record).validate_python(found, strict=True)
    except ValidationError as error:
        cause = describe(error, keys=found).partition("\n")[0]
        raise InputError(f"this is damaged, or not from queuesim: {where}{cause}") from None
