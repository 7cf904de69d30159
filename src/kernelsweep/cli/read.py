"""`kernelsweep read` prints, as CSV, what the pipeline's own readers see in a tool's output or a matrix file.

Unless it is given, the format is detected from the content.
"""

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.cupti.client_log import is_cupti_log, read_cupti_log
from kernelsweep.backends.nvidia.ncu.command import import_report
from kernelsweep.backends.nvidia.ncu.error_messages import output_warnings
from kernelsweep.backends.nvidia.ncu.launches import Profile
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION
from kernelsweep.backends.nvidia.ncu.output_parser import has_table, is_ncu_output, read_ncu, with_ncu_headings
from kernelsweep.backends.nvidia.toolkit import find_ncu
from kernelsweep.config.expressions import BadExpression
from kernelsweep.config.row_conditions import row_filter
from kernelsweep.errors import KernelsweepError, UnusableOutput
from kernelsweep.harness.python.matrices import COMPRESSED_SIGNATURES, Matrix, is_matrix, read_matrix
from kernelsweep.model.trace_activities import activity_row
from kernelsweep.present.spreadsheets import escape_formula
from kernelsweep.readers.printed_times import NoTiming, Timings, spread_warnings
from kernelsweep.readers.text import file_text
from kernelsweep.readers.timing_formats import JSON_REMEDY, read_format

Row = dict[str, Any]

# In a sweep, the exit code shows a crash. A saved log has only these messages.
_CRASH = re.compile(r"^.*(?:Segmentation fault|\(core dumped\)|CUDA [Ee]rror\b.*\billegal )[^\r\n]*", re.MULTILINE)
# The tables of nsys have a Kernel Name too, and a PID.
_NCU_COLUMNS = re.compile(r"^(?=.*Kernel Name).*(?:\bID\b|\bDomain\b|Metric Name|__)", re.MULTILINE)
_OUT_OF_MEMORY = re.compile(r"alloc|out of memory", re.IGNORECASE)

_NCU_REPORT_SIGNATURE = b"NVR\0"


class ParsedFile(NamedTuple):
    """What a reader found in a file: a table for stdout, and notes for stderr."""

    columns: list[str]
    rows: Iterable[Row]
    notes: list[str]


def run_read(path: Path, name: str | None, unit: str | None, columns: Mapping[str, Any], rows: str | None) -> None:
    try:
        parsed = read_any(_text_of(path), name, unit, columns, rows)
    except BadExpression as problem:
        raise KernelsweepError(f"--rows: {problem}") from None
    except UnusableOutput as problem:
        # The readers name the config's keys, for which this command has options.
        message = str(problem).replace("timing.columns.", "--").replace("timing.", "--")
        raise KernelsweepError(f"{path}: {message}") from None
    except MemoryError:
        raise KernelsweepError(f"{path}: what it describes does not fit in this machine's memory.") from None
    except OSError as error:
        raise KernelsweepError(f"Cannot read {path}: {error.strerror}.") from None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(map(_csv_field, parsed.columns))
    table.writerows([_csv_field(row.get(column)) for column in parsed.columns] for row in parsed.rows)
    for note in parsed.notes:
        print(f"kernelsweep: {note}", file=sys.stderr)


def read_any(
    text: str,
    name: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, Any] = {},
    rows: str | None = None,
) -> ParsedFile:
    """Parses the text in the format `name`, or else in the detected one."""
    if not text.strip():
        raise UnusableOutput("the file is empty, so the run that wrote it gave no result")
    name = name or ("csv" if "value" in columns and has_table(text) else detect_format(text))
    if rows is not None and name not in (None, "csv"):
        raise UnusableOutput(f"timing.rows is for a table of times, and this file's format is {name}. Leave it out")
    if name == "ncu":
        return _launches(read_ncu(with_ncu_headings(text)), output_warnings(text))
    if name == "matrix":
        return _from_rows([_matrix_row(read_matrix(text))])
    if name not in ("gbench", "nvbench") and (crash := _CRASH.search(text)):
        raise UnusableOutput(f"the run crashed: {crash[0].strip()[:200]}")
    if name == "cupti-log":
        activities = sorted(read_cupti_log(text), key=lambda activity: activity.start_ns)
        return _from_rows([*map(activity_row, activities)])
    try:
        return _samples(
            read_format(name or "csv", text, unit, columns, None if rows is None else row_filter(rows)), name
        )
    except NoTiming as problem:
        if not name and re.match(r'[\s\[]*\{\s*"', text):
            raise UnusableOutput(f"this JSON has no list of benchmarks. {JSON_REMEDY}") from None
        known = "this is not ncu's output, a CUPTI log, a benchmark's report or a matrix, and "
        raise UnusableOutput(f"{'' if name else known}{problem}") from None


