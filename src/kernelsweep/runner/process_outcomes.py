"""Gives each cell of an ended process its outcome, from the exit code, the output and the instrument."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kernelsweep.backends.instrument import Instrument, cell_id
from kernelsweep.errors import SomeCallsEmpty, UnusableOutput
from kernelsweep.host.failure_reasons import (
    NothingSupported,
    Outcome,
    exit_code_remedy,
    judge,
    with_error_line,
    with_exit_codes,
)
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.readers.batch_output import Report, measurement_details, output_by_cell, read_reports


@dataclass
class Attempt:
    """The results of one process.

    A cell without an outcome must run again, since a failure could neither be traced to it nor ruled out.
    """

    outcomes: dict[Run, Outcome] = field(default_factory=dict)
    unreported: list[Run] = field(default_factory=list)
    # Cells that reported ok, but that must run in a process of their own to confirm it.
    unconfirmed: list[Run] = field(default_factory=list)


def interpret(runs: Sequence[Run], finished: Finished, instrument: Instrument) -> Attempt:
    first = runs[0]
    finished = with_exit_codes(finished, first.exit_codes)
    problem = instrument.adjust_problem(_problem(first, finished, instrument.has_timing))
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
            attempt.outcomes[run] = _without_exit_code(problem, run) or Outcome("failed", silent)
    return attempt


def _problem(run: Run, finished: Finished, has_timing: bool) -> Outcome | None:
    problem = judge(finished, run.patterns, run.timeout, has_timing)
    # A batch program follows our protocol, in which success is 0.
    may_be_success = run.exit_codes == (0,) and run.params is None
    if problem and problem.status == "failed" and may_be_success and (remedy := exit_code_remedy(finished)):
        return replace(problem, reason=f"{str(problem.reason).rstrip('.')}. {remedy}")
    return problem


def _without_exit_code(problem: Outcome | None, run: Run) -> Outcome | None:
    """For a `call`, the error alone. The user wrote no program, and so its exit code says nothing."""
    if problem and problem.reason and run.is_a_call:
        return replace(problem, reason=problem.reason.removeprefix("exited with code 1: error: "))
    return problem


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
