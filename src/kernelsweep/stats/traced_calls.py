"""Joins the instances of a region in each traced process into calls, or says why there are none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kernelsweep.errors import UNSEEN_WORK_REMEDY, SomeCallsEmpty, UnusableOutput
from kernelsweep.model.activity_columns import (
    BLOCK_ROWS,
    Array,
    Columns,
    OrderedCalls,
    ProcessTrace,
    concatenate_columns,
    has_kind,
    take,
)
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.model.trace_activities import GPU_WORK
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.stats.launch_grouping import (
    require_declared_processes,
    require_equal_call_counts,
    require_more_than_warm_up,
)
from kernelsweep.stats.launch_sampling import TracedLaunches
from kernelsweep.stats.time_spans import union_by_call
from kernelsweep.stats.trace_regions import Instances, Timeline


@dataclass
class Calls:
    """The calls of a region, across processes. The first call is the first instance in each process, and so on."""

    by_process: list[Instances]

    def busy_ns(self, side_by_side: bool) -> Array:
        """Each call's GPU busy time. If the processes run side by side, that of the slowest one."""
        if side_by_side:
            return reduce(np.maximum, (Calls([each]).busy_ns(False) for each in self.by_process))
        times = {field: self._column(field) for field in ("call", "start_ns", "end_ns")}
        return union_by_call(times, has_kind(self._column("kind"), GPU_WORK), self.by_process[0].count)

    def in_order(self) -> OrderedCalls:
        """The activities of all processes, sorted by call and then by start time."""
        start_ns, names = self._column("start_ns"), list[str]()
        origin_ns = int(start_ns[has_kind(self._column("kind"), GPU_WORK)].min())
        order = np.lexsort((start_ns, self._column("call")))
        renumbered = [_renumbering(instances, names) for instances in self.by_process]
        return OrderedCalls(origin_ns, names, self._blocks(order, renumbered, origin_ns))

    def kernel_names(self) -> set[str]:
        return {
            each.trace.names[number]
            for each in self.by_process
            for number in set(each.column("name")[has_kind(each.column("kind"), ("kernel",))].tolist())
        }

    def launches(self) -> TracedLaunches:
        """The kernel launches of all processes, in the order of their API calls, as ncu counts them."""
        numbers = {name: number for number, name in enumerate(sorted(self.kernel_names()))}
        name = np.concatenate(
            [
                np.array([numbers.get(name, 0) for name in each.trace.names])[each.column("name")]
                for each in self.by_process
            ]
        )
        kernels, start_ns = np.flatnonzero(has_kind(self._column("kind"), ("kernel",))), self._column("start_ns")
        order = kernels[np.lexsort((start_ns[kernels], self._column("correlation")[kernels]))]
        durations = (self._column("end_ns") - start_ns)[order]
        return TracedLaunches(
            [*numbers],
            name[order],
            self._column("amount")[order].astype(np.int64),
            durations,
            self._column("call")[order],
        )

    def _column(self, field: str) -> Array:
        columns = [instances.column(field) for instances in self.by_process]
        return np.concatenate(columns) if len(columns) > 1 else columns[0]

    def _blocks(self, order: Array, renumbered: list[Array], origin_ns: int) -> Iterator[Columns]:
        for done in range(0, len(order), BLOCK_ROWS):
            members = order[done : done + BLOCK_ROWS]
            parts, places, offset = [], [], 0
            for instances, numbers in zip(self.by_process, renumbered, strict=True):
                places.append(np.flatnonzero((members >= offset) & (members < offset + len(instances.row))))
                own = members[places[-1]] - offset
                part = take(instances.trace.activities, instances.row[own])
                parts.append(part | {"call": instances.call[own], "name": numbers[part["name"]]})
                offset += len(instances.row)
            block = take(concatenate_columns(parts), np.argsort(np.concatenate(places), kind="stable"))
            yield block | {field: block[field] - origin_ns for field in ("start_ns", "end_ns")}


def traced_calls(timelines: Sequence[Timeline], region: Region) -> Calls:
    """The region's calls, without its warm-up instances."""
    by_process = instances_by_process(timelines, region)
    require_declared_processes(len(by_process), region)
    require_equal_call_counts({instances.count for instances in by_process})
    require_more_than_warm_up(by_process[0].count, region)
    if region.skip:
        by_process = [_without_first(region.skip, instances) for instances in by_process]
    for instances in by_process:
        _refuse_device_launches(instances)
    count = by_process[0].count
    if empty := count - np.count_nonzero(sum(instances.count_of(GPU_WORK) for instances in by_process)):
        raise SomeCallsEmpty(f"{empty} of the region's {count} calls are empty")
    return Calls(by_process)


def instances_by_process(timelines: Sequence[Timeline], region: Region) -> list[Instances]:
    """The region's instances in each process that did GPU work in it. Raises if none did."""
    in_each = (timeline.instances(region) for timeline in timelines)
    by_process = [found for found in in_each if has_kind(found.column("kind"), GPU_WORK).any()]
    if not by_process:
        raise UnusableOutput(_why_empty([timeline.trace for timeline in timelines], region))
    return by_process


def _refuse_device_launches(instances: Instances) -> None:
    trace = instances.trace
    for name in sorted(trace.device_launchers & trace.numbers.keys()):
        if ((instances.column("name") == trace.numbers[name]) & has_kind(instances.column("kind"), ("kernel",))).any():
            cause = "can launch kernels or graphs from the device (dynamic parallelism), which CUPTI does not record"
            raise UnusableOutput(f"the kernel {function_name(name)} {cause}. {UNSEEN_WORK_REMEDY}")


def _without_first(skip: int, instances: Instances) -> Instances:
    is_kept = instances.call >= skip
    return Instances(instances.trace, instances.count - skip, instances.call[is_kept] - skip, instances.row[is_kept])


def _renumbering(instances: Instances, names: list[str]) -> Array:
    """Appends the names that the instances use to `names`, and maps their indices in the trace to those there."""
    is_used = np.zeros(len(instances.trace.names), bool)
    is_used[instances.column("name")] = True
    numbers: Array = is_used.cumsum(dtype=np.int32) + (len(names) - 1)
    names += (instances.trace.names[number] for number in np.flatnonzero(is_used))
    return numbers


def _why_empty(traces: Sequence[ProcessTrace], region: Region) -> str:
    ranges = sorted({name for trace in traces for name in trace.names_of("range")})
    kernels = sorted({function_name(name) for trace in traces for name in trace.names_of("kernel")})
    if not any(trace.has(GPU_WORK) for trace in traces):
        return "the program did no work on the GPU"
    if region.nvtx and region.nvtx not in ranges:
        return f"the NVTX range '{region.nvtx}' never opened. Ranges seen: {', '.join(ranges[:12]) or 'none'}"
    but = " but the ignored ones" * bool(region.ignore)
    if region.kernel:
        return f"no kernel matched '{region.kernel}'{but}. The program launches: {', '.join(kernels[:12])}"
    return "no GPU work was launched inside the region" + f", or no kernels{but}" * bool(but)
