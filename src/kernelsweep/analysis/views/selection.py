"""The entries that one figure or table is about, with the values of the columns that it names."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from kernelsweep.analysis.views.entries import Entry, arm_axes, columns_read, entries_of, with_every_case
from kernelsweep.analysis.views.study import Study
from kernelsweep.config import view_checks
from kernelsweep.config.expressions import Formula, as_number
from kernelsweep.config.view_checks import blaming, is_chosen
from kernelsweep.config.views import Choice, View, listed_columns
from kernelsweep.errors import KeyPath


class Selection:
    def __init__(self, study: Study, view: View, where: KeyPath, further: Iterable[str] = ()) -> None:
        """`further` has columns that the view needs without naming them."""
        self.study, self.view, self.where = study, view, where
        self.formulas = view_checks.compiled(view, where, study.formulas)
        named = columns_read(self.formulas.values())
        experiments = view_checks.experiments_of(view, where, study.experiments)
        entries = entries_of(study, experiments, {*named, *further}, every_baseline="baseline" in named)
        self.axes = [*study.axes, *["baseline"] * ("baseline" in named)]
        self.arms = arm_axes(study, entries)
        # What the filters leave out, too.
        self.whole = with_every_case(entries, [axis for axis in study.axes if axis not in self.arms])
        for entry in self.whole:
            entry.values = {axis: entry.row[axis] for axis in self.axes}
        self.compute(*self.formulas)
        self._require_the_named_values()

        conditions = [*((True, each) for each in view.filter), *((False, each) for each in view.exclude)]
        by_plan = [
            (keeps, part) for keeps, each in conditions for part in _parts(keeps, each) if self._is_planned(part)
        ]
        planned = [entry for entry in self.whole if _passes(entry, by_plan)]
        self.entries = [entry for entry in planned if _passes(entry, conditions)]
        # A filter on a result, such as `speedup > 1`, must not make failures vanish.
        kept = set(self.entries)
        self.hidden_gaps = [entry for entry in planned if entry not in kept and entry.row["status"] != "ok"]

    def compute(self, *references: str) -> None:
        for reference in references:
            with blaming(self.where):
                formula = self.formulas.setdefault(reference, self.study.formulas.of(reference))
                for entry in self.whole:
                    entry.values[reference] = formula.evaluate(entry.row, entry.baseline)

    def number(self, entry: Entry, reference: str) -> float | None:
        if type(value := entry.values[reference]) is float or value is None:
            return value
        with blaming(self.where):
            return as_number(value)

    def formula(self, reference: str) -> Formula:
        return self.formulas.get(reference) or Formula(columns={reference})

    def own(self, entry: Entry, column: str) -> Any:
        return entry.row[self.study.own(column)]

    def varying(self, axes: Iterable[str], within: Iterable[str] = ()) -> list[str]:
        """Of these, enough to tell apart the entries that are equal in `within`."""
        rows, found = [entry.values for entry in self.entries], list[str]()
        # A dataset's name mostly tells its suite.
        for axis in sorted(axes, key=lambda axis: axis == "suite"):
            found += view_checks.varying(rows, [axis], [*within, *found])
        return found

    def refuse_silent_pooling(self, view: View) -> None:
        rows = [entry.values for entry in self.entries if not entry.lacks_its_cases or "case" in view.groups]
        view_checks.refuse_silent_pooling(rows, self.axes, view.groups, view, self.where)

    @cached_property
    def has_speedups(self) -> bool:
        return any(self.own(entry, "margin") is not None for entry in self.entries)

    def _is_planned(self, condition: Choice | str) -> bool:
        columns = {column for reference in listed_columns(condition) for column in self.formulas[reference].columns}
        return columns <= {*self.study.identity, "case", "baseline"}

    def _require_the_named_values(self) -> None:
        """The planner has checked the others, but `draw` has no planner, and cases are known only now."""
        rows = [entry.values for entry in self.whole]
        for key, column, value in view_checks.named_values(self.view):
            is_complete = column in (*self.axes, *self.study.identity) and column != "gpu"
            if is_complete and not (column == "case" and any(entry.lacks_its_cases for entry in self.whole)):
                view_checks.require_value(rows, column, value, (*self.where, key))


def _parts(keeps: bool, condition: Choice | str) -> Sequence[Choice | str]:
    """Those that must each hold."""
    return (
        [{name: values} for name, values in condition.items()] if keeps and isinstance(condition, dict) else [condition]
    )


def _passes(entry: Entry, conditions: Iterable[tuple[bool, Choice | str]]) -> bool:
    for keeps, condition in conditions:
        if isinstance(condition, str):
            holds = bool(entry.values[condition])
        else:
            holds = all(
                is_chosen(entry.values, column, values) or (keeps and column == "case" and entry.lacks_its_cases)
                for column, values in condition.items()
            )
        if holds != keeps:
            return False
    return True
