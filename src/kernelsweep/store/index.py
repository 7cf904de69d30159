"""The index of the store: the newest valid record for each key, and the batch that it is in.

Every run reads the index of all that is stored, so it parses only the records' headers and skips the evidence.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.model.measure_registry import SECONDARY, BlockValues
from kernelsweep.model.stage_registry import BATCH_KINDS
from kernelsweep.store import layout
from kernelsweep.store.misjudged_records import WHY_MEASURED_AGAIN, is_misjudged
from kernelsweep.store.records import FORMAT, RawFile, secondary_in

# The start of a record, as `encode` writes it. Quotes in strings are escaped, and tools and origin hold only strings.
_START = re.compile(
    rb'\{"crc":"\w+","format":(\d+),"key":"(\w+)","status":"(\w+)","reason":(null|"(?:[^"\\]|\\.)*+"),"created_ns":(\d+),'
)

# The secondary measures come last, and only there does a record end in a list.
_SECONDARY_START = b',"%b":' % SECONDARY[0].blocks_field.encode()

# Takes the names of a record's lists of reads, and returns what has changed since, if anything.
FindChange = Callable[[tuple[str, ...]], str | None]


class RecordHeader(NamedTuple):
    """The fields of a record that the planner needs: all but its reason, evidence and log."""

    key: str
    status: str
    created_ns: int
    timeout: float | None
    tools: dict[str, str]
    origin: dict[str, str]
    reads: tuple[str, ...]
    blocks_as_json: bytes
    secondary_as_json: bytes
    batch: str
    is_misjudged: bool = False

    @property
    def blocks(self) -> dict[str, BlockValues]:
        blocks: dict[str, BlockValues] = json.loads(self.blocks_as_json)
        return blocks

    @property
    def secondary(self) -> dict[str, BlockValues]:
        return secondary_in(json.loads(self.secondary_as_json))


def record_headers(file: RawFile, batch: str = "") -> Iterator[RecordHeader]:
    return (header_of(line, file, batch) for line in file.lines())


def header_of(line: bytes, file: RawFile, batch: str) -> RecordHeader:
    start, blocks = _START.match(line), line.find(b',"blocks":{')
    evidence = line.find(b',"evidence":{', blocks)
    if start and 0 < blocks < evidence and int(start[1]) <= FORMAT:
        conditions, text = _conditions(line[start.end() : blocks]), line[blocks + len(b',"blocks":') : evidence]
        at = line.rfind(_SECONDARY_START) if line.endswith(b"]}") else -1
        secondary = b"{" + line[at + 1 :] if at > 0 and b"[[" in line[at:] else b"{}"
        key, status, created_ns = start[2].decode(), start[3].decode(), int(start[5])
        return RecordHeader(
            key, status, created_ns, *conditions, text, secondary, batch, is_misjudged(status, start[4])
        )
    whole = file.decode(line)
    fields = {measure.blocks_field: whole.secondary.get(measure.name) for measure in SECONDARY}
    text, secondary = json.dumps(whole.blocks).encode(), json.dumps(fields).encode()
    conditions = whole.timeout, whole.tools, whole.origin, tuple(whole.reads)
    misjudged = is_misjudged(whole.status, json.dumps(whole.reason).encode())
    return RecordHeader(whole.key, whole.status, whole.created_ns, *conditions, text, secondary, batch, misjudged)


@lru_cache(maxsize=1024)
def _conditions(text: bytes) -> tuple[float | None, dict[str, str], dict[str, str], tuple[str, ...]]:
    """A record's timeout, tools, origin and reads. Cached, since thousands of records have the same."""
    fields = json.loads(b"{%b}" % text)
    return fields["timeout"], fields["tools"], fields["origin"], tuple(fields.get("reads", ()))


