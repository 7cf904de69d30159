"""Runs a check under compute-sanitizer, and reads the errors in its log."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.instrument import CheckReader, JobContext
from kernelsweep.backends.nvidia.cupti.other_clients import blamed_on_the_tool, was_refused
from kernelsweep.backends.nvidia.toolkit import find_sanitizer
from kernelsweep.host.failure_reasons import MachineFault, Outcome, shorten
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.model.sanitizer_messages import CANNOT_RUN, GAVE_UP, STARTED_LATE

_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (?:.*\()?([0-9]+) error")
_CANNOT_RUN, _GAVE_UP = re.compile("|".join(CANNOT_RUN)), re.compile(GAVE_UP)
_PROGRAM_ERROR = re.compile(
    r"(Error: )?(Invalid |Race reported|Potential .*hazard|Uninitialized |Barrier error|Warp error|Leaked |Trace/break"
    r"|Misaligned|Illegal |Out-of-range|Hardware exception|Malloc/Free|Use-|Host API|Warpgroup|Stack overflow"
    r"|Deadlock detected|Tensor Memory|Unused memory)"
)
# Any other error that is the program's has a place in it.
_PLACE = re.compile(r" +(at \S|by thread )")
_OWN_CLIENT = (
    "the program has its own CUPTI client, which cannot run under compute-sanitizer. "
    "Turn the client off in the check, or remove check.sanitizer"
)


class Sanitizer(CheckReader):
    """The instrument that runs a check under compute-sanitizer, and turns the errors in its log into a status."""

    # Its log does not say which cell of a batch an error is in.
    survives_a_crash = False

    def __init__(self, job: JobContext, runs: Sequence[Run], folder: Path) -> None:
        super().__init__(runs, folder)
        self._devices = job.gpu_uuids(runs[0])
        self._tool = runs[0].options["sanitizer"]
        self._log_path = folder / "sanitizer.log"
        self._is_this_programs_fault = False

    @property
    def fault_key(self) -> object:
        return None if self._is_this_programs_fault else ("sanitizer", self._tool, self._devices, self.runs[0].prefix)

    def launcher(self) -> list[str]:
        if not (program := find_sanitizer()):
            raise MachineFault("compute-sanitizer is not installed where the job ran")
        # Libraries probe with calls that are meant to fail, so a failed call is left for the program to judge.
        words = [program, "--tool", self._tool, "--target-processes", "all", "--report-api-errors", "no"]
        # The cell's own time limit applies while the program gets ready to use CUDA.
        return [*words, "--launch-timeout", "0", "--log-file", str(self._log_path).replace("%", "%%")]

    def env(self) -> dict[str, str]:
        # An out-of-bounds access would go unnoticed inside PyTorch's memory pool.
        name = "PYTORCH_NO_CUDA_MEMORY_CACHING"
        return {} if name in self.runs[0].env else {name: "1"}

    def observe(self, finished: Finished) -> None:
        self._log = self._log_path.read_text("utf-8", errors="replace") if self._log_path.exists() else ""
        self._log_summary = read_sanitizer_log(self._log)
        self._finished = finished
        # Before it has opened its log, it prints to the program's output.
        said = self._log_summary if self._log else read_sanitizer_log(shorten(f"{finished.stdout}\n{finished.stderr}"))
        if said.cannot_run and not said.is_in_the_kernel:
            self._is_this_programs_fault = STARTED_LATE in said.cannot_run
            remedy = next(remedy for pattern, remedy in CANNOT_RUN.items() if re.search(pattern, said.cannot_run))
            message = said.cannot_run.removeprefix("Error: ").rstrip(".")
            raise MachineFault(f"compute-sanitizer cannot run here ({message}). {remedy}. Or remove check.sanitizer")

    def adjust_problem(self, problem: Outcome | None) -> Outcome | None:
        said = self._log_summary
        # Before the exit code, since the first bad access usually ends the program.
        if said.is_in_the_kernel:
            return Outcome("wrong", f"{self._tool}: {said.first}")
        if said.gave_up:
            remedy = "Check a smaller size" if "Internal" in said.gave_up else "Choose another check.sanitizer"
            return Outcome("failed", f"compute-sanitizer gave up: {said.gave_up[:300]}. {remedy}")
        if problem and was_refused(self._finished):
            return blamed_on_the_tool(problem, _OWN_CLIENT)
        if said.errors:
            return Outcome("failed", f"compute-sanitizer has an error that is in no kernel: {said.first}")
        if said.errors is None and (problem is None or (problem.status == "failed" and said.first)):
            return Outcome("failed", f"compute-sanitizer checked nothing: {said.first or 'it left no summary'}")
        return problem

    def log(self) -> str:
        return f"--- compute-sanitizer\n{shorten(self._log)}\n"


class SanitizerReport(NamedTuple):
    """The errors that compute-sanitizer reported, and any failure of the tool itself."""

    # None where the log has no summary.
    errors: int | None
    # The first error, or else the first message of any kind.
    first: str | None
    is_in_the_kernel: bool
    # The line that says that it cannot run on this machine, and the one that says that it failed on this program.
    cannot_run: str | None
    gave_up: str | None


def read_sanitizer_log(log: str) -> SanitizerReport:
    lines = [line.lstrip("=")[1:].rstrip() for line in log.splitlines() if line.startswith("=========")]
    counts = [int(summary[1]) for line in lines if (summary := _SUMMARY.match(line))]
    starts = [n for n, line in enumerate(lines) if line[:1].strip() and not re.match("COMPUTE-SAN|.*SUMMARY", line)]
    bounds = pairwise([*starts, len(lines)])
    messages = [[lines[start], *takewhile(_is_a_detail, lines[start + 1 : end])] for start, end in bounds]
    found = [message for message in messages if _is_the_programs(message)]
    first = None
    if messages:
        heading, *details = (found or messages)[0]
        first = " ".join([heading.removeprefix("Error: "), *map(str.strip, details)])[:400]
    own = [heading for heading, *_ in messages if not _PROGRAM_ERROR.match(heading)]
    cannot_run, gave_up = (next(filter(pattern.search, own), None) for pattern in (_CANNOT_RUN, _GAVE_UP))
    return SanitizerReport(sum(counts) if counts else None, first, bool(found), cannot_run, gave_up)


def _is_a_detail(line: str) -> bool:
    return line.startswith(" ") and "backtrace" not in line


def _is_the_programs(message: list[str]) -> bool:
    heading, *details = message
    if _PROGRAM_ERROR.match(heading):
        return True
    is_own = heading.startswith("Warning") or _CANNOT_RUN.search(heading) or _GAVE_UP.search(heading)
    return not is_own and any(map(_PLACE.match, details))
