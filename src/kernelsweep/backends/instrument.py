"""The interface between running a program and measuring it, which every stage, timer and vendor's tool implements."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from kernelsweep.host.failure_reasons import Outcome, shorten
from kernelsweep.host.file_digests import digest_value
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Region, Run, covers_the_process
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.readers.batch_output import Report, samples_in
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

SCRATCH = "scratch"

# Matches every cell id. It has no brackets or backslashes, which mean something else in ncu's filters.
ANY_CELL_ID = "ks.{20}"


class Instrument:
    """A way to measure one process, such as a timer, ncu or compute-sanitizer.

    `launch` calls `launcher` and `env` before the process starts, then `observe` and `adjust_problem`, then `read` for
    each cell. An instrument may keep files in `folder`. This base class measures nothing.
    """

    # Whether a cell's result is known from its report alone, however the process ends after it.
    survives_a_crash = True
    # Whether the launcher starts the program several times.
    repeats_the_program = False

    def __init__(self, runs: Sequence[Run], folder: Path) -> None:
        self.runs = runs
        self.folder = folder
        self.scratch = folder / SCRATCH
        # The versions of the tool's libraries that the process loaded, once `observe` has seen them.
        self.loaded_versions: dict[str, str] = {}

    @property
    def fault_key(self) -> object:
        """Everything that a MachineFault depends on.

        Later processes with an equal key would hit it too, and are skipped.
        """
        return None

    def launcher(self) -> list[str]:
        """The words to put before the program's command.

        May raise MachineFault, or UnusableOutput if the run is known to be pointless.
        """
        return []

    def env(self) -> dict[str, str]:
        return {}

    def read_ahead(self) -> None:
        """Does slow reading early, once the process has ended and while others are still ending."""

    def observe(self, finished: Finished) -> None:
        """Inspects the process once it has ended. May raise MachineFault."""

    def adjust_problem(self, problem: Outcome | None) -> Outcome | None:
        """What went wrong with the process, or None. `problem` is what its exit code and output alone say."""
        return problem

    def log(self) -> str:
        """What the launcher wrote, for the log of a cell that went wrong."""
        return ""

    @property
    def has_timing(self) -> bool:
        return False

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        """One cell's evidence. Raises UnusableOutput where there is no measurement."""
        return {}


InstrumentFactory = Callable[[Sequence[Run], Path], Instrument]


class CheckReader(Instrument):
    """The instrument of a plain check, which keeps the cell's report or the program's output."""

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        if report:
            return {"report": report}
        return {"stdout": shorten(finished.stdout), "stderr": shorten(finished.stderr)}


class HostCache:
    """What a sweep's jobs have found out about this host, so that no other job starts a process to find it again."""

    def __init__(self, root: Path) -> None:
        # Emptied when a sweep starts, so a machine that was repaired is tried again.
        self._folder = root / layout.JOBS / "findings" / socket.gethostname()

    def note(self, value: str, *subject: object) -> None:
        write_atomically(self._folder / digest_value(subject), value.encode(errors="replace"))

    def lookup(self, *subject: object) -> str | None:
        path = self._folder / digest_value(subject)
        return path.read_text("utf-8") if path.exists() else None


class JobContext(Protocol):
    """What an instrument may ask of the job that it runs in."""

    root: Path
    host_cache: HostCache

    def gpu_uuids(self, run: Run) -> list[str]: ...


def cell_id(run: Run) -> str:
    return f"ks{run.key[:20]}"


def region_of(run: Run) -> Region:
    """The region to measure. For a batch program's cell, it is inside the NVTX range named by the cell's id."""
    return run.region if run.params is None else run.region._replace(nvtx=cell_id(run))


def with_secondary_measures(evidence: dict[str, Any], run: Run, report: Report) -> dict[str, Any]:
    """Adds what a batch program reports beside its time, under any timer. One list cannot stand for several cases."""
    if evidence["samples"].keys() != {""}:
        return evidence
    reported = {m.columns.value: samples for m in SECONDARY if (samples := samples_in(report, m.columns.value))}
    # For these timers, the region describes what they read and not the program's calls.
    if covers_the_process(run.options):
        return evidence | reported
    for field, samples in reported.items():
        # `skip` counts the timed calls. A harness on a GPU measures latency in calls of its own.
        skip = run.region.skip if len(samples) == run.region.skip + len(evidence["samples"][""]) else 0
        reported[field] = [sample / run.region.calls for sample in samples[skip:]]
    return evidence | reported
