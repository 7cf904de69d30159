"""Reduces one record's evidence to the metrics of one call, and to rows for the detailed tables."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pyarrow as pa

from kernelsweep.backends.nvidia.ncu.call_metrics import call_metrics, launch_rows
from kernelsweep.model.measure_registry import SECONDARY, Measure
from kernelsweep.readers.batch_output import WARNING_FIELDS
from kernelsweep.results.arrow_types import without_surrogates
from kernelsweep.results.trace_metrics import activity_tables, trace_metrics
from kernelsweep.stats.robust_averages import interquartile_mean

Row = dict[str, Any]

# Flags in a process's evidence that give its row a warning.
WARNING_FLAGS = ("own_client", *WARNING_FIELDS)
# Metrics of a profile or trace that are not columns of the summary.
NOT_COLUMNS = frozenset(
    {"disturbances", *WARNING_FLAGS, "advice", "categories", "side_by_side", "checked_calls"}
    | {"code", "source_lines", "launched", "kernels"}
)
_MOST_OUTPUT_WARNINGS = 3
_HARNESS_KERNEL = re.compile("kernelsweep_(flush|draw)")


class Reduced(NamedTuple):
    """What one record reduces to: its metrics, and its rows of the stage's detailed table."""

    metrics: Row
    details: list[Row]
    # In place of `details`, where there may be millions.
    tables: Iterable[pa.Table] = ()


def reduce_build(evidence: Row) -> Reduced:
    if "shape" in evidence:
        return Reduced({"shape": evidence["shape"]}, [])
    kernels = [kernel for kernel in evidence["kernels"] if not _HARNESS_KERNEL.search(kernel["function"])]
    return Reduced({"compiled": kernels}, [])


def reduce_timing(evidence: Row) -> Reduced:
    details = [
        {
            "arm": arm,
            "case": without_surrogates(case) or None,
            "block": process["block"],
            "position": process["position"],
            "seed": process.get("seed", evidence["seed"]),
            "time_ns": interquartile_mean(samples),
            "samples_ns": samples,
            "batch_position": process.get("batch_position"),
            **{measure.columns.value: _mean_of(measure, [process]) for measure in SECONDARY},
            **{measure.samples_column: process.get(measure.columns.value) for measure in SECONDARY},
            "checked_calls": process.get("checked_calls"),
            **_readings(process),
        }
        for arm, processes in (("cell", evidence["processes"]), ("baseline", evidence.get("baseline", [])))
        for process in processes
        for case, samples in process["samples"].items()
    ]
    own = evidence["processes"]
    times = {
        case: interquartile_mean(interquartile_mean(process["samples"][case]) for process in own)
        for case in own[0]["samples"]
    }
    calls = len(next(iter(own[0]["samples"].values())))
    metrics = {"times": times, "cache": own[0].get("cache"), "calls": calls, "twins": evidence.get("twins", False)}
    metrics["unsupported"] = own[0].get("unsupported", {})
    metrics |= {measure.columns.value: _mean_of(measure, own) for measure in SECONDARY}
    metrics |= {measure.is_the_time_flag: True for measure in SECONDARY if measure.is_the_time_flag in evidence}
    metrics["checked_calls"] = _checked_calls(own)
    if warnings := [warning for process in own for warning in process.get("output_warnings", ())]:
        metrics["output_warnings"] = [*dict.fromkeys(warnings)][:_MOST_OUTPUT_WARNINGS]
    if "kernels" in own[0]:
        metrics["kernels"] = own[0]["kernels"]
    if peaks := [process["peak_memory_bytes"] for process in own if "peak_memory_bytes" in process]:
        metrics["peak_memory_bytes"] = max(peaks)
    return Reduced(metrics | _warning_metrics([*own, *evidence.get("baseline", [])]), details)


def reduce_profile(evidence: Row) -> Reduced:
    metrics = call_metrics(evidence) | {"checked_calls": _checked_calls([evidence])}
    return Reduced(metrics | _warning_metrics([evidence]), launch_rows(evidence))


def reduce_trace(evidence: Row) -> Reduced:
    return Reduced(trace_metrics(evidence) | _warning_metrics([evidence]), [], activity_tables(evidence))


def _reduce_default(evidence: Row) -> Reduced:
    """The reducer for a stage without its own. Such a stage stores its metrics by column name under `columns`."""
    return Reduced(evidence.get("columns", {}) | _warning_metrics([evidence]), [])


def reducer_of(stage: str) -> Callable[[Row], Reduced]:
    own = {"build": reduce_build, "timing": reduce_timing, "profile": reduce_profile, "trace": reduce_trace}
    return own.get(stage, _reduce_default)


def _mean_of(measure: Measure, processes: list[Row]) -> float | None:
    """The measure's interquartile mean over the processes, or None unless every process reported it."""
    if not all(measure.columns.value in process for process in processes):
        return None
    return interquartile_mean(interquartile_mean(process[measure.columns.value]) for process in processes)


def _checked_calls(processes: list[Row]) -> int | None:
    counts = [process["checked_calls"] for process in processes if "checked_calls" in process]
    return sum(counts) if counts else None


def _readings(process: Row) -> Row:
    readings = dict(process.get("conditions", {}))
    return {"disturbed": bool(readings.pop("disturbances")), **readings} if readings else {}


def _warning_metrics(processes: list[Row]) -> Row:
    """The processes' disturbances and warning flags. `disturbances` is left out where no GPU was monitored."""
    monitored = [process["conditions"]["disturbances"] for process in processes if "conditions" in process]
    warnings: Row = {"disturbances": sorted({cause for causes in monitored for cause in causes})} if monitored else {}
    return warnings | {flag: True for process in processes for flag in WARNING_FLAGS if flag in process}
