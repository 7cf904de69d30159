"""Reads a CSV table of times, which may be surrounded by other output. Each row is a sample."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers import table_rows
from kernelsweep.readers.printed_numbers import GROUPED_NUMBER, in_nanoseconds, scale_of, without_thousands_marks
from kernelsweep.readers.printed_times import Timings
from kernelsweep.readers.table_layout import Header, ends_in_a_partial_row, find_header, rows_below
from kernelsweep.readers.table_rows import Row
from kernelsweep.readers.table_units import is_a_rate, split_off_unit, unit_column_among, unit_of

# pandas and R leave the column of row numbers without a name.
_COUNTER = re.compile(r"|iter(ation)?|rep(etition)?|run|sample|trial", re.IGNORECASE)
_GROUPED_BY_POINTS = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")


class RowFilter(NamedTuple):
    """A compiled `timing.rows`: its text, the columns that it reads, and the function that applies it."""

    condition: str
    columns: list[str]
    choose: Callable[[Sequence[Row]], list[Row]]


class _Sample(NamedTuple):
    row: Row
    case: str
    value: str
    unit: str


def read_csv(text: str, unit: str | None, columns: Mapping[str, Any], row_filter: RowFilter | None = None) -> Timings:
    """The times in the table, by case. `columns` may name its `value`, `unit` and `case` columns."""
    lines = text.splitlines()
    header = find_header(lines, columns.get("value"))
    filtered = row_filter.columns if row_filter else []
    _require_columns(header, [*columns.get("case", ()), *filter(None, [columns.get("unit")]), *filtered])
    unit_column = columns.get("unit") or unit_column_among(header.names, header.value)
    case_columns = columns.get("case", [*filter(None, [header.spelling_of("case") or header.spelling_of("name")])])
    timings, rows = Timings(), rows_below(lines, header)
    if ends_in_a_partial_row(text, header):
        timings.warnings.append(f"the table may be cut off: it ends in {lines[-1][:60]!r}, without a newline")
    # A row of units may follow the header.
    below_header = rows[0][header.value].strip("()[]") if rows else ""
    if scale_of(below_header):
        rows, unit = rows[1:], below_header
    if row_filter and rows and not (rows := row_filter.choose(rows)):
        raise UnusableOutput(f"no row of the table meets the condition `{row_filter.condition}`. Check timing.rows")

    verdicts, valid = table_rows.verdict_columns(header.names), []
    for row in rows:
        case = " ".join(f"{name}={row[name]}" if len(case_columns) > 1 else row[name] for name in case_columns)
        if problem := table_rows.problem_in(row, verdicts, filtered):
            (timings.unsupported if problem.is_a_skip else timings.failed)[case] = problem.reason
        else:
            value, own_unit = split_off_unit(row[header.value])
            in_row = own_unit or (row[unit_column] if unit_column else "")
            valid.append((row, case, without_thousands_marks(value), in_row))
    values = _with_decimal_points([value for _, _, value, _ in valid], header.delimiter)
    samples = [_Sample(row, case, new, in_row) for (row, case, _, in_row), new in zip(valid, values, strict=True)]
    if "case" not in columns:
        _require_uniform_cases(samples, [name for name in header.names if name not in (header.value, unit_column)])
    labels = [*case_columns, *filter(_COUNTER.fullmatch, header.names)] or header.names[:1]
    samples = _without_aggregates(samples, header, [name for name in labels if name not in filtered], timings)
    samples = [sample._replace(unit=unit_of(header.value, sample.unit, unit)) for sample in samples]
    closing = [] if {*case_columns} & {*filtered} else _closing_statistics(samples, labels[0])
    timings.left_out += [samples[at].row[labels[0]] for at in closing]
    for sample in (sample for at, sample in enumerate(samples) if at not in closing):
        timings.add(sample.case, sample.value, sample.unit)
    return timings


def _require_columns(header: Header, wanted: Sequence[str]) -> None:
    if missing := [name for name in wanted if name not in header.names]:
        raise UnusableOutput(f"the table has no column '{missing[0]}'. It has: {', '.join(header.names)}")
    if is_a_rate(header.value):
        raise UnusableOutput(
            f"the column '{header.value}' holds a rate, not a time. Name a column of times in timing.columns.value"
        )


def _without_aggregates(
    samples: list[_Sample], header: Header, labels: Collection[str], timings: Timings
) -> list[_Sample]:
    """The samples other than those whose name alone makes them totals or aggregates, which `timings` is told of."""
    is_google_benchmark = {"real_time", "cpu_time"} <= {*header.names}
    suffixed = table_rows.suffixed_aggregates([sample.case for sample in samples], is_google_benchmark)
    counters = [name for name in labels if name and _COUNTER.fullmatch(name)]
    kept, left_out = [], []
    for sample in samples:
        names = [sample.row[name] for name in labels if table_rows.names_a_summary(sample.row[name])]
        names += [sample.row[name] for name in counters if table_rows.names_an_aggregate(sample.row[name])]
        if benchmark := suffixed.get(sample.case):
            kept.append(sample._replace(case=benchmark))
        elif names or sample.case in suffixed:
            left_out.append(names[0] if names else sample.case)
        else:
            kept.append(sample)
    # A total is all that some programs report.
    if not kept and not suffixed and len({*left_out}) == 1:
        return samples
    timings.left_out += dict.fromkeys(left_out)
    return kept


def _closing_statistics(samples: Sequence[_Sample], label: str) -> list[int]:
    if not samples or not table_rows.names_an_aggregate(samples[-1].row[label]):
        return []
    try:
        times = [in_nanoseconds(sample.value, sample.unit) for sample in samples]
        steps = [in_nanoseconds(0.1 ** len(sample.value.partition(".")[2]), sample.unit) for sample in samples]
    except UnusableOutput:
        return []
    return table_rows.closing_statistics([sample.row[label] for sample in samples], times, steps)


def _require_uniform_cases(samples: Sequence[_Sample], others: Sequence[str]) -> None:
    """Raises if one case's rows differ in another column: times of several sizes must not pass for one's samples."""
    cases, verdicts = {sample.case for sample in samples}, table_rows.verdict_columns(others)

    def divides_a_case(name: str) -> bool:
        values = {sample.row[name] for sample in samples}
        # `iterations` is an amount of work, unless it starts at 0.
        is_a_counter = _COUNTER.fullmatch(name) or (name.lower() == "iterations" and "0" in values)
        if is_a_rate(name) or (is_a_counter and not any(map(table_rows.names_an_aggregate, values))):
            return False
        if name in verdicts and all(map(table_rows.means_success, values)):
            return False
        return len({(sample.case, sample.row[name]) for sample in samples}) > len(cases)

    if varying := [*filter(divides_a_case, others)]:
        raise UnusableOutput(
            f"rows of one case differ in {varying}. List the columns that name a case, or [], in timing.columns.case"
        )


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
