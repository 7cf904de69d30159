"""Ticks for an axis of names. They are wrapped, turned or shortened to fit, and left out where there are too many."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kernelsweep.analysis.figures.lettering import fitted, height_of, width_of, wrapped, wraps_neatly
from kernelsweep.analysis.figures.style import NOTE_SIZE, SMALLEST_SIZE, TICK_SIZE

_SIZES = (TICK_SIZE, NOTE_SIZE, SMALLEST_SIZE)
_LONGEST_TURNED = (1.3, 2.2, 4.0)
_SPACE = 0.05


@dataclass(frozen=True)
class Names:
    places: tuple[float, ...]
    texts: tuple[str, ...]
    # Of the axis, in the units of the places.
    span: float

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
    turned = _across(names, length, _LONGEST_TURNED)
    return turned and [each._replace(is_turned=True) for each in turned]


def beside(names: Sequence[Names], length: float, room: float) -> list[Lettered] | None:
    return _across(names, length, (room, 1.4 * room))


def _across(names: Sequence[Names], length: float, depths: Sequence[float]) -> list[Lettered] | None:
    slot = min(each.slot(length) for each in names)
    sizes = [(size, lines) for size in _SIZES if (lines := min(3, int(slot / height_of("x", size) + 0.05)))]
    texts = [*dict.fromkeys(text for each in names for text in each.texts)]
    for depth in depths if sizes else ():
        # Smaller type is better than a name that is cut.
        whole = (pair for pair in sizes[:2] if all(wraps_neatly(text, depth, *pair) for text in texts))
        size, lines = next(whole, sizes[:2][-1])
        if short := fitted(texts, depth, size, lines):
            shown = [[short[texts.index(text)] for text in each.texts] for each in names]
            return [Lettered(each, size, False, max(width_of(text, size) for text in each)) for each in shown]
    return None
