"""The worker that a measuring rule starts: `python -m kernelsweep.stages BATCH`, in the project folder."""

import io
import os
import sys
from pathlib import Path

from kernelsweep.stages import build, check, profile, timing, trace
from kernelsweep.stages.hooks import HookFailed, HostHooks
from kernelsweep.stages.stopping import stop_with_the_sweep
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store import layout
from kernelsweep.store.work import read_job
from kernelsweep.tools.gpu_locks import reserve
from kernelsweep.tools.nvml import devices_for

STAGES = {"build": build.work, "check": check.work, "timing": timing.work, "profile": profile.work, "trace": trace.work}


def main(batch: str) -> None:
    root = Path.cwd()
    stop_with_the_sweep(root)
    # The log takes whatever a program printed, in any locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    job = read_job(root / layout.job_file(batch))
    for name, value in job.thread_limits.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    with reserve(devices_for(job.gpu) if job.gpu else [], job.gpu_count) as devices:
        workspace = Workspace(root, job, devices)
        try:
            with HostHooks(root).around(job):
                STAGES[job.stage](workspace)
        except HookFailed as failure:
            for key in {run.key for run in job.all_runs}:
                workspace.skip(key, str(failure))
        workspace.finish()


if __name__ == "__main__":
    main(sys.argv[1])
