"""Figures drawn by a user's script, which defines `draw(cells)`."""

import random
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure as MplFigure
from matplotlib.text import Text

from kernelsweep.config.figure_and_table_models import ONE_COLUMN, Figure
from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.present.figures.chart import CsvRows
from kernelsweep.present.figures.style import GREY, NOTE_SIZE, SERIES_COLOURS, series_styles
from kernelsweep.present.figures.text import wrapped
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import gap_by_status, gap_notes
from kernelsweep.present.views.selection import Selection

_HEIGHT = 2.2


def draw_by_script(study: Study, figure: Figure, where: KeyPath) -> tuple[MplFigure, CsvRows]:
    selection = Selection(study, figure, where, further=study.names)
    selection.compute(*study.presentation.derived)
    names = [*dict.fromkeys([*study.names, *study.presentation.derived])]
    lines = [[e.values[n] if n in study.presentation.derived else e.row[n] for n in names] for e in selection.entries]
    mpl.use("agg")
    mpl.rcParams["figure.figsize"] = figure.width or ONE_COLUMN, figure.height or _HEIGHT
    mpl.rcParams["axes.prop_cycle"] = mpl.rcsetup.cycler(color=[*SERIES_COLOURS])
    mpl.rcParams["figure.constrained_layout.use"] = True
    # The script's own labels may well hold formulas, as matplotlib's for a log axis do.
    mpl.rcParams["text.parse_math"] = True
    cells = pd.DataFrame(lines, columns=names)
    cells.attrs["colours"] = {
        axis: {key[0]: style.colour for key, style in series_styles(selection, [axis]).items()}
        for axis in study.axes
        if axis in selection.arms
    }
    with_dollars = {value for line in (names, *lines) for value in line if isinstance(value, str) and "$" in value}
    # seaborn's jitter and bootstrap would differ from run to run.
    random.seed(0)
    np.random.seed(0)
    drawing = _run(Path(figure.script or ""), cells, with_dollars, (*where, "script"))
    gaps = {entry: gap_by_status(entry) for entry in selection.entries if entry.row["status"] != "ok"}
    if notes := wrapped(" ".join(gap_notes(selection, gaps)), drawing.get_figwidth(), NOTE_SIZE):
        bottom = min(0, drawing.get_tightbbox().y0 / drawing.get_figheight())
        drawing.text(0, bottom, notes, va="top", size=NOTE_SIZE, color=GREY, parse_math=False)
    mpl.rcParams.update({"savefig.bbox": "tight", "savefig.pad_inches": 0.03})
    return drawing, [names, *lines]


def _run(script: Path, cells: pd.DataFrame, names: set[str], where: KeyPath) -> MplFigure:
    if not script.is_file():
        raise ConfigError(where, f"there is no file '{script}'. Paths start at the project folder.")
    try:
        with _local_imports(script):
            draw = runpy.run_path(str(script)).get("draw")
            made = draw(cells) if callable(draw) else None
        drawing = made if isinstance(made, MplFigure) else getattr(made, "figure", None)
        drawing = drawing or (plt.gcf() if plt.get_fignums() else None)
        if isinstance(drawing, MplFigure):
            _keep_names_as_text(drawing, names)
            drawing.draw_without_rendering()
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)]
        message = "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip()
        raise ConfigError(where, f"{script} failed:\n{message}") from None
    finally:
        plt.close("all")
    if not (callable(draw) and isinstance(drawing, MplFigure)):
        raise ConfigError(where, f"{script} needs a function draw(cells) that returns a matplotlib figure.")
    return drawing


def _keep_names_as_text(drawing: MplFigure, names: set[str]) -> None:
    # matplotlib creates tick labels only when asked for them.
    ticks = [label for axes in drawing.axes for label in (*axes.get_xticklabels(), *axes.get_yticklabels())]
    for text in (*ticks, *drawing.findobj(Text)):
        if isinstance(text, Text) and any(name in text.get_text() for name in names):
            text.set_parse_math(False)


@contextmanager
def _local_imports(script: Path) -> Iterator[None]:
    """Let a script import from its folder and the project's, then forget those modules, whose names may recur."""
    folders, before = [str(script.parent.absolute()), str(Path.cwd())], set(sys.modules)
    path, wrote_none = [*sys.path], sys.dont_write_bytecode
    # Bytecode is checked by size and whole seconds, and could outlive an edit.
    sys.path[:0], sys.dont_write_bytecode = folders, True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, wrote_none
        for name in sys.modules.keys() - before:
            top = name.partition(".")[0]
            if top not in before and any(Path(f, each).exists() for f in folders for each in (top, f"{top}.py")):
                del sys.modules[name]
