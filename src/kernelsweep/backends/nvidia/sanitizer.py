"""Runs a check under compute-sanitizer, and reads the errors in its log."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.instrument import CheckReader, JobContext
from kernelsweep.backends.nvidia.toolkit import find_sanitizer
from kernelsweep.host.failure_reasons import MachineFault, Outcome, shorten
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Run

_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (?:.*\()?([0-9]+) error")
# The sanitizer's own failures, which it counts among the program's errors.
_CANNOT_RUN = re.compile(
    "Device not supported|Failed to initialize|Unable to find injection library|Unsupported driver"
    "|Sanitizer is not supported"
)
_INTERNAL_ERROR = re.compile("Internal Sanitizer Error")
_PROGRAM_ERROR = re.compile(
    r"(Error: )?(Invalid |Race reported|Potential .*hazard|Uninitialized |Barrier error|Warp error|Leaked |Trace/break"
    r"|Misaligned|Illegal |Out-of-range|Hardware exception|Malloc/Free|Use-|Host API|Warpgroup|Stack overflow)"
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

    @property
    def fault_key(self) -> object:
        return "sanitizer", self._tool, self._devices, self.runs[0].prefix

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
        if self._log_summary.cannot_run:
            remedy = "Use one that matches the driver, or remove check.sanitizer"
            raise MachineFault(f"compute-sanitizer cannot run here ({self._log_summary.cannot_run}). {remedy}")

    def adjust_problem(self, problem: Outcome | None) -> Outcome | None:
        log_summary = self._log_summary
        if log_summary.gave_up and not log_summary.is_in_the_kernel:
            return Outcome("failed", f"compute-sanitizer gave up: {log_summary.gave_up[:300]}. Check a smaller size")
        # Before the exit code, since the first bad access usually ends the program.
        if log_summary.errors or log_summary.is_in_the_kernel:
            return Outcome("wrong", f"{self._tool}: {log_summary.first}")
        if log_summary.errors is None and (problem is None or (problem.status == "failed" and log_summary.first)):
            return Outcome("failed", f"compute-sanitizer checked nothing: {log_summary.first or 'it left no summary'}")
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
    found = [number for number in starts if _PROGRAM_ERROR.match(lines[number])]
    first = None
    if found or starts:
        heading, *rest = lines[(found or starts)[0] :]
        details = takewhile(lambda line: line.startswith(" ") and "backtrace" not in line, rest)
        first = " ".join([heading.removeprefix("Error: "), *map(str.strip, details)])[:400]
    cannot_run, gave_up = (next(filter(pattern.search, lines), None) for pattern in (_CANNOT_RUN, _INTERNAL_ERROR))
    return SanitizerReport(sum(counts) if counts else None, first, bool(found), cannot_run, gave_up)
