"""What the store holds, without the evidence: the newest record for each key, and the batch it is in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelsweep.store import layout
from kernelsweep.store.records import RawFile, Record


class Stored(NamedTuple):
    record: Record
    batch: str


@dataclass
class Index:
    # Each batch's signature.
    batches: dict[str, str] = field(default_factory=dict)
    newest: dict[str, Stored] = field(default_factory=dict)
    newest_good_build: dict[str, Stored] = field(default_factory=dict)
    gpu_archs: dict[str, str] = field(default_factory=dict)
    latest_ns: int = 0
    _last: Record | None = None

    def record(self, key: str) -> Record | None:
        stored = self.newest.get(key)
        return stored.record if stored else None

    def add(self, record: Record, batch: str) -> None:
        is_good_build = record.status == "ok" and batch.startswith("build/")
        for table in (self.newest, self.newest_good_build) if is_good_build else (self.newest,):
            if (known := table.get(record.key)) is None or known.record.created_ns <= record.created_ns:
                table[record.key] = Stored(record, batch)
        if "gpu_arch" in record.origin:
            self.gpu_archs[record.origin["gpu_name"]] = record.origin["gpu_arch"]
        if record.created_ns > self.latest_ns:
            self.latest_ns = record.created_ns
        # Most records have the same, and memory would go to the copies.
        if self._last and (record.tools, record.origin) == (self._last.tools, self._last.origin):
            record.tools, record.origin = self._last.tools, self._last.origin
        self._last = record


def read_index(root: Path) -> Index:
    index = Index()
    for batch in stored_batches(root):
        file = RawFile.of(root, batch, reports_damage=True)
        for record in file.outlines():
            index.add(record, batch)
        index.batches[batch] = file.signature
    return index


def stored_batches(root: Path) -> list[str]:
    """With those whose job still runs, or was killed."""
    # Hidden files are what macOS and rsync leave beside the ones that they copy.
    paths = (path for stage in layout.STAGES for path in sorted((root / layout.RAW / stage).glob("[!.]*")))
    return [*dict.fromkeys(f"{p.parent.name}/{p.stem}" for p in paths if p.suffix in (".jsonl", ".journal"))]
