"""What a trace holds, whether the tracer wrote it or the program's own CUPTI client."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

LAUNCHED = ("kernel", "copy", "memset")
GPU_WORK = (*LAUNCHED, "migration")
API_CALLS = ("runtime", "driver")


class Activity(NamedTuple):
    """Stored as a list, so new fields go last."""

    kind: str
    name: str
    start_ns: int
    end_ns: int
    # The stream, or on the host the thread. None where a log does not say.
    lane: int | None = None
    # Bytes, or the number of faults.
    amount: int = 0
    correlation: int = 0
    device: int | None = None
    graph: int = 0
    process: int = 0


class Span(NamedTuple):
    """An instance of a range on the host. With no thread, it holds what any thread launches."""

    start_ns: int
    end_ns: int
    thread: int | None


@dataclass
class ProcessTrace:
    activities: list[Activity] = field(default_factory=list)
    ranges: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    profiled: list[Span] = field(default_factory=list)
    # Whether a lack of migrations means that there were none.
    watches_unified_memory: bool = False
    may_have_own_client: bool = False


@cache
def api_name(callback: str) -> str:
    """CUPTI adds the version, as in `cudaMalloc_v3020`."""
    return re.sub(r"(_v[0-9]+|_pt[sd][sz])+$", "", callback)


def activity_row(activity: Activity, origin_ns: int = 0) -> dict[str, Any]:
    kind, is_on_host = activity.kind, activity.kind in (*API_CALLS, "range")
    return {
        "kind": kind,
        "name": activity.name,
        "start_ns": activity.start_ns - origin_ns,
        "duration_ns": activity.end_ns - activity.start_ns,
        "stream": None if is_on_host else activity.lane,
        "bytes": activity.amount if kind in ("copy", "memset", "migration") else None,
        "faults": activity.amount if kind == "fault" else None,
        "process": activity.process,
        "thread": activity.lane if is_on_host else None,
        "device": activity.device,
        "graph": activity.graph or None,
        "correlation": activity.correlation or None,
    }
