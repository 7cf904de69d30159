"""The public Python functions, which `kernelsweep` exports. docs/python-api.md has examples."""

import os
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.sweep import expand_matrix
from kernelsweep.plan.write_plan_file import number_spellings
from kernelsweep.results.table_columns import identity_columns
from kernelsweep.results.write_parquet_tables import with_shapes


def _table(name: str) -> "cached_property[pd.DataFrame]":
    return cached_property(lambda results: results._read(name))


class ResultTables:
    """The tables of one results folder as pandas data frames. Each is read when it is first used."""

    summary = _table("summary")
    comparisons = _table("comparisons")
    samples = _table("samples")
    launches = _table("launches")
    advice = _table("advice")
    activities = _table("activities")
    categories = _table("categories")
    commands = _table("commands")
    best = _table("best")
    source_lines = _table("source_lines")
    machine_code = _table("machine_code")

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._version = self._version_of_summary()

    def __repr__(self) -> str:
        names = (name for name, member in vars(ResultTables).items() if isinstance(member, cached_property))
        return f"<results in {self.folder}: {', '.join(names)}>"

    def _version_of_summary(self) -> tuple[int, int] | None:
        if not (path := self.folder / "summary.parquet").is_file():
            return None
        status = path.stat()
        return status.st_ino, status.st_mtime_ns

    def _read(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.parquet"
        try:
            with path.open("rb") as file:
                return pq.read_table(file).to_pandas()
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or "it is damaged"
            raise KernelsweepError(f"Cannot read {path}: {cause}. `kernelsweep run` writes it again.") from None
        finally:
            # Tables refer to each other's cells by number, which another run may have changed.
            if self._version_of_summary() != self._version:
                raise KernelsweepError(f"A run has replaced the tables in {self.folder}. Call load_results again.")


def load_results(folder: str | os.PathLike[str] = "results") -> ResultTables:
    """The tables of a results folder: `.summary`, `.comparisons`, `.samples` and so on."""
    path = Path(folder).expanduser().absolute()
    if not (path / "summary.parquet").is_file():
        inner = path / "results"
        remedy = f"Did you mean {inner}?" if inner.is_dir() else "Name a project's results folder, after a run."
        raise KernelsweepError(f"{path} has no summary.parquet. {remedy}")
    return ResultTables(path)


def list_cells(config: str | os.PathLike[str] = "config/config.yaml") -> pd.DataFrame:
    """A row for each cell of a config, in the summary's order. Nothing is built, run or written.

    The project folder is the one above the config's if that is named `config`, and otherwise the current one.
    """
    path = Path(config).expanduser().absolute()
    root = path.parents[1] if path.parent.name == "config" else Path.cwd()
    entries = [
        {
            "columns": (columns := cell.columns()),
            "spellings": number_spellings(columns),
            "file": cell.member and cell.member.file,
            "generator": bool(cell.member and cell.member.generate),
        }
        for cell in expand_matrix(root, [str(path)])
    ]
    return pa.table(identity_columns(with_shapes(root, entries, None))).to_pandas()
