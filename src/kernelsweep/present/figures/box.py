"""Box plots of the cells' values, with a line through their means."""

import math
from typing import Any

import seaborn as sns
from matplotlib.lines import Line2D

from kernelsweep.config.expressions import numeric
from kernelsweep.present.figures.chart import Chart, CsvRows, DodgedPositions
from kernelsweep.present.figures.layout import Panel
from kernelsweep.present.figures.style import BLACK, SeriesStyle
from kernelsweep.present.views.aggregation import Mark, Metric

_MEAN: dict[str, Any] = {"marker": "D", "mfc": "white", "mec": BLACK, "mew": 0.7, "markersize": 3.2, "zorder": 4}


def draw_box(chart: Chart) -> CsvRows:
    figure, layout = chart.figure, chart.layout
    measure = chart.measure("y")
    layout.labels["y"], unit = chart.naming.title_and_unit(measure, "y")
    layout.labels["x"] = chart.category_label()
    entries = measure.without_baselines()
    marks, has_means = measure.marks(figure.groups, figure.hue, entries), figure.geomean is not False
    chart.add_panels(entries, chart.most_in_a_panel(marks))
    is_logarithmic = chart.is_logarithmic("y", map(measure.numbers.get, entries))
    # A line between names would suggest a trend.
    is_ordered = len(figure.x) == 1 and all(numeric(*mark.key(figure.x)) is not None for mark in marks)
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        positions = DodgedPositions(chart, panel, "x", own)
        panel.axes.set_yscale("log" if is_logarithmic else "linear")
        for style, members in chart.by_series(own):
            members.sort(key=positions.by_mark.__getitem__)
            values = {m: [measure.numbers[e] / unit.size for e in m.entries if e in measure.numbers] for m in members}
            _draw_boxes(panel, positions, {mark: each for mark, each in values.items() if each}, style)
            chart.mark_missing(panel, "x", positions.of([mark for mark in members if not values[mark]]), style)
            if has_means:
                means = [math.nan if mark.value is None else mark.value / unit.size for mark in members]
                linestyle = style.linestyle if is_ordered else "none"
                panel.axes.plot(
                    positions.of(members), means, gid="mean", c=style.dark_colour, lw=0.8, ls=linestyle, **_MEAN
                )
        positions.set_categories()
        shown += positions.by_mark
    chart.autoscale("y", measure.is_relative)
    layout.legend += [(style.patch_handle(), name) for style, name in chart.legend_entries(entries)]
    layout.legend += [(Line2D([], [], linestyle="none", **_MEAN), measure.mean_name)] * has_means
    chart.notes.append("Boxes: median and quartiles, with whiskers up to 1.5 box lengths.")
    chart.add_notes(measure.gaps, measure if has_means else None)
    return _csv_rows(chart, measure, shown, has_means)


def _draw_boxes(panel: Panel, positions: DodgedPositions, values: dict[Mark, list[float]], style: SeriesStyle) -> None:
    if values:
        sns.boxplot(
            x=[positions.by_mark[mark] for mark, own in values.items() for _ in own],
            y=[value for own in values.values() for value in own],
            ax=panel.axes,
            linecolor=BLACK,
            linewidth=0.5,
            boxprops=style.patch_props,
            medianprops={"linewidth": 1.1},
            flierprops={"marker": "o", "markersize": 1.5, "markerfacecolor": style.line_colour, "markeredgewidth": 0},
            **positions.seaborn_props([*values], fill=0.8),
        )


def _csv_rows(chart: Chart, measure: Metric, marks: list[Mark], has_means: bool) -> CsvRows:
    """The CSV file, with a row for each cell."""
    groups, mean = chart.figure.groups, measure.mean_name
    names = [*dict.fromkeys([*groups, *chart.selection.varying(chart.selection.axes, groups)])]
    rows: CsvRows = [[*names, measure.reference, "status", *[mean, f"in_{mean}"] * has_means]]
    for mark in marks:
        used = set(mark.used)
        for entry in mark.entries:
            own = measure.numbers.get(entry), measure.gaps.get(entry, "ok")
            rows.append([*chart.csv_values(names, entry.key(names)), *own, *[mark.value, entry in used] * has_means])
    return rows
