"""Means that stand side by side must cover the same work, or the kernel that fails on the hard inputs would win."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.grouping import grouped

Axes = tuple[str, ...]


def weights_in_means(
    selection: Selection,
    marks: Sequence[Sequence[Entry]],
    groups: Sequence[str],
    series: Sequence[str],
    pooled: Sequence[str],
) -> dict[Entry, int]:
    """For each mark's measured entries whose place on the axes `pooled` all of its rivals have too."""
    contest = [reference for reference in groups if not _tells_rivals_apart(selection, reference, series, pooled)]
    weights: dict[Entry, int] = {}
    for rivals in grouped(marks, lambda entries: entries[0].key(contest)).values():
        # A baseline may lack an axis, such as its rivals' algorithm.
        by_axes = grouped(rivals, lambda own: tuple(a for a in pooled if any(e.values[a] is not None for e in own)))
        places = _shared_places(by_axes)
        for axes, alike in by_axes.items():
            # It then counts once for each of their values.
            finest = max((other for other in places if {*axes} <= {*other}), key=len)
            counts = Counter(_projected(place, finest, axes) for place in places[finest])
            weights |= {entry: count for own in alike for entry in own if (count := counts[entry.key(axes)])}
    return weights


def _shared_places(by_axes: dict[Axes, list[Sequence[Entry]]]) -> dict[Axes, set[tuple[object, ...]]]:
    places = {
        axes: set.intersection(*({entry.key(axes) for entry in own} for own in alike))
        for axes, alike in by_axes.items()
    }
    before = None
    while before != (before := sum(map(len, places.values()))):
        for own, other in permutations(places, 2):
            common = tuple(axis for axis in own if axis in other)
            theirs = {_projected(place, other, common) for place in places[other]}
            places[own] = {place for place in places[own] if _projected(place, own, common) in theirs}
    return places


def _projected(place: tuple[object, ...], axes: Axes, onto: Axes) -> tuple[object, ...]:
    return tuple([value for axis, value in zip(axes, place, strict=True) if axis in onto])


def _tells_rivals_apart(selection: Selection, reference: str, series: Sequence[str], pooled: Sequence[str]) -> bool:
    columns = selection.formula(reference).columns
    # Each sparsity has its own datasets, and each verdict its own cells.
    divides_the_pool = not columns <= {*selection.axes, *selection.study.identity} or (
        not {"dataset", "suite"}.isdisjoint(pooled) and any(c == "suite" or c.startswith("dataset") for c in columns)
    )
    return not divides_the_pool and columns.isdisjoint(pooled) and (reference in series or columns <= {*selection.arms})
