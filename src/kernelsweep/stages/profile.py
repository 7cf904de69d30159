"""Runs a program under Nsight Compute, and keeps the launches of each call."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.batch_lines import Report
from kernelsweep.formats.ncu_csv import DURATION, Launch, RawPage, error_lines, read_raw_page
from kernelsweep.stages.execute import execute, measure_and_store
from kernelsweep.stages.instrument import Instrument, cell_id, region_of
from kernelsweep.stages.outcome import MachineFault, Outcome
from kernelsweep.stages.trace import Tracer
from kernelsweep.stages.workspace import Workspace
from kernelsweep.stats.calls import after_warm_up, one_launch_of_each, only_process
from kernelsweep.store.work import Run
from kernelsweep.tools import ncu
from kernelsweep.tools.cuda_toolkit import find_ncu
from kernelsweep.tools.process import Finished

# The raw page also lists some 200 attributes of the device for every launch.
_ALWAYS_KEPT = ("launch__registers_per_thread", "launch__waves_per_multiprocessor", "profiler__replayer_passes")


class LaunchCounter(Tracer):
    """ncu names the range that a launch is in, but not which instance of it. A trace tells them apart."""

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        found = [found for line in self.timelines if any(found := line.instances(region_of(run)))]
        instances = only_process(found) if found else []
        return {"counts": [sum(work.kind == "kernel" for work in instance) for instance in instances]}


class Profiler(Instrument):
    survives_a_crash = False

    def __init__(self, workspace: Workspace, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        self._workspace = workspace
        self._log_path = folder / "ncu.log"
        self._log = ""
        self._metrics = list(dict.fromkeys([DURATION, *runs[0].options["metrics"]]))

    def launcher(self) -> list[str]:
        if not (program := find_ncu()):
            raise MachineFault(f"ncu is not installed on {os.uname().nodename}")
        regions = [region_of(run) for run in self.runs]
        return ncu.command_line(program, self._log_path, self._metrics, self.runs[0].options["cache_control"], regions)

    def env(self) -> dict[str, str]:
        return {"LC_ALL": "C"}

    def observe(self, finished: Finished) -> None:
        self._log = self._log_path.read_text("utf-8", errors="replace") if self._log_path.exists() else ""
        if remedy := ncu.machine_fault(f"{self._log}\n{finished.stdout}\n{finished.stderr}"):
            raise MachineFault(remedy)
        finished.stderr += "".join(f"\nncu error: {line}" for line in error_lines(self._log))

    @cached_property
    def _page(self) -> RawPage:
        return read_raw_page(self._log)

    @cached_property
    def _by_range(self) -> dict[str, list[Launch]]:
        launches = defaultdict(list)
        for launch in self._page.launches:
            for name in set(launch.ranges):
                launches[name].append(launch)
        return launches

    @cached_property
    def _census(self) -> dict[Run, Outcome]:
        return dict(execute(self._workspace, self.runs, partial(LaunchCounter, self._workspace)))

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        launches = self._page.launches if run.params is None else self._by_range.get(cell_id(run), [])
        if not launches:
            raise UnusableOutput("ncu profiled no kernel inside an NVTX range named by the cell's id")
        names = self._metric_names(launches)
        instances = after_warm_up(self._instances(run, launches, report), run.region)
        if not all(instances):
            raise UnusableOutput("a call of the region launches no kernel")
        return {
            "metrics": {name: self._page.units[name] for name in names},
            "instances": [
                [[each.kernel, each.grid, each.block, [each.metrics[name] for name in names]] for each in call]
                for call in instances
            ],
            "calls_per_instance": run.region.calls,
        }

    def _metric_names(self, launches: list[Launch]) -> list[str]:
        names: list[str] = []
        for asked in self._metrics:
            # A name without a suffix stands for all its roll-ups.
            given = [asked] if asked in self._page.units else [n for n in self._page.units if n.startswith(f"{asked}.")]
            if not given or any(launch.metrics[name] is None for launch in launches for name in given):
                raise UnusableOutput(f"ncu has no value for '{asked}'. `ncu --query-metrics` lists the metrics")
            names += given
        if not all((launch.metrics[DURATION] or 0) > 0 for launch in launches):
            raise UnusableOutput("ncu reported a duration of zero")
        return list(dict.fromkeys([*names, *(name for name in _ALWAYS_KEPT if name in self._page.units)]))

    def _instances(self, run: Run, launches: list[Launch], report: Report) -> list[list[Launch]]:
        region = region_of(run)
        if not (region.nvtx or region.kernel or region.profiler):
            return [launches]
        only_process(list({launch.process for launch in launches}))
        if region.kernel:
            return one_launch_of_each([(launch.kernel, launch) for launch in launches])
        if len(launches) == 1 or report.get("calls") == 1:
            return [launches]
        census = self._census[run]
        if census.status == "skipped":
            raise MachineFault(f"the region's calls cannot be counted: {census.reason}")
        if census.status != "ok":
            raise UnusableOutput(f"the traced run that counts the region's calls went wrong: {census.reason}")
        counts = census.evidence["counts"]
        # A program that loops for a fixed time makes fewer calls under ncu.
        if len(set(counts)) == 1 and counts[0] and len(launches) % counts[0] == 0:
            counts = counts[:1] * (len(launches) // counts[0])
        if sum(counts) != len(launches):
            raise UnusableOutput(f"ncu saw {len(launches)} launches in the region, but a trace saw {sum(counts)}")
        remaining = iter(launches)
        return [list(islice(remaining, count)) for count in counts]


def work(workspace: Workspace) -> None:
    measure_and_store(workspace, partial(Profiler, workspace))
