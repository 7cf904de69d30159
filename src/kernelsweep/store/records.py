"""The format of stored records: one JSON line for each result, with a checksum and the format's version."""

import codecs
import json
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO, Self

from kernelsweep.errors import KernelsweepError
from kernelsweep.model.measure_registry import SECONDARY, BlockValues
from kernelsweep.store import layout
from kernelsweep.store.output_freshness import code_checksum

FORMAT = 3
# In a build's `origin`: the pattern of `unsupported` that its output matched, or those that a failed one's did not.
UNSUPPORTED_BY, UNMATCHED = "unsupported_by", "unmatched"
# In the evidence of what went wrong: the shell script that repeats it.
SCRIPT = "script"

_CHECKSUM = b'{"crc":"%08x",'
_BODY_OFFSET = len(_CHECKSUM % 0)

_DAMAGED = "this record is damaged and is not used. `kernelsweep gc --delete` removes it."
_encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode_json = json.JSONDecoder().raw_decode


@dataclass
class Record:
    """The stored result of one stage of one cell, or of one comparison."""

    key: str
    status: str
    reason: str | None = None
    created_ns: int = 0
    timeout: float | None = None
    # Versions that the result depends on. They are compared on a machine that could measure it again.
    tools: dict[str, str] = field(default_factory=dict)
    # Where it was measured. Another host or commit does not make it out of date.
    origin: dict[str, str] = field(default_factory=dict)
    # For a comparison, each case's pair of per-block times: the cell's, then the baseline's.
    blocks: dict[str, BlockValues] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)
    log: str | None = None
    # The same pair for each secondary measure that both arms have, by its name. Each is stored as a field of its own.
    secondary: dict[str, BlockValues] = field(default_factory=dict)
    # The names of the lists of what it read: its own, then those of its builds and of a baseline.
    reads: list[str] = field(default_factory=list)


_FIELDS = {entry.name for entry in fields(Record)} - {"secondary"}


def encode(record: Record) -> bytes:
    # In the order that `record_headers` relies on.
    start = dict.fromkeys(("key", "status", "reason", "created_ns", "reads"))
    content = {"format": FORMAT, **start, **vars(record)}
    del content["secondary"]
    content |= {measure.blocks_field: record.secondary.get(measure.name, []) for measure in SECONDARY}
    body = _encode_json(content).encode()[1:]
    return _CHECKSUM % zlib.crc32(body) + body + b"\n"


def secondary_in(content: Mapping[str, Any]) -> dict[str, BlockValues]:
    """The blocks of the secondary measures among a stored record's fields."""
    return {measure.name: values for measure in SECONDARY if (values := content.get(measure.blocks_field))}


class RawFile:
    """The file of one batch's records. A damaged record is skipped, and its cell counts as not measured."""

    def __init__(self, path: Path, reports_damage: bool = False) -> None:
        self.path = path
        self._reports_damage = reports_damage
        self.damaged = 0
        self._checksum = 0

    @classmethod
    def of(cls, root: Path, batch: str, reports_damage: bool = False) -> Self:
        """The batch's raw file, or its journal while its job runs."""
        journal, finished = root / layout.journal_file(batch), root / layout.raw_file(batch)
        return cls(journal if journal.exists() and not finished.exists() else finished, reports_damage)

    @property
    def signature(self) -> str:
        """A checksum of the intact records read so far, and of the code that makes Parquet parts of them."""
        return f"{self._checksum ^ code_checksum():08x}"

    def lines(self) -> Iterator[bytes]:
        """The intact lines, without their line ends."""
        with self._open() as lines:
            for number, written in enumerate(lines, 1):
                line = written.strip().removeprefix(codecs.BOM_UTF8)
                if line[:_BODY_OFFSET] == _CHECKSUM % zlib.crc32(line[_BODY_OFFSET:]):
                    self._checksum = zlib.crc32(line[:_BODY_OFFSET], self._checksum)
                    yield line
                elif line and (written.endswith(b"\n") or self.path.suffix != ".journal"):
                    self.damaged += 1
                    if self._reports_damage:
                        print(f"{self.path}:{number}: {_DAMAGED}", file=sys.stderr)

    def records(self) -> Iterator[Record]:
        return map(self.decode, self.lines())

    def decode(self, line: bytes) -> Record:
        content = _decode_json(line.decode())[0]
        if (version := content.pop("format")) > FORMAT:
            raise KernelsweepError(
                f"{self.path} has store format {version}, and this version reads up to {FORMAT}. Upgrade kernelsweep."
            )
        known = {name: value for name, value in content.items() if name in _FIELDS}
        return Record(**known, secondary=secondary_in(content))

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb", buffering=1 << 20)
        except FileNotFoundError:
            # A journal's job has just ended.
            return self.path.with_suffix(".jsonl").open("rb")


def read_records(path: Path) -> Iterator[Record]:
    return RawFile(path, reports_damage=True).records()
