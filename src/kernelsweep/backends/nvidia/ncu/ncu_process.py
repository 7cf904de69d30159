"""Runs one process under Nsight Compute (ncu), recognises its failures, and reads each cell's launches."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelsweep.backends.instrument import ANY_CELL_ID, Instrument, JobContext, cell_id, region_of
from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu.error_messages import error_lines, machine_fault, skipped_a_graph, unknown_metric
from kernelsweep.backends.nvidia.ncu.launch_code import add_code
from kernelsweep.backends.nvidia.ncu.launches import Launch, Profile
from kernelsweep.backends.nvidia.ncu.metric_selection import NcuNames
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.backends.nvidia.toolkit import find_ncu
from kernelsweep.errors import UNSEEN_WORK_REMEDY, UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, Outcome, shorten
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Run, Window
from kernelsweep.readers.batch_output import Report
from kernelsweep.readers.kernel_names import function_name

_EXIT_CODE = "returned an error code"


class NcuProcess(Instrument):
    """The instrument that profiles one window of the region's launches. Its evidence is those launches, as objects."""

    survives_a_crash = False

    def __init__(self, job: JobContext, window: Window, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        if not (program := find_ncu(runs[0].ncu)):
            raise MachineFault(f"{runs[0].ncu or 'ncu'} is not installed on {os.uname().nodename}")
        self._program, self._options, self._window = program, runs[0].options, window
        self._uuids = job.gpu_uuids(runs[0])
        self._names = NcuNames(program, self._options, "".join(self._uuids[:1]), job.host_cache)
        self._log_path, self._report_path = folder / "ncu.log", folder / "profile.ncu-rep"
        self._started = time.time()
        self._code_problem: str | None = None
        self.repeats_the_program = self._options.get("replay") == "application"

    @property
    def fault_key(self) -> object:
        run = self.runs[0]
        return self._program, self._uuids, run.prefix, run.env.get("TMPDIR"), self._options.get("clock_control")

    def launcher(self) -> list[str]:
        self._names.reject_unknown()
        counts = {"launch_skip": self._window.skip, "launch_count": self._window.limit}
        options = self._options | {name: count for name, count in counts.items() if count}
        # The advice and the code are on other pages, which have to be read from a saved report.
        is_saved = ncu.has_sections(options) or ncu.wants_causes(options) or "keep_report" in options
        report, ranges = self._report_path if is_saved else None, ANY_CELL_ID if len(self.runs) > 1 else None
        return ncu.command_line(self._program, self._log_path, report, options, region_of(self.runs[0]), ranges)

    def env(self) -> dict[str, str]:
        return {"LC_ALL": "C"}

    def observe(self, finished: Finished) -> None:
        self._log = self._log_path.read_text("utf-8", errors="replace") if self._log_path.exists() else ""
        self._all_output = f"{self._log}\n{finished.stdout}\n{finished.stderr}"
        if remedy := machine_fault(self._all_output):
            raise MachineFault(remedy)
        env = {**os.environ, **self.runs[0].env}
        if finished.timed_out and (holder := ncu.lock_holder(env, self._uuids, self._started)) is not None:
            raise MachineFault(f"another ncu (process {holder}) holds ncu's lock. Wait for it, or end it if it hangs")

    def adjust_problem(self, problem: Outcome | None) -> Outcome | None:
        if problem is None and skipped_a_graph(self._all_output):
            return Outcome("failed", f"ncu leaves out a CUDA graph that has conditional nodes. {UNSEEN_WORK_REMEDY}")
        if problem is None or problem.status != "failed":
            return problem
        if not (errors := [line for line in error_lines(self._all_output) if _EXIT_CODE not in line]):
            return problem
        if metric := unknown_metric(self._all_output):
            return Outcome("failed", self._names.why_no_value(metric))
        if "Connected to process" not in self._log:
            return Outcome("failed", f"ncu: {errors[0]}")
        if self.repeats_the_program:
            remedy = "Application replay needs the same launches every time: set `prime`, or select by kernel name"
        else:
            remedy = "If it runs without ncu, set profile.replay: application, or ask for fewer metrics"
        return replace(problem, reason=f"the program crashed under ncu's replay ({errors[0].rstrip('.')}). {remedy}")

    def log(self) -> str:
        return "--- ncu\n" + shorten("".join(line for line in self._log.splitlines(True) if not line.startswith('"')))

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return {"launches": self._launches_of(run), "units": self._profile.units}

    def _launches_of(self, run: Run) -> list[Launch]:
        return self._profile.launches if run.params is None else self._by_range.get(cell_id(run), [])

    @cached_property
    def _by_range(self) -> dict[str, list[Launch]]:
        launches = defaultdict(list)
        for launch in self._profile.launches:
            for name in set(launch.ranges):
                launches[name].append(launch)
        return launches

    @cached_property
    def _profile(self) -> Profile:
        # The exit code has been judged, and may mean success.
        profile = read_ncu(re.sub(f"==ERROR==.*{_EXIT_CODE}.*", "", self._log))
        if ncu.has_sections(self._options):
            self._add_details(profile.launches)
        if ncu.wants_causes(self._options):
            self._code_problem = add_code(self._program, self._report_path, profile.launches)
        return profile

    def _add_details(self, launches: Sequence[Launch]) -> None:
        details = read_ncu(ncu.import_report(self._program, self._report_path, "details")).launches
        if [function_name(each.kernel) for each in launches] != [function_name(each.kernel) for each in details]:
            raise UnusableOutput("ncu's report does not hold the launches that it printed")
        for launch, own in zip(launches, details, strict=True):
            launch.advice, launch.main_metrics = own.advice, [*own.metrics]
