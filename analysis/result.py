"""What an experiment found: in memory, in its folder, and loaded back."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from queuesim import limits
from queuesim.config.files import read_text
from queuesim.errors import InputError, suggest
from queuesim.storage import folders

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """Each of `tables` is also an attribute, such as `result.summary` or `result.sweep`."""

    def __init__(
        self,
        provenance: dict[str, Any],
        document: dict[str, Any],
        tables: dict[str, pd.DataFrame],
        policies: dict[str, dict[str, Any]],
    ) -> None:
        self.provenance = provenance  # the resolved scenario, the seed, versions and hashes
        self.document = document  # what `--json` prints
        self.tables = tables
        self.folder: Path | None = None  # where it is stored
        self._policies = policies

    @property
    def kind(self) -> str:
        """Which of run, solve and sweep made it."""
        return str(self.provenance["kind"])

    @property
    def name(self) -> str:
        return str(self.provenance["scenario"]["name"])

    @property
    def finding(self) -> str:
        return str(self.document["finding"])

    @property
    def notes(self) -> list[str]:
        return list(self.document["notes"])

    def figures(self) -> "dict[str, Figure]":
        """Draw every figure that suits this result."""
        from queuesim.analysis.figures import draw

        return draw(self.name, self.document, self.tables)

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Store the tables, policies, figures and report. `force` replaces another run's."""
        with folders.claim(Path(folder), self.provenance, force):
            write(self, Path(folder), force)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables: dict[str, pd.DataFrame] = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"this result has no table '{name}'; {suggest(name, tables)}")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        return f"{self.name}: {self.finding}\nTables: {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        from queuesim.analysis.reporting.report import fragment

        return fragment(self.finding, self.document)


def write(result: Result, folder: Path, force: bool) -> None:
    """Store a result in a folder that has been claimed for it."""
    from queuesim.analysis.figures.style import render
    from queuesim.analysis.reporting.report import page

    files = {f"{name}.csv": folders.to_csv(table) for name, table in result.tables.items()}
    for name, policy in result._policies.items():
        files[f"{name}.json"] = folders.to_json(policy, indent=None).encode()
    figures = result.figures()
    for name, figure in figures.items():
        files |= {f"{name}.{form}": render(figure, form) for form in ("png", "svg")}
    images = {name: files[f"{name}.png"] for name in figures}
    files["report.html"] = page(result.provenance, result.document, images).encode()
    contents = {
        "document": result.document,
        "tables": {name: folders.column_types(table) for name, table in result.tables.items()},
        "policies": list(result._policies),
    }
    folders.write(folder, result.provenance | contents, files, force)
    result.folder = folder


def load_results(folder: str | Path) -> Result:
    """Open what `run`, `solve` or `sweep` stored."""
    folder = Path(folder)
    about = folders.read_manifest(folder)
    if about.get("kind") == "figure3":
        raise InputError(f"{folder}: this holds Figure 3, which `queuesim figure3` redraws")
    try:
        files, document = about.pop("files"), about.pop("document")
        tables, policies = about.pop("tables"), about.pop("policies")
        if not {f"{t}.csv" for t in tables} | {f"{p}.json" for p in policies} <= set(files):
            raise KeyError("files")
        result = Result(
            about,
            document,
            {name: folders.from_csv(folder / f"{name}.csv", tables[name]) for name in tables},
            {p: json.loads(read_text(folder / f"{p}.json", limits.POLICY_BYTES)) for p in policies},
        )
        repr(result)  # which reads the parts that every result has
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise InputError(f"{folder}: the results are damaged ({error!r:.100})") from None
    result.folder = folder
    return result
