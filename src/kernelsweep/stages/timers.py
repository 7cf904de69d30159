"""The timers, which take a process's samples: nanoseconds for one call, by case.

The CUPTI timer is in `backends/nvidia/cupti/instruments.py`, and `model/timer_registry.py` lists them all.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from kernelsweep.backends.instrument import Instrument, with_secondary_measures
from kernelsweep.config.row_conditions import row_filter
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import NothingSupported
from kernelsweep.host.process import OUTPUT_LIMIT_BYTES, Finished
from kernelsweep.model.builds_and_runs import Run, is_read_from_output
from kernelsweep.model.measure_registry import LATENCY, TIME
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.readers.batch_output import Report, samples_in
from kernelsweep.readers.printed_numbers import valid_time
from kernelsweep.readers.printed_times import NoTiming, Timings, read_samples, spread_warnings
from kernelsweep.readers.text import file_text
from kernelsweep.readers.timing_formats import read_format
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.stats.launch_grouping import after_warm_up


def make_timer(workspace: Workspace, runs: Sequence[Run], folder: Path) -> Instrument:
    # Imported by name, so that no other timer waits for the CUPTI timer's numpy to load.
    make = resolve_name(f"kernelsweep.{TIMERS[runs[0].options['timer']].instrument}")
    instrument: Instrument = make(workspace, runs, folder)
    return instrument


class HostTimer(Instrument):
    """The base class of the timers that load nothing into the program."""

    def __init__(self, _workspace: Workspace, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)


class WallTimer(HostTimer):
    """The timer that takes the wall-clock time of the whole process."""

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        return with_secondary_measures({"samples": {"": _per_call(run, [valid_time(finished.wall_ns)])}}, run, report)


class ReportTimer(HostTimer):
    """The timer that reads `time_ns` from a batch program's result lines."""

    field = TIME.columns.value

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        if not (samples := samples_in(report, self.field)):
            remedy = "Print it, or choose another timing.timer"
            raise UnusableOutput(f"the cell's result line has no {self.field}. {remedy}")
        return with_secondary_measures(_evidence(run, Timings({"": samples})), run, report)


class LatencyTimer(ReportTimer):
    """The timer that reads `latency_ns` from a batch program's result lines. No tracer is loaded."""

    field = LATENCY.columns.value


class OutputTimer(HostTimer):
    """The timer that reads a program's output by a pattern or in a known format. Its process has only one cell."""

    def observe(self, finished: Finished) -> None:
        self._timings, self._problem = Timings(), None
        try:
            self._timings = printed_timings(self.runs[0], finished, self.scratch)
        except UnusableOutput as problem:
            self._problem = problem

    @property
    def has_timing(self) -> bool:
        return bool(self._timings.samples)

    def read(self, run: Run, finished: Finished, report: Report) -> dict[str, Any]:
        if self._problem:
            raise self._problem
        evidence = _evidence(run, self._timings)
        if warnings := [*self._timings.warnings, *spread_warnings(evidence["samples"])]:
            evidence["output_warnings"] = warnings
        return with_secondary_measures(evidence, run, report)


def output_timer(workspace: Workspace, runs: Sequence[Run], folder: Path) -> HostTimer:
    """The timer for what a program prints: by a pattern or a format if one is set, or else from its result lines."""
    return (OutputTimer if is_read_from_output(runs[0].options) else ReportTimer)(workspace, runs, folder)


def printed_timings(run: Run, finished: Finished, scratch: Path) -> Timings:
    """The times that a process reported: in its output, or in a file in its scratch folder."""
    options = run.options
    streams = [finished.stdout, finished.stderr]
    if file := options.get("file"):
        if not _is_readable(scratch / file):
            raise UnusableOutput(
                f"the program left no file {{scratch}}/{file} of at most {OUTPUT_LIMIT_BYTES >> 20} MiB"
            )
        streams = [file_text((scratch / file).read_bytes())]
    if options["pattern"]:
        return Timings(read_samples(streams, options["pattern"], options["unit"]))

    rows = row_filter(options["rows"]) if "rows" in options else None
    read = partial(
        read_format, options["format"], unit=options["unit"], columns=options.get("columns"), row_filter=rows
    )
    found = {}
    # A report in a file comes first, since nothing else can have been printed into it.
    for path in [] if file else filter(_is_readable, sorted(scratch.rglob("*"))):
        with suppress(NoTiming):
            found[str(path.relative_to(scratch))] = read(file_text(path.read_bytes()))
    if len(found) > 1:
        raise UnusableOutput(f"several files in {{scratch}} have times: {', '.join(found)}. Name one in timing.file")
    timings = next(iter(found.values())) if found else read(streams[0])
    # In some formats, the only way to skip a case is to report an error.
    for case, reason in list(timings.failed.items()):
        if any(re.search(pattern, reason) for pattern in run.patterns.unsupported):
            timings.unsupported[case] = timings.failed.pop(case)
    return timings


def _is_readable(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= OUTPUT_LIMIT_BYTES


def _evidence(run: Run, timings: Timings) -> dict[str, Any]:
    timings.require_no_failure()
    if (expected := run.options.get("cases")) and len(timings.cases) != expected:
        raise UnusableOutput(f"expected {expected} cases, but the output has {len(timings.cases)}")
    if not timings.samples:
        case, reason = next(iter(timings.unsupported.items()))
        raise NothingSupported(f"no case is supported, such as {case}: {reason}")
    evidence: dict[str, Any] = {"samples": {case: _per_call(run, times) for case, times in timings.samples.items()}}
    unsupported = {case: why for case, why in timings.unsupported.items() if case not in timings.samples}
    return evidence | ({"unsupported": unsupported} if unsupported else {})


def _per_call(run: Run, instances: list[float]) -> list[float]:
    return [time_ns / run.region.calls for time_ns in after_warm_up(instances, run.region)]
