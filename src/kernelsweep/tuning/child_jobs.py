"""Runs ordinary build and measuring jobs as child processes, side by side as Snakemake would."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.errors import KernelsweepError
from kernelsweep.host.process import describe_exit
from kernelsweep.readers.text import output_text
from kernelsweep.store import layout
from kernelsweep.store.jobs import Job, write_job

_POLL_SECONDS = 0.01
_LAST_LINES = 8


def run_jobs(root: Path, jobs: Sequence[Job], cores: int) -> None:
    """Runs each job once those that it waits for have ended. Raises if a worker fails."""
    waiting, running, ended = [*jobs], dict[subprocess.Popen[bytes], Job](), set[str]()
    try:
        while waiting or running:
            for job in [job for job in waiting if ended.issuperset(job.after)]:
                if sum(_cores_of(each, cores) for each in (job, *running.values())) <= cores:
                    running[_start(root, job)] = job
                    waiting.remove(job)
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                _require_success(root, job := running.pop(process), process.returncode)
                ended.add(job.batch)
    except BaseException as stop:
        # After SIGTERM, a worker discards what it has just measured.
        is_terminated = isinstance(stop, SystemExit) and stop.code == 128 + signal.SIGTERM
        for process in running:
            process.send_signal(signal.SIGTERM if is_terminated else signal.SIGINT)
        for process in running:
            process.wait()
        raise


def _cores_of(job: Job, cores: int) -> int:
    return cores if job.must_run_alone else 1


def _start(root: Path, job: Job) -> "subprocess.Popen[bytes]":
    write_job(job, root / layout.job_file(job.batch))
    (log := root / layout.log_file(job.batch)).parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "kernelsweep.stages", job.batch]
    with log.open("wb") as output:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def _require_success(root: Path, job: Job, code: int) -> None:
    if code:
        end = output_text((root / (log := layout.log_file(job.batch))).read_bytes()).splitlines()[-_LAST_LINES:]
        raise KernelsweepError("\n".join([f"a {job.stage} job {describe_exit(code)}. {log} ends:", *end]))
