"""The print style of all figures: fonts and rcParams, and each series' colour, hatch, marker and line style."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import seaborn as sns
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.present.views.aggregation import Key
from kernelsweep.present.views.selection import Selection

# In points.
LABEL_SIZE, TICK_SIZE, NOTE_SIZE, SMALLEST_SIZE = 8.0, 7.0, 6.0, 5.0
LINE_HEIGHT = 1.2
BLACK, GREY = "#222222", "#555555"
# It comes with matplotlib, so every machine has it.
_FONT = "DejaVu Sans"
_RC_PARAMS: dict[str, Any] = {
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

# Okabe and Ito's palette for colour blindness, with dark and light colours in turn, and a grey for their black.
SERIES_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#F0E442", "#D55E00", "#56B4E9", "#CC79A7", "#777777")
# From Paul Tol's palettes, so that the segments of a stacked bar are not taken for series.
SEGMENT_COLOURS = ("#6699CC", "#EECC66", "#994455", "#CCDDAA", "#44AA99", "#EE99AA", "#997700", "#DDDDDD")
# One more than there are colours, so that a colour comes round again with another pattern.
_HATCHES = ("", "/////", "\\\\\\\\\\", "xxxxx", "....", "-----", "+++++", "|||||", "ooo")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", "p")
_LINESTYLES: tuple[Any, ...] = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1, 1, 1)), (0, (2, 2)))
# How far towards white, or below 0 towards black.
_SHADES = (0.0, 0.45, -0.3, 0.72, 0.22)


@contextmanager
def print_style(font: str | None, where: KeyPath) -> Iterator[None]:
    """Apply our rcParams within the block, whatever the user's matplotlibrc says."""
    if font and font not in (installed := fontManager.get_font_names()):
        raise ConfigError((*where, "font"), f"'{font}' is not installed. {suggestion(font, installed)}")
    # fontTools reports every table of a font that it does not subset.
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="seaborn")
        mpl.rcdefaults()
        mpl.rcParams.update(sns.axes_style("ticks") | _RC_PARAMS)
        mpl.rcParams["font.family"] = [*dict.fromkeys([font or _FONT, _FONT])]
        yield


class SeriesStyle(NamedTuple):
    """A series' colour, and the hatch, marker and line style that tell it apart in greyscale."""

    colour: str
    hatch: str
    marker: str
    linestyle: Any

    @property
    def line_colour(self) -> str:
        """The colour, dark enough for a thin line on white."""
        return _shaded(self.colour, -0.25) if lightness(self.colour) > 0.7 else self.colour

    @property
    def dark_colour(self) -> str:
        """The colour, dark enough for a line across this series' own patches."""
        return _shaded(self.colour, -0.5)

    @property
    def patch_props(self) -> dict[str, Any]:
        return {"facecolor": self.colour, "hatch": self.hatch, "edgecolor": BLACK, "linewidth": 0.4}

    @property
    def marker_props(self) -> dict[str, Any]:
        return {
            "marker": self.marker,
            "markerfacecolor": self.colour,
            "markeredgecolor": BLACK,
            "markeredgewidth": 0.4,
        }

    def patch_handle(self) -> Patch:
        return Patch(**self.patch_props)

    def line_handle(self, has_line: bool = False) -> Line2D:
        return Line2D(
            [], [], color=self.line_colour, linestyle=self.linestyle if has_line else "none", **self.marker_props
        )


def nth_style(rank: int, variant: int = 0, colours: Sequence[str] = SERIES_COLOURS) -> SeriesStyle:
    pattern = rank + 4 * variant
    return SeriesStyle(
        _shaded(colours[rank % len(colours)], _SHADES[variant % len(_SHADES)]),
        *(each[pattern % len(each)] for each in (_HATCHES, _MARKERS, _LINESTYLES)),
    )


def series_styles(selection: Selection, references: Sequence[str]) -> dict[Key, SeriesStyle]:
    """Each series' style. The first column gives the colour and the others a shade, by rank in the whole study."""
    if not references:
        return {(): nth_style(0)}
    styles, variants = dict[Key, SeriesStyle](), dict[Any, list[Key]]()
    for key in _all_keys(selection, references):
        variants.setdefault(key[0], []).append(key)
    firsts = sorted((first for (first,) in _all_keys(selection, references[:1])), key=lambda first: first is None)
    for rank, first in enumerate(firsts):
        styles |= {key: nth_style(rank, variant) for variant, key in enumerate(variants.get(first, ()))}
    return styles


def lightness(colour: Any) -> float:
    red, green, blue = to_rgb(colour)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _all_keys(selection: Selection, references: Sequence[str]) -> list[Key]:
    study = selection.study
    is_stored = all(name in study.names and name not in study.presentation.derived for name in references)
    stored = study.ranks(*references) if is_stored else {}
    return [*dict.fromkeys([*stored, *(entry.key(references) for entry in selection.whole)])]


def _shaded(colour: str, amount: float) -> str:
    red, green, blue = (value + (1 - value if amount > 0 else value) * amount for value in to_rgb(colour))
    return to_hex((red, green, blue))
