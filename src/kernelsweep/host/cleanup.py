"""Removes a job's processes and scratch folder at its end, even if the job is killed or a program detaches a child.

A job's processes are marked by a variable in their environment. A watchdog shell in a session of its own waits for the
job's end, and cleans up if the job could not. If that shell is killed too, the next sweep does it.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

JOB_ENV = "KERNELSWEEP_JOB"
# In the background, so that it is not counted among the job's children. Its command names neither Python nor us,
# since `pkill` must miss it.
_WATCHDOG_SCRIPT = 'exec 3<&0; (read -r _ <&3 || exec "$WATCHER" -P -m "$WATCHER_MODULE" "$WATCHED") &'
_KILL_TIMEOUT_SECONDS = 10

# The file in which the job records the pid of the running program, which may have cleared its environment.
_pid_file: int | None = None


@contextmanager
def clean_up_after_job(root: Path, may_leave_servers: bool) -> Iterator[Path]:
    """Yields the job's temporary folder, and cleans up when the job ends.

    `may_leave_servers` is for builds, where a compiler cache may rightly leave its server running.
    """
    global _pid_file
    folder = Path(tempfile.gettempdir(), _prefix(root) + secrets.token_hex(4))
    watched, alive = os.pipe()
    env = os.environ | {"WATCHER": sys.executable, "WATCHER_MODULE": __name__, "WATCHED": str(folder)}
    streams = {"stdin": watched, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["/bin/sh", "-c", _WATCHDOG_SCRIPT], env=env, start_new_session=True, check=True, **streams)  # type: ignore[call-overload]
    folder.mkdir(mode=0o700)
    os.environ[JOB_ENV], _pid_file = folder.name, os.open(folder / "running", os.O_WRONLY | os.O_CREAT)
    try:
        yield folder
    finally:
        if not may_leave_servers:
            kill_leftover_processes()
        shutil.rmtree(folder, ignore_errors=True)
        os.write(alive, b"\n")


def record_running_pid(pid: int) -> None:
    """Tells the watchdog which program is running. 0 means none."""
    if _pid_file is not None:
        os.pwrite(_pid_file, b"%20d" % pid, 0)


def kill_leftover_processes() -> None:
    if _pid_file is not None:
        _kill_marked(os.environ[JOB_ENV])


def kill_descendants(pid: int) -> None:
    """Kills all descendants of a process. ncu and MPI launchers start their programs in another process group."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def clear_after_killed_jobs(root: Path) -> None:
    if folders := [*Path(tempfile.gettempdir()).glob(f"{_prefix(root)}*")]:
        _kill_marked(_prefix(root))
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(root: Path) -> str:
    place = root.stat()
    return f"kernelsweep-{zlib.crc32(os.fsencode(root)):08x}{place.st_dev:x}{place.st_ino:x}-"


def _kill_marked(start: str) -> None:
    """Kills every process whose mark begins with `start`. Repeats until none is left, since one may fork meanwhile."""
    entry, deadline = f"\0{JOB_ENV}={start}".encode(), time.monotonic() + _KILL_TIMEOUT_SECONDS
    while (marked := [pid for pid in psutil.pids() if entry in _environment(pid)]) and time.monotonic() < deadline:
        for pid in marked:
            kill_descendants(pid)
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _environment(pid: int) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        return b"\0" + file.read()
    return b""


def _clean_up(folder: Path) -> None:
    with suppress(OSError, ValueError):
        if pid := int((folder / "running").read_bytes()):
            kill_descendants(pid)
            kill_group(pid)
    _kill_marked(folder.name)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clean_up(Path(sys.argv[1]))
