"""CUPTI activity records and their kinds, whether the tracer wrote them or the program's own CUPTI client."""

import re
from functools import cache
from typing import Any, NamedTuple

LAUNCHED = ("kernel", "copy", "memset")
GPU_WORK = (*LAUNCHED, "migration")
API_CALLS = ("runtime", "driver")
UNIFIED = ("migration", "fault")
ON_HOST = (*API_CALLS, "range")
WITH_BYTES = ("copy", "memset", "migration")
# Stored by number, so new kinds go last.
KINDS = ("kernel", "copy", "memset", "migration", "fault", "runtime", "driver", "range")


class Activity(NamedTuple):
    """One CUPTI activity, such as a kernel, a copy or an API call: a line of a CUPTI log.

    Records of format 1 store these as lists, which may lack the last fields.
    """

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


@cache
def api_name(callback: str) -> str:
    """The API function's name without the version that CUPTI appends, as in `cudaMalloc_v3020`."""
    return re.sub(r"(_v[0-9]+|_pt[sd][sz])+$", "", callback)


def activity_row(activity: Activity) -> dict[str, Any]:
    """The activity as a row of the activities table."""
    kind, is_on_host = activity.kind, activity.kind in ON_HOST
    return {
        "kind": kind,
        "name": activity.name,
        "start_ns": activity.start_ns,
        "duration_ns": activity.end_ns - activity.start_ns,
        "stream": None if is_on_host else activity.lane,
        "bytes": activity.amount if kind in WITH_BYTES else None,
        "faults": activity.amount if kind == "fault" else None,
        "process": None,
        "thread": activity.lane if is_on_host else None,
        "device": activity.device,
        "graph": activity.graph or None,
        "correlation": activity.correlation or None,
    }
