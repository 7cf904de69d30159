"""Divides the launches that ncu profiled into whole calls of the region."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.errors import UnusableOutput
from kernelsweep.model.builds_and_runs import Region, Window
from kernelsweep.stats.launch_grouping import (
    across_processes,
    after_warm_up,
    one_launch_of_each,
    require_declared_processes,
)


def profiled_calls(
    launches: Sequence[Launch], region: Region, window: Window, count_launches: Callable[[], list[list[int]]] | None
) -> list[list[Launch]]:
    """Groups the launches into calls, without the warm-up.

    `count_launches` returns each process's number of launches in each call. None if there is known to be one call.
    """
    by_process = defaultdict(list)
    for launch in launches:
        by_process[launch.process].append(launch)
    require_declared_processes(len(by_process), region)
    is_whole = window == Window()
    divided = []
    for own in by_process.values():
        if region.kernel:
            calls = one_launch_of_each([(launch.kernel, launch) for launch in own])
            if not is_whole and count_launches and len(calls[0]) != (size := count_launches()[0][0]):
                raise _no_whole_call(size)
            warm_up = max(0, region.skip - window.skip // len(calls[0]))
            divided.append(after_warm_up(calls, region._replace(skip=warm_up)))
        elif region.is_everything or (is_whole and (count_launches is None or len(own) == 1)):
            divided.append(after_warm_up([own], region))
        else:
            divided.append(
                _whole_calls(own, _counts_for(own, window, count_launches() if count_launches else []), window, region)
            )
    return across_processes(divided)


def _counts_for(launches: list[Launch], window: Window, counted: list[list[int]]) -> list[int]:
    """The number of launches in each call of the process that made these launches.

    Between two runs, processes can be matched only by how much they launch.
    """
    end = window.skip + len(launches)
    is_cut = len(launches) == window.limit
    fitting = {tuple(counts) for counts in counted if sum(counts) == end or (is_cut and sum(counts) > end)}
    if len(fitting) == 1:
        return [*fitting.pop()]
    # A program that loops for a fixed time makes another number of calls under ncu.
    sizes = {count for counts in counted for count in counts}
    if len(sizes) == 1 and (size := sizes.pop()) and (is_cut or end % size == 0):
        return [size] * math.ceil(end / size)
    seen = " and ".join(str(sum(counts)) for counts in counted) or "none"
    raise UnusableOutput(f"ncu saw {end} launches in the region, but a trace saw {seen}. Select by kernel name instead")


def _whole_calls(launches: list[Launch], counts: list[int], window: Window, region: Region) -> list[list[Launch]]:
    bounds = after_warm_up([*pairwise(accumulate(counts, initial=-window.skip))], region)
    if not (calls := [launches[start:end] for start, end in bounds if start >= 0 and end <= len(launches)]):
        raise _no_whole_call(counts[-1])
    if not all(calls):
        raise UnusableOutput("a call of the region launches no kernel")
    return calls


def _no_whole_call(size: int) -> UnusableOutput:
    return UnusableOutput(
        f"launch_skip and launch_count leave no whole call after the warm-up. A call has {size} launches"
    )
