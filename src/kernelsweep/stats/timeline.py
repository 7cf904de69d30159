"""Divides one process's trace into the instances of a region."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelsweep.formats.activities import LAUNCHED, ON_HOST, UNIFIED
from kernelsweep.formats.activity_columns import ABSENT, Array, is_of, take
from kernelsweep.formats.kernel_names import function_name
from kernelsweep.formats.process_trace import ProcessTrace
from kernelsweep.stats.calls import require_equally_often
from kernelsweep.stats.range_members import Members, RangeMembers
from kernelsweep.stats.time_spans import places_between, starts_a_run
from kernelsweep.store.work import Region


@dataclass
class Instances:
    """Each `row` of the trace is in the `call` beside it. A row may be in several."""

    trace: ProcessTrace
    count: int
    call: Array
    row: Array

    def column(self, field: str) -> Array:
        return self.call if field == "call" else self.trace.activities[field][self.row]

    def count_of(self, kinds: tuple[str, ...]) -> Array:
        return np.bincount(self.call[is_of(self.column("kind"), kinds)], minlength=self.count)


class Timeline:
    """One process's activities. `with_host` adds its API calls and ranges to what a call holds."""

    def __init__(self, trace: ProcessTrace, with_host: bool = False) -> None:
        self.trace = trace
        self._with_host = with_host
        self._ranges = RangeMembers(trace, with_host)
        self._names_matching: dict[tuple[str, ...], Array] = {}

    def instances(self, region: Region) -> Instances:
        if region.is_a_range:
            count, members = self._ranges.of(region.nvtx)
        elif region.kernel:
            count, members = self._around_kernels(region.kernel, region.ignore)
        else:
            groups = [LAUNCHED, UNIFIED, ON_HOST] if self._with_host else [LAUNCHED, UNIFIED]
            count, members = 1, [(np.zeros_like(rows), rows) for rows in map(self.trace.rows_of, groups)]
        call, row = _joined(members)
        if region.ignore:
            is_kept = ~self._are_kernels(row, region.ignore)
            call, row = call[is_kept], row[is_kept]
        return Instances(self.trace, count, call, row)

    def _around_kernels(self, pattern: str, ignore: tuple[str, ...]) -> tuple[int, list[Members]]:
        """A call is one launch of each kernel that matches."""
        kernels = self.trace.rows_of(("kernel",))
        kernels = kernels[self._are_kernels(kernels, (pattern,)) & ~self._are_kernels(kernels, ignore)]
        if not len(kernels):
            return 0, []
        numbers = self.trace.activities["name"][kernels]
        names, first, name, counts = np.unique(numbers, return_index=True, return_inverse=True, return_counts=True)
        require_equally_often({self.trace.names[names[each]]: int(counts[each]) for each in np.argsort(first)})
        kernels = kernels[np.argsort(first[name], kind="stable")]
        call = np.tile(np.arange(counts[0], dtype=np.int32), len(names))
        others = [self._unified_during(call, kernels)]
        if self._with_host:
            launchers = self.trace.launchers_of(kernels)
            others.append((call[launchers != ABSENT], launchers[launchers != ABSENT]))
        # A call's kernels may overlap, and a graph's share their launcher.
        return int(counts[0]), [(call, kernels), *map(_each_once, others)]

    def _unified_during(self, call: Array, kernels: Array) -> Members:
        activities, rows = self.trace.activities, self.trace.rows_of(UNIFIED)
        # Records that agree in every field count as one.
        columns = [*take(activities, rows).values()]
        order = np.lexsort(columns)
        rows = np.sort(rows[order[np.any([starts_a_run(column[order]) for column in columns], axis=0)]])
        times = activities["start_ns"][rows]
        first = times.searchsorted(activities["start_ns"][kernels])
        last = times.searchsorted(activities["end_ns"][kernels], "right")
        return _joined((call[kernel], rows[place]) for kernel, place in places_between(first, last))

    def _are_kernels(self, rows: Array, patterns: tuple[str, ...]) -> Array:
        if (matches := self._names_matching.get(patterns)) is None:
            matches = self._names_matching[patterns] = np.zeros(len(self.trace.names), bool)
            for name, number in self._kernel_names.items():
                matches[number] = any(re.search(pattern, function_name(name)) for pattern in patterns)
        activities = self.trace.activities
        found: Array = matches[activities["name"][rows]] & is_of(activities["kind"][rows], ("kernel",))
        return found

    @cached_property
    def _kernel_names(self) -> dict[str, int]:
        return self.trace.names_of("kernel")


def _joined(members: Iterable[Members]) -> Members:
    nothing = np.empty(0, np.int32)
    calls, rows = zip((nothing, nothing), *members, strict=True)
    return np.concatenate(calls), np.concatenate(rows)


def _each_once(members: Members) -> Members:
    call, row = members
    order = np.lexsort((row, call))
    first = np.sort(order[starts_a_run(call[order]) | starts_a_run(row[order])])
    return call[first], row[first]
