"""Runs a program under the CUPTI tracer, and keeps the GPU work of each call."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from kernelsweep.formats.batch_lines import Report
from kernelsweep.formats.trace_log import Activity
from kernelsweep.stages.execute import measure_and_store
from kernelsweep.stages.instrument import Instrument, region_of
from kernelsweep.stages.workspace import Workspace
from kernelsweep.stats.calls import Timeline, traced_calls
from kernelsweep.store.work import Run
from kernelsweep.tools.process import Finished
from kernelsweep.tools.tracer import read_traces, tracing_env


class Tracer(Instrument):
    survives_a_crash = False

    def __init__(self, workspace: Workspace, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        self._library = workspace.tracer_library()

    def env(self) -> dict[str, str]:
        return tracing_env(self._library, self.folder)

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [Timeline(trace) for trace in read_traces(self.folder)]

    def calls(self, run: Run) -> list[list[Activity]]:
        return traced_calls(self.timelines, region_of(run))

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return {"instances": self.calls(run), "calls_per_instance": run.region.calls}


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, partial(Tracer, workspace))
