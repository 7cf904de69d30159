"""What the store holds, without the evidence: the newest record for each key, and the batch it is in."""

from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.store import layout
from kernelsweep.store.outlines import Outline, outlines
from kernelsweep.store.records import RawFile


@dataclass
class Index:
    # Each batch's signature.
    batches: dict[str, str] = field(default_factory=dict)
    newest: dict[str, Outline] = field(default_factory=dict)
    newest_good_build: dict[str, Outline] = field(default_factory=dict)
    gpu_archs: dict[str, str] = field(default_factory=dict)
    latest_ns: int = 0

    def record(self, key: str) -> Outline | None:
        return self.newest.get(key)

    def add(self, records: list[Outline]) -> None:
        """Those of one batch."""
        good_builds = [record for record in records if record.batch.startswith("build/") and record.status == "ok"]
        for table, candidates in ((self.newest, records), (self.newest_good_build, good_builds)):
            for record in candidates:
                if (known := table.get(record.key)) is None or known.created_ns <= record.created_ns:
                    table[record.key] = record
        self.gpu_archs |= {r.origin["gpu_name"]: r.origin["gpu_arch"] for r in records if "gpu_arch" in r.origin}
        self.latest_ns = max([self.latest_ns, *(record.created_ns for record in records)])


def read_index(root: Path) -> Index:
    index = Index()
    for batch in stored_batches(root):
        file = RawFile.of(root, batch, reports_damage=True)
        index.add([*outlines(file, batch)])
        index.batches[batch] = file.signature
    return index


def stored_batches(root: Path) -> list[str]:
    """With those whose job still runs, or was killed."""
    # Hidden files are what macOS and rsync leave beside the ones that they copy.
    paths = (path for stage in layout.STAGES for path in sorted((root / layout.RAW / stage).glob("[!.]*")))
    return [*dict.fromkeys(f"{p.parent.name}/{p.stem}" for p in paths if p.suffix in (".jsonl", ".journal"))]