def detect_format(text: str) -> str | None:
    """The name of the text's format. None leaves only a table of times, which has no signature."""
    if is_matrix(text):
        return "matrix"
    if has_table(respelled := with_ncu_headings(text)) and _NCU_COLUMNS.search(respelled):
        return "ncu"
    if re.search(r'"benchmarks"\s*:', text):
        return "nvbench" if re.search(r'"states"\s*:\s*(\[|\{|null)', text) else "gbench"
    if is_ncu_output(text):
        return "ncu"
    if is_cupti_log(text):
        return "cupti-log"
    return "test-backend-ops" if re.search(r"Backend [0-9]+/[0-9]+| runs - |\): not supported", text) else None


def _from_rows(rows: list[Row], notes: Iterable[str] = ()) -> ParsedFile:
    return ParsedFile([*rows[0]], rows, [*notes])


def _launches(profile: Profile, warnings: list[str]) -> ParsedFile:
    is_summary = any(launch.average_of for launch in profile.launches)
    columns = ["launch", "kernel", "duration_ns", *["average_of"] * is_summary, "process", "stream", "grid", "block"]
    columns += ["ranges", *(metric for metric in profile.units if metric != DURATION)]
    each = (same for launch in profile.launches for same in repeat(launch, launch.average_of or 1))
    rows = (
        launch.metrics
        | vars(launch)
        | {"launch": number, "duration_ns": launch.duration_ns, "ranges": "/".join(launch.ranges)}
        for number, launch in enumerate(each)
    )
    notes = ["this is a summary page: each launch shows its kernel's averages"] * is_summary + warnings
    if untimed := sum(launch.average_of or 1 for launch in profile.launches if launch.duration_ns is None):
        notes.append(f"{untimed} launches have no duration. Have ncu collect {DURATION}")
    return ParsedFile(columns, rows, notes)


def _matrix_row(matrix: Matrix) -> Row:
    rows = [matrix.columns[start:end] for start, end in pairwise(matrix.offsets) if start < end]
    return {
        **{name: getattr(matrix, name) for name in ("rows", "cols", "nnz", "stored_entries", "field", "symmetry")},
        "empty_rows": matrix.rows - len(rows),
        "explicit_zeros": matrix.values.count(0),
        "columns_sorted": all(row == sorted(row) for row in rows),
    }


def _samples(timings: Timings, name: str | None) -> ParsedFile:
    """A row for each timing sample. Raises if a case failed."""
    # nvbench skips a state that is too large for the GPU, and its other states are still valid.
    if not (name == "nvbench" and timings.samples and all(map(_OUT_OF_MEMORY.search, timings.failed.values()))):
        timings.require_no_failure()
    notes = [f"failed: {case}: {reason}" for case, reason in timings.failed.items()]
    notes += [f"unsupported: {case}: {reason}" for case, reason in timings.unsupported.items()]
    if not timings.samples:
        raise UnusableOutput(f"no case has a time. The first is {notes[0]}")
    notes += [f"left out as a total or an aggregate: {', '.join(timings.left_out)}"] * bool(timings.left_out)
    notes += [*timings.warnings, *spread_warnings(timings.samples)]
    rows = [
        {"case": case, "time_ns": time_ns, "sample": number}
        for case, samples in timings.samples.items()
        for number, time_ns in enumerate(samples)
    ]
    return _from_rows(rows, notes)


def _text_of(path: Path) -> str:
    content = path.read_bytes()
    if content.startswith(COMPRESSED_SIGNATURES):
        raise UnusableOutput("the file is compressed. Unpack it first")
    if not content.startswith(_NCU_REPORT_SIGNATURE):
        return file_text(content)
    if not (ncu := find_ncu()):
        raise UnusableOutput(
            "only ncu can read its reports, and it is not on PATH. Install Nsight Compute, "
            "or export the report elsewhere: ncu --import FILE --csv --page raw"
        )
    return import_report(ncu, path, "raw")


def _csv_field(value: object) -> object:
    if isinstance(value, float):
        # Scaling a printed time leaves noise in its last digits.
        return int(value) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    return escape_formula(value) if isinstance(value, str) else value
