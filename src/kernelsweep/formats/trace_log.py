"""The file that the tracer writes for one process. tracer.cpp describes its lines."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelsweep.errors import UnusableOutput


class Activity(NamedTuple):
    kind: str
    name: str
    start_ns: int
    end_ns: int
    stream: int
    bytes: int
    correlation: int


class Span(NamedTuple):
    """An instance of a range on the host. With no thread, it holds what any thread launches."""

    start_ns: int
    end_ns: int
    thread: int | None


class ApiCall(NamedTuple):
    start_ns: int
    thread: int


@dataclass
class ProcessTrace:
    activities: list[Activity] = field(default_factory=list)
    api_calls: dict[int, ApiCall] = field(default_factory=dict)
    ranges: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    profiled: list[Span] = field(default_factory=list)


def read_trace(lines: Iterable[str]) -> ProcessTrace:
    trace = ProcessTrace()
    opened: dict[str, tuple[int, int | None, str]] = {}
    closed: dict[str, int] = {}
    switches: list[tuple[int, bool]] = []
    ended_ns = None
    for line in lines:
        kind, *fields = line.rstrip("\r\n").split("\t")
        try:
            if kind == "api":
                trace.api_calls[int(fields[2])] = ApiCall(int(fields[0]), int(fields[1]))
            elif kind in ("kernel", "copy", "memset"):
                start, end, stream, size, correlation = map(int, fields[:5])
                if not 0 < start <= end:
                    raise UnusableOutput(f"CUPTI has no timestamps for {fields[5]}")
                trace.activities.append(Activity(kind, fields[5], start, end, stream, size, correlation))
            elif kind == "open":
                opened[fields[1]] = (int(fields[0]), int(fields[2]), fields[3])
            elif kind == "close":
                closed[fields[1]] = int(fields[0])
            elif kind == "profiler":
                switches.append((int(fields[0]), fields[1] == "start"))
            elif kind == "dropped":
                raise UnusableOutput(f"CUPTI dropped {fields[0]} records, so the trace is incomplete")
            elif kind == "error":
                raise UnusableOutput(f"the tracer failed: {fields[0]}")
            elif kind == "end":
                ended_ns = int(fields[0])
            elif line.strip():
                raise ValueError(kind)
        except (ValueError, IndexError):
            raise UnusableOutput(f"the trace is cut off or damaged at {line[:40]!r}") from None
    if ended_ns is None:
        raise UnusableOutput("the trace is cut off: the process ended without running its exit handlers")
    for marker, (start, thread, name) in opened.items():
        trace.ranges[name].append(Span(start, closed.get(marker, ended_ns), thread))
    trace.profiled = _profiled_spans(switches, ended_ns)
    return trace


def _profiled_spans(switches: list[tuple[int, bool]], ended_ns: int) -> list[Span]:
    spans, started = [], None
    for time_ns, starts in [*sorted(switches), (ended_ns, False)]:
        if starts and started is None:
            started = time_ns
        elif not starts and started is not None:
            spans.append(Span(started, time_ns, None))
            started = None
    return spans
