"""Explains any two rows of a study's summary, with their hottest source lines and their machine code."""

import os
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.ncu.metric_names import ALWAYS_SHOWN
from kernelsweep.config.result_columns import COMPARISON, SUMMARY
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.present.views.load_results import Row, Study
from kernelsweep.results.metric_labels import waits_for
from kernelsweep.results.why.arms import Arm, names_of
from kernelsweep.results.why.explanation import Explanation, explain
from kernelsweep.results.why.machine_code import CodeDifference, KernelListing

_MAX_LINES = 8
_SMALLEST_SHARE_PCT = 1
_COMPARED = ("time_ns", *COMPARISON)


class SourceLine(NamedTuple):
    """A line of source, with its share of a call's warp samples and what its warps wait for most."""

    place: str
    source: str
    share_pct: float
    stall: str


class Explainer:
    """The explanations of one study. `row` and `other` are row numbers of its summary."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._difference = cache(CodeDifference)

    def explain(self, row: int, other: int, name: str | None = None, other_name: str | None = None) -> Explanation:
        """Why one is faster. It has a verdict only if one row is the other's baseline."""
        names = self.names(row, other)
        own, theirs = Arm(name or names[0], self._row(row)), Arm(other_name or names[1], self._row(other))
        comparison = self.comparisons.get((row, other)) or _reversed(self.comparisons.get((other, row)))
        return explain(own, theirs, comparison) or Explanation(f"{own.name} cannot be compared with {theirs.name}.")

    def of_comparisons(self) -> dict[tuple[int, int], tuple[str | None, str]]:
        """The cause and the text for each cell and baseline that both have a time."""
        found = {}
        for pair, stored in self.comparisons.items():
            if stored["why"]:
                found[pair] = stored["cause"], stored["why"]
            elif self._study.own("why") not in self._study.names and self.have_times(*pair):
                explanation = self.explain(*pair)
                found[pair] = explanation.cause, explanation.text
        return found

    @cached_property
    def comparisons(self) -> dict[tuple[int, int], Row]:
        """The comparison's columns, by the rows of a cell and of its baseline."""
        numbers = {key: number for number, key in enumerate(self._study.own_rows("summary", "cell", "case"))}
        found = {}
        # An experiment that times nothing has its baseline only in the summary.
        for table in ("summary", "comparisons"):
            for cell, case, *values in self._study.own_rows(table, "cell", "case", *_COMPARED):
                columns = dict(zip(_COMPARED, values, strict=True))
                if (other := columns["baseline_cell"]) != cell and (other, case) in numbers:
                    found[numbers[cell, case], numbers[other, case]] = columns
        return found

    def have_times(self, row: int, other: int) -> bool:
        columns = map(self._study.column, ("time_ns", "trace_time_ns", "ncu_time_ns"))
        return any(column[row] and column[other] for column in columns)

    def axes(self, row: int) -> dict[str, str]:
        """A row's value on each of its axes, as the config spells it."""
        study = self._study
        values = {axis: study.column(axis)[row] for axis in study.axes if axis not in ("experiment", "suite")}
        return {
            axis: study.spellings.get((axis, value))
            or (f"{value:.0f}" if isinstance(value, float) and value.is_integer() else as_text(value))
            for axis, value in values.items()
            if value is not None
        }

    def names(self, row: int, other: int) -> tuple[str, str]:
        return names_of(self.axes(row), self.axes(other))

    def source_lines(self, row: int) -> list[SourceLine]:
        """The row's hottest lines. Empty where its build has no -lineinfo."""
        return [
            SourceLine(f"{os.path.basename(file)}:{line}", source, share, waits_for(stall) if stall else "")
            for _, file, line, source, share, stall in self._lines.get(self._profiled_cell(row), [])[:_MAX_LINES]
            if share >= _SMALLEST_SHARE_PCT
        ]

    def machine_code(self, row: int, other: int) -> CodeDifference | None:
        """The difference in machine code, or None unless both rows have a listing."""
        own, theirs = (self._code.get(self._profiled_cell(each)) for each in (row, other))
        return self._difference(own, theirs) if own and theirs else None

    def has_code(self, row: int) -> bool:
        """Whether the row's profile lists its machine code."""
        return bool(self._code.get(self._profiled_cell(row)))

    def _profiled_cell(self, row: int) -> int | None:
        """The row's cell, unless its profile covers further cases."""
        study = self._study
        return study.column(study.own("cell"))[row] if study.column("ncu_time_ns")[row] else None

    def _row(self, row: int) -> Row:
        return {name: column[row] for name, column in self._columns.items()}

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        study = self._study
        names = {name: study.own(name) for name in (*SUMMARY, *ALWAYS_SHOWN)} | {"gpu": "gpu"}
        return {name: study.column(own) for name, own in names.items() if own in study.names}

    @cached_property
    def _lines(self) -> Mapping[int | None, list[tuple[Any, ...]]]:
        rows = self._optional_rows("source_lines", "file", "line", "source", "share_pct", "stall")
        return grouped(rows, lambda row: row[0])

    @cached_property
    def _code(self) -> Mapping[int | None, tuple[KernelListing, ...]]:
        rows = self._optional_rows("machine_code", "kernel_name", "digest", "listing")
        listings = {digest: listing for *_, digest, listing in rows if listing}
        return {
            cell: tuple(KernelListing(name, digest, listings.get(digest)) for _, name, digest, _ in own)
            for cell, own in grouped(rows, lambda row: row[0]).items()
        }

    def _optional_rows(self, table: str, *names: str) -> list[tuple[Any, ...]]:
        """The rows of a table that earlier releases did not write, each with its cell first."""
        exists = (
            self._study.own("machine_code") in self._study.names and (self._study.results / f"{table}.parquet").exists()
        )
        return self._study.own_rows(table, "cell", *names) if exists else []


def _reversed(comparison: Row | None) -> Row | None:
    """A comparison as its baseline sees it."""
    if not (comparison and comparison["speedup"]):
        return None
    opposite = {"faster": "slower", "slower": "faster"}
    swapped = {"speedup": 1 / comparison["speedup"], "blocks": comparison["blocks"], "alpha": comparison["alpha"]}
    for own, theirs in (("time_ns", "baseline_time_ns"), ("latency_ns", "baseline_latency_ns")):
        swapped |= {own: comparison[theirs], theirs: comparison[own]}
    return swapped | {name: opposite.get(comparison[name], comparison[name]) for name in ("verdict", "latency_verdict")}
