"""Aggregates a view's values into the marks that it shows: bars, points, boxes and table entries.

Rivals are the marks that a reader compares, such as two kernels' bars. Their means must cover the same work, or the
kernel that fails on the hard inputs would win.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from statistics import fmean, geometric_mean
from typing import Any, Self

from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.measure_registry import MEASURES
from kernelsweep.present.views.intervals import Interval, as_function_of_speedup, describe_intervals, intervals_of, span
from kernelsweep.present.views.missing_values import OFF_THE_LOG_SCALE, gap_of
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.results.cell_coverage import name_left_out

Axes = tuple[str, ...]
Key = tuple[Any, ...]


@dataclass(eq=False)
class Mark:
    """One bar, point, box or table entry: the value of one entry, or the mean of several."""

    entries: list[Entry]
    # The entries from which its value is computed.
    used: list[Entry]
    value: float | None = None
    interval: Interval | None = None
    # Why it has no value.
    gap: str | None = None
    # Whether it is the overall mean, which is shown after the other marks.
    is_overall: bool = False
    # `used`, with each as often as it counts.
    weighted: list[Entry] = field(default_factory=list)

    def key(self, references: Sequence[str]) -> Key:
        return self.entries[0].key(references)

    @property
    def verdict(self) -> str | None:
        """The verdict that all its used entries share, or `mixed`; None if none has one."""
        verdicts = {entry.row["verdict"] for entry in self.used}
        return verdicts.pop() if len(verdicts) == 1 else "mixed" if verdicts - {None} else None


@dataclass(eq=False)
class Metric:
    """The numbers of one column or expression for a view's entries, and their aggregation into marks."""

    selection: Selection
    reference: str
    numbers: dict[Entry, float]
    # Why each of the other entries has none.
    gaps: dict[Entry, str]
    mean: str
    has_intervals: bool = False
    # How the marks were made, where that is not obvious.
    notes: list[str] = field(default_factory=list)
    # What the marks leave out. Unlike the notes, these cannot be switched off.
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, selection: Selection, reference: str, is_logarithmic: bool = False, has_intervals: bool = False
    ) -> Self:
        numbers, gaps = {}, {}
        for entry in selection.entries:
            if (number := selection.number(entry, reference)) is None:
                gaps[entry] = gap_of(entry, selection.formula(reference))
            elif number <= 0 and (is_logarithmic or selection.view.mean == "geometric"):
                gaps[entry] = OFF_THE_LOG_SCALE
            else:
                numbers[entry] = number
        has_geomean = as_function_of_speedup(selection.formula(reference)) or all(n > 0 for n in numbers.values())
        mean = selection.view.mean or ("geometric" if has_geomean else "arithmetic")
        return cls(selection, reference, numbers, gaps, mean, has_intervals)

    def without_baselines(self) -> list[Entry]:
        """The entries to draw. For a ratio, the baselines are left out, since the line at 1 stands for them."""
        entries = self.selection.entries
        return [entry for entry in entries if not (self.is_relative and entry.is_baseline)] or entries

    @property
    def mean_name(self) -> str:
        return "geomean" if self.mean == "geometric" else "mean"

    @cached_property
    def is_relative(self) -> bool:
        """Whether this is a ratio that is 1 for every baseline, as a speedup is."""
        formula = self.selection.formula(self.reference)
        of_baselines = {"baseline_time_ns", *(measure.columns.speedup for measure in MEASURES)}
        if not (formula.baseline_columns or formula.columns & of_baselines):
            return False
        values = {entry.values[self.reference] for entry in self.selection.whole if entry.is_baseline}
        return values - {None} == {1} or self.reference == "speedup"

    def marks(self, groups: Sequence[str], series: Sequence[str], entries: Sequence[Entry] | None = None) -> list[Mark]:
        """A mark for each combination of the columns `groups`. Those in `series` tell rivals apart."""
        members = [*grouped(self.selection.entries if entries is None else entries, lambda e: e.key(groups)).values()]
        # A baseline's own 1 is no result, and would pull a mean towards it.
        is_comparison = self.is_relative or self._speedup_function
        rivals = [[e for e in own if not (is_comparison and e.is_baseline)] or own for own in members]
        measured = [[entry for entry in own if entry in self.numbers] for own in rivals]
        weights = {entry: 1 for own in measured for entry in own}
        if any(own[1:] for own in rivals):
            weights = self._weights([*filter(None, measured)], groups, series)
        marks = [self._mark(own, weights) for own in members]
        self._note_coverage([(mark, own) for mark, own in zip(marks, rivals, strict=True) if mark.used], groups)
        if any(mark.interval for mark in marks):
            self._note(f"Intervals: {describe_intervals(self.selection, self.reference)}.")
            if any(mark.interval and mark.used[1:] for mark in marks):
                self._note("A mean's interval is the mean of its cells' intervals.")
        return marks

    def overall(
        self, groups: Sequence[str], series: Sequence[str], entries: Sequence[Entry] | None = None
    ) -> list[Mark]:
        """The same as `marks`, flagged as overall means."""
        marks = self.marks(groups, series, entries)
        for mark in marks:
            mark.is_overall = True
        return marks

    def _weights(self, marks: list[list[Entry]], groups: Sequence[str], series: Sequence[str]) -> dict[Entry, int]:
        every = {entry: 1 for own in marks for entry in own}
        pooled = self.selection.varying(self.selection.axes, groups)
        self._note(f"{self.mean.capitalize()} means over {' and '.join(pooled)}.")
        shared = weights_in_means(self.selection, marks, groups, series, pooled)
        if left_out := len(every) - len(shared):
            self.caveats.append(
                f"Means leave out {left_out:,} value{'s' * (left_out > 1)}, so that rivals cover the same cells."
                if self.selection.view.same_cells
                else "Rivals' means cover different cells."
            )
        return shared if self.selection.view.same_cells else every

    def _note_coverage(self, means: Sequence[tuple[Mark, list[Entry]]], groups: Sequence[str]) -> None:
        """Says which cells the means cover, where one covers fewer than its mark stands for."""
        if not (partial := [(mark, own) for mark, own in means if len(mark.used) < len(own)]):
            return
        selection, used = self.selection, {entry for mark, _ in partial for entry in mark.used}
        axes = selection.varying(selection.axes, groups)
        cells = grouped((entry for _, own in partial for entry in own), used.__contains__)
        left_out, covered = ([{a: e.values[a] for a in axes} for e in cells[is_used]] for is_used in (False, True))
        spellings = selection.study.spellings
        which = name_left_out(left_out, covered, lambda a, v: f"{a} = {spellings.get((a, v)) or as_text(v)}")
        counts = {(len(mark.used), len(own)) for mark, own in means if own[1:]}
        fewest, of_all = min(counts, key=lambda pair: (pair[0] / pair[1], pair))
        extent = "Some means cover as few as" if len(counts) > 1 else "Means cover"
        self.caveats.append(f"{extent} {fewest:,} of {of_all:,} cells, without {which}.")

    def _mark(self, entries: list[Entry], weights: dict[Entry, int]) -> Mark:
        mark = Mark(entries, [entry for entry in entries if entry in weights])
        mark.weighted = [entry for entry in mark.used for _ in range(weights[entry])]
        if self._speedup_function and mark.used[1:]:
            values = [self._at_mean_speedup(column, mark) for column in ("speedup", "speedup_low", "speedup_high")]
            mark.value, mark.interval = values[0], span(values) if self.has_intervals else None
        elif mark.used:
            mark.value = self.mean_of([self.numbers[entry] for entry in mark.weighted])
            intervals = [each for entry in mark.weighted if self.has_intervals and (each := self._interval_of(entry))]
            is_complete = len(intervals) == len(mark.weighted)
            if is_complete and (self.mean == "arithmetic" or all(low > 0 for low, _ in intervals)):
                lows, highs = zip(*intervals, strict=True)
                mark.interval = self.mean_of(lows), self.mean_of(highs)
        if mark.value is None:
            mark.gap = Counter(self.gaps.get(entry, "no shared cell") for entry in entries).most_common(1)[0][0]
        return mark

    def _at_mean_speedup(self, column: str, mark: Mark) -> float | None:
        speedups = [entry.row[column] for entry in mark.weighted]
        return self._speedup_function(self.mean_of(speedups)) if self._speedup_function and all(speedups) else None

    def mean_of(self, values: Sequence[float]) -> float:
        is_geometric = self.mean == "geometric" and min(values) > 0
        return values[0] if len({*values}) == 1 else (geometric_mean if is_geometric else fmean)(values)

    @cached_property
    def _speedup_function(self) -> Callable[[float], float | None] | None:
        """The value as a function of the speedup, so that a mean share of time saved agrees with the mean speedup."""
        return None if self.selection.view.mean else as_function_of_speedup(self.selection.formula(self.reference))

    @cached_property
    def _interval_of(self) -> Callable[[Entry], Interval | None]:
        return intervals_of(self.selection, self.reference)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def weights_in_means(
    selection: Selection,
    marks: Sequence[Sequence[Entry]],
    groups: Sequence[str],
    series: Sequence[str],
    pooled: Sequence[str],
) -> dict[Entry, int]:
    """How often each measured entry counts in its mark's mean.

    An entry is left out unless all of the mark's rivals also have its coordinates on the axes `pooled`.
    """
    shared_by_rivals = [
        reference for reference in groups if not _distinguishes_rivals(selection, reference, series, pooled)
    ]
    weights: dict[Entry, int] = {}
    for rivals in grouped(marks, lambda entries: entries[0].key(shared_by_rivals)).values():
        # A baseline may lack an axis, such as its rivals' algorithm.
        by_axes = grouped(rivals, lambda own: tuple(a for a in pooled if any(e.values[a] is not None for e in own)))
        coordinates = _shared_coordinates(by_axes)
        for axes, alike in by_axes.items():
            # It then counts once for each of their values.
            finest = max((other for other in coordinates if {*axes} <= {*other}), key=len)
            counts = Counter(_projected(coordinate, finest, axes) for coordinate in coordinates[finest])
            weights |= {entry: count for own in alike for entry in own if (count := counts[entry.key(axes)])}
    return weights


