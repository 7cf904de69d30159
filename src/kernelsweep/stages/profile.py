"""The profile stage: reads the GPU's performance counters for each call's launches."""

from functools import partial

from kernelsweep.backends.instrument import InstrumentFactory
from kernelsweep.backends.nvidia.ncu.profiler import Profiler
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.run_cells import execute, measure_and_store


def make_profiler(workspace: Workspace) -> InstrumentFactory:
    return partial(Profiler, workspace, partial(execute, workspace))


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, make_profiler(workspace))
