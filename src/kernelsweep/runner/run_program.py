"""Starts one process for one cell, or for several cells of a batch program, and reads its results."""

import json
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelsweep.backends.instrument import Instrument, InstrumentFactory, cell_id
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.errors import SomeCallsEmpty, UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, NothingSupported, Outcome, describe, judge, with_error_line
from kernelsweep.host.process import Finished, run_process
from kernelsweep.invalidation.find_tool_and_driver_versions import HARNESS
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.readers.batch_output import Report, measurement_details, output_by_cell, read_reports
from kernelsweep.runner import program_environment
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.wait_for_quiet_gpu import monitor_gpu

_SEVERAL_STARTS = "the prefix starts {} several times, and their logs overwrite each other. Move the launcher to `run`"


@dataclass
class Attempt:
    """The results of one process.

    A cell without an outcome must run again, since a failure could neither be traced to it nor ruled out.
    """

    outcomes: dict[Run, Outcome] = field(default_factory=dict)
    unreported: list[Run] = field(default_factory=list)
    # Cells that reported ok, but that must run in a process of their own to confirm it.
    unconfirmed: list[Run] = field(default_factory=list)


PartialResultsCallback = Callable[[dict[Run, Outcome]], None]


def launch(
    workspace: Workspace,
    runs: Sequence[Run],
    make_instrument: InstrumentFactory,
    on_partial_results: PartialResultsCallback | None = None,
) -> Attempt:
    """Runs the cells in one process under an instrument, and returns their outcomes.

    `on_partial_results` is called now and then with what the outcomes would be if the process ended at that point.
    """
    first = runs[0]
    _require_disk_space(workspace)
    with workspace.temporary.acquire() as folder:
        instrument = make_instrument(runs, folder)
        paths = workspace.paths(first.build, first.data)
        paths |= {
            path_placeholders.SCRATCH: str(instrument.scratch),
            path_placeholders.CELLS: str(folder / "cells.jsonl"),
        }
        paths |= {path_placeholders.CACHE: str(cache.folder)} if (cache := workspace.cache_of(first)) else {}
        if first.params is not None:
            Path(paths[path_placeholders.CELLS]).write_bytes(b"".join(_request(workspace, run) for run in runs))
        if instrument.fault_key and (fault := workspace.host_cache.lookup("fault", instrument.fault_key)):
            raise MachineFault(fault)
        try:
            cwd, paths[path_placeholders.ROOT] = program_environment.enter(workspace, first, paths)
            launcher = instrument.launcher()
        except UnusableOutput as problem:
            return Attempt({run: Outcome("failed", str(problem)) for run in runs})
        if launcher:
            _observe_reads_separately(workspace, runs)
        starts = folder / "starts"
        counter = ["sh", "-c", 'echo >> "$0"; exec "$@"', str(starts)] if first.prefix and launcher else []
        try:
            words = fill_paths((*first.prefix, *counter, *launcher, *first.command), paths)
        except UnsafeShellValue as problem:
            return Attempt({run: Outcome("failed", str(problem)) for run in runs})

        def interpret(finished: Finished, readings: dict[str, Any]) -> Attempt:
            attempt = _interpret(runs, finished, instrument)
            shown = shlex.join(map(path_placeholders.show_marks, (*first.prefix, *first.command)))
            for outcome in attempt.outcomes.values():
                outcome.evidence |= {"command": shown, **readings}
                if outcome.status != "ok":
                    outcome.log = describe(shlex.join(words), finished) + instrument.log()
            return attempt

        env = program_environment.environment(workspace, first, cwd, paths) | instrument.env()
        watch = workspace.reads.watch(runs, _command_words(runs)) if first.is_observed and not launcher else None

        def record_reads(has_ended: bool) -> None:
            if watch:
                accesses = program_environment.accesses_in_project(workspace, first, watch.accesses(), has_ended)
                reads = workspace.reads.note(runs, watch, [*accesses, *(cache.sources() if cache else ())])
                if cache:
                    cache.note(reads.files)

        def report_so_far(so_far: Finished) -> None:
            if on_partial_results and not workspace.disk_full_reason():
                record_reads(has_ended=False)
                on_partial_results(interpret(so_far, {}).outcomes)

        env = watch.env_for(words[0], cwd, env) if watch else env
        with monitor_gpu(workspace, first) as readings:
            finished = run_process(
                words,
                timeout=first.timeout,
                cwd=cwd,
                env=env,
                shows_progress=_BatchProgress(runs, instrument.repeats_the_program) if len(runs) > 1 else None,
                on_output=report_so_far if on_partial_results and len(runs) > 1 else None,
            )
        _require_disk_space(workspace)
        record_reads(has_ended=True)
        if counter and starts.exists() and starts.stat().st_size > 1:
            return Attempt({run: Outcome("failed", _SEVERAL_STARTS.format(Path(launcher[0]).name)) for run in runs})
        try:
            instrument.observe(finished)
        except MachineFault as found:
            workspace.host_cache.note(str(found), "fault", instrument.fault_key)
            raise
        return interpret(finished, readings)


