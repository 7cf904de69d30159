"""Reads the launches that ncu printed, as CSV or as text.

A CSV table may be surrounded by other output, or have been saved again by another program.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsweep.backends.nvidia.ncu.error_messages import error_lines, machine_fault, why_no_launch
from kernelsweep.backends.nvidia.ncu.launches import Advice, Launch, PrintedMetric, Profile, in_base_units
from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.text import fields_of, lines_of

# The lines of the CSV pages.
_HEADER = re.compile(r'("?)(?:ID|Process ID|Domain)\1 *([,;\t])(?=.*Kernel Name)')
# With any other column first, nothing may precede the header on its line.
_REORDERED_HEADER = re.compile(
    r'^(?=.*\bKernel Name"? *(?:[,;\t]|\r*$))(?=.*(?:Metric Name|__))("?)[\w .]+\1 *([,;\t])', re.MULTILINE
)
_LAUNCH_COLUMNS = ("ID", "Process ID", "Host Name", "Kernel Name", "Block Size", "Grid Size", "Device")
_HEADINGS = {
    name.lower(): name
    for name in (
        *(*_LAUNCH_COLUMNS, "Process Name", "Context", "Stream", "CC", "Invocations", "Average", "Section Name"),
        *("Body Item Label", "Metric Name", "Metric Unit", "Metric Value"),
        *("Rule Name", "Rule Type", "Rule Description", "Estimated Speedup"),
    )
}
# Both names, since a table of someone's own times may have a kernel name too.
_RETYPED_HEADER = re.compile(r"^(?=.*process name).*kernel name.*", re.IGNORECASE | re.MULTILINE)
_RANGE = re.compile(r'<default domain>:(.*?)(?::[^:"]*){6}"')
_NOT_A_METRIC = re.compile(r"|ID|Context|Stream|Device|CC|.*[ :].*")
_MAX_INVOCATIONS = 10**7

Row = dict[str, str]

# The lines of the text tables.
_PROCESS = re.compile(r"\[([0-9]{1,12})\] \S.*@\S+")
_LAUNCH = re.compile(
    r" {2,4}(?P<kernel>\S.*?)(?: (?P<grid>\([0-9, ]+\))x(?P<block>\([0-9, ]+\))|, [0-9]{4}-\w+-[0-9]+ [0-9:]+)"
    r", (?:Context [0-9]+, Stream (?P<stream>[0-9]+).*|.*Invocations (?P<count>[1-9][0-9]{0,6}))"
)
_RULER = re.compile(r" +-{3,}( -{3,}){2,4}")


def read_ncu(text: str) -> Profile:
    """Parses ncu's output, as CSV or as text, into launches with metrics in base units."""
    if errors := error_lines(text):
        raise UnusableOutput(machine_fault(text) or f"ncu: {errors[0]}")
    lines = lines_of(text)
    if not (launches := launches_in_tables(lines) if has_table(text) else launches_in_text(lines)):
        raise UnusableOutput(why_no_launch(text))
    return in_base_units(launches)


def with_ncu_headings(text: str) -> str:
    """The text with a header in another letter case, or with padded names, as ncu spells it."""

    def heading(field: re.Match[str]) -> str:
        name = field[0].strip()
        return _HEADINGS.get(name.lower(), name.lower() if "__" in name and name.isupper() else field[0])

    return _RETYPED_HEADER.sub(lambda header: re.sub(r'[^",;\t\r]+', heading, header[0]), text)


def is_ncu_output(text: str) -> bool:
    """Whether the text has ncu's messages, or the headings of its text pages."""
    return bool(re.search(r"==(PROF|ERROR|WARNING)== |, Context \d+, Stream \d|, Invocations \d", text))


