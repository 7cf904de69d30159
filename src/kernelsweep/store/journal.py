"""A batch's records are appended to a journal as they finish, and the journal is renamed at the end."""

import os
from pathlib import Path

from kernelsweep.store import layout
from kernelsweep.store.locks import try_lock
from kernelsweep.store.records import Record, encode


class Journal:
    def __init__(self, finished: Path) -> None:
        self._finished = finished
        self._path = finished.with_suffix(".journal")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("ab")
        try_lock(self._file.fileno())

    def append(self, record: Record) -> None:
        self._file.write(encode(record))
        self._file.flush()

    def finish(self) -> None:
        os.fsync(self._file.fileno())
        os.utime(self._path)
        self._path.rename(self._finished)
        self._file.close()


def recover_journals(root: Path) -> None:
    """Keeps the finished records of killed jobs. A journal whose writer still lives is left alone."""
    for path in (root / layout.RAW).glob("*/*.journal"):
        with path.open("r+b") as file:
            if not try_lock(file.fileno()):
                continue
            finished = path.with_suffix(".jsonl")
            whole_lines = file.read().rfind(b"\n") + 1
            if finished.exists() or not whole_lines:
                path.unlink()
            else:
                file.truncate(whole_lines)
                path.rename(finished)
