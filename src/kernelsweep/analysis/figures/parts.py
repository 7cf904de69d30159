"""What a stacked bar is made of: the columns under `y`, or else the trace's time by category."""

from collections import defaultdict
from collections.abc import Mapping
from math import fsum

from kernelsweep.analysis.figures.chart import Chart
from kernelsweep.analysis.trace_categories import BUILT_IN
from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.gaps import NO_BASELINE, gap_by_status
from kernelsweep.analysis.views.measure import Measure
from kernelsweep.analysis.views.units import base_unit
from kernelsweep.config.expressions import as_number
from kernelsweep.config.view_checks import blaming
from kernelsweep.errors import ConfigError, suggestion

Amounts = Mapping[str, float]


class Parts:
    def __init__(self, chart: Chart) -> None:
        self._chart, figure, selection = chart, chart.figure, chart.selection
        self.title, self.unit = "Total" if figure.y else "Time", self._unit()
        self._by_cell: dict[int | None, dict[str, float]] = defaultdict(dict)
        self._left_out: list[str] = []
        # Each with its rank in the study, which gives its colour.
        self.names = {name: rank for rank, name in enumerate(figure.y)} or self._categories()
        self.of: dict[Entry, Amounts] = {}
        gaps = {}
        for entry in selection.entries:
            own, baseline = self._amounts(entry, False), self._amounts(entry, True) if figure.normalise else None
            # The last digit of sum() depends on Python's version.
            divisor = fsum(baseline.values()) if baseline else None if figure.normalise else 1.0
            if own is None or not divisor:
                gaps[entry] = gap_by_status(entry) if own is None else NO_BASELINE
            else:
                self.of[entry] = {name: amount / divisor for name, amount in own.items()}
        totals = {entry: fsum(amounts.values()) for entry, amounts in self.of.items()}
        self.total = Measure(selection, "", totals, gaps, "arithmetic")
        self.total.caveats += [f"Left out of the bars: {', '.join(self._left_out)}."] * bool(self._left_out)
        self.column = "share_of_baseline" if figure.normalise else "value" if figure.y else "exclusive_ns"

    def label(self, name: str) -> str:
        naming = self._chart.naming
        return naming.title(name) if self._chart.figure.y else naming.value("category", name)

    def _unit(self) -> str:
        selection = self._chart.selection
        units = {base_unit(selection.study, reference) for reference in self._chart.figure.y} or {"ns"}
        if len(known := sorted(units - {""})) > 1:
            raise ConfigError(
                (*selection.where, "y"), f"{' and '.join(known)} cannot be added. Stack parts of one unit."
            )
        return units.pop() if len(units) == 1 else ""

    def _categories(self) -> dict[str, int]:
        selection, chosen, seen = self._chart.selection, self._chart.figure.categories, dict[str, None]()
        for cell, name, exclusive_ns in selection.study.own_rows("categories", "cell", "category", "exclusive_ns"):
            self._by_cell[cell][name] = exclusive_ns
            seen[name] = None
        known = [*(name for name in seen if name not in BUILT_IN), *BUILT_IN]
        for name in (name for name in chosen if name not in known and seen):
            raise ConfigError((*selection.where, "categories"), f"unknown category '{name}'. {suggestion(name, known)}")
        present = [n for n in known if any(self._by_cell.get(entry.cell, {}).get(n) for entry in selection.whole)]
        self._left_out = [name for name in present if chosen and name not in chosen]
        ranks = {name: rank for rank, name in enumerate(sorted(known, key=lambda name: name not in seen))}
        return {name: ranks.get(name, 0) for name in chosen or present}

    def _amounts(self, entry: Entry, of_baseline: bool) -> Amounts | None:
        selection = self._chart.selection
        if not self._chart.figure.y:
            amounts = self._by_cell.get(entry.baseline_cell if of_baseline else entry.cell)
            # A trace covers all the cases of a process, and the summary then shows it for none.
            is_own = (entry.baseline if of_baseline else entry.row).get("trace_time_ns") is not None
            return {name: amounts.get(name, 0.0) for name in self.names} if amounts and is_own else None
        row = entry.baseline if of_baseline else entry.row
        with blaming((*selection.where, "y")):
            values = {name: as_number(selection.formula(name).evaluate(row, entry.baseline)) for name in self.names}
        if negative := [name for name, value in values.items() if value and value < 0]:
            raise ConfigError((*selection.where, "y"), f"{negative[0]} is below 0 in a cell, and cannot be stacked.")
        known = {name: value for name, value in values.items() if value is not None}
        return known if len(known) == len(values) else None
