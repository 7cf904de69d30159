"""A profile's launches as rows, and as the figures of one call."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelsweep.analysis.roofline import roofline
from kernelsweep.formats.kernel_names import function_name
from kernelsweep.formats.ncu_launches import Advice
from kernelsweep.formats.ncu_metrics import DURATION, combination
from kernelsweep.stats.location import typical

Row = dict[str, Any]


class _Launch(NamedTuple):
    """As stored."""

    kernel: str
    grid: str
    block: str
    values: list[Any]
    process: int = 0


def launch_rows(evidence: Row) -> list[Row]:
    rows = []
    for call, launches in enumerate(evidence["instances"]):
        for number, launch in enumerate(_Launch(*stored) for stored in launches):
            about = {"call": call, "launch": number, "kernel_name": launch.kernel, "grid": launch.grid}
            about |= {"block": launch.block, "process": launch.process}
            for (metric, unit), value in zip(evidence["metrics"].items(), launch.values, strict=True):
                rows.append(
                    {**about, "metric": metric, "unit": unit, "text" if isinstance(value, str) else "value": value}
                )
    return rows


def profile_figures(evidence: Row) -> Row:
    per_instance, names = evidence["calls_per_instance"], [*evidence["metrics"]]
    instances = []
    for stored in evidence["instances"]:
        by_process = defaultdict(list)
        for launch in (_Launch(*each) for each in stored):
            by_process[launch.process].append(dict(zip(names, launch.values, strict=True)))
        parts = [*by_process.values()]
        if evidence.get("processes", 1) > 1:
            launches = max(parts, key=lambda own: sum(launch[DURATION] for launch in own))
        else:
            launches = [launch for own in parts for launch in own]
        figures = {name: _over_launches(name, launches, per_instance) for name in names}
        instances.append(figures | {"ncu_launches": len(launches) / per_instance, "ncu_processes": len(parts)})
    call = typical(instances)
    is_text = {
        name for name, value in zip(names, evidence["instances"][0][0][3], strict=True) if isinstance(value, str)
    }
    shown = [name for name in (*evidence.get("shown", names), "ncu_launches", "ncu_processes") if name not in is_text]
    advice = _advice_rows(evidence)
    return {
        **{name: call[name] for name in shown},
        **roofline(call),
        "ncu_time_ns": call[DURATION],
        "calls": len(instances) * per_instance,
        "ncu_report": evidence.get("report"),
        "ncu_advice": _main_advice(advice, evidence),
        "advice": advice,
    }


def _over_launches(metric: str, launches: Sequence[Mapping[str, Any]], calls: int) -> float | None:
    if not all(isinstance(launch[metric], int | float) for launch in launches):
        return None
    if (way := combination(metric)) == "sum":
        return float(sum(launch[metric] for launch in launches) / calls)
    if way == "largest":
        return float(max(launch[metric] for launch in launches))
    weighted = sum(launch[metric] * launch[DURATION] for launch in launches)
    return float(weighted / sum(launch[DURATION] for launch in launches))


def _advice_rows(evidence: Row) -> list[Row]:
    stored = evidence.get("advice", [])
    return [{"launch": launch, "kernel_name": kernel, **Advice(*said)._asdict()} for launch, kernel, *said in stored]


def _main_advice(advice: Sequence[Row], evidence: Row) -> str | None:
    """On the longest launch, and of that what promises the most."""
    at = [*evidence["metrics"]].index(DURATION)
    durations = [launch[3][at] for launch in evidence["instances"][0]]
    main = max(advice, key=lambda row: (durations[row["launch"]], row["estimated_speedup_pct"] or 0), default=None)
    return f"{function_name(main['kernel_name'])}: {main['text']}" if main else None