@dataclass
class Index:
    """The headers of the stored records: the newest valid one for each key, and those that are out of date."""

    # Each batch's signature.
    batches: dict[str, str] = field(default_factory=dict)
    newest: dict[str, RecordHeader] = field(default_factory=dict)
    newest_good_build: dict[str, RecordHeader] = field(default_factory=dict)
    gpu_archs: dict[str, str] = field(default_factory=dict)
    latest_ns: int = 0
    # Records of files that have changed since. They count again when the files are as they were.
    outdated: list[RecordHeader] = field(default_factory=list)
    # Records that call a kernel wrong for a fault of the machine. They never count.
    misjudged: list[RecordHeader] = field(default_factory=list)
    # For a key that has either kind, the change since the last of them.
    changes: dict[str, str] = field(default_factory=dict)
    # Records from before reads were observed.
    without_reads: list[RecordHeader] = field(default_factory=list)
    # For each build, its first record with reads.
    first_observed_build: dict[str, RecordHeader] = field(default_factory=dict)

    def record(self, key: str) -> RecordHeader | None:
        return self.newest.get(key)

    def add(self, records: list[RecordHeader], find_change: FindChange = lambda _: None) -> None:
        """Adds the records of one batch."""
        self.gpu_archs |= {r.origin["gpu_name"]: r.origin["gpu_arch"] for r in records if "gpu_arch" in r.origin}
        self.latest_ns = max([self.latest_ns, *(record.created_ns for record in records)])
        if misjudged := [record for record in records if record.is_misjudged]:
            self.misjudged += misjudged
            records = [record for record in records if not record.is_misjudged]
        changes = {reads: find_change(reads) for reads in {record.reads for record in records}}
        if () in changes:
            self.without_reads += [record for record in records if not record.reads]
        builds = records if records and records[0].batch.startswith("build/") else []
        for record in (record for record in builds if record.reads and record.status == "ok"):
            first = self.first_observed_build.get(record.key, record)
            self.first_observed_build[record.key] = min(first, record, key=lambda each: each.created_ns)
        if any(changes.values()):
            self.outdated += [record for record in records if changes[record.reads]]
            records = [record for record in records if not changes[record.reads]]
        good_builds = [record for record in builds if record.status == "ok" and not changes[record.reads]]
        for table, candidates in ((self.newest, records), (self.newest_good_build, good_builds)):
            for record in candidates:
                if (known := table.get(record.key)) is None or known.created_ns <= record.created_ns:
                    table[record.key] = record

    def outdate_unobserved(self, keys: Collection[str]) -> None:
        """Marks these keys' records without reads as out of date: they cannot show a change that others have shown."""
        if not keys:
            return
        self.outdated += [record for record in self.without_reads if record.key in keys]
        self.without_reads = [record for record in self.without_reads if record.key not in keys]
        for table in (self.newest, self.newest_good_build):
            for key in [key for key in keys if key in table and not table[key].reads]:
                del table[key]

    def outdated_by_batch(self) -> dict[str, list[int]]:
        """The creation times of each batch's outdated records. Within a batch, that time identifies a record."""
        dates = defaultdict(list)
        for record in (*self.outdated, *self.misjudged):
            dates[record.batch].append(record.created_ns)
        return {batch: sorted(dates[batch]) for batch in sorted(dates)}


def read_index(root: Path, find_change: FindChange = lambda _: None) -> Index:
    index = Index()
    for batch in stored_batches(root):
        file = RawFile.of(root, batch, reports_damage=True)
        index.add([*record_headers(file, batch)], find_change)
        index.batches[batch] = file.signature
    by_date = sorted(index.outdated, key=lambda record: record.created_ns)
    index.changes = {record.key: find_change(record.reads) or "" for record in by_date}
    index.outdate_unobserved(index.changes)
    index.changes = {record.key: WHY_MEASURED_AGAIN for record in index.misjudged} | index.changes
    return index


def stored_batches(root: Path) -> list[str]:
    """The names of all batches in the store, including those whose job still runs or was killed."""
    # Hidden files are what macOS and rsync leave beside the ones that they copy.
    paths = (path for kind in BATCH_KINDS for path in sorted((root / layout.RAW / kind).glob("[!.]*")))
    return [*dict.fromkeys(f"{p.parent.name}/{p.stem}" for p in paths if p.suffix in (".jsonl", ".journal"))]
