"""`kernelsweep timeline` writes one cell's trace as a file that Perfetto opens.

It needs only activities.parquet, so it works on a machine that can measure nothing.
"""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kernelsweep.errors import KernelsweepError, suggestion
from kernelsweep.model.axis_values import as_text, same_value
from kernelsweep.present.perfetto import trace_events
from kernelsweep.results.table_columns import DETAIL_COLUMNS
from kernelsweep.store import layout

Cell = dict[str, Any]


def run_timeline(root: Path, selection: Mapping[str, Sequence[str]], output: Path) -> str:
    """Writes the trace of the selected cell, and returns the text to print."""
    path, trace_columns = root / layout.ACTIVITIES, [*DETAIL_COLUMNS["trace"]]
    table = pq.read_table(path) if path.exists() else pa.table({})
    table = table.drop_columns([name for name in table.column_names[-1:] if name in ("cell", "kernelsweep_cell")])
    # An axis may have taken the name of one of our columns, which are the last.
    names = [name.removeprefix("kernelsweep_") for name in table.column_names[-len(trace_columns) :]]
    if not table.num_rows or names != trace_columns:
        raise KernelsweepError(f"{layout.ACTIVITIES} has no trace to show. Run the sweep with the stage trace.")
    axes = table.column_names[: -len(trace_columns)]
    cell = _only_cell(table.group_by(axes, use_threads=False).aggregate([]).to_pylist(), selection)
    matches = (
        table[n].is_null() if v is None else pc.equal(table[n], pa.scalar(v, table[n].type)) for n, v in cell.items()
    )
    rows = table.filter(reduce(pc.and_kleene, matches)).drop_columns(axes).rename_columns(trace_columns).to_pylist()
    title = _describe_cell(cell, [name for name in axes if name != "suite" and not name.startswith("dataset_")])
    try:
        output.write_text(json.dumps(trace_events(rows, title)))
    except OSError as error:
        raise KernelsweepError(f"Cannot write {output}: {error.strerror}.") from None
    return f"{output} has {len(rows)} activities of {title}. Open it at https://ui.perfetto.dev"


def _only_cell(cells: list[Cell], selection: Mapping[str, Sequence[str]]) -> Cell:
    """The one cell that matches the selection. Otherwise raises an error that lists the candidates."""
    if unknown := selection.keys() - cells[0].keys():
        raise KernelsweepError(f"No cell has the axis '{min(unknown)}'. {suggestion(min(unknown), cells[0])}")
    chosen = [
        cell
        for cell in cells
        if all(any(same_value(value, cell[name]) for value in values) for name, values in selection.items())
    ]
    if len(chosen) == 1:
        return chosen[0]
    shown = chosen or cells
    varying = [name for name in cells[0] if len({cell[name] for cell in shown}) > 1 or len(shown) == 1]
    problem = f"{len(chosen)} traced cells match. Choose one" if chosen else "No traced cell matches. There are"
    examples = [_describe_cell(cell, [n for n in varying if not n.startswith("dataset_")]) for cell in shown[:10]]
    raise KernelsweepError("\n  ".join([f"{problem}:", *examples, *["..."] * (len(shown) > 10)]))


def _describe_cell(cell: Cell, axes: Sequence[str]) -> str:
    return " ".join(f"{name}={as_text(cell[name])}" for name in axes if cell[name] is not None)
