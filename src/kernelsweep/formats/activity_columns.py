"""Activities as arrays of whole numbers, since a trace may have millions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.activities import KINDS, Activity

Array = NDArray[Any]
# By the fields of `Activity`. `kind` is a place in KINDS, and `name` in a list of names.
# Times have 64 bits. Any other column may be too narrow for arithmetic.
Columns = dict[str, Array]

ABSENT = -1
BLOCK_ROWS = 16_384


class NameNumbers(dict[str, int]):
    """Numbers each name when it is first looked up."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


def is_of(kind: Array, kinds: tuple[str, ...]) -> Array:
    found: Array = _by_kind(kinds)[kind]
    return found


def take(columns: Columns, rows: Array) -> Columns:
    return {field: column[rows] for field, column in columns.items()}


def joined(parts: Sequence[Columns]) -> Columns:
    """Empties the parts as it goes, so that only one column is held twice."""
    return {field: np.concatenate([part.pop(field) for part in parts]) for field in [*parts[0]]}


def narrowed(column: Array) -> Array:
    largest = max(int(column.max(initial=0)), ~int(column.min(initial=0)))
    width = next(width for width in (1, 2, 4, 8) if largest.bit_length() < 8 * width)
    return column.astype(f"<i{width}", copy=False)


def compact(columns: Columns) -> Columns:
    return {field: column if field.endswith("_ns") else narrowed(column) for field, column in columns.items()}


def in_columns(activities: Iterable[Activity], names: NameNumbers) -> Iterator[Columns]:
    remaining = iter(activities)
    while block := [*islice(remaining, BLOCK_ROWS)]:
        values: dict[str, Sequence[Any]] = dict(zip(Activity._fields, zip(*block, strict=True), strict=True))
        values["kind"], values["name"] = [*map(KINDS.index, values["kind"])], [names[name] for name in values["name"]]
        for field in ("lane", "device"):
            values[field] = [ABSENT if value is None else value for value in values[field]]
        try:
            yield {field: np.array(column, np.int64) for field, column in values.items()}
        except OverflowError:
            raise UnusableOutput("the trace is damaged: a number does not fit in 64 bits") from None


@cache
def _by_kind(kinds: tuple[str, ...]) -> Array:
    return np.array([kind in kinds for kind in KINDS])
