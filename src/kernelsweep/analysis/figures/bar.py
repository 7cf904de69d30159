"""Grouped bars, with intervals and a group for the mean."""

import seaborn as sns

from kernelsweep.analysis.figures.chart import Chart, Plotted
from kernelsweep.analysis.figures.error_bars import draw_intervals
from kernelsweep.analysis.figures.slots import Slots
from kernelsweep.analysis.figures.style import INK
from kernelsweep.analysis.views.measure import Mark

# Thinner ones blur into a pattern.
_MOST_BARS_AN_INCH = 28


def draw_bar(chart: Chart) -> Plotted:
    figure, page = chart.figure, chart.page
    measure = chart.measure("y", has_intervals=figure.intervals)
    page.labels["y"], unit = chart.naming.of_measure(measure, "y")
    page.labels["x"] = chart.title_of_places()
    marks = measure.marks(figure.groups, figure.hue)
    marks += measure.overall([*chart.facets, *figure.hue], figure.hue) if figure.geomean else []
    most = chart.most_in_a_panel(marks)
    panels = chart.open_panels(chart.selection.entries, most)
    as_points = most * (1 + max(panel.col for panel in panels)) > _MOST_BARS_AN_INCH * page.width
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        slots = Slots(chart, panel, "x", own, measure.name_of_the_mean)
        for look, members in chart.by_series(own):
            drawn = slots.drawn(members)
            places, values = slots.of(drawn), [(mark.value or 0) / unit.size for mark in drawn]
            if drawn and as_points:
                sns.scatterplot(x=places, y=values, ax=panel.axes, color=look.stroke, marker=look.marker, s=4, lw=0)
            elif drawn:
                sns.barplot(x=places, y=values, ax=panel.axes, errorbar=None, **slots.for_seaborn(drawn), **look.area)
            draw_intervals(panel, "y", places, drawn, unit.size, look.stroke if as_points else INK, is_faint=as_points)
            chart.cross_out(panel, "x", slots.missing(members), look)
        panel.axes.set_yscale("log" if "y" in (figure.log or ()) else "linear")
        slots.name_the_axis()
        shown += slots.places
    chart.scale("y", measure.is_relative, from_zero=True)
    series = chart.legend_of_series(chart.selection.entries)
    page.legend += [(look.symbol() if as_points else look.patch(), name) for look, name in series]
    chart.account_for(measure.gaps, measure)
    return chart.plotted(measure, shown, figure.intervals)