def launches_in_text(lines: Sequence[str]) -> list[Launch]:
    """The launches in the tables that ncu prints without --csv. A ruler of dashes gives each table's columns."""
    launches: list[Launch] = []
    process, section = None, ""
    columns: list[slice] = []
    # A ruler opens a table, and a ruler or an empty line closes it. Rules have tables too, without units.
    is_open, has_rows, has_units = False, False, True
    for line in map(str.rstrip, lines if lines[-1] else lines[:-1]):
        if heading := _PROCESS.fullmatch(line):
            process = int(heading[1])
        elif heading := _LAUNCH.fullmatch(line) if ", Context " in line or "Invocations" in line else None:
            grid, block, stream = (heading[name] or "" for name in ("grid", "block", "stream"))
            count = int(heading["count"]) if heading["count"] else None
            launches.append(Launch(process, heading["kernel"], grid, block, stream, average_of=count))
            section, is_open = "", False
        elif line.lstrip().startswith("Section: "):
            section = line.partition(": ")[2]
        elif launches and _RULER.fullmatch(line):
            columns = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
            is_open, has_rows = not (is_open and has_rows), False
        elif not line:
            is_open, has_units = False, True
        elif line.lstrip().startswith("Metric Name "):
            has_units = "Metric Unit" in line
        elif is_open and has_units:
            has_rows = True
            name, unit, value = (line[part].strip() for part in (*columns[:2], slice(columns[-1].start, None)))
            launches[-1].printed.append(PrintedMetric(name, unit, value, section))
    if is_open or not all(launch.printed for launch in launches):
        raise UnusableOutput("ncu's table is cut off")
    return launches


class _Table(NamedTuple):
    names: list[str]
    delimiter: str
    # What its rows start with, and a program's own lines do not.
    row_start: re.Pattern[str]
    # Whether pandas or R has put a column of row numbers first.
    has_index: bool
    rows: list[Row]

    @property
    def min_fields(self) -> int:
        """The fewest fields that a row may have. A metric's row stops before the columns of rules."""
        return self.names.index("Metric Value") + 1 if "Metric Value" in self.names else len(self.names)


def has_table(text: str) -> bool:
    return "Kernel Name" in text and bool(_HEADER.search(text) or _REORDERED_HEADER.search(text))


def launches_in_tables(lines: Sequence[str]) -> list[Launch]:
    launches = []
    for table in _tables(iter(lines)):
        launches += _by_row(table) if "Metric Name" in table.names else _by_column(table)
    return launches


def _tables(lines: Iterator[str]) -> list[_Table]:
    """The tables in the lines. There are several where runs were appended to one file."""
    tables: list[_Table] = []
    # The width of a section's own table, such as the one of NUMA nodes, which is printed among the rows.
    inner_width = None
    for line in lines:
        if "Kernel Name" in line and (header := _REORDERED_HEADER.match(line) or _HEADER.search(line)):
            tables.append(_empty_table(line, header))
        elif tables and (row := _row_in(line, table := tables[-1])):
            # A rule's text may run over several lines.
            while row.count('"') % 2:
                if (following := next(lines, None)) is None:
                    raise UnusableOutput("ncu's table is cut off")
                row += f" {following}"
            if any(fields := _fields(row, table.delimiter)) and len(fields) != inner_width:
                table.rows.append(_row(table, fields, row))
                inner_width = None
        elif tables and line.startswith('"') and (width := line.count('","') + 1) < tables[-1].min_fields:
            inner_width = width
    return tables


def _empty_table(line: str, header: re.Match[str]) -> _Table:
    quote, delimiter = header[1], header[2]
    names = _fields(line[header.start() :], delimiter)
    # pandas writes 0.0 in a column of whole numbers that has a gap, as under the row of units.
    first = r"[0-9]*(?:\.0)?" if names[0] in ("ID", "Process ID") else '[^"]*' if quote else ".*"
    row_start = re.compile(rf' *"{first}("{delimiter}|"?$)' if quote else rf" *{first} *{delimiter}")
    return _Table(names, delimiter, row_start, line[: header.start()] in (delimiter, f'""{delimiter}'), [])


def _row_in(line: str, table: _Table) -> str | None:
    """The table row in the line, if any. Other output may precede it, such as mpirun's tag or an unfinished line."""
    line = line.partition(table.delimiter)[2] if table.has_index else line
    if table.row_start.match(line):
        return line
    later = re.search(rf'(?<!["{table.delimiter}])"[0-9]*"{table.delimiter}".*', line)
    return later[0] if later and later[0].count(f'"{table.delimiter}"') + 1 >= table.min_fields else None


