"""Finds the unit of a table's times: in the column's name, in a column of units, or beside each value."""

import re
from collections.abc import Sequence

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_numbers import ANY_UNIT, PER_CALL, scale_of

_UNIT_AT_THE_END = rf"(?: ?[ _(\[]| in | ?/ ?)({ANY_UNIT})(?:{PER_CALL})?[)\]]?$"
TIME_COLUMN = re.compile(rf"(value|time)({_UNIT_AT_THE_END})?", re.IGNORECASE)

_UNIT_IN_NAME = re.compile(rf"{_UNIT_AT_THE_END}|^({ANY_UNIT})(?:{PER_CALL})?$", re.IGNORECASE)
_UNIT_IN_VALUE = re.compile(rf"(.*[0-9]) ?((?:{ANY_UNIT})(?:{PER_CALL})?)")
_NAMES_A_TIME = re.compile(r"time|latency|duration|elapsed", re.IGNORECASE)
_PER_TIME = re.compile(rf"(?<![a-z])per[ _]?(?:{ANY_UNIT})(?![a-z])", re.IGNORECASE)
_RATE = re.compile(
    rf"flops|bandwidth|throughput|speedup|(?<![a-z])(?:[fq]ps|[kmgt]bps|rate)(?![a-z])|/ ?(?:{ANY_UNIT})(?![a-z])"
    r"|(?<![a-z])(?:[kmgt]?(?:i?b|ops|flop)|bytes|items|elements|tokens|tok|samples|images)_s(?:ec)?$",
    re.IGNORECASE,
)


def is_a_rate(column: str) -> bool:
    """Whether the column's name says that more is faster, as ops_per_s and GB/s do."""
    return bool(_PER_TIME.search(column) or (_RATE.search(column) and not _NAMES_A_TIME.search(column)))


def unit_column_among(names: Sequence[str], value_column: str) -> str | None:
    """The column that gives each row's unit. One that is named after the times comes first."""
    for prefix in (re.escape(value_column), "time", "", "metric|value"):
        for name in names:
            if re.fullmatch(rf"(?:{prefix})[ _]?units?", name, re.IGNORECASE):
                return name
    return None


def split_off_unit(value: str) -> tuple[str, str | None]:
    """The number and the unit of a field such as `12.5 ms`."""
    both = _UNIT_IN_VALUE.fullmatch(value)
    return (both[1], both[2]) if both else (value, None)


def unit_of(column: str, in_row: str | None, in_config: str | None) -> str:
    if not (named := _UNIT_IN_NAME.search(column)):
        if not (unit := in_row or in_config):
            raise UnusableOutput(f"the column '{column}' has no unit. Set timing.unit, or call it time_us or so")
        return unit
    unit = (named[1] or named[2]).lower()
    if scale_of(in_row) not in (None, scale_of(unit)):
        raise UnusableOutput(f"'{column}' is in {unit}, but its row says {in_row}. Rename one of the two columns")
    return unit
