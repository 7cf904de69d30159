"""The JSON lines with which a batch program reports its cells."""

import json
from collections.abc import Container, Iterator
from typing import Any

Report = dict[str, Any]


def read_reports(output: str, ids: Container[str]) -> dict[str, Report]:
    """Matches by id, never by position. Other output may surround a report, even on its line."""
    reports: dict[str, Report] = {}
    decoder = json.JSONDecoder()
    for line, _ in _lines_with_an_id(output):
        start = line.find("{")
        while start >= 0:
            try:
                report, end = decoder.raw_decode(line, start)
            except (ValueError, RecursionError):
                report, end = {}, start + 1
            cell = report.get("id")
            # An echo of the input has an id too, but no status. A later "ok" never clears a complaint.
            is_report = isinstance(cell, str) and cell in ids and "status" in report
            if is_report and (cell not in reports or reports[cell]["status"] == "ok"):
                reports[cell] = report
            start = line.find("{", end)
    return reports


def output_by_cell(output: str, ids: Container[str]) -> dict[str, str]:
    """Each cell's report line, with what was printed since the report before it."""
    owned: dict[str, str] = {}
    start = 0
    for line, end in _lines_with_an_id(output):
        if reported := read_reports(line, ids):
            owned[next(iter(reported))], start = output[start:end], end + 1
    return owned


def _lines_with_an_id(output: str) -> Iterator[tuple[str, int]]:
    """Each with where it ends. Splitting a flood into lines would take gigabytes."""
    end = 0
    while (found := output.find('"id"', end)) >= 0:
        end = len(output) if (newline := output.find("\n", found)) < 0 else newline
        yield output[output.rfind("\n", 0, found) + 1 : end], end
