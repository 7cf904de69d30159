"""Draws the marks' intervals."""

from collections.abc import Sequence

from kernelsweep.analysis.figures.panels import Direction, Panel
from kernelsweep.analysis.views.measure import Mark


def draw_intervals(
    panel: Panel,
    direction: Direction,
    places: Sequence[float],
    marks: Sequence[Mark],
    size: float,
    colour: str,
    is_faint: bool = False,
) -> None:
    """`direction` is that of the values, and `size` that of their unit."""
    spans = [(place, *(end / size for end in m.interval)) for place, m in zip(places, marks, strict=True) if m.interval]
    if spans:
        lines = panel.axes.vlines if direction == "y" else panel.axes.hlines
        at, lows, highs = zip(*spans, strict=True)
        lines(at, lows, highs, colors=colour, linewidth=0.3 if is_faint else 0.8, zorder=2.5, gid="interval")
