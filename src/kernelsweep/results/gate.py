"""The CI gate: decides whether a sweep's results pass, and says why not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelsweep.model.stage_registry import FAULTS, RUN_STAGES
from kernelsweep.results.cell_results import NOT_MEASURED, PROBLEM_STATUSES, CellResults, is_kernel_missing
from kernelsweep.results.latest_results import Result
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.summary_rows import Slowdown, cases_of, comparison_rows, gated_slowdowns, overall_status
from kernelsweep.results.terminal_overview import Line, counted
from kernelsweep.stats.verdict_and_stopping_rule import (
    Criterion,
    count_gated_tests,
    fewest_blocks,
    gate_level,
    is_settled,
)

# The start of a failure that is neither a fault nor a slowdown.
UNMEASURED = "not measured: "

_MAX_NOTES = 20
_NO_VERDICT = "without a verdict"
_NEW = "new"
_OUT_OF_DATE = "it changed since the last run, or never ran. Run the sweep"


class Fault(NamedTuple):
    """A cell that went wrong, with the first stage in which it did."""

    cell: CellResults
    stage: str
    result: Result


class Compared(NamedTuple):
    """One case of a cell that has a verdict against one of its baselines."""

    cell: CellResults
    # The baseline's index among the cell's.
    number: int
    case: str
    row: Row
    # In a gated experiment, the slowdown that matters most.
    slowdown: Slowdown | None = None


@dataclass
class GateResult:
    """The outcome of the gate: its failures, warnings and counts. As a string, it is the report to print."""

    failures: list[str] = field(default_factory=list)
    # On the sweep as a whole. Unlike the notes on single comparisons, these are never truncated.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    # By gated experiment.
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    faults: list[Fault] = field(default_factory=list)
    comparisons: list[Compared] = field(default_factory=list)
    # The command that prints the first fault's script.
    reproduce: str | None = None

    def __str__(self) -> str:
        lines = [f"Cells: {counted(self.statuses)}"]
        for name, verdicts in self.verdicts.items():
            total, shown = verdicts.total(), Counter({"slower": 0, "unclear": 0, **verdicts})
            lines.append(f"{name}: {total} gated comparison{'s' * (total != 1)}: {counted(shown)}")
        if not self.verdicts:
            lines.append("No experiment has gate: true, so no speed is judged.")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        ending = f"The gate fails ({len(self.failures)}):" if self.failures else "The gate passes."
        notes = list(dict.fromkeys(self.notes))
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"and {len(notes) - _MAX_NOTES} more: see comparisons.parquet"]
        notes += [f"To run the first cell that went wrong again: {self.reproduce}"] if self.reproduce else []
        return "\n".join([*lines, *notes, ending, *(f"  {each}" for each in self.failures)])


def judge_sweep(cells: Sequence[CellResults], due: Set[str]) -> GateResult:
    """Applies the gate to the cells. `due` has the keys of the checks and comparisons that a run would now measure."""
    judgement = GateResult(warnings=[*_skipped_stages(cells)])
    for cell in cells:
        if first := cell.first_stage_with(FAULTS):
            stage, fault = first
            judgement.failures.append(f"{fault.status}: {display_name(cell)}: {stage}: {fault.reason}")
            judgement.faults.append(Fault(cell, stage, fault))
        judgement.statuses[overall_status(cell)["status"]] += 1
        baselines = cell.entry["baselines"]
        gated = [number for number, versus in enumerate(baselines) if versus["gate_alpha"] and versus["key"]]
        rows = {case: comparison_rows(cell, case) for case in cases_of(cell)} if gated else {}
        for number in gated:
            verdicts = _judge_comparison(judgement, cell, cells[baselines[number]["row"]], number, rows, due)
            judgement.verdicts[cell.entry["columns"]["experiment"]].update(verdicts)
    if not judgement.failures:
        empty = [name for name, verdicts in judgement.verdicts.items() if set(verdicts) - {_NEW} == {_NO_VERDICT}]
        judgement.failures += [f"{UNMEASURED}no comparison of {name} has a verdict" for name in empty]
    return judgement


def ungated_comparisons(cells: Sequence[CellResults], due: Set[str]) -> Iterator[Compared]:
    """The current verdicts of the experiments that are not gated."""
    for cell in cells:
        for number, versus in enumerate(cell.entry["baselines"]):
            if not (versus["gate_alpha"] or _is_due(cell, cells[versus["row"]], versus, due)):
                rows = ((case, comparison_rows(cell, case)[number]) for case in cell.verdicts[number])
                yield from (Compared(cell, number, case, row) for case, row in rows if row.get("verdict"))


def _skipped_stages(cells: Sequence[CellResults]) -> Iterator[str]:
    """Warnings that count the cells by their first skipped stage.

    Outside a gated experiment, a skipped stage fails nothing, and so a pass must not hide it.
    """
    counts = Counter[tuple[str, str | None]]()
    for cell in cells:
        skipped = cell.first_stage_with(("skipped",), among=RUN_STAGES)
        if skipped and not cell.first_stage_with(PROBLEM_STATUSES) and not is_kernel_missing(cell.entry):
            counts[skipped[0], skipped[1].reason] += 1
    for (stage, reason), count in counts.most_common():
        why = _OUT_OF_DATE if reason == NOT_MEASURED else reason
        yield f"no {stage} for {count:,} cell{'s' * (count != 1)}: {why}"


def _judge_comparison(
    judgement: GateResult,
    cell: CellResults,
    baseline: CellResults,
    number: int,
    rows: Mapping[str, list[Row]],
    due: Set[str],
) -> list[str]:
    """Judges a cell against one baseline, and returns a verdict for each case of either arm.

    `rows` has each case's row for each baseline.
    """
    if is_kernel_missing(baseline.entry):
        return [_judge_new_kernel(judgement, cell, baseline, due)]
    versus, comparison = cell.entry["baselines"][number], cell.comparisons[number]
    if _is_due(cell, baseline, versus, due) or not comparison or not _is_decided(comparison, versus):
        if reason := _why_not_measured(cell, baseline):
            judgement.failures.append(f"{UNMEASURED}{display_name(cell)}: {reason}")
        return [_NO_VERDICT]
    tests = count_gated_tests(len(comparison.blocks), comparison.secondary, versus["secondary_margins"])
    needed = fewest_blocks(gate_level(versus["alpha"], versus["gate_alpha"], tests))
    if versus["max_blocks"] < needed:
        judgement.notes.insert(0, f"Warning: no slowdown can fail this gate until max_blocks is at least {needed}.")
    dropped = sorted(cases_of(baseline) - rows.keys())
    judgement.notes += [
        f"Warning: {display_name(cell)}: no verdict: only the baseline reports '{case}'" for case in dropped
    ]
    verdicts = []
    for case, own in rows.items():
        # One line for each comparison: the time's, unless only a secondary measure fails.
        slowdowns = gated_slowdowns(comparison, case, versus, own[number])
        slowdown = max(slowdowns, key=lambda each: each.fails_the_gate, default=None)
        verdicts.append(_judge_case(judgement, Compared(cell, number, case, own[number], slowdown)))
    return verdicts + [_NO_VERDICT] * len(dropped)


def _judge_new_kernel(judgement: GateResult, cell: CellResults, baseline: CellResults, due: Set[str]) -> str:
    """Judges a kernel that the baseline's revision lacks. It has no verdict, but must have been checked and timed."""
    if (_awaits_its_check(cell, due) or not cell.measured("timing")) and (reason := _why_not_measured(cell)):
        judgement.failures.append(f"{UNMEASURED}{display_name(cell)}: {reason}")
    columns, why = cell.entry["columns"], baseline.entry["unavailable"]["sources"]
    warning = f"{columns['experiment']}: kernel={columns['kernel']} is new, and has no verdict: {why}"
    judgement.warnings += [warning] if warning not in judgement.warnings else []
    return _NEW


