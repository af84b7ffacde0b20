"""A folder of results: written whole or not at all, and never over another run's."""

import errno
import hashlib
import io
import json
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from queuesim import limits
from queuesim.config.files import read_text
from queuesim.errors import InputError

FORMAT = 1
MANIFEST = "result.json"
ROOM = 20 * 2**20  # bytes that must be free before work starts
_PACKAGES = ("queuesim-learn", "numba", "numpy", "pandas", "scipy", "simpy")
_FORMULA = r"^(?=[\s=+\-@'])"  # the quote is itself quoted, so that reading can undo this


def provenance(
    kind: str, scenario: dict[str, Any], plugins: dict[str, str], inputs: dict[str, str]
) -> dict[str, Any]:
    """What was run. Equal `id`s mean equal numbers; the engine and the workers play no part."""
    given = {"scenario": scenario, "plugins": plugins, "inputs": inputs}
    digest = hashlib.sha256(json.dumps([kind, given]).encode()).hexdigest()
    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    about = {"format": FORMAT, "kind": kind, "id": digest, "seed": scenario["seed"]}
    return about | given | {"versions": versions}


def default_folder(about: dict[str, Any]) -> Path:
    slug = "-".join(re.findall(r"[a-z0-9]+", about["scenario"]["name"].lower()))[:40].strip("-")
    return Path("results", f"{slug or 'scenario'}-{about['kind']}-{about['id'][:8]}")


@contextmanager
def claim(folder: Path, about: dict[str, Any], force: bool = False) -> Iterator[None]:
    """Hold the folder for this run, and find out now if it could not be written later."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))
            probe.flush()
        if shutil.disk_usage(folder).free < ROOM:
            raise OSError(errno.ENOSPC, f"under {ROOM // 2**20} MB of the disk is free")
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another queuesim is writing to this folder") from None
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{folder}: results cannot be written there: {cause}") from None
    with lock:
        unfinished = [path for path in folder.glob(".points-*") if about["id"] not in path.name]
        finished = (folder / MANIFEST).exists() and _stored_id(folder) != about["id"]
        if not force and (finished or unfinished):
            raise InputError(
                f"{folder} holds the results of a different run; "
                "choose another folder, or replace them with --force"
            )
        for abandoned in folder.glob(".writing-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            yield
        finally:
            if made and set(os.listdir(folder)) <= {".lock"}:  # failed, with nothing to show
                with suppress(OSError):
                    (folder / ".lock").unlink(missing_ok=True)
                    for path in made:
                        path.rmdir()
        for path in unfinished:
            path.unlink()


def journal(folder: Path, about: dict[str, Any]) -> Path:
    """Where a sweep keeps its finished points. The name keeps any other sweep's apart."""
    return folder / f".points-{about['id']}-{_version(_PACKAGES[0])}.jsonl"


def write(
    folder: Path, manifest: dict[str, Any], files: dict[str, bytes], force: bool = False
) -> None:
    """Put these files in a claimed folder, in place of those of its last run."""
    before = _stored_files(folder)
    if not force and (taken := [n for n in files if n not in before and (folder / n).exists()]):
        raise InputError(f"{folder / taken[0]} is not from queuesim; move it, or use --force")
    # Listed first, so that a folder is still known for ours if the renaming is cut short.
    files = {MANIFEST: to_json(manifest | {"files": list(files)}).encode(), **files}
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as staging:
        for name, content in files.items():
            with open(Path(staging, name), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name in files:  # renaming needs no room, so a full disk has shown itself by now
            os.replace(Path(staging, name), folder / name)
    for name in before - set(files):
        (folder / name).unlink(missing_ok=True)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.exists() and any(folder.glob(".points-*")):
        raise InputError(f"{folder}: this sweep is unfinished; repeat its command to resume it")
    if not path.exists():
        raise InputError(f"{folder}: no results are stored there ({MANIFEST} is missing)")
    try:
        manifest: dict[str, Any] = json.loads(read_text(path, limits.POLICY_BYTES))
        if manifest["format"] > FORMAT:
            raise InputError(f"{path}: format {manifest['format']} needs a newer queuesim")
        if any(Path(name).name != name or name == ".." for name in manifest["files"]):
            raise InputError(f"{path}: it names a file outside its folder")
    except (json.JSONDecodeError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: this is damaged, or not from queuesim ({error})") from None
    return manifest


def to_json(document: Any, indent: int | None = 1) -> str:
    return json.dumps(document, indent=indent, allow_nan=False) + "\n"


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows as JSON can hold them."""
    table = table.replace(float("inf"), float("nan"))
    return table.astype(object).where(table.notna(), None).to_dict("records")


def column_types(table: pd.DataFrame) -> dict[str, str]:
    kinds = {"f": "float64", "i": "int64", "b": "bool"}
    return {str(name): kinds.get(dtype.kind, "str") for name, dtype in table.dtypes.items()}


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets a leading quote."""
    text = [name for name, kind in column_types(table).items() if kind == "str"]
    safe = table.assign(**{name: table[name].replace(_FORMULA, "'", regex=True) for name in text})
    return safe.to_csv(index=False, lineterminator="\n").encode()


def from_csv(path: Path, types: dict[str, str]) -> pd.DataFrame:
    text = io.StringIO(read_text(path, limits.TRACE_BYTES))
    try:
        # Floats are read as text, because pandas' own parser may miss the last bit.
        floats = {name: kind for name, kind in types.items() if kind == "float64"}
        raw: Any = types | dict.fromkeys(floats, "object")
        table = pd.read_csv(text, dtype=raw, keep_default_na=False, na_values=[""])
        table = table[list(types)].astype(floats)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: this table is damaged ({error!s:.100})") from None
    names = [name for name, kind in types.items() if kind == "str"]
    return table.assign(**{name: table[name].str.removeprefix("'") for name in names})


def _stored_id(folder: Path) -> str | None:
    try:
        return read_manifest(folder).get("id")
    except InputError:
        return None


def _stored_files(folder: Path) -> set[str]:
    return set(read_manifest(folder)["files"]) if _stored_id(folder) else set()


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
