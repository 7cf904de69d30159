"""Runs one process to its end or its time limit, and leaves none of its children behind."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from kernelsweep.formats.text import plain_text

OUTPUT_LIMIT_BYTES = 64 << 20


@dataclass
class Finished:
    stdout: str = ""
    stderr: str = ""
    wall_ns: int = 0
    timed_out: bool = False
    # Why the process counts as crashed, or None if it exited with 0.
    crash: str | None = None


def run_process(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    shows_progress: Callable[[bytes], bool] | None = None,
) -> Finished:
    """The time limit starts again whenever `shows_progress` accepts a piece of the output."""
    started_ns = time.perf_counter_ns()
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return Finished(crash=f"could not start: {error.filename or command[0]}: {error.strerror}")
    finished = Finished()
    exited, announce_exit = os.pipe()

    # A thread notes the moment of exit, because a child left in the background can hold the pipes open.
    def wait_for_exit() -> None:
        process.wait()
        finished.wall_ns = time.perf_counter_ns() - started_ns
        os.close(announce_exit)

    waiter = threading.Thread(target=wait_for_exit, daemon=True)
    waiter.start()
    assert process.stdout
    assert process.stderr
    output = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    with process.stdout, process.stderr:
        try:
            finished.timed_out = _collect(output, exited, timeout, shows_progress)
        finally:
            _kill_family(process)
            waiter.join()
            os.close(exited)
        for descriptor, collected in output.items():
            _drain(descriptor, collected)
    finished.stdout, finished.stderr = map(plain_text, output.values())
    if sum(map(len, output.values())) > OUTPUT_LIMIT_BYTES:
        finished.crash = f"printed more than {OUTPUT_LIMIT_BYTES >> 20} MiB"
    elif process.returncode:
        finished.crash = describe_exit(process.returncode)
    return finished


def output_of(command: Sequence[str], cwd: str | None = None) -> str | None:
    """What a short query of a tool prints, or None if it fails."""
    finished = run_process(command, timeout=60, cwd=cwd, env={**os.environ, "LC_ALL": "C"})
    return None if finished.crash else finished.stdout or finished.stderr


def _collect(
    output: dict[int, bytearray], exited: int, timeout: float, shows_progress: Callable[[bytes], bool] | None
) -> bool:
    """Reads until the process exits or floods its output. Returns whether time ran out first."""
    deadline = time.monotonic() + timeout
    with selectors.DefaultSelector() as selector:
        for descriptor in (*output, exited):
            selector.register(descriptor, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            for ready, _ in selector.select(min(left, 3600)):
                if ready.fd == exited or sum(map(len, output.values())) > OUTPUT_LIMIT_BYTES:
                    return False
                if not (piece := os.read(ready.fd, 1 << 16)):
                    selector.unregister(ready.fd)
                output[ready.fd] += piece
                if shows_progress and shows_progress(piece):
                    deadline = time.monotonic() + timeout
    return True


def _drain(descriptor: int, collected: bytearray) -> None:
    os.set_blocking(descriptor, False)
    with suppress(BlockingIOError):
        while len(collected) <= OUTPUT_LIMIT_BYTES and (piece := os.read(descriptor, 1 << 16)):
            collected += piece


def _kill_family(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        # ncu and MPI launchers start their programs in another process group.
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    if code > 0:
        return f"exited with code {code}"
    return f"killed by signal {-code} ({signal.strsignal(-code)})"
