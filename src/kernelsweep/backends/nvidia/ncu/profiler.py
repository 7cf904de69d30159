"""Runs a program under Nsight Compute (ncu), divides its launches into calls, and keeps their metrics."""

import math
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.backends.instrument import ANY_CELL_ID, Instrument, JobContext, cell_id, region_of
from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu.error_messages import error_lines, machine_fault, skipped_a_graph, unknown_metric
from kernelsweep.backends.nvidia.ncu.launches import Launch, Profile
from kernelsweep.backends.nvidia.ncu.metric_selection import NcuNames, kept_metrics, measured_metrics, requested_metrics
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.backends.nvidia.toolkit import find_ncu
from kernelsweep.errors import UNSEEN_WORK_REMEDY, UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, Outcome, shorten
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Region, Run
from kernelsweep.readers.batch_output import Report
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.stats.launch_grouping import (
    across_processes,
    after_warm_up,
    one_launch_of_each,
    require_declared_processes,
)
from kernelsweep.store import layout

# Runs the cells again with `LaunchCounter`.
LaunchCounting = Callable[[Sequence[Run]], Iterable[tuple[Run, Outcome]]]


class Profiler(Instrument):
    """The instrument that runs a process under ncu, and reads each cell's launches and metrics from ncu's log."""

    survives_a_crash = False

    def __init__(self, job: JobContext, count_launches: LaunchCounting, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        if not (program := find_ncu(runs[0].ncu)):
            raise MachineFault(f"{runs[0].ncu or 'ncu'} is not installed on {os.uname().nodename}")
        self._root, self._count_launches = job.root, count_launches
        self._program, self._options = program, runs[0].options
        self._uuids = job.gpu_uuids(runs[0])
        self._names = NcuNames(program, self._options, "".join(self._uuids[:1]), job.host_cache)
        self._log_path, self._report_path = folder / "ncu.log", folder / "profile.ncu-rep"
        self._started = time.time()
        self.repeats_the_program = self._options.get("replay") == "application"

    @property
    def fault_key(self) -> object:
        run = self.runs[0]
        return self._program, self._uuids, run.prefix, run.env.get("TMPDIR"), self._options.get("clock_control")

    def launcher(self) -> list[str]:
        self._names.reject_unknown()
        # The advice is on ncu's details page, which has to be read from a saved report.
        report = self._report_path if ncu.has_sections(self._options) or "keep_report" in self._options else None
        ranges = ANY_CELL_ID if len(self.runs) > 1 else None
        return ncu.command_line(self._program, self._log_path, report, self._options, region_of(self.runs[0]), ranges)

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
        if not (errors := [line for line in error_lines(self._all_output) if "returned an error code" not in line]):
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
        launches = self._launches_of(run)
        measured = measured_metrics(launches)
        shown = requested_metrics(self._options, launches, measured, self._names.why_no_value)
        window = Window(self._options.get("launch_skip", 0), self._options.get("launch_count"))
        has_one_call = report.get("calls") == 1 and window == Window()
        calls = profiled_calls(launches, region_of(run), window, None if has_one_call else partial(self._counts, run))
        names = kept_metrics(self._options, measured, shown)
        processes = [*dict.fromkeys(launch.process for launch in launches)]

        def stored(launch: Launch) -> list[object]:
            values = [launch.metrics.get(name) for name in names]
            return [launch.kernel, launch.grid, launch.block, values, processes.index(launch.process)]

        evidence = {
            "metrics": {name: self._profile.units[name] for name in names},
            "shown": shown,
            "instances": [[*map(stored, call)] for call in calls],
            "calls_per_instance": run.region.calls,
            "processes": run.region.processes,
        }
        if ncu.has_sections(self._options):
            # The calls are alike, so the first stands for all.
            details = [self._details[id(launch)] for launch in calls[0]]
            evidence["shown"] = [*dict.fromkeys([*shown, *(name for name in names if name in details[0].metrics)])]
            evidence["advice"] = [[n, each.kernel, *advice] for n, each in enumerate(details) for advice in each.advice]
        return evidence | ({"report": self._kept_report} if "keep_report" in self._options else {})

    def _launches_of(self, run: Run) -> list[Launch]:
        if run.region.is_a_range and "No kernels were profiled" in self._log and "Available Kernels" not in self._log:
            # ncu does not list the ranges that exist, so let a traced run raise the better error.
            self._counts(run)
        launches = self._profile.launches if run.params is None else self._by_range.get(cell_id(run), [])
        if not launches:
            raise UnusableOutput("ncu profiled no kernel inside an NVTX range named by the cell's id")
        return launches

    def _counts(self, run: Run) -> list[list[int]]:
        counted = self._counting_outcomes[run]
        if counted.status == "skipped":
            raise MachineFault(f"the region's calls cannot be counted: {counted.reason}")
        if counted.status != "ok":
            raise UnusableOutput(f"in the traced run that counts the region's calls: {counted.reason}")
        counts: list[list[int]] = counted.evidence["counts"]
        return counts

    @cached_property
    def _counting_outcomes(self) -> dict[Run, Outcome]:
        return dict(self._count_launches(self.runs))

    @cached_property
    def _profile(self) -> Profile:
        return read_ncu(self._log)

    @cached_property
    def _by_range(self) -> dict[str, list[Launch]]:
        launches = defaultdict(list)
        for launch in self._profile.launches:
            for name in set(launch.ranges):
                launches[name].append(launch)
        return launches

    @cached_property
    def _details(self) -> dict[int, Launch]:
        """Each launch as the details page has it: its sections' main metrics, and the advice."""
        raw, details = self._profile.launches, read_ncu(ncu.import_report(self._program, self._report_path, "details"))
        if [function_name(each.kernel) for each in raw] != [function_name(each.kernel) for each in details.launches]:
            raise UnusableOutput("ncu's report does not hold the launches that it printed")
        return dict(zip(map(id, raw), details.launches, strict=True))

    @cached_property
    def _kept_report(self) -> str:
        if not self._report_path.exists():
            raise UnusableOutput("ncu wrote no report")
        kept = layout.NCU_REPORTS / f"{self.runs[0].key[:16]}-{secrets.token_hex(4)}.ncu-rep"
        (self._root / layout.NCU_REPORTS).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._report_path, self._root / kept)
        return str(kept)


