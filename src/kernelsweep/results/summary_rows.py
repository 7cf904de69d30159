"""Builds the rows of the summary, one for each cell and case, and those of the comparisons table."""

import json
from functools import cache
from typing import NamedTuple

from kernelsweep.config.result_columns import category_column
from kernelsweep.model.measure_registry import MEASURES, SECONDARY, TIME, Measure
from kernelsweep.model.stage_registry import COLUMN_STAGES, STAGES
from kernelsweep.results.cell_results import PROBLEM_STATUSES, CellResults, log_end, log_path
from kernelsweep.results.failure_scripts import failure_script
from kernelsweep.results.kernel_resources import resource_columns
from kernelsweep.results.latest_results import Provenance, Result
from kernelsweep.results.record_metrics import NOT_COLUMNS, Row
from kernelsweep.results.row_warnings import comparison_warnings, sample_warning, warning_columns
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest, count_gated_tests


class Slowdown(NamedTuple):
    """A gated measure by which a cell is slower than its baseline."""

    measure: Measure
    # Whether that also holds at the gate's level.
    fails_the_gate: bool


def summary_row(cell: CellResults, case: str, comparisons: list[Row]) -> Row:
    """The summary's row for one case of a cell. It shows the first of `comparisons`."""
    statuses = {STAGES[stage].status_column: result.status for stage, result in cell.stages.items()}
    row: Row = {"case": case or None, **statuses}
    untimed = {"baseline": cell.entry["reference"], "baseline_cell": cell.entry["reference_row"]}
    row |= overall_status(cell) | _provenance(cell) | (comparisons[0] if comparisons else untimed)
    row |= resource_columns(cell)
    timing = cell.measured("timing")
    if timing and case not in timing.metrics["times"]:
        reason = f"timing: {timing.metrics['unsupported'][case]}"
        return row | {
            "timing_status": "unsupported",
            "status": "unsupported",
            "reason": reason,
            "log": None,
            "log_end": None,
            "reproduce": None,
        }
    if timing:
        row.setdefault("time_ns", timing.metrics["times"][case])
        row |= {"timer": cell.entry["timer"], "cache": timing.metrics["cache"], "calls": timing.metrics["calls"]}
        row["peak_memory_bytes"] = timing.metrics.get("peak_memory_bytes")
        for measure in SECONDARY:
            row.setdefault(measure.columns.value, timing.metrics[measure.columns.value])
    shown = next(iter(cell.comparisons), None) or timing
    row["checked_calls"] = shown and shown.metrics["checked_calls"]
    measurements = [("check", cell.measured("check")), ("timing", shown)]
    # A profile or trace covers the whole process, and would be wrong for any one of several cases.
    for stage in COLUMN_STAGES if not timing or len(timing.metrics["times"]) == 1 else ():
        if result := cell.measured(stage):
            row |= {name: metric for name, metric in result.metrics.items() if name not in NOT_COLUMNS}
            measurements.append((stage, result))
            own = dict(cell.entry["categories"]) if stage == "trace" else {}
            row |= {category_column(c["category"]): c["time_ns"] for c in cell.categories if c["category"] in own}
    pairs = zip(cell.entry["baselines"], cell.comparisons, cell.verdicts, strict=True)
    warnings = [
        warning
        for versus, comparison, verdicts in pairs
        for warning in comparison_warnings(versus, comparison, verdicts, case, cell.entry["timer"])
    ]
    warnings += shown.metrics.get("output_warnings", ()) if shown else ()
    warnings += filter(None, (cell.mixed_machines, sample_warning(row)))
    return row | warning_columns(warnings, measurements)


def cases_of(cell: CellResults) -> list[str]:
    """The names of the cell's cases. A cell without cases has the one case ""."""
    timing = cell.measured("timing")
    return [*timing.metrics["times"], *timing.metrics.get("unsupported", {})] if timing else [""]


