"""Reduces a stored ncu profile to the metrics of one call, including its roofline, and to the launches table's rows."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat, starmap
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.call_code import digest_of_call
from kernelsweep.backends.nvidia.ncu.launches import Advice
from kernelsweep.backends.nvidia.ncu.main_kernel import WeightedLaunch, main_kernel_metrics, stall_metrics
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION, INSTRUCTIONS, PEAK_FMAS, PRECISIONS, combination
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.stats.robust_averages import interquartile_means

Row = dict[str, Any]
Metrics = Mapping[str, float | None]

# Beyond this multiple of its other operations, a call computes in fp16, and a total without it would be far too low.
_MAX_FP16_OVERHEAD = 4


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
    advice = _advice_rows(evidence)
    return {
        **{name: call[name] for name in (*shown, "ncu_launches", "ncu_processes") if name not in is_text},
        **roofline(call),
        "ncu_time_ns": call[DURATION],
        **main_kernel_metrics(of_all_calls),
        **stall_metrics(of_all_calls, evidence.get("source_lines", [])),
        "ncu_sampled": bool(sample and not sample["is_complete"]),
        "ncu_sample_coverage_pct": sample and 100 * sample["coverage"],
        "machine_code": digest_of_call(evidence.get("code", [])),
        "calls": (sample["instances"] if sample else len(instances)) * per_instance,
        "code": evidence.get("code", []),
        "source_lines": evidence.get("source_lines", []),
        "launched": [*{launch.kernel: _resources(launch) for launch in of_all_calls}.items()],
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


def roofline(metrics: Metrics) -> dict[str, float | None]:
    """A call's position in a roofline plot, and the ceilings, from ncu's counters.

    A metric is None where a counter that it needs is missing.
    """
    tensor = {
        name: v for name, v in metrics.items() if re.fullmatch(ncu_metrics.TENSOR_OPERATIONS, name) and v is not None
    }
    flops = {kind: _flops(metrics, kind) for kind in PRECISIONS} | {"tensor": sum(tensor.values()) if tensor else None}
    # Compilers also use fp16 instructions to convert values and load constants, so they stay out of the total.
    counted = [flops[kind] for kind in ("fp32", "fp64", "tensor")]
    total = None if None in counted else sum(filter(None, counted))
    total = None if (flops["fp16"] or 0) > _MAX_FP16_OVERHEAD * (total or 0) else total
    dram_bytes, clock = metrics.get("dram__bytes.sum"), metrics.get(ncu_metrics.SM_CLOCK)
    per_second = _product(1e9, _inverse(metrics[ncu_metrics.DURATION]))
    busiest = max(tensor, key=tensor.__getitem__) if flops["tensor"] else None
    return {
        "ncu_flops": total,
        "ncu_flops_per_byte": _product(total, _inverse(dram_bytes)),
        "ncu_flops_per_s": _product(total, per_second),
        **{f"ncu_flops_{kind}": count for kind, count in flops.items()},
        **{
            f"ncu_peak_{kind}_flops_per_s": _product(2, metrics.get(PEAK_FMAS.format(PRECISIONS[kind])), clock)
            for kind in ("fp32", "fp64")
        },
        "ncu_peak_tensor_flops_per_s": _product(metrics.get(f"{busiest}.peak_sustained"), clock),
        "ncu_dram_bytes_per_s": _product(dram_bytes, per_second),
        "ncu_peak_dram_bytes_per_s": _product(*map(metrics.get, (ncu_metrics.PEAK_DRAM_BYTES, ncu_metrics.DRAM_CLOCK))),
    }


def _flops(metrics: Metrics, precision: str) -> float | None:
    add, mul, fma = (metrics.get(INSTRUCTIONS.format(PRECISIONS[precision], kind)) for kind in ("add", "mul", "fma"))
    if add is None or mul is None or fma is None:
        return None
    # An fp16 instruction works on a pair of values.
    return (add + mul + 2 * fma) * (2 if precision == "fp16" else 1)


def _product(*factors: float | None) -> float | None:
    known = [factor for factor in factors if factor is not None]
    return math.prod(known) if len(known) == len(factors) else None


def _inverse(value: float | None) -> float | None:
    return 1 / value if value else None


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
