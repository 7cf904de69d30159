"""Turns the summary's rows into entries: one for each cell, case and baseline, joined with the baseline's row."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kernelsweep.config.expressions import Formula
from kernelsweep.config.figure_and_table_checks import expression_errors_at
from kernelsweep.config.result_columns import COMPARISON
from kernelsweep.grouping import grouped
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.present.views.load_results import Row, Study

_ALWAYS_READ = ("status", "reason", "check_status", "time_ns", "cell", "ncu_sampled", *COMPARISON)
_PER_CASE_COLUMNS = ("time_ns", "baseline_time_ns", "speedup", "speedup_low", "speedup_high", "verdict", "blocks")
# Values of these are alternatives for the same work, whatever the baseline is.
_ARM_AXES = ("kernel", "flags", "gpu", "revision", "baseline")


@dataclass(eq=False, slots=True)
class Entry:
    """One row of the summary, with its baseline's row and the values that a view computes from them."""

    row: Row
    cell: int
    baseline_cell: int | None
    # The baseline's row, or empty. Its time is from the blocks that it shared with this cell.
    baseline: Mapping[str, Any] = field(default_factory=dict)
    # By reference: a column's name or an expression, as the view writes it.
    values: Row = field(default_factory=dict)

    @property
    def is_baseline(self) -> bool:
        return self.cell == self.baseline_cell

    @property
    def has_unknown_cases(self) -> bool:
        """Whether the cell's cases are unknown, because it was never timed."""
        return self.row["case"] is None and self.row["time_ns"] is None

    def key(self, references: Iterable[str]) -> tuple[Any, ...]:
        return tuple([self.values[reference] for reference in references])


def entries_of(study: Study, experiments: Sequence[str], columns: Iterable[str], every_baseline: bool) -> list[Entry]:
    """The entries of these experiments. With `every_baseline`, a cell has one for each of its baselines."""
    cell, baseline_cell = study.own("cell"), study.own("baseline_cell")
    rows = study.rows([*study.axes, *map(study.own, _ALWAYS_READ), *sorted(columns)])
    rows = [row for row in rows if row["experiment"] in experiments]
    by_case = {(row[cell], row["case"]): row for row in rows}
    # A baseline that has no time still has its axes, and may have a profile.
    by_cell = {row[cell]: row for row in reversed(rows)}
    if every_baseline:
        names = [cell, "case", "time_ns", *map(study.own, COMPARISON)]
        compared = grouped(study.rows(names, "comparisons"), lambda row: (row[cell], row["case"]))
        rows = [row | each for row in rows for each in compared.get((row[cell], row["case"]), [{}])]
    entries = [Entry(row, row[cell], row[baseline_cell]) for row in rows]
    for entry in (entry for entry in entries if entry.baseline_cell is not None):
        other = by_case.get((entry.baseline_cell, entry.row["case"]), by_cell[entry.baseline_cell])
        paired: Row = {"time_ns": entry.row["baseline_time_ns"]} | ({"speedup": 1.0} if other["time_ns"] else {})
        lacks_the_case = other["time_ns"] and entry.row["time_ns"] and other["case"] != entry.row["case"]
        paired |= {"status": "skipped", "speedup": None} if lacks_the_case else {}
        for measure in SECONDARY:
            if value := entry.row[study.own(measure.columns.baseline)]:
                paired[study.own(measure.columns.value)] = value
        entry.baseline = ChainMap(paired, other)
    return entries


def arm_axes(study: Study, entries: Sequence[Entry]) -> list[str]:
    """The axes along which cells compete. The other axes say what work they do."""
    pairs = [(entry.row, entry.baseline) for entry in entries if entry.baseline and not entry.is_baseline]
    compared = {axis for axis in study.axes if axis != "case" and any(own[axis] != other[axis] for own, other in pairs)}
    return [axis for axis in (*study.axes, "baseline") if axis in compared or axis in _ARM_AXES]


def with_missing_cases(entries: Sequence[Entry], work_axes: Sequence[str]) -> list[Entry]:
    """The entries, plus one without values for each missing case.

    A cell that went wrong misses each case that its rivals have. Any cell misses those that only its baseline has.
    """
    if not any(entry.row["case"] for entry in entries):
        return [*entries]

    def work(entry: Entry) -> tuple[Any, ...]:
        return tuple([entry.row[axis] for axis in work_axes if axis != "case"])

    of_rivals = {key: _cases(own) for key, own in grouped(entries, work).items()}
    of_cells: dict[int | None, dict[str, None]] = {
        cell: _cases(own) for cell, own in grouped(entries, lambda entry: entry.cell).items()
    }
    completed: list[Entry] = []
    for own in grouped(entries, lambda entry: (entry.cell, entry.row["baseline"])).values():
        first = own[0]
        if first.has_unknown_cases:
            completed += [replace(first, row=first.row | {"case": case}) for case in of_rivals[work(first)]] or own
            continue
        absent = [case for case in of_cells.get(first.baseline_cell, ()) if case not in of_cells[first.cell]]
        blank = first.row | dict.fromkeys(_PER_CASE_COLUMNS) | {"status": "skipped"}
        completed += [
            *own,
            *(replace(first, row=blank | {"case": c}, baseline={**first.baseline, "time_ns": None}) for c in absent),
        ]
    return completed


def _cases(entries: Iterable[Entry]) -> dict[str, None]:
    return dict.fromkeys(filter(None, (entry.row["case"] for entry in entries)))


def derived_columns(study: Study) -> dict[str, list[Any]]:
    """The config's `derived` columns, each with a value for every row of the summary."""
    formulas = {}
    for name in study.presentation.derived:
        with expression_errors_at(("derived", name)):
            formulas[name] = study.formulas.of(name)
    entries = entries_of(study, study.experiments, columns_read(formulas.values()), False) if formulas else []
    columns = {}
    for name, formula in formulas.items():
        with expression_errors_at(("derived", name)):
            columns[name] = formula.evaluate_rows((entry.row, entry.baseline) for entry in entries)
    return columns


def columns_read(formulas: Iterable[Formula]) -> set[str]:
    return set[str]().union(*(formula.columns | formula.baseline_columns for formula in formulas))
