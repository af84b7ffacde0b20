import errno
import os
from pathlib import Path

import pandas as pd
import pytest
from cases import TOML
from hypothesis import given
from hypothesis import strategies as st

import queuesim
from queuesim.storage import folders

ABOUT = {"format": 1, "id": "a" * 64}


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


@given(st.lists(st.text("=+-@' ,\"1a", min_size=1) | st.sampled_from(["NA", "nan"]), min_size=1))
def test_text_in_a_csv_is_no_formula_and_comes_back(tmp_path_factory, names):
    table = pd.DataFrame({"name": names, "value": -1 / 3})
    (path := tmp_path_factory.getbasetemp() / "t.csv").write_bytes(folders.to_csv(table))
    assert not pd.read_csv(path, dtype=str, na_filter=False)["name"].str.match(r"\s*[=+\-@]").any()
    assert folders.from_csv(path, folders.column_types(table)).equals(table)
