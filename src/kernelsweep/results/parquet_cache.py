"""Caches each raw file as two Parquet files ("parts"): a row for each record, and the detailed rows of all of them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.results.arrow_types import INTEGER, TEXT, without_surrogates
from kernelsweep.results.record_metrics import Reduced, Row, reducer_of
from kernelsweep.results.table_columns import DETAIL_COLUMNS
from kernelsweep.store import layout
from kernelsweep.store.atomic import replacing, write_atomically
from kernelsweep.store.records import SCRIPT, RawFile

# In the order of a Result's fields. The last four are JSON.
RECORD_COLUMNS = {
    **{"status": TEXT, "reason": TEXT, "key": TEXT, "created_ns": INTEGER, "log": TEXT, "script": TEXT},
    **{"first_row": INTEGER, "rows": INTEGER, "metrics": TEXT, "blocks": TEXT, "secondary": TEXT, "provenance": TEXT},
}
_WITH_CHECKSUMS = {"write_page_checksum": True}
_ROWS_IN_A_GROUP = 1 << 14
READ_ERRORS = (OSError, pa.ArrowException)


def parse_batches(root: Path, anew: bool) -> None:
    """Writes the parts that are missing, or all with `anew`, and lists those that the summary is to read."""
    planned: Mapping[str, str | None] = json.loads((root / layout.BATCHES_IN_USE).read_bytes())
    parsed = {
        batch: signature if signature and not anew and layout.has_parts(root, batch, signature) else parse(root, batch)
        for batch, signature in planned.items()
    }
    current = {root / part(*batch) for batch in parsed.items() for part in (layout.records_part, layout.details_part)}
    for part in {*root.glob(f"{layout.PARTS}/*/*.parquet")} - current:
        if layout.batch_of_part(part) in parsed:
            part.unlink()
    write_atomically(root / layout.PARTS_IN_USE, json.dumps(parsed).encode())


def parse(root: Path, batch: str) -> str:
    """Writes the two parts of a batch, and returns the batch's signature."""
    raw, temporary, rows = RawFile.of(root, batch), root / layout.details_part(batch, "new"), []
    with (
        replacing(temporary) as partial,
        pq.ParquetWriter(partial, details_schema(layout.stage_of(batch)), **_WITH_CHECKSUMS) as file,
    ):
        details = _DetailWriter(file)
        for row, reduced in reduced_records(raw, batch):
            first_row = details.rows
            details.add(reduced)
            rows.append(row | {"first_row": first_row, "rows": details.rows - first_row})
        details.flush()
    temporary.replace(root / layout.details_part(batch, raw.signature))
    with replacing(root / layout.records_part(batch, raw.signature)) as partial:
        pq.write_table(pa.Table.from_pylist(rows, pa.schema(RECORD_COLUMNS)), partial, **_WITH_CHECKSUMS)
    return raw.signature


def open_part(path: Path) -> pq.ParquetFile:
    """Opens a part with checksum verification. Reading a damaged one raises one of READ_ERRORS."""
    return pq.ParquetFile(path, page_checksum_verification=True)


def details_schema(stage: str) -> pa.Schema:
    return pa.schema(DETAIL_COLUMNS.get(stage, {"unused": INTEGER}))


def reduced_records(raw: RawFile, batch: str) -> Iterator[tuple[Row, Reduced]]:
    """Yields each record of a raw file as its row in the records part, and its reduced evidence."""
    reduce = reducer_of(layout.stage_of(batch))
    for record in raw.records():
        is_ok = record.status == "ok"
        # Which counters make a whole count depends on the architecture.
        reduced = reduce({**record.evidence, "gpu_arch": record.origin.get("gpu_arch")}) if is_ok else Reduced({}, [])
        row = {
            "status": record.status,
            "reason": without_surrogates(record.reason),
            "log": None if is_ok else without_surrogates(record.log),
            "script": None if is_ok else record.evidence.get(SCRIPT),
        }
        row |= {"metrics": json.dumps(reduced.metrics), "blocks": json.dumps(record.blocks)}
        row |= {"secondary": json.dumps(record.secondary)}
        row |= {"provenance": json.dumps([record.tools, record.origin])}
        yield {**row, "key": record.key, "created_ns": record.created_ns}, reduced


class _DetailWriter:
    """Writes detailed rows in small row groups, so that neither it nor the summary holds a large batch in memory."""

    def __init__(self, file: pq.ParquetWriter) -> None:
        self._file = file
        self._waiting_rows: list[Row] = []
        self._waiting_tables: list[pa.Table] = []
        self._written = self.rows = 0

    def add(self, reduced: Reduced) -> None:
        """Adds one record's details. A stage gives either rows or tables."""
        self._waiting_rows += reduced.details
        self._count(len(reduced.details))
        for table in reduced.tables:
            self._waiting_tables.append(table)
            self._count(table.num_rows)

    def flush(self) -> None:
        tables = [*self._waiting_tables, pa.Table.from_pylist(self._waiting_rows, self._file.schema)]
        self._file.write_table(pa.concat_tables(tables), row_group_size=2 * _ROWS_IN_A_GROUP)
        self._waiting_rows, self._waiting_tables, self._written = [], [], self.rows

    def _count(self, rows: int) -> None:
        self.rows += rows
        if self.rows - self._written >= _ROWS_IN_A_GROUP:
            self.flush()
