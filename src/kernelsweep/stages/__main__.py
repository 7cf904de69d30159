"""The worker that a measuring rule starts: `python -m kernelsweep.stages BATCH`, in the project folder."""

import os
import sys
import time
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from kernelsweep.backends.nvidia.devices import device_problems, devices_for, visible_devices
from kernelsweep.backends.nvidia.gpu_locks import reserve
from kernelsweep.backends.nvidia.toolkit import with_nvcc
from kernelsweep.errors import plain_exit
from kernelsweep.host.cleanup import clean_up_after_job
from kernelsweep.host.forked_process import wait_for_exits
from kernelsweep.host.orphans import adopting
from kernelsweep.runner.hooks import HookFailed, HostHooks
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.stop_on_signal import RecentRecords, add_signal_listener
from kernelsweep.runner.worker_start import start_worker
from kernelsweep.store.durations import note_duration
from kernelsweep.store.jobs import Job
from kernelsweep.store.progress import has_unfinished_jobs_besides, progress_of


def main(batch: str) -> None:
    root = Path.cwd()
    job, ended_jobs = start_worker(root, batch)
    os.environ.update(with_nvcc(os.environ))
    work = import_module(f"kernelsweep.stages.{job.stage}").work
    may_leave_servers = job.stage == "build"
    candidates = devices_for(job.gpu, job.gpu_count) if job.gpu else []
    with (
        reserve(candidates, job.gpu_count, max_temperature=job.quiet.max_temperature) as devices,
        clean_up_after_job(root, may_leave_servers) as temporary,
    ):
        # Starting Python counts towards the job's duration, but waiting for a GPU does not.
        started = time.monotonic() - time.process_time()
        workspace = Workspace(root, job, devices, temporary)
        recent_records = RecentRecords(root, job, workspace.journal, ended_jobs)
        add_signal_listener(recent_records.at_signal)
        if job.gpu and not devices:
            workspace.skip_all(_missing_gpu_reason(job, job.gpu.label))
        else:
            try:
                # In this order, so that a service which a hook starts is not adopted.
                with HostHooks(root).around(job), nullcontext() if may_leave_servers else adopting():
                    work(workspace)
                    # After the last measurement, the tables are written while its processes leave the GPU.
                    if job.hooks or job.is_remote or has_unfinished_jobs_besides(root, job):
                        wait_for_exits()
            except HookFailed as failure:
                workspace.skip_all(str(failure))
        with recent_records.finishing():
            workspace.finish()
        note_duration(root, job, time.monotonic() - started, progress_of(root, batch, job.size).measured)


def _missing_gpu_reason(job: Job, label: str | None) -> str:
    lacks = f"fewer than {job.gpu_count}" if job.gpu_count > 1 else "no"
    present = ", ".join(device.name for device in visible_devices()) or "none"
    remedy = next(map(". ".join, device_problems()), f"Ask for the right one in gpus.{label}.resources")
    return f"the job ran on {os.uname().nodename}, which gave it {lacks} {label} GPU. It had: {present}. {remedy}"


if __name__ == "__main__":
    with plain_exit():
        main(sys.argv[1])
