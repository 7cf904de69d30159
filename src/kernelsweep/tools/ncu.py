"""Nsight Compute's command line, and the faults that are the machine's and not a cell's."""

import re
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.formats.ncu_csv import error_lines
from kernelsweep.store.work import Region

_MACHINE_FAULTS = {
    "ERR_NVGPUCTRPERM": "this user may not read GPU counters. Ask the administrator to load the driver "
    "with NVreg_RestrictProfilingToAdminUsers=0",
    "driver resource was unavailable": "another tool holds the GPU's counters. Pause it: dcgmi profile --pause",
    "InterprocessLockFailed": "ncu cannot take its lock file. Point TMPDIR at a folder of your own",
}


def command_line(
    ncu: str, log: Path, metrics: Sequence[str], cache_control: str, regions: Sequence[Region]
) -> list[str]:
    # ncu's own default locks the clocks, which disturbs the card's other users.
    words = [ncu, "--config-file", "off", "--clock-control", "none", "--cache-control", cache_control]
    words += ["--target-processes", "all", "--metrics", ",".join(metrics)]
    words += ["--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log).replace("%", "%%")]
    if regions[0].nvtx:
        words.append("--nvtx")
    for region in regions:
        if region.nvtx:
            name = re.sub(r"([@,\[\]/*+\\])", r"\\\1", region.nvtx)
            # With the slash it selects push/pop ranges, and without it start/end ranges.
            words += ["--nvtx-include", f"{name}/", "--nvtx-include", name]
        elif region.kernel:
            words += ["--kernel-name", f"regex:{region.kernel}"]
        elif region.profiler:
            words += ["--profile-from-start", "off"]
    return words


def machine_fault(log: str) -> str | None:
    errors = "\n".join(error_lines(log))
    return next((remedy for sign, remedy in _MACHINE_FAULTS.items() if sign in errors), None)
