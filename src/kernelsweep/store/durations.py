"""How long this project's finished jobs took, from which a dry run estimates its time. No result depends on it."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelsweep.store import layout
from kernelsweep.store.jobs import Job


class Duration(NamedTuple):
    """The time that one job took, and what it measured."""

    seconds: float
    cells: int
    # None on the host.
    gpu: str | None
    programs: list[int]


def programs_of(job: Job) -> set[int]:
    """A number for each program that the job builds or runs. Unlike a key, it outlasts an edit of the sources."""
    names = {build.title for build in job.builds}
    names |= {run.build.title if run.build else " ".join(run.command[:2]) for run in job.all_runs}
    return {zlib.crc32(name.encode(errors="replace")) for name in names}


def gpu_of(job: Job) -> str | None:
    return (job.gpu.label or "gpu") if job.gpu else None


def note_duration(root: Path, job: Job, seconds: float, cells: int) -> None:
    """Appends a finished job's duration, unless it measured nothing. A failure to write does not fail the job."""
    if not cells:
        return
    duration = Duration(round(seconds, 3), cells, gpu_of(job), sorted(programs_of(job)))
    with suppress(OSError):
        (path := root / layout.durations_file(job.stage)).parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(json.dumps(duration).encode() + b"\n")


def read_durations(root: Path, stage: str) -> list[Duration]:
    """The durations of a stage's jobs, newest first and without any damaged line."""
    durations = []
    with suppress(OSError):
        for line in reversed((root / layout.durations_file(stage)).read_bytes().splitlines()):
            with suppress(ValueError, TypeError):
                seconds, cells, gpu, programs = json.loads(line)
                durations.append(Duration(float(seconds), max(1, int(cells)), gpu, [*map(int, programs)]))
    return durations
