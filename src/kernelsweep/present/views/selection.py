"""Selects the entries that one figure or table shows, by its `filter` and `exclude`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from kernelsweep.config import figure_and_table_checks
from kernelsweep.config.expressions import Formula, as_number
from kernelsweep.config.figure_and_table_checks import expression_errors_at, is_chosen
from kernelsweep.config.figure_and_table_models import Condition, View
from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.errors import KeyPath
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.rows_with_baselines import Entry, arm_axes, columns_read, entries_of, with_missing_cases


class Selection:
    """The entries of one figure or table, with the values of the columns and expressions that it names."""

    def __init__(self, study: Study, view: View, where: KeyPath, further: Iterable[str] = ()) -> None:
        """Reads and filters the entries. `further` has columns that the view needs without naming them."""
        self.study, self.view, self.where = study, view, where
        self.formulas = figure_and_table_checks.compiled(view, where, study.formulas)
        named = columns_read(self.formulas.values())
        experiments = figure_and_table_checks.experiments_of(view, where, study.experiments)
        entries = entries_of(study, experiments, {*named, *further}, every_baseline="baseline" in named)
        self.axes = [*study.axes, *["baseline"] * ("baseline" in named)]
        self.arms = arm_axes(study, entries)
        # Every entry, including those that the filters leave out.
        self.whole = with_missing_cases(entries, [axis for axis in study.axes if axis not in self.arms])
        for entry in self.whole:
            entry.values = {axis: entry.row[axis] for axis in self.axes}
        self.compute(*self.formulas)
        rows = [entry.values | entry.row for entry in self.whole] if view.order or view.conditions() else []
        figure_and_table_checks.require_named_values(view, self.formulas, rows, self._has_all_values, where)

        conditions = view.conditions()
        by_plan = [condition for condition in conditions if self._is_planned(condition)]
        planned = [entry for entry in self.whole if _passes(entry, by_plan)]
        self.entries = [entry for entry in planned if _passes(entry, conditions)]
        # A filter on a result, such as `speedup > 1`, must not make failures vanish.
        kept, needed = set(self.entries), self._needed_by(conditions)
        self.hidden_gaps = [
            entry
            for entry in planned
            if entry not in kept and (entry.row["status"] != "ok" or _lacks_any(entry, needed))
        ]

    def compute(self, *references: str) -> None:
        """Evaluates these columns or expressions into every entry's `values`."""
        for reference in references:
            with expression_errors_at(self.where):
                formula = self.formulas.setdefault(reference, self.study.formulas.of(reference))
                values = formula.evaluate_rows((entry.row, entry.baseline) for entry in self.whole)
            for entry, value in zip(self.whole, values, strict=True):
                entry.values[reference] = value

    def number(self, entry: Entry, reference: str) -> float | None:
        if type(value := entry.values[reference]) is float or value is None:
            return value
        with expression_errors_at(self.where):
            return as_number(value)

    def formula(self, reference: str) -> Formula:
        return self.formulas.get(reference) or Formula(columns={reference})

    def own(self, entry: Entry, column: str) -> Any:
        """The entry's value in a kernelsweep column, even if a user's axis has taken its name."""
        return entry.row[self.study.own(column)]

    def varying(self, axes: Iterable[str], within: Iterable[str] = (), among: Sequence[Entry] = ()) -> list[str]:
        """Enough of these axes to tell apart the entries, or those `among` them, that are equal in `within`."""
        rows, found = [entry.values for entry in among or self.entries], list[str]()
        # A dataset's name mostly tells its suite.
        for axis in sorted(axes, key=lambda axis: axis == "suite"):
            found += figure_and_table_checks.varying(rows, [axis], [*within, *found])
        return found

    def reject_implicit_pooling(self, view: View) -> None:
        """Raises if the view would average over an axis that it does not name."""
        drawn = [entry for entry in self.entries if not (view.leaves_out_baselines and entry.is_baseline)]
        rows = [entry.values for entry in drawn if not entry.has_unknown_cases or "case" in view.groups]
        figure_and_table_checks.reject_implicit_pooling(rows, self.axes, view.groups, view, self.where)

    @cached_property
    def has_speedups(self) -> bool:
        return any(self.own(entry, "margin") is not None for entry in self.entries)

    def _is_planned(self, condition: Condition) -> bool:
        """Whether the condition reads only columns that identify an entry, and no result."""
        columns = columns_read(self.formulas[reference] for reference in condition.references)
        return columns <= {*self.study.identity, "case", "baseline"}

    def _needed_by(self, conditions: Sequence[Condition]) -> Formula:
        """The measured columns without which a filter cannot judge an entry."""
        read = [self.formulas[reference] for each in conditions if each.keeps for reference in each.references]
        own = {"speedup" if column == "verdict" else column for formula in read for column in formula.columns}
        numbers = {column for column in own if SUMMARY.get(column, "real") == "real"}.difference(self.study.identity)
        return Formula(columns=numbers, baseline_columns=set[str]().union(*(each.baseline_columns for each in read)))

    def _has_all_values(self, column: str) -> bool:
        """Whether all of the column's values are known, so that any other that the view names is an error.

        The planner has checked most, but `draw` has no planner, and cases are known only now.
        """
        is_open = column == "gpu" or (column == "case" and any(entry.has_unknown_cases for entry in self.whole))
        return column in (*self.axes, *self.study.identity) and not is_open


def _passes(entry: Entry, conditions: Iterable[Condition]) -> bool:
    return all(_holds(entry, condition) == condition.keeps for condition in conditions)


def _holds(entry: Entry, condition: Condition) -> bool:
    if isinstance(condition.test, str):
        return bool(entry.values[condition.test])
    return all(
        is_chosen(entry.values, column, values) or (condition.keeps and column == "case" and entry.has_unknown_cases)
        for column, values in condition.test.items()
    )


def _lacks_any(entry: Entry, needed: Formula) -> bool:
    values = (*map(entry.row.get, needed.columns), *map(entry.baseline.get, needed.baseline_columns))
    return None in values and not entry.is_baseline
