"""What every worker does first: it reads its job, and ties its life to the sweep's."""

import io
import os
import sys
from pathlib import Path

from kernelsweep.errors import KernelsweepError
from kernelsweep.runner.stop_on_signal import EndedJobs, stop_with_the_sweep
from kernelsweep.store import layout
from kernelsweep.store.jobs import Job, read_job


def start_worker(root: Path, batch: str) -> tuple[Job, EndedJobs]:
    # The log takes whatever a program printed, in any locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if not (root / layout.job_file(batch)).exists():
        raise KernelsweepError(f"The sweep that planned {batch} has ended, so this job is no longer wanted.")
    ended_jobs = stop_with_the_sweep(root, batch)
    job = read_job(root / layout.job_file(batch))
    for name, value in job.thread_limits.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    return job, ended_jobs
