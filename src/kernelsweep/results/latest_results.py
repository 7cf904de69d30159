"""Loads the newest result for each key from some batches, and the last run's notices of what it skipped."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from kernelsweep.model.measure_registry import BlockValues
from kernelsweep.results.parquet_cache import READ_ERRORS, RECORD_COLUMNS, open_part, parse, reduced_records
from kernelsweep.store import layout
from kernelsweep.store.records import RawFile, Record, read_records


@dataclass(frozen=True, eq=False)
class Provenance:
    """The tool versions that a result depends on, and where it was measured. Thousands of results share one."""

    tools: dict[str, str] = field(default_factory=dict)
    origin: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Result:
    """The outcome of one build, run or comparison: its status, and its record reduced to metrics."""

    status: str
    reason: str | None = None
    key: str = ""
    created_ns: int = 0
    log: str | None = None
    # The shell commands that repeat it, if it went wrong.
    script: str | None = None
    # Where its detailed rows are in its batch's part.
    first_row: int = 0
    rows: int = 0
    metrics: dict[str, Any] = field(default_factory=dict)
    blocks_as_json: str = "{}"
    secondary_as_json: str = "{}"
    provenance: Provenance = Provenance()
    batch: str = ""

    @property
    def blocks(self) -> dict[str, BlockValues]:
        blocks: dict[str, BlockValues] = json.loads(self.blocks_as_json)
        return blocks

    @property
    def secondary(self) -> dict[str, BlockValues]:
        blocks: dict[str, BlockValues] = json.loads(self.secondary_as_json)
        return blocks


class Results:
    """The newest result for each key, the newest successful build, and the reasons why keys were skipped."""

    def __init__(
        self, root: Path, batches: Mapping[str, str], for_details: bool = False, outdated: Mapping[str, list[int]] = {}
    ) -> None:
        """Reads the batches, which are given with their signatures.

        A batch that lacks a part is read from its raw file, or with `for_details` is parsed again.
        """
        found = (
            result for batch in batches.items() for result in _results_in(_records(root, *batch, for_details), batch[0])
        )
        if left_out := {(batch, date) for batch in batches for date in outdated.get(batch, ())}:
            found = (result for result in found if (result.batch, result.created_ns) not in left_out)
        results = sorted(found, key=attrgetter("created_ns"))
        self.newest = {result.key: result for result in results}
        self.newest_good_build = {r.key: r for r in results if r.status == "ok" and r.batch.startswith("build/")}
        self.notices = {notice.key: notice.reason for notice in _notices(root)}


def _records(root: Path, batch: str, signature: str, for_details: bool) -> pa.Table:
    with suppress(*READ_ERRORS):
        return open_part(root / layout.records_part(batch, signature)).read(use_threads=False)
    if for_details:
        return open_part(root / layout.records_part(batch, parse(root, batch))).read()
    rows = [row for row, _ in reduced_records(RawFile.of(root, batch), batch)]
    return pa.Table.from_pylist(rows, pa.schema(RECORD_COLUMNS))


def _results_in(records: pa.Table, batch: str) -> Iterator[Result]:
    *plain, metrics, blocks, secondary, provenances = (records[name].to_pylist() for name in RECORD_COLUMNS)
    decoded = json.loads(f"[{','.join(metrics)}]")
    return map(Result, *plain, decoded, blocks, secondary, map(_provenance, provenances), repeat(batch))


@cache
def _provenance(text: str) -> Provenance:
    return Provenance(*json.loads(text))


def _notices(root: Path) -> Iterator[Record]:
    return (notice for path in sorted((root / layout.NOTICES).glob("*/*.jsonl")) for notice in read_records(path))
