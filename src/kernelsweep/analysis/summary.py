"""Writes the summary, the tables beside it and the logs of failed cells, from the plan file and the parts."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.analysis import columns
from kernelsweep.analysis.cell_results import CellResults, join_results
from kernelsweep.analysis.details import Details
from kernelsweep.analysis.overview import Line, overview
from kernelsweep.analysis.parts import Results
from kernelsweep.analysis.reductions import Row
from kernelsweep.analysis.summary_rows import cases_of, comparison_rows, log_path, summary_row
from kernelsweep.analysis.trace_figures import categories_from_tables
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_DETAIL_TABLES = {"samples": "timing", "launches": "profile", "activities": "trace"}


def write_summary(root: Path) -> None:
    plan = json.loads((root / layout.MANIFEST).read_bytes())
    batches = json.loads((root / layout.BATCHES_IN_USE).read_bytes())
    cells = join_results(plan["cells"], Results.from_parts(root, batches))
    identity = columns.identity_table(plan["cells"])

    details = {stage: Details(root, batches, stage) for stage in _DETAIL_TABLES.values()}
    for cell in cells:
        cell.categories = _categories(cell, details["trace"])

    lines, owners, comparisons = [], [], []
    for number, cell in enumerate(cells):
        comparisons.append(own := list[Row]())
        for case in cases_of(cell):
            rows = comparison_rows(cell, case)
            lines.append(Line(cell, summary_row(cell, case, rows)))
            owners.append(number)
            own += rows

    _write_logs(root, cells)
    for name, stage in _DETAIL_TABLES.items():
        _write(root, name, details[stage].table(cells, identity))
    _write(root, "advice", _by_cell(identity, [*map(_advice, cells)], columns.ADVICE))
    _write(root, "categories", _by_cell(identity, [cell.categories for cell in cells], columns.CATEGORIES))
    _write(root, "comparisons", _by_cell(identity, comparisons, columns.COMPARISONS))
    write_atomically(root / layout.OVERVIEW, overview(cells, lines).encode(errors="replace"))
    table = columns.typed_table([line.row for line in lines], columns.SUMMARY)
    _write(root, "summary", columns.beside_identity(identity, owners, table))


def _categories(cell: CellResults, activities: Details) -> list[Row]:
    if not (trace := cell.measured("trace")):
        return []
    # A part that an earlier version wrote has none.
    if cell.entry["categories"] or "categories" not in trace.figures:
        return categories_from_tables(activities.of(trace), trace.figures, cell.entry["categories"])
    return list(trace.figures["categories"])


def _advice(cell: CellResults) -> list[Row]:
    return list(profile.figures.get("advice", [])) if (profile := cell.measured("profile")) else []


def _by_cell(identity: pa.Table, rows: Sequence[list[Row]], types: Mapping[str, Any]) -> pa.Table:
    owners = [number for number, own in enumerate(rows) for _ in own]
    return columns.beside_identity(identity, owners, columns.typed_table([row for own in rows for row in own], types))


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
