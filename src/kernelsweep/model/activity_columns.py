"""Traced activities as integer arrays, one for each field, since a trace may have millions.

`ProcessTrace` holds them in memory. `pack` and `stored_calls` convert a trace's calls to and from the compressed form
in its record, which docs/traces.md describes.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelsweep.errors import UnusableOutput
from kernelsweep.model.trace_activities import API_CALLS, GPU_WORK, KINDS, Activity

Array = NDArray[Any]
# Keyed by the fields of `Activity`. `kind` is an index into KINDS, and `name` into a list of names.
# Times have 64 bits. Any other column may be too narrow for arithmetic.
Columns = dict[str, Array]

# Marks a missing value in an integer column.
ABSENT = -1
BLOCK_ROWS = 16_384

_STORED_COLUMNS = (
    *("call", "kind", "name", "start_ns", "duration_ns"),
    *("lane", "amount", "correlation", "device", "graph", "process"),
)
# Stored as the difference from the previous row.
_DELTA_ENCODED = ("call", "start_ns", "correlation")


class NameTable(dict[str, int]):
    """A string table, which gives each name the next index when it is first looked up."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


@dataclass
class ProcessTrace:
    """The trace of one process: its activities, and what the tracer noted about the process."""

    # Includes the NVTX ranges. Sorted by start time.
    activities: Columns
    # The index of each name, in index order.
    numbers: dict[str, int]
    # From each start of the profiler to its stop.
    profiled: list[tuple[int, int]] = field(default_factory=list)
    # Whether a lack of migrations means that there were none.
    watches_unified_memory: bool = False
    may_have_own_client: bool = False
    # Names of the kernels that can launch work from the device.
    device_launchers: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.names = [*self.numbers]
        order = np.argsort(self.activities["start_ns"], kind="stable")
        for column in self.activities.values():
            column[:] = column[order]

    def has(self, kinds: tuple[str, ...]) -> bool:
        return bool(has_kind(self.activities["kind"], kinds).any())

    def rows_of(self, kinds: tuple[str, ...]) -> Array:
        return np.flatnonzero(has_kind(self.activities["kind"], kinds)).astype(np.int32)

    def names_of(self, kind: str) -> dict[str, int]:
        """The names that activities of this kind have, each with its index."""
        used = np.flatnonzero(np.bincount(self.activities["name"][self.rows_of((kind,))]))
        return {self.names[number]: number for number in used.tolist()}

    def launchers_of(self, work: Array) -> Array:
        """For each row in `work`, the row of the last API call with its correlation id, or ABSENT."""
        correlation, calls = self.activities["correlation"], self.rows_of(API_CALLS)
        calls = calls[correlation[calls] != 0]
        if not len(calls):
            return np.full_like(work, ABSENT)
        calls = calls[np.argsort(correlation[calls], kind="stable")]
        nearest = calls[correlation[calls].searchsorted(correlation[work], "right") - 1]
        return np.where(correlation[nearest] == correlation[work], nearest, ABSENT)


class OrderedCalls(NamedTuple):
    """A region's activities with a `call` column, sorted by call and then by start time."""

    # The start of the first GPU work, from which the blocks' times count.
    origin_ns: int
    names: list[str]
    # May be read only once.
    blocks: Iterable[Columns]


def trace_from_log(logged: Iterable[Activity]) -> ProcessTrace:
    """Builds a trace from the activities in a program's own CUPTI log."""
    names = NameTable()
    trace = ProcessTrace(concatenate_columns([*map(compact, to_columns(logged, names))]), names)
    trace.watches_unified_memory = trace.has(("migration",))
    return trace


def pack(calls: OrderedCalls) -> dict[str, Any]:
    """Compresses the calls into the JSON form that a record stores."""
    return {"origin_ns": calls.origin_ns, "names": calls.names, "blocks": [*map(_packed_block, calls.blocks)]}


def stored_calls(evidence: dict[str, Any]) -> OrderedCalls:
    """Reads the calls back from a trace record's evidence, in either record format."""
    if "instances" in evidence:
        return _from_lists(evidence["instances"])
    packed = evidence["activities"]
    return OrderedCalls(packed["origin_ns"], packed["names"], map(_unpacked_block, packed["blocks"]))


