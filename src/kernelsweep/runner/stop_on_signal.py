"""Stops a sweep's jobs at a signal, or when the sweep's own process is interrupted or dies.

Snakemake would wait for running jobs, or leave them behind. So the sweep holds a lock on a file, and the jobs on its
host end when the lock is released. A cluster's jobs are cancelled by Snakemake, or else end once the next sweep starts.

What was measured just before a scheduler's time limit must stay out of the store. A scheduler signals a job's processes
one by one, so a wrapper script may outlive its child, print a time and exit with 0 before the signal reaches us.
SIGTERM therefore removes the most recent records, also those of jobs that have just ended: each job lists its latest in
the lock file, which the sweep and the other jobs on its host read.

Under a scheduler, SIGKILL may follow at once, as it does from `srun`. There a record is written only when old enough.
"""

import atexit
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.jobs import Job
from kernelsweep.store.journal import Appended, Journal, truncate_finished
from kernelsweep.store.locks import FileLock, is_held

# The longest delay between the signal to a program and the one to us.
SECONDS = 2
# The line in the lock file that says that the sweep got SIGTERM.
TERMINATED = b"terminated\n"
_SCHEDULER_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "FLUX_JOB_ID")

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 5

# Called with a signal's number as soon as it arrives, even where its effect is deferred.
_listeners: list[Callable[[int], None]] = []


class SweepLock:
    """The lock that a sweep holds while it runs. The jobs on its host stop when it is released."""

    def __init__(self, root: Path) -> None:
        _lock_file(root).parent.mkdir(parents=True, exist_ok=True)
        self._path = _lock_file(root)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._lock = FileLock(self._descriptor)
        self._lock.acquire()
        self._ended = EndedJobs(root, self._descriptor)
        self._is_stopped = False

    def release_lock(self) -> None:
        self._lock.release()

    def release_at_signal(self) -> None:
        def handle(number: int, _frame: FrameType | None) -> None:
            self.release_lock()
            sys.exit(128 + number)

        add_signal_listener(self._at_signal)
        _handle_signals(handle)
        atexit.register(self._wait_for_late_signal)

    def _at_signal(self, number: int) -> None:
        self._is_stopped = True
        if number == signal.SIGTERM:
            with suppress(OSError):
                os.write(self._descriptor, TERMINATED)
            self._ended.discard_recent()

    def _wait_for_late_signal(self) -> None:
        """Waits at exit for a SIGTERM that may still be on its way. A sweep that has succeeded has removed the file."""
        if not self._is_stopped and (is_under_a_scheduler() or self._path.exists()):
            with suppress(SystemExit):
                self._ended.wait_out()


class EndedJobs:
    """The latest records of this host's finished jobs, as the sweep's lock file lists them."""

    def __init__(self, root: Path, sweep_lock: int | None) -> None:
        """Takes the descriptor of the sweep's lock file, or None on a cluster's node, which has no such file."""
        self._root = root
        self._sweep_lock = sweep_lock

    def add(self, batch: str, latest: list[Appended]) -> None:
        if self._sweep_lock is not None and latest:
            os.write(self._sweep_lock, json.dumps([batch, latest]).encode() + b"\n")

    def is_sweep_terminated(self) -> bool:
        return TERMINATED in self._lines()

    def discard_recent(self) -> None:
        """Removes the recent records, and the builds and tables that rest on them."""
        for batch, recent in self._recent_by_batch():
            if truncate_finished(self._root / layout.raw_file(batch), recent[0].offset):
                _clear_builds(self._root, batch, recent)
                self._remove_tables_since(recent[0].appended_at)

    def wait_out(self) -> None:
        """Sleeps until every listed record is too old to be discarded."""
        _wait_out([each for _, recent in self._recent_by_batch() for each in recent])

    def _recent_by_batch(self) -> list[tuple[str, list[Appended]]]:
        found = []
        for line in self._lines():
            # This also skips a line that a full disk has cut short.
            with suppress(ValueError):
                batch, latest = json.loads(line)
                found.append((batch, _recent(Appended(*each) for each in latest)))
        return [(batch, recent) for batch, recent in found if recent]

    def _lines(self) -> list[bytes]:
        if self._sweep_lock is None:
            return []
        return os.pread(self._sweep_lock, os.fstat(self._sweep_lock).st_size, 0).splitlines(keepends=True)

    def _remove_tables_since(self, appended_at: float) -> None:
        since = time.time() - (time.monotonic() - appended_at)
        for table in (*(self._root / layout.RESULTS).glob("*.parquet"), self._root / layout.OVERVIEW):
            with suppress(FileNotFoundError):
                if table.stat().st_mtime >= since:
                    table.unlink()


