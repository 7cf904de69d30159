"""The JSON lines with which a batch program reports its cells."""

import json
from collections.abc import Container
from typing import Any

Report = dict[str, Any]


def read_reports(output: str, ids: Container[str]) -> dict[str, Report]:
    """Matches by id, never by position. Other output may surround a report, even on its line."""
    reports: dict[str, Report] = {}
    decoder = json.JSONDecoder()
    for line in output.split("\n"):
        start = line.find("{") if '"id"' in line else -1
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
    lines: list[str] = []
    for line in output.split("\n"):
        lines.append(line)
        if reported := read_reports(line, ids):
            owned[next(iter(reported))], lines = "\n".join(lines), []
    return owned
