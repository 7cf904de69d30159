"""Writes report.html from the template page.html, with the study's answers, figures, tables and provenance.

The tables that its script reads are packed, so that tens of thousands of cells stay a small file.
"""

import base64
import gzip
import json
import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep import __version__
from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.present.report.answer_section import answer_of
from kernelsweep.present.tables.pivot import Pivot, grid_of
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.rows_with_baselines import derived_columns
from kernelsweep.present.views.units import base_unit
from kernelsweep.results.cell_results import PROBLEM_STATUSES, is_ruled_out
from kernelsweep.results.row_warnings import differs_from_time
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_COMPARISON_COLUMNS = ("time_ns", "baseline_time_ns", "speedup", "speedup_low", "speedup_high", "verdict", "baseline")
_SECONDARY_COLUMNS = tuple(name for each in SECONDARY for name in (each.columns.value, each.columns.baseline))
_DEFAULT_COLUMNS = ("status", "time_ns", "speedup", "verdict")
_INTERNAL = ("cell", "baseline_cell")

_PROPERTIES = {
    **{"gpu_name": "GPU", "gpu_uuid": "GPU UUID", "driver": "Driver", "host": "Host", "cpu": "CPU"},
    **{"ncu_version": "Nsight Compute", "cupti_version": "CUPTI", "commit": "Commit", "timer": "Timer"},
}

_MAX_VALUES = 12
_MAX_REASONS = 6
# Print-sized type is too small for a screen.
_IMAGE_PIXELS_PER_CSS_PIXEL = 2.1


class Provenance(NamedTuple):
    """Where, when and with which tools the results under one GPU label were measured."""

    label: str
    facts: dict[str, str]


class _Picture(NamedTuple):
    name: str
    png: str
    width: int


def write_report(study: Study) -> Path:
    loader = PackageLoader("kernelsweep.present.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    outcomes = study.own_rows("summary", "status", "reason", "build_status", "problem")
    faults = Counter(
        (status, reason)
        for status, reason, build_status, problem in outcomes
        if status in PROBLEM_STATUSES and not is_ruled_out(status, build_status, bool(problem))
    )
    page = environment.get_template("page.html").render(
        version=__version__,
        answers=[answer_of(study, experiment) for experiment in study.experiments],
        # Cells that an input rules out are expected, and must not push real faults off the list.
        faults=sorted(faults.most_common(), key=lambda fault: fault[0][0] == "unsupported")[:_MAX_REASONS],
        has_results=any(status == "ok" for status, *_ in outcomes),
        fault_count=faults.total(),
        warnings=Counter(filter(None, study.column(study.own("warning")))).most_common(_MAX_REASONS),
        pictures=[_picture(study, name) for name in study.presentation.figures],
        tables={name: grid_of(Pivot(study, name)) for name in study.presentation.tables},
        provenance=_provenance(study),
        data=packed_data(study),
    )
    write_atomically(path := study.results / layout.REPORT.name, page.encode(errors="replace"))
    return path


def _picture(study: Study, name: str) -> _Picture:
    png = layout.figure_files(name, study.results)[1].read_bytes()
    (pixels,) = struct.unpack_from(">I", png, 16)
    return _Picture(name, base64.b64encode(png).decode(), round(pixels / _IMAGE_PIXELS_PER_CSS_PIXEL))


def _provenance(study: Study) -> list[Provenance]:
    """The provenance of each GPU label. A property with several values lists each with its number of rows."""
    names = [*_PROPERTIES, "tools", "measured_at"]
    columns = (study.column("gpu"), *(study.column(study.own(name)) for name in names))
    measured = [row for row in zip(*columns, strict=True) if row[-1]]
    found = []
    for label, rows in grouped(measured, lambda row: row[0]).items():
        _, *properties, tools, times = zip(*rows, strict=True)
        values = {
            title: Counter(filter(None, own)) for title, own in zip(_PROPERTIES.values(), properties, strict=True)
        }
        for text, count in Counter(filter(None, tools)).items():
            for tool, version in json.loads(text).items():
                values.setdefault(tool, Counter())[version] += count
        facts = {title: _listed(own) for title, own in values.items() if own}
        facts.setdefault("Commit", "none: not measured in a git checkout")
        found.append(
            Provenance(label or "", facts | {"Measured": " to ".join(dict.fromkeys((min(times), max(times))))})
        )
    return found


def _listed(values: Counter[str]) -> str:
    shown = [
        f"{value} ({count:,} rows)" if len(values) > 1 else value for value, count in values.most_common(_MAX_VALUES)
    ]
    return "; ".join(shown) + f"; and {len(values) - _MAX_VALUES} more" * (len(values) > _MAX_VALUES)


def packed_data(study: Study) -> str:
    """The report's data as JSON, compressed with gzip and encoded in base64."""
    derived = [*study.presentation.derived]
    columns = {name: study.column(name) for name in study.names if name not in map(study.own, _INTERNAL)}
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
    content = {
        "cells": {name: _packed(_as_written(study, name, values)) for name, values in columns.items()},
        "order": [*columns],
        "units": {name: base_unit(study, name) for name in columns},
        "axes": varying,
        "exact": study.identity,
        "shown": [*varying, *(name for name in dict.fromkeys(shown) if name in columns)],
        "explaining": [name for name in columns if _is_explaining_metric(study, name, columns[name])],
        "own": {name: study.own(name) for name in ("log", "log_end", "warning", "ncu_advice")},
        "secondary": [(study.own(m.columns.value), m.columns.value, m.columns.baseline) for m in SECONDARY],
        "comparisons": {name: _packed(values) for name, values in _comparisons(study).items()},
        "commands": {name: _packed(values) for name, values in _commands(study).items()},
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
    return is_measured and not ours.startswith("profiler__") and any(isinstance(v, int | float) for v in values)


def _row_numbers(study: Study) -> dict[tuple[int, str | None], int]:
    return {key: number for number, key in enumerate(study.own_rows("summary", "cell", "case"))}


def _comparisons(study: Study) -> Mapping[str, list[Any]]:
    """The comparisons as columns, each with the summary's row numbers of its two arms.

    An experiment that times nothing has only its first baseline.
    """
    rows, found, names = _row_numbers(study), {}, (*_COMPARISON_COLUMNS, *_SECONDARY_COLUMNS)
    baseline = names.index("baseline")
    for table in ("summary", "comparisons"):
        for cell, other, case, *compared in study.own_rows(table, "cell", "baseline_cell", "case", *names):
            if other not in (None, cell) and (other, case) in rows:
                found[cell, case, compared[baseline]] = (rows[cell, case], rows[other, case], *compared)
    status = study.column("status")
    valid = [each for each in found.values() if each[4] or status[each[0]] == status[each[1]] == "ok"]
    return {name: [each[n] for each in valid] for n, name in enumerate(("row", "other", *names))}


def _commands(study: Study) -> Mapping[str, list[Any]]:
    rows = {cell: number for (cell, _), number in _row_numbers(study).items()}
    commands = study.own_rows("commands", "cell", "stage", "command", "cells")
    lines = [(rows[cell], *rest) for cell, *rest in commands]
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
