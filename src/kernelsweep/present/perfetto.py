"""Converts one cell's traced activities to the Trace Event format, which Perfetto and chrome://tracing open."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kernelsweep.model.trace_activities import API_CALLS, LAUNCHED

Row = dict[str, Any]
Event = dict[str, Any]

_DETAILS = ("call", "bytes", "faults", "graph", "correlation")


def trace_events(rows: Sequence[Row], title: str) -> dict[str, Any]:
    """The JSON document for these rows: an event for each, and an arrow from each API call to what it launched."""
    origin_ns = min(row["start_ns"] for row in rows)
    events: list[Event] = []
    launchers, launched = {}, []
    for track, (process, name, members) in enumerate(_tracks(rows), 1):
        # The offset keeps pid and tid apart: Perfetto takes a track with tid == pid for the main thread.
        place = {"pid": 1_000_000 + process, "tid": track}
        events.append({"ph": "M", "name": "thread_name", **place, "args": {"name": name}})
        for row in members:
            at = {**place, "ts": (row["start_ns"] - origin_ns) / 1000}
            details = {column: row[column] for column in _DETAILS if row[column] is not None}
            events.append(
                {
                    "ph": "X",
                    "name": row["name"],
                    "cat": row["kind"],
                    **at,
                    "dur": row["duration_ns"] / 1000,
                    "args": details,
                }
            )
            if row["correlation"] and row["kind"] in API_CALLS:
                launchers[process, row["correlation"]] = at
            elif row["kind"] in LAUNCHED:
                launched.append(((process, row["correlation"]), at))
    for number, (cause, at) in enumerate(each for each in launched if each[0] in launchers):
        arrow = {"name": "launch", "cat": "launch", "id": number + 1}
        events += [{"ph": "s", **arrow, **launchers[cause]}, {"ph": "f", "bp": "e", **arrow, **at}]
    for pid in sorted({event["pid"] for event in events}):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}})
    return {"traceEvents": events, "displayTimeUnit": "ns"}


def _tracks(rows: Sequence[Row]) -> Iterator[tuple[int, str, list[Row]]]:
    """Yields the process, name and rows of each track of the timeline."""
    threads = [*dict.fromkeys(row["thread"] for row in rows if row["thread"] is not None)]
    groups = defaultdict(list)
    for row in rows:
        groups[row["process"] or 0, _track_name(row, threads)].append(row)
    for (process, name), members in sorted(groups.items()):
        for number, lane in enumerate(_nesting_lanes(members, may_nest=name.startswith("Host"))):
            yield process, name + f" ({number + 1})" * bool(number), lane


def _track_name(row: Row, threads: list[int]) -> str:
    if row["thread"] is not None:
        return f"Host thread {threads.index(row['thread'])}"
    if row["kind"] not in LAUNCHED:
        return {"migration": "Migrations", "fault": "Page faults"}.get(row["kind"], "Host")
    return f"GPU {row['device'] or 0}" + (f" {row['kind']}" if row["stream"] is None else f" stream {row['stream']}")


def _nesting_lanes(rows: list[Row], may_nest: bool) -> list[list[Row]]:
    """Splits rows into lanes in which events do not overlap, or with `may_nest` only lie inside each other.

    A viewer drops an event that overlaps another on its track without lying inside it.
    """
    lanes: list[tuple[list[Row], list[int]]] = []
    for row in sorted(rows, key=lambda row: (row["start_ns"], -row["duration_ns"])):
        end_ns = row["start_ns"] + row["duration_ns"]
        for members, open_until in lanes:
            while open_until and open_until[-1] <= row["start_ns"]:
                open_until.pop()
            if not open_until or (may_nest and end_ns <= open_until[-1]):
                members.append(row)
                open_until.append(end_ns)
                break
        else:
            lanes.append(([row], [end_ns]))
    return [members for members, _ in lanes]