def _shared_coordinates(by_axes: dict[Axes, list[Sequence[Entry]]]) -> dict[Axes, set[tuple[object, ...]]]:
    """For each set of axes, the coordinates on them at which every rival has an entry."""
    coordinates = {
        axes: set.intersection(*({entry.key(axes) for entry in own} for own in alike))
        for axes, alike in by_axes.items()
    }
    before = None
    while before != (before := sum(map(len, coordinates.values()))):
        for own, other in permutations(coordinates, 2):
            common = tuple(axis for axis in own if axis in other)
            theirs = {_projected(coordinate, other, common) for coordinate in coordinates[other]}
            coordinates[own] = {
                coordinate for coordinate in coordinates[own] if _projected(coordinate, own, common) in theirs
            }
    return coordinates


def _projected(coordinate: tuple[object, ...], axes: Axes, onto: Axes) -> tuple[object, ...]:
    return tuple([value for axis, value in zip(axes, coordinate, strict=True) if axis in onto])


def _distinguishes_rivals(selection: Selection, reference: str, series: Sequence[str], pooled: Sequence[str]) -> bool:
    columns = selection.formula(reference).columns
    # Each sparsity has its own datasets, and each verdict its own cells.
    divides_the_pool = not columns <= {*selection.axes, *selection.study.identity} or (
        not {"dataset", "suite"}.isdisjoint(pooled) and any(c == "suite" or c.startswith("dataset") for c in columns)
    )
    return not divides_the_pool and columns.isdisjoint(pooled) and (reference in series or columns <= {*selection.arms})