def comparison_rows(cell: CellResults, case: str) -> list[Row]:
    """A row for each of the cell's baselines. Both times come from the same blocks, unless the timer has none."""
    timing = cell.measured("timing")
    time_ns = timing.metrics["times"].get(case) if timing else None
    secondary = {m.columns.value: timing.metrics[m.columns.value] if timing else None for m in SECONDARY}
    rows = []
    baselines = zip(cell.entry["baselines"], cell.comparisons, cell.verdicts, cell.unpaired_baselines, strict=True)
    for versus, comparison, verdicts, unpaired in baselines:
        row = {"case": case or None, "baseline": versus["label"], "time_ns": time_ns, **secondary}
        row |= {"margin": versus["margin"], "alpha": versus["alpha"], "baseline_cell": versus["row"]}
        if time_ns and versus["key"] is None:
            row |= {"baseline_time_ns": time_ns, "speedup": 1.0}
            for names in (measure.columns for measure in SECONDARY if secondary[measure.columns.value]):
                row |= {names.baseline: secondary[names.value], names.speedup: 1.0}
        elif time_ns and comparison and case in verdicts:
            row |= verdicts[case]
            row["gate_verdict"] = _gate_verdict(comparison, case, versus, row)
        elif time_ns and unpaired:
            row |= {
                "baseline_time_ns": unpaired.metrics["times"][""],
                "speedup": unpaired.metrics["times"][""] / time_ns,
            }
        warnings = comparison_warnings(versus, comparison, verdicts, case, cell.entry["timer"])
        rows.append(row | warning_columns(warnings, [("timing", comparison or timing)]))
    return rows


def gated_slowdowns(comparison: Result, case: str, versus: Row, row: Row) -> list[Slowdown]:
    margins = {TIME.name: versus["margin"], **dict(versus["secondary_margins"])}
    slowdowns = []
    for measure in (each for each in MEASURES if row.get(each.columns.verdict) == "slower" and each.name in margins):
        blocks, secondary = comparison.blocks, comparison.secondary
        # A secondary measure without blocks of its own is the time, which has been judged.
        if values := blocks[case] if measure is TIME else secondary.get(measure.name):
            tests = count_gated_tests(len(blocks), secondary, versus["secondary_margins"])
            test = PairedTest(values[0], values[1], versus["alpha"])
            verdict = test.gate_verdict(margins[measure.name], versus["gate_alpha"], tests)
            slowdowns.append(Slowdown(measure, verdict == "slower"))
    return slowdowns


def _gate_verdict(comparison: Result, case: str, versus: Row, row: Row) -> str | None:
    if not versus["gate_alpha"]:
        return None
    if not (slowdowns := gated_slowdowns(comparison, case, versus, row)):
        return str(row["verdict"])
    return "slower" if any(each.fails_the_gate for each in slowdowns) else "unclear"


def overall_status(cell: CellResults) -> Row:
    """The cell's status and reason over all its stages, with the log if a stage went wrong."""
    if problem := cell.first_stage_with(PROBLEM_STATUSES):
        stage, result = problem
        log = {"log": log_path(stage, result), "log_end": log_end(result)}
        log["reproduce"] = failure_script(cell, stage, result)
        return {"status": result.status, "reason": f"{stage}: {result.reason}", **log}
    skipped = cell.first_stage_with(("skipped",))
    if any(result.status == "ok" for stage, result in cell.stages.items() if stage != "build"):
        return {"status": "ok", "reason": f"{skipped[0]} skipped: {skipped[1].reason}" if skipped else None}
    reason = skipped[1].reason if skipped else "no stage that runs the kernel was asked for"
    return {"status": "skipped", "reason": reason}


def _provenance(cell: CellResults) -> Row:
    """The provenance columns of the time shown, or else of the first stage that ran."""
    stages = map(cell.stages.get, ("timing", "check", *COLUMN_STAGES, "build"))
    stored = [result for result in (*cell.comparisons[:1], *stages) if result and result.created_ns]
    if not stored:
        return {}
    row = _provenance_columns(cell.entry["commit"], *[result.provenance for result in stored])
    return {**row, "measured_at": stored[0].created_ns // 10**9 * 1000}


@cache
def _provenance_columns(revision: str | None, *provenances: Provenance) -> Row:
    tools = {name: version for provenance in reversed(provenances) for name, version in provenance.tools.items()}
    # The one that was loaded, where the record has it.
    cupti = next((each.origin["cupti"] for each in provenances if "cupti" in each.origin), tools.pop("cupti", None))
    row: Row = {n: provenances[0].origin.get(n) for n in ("gpu_name", "gpu_uuid", "driver", "host", "cpu", "commit")}
    row["commit"] = (revision or "")[:12] or row["commit"]
    row["kernelsweep_version"] = provenances[0].origin.get("kernelsweep")
    row |= {"ncu_version": tools.pop("ncu", None), "cupti_version": cupti}
    others = {name: version for name, version in tools.items() if name not in ("gpu", "driver", "cpu")}
    return row | {"tools": json.dumps(others, sort_keys=True) if others else None}
