"""The names of ncu's metrics: which are collected by default or for a roofline, and how each combines over launches."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal

from kernelsweep.backends.nvidia.ncu import cause_counters

DURATION = "gpu__time_duration.sum"
# In the order in which a key holds them.
DEFAULTS = (
    "dram__bytes.sum",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
)

# Columns of the summary wherever ncu gives them.
ALWAYS_SHOWN = (
    *("launch__registers_per_thread", "launch__waves_per_multiprocessor"),
    *("profiler__replayer_passes", cause_counters.THEORETICAL_OCCUPANCY, cause_counters.SM_COUNT),
    *cause_counters.COLUMNS,
)

# ncu's letter for each precision.
PRECISIONS = {"fp16": "h", "fp32": "f", "fp64": "d"}
INSTRUCTIONS = "smsp__sass_thread_inst_executed_op_{}{}_pred_on.sum"
PEAK_FMAS = "sm__sass_thread_inst_executed_op_{}fma_pred_on.sum.peak_sustained"
PEAK_DRAM_BYTES = "dram__bytes.sum.peak_sustained"
DRAM_CLOCK, SM_CLOCK = "dram__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second"
NO_DRAM_COUNTERS = "A GPU that shares the host's memory, as Jetson's does, has no DRAM counters"

# These have instructions that work on two fp32 values, which the counters of the ordinary ones leave out.
HAS_FP32_PAIRS = ("sm_100", "sm_103")
_FP32_PAIRS = INSTRUCTIONS.replace(".", r"\.").format("f", "(add|mul|fma)2")

TENSOR_COUNTER = "sm__ops_path_tensor_src_{}.sum"
TENSOR_OPERATIONS = r"sm__ops_path_tensor_src_(fp|bf|tf)[0-9]+(_(fp|bf|tf)[0-9]+)*(_dst_fp[0-9]+)?\.sum"
NO_TENSOR_COUNTERS = "Counters of tensor operations need ncu 2023.2 or newer, and a GPU with tensor cores"
_VOLTA = ("fp16_dst_fp16", "fp16_dst_fp32")
_AMPERE = (*_VOLTA, "bf16_dst_fp32", "tf32_dst_fp32", "fp64")
_BLACKWELL = (*_AMPERE, "fp4_dst_fp32")
# How each architecture divides the floating-point operations of its tensor cores among counters.
TENSOR_TYPES = {
    **dict.fromkeys(("sm_70", "sm_72"), _VOLTA),
    "sm_75": ("fp16_dst_fp16", "fp16_bf16_tf32_dst_fp32"),
    **dict.fromkeys(("sm_80", "sm_86", "sm_87"), _AMPERE),
    "sm_89": (*_AMPERE, "fp8"),
    "sm_90": ("fp16", "bf16_dst_fp32", "tf32_dst_fp32", "fp64", "fp8"),
    **dict.fromkeys(("sm_100", "sm_110"), (*_BLACKWELL, "fp4_fp6_fp8_dst_fp16", "fp4_fp6_fp8_dst_fp32")),
    **dict.fromkeys(
        ("sm_103", "sm_120", "sm_121"),
        (*_BLACKWELL, "fp4_fp6_dst_fp16", "fp4_fp6_dst_fp32", "fp8_dst_fp16", "fp8_dst_fp32"),
    ),
}

ROOFLINE = (
    "dram__bytes.sum",
    *(INSTRUCTIONS.format(letter, kind) for letter in PRECISIONS.values() for kind in ("add", "mul", "fma")),
    *(PEAK_FMAS.format(letter) for letter in "fd"),
    *(PEAK_DRAM_BYTES, DRAM_CLOCK, SM_CLOCK),
    # Those that only some GPUs have. With the duration, since ncu refuses an expression that matches nothing.
    rf"regex:^({TENSOR_OPERATIONS}(\.peak_sustained)?|{_FP32_PAIRS}|{re.escape(DURATION)})$",
)

_ROLL_UP = re.compile(r"\.(sum|avg|min|max)(?=\.|$)")
_COUNTER = re.compile(
    r".*\.(sum|avg|min|max)(\.peak_sustained_(active|elapsed))?"
    # Counts from the patched code or from sampling have no roll-up.
    r"|((thread_)?inst_executed|memory_l[12]_|sass__|smsp__(sass_inst|branch|pcsamp_(warps|sample_count)))[^.]*"
    r"|derived__.*_excessive|derived__local_spilling_requests"
)
_MACHINE_PREFIXES = ("device__", "numa__", "nvlink__", "c2clink__")


@cache
def combination(metric: str) -> Literal["sum", "largest", "weighted"]:
    """How a metric's values for several launches combine: their sum, the largest, or a mean weighted by duration."""
    if _COUNTER.fullmatch(metric):
        return "sum"
    return "largest" if metric.startswith(("launch__", "profiler__")) else "weighted"


def describes_the_machine(metric: str) -> bool:
    """Whether the metric is an attribute of the machine. ncu repeats some 200 of these for every launch."""
    return metric.startswith(_MACHINE_PREFIXES)


def describes_the_launch(metric: str) -> bool:
    """Whether the metric is an attribute of the launch. ncu gives these unasked."""
    return metric.startswith(("launch__", "profiler__")) or "__maximum_warps" in metric


@cache
def without_roll_up(metric: str) -> str:
    """The metric's name without its .sum, .avg, .min or .max."""
    return _ROLL_UP.sub("", metric, count=1)


def entries_of(written: Iterable[str]) -> list[str]:
    """Splits lists of metrics at their commas, as ncu's command line does."""
    return [entry.strip() for each in written for entry in each.split(",") if entry.strip()]


def may_produce_metric(entries: Iterable[str], name: str) -> bool:
    """Whether asking ncu for these entries may produce the metric `name`.

    ncu adds the roll-ups of a metric that has none, and only it knows what a group or a pattern holds.
    """
    looks_like_a_metric = "__" in name or "inst_" in name
    return any(looks_like_a_metric if ":" in entry else entry in (name, name.partition(".")[0]) for entry in entries)
