"""Each raw file as two Parquet parts: a row for each record, and the detailed rows of all of them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.analysis.arrow_types import FLAG, REAL, TEXT, WHOLE, storable
from kernelsweep.analysis.reductions import REDUCERS, Reduced, Row
from kernelsweep.store import layout
from kernelsweep.store.records import read_records

_IDENTITY = {"key": TEXT, "created_ns": WHOLE}
_RECORD_COLUMNS = {**_IDENTITY, "status": TEXT, "reason": TEXT, "log": TEXT, "content": TEXT}
DETAIL_COLUMNS: dict[str, dict[str, Any]] = {
    "timing": {"arm": TEXT, "case": TEXT, "block": WHOLE, "position": WHOLE, "seed": WHOLE}
    | {"time_ns": REAL, "samples_ns": pa.list_(REAL)}
    | dict.fromkeys(("start_sm_clock_mhz", "start_temperature_c", "sm_clock_mhz", "memory_clock_mhz"), WHOLE)
    | {"temperature_c": WHOLE, "power_w": REAL, "throttle_reasons": WHOLE, "other_processes": WHOLE, "disturbed": FLAG},
    "profile": {"call": WHOLE, "launch": WHOLE, "kernel_name": TEXT, "grid": TEXT, "block": TEXT}
    | {"metric": TEXT, "unit": TEXT, "value": REAL, "text": TEXT, "process": WHOLE},
    "trace": {"call": WHOLE, "kind": TEXT, "name": TEXT, "start_ns": WHOLE, "duration_ns": WHOLE}
    | dict.fromkeys(("stream", "bytes", "faults", "process", "thread", "device", "graph", "correlation"), WHOLE),
}


@dataclass
class Result:
    status: str
    reason: str | None = None
    key: str = ""
    created_ns: int = 0
    log: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    origin: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, list[list[float]]] = field(default_factory=dict)


def details_schema(stage: str) -> pa.Schema:
    return pa.schema(_IDENTITY | DETAIL_COLUMNS.get(stage, {}))


def parse_batch(root: Path, batch: str) -> None:
    records, details = _reduced(root, batch)
    (root / layout.records_part(batch)).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records, pa.schema(_RECORD_COLUMNS)), root / layout.records_part(batch))
    schema = details_schema(batch.partition("/")[0])
    pq.write_table(pa.Table.from_pylist(details, schema), root / layout.details_part(batch))


def _reduced(root: Path, batch: str) -> tuple[list[Row], list[Row]]:
    records, details = [], []
    for record in read_records(root / layout.raw_file(batch)):
        is_ok = record.status == "ok"
        reduced = REDUCERS[batch.partition("/")[0]](record.evidence) if is_ok else Reduced({}, [])
        identity = {"key": record.key, "created_ns": record.created_ns}
        content = {"figures": reduced.figures, "tools": record.tools, "origin": record.origin, "blocks": record.blocks}
        texts = {"status": record.status, "reason": record.reason, "log": None if is_ok else record.log}
        texts = {name: storable(text) for name, text in texts.items()}
        records.append({**identity, **texts, "content": json.dumps(content)})
        details += [identity | row for row in reduced.details]
        details += [identity | row for table in reduced.tables for row in table.to_pylist()]
    return records, details


class Results:
    """The newest result for each key among some batches, and the last run's notices of what it skipped."""

    def __init__(self, root: Path, rows: Iterable[Row]) -> None:
        results = sorted(
            (Result(**json.loads(row.pop("content")), **row) for row in rows), key=attrgetter("created_ns")
        )
        self.newest = {result.key: result for result in results}
        self.newest_good = {result.key: result for result in results if result.status == "ok"}
        notices = (
            notice for path in sorted((root / layout.NOTICES).glob("*/*.jsonl")) for notice in read_records(path)
        )
        self.notices = {notice.key: notice.reason for notice in notices}

    @classmethod
    def from_parts(cls, root: Path, batches: Iterable[str]) -> Self:
        parts = (pq.ParquetFile(root / layout.records_part(batch)).read() for batch in batches)
        return cls(root, (row for part in parts for row in part.to_pylist()))

    @classmethod
    def from_raw_files(cls, root: Path, batches: Iterable[str]) -> Self:
        return cls(root, (row for batch in batches for row in _reduced(root, batch)[0]))
