"""Forest plots: speedups with their confidence intervals, the margin and the verdicts."""

from typing import Any

import seaborn as sns
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from kernelsweep.present.figures.chart import Chart, CsvRows, DodgedPositions, draw_error_bars
from kernelsweep.present.figures.layout import Panel
from kernelsweep.present.figures.style import BLACK, GREY, NOTE_SIZE, SeriesStyle
from kernelsweep.present.figures.text import height_of
from kernelsweep.present.views.aggregation import Mark
from kernelsweep.present.views.units import ratio_texts

# In inches.
_ROW_HEIGHT, _TALLEST, _TALLEST_UNLABELLED = 0.135, 7.5, 3.6
_MARGIN_GREY = "#d9d9d9"
_WIDEST_LINEAR = 3


def draw_forest(chart: Chart) -> CsvRows:
    figure, layout = chart.figure, chart.layout
    measure = chart.measure("x", has_intervals=True)
    layout.labels["x"], layout.labels["y"] = chart.naming.title_and_unit(measure, "x")[0], chart.category_label()
    entries = measure.without_baselines()
    marks = measure.marks(figure.groups, figure.hue, entries)
    marks += measure.overall([*chart.facets, *figure.hue], figure.hue, entries) if figure.geomean else []
    longest = max(len(chart.naming.key(figure.places, mark.key(figure.places))) for mark in marks)
    chart.add_panels(entries, marks_across=longest // 2)
    needed = max(0.5, _ROW_HEIGHT * (chart.most_in_a_panel(marks) + 1) * (1.1 if figure.hue else 1))
    height = needed if needed * layout.rows <= _TALLEST else max(1, _TALLEST_UNLABELLED / layout.rows)
    layout.panel_height = figure.height or height
    has_room = layout.panel_height >= chart.most_in_a_panel(marks) * height_of("x", NOTE_SIZE) * 1.25
    annotations = _annotations(marks) if has_room and layout.width / layout.columns > 2.2 else {}
    values = [1.0, *(mark.value for mark in marks if mark.value)]
    is_logarithmic = "x" in figure.log if figure.log is not None else max(values) > _WIDEST_LINEAR * min(values)
    margins, shown = set(), list[Mark]()
    for panel, own in chart.by_panel(marks):
        positions = DodgedPositions(chart, panel, "y", own, measure.mean_name)
        for style, members in chart.by_series(own):
            _draw_points(panel, positions, positions.drawn(members), style, has_room)
            chart.mark_missing(panel, "y", positions.missing(members), style)
        for mark in (mark for mark in own if mark in annotations):
            beside: dict[str, Any] = {"transform": panel.axes.get_yaxis_transform(), "va": "center"}
            panel.axes.text(1, positions.by_mark[mark], f" {annotations[mark]}", size=NOTE_SIZE, color=GREY, **beside)
        for margin in sorted({chart.selection.own(entry, "margin") for entry in panel.entries} - {None, 0}):
            panel.axes.axvspan(1 / (1 + margin), 1 + margin, color=_MARGIN_GREY, linewidth=0, zorder=0.6, gid="margin")
            margins.add(margin)
        panel.axes.set_xscale("log" if is_logarithmic else "linear")
        positions.set_categories()
        shown += positions.by_mark
    chart.autoscale("x", is_relative=True)
    layout.legend += [(style.line_handle(), name) for style, name in chart.legend_entries(entries)]
    if margins:
        percentages = " or ".join(f"{100 * margin:.10g}%" for margin in sorted(margins))
        layout.legend.append((Patch(color=_MARGIN_GREY), f"margin, {percentages}"))
    if any(mark.value and not _is_decided(mark) for mark in marks):
        hollow = Line2D([], [], marker="o", linestyle="none", markerfacecolor="white", color=BLACK, markeredgewidth=0.6)
        is_pooled = any(mark.used[1:] for mark in marks)
        meaning = "not faster, or slower, in every cell" if is_pooled else "same, unclear or no verdict"
        layout.legend.append((hollow, meaning))
    chart.add_notes(measure.gaps, measure)
    verdicts = ["verdict", *(mark.verdict for mark in shown)]
    return [[*line, verdict] for line, verdict in zip(chart.csv_rows(measure, shown, True), verdicts, strict=True)]


def _is_decided(mark: Mark) -> bool:
    return mark.verdict in ("faster", "slower")


def _draw_points(panel: Panel, y: DodgedPositions, marks: list[Mark], style: SeriesStyle, has_room: bool) -> None:
    draw_error_bars(panel, "x", y.of(marks), marks, 1, style.line_colour, thin=not has_room)
    for is_decided in (True, False):
        if own := [mark for mark in marks if _is_decided(mark) == is_decided]:
            sns.scatterplot(
                x=[mark.value for mark in own],
                y=y.of(own),
                ax=panel.axes,
                marker=style.marker,
                s=12 if has_room else 4,
                color=style.colour if is_decided else "white",
                edgecolor=BLACK if is_decided and has_room else style.line_colour,
                linewidth=0.4 if is_decided else 0.6,
                zorder=3,
            )


def _annotations(marks: list[Mark]) -> dict[Mark, str]:
    texts = ratio_texts(marks, digits=3)
    return {mark: mark.gap or ", ".join(filter(None, (f"{texts[mark].value}×", mark.verdict))) for mark in marks}
