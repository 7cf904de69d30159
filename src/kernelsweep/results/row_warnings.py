"""The warnings on a row of results: reasons to distrust its metrics, though nothing failed."""

from collections import defaultdict
from collections.abc import Sequence

from kernelsweep.model.measure_registry import SECONDARY, Measure
from kernelsweep.model.stage_registry import COLUMN_STAGES
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Provenance, Result
from kernelsweep.results.record_metrics import WARNING_FLAGS, Row
from kernelsweep.store.output_freshness import Answer

_VERDICT_TEXT = {"faster": "faster", "slower": "slower", "same": "the same", "unclear": "unclear"}

_WARNING_METRICS = frozenset({"disturbances", *WARNING_FLAGS})
_FLAG_WARNINGS = {
    "own_client": "the program has a CUPTI client of its own, which may have switched records off. "
    "To read its log instead, set trace: {format: cupti-log}",
    "fixed_inputs": "no input varies between calls, so a kernel that remembers its result would pass. "
    "Draw them at random in the inputs function, without a fixed seed, or in a harness with random_input",
    "undeclared_dtype": "the kernel returns a narrow type, and so has chosen its own tolerance. Give measure a dtype",
    "weak_check": "a gross error could have passed the check, since the reference's own rounding errors are large, or "
    "it barely changes an argument. Check the kernel in a wider type too, or on other inputs",
    "unrepeatable_reference": "no timed call was compared, since the reference gives other values each time that it "
    "runs. Make it depend on the inputs alone",
}

_SMALLEST_COVERAGE_PCT = 90
_MACHINE_PROPERTIES = {"gpu_name": "GPU models", "driver": "drivers", "cpu": "kinds of host"}


def warning_columns(warnings: list[str], measurements: list[tuple[str, Result | None]]) -> Row:
    """A row's `warning` and `disturbed` columns. `disturbed` is null where there were no GPU readings."""
    if not warnings and all(not r or _WARNING_METRICS.isdisjoint(r.metrics) for _, r in measurements):
        return {"disturbed": None, "warning": None}
    monitored = [(stage, r.metrics["disturbances"]) for stage, r in measurements if r and "disturbances" in r.metrics]
    disturbed = [f"disturbed {stage}: the GPU was {' and '.join(causes)}" for stage, causes in monitored if causes]
    flagged = [text for flag, text in _FLAG_WARNINGS.items() if any(r and flag in r.metrics for _, r in measurements)]
    warning = "; ".join([*warnings, *flagged, *disturbed])
    return {"disturbed": bool(disturbed) if monitored else None, "warning": warning or None}


def comparison_warnings(versus: Row, comparison: Result | None, verdicts: Answer, case: str, timer: str) -> list[str]:
    """The warnings on one comparison: identical arms, a missing verdict, or measures that disagree."""
    warnings = []
    if versus["has_equal_key"] or (comparison and comparison.metrics.get("twins")):
        warnings.append(f"identical arms: the same binary, command and environment as the baseline {versus['label']}")
    if comparison and case in comparison.metrics["times"] and case not in verdicts:
        warnings.append(f"no verdict: the baseline {versus['label']} has no time for this case")
    answer = verdicts.get(case, {})
    for measure in (each for each in SECONDARY if each.columns.verdict in answer):
        verdict, own = answer["verdict"], (answer[measure.columns.verdict], answer[measure.columns.margin])
        if objection := verdict_conflict(measure, verdict, answer["speedup"], *own):
            warnings.append(disagreement_warning(measure, verdict, objection, versus["label"], timer))
    return warnings


def sample_warning(row: Row) -> str | None:
    """The warning on a sampled profile that gives the row its time, or that missed much of the program."""
    if not row.get("ncu_sampled"):
        return None
    remedy = "Select one call with `region`, or set profile.sample: false"
    if row["ncu_sample_coverage_pct"] < _SMALLEST_COVERAGE_PCT:
        return f"the launches vary too much for a sample, so the profile's totals may be far off. {remedy}"
    return f"the time is estimated from a sample of the launches. {remedy}" if row.get("timer") == "ncu" else None


def warn_of_mixed_machines(cells: Sequence[CellResults]) -> None:
    """Sets a warning on the cells of each GPU label whose results come from different kinds of machine.

    Their metrics cannot be compared.
    """
    measured, provenances = defaultdict(list), defaultdict[str, set[Provenance]](set)
    for cell in cells:
        label = cell.entry["columns"]["gpu"]
        if results := [*filter(None, (*map(cell.measured, ("timing", *COLUMN_STAGES)), *cell.comparisons))]:
            measured[label].append(cell)
            provenances[label].update([result.provenance for result in results])
    for label, distinct in provenances.items():
        values = {
            name: sorted({each.origin[name] for each in distinct if name in each.origin})
            for name in _MACHINE_PROPERTIES
        }
        if mixed := [
            f"{_MACHINE_PROPERTIES[name]} ({', '.join(seen)})" for name, seen in values.items() if len(seen) > 1
        ]:
            remedy = "Measure its cells again on one kind of machine"
            for cell in measured[label]:
                cell.mixed_machines = f"the label {label} mixes {' and '.join(mixed)}. {remedy}"


def differs_from_time(value: float | None, time_ns: float | None) -> bool:
    """Whether a secondary measure says more than the time. On the host, latency is the time itself."""
    return value not in (None, time_ns)


def verdict_conflict(
    measure: Measure, verdict: str, speedup: float, own_verdict: str | None, margin: float
) -> str | None:
    """How a secondary measure's verdict disagrees with the time's, such as "slower by latency".

    None if they agree, as they do on a gain too small for the measure's margin.
    """
    if own_verdict == "same":
        disagrees = verdict in ("faster", "slower") and max(speedup, 1 / speedup) > 1 + margin
    else:
        disagrees = own_verdict in ("faster", "slower") and own_verdict != verdict
    return f"{_VERDICT_TEXT[own_verdict]} by {measure.name}" if disagrees and own_verdict else None


def disagreement_warning(measure: Measure, verdict: str, objection: str, baseline: str, timer: str) -> str:
    """The warning that a secondary measure disagrees with the time.

    It has no numbers, so that the terminal and the report can count the rows that share it.
    """
    if not TIMERS[timer].is_gpu_time:
        return f"against {baseline}, it is {_VERDICT_TEXT[verdict]} by its time but {objection}"
    cause = f", which also counts {measure.also_counts}" * bool(measure.also_counts)
    return f"against {baseline}, it is {_VERDICT_TEXT[verdict]} by GPU time but {objection}{cause}"
