"""How a sweep's jobs stop: at a signal, or when the sweep's own process is interrupted or dies.

Snakemake would wait for running jobs, or leave them behind. So the sweep holds a lock, the lifeline, and the jobs on
its host end when it lets go. A cluster's jobs are cancelled by Snakemake, or else end once the next sweep starts.
"""

import fcntl
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from kernelsweep.store import layout
from kernelsweep.store.locks import is_held

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 5


class Lifeline:
    """The sweep's end of it."""

    def __init__(self, root: Path) -> None:
        _lifeline(root).parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(_lifeline(root), os.O_RDWR | os.O_CREAT)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def let_go(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def let_go_at_a_signal(self) -> None:
        def handle(number: int, _frame: FrameType | None) -> None:
            self.let_go()
            sys.exit(128 + number)

        _handle_signals(handle)


def stop_with_the_sweep(root: Path, batch: str) -> None:
    """For a job. Unwinding kills the program being measured, which the default actions would leave on the GPU."""
    _handle_signals(_exit)

    def wait() -> None:
        with suppress(FileNotFoundError), _lifeline(root).open("rb") as lifeline:
            fcntl.flock(lifeline, fcntl.LOCK_SH)
            return stop()
        # Several times in a row, since a network file system may fail to answer once.
        misses = 0
        while misses < 3:
            time.sleep(_POLL_SECONDS)
            misses = 0 if os.path.exists(root / layout.job_file(batch)) else misses + 1
        return stop()

    def stop() -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def is_sweep_alive(root: Path) -> bool:
    """False too where it runs on another host."""
    return is_held(_lifeline(root))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect afterwards. Blocking or ignoring it would pass on to child processes."""
    earlier, received = {number: signal.getsignal(number) for number in _SIGNALS}, list[int]()
    _handle_signals(lambda number, _: received.append(number))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def _exit(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short.
    _handle_signals(lambda *_: None)
    sys.exit(128 + number)


def _handle_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    for number in _SIGNALS:
        # Under nohup, a hang-up is to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _lifeline(root: Path) -> Path:
    return root / layout.JOBS / f"lifeline-on-{socket.gethostname()}"
