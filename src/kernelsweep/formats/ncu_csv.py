"""The raw page of ncu's CSV output, as printed with `--print-units base` under LC_ALL=C."""

import csv
import math
import re
from dataclasses import dataclass

from kernelsweep.errors import UnusableOutput

DURATION = "gpu__time_duration.sum"

_RANGE = re.compile(r'"<default domain>:(.*?)(?::[^:"]*){6}"')
_NUMBER = re.compile(r"-?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass
class Launch:
    process: int
    kernel: str
    grid: str
    block: str
    ranges: list[str]
    # None where ncu printed no number, as it does for a metric that does not exist.
    metrics: dict[str, float | None]


@dataclass
class RawPage:
    launches: list[Launch]
    units: dict[str, str]


def read_raw_page(log: str) -> RawPage:
    lines = log.removeprefix("\ufeff").splitlines()
    if errors := error_lines(log):
        raise UnusableOutput(f"ncu: {errors[0]}")
    start = next((number for number, line in enumerate(lines) if line.startswith('"ID",')), None)
    if start is None:
        raise UnusableOutput(_why_no_table(lines))
    header, *rows = csv.reader(line for line in lines[start:] if line.startswith('"'))
    if "Metric Name" in header or not {"Process ID", "Kernel Name"} <= set(header):
        raise UnusableOutput("ncu's table is not its raw page")
    if len(rows) < 2 or rows[0][0] or any(len(row) != len(header) for row in rows):
        raise UnusableOutput("ncu's table is cut off")
    units = {name: unit for name, unit in zip(header, rows[0], strict=True) if "__" in name}
    if units.get(DURATION, "ns") not in ("ns", "nsecond"):
        raise UnusableOutput(f"ncu printed durations in '{units[DURATION]}' and not in base units")
    return RawPage([_launch(dict(zip(header, row, strict=True)), units) for row in rows[1:]], units)


def error_lines(log: str) -> list[str]:
    return re.findall(r"^==ERROR== *(.*\S)", log, re.MULTILINE)


def _launch(row: dict[str, str], units: dict[str, str]) -> Launch:
    if not row["Process ID"].isdecimal():
        raise UnusableOutput("ncu's table has a row that is not a launch")
    ranges = " ".join(text for column, text in row.items() if "_Range:" in column)
    return Launch(
        process=int(row["Process ID"]),
        kernel=row["Kernel Name"],
        grid=row.get("Grid Size", ""),
        block=row.get("Block Size", ""),
        ranges=_RANGE.findall(ranges),
        metrics={name: _number(row[name]) for name in units},
    )


def _number(text: str) -> float | None:
    value = float(text.replace(",", "")) if _NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def _why_no_table(lines: list[str]) -> str:
    available = [match[1] for line in lines if (match := re.fullmatch(r"\d+\. (.+)", line.strip()))]
    launched = f". The program launches: {', '.join(available[:12])}" if available else ""
    return f"ncu profiled no kernel in the region{launched}"
