"""The tables that the report's script reads, packed so that tens of thousands of cells stay a small file."""

import base64
import gzip
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.present.report.reasons import Pair, Reasons
from kernelsweep.present.views.labels import column_title
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.rows_with_baselines import derived_columns
from kernelsweep.present.views.units import base_unit, with_prefix
from kernelsweep.results.row_warnings import differs_from_time

_COMPARISON_COLUMNS = ("time_ns", "baseline_time_ns", "speedup", "speedup_low", "speedup_high", "verdict", "baseline")
_SECONDARY_COLUMNS = tuple(name for each in SECONDARY for name in (each.columns.value, each.columns.baseline))
_DEFAULT_COLUMNS = ("status", "time_ns", "speedup", "verdict")
# The script takes `why` and `cause` from the comparisons, so that the file has each text only once.
_NOT_PACKED = ("cell", "baseline_cell", "why", "cause")
_READ_BY_THE_SCRIPT = (
    *("log", "log_end", "warning", "ncu_advice", "reproduce", "ncu_sampled", "machine_code", "commit", "why", "cause"),
)
_DESCRIBING = ("ncu_main_kernel", "ncu_occupancy_limiter", "ncu_main_stall", "ncu_main_stall_line")
_MAX_CODE_DIFFERENCES, _MAX_LISTINGS, _MAX_LISTING_LINES = 500, 30, 400


def packed_data(study: Study, reasons: Reasons) -> str:
    """The report's data as JSON, compressed with gzip and encoded in base64."""
    derived = [*study.presentation.derived]
    columns = {name: study.column(name) for name in study.names if name not in map(study.own, _NOT_PACKED)}
    columns |= derived_columns(study)
    columns = {name: values for name, values in columns.items() if values.count(None) < len(values) or name == "status"}
    axes = [axis for axis in study.axes if axis in columns]
    varying = [axis for axis in axes if axis != "suite" and (axis == "kernel" or len(set(columns[axis])) > 1)]
    secondary = [
        study.own(name)
        for names in (measure.columns for measure in SECONDARY)
        if any(differs_from_time(*row) for row in study.own_rows("summary", names.value, "time_ns"))
        for name in (names.value, names.verdict)
    ]
    shown = (*_DEFAULT_COLUMNS, study.own("rank"), *secondary, *derived)
    units = {name: base_unit(study, name) for name in columns}
    comparisons = _comparisons(study, reasons)
    pairs = [*map(Pair, comparisons["row"], comparisons["other"])]
    content = {
        "cells": {name: _packed(_as_written(study, name, values)) for name, values in columns.items()},
        "order": [*columns],
        "labels": {name: column_title(study, name) for name in (*columns, study.own("why"), study.own("cause"))},
        "units": units,
        "scales": {name: with_prefix(unit, filter(_is_number, columns[name])) for name, unit in units.items() if unit},
        "axes": varying,
        "exact": study.identity,
        "shown": [*varying, *(name for name in dict.fromkeys(shown) if name in columns)],
        "explaining": [name for name in columns if _is_explaining_metric(study, name, columns[name])],
        "describing": [name for name in map(study.own, _DESCRIBING) if name in columns],
        "own": {name: study.own(name) for name in _READ_BY_THE_SCRIPT},
        "secondary": [(study.own(m.columns.value), m.columns.value, m.columns.baseline) for m in SECONDARY],
        "comparisons": {name: _packed(values) for name, values in comparisons.items()},
        "sourceLines": _source_lines(reasons, pairs),
        "machineCode": _machine_code(study, reasons, [*reasons.featured, *pairs]),
        "commands": {name: _packed(values) for name, values in _commands(study, reasons).items()},
    }
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _as_written(study: Study, name: str, values: list[Any]) -> list[Any]:
    """A column's values, as the config spells them if it is an axis with floats or very large integers."""
    if name not in study.identity or not any(isinstance(value, float) or _is_unsafe_integer(value) for value in values):
        return values
    return [v if v is None else study.spellings.get((name, v)) or f"{as_text(v)}".removesuffix(".0") for v in values]


def _is_unsafe_integer(value: Any) -> bool:
    """Whether it is an integer that JavaScript would round."""
    return isinstance(value, int) and abs(value) > 2**53


