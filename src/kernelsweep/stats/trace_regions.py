"""Divides one process's trace into the instances of a region.

An instance is one occurrence of an NVTX range, one period with the profiler on, one launch of each matching kernel, or
the whole process.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelsweep.errors import UNSEEN_WORK_REMEDY, UnusableOutput
from kernelsweep.model.activity_columns import ABSENT, Array, ProcessTrace, has_kind, take
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.model.trace_activities import API_CALLS, LAUNCHED, ON_HOST, UNIFIED
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.stats.launch_grouping import require_equal_launch_counts
from kernelsweep.stats.time_spans import differs_from_previous, indices_between, outermost

# Two parallel arrays: the index of a call, and a row of the trace that belongs to it.
Members = tuple[Array, Array]

_GRAPH_LAUNCHES = ("cudaGraphLaunch", "cuGraphLaunch")


class _Spans(NamedTuple):
    start_ns: Array
    end_ns: Array
    # With ABSENT, a span holds what any thread launches.
    thread: Array


class _Issued(NamedTuple):
    """Rows of the trace, each with the row that tells when and by which thread it was issued. Sorted by that time."""

    rows: Array
    issuers: Array
    time_ns: Array


@dataclass
class Instances:
    """The instances of a region in one process's trace.

    `row[i]` of the trace belongs to the instance `call[i]`. A row may be in several.
    """

    trace: ProcessTrace
    count: int
    call: Array
    row: Array

    def column(self, field: str) -> Array:
        return self.call if field == "call" else self.trace.activities[field][self.row]

    def count_of(self, kinds: tuple[str, ...]) -> Array:
        return np.bincount(self.call[has_kind(self.column("kind"), kinds)], minlength=self.count)


class Timeline:
    """One process's trace, which can be divided into the instances of any region.

    `with_host` adds the process's API calls and ranges to what a call holds.
    """

    def __init__(self, trace: ProcessTrace, with_host: bool = False) -> None:
        self.trace = trace
        self._with_host = with_host
        self._ranges = RangeMembers(trace, with_host)
        self._names_matching: dict[tuple[str, ...], Array] = {}

    def instances(self, region: Region) -> Instances:
        if region.is_a_range:
            count, members = self._ranges.of(region.nvtx)
        elif region.kernel:
            count, members = self._kernel_instances(region.kernel, region.ignore)
        else:
            groups = [LAUNCHED, UNIFIED, ON_HOST] if self._with_host else [LAUNCHED, UNIFIED]
            count, members = 1, [(np.zeros_like(rows), rows) for rows in map(self.trace.rows_of, groups)]
        call, row = _concatenated(members)
        if region.ignore:
            is_kept = ~self._are_kernels(row, region.ignore)
            call, row = call[is_kept], row[is_kept]
        return Instances(self.trace, count, call, row)

    def _kernel_instances(self, pattern: str, ignore: tuple[str, ...]) -> tuple[int, list[Members]]:
        """The number of calls and their members, where a call is one launch of each matching kernel."""
        kernels = self.trace.rows_of(("kernel",))
        kernels = kernels[self._are_kernels(kernels, (pattern,)) & ~self._are_kernels(kernels, ignore)]
        if not len(kernels):
            return 0, []
        numbers = self.trace.activities["name"][kernels]
        names, first, name, counts = np.unique(numbers, return_index=True, return_inverse=True, return_counts=True)
        require_equal_launch_counts({self.trace.names[names[each]]: int(counts[each]) for each in np.argsort(first)})
        kernels = kernels[np.argsort(first[name], kind="stable")]
        call = np.tile(np.arange(counts[0], dtype=np.int32), len(names))
        others = [self._unified_during(call, kernels)]
        if self._with_host:
            launchers = self.trace.launchers_of(kernels)
            others.append((call[launchers != ABSENT], launchers[launchers != ABSENT]))
        # A call's kernels may overlap, and a graph's share their launcher.
        return int(counts[0]), [(call, kernels), *map(_deduplicated, others)]

    def _unified_during(self, call: Array, kernels: Array) -> Members:
        activities, rows = self.trace.activities, self.trace.rows_of(UNIFIED)
        # Records that agree in every field count as one.
        columns = [*take(activities, rows).values()]
        order = np.lexsort(columns)
        rows = np.sort(rows[order[np.any([differs_from_previous(column[order]) for column in columns], axis=0)]])
        times = activities["start_ns"][rows]
        first = times.searchsorted(activities["start_ns"][kernels])
        last = times.searchsorted(activities["end_ns"][kernels], "right")
        return _concatenated((call[kernel], rows[index]) for kernel, index in indices_between(first, last))

    def _are_kernels(self, rows: Array, patterns: tuple[str, ...]) -> Array:
        if (matches := self._names_matching.get(patterns)) is None:
            matches = self._names_matching[patterns] = np.zeros(len(self.trace.names), bool)
            for name, number in self._kernel_names.items():
                matches[number] = any(re.search(pattern, function_name(name)) for pattern in patterns)
        activities = self.trace.activities
        found: Array = matches[activities["name"][rows]] & has_kind(activities["kind"][rows], ("kernel",))
        return found

    @cached_property
    def _kernel_names(self) -> dict[str, int]:
        return self.trace.names_of("kernel")


class RangeMembers:
    """Finds the activities in each instance of an NVTX range, or in each period with the profiler on.

    A batch program has a range for each cell, so whatever needs the whole trace is computed only once.
    """

    def __init__(self, trace: ProcessTrace, with_host: bool) -> None:
        self._trace, self._with_host = trace, with_host
        self._start, self._end, self._lane = (trace.activities[field] for field in ("start_ns", "end_ns", "lane"))

    def of(self, nvtx: str | None) -> tuple[int, list[Members]]:
        """The number of instances of the range, and their members. With None, of the profiler's periods."""
        spans = self._named(nvtx) if nvtx else self._profiled()
        if not len(spans.thread):
            return 0, []
        conditional = self._conditional_launches
        if len(conditional.rows) and any(len(rows) for _, rows in self._issued_in(spans, conditional)):
            cause = "a CUDA graph has conditional nodes, whose work CUPTI does not tie to a launch"
            raise UnusableOutput(f"{cause}. {UNSEEN_WORK_REMEDY}")
        work = [*self._issued_in(spans, self._work)]
        host = self._issued_in(spans, self._host) if self._with_host else ()
        unified = self._unified_in(spans, work) if len(self._unified.rows) else ()
        return len(spans.thread), [*work, *host, *unified]

    def _named(self, nvtx: str) -> _Spans:
        (rows, names), number = self._outermost, self._trace.numbers.get(nvtx, ABSENT)
        rows = rows[names.searchsorted(number) : names.searchsorted(number, "right")]
        return _Spans(self._start[rows], self._end[rows], self._lane[rows])

    def _profiled(self) -> _Spans:
        start_ns, end_ns = np.array(self._trace.profiled, np.int64).reshape(-1, 2).T
        any_thread = np.full(len(start_ns), ABSENT)
        kept = outermost(any_thread, any_thread, start_ns, end_ns)
        return _Spans(start_ns[kept], end_ns[kept], any_thread[kept])

    def _issued_in(self, spans: _Spans, issued: _Issued) -> Iterator[Members]:
        first, last = issued.time_ns.searchsorted(spans.start_ns), issued.time_ns.searchsorted(spans.end_ns, "right")
        owners = None
        for call, index in indices_between(first, last):
            thread = self._lane[issued.issuers[index]]
            if not (is_own := thread == spans.thread[call]).all():
                # A thread that opens this range itself keeps its launches. Helper threads' launches go by time.
                owners = np.unique(spans.thread) if owners is None else owners
                belongs = is_own | (owners.take(owners.searchsorted(thread), mode="clip") != thread)
                call, index = call[belongs], index[belongs]
            yield call, issued.rows[index]

    def _unified_in(self, spans: _Spans, work: list[Members]) -> Iterator[Members]:
        """The migrations and page faults in each span.

        No API call launches them, so each is assigned by its time, and to one call only.
        """
        end_ns = spans.end_ns.copy()
        for call, rows in work:
            np.maximum.at(end_ns, call, self._end[rows])
        times = self._unified.time_ns
        first, last = times.searchsorted(spans.start_ns), times.searchsorted(end_ns, "right")
        first[1:] = np.maximum(first[1:], np.maximum.accumulate(last[:-1]))
        return ((call, self._unified.rows[index]) for call, index in indices_between(first, last))

    @cached_property
    def _outermost(self) -> tuple[Array, Array]:
        """The rows of the outermost ranges, sorted by name, and the indices of their names."""
        rows, name = self._trace.rows_of(("range",)), self._trace.activities["name"]
        rows = rows[outermost(name[rows], self._lane[rows], self._start[rows], self._end[rows])]
        return rows, name[rows].astype(np.int64)

    @cached_property
    def _work(self) -> _Issued:
        """The GPU work, by launch time: a range has usually closed before its kernels run."""
        work = self._trace.rows_of(LAUNCHED)
        work = work[~self._is_conditional(work)]
        launchers = self._trace.launchers_of(work)
        if (launchers == ABSENT).any():
            raise UnusableOutput("the trace has GPU work without the call that launched it")
        order = np.argsort(self._start[launchers], kind="stable")
        return _Issued(work[order], launchers[order], self._start[launchers[order]])

    @cached_property
    def _conditional_launches(self) -> _Issued:
        """The calls that may have launched a graph with conditional nodes. Ranges without one are unaffected."""
        activities, work = self._trace.activities, self._trace.rows_of(LAUNCHED)
        graphs, rows = activities["graph"][work[self._is_conditional(work)]], work[:0]
        if len(graphs):
            names = [self._trace.numbers.get(name, ABSENT) for name in _GRAPH_LAUNCHES]
            rows = self._trace.rows_of(API_CALLS)
            rows = rows[np.isin(activities["name"][rows], names)]
            # Work of another graph rules a launch out. A conditional graph's launch may have no work record at all.
            ruled_out = activities["correlation"][work[~np.isin(activities["graph"][work], graphs)]]
            rows = rows[~np.isin(activities["correlation"][rows], ruled_out)]
        return _Issued(rows, rows, self._start[rows])

    def _is_conditional(self, work: Array) -> Array:
        """A mask of the work in a conditional node's body, which has its graph's id and no correlation id."""
        found: Array = (self._trace.activities["correlation"][work] == 0) & (self._trace.activities["graph"][work] != 0)
        return found

    @cached_property
    def _host(self) -> _Issued:
        return self._issued_at_start(ON_HOST)

    @cached_property
    def _unified(self) -> _Issued:
        return self._issued_at_start(UNIFIED)

    def _issued_at_start(self, kinds: tuple[str, ...]) -> _Issued:
        rows = self._trace.rows_of(kinds)
        return _Issued(rows, rows, self._start[rows])


def _concatenated(members: Iterable[Members]) -> Members:
    nothing = np.empty(0, np.int32)
    calls, rows = zip((nothing, nothing), *members, strict=True)
    return np.concatenate(calls), np.concatenate(rows)


def _deduplicated(members: Members) -> Members:
    call, row = members
    order = np.lexsort((row, call))
    first = np.sort(order[differs_from_previous(call[order]) | differs_from_previous(row[order])])
    return call[first], row[first]
