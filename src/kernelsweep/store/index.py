"""What the store holds, without the evidence: the newest record for each key, and the batch it is in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelsweep.store import layout
from kernelsweep.store.records import Record, read_records


class Stored(NamedTuple):
    record: Record
    batch: str


@dataclass
class Index:
    batches: list[str] = field(default_factory=list)
    newest: dict[str, Stored] = field(default_factory=dict)
    newest_good_build: dict[str, Stored] = field(default_factory=dict)
    gpu_archs: dict[str, str] = field(default_factory=dict)
    latest_ns: int = 0

    def record(self, key: str) -> Record | None:
        stored = self.newest.get(key)
        return stored.record if stored else None

    def add(self, record: Record, batch: str) -> None:
        record.evidence, record.log = {}, None
        tables = [self.newest]
        if batch.startswith("build/") and record.status == "ok":
            tables.append(self.newest_good_build)
        for table in tables:
            if record.key not in table or table[record.key].record.created_ns <= record.created_ns:
                table[record.key] = Stored(record, batch)
        if "gpu_arch" in record.origin:
            self.gpu_archs[record.origin["gpu_name"]] = record.origin["gpu_arch"]
        self.latest_ns = max(self.latest_ns, record.created_ns)


def read_index(root: Path) -> Index:
    index = Index()
    for stage in layout.STAGES:
        # Hidden files are what macOS and rsync leave beside the ones that they copy.
        for path in sorted((root / layout.RAW / stage).glob("[!.]*.jsonl")):
            batch = f"{stage}/{path.stem}"
            index.batches.append(batch)
            for record in read_records(path):
                index.add(record, batch)
    return index
