"""Means that stand side by side must cover the same work, or the kernel that fails on the hard inputs would win."""

from collections.abc import Sequence

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.grouping import grouped


def in_every_mean(
    selection: Selection,
    marks: Sequence[Sequence[Entry]],
    groups: Sequence[str],
    series: Sequence[str],
    pooled: Sequence[str],
) -> set[Entry]:
    """Of each mark's measured entries, those whose place on the axes `pooled` all of its rivals have too."""
    rivalry = [reference for reference in groups if _tells_rivals_apart(selection, reference, series, pooled)]
    contest = [reference for reference in groups if reference not in rivalry]
    shared: set[Entry] = set()
    for rivals in grouped(marks, lambda entries: entries[0].key(contest)).values():
        # A baseline may lack an axis, such as the algorithm of its rival.
        axes = [axis for axis in pooled if all(any(e.values[axis] is not None for e in own) for own in rivals)]
        places = set.intersection(*({entry.key(axes) for entry in own} for own in rivals))
        shared.update(entry for own in rivals for entry in own if entry.key(axes) in places)
    return shared


def _tells_rivals_apart(selection: Selection, reference: str, series: Sequence[str], pooled: Sequence[str]) -> bool:
    columns = selection.formula(reference).columns
    # Each sparsity has its own datasets, and each verdict its own cells.
    divides_the_pool = not columns <= {*selection.axes, *selection.study.identity} or (
        not {"dataset", "suite"}.isdisjoint(pooled) and any(c == "suite" or c.startswith("dataset") for c in columns)
    )
    return not divides_the_pool and columns.isdisjoint(pooled) and (reference in series or columns <= {*selection.arms})
