"""Reduces a stored ncu profile to the metrics of one call, and to the launches table's rows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat, starmap
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.ncu import cause_counters
from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.call_code import digest_of_call
from kernelsweep.backends.nvidia.ncu.launches import Advice
from kernelsweep.backends.nvidia.ncu.main_kernel import WeightedLaunch, main_kernel_metrics, stall_metrics
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION, combination
from kernelsweep.backends.nvidia.ncu.roofline import Metrics, roofline, why_unknown
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.stats.robust_averages import interquartile_means

Row = dict[str, Any]


class _StoredLaunch(NamedTuple):
    """One launch as a profile's record stores it."""

    kernel: str
    grid: str
    block: str
    values: list[Any]
    process: int = 0


def call_metrics(evidence: Row) -> Row:
    """The metrics of one call: combined over its launches, then averaged over the region's instances."""
    per_instance, names = evidence["calls_per_instance"], [*evidence["metrics"]]
    instances, of_all_calls, sample = [], [], evidence.get("sample")
    for stored in evidence["instances"]:
        by_process = defaultdict(list)
        for launch, weight in zip(starmap(_StoredLaunch, stored), evidence.get("weights", repeat(1)), strict=False):
            metrics = dict(zip(names, launch.values, strict=True))
            by_process[launch.process].append(WeightedLaunch(launch.kernel, metrics, weight))
        parts = [*by_process.values()]
        if evidence.get("processes", 1) > 1:
            launches = max(parts, key=lambda own: sum(launch.time_ns for launch in own))
        else:
            launches = [launch for own in parts for launch in own]
        combined = {name: _combine_launches(name, launches, per_instance) for name in names}
        count = sample["launches"] / sample["instances"] if sample else len(launches)
        instances.append(combined | {"ncu_launches": count / per_instance, "ncu_processes": len(parts)})
        of_all_calls += launches
    call = interquartile_means(instances)
    is_text = {
        name for name, value in zip(names, evidence["instances"][0][0][3], strict=True) if isinstance(value, str)
    }
    shown = [*evidence.get("shown", names), *filter(call.__contains__, ncu_metrics.ALWAYS_SHOWN)]
    launched = {
        (launch.kernel, *_resources(launch).values()): (launch.kernel, _resources(launch)) for launch in of_all_calls
    }.values()
    advice, roofline_columns = _advice_rows(evidence), roofline(call, evidence.get("gpu_arch"))
    return {
        **{name: call[name] for name in (*shown, "ncu_launches", "ncu_processes") if name not in is_text},
        **roofline_columns,
        "ncu_missing": _why_missing(call, roofline_columns, evidence.get("no_code")),
        "ncu_time_ns": call[DURATION],
        **main_kernel_metrics(of_all_calls),
        **stall_metrics(of_all_calls, evidence.get("source_lines", [])),
        "ncu_sampled": bool(sample and not sample["is_complete"]),
        "ncu_sample_coverage_pct": sample and 100 * sample["coverage"],
        "machine_code": digest_of_call(evidence.get("code", [])),
        "calls": (sample["instances"] if sample else len(instances)) * per_instance,
        "code": evidence.get("code", []),
        "source_lines": evidence.get("source_lines", []),
        "launched": [*launched] if not sample or sample["has_every_kernel"] else [],
        "ncu_report": evidence.get("report"),
        "ncu_advice": _main_advice(advice, evidence),
        "advice": advice,
    }


def launch_rows(evidence: Row) -> list[Row]:
    """A row for each metric of each launch."""
    rows = []
    for call, launches in enumerate(evidence["instances"]):
        for number, launch in enumerate(_StoredLaunch(*stored) for stored in launches):
            about = {"call": call, "launch": number, "kernel_name": launch.kernel, "grid": launch.grid}
            about |= {"block": launch.block, "process": launch.process}
            about["weight"] = evidence["weights"][number] if "weights" in evidence else 1.0
            for (metric, unit), value in zip(evidence["metrics"].items(), launch.values, strict=True):
                rows.append(
                    {**about, "metric": metric, "unit": unit, "text" if isinstance(value, str) else "value": value}
                )
    return rows


def _why_missing(call: Metrics, roofline_columns: Metrics, no_code: str | None) -> str | None:
    """Why columns that the profile was taken for have no value."""
    reasons = [*why_unknown(call, roofline_columns)]
    lacking = [name for name in cause_counters.COLUMNS if call.get(name) is None]
    # A profile that lacks most of them did not ask for them.
    if 0 < len(lacking) < len(cause_counters.COLUMNS) / 2:
        reasons.append(f"The profile has no value for {', '.join(lacking)}")
    reasons += [f"The profile has no machine code or source lines, since {no_code}"] * bool(no_code)
    return " ".join(f"{reason}." for reason in reasons) or None


def _combine_launches(metric: str, launches: Sequence[WeightedLaunch], calls: int) -> float | None:
    if not all(isinstance(launch.metrics[metric], int | float) for launch in launches):
        return None
    if (way := combination(metric)) == "sum":
        return float(sum(launch.metrics[metric] * launch.weight for launch in launches) / calls)
    if way == "largest":
        return float(max(launch.metrics[metric] for launch in launches))
    weighted = sum(launch.metrics[metric] * launch.time_ns for launch in launches)
    return float(weighted / sum(launch.time_ns for launch in launches))


def _resources(launch: WeightedLaunch) -> dict[str, int]:
    """What ncu says of a kernel's resources, under the names of the compiler's."""
    names = {"registers": "launch__registers_per_thread", "shared_memory_bytes": "launch__shared_mem_per_block_static"}
    return {name: round(value) for name, own in names.items() if isinstance(value := launch.metrics.get(own), float)}


def _advice_rows(evidence: Row) -> list[Row]:
    stored = evidence.get("advice", [])
    return [
        {"launch": launch, "kernel_name": kernel, **Advice(*fields)._asdict()} for launch, kernel, *fields in stored
    ]


def _main_advice(advice: Sequence[Row], evidence: Row) -> str | None:
    """The advice with the highest estimated speedup on the longest launch that has any."""
    at = [*evidence["metrics"]].index(DURATION)
    durations = [launch[3][at] for launch in evidence["instances"][0]]
    main = max(advice, key=lambda row: (durations[row["launch"]], row["estimated_speedup_pct"] or 0), default=None)
    return f"{function_name(main['kernel_name'])}: {main['text']}" if main else None
