"""A figure without a single value says so, and why."""

from collections import Counter

from kernelsweep.analysis.figures.chart import Chart, Plotted
from kernelsweep.analysis.figures.lettering import height_of, wrapped
from kernelsweep.analysis.figures.parts import Parts
from kernelsweep.analysis.figures.style import FAINT_INK, TICK_SIZE
from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.gaps import gap_notes
from kernelsweep.analysis.views.measure import Measure
from kernelsweep.analysis.views.naming import one_line

_LONGEST_REASON = 300


def draw_if_empty(chart: Chart) -> Plotted | None:
    figure, selection, page = chart.figure, chart.selection, chart.page
    gaps: dict[Entry, str] = dict(Parts(chart).total.gaps) if figure.kind == "stacked" else {}
    for reference in figure.measures if figure.kind != "stacked" else ():
        gaps |= Measure.of(selection, reference, is_logarithmic=figure.kind == "roofline").gaps
    if len(gaps) < len(selection.entries):
        return None
    reasons = Counter(entry.row["reason"] for entry in selection.entries if entry.row["reason"])
    why = [f"Mostly: {one_line(reason)[:_LONGEST_REASON]}" for reason, _ in reasons.most_common(1)]
    if figure.kind == "roofline" and not why:
        why = ["A roofline needs the stage `profile`, with the default metrics or `profile: {roofline: true}`."]
    said = (page.title, "Nothing to draw.", *gap_notes(selection, gaps), *why)
    text = "\n".join(wrapped(line, page.width - 0.2, TICK_SIZE) for line in said if line)
    page.figure.set_size_inches(page.width, round(height_of(text, TICK_SIZE) + 0.4, 2))
    page.figure.text(0.5, 0.5, text, ha="center", va="center", size=TICK_SIZE, color=FAINT_INK)
    groups = [*dict.fromkeys(figure.groups)]
    lines = [
        [*chart.written(groups, entry.key(groups)), *[None] * len(figure.measures), gap] for entry, gap in gaps.items()
    ]
    return [[*groups, *figure.measures, "status"], *lines]