def _is_explaining_metric(study: Study, name: str, values: Sequence[Any]) -> bool:
    """Whether the column is a metric from the compiler, the profile or the trace, and not a property of the machine."""
    ours = name.removeprefix("kernelsweep_")
    if name in study.identity or name in study.presentation.derived or ours.startswith("ncu_peak_"):
        return False
    is_measured = ours in RESOURCES or ours.startswith(("ncu_", "trace_")) or ours not in SUMMARY
    return is_measured and not ours.startswith("profiler__") and any(map(_is_number, values))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _comparisons(study: Study, reasons: Reasons) -> Mapping[str, list[Any]]:
    """The comparisons as columns, each with the summary's row numbers of its two arms, and its explanation.

    An experiment that times nothing has only its first baseline. The pairs of the first screen come last.
    """
    rows, found, names = reasons.row_numbers, {}, (*_COMPARISON_COLUMNS, *_SECONDARY_COLUMNS)
    baseline = names.index("baseline")
    for table in ("summary", "comparisons"):
        for cell, other, case, *compared in study.own_rows(table, "cell", "baseline_cell", "case", *names):
            if other not in (None, cell) and (other, case) in rows:
                found[cell, case, compared[baseline]] = (rows[cell, case], rows[other, case], *compared)
    status = study.column("status")
    valid = [each for each in found.values() if each[4] or status[each[0]] == status[each[1]] == "ok"]
    for pair in sorted(reasons.featured.keys() - {each[:2] for each in valid}):
        times = [study.column("time_ns")[row] for row in pair]
        valid.append((*pair, *times, times[1] / times[0] if all(times) else None, *[None] * (len(names) - 3)))
    explained = [(*each, *reasons.cause_and_text(Pair(*each[:2]))) for each in valid]
    return {name: [each[n] for each in explained] for n, name in enumerate(("row", "other", *names, "cause", "why"))}


def _source_lines(reasons: Reasons, pairs: Sequence[Pair]) -> dict[int, list[tuple[Any, ...]]]:
    lines = {row: reasons.explainer.source_lines(row) for row in sorted({row for pair in pairs for row in pair})}
    return {
        row: [(line.place, line.source, round(line.share_pct, 1), line.stall) for line in own]
        for row, own in lines.items()
        if own
    }


def _machine_code(study: Study, reasons: Reasons, pairs: Sequence[Pair]) -> dict[str, Any]:
    """The differences in machine code, by the two arms' digests. Only the first ones get a listing."""
    digests, found, listings = study.column(study.own("machine_code")), dict[str, Any](), 0
    distinct: dict[str, Pair] = {}
    for pair in (pair for pair in pairs if digests[pair.row] and digests[pair.other]):
        distinct.setdefault(f"{digests[pair.row]} {digests[pair.other]}", pair)
    for key, pair in [*distinct.items()][:_MAX_CODE_DIFFERENCES]:
        if difference := reasons.explainer.machine_code(*pair):
            listing = [*difference.listing] if not difference.is_identical and listings < _MAX_LISTINGS else []
            listings += bool(listing)
            found[key] = {
                "isIdentical": difference.is_identical,
                "isPartial": difference.is_partial,
                "counts": difference.counts,
                "listing": listing[:_MAX_LISTING_LINES],
                "length": len(listing),
            }
    return found


def _commands(study: Study, reasons: Reasons) -> Mapping[str, list[Any]]:
    commands = study.own_rows("commands", "cell", "stage", "command", "cells")
    lines = [(reasons.first_row_of(cell), *rest) for cell, *rest in commands]
    return {name: [line[n] for line in lines] for n, name in enumerate(("row", "stage", "command", "cells"))}


def _packed(values: list[Any]) -> dict[str, list[Any]]:
    """A column in compact form: each distinct text once, or numbers to seven digits."""
    if not any(isinstance(value, str | bool) for value in values):
        return {"numbers": [_shortened(value) if isinstance(value, float) else value for value in values]}
    texts = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return {
        "texts": [value if value is None else as_text(value) for value in texts],
        "codes": [*map(texts.get, values)],
    }


def _shortened(value: float) -> float | int | None:
    return None if not math.isfinite(value) else int(value) if value.is_integer() else float(f"{value:.7g}")
