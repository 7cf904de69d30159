"""A trace's activities as rows, as the figures of one call, and as time by category."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from kernelsweep.analysis.arrow_types import TEXT, WHOLE
from kernelsweep.formats.activities import API_CALLS, GPU_WORK, Activity, activity_row
from kernelsweep.stats.location import typical, union_length
from kernelsweep.stats.timeline import Call, busy_ns, slowest_process

Row = dict[str, Any]
# Names with their patterns, in the order in which they are tried.
Categories = Sequence[Sequence[str]]

ACTIVITY_COLUMNS: dict[str, Any] = {
    **{"call": WHOLE, "kind": TEXT, "name": TEXT, "start_ns": WHOLE, "duration_ns": WHOLE},
    **dict.fromkeys(("stream", "bytes", "faults", "process", "thread", "device", "graph", "correlation"), WHOLE),
}
BUILT_IN = ("kernel", "copy", "memset", "allocation")
# Otherwise a pattern for all further kernels would take the host's time too.
_OF_API_CALLS = re.compile(r"\^(cuda|cu[A-Z])")
_ALLOCATION = re.compile(
    r"cuda(Malloc|Free|HostAlloc|Host(Unr|R)egister)"
    r"|cu(Array(3D)?Create|ArrayDestroy"
    r"|Mem(Alloc|Free|HostAlloc|Host(Unr|R)egister|Create|Release|Map|Unmap|Address|SetAccess))"
)


def activity_tables(evidence: Row) -> Iterator[pa.Table]:
    yield pa.Table.from_pylist(activity_rows(evidence), pa.schema(ACTIVITY_COLUMNS))


def activity_rows(evidence: Row) -> list[Row]:
    calls = _calls(evidence)
    origin_ns = min(each.start_ns for call in calls for each in call if each.kind in GPU_WORK)
    return [
        {"call": number, **activity_row(activity, origin_ns)}
        for number, call in enumerate(calls)
        for activity in sorted(call, key=lambda activity: activity.start_ns)
    ]


def trace_figures(evidence: Row) -> Row:
    per_instance, side_by_side = evidence["calls_per_instance"], evidence.get("processes", 1) > 1
    whole = _calls(evidence)
    calls = [*map(slowest_process, whole)] if side_by_side else whole
    figures: Row = typical([{name: value / per_instance for name, value in _figures(call).items()} for call in calls])
    if not evidence.get("has_unified_memory"):
        figures |= {"trace_migrated_bytes": None, "trace_page_faults": None}
    categories = category_rows(calls, per_instance, ())
    times = dict.fromkeys(BUILT_IN, 0.0) | {row["category"]: row["time_ns"] for row in categories}
    return figures | {
        **{f"trace_{name}_ns": time_ns for name, time_ns in times.items()},
        **({} if evidence.get("has_api_calls") else {"trace_allocation_ns": None}),
        "trace_processes": len({each.process for each in whole[0] if each.kind in GPU_WORK}),
        "calls": len(calls) * per_instance,
        "categories": categories,
        "side_by_side": side_by_side,
    }


def categories_from_tables(tables: Iterable[pa.Table], figures: Row, categories: Categories) -> list[Row]:
    """From the stored rows, so that new categories need no new measurement."""
    by_call = defaultdict(list)
    for row in (row for table in tables for row in table.to_pylist()):
        start_ns, about = row["start_ns"], {"amount": row["bytes"] or 0, "process": row["process"] or 0}
        by_call[row["call"]].append(
            Activity(row["kind"], row["name"], start_ns, start_ns + row["duration_ns"], **about)
        )
    calls = [slowest_process(call) if figures.get("side_by_side") else call for call in by_call.values()]
    return category_rows(calls, figures["calls"] // len(calls), categories)


def category_rows(calls: Sequence[Call], per_instance: int, categories: Categories) -> list[Row]:
    """A built-in category has a row only if it holds something."""

    @cache
    def category_of(kind: str, name: str) -> str | None:
        matching = [(category, pattern) for category, pattern in categories if re.search(pattern, name)]
        if kind in API_CALLS:
            own = (category for category, pattern in matching if _OF_API_CALLS.match(pattern))
            return next(own, "allocation" if _ALLOCATION.match(name) else None)
        if kind not in GPU_WORK:
            return None
        return matching[0][0] if matching else "copy" if kind == "migration" else kind

    own_names = [name for name, _ in categories]
    instances: dict[str, list[Row]] = {name: [] for name in (*own_names, *BUILT_IN)}
    for call in calls:
        members = defaultdict(list)
        for activity in call:
            members[category_of(activity.kind, activity.name)].append(activity)
        # A moment that several categories share goes to the first, so that the exclusive times can be stacked.
        claimed: list[tuple[int, int]] = []
        claimed_ns = 0
        for name, figures in instances.items():
            intervals = [(each.start_ns, each.end_ns) for each in members[name]]
            claimed += intervals
            exclusive_ns = union_length(claimed) - claimed_ns if intervals else 0
            claimed_ns += exclusive_ns
            found = {"time_ns": union_length(intervals), "exclusive_ns": exclusive_ns, "count": len(intervals)}
            found |= {"sum_ns": sum(end - start for start, end in intervals), "bytes": _amount(members[name], GPU_WORK)}
            figures.append({column: value / per_instance for column, value in found.items()})
    return [
        {"category": name, **typical(figures)}
        for name, figures in instances.items()
        if name in own_names or any(each["count"] for each in figures)
    ]


def _calls(evidence: Row) -> list[Call]:
    return [[Activity(*stored) for stored in instance] for instance in evidence["instances"]]


def _figures(call: Call) -> dict[str, int]:
    work = [activity for activity in call if activity.kind in GPU_WORK]
    return {
        "trace_time_ns": busy_ns(work),
        "trace_sum_ns": sum(each.end_ns - each.start_ns for each in work),
        "trace_span_ns": max(each.end_ns for each in work) - min(each.start_ns for each in work),
        "trace_launches": sum(each.kind == "kernel" for each in work),
        "trace_copy_bytes": _amount(work, ("copy", "migration")),
        "trace_migrated_bytes": _amount(work, ("migration",)),
        "trace_page_faults": _amount(call, ("fault",)),
    }


def _amount(activities: Iterable[Activity], kinds: Sequence[str]) -> int:
    return sum(activity.amount for activity in activities if activity.kind in kinds)
