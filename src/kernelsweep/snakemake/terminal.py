"""What the workflow shows while it runs and when it ends, under plain Snakemake and under `kernelsweep run`.

Throughout, `workflow` is Snakemake's object of that name.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.present.progress_display import ProgressDisplay, print_progress
from kernelsweep.snakemake import COMPARING_VARIABLE
from kernelsweep.snakemake.dry_run_summary import dry_run_summary
from kernelsweep.snakemake.messages import MessageFilter
from kernelsweep.store import layout
from kernelsweep.store.jobs import Job
from kernelsweep.store.progress import JobProgress, read_progress

_NOTHING_TO_DO = "Nothing to be done: everything is up to date."
_ACTIVITIES = {
    "parse": "reading the results",
    "summary": "writing the summary",
    "figure": "drawing figures",
    "table": "writing tables",
    "html_report": "writing the report",
}


class Terminal:
    """The output under plain Snakemake: progress lines among Snakemake's own, and the overview at the end."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    def on_planned(self, jobs: Iterable[Job], at_once: int) -> None:
        """Takes the sweep's measuring jobs, and how many jobs may run at once."""

    def on_start(self) -> None:
        if self._wants_progress():
            print_progress(Path.cwd())

    def on_jobs_ended(self) -> None:
        """Called before the job files are removed, and before any closing message."""

    def on_success(self) -> None:
        print_overview(Path.cwd())

    def _wants_progress(self) -> bool:
        return not {"ALL", "PROGRESS"} & {each.name for each in self._workflow.output_settings.quiet or ()}


class QuietTerminal(Terminal):
    """The output of `kernelsweep run`: one progress display, then the answer and where the files are.

    It follows Snakemake's messages and not its handlers, which a user's Snakefile may replace, and which do not run
    when there is nothing to do.
    """

    def __init__(self, workflow: Any, messages: MessageFilter) -> None:
        super().__init__(workflow)
        self._messages = messages
        # Known once Snakemake executes the workflow, as opposed to listing or drawing it.
        self._root: Path | None = None
        self._planned: list[Job] | None = None
        self._at_once = 1
        # How many jobs Snakemake will run for each rule. Empty if there is nothing to do.
        self._job_counts: dict[str, int] = {}
        self._activity = "planning"
        self._display: ProgressDisplay | None = None
        messages.listener = self

    def on_planned(self, jobs: Iterable[Job], at_once: int) -> None:
        self._planned, self._at_once = [*jobs], at_once

    def on_start(self) -> None:
        """The display has been running since before the planning."""

    def on_jobs_ended(self) -> None:
        if self._display:
            self._display.stop()

    def on_success(self) -> None:
        """The overview waits for `on_exit`."""

    def on_event(self, event: str, details: dict[str, Any]) -> None:
        if event == "workflow_started":
            self._root = Path.cwd()
            if self._wants_progress():
                # A debugger's prompt would be erased.
                may_redraw = self._messages.is_quiet and not self._workflow.execution_settings.debug
                self._display = ProgressDisplay(self._progress, lambda: self._activity, may_redraw)
        elif event == "run_info" and "stats" in details:
            self._job_counts = details["stats"]
        elif event == "job_info" and not self._is_dry_run:
            self._activity = _ACTIVITIES.get(details["rule_name"], f"running rule {details['rule_name']}")

    def on_exit(self, has_succeeded: bool) -> None:
        self.on_jobs_ended()
        if self._root is None:
            return
        logs = [f"Log: {_as_shown(log)}" for log in self._workflow.logger_manager.get_logfile()[:1]]
        if not has_succeeded:
            # Before the first job, the log has only the error that has just been shown.
            with suppress(OSError):
                sys.stderr.write("".join(f"{line}\n" for line in logs if self._job_counts))
        elif self._is_dry_run:
            due = [job for job in self._planned or () if job.stage in self._job_counts]
            summary = dry_run_summary(self._root, due, self._job_counts, self._at_once)
            _print_lines([summary if self._job_counts else _NOTHING_TO_DO])
        else:
            _print_lines([_NOTHING_TO_DO] if self._messages.is_quiet and not self._job_counts else [])
            has_answer = self._planned is not None and print_overview(self._root)
            _print_lines([_where_the_answer_is(self._root), *logs] if has_answer else logs)

    @property
    def _is_dry_run(self) -> bool:
        return bool(self._workflow.output_settings.dryrun)

    def _progress(self) -> list[JobProgress]:
        # Otherwise the files on disk are those of another sweep.
        if not (self._root and self._planned and self._job_counts) or self._is_dry_run:
            return []
        # An option such as --until leaves out some of the planned stages.
        return [job for job in read_progress(self._root) if job.stage in self._job_counts]


def terminal_for(workflow: Any) -> Terminal:
    return QuietTerminal(workflow, MessageFilter.installed) if MessageFilter.installed else Terminal(workflow)


def print_overview(root: Path) -> bool:
    """Prints the summary table if it is up to date, and returns whether it was.

    It is not after a run that stopped before the summary, as with --until.
    """
    if is_current := _is_newer(root / layout.OVERVIEW, root / layout.PARTS_IN_USE):
        _print_bytes((root / layout.OVERVIEW).read_bytes() + b"\n")
    return is_current


def _where_the_answer_is(root: Path) -> str:
    if all(_is_newer(root / layout.REPORT, root / source) for source in (layout.SUMMARY, layout.REPORT_SPEC)):
        return f"Report: {_as_shown(root / layout.REPORT)}"
    return f"Summary: {_as_shown(root / layout.SUMMARY)}"


def _is_newer(output: Path, source: Path) -> bool:
    return output.exists() and source.exists() and output.stat().st_mtime >= source.stat().st_mtime


def _as_shown(path: Path | str) -> str:
    """The path from the current folder if it lies below it. By now, Snakemake has returned from any --directory."""
    here = Path.cwd().parent if COMPARING_VARIABLE in os.environ else Path.cwd()
    return os.path.relpath(path, here) if Path(path).is_relative_to(here) else str(path)


def _print_lines(lines: Iterable[str]) -> None:
    _print_bytes(b"".join(os.fsencode(line) + b"\n" for line in lines))


def _print_bytes(content: bytes) -> None:
    """Prints bytes, since the terminal's encoding may lack the table's line character or a letter of a name."""
    sys.stdout.flush()
    # A file of its own, so that under `| head` nothing is left for Python to flush at exit.
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(content)
