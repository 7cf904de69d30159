"""ncu's details, raw and summary pages as CSV, which may stand among other output or have been saved again."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.ncu_launches import Advice, Launch, Printed

_HEADER = re.compile(r'("?)(?:ID|Process ID|Domain)\1 *([,;\t])(?=.*Kernel Name)')
_RANGE = re.compile(r'<default domain>:(.*?)(?::[^:"]*){6}"')
_NOT_A_METRIC = re.compile(r"|ID|Context|Stream|Device|CC|.*[ :].*")
_MOST_INVOCATIONS = 10**7

Row = dict[str, str]


class _Table(NamedTuple):
    names: list[str]
    delimiter: str
    # What its rows start with, and a program's own lines do not.
    row_start: re.Pattern[str]
    rows: list[Row]


def has_table(text: str) -> bool:
    return bool(_HEADER.search(text))


def launches_in_tables(lines: Sequence[str]) -> list[Launch]:
    launches = []
    for table in _tables(iter(lines)):
        launches += _by_row(table) if "Metric Name" in table.names else _by_column(table)
    return launches


def _tables(lines: Iterator[str]) -> list[_Table]:
    """Several, where runs were appended to one file."""
    tables: list[_Table] = []
    for line in lines:
        if header := _HEADER.search(line) if "Kernel Name" in line else None:
            quote, delimiter = header[1], header[2]
            names = _fields(line[header.start() :], delimiter)
            first = '[^"]*' if names[0] == "Domain" else "[0-9]*"
            row_start = re.compile(rf' *"{first}("{delimiter}|"?$)' if quote else rf" *{first} *{delimiter}")
            tables.append(_Table(names, delimiter, row_start, []))
        elif tables and (table := tables[-1]).row_start.match(line):
            # A rule's text may run over several lines.
            while line.count('"') % 2:
                if (following := next(lines, None)) is None:
                    raise UnusableOutput("ncu's table is cut off")
                line += f" {following}"
            if any(fields := _fields(line, table.delimiter)):
                table.rows.append(_row(table.names, fields, line))
    return tables


def _row(names: list[str], fields: list[str], line: str) -> Row:
    # A metric's row stops before the columns of rules.
    needed = names.index("Metric Value") + 1 if "Metric Value" in names else len(names)
    if len(fields) < needed or any(fields[len(names) :]):
        raise UnusableOutput(
            f"ncu's table is cut off or damaged: {line[:120]!r} has {len(fields)} fields, not {needed}"
        )
    return dict.fromkeys(names, "") | dict(zip(names, fields, strict=False))


def _fields(line: str, delimiter: str) -> list[str]:
    try:
        return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise UnusableOutput(f"ncu's table is damaged at {line[:60]!r}: {error}") from None


def _by_row(table: _Table) -> list[Launch]:
    """The details and summary pages."""
    value = "Average" if "Invocations" in table.names else "Metric Value"
    if missing := {value, "Metric Unit"} - {*table.names}:
        raise UnusableOutput(f"ncu's table is cut off, or lacks the column {min(missing)}")
    identity = [name for name in table.names[: table.names.index("Metric Name")] if not name.startswith(("Sec", "Bod"))]
    launches: dict[tuple[str, ...], Launch] = {}
    for row in table.rows:
        if (key := tuple(row[name] for name in identity)) not in launches:
            launches[key] = _launch(row)
        section = row.get("Section Name", "")
        if row.get("Rule Name") and row["Metric Name"]:
            raise UnusableOutput(f"the value of {row['Metric Name']} runs over two fields. Quote values with a comma")
        if row.get("Rule Name"):
            launches[key].advice.append(_advice(section, row))
        elif row["Metric Name"]:
            launches[key].printed.append(Printed(row["Metric Name"], row["Metric Unit"], row[value], section))
    return [*launches.values()]


def _by_column(table: _Table) -> list[Launch]:
    """The raw page. Its first row has the units."""
    metrics = [name for name in table.names if not _NOT_A_METRIC.fullmatch(name)]
    units = dict.fromkeys(metrics, "")
    launches = []
    for row in table.rows:
        if not (row[table.names[0]] or row.get("Kernel Name")):
            units = row
        else:
            launches.append(_launch(row))
            launches[-1].printed = [Printed(name, units[name], row[name]) for name in metrics]
    return launches


def _launch(row: Row) -> Launch:
    if not row.get("Kernel Name"):
        raise UnusableOutput("ncu's table has a row that is not a launch")
    average_of = _whole(row, "Invocations")
    if average_of is not None and not 0 < average_of <= _MOST_INVOCATIONS:
        raise UnusableOutput(f"ncu's table claims {average_of} invocations")
    return Launch(
        process=_whole(row, "Process ID"),
        kernel=row["Kernel Name"],
        grid=row.get("Grid Size", ""),
        block=row.get("Block Size", ""),
        stream=row.get("Stream", ""),
        ranges=_RANGE.findall(" ".join(text for column, text in row.items() if "_Range:" in column)),
        average_of=average_of,
    )


def _whole(row: Row, column: str) -> int | None:
    if column not in row:
        return None
    if not re.fullmatch(r"[0-9]{1,12}([., \u00a0\u202f][0-9]{3}){0,3}", row[column]):
        raise UnusableOutput(f"ncu's table has '{row[column]}' in its column {column}")
    return int(re.sub("[^0-9]", "", row[column]))


def _advice(section: str, row: Row) -> Advice:
    speedup = re.fullmatch(r"[0-9]+([.,][0-9]+)?", row.get("Estimated Speedup", ""))
    percent = float(speedup[0].replace(",", ".")) if speedup else None
    return Advice(section, row["Rule Name"], row.get("Rule Type", ""), row.get("Rule Description", ""), percent)
