"""Reads a folder of Parquet result tables for the figures, tables and report."""

import json
from collections.abc import Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.config import result_columns
from kernelsweep.config.figure_and_table_checks import AXES, formulas_of
from kernelsweep.config.figure_and_table_models import Presentation
from kernelsweep.errors import KernelsweepError
from kernelsweep.results.table_columns import METADATA
from kernelsweep.store import layout
from kernelsweep.store.view_specs import read_spec

Row = dict[str, Any]

_REMEDY = "`kernelsweep run results/summary.parquet` writes it from results/raw/"


class Study:
    """A folder of Parquet result tables, with the config's settings for showing them."""

    def __init__(self, results: Path, presentation: Presentation) -> None:
        self.results, self.presentation = results, presentation
        self.column = cache(self._read_column)
        self.ranks = cache(self._ranks)
        self._file = cache(self._open)
        schema = self._file("summary").schema_arrow
        if METADATA not in (schema.metadata or {}):
            raise KernelsweepError(f"{results}/summary.parquet lacks the notes that figures need. {_REMEDY}.")
        about = json.loads(schema.metadata[METADATA])
        self.names: list[str] = schema.names
        self.identity = self.names[: self.names.index("case")]
        self.axes: list[str] = [*AXES, *about["axes"]]
        # By experiment.
        self.tuned_axes: dict[str, list[str]] = about.get("tuned", {})
        self.spellings = {(name, value): text for name, value, text in about["spellings"]}
        expected = [*about["expected"], *ncu_metrics.ALWAYS_SHOWN, ncu_metrics.DURATION]
        # The metrics that a pattern matches are known once something has been profiled.
        expected = [name for name in expected if ":" not in name] if any(self.column("ncu_time_ns")) else expected
        self.formulas = formulas_of(
            presentation, self.identity, self.names, partial(ncu_metrics.may_produce_metric, expected)
        )

    @classmethod
    def of_spec(cls, spec: Path) -> Self:
        """The study in results/, with the settings from a spec file."""
        return cls(layout.RESULTS, Presentation.model_validate(read_spec(spec)["presentation"]))

    def own(self, name: str) -> str:
        """The name of a kernelsweep column in these tables: prefixed if a user's axis has taken the plain name."""
        return name if name in result_columns.COLUMNS else result_columns.own_column(name, self.identity)

    def rows(self, names: Iterable[str], table: str = "summary") -> list[Row]:
        wanted = [*dict.fromkeys(names)]
        columns = (self.column(name) if table == "summary" else self._read_column(name, table) for name in wanted)
        return [dict(zip(wanted, values, strict=True)) for values in zip(*columns, strict=True)]

    def own_rows(self, table: str, *names: str) -> list[tuple[Any, ...]]:
        """A table's rows as tuples of these kernelsweep columns."""
        return [*zip(*(self._read_column(self.own(name), table) for name in names), strict=True)]

    @cached_property
    def experiments(self) -> list[str]:
        return [*dict.fromkeys(self.column("experiment"))]

    @cached_property
    def metric_units(self) -> dict[str, str]:
        names = [self.own("metric"), self.own("unit")]
        distinct = self._read("launches", names).group_by(names, use_threads=False).aggregate([])
        return {metric: unit for metric, unit in zip(*distinct.to_pydict().values(), strict=True) if unit}

    def _ranks(self, *names: str) -> dict[tuple[Any, ...], int]:
        """The rank of each combination of these columns' values, in the order of the config."""
        combinations = dict.fromkeys(zip(*map(self.column, names), strict=True))
        return {values: rank for rank, values in enumerate(combinations)}

    def _read_column(self, name: str, table: str = "summary") -> list[Any]:
        if name not in (file := self._file(table)).schema_arrow.names:
            return [None] * int(file.metadata.num_rows)
        column = self._read(table, [name]).column(name)
        if pa.types.is_timestamp(column.type):
            return [moment and f"{moment:%Y-%m-%d %H:%M:%S} UTC" for moment in column.to_pylist()]
        values: list[Any] = column.to_pylist()
        return values

    def _read(self, table: str, names: list[str]) -> pa.Table:
        try:
            return self._file(table).read(names, use_threads=False)
        except (pa.ArrowException, OSError):
            raise KernelsweepError(
                f"{self.results / table}.parquet is damaged. Copy it again, or delete it: {_REMEDY}."
            ) from None

    def _open(self, table: str) -> pq.ParquetFile:
        path = self.results / f"{table}.parquet"
        try:
            return pq.ParquetFile(path)
        except (pa.ArrowException, OSError):
            problem = "is damaged. Copy it again, or delete it" if path.exists() else "is missing. Copy it here"
            raise KernelsweepError(f"{path} {problem}: {_REMEDY}.") from None