class Window(NamedTuple):
    """The range of the region's launches that ncu was told to profile."""

    skip: int = 0
    limit: int | None = None


def profiled_calls(
    launches: Sequence[Launch], region: Region, window: Window, count_launches: Callable[[], list[list[int]]] | None
) -> list[list[Launch]]:
    """Groups the launches into calls, without the warm-up.

    `count_launches` returns each process's number of launches in each call. None if there is known to be one call.
    """
    by_process = defaultdict(list)
    for launch in launches:
        by_process[launch.process].append(launch)
    require_declared_processes(len(by_process), region)
    is_whole = window == Window()
    divided = []
    for own in by_process.values():
        if region.kernel:
            calls = one_launch_of_each([(launch.kernel, launch) for launch in own])
            if not is_whole and count_launches and len(calls[0]) != (size := count_launches()[0][0]):
                raise _no_whole_call(size)
            warm_up = max(0, region.skip - window.skip // len(calls[0]))
            divided.append(after_warm_up(calls, region._replace(skip=warm_up)))
        elif region.is_everything or (is_whole and (count_launches is None or len(own) == 1)):
            divided.append(after_warm_up([own], region))
        else:
            divided.append(
                _whole_calls(own, _counts_for(own, window, count_launches() if count_launches else []), window, region)
            )
    return across_processes(divided)


def _counts_for(launches: list[Launch], window: Window, counted: list[list[int]]) -> list[int]:
    """The number of launches in each call of the process that made these launches.

    Between two runs, processes can be matched only by how much they launch.
    """
    end = window.skip + len(launches)
    is_cut = len(launches) == window.limit
    fitting = {tuple(counts) for counts in counted if sum(counts) == end or (is_cut and sum(counts) > end)}
    if len(fitting) == 1:
        return [*fitting.pop()]
    # A program that loops for a fixed time makes another number of calls under ncu.
    sizes = {count for counts in counted for count in counts}
    if len(sizes) == 1 and (size := sizes.pop()) and (is_cut or end % size == 0):
        return [size] * math.ceil(end / size)
    seen = " and ".join(str(sum(counts)) for counts in counted) or "none"
    raise UnusableOutput(f"ncu saw {end} launches in the region, but a trace saw {seen}. Select by kernel name instead")


def _whole_calls(launches: list[Launch], counts: list[int], window: Window, region: Region) -> list[list[Launch]]:
    bounds = after_warm_up([*pairwise(accumulate(counts, initial=-window.skip))], region)
    if not (calls := [launches[start:end] for start, end in bounds if start >= 0 and end <= len(launches)]):
        raise _no_whole_call(counts[-1])
    if not all(calls):
        raise UnusableOutput("a call of the region launches no kernel")
    return calls


def _no_whole_call(size: int) -> UnusableOutput:
    return UnusableOutput(
        f"launch_skip and launch_count leave no whole call after the warm-up. A call has {size} launches"
    )
