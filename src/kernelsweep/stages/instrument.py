"""The seam between running a program and measuring it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kernelsweep.formats.batch_lines import Report
from kernelsweep.store.work import Region, Run
from kernelsweep.tools.process import Finished


class Instrument:
    """Watches one process, and may keep files in `folder`. This base class measures nothing."""

    # Whether a cell's result is known from its report alone, however the process ends after it.
    survives_a_crash = True

    def __init__(self, runs: Sequence[Run], folder: Path) -> None:
        self.runs = runs
        self.folder = folder
        self.scratch = folder / "scratch"

    def launcher(self) -> list[str]:
        return []

    def env(self) -> dict[str, str]:
        return {}

    def observe(self, finished: Finished) -> None:
        """Called once the process has ended. May raise MachineFault."""

    @property
    def has_timing(self) -> bool:
        return False

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        """One cell's evidence. Raises UnusableOutput where there is no measurement."""
        return {}


InstrumentFactory = Callable[[Sequence[Run], Path], Instrument]


def cell_id(run: Run) -> str:
    return f"ks{run.key[:20]}"


def region_of(run: Run) -> Region:
    return run.region if run.params is None else run.region._replace(nvtx=cell_id(run))
