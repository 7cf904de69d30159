"""Gives each activity of a trace its category, and each category its time in a typical call."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from kernelsweep.formats.activities import API_CALLS, GPU_WORK, KINDS
from kernelsweep.formats.activity_columns import ABSENT, Array, Columns, is_of
from kernelsweep.stats.time_spans import union_by_call

Row = dict[str, Any]
# Names with their patterns, in the order in which they are tried.
Categories = Sequence[Sequence[str]]

BUILT_IN = ("kernel", "copy", "memset", "allocation")
_FIGURES = ("time_ns", "exclusive_ns", "count", "sum_ns", "bytes")
# Otherwise a pattern for all further kernels would take the host's time too.
_OF_API_CALLS = re.compile(r"\^(cuda|cu[A-Z])")
_ALLOCATION = re.compile(
    r"cuda(Malloc|Free|HostAlloc|Host(Unr|R)egister)"
    r"|cu(Array(3D)?Create|ArrayDestroy"
    r"|Mem(Alloc|Free|HostAlloc|Host(Unr|R)egister|Create|Release|Map|Unmap|Address|SetAccess))"
)


class Categoriser:
    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self._own = [name for name, _ in categories]
        self._all = [*dict.fromkeys((*self._own, *BUILT_IN))]
        self._known: dict[tuple[str, str], int] = {}

    def numbers(self, kind: Array, name: Array, names: Sequence[str]) -> Array:
        """Of each activity's category, or ABSENT."""
        # Ranges have no category, and may all have different names.
        pair = np.where(is_of(kind, ("range",)), 0, name).astype(np.int64) * len(KINDS) + kind
        pairs = sorted(set(pair.tolist()))
        numbers = [self._number(KINDS[each % len(KINDS)], names[each // len(KINDS)]) for each in pairs]
        return np.array(numbers, np.min_scalar_type(-len(self._all)))[np.searchsorted(pairs, pair)]

    def rows(self, activities: Columns, calls: int, per_instance: int) -> list[Row]:
        """`activities` have a `category`. A built-in category has a row only if it holds something."""
        rows: list[Row] = []
        is_claimed, claimed_ns = np.zeros(len(activities["call"]), bool), None
        present = np.bincount(activities["category"][activities["category"] != ABSENT], minlength=len(self._all))
        for number, name in enumerate(self._all):
            if not present[number]:
                rows += [{"category": name, **dict.fromkeys(_FIGURES, 0.0)}] * (name in self._own)
                continue
            is_member = activities["category"] == number
            time_ns = union_by_call(activities, is_member, calls)
            # A moment that several categories share goes to the first, so that the exclusive times can be stacked.
            is_claimed |= is_member
            if claimed_ns is None:
                exclusive_ns = claimed_ns = time_ns
            else:
                exclusive_ns = union_by_call(activities, is_claimed, calls) - claimed_ns
                claimed_ns = claimed_ns + exclusive_ns
            by_call = chain((time_ns, exclusive_ns), _totals(activities, is_member, calls))
            figures = [typical_call(values, per_instance) for values in by_call]
            rows.append({"category": name, **dict(zip(_FIGURES, figures, strict=True))})
        return rows

    def _number(self, kind: str, name: str) -> int:
        if (kind, name) not in self._known:
            category = self._category(kind, name)
            self._known[kind, name] = ABSENT if category is None else self._all.index(category)
        return self._known[kind, name]

    def _category(self, kind: str, name: str) -> str | None:
        matching = [(category, pattern) for category, pattern in self._categories if re.search(pattern, name)]
        if kind in API_CALLS:
            own = (category for category, pattern in matching if _OF_API_CALLS.match(pattern))
            return next(own, "allocation" if _ALLOCATION.match(name) else None)
        if kind not in GPU_WORK:
            return None
        return matching[0][0] if matching else "copy" if kind == "migration" else kind


def typical_call(by_instance: Array, per_instance: int) -> float:
    """The interquartile mean. It is summed as floats, which cannot wrap around."""
    ordered = by_instance / per_instance
    ordered.sort()
    cut = len(ordered) // 4
    middle = ordered[cut : len(ordered) - cut]
    return float(middle.sum()) / len(middle)


def _totals(activities: Columns, is_member: Array, calls: int) -> Iterator[Array]:
    """Each call's count, sum of durations and bytes, one after the other to save memory."""
    call = activities["call"][is_member]
    yield np.bincount(call, minlength=calls)
    yield np.bincount(call, activities["end_ns"][is_member] - activities["start_ns"][is_member], calls)
    yield np.bincount(call, activities["amount"][is_member] * is_of(activities["kind"][is_member], GPU_WORK), calls)