def _observe_reads_separately(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Finds out which files a program reads when it runs under a launcher, where nothing can be preloaded.

    Unless another stage has already observed its reads, the program runs once without the launcher.
    """
    if unknown := [run for run in runs if not workspace.reads.reuse_from_another_stage(run)]:
        launch(workspace, unknown, Instrument)


def _command_words(runs: Sequence[Run]) -> list[str]:
    values = {str(value) for run in runs for value in (run.params or {}).values()}
    return [*runs[0].prefix, *runs[0].command, *runs[0].env.values(), *values]


def _require_disk_space(workspace: Workspace) -> None:
    if no_room := workspace.disk_full_reason():
        raise MachineFault(no_room)


class _BatchProgress:
    """Tells when output holds a new cell's report, which restarts the time limit.

    So each cell of a batch gets the whole limit, once for each start of the program.
    """

    def __init__(self, runs: Sequence[Run], repeats: bool) -> None:
        self._waiting = {cell_id(run) for run in runs}
        self._next_start = {*self._waiting} if repeats else set()
        self._partial_line = bytearray()

    def __call__(self, piece: bytes) -> bool:
        self._partial_line += piece
        if b"\n" not in piece:
            return False
        lines, _, self._partial_line = self._partial_line.rpartition(b"\n")
        reported = read_reports(lines.decode(errors="replace"), self._waiting)
        self._waiting -= reported.keys()
        self._waiting = self._waiting or {*self._next_start}
        return bool(reported)


def _request(workspace: Workspace, run: Run) -> bytes:
    """One cell's line in the file that a batch program gets as {cells}."""
    path = workspace.paths(None, run.data).get(path_placeholders.DATASET)
    request: dict[str, object] = {"id": cell_id(run), "stage": run.stage, "path": path, "params": run.params}
    # Other programs may refuse fields that they do not know.
    if run.stage == "timing" and HARNESS in (*run.tools, *(run.build.tools if run.build else ())):
        request |= run.checks._asdict()
    return os.fsencode(json.dumps(request, ensure_ascii=False) + "\n")


def _interpret(runs: Sequence[Run], finished: Finished, instrument: Instrument) -> Attempt:
    first = runs[0]
    problem = instrument.adjust_problem(judge(finished, first.patterns, first.timeout, instrument.has_timing))
    if first.params is None:
        return Attempt({first: problem or _measured(first, finished, {}, instrument)})

    reports = read_reports(f"{finished.stdout}\n{finished.stderr}", {cell_id(run) for run in runs})
    attempt = Attempt(unreported=[run for run in runs if cell_id(run) not in reports])
    # A crash is the fault of a cell that had not reported yet. Those that had are valid, unless the patterns say not.
    died_later = (
        attempt.unreported
        and instrument.survives_a_crash
        and not judge(replace(finished, crash=None, timed_out=False), first.patterns, first.timeout)
    )
    # The last to report may have crashed while cleaning up.
    unconfirmed = set(list(reports)[-1:] if problem else [])
    if len(runs) > 1 and first.patterns.require:
        # One cell's output must not meet the requirement for another.
        own = output_by_cell(finished.stdout, reports)
        unconfirmed |= {cell for cell in reports if judge(Finished(own.get(cell, "")), first.patterns, first.timeout)}
    for run in runs:
        report = reports.get(cell_id(run))
        is_overridden = len(runs) == 1 and problem and problem.status in ("wrong", "timeout")
        if report and report["status"] != "ok" and not (is_overridden and report["status"] != "wrong"):
            attempt.outcomes[run] = _reported_failure(report)
        elif report and (not problem or died_later):
            if cell_id(run) in unconfirmed:
                attempt.unconfirmed.append(run)
            else:
                attempt.outcomes[run] = _measured(run, finished, report, instrument)
        elif len(runs) == 1:
            silent = with_error_line("the program printed no result line for this cell", finished)
            attempt.outcomes[run] = problem or Outcome("failed", silent)
    return attempt


def _reported_failure(report: Report) -> Outcome:
    status, reason = report["status"], report.get("reason")
    if status in ("wrong", "unsupported"):
        return Outcome(status, str(reason or f"the program reported the cell as {status}"))
    return Outcome("failed", f"the program reported the status {status!r}: {reason or 'no reason given'}")


def _measured(run: Run, finished: Finished, report: Report, instrument: Instrument) -> Outcome:
    try:
        evidence = instrument.read(run, finished, report) | measurement_details(report)
    except SomeCallsEmpty as problem:
        # Its outputs were poisoned before each call, so this needs no comparison.
        if report.get("checked_calls") and not run.region.ignore:
            return Outcome("wrong", f"{problem}, and so cannot have written their outputs")
        return Outcome("failed", str(problem))
    except UnusableOutput as problem:
        return Outcome("failed", str(problem))
    except NothingSupported as reason:
        return Outcome("unsupported", str(reason))
    return Outcome("ok", evidence=evidence)
