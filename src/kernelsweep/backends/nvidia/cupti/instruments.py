"""The instruments that use CUPTI: for the trace stage, for the `cupti` timer, and to count a profile's launches.

The activity comes from the injected tracer, or from the log of a program that is a CUPTI client itself.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelsweep.backends.instrument import Instrument, JobContext, region_of, with_secondary_measures
from kernelsweep.backends.nvidia.cupti.client_log import read_cupti_log
from kernelsweep.backends.nvidia.cupti.other_clients import blamed_on_the_tool, was_refused
from kernelsweep.backends.nvidia.cupti.trace_files import OWN_CLIENT, read_traces, saw_other_cupti_client
from kernelsweep.backends.nvidia.cupti.tracer import tracer_library, tracing_env
from kernelsweep.backends.nvidia.cupti.tracer_start import read_tracer_start
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, Outcome
from kernelsweep.host.process import Finished
from kernelsweep.model.activity_columns import pack, trace_from_log
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.model.trace_activities import API_CALLS, GPU_WORK
from kernelsweep.readers.batch_output import Report
from kernelsweep.readers.kernel_names import kernel_digest
from kernelsweep.readers.printed_numbers import valid_time
from kernelsweep.readers.text import file_text
from kernelsweep.stats.trace_regions import Timeline
from kernelsweep.stats.traced_calls import Calls, instances_by_process, traced_calls


class Tracer(Instrument):
    """The instrument that traces a process with CUPTI, and reads the activities of each cell's calls."""

    survives_a_crash = False

    def __init__(self, job: JobContext, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        self._log_name = runs[0].options.get("log")
        self._library = tracer_library(job.root) if self._log_name is None else None
        # A timing and a profile need only what was launched.
        self._is_full = runs[0].stage == "trace"

    def env(self) -> dict[str, str]:
        return tracing_env(self._library, self.folder, self._is_full) if self._library else {}

    def read_ahead(self) -> None:
        # A fault is raised again for each cell.
        with suppress(UnusableOutput):
            _ = self._library and self.timelines

    def observe(self, finished: Finished) -> None:
        self._finished = finished
        start = read_tracer_start(self.folder)
        if start.fault:
            raise MachineFault(start.fault)
        self.loaded_versions = {"cupti": start.version} if start.version else {}

    def adjust_problem(self, problem: Outcome | None) -> Outcome | None:
        if problem and self._library and (was_refused(self._finished) or saw_other_cupti_client(self.folder)):
            return blamed_on_the_tool(problem, OWN_CLIENT)
        return problem

    @cached_property
    def timelines(self) -> list[Timeline]:
        traces = read_traces(self.folder) if self._library else [trace_from_log(read_cupti_log(self._own_log()))]
        return [Timeline(trace, with_host=self._is_full) for trace in traces]

    def calls(self, run: Run) -> Calls:
        try:
            return traced_calls(self.timelines, region_of(run))
        except UnusableOutput as problem:
            if OWN_CLIENT not in str(problem) and saw_other_cupti_client(self.folder):
                raise UnusableOutput(f"{problem}. The cause may be that {OWN_CLIENT}") from None
            raise

    def warning_flags(self) -> dict[str, Any]:
        return {"own_client": True} if any(line.trace.may_have_own_client for line in self.timelines) else {}

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return {
            "activities": pack(self.calls(run).in_order()),
            "calls_per_instance": run.region.calls,
            "processes": run.region.processes,
            **self._recorded_kinds,
            **self.warning_flags(),
        }

    @cached_property
    def _recorded_kinds(self) -> dict[str, bool]:
        """Which kinds of activity were recorded, so that a metric of the others is null and not zero."""
        traces = [timeline.trace for timeline in self.timelines if timeline.trace.has((*GPU_WORK, *API_CALLS, "fault"))]
        return {
            "has_api_calls": any(trace.has(API_CALLS) for trace in traces),
            "has_unified_memory": any(trace.watches_unified_memory for trace in traces),
        }

    def _own_log(self) -> str:
        if not self._log_name:
            return f"{self._finished.stderr}\n{self._finished.stdout}"
        if not (self.scratch / self._log_name).is_file():
            raise UnusableOutput(f"the program left no file {{scratch}}/{self._log_name}")
        return file_text((self.scratch / self._log_name).read_bytes())


class CuptiTimer(Tracer):
    """The timer that takes a process's samples from its trace: how long each call kept the GPU busy."""

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        calls = self.calls(run)
        times = calls.busy_ns(side_by_side=run.region.processes > 1).tolist()
        samples = {"": [valid_time(time_ns / run.region.calls) for time_ns in times]}
        evidence = {"samples": samples, **self.warning_flags()}
        if run.build:
            # Short, since every process stores them.
            evidence["kernels"] = sorted({kernel_digest(name) for name in calls.kernel_names()})
        return with_secondary_measures(evidence, run, report)


class LaunchCounter(Tracer):
    """The instrument that lists the kernel launches in each instance of a region, from a CUPTI trace.

    ncu names the range that a launch is in, but not which instance of it. This evidence is never stored.
    """

    def env(self) -> dict[str, str]:
        return super().env() | {"KERNELSWEEP_TRACE_THREADS": "1"}

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        found = instances_by_process(self.timelines, region_of(run))
        counts = [instances.count_of(("kernel",)).tolist() for instances in found]
        return {"counts": counts, "launches": Calls(found).launches()}
