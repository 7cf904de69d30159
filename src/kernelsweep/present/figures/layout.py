"""The layout of a figure: a grid of panels, with the title and legend above it and the notes below.

matplotlib's constrained layout places the panels and the colour bar. This module adds what it lacks: a figure height
that follows from the panels' height, and tick labels chosen for the panels' final size. Lengths are in inches.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, fsum
from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from kernelsweep.grouping import grouped
from kernelsweep.present.figures import ticks
from kernelsweep.present.figures.style import GREY, LABEL_SIZE, NOTE_SIZE, TICK_SIZE
from kernelsweep.present.figures.text import fitted, width_of, wrapped
from kernelsweep.present.figures.ticks import Categories
from kernelsweep.present.views.rows_with_baselines import Entry

Direction = Literal["x", "y"]

_PAD, _BETWEEN_PANELS = 0.03, 0.12
# How far the y label may reach beyond the panels at each end.
_Y_LABEL_OVERHANG = 0.1
_NARROWEST_PANEL = 0.25
# A legend's handle, with the space on both sides of it.
_HANDLE_WIDTH = 0.42
_MOST_LEGEND_ENTRIES = 40


class TooNarrowError(Exception):
    """The panels do not fit in the figure's width."""


@dataclass(eq=False)
class Panel:
    """One subplot, with the entries that it shows and the categories on its axes."""

    axes: Axes
    row: int
    col: int
    title: str
    entries: list[Entry]
    # An axis without categories is numeric.
    categories: dict[Direction, Categories] = field(default_factory=dict)
    # The names of the single bars, which are minor tick labels above those of their groups.
    bar_names: Categories | None = None
    # The x values of a sweep, which make the best ticks.
    measured_at: Sequence[float] = ()

    def axis(self, direction: Direction) -> Axis:
        return self.axes.xaxis if direction == "x" else self.axes.yaxis

    def limits(self, direction: Direction) -> tuple[float, float]:
        return self.axes.get_xlim() if direction == "x" else self.axes.get_ylim()

    def set_categories(
        self,
        direction: Direction,
        positions: Iterable[float],
        names: Iterable[str],
        ends_in_a_mean: bool = False,
        margin: float = 0.01,
    ) -> None:
        """Make an axis categorical, with the first category on the left or on top."""
        positions = tuple(positions)
        beyond = max(0.5, margin * len(positions))
        ends = positions[0] - beyond, positions[-1] + beyond
        self.categories[direction] = Categories(positions, tuple(names), ends[1] - ends[0], ends_in_a_mean)
        self.axes.set(**{"xlim": ends} if direction == "x" else {"ylim": ends[::-1]})


