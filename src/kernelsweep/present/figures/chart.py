"""What all kinds of chart share: panels, series, axis limits, error bars, missing values and CSV rows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from kernelsweep.config.figure_and_table_models import ONE_COLUMN, TWO_COLUMNS, Figure
from kernelsweep.errors import ConfigError
from kernelsweep.grouping import grouped
from kernelsweep.present.figures.layout import Direction, Layout, Panel
from kernelsweep.present.figures.style import BLACK, SERIES_COLOURS, SeriesStyle, series_styles
from kernelsweep.present.views.aggregation import Key, Mark, Metric
from kernelsweep.present.views.labels import Naming, one_line
from kernelsweep.present.views.missing_values import gap_notes
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection

# A figure's CSV file, with the header first.
CsvRows = list[list[Any]]

_MOST_ACROSS, _MOST_PANELS, _MOST_MARKS_AT_SINGLE_WIDTH = 4, 64, 16
# A wider range of values gets a logarithmic axis, unless the config says.
_WIDEST_LINEAR = 12
# The share of the distance between two categories that their marks fill.
_GROUP_WIDTH = 0.8
_CROSS: dict[str, Any] = {"marker": "x", "linestyle": "none", "markersize": 3.5, "markeredgewidth": 0.9}


class Chart:
    """A figure being drawn: its config, the selected results and its layout."""

    def __init__(self, selection: Selection, figure: Figure) -> None:
        self.selection, self.figure, self.naming = selection, figure, Naming(selection)
        self.facets = [*figure.row, *figure.col]
        self.layout = Layout(figure.width or ONE_COLUMN, 0, one_line(figure.title or ""))
        # Notes on the method, which `notes: false` leaves out.
        self.notes: list[str] = []
        self._crosses: Counter[tuple[Panel, float]] = Counter()

    def add_panels(self, entries: Sequence[Entry], marks_across: int, height: float | None = None) -> list[Panel]:
        """Add a panel for each value of `row` and `col`, and choose the sizes that the config leaves open."""
        figure, layout = self.figure, self.layout
        rows, cols = (self.naming.ordered(each, entries) for each in (figure.row, figure.col))
        members = grouped(entries, lambda entry: entry.key(self.facets))
        if len(members) > _MOST_PANELS:
            problem = f"row and col make {len(members)} panels, and the limit is {_MOST_PANELS}. Use x, over or filter."
            raise ConfigError(self.selection.where, problem)
        across = len(cols) if figure.row else math.ceil(len(cols) / math.ceil(len(cols) / _MOST_ACROSS))
        is_wide = across > 1 or marks_across > _MOST_MARKS_AT_SINGLE_WIDTH
        layout.width = figure.width or (TWO_COLUMNS if is_wide else ONE_COLUMN)
        down = len(rows) if figure.row else math.ceil(len(cols) / across)
        grid = layout.figure.add_gridspec(down, across)
        for number, key in enumerate((*row, *col) for row in rows for col in cols):
            if key in members:
                axes, title = layout.figure.add_subplot(grid[number]), self.naming.key(self.facets, key)
                layout.panels.append(Panel(axes, *divmod(number, across), title, members[key]))
        layout.panel_height = figure.height or height or (1.6 if down == 1 else 1.25 if down < 4 else 1.0)
        return layout.panels

    def by_panel(self, marks: Iterable[Mark]) -> Iterator[tuple[Panel, list[Mark]]]:
        members = grouped(marks, lambda mark: mark.key(self.facets))
        return ((panel, members.get(panel.entries[0].key(self.facets), [])) for panel in self.layout.panels)

    def most_in_a_panel(self, marks: Iterable[Mark]) -> int:
        return max(map(len, grouped(marks, lambda mark: mark.key(self.facets)).values()))

    @cached_property
    def series(self) -> list[str]:
        """The columns that decide the colour: `hue`, or else the kernels on an axis or in panels, if they are few."""
        if self.figure.hue:
            return self.figure.hue
        arms = self.selection.arms
        places = [] if self.figure.kind in ("line", "roofline") else self.figure.places
        shown = [each for each in places if each in arms] or [each for each in self.facets if each in arms]
        is_few = len({entry.key(shown) for entry in self.selection.entries}) <= len(SERIES_COLOURS)
        return shown if is_few else []

    def by_series(self, marks: Iterable[Mark]) -> list[tuple[SeriesStyle, list[Mark]]]:
        members = grouped(marks, lambda mark: () if mark.is_overall and not self.figure.hue else mark.key(self.series))
        order = self.naming.ordered(self.series, (own[0].entries[0] for key, own in members.items() if key))
        neutral = self.styles.get(()) or SeriesStyle("#bbbbbb", "", "o", "-")
        overall = [(neutral, members[()])] if () in members else []
        return [(self.styles[key], members[key]) for key in order] + overall

    def legend_entries(self, entries: Iterable[Entry]) -> list[tuple[SeriesStyle, str]]:
        keys = self.naming.ordered(self.figure.hue, entries) if self.figure.hue else []
        return [(self.styles[key], self.naming.key(self.figure.hue, key)) for key in keys]

    def measure(self, role: str, has_intervals: bool = False) -> Metric:
        """The metric that the figure shows. `role` is the config key that names it."""
        (reference,) = self.figure.measures
        return Metric.of(self.selection, reference, role in (self.figure.log or ()), has_intervals)

    def is_logarithmic(self, role: str, values: Iterable[float | None]) -> bool:
        if self.figure.log is not None:
            return role in self.figure.log
        known = [value for value in values if value is not None]
        return bool(known) and 0 < _WIDEST_LINEAR * min(known) < max(known)

    def category_label(self) -> str:
        if label := self.naming.axis_label("y" if self.figure.kind == "forest" else "x"):
            return label
        return ", ".join(map(self.naming.title, self.figure.places))

    def mark_missing(self, panel: Panel, direction: Direction, positions: Sequence[float], style: SeriesStyle) -> None:
        """Draw a cross on the axis at each position that has no value."""
        along = panel.axes.get_xaxis_transform() if direction == "x" else panel.axes.get_yaxis_transform()
        # Crosses of several series at one position are stacked.
        for level, own in grouped(positions, lambda position: self._crosses[panel, position]).items():
            transform = offset_copy(along, self.layout.figure, y=level * _CROSS["markersize"] * 1.3, units="points")
            x, y = (own, [0.0] * len(own)) if direction == "x" else ([0.0] * len(own), own)
            crosses = Line2D(x, y, transform=transform, color=style.line_colour, zorder=5, clip_on=False, **_CROSS)
            panel.axes.add_artist(crosses).set_in_layout(False)
        self._crosses.update((panel, position) for position in positions)

    def autoscale(self, direction: Direction, is_relative: bool = False, from_zero: bool = False) -> None:
        """Set the axis limits, after all data is drawn. A ratio to the baseline gets a reference line at 1."""
        for panel in self.layout.panels:
            if is_relative:
                line = panel.axes.axhline if direction == "y" else panel.axes.axvline
                line(1, color=BLACK, linewidth=0.6, linestyle=(0, (4, 2)), zorder=1.8, gid="parity")
                panel.axes.update_datalim([(1, 1)], direction == "x", direction == "y")
            panel.axes.set(**{f"{direction}margin": 0.07})
            panel.axes.autoscale(axis=direction)
            low, high = panel.limits(direction)
            if from_zero and panel.axis(direction).get_scale() != "log" and not panel.axes.dataLim.y0 < 0:
                low = 0
            panel.axes.set(**{f"{direction}lim": (low, high)})
        if direction == "x" or self.figure.share_y:
            with_data = [panel for panel in self.layout.panels if panel.axes.has_data()] or self.layout.panels
            ends = [end for panel in with_data for end in panel.limits(direction)]
            for panel in self.layout.panels:
                panel.axes.set(**{f"{direction}lim": (min(ends), max(ends))})

    def add_notes(self, gaps: Mapping[Entry, str], measure: Metric | None = None) -> None:
        """Add the notes on missing values and on the method, and the legend entry for the crosses."""
        if self._crosses:
            self.layout.legend.append((Line2D([], [], color=BLACK, **_CROSS), "missing"))
        self.layout.notes += [*gap_notes(self.selection, gaps), *(measure.caveats if measure else ())]
        self.layout.notes += [*self.notes, *(measure.notes if measure else ())] * self.figure.notes

    def csv_values(self, references: Sequence[str], key: Key) -> list[Any]:
        return [self.naming.stored(reference, value) for reference, value in zip(references, key, strict=True)]

    def csv_rows(self, measure: Metric, marks: Iterable[Mark], has_intervals: bool = False) -> CsvRows:
        groups, name = [*dict.fromkeys(self.figure.groups)], measure.reference
        rows: CsvRows = [[*groups, name, *[f"{name}_low", f"{name}_high"] * has_intervals, "cells", "status"]]
        for mark in marks:
            key = dict(zip(groups, self.csv_values(groups, mark.key(groups)), strict=True))
            if mark.is_overall:
                along = [each for each in self.figure.places if each not in (*self.facets, *self.figure.hue)]
                key |= dict.fromkeys(along, measure.mean_name)
            interval = (mark.interval or (None, None)) * has_intervals
            rows.append([*key.values(), mark.value, *interval, len(mark.used), mark.gap or "ok"])
        return rows

    @cached_property
    def styles(self) -> dict[Key, SeriesStyle]:
        return series_styles(self.selection, self.series)


class DodgedPositions:
    """The positions of marks on a categorical axis, with the series side by side within each category."""

    def __init__(
        self, chart: Chart, panel: Panel, direction: Direction, marks: Sequence[Mark], mean_name: str = ""
    ) -> None:
        along, hue, naming = chart.figure.places, chart.figure.hue, chart.naming
        members = grouped(marks, lambda mark: None if mark.is_overall else mark.key(along))
        keys = naming.ordered(along, panel.entries, by_sort=True)
        centres: dict[Any, float] = {key: float(number) for number, key in enumerate(keys)}
        texts = [naming.key(along, key, is_under_its_title=True) for key in keys]
        if None in members:
            apart = 0.25 + len(keys) / 50
            centres[None] = len(keys) + apart
            texts.append(mean_name)
            divider = panel.axes.axvline if direction == "x" else panel.axes.axhline
            divider(len(keys) - 0.5 + apart / 2, color="#999999", linewidth=0.5)
        series = {key: number for number, key in enumerate(naming.ordered(hue, panel.entries))}
        self.width = _GROUP_WIDTH / max(map(len, members.values()))
        self.by_mark: dict[Mark, float] = {}
        for key, centre in centres.items():
            for number, mark in enumerate(own := sorted(members[key], key=lambda mark: series[mark.key(hue)])):
                self.by_mark[mark] = centre + (number - (len(own) - 1) / 2) * self.width
        # To be called after drawing, since seaborn sets axis limits of its own.
        self.set_categories = partial(panel.set_categories, direction, centres.values(), texts, None in members)

    def of(self, marks: Sequence[Mark]) -> list[float]:
        return [self.by_mark[mark] for mark in marks]

    def drawn(self, marks: Sequence[Mark]) -> list[Mark]:
        return sorted((mark for mark in marks if mark.value is not None), key=self.by_mark.__getitem__)

    def missing(self, marks: Sequence[Mark]) -> list[float]:
        return self.of([mark for mark in marks if mark.value is None])

    def seaborn_props(self, marks: Sequence[Mark], fill: float = 1.0) -> dict[str, Any]:
        """Options for `barplot` and `boxplot`, whose width is a share of the distance between the closest marks."""
        closest = min((b - a for a, b in pairwise(sorted(self.of(marks)))), default=1.0)
        return {"width": fill * self.width / closest, "native_scale": True, "orient": "x", "saturation": 1}


def draw_error_bars(
    panel: Panel, direction: Direction, at: Sequence[float], marks: Sequence[Mark], unit: float, colour: str, thin: bool
) -> None:
    """Draw the marks' intervals along `direction`, in multiples of `unit`."""
    spans = [(x, *(end / unit for end in mark.interval)) for x, mark in zip(at, marks, strict=True) if mark.interval]
    if spans:
        lines = panel.axes.vlines if direction == "y" else panel.axes.hlines
        positions, lows, highs = zip(*spans, strict=True)
        lines(positions, lows, highs, colors=colour, linewidth=0.3 if thin else 0.8, zorder=2.5, gid="interval")
