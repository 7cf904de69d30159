"""The summary's built-in columns, in order and with their types, and the names that are reserved.

They are listed here because a config may refer to them before anything is measured.
"""

from collections.abc import Container, Sequence
from typing import Literal

from kernelsweep.backends.nvidia.ncu.main_kernel import MAIN_KERNEL_NUMBERS
from kernelsweep.backends.nvidia.ncu.metric_names import PRECISIONS
from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.model.measure_registry import MEASURES, SECONDARY, TIME, Measure
from kernelsweep.model.stage_registry import STATUS_COLUMNS, STATUSES

Kind = Literal["text", "whole", "real", "flag", "moment"]

# The dimensions of a sparse matrix, which are read from the dataset's file.
SHAPE = ("dataset_rows", "dataset_cols", "dataset_nnz")
# These may overlap in time.
BUSY_TIMES = ("trace_kernel_ns", "trace_copy_ns", "trace_memset_ns", "trace_allocation_ns")
# Every value that these columns can hold.
ALLOWED_VALUES: dict[str, Sequence[str]] = {
    **dict.fromkeys(("status", *STATUS_COLUMNS), STATUSES),
    **{measure.columns.verdict: ("faster", "slower", "same", "unclear") for measure in MEASURES},
}

# Reserved names: no axis or variable can be one of PLACEHOLDERS, and no axis one of COLUMNS. Any other built-in name
# gives way to the user's.
PLACEHOLDERS = frozenset({"kernel", "stage", "flags", "sources", "out", "scratch", "dataset", "gpu", "cells"})

# Never add to this set, since a config that was valid must stay valid.
COLUMNS = frozenset(
    {"experiment", "kernel", "suite", "dataset", "gpu", "flags", "case", "status", "reason"}
    | {"build_status", "check_status", "timing_status", "profile_status", "trace_status"}
    | {"time_ns", "timer", "ncu_time_ns", "trace_time_ns", "calls", "gpu_name", "driver", "host"}
    | {"baseline", "baseline_time_ns", "speedup", "speedup_low", "speedup_high", "verdict", "blocks"}
)


def _all(kind: Kind, *names: str) -> dict[str, Kind]:
    return dict.fromkeys(names, kind)


def category_column(category: str) -> str:
    return f"trace_category_{category}_ns"


def _comparison_columns(measure: Measure) -> dict[str, Kind]:
    names = measure.columns
    return _all("real", names.baseline, names.speedup, names.speedup_low, names.speedup_high) | {names.verdict: "text"}


COMPARISON: dict[str, Kind] = {
    "baseline": "text",
    **_comparison_columns(TIME),
    "blocks": "whole",
    **_all("text", "why", "cause"),
    **{
        name: kind for m in SECONDARY for name, kind in (_all("real", m.columns.value) | _comparison_columns(m)).items()
    },
    "gate_verdict": "text",
    "disturbed": "flag",
    "warning": "text",
    **_all("real", *(measure.columns.margin for measure in MEASURES), "alpha"),
    "baseline_cell": "whole",
}
SUMMARY: dict[str, Kind] = {
    **_all("text", "case", *STATUS_COLUMNS),
    **_all("text", "status", "reason", "log", "log_end", "reproduce"),
    "time_ns": "real",
    **_all("text", "timer", "cache"),
    **COMPARISON,
    "problem": "text",
    **_all("whole", "trial", "rank"),
    **_all("real", "ncu_time_ns", "trace_time_ns"),
    **_all("whole", "calls", "checked_calls", "peak_memory_bytes"),
    **_all("real", "ncu_launches", "trace_launches", "trace_sum_ns", "trace_span_ns", *BUSY_TIMES),
    **_all("real", "trace_copy_bytes", "trace_migrated_bytes", "trace_page_faults", "trace_processes", "ncu_processes"),
    **_all("real", "ncu_flops", "ncu_flops_per_byte", "ncu_flops_per_s"),
    **_all("real", *(f"ncu_flops_{kind}" for kind in (*PRECISIONS, "tensor"))),
    **_all("real", *(f"ncu_peak_{kind}_flops_per_s" for kind in ("fp32", "fp64", "tensor"))),
    **_all("real", "ncu_dram_bytes_per_s", "ncu_peak_dram_bytes_per_s"),
    "ncu_missing": "text",
    "ncu_main_kernel": "text",
    **_all("real", *MAIN_KERNEL_NUMBERS),
    **_all("text", "ncu_occupancy_limiter", "ncu_main_stall", "ncu_main_stall_line"),
    **{"ncu_main_stall_pct": "real", "ncu_sampled": "flag", "ncu_sample_coverage_pct": "real"},
    **_all("text", "machine_code", "ncu_advice", "ncu_report"),
    **_all("whole", *RESOURCES),
    **_all("text", "gpu_name", "gpu_uuid", "driver", "host", "cpu", "ncu_version", "cupti_version", "tools", "commit"),
    "kernelsweep_version": "text",
    "measured_at": "moment",
}
# The first columns of the table `best`. The winner's columns of the summary follow, except those of its comparison.
BEST: dict[str, Kind] = {
    **_all("text", "problem", "winner", "status", "reason", "caveat"),
    "time_ns": "real",
    **_all("whole", "tried", "configurations"),
    "runner_up": "text",
    **_all("real", "runner_up_time_ns", "speedup", "speedup_low", "speedup_high"),
    **{"verdict": "text", "blocks": "whole", "tied": "text", "runner_up_cell": "whole", "baseline": "text"},
    **_all("real", "baseline_time_ns", "baseline_speedup", "baseline_speedup_low", "baseline_speedup_high"),
    **{"baseline_verdict": "text", "margin": "real", "alpha": "real", "disturbed": "flag", "warning": "text"},
    **_all("real", *(measure.columns.value for measure in SECONDARY)),
}


def own_column(name: str, taken: Container[str]) -> str:
    """The name of one of kernelsweep's columns, which gets a prefix if the user has taken the plain one."""
    return f"kernelsweep_{name}" if name in taken else name
