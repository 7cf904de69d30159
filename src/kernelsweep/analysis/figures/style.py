"""Type and lines that are fit to print, and the same on every machine."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.font_manager import fontManager

from kernelsweep.errors import ConfigError, KeyPath, suggestion

# In points.
LABEL_SIZE, TICK_SIZE, NOTE_SIZE, SMALLEST_SIZE = 8.0, 7.0, 6.0, 5.0
LINE_HEIGHT = 1.2
INK, FAINT_INK = "#222222", "#555555"
# It comes with matplotlib.
_FONT = "DejaVu Sans"
_SETTINGS: dict[str, Any] = {
    # TrueType: publishers refuse Type 3.
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "savefig.dpi": 300,
    "figure.dpi": 300,
    **dict.fromkeys(("font.size", "axes.labelsize", "figure.titlesize"), LABEL_SIZE),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize", "axes.titlesize"), TICK_SIZE),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 2.5),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 2.0),
    **dict.fromkeys(("hatch.linewidth", "patch.linewidth", "grid.linewidth"), 0.4),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "grid.color": "#e2e2e2",
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
}


@contextmanager
def print_style(font: str | None, where: KeyPath) -> Iterator[None]:
    """Whatever the user's matplotlibrc says."""
    if font and font not in (installed := fontManager.get_font_names()):
        raise ConfigError((*where, "font"), f"'{font}' is not installed. {suggestion(font, installed)}")
    # It reports every table of a font that it does not subset.
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="seaborn")
        mpl.rcdefaults()
        mpl.rcParams.update(
            sns.axes_style("ticks") | _SETTINGS | {"font.family": [*dict.fromkeys([font or _FONT, _FONT])]}
        )
        yield
