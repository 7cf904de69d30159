"""Each raw file as two Parquet parts: a row for each record, and the detailed rows of all of them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.analysis.arrow_types import REAL, TEXT, WHOLE, storable
from kernelsweep.analysis.reductions import REDUCERS, Reduced
from kernelsweep.store import layout
from kernelsweep.store.records import read_records

_IDENTITY = {"key": TEXT, "created_ns": WHOLE}
_RECORD_COLUMNS = {**_IDENTITY, "status": TEXT, "reason": TEXT, "log": TEXT, "content": TEXT}
DETAIL_COLUMNS: dict[str, dict[str, Any]] = {
    "timing": {"arm": TEXT, "case": TEXT, "block": WHOLE, "position": WHOLE, "seed": WHOLE}
    | {"time_ns": REAL, "samples_ns": pa.list_(REAL)},
    "profile": {"call": WHOLE, "launch": WHOLE, "kernel_name": TEXT, "grid": TEXT, "block": TEXT}
    | {"metric": TEXT, "unit": TEXT, "value": REAL},
    "trace": {"call": WHOLE, "kind": TEXT, "name": TEXT, "start_ns": WHOLE, "duration_ns": WHOLE}
    | {"stream": WHOLE, "bytes": WHOLE},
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
    stage = batch.partition("/")[0]
    records, details = [], []
    for record in read_records(root / layout.raw_file(batch)):
        is_ok = record.status == "ok"
        reduced = REDUCERS[stage](record.evidence) if is_ok else Reduced({}, [])
        identity = {"key": record.key, "created_ns": record.created_ns}
        content = {"figures": reduced.figures, "tools": record.tools, "origin": record.origin, "blocks": record.blocks}
        texts = {"status": record.status, "reason": record.reason, "log": None if is_ok else record.log}
        texts = {name: storable(text) for name, text in texts.items()}
        records.append({**identity, **texts, "content": json.dumps(content)})
        details += [identity | row for row in reduced.details]
    (root / layout.records_part(batch)).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records, pa.schema(_RECORD_COLUMNS)), root / layout.records_part(batch))
    pq.write_table(pa.Table.from_pylist(details, details_schema(stage)), root / layout.details_part(batch))


class Results:
    """The newest result for each key among some parts, and this run's notices of what it skipped."""

    def __init__(self, root: Path, batches: Iterable[str]) -> None:
        self.newest: dict[str, Result] = {}
        self.newest_good: dict[str, Result] = {}
        self.notices: dict[str, str | None] = {}
        for batch in batches:
            for row in pq.ParquetFile(root / layout.records_part(batch)).read().to_pylist():
                result = Result(**json.loads(row.pop("content")), **row)
                for table in [self.newest, self.newest_good] if result.status == "ok" else [self.newest]:
                    if result.key not in table or table[result.key].created_ns <= result.created_ns:
                        table[result.key] = result
            if (notices := root / layout.notice_file(batch)).exists():
                self.notices |= {notice.key: notice.reason for notice in read_records(notices)}
