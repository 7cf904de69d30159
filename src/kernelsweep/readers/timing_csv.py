"""Reads a CSV table of times, which may be surrounded by other output. Each row is a sample."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_times import GROUPED_NUMBER, NANOSECONDS, NoTiming, Timings
from kernelsweep.readers.text import fields_of

_UNIT_IN_NAME = re.compile(r" ?[ _(\[](ns|us|\u00b5s|ms|s)[)\]]?$", re.IGNORECASE)
_TIME_COLUMN = re.compile(rf"(value|time)({_UNIT_IN_NAME.pattern})?", re.IGNORECASE)
# Counters and rates, which differ between the samples of one case.
_NOT_A_CASE_COLUMN = re.compile(
    r"^(iter(ations?)?|rep(etition)?|run|sample|trial)$|flops|bandwidth|throughput|b/s", re.I
)
_AGGREGATE = re.compile(r"total|sum|mean|average|avg|median", re.IGNORECASE)
_FAILURE = re.compile(r"fail|error|wrong", re.IGNORECASE)
_GROUPED_BY_POINTS = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    value: str

    def spelling_of(self, wanted: str) -> str | None:
        return next((name for name in self.names if name.lower() == wanted), None)


def read_csv(text: str, unit: str | None, columns: Mapping[str, Any]) -> Timings:
    """The times in the table, by case. `columns` may name its `value`, `unit` and `case` columns."""
    lines = text.splitlines()
    header = _find_header(lines, columns.get("value"))
    if missing := [
        name for name in (*columns.get("case", ()), columns.get("unit")) if name and name not in header.names
    ]:
        raise UnusableOutput(f"the table has no column '{missing[0]}'. It has: {', '.join(header.names)}")
    unit_column = columns.get("unit") or header.spelling_of("unit") or header.spelling_of("time_unit")
    case_columns = columns.get("case", [*filter(None, [header.spelling_of("case") or header.spelling_of("name")])])
    rows = _rows(lines, header)
    cases = [" ".join(f"{c}={row[c]}" if len(case_columns) > 1 else row[c] for c in case_columns) for row in rows]
    if "case" not in columns:
        _require_uniform_cases(rows, cases, [name for name in header.names if name not in (header.value, unit_column)])
    values = _with_decimal_points([row[header.value] for row in rows], header.delimiter)
    timings, status = Timings(), header.spelling_of("status")
    for row, case, value in zip(rows, cases, values, strict=True):
        if status and _FAILURE.match(row[status]):
            timings.failed[case] = f"its status is {row[status]}"
            continue
        timings.add(case, value, _unit(header.value, row[unit_column] if unit_column else None, unit))
    return timings


def _find_header(lines: Sequence[str], wanted: str | None) -> _Header:
    for number, line in enumerate(lines):
        for delimiter in ",;\t":
            names = _fields(line, delimiter)
            found = [name for name in names if (name == wanted if wanted else _TIME_COLUMN.fullmatch(name))]
            if len(found) > 1:
                raise UnusableOutput(f"the table has the columns {found}. Name one in timing.columns.value")
            # In a table of one column, a comma outside quotes can only be part of a number.
            if found and len(names) == 1 and not any(row.startswith('"') for row in lines[number + 1 :]):
                return _Header(number, ";", names, found[0])
            if found:
                return _Header(number, delimiter, names, found[0])
    looked_for = f"'{wanted}'" if wanted else "time_ns, time_us, time_ms, time_s, time or value"
    raise NoTiming(f"there is no table with a column {looked_for}. Name the time's column in timing.columns.value")


def _rows(lines: Sequence[str], header: _Header) -> list[dict[str, str]]:
    rows = []
    for line in lines[header.line + 1 :]:
        fields = _fields(line, header.delimiter)
        is_other_output = len(fields) == 1 < len(header.names)
        if not any(fields) or is_other_output or fields == header.names:
            continue
        if len(fields) != len(header.names):
            raise UnusableOutput(
                f"{line[:200]!r} has {len(fields)} fields, and the table's header {len(header.names)}. "
                f"Quote fields that hold {header.delimiter!r}, and log to stderr"
            )
        rows.append(dict(zip(header.names, fields, strict=True)))
    return rows


def _unit(column: str, in_row: str | None, in_config: str | None) -> str:
    if not (named := _UNIT_IN_NAME.search(column)):
        if not (unit := in_row or in_config):
            raise UnusableOutput(f"the column '{column}' has no unit. Set timing.unit, or call it time_us or so")
        return unit
    unit = named[1].casefold()
    if NANOSECONDS.get(in_row or "") not in (None, NANOSECONDS[unit]):
        raise UnusableOutput(f"'{column}' is in {unit}, but its row says {in_row}. Rename one of the two columns")
    return unit


def _require_uniform_cases(rows: Sequence[dict[str, str]], cases: Sequence[str], others: Sequence[str]) -> None:
    """Raises if one case's rows differ in another column: times of several sizes must not pass for one's samples."""
    values = {name: {(case, row[name]) for case, row in zip(cases, rows, strict=True)} for name in others}
    counters = [
        n for n in others if _NOT_A_CASE_COLUMN.search(n) and not any(_AGGREGATE.fullmatch(row[n]) for row in rows)
    ]
    if varying := [name for name in others if len(values[name]) > len(set(cases)) and name not in counters]:
        raise UnusableOutput(
            f"rows of one case differ in {varying}. List the columns that name a case, or [], in timing.columns.case"
        )


def _fields(line: str, delimiter: str) -> list[str]:
    try:
        return fields_of(line, delimiter)
    except csv.Error:
        return [line]


def _with_decimal_points(values: list[str], delimiter: str) -> list[str]:
    """The values with points as their decimal marks.

    Tables without commas between their fields often come from locales with a decimal comma.
    """
    with_comma, with_point = ([value for value in values if mark in value] for mark in ",.")
    points_may_group = all(map(_GROUPED_BY_POINTS.fullmatch, with_point))
    points_group = points_may_group and any("," in value or value.count(".") > 1 for value in with_point)
    if points_group or not all(map(GROUPED_NUMBER.fullmatch, with_comma)):
        if with_point and not points_group:
            raise UnusableOutput("the table's times have both commas and points. Set LC_ALL=C in env")
        return [value.replace(".", "").replace(",", ".") for value in values]
    ambiguous = with_comma if not any("." in value or value.count(",") > 1 for value in with_comma) else []
    # Beside 987, no printf writes 12.500.
    if points_may_group and any(map(str.isdecimal, values)):
        ambiguous = ambiguous or [value for value in with_point if value.endswith("0")]
    if ambiguous and delimiter != ",":
        raise UnusableOutput(f"the mark in '{ambiguous[0]}' may be for decimals or thousands. Set LC_ALL=C in env")
    return values
