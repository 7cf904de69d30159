"""The check stage: runs each cell's correctness check, under compute-sanitizer if the config asks for it.

The evidence is the program's output and exit code, and the errors that the sanitizer reports.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kernelsweep.backends.instrument import CheckReader, Instrument
from kernelsweep.backends.nvidia.sanitizer import Sanitizer
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.run_cells import measure_and_store


def make_checker(workspace: Workspace, runs: Sequence[Run], folder: Path) -> Instrument:
    return Sanitizer(workspace, runs, folder) if "sanitizer" in runs[0].options else CheckReader(runs, folder)


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, partial(make_checker, workspace))