def _row(table: _Table, fields: list[str], line: str) -> Row:
    names, needed = table.names, table.min_fields
    if len(fields) < needed or any(fields[len(names) :]):
        raise UnusableOutput(
            f"ncu's table is cut off or damaged: {line[:120]!r} has {len(fields)} fields, not {needed}"
        )
    return dict.fromkeys(names, "") | dict(zip(names, fields, strict=False))


def _fields(line: str, delimiter: str) -> list[str]:
    try:
        return fields_of(line, delimiter)
    except csv.Error as error:
        raise UnusableOutput(f"ncu's table is damaged at {line[:60]!r}: {error}") from None


def _by_row(table: _Table) -> list[Launch]:
    """Reads a details or summary page, which has a row for each metric."""
    value = "Average" if "Invocations" in table.names else "Metric Value"
    if missing := {value, "Metric Unit"} - {*table.names}:
        raise UnusableOutput(f"ncu's table is cut off, or lacks the column {min(missing)}")
    identity = [name for name in table.names if name in _LAUNCH_COLUMNS]
    launches: list[Launch] = []
    newest: dict[tuple[str, ...], tuple[Launch, list[str]]] = {}
    for row in table.rows:
        key, section = tuple(row[name] for name in identity), row.get("Section Name", "")
        subject = [section, row.get("Body Item Label", ""), row["Metric Name"], row["Metric Unit"]]
        # A launch's first metric comes again where runs with the same process id were joined under one header.
        if key not in newest or (row["Metric Name"] and subject == newest[key][1]):
            launches.append(_launch(row))
            newest[key] = launches[-1], subject
        launch = newest[key][0]
        if row.get("Rule Name") and row["Metric Name"]:
            raise UnusableOutput(f"the value of {row['Metric Name']} runs over two fields. Quote values with a comma")
        if row.get("Rule Name"):
            launch.advice.append(_advice(section, row))
        elif row["Metric Name"]:
            launch.printed.append(PrintedMetric(row["Metric Name"], row["Metric Unit"], row[value], section))
    return launches


def _by_column(table: _Table) -> list[Launch]:
    """Reads a raw page, which has a column for each metric. Its first row has the units."""
    metrics = [name for name in table.names if not _NOT_A_METRIC.fullmatch(name)]
    units = dict.fromkeys(metrics, "")
    launches = []
    for row in table.rows:
        if not (row.get("ID") or row.get("Kernel Name")):
            units = row
        else:
            launches.append(_launch(row))
            launches[-1].printed = [PrintedMetric(name, units[name], row[name]) for name in metrics]
    return launches


def _launch(row: Row) -> Launch:
    if not row.get("Kernel Name"):
        values = ",".join(row.values())
        raise UnusableOutput(f"ncu's table has a row that is not a launch, with no Kernel Name: {values[:120]!r}")
    average_of = _integer(row, "Invocations")
    if average_of is not None and not 0 < average_of <= _MAX_INVOCATIONS:
        raise UnusableOutput(f"ncu's table claims {average_of} invocations")
    return Launch(
        process=_integer(row, "Process ID"),
        kernel=row["Kernel Name"],
        grid=row.get("Grid Size", ""),
        block=row.get("Block Size", ""),
        stream=row.get("Stream", "").removesuffix(".0"),
        ranges=_RANGE.findall(" ".join(text for column, text in row.items() if "range:" in column.lower())),
        average_of=average_of,
    )


def _integer(row: Row, column: str) -> int | None:
    if column not in row:
        return None
    if not re.fullmatch(r"[0-9]{1,12}([., \u00a0\u202f][0-9]{3}){0,3}", digits := row[column].removesuffix(".0")):
        raise UnusableOutput(f"ncu's table has '{row[column]}' in its column {column}")
    return int(re.sub("[^0-9]", "", digits))


def _advice(section: str, row: Row) -> Advice:
    speedup = re.fullmatch(r"[0-9]+([.,][0-9]+)?", row.get("Estimated Speedup", ""))
    percent = float(speedup[0].replace(",", ".")) if speedup else None
    return Advice(section, row["Rule Name"], row.get("Rule Type", ""), row.get("Rule Description", ""), percent)
