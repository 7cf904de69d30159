"""Reads the files that the tracer writes, one for each process. The tracer's sources describe their lines.

The lines are tab-separated, and are parsed with NumPy, one field of many lines at a time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kernelsweep.errors import UnusableOutput
from kernelsweep.model.activity_columns import (
    ABSENT,
    Array,
    Columns,
    NameTable,
    ProcessTrace,
    compact,
    concatenate_columns,
    has_kind,
    take,
)
from kernelsweep.model.trace_activities import API_CALLS, GPU_WORK, KINDS, UNIFIED, api_name

_TAB, _LINE_FEED, _RETURN, _ZERO = b"\t\n\r0"
# Any 19 digits fit in 64 bits without a sign.
_MAX_DIGITS = 19

OWN_CLIENT = (
    "a process has room for one CUPTI client, and the program has its own. "
    "To read its log instead, set trace: {format: cupti-log}"
)
_RANGE = KINDS.index("range")
_WORDS = (*KINDS[:_RANGE], "open", "close")
_OPEN, _CLOSE = _WORDS.index("open"), _WORDS.index("close")
_NUMERIC_FIELDS = ("start_ns", "end_ns", "lane", "amount", "correlation", "device", "graph")

_CHUNK_BYTES = 1 << 20


def read_traces(folder: Path) -> list[ProcessTrace]:
    """Reads the tracer's output folder: one trace for each process that used CUDA."""
    traces = [read_trace(iter(partial(file.read, _CHUNK_BYTES), b""), n) for n, file in enumerate(_files(folder))]
    if not traces:
        raise UnusableOutput("the program never used CUDA. For a host kernel, set device: cpu")
    return traces


def saw_other_cupti_client(folder: Path) -> bool:
    """Whether the tracer noticed another CUPTI client. Unlike `read_traces`, this works on what a crash has left."""
    return any(line in (b"client\n", b"displaced\n") for file in _files(folder) for line in file)


def read_trace(chunks: Iterable[bytes], process: int = 0) -> ProcessTrace:
    """Parses one process's trace file."""
    names, metadata = NameTable(), _Metadata()
    activities, opened, closed = [], [], []
    for text in _tsv_chunks(chunks):
        word, fields = text.first_words(_WORDS), text.field_counts
        is_read = np.zeros(len(word), bool)

        lines = np.flatnonzero((word >= 0) & (word < _OPEN) & (fields > 8))
        activities.append(_activities(text, lines, word[lines], names, is_read))
        lines = np.flatnonzero((word == _OPEN) & (fields > 4))
        found = _numbers(text, lines, ("start_ns", "marker", "lane"), is_read)
        opened.append(compact(found | {"name": text.texts(lines, 4, names.__getitem__)}))
        lines = np.flatnonzero((word == _CLOSE) & (fields > 2))
        closed.append(compact(_numbers(text, lines, ("end_ns", "marker"), is_read)))

        for number in np.flatnonzero(~is_read).tolist():
            metadata.read(text.line(number))
    if metadata.ended_ns is None:
        raise UnusableOutput(
            "the trace is cut off: a process ended without its exit handlers, as by _exit or Python's forked workers"
        )
    columns = concatenate_columns(
        [*activities, _ranges(concatenate_columns(opened), concatenate_columns(closed), metadata.ended_ns)]
    )
    columns["process"] = np.full(len(columns["kind"]), process, np.min_scalar_type(~process))
    profiled = _profiled_spans(metadata.switches, metadata.ended_ns)
    return ProcessTrace(
        columns,
        names,
        profiled,
        metadata.watches_unified_memory,
        metadata.may_have_own_client,
        metadata.device_launchers,
    )


def _files(folder: Path) -> Iterator[BinaryIO]:
    for path in sorted(folder.glob("trace-*")):
        with path.open("rb") as file:
            yield file


class TsvChunk:
    """A chunk of tab-separated lines, from which one field of many lines is read at a time.

    A `lines` argument holds line numbers. Each of those lines must have the field that is asked for.
    """

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._bytes = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
        self._ends = np.flatnonzero((self._bytes == _TAB) | (self._bytes == _LINE_FEED))
        self._starts = np.append(0, self._ends + 1)
        last = np.flatnonzero(self._bytes[self._ends] == _LINE_FEED)
        self._first = np.append(0, last + 1)
        self.field_counts = np.diff(self._first)
        while len(last := last[self._bytes[self._ends[last] - 1] == _RETURN]):
            self._ends[last] -= 1

    def line(self, number: int) -> str:
        start, end = self._starts[self._first[number : number + 2]]
        return self._text[start:end].decode(errors="replace")

    def first_words(self, words: Sequence[str]) -> Array:
        """For each line, the index of its first field in `words`, or -1."""
        starts, ends = self._bounds(np.arange(len(self.field_counts)), 0)
        found, widths = np.full(len(starts), -1, np.int8), ends - starts
        for number, word in enumerate(words):
            lines = np.flatnonzero(widths == len(word))
            for place, letter in enumerate(word.encode()):
                lines = lines[self._bytes[starts[lines] + place] == letter]
            found[lines] = number
        return found

    def numbers(self, lines: Array, field: int) -> Array:
        """The field as integers. Negative where it is not the digits of a number below 2**63."""
        starts, ends = self._bounds(lines, field)
        widths = ends - starts
        values, highest = np.zeros(len(lines), np.uint64), np.zeros(len(lines), np.uint8)
        for place in range(min(widths.max(initial=0), _MAX_DIGITS), 0, -1):
            digits = self._bytes.take(ends - place) - np.uint8(_ZERO)
            digits *= widths >= place
            np.maximum(highest, digits, out=highest)
            values *= np.uint64(10)
            values += digits
        return np.where((highest <= 9) & (widths > 0) & (widths <= _MAX_DIGITS), values.view(np.int64), -1)

    def texts(self, lines: Array, field: int, number_of: Callable[[str], int]) -> Array:
        """The field as the indices that `number_of` gives to its strings."""
        starts, ends = self._bounds(lines, field)
        texts = [self._text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        numbers = {text: number_of(text.decode(errors="replace")) for text in dict.fromkeys(texts)}
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))

    def _bounds(self, lines: Array, field: int) -> tuple[Array, Array]:
        fields = self._first[lines] + field
        return self._starts[fields], self._ends[fields]


