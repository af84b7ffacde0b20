import errno
import os
from pathlib import Path

import pytest
from cases import TOML

import queuesim
from queuesim.storage import folders
from queuesim.storage.manifest import read_manifest

ABOUT = {"format": 1, "kind": "run", "id": "a" * 64}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_only_force_replaces_another_run(command):
    Path("s.toml").write_text(TOML)
    assert command("run", "s.toml", "--out", "o").status == 0
    first = contents("o")
    assert command("run", "s.toml", "--out", "o").status == 0
    assert contents("o") == first
    refused = command("run", "s.toml", "--out", "o", "--seed", 2)
    assert (refused.status, contents("o")) == (2, first)
    assert "--force" in refused.err
    Path("o/mine.txt").write_text("kept")
    assert command("solve", "s.toml", "--out", "o", "--force").status == 0
    assert queuesim.load_results("o").kind == "solve"
    assert "mine.txt" in contents("o")
    assert "counts.csv" not in contents("o")


def test_a_full_disk_damages_nothing(tmp_path, monkeypatch):
    folders.write(tmp_path, ABOUT, {"a.csv": b"old"})
    before, room = contents(tmp_path), iter([None])

    def sync(file):
        if next(room, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        folders.write(tmp_path, ABOUT | {"id": "b"}, {"a.csv": b"new"})
    assert contents(tmp_path) == before


def test_a_useless_folder_is_reported_before_the_work(command, monkeypatch):
    Path("file").touch()
    endless = "run", "two_queues", "--set", "learn.budget=1e12", "--out"
    assert "cannot be written there" in command(*endless, "file/o").err
    monkeypatch.setattr(folders, "ROOM", 2**70)
    assert "of the disk is free" in command(*endless, "o").err


def test_one_writer_at_a_time(tmp_path):
    with folders.claim(tmp_path, ABOUT), pytest.raises(queuesim.InputError, match="another"):
        folders.claim(tmp_path, ABOUT).__enter__()


def test_a_users_own_file_is_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(queuesim.InputError, match="not from queuesim"):
        folders.write(tmp_path, ABOUT, {"summary.csv": b"ours"})


@pytest.mark.parametrize("locked", ["result.json", "a.csv", "b.csv", "new.csv", "stale.csv"])
def test_a_file_that_cannot_be_replaced_leaves_the_old_result(tmp_path, monkeypatch, locked):
    folders.write(tmp_path, ABOUT, dict.fromkeys(["a.csv", "b.csv", "stale.csv"], b"old"))
    before = contents(tmp_path)

    def refusing(call):
        def refuse(*paths, **keys):
            if paths[-1] == tmp_path / locked:
                raise PermissionError(errno.EACCES, "Access is denied")
            return call(*paths, **keys)

        return refuse

    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(Path, "unlink", refusing(Path.unlink))
    with pytest.raises(OSError, match=f"Nothing was replaced.*{locked}"):
        folders.write(tmp_path, ABOUT, dict.fromkeys(["a.csv", "new.csv", "b.csv"], b"new"))
    assert contents(tmp_path) == before


def test_a_cut_manifest_is_not_taken_for_another_run(tmp_path):
    (tmp_path / "result.json").write_text('{"format": 1, "ki')
    with pytest.raises(queuesim.InputError, match=r"result.json: this is cut short.*\n.*--force"):
        folders.claim(tmp_path, ABOUT).__enter__()
    with folders.claim(tmp_path, ABOUT, force=True):
        folders.write(tmp_path, ABOUT, {}, force=True)
    assert read_manifest(tmp_path)["id"] == ABOUT["id"]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(queuesim.InputError, match=f"cannot lock files .{os.strerror(number)}"):
        folders.claim(tmp_path / "new" / "folder", ABOUT).__enter__()
    assert not list(tmp_path.iterdir())
