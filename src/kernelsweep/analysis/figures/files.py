"""From a figure in the config to its PDF, PNG and CSV files."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure as Drawing

from kernelsweep.analysis.figures import ceilings
from kernelsweep.analysis.figures.arrangement import arranged
from kernelsweep.analysis.figures.bar import draw_bar
from kernelsweep.analysis.figures.box import draw_box
from kernelsweep.analysis.figures.chart import Chart, Plotted
from kernelsweep.analysis.figures.empty import draw_if_empty
from kernelsweep.analysis.figures.forest import draw_forest
from kernelsweep.analysis.figures.heatmap import draw_heatmap
from kernelsweep.analysis.figures.line import draw_line
from kernelsweep.analysis.figures.page import NoRoom
from kernelsweep.analysis.figures.roofline import draw_roofline
from kernelsweep.analysis.figures.script import draw_by_script
from kernelsweep.analysis.figures.stacked import draw_stacked
from kernelsweep.analysis.figures.style import print_style
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.analysis.views.study import Study
from kernelsweep.errors import ConfigError
from kernelsweep.formats.spreadsheets import as_csv
from kernelsweep.store import layout
from kernelsweep.store.atomic import replacing, write_atomically

_KINDS: dict[str | None, Callable[[Chart], Plotted]] = {
    **{"bar": draw_bar, "stacked": draw_stacked, "line": draw_line, "box": draw_box},
    **{"heatmap": draw_heatmap, "forest": draw_forest, "roofline": draw_roofline},
}
_DEFAULT_COLUMNS = ("trace_time_ns", "ncu_flops_per_byte", "ncu_flops_per_s", *ceilings.COLUMNS)
# Nothing that changes from one run to the next.
_METADATA = {"pdf": {"CreationDate": None, "Creator": "kernelsweep"}, "png": {"Software": "kernelsweep"}}


def write_figure(study: Study, name: str) -> Path:
    pdf, png, csv = layout.figure_files(name, study.results)
    with _telling_of_missing_letters(name), drawn(study, name) as (drawing, plotted):
        for path, form in ((pdf, "pdf"), (png, "png")):
            with replacing(path) as partial:
                drawing.savefig(partial, format=form, metadata=_METADATA[form])
    write_atomically(csv, as_csv([_distinct(plotted[0]), *plotted[1:]]))
    return pdf


@contextmanager
def drawn(study: Study, name: str) -> Iterator[tuple[Drawing, Plotted]]:
    """Its style holds until the block ends."""
    figure, where = study.presentation.figures[name], ("figures", name)
    with print_style(figure.font, where):
        if figure.script:
            yield draw_by_script(study, figure, where)
            return
        selection = Selection(study, figure, where, further=map(study.own, _DEFAULT_COLUMNS))
        chart = Chart(selection, arranged(figure, selection))
        if not figure.arranges_itself:
            selection.refuse_silent_pooling(figure)
        try:
            plotted = draw_if_empty(chart)
            if plotted is None:
                plotted = _KINDS[chart.figure.kind](chart)
                chart.page.lay_out()
        except NoRoom:
            raise ConfigError(where, "its panels do not fit in its width. Widen it, or use `row` for `col`.") from None
        yield chart.page.figure, plotted


def _distinct(headings: list[str]) -> list[str]:
    """Ours come last, and give way to an axis of the same name."""
    return [f"kernelsweep_{name}" if name in headings[:n] else name for n, name in enumerate(headings)]


@contextmanager
def _telling_of_missing_letters(name: str) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    said = {str(warning.message) for warning in caught}
    letters = sorted({chr(int(found[1])) for each in said if (found := re.match(r"Glyph (\d+) ", each))})
    others = [each for each in sorted(said) if not each.startswith("Glyph ")]
    for each in [f"its font lacks {' '.join(letters)}. Name another under `font`"] * bool(letters) + others:
        print(f"kernelsweep: figure {name}: {each}.", file=sys.stderr)
