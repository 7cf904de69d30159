"""A batch's records are appended to a journal as they finish, and the journal is renamed at the end."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from kernelsweep.errors import KernelsweepError
from kernelsweep.store import layout
from kernelsweep.store.locks import try_lock
from kernelsweep.store.outlines import outlines
from kernelsweep.store.records import RawFile, Record, encode


class Journal:
    def __init__(self, finished: Path) -> None:
        self._finished = finished
        self._path = finished.with_suffix(".journal")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # A job that a cluster starts again goes on from where it was stopped, even if that was at its very end.
        with suppress(FileNotFoundError):
            finished.rename(self._path)
        self._file = self._path.open("a+b")
        if not try_lock(self._file.fileno()):
            raise KernelsweepError(f"Another job still writes {self._path}. Wait for it, or stop it.")
        _cut_to_whole_lines(self._file)
        self.earlier = [*outlines(RawFile(self._path))]

    def append(self, record: Record) -> None:
        self._file.write(encode(record))
        self._file.flush()

    def finish(self) -> None:
        os.fsync(self._file.fileno())
        self._path.rename(self._finished)
        self._file.close()


def recover_journals(root: Path) -> int:
    """Keeps the finished records of killed jobs. Returns the number of journals whose writer still lives."""
    alive = 0
    for path in (root / layout.RAW).glob("*/[!.]*.journal"):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if not try_lock(file.fileno()):
                alive += 1
            elif size := _cut_to_whole_lines(file):
                # It may be a copy from a machine where the job went on. Copied back, it must not replace the whole.
                path.rename(path.with_name(f"{path.stem}-first{size}.jsonl"))
            else:
                path.unlink()
    return alive


def _cut_to_whole_lines(file: BinaryIO) -> int:
    file.seek(0)
    return file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
