"""The causes that lie outside any one kernel: work on the host, copies, and the launches' number and overlap."""

from collections.abc import Iterator

from kernelsweep.results.why.arms import Arm, Cause, number, size, time, times
from kernelsweep.results.why.bounds import SHORT_LAUNCH_NS

# What a launch costs on the GPU whatever it does, and about what it costs the host.
_LAUNCH_GPU_NS, _LAUNCH_HOST_NS = 2000, 8000


def launches_of(arm: Arm) -> float:
    return arm.total("trace_launches") or arm.total("ncu_launches")


def host_causes(slow: Arm, fast: Arm, slow_idle_ns: float, fast_idle_ns: float) -> Iterator[Cause]:
    """The causes of a difference in the time for which a call leaves the GPU idle."""
    cost = slow_idle_ns - fast_idle_ns
    idle = f"leaves the GPU idle for {time(slow_idle_ns)} of a call, against {time(fast_idle_ns)} for {fast.name}"
    more = launches_of(slow) - launches_of(fast) if launches_of(fast) else 0
    if more >= 1 and more * _LAUNCH_HOST_NS >= cost / 2:
        yield Cause("launches", f"{_fewer_launches(slow, fast)}: {slow.name} {idle}", cost)
    elif (allocating := slow.total("trace_allocation_ns")) - fast.total("trace_allocation_ns") >= cost / 2:
        yield Cause("host overhead", f"{slow.name} {idle}, and spends {time(allocating)} allocating memory", cost)
    else:
        yield Cause("host overhead", f"{slow.name} spends longer on the host: it {idle}", cost)


def transfer_causes(slow: Arm, fast: Arm) -> Iterator[Cause]:
    """The causes in copies and memsets, which only a trace sees."""
    if not (slow.has("trace_time_ns") and fast.has("trace_time_ns")):
        return
    # What overlaps a kernel costs nothing.
    exposed = [max(0, arm.total("trace_time_ns") - arm.total("trace_kernel_ns")) for arm in (slow, fast)]
    if (cost := exposed[0] - exposed[1]) <= 0:
        return
    copying, setting = ([arm.total(f"trace_{kind}_ns") for arm in (slow, fast)] for kind in ("copy", "memset"))
    moved = [arm.total("trace_copy_bytes") for arm in (slow, fast)]
    migrated = [arm.total("trace_migrated_bytes") for arm in (slow, fast)]
    if setting[0] - setting[1] > max(copying[0] - copying[1], cost / 2):
        evidence = f"{slow.name} spends {time(setting[0])} in memsets, against {time(setting[1])} for {fast.name}"
        yield Cause("memsets", evidence, cost)
        return
    if migrated[0] > 2 * migrated[1]:
        evidence = (
            f"{slow.name} migrates {size(migrated[0])} of unified memory, against {size(migrated[1])} for {fast.name}"
        )
    elif copying[0] - copying[1] < cost / 2:
        if copying[1] - exposed[1] < cost / 2:
            return
        hidden = f"{time(exposed[1])} of copying is left exposed, against {time(exposed[0])} for {slow.name}"
        evidence = f"{fast.name} overlaps its copies with other work: {hidden}"
    elif moved[0] > 1.1 * moved[1] or not all(copying):
        theirs = f"{time(copying[1])} for {size(moved[1])}" if copying[1] else "none"
        evidence = f"{slow.name} spends {time(copying[0])} copying {size(moved[0])}, against {theirs} in {fast.name}"
    else:
        rates = [f"{size(count / time_ns * 1e9)}/s" for count, time_ns in zip(moved, copying, strict=True)]
        evidence = f"{fast.name} copies its {size(moved[1])} at {rates[1]}, against {rates[0]} for {slow.name}"
    yield Cause("copies", evidence, cost)


def overlap_causes(slow: Arm, fast: Arm) -> Iterator[Cause]:
    """Kernels that run side by side as a cause, which ncu cannot see."""
    # What overlaps in all, less what copies and memsets can account for.
    hidden = [
        arm.total("trace_sum_ns") - arm.total("trace_kernel_ns", "trace_copy_ns", "trace_memset_ns")
        for arm in (slow, fast)
    ]
    if slow.has("trace_sum_ns") and fast.has("trace_sum_ns") and launches_of(fast) > 1 and hidden[1] > hidden[0]:
        spans = f"{time(fast.total('trace_sum_ns'))} of GPU work takes {time(fast.total('trace_time_ns'))}"
        yield Cause("overlap", f"{fast.name} runs its launches side by side: {spans}", hidden[1] - hidden[0])


def has_tiny_launches(arm: Arm) -> bool:
    return 0 < _kernel_time(arm) < SHORT_LAUNCH_NS * launches_of(arm)


def launch_causes(slow: Arm, fast: Arm) -> Iterator[Cause]:
    """The number of launches as a cause of GPU time."""
    many, few = launches_of(slow), launches_of(fast)
    if not few or many < 1.2 * few:
        return
    each, counts = _kernel_time(slow) / many, _fewer_launches(slow, fast)
    if has_tiny_launches(slow):
        yield Cause("launches", f"{counts}, which take only {time(each)} each", (many - few) * each)
        return
    besides = [_kernel_time(arm) * (1 - arm.total("ncu_main_kernel_pct") / 100) for arm in (slow, fast)]
    if slow.has("ncu_main_kernel_pct") and fast.has("ncu_main_kernel_pct") and besides[0] > besides[1]:
        share = f"{100 - slow.total('ncu_main_kernel_pct'):.0f}% of its time outside {slow.row['ncu_main_kernel']}"
        yield Cause("launches", f"{counts}, which spends {share}", besides[0] - besides[1])
    yield Cause("launches", counts, (many - few) * _LAUNCH_GPU_NS)


def _kernel_time(arm: Arm) -> float:
    return arm.total("trace_kernel_ns") or arm.total("ncu_time_ns")


def _fewer_launches(slow: Arm, fast: Arm) -> str:
    many, few = launches_of(slow), launches_of(fast)
    counts = f"{number(few)} against the {number(many)} of {slow.name}"
    return f"{fast.name} makes {times(many / few)} fewer launches: {counts}"
