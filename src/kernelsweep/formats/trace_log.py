"""The file that the tracer writes for one process. Its sources describe the lines."""

from collections.abc import Iterable

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.activities import API_CALLS, GPU_WORK, Activity, ProcessTrace, Span, api_name

OWN_CLIENT = (
    "a process has room for one CUPTI client, and the program has its own. "
    "To read its log instead, set trace: {format: cupti-log}"
)
_ACTIVITIES = {*GPU_WORK, *API_CALLS, "fault"}


def read_trace(lines: Iterable[str], process: int = 0) -> ProcessTrace:
    trace = ProcessTrace()
    opened: dict[str, tuple[int, int | None, str]] = {}
    closed: dict[str, int] = {}
    switches: list[tuple[int, bool]] = []
    ended_ns = None
    for line in lines:
        kind, *fields = line.rstrip("\r\n").split("\t")
        try:
            if kind in _ACTIVITIES:
                trace.activities.append(_activity(kind, fields, process))
            elif kind == "open":
                opened[fields[1]] = (int(fields[0]), int(fields[2]), fields[3])
            elif kind == "close":
                closed[fields[1]] = int(fields[0])
            elif kind == "profiler":
                switches.append((int(fields[0]), fields[1] == "start"))
            elif kind == "unified":
                trace.watches_unified_memory = True
            elif kind == "client":
                trace.may_have_own_client = True
            elif kind == "displaced":
                raise UnusableOutput(OWN_CLIENT)
            elif kind == "dropped":
                raise UnusableOutput(f"CUPTI dropped {fields[0]} records, so the trace is incomplete")
            elif kind == "error":
                raise UnusableOutput(OWN_CLIENT if trace.may_have_own_client else f"the tracer failed: {fields[0]}")
            elif kind == "end":
                ended_ns = int(fields[0])
            elif line.strip():
                raise ValueError(kind)
        except (ValueError, IndexError):
            raise UnusableOutput(f"the trace is cut off or damaged at {line[:40]!r}") from None
    if ended_ns is None:
        raise UnusableOutput(
            "the trace is cut off: a process ended without its exit handlers, as by _exit or Python's forked workers"
        )
    for marker, (start, thread, name) in opened.items():
        trace.ranges[name].append(Span(start, closed.get(marker, ended_ns), thread))
    trace.profiled = _profiled_spans(switches, ended_ns)
    return trace


def tells_of_own_client(lines: Iterable[str]) -> bool:
    return any(line in ("client\n", "displaced\n") for line in lines)


def _activity(kind: str, fields: list[str], process: int) -> Activity:
    (start, end, lane, amount, correlation, device, graph), name = map(int, fields[:7]), fields[7]
    if kind in API_CALLS:
        # A call that was still running at the exit has no end.
        return Activity(kind, api_name(name), start, max(start, end), lane, 0, correlation, process=process)
    if not 0 < start <= end:
        raise UnusableOutput(f"CUPTI has no timestamps for {name}")
    stream = None if kind in ("migration", "fault") else lane
    return Activity(kind, name, start, end, stream, amount, correlation, device, graph, process)


def _profiled_spans(switches: list[tuple[int, bool]], ended_ns: int) -> list[Span]:
    spans, started = [], None
    for time_ns, starts in [*sorted(switches), (ended_ns, False)]:
        if starts and started is None:
            started = time_ns
        elif not starts and started is not None:
            spans.append(Span(started, time_ns, None))
            started = None
    return spans
