"""Readable labels for the summary's columns, ncu's metrics and its stall reasons."""

import re
from functools import cache

from kernelsweep.backends.nvidia.ncu import cause_counters as counters
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.model.stage_registry import STAGES

_COLUMNS = {
    **{"time_ns": "Time", "baseline_time_ns": "Baseline's time", "speedup": "Speedup", "verdict": "Verdict"},
    **{"speedup_low": "Speedup, lower end", "speedup_high": "Speedup, upper end", "gpu": "GPU"},
    **{measure.columns.value: measure.name.capitalize() for measure in SECONDARY},
    **{measure.columns.baseline: f"Baseline's {measure.name}" for measure in SECONDARY},
    **{measure.columns.speedup: f"Speedup by {measure.name}" for measure in SECONDARY},
    **{measure.columns.verdict: f"Verdict by {measure.name}" for measure in SECONDARY},
    **{"status": "Status", "reason": "Reason", "why": "Why", "cause": "Cause", "rank": "Rank"},
    **{stage.status_column: f"Status of the {stage.name}" for stage in STAGES.values()},
    **{name: name.capitalize() for name in ("timer", "cache", "baseline", "margin", "alpha", "blocks", "disturbed")},
    **{name: name.capitalize() for name in ("warning", "commit", "driver", "host", "tools")},
    **{"gpu_name": "GPU model", "gpu_uuid": "GPU UUID", "cpu": "CPU", "measured_at": "Measured at"},
    **{"ncu_version": "ncu version", "cupti_version": "CUPTI version", "version": "kernelsweep version"},
    **{"peak_memory_bytes": "Peak memory", "calls": "Calls", "checked_calls": "Checked calls"},
    **{
        "registers": "Registers per thread",
        "shared_memory_bytes": "Static shared memory",
        "stack_bytes": "Stack frame",
    },
    **{"spill_store_bytes": "Spill stores", "spill_load_bytes": "Spill loads", "machine_code": "Machine code digest"},
    **{
        "trace_time_ns": "GPU busy time",
        "trace_sum_ns": "Sum of GPU durations",
        "trace_span_ns": "First start to last end",
    },
    **{"trace_kernel_ns": "Time in kernels", "trace_copy_ns": "Time in copies", "trace_memset_ns": "Time in memsets"},
    **{"trace_allocation_ns": "Time allocating", "trace_launches": "Launches", "trace_copy_bytes": "Data copied"},
    **{"trace_migrated_bytes": "Data migrated", "trace_page_faults": "Page faults", "trace_processes": "Processes"},
    **{"ncu_time_ns": "Time under ncu", "ncu_launches": "Launches under ncu", "ncu_processes": "Processes under ncu"},
    **{"ncu_flops": "Floating-point operations", "ncu_flops_tensor": "Tensor core operations"},
    **{f"ncu_flops_fp{bits}": f"FP{bits} operations" for bits in (16, 32, 64)},
    **{f"ncu_peak_fp{bits}_flops_per_s": f"Peak FP{bits} performance" for bits in (32, 64)},
    **{"ncu_flops_per_byte": "Arithmetic intensity", "ncu_flops_per_s": "Performance"},
    **{"ncu_dram_bytes_per_s": "DRAM bandwidth", "ncu_peak_dram_bytes_per_s": "Peak DRAM bandwidth"},
    **{"ncu_peak_tensor_flops_per_s": "Peak tensor core performance", "ncu_advice": "ncu's advice"},
    **{"ncu_main_kernel": "Main kernel", "ncu_main_kernel_pct": "Main kernel's share of the time"},
    **{"ncu_main_blocks": "Main kernel's blocks", "ncu_main_threads": "Main kernel's block size"},
    **{"ncu_main_registers": "Main kernel's registers", "ncu_main_shared_bytes": "Main kernel's shared memory"},
    **{"ncu_main_waves": "Main kernel's waves", "ncu_occupancy_limiter": "Occupancy limiter"},
    **{"ncu_main_stall": "Main stall", "ncu_main_stall_pct": "Main stall's share of samples"},
    **{"ncu_main_stall_line": "Main stall's source line", "ncu_sampled": "Profile is sampled"},
    **{"ncu_sample_coverage_pct": "Time that the sample covers", "ncu_missing": "Why metrics are missing"},
}
_COUNTERS = {
    **{DURATION: "Kernel duration under ncu", counters.DRAM_BYTES: "DRAM traffic"},
    **{counters.L2_READ_BYTES: "Data read from L2", counters.L2_WRITE_BYTES: "Data written to L2"},
    **{counters.ATOMICS_BUSY: "Busiest L2 slice's atomic unit", counters.SMS_ACTIVE: "SMs active"},
    **dict(zip(counters.GLOBAL_REQUESTS, ("Global load requests", "Global store requests"), strict=True)),
    **dict(zip(counters.LOCAL_SECTORS, ("Local memory loads", "Local memory stores"), strict=True)),
    **dict(zip(counters.GLOBAL_ATOMICS, ("Global atomics with a result", "Global atomic reductions"), strict=True)),
    **{counters.SHARED_ATOMICS: "Shared memory atomics", counters.L1_WAVEFRONTS: "L1 and shared memory wavefronts"},
    **{counters.WARP_INSTRUCTIONS: "Warp instructions", counters.THREAD_INSTRUCTIONS: "Thread instructions"},
    **{
        counters.GLOBAL_SECTORS: "Global memory accessed",
        counters.IDEAL_SECTORS: "Global memory accessed, if coalesced",
    },
    **{
        counters.SHARED_WAVEFRONTS: "Shared wavefronts",
        counters.IDEAL_WAVEFRONTS: "Shared wavefronts, without conflicts",
    },
    **{counters.OCCUPANCY: "Achieved occupancy", counters.THEORETICAL_OCCUPANCY: "Theoretical occupancy"},
    **{counters.ISSUE_BUSY: "Issue slots busy", counters.TENSOR_BUSY: "Tensor cores busy"},
    **{
        counters.FP64_BUSY: "FP64 pipe busy",
        counters.FMA_BUSY: "FP32 pipe busy",
        counters.ALU_BUSY: "Integer pipe busy",
    },
    **{counters.XU_BUSY: "Special function pipe busy", counters.SM_COUNT: "SMs"},
    **{counters.DRAM_BUSY: "DRAM throughput", counters.L2_BUSY: "L2 throughput", counters.SM_BUSY: "SM throughput"},
    **{counters.L1_BUSY: "L1 throughput", "profiler__replayer_passes": "Replay passes"},
    **{"launch__waves_per_multiprocessor": "Waves per SM", "launch__registers_per_thread": "Registers under ncu"},
    **{"dram__bytes_read.sum": "Data read from DRAM", "dram__bytes_write.sum": "Data written to DRAM"},
    **{"dram__bytes.sum.per_second": "DRAM traffic per second", "lts__t_bytes.sum": "L2 traffic"},
    **{"dram__cycles_elapsed.avg.per_second": "DRAM clock", "gpc__cycles_elapsed.avg.per_second": "SM clock"},
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed": "Memory throughput",
    "smsp__issue_inst0.avg.pct_of_peak_sustained_active": "Cycles without an eligible warp",
    "smsp__sass_average_branch_targets_threads_uniform.pct": "Branch efficiency",
    "smsp__thread_inst_executed_per_inst_executed.ratio": "Active threads per warp",
}
# Any other name is spelled out: ncu's are a unit, a counter, a roll-up and a sub-metric.
_WORDS = {
    **{"l1tex": "L1", "lts": "L2", "dram": "DRAM", "sm": "SM", "smsp": "scheduler", "gpu": "GPU", "gpc": "GPC"},
    **{"inst": "instructions", "mem": "memory", "ld": "load", "st": "store", "atom": "atomic", "red": "reduction"},
    **{"l1": "L1", "l2": "L2", "lsu": "LSU", "fp16": "FP16", "fp32": "FP32", "fp64": "FP64", "pred": "predicated"},
    **dict.fromkeys(("t", "op", "pipe", "sass", "derived", "launch", "pcsamp", "pct"), ""),
}
_SUFFIXES = {
    **{"per_second": " per second", "per_cycle_active": " per active cycle", "per_cycle_elapsed": " per cycle"},
    **{"pct_of_peak_sustained_elapsed": ", of peak", "pct_of_peak_sustained_active": ", of peak while active"},
    **{"peak_sustained": ", peak", "min": ", minimum", "max": ", maximum"},
}
_STALLS = {
    **{"long_scoreboard": "global or local memory", "short_scoreboard": "shared memory or special functions"},
    **{
        "lg_throttle": "a full queue of global or local accesses",
        "mio_throttle": "a full queue of shared memory or special instructions",
    },
    **{"tex_throttle": "a full queue of texture accesses", "math_pipe_throttle": "a busy math pipe"},
    **{"no_instructions": "instruction fetch", "imc_miss": "the constant cache", "barrier": "a barrier"},
    **{"branch_resolving": "branches", "drain": "its stores to finish", "membar": "a memory fence"},
    **{"wait": "dependent instructions", "sleeping": "a sleep to end", "dispatch_stall": "the dispatcher"},
    **dict.fromkeys(("gmma", "warpgroup_arrive"), "the tensor cores"),
}


@cache
def label_of(column: str) -> str:
    """A readable label for a column or ncu metric, without its unit. The name itself, if it has none."""
    if label := _COLUMNS.get(own := column.removeprefix("kernelsweep_")) or _COUNTERS.get(own):
        return label
    if category := re.fullmatch(r"trace_category_(.+)_ns", own):
        return f"Time in {category[1]}"
    if not re.fullmatch(r"[a-z0-9]+__\w+(\.\w+)*", own):
        return column
    name, *suffixes = own.split(".")
    name = name.replace("pipe_lsu_mem_", "")
    words = " ".join(filter(None, (_WORDS.get(word, word) for word in name.split("_"))))
    average = ", average" if suffixes == ["avg"] else ""
    return words[:1].upper() + words[1:] + average + "".join(_SUFFIXES.get(suffix, "") for suffix in suffixes)


def waits_for(stall: str) -> str:
    """What a warp waits for under one of ncu's stall reasons."""
    return _STALLS.get(stall, f"the stall reason {stall}")
