"""The three ways to take a process's samples. Each gives nanoseconds for one call, by case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.batch_lines import Report
from kernelsweep.formats.timing_pattern import Samples, read_samples, valid_time
from kernelsweep.stages.instrument import Instrument
from kernelsweep.stages.trace import Tracer
from kernelsweep.stages.workspace import Workspace
from kernelsweep.stats.calls import after_warm_up, busy_ns
from kernelsweep.store.work import Run
from kernelsweep.tools.process import Finished


def make_timer(workspace: Workspace, runs: Sequence[Run], folder: Path) -> Instrument:
    timer = runs[0].options["timer"]
    if timer == "cupti":
        return CuptiTimer(workspace, runs, folder)
    return OutputTimer(runs, folder) if timer == "output" else WallTimer(runs, folder)


class CuptiTimer(Tracer):
    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return {"samples": {"": [valid_time(busy_ns(call) / run.region.calls) for call in self.calls(run)]}}


class WallTimer(Instrument):
    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return {"samples": {"": _per_call(run, [valid_time(finished.wall_ns)])}}


class OutputTimer(Instrument):
    def has_timing(self, finished: Finished) -> bool:
        try:
            return bool(self.runs[0].options["pattern"] and self._printed(self.runs[0], finished))
        except UnusableOutput:
            return False

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        samples = self._printed(run, finished) if run.options["pattern"] else _reported(report)
        if (expected := run.options["cases"]) and len(samples) != expected:
            raise UnusableOutput(f"expected {expected} cases, but the output has {len(samples)}")
        return {"samples": {case: _per_call(run, instances) for case, instances in samples.items()}}

    def _printed(self, run: Run, finished: Finished) -> Samples:
        return read_samples([finished.stdout, finished.stderr], run.options["pattern"], run.options["unit"])


def _reported(report: Report) -> Samples:
    times = report.get("time_ns")
    if times is None or times == []:
        raise UnusableOutput("the cell's result line has no time_ns. Print it, or choose another timing.timer")
    return {"": [valid_time(time) for time in (times if isinstance(times, list) else [times])]}


def _per_call(run: Run, instances: list[float]) -> list[float]:
    return [time_ns / run.region.calls for time_ns in after_warm_up(instances, run.region)]
