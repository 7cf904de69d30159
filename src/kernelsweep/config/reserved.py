"""The names that an axis or variable cannot take. Any other name of ours gives way to the user's."""

PLACEHOLDERS = frozenset({"kernel", "stage", "flags", "sources", "out", "scratch", "dataset", "gpu", "cells"})

COLUMNS = frozenset(
    {"experiment", "kernel", "suite", "dataset", "gpu", "flags", "case", "status", "reason"}
    | {"build_status", "check_status", "timing_status", "profile_status", "trace_status"}
    | {"time_ns", "timer", "ncu_time_ns", "trace_time_ns", "calls", "gpu_name", "driver", "host"}
    | {"baseline", "baseline_time_ns", "speedup", "speedup_low", "speedup_high", "verdict", "blocks"}
)
