"""Explains the comparisons of a sweep's cells with their baselines, for the columns `why` and `cause`."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.summary_rows import cases_of, comparison_rows, summary_row
from kernelsweep.results.terminal_overview import Line
from kernelsweep.results.why.arms import Arm, names_of
from kernelsweep.results.why.explanation import Explanation, explain


def add_explanations(
    cells: Sequence[CellResults], summary: Sequence[list[Row]], comparisons: Sequence[list[Row]]
) -> None:
    """Adds `why` and `cause` to each cell's rows of the summary and of the comparisons table."""
    by_case = {(number, row["case"]): row for number, rows in enumerate(summary) for row in rows}
    for number, cell in enumerate(cells):
        explained = set()
        # An experiment that times nothing has no comparisons, and still has a baseline.
        for comparison in comparisons[number] or summary[number]:
            case, baseline = comparison["case"], comparison["baseline_cell"]
            own, other = by_case[number, case], by_case.get((baseline, case))
            found = other and baseline != number and _explain(cell, own, cells[baseline], other, comparison)
            columns = {"why": found.text, "cause": found.cause} if found else {}
            comparison.update(columns)
            own.update({} if case in explained else columns)
            explained.add(case)


def explain_comparison(cells: Sequence[CellResults], cell: CellResults, number: int, case: str) -> Explanation | None:
    """Explains one case of a cell against its baseline `number`."""
    baseline = cells[cell.entry["baselines"][number]["row"]]
    if baseline is cell or case not in cases_of(baseline) or case not in cases_of(cell):
        return None
    own, other = (summary_row(each, case, comparison_rows(each, case)) for each in (cell, baseline))
    return _explain(cell, own, baseline, other, comparison_rows(cell, case)[number])


def _explain(
    cell: CellResults, own: Row, baseline: CellResults, other: Row, comparison: Mapping[str, Any]
) -> Explanation | None:
    names = names_of(Line(cell, own).axes, Line(baseline, other).axes)
    rows = (row | {"gpu": each.entry["columns"]["gpu"]} for each, row in ((cell, own), (baseline, other)))
    arm, other_arm = map(Arm, names, rows)
    return explain(arm, other_arm, comparison)
