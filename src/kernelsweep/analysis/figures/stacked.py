"""Grouped bars that are divided into parts."""

from statistics import fmean

import seaborn as sns

from kernelsweep.analysis.figures.chart import Chart, Plotted
from kernelsweep.analysis.figures.looks import PART_COLOURS, nth_look
from kernelsweep.analysis.figures.name_ticks import Names
from kernelsweep.analysis.figures.parts import Parts
from kernelsweep.analysis.figures.slots import Slots
from kernelsweep.analysis.figures.style import INK
from kernelsweep.analysis.views.measure import Mark
from kernelsweep.analysis.views.naming import with_unit
from kernelsweep.analysis.views.units import Unit, with_prefix

_MOST_OUTLINED_AN_INCH = 20


def draw_stacked(chart: Chart) -> Plotted:
    figure, page, naming = chart.figure, chart.page, chart.naming
    parts = Parts(chart)
    total = parts.total
    marks = total.marks(figure.groups, figure.hue)
    heights = {m: {name: fmean(parts.of[e][name] for e in m.weighted) for name in parts.names} for m in marks if m.used}
    unit = Unit("×") if figure.normalise else with_prefix(parts.unit, total.numbers.values())
    title = f"{parts.title} relative to {naming.baseline or 'the baseline'}" if figure.normalise else parts.title
    page.labels["y"], page.labels["x"] = with_unit(naming.label_of_key("y") or title, unit), chart.title_of_places()
    looks = {name: nth_look(rank, colours=PART_COLOURS) for name, rank in parts.names.items()}
    most = chart.most_in_a_panel(marks)
    panels = chart.open_panels(chart.selection.entries, most)
    is_dense = most * (1 + max(panel.col for panel in panels)) > _MOST_OUTLINED_AN_INCH * page.width
    looks = {name: look._replace(hatch="") if is_dense else look for name, look in looks.items()}
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        slots = Slots(chart, panel, "x", own)
        drawn = slots.drawn(own)
        feet = [0.0] * len(drawn)
        for name, look in looks.items() if drawn else ():
            values = [heights[mark][name] / unit.size for mark in drawn]
            style = slots.for_seaborn(drawn, filling=0.9) | look.area | {"color": look.colour}
            style |= {"linewidth": 0} if is_dense else {}
            sns.barplot(x=slots.of(drawn), y=values, bottom=feet, ax=panel.axes, errorbar=None, **style)
            feet = [foot + value for foot, value in zip(feet, values, strict=True)]
        # Each part would hold the axis to its foot, and leave no room above the bars.
        panel.axes.use_sticky_edges = False
        chart.cross_out(panel, "x", slots.missing(own), nth_look(0, colours=[INK]))
        slots.name_the_axis()
        if figure.hue:
            names = tuple(naming.key(figure.hue, mark.key(figure.hue)) for mark in slots.places)
            panel.inner_names = Names(tuple(slots.places.values()), names, panel.names["x"].span)
        shown += slots.places
    chart.scale("y", figure.normalise, from_zero=True)
    series = [name for _, name in chart.legend_of_series(chart.selection.entries)]
    page.order_of_bars = f"In each group, from the left: {'; '.join(series)}."
    page.legend += [(look.patch(), parts.label(name)) for name, look in looks.items()]
    chart.account_for(total.gaps, total)
    groups = [*dict.fromkeys(figure.groups)]
    lines: Plotted = [[*groups, "part", parts.column, "cells", "status"]]
    for mark in shown:
        for part in heights[mark].items() if mark in heights else [(None, None)]:
            lines.append([*chart.written(groups, mark.key(groups)), *part, len(mark.used), mark.gap or "ok"])
    return lines
