"""Writes the summary, the tables beside it and the logs of failed cells, from the plan file and the parts."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.analysis import columns
from kernelsweep.analysis.cell_results import CellResults, join_results
from kernelsweep.analysis.details import detail_table
from kernelsweep.analysis.overview import Line, overview
from kernelsweep.analysis.parts import Results
from kernelsweep.analysis.summary_rows import cases_of, comparison_rows, log_path, summary_row
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_DETAIL_TABLES = {"samples": "timing", "launches": "profile", "activities": "trace"}


def write_summary(root: Path) -> None:
    plan = json.loads((root / layout.MANIFEST).read_bytes())
    batches = json.loads((root / layout.BATCHES_IN_USE).read_bytes())
    cells = join_results(plan["cells"], Results.from_parts(root, batches))
    identity = columns.identity_table(plan["cells"])

    lines, owners, comparisons, compared = [], [], [], []
    for number, cell in enumerate(cells):
        for case in cases_of(cell):
            rows = comparison_rows(cell, case)
            lines.append(Line(cell, summary_row(cell, case, rows)))
            owners.append(number)
            comparisons += rows
            compared += [number] * len(rows)

    _write_logs(root, cells)
    for name, stage in _DETAIL_TABLES.items():
        _write(root, name, detail_table(root, batches, stage, cells, identity))
    table = columns.typed_table(comparisons, columns.COMPARISONS)
    _write(root, "comparisons", columns.beside_identity(identity, compared, table))
    write_atomically(root / layout.OVERVIEW, overview(cells, lines).encode(errors="replace"))
    table = columns.typed_table([line.row for line in lines], columns.SUMMARY)
    _write(root, "summary", columns.beside_identity(identity, owners, table))


def _write(root: Path, name: str, table: pa.Table) -> None:
    content = pa.BufferOutputStream()
    pq.write_table(table, content, compression="zstd")
    write_atomically(root / layout.RESULTS / f"{name}.parquet", content.getvalue().to_pybytes())


def _write_logs(root: Path, cells: list[CellResults]) -> None:
    """From the records, so that a failure on another machine has its log here too."""
    shutil.rmtree(root / layout.CELL_LOGS, ignore_errors=True)
    logs = {
        log_path(stage, result): f"{result.status}: {result.reason}\n{result.log or ''}"
        for cell in cells
        for stage, result in cell.stages.items()
        if result.key and result.status != "ok"
    }
    for path, text in logs.items():
        write_atomically(root / path, text.encode())
