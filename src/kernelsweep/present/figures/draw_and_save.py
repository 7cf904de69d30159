"""Drawing a figure of the config, and writing its PDF, PNG and CSV files."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure as MplFigure

from kernelsweep.config.figure_and_table_models import TUNING_KINDS
from kernelsweep.errors import ConfigError
from kernelsweep.present.figures import roofline, tuning
from kernelsweep.present.figures.bars import Segments, draw_bar, draw_stacked
from kernelsweep.present.figures.box import draw_box
from kernelsweep.present.figures.chart import Chart, CsvRows
from kernelsweep.present.figures.default_options import with_defaults
from kernelsweep.present.figures.forest import draw_forest
from kernelsweep.present.figures.heatmap import draw_heatmap
from kernelsweep.present.figures.layout import TooNarrowError
from kernelsweep.present.figures.line import draw_line
from kernelsweep.present.figures.roofline import draw_roofline
from kernelsweep.present.figures.style import GREY, TICK_SIZE, print_style
from kernelsweep.present.figures.text import height_of, wrapped
from kernelsweep.present.figures.user_script import draw_by_script
from kernelsweep.present.spreadsheets import as_csv
from kernelsweep.present.views.aggregation import Metric
from kernelsweep.present.views.labels import one_line
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import gap_notes
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.store.atomic import replacing, write_atomically
from kernelsweep.store.layout import figure_files

_KINDS: dict[str | None, Callable[[Chart], CsvRows]] = {
    **{"bar": draw_bar, "stacked": draw_stacked, "line": draw_line, "box": draw_box},
    **{"heatmap": draw_heatmap, "forest": draw_forest, "roofline": draw_roofline},
    **{"convergence": tuning.draw_convergence, "importance": tuning.draw_importance},
}
_DEFAULT_COLUMNS = ("trace_time_ns", "ncu_flops_per_byte", "ncu_flops_per_s", *roofline.COLUMNS, *tuning.COLUMNS)
_LONGEST_REASON = 300
# No dates or versions, so that the files are reproducible.
_METADATA = {"pdf": {"CreationDate": None, "Creator": "kernelsweep"}, "png": {"Software": "kernelsweep"}}


def write_figure(study: Study, name: str) -> Path:
    """Write a figure's three files, and return the path of the PDF."""
    pdf, png, csv = figure_files(name, study.results)
    with _reporting_warnings(name), drawn(study, name) as (drawing, csv_rows):
        for path, form in ((pdf, "pdf"), (png, "png")):
            with replacing(path) as partial:
                drawing.savefig(partial, format=form, metadata=_METADATA[form])
    write_atomically(csv, as_csv([_distinct(csv_rows[0]), *csv_rows[1:]]))
    return pdf


@contextmanager
def drawn(study: Study, name: str) -> Iterator[tuple[MplFigure, CsvRows]]:
    """Draw a figure. Save it within the block, where its rcParams still hold."""
    figure, where = study.presentation.figures[name], ("figures", name)
    with print_style(figure.font, where):
        if figure.script:
            yield draw_by_script(study, figure, where)
            return
        selection = Selection(study, figure, where, further=map(study.own, _DEFAULT_COLUMNS))
        chart = Chart(selection, with_defaults(figure, selection))
        if not figure.has_automatic_layout:
            selection.reject_implicit_pooling(figure)
        try:
            csv_rows = _draw_if_empty(chart)
            if csv_rows is None:
                csv_rows = _KINDS[chart.figure.kind](chart)
                chart.layout.apply()
        except TooNarrowError:
            raise ConfigError(where, "its panels do not fit in its width. Widen it, or use `row` for `col`.") from None
        yield chart.layout.figure, csv_rows


def _draw_if_empty(chart: Chart) -> CsvRows | None:
    """If the figure has no value at all, draw the reason in its place. Otherwise return None."""
    figure, selection, layout = chart.figure, chart.selection, chart.layout
    gaps: dict[Entry, str] = dict(Segments(chart).total.gaps) if figure.kind == "stacked" else {}
    for reference in figure.measures if figure.kind != "stacked" else ():
        gaps |= Metric.of(selection, reference, is_logarithmic=figure.kind == "roofline").gaps
    # A baseline's time alone gives a search's figure nothing to show.
    is_shown = tuning.is_tuned if figure.kind in TUNING_KINDS else lambda *_: True
    if any(entry not in gaps and is_shown(selection, entry) for entry in selection.entries):
        return None
    reasons = Counter(entry.row["reason"] for entry in selection.entries if entry.row["reason"])
    why = [f"Mostly: {one_line(reason)[:_LONGEST_REASON]}" for reason, _ in reasons.most_common(1)]
    why += roofline.why_not_drawn(selection, selection.entries) if figure.kind == "roofline" else []
    if figure.kind == "roofline" and not why:
        why = ["A roofline needs the stage `profile`, with the default metrics or `profile: {roofline: true}`."]
    messages = (layout.title, "Nothing to draw.", *gap_notes(selection, gaps), *why)
    text = "\n".join(wrapped(line, layout.width - 0.2, TICK_SIZE) for line in messages if line)
    layout.figure.set_size_inches(layout.width, round(height_of(text, TICK_SIZE) + 0.4, 2))
    layout.figure.text(0.5, 0.5, text, ha="center", va="center", size=TICK_SIZE, color=GREY)
    groups = [*dict.fromkeys(figure.groups)]
    lines = [
        [*chart.csv_values(groups, entry.key(groups)), *[None] * len(figure.measures), gap]
        for entry, gap in gaps.items()
    ]
    return [[*groups, *figure.measures, "status"], *lines]


def _distinct(headings: list[str]) -> list[str]:
    """The headings, with a prefix on those of ours that repeat the name of a user's axis."""
    return [f"kernelsweep_{name}" if name in headings[:n] else name for n, name in enumerate(headings)]


@contextmanager
def _reporting_warnings(name: str) -> Iterator[None]:
    """Print matplotlib's warnings once each, with all missing glyphs in one line."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    messages = {str(warning.message) for warning in caught}
    letters = sorted({chr(int(found[1])) for each in messages if (found := re.match(r"Glyph (\d+) ", each))})
    others = [each for each in sorted(messages) if not each.startswith("Glyph ")]
    for each in [f"its font lacks {' '.join(letters)}. Name another under `font`"] * bool(letters) + others:
        print(f"kernelsweep: figure {name}: {each}.", file=sys.stderr)
