"""A trace's calls as its record stores them. docs/traces.md describes the form."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelsweep.formats.activities import GPU_WORK, Activity
from kernelsweep.formats.activity_columns import BLOCK_ROWS, Columns, NameNumbers, in_columns, narrowed

_STORED_COLUMNS = (
    *("call", "kind", "name", "start_ns", "duration_ns"),
    *("lane", "amount", "correlation", "device", "graph", "process"),
)
_AS_STEPS = ("call", "start_ns", "correlation")


class OrderedCalls(NamedTuple):
    """Activities with their `call`, in the order of the calls and then of their starts."""

    # The start of the first GPU work, from which the blocks' times count.
    origin_ns: int
    names: list[str]
    # May be read only once.
    blocks: Iterable[Columns]


def pack(calls: OrderedCalls) -> dict[str, Any]:
    return {"origin_ns": calls.origin_ns, "names": calls.names, "blocks": [*map(_packed_block, calls.blocks)]}


def stored_calls(evidence: dict[str, Any]) -> OrderedCalls:
    if "instances" in evidence:
        return _from_lists(evidence["instances"])
    packed = evidence["activities"]
    return OrderedCalls(packed["origin_ns"], packed["names"], map(_unpacked_block, packed["blocks"]))


def _packed_block(block: Columns) -> dict[str, Any]:
    steps = {field: np.diff(block[field].astype(np.int64), prepend=0) for field in _AS_STEPS}
    stored = block | steps | {"duration_ns": block["end_ns"] - block["start_ns"]}
    columns = [narrowed(stored[field]) for field in _STORED_COLUMNS]
    # The fastest level, since the worker still holds the GPU.
    data = zlib.compress(b"".join(column.tobytes() for column in columns), 1)
    return {"widths": [column.itemsize for column in columns], "data": base64.b64encode(data).decode()}


def _unpacked_block(packed: dict[str, Any]) -> Columns:
    data = zlib.decompress(base64.b64decode(packed["data"]))
    block, rows, offset = {}, len(data) // sum(packed["widths"]), 0
    for field, width in zip(_STORED_COLUMNS, packed["widths"], strict=True):
        column = np.frombuffer(data, f"<i{width}", rows, offset)
        block[field] = column.cumsum(dtype=np.int64) if field in _AS_STEPS else column
        offset += column.nbytes
    block["end_ns"] = block["start_ns"] + block.pop("duration_ns")
    return block


def _from_lists(instances: Sequence[Sequence[Sequence[Any]]]) -> OrderedCalls:
    """Format 1 has a list for each activity."""
    calls = [sorted((Activity(*stored) for stored in call), key=lambda each: each.start_ns) for call in instances]
    activities, names = [each for call in calls for each in call], NameNumbers()
    origin_ns = min(each.start_ns for each in activities if each.kind in GPU_WORK)
    numbers = np.arange(len(calls)).repeat([*map(len, calls)])
    blocks = [*in_columns(activities, names)]
    for place, block in enumerate(blocks):
        block["call"] = numbers[place * BLOCK_ROWS : (place + 1) * BLOCK_ROWS]
        block["start_ns"] -= origin_ns
        block["end_ns"] -= origin_ns
    return OrderedCalls(origin_ns, [*names], blocks)
