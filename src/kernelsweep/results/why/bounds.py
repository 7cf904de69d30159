"""What bounds an arm: the busiest unit of the GPU, or else what leaves the GPU idle."""

from kernelsweep.backends.nvidia.ncu import cause_counters as counters
from kernelsweep.results.metric_labels import waits_for
from kernelsweep.results.why.arms import Arm, number, time

# A pipe comes before instruction issue, which it implies.
_UNITS = {
    counters.DRAM_BUSY: "DRAM bandwidth",
    counters.L2_BUSY: "L2 bandwidth",
    counters.L1_BUSY: "L1 and shared memory throughput",
    counters.ATOMICS_BUSY: "atomics in one slice of L2",
    counters.TENSOR_BUSY: "tensor core throughput",
    counters.FP64_BUSY: "FP64 throughput",
    counters.FMA_BUSY: "FP32 throughput",
    counters.ALU_BUSY: "integer throughput",
    counters.XU_BUSY: "conversion and special function throughput",
    counters.ISSUE_BUSY: "instruction issue",
}
# ncu's own threshold, below which it calls a kernel bound by latency.
SATURATED_PCT = 60
# A kernel that does nothing takes about half of this.
SHORT_LAUNCH_NS = 5000


def busiest_unit(arm: Arm) -> tuple[str, float]:
    """The busiest unit that the profile has, with its percentage of peak."""
    column = max(_UNITS, key=arm.total)
    # It covers units that are not listed, and is all that a profile with fewer counters has.
    if arm.total(counters.SM_BUSY) > arm.total(column) + 5:
        return "SM throughput", arm.total(counters.SM_BUSY)
    return _UNITS[column], arm.total(column)


def has_all_units(arm: Arm) -> bool:
    return arm.has(counters.L1_BUSY, counters.L2_BUSY, counters.SM_BUSY)


def main_stall(arm: Arm) -> str:
    """What its warps wait for and where, such as "mostly waits for a barrier, at gemm.cu:14". Empty if none leads."""
    if (share := arm.total("ncu_main_stall_pct")) < 30:
        return ""
    line = f", at {arm.row['ncu_main_stall_line']}" if arm.has("ncu_main_stall_line") else ""
    return f"{'mostly' if share >= 50 else 'often'} waits for {waits_for(arm.row['ncu_main_stall'])}{line}"


def describe_bound(arm: Arm, elapsed_ns: float | None) -> str:
    """A sentence on what bounds the arm. `elapsed_ns` is its time by the host's clock, if that was measured."""
    busy, copying = arm.total("trace_time_ns"), arm.total("trace_copy_ns")
    if elapsed_ns and 0 < busy < elapsed_ns / 2:
        return f"{arm.name} is bound by the host: the GPU is busy for {time(busy)} of its {time(elapsed_ns)}."
    if busy and copying > max(busy / 2, arm.total("trace_kernel_ns")):
        return f"{arm.name} is bound by copies, which take {copying / busy:.0%} of its GPU time."
    unit, share = busiest_unit(arm)
    if round(share) >= SATURATED_PCT:
        return f"{arm.name} is bound by {unit}, at {share:.0f}% of peak."
    if not share:
        return ""
    if not (has_all_units(arm) and arm.has(counters.DRAM_BUSY)):
        return f"{arm.name} reaches {share:.0f}% of peak {unit}."
    usage = f"its busiest unit, {unit}, is at {share:.0f}% of peak"
    blocks, sms = arm.total("ncu_main_blocks"), arm.total(counters.SM_COUNT)
    if (each := arm.total("ncu_time_ns") / arm.total("ncu_launches")) < SHORT_LAUNCH_NS:
        return f"{arm.name} is too short to fill the GPU, at {time(each)} a launch under ncu: {usage}."
    if 0 < blocks < sms:
        return f"{arm.name} is bound by its grid, with {number(blocks)} blocks for {number(sms)} SMs: {usage}."
    stall = main_stall(arm)
    return f"{arm.name} saturates nothing: {usage}{f', and it {stall}' if stall else ''}."
