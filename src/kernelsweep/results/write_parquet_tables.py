"""Writes the summary, the other tables and the logs of failed cells, from the plan file and the Parquet cache.

It also adds the shape of each cell's matrix to the tables.
"""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.config.result_columns import SHAPE
from kernelsweep.model.stage_registry import STAGES
from kernelsweep.python_gc import gc_paused
from kernelsweep.readers.matrix_shapes import matrix_shape
from kernelsweep.results import table_columns
from kernelsweep.results.arrow_types import INTEGER
from kernelsweep.results.cell_results import CellResults, join_results, write_logs
from kernelsweep.results.code_tables import machine_code_rows, source_line_rows
from kernelsweep.results.detail_tables import Details, command_rows
from kernelsweep.results.latest_results import Results
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.row_warnings import warn_of_mixed_machines
from kernelsweep.results.summary_rows import cases_of, comparison_rows, summary_row
from kernelsweep.results.terminal_overview import Line, overview
from kernelsweep.results.trace_metrics import categories_from_tables
from kernelsweep.results.verdict_columns import add_verdicts
from kernelsweep.results.why.comparisons import add_explanations
from kernelsweep.results.winners import Best, rank_cells
from kernelsweep.store import layout
from kernelsweep.store.atomic import replacing, write_atomically
from kernelsweep.store.output_freshness import code_checksum, load_verdict_cache, save_verdict_cache, store_checksums
from kernelsweep.store.plan_file import read_plan

_UNKNOWN_SHAPE = (None, None, None)

_DETAIL_TABLES = {stage.table: stage.name for stage in STAGES.values() if stage.table}


@gc_paused()
def write_summary(root: Path) -> None:
    entries, outdated, fingerprint = read_plan((root / layout.PLAN_FILE).read_bytes())
    batches = json.loads((root / layout.PARTS_IN_USE).read_bytes())
    cells = join_results(entries, results := Results(root, batches, for_details=True, outdated=outdated))
    identity = table_columns.identity_table(with_shapes(root, entries, results))
    save_verdict_cache(root, add_verdicts(cells, load_verdict_cache(root)))
    warn_of_mixed_machines(cells)

    details = {stage: Details(root, batches, stage) for stage in _DETAIL_TABLES.values()}
    for cell in cells:
        cell.categories = _categories(cell, details["trace"])

    # Arrow does most of this without the GIL.
    with ThreadPoolExecutor(1) as executor:
        written = [
            executor.submit(_write, root, n, details[s].tables(cells, identity)) for n, s in _DETAIL_TABLES.items()
        ]
        summary = _write_small_outputs(root, cells, identity)
        for each in written:
            each.result()
    # Written last, so that if the summary exists, the other tables do too.
    notes = summary.schema.metadata | {table_columns.FINGERPRINT: json.dumps(fingerprint)}
    _write(root, "summary", [summary.replace_schema_metadata(notes)])
    store_checksums(root, layout.SUMMARY_FILES)


def _write_small_outputs(root: Path, cells: Sequence[CellResults], identity: pa.Table) -> pa.Table:
    """Writes the logs, the overview and the small tables. Returns the summary, which is still to be written."""
    summary, comparisons = list[list[Row]](), list[list[Row]]()
    for cell in cells:
        by_case = {case: comparison_rows(cell, case) for case in cases_of(cell)}
        summary.append([summary_row(cell, case, rows) for case, rows in by_case.items()])
        comparisons.append([row for rows in by_case.values() for row in rows])
    add_explanations(cells, summary, comparisons)
    best = rank_cells(cells, summary)
    lines = [Line(cell, row) for cell, rows in zip(cells, summary, strict=True) for row in rows]

    shutil.rmtree(root / layout.CELL_LOGS, ignore_errors=True)
    write_logs(root, cells)
    _write(root, "advice", [_by_cell(identity, [*map(_advice, cells)], table_columns.ADVICE)])
    _write(root, "categories", [_by_cell(identity, [cell.categories for cell in cells], table_columns.CATEGORIES)])
    _write(root, "commands", [_by_cell(identity, command_rows(cells), table_columns.COMMANDS)])
    _write(root, "source_lines", [_by_cell(identity, [*map(source_line_rows, cells)], table_columns.SOURCE_LINES)])
    _write(root, "machine_code", [_by_cell(identity, machine_code_rows(cells), table_columns.MACHINE_CODE)])
    _write(root, "comparisons", [_by_cell(identity, comparisons, table_columns.COMPARISONS)])
    _write(root, "best", [_best_table(identity, best)])
    write_atomically(root / layout.OVERVIEW, overview(cells, lines, best).encode(errors="replace"))
    return _by_cell(identity, summary, table_columns.SUMMARY)


