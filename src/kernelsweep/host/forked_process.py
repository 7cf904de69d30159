"""Starts a Python process through a fork server, and follows it as `run_process` follows a child.

`harness/fork_server.py` is the other side, and describes the messages.
"""

import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from kernelsweep.harness.fork_server import DONE, EXITED, REFUSED, STARTED, WAITING
from kernelsweep.host.process import Finished, collect_output, drain, read_ending

_KILL_TIMEOUT_SECONDS = 15

_running: list["ForkedProcess"] = []
# The connections of those that are done, but may still hold a CUDA context.
_exiting: list[socket.socket] = []


class ForkedProcess:
    """One process that a fork server has started. Leaving its `with` block kills all that is left of it."""

    def __init__(
        self,
        server: Path,
        arguments: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        folder: Path,
        takes_turns: bool,
        needs_all_output: bool = True,
    ) -> None:
        """`arguments` follow the interpreter and its options. `folder` is the process's own temporary one."""
        request = {"arguments": arguments, "cwd": cwd, "env": env, "takes_turns": takes_turns}
        (path := folder / "request.json").write_text(json.dumps(request))
        self._finished, self._pid, self._code = Finished(), 0, 0
        self._needs_all_output = needs_all_output
        self._connection = connect(server)
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        self._output = {reader: bytearray() for reader in readers}
        self._started_ns = time.perf_counter_ns()
        try:
            socket.send_fds(self._connection, [os.fsencode(path)], writers)
        finally:
            for writer in writers:
                os.close(writer)
        _running.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        for descriptor in self._output:
            os.close(descriptor)
        if self._connection not in _exiting:
            self._connection.close()

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def has_ended(self) -> bool:
        return self not in _running

    def wait(
        self,
        timeout: float,
        shows_progress: Callable[[bytes], bool] | None = None,
        on_output: Callable[[Finished], None] | None = None,
    ) -> None:
        """Waits until the process ends, or until it waits for its turn. Then it is stopped, with all its threads."""
        while not self.has_ended:
            self._finished.timed_out = collect_output(
                self._output, self.fileno(), timeout, shows_progress, on_output, self._needs_all_output
            )
            self._finished.wall_ns = time.perf_counter_ns() - self._started_ns
            if (word := self._receive(socket.MSG_DONTWAIT)) == WAITING:
                self._finished.timed_out = False
                return self._signal(signal.SIGSTOP)
            if word is None:
                self._kill()
        return None

    def resume(self) -> None:
        if not self.has_ended:
            self._signal(signal.SIGCONT)
            with suppress(OSError):
                self._connection.send(b"\n")

    def finished(self) -> Finished:
        """Its output and way of ending, once it has ended."""
        for descriptor, collected in self._output.items():
            drain(descriptor, collected)
        return read_ending(self._finished, self._output, self._code)

    def _receive(self, flags: int = 0) -> bytes | None:
        """Handles the next message and returns its first word, or None if there is none."""
        try:
            word, _, rest = self._connection.recv(4096, flags).partition(b" ")
        except (BlockingIOError, TimeoutError):
            return None
        except ConnectionError:
            word = rest = b""
        if word == STARTED:
            self._pid = int(rest)
        elif word != WAITING:
            self._code = int(rest) if word == EXITED else 0 if word in (DONE, REFUSED) else -signal.SIGKILL
            self._finished.crash = rest.decode(errors="replace") if word == REFUSED else None
            if word == DONE:
                _exiting.append(self._connection)
            _running.remove(self)
        return word

    def _kill(self) -> None:
        if self.has_ended:
            return
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        self._connection.settimeout(_KILL_TIMEOUT_SECONDS)
        while not self.has_ended:
            if self._receive() is None:
                self._code = -signal.SIGKILL
                _running.remove(self)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._pid, number)


def in_order_of_ending(processes: Iterable[ForkedProcess], timeout: float) -> Iterator[ForkedProcess]:
    """Waits for each process to end, and yields it."""
    left = [*processes]
    while left:
        ready = [each for each in left if each.has_ended] or select.select(left, [], [], 1)[0]
        left.remove(process := (ready or left)[0])
        process.wait(timeout)
        yield process


def wait_for_exits() -> None:
    """Waits until the processes that were done have left the GPU."""
    while _exiting:
        with suppress(OSError), _exiting.pop() as connection:
            connection.settimeout(_KILL_TIMEOUT_SECONDS)
            connection.recv(4096)


def count_forked(at_least: int) -> int:
    """How many forked processes of ours are running. Their descendants are counted only if that is under `at_least`."""
    count = len(running := [*_running]) + len(_exiting)
    for process in running if count < at_least else ():
        with suppress(psutil.Error):
            count += len(psutil.Process(process._pid).children(recursive=True)) if process._pid else 0
    return count


def listen(path: Path) -> socket.socket:
    """A new server's socket. Clients can connect at once, and are served when the server has done its imports."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with _short_name(path) as name:
        listener.bind(name)
    listener.listen()
    return listener


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with _short_name(path) as name:
            connection.connect(name)
    except OSError:
        connection.close()
        raise
    return connection


def is_serving(path: Path, timeout: float) -> bool:
    """Waits until the server has done its imports, and returns whether it is there."""
    with suppress(OSError), connect(path) as connection:
        connection.settimeout(timeout)
        connection.shutdown(socket.SHUT_WR)
        return not connection.recv(1)
    return False


@contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """Another name for the path, since a socket's may have only 107 bytes."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
