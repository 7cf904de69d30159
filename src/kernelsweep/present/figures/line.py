"""Line charts, with a line for each series that breaks where a value is missing."""

from itertools import accumulate

import seaborn as sns

from kernelsweep.config.expressions import numeric
from kernelsweep.config.result_columns import SHAPE
from kernelsweep.errors import ConfigError
from kernelsweep.present.figures.chart import Chart, CsvRows, draw_error_bars
from kernelsweep.present.views.aggregation import Key, Mark
from kernelsweep.present.views.labels import with_unit
from kernelsweep.present.views.units import base_unit, with_prefix

_MOST_MEASURED_TICKS, _MOST_LARGE_MARKERS = 24, 24


def draw_line(chart: Chart) -> CsvRows:
    figure, layout = chart.figure, chart.layout
    measure = chart.measure("y", has_intervals=figure.intervals)
    layout.labels["y"], unit = chart.naming.title_and_unit(measure, "y")
    keys = chart.naming.ordered(figure.x, chart.selection.entries)
    numbers = _numeric_x(chart, keys)
    x_of = numbers or {key: float(number) for number, key in enumerate(keys)}
    placed = [entry for entry in chart.selection.entries if entry.key(figure.x) in x_of]
    unplaced = [entry for entry in chart.selection.entries if entry.key(figure.x) not in x_of]
    marks = sorted(measure.marks(figure.groups, figure.hue, placed), key=lambda mark: x_of[mark.key(figure.x)])
    chart.add_panels(chart.selection.entries, marks_across=0)
    x_is_logarithmic = bool(numbers) and chart.is_logarithmic("x", numbers.values())
    y_is_logarithmic = chart.is_logarithmic("y", (mark.value for mark in marks))
    # Many datasets in the order of their size are a cloud, and not a curve.
    is_few = len(keys) <= _MOST_LARGE_MARKERS
    are_joined = is_few or chart.selection.formula(figure.x[0]).columns.isdisjoint(("dataset", *SHAPE))
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        for style, members in chart.by_series(own):
            runs = dict(zip(members, accumulate(mark.value is None for mark in members), strict=True))
            drawn = [mark for mark in members if mark.value is not None]
            x, y = [x_of[mark.key(figure.x)] for mark in drawn], [(mark.value or 0) / unit.size for mark in drawn]
            if drawn:
                size = 3.5 if len(drawn) <= _MOST_LARGE_MARKERS else 1.8
                options = {"color": style.line_colour, "markersize": size, **style.marker_props}
                options["linestyle"] = style.linestyle if are_joined else "none"
                sns.lineplot(x=x, y=y, units=[*map(runs.get, drawn)], estimator=None, ax=panel.axes, **options)
            draw_error_bars(panel, "y", x, drawn, unit.size, style.line_colour, thin=False)
            chart.mark_missing(panel, "x", [x_of[mark.key(figure.x)] for mark in members if mark.value is None], style)
            shown += members
        panel.axes.set(xscale="log" if x_is_logarithmic else "linear", yscale="log" if y_is_logarithmic else "linear")
        if numbers:
            panel.axes.update_datalim([(x, 1) for x in numbers.values()], updatey=False)
            panel.measured_at = sorted({*numbers.values()}) if len(numbers) <= _MOST_MEASURED_TICKS else ()
        else:
            panel.set_categories("x", x_of.values(), (chart.naming.key(figure.x, key, True) for key in keys))
    if numbers:
        chart.autoscale("x")
    chart.autoscale("y", measure.is_relative)
    layout.legend += [(style.line_handle(are_joined), name) for style, name in chart.legend_entries(placed)]
    chart.add_notes(dict.fromkeys(unplaced, f"without {figure.x[0]}") | measure.gaps, measure)
    return chart.csv_rows(measure, shown, figure.intervals)


def _numeric_x(chart: Chart, keys: list[Key]) -> dict[Key, float]:
    """Label the x axis, and return each key's value in its unit. Empty if x is categorical."""
    reference, *others = chart.figure.x
    chart.layout.labels["x"] = chart.category_label()
    numbers = {key: number for key in keys if (number := numeric(key[0])) is not None}
    if others or any(key not in numbers and key != (None,) for key in keys) or len({*numbers.values()}) < len(numbers):
        return {}
    if "x" in (chart.figure.log or ()) and any(number <= 0 for number in numbers.values()):
        problem = f"{reference} is not always above 0. Filter those cells out, or take x off the log scale."
        raise ConfigError((*chart.selection.where, "log"), problem)
    unit = with_prefix(base_unit(chart.selection.study, reference), numbers.values())
    chart.layout.labels["x"] = with_unit(chart.layout.labels["x"], unit)
    return {key: number / unit.size for key, number in numbers.items()}
