"""The profile stage: reads the GPU's performance counters for each call's launches."""

from functools import partial

from kernelsweep.backends.nvidia.cupti.instruments import LaunchCounter
from kernelsweep.backends.nvidia.ncu.profiler import Profiler
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.run_cells import execute, measure_and_store


def work(workspace: Workspace) -> None:
    count_launches = partial(execute, workspace, make_instrument=partial(LaunchCounter, workspace))
    measure_and_store(workspace, partial(Profiler, workspace, count_launches))
