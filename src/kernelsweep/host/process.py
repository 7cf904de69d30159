"""Runs one process to its end or its time limit, and leaves none of its children behind."""

import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from kernelsweep.host import cleanup, orphans
from kernelsweep.readers.text import output_text, redrawn_text

OUTPUT_LIMIT_BYTES = 64 << 20
# Where only the ends of a stream are kept: the length at which its middle is dropped, and what stays at each end.
_LONG_STREAM_BYTES, _END_BYTES = 16 << 20, 1 << 20
_TOO_MUCH_OUTPUT = (
    f"printed more than {OUTPUT_LIMIT_BYTES >> 20} MiB, which is too much to search. "
    "Have it print less, or drop what is not needed with a filter in a script"
)
_CALLBACK_SECONDS = 0.1
_REAPING_SECONDS = 0.1

# The processes that are running, outermost first. A callback may ask a tool for its version while the program runs.
_running: list[int] = []


@dataclass
class Finished:
    """A process's output, wall-clock time and way of ending."""

    stdout: str = ""
    stderr: str = ""
    wall_ns: int = 0
    timed_out: bool = False
    # Why the process counts as crashed, or None if it exited with 0.
    crash: str | None = None
    # None if it did not exit by itself.
    exit_code: int | None = None
    # Streams in which lines were drawn again, with every state of those lines.
    redrawn: str = ""


def run_process(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    shows_progress: Callable[[bytes], bool] | None = None,
    on_output: Callable[[Finished], None] | None = None,
    needs_all_output: bool = True,
) -> Finished:
    """Runs a command to its end or its time limit, and returns its output.

    The time limit starts again whenever `shows_progress` returns True for a chunk of the output. `on_output` is called
    with the output so far, soon after it has grown. Output over the limit ends the process, unless only its start and
    end are needed.
    """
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
    exited = _readable_at_exit(process)
    assert process.stdout
    assert process.stderr
    output = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    with process.stdout, process.stderr:
        _running.append(process.pid)
        try:
            cleanup.record_running_pid(_running[0])
            finished.timed_out = collect_output(output, exited, timeout, shows_progress, on_output, needs_all_output)
            finished.wall_ns = time.perf_counter_ns() - started_ns
        finally:
            _kill_process_tree(process)
            process.wait()
            os.close(exited)
            _running.remove(process.pid)
            if not _running:
                cleanup.record_running_pid(0)
                orphans.kill_all()
        # Where orphans are not adopted, as in a build, a pipe that is still open reveals one.
        if not all([drain(descriptor, collected) for descriptor, collected in output.items()]):  # noqa: C419
            cleanup.kill_leftover_processes()
    return read_ending(finished, output, process.returncode)


def read_ending(finished: Finished, output: dict[int, bytearray], code: int) -> Finished:
    """Fills in a process's output, and why it counts as crashed."""
    finished.stdout, finished.stderr = map(output_text, output.values())
    if sum(map(len, output.values())) > OUTPUT_LIMIT_BYTES:
        finished.crash = _TOO_MUCH_OUTPUT
        return finished
    finished.redrawn = "\n".join(filter(None, map(redrawn_text, output.values())))
    finished.exit_code = code if code >= 0 and not finished.crash else None
    if code:
        finished.crash = describe_exit(code)
    return finished


def output_of(command: Sequence[str], cwd: str | None = None) -> str | None:
    """What a short query of a tool prints, or None if it fails."""
    finished = run_process(command, timeout=60, cwd=cwd, env={**os.environ, "LC_ALL": "C"})
    return None if finished.crash else finished.stdout or finished.stderr


def _readable_at_exit(process: "subprocess.Popen[bytes]") -> int:
    """A descriptor that becomes readable when the process exits.

    The pipes do not show that, because a child left in the background can hold them open.
    """
    with suppress(AttributeError, OSError):
        return os.pidfd_open(process.pid)
    # Before Linux 5.3.
    exited, announce_exit = os.pipe()

    def wait_for_exit() -> None:
        process.wait()
        os.close(announce_exit)

    threading.Thread(target=wait_for_exit, daemon=True).start()
    return exited


def collect_output(
    output: dict[int, bytearray],
    exited: int,
    timeout: float,
    shows_progress: Callable[[bytes], bool] | None,
    on_output: Callable[[Finished], None] | None,
    needs_all_output: bool,
) -> bool:
    """Reads until `exited` is readable or the output exceeds its limit. Returns whether time ran out first."""
    deadline, next_callback, has_new_output = time.monotonic() + timeout, time.monotonic() + _CALLBACK_SECONDS, False
    poller = select.poll()
    for descriptor in (*output, exited):
        poller.register(descriptor, select.POLLIN)
    while (now := time.monotonic()) < deadline:
        if on_output and has_new_output and now >= next_callback:
            on_output(Finished(*map(output_text, output.values())))  # type: ignore[arg-type]
            spent = time.monotonic() - now
            # Each callback reads all the output again, and must not hold the program up or use up its time limit.
            next_callback, has_new_output, deadline = now + max(_CALLBACK_SECONDS, 10 * spent), False, deadline + spent
        wake = min(deadline, next_callback) if on_output and has_new_output else deadline
        if len(_running) == 1:
            orphans.reap_ended(_running[0])
        for ready, _ in poller.poll(1000 * min(max(0, wake - now), _REAPING_SECONDS)):
            if ready == exited or sum(map(len, output.values())) > OUTPUT_LIMIT_BYTES:
                return False
            if not (chunk := os.read(ready, 1 << 16)):
                poller.unregister(ready)
            output[ready] += chunk
            if not needs_all_output and len(output[ready]) > _LONG_STREAM_BYTES:
                output[ready][_END_BYTES:-_END_BYTES] = b"\n[output left out]\n"
            has_new_output = True
            if shows_progress and shows_progress(chunk):
                deadline = time.monotonic() + timeout
    return True


def drain(descriptor: int, collected: bytearray) -> bool:
    """Reads what is left in a pipe without blocking. Returns whether its end was reached."""
    os.set_blocking(descriptor, False)
    with suppress(BlockingIOError):
        while len(collected) <= OUTPUT_LIMIT_BYTES:
            if not (chunk := os.read(descriptor, 1 << 16)):
                return True
            collected += chunk
    return False


def _kill_process_tree(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        cleanup.kill_descendants(process.pid)
        cleanup.kill_group(process.pid)
        cleanup.kill_leftover_processes()
    cleanup.kill_group(process.pid)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"killed by signal {-code} ({signal.strsignal(-code)})"


@cache
def printed_version(path: str) -> str | None:
    """The lines with a version number that a tool prints for `--version`."""
    lines = (output_of([path, "--version"]) or "").splitlines()
    with_version = [line.strip() for line in lines if re.search(r"\d\.\d", line)]
    return "; ".join(with_version or lines[:1]) or None
