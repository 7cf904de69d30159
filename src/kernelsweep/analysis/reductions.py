"""Reduces one record's evidence to the figures of one call, and to rows for the detailed tables."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kernelsweep.formats.ncu_csv import DURATION
from kernelsweep.formats.ptxas import RESOURCES
from kernelsweep.formats.trace_log import Activity
from kernelsweep.stats.calls import busy_ns
from kernelsweep.stats.location import interquartile_mean

Row = dict[str, Any]

# A counter with only its roll-up after the name counts events, and so adds up over launches.
_ADDITIVE = (".sum", ".avg", ".min", ".max")


class Reduced(NamedTuple):
    figures: Row
    details: list[Row]


def reduce_build(evidence: Row) -> Reduced:
    kernels = [kernel for kernel in evidence["kernels"] if "kernelsweep_flush" not in kernel["function"]]
    return Reduced({name: max(kernel[name] for kernel in kernels) for name in RESOURCES} if kernels else {}, [])


def reduce_timing(evidence: Row) -> Reduced:
    details = [
        {
            "arm": arm,
            "case": case or None,
            "block": process["block"],
            "position": process["position"],
            "seed": evidence["seed"],
            "time_ns": interquartile_mean(samples),
            "samples_ns": samples,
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
    figures = {"times": times, "cache": own[0].get("cache"), "calls": calls, "twins": evidence.get("twins", False)}
    figures["unsupported"] = own[0].get("unsupported", {})
    return Reduced(figures | _disturbances([*own, *evidence.get("baseline", [])]), details)


def reduce_profile(evidence: Row) -> Reduced:
    units, per_instance = evidence["metrics"], evidence["calls_per_instance"]
    details, instances = [], []
    for call, launches in enumerate(evidence["instances"]):
        values = [dict(zip(units, launch[3], strict=True)) for launch in launches]
        for number, (launch, measured) in enumerate(zip(launches, values, strict=True)):
            about = {"call": call, "launch": number, "kernel_name": launch[0], "grid": launch[1], "block": launch[2]}
            details += [{**about, "metric": m, "unit": units[m], "value": value} for m, value in measured.items()]
        figures = {name: _over_launches(name, values, per_instance) for name in units}
        instances.append(figures | {"ncu_launches": len(launches) / per_instance})
    typical = _typical(instances) | _disturbances([evidence])
    return Reduced({"ncu_time_ns": typical[DURATION], "calls": len(instances) * per_instance, **typical}, details)


def reduce_trace(evidence: Row) -> Reduced:
    per_instance = evidence["calls_per_instance"]
    calls = [[Activity(*work) for work in instance] for instance in evidence["instances"]]
    origin_ns = min(work.start_ns for call in calls for work in call)
    details = [
        {
            "call": number,
            "kind": work.kind,
            "name": work.name,
            "start_ns": work.start_ns - origin_ns,
            "duration_ns": work.end_ns - work.start_ns,
            "stream": work.stream,
            "bytes": None if work.kind == "kernel" else work.bytes,
        }
        for number, call in enumerate(calls)
        for work in call
    ]
    typical = _typical([{name: value / per_instance for name, value in _trace_figures(c).items()} for c in calls])
    return Reduced({"calls": len(calls) * per_instance, **typical, **_disturbances([evidence])}, details)


REDUCERS: dict[str, Callable[[Row], Reduced]] = {
    "build": reduce_build,
    "check": lambda _: Reduced({}, []),
    "timing": reduce_timing,
    "profile": reduce_profile,
    "trace": reduce_trace,
}


def _readings(process: Row) -> Row:
    readings = dict(process.get("conditions", {}))
    return {"disturbed": bool(readings.pop("disturbances")), **readings} if readings else {}


def _disturbances(processes: list[Row]) -> Row:
    """Nothing where no GPU was watched."""
    watched = [process["conditions"]["disturbances"] for process in processes if "conditions" in process]
    return {"disturbances": sorted({cause for causes in watched for cause in causes})} if watched else {}


def _over_launches(metric: str, launches: list[Row], calls: int) -> float | None:
    if any(launch[metric] is None for launch in launches):
        return None
    if metric.endswith(_ADDITIVE):
        return float(sum(launch[metric] for launch in launches) / calls)
    if metric.startswith(("launch__", "profiler__")):
        return float(max(launch[metric] for launch in launches))
    weighted = sum(launch[metric] * launch[DURATION] for launch in launches)
    return float(weighted / sum(launch[DURATION] for launch in launches))


def _trace_figures(call: list[Activity]) -> dict[str, int]:
    return {
        "trace_time_ns": busy_ns(call),
        "trace_sum_ns": sum(work.end_ns - work.start_ns for work in call),
        "trace_span_ns": max(work.end_ns for work in call) - min(work.start_ns for work in call),
        "trace_kernel_ns": busy_ns(work for work in call if work.kind == "kernel"),
        "trace_launches": sum(work.kind == "kernel" for work in call),
        "trace_copy_bytes": sum(work.bytes for work in call if work.kind == "copy"),
    }


def _typical(instances: list[Row]) -> Row:
    columns = {name: [instance[name] for instance in instances] for name in instances[0]}
    return {name: None if None in values else interquartile_mean(values) for name, values in columns.items()}
