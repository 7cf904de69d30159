"""Vectorised operations on time intervals, for many calls at once."""

from collections.abc import Iterator

import numpy as np

from kernelsweep.model.activity_columns import Array, Columns, has_kind
from kernelsweep.model.trace_activities import GPU_WORK

_PAIRS_AT_ONCE = 1 << 16


def union_by_call(activities: Columns, is_chosen: Array, calls: int) -> Array:
    """For each call, the time during which a chosen activity runs, so that overlapping work counts once."""
    call = activities["call"][is_chosen]
    # Which end belongs to which start makes no difference. In order, only neighbours can overlap.
    start, end = (_sorted_by_call(activities[field][is_chosen], call) for field in ("start_ns", "end_ns"))
    call.sort()
    np.maximum(start[1:], end[:-1], out=start[1:], where=call[1:] == call[:-1])
    end -= start
    lengths = np.zeros(calls, np.int64)
    np.add.at(lengths, call, end)
    return lengths


def slowest_process_mask(activities: Columns, precedence: Array) -> Array:
    """A mask of the rows that belong to their call's busiest process.

    In a tie, the process with the row of lowest `precedence` wins.
    """
    call, process, is_work = activities["call"], activities["process"], has_kind(activities["kind"], GPU_WORK)
    order = np.lexsort((precedence, process, call))
    is_leader = differs_from_previous(call[order]) | differs_from_previous(process[order])
    leaders, group = order[is_leader], np.empty(len(order), np.int32)
    group[order] = is_leader.cumsum(dtype=np.int32) - 1
    del order
    busy_ns = union_by_call(activities | {"call": group}, is_work, len(leaders))
    ranking = np.lexsort((precedence[leaders], -busy_ns, call[leaders]))
    is_slowest = np.zeros(len(leaders), bool)
    is_slowest[ranking[differs_from_previous(call[leaders[ranking]])]] = True
    found: Array = is_slowest[group]
    return found


def differs_from_previous(values: Array) -> Array:
    """A mask of the values that differ from the one before. The first always does."""
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


def outermost(name: Array, thread: Array, start: Array, end: Array) -> Array:
    """The indices of the spans that lie in no other of their name and thread, sorted by name and then by start."""
    order = np.lexsort((-end, start, thread, name))[::-1]
    # Ranks, unlike times, rise from one thread to the next, so one running maximum serves all.
    rank = np.empty(len(order), np.int32)
    rank[order[np.lexsort((end[order], thread[order], name[order]))]] = np.arange(len(order), dtype=np.int32)
    order = order[::-1]
    kept = np.sort(order[rank[order] == np.maximum.accumulate(rank[order])])
    return kept[np.lexsort((-end[kept], start[kept], name[kept]))]


def indices_between(first: Array, last: Array) -> Iterator[tuple[Array, Array]]:
    """Yields every pair (i, index) with first[i] <= index < last[i], as two arrays.

    The pairs come in chunks, since the spans may overlap many times.
    """
    ends = np.maximum(last - first, 0).cumsum()
    total = int(ends[-1]) if len(ends) else 0
    for done in range(0, total, _PAIRS_AT_ONCE):
        pairs = np.arange(done, min(done + _PAIRS_AT_ONCE, total))
        span = ends.searchsorted(pairs, "right")
        yield span.astype(np.int32), pairs - ends[span] + last[span]


def _sorted_by_call(times: Array, call: Array) -> Array:
    return times[np.lexsort((times, call))]
