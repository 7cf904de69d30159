"""Divides the GPU work of a trace into the calls of a region."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.kernel_names import function_name
from kernelsweep.formats.trace_log import Activity, ProcessTrace, Span
from kernelsweep.stats.location import union_length
from kernelsweep.store.work import Region

T = TypeVar("T")


class Timeline:
    """One process's GPU work, in the order in which the host launched it."""

    def __init__(self, trace: ProcessTrace) -> None:
        self.trace = trace
        # Work belongs where it was launched: a range has usually closed before its kernels run.
        self._launched = sorted(
            (*trace.api_calls[work.correlation], work)
            for work in trace.activities
            if work.correlation in trace.api_calls
        )
        self._times = [time_ns for time_ns, _, _ in self._launched]

    def work_in(self, spans: Sequence[Span]) -> list[list[Activity]]:
        if spans and len(self._launched) < len(self.trace.activities):
            raise UnusableOutput("the trace has GPU work without the call that launched it")
        # A thread that opens this range itself keeps its launches. Helper threads' launches go by time.
        owners = {span.thread for span in spans}
        instances = []
        for span in _outermost(spans):
            first, last = bisect_left(self._times, span.start_ns), bisect_right(self._times, span.end_ns)
            launched = self._launched[first:last]
            instances.append([work for _, by, work in launched if by == span.thread or by not in owners])
        return instances

    def instances(self, region: Region) -> list[list[Activity]]:
        if region.nvtx:
            return self.work_in(self.trace.ranges.get(region.nvtx, []))
        if region.profiler:
            return self.work_in(self.trace.profiled)
        work = sorted(self.trace.activities, key=lambda activity: activity.start_ns)
        if region.kernel:
            kernels = [w for w in work if w.kind == "kernel" and re.search(region.kernel, function_name(w.name))]
            return one_launch_of_each([(kernel.name, kernel) for kernel in kernels])
        return [work] if work else []


def traced_calls(timelines: Sequence[Timeline], region: Region) -> list[list[Activity]]:
    """The work of each instance of the region, after its warm-up instances."""
    by_process = [found for timeline in timelines if any(found := timeline.instances(region))]
    if not by_process:
        raise UnusableOutput(_why_empty(timelines, region))
    if not (region.nvtx or region.kernel or region.profiler):
        by_process = [[[work for instances in by_process for work in instances[0]]]]
    calls = after_warm_up(only_process(by_process), region)
    if not all(calls):
        raise UnusableOutput(f"{sum(not call for call in calls)} of the region's {len(calls)} calls are empty")
    return calls


def busy_ns(activities: Iterable[Activity]) -> int:
    return union_length((work.start_ns, work.end_ns) for work in activities)


def only_process(by_process: Sequence[T]) -> T:
    if len(by_process) > 1:
        raise UnusableOutput(f"{len(by_process)} processes ran the region, so one call's time is ambiguous")
    return by_process[0]


def one_launch_of_each(named: Sequence[tuple[str, T]]) -> list[list[T]]:
    by_name: dict[str, list[T]] = defaultdict(list)
    for name, launch in named:
        by_name[name].append(launch)
    if len({len(launches) for launches in by_name.values()}) > 1:
        counts = ", ".join(f"{function_name(name)} x{len(launches)}" for name, launches in by_name.items())
        raise UnusableOutput(
            f"the region's kernels are not launched equally often ({counts}), so a call is ambiguous. "
            "Name one kernel, or use an NVTX range"
        )
    return [list(call) for call in zip(*by_name.values(), strict=True)]


def after_warm_up(instances: list[T], region: Region) -> list[T]:
    if len(instances) <= region.skip:
        raise UnusableOutput(f"the region has {len(instances)} calls, and skip: {region.skip} leaves none")
    return instances[region.skip :]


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
    work = [activity for timeline in timelines for activity in timeline.trace.activities]
    kernels = sorted({function_name(activity.name) for activity in work if activity.kind == "kernel"})
    if not work:
        return "the program did no work on the GPU"
    if region.nvtx and region.nvtx not in ranges:
        return f"the NVTX range '{region.nvtx}' never opened. Ranges seen: {', '.join(ranges[:12]) or 'none'}"
    if region.kernel:
        return f"no kernel matched '{region.kernel}'. The program launches: {', '.join(kernels[:12])}"
    return "no GPU work was launched inside the region"
