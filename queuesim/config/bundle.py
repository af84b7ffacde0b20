"""What comes with the package: scenarios to copy out, and the names that a scenario can use."""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path

import queuesim.scenarios
from queuesim.config import plugins
from queuesim.config.tables.rules import kinds
from queuesim.errors import InputError, suggest
from queuesim.policies.hooks import HOOKS
from queuesim.policies.schedulers import serve


def bundled() -> dict[str, Path]:
    folder = Path(queuesim.scenarios.__file__).parent
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def copy_out(name: str, target: Path, force: bool) -> list[Path]:
    """Copy a bundled scenario and its traces to a file or into a folder."""
    if not (source := bundled().get(name.removesuffix(".toml"))):
        raise InputError(f"no bundled scenario is called '{name}'; {suggest(name, bundled())}")
    target = target if target.suffix == ".toml" else target / source.name
    traces = re.findall(r'\bfile = "(.*?)"', source.read_text(encoding="utf-8"))
    copies = {target: source} | {target.with_name(t): source.with_name(t) for t in traces}
    for copy, original in copies.items():
        if not force and copy.exists() and copy.read_bytes() != original.read_bytes():
            raise InputError(f"{copy} exists; name another file, or replace it with --force")
    target.parent.mkdir(parents=True, exist_ok=True)
    for copy, original in copies.items():
        copy.write_bytes(original.read_bytes())
    return list(copies)


def catalogue(files: Iterable[Path]) -> dict[str, dict[str, str]]:
    """Every scenario, rule and learner, with a line on each."""
    for file in files:
        plugins.load_plugin(file)
    texts = {name: path.read_text(encoding="utf-8") for name, path in bundled().items()}
    rules = {
        hook.key: kinds(hook) | {n: _gist(own) for n, own in plugins.own_functions(hook).items()}
        for hook in HOOKS
    }
    rules["schedulers"] = {"serve_<queue>": _gist(serve)} | rules["schedulers"]
    return {
        "scenarios": {name: text.splitlines()[0].lstrip("# ") for name, text in texts.items()},
        **rules,
        "learners": {name: _gist(plugins.find_learner(name)) for name in plugins.learner_names()},
    }


def _gist(documented: object) -> str:
    return inspect.cleandoc(documented.__doc__ or "").partition("\n")[0]