def _best_table(identity: pa.Table, best: Sequence[Best]) -> pa.Table:
    rows = table_columns.typed_table([each.row for each in best], table_columns.BEST)
    table = table_columns.with_identity(identity, [each.cell for each in best], rows)
    for name in {name for each in best for name in each.unknown} & {*identity.column_names}:
        kept = pa.array([None if name in each.unknown else row for row, each in enumerate(best)], INTEGER)
        table = table.set_column(table.column_names.index(name), name, table[name].take(kept))
    return table


def with_shapes(
    root: Path, entries: Sequence[Mapping[str, Any]], results: Results | None
) -> Sequence[Mapping[str, Any]]:
    """The entries with three more columns for the shape of their matrix, if any has a dataset file or generator.

    The shape comes from the dataset's file, or from the record of the job that generated it. An attribute of the same
    name wins. Without `results`, generated datasets have no shape, and nothing is written.
    """
    if not any(entry["file"] or entry["generator"] for entry in entries):
        return entries
    files = {entry["file"] for entry in entries if entry["file"]}
    of_files = _shapes_of_files(root, files, updates_cache=results is not None)
    shaped = []
    for entry in entries:
        generated = results and results.newest_good_build.get(entry["generator"])
        shape = generated.metrics.get("shape") if generated else of_files.get(entry["file"])
        columns = entry["columns"] | dict(zip(SHAPE, shape or _UNKNOWN_SHAPE, strict=True)) | entry["columns"]
        shaped.append({**entry, "columns": columns})
    return shaped


def _shapes_of_files(root: Path, files: set[str], updates_cache: bool) -> dict[str, Any]:
    """The matrix shape of each file. Cached between runs, since a large matrix takes seconds to count."""
    known, signatures = dict[str, Any](), {file: _signature(root / file) for file in sorted(files)}
    with suppress(OSError, ValueError):
        known = json.loads((root / layout.SHAPES).read_bytes())
    shapes = {s: known[s] if s in known else matrix_shape(root / file) for file, s in signatures.items()}
    if updates_cache and shapes.keys() - known.keys():
        write_atomically(root / layout.SHAPES, json.dumps(shapes).encode())
    return {file: shapes[signature] for file, signature in signatures.items()}


def _signature(path: Path) -> str:
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {code_checksum()}"


def _categories(cell: CellResults, activities: Details) -> list[Row]:
    if not (trace := cell.measured("trace")):
        return []
    if cell.entry["categories"]:
        return categories_from_tables(activities.of(trace), trace.metrics, cell.entry["categories"])
    return list(trace.metrics["categories"])


def _advice(cell: CellResults) -> list[Row]:
    return list(profile.metrics["advice"]) if (profile := cell.measured("profile")) else []


def _by_cell(identity: pa.Table, rows: Sequence[list[Row]], types: Mapping[str, Any]) -> pa.Table:
    owners = [number for number, own in enumerate(rows) for _ in own]
    return table_columns.with_identity(
        identity, owners, table_columns.typed_table([row for own in rows for row in own], types)
    )


def _write(root: Path, name: str, pieces: Iterable[pa.Table]) -> None:
    first = next(pieces := iter(pieces))
    with (
        replacing(root / layout.RESULTS / f"{name}.parquet") as partial,
        pq.ParquetWriter(partial, first.schema, compression="zstd") as file,
    ):
        file.write_table(first)
        for piece in pieces:
            file.write_table(piece)