def _is_decided(comparison: Result, versus: Row) -> bool:
    criterion = Criterion(*(versus[key] for key in Criterion._fields))
    return is_settled(comparison.blocks, *criterion, secondary=comparison.secondary)


def _judge_case(judgement: GateResult, compared: Compared) -> str:
    name, row = display_name(compared.cell, compared.case), compared.row
    judgement.comparisons += [compared] if row.get("verdict") else []
    if row["warning"]:
        judgement.notes.append(f"Warning: {name}: {row['warning']}")
    if slowdown := compared.slowdown:
        column = slowdown.measure.columns.speedup
        interval = f"{row[f'{column}_low']:.3f} to {row[f'{column}_high']:.3f}, {row['blocks']} blocks"
        message = f"{name}: {column.replace('_', ' ')} {row[column]:.3f} over {row['baseline']} ({interval})"
        if slowdown.fails_the_gate:
            judgement.failures.append(f"slower: {message}")
        else:
            judgement.notes.append(f"Unclear at the gate's level: {message}")
    return row.get("gate_verdict") or _NO_VERDICT


def _is_due(cell: CellResults, baseline: CellResults, versus: Row, due: Set[str]) -> bool:
    return versus["key"] in due or _awaits_its_check(cell, due) or _awaits_its_check(baseline, due)


def _awaits_its_check(cell: CellResults, due: Set[str]) -> bool:
    key = cell.entry["runs"].get("check")
    return key is not None and (key in due or cell.stages["check"].status == "skipped")


def _why_not_measured(*arms: CellResults) -> str | None:
    """Why the arms have no current result.

    None where an arm went wrong, which is a fault already, or is unsupported, which is no fault.
    """
    for arm in arms:
        for stage, result in arm.stages.items():
            if result.status in FAULTS or (result.status == "unsupported" and stage in ("check", "timing")):
                return None
    results = (arm.stages.get(stage) for stage in ("check", "timing") for arm in arms)
    reason = next((result.reason for result in results if result and result.status == "skipped"), None)
    return _OUT_OF_DATE if reason in (None, NOT_MEASURED) else reason


def display_name(cell: CellResults, case: str = "") -> str:
    return f"{cell.entry['columns']['experiment']}: {Line(cell, {'case': case or None}).name}"
