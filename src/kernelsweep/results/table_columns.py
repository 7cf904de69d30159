"""The order and types of the tables' columns, and the building of tables with them.

They are the same whether or not anything was measured.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.config import result_columns
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.results.arrow_types import FLAG, INTEGER, REAL, TEXT, without_surrogates
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.trace_metrics import ACTIVITY_COLUMNS

# The key, in a Parquet file's metadata, of the information that is not in its columns.
METADATA = b"kernelsweep"
# The key of the config's fingerprint in the summary's metadata.
FINGERPRINT = b"kernelsweep.config"

_TYPES = {"text": TEXT, "whole": INTEGER, "real": REAL, "flag": FLAG, "moment": pa.timestamp("ms", tz="UTC")}
SUMMARY = {name: _TYPES[kind] for name, kind in result_columns.SUMMARY.items()}
COMPARISONS = {name: SUMMARY[name] for name in ("case", "time_ns", *result_columns.COMPARISON)}
BEST = {name: _TYPES[kind] for name, kind in result_columns.BEST.items()}
BEST |= {name: kind for name, kind in SUMMARY.items() if name not in COMPARISONS}
COMMANDS = {"stage": TEXT, "command": TEXT, "cells": INTEGER}
ADVICE = {
    "launch": INTEGER,
    **dict.fromkeys(("kernel_name", "section", "rule", "level", "text"), TEXT),
    "estimated_speedup_pct": REAL,
}
SOURCE_LINES = {"kernel_name": TEXT, "file": TEXT, "line": INTEGER, "source": TEXT, "share_pct": REAL, "stall": TEXT}
MACHINE_CODE = dict.fromkeys(("kernel_name", "digest", "listing"), TEXT)
CATEGORIES = {"category": TEXT, **dict.fromkeys(("time_ns", "exclusive_ns", "sum_ns", "count", "bytes"), REAL)}
# By stage, the columns of its detailed table.
DETAIL_COLUMNS: dict[str, dict[str, Any]] = {
    "timing": {"arm": TEXT, "case": TEXT, "block": INTEGER, "position": INTEGER, "seed": INTEGER}
    | {"time_ns": REAL, "samples_ns": pa.list_(REAL)}
    | {"batch_position": INTEGER}
    | {name: kind for m in SECONDARY for name, kind in ((m.columns.value, REAL), (m.samples_column, pa.list_(REAL)))}
    | {"checked_calls": INTEGER}
    | dict.fromkeys(("start_sm_clock_mhz", "start_temperature_c", "sm_clock_mhz", "memory_clock_mhz"), INTEGER)
    | {
        "temperature_c": INTEGER,
        "power_w": REAL,
        "throttle_reasons": INTEGER,
        "other_processes": INTEGER,
        "disturbed": FLAG,
    },
    "profile": {"call": INTEGER, "launch": INTEGER, "kernel_name": TEXT, "grid": TEXT, "block": TEXT}
    | {"metric": TEXT, "unit": TEXT, "value": REAL, "text": TEXT, "process": INTEGER, "weight": REAL},
    "trace": ACTIVITY_COLUMNS,
}


def identity_table(entries: Sequence[Mapping[str, Any]]) -> pa.Table:
    """One row for each cell: its experiment, axes and dataset attributes, typed as written."""
    written = {(name, e["columns"][name], text) for e in entries for name, text in e["spellings"].items()}
    kinds = {entry["kind"]: entry for entry in entries}.values()
    about: dict[str, Any] = {
        "axes": [*dict.fromkeys(chain.from_iterable(kind["axes"] for kind in kinds))],
        "spellings": sorted(written),
        # They are columns only once a cell has them.
        "expected": sorted({name for kind in kinds for name in _named_by_the_config(kind)}),
    }
    if tuned := {e["columns"]["experiment"]: e["trial"].problem["over"] for e in entries if e["trial"]}:
        about["tuned"] = tuned
    return pa.table(identity_columns(entries), metadata={METADATA: json.dumps(about)})


def identity_columns(entries: Sequence[Mapping[str, Any]]) -> dict[str, pa.Array]:
    names = dict.fromkeys(chain.from_iterable(entry["columns"] for entry in entries))
    return {name: _typed_as_written(name, entries) for name in names}


def typed_table(rows: Sequence[Row], types: Mapping[str, Any]) -> pa.Table:
    """The rows as a table with these column types.

    Columns beyond `types` are ncu's metrics and the user's categories, and hold floats.
    """
    present = set[str]().union(*rows)
    return pa.table(
        {
            name: _array([row.get(name) for row in rows], kind) if name in present else pa.nulls(len(rows), kind)
            for name, kind in {**types, **dict.fromkeys(sorted(present - types.keys()), REAL)}.items()
        }
    )


def with_identity(identity: pa.Table, cells: Sequence[int] | np.ndarray, table: pa.Table) -> pa.Table:
    """The table with each row's cell identity in front, and the cell's number at the end.

    Where a user's axis has the name of one of our columns, ours gets the prefix `kernelsweep_`.
    """
    joined = identity.take(numbers := pa.array(cells, INTEGER))
    for name, column in [*zip(table.column_names, table.columns, strict=True), ("cell", numbers)]:
        joined = joined.append_column(result_columns.own_column(name, identity.column_names), column)
    return joined


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([*map(without_surrogates, values)], kind)


def _named_by_the_config(entry: Mapping[str, Any]) -> list[str]:
    categories = (result_columns.category_column(name) for name, _ in entry["categories"])
    return [*categories, *ncu_metrics.entries_of(entry["metrics"])]


def _typed_as_written(name: str, entries: Sequence[Mapping[str, Any]]) -> pa.Array:
    values = [entry["columns"].get(name) for entry in entries]
    types = set(map(type, values)) - {type(None)}
    if not types and name in result_columns.SHAPE:
        return pa.nulls(len(values), INTEGER)
    if types <= {str}:
        texts = {text: without_surrogates(text) for text in set(values)}
        return pa.array([*map(texts.get, values)], TEXT)
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types == {bool} or (types == {int} and largest < 2**63):
        return pa.array(values)
    mixed = [v if v is None else e["spellings"].get(name) or as_text(v) for e, v in zip(entries, values, strict=True)]
    # The versions 1.1 and 1.10 must stay two values.
    if float in types <= {int, float} and largest < 2**53 and _stay_distinct(entries, values, mixed):
        return pa.array(values)
    return pa.array([*map(without_surrogates, mixed)], TEXT)


def _stay_distinct(entries: Sequence[Mapping[str, Any]], values: Sequence[Any], texts: Sequence[str | None]) -> bool:
    experiments = [entry["columns"]["experiment"] for entry in entries]
    return len({*zip(experiments, values, strict=True)}) == len({*zip(experiments, texts, strict=True)})
