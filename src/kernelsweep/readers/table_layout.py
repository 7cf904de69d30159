"""Finds a CSV table of times among other output, and splits it into a header and rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_times import NoTiming
from kernelsweep.readers.table_rows import Row
from kernelsweep.readers.table_units import TIME_COLUMN
from kernelsweep.readers.text import fields_of

# A quote that stays open for longer is part of other output.
_MOST_LINES_IN_A_ROW = 8


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    value: str

    def spelling_of(self, wanted: str) -> str | None:
        return next((name for name in self.names if name.lower() == wanted), None)


def find_header(lines: Sequence[str], wanted: str | None) -> Header:
    for number, line in enumerate(lines):
        for delimiter in ",;\t":
            names = _fields(line, delimiter)
            found = [name for name in names if (name == wanted if wanted else TIME_COLUMN.fullmatch(name))]
            if len(found) > 1:
                raise UnusableOutput(f"the table has the columns {found}. Name one in timing.columns.value")
            # In a table of one column, a comma outside quotes can only be part of a number.
            if found and len(names) == 1 and not any(row.startswith('"') for row in lines[number + 1 :]):
                return Header(number, ";", names, found[0])
            if found:
                return Header(number, delimiter, names, found[0])
    looked_for = f"'{wanted}'" if wanted else "time_ns, time_us, time_ms, time_s, time or value"
    raise NoTiming(f"there is no table with a column {looked_for}. Name the time's column in timing.columns.value")


def rows_below(lines: Sequence[str], header: Header) -> list[Row]:
    rows = []
    for line in _whole_rows(lines, header):
        fields = _fields(line, header.delimiter)
        if not any(fields) or _is_other_output(fields, header) or fields == header.names:
            continue
        if len(fields) != len(header.names):
            raise UnusableOutput(
                f"{line[:200]!r} has {len(fields)} fields, and the table's header {len(header.names)}. "
                f"Quote fields that hold {header.delimiter!r}, and log to stderr"
            )
        rows.append(dict(zip(header.names, fields, strict=True)))
    return rows


def _is_other_output(fields: Sequence[str], header: Header) -> bool:
    return len(fields) == 1 < len(header.names) and bool(fields[0])


def ends_in_a_partial_row(text: str, header: Header) -> bool:
    """Whether the last line has no newline and no delimiter. It is either other output, or a row's first field."""
    return _is_other_output(_fields(text.rpartition("\n")[2], header.delimiter), header) and not text.endswith("\r")


def _whole_rows(lines: Sequence[str], header: Header) -> Iterator[str]:
    """The lines, with those joined that a line break in a quoted field has divided."""
    at = header.line + 1
    while at < len(lines):
        end = at + 1
        if lines[at].count('"') % 2 and re.search(rf'(^|{header.delimiter}) *"([^"]|"")*$', lines[at]):
            later = range(at + 1, min(at + _MOST_LINES_IN_A_ROW, len(lines)))
            closing = next((number for number in later if lines[number].count('"') % 2), at)
            if len(_fields(" ".join(lines[at : closing + 1]), header.delimiter)) == len(header.names):
                end = closing + 1
        yield " ".join(lines[at:end])
        at = end


def _fields(line: str, delimiter: str) -> list[str]:
    try:
        return fields_of(line, delimiter)
    except csv.Error:
        return [line]
