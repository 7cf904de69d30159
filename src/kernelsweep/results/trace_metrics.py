"""Reduces a stored trace to the metrics of one call, its time by category, and the activities table's rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kernelsweep.model.activity_columns import (
    ABSENT,
    Array,
    Columns,
    concatenate_columns,
    has_kind,
    narrowed,
    stored_calls,
    take,
)
from kernelsweep.model.trace_activities import API_CALLS, GPU_WORK, KINDS, ON_HOST, WITH_BYTES
from kernelsweep.readers.kernel_names import demangled, kernel_digest
from kernelsweep.results.arrow_types import INTEGER, TEXT
from kernelsweep.stats.time_spans import differs_from_previous, slowest_process_mask, union_by_call

Row = dict[str, Any]
# Names with their patterns, in the order in which they are tried.
Categories = Sequence[Sequence[str]]

BUILT_IN = ("kernel", "copy", "memset", "allocation")
_CATEGORY_METRICS = ("time_ns", "exclusive_ns", "count", "sum_ns", "bytes")
# Only a pattern that starts like this applies to API calls. Otherwise a catch-all for kernels would take host time too.
_API_CALL_PATTERN = re.compile(r"\^(cuda|cu[A-Z])")
_ALLOCATION = re.compile(
    r"cuda(Malloc|Free|HostAlloc|Host(Unr|R)egister)"
    r"|cu(Array(3D)?Create|ArrayDestroy"
    r"|Mem(Alloc|Free|HostAlloc|Host(Unr|R)egister|Create|Release|Map|Unmap|Address|SetAccess))"
)

ACTIVITY_COLUMNS: dict[str, Any] = {
    **{"call": INTEGER, "kind": TEXT, "name": TEXT, "start_ns": INTEGER, "duration_ns": INTEGER},
    **dict.fromkeys(("stream", "bytes", "faults", "process", "thread", "device", "graph", "correlation"), INTEGER),
}
_SCHEMA = pa.schema(ACTIVITY_COLUMNS)
_METRIC_FIELDS = ("call", "kind", "start_ns", "end_ns", "amount", "process")


def trace_metrics(evidence: Row) -> Row:
    """The metrics of one call, with its time in the built-in categories."""
    per_instance, side_by_side = evidence["calls_per_instance"], evidence.get("processes", 1) > 1
    stored, categoriser, parts, kernels = stored_calls(evidence), Categoriser(()), [], set[int]()
    for block in stored.blocks:
        kernels.update(block["name"][has_kind(block["kind"], ("kernel",))].tolist())
        category = categoriser.numbers(block["kind"], block["name"], stored.names)
        is_needed = (category != ABSENT) | has_kind(block["kind"], ("fault",))
        parts.append(take({field: block[field] for field in _METRIC_FIELDS} | {"category": category}, is_needed))
    activities = concatenate_columns(parts)
    calls, is_work = int(activities["call"][-1]) + 1, has_kind(activities["kind"], GPU_WORK)
    processes = np.count_nonzero(np.bincount(activities["process"][is_work & (activities["call"] == 0)]))
    if side_by_side:
        # The first process that has any work wins a tie.
        precedence = np.where(is_work, activities["process"].astype(np.int32), np.iinfo(np.int32).max)
        activities = take(activities, slowest_process_mask(activities, precedence))
    metrics: Row = _call_metrics(activities, calls, per_instance)
    if not evidence.get("has_unified_memory"):
        metrics |= {"trace_migrated_bytes": None, "trace_page_faults": None}
    categories = categoriser.rows(activities, calls, per_instance)
    times = dict.fromkeys(BUILT_IN, 0.0) | {row["category"]: row["time_ns"] for row in categories}
    return metrics | {
        **{f"trace_{name}_ns": time_ns for name, time_ns in times.items()},
        **({} if evidence.get("has_api_calls") else {"trace_allocation_ns": None}),
        "trace_processes": int(processes),
        "calls": calls * per_instance,
        "categories": categories,
        "side_by_side": side_by_side,
        "kernels": sorted({kernel_digest(demangled(stored.names[number])) for number in kernels}),
    }


def categories_from_tables(tables: Iterable[pa.Table], metrics: Row, categories: Categories) -> list[Row]:
    """The time by category, computed from the stored rows so that new categories need no new measurement."""
    categoriser = Categoriser(categories)
    activities = concatenate_columns([_categorised(table, categoriser) for table in tables if table.num_rows])
    calls = int(activities["call"].max()) + 1
    if metrics.get("side_by_side"):
        precedence = np.arange(len(activities["call"]), dtype=np.int32)
        activities = take(activities, slowest_process_mask(activities, precedence))
    return categoriser.rows(activities, calls, metrics["calls"] // calls)


def activity_tables(evidence: Row) -> Iterator[pa.Table]:
    """The trace's rows of the activities table, a block at a time."""
    calls = stored_calls(evidence)
    kinds, names = pa.array(KINDS, TEXT), pa.array(calls.names, TEXT)
    for block in calls.blocks:
        kind, lane, amount = block["kind"], block["lane"], block["amount"]
        is_on_host, has_lane = has_kind(kind, ON_HOST), lane != ABSENT
        columns = {
            "call": _int_array(block["call"]),
            "kind": kinds.take(_int_array(kind)),
            "name": names.take(_int_array(block["name"])),
            "start_ns": _int_array(block["start_ns"]),
            "duration_ns": _int_array(block["end_ns"] - block["start_ns"]),
            "stream": _int_array(lane, has_lane & ~is_on_host),
            "bytes": _int_array(amount, has_kind(kind, WITH_BYTES)),
            "faults": _int_array(amount, has_kind(kind, ("fault",))),
            "process": _int_array(block["process"]),
            "thread": _int_array(lane, has_lane & is_on_host),
            "device": _int_array(block["device"], block["device"] != ABSENT),
            "graph": _int_array(block["graph"], block["graph"] != 0),
            "correlation": _int_array(block["correlation"], block["correlation"] != 0),
        }
        yield pa.Table.from_arrays([columns[name] for name in ACTIVITY_COLUMNS], schema=_SCHEMA)


