"""Turns a process's exit code and output into a status, a reason and a log."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kernelsweep.errors import CheckFailed
from kernelsweep.host.process import Finished, describe_exit
from kernelsweep.model.builds_and_runs import Patterns

# Follows a file's name, in the reason of a cell that was skipped for it.
CHANGED_DURING_THE_SWEEP = "changed during the sweep"

_LOG_CHARACTERS = 8000
_LAST_CHARACTERS = 1 << 20
# Most reliable first: a probe that fails and is ignored also says "error". "Stop." ends make's own fatal errors.
_ERROR_PATTERNS = (r"\berror:|Error:|undefined reference|\*\*\* .* Stop\.$", r"\berror\b")


@dataclass
class Outcome:
    """The result of one stage of one cell, before it is stored as a record."""

    status: str
    reason: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    log: str | None = None
    # A crash or time-out, which `retries` applies to.
    is_retryable: bool = False


class MachineFault(Exception):
    """This machine cannot run the stage. Nothing is stored, and the message gives the remedy."""


class NothingSupported(Exception):
    """The program's report marks every case as unsupported."""


def judge(finished: Finished, patterns: Patterns, timeout: float, has_timing: bool = False) -> Outcome | None:
    """What went wrong with a process, or None. The order of these tests is part of the interface."""
    # A failure counts even if a progress line has since been drawn over it.
    redrawn = patterns.forbid if finished.redrawn else ()
    if line := first_match(patterns.forbid, finished) or first_match(redrawn, Finished(finished.redrawn)):
        return Outcome("wrong", f"forbidden output: {line}")
    if finished.timed_out:
        return Outcome("timeout", f"no result within {timeout:g} s", is_retryable=True)
    unsupported = first_match(patterns.unsupported, finished)
    if unsupported and not has_timing and not first_match(patterns.require, finished):
        return Outcome("unsupported", unsupported)
    if finished.crash:
        return Outcome("failed", with_error_line(finished.crash, finished), is_retryable=True)
    for pattern in patterns.require:
        if not first_match((pattern,), finished):
            return Outcome("wrong", f"the output lacks the required '{pattern}'")
    return None


def with_exit_codes(finished: Finished, codes: tuple[int, ...]) -> Finished:
    """The process as it counts if these exit codes, and no others, mean success."""
    if (code := finished.exit_code) is None or codes == (0,):
        return finished
    return replace(finished, crash=None if code in codes else f"{describe_exit(code)}, and exit_codes is {[*codes]}")


def exit_code_remedy(finished: Finished) -> str | None:
    """How to accept the process's exit code, unless it is a shell's own or the output tells of an error."""
    if finished.exit_code not in range(1, 126) or _error_lines(finished):
        return None
    return "If that code means success, list it in exit_codes"


def with_error_line(problem: str, finished: Finished) -> str:
    """The problem, followed by the line of output that most likely gives its cause."""
    causes = _error_lines(finished)[:1] or finished.stderr[-_LAST_CHARACTERS:].strip().splitlines()[-1:]
    return f"{problem}: {causes[0][:300]}" if causes else problem


def _error_lines(finished: Finished) -> list[str]:
    # Splitting all of a huge output into lines would take gigabytes.
    stdout, stderr = finished.stdout[-_LAST_CHARACTERS:], finished.stderr[-_LAST_CHARACTERS:]
    lines = [line.strip() for line in f"{stdout}\n{stderr}".splitlines()[-400:]]
    return [line for sign in _ERROR_PATTERNS for line in lines if re.search(sign, line)]


def describe(command: str, finished: Finished) -> str:
    """A command and its shortened output, for a log."""
    streams = {"stdout": finished.stdout, "stderr": finished.stderr}
    return f"$ {command}\n" + "".join(f"--- {name}\n{shorten(text)}\n" for name, text in streams.items() if text)


def shorten(text: str) -> str:
    """Cuts the middle out of a long text. A compiler's first error is at the start, and a crash's at the end."""
    if len(text) <= _LOG_CHARACTERS:
        return text.rstrip("\n")
    half = _LOG_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}".rstrip("\n")


def first_match(patterns: tuple[str, ...], finished: Finished) -> str | None:
    for pattern in patterns:
        for text in (finished.stdout, finished.stderr):
            if match := re.search(pattern, text, re.MULTILINE):
                start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 100)
                return text[start : start + 300].split("\n")[0].strip() or f"/{pattern}/"
    return None


def require_success(what: str, finished: Finished, remedies: Mapping[str, str]) -> None:
    """Raises `CheckFailed` if the process failed, with the remedy of the first pattern found in its output.

    The last pattern should be empty, so that one always matches.
    """
    if finished.crash:
        output = finished.stdout + finished.stderr
        remedy = next(remedy for pattern, remedy in remedies.items() if re.search(pattern, output))
        raise CheckFailed(with_error_line(f"{what} {finished.crash}", finished), remedy)
