"""The progress of the running sweep's jobs, in files that any host can read.

A job's file has a line with its start time and its counts of blocks, and then one character for each finished cell.
"""

import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernelsweep.model.stage_registry import FAULTS, RUN_STAGES, TUNE
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.jobs import Job
from kernelsweep.store.locks import FileLock, is_held

_OK, _FAILED, _NOT_MEASURED, _FAILED_LATER = b".", b"x", b"-", b"!"
# Of fixed width, so that it can be rewritten in place.
_FIRST_LINE = b"%f %12d %12d\n"


class ProgressWriter:
    """Writes one job's progress file."""

    def __init__(self, root: Path, batch: str) -> None:
        self._file = (root / layout.progress_file(batch)).open("wb", buffering=0)
        self._started = time.time()
        self._file.write(_FIRST_LINE % (self._started, 0, 0))
        self._is_faulty: dict[str, bool] = {}

    def count(self, key: str, status: str | None) -> None:
        """Counts a cell as finished.

        The status is None for one that took no time, and so says nothing of the time left.
        """
        is_faulty, was_faulty = status in FAULTS, self._is_faulty.get(key)
        if was_faulty is None:
            self._file.write(_NOT_MEASURED if status is None else _FAILED if is_faulty else _OK)
        elif is_faulty and not was_faulty:
            self._file.write(_FAILED_LATER)
        self._is_faulty[key] = is_faulty or bool(was_faulty)

    def count_blocks(self, done: int, expected: int) -> None:
        """Sets how many blocks the job has finished over all its timing groups, and how many it now expects in all."""
        os.pwrite(self._file.fileno(), _FIRST_LINE % (self._started, done, expected), 0)


class JobProgress(NamedTuple):
    """How many of one job's cells and blocks are done, and since when it has been running."""

    stage: str
    size: int
    done: int = 0
    faulty: int = 0
    measured: int = 0
    # When it started, and when it last finished a cell or a block.
    started: float | None = None
    updated: float = 0
    has_ended: bool = False
    # Both 0 for a job that runs no blocks.
    blocks: int = 0
    expected_blocks: int = 0

    @property
    def seconds(self) -> float:
        """The time that its finished cells and blocks took."""
        return 0 if self.started is None else max(0, self.updated - self.started)


def announce_jobs(root: Path, jobs: Iterable[Job]) -> None:
    """Writes the size of each job for `status`, and marks the sweep as running."""
    write_atomically(root / layout.JOB_SIZES, json.dumps({job.batch: job.size for job in jobs}).encode())
    # Held until this process ends. If `status` tested the project's lock instead, it could make a starting sweep fail.
    FileLock(os.open(root / layout.JOB_SIZES, os.O_RDWR)).acquire()


def has_unfinished_jobs_besides(root: Path, job: Job) -> bool:
    """Whether any other measuring job of the sweep has still to end."""
    kinds = (*RUN_STAGES, TUNE)
    others = (f"{kind}/{path.stem}" for kind in kinds for path in (root / layout.JOBS / kind).glob("*.pickle"))
    return any(batch != job.batch and not (root / layout.done_file(batch)).exists() for batch in others)


def is_running(root: Path) -> bool:
    return is_held(root / layout.JOB_SIZES)


def read_progress(root: Path) -> list[JobProgress]:
    try:
        sizes = json.loads((root / layout.JOB_SIZES).read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    return [progress_of(root, batch, size) for batch, size in sizes.items()]


def progress_of(root: Path, batch: str, size: int) -> JobProgress:
    path, has_ended = root / layout.progress_file(batch), (root / layout.done_file(batch)).exists()
    try:
        first_line, _, letters = path.read_bytes().partition(b"\n")
        started, blocks, expected = map(float, first_line.split())
        updated = path.stat().st_mtime
    except (FileNotFoundError, ValueError):
        return JobProgress(layout.stage_of(batch), size)
    measured = letters.count(_OK) + letters.count(_FAILED)
    done = size if has_ended else min(size, measured + letters.count(_NOT_MEASURED))
    faulty = letters.count(_FAILED) + letters.count(_FAILED_LATER)
    block_counts = int(blocks), int(blocks if has_ended else max(blocks, expected))
    return JobProgress(layout.stage_of(batch), size, done, faulty, measured, started, updated, has_ended, *block_counts)
