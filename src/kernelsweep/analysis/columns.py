"""The order and types of the tables' columns. They are the same whether or not anything was measured."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kernelsweep.analysis import roofline
from kernelsweep.analysis.arrow_types import FLAG, REAL, TEXT, WHOLE, storable
from kernelsweep.analysis.reductions import Row
from kernelsweep.config.scalars import as_text
from kernelsweep.formats.ptxas import RESOURCES
from kernelsweep.store.layout import STAGES

COMPARISON: dict[str, Any] = {
    "baseline": TEXT,
    **dict.fromkeys(("baseline_time_ns", "speedup", "speedup_low", "speedup_high"), REAL),
    "verdict": TEXT,
    "blocks": WHOLE,
    "gate_verdict": TEXT,
    "disturbed": FLAG,
    "warning": TEXT,
}
COMPARISONS = {"case": TEXT, "time_ns": REAL, **COMPARISON}
SUMMARY: dict[str, Any] = {
    **dict.fromkeys(("case", *(f"{stage}_status" for stage in STAGES), "status", "reason", "log"), TEXT),
    "time_ns": REAL,
    "timer": TEXT,
    "cache": TEXT,
    **COMPARISON,
    "ncu_time_ns": REAL,
    "trace_time_ns": REAL,
    "calls": WHOLE,
    **dict.fromkeys(("ncu_launches", "trace_launches", "trace_sum_ns", "trace_span_ns"), REAL),
    **dict.fromkeys(("trace_kernel_ns", "trace_copy_ns", "trace_memset_ns", "trace_allocation_ns"), REAL),
    **dict.fromkeys(("trace_copy_bytes", "trace_migrated_bytes", "trace_page_faults"), REAL),
    **dict.fromkeys(("trace_processes", "ncu_processes", *roofline.COLUMNS), REAL),
    **dict.fromkeys(("ncu_advice", "ncu_report"), TEXT),
    **dict.fromkeys(RESOURCES, WHOLE),
    **dict.fromkeys(("gpu_name", "gpu_uuid", "driver", "host", "cpu"), TEXT),
    **dict.fromkeys(("ncu_version", "cupti_version", "tools", "commit"), TEXT),
    "measured_at": pa.timestamp("ms", tz="UTC"),
}
ADVICE = {
    "launch": WHOLE,
    **dict.fromkeys(("kernel_name", "section", "rule", "level", "text"), TEXT),
    "estimated_speedup_pct": REAL,
}
CATEGORIES = {"category": TEXT, **dict.fromkeys(("time_ns", "exclusive_ns", "sum_ns", "count", "bytes"), REAL)}


def identity_table(entries: Sequence[Mapping[str, Any]]) -> pa.Table:
    """One row for each cell: its experiment, axes and dataset attributes, typed as written."""
    names = dict.fromkeys(chain.from_iterable(entry["columns"] for entry in entries))
    return pa.table({name: _typed_as_written(name, entries) for name in names})


def typed_table(rows: Sequence[Row], types: Mapping[str, Any]) -> pa.Table:
    """Columns beyond `types` are ncu's metrics and the user's categories."""
    present = set[str]().union(*rows)
    return pa.table(
        {
            name: pa.array([row.get(name) for row in rows], kind) if name in present else pa.nulls(len(rows), kind)
            for name, kind in {**types, **dict.fromkeys(sorted(present - types.keys()), REAL)}.items()
        }
    )


def beside_identity(identity: pa.Table, cells: Sequence[int] | np.ndarray, table: pa.Table) -> pa.Table:
    """Where a user's axis has the name of one of our columns, ours gives way."""
    joined = identity.take(pa.array(cells, WHOLE))
    for name, column in zip(table.column_names, table.columns, strict=True):
        joined = joined.append_column(f"kernelsweep_{name}" if name in identity.column_names else name, column)
    return joined


def _typed_as_written(name: str, entries: Sequence[Mapping[str, Any]]) -> pa.Array:
    values = [entry["columns"].get(name) for entry in entries]
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        texts = {text: storable(text) for text in set(values)}
        return pa.array([*map(texts.get, values)], TEXT)
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types == {bool} or (types == {int} and largest < 2**63) or (float in types <= {int, float} and largest < 2**53):
        return pa.array(values)
    mixed = (v if v is None else e["spellings"].get(name) or as_text(v) for e, v in zip(entries, values, strict=True))
    return pa.array([*map(storable, mixed)], TEXT)
