"""The summary's rows as a view needs them: each with its baseline's row, and one for each case and baseline."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelsweep.analysis.views.study import Row, Study
from kernelsweep.config.expressions import Formula
from kernelsweep.config.result_columns import COMPARISON
from kernelsweep.config.view_checks import blaming
from kernelsweep.grouping import grouped

_ALWAYS = ("status", "reason", "check_status", "time_ns", "cell", *COMPARISON)
# Values of these are alternatives for the same work, whatever the baseline is.
_ALTERNATIVES = ("kernel", "flags", "gpu", "revision", "baseline")


@dataclass(eq=False, slots=True)
class Entry:
    row: Row
    cell: int
    baseline_cell: int | None
    # Empty without one. Its time is the one from the blocks that it shared with this cell.
    baseline: Mapping[str, Any] = field(default_factory=dict)
    # By the view's references.
    values: Row = field(default_factory=dict)

    @property
    def is_baseline(self) -> bool:
        return self.cell == self.baseline_cell

    @property
    def lacks_its_cases(self) -> bool:
        """A cell that was not timed never said which it has."""
        return self.row["case"] is None and self.row["time_ns"] is None

    def key(self, references: Iterable[str]) -> tuple[Any, ...]:
        return tuple([self.values[reference] for reference in references])


def entries_of(study: Study, experiments: Sequence[str], columns: Iterable[str], every_baseline: bool) -> list[Entry]:
    cell, baseline_cell = study.own("cell"), study.own("baseline_cell")
    rows = study.rows([*study.axes, *map(study.own, _ALWAYS), *sorted(columns)])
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
        paired = {"time_ns": entry.row["baseline_time_ns"]} | ({"speedup": 1.0} if other["time_ns"] else {})
        entry.baseline = ChainMap(paired, other)
    return entries


def arm_axes(study: Study, entries: Sequence[Entry]) -> list[str]:
    """The axes along which cells compete. The others say what work they do."""
    pairs = [(entry.row, entry.baseline) for entry in entries if entry.baseline and not entry.is_baseline]
    compared = {axis for axis in study.axes if axis != "case" and any(own[axis] != other[axis] for own, other in pairs)}
    return [axis for axis in (*study.axes, "baseline") if axis in compared or axis in _ALTERNATIVES]


def with_every_case(entries: Sequence[Entry], work_axes: Sequence[str]) -> list[Entry]:
    """A cell that went wrong leaves a gap in each case that its rivals have."""
    if not any(entry.row["case"] for entry in entries):
        return [*entries]
    axes = [axis for axis in work_axes if axis != "case"]
    rivals = grouped(entries, lambda entry: tuple([entry.row[axis] for axis in axes]))
    cases = {work: [*dict.fromkeys(filter(None, (e.row["case"] for e in own)))] for work, own in rivals.items()}
    spread: list[Entry] = []
    for entry in entries:
        own = cases[tuple([entry.row[axis] for axis in axes])] if entry.lacks_its_cases else []
        spread += [Entry(entry.row | {"case": c}, entry.cell, entry.baseline_cell, entry.baseline) for c in own] or [
            entry
        ]
    return spread


def derived_columns(study: Study) -> dict[str, list[Any]]:
    """With a value for each row of the summary."""
    formulas = {}
    for name in study.presentation.derived:
        with blaming(("derived", name)):
            formulas[name] = study.formulas.of(name)
    entries = entries_of(study, study.experiments, columns_read(formulas.values()), False) if formulas else []
    columns = {}
    for name, formula in formulas.items():
        with blaming(("derived", name)):
            columns[name] = [formula.evaluate(entry.row, entry.baseline) for entry in entries]
    return columns


def columns_read(formulas: Iterable[Formula]) -> set[str]:
    return set[str]().union(*(formula.columns | formula.baseline_columns for formula in formulas))
