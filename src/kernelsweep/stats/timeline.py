"""Divides a trace into the calls of a region."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.activities import API_CALLS, GPU_WORK, LAUNCHED, Activity, ProcessTrace, Span
from kernelsweep.formats.kernel_names import function_name
from kernelsweep.stats.calls import across_processes, after_warm_up, one_launch_of_each, require_declared_processes
from kernelsweep.stats.location import union_length
from kernelsweep.store.work import Region

Call = list[Activity]

_start = attrgetter("start_ns")


class Timeline:
    """One process's activities. `with_host` adds its API calls and ranges to what a call holds."""

    def __init__(self, trace: ProcessTrace, with_host: bool = False) -> None:
        self.trace = trace
        self._with_host = with_host
        activities = sorted(trace.activities, key=_start)
        self._launched = [each for each in activities if each.kind in LAUNCHED]
        self._unified = [each for each in activities if each.kind in ("migration", "fault")]
        self._api_calls = [each for each in activities if each.kind in API_CALLS]
        self._launchers = {call.correlation: call for call in self._api_calls if call.correlation}

    def instances(self, region: Region) -> list[Call]:
        if region.is_a_range:
            calls = self._in_spans(self.trace.ranges.get(region.nvtx, []) if region.nvtx else self.trace.profiled)
            return [_less_ignored(call, region) for call in calls]
        work = _less_ignored(self._launched, region)
        if not region.kernel:
            return [[*work, *self._unified, *self._host]]
        kernels = [w for w in work if w.kind == "kernel" and re.search(region.kernel, function_name(w.name))]
        calls = one_launch_of_each([(kernel.name, kernel) for kernel in kernels])
        for call in calls:
            launchers = [self._launchers.get(kernel.correlation) for kernel in call] if self._with_host else []
            call += [each for kernel in call for each in _starting_in(self._unified, kernel.start_ns, kernel.end_ns)]
            call += filter(None, launchers)
        return [[*dict.fromkeys(call)] if self._unified or self._with_host else call for call in calls]

    def _in_spans(self, spans: Sequence[Span]) -> list[Call]:
        # A thread that opens this range itself keeps its launches. Helper threads' launches go by time.
        owners = {span.thread for span in spans}
        calls, claimed_until = [], -1
        for span in _outermost(spans):
            launches, work = self._in_launch_order
            first, last = (
                bisect_left(launches, span.start_ns, key=_start),
                bisect_right(launches, span.end_ns, key=_start),
            )
            by_whom = [*zip(launches[first:last], work[first:last], strict=True)]
            by_whom += [(each, each) for each in _starting_in(self._host, span.start_ns, span.end_ns)]
            call = [each for by, each in by_whom if by.lane == span.thread or by.lane not in owners]
            # No call launches a migration, so it goes by time, and to one call only.
            end_ns = max([span.end_ns, *(each.end_ns for each in call if each.kind in LAUNCHED)])
            calls.append(call + _starting_in(self._unified, max(span.start_ns, claimed_until + 1), end_ns))
            claimed_until = max(claimed_until, end_ns)
        return calls

    @cached_property
    def _in_launch_order(self) -> tuple[list[Activity], list[Activity]]:
        """Work belongs where it was launched: a range has usually closed before its kernels run."""
        if not all(each.correlation in self._launchers for each in self._launched):
            raise UnusableOutput("the trace has GPU work without the call that launched it")
        work = sorted(self._launched, key=lambda each: self._launchers[each.correlation].start_ns)
        return [self._launchers[each.correlation] for each in work], work

    @cached_property
    def _host(self) -> list[Activity]:
        if not self._with_host:
            return []
        process = self.trace.activities[0].process if self.trace.activities else 0
        spans = ((name, span) for name, spans in self.trace.ranges.items() for span in spans)
        ranges = [Activity("range", name, *span, process=process) for name, span in spans]
        return sorted([*self._api_calls, *ranges], key=_start)


def instances_by_process(timelines: Sequence[Timeline], region: Region) -> list[list[Call]]:
    """Of the processes that did any GPU work in the region, of which there must be one."""
    by_process = [found for timeline in timelines if any(map(_has_work, found := timeline.instances(region)))]
    if not by_process:
        raise UnusableOutput(_why_empty(timelines, region))
    return by_process


def traced_calls(timelines: Sequence[Timeline], region: Region) -> list[Call]:
    """What each instance of the region holds, after its warm-up instances."""
    by_process = instances_by_process(timelines, region)
    require_declared_processes(len(by_process), region)
    calls = after_warm_up(across_processes(by_process), region)
    if empty := sum(not _has_work(call) for call in calls):
        raise UnusableOutput(f"{empty} of the region's {len(calls)} calls are empty")
    return calls


def busy_ns(activities: Iterable[Activity]) -> int:
    return union_length((each.start_ns, each.end_ns) for each in activities if each.kind in GPU_WORK)


def slowest_process(call: Call) -> Call:
    by_process = defaultdict(list)
    for activity in call:
        by_process[activity.process].append(activity)
    return max(by_process.values(), key=busy_ns)


def _has_work(call: Call) -> bool:
    return any(activity.kind in GPU_WORK for activity in call)


def _less_ignored(activities: list[Activity], region: Region) -> list[Activity]:
    for pattern in region.ignore:
        activities = [a for a in activities if not (a.kind == "kernel" and re.search(pattern, function_name(a.name)))]
    return activities


def _starting_in(ordered: list[Activity], start_ns: int, end_ns: int) -> list[Activity]:
    return ordered[bisect_left(ordered, start_ns, key=_start) : bisect_right(ordered, end_ns, key=_start)]


def _outermost(spans: Sequence[Span]) -> list[Span]:
    kept: list[Span] = []
    open_until: dict[int | None, int] = {}
    for span in sorted(spans, key=lambda span: (span.start_ns, -span.end_ns)):
        if span.end_ns > open_until.get(span.thread, -1):
            kept.append(span)
            open_until[span.thread] = span.end_ns
    return kept


def _why_empty(timelines: Sequence[Timeline], region: Region) -> str:
    ranges = sorted({name for timeline in timelines for name in timeline.trace.ranges})
    activities = [activity for timeline in timelines for activity in timeline.trace.activities]
    kernels = sorted({function_name(activity.name) for activity in activities if activity.kind == "kernel"})
    if not _has_work(activities):
        return "the program did no work on the GPU"
    if region.nvtx and region.nvtx not in ranges:
        return f"the NVTX range '{region.nvtx}' never opened. Ranges seen: {', '.join(ranges[:12]) or 'none'}"
    but = " but the ignored ones" * bool(region.ignore)
    if region.kernel:
        return f"no kernel matched '{region.kernel}'{but}. The program launches: {', '.join(kernels[:12])}"
    return "no GPU work was launched inside the region" + f", or no kernels{but}" * bool(but)
