"""The rules for grouping kernel launches into calls, shared by traces and profiles.

They decide which launches make a call, in which processes, and after what warm-up.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypeVar

from kernelsweep.errors import UnusableOutput
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.readers.kernel_names import function_name

T = TypeVar("T")


def one_launch_of_each(named: Sequence[tuple[str, T]]) -> list[list[T]]:
    """Groups launches into calls, each with one launch of every kernel name."""
    by_name: dict[str, list[T]] = defaultdict(list)
    for name, launch in named:
        by_name[name].append(launch)
    require_equal_launch_counts({name: len(launches) for name, launches in by_name.items()})
    return [list(call) for call in zip(*by_name.values(), strict=True)]


def require_equal_launch_counts(launches: Mapping[str, int]) -> None:
    if len(set(launches.values())) > 1:
        counts = ", ".join(f"{function_name(name)} x{count}" for name, count in launches.items())
        raise UnusableOutput(
            f"the region's kernels are not launched equally often ({counts}), so a call is ambiguous. "
            "Name one kernel, or use an NVTX range"
        )


def require_declared_processes(seen: int, region: Region) -> None:
    """Raises if more processes ran the region than it declares."""
    # Without a region, processes that are not declared are steps of one call.
    if seen > region.processes and not (region.is_everything and region.processes == 1):
        raise UnusableOutput(
            f"{seen} processes ran the region, so one call's time is ambiguous. "
            f"If they run side by side, set processes: {seen}"
        )


def across_processes(by_process: Sequence[list[list[T]]]) -> list[list[T]]:
    """Joins the first call of each process, then the second, and so on."""
    require_equal_call_counts({len(calls) for calls in by_process})
    return [[*chain(*parts)] for parts in zip(*by_process, strict=True)]


def require_equal_call_counts(counts: set[int]) -> None:
    if len(counts) > 1:
        raise UnusableOutput(f"the processes make different numbers of calls ({sorted(counts)}), so none can be paired")


def after_warm_up(instances: list[T], region: Region) -> list[T]:
    require_more_than_warm_up(len(instances), region)
    return instances[region.skip :]


def require_more_than_warm_up(count: int, region: Region) -> None:
    if count <= region.skip:
        raise UnusableOutput(f"the region has {count} calls, and skip: {region.skip} leaves none")
