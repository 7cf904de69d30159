"""Bar charts: grouped bars with error bars, and stacked bars."""

from collections import defaultdict
from math import fsum
from statistics import fmean

import seaborn as sns

from kernelsweep.config.expressions import as_number
from kernelsweep.config.figure_and_table_checks import expression_errors_at
from kernelsweep.errors import ConfigError, suggestion
from kernelsweep.present.figures.chart import Chart, CsvRows, DodgedPositions, draw_error_bars
from kernelsweep.present.figures.style import BLACK, SEGMENT_COLOURS, nth_style
from kernelsweep.present.figures.ticks import Categories
from kernelsweep.present.views.aggregation import Mark, Metric
from kernelsweep.present.views.labels import with_unit
from kernelsweep.present.views.missing_values import NO_BASELINE, gap_by_status
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.units import Unit, base_unit, with_prefix
from kernelsweep.results.trace_metrics import BUILT_IN

# Thinner bars blur into a pattern: they become points, or lose their outline and hatch if they are stacked.
_MOST_BARS_AN_INCH, _MOST_OUTLINED_AN_INCH = 28, 20


def draw_bar(chart: Chart) -> CsvRows:
    figure, layout = chart.figure, chart.layout
    measure = chart.measure("y", has_intervals=figure.intervals)
    layout.labels["y"], unit = chart.naming.title_and_unit(measure, "y")
    layout.labels["x"] = chart.category_label()
    marks = measure.marks(figure.groups, figure.hue)
    marks += measure.overall([*chart.facets, *figure.hue], figure.hue) if figure.geomean else []
    most = chart.most_in_a_panel(marks)
    chart.add_panels(chart.selection.entries, most)
    as_points = most * layout.columns > _MOST_BARS_AN_INCH * layout.width
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        positions = DodgedPositions(chart, panel, "x", own, measure.mean_name)
        for style, members in chart.by_series(own):
            drawn = positions.drawn(members)
            x, y = positions.of(drawn), [(mark.value or 0) / unit.size for mark in drawn]
            if drawn and as_points:
                sns.scatterplot(x=x, y=y, ax=panel.axes, color=style.line_colour, marker=style.marker, s=4, lw=0)
            elif drawn:
                options = positions.seaborn_props(drawn) | style.patch_props
                sns.barplot(x=x, y=y, ax=panel.axes, errorbar=None, **options)
            draw_error_bars(panel, "y", x, drawn, unit.size, style.line_colour if as_points else BLACK, thin=as_points)
            chart.mark_missing(panel, "x", positions.missing(members), style)
        panel.axes.set_yscale("log" if "y" in (figure.log or ()) else "linear")
        positions.set_categories()
        shown += positions.by_mark
    chart.autoscale("y", measure.is_relative, from_zero=True)
    series = chart.legend_entries(chart.selection.entries)
    layout.legend += [(style.line_handle() if as_points else style.patch_handle(), name) for style, name in series]
    chart.add_notes(measure.gaps, measure)
    return chart.csv_rows(measure, shown, figure.intervals)


