"""The counters that tell the causes of a speedup apart, which the default profile collects."""

_OF_PEAK = "{}.avg.pct_of_peak_sustained_elapsed"

# How busy each unit of the GPU was.
DRAM_BUSY = _OF_PEAK.format("dram__throughput")
L2_BUSY = _OF_PEAK.format("lts__throughput")
L1_BUSY = _OF_PEAK.format("l1tex__throughput")
SM_BUSY = _OF_PEAK.format("sm__throughput")
ISSUE_BUSY = _OF_PEAK.format("sm__issue_active")
TENSOR_BUSY = _OF_PEAK.format("sm__pipe_tensor_cycles_active")
FP64_BUSY = _OF_PEAK.format("sm__pipe_fp64_cycles_active")
FMA_BUSY = _OF_PEAK.format("sm__pipe_fma_cycles_active")
ALU_BUSY = _OF_PEAK.format("sm__pipe_alu_cycles_active")
XU_BUSY = _OF_PEAK.format("sm__inst_executed_pipe_xu")
# Of the busiest slice, since atomics on one address all go to one.
ATOMICS_BUSY = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"
SMS_ACTIVE = _OF_PEAK.format("sm__cycles_active")
OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"

DRAM_BYTES = "dram__bytes.sum"
L2_READ_BYTES, L2_WRITE_BYTES = "l1tex__m_xbar2l1tex_read_bytes.sum", "l1tex__m_l1tex2xbar_write_bytes.sum"
GLOBAL_REQUESTS = tuple(f"l1tex__t_requests_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st"))
LOCAL_SECTORS = tuple(f"l1tex__t_sectors_pipe_lsu_mem_local_op_{kind}.sum" for kind in ("ld", "st"))
GLOBAL_ATOMICS = tuple(f"lts__t_sectors_op_{kind}.sum" for kind in ("atom", "red"))
SHARED_ATOMICS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum"
L1_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts.sum"
WARP_INSTRUCTIONS, THREAD_INSTRUCTIONS = "smsp__inst_executed.sum", "smsp__thread_inst_executed_pred_on.sum"

# From patched code. The hardware's own count of bank conflicts includes waits that no layout avoids, and its sectors
# for each request count a vector load as uncoalesced.
GLOBAL_SECTORS, IDEAL_SECTORS = "memory_l2_theoretical_sectors_global", "memory_l2_theoretical_sectors_global_ideal"
SHARED_WAVEFRONTS, IDEAL_WAVEFRONTS = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"

# ncu gives these unasked.
THEORETICAL_OCCUPANCY, SM_COUNT = "sm__maximum_warps_per_active_cycle_pct", "launch__sm_count"
ENTRY_ADDRESSES = "launch__function_pcs"

COLUMNS = (
    *(DRAM_BUSY, L2_BUSY, L1_BUSY, SM_BUSY, ISSUE_BUSY, TENSOR_BUSY, FP64_BUSY, FMA_BUSY, ALU_BUSY, XU_BUSY),
    *(ATOMICS_BUSY, SMS_ACTIVE, OCCUPANCY, DRAM_BYTES, L2_READ_BYTES, L2_WRITE_BYTES, *GLOBAL_REQUESTS, *LOCAL_SECTORS),
    *(*GLOBAL_ATOMICS, SHARED_ATOMICS, L1_WAVEFRONTS, WARP_INSTRUCTIONS, THREAD_INSTRUCTIONS),
    *(GLOBAL_SECTORS, IDEAL_SECTORS, SHARED_WAVEFRONTS, IDEAL_WAVEFRONTS),
)
STALL_SAMPLES = "smsp__pcsamp_warps_issue_stalled_"
SAMPLE_COUNT = "smsp__pcsamp_sample_count"
REQUESTED = (*COLUMNS, "group:smsp__pcsamp_warp_stall_reasons", SAMPLE_COUNT)

# A warp in these states is ready to run.
NOT_STALLED = ("selected", "not_selected")


def counts_stalls(metric: str) -> bool:
    """Whether it is a stall reason's samples. A full profile also has the part of each in which no warp issued."""
    return metric.startswith(STALL_SAMPLES) and "not_issued" not in metric
