"""Heatmaps with a colour bar, annotated with the values where there is room."""

import math
from functools import partial
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Patch, Rectangle

from kernelsweep.present.figures.chart import Chart, CsvRows
from kernelsweep.present.figures.layout import Layout, Panel
from kernelsweep.present.figures.style import BLACK, LABEL_SIZE, NOTE_SIZE, SMALLEST_SIZE, lightness
from kernelsweep.present.figures.text import height_of, width_of, wrapped
from kernelsweep.present.figures.ticks import set_numeric_ticks
from kernelsweep.present.views.aggregation import Mark
from kernelsweep.present.views.units import plain_text, ratio_texts

_MISSING: dict[str, Any] = {"facecolor": "white", "edgecolor": "#888888", "hatch": "xxxxx", "linewidth": 0}
# In inches.
_ROW_HEIGHT, _TALLEST, _TALLEST_UNLABELLED = 0.2, 7.0, 3.6
_COLOUR_BAR_WIDTH, _TALLEST_COLOUR_BAR = 0.1, 2.5


def draw_heatmap(chart: Chart) -> CsvRows:
    figure, layout, naming = chart.figure, chart.layout, chart.naming
    measure = chart.measure("value")
    title, unit = naming.title_and_unit(measure, "value")
    layout.labels["x"] = chart.category_label()
    layout.labels["y"] = naming.axis_label("y") or ", ".join(map(naming.title, figure.y))
    marks = measure.marks(figure.groups, [])
    across = len({mark.key(figure.x) for mark in marks})
    panels = chart.add_panels(chart.selection.entries, 2 * across)
    lines, down = max(len({entry.key(figure.y) for entry in panel.entries}) for panel in panels), layout.rows
    tallest = _TALLEST if lines * down * _ROW_HEIGHT / 2 <= _TALLEST else _TALLEST_UNLABELLED
    layout.panel_height = figure.height or max(0.8, min(lines * _ROW_HEIGHT, tallest / down))
    values = {mark: mark.value / unit.size for mark in marks if mark.value is not None}
    colours = _colours([*values.values()], measure.is_relative, chart.is_logarithmic("value", values.values()))
    ratios = ratio_texts(marks, digits=3)
    texts = {m: ratios[m].value if measure.is_relative else plain_text(value, 3) for m, value in values.items()}
    widest = max((width_of(text, 1) for text in texts.values()), default=0)
    shown: list[Mark] = []
    for panel, own in chart.by_panel(marks):
        xs = {key: n for n, key in enumerate(naming.ordered(figure.x, panel.entries, by_sort=across >= lines))}
        ys = {key: n for n, key in enumerate(naming.ordered(figure.y, panel.entries, by_sort=across < lines))}
        tiles = dict(sorted(((ys[mark.key(figure.y)], xs[mark.key(figure.x)]), mark) for mark in own))
        known = {at: values[mark] for at, mark in tiles.items() if mark in values}
        grid = [[known.get((y, x), math.nan) for x in xs.values()] for y in ys.values()]
        options = {"cbar": False, "xticklabels": False, "yticklabels": False, "vmin": 0, "vmax": 1}
        sns.heatmap(grid, ax=panel.axes, cmap=colours.get_cmap(), norm=colours.norm, **options)
        for y, x in (at for at, mark in tiles.items() if mark.gap):
            panel.axes.add_patch(Rectangle((x, y), 1, 1, **_MISSING))
        panel.set_categories("x", np.arange(len(xs)) + 0.5, (naming.key(figure.x, key, True) for key in xs), margin=0)
        panel.set_categories("y", np.arange(len(ys)) + 0.5, (naming.key(figure.y, key, True) for key in ys), margin=0)
        labels = [(*at, texts[tiles[at]], colours.to_rgba(np.array([value]))[0]) for at, value in known.items()]
        layout.callbacks.append(partial(_annotate, layout, panel, labels, widest))
        shown += tiles.values()
    _add_colour_bar(layout, colours, title, down * layout.panel_height, measure.is_relative)
    layout.legend += [(Patch(**_MISSING), "missing")] * any(mark.gap for mark in marks)
    chart.add_notes(measure.gaps, measure)
    return chart.csv_rows(measure, shown)


def _colours(values: list[float], is_relative: bool, is_logarithmic: bool) -> ScalarMappable:
    """The colour scale. For ratios it is centred on 1, so that twice and half as fast are equally far from grey."""
    low, high = min(values, default=1), max(values, default=1)
    if is_relative and low > 0:
        reach = max(high, 1 / low, 1.05)
        return ScalarMappable(LogNorm(1 / reach, reach), "cividis")
    if low == high:
        low, high = (low / 2, 2 * high) if low > 0 else (low - 1, high + 1)
    return ScalarMappable((LogNorm if is_logarithmic else Normalize)(low, high), "cividis")


def _annotate(layout: Layout, panel: Panel, labels: list[tuple[int, int, str, Any]], widest: float) -> None:
    """Write each (row, column, text, background) in its tile, if the widest text of all panels fits."""
    across, down = panel.categories["x"].spacing(layout.panel_width), panel.categories["y"].spacing(layout.panel_height)
    for size in (NOTE_SIZE, SMALLEST_SIZE):
        if height_of("x", size) <= down and widest * size + 0.03 <= across:
            for y, x, text, background in labels:
                colour = BLACK if lightness(background) > 0.5 else "white"
                panel.axes.text(x + 0.5, y + 0.5, text, size=size, color=colour, ha="center", va="center_baseline")
            return


def _add_colour_bar(layout: Layout, colours: ScalarMappable, title: str, available: float, is_relative: bool) -> None:
    height = min(available, _TALLEST_COLOUR_BAR)
    size: dict[str, Any] = {"shrink": height / available, "aspect": height / _COLOUR_BAR_WIDTH, "fraction": 0.5}
    bar = layout.figure.colorbar(colours, ax=layout.figure.axes, pad=0.1 / layout.width, use_gridspec=False, **size)
    bar.set_label(wrapped(title, height + 0.1, LABEL_SIZE))
    bar.minorticks_off()
    set_numeric_ticks(bar.ax.yaxis, height)
    if is_relative:
        bar.ax.axhline(1, color="white", linewidth=0.8, gid="parity")
