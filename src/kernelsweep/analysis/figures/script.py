"""A figure that the user's own function draws."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure as Drawing

from kernelsweep.analysis.figures.chart import Plotted
from kernelsweep.analysis.figures.lettering import wrapped
from kernelsweep.analysis.figures.looks import SERIES_COLOURS, looks_of
from kernelsweep.analysis.figures.style import FAINT_INK, NOTE_SIZE
from kernelsweep.analysis.views.gaps import gap_by_status, gap_notes
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.analysis.views.study import Study
from kernelsweep.config.views import ONE_COLUMN, Figure
from kernelsweep.errors import ConfigError, KeyPath

_HEIGHT = 2.2


def draw_by_script(study: Study, figure: Figure, where: KeyPath) -> tuple[Drawing, Plotted]:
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
        axis: {key[0]: look.colour for key, look in looks_of(selection, [axis]).items()}
        for axis in study.axes
        if axis in selection.arms
    }
    drawing = _run(Path(figure.script or ""), cells, (*where, "script"))
    gaps = {entry: gap_by_status(entry) for entry in selection.entries if entry.row["status"] != "ok"}
    if notes := wrapped(" ".join(gap_notes(selection, gaps)), drawing.get_figwidth(), NOTE_SIZE):
        drawing.draw_without_rendering()
        foot = min(0, drawing.get_tightbbox().y0 / drawing.get_figheight())
        drawing.text(0, foot, notes, va="top", size=NOTE_SIZE, color=FAINT_INK, parse_math=False)
    mpl.rcParams.update({"savefig.bbox": "tight", "savefig.pad_inches": 0.03})
    return drawing, [names, *lines]


def _run(script: Path, cells: pd.DataFrame, where: KeyPath) -> Drawing:
    if not script.is_file():
        raise ConfigError(where, f"there is no file '{script}'. Paths start at the project folder.")
    try:
        with _beside(script):
            draw = runpy.run_path(str(script)).get("draw")
            made = draw(cells) if callable(draw) else None
        drawing = made if isinstance(made, Drawing) else getattr(made, "figure", None)
        drawing = drawing or (plt.gcf() if plt.get_fignums() else None)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)]
        said = "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip()
        raise ConfigError(where, f"{script} failed:\n{said}") from None
    finally:
        plt.close("all")
    if not (callable(draw) and isinstance(drawing, Drawing)):
        raise ConfigError(where, f"{script} needs a function draw(cells) that returns a matplotlib figure.")
    return drawing


@contextmanager
def _beside(script: Path) -> Iterator[None]:
    """It may import its neighbours, and another script's neighbours may have the same names."""
    folder, before = str(script.parent.absolute()), set(sys.modules)
    sys.path.insert(0, folder)
    # Bytecode goes by whole seconds and size, and could outlive an edit.
    sys.dont_write_bytecode, wrote_none = True, sys.dont_write_bytecode
    try:
        yield
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = wrote_none
        for name in sys.modules.keys() - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == Path(folder):
                del sys.modules[name]
