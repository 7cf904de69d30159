"""Reads the JSON lines with which a batch program reports its cells."""

import json
from collections.abc import Container, Iterator
from typing import Any

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_numbers import valid_time
from kernelsweep.readers.text import without_lone_surrogates

Report = dict[str, Any]

# Fields that a program sets to true where its check is weaker than it looks.
WARNING_FIELDS = ("fixed_inputs", "undeclared_dtype", "unrepeatable_reference", "weak_check")


def read_reports(output: str, ids: Container[str]) -> dict[str, Report]:
    """Each cell's report, matched by id and never by position. Other output may surround it, even on its line."""
    reports: dict[str, Report] = {}
    decoder = json.JSONDecoder()
    for line in (without_lone_surrogates(line) for line, _ in _lines_with_an_id(output)):
        start = line.find("{")
        while start >= 0:
            try:
                report, end = decoder.raw_decode(line, start)
            except (ValueError, RecursionError):
                report, end = {}, start + 1
            cell = report.get("id")
            # An echo of the input has an id too, but no status. A later "ok" never overrides another status.
            is_report = isinstance(cell, str) and cell in ids and "status" in report
            if is_report and (cell not in reports or reports[cell]["status"] == "ok"):
                reports[cell] = report
            start = line.find("{", end)
    return reports


def measurement_details(report: Report) -> dict[str, Any]:
    """What a report says of how its cell was measured."""
    facts: dict[str, Any] = {name: True for name in WARNING_FIELDS if report.get(name) is True}
    if isinstance(report.get("cache"), str):
        facts["cache"] = report["cache"]
    if (checked := report.get("checked_calls")) is not None:
        if type(checked) not in (int, float) or not 0 <= checked < 2**40 or checked % 1:
            raise UnusableOutput(f"the program reported checked_calls as {checked!r}, which is not a count")
        facts["checked_calls"] = int(checked)
    # Older programs may use the name for something else.
    if type(peak := report.get("peak_memory_bytes")) is int and 0 <= peak < 2**63:
        facts["peak_memory_bytes"] = peak
    return facts


def samples_in(report: Report, field: str) -> list[float]:
    """The times in a field of a report, which may hold a list or a single time.

    Empty where the report has none, or uses the name for an object of its own.
    """
    if isinstance(times := report.get(field), dict | None):
        return []
    try:
        return [valid_time(time) for time in (times if isinstance(times, list) else [times])]
    except UnusableOutput as problem:
        raise UnusableOutput(f"{problem}, in {field}") from None


def output_by_cell(output: str, ids: Container[str]) -> dict[str, str]:
    """Each cell's report line, with what was printed since the report before it."""
    by_cell: dict[str, str] = {}
    start = 0
    for line, end in _lines_with_an_id(output):
        if reported := read_reports(line, ids):
            by_cell[next(iter(reported))], start = output[start:end], end + 1
    return by_cell


def _lines_with_an_id(output: str) -> Iterator[tuple[str, int]]:
    """Yields each line that has an "id", with the offset of its end.

    Splitting a very large output into lines would take gigabytes.
    """
    end = 0
    while (found := output.find('"id"', end)) >= 0:
        end = len(output) if (newline := output.find("\n", found)) < 0 else newline
        yield output[output.rfind("\n", 0, found) + 1 : end], end
