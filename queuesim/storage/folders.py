"""A folder of results: written whole or not at all, and never over another run's."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from queuesim.errors import InputError
from queuesim.storage.manifest import MANIFEST, checksum, read_manifest, to_json

ROOM = 20 * 2**20  # bytes that must be free before work starts


def default_folder(about: dict[str, Any]) -> Path:
    slug = "-".join(re.findall(r"[a-z0-9]+", about["scenario"]["name"].lower()))[:40].strip("-")
    return Path("results", f"{slug or 'scenario'}-{about['kind']}-{about['id'][:8]}")


@contextmanager
def claim(folder: Path, about: dict[str, Any], force: bool = False) -> Iterator[None]:
    """Hold the folder for this run, and find out now if it could not be written later."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    with _locked(folder, made):
        own = journal(folder, about)
        unfinished = set(folder.glob(".points-*")) - {own}
        if not force and (_stored_id(folder) not in (None, about["id"]) or unfinished):
            raise InputError(
                f"{folder} holds the results of a different run; "
                "choose another folder, or replace them with --force"
            )
        for abandoned in folder.glob(".writing-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            yield
        finally:
            _remove_if_empty(made)  # the run failed, with nothing to show
        for path in unfinished:
            path.unlink()  # of the run that was replaced


def _locked(folder: Path, made: list[Path]) -> AbstractContextManager[object]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))
            probe.flush()
        if shutil.disk_usage(folder).free < ROOM:
            raise OSError(errno.ENOSPC, f"under {ROOM // 2**20} MB of the disk is free")
        # A soft lock would outlive a killed run, and keep it from resuming.
        return FileLock(folder / ".lock", fallback_to_soft=False).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another queuesim is writing to this folder") from None
    except ValueError as error:
        raise InputError(f"{str(folder)!r} cannot be the name of a folder: {error}") from None
    except OSError as error:
        _remove_if_empty(made)
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP):
            cause = f"its file system cannot lock files ({cause}); choose a folder on a local disk"
        raise InputError(f"{folder}: results cannot be written there: {cause}") from None


def _remove_if_empty(made: list[Path]) -> None:
    """A new folder, and then the parents that were made for it."""
    with suppress(OSError):
        if made and set(os.listdir(made[0])) <= {".lock"}:
            (made[0] / ".lock").unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def journal(folder: Path, about: dict[str, Any]) -> Path:
    """Where a sweep or study keeps its finished points. The name keeps any other's apart."""
    return folder / f".points-{about['id']}.jsonl"


def write(
    folder: Path, manifest: dict[str, Any], files: dict[str, bytes], force: bool = False
) -> None:
    """Put these files in a claimed folder, in place of those of its last run."""
    before = _stored_files(folder)
    if not force and (taken := [n for n in files if n not in before and (folder / n).exists()]):
        raise InputError(f"{folder / taken[0]} is not from queuesim; move it, or use --force")
    data = [name for name in files if name.endswith((".csv", ".json"))]
    listed = {"files": list(files), "checksums": {n: checksum(files[n].decode()) for n in data}}
    # The manifest goes first and the data last, so that the checksums reveal a kill in between.
    order = [MANIFEST, *(name for name in files if name not in data), *data]
    files = files | {MANIFEST: to_json(manifest | listed).encode()}
    with tempfile.TemporaryDirectory(
        prefix=".writing-", dir=folder, ignore_cleanup_errors=True
    ) as staging:
        for name, content in files.items():
            with open(Path(staging, name), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        _swap(folder, Path(staging), [*order, *sorted(before - set(files))])


def _swap(folder: Path, staging: Path, names: list[str]) -> None:
    """Replace each file by the staged one, or remove it if there is none. On failure, undo it."""
    (old := staging / ".old").mkdir()
    for name in names:
        if (folder / name).is_file():
            try:
                os.link(folder / name, old / name)
            except OSError:  # not every file system has links
                shutil.copy2(folder / name, old / name)
    begun = []
    try:
        for name in names:  # renaming needs no room, so a full disk has shown itself by now
            begun.append(name)
            _move(staging / name, folder / name)
    except BaseException as error:
        for name in reversed(begun):
            with suppress(OSError):
                _move(old / name, folder / name)
        if isinstance(error, OSError):
            cause = f"{error.strerror or error}; close it if it is open. Nothing was replaced"
            raise OSError(error.errno, cause, str(folder / begun[-1])) from None
        raise


def _move(source: Path, target: Path) -> None:
    if source.exists():
        os.replace(source, target)
    else:
        target.unlink(missing_ok=True)


def _stored_id(folder: Path) -> str | None:
    if not (folder / MANIFEST).exists():
        return None
    try:
        return str(read_manifest(folder)["id"])
    except InputError as error:
        raise InputError(f"{error}\nChoose another folder, or replace it with --force") from None


def _stored_files(folder: Path) -> set[str]:
    try:
        return set(read_manifest(folder)["files"])
    except InputError:
        return set()
