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


def detail_table(
    root: Path, batches: Sequence[str], stage: str, cells: Sequence[CellResults], identity: pa.Table
) -> pa.Table:
    parts = [pq.ParquetFile(root / layout.details_part(b)).read() for b in batches if b.startswith(f"{stage}/")]
    # A part that an earlier version wrote may lack columns.
    details = pa.concat_tables([details_schema(stage).empty_table(), *parts], promote_options="default")
    rows_of = defaultdict(list)
    for row, record in enumerate(zip(details["key"].to_pylist(), details["created_ns"].to_pylist(), strict=True)):
        rows_of[record].append(row)

    rows, owners, baselines = [], [], []
    for number, cell in enumerate(cells):
        for baseline, result in _shown(cell, stage):
            found = rows_of[result.key, result.created_ns]
            rows += found
            owners += [number] * len(found)
            baselines += [baseline] * len(found)
    table = details.take(pa.array(rows, pa.int64())).select(list(DETAIL_COLUMNS[stage]))
    if stage == "timing":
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
