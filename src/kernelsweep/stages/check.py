"""Runs each cell's check. The program's output and exit code are all the evidence there is."""

from typing import Any

from kernelsweep.formats.batch_lines import Report
from kernelsweep.stages.execute import measure_and_store
from kernelsweep.stages.instrument import Instrument
from kernelsweep.stages.outcome import shorten
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Run
from kernelsweep.tools.process import Finished


class CheckReader(Instrument):
    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        if report:
            return {"report": report}
        return {"stdout": shorten(finished.stdout), "stderr": shorten(finished.stderr)}


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, CheckReader)
