"""Journals: a job appends each record to one as it finishes, and renames it to the batch's raw file at the end."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kernelsweep.errors import KernelsweepError
from kernelsweep.store import layout
from kernelsweep.store.index import record_headers
from kernelsweep.store.locks import FileLock
from kernelsweep.store.records import RawFile, Record, encode

_WRITE_INTERVAL_SECONDS = 0.1


class Appended(NamedTuple):
    """When a record was appended, by the host's monotonic clock, and where in the file it starts."""

    appended_at: float
    offset: int
    key: str


class Journal:
    """The append-only file of a running job's records, which is locked against other writers."""

    def __init__(self, finished: Path) -> None:
        self._finished = finished
        self._path = finished.with_suffix(".journal")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # A job that a cluster restarts resumes where it was stopped, even if that was at its very end.
        with suppress(FileNotFoundError):
            finished.rename(self._path)
        self._file = self._path.open("a+b")
        self._file_lock = FileLock(self._file.fileno())
        if not self._file_lock.acquire(wait=False):
            raise KernelsweepError(f"Another job still writes {self._path}. Wait for it, or stop it.")
        self._size = _truncate_to_whole_lines(self._file)
        self.earlier = [*record_headers(RawFile(self._path))]
        self.appended: list[Appended] = []
        self._unwritten = deque[tuple[float, bytes]]()
        self._delays_writes = False
        # Reentrant, since a signal handler may abort the journal in the middle of a write.
        self._lock = threading.RLock()

    def append(self, record: Record) -> None:
        line, now = encode(record), time.monotonic()
        self.appended.append(Appended(now, self._size, record.key))
        self._size += len(line)
        self._unwritten.append((now, line))
        if not self._delays_writes:
            self._write_those_older_than(0)

    def delay_writes(self, seconds: float) -> None:
        """Delays the writing of each further record until it is that old, or until `finish`."""

        def write() -> None:
            with suppress(OSError):
                while not self._file.closed:
                    self._write_those_older_than(seconds)
                    time.sleep(_WRITE_INTERVAL_SECONDS)
            # The next append hits the same error, and reports it.
            self._delays_writes = False

        self._delays_writes = True
        threading.Thread(target=write, daemon=True).start()

    def abort(self, offset: int | None) -> None:
        """Drops the unwritten records, and removes the written ones from that offset on."""
        with self._lock:
            self._unwritten.clear()
            if offset is not None and not self._file.closed and offset < os.fstat(self._file.fileno()).st_size:
                os.ftruncate(self._file.fileno(), offset)

    def finish(self) -> None:
        self._write_those_older_than(0)
        os.fsync(self._file.fileno())
        self._path.rename(self._finished)
        self._file_lock.close()
        self._file.close()

    def _write_those_older_than(self, seconds: float) -> None:
        """Writes the waiting records of that age, unbuffered: a buffer would be flushed at exit even after `abort`."""
        with self._lock:
            while self._unwritten and self._unwritten[0][0] <= time.monotonic() - seconds:
                appended_at, line = self._unwritten[0]
                if rest := line[os.write(self._file.fileno(), line) :]:
                    self._unwritten[0] = appended_at, rest
                else:
                    self._unwritten.popleft()


def truncate_finished(finished: Path, offset: int) -> bool:
    """Removes a finished batch's records from that offset on. Returns whether there were any."""
    with suppress(FileNotFoundError), finished.open("r+b") as file:
        if offset < os.fstat(file.fileno()).st_size:
            file.truncate(offset)
            # The job may have started again since, and written other records.
            _truncate_to_whole_lines(file)
            return True
    return False


def recover_journals(root: Path) -> int:
    """Keeps the finished records of killed jobs. Returns the number of journals whose writer still lives."""
    alive = 0
    for path in (root / layout.RAW).glob("*/[!.]*.journal"):
        with suppress(FileNotFoundError), path.open("r+b") as file, FileLock(file.fileno()) as lock:
            if not lock.acquire(wait=False):
                alive += 1
            elif size := _truncate_to_whole_lines(file):
                # It may be a copy from a machine where the job went on. Copied back, it must not replace the full file.
                path.rename(path.with_name(f"{path.stem}-first{size}.jsonl"))
            else:
                path.unlink()
    return alive


def _truncate_to_whole_lines(file: BinaryIO) -> int:
    file.seek(0)
    return file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