@dataclass
class Layout:
    """A matplotlib figure of an exact width, and everything that `apply` arranges in it once the data is drawn."""

    width: float
    panel_height: float
    title: str = ""
    panels: list[Panel] = field(default_factory=list)
    labels: dict[Direction, str] = field(default_factory=dict)
    legend: list[tuple[Artist, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The note that replaces the panels' `bar_names` if they do not fit.
    bar_order_note: str = ""
    # They draw what depends on the panels' final size.
    callbacks: list[Callable[[], None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.figure = Figure(figsize=(self.width, 1))
        FigureCanvasAgg(self.figure)

    @property
    def rows(self) -> int:
        return 1 + self.panels[-1].row

    @property
    def columns(self) -> int:
        return 1 + max(panel.col for panel in self.panels)

    @property
    def panel_width(self) -> float:
        return self.panels[0].axes.get_position().width * self.width

    def apply(self) -> None:
        """Choose the tick labels, give the figure its height, and place everything."""
        for panel in self.panels:
            panel.axes.set(xlabel="", ylabel="", xticks=[])
            panel.axes.minorticks_off()
        self._set_ticks("y", self.panel_height, self._room_for_y_labels())
        length = self.rows * self.panel_height + 2 * _Y_LABEL_OVERHANG
        y_label = self._add_text(_PAD, 0, self.labels.get("y", ""), length, rotation=90, va="center", ma="center")
        left = _PAD + self._room_for(y_label, "width")

        # The first pass finds the panels' width. Numbers take part in it, since they reach beyond a panel's edge.
        if "x" not in self.panels[0].categories:
            self._set_ticks("x", self.width / self.columns)
        area = self._constrain(self.rows * (self.panel_height + 0.3), left)
        self._set_ticks("x", self.panel_width)
        self._set_bar_names()
        self._set_panel_titles()

        # These are stacked here: matplotlib puts a suptitle on top of an outside legend, and has only one supxlabel.
        legend, centre, length = self._add_legend(), self.width * (area.x0 + area.x1) / 2, self.width - 2 * _PAD
        title = self._add_text(self.width / 2, 0, self.title, length, ha="center", va="top")
        below_title = _PAD + self._room_for(title)
        top = max(below_title + self._room_for(legend) + _PAD, _Y_LABEL_OVERHANG)
        notes = self._add_text(_PAD, _PAD, " ".join(self.notes), length, NOTE_SIZE, va="bottom", color=GREY)
        above_notes, length = 2 * _PAD + self._room_for(notes), 2 * (min(centre, self.width - centre) - _PAD)
        x_label = self._add_text(centre, above_notes, self.labels.get("x", ""), length, ha="center", va="bottom")
        bottom = above_notes + self._room_for(x_label)

        rows = grouped(self.panels, lambda panel: panel.row).values()
        height = round(bottom + fsum(map(self._row_height, rows)) + top, 2)
        area = self._constrain(height, left, bottom, top)
        y_label.set_y(height * (area.y0 + area.y1) / 2)
        title.set_y(height - _PAD)
        if legend:
            legend.set_bbox_to_anchor((0.5, 1 - below_title / height))
        for callback in self.callbacks:
            callback()

    def _add_text(self, x: float, y: float, text: str, length: float, size: float = LABEL_SIZE, **props: Any) -> Text:
        inches = self.figure.dpi_scale_trans
        return self.figure.text(x, y, wrapped(text, length, size), size=size, transform=inches, **props)

    def _room_for(self, artist: Artist | None, side: str = "height") -> float:
        """An artist's height or width with its padding, or 0 if it is absent or empty."""
        pixels: float = getattr(artist.get_window_extent(), side) if artist else 0
        return pixels and pixels / self.figure.dpi + _PAD

    def _constrain(self, height: float, left: float, bottom: float = 0, top: float = 0) -> Bbox:
        """Run constrained layout inside these margins. Returns the panels' area, in figure coordinates."""
        self.figure.set_size_inches(self.width, height)
        rect = left / self.width, bottom / height, 1 - left / self.width, 1 - (bottom + top) / height
        wspace = _BETWEEN_PANELS * self.columns / self.width
        engine = ConstrainedLayoutEngine(w_pad=_PAD, h_pad=_PAD, wspace=wspace, hspace=0, rect=rect)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "constrained_layout not applied")
            try:
                engine.execute(self.figure)
            except UserWarning:
                raise TooNarrowError from None
        if self.panel_width < _NARROWEST_PANEL:
            raise TooNarrowError
        # The solver's last digits differ from run to run, and would reach the PDF. Rounding twice settles ties.
        for axes in self.figure.axes:
            axes.set_position(Bbox(axes.get_position(original=True).get_points().round(10).round(6)))
            axes.set_in_layout(True)
        return Bbox.union([panel.axes.get_position() for panel in self.panels])

    def _row_height(self, row: list[Panel]) -> float:
        outer, inner = Bbox.union([panel.axes.get_tightbbox() or panel.axes.bbox for panel in row]), row[0].axes.bbox
        return self.panel_height + (outer.height - inner.height) / self.figure.dpi + 2 * _PAD

    def _room_for_y_labels(self) -> float:
        rows = grouped(self.panels, lambda panel: panel.row).values()
        are_shared = all(len({panel.categories.get("y") for panel in row}) == 1 for row in rows)
        return (0.4 if self.columns <= 2 else 0.25) * self.width / (1 if are_shared else self.columns)

    def _labelled(self, direction: Direction) -> list[Panel]:
        """The panels that need tick labels. Unlike `label_outer`, this keeps inner ones that differ."""
        down, right = (1, 0) if direction == "x" else (0, -1)
        shown = {
            (p.row, p.col): (p.limits(direction), p.categories.get(direction), direction == "x" and p.bar_names)
            for p in self.panels
        }
        return [p for p in self.panels if shown.get((p.row + down, p.col + right)) != shown[p.row, p.col]]

    def _set_ticks(self, direction: Direction, length: float, room: float = 0) -> None:
        labelled = self._labelled(direction)
        if direction not in self.panels[0].categories:
            for panel in self.panels:
                axis = panel.axis(direction)
                ticks.set_numeric_ticks(axis, length, panel.measured_at if direction == "x" else ())
                axis.set_tick_params(label1On=panel in labelled, gridOn=True)
            return
        categories = [panel.categories[direction] for panel in labelled]
        labels = ticks.x_labels(categories, length) if direction == "x" else ticks.y_labels(categories, length, room)
        for panel in self.panels:
            positions = panel.categories[direction].positions if labels else ()
            panel.axis(direction).set_ticks(positions, [""] * len(positions))
        if not labels:
            self.labels[direction] = f"{self.labels.get(direction, '')} (named in the CSV file)"
            labels = [ticks.label_of_the_mean(each, is_rotated=direction == "x") for each in categories]
        for panel, own in zip(labelled, labels, strict=True):
            own.set_on(panel.axis(direction))

    def _set_bar_names(self) -> None:
        if not (names := {panel.axes: panel.bar_names for panel in self._labelled("x") if panel.bar_names}):
            return
        if not (labels := ticks.x_labels([*names.values()], self.panel_width)):
            self.notes.append(self.bar_order_note)
            return
        for axes, own in zip(names, labels, strict=True):
            axes.xaxis.remove_overlapping_locs = False
            axes.tick_params("x", which="minor", length=0, pad=3.5)
            axes.tick_params("x", which="major", length=0, pad=72 * max(each.height for each in labels) + 10)
            own.set_on(axes.xaxis, minor=True)

    def _set_panel_titles(self) -> None:
        whole, width = [panel.title for panel in self.panels], self.panel_width
        titles = fitted(whole, width, TICK_SIZE, 3) or [wrapped(title, width, TICK_SIZE) for title in whole]
        for panel, title in zip(self.panels, titles, strict=True):
            # A given y spares matplotlib a search for it at every pass.
            panel.axes.set_title(title, y=1, pad=3)

    def _add_legend(self) -> Legend | None:
        """Add a legend with as many columns as fit, which matplotlib does not work out."""
        if len(self.legend) > _MOST_LEGEND_ENTRIES:
            self.notes.append(f"The {len(self.legend)} series are named in the CSV file.")
        if not 0 < len(self.legend) <= _MOST_LEGEND_ENTRIES:
            return None
        texts = [wrapped(text, self.width - _HANDLE_WIDTH - 2 * _PAD, TICK_SIZE) for _, text in self.legend]
        columns = next(n for n in range(len(texts), 0, -1) if n == 1 or _legend_width(texts, n) <= self.width)
        columns = ceil(len(texts) / ceil(len(texts) / columns))
        # It is filled column by column, and read row by row.
        order = [at for column in range(columns) for at in range(column, len(texts), columns)]
        spacing = {"borderpad": 0, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5, "labelspacing": 0.3}
        handles = [self.legend[at][0] for at in order]
        return self.figure.legend(handles, [texts[at] for at in order], loc="upper center", ncols=columns, **spacing)


def _legend_width(texts: Sequence[str], columns: int) -> float:
    return fsum(max(width_of(text, TICK_SIZE) for text in texts[n::columns]) + _HANDLE_WIDTH for n in range(columns))
