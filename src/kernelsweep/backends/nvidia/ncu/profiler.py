"""Profiles a cell: all of its launches, or a sample where it makes many. Puts the launches into the record's form."""

import secrets
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from kernelsweep.backends.instrument import InstrumentFactory, JobContext, region_of
from kernelsweep.backends.nvidia.cupti.instruments import LaunchCounter
from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu.call_code import code_evidence
from kernelsweep.backends.nvidia.ncu.calls import profiled_calls
from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.backends.nvidia.ncu.metric_selection import kept_metrics, measured_metrics, requested_metrics
from kernelsweep.backends.nvidia.ncu.ncu_process import NcuProcess
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, Outcome
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Run, Window
from kernelsweep.readers.batch_output import Report
from kernelsweep.stats.launch_grouping import require_more_than_warm_up
from kernelsweep.stats.launch_sampling import WINDOW_LAUNCHES, LaunchSample
from kernelsweep.store import layout

# Runs cells again under another instrument.
Execute = Callable[[Sequence[Run], InstrumentFactory], Iterable[tuple[Run, Outcome]]]

_MAX_FURTHER_WINDOWS = 6
# One cell of a batch may take all of these, and must stay within its time limit.
_BATCH_CUTOFF = 400


class Profiler(NcuProcess):
    """The instrument of the profile stage.

    ncu stops profiling after a few dozen launches for each cell. If it gets that far, a traced run finds all the
    launches, and further runs profile those that are unlike any so far.
    """

    def __init__(self, job: JobContext, execute: Execute, runs: Sequence[Run], folder: Path) -> None:
        options = runs[0].options
        self._chosen = Window(options.get("launch_skip", 0), options.get("launch_count"))
        may_sample = self._chosen == Window() and options.get("sample", True) and runs[0].region.processes == 1
        self._cutoff = min(WINDOW_LAUNCHES * len(runs), _BATCH_CUTOFF + 2 * len(runs)) + 1 if may_sample else None
        super().__init__(job, Window(0, self._cutoff) if may_sample else self._chosen, runs, folder)
        self._job, self._execute = job, execute

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        if run.region.is_a_range and "No kernels were profiled" in self._log and "Available Kernels" not in self._log:
            # ncu does not list the ranges that exist, so let a traced run raise the better error.
            self._counts(run)
        launches, self._units = self._launches_of(run), dict(self._profile.units)
        if self._cutoff and len(self._profile.launches) >= self._cutoff and not self._has_all_launches(run):
            if self._loops(run):
                return self._sampled(run, launches, self._traced[run].evidence)
            launches = self._launches_in(self._profiled_whole[run])
        if not launches:
            raise UnusableOutput("ncu profiled no kernel inside an NVTX range named by the cell's id")
        has_one_call = report.get("calls") == 1 and self._chosen == Window()
        count_launches = None if has_one_call else partial(self._counts, run)
        return self._evidence(run, profiled_calls(launches, region_of(run), self._chosen, count_launches))

    def _has_all_launches(self, run: Run) -> bool:
        counts = self._traced[run].evidence.get("counts")
        return bool(counts) and len(self._launches_of(run)) == sum(map(sum, counts or ()))

    def _loops(self, run: Run) -> bool:
        """Whether to sample it. That needs a trace, and one process, since ncu may count each process's launches."""
        counts = self._traced[run].evidence.get("counts", ())
        return len(counts) == 1 and sum(counts[0]) > WINDOW_LAUNCHES

    @cached_property
    def _profiled_whole(self) -> dict[Run, Outcome]:
        """The cells that the cutoff left unfinished and that are not sampled, profiled again without it."""
        runs = [run for run in self.runs if not (self._has_all_launches(run) or self._loops(run))]
        return dict(self._execute(runs, partial(NcuProcess, self._job, Window())))

    def _sampled(self, run: Run, launches: list[Launch], traced: dict[str, Any]) -> dict[str, Any]:
        require_more_than_warm_up(instances := len(traced["counts"][0]), run.region)
        sample, profiled = LaunchSample(traced["launches"], run.region.skip), dict[int, Launch]()

        def add(new: Sequence[Launch], first: int) -> None:
            positions = sample.add([(launch.kernel, launch.threads) for launch in new], first)
            profiled.update({at: launch for at, launch in zip(positions, new, strict=True) if at is not None})

        add(launches, 0)
        for _attempt in range(_MAX_FURTHER_WINDOWS):
            if not (window := sample.next_window()):
                break
            before, ((_, outcome),) = len(profiled), self._execute([run], partial(NcuProcess, self._job, window))
            # What is missing shows in the coverage.
            if outcome.status == "ok" or not profiled:
                add(self._launches_in(outcome), window.skip)
            if len(profiled) == before:
                break
        if not profiled:
            raise UnusableOutput("ncu and a traced run saw different launches. Set profile.sample: false")
        weights, calls, order = sample.weights(), instances - run.region.skip, sorted(profiled)
        evidence = self._evidence(run, [[profiled[at] for at in order]], [weights[at] / calls for at in order])
        about = {"instances": calls, "launches": sample.launches, "coverage": sample.coverage}
        about |= {"is_complete": sample.is_complete, "has_every_kernel": sample.has_every_kernel}
        # Part of the code could pass for identical.
        return evidence | {"sample": about} | ({} if sample.has_every_kernel else {"code": []})

    def _launches_in(self, outcome: Outcome) -> list[Launch]:
        evidence = _evidence_of(outcome, "in a further run under ncu")
        self._units |= evidence["units"]
        return list(evidence["launches"])

    def _evidence(self, run: Run, calls: list[list[Launch]], weights: list[float] | None = None) -> dict[str, Any]:
        launches = [launch for call in calls for launch in call]
        measured = measured_metrics(launches)
        shown = requested_metrics(self._options, launches, measured, self._names.why_no_value)
        names = kept_metrics(self._options, measured, shown)
        processes = [*dict.fromkeys(launch.process for launch in launches)]

        def stored(launch: Launch) -> list[object]:
            values = [launch.metrics.get(name) for name in names]
            return [launch.kernel, launch.grid, launch.block, values, 0 if weights else processes.index(launch.process)]

        evidence = {
            "metrics": {name: self._units[name] for name in names},
            "shown": shown,
            "instances": [[*map(stored, call)] for call in calls],
            "calls_per_instance": run.region.calls,
            "processes": run.region.processes,
            **({"weights": weights} if weights else {}),
        }
        # The calls are alike, so the first stands for all.
        first = calls[0]
        if ncu.has_sections(self._options):
            evidence["shown"] = [*dict.fromkeys([*shown, *(name for name in names if name in first[0].main_metrics)])]
            evidence["advice"] = [[n, each.kernel, *advice] for n, each in enumerate(first) for advice in each.advice]
        evidence |= code_evidence(launches, weights or [1] * len(launches), str(self._job.root))
        evidence |= {"no_code": self._code_problem} if self._code_problem else {}
        return evidence | ({"report": self._kept_report} if "keep_report" in self._options else {})

    def _counts(self, run: Run) -> list[list[int]]:
        return list(_evidence_of(self._traced[run], "in the traced run that counts the region's calls")["counts"])

    @cached_property
    def _traced(self) -> dict[Run, Outcome]:
        return dict(self._execute(self.runs, partial(LaunchCounter, self._job)))

    @cached_property
    def _kept_report(self) -> str:
        if not self._report_path.exists():
            raise UnusableOutput("ncu wrote no report")
        kept = layout.NCU_REPORTS / f"{self.runs[0].key[:16]}-{secrets.token_hex(4)}.ncu-rep"
        (self._job.root / layout.NCU_REPORTS).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._report_path, self._job.root / kept)
        return str(kept)


def _evidence_of(outcome: Outcome, where: str) -> dict[str, Any]:
    if outcome.status == "ok":
        return outcome.evidence
    raise (MachineFault if outcome.status == "skipped" else UnusableOutput)(f"{where}: {outcome.reason}")