def has_kind(kind: Array, kinds: tuple[str, ...]) -> Array:
    """A mask of the entries of the `kind` column that are among `kinds`."""
    found: Array = _kind_mask(kinds)[kind]
    return found


def take(columns: Columns, rows: Array) -> Columns:
    return {field: column[rows] for field, column in columns.items()}


def concatenate_columns(parts: Sequence[Columns]) -> Columns:
    """Concatenates the parts. It empties them as it goes, so that only one column is held twice."""
    return {field: np.concatenate([part.pop(field) for part in parts]) for field in [*parts[0]]}


def narrowed(column: Array) -> Array:
    """The column in the smallest signed integer type that holds its values."""
    largest = max(int(column.max(initial=0)), ~int(column.min(initial=0)))
    width = next(width for width in (1, 2, 4, 8) if largest.bit_length() < 8 * width)
    return column.astype(f"<i{width}", copy=False)


def compact(columns: Columns) -> Columns:
    """Narrows every column but the times."""
    return {field: column if field.endswith("_ns") else narrowed(column) for field, column in columns.items()}


def to_columns(activities: Iterable[Activity], names: NameTable) -> Iterator[Columns]:
    """Converts activities to columns, BLOCK_ROWS at a time."""
    remaining = iter(activities)
    while block := [*islice(remaining, BLOCK_ROWS)]:
        values: dict[str, Sequence[Any]] = dict(zip(Activity._fields, zip(*block, strict=True), strict=True))
        values["kind"], values["name"] = [*map(KINDS.index, values["kind"])], [names[name] for name in values["name"]]
        for column in ("lane", "device"):
            values[column] = [ABSENT if value is None else value for value in values[column]]
        try:
            yield {field: np.array(column, np.int64) for field, column in values.items()}
        except OverflowError:
            raise UnusableOutput("the trace is damaged: a number does not fit in 64 bits") from None


@cache
def _kind_mask(kinds: tuple[str, ...]) -> Array:
    return np.array([kind in kinds for kind in KINDS])


def _packed_block(block: Columns) -> dict[str, Any]:
    deltas = {field: np.diff(block[field].astype(np.int64), prepend=0) for field in _DELTA_ENCODED}
    stored = block | deltas | {"duration_ns": block["end_ns"] - block["start_ns"]}
    columns = [narrowed(stored[field]) for field in _STORED_COLUMNS]
    # The fastest level, since the worker still holds the GPU.
    data = zlib.compress(b"".join(column.tobytes() for column in columns), 1)
    return {"widths": [column.itemsize for column in columns], "data": base64.b64encode(data).decode()}


def _unpacked_block(packed: dict[str, Any]) -> Columns:
    data = zlib.decompress(base64.b64decode(packed["data"]))
    block, rows, offset = {}, len(data) // sum(packed["widths"]), 0
    for name, width in zip(_STORED_COLUMNS, packed["widths"], strict=True):
        column = np.frombuffer(data, f"<i{width}", rows, offset)
        block[name] = column.cumsum(dtype=np.int64) if name in _DELTA_ENCODED else column
        offset += column.nbytes
    block["end_ns"] = block["start_ns"] + block.pop("duration_ns")
    return block


def _from_lists(instances: Sequence[Sequence[Sequence[Any]]]) -> OrderedCalls:
    """Reads record format 1, which has a list for each activity."""
    calls = [sorted((Activity(*stored) for stored in call), key=lambda each: each.start_ns) for call in instances]
    activities, names = [each for call in calls for each in call], NameTable()
    origin_ns = min(each.start_ns for each in activities if each.kind in GPU_WORK)
    numbers = np.arange(len(calls)).repeat([*map(len, calls)])
    blocks = [*to_columns(activities, names)]
    for place, block in enumerate(blocks):
        block["call"] = numbers[place * BLOCK_ROWS : (place + 1) * BLOCK_ROWS]
        block["start_ns"] -= origin_ns
        block["end_ns"] -= origin_ns
    return OrderedCalls(origin_ns, [*names], blocks)
