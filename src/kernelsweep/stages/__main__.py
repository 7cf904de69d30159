"""The worker that a measuring rule starts: `python -m kernelsweep.stages BATCH`, in the project folder."""

import io
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from kernelsweep.stages import build, check, profile, timing, trace
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store import layout
from kernelsweep.store.work import read_job
from kernelsweep.tools.nvml import reserve

STAGES = {"build": build.work, "check": check.work, "timing": timing.work, "profile": profile.work, "trace": trace.work}


def main(batch: str) -> None:
    # Unwinding kills the program being measured. The default action would leave it on the GPU.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    # The log takes whatever a program printed, in any locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    workspace = Workspace(Path.cwd(), read_job(layout.job_file(batch)))
    for name, value in workspace.job.thread_limits.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    with ExitStack() as held:
        if workspace.device:
            held.enter_context(reserve(workspace.device))
        STAGES[workspace.job.stage](workspace)
    workspace.finish()


if __name__ == "__main__":
    main(sys.argv[1])
