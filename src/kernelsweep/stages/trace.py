"""The trace stage: records the GPU activity of each call."""

from functools import partial

from kernelsweep.backends.nvidia.cupti.instruments import Tracer
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.run_cells import measure_and_store


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, partial(Tracer, workspace))
