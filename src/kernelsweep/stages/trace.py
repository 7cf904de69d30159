"""The trace stage: records the GPU activity of each call."""

from functools import partial

from kernelsweep.backends.nvidia.cupti.instruments import Tracer
from kernelsweep.runner.execute import measure_and_store
from kernelsweep.runner.workspace import Workspace


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, partial(Tracer, workspace))