class Segments:
    """The segments of each entry's stacked bar: the columns under `y`, or else the trace's time by category."""

    def __init__(self, chart: Chart) -> None:
        self._chart, figure, selection = chart, chart.figure, chart.selection
        self.title, self.unit = "Total" if figure.y else "Time", self._unit()
        self._by_cell: dict[int | None, dict[str, float]] = defaultdict(dict)
        self._left_out: list[str] = []
        # Each segment with its rank in the study, which gives its colour.
        self.names = {name: rank for rank, name in enumerate(figure.y)} or self._categories()
        self.of: dict[Entry, dict[str, float]] = {}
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
        self.total = Metric(selection, "", totals, gaps, "arithmetic")
        self.total.caveats += [f"Left out of the bars: {', '.join(self._left_out)}."] * bool(self._left_out)
        self.column = "share_of_baseline" if figure.normalise else "value" if figure.y else "exclusive_ns"

    def label(self, name: str) -> str:
        naming = self._chart.naming
        return naming.title(name) if self._chart.figure.y else naming.value("category", name)

    def _unit(self) -> str:
        selection = self._chart.selection
        units = {base_unit(selection.study, reference) for reference in self._chart.figure.y} or {"ns"}
        if len(known := sorted(units - {""})) > 1:
            problem = f"{' and '.join(known)} cannot be added. Stack parts of one unit."
            raise ConfigError((*selection.where, "y"), problem)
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

    def _amounts(self, entry: Entry, of_baseline: bool) -> dict[str, float] | None:
        selection = self._chart.selection
        if not self._chart.figure.y:
            amounts = self._by_cell.get(entry.baseline_cell if of_baseline else entry.cell)
            # A trace covers all the cases of a process, and the summary then shows it for none.
            is_own = (entry.baseline if of_baseline else entry.row).get("trace_time_ns") is not None
            return {name: amounts.get(name, 0.0) for name in self.names} if amounts and is_own else None
        row = entry.baseline if of_baseline else entry.row
        with expression_errors_at((*selection.where, "y")):
            values = {name: as_number(selection.formula(name).evaluate(row, entry.baseline)) for name in self.names}
        if negative := [name for name, value in values.items() if value and value < 0]:
            raise ConfigError((*selection.where, "y"), f"{negative[0]} is below 0 in a cell, and cannot be stacked.")
        known = {name: value for name, value in values.items() if value is not None}
        return known if len(known) == len(values) else None


def draw_stacked(chart: Chart) -> CsvRows:
    figure, layout, naming = chart.figure, chart.layout, chart.naming
    stack = Segments(chart)
    total = stack.total
    marks = total.marks(figure.groups, figure.hue)
    heights = {m: {name: fmean(stack.of[e][name] for e in m.weighted) for name in stack.names} for m in marks if m.used}
    unit = Unit("×") if figure.normalise else with_prefix(stack.unit, total.numbers.values())
    title = f"{stack.title} relative to {naming.baseline or 'the baseline'}" if figure.normalise else stack.title
    layout.labels["y"], layout.labels["x"] = with_unit(naming.axis_label("y") or title, unit), chart.category_label()
    styles = {name: nth_style(rank, colours=SEGMENT_COLOURS) for name, rank in stack.names.items()}
    most = chart.most_in_a_panel(marks)
    chart.add_panels(chart.selection.entries, most)
    is_dense = most * layout.columns > _MOST_OUTLINED_AN_INCH * layout.width
    styles = {name: style._replace(hatch="") if is_dense else style for name, style in styles.items()}
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        positions = DodgedPositions(chart, panel, "x", own)
        drawn = positions.drawn(own)
        bottoms = [0.0] * len(drawn)
        for name, style in styles.items() if drawn else ():
            values = [heights[mark][name] / unit.size for mark in drawn]
            options = positions.seaborn_props(drawn, fill=0.9) | style.patch_props | {"color": style.colour}
            options |= {"linewidth": 0} if is_dense else {}
            sns.barplot(x=positions.of(drawn), y=values, bottom=bottoms, ax=panel.axes, errorbar=None, **options)
            bottoms = [bottom + value for bottom, value in zip(bottoms, values, strict=True)]
        # Each segment's bottom would be a sticky edge, and leave no margin above the bars.
        panel.axes.use_sticky_edges = False
        chart.mark_missing(panel, "x", positions.missing(own), nth_style(0, colours=[BLACK]))
        positions.set_categories()
        if figure.hue:
            names = tuple(naming.key(figure.hue, mark.key(figure.hue)) for mark in positions.by_mark)
            panel.bar_names = Categories(tuple(positions.by_mark.values()), names, panel.categories["x"].span)
        shown += positions.by_mark
    chart.autoscale("y", figure.normalise, from_zero=True)
    series = [name for _, name in chart.legend_entries(chart.selection.entries)]
    layout.bar_order_note = f"In each group, from the left: {'; '.join(series)}."
    layout.legend += [(style.patch_handle(), stack.label(name)) for name, style in styles.items()]
    chart.add_notes(total.gaps, total)
    groups = [*dict.fromkeys(figure.groups)]
    rows: CsvRows = [[*groups, "part", stack.column, "cells", "status"]]
    for mark in shown:
        for segment in heights[mark].items() if mark in heights else [(None, None)]:
            rows.append([*chart.csv_values(groups, mark.key(groups)), *segment, len(mark.used), mark.gap or "ok"])
    return rows
