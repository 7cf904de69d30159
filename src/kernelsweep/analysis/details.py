"""The detailed tables: timed processes, ncu's launches and CUPTI's activities, beside each cell's identity."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.analysis.cell_results import CellResults
from kernelsweep.analysis.columns import beside_identity
from kernelsweep.analysis.parts import DETAIL_COLUMNS, Result, details_schema
from kernelsweep.store import layout


class Details:
    """One stage's detailed rows."""

    def __init__(self, root: Path, batches: Sequence[str], stage: str) -> None:
        self._stage = stage
        parts = [pq.ParquetFile(root / layout.details_part(b)).read() for b in batches if b.startswith(f"{stage}/")]
        # A part that an earlier version wrote may lack columns.
        self._all = pa.concat_tables([details_schema(stage).empty_table(), *parts], promote_options="default")
        self._rows_of = defaultdict(list)
        for row, record in enumerate(zip(*(self._all[n].to_pylist() for n in ("key", "created_ns")), strict=True)):
            self._rows_of[record].append(row)

    def of(self, result: Result) -> list[pa.Table]:
        """A record's rows are adjacent."""
        numbers = self._rows_of[result.key, result.created_ns]
        return [self._all.slice(numbers[0], len(numbers))]

    def table(self, cells: Sequence[CellResults], identity: pa.Table) -> pa.Table:
        rows, owners, baselines = [], [], []
        for number, cell in enumerate(cells):
            for baseline, result in _shown(cell, self._stage):
                found = self._rows_of[result.key, result.created_ns]
                rows += found
                owners += [number] * len(found)
                baselines += [baseline] * len(found)
        table = self._all.take(pa.array(rows, pa.int64())).select(list(DETAIL_COLUMNS[self._stage]))
        if self._stage == "timing":
            table = table.add_column(0, "baseline", pa.array(baselines, pa.string()))
        return beside_identity(identity, owners, table)


def _shown(cell: CellResults, stage: str) -> Iterator[tuple[str | None, Result]]:
    """The records behind the cell's figures, each with its baseline's label if it is a comparison."""
    comparisons = cell.comparisons if stage == "timing" else []
    if (own := cell.measured(stage)) and not (comparisons and comparisons[0]):
        yield None, own
    for versus, comparison in zip(cell.entry["baselines"], comparisons, strict=False):
        if comparison:
            yield versus["label"], comparison
