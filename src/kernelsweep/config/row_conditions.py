"""Compiles `timing.rows`, the condition that chooses among the rows of a program's table."""

from collections.abc import Sequence
from functools import partial

from kernelsweep.config.expressions import BadExpression, Formula, Formulas
from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.table_rows import Row
from kernelsweep.readers.timing_csv import RowFilter


def row_filter(condition: str) -> RowFilter:
    """Raises BadExpression for a condition that fits no table. Its columns are checked once the table is known."""
    formula = Formulas({}, (), may_appear=lambda _: True).of(condition)
    if formula.baseline_columns:
        raise BadExpression("a table's row has no baseline. Use the row's own columns.")
    return RowFilter(condition, sorted(formula.columns), partial(_chosen, formula))


def _chosen(formula: Formula, rows: Sequence[Row]) -> list[Row]:
    try:
        answers = formula.evaluate_rows((row, {}) for row in rows)
    except BadExpression as problem:
        raise UnusableOutput(f"timing.rows: {str(problem).rstrip('.')}") from None
    if not all(isinstance(answer, bool | None) for answer in answers):
        raise UnusableOutput('timing.rows is not a condition. Compare a column with a value, as in kind == "speed"')
    return [row for row, answer in zip(rows, answers, strict=True) if answer]
