"""Ticks for an axis of names. They are wrapped, turned or shortened to fit, and left out where there are too many."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kernelsweep.analysis.figures.lettering import fitted, height_of, width_of, wrapped, wraps_neatly
from kernelsweep.analysis.figures.style import NOTE_SIZE, SMALLEST_SIZE, TICK_SIZE

_SIZES = (TICK_SIZE, NOTE_SIZE, SMALLEST_SIZE)
# In inches: to be tried with whole names, and then with names that are cut.
_TURNED_WHOLE, _TURNED_CUT = (1.0, 1.3), (1.6, 2.4, 4.0)
_SPACE = 0.05


@dataclass(frozen=True)
class Names:
    places: tuple[float, ...]
    texts: tuple[str, ...]
    # Of the axis, in the units of the places.
    span: float
    # Whether the last is that of the mean, which keeps its name where the others lose theirs.
    ends_in_a_mean: bool = False

    def slot(self, length: float) -> float:
        return min((b - a for a, b in pairwise(sorted(self.places))), default=self.span) * length / self.span


class Lettered(NamedTuple):
    texts: Sequence[str]
    size: float
    is_turned: bool
    # How far they reach from the axis.
    depth: float


def below(names: Sequence[Names], length: float) -> list[Lettered] | None:
    """For panels side by side, which should look alike."""
    slot, texts = min(each.slot(length) for each in names), [text for each in names for text in each.texts]
    for size, lines in ((TICK_SIZE, 2), (NOTE_SIZE, 3)):
        if all(wraps_neatly(text, slot - _SPACE, size, lines) for text in texts):
            level = [[wrapped(text, slot - _SPACE, size) for text in each.texts] for each in names]
            return [Lettered(each, size, False, max(height_of(text, size) for text in each)) for each in level]
    turned = _across(names, length, _TURNED_WHOLE, _TURNED_CUT)
    return turned and [each._replace(is_turned=True) for each in turned]


def beside(names: Sequence[Names], length: float, room: float) -> list[Lettered] | None:
    return _across(names, length, (0.7 * room,), (room, 1.4 * room))


def _across(
    names: Sequence[Names], length: float, whole: Sequence[float], cut: Sequence[float]
) -> list[Lettered] | None:
    slot = min(each.slot(length) for each in names)
    sizes = [(size, lines) for size in _SIZES if (lines := _lines_in(slot, size))][:2]
    texts = [*dict.fromkeys(text for each in names for text in each.texts)]
    for depth in (*whole, *cut) if sizes else ():
        # Smaller type is better than a name that is cut.
        neat = [pair for pair in sizes if all(wraps_neatly(text, depth, *pair) for text in texts)]
        size, lines = (neat or sizes[-1:])[0]
        if (neat or depth in cut) and (short := fitted(texts, depth, size, lines)):
            shown = [[short[texts.index(text)] for text in each.texts] for each in names]
            return [Lettered(each, size, False, max(width_of(text, size) for text in each)) for each in shown]
    return None


def _lines_in(slot: float, size: float) -> int:
    """Names of several lines need a gap between them."""
    lines = slot / height_of("x", size)
    return min(3, max(int(lines - 0.4), int(lines > 0.95)))


def only_the_mean(names: Names, is_turned: bool) -> tuple[Names, Lettered]:
    kept = slice(-1, None) if names.ends_in_a_mean else slice(0)
    depth = max((width_of(text, TICK_SIZE) for text in names.texts[kept]), default=0)
    return Names(names.places[kept], names.texts[kept], names.span), Lettered(
        names.texts[kept], TICK_SIZE, is_turned, depth
    )
