"""Reads from the first lines of the tracer's files which CUPTI it loaded, and why that did not start."""

import re
from pathlib import Path
from typing import NamedTuple

_HEAD_BYTES = 1024
# Patterns of CUPTI's errors, each with its remedy. The first that matches decides.
_REMEDIES = {
    "CONFIDENTIAL_COMPUTING": "Use a GPU that is not in confidential computing mode",
    "VIRTUALIZED_DEVICE": "Ask the administrator to enable profiling for this vGPU",
    "INSUFFICIENT_PRIVILEGES": "Ask the administrator to load the driver with NVreg_RestrictProfilingToAdminUsers=0",
    "(CMP|MIG|SLI|WSL)_DEVICE": "Use another GPU",
    "": "Set CUDA_HOME to a toolkit of the driver's CUDA release",
}


class TracerStart(NamedTuple):
    """How the tracer started in the processes of one run."""

    # CUPTI's API version. It is not the toolkit's where the program has brought its own library, as PyTorch does.
    version: str | None
    # The cause and remedy, if CUPTI did not start and no client of the program's explains that.
    fault: str | None


def read_tracer_start(folder: Path) -> TracerStart:
    versions, fault = set(), None
    for path in sorted(folder.glob("trace-*")):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode(errors="replace")
        versions |= {*re.findall(r"^version\t(\d+)\n", head, re.MULTILINE)}
        if not head.startswith("client\n") and (error := re.search(r"^unavailable\t(.+)", head, re.MULTILINE)):
            remedy = next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, error[1]))
            fault = f"CUPTI did not start ({error[1]}). {remedy}. Until then, the timers `output` and `wall` work"
    return TracerStart(", ".join(sorted(versions)) or None, fault)