class RecentRecords:
    """The running job's most recent records, which are discarded if SIGTERM follows soon after them."""

    def __init__(self, root: Path, job: Job, journal: Journal, ended: EndedJobs) -> None:
        self._root = root
        self._job = job
        self._journal = journal
        self._ended = ended
        self._delays_writes = job.is_remote or is_under_a_scheduler()
        if self._delays_writes:
            journal.delay_writes(SECONDS)

    def at_signal(self, number: int) -> None:
        """Discards the recent records if the signal may have reached their programs first.

        Ctrl-C and a hang-up do not reach a program, which has a session of its own.
        """
        if number == signal.SIGTERM or self._delays_writes:
            recent = _recent(self._journal.appended)
            self._journal.abort(recent[0].offset if recent else None)
            _clear_builds(self._root, self._job.batch, recent)

    @contextmanager
    def finishing(self) -> Iterator[None]:
        # Nothing of ours stays on a cluster's node to get the signal.
        if self._job.is_remote:
            _wait_out(self._journal.appended)
        self._ended.add(self._job.batch, _recent(self._journal.appended))
        yield
        # If the sweep got SIGTERM meanwhile, it skipped this batch, which was not yet finished.
        if self._ended.is_sweep_terminated():
            self._ended.discard_recent()


def stop_with_the_sweep(root: Path, batch: str) -> EndedJobs:
    """Makes this job exit at a signal, or when its sweep ends.

    It exits by an exception, since unwinding kills the measured program, which the signals' default actions would leave
    on the GPU.
    """
    try:
        sweep_lock = os.open(_lock_file(root), os.O_RDWR | os.O_APPEND)
    except FileNotFoundError:
        sweep_lock = None
    ended = EndedJobs(root, sweep_lock)
    add_signal_listener(lambda number: ended.discard_recent() if number == signal.SIGTERM else None)
    _handle_signals(_exit)

    def wait() -> None:
        if sweep_lock is not None:
            with FileLock(sweep_lock) as lock:
                lock.acquire(shared=True)
                lock.release()
            return stop()
        # Several times in a row, since a network file system may fail to answer once.
        misses = 0
        while misses < 3:
            time.sleep(_POLL_SECONDS)
            misses = 0 if os.path.exists(root / layout.job_file(batch)) else misses + 1
        return stop()

    def stop() -> None:
        number = signal.SIGTERM if ended.is_sweep_terminated() else signal.SIGINT
        signal.pthread_kill(threading.main_thread().ident or 0, number)

    threading.Thread(target=wait, daemon=True).start()
    return ended


def add_signal_listener(listener: Callable[[int], None]) -> None:
    _listeners.append(listener)


def is_sweep_alive(root: Path) -> bool:
    """Whether a sweep is running on this host. False for one that runs on another."""
    return is_held(_lock_file(root))


def is_under_a_scheduler() -> bool:
    return any(name in os.environ for name in _SCHEDULER_VARIABLES)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defers signals until the `with` block ends. Blocking or ignoring them would be inherited by child processes."""
    earlier, received = {number: signal.getsignal(number) for number in _SIGNALS}, list[int]()
    _handle_signals(lambda number, _: received.append(number))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def _recent(records: Iterable[Appended]) -> list[Appended]:
    since = time.monotonic() - SECONDS
    return [each for each in records if each.appended_at > since]


def _wait_out(records: list[Appended]) -> None:
    if records:
        time.sleep(max(0, max(each.appended_at for each in records) + SECONDS - time.monotonic()))


def _clear_builds(root: Path, batch: str, recent: list[Appended]) -> None:
    """Empties the folders of discarded builds, or an older record of the same build would make them look valid."""
    for each in recent if layout.stage_of(batch) == "build" else ():
        BuildFolder(root, each.key).clear()


def _exit(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short.
    _handle_signals(lambda *_: None)
    sys.exit(128 + number)


def _handle_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    def notify_and_handle(number: int, frame: FrameType | None) -> None:
        for listener in reversed(_listeners):
            listener(number)
        handler(number, frame)

    for number in _SIGNALS:
        # Under nohup, a hang-up is to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, notify_and_handle)


def _lock_file(root: Path) -> Path:
    return root / layout.JOBS / f"lifeline-on-{socket.gethostname()}"
