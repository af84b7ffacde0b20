"""What an experiment found: in memory, in its folder, and loaded back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from queuesim.analysis import report
from queuesim.analysis.reporting.source import Source
from queuesim.arguments import checked
from queuesim.errors import InputError, at, suggest
from queuesim.storage import folders, manifest
from queuesim.storage.tables import column_types, from_csv, to_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """Each of `tables` is also an attribute, such as `result.summary` or `result.sweep`."""

    @checked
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
        self._manifest: Path | None = None  # if it was loaded

    @property
    def kind(self) -> str:
        """Which of run, solve, sweep, study and plan made it."""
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
        from queuesim.analysis.figures.charts import pictures

        with reading(self) as source:
            return {chart.name: figure for chart, figure in pictures(source)}

    @checked
    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Store the tables, policies, figures and report. `force` replaces another run's."""
        with folders.claim(Path(folder), self.provenance, force):
            write(self, Path(folder), force)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables: dict[str, pd.DataFrame] = vars(self).get("tables", {})
        if name == "exact" and (cause := vars(self).get("document", {}).get("no_exact")):
            raise AttributeError(f"this result has no exact values: {cause}")
        if name not in tables:
            raise AttributeError(f"this result has no table '{name}'; {suggest(name, tables)}")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        return f"{self.name}: {self.finding}\nTables: {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        with reading(self) as source:
            return report.fragment(source)


def write(result: Result, folder: Path, force: bool) -> None:
    """Store a result in a folder that has been claimed for it."""
    files = {f"{name}.csv": to_csv(table) for name, table in result.tables.items()}
    for name, policy in result._policies.items():
        files[f"{name}.json"] = manifest.to_json(policy, indent=None).encode()
    with reading(result) as source:
        files |= report.files(source)
    contents = {
        "document": result.document,
        "tables": {name: column_types(table) for name, table in result.tables.items()},
        "policies": list(result._policies),
    }
    folders.write(folder, result.provenance | contents, files, force)
    result.folder = folder


@checked
def load_results(folder: str | Path) -> Result:
    """Open what `run`, `solve`, `sweep`, `study` or `plan` stored."""
    folder = Path(folder)
    about = manifest.read_manifest(folder)
    if about["kind"] == "figure3":
        raise InputError(f"{folder}: this holds Figure 3, which `queuesim figure3` redraws")
    with at(folder / manifest.MANIFEST):
        manifest.check_result(about)
    tables, policies = {}, {}
    for name, types in about["tables"].items():
        text = manifest.read_file(folder, about, f"{name}.csv")
        with at(folder / f"{name}.csv"):
            tables[name] = from_csv(text, types)
    for name in about["policies"]:
        text = manifest.read_file(folder, about, f"{name}.json")
        with at(folder / f"{name}.json"):
            policies[name] = manifest.from_json(text)
    provenance = {key: value for key, value in about.items() if key not in manifest.CONTENTS}
    result = Result(provenance, about["document"], tables, policies)
    result.folder, result._manifest = folder, folder / manifest.MANIFEST
    return result


@contextmanager
def reading(result: Result) -> Iterator[Source]:
    """A record cannot list every key, as metrics vary, so some damage shows only in use."""
    try:
        yield Source(result.provenance, result.document, result.tables)
    except (KeyError, TypeError) as error:
        if result._manifest is None:
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{result._manifest}: this is damaged: {cause}") from error