class Categoriser:
    """Assigns each activity of a trace to a category, and computes each category's time in a typical call."""

    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self._own = [name for name, _ in categories]
        self._all = [*dict.fromkeys((*self._own, *BUILT_IN))]
        self._known: dict[tuple[str, str], int] = {}

    def numbers(self, kind: Array, name: Array, names: Sequence[str]) -> Array:
        """The index of each activity's category, or ABSENT."""
        # Ranges have no category, and may all have different names.
        pair = np.where(has_kind(kind, ("range",)), 0, name).astype(np.int64) * len(KINDS) + kind
        pairs = sorted(set(pair.tolist()))
        numbers = [self._number(KINDS[each % len(KINDS)], names[each // len(KINDS)]) for each in pairs]
        return np.array(numbers, np.min_scalar_type(-len(self._all)))[np.searchsorted(pairs, pair)]

    def rows(self, activities: Columns, calls: int, per_instance: int) -> list[Row]:
        """A row of metrics for each category, from activities that have a `category` column.

        A built-in category has a row only if it holds something.
        """
        rows: list[Row] = []
        is_claimed, claimed_ns = np.zeros(len(activities["call"]), bool), None
        present = np.bincount(activities["category"][activities["category"] != ABSENT], minlength=len(self._all))
        for number, name in enumerate(self._all):
            if not present[number]:
                rows += [{"category": name, **dict.fromkeys(_CATEGORY_METRICS, 0.0)}] * (name in self._own)
                continue
            is_member = activities["category"] == number
            time_ns = union_by_call(activities, is_member, calls)
            # A moment that several categories share goes to the first, so that the exclusive times can be stacked.
            is_claimed |= is_member
            if claimed_ns is None:
                exclusive_ns = claimed_ns = time_ns
            else:
                exclusive_ns = union_by_call(activities, is_claimed, calls) - claimed_ns
                claimed_ns = claimed_ns + exclusive_ns
            by_call = chain((time_ns, exclusive_ns), _totals(activities, is_member, calls))
            metrics = [_mean_per_call(values, per_instance) for values in by_call]
            rows.append({"category": name, **dict(zip(_CATEGORY_METRICS, metrics, strict=True))})
        return rows

    def _number(self, kind: str, name: str) -> int:
        if (kind, name) not in self._known:
            category = self._category(kind, name)
            self._known[kind, name] = ABSENT if category is None else self._all.index(category)
        return self._known[kind, name]

    def _category(self, kind: str, name: str) -> str | None:
        matching = [(category, pattern) for category, pattern in self._categories if re.search(pattern, name)]
        if kind in API_CALLS:
            own = (category for category, pattern in matching if _API_CALL_PATTERN.match(pattern))
            return next(own, "allocation" if _ALLOCATION.match(name) else None)
        if kind not in GPU_WORK:
            return None
        return matching[0][0] if matching else "copy" if kind == "migration" else kind


def _mean_per_call(by_instance: Array, per_instance: int) -> float:
    """The interquartile mean of the instances' values, per call. It is summed as floats, which cannot wrap around."""
    ordered = by_instance / per_instance
    ordered.sort()
    cut = len(ordered) // 4
    middle = ordered[cut : len(ordered) - cut]
    return float(middle.sum()) / len(middle)


def _totals(activities: Columns, is_member: Array, calls: int) -> Iterator[Array]:
    """Each call's count, sum of durations and bytes, one after the other to save memory."""
    call = activities["call"][is_member]
    yield np.bincount(call, minlength=calls)
    yield np.bincount(call, activities["end_ns"][is_member] - activities["start_ns"][is_member], calls)
    yield np.bincount(call, activities["amount"][is_member] * has_kind(activities["kind"][is_member], GPU_WORK), calls)


def _categorised(table: pa.Table, categoriser: Categoriser) -> Columns:
    kinds, names = (table[name].combine_chunks().dictionary_encode() for name in ("kind", "name"))
    kind = np.array([*map(KINDS.index, kinds.dictionary.to_pylist())], np.int8)[kinds.indices.to_numpy()]
    category = categoriser.numbers(kind, names.indices.to_numpy(), names.dictionary.to_pylist())
    call, start_ns, duration_ns = (table[name].to_numpy() for name in ("call", "start_ns", "duration_ns"))
    amount, process = (narrowed(table[name].cast(INTEGER).fill_null(0).to_numpy()) for name in ("bytes", "process"))
    columns = {"call": narrowed(call), "kind": kind, "start_ns": start_ns, "end_ns": start_ns + duration_ns}
    # Of equally slow processes, the one with the call's first row wins, whatever that row is.
    is_needed = (category != ABSENT) | differs_from_previous(call) | differs_from_previous(process)
    return take(columns | {"amount": amount, "process": process, "category": category}, is_needed)


def _call_metrics(activities: Columns, calls: int, per_instance: int) -> dict[str, float]:
    call, kind, start_ns, end_ns = (activities[field] for field in ("call", "kind", "start_ns", "end_ns"))
    is_work = has_kind(kind, GPU_WORK)
    firsts = differs_from_previous(call[is_work]).nonzero()[0]

    def total(values: Array, kinds: tuple[str, ...]) -> Array:
        return np.bincount(call, values * has_kind(kind, kinds), calls)

    by_call = {
        "trace_time_ns": union_by_call(activities, is_work, calls),
        "trace_sum_ns": total(end_ns - start_ns, GPU_WORK),
        "trace_span_ns": np.maximum.reduceat(end_ns[is_work], firsts) - start_ns[is_work][firsts],
        "trace_launches": np.bincount(call, has_kind(kind, ("kernel",)), calls),
        "trace_copy_bytes": total(activities["amount"], ("copy", "migration")),
        "trace_migrated_bytes": total(activities["amount"], ("migration",)),
        "trace_page_faults": total(activities["amount"], ("fault",)),
    }
    return {name: _mean_per_call(values, per_instance) for name, values in by_call.items()}


def _int_array(values: Array, is_known: Array | None = None) -> pa.Array:
    """The values as an Arrow integer array, null where `is_known` is false.

    Several times as fast as `pa.array` on a short column, and a sweep may have thousands of short traces.
    """
    known = None if is_known is None else pa.py_buffer(np.packbits(is_known, bitorder="little"))
    return pa.Array.from_buffers(INTEGER, len(values), [known, pa.py_buffer(np.ascontiguousarray(values, np.int64))])