def _tsv_chunks(chunks: Iterable[bytes]) -> Iterator[TsvChunk]:
    """Regroups chunks, which may end anywhere, into chunks of complete lines."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield TsvChunk(b"".join([*unfinished, chunk[:end]]))
            unfinished = []
        unfinished.append(chunk[end:])
    if any(unfinished):
        yield TsvChunk(b"".join(unfinished))


class _Metadata:
    """Reads the few lines that are about the trace itself, and raises an error that explains any other line."""

    def __init__(self) -> None:
        self.switches: list[tuple[int, bool]] = []
        self.ended_ns: int | None = None
        self.device_launchers: set[str] = set()
        self.watches_unified_memory = self.may_have_own_client = False

    def read(self, line: str) -> None:
        kind, *fields = line.rstrip("\r\n").split("\t")
        try:
            if kind == "profiler":
                self.switches.append((_time(fields[0]), fields[1] == "start"))
            elif kind == "unified":
                self.watches_unified_memory = True
            elif kind == "client":
                self.may_have_own_client = True
            elif kind == "launcher":
                self.device_launchers.add(fields[0])
            elif kind == "displaced":
                raise UnusableOutput(OWN_CLIENT)
            elif kind == "dropped":
                raise UnusableOutput(f"CUPTI dropped {fields[0]} records, so the trace is incomplete")
            elif kind in ("error", "unavailable"):
                raise UnusableOutput(OWN_CLIENT if self.may_have_own_client else f"the tracer failed: {fields[0]}")
            elif kind == "end":
                self.ended_ns = _time(fields[0])
            elif kind in (*GPU_WORK, "fault") and _lacks_timestamps(fields):
                raise UnusableOutput(f"CUPTI has no timestamps for {fields[7]}")
            elif kind != "version" and line.strip():
                raise ValueError(kind)
        except (ValueError, IndexError):
            raise UnusableOutput(f"the trace is cut off or damaged at {line[:40]!r}") from None


def _time(field: str) -> int:
    if not 0 <= int(field) < 2**63:
        raise ValueError(field)
    return int(field)


def _lacks_timestamps(fields: list[str]) -> bool:
    start, end, *_ = map(int, fields[:7])
    return not 0 < start <= end


def _numbers(text: TsvChunk, lines: Array, fields: tuple[str, ...], is_read: Array) -> Columns:
    """The numeric fields of the lines. Marks the valid lines in `is_read`."""
    columns = {field: text.numbers(lines, place) for place, field in enumerate(fields, 1)}
    is_read[lines] = np.all([column >= 0 for column in columns.values()], axis=0)
    return columns


def _activities(text: TsvChunk, lines: Array, kind: Array, names: NameTable, is_read: Array) -> Columns:
    columns, is_call = _numbers(text, lines, _NUMERIC_FIELDS, is_read), has_kind(kind, API_CALLS)
    start, end = columns["start_ns"], columns["end_ns"]
    is_read[lines] &= is_call | ((start > 0) & (start <= end))
    # A call that was still running at the exit has no end.
    np.maximum(start, end, out=end)
    for field, value in (("amount", 0), ("device", ABSENT), ("graph", 0)):
        columns[field][is_call] = value
    columns["lane"][has_kind(kind, UNIFIED)] = ABSENT
    name = np.empty(len(lines), np.int32)
    name[is_call] = text.texts(lines[is_call], 8, lambda callback: names[api_name(callback)])
    name[~is_call] = text.texts(lines[~is_call], 8, names.__getitem__)
    return compact({"kind": kind, "name": name, **columns})


def _ranges(opened: Columns, closed: Columns, ended_ns: int) -> Columns:
    """Pairs the open and close lines into NVTX ranges.

    Among lines with the same marker, the last counts. The ranges are grouped by name, in the order in which each name
    first opened.
    """
    first = np.unique(opened["marker"], return_index=True)[1]
    ranges = take(opened, _last_of_each(opened["marker"])[np.argsort(first)])
    closed = take(closed, _last_of_each(closed["marker"]))
    marker = ranges.pop("marker")
    at = np.searchsorted(closed["marker"], marker)
    is_closed = np.append(closed["marker"], ABSENT)[at] == marker
    ranges["end_ns"] = np.where(is_closed, np.append(closed["end_ns"], 0)[at], ended_ns)
    _, first, name = np.unique(ranges["name"], return_index=True, return_inverse=True)
    same = {"kind": _RANGE, "amount": 0, "correlation": 0, "device": ABSENT, "graph": 0}
    in_order = take(ranges, np.argsort(first[name], kind="stable"))
    return in_order | {field: np.full(len(name), value, np.int8) for field, value in same.items()}


def _last_of_each(markers: Array) -> Array:
    return len(markers) - 1 - np.unique(markers[::-1], return_index=True)[1]


def _profiled_spans(switches: list[tuple[int, bool]], ended_ns: int) -> list[tuple[int, int]]:
    spans, started = [], None
    for time_ns, starts in [*sorted(switches), (ended_ns, False)]:
        if starts and started is None:
            started = time_ns
        elif not starts and started is not None:
            spans.append((started, time_ns))
            started = None
    return spans
