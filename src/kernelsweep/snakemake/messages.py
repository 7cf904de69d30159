"""Decides which of Snakemake's messages `kernelsweep run` shows: warnings and errors, and what an option asks for.

Snakemake's log file still gets them all. This module is loaded before Snakemake, so it imports nothing slow.
"""

import logging
import re
import sys
from contextlib import suppress
from typing import Any, Protocol, TextIO

from kernelsweep.snakemake.job_errors import JobErrors

_LOGGER, _TERMINAL_HANDLER = "snakemake.logging", "DefaultStreamHandler"
# Snakemake tags most messages with an event, but not these. A rewording would only cost or add a line.
_NOISE = ("Assuming unrestricted shared filesystem usage", "Exiting because a job execution failed")
_SOME_JOB_FAILED = "At least one job did not complete successfully"
_STOPPING, _RETRYING = "Terminating processes on user request", "Trying to restart job"
_PROFILE_NOTE = re.compile(r"Using .* for setting default command line arguments\.")
_USAGE = re.compile(r"\S*usage: .*--dry-run", re.DOTALL)


class Listener(Protocol):
    """The part of our workflow that prints in Snakemake's place."""

    def on_event(self, event: str, details: dict[str, Any]) -> None: ...

    def on_exit(self, has_succeeded: bool) -> None: ...


class MessageFilter:
    """Stands between Snakemake's logger and the terminal.

    It hides information only once our workflow starts to execute, so options such as --list and --summary still print.
    """

    # None under plain Snakemake.
    installed: "MessageFilter | None" = None

    def __init__(self, verbosity: int) -> None:
        self.listener: Listener | None = None
        self._verbosity = verbosity
        self._logger = logging.getLogger(_LOGGER)
        self._handler: logging.Handler | None = None
        self._job_errors = JobErrors()
        self._is_executing = self._is_stopping = False

    def install(self) -> None:
        MessageFilter.installed = self
        self._logger.addFilter(self._observe)
        if not self._verbosity:
            sys.stderr = _WithoutUsage(sys.stderr)
            # On a full disk, each message for the log would print a traceback.
            logging.raiseExceptions = False

    @property
    def is_quiet(self) -> bool:
        """False under --verbose and --debug-dag, and where a logger plugin has taken over the terminal."""
        return self._handler is not None and not self._logger.isEnabledFor(logging.DEBUG)

    def _observe(self, record: logging.LogRecord) -> bool:
        """Sees each message before any handler does."""
        # Snakemake makes its handler later than this filter, and offers no hook.
        for handler in self._logger.handlers:
            if handler.name == _TERMINAL_HANDLER and handler is not self._handler:
                self._handler = handler
                handler.filters.insert(0, self._is_shown)
        event = _event_of(record)
        if self.listener and event:
            self._is_executing |= event == "workflow_started"
            self.listener.on_event(event, vars(record))
        return record.levelno > logging.DEBUG or self._verbosity != 1 or event == "debug_dag"

    def _is_shown(self, record: logging.LogRecord) -> bool:
        """Whether Snakemake is to print the message. Its warnings and errors are printed here, always to stderr."""
        if not self.is_quiet:
            return True
        text = str(record.msg)
        if text.startswith(_NOISE):
            return False
        if not self._is_executing and record.levelno < logging.ERROR:
            return True
        if text.startswith(_STOPPING):
            self._is_stopping = True
            _print("kernelsweep: interrupted.")
        elif text.startswith(_RETRYING) and not self._is_stopping:
            _print("kernelsweep: trying that job again.")
        elif record.levelno >= logging.WARNING and _SOME_JOB_FAILED not in text:
            _print(self._describe_problem(record))
        # Snakemake drops these itself, unless -p asks for them.
        return _event_of(record) == "shellcmd"

    def _describe_problem(self, record: logging.LogRecord) -> str:
        if _event_of(record) == "job_error":
            # The jobs that an interrupt has ended did nothing wrong.
            return "" if self._is_stopping else self._job_errors.describe(vars(record))
        if self._job_errors.keep_failed_command(str(record.msg)):
            return ""
        return self._handler.format(record) if self._handler else str(record.msg)


class _WithoutUsage:
    """Stderr without what Snakemake's argument parser prints past the logger: its long usage, and its profiles."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._follows_usage = self._follows_note = False

    def write(self, text: str) -> int:
        is_usage, is_note = bool(_USAGE.match(text)), bool(_PROFILE_NOTE.fullmatch(text))
        if self._follows_usage:
            problem = text.split("error: ", 1)[-1].rstrip(".\n")
            self._stream.write(f"kernelsweep: {problem}. See `kernelsweep run --help`.\n")
        elif not (is_usage or is_note or (self._follows_note and text == "\n")):
            self._stream.write(text)
        self._follows_usage, self._follows_note = is_usage, is_note
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _event_of(record: logging.LogRecord) -> str:
    event = getattr(record, "event", None) or ""
    return str(getattr(event, "value", event))


def _print(text: str) -> None:
    # After a hang-up the terminal is gone, and Snakemake must still get to cancel its jobs.
    with suppress(OSError):
        sys.stderr.write(text and f"{text.rstrip()}\n")
        sys.stderr.flush()
