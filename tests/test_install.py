"""The package as others get it: from a git URL, through a wheel, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHIPPED = ["queuesim", "learners", "analysis", "scenarios"]
METADATA = "setup.cfg", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"
CACHES = shutil.ignore_patterns("__pycache__")


@pytest.mark.slow
def test_it_runs_beside_a_users_own_analysis_py(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=CACHES)
    for file in METADATA:
        shutil.copy(ROOT / file, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "test"]:
        subprocess.run([*git, *step], cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "-w", tmp_path, f"git+{source.as_uri()}"], check=True
    )
    subprocess.run([*pip, "install", "--no-deps", "-t", site, *tmp_path.glob("*.whl")], check=True)
    work.mkdir()
    for name in "analysis", "learners", "scenarios":
        (work / f"{name}.py").write_text("raise SystemExit('the wrong module')")

    def run(*arguments):
        paths = {"PYTHONPATH": os.pathsep.join(map(str, [work, site]))}
        return subprocess.check_output(arguments, cwd=work, env=os.environ | paths, text=True)

    assert str(site) in run(
        sys.executable, "-c", "import queuesim.analysis as a; print(a.__file__)"
    )
    quick = ["--set", "learn={budget=1e3}", "--set", "simulate.replications=1", "--engine", "simpy"]
    found = json.loads(
        run(site / "bin/queuesim", "run", "requests", "--json", "--out", "o", *quick)
    )
    assert "learned" in found["policies"]
    assert (work / "o/report.html").exists()


@pytest.mark.slow
def test_the_source_distribution_is_whole(tmp_path):
    source = tmp_path / "source"
    for folder in *SHIPPED, "tests", "docs", "benchmarks", ".ci":
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=CACHES)
    for file in *METADATA, "CHANGELOG.md", "Makefile":
        shutil.copy(ROOT / file, source)
    walked = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
    wanted = {path.relative_to(source).as_posix() for path in walked}
    build = [sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        assert wanted - {name.partition("/")[2] for name in archive.getnames()} == set()
