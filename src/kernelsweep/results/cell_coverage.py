"""Puts into words which cells a mean leaves out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Coordinates = Mapping[str, Any]

_MAX_NAMED = 3


def name_left_out(
    left_out: Sequence[Coordinates], covered: Sequence[Coordinates], spell: Callable[[str, Any], str]
) -> str:
    """The cells that are left out: by the values of one axis if that sets them apart, or else the first few.

    `spell` gives the text for a value of an axis, such as `k=2`.
    """
    axes = [*left_out[0]]
    values = {axis: [*dict.fromkeys(cell[axis] for cell in left_out)] for axis in axes}
    apart = [a for a in axes if None not in values[a] and {cell[a] for cell in covered}.isdisjoint(values[a])]
    if apart:
        axis = min(apart, key=lambda axis: len(values[axis]))
        names = [spell(axis, value) for value in values[axis]]
    else:
        varying = [axis for axis in axes if len({cell[axis] for cell in (*left_out, *covered)}) > 1]
        cells = dict.fromkeys(tuple((a, cell[a]) for a in varying if cell[a] is not None) for cell in left_out)
        names = [", ".join(spell(*pair) for pair in cell) for cell in cells]
    return "; ".join(names[:_MAX_NAMED]) + f"; and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
