"""The stored format: one JSON line for each result, with a checksum and the format's version."""

import json
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from kernelsweep.errors import KernelsweepError

FORMAT = 1

_LINE = re.compile(rb'\{"crc":"([0-9a-f]{8})",(.*\})', re.DOTALL)


@dataclass
class Record:
    key: str
    status: str
    reason: str | None = None
    created_ns: int = 0
    timeout: float | None = None
    # Versions that the result depends on. They are compared on a machine that could measure it again.
    tools: dict[str, str] = field(default_factory=dict)
    # Where it was measured. Never compared.
    origin: dict[str, str] = field(default_factory=dict)
    # For a comparison, each case's pair of per-block times: the cell's, then the baseline's.
    blocks: dict[str, list[list[float]]] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)
    log: str | None = None


_OF_BASELINE = "baseline's "
_FIELDS = {entry.name for entry in fields(Record)}


def any_differs(recorded: Mapping[str, str], current: Mapping[str, str]) -> bool:
    """Compares the versions of the tools that both know."""
    return any(recorded.get(name, version) != version for name, version in current.items())


def joint_versions(cell: Mapping[str, str], baseline: Mapping[str, str] = {}) -> dict[str, str]:
    """A comparison's arms may be two versions of one compiler or package."""
    others = {_OF_BASELINE + name: version for name, version in baseline.items() if cell.get(name, version) != version}
    return {**baseline, **cell, **others}


def baselines_versions(joint: Mapping[str, str]) -> dict[str, str]:
    return {**joint, **{n.removeprefix(_OF_BASELINE): v for n, v in joint.items() if n.startswith(_OF_BASELINE)}}


def encode(record: Record) -> bytes:
    body = json.dumps({"format": FORMAT, **vars(record)}, separators=(",", ":"), allow_nan=False).encode()[1:]
    return b'{"crc":"%08x",%s\n' % (zlib.crc32(body), body)


def read_records(path: Path) -> Iterator[Record]:
    """Yields the intact records. A damaged one is reported, and its cell then counts as not measured."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            match = _LINE.fullmatch(line.strip().removeprefix(b"\xef\xbb\xbf"))
            if not match or int(match[1], 16) != zlib.crc32(match[2]):
                print(f"{path}:{number}: this record is damaged and is not used.", file=sys.stderr)
                continue
            content = json.loads(b"{" + match[2])
            if content["format"] > FORMAT:
                raise KernelsweepError(
                    f"{path} has store format {content['format']}, and this version reads up to {FORMAT}. "
                    "Upgrade kernelsweep."
                )
            yield Record(**{name: value for name, value in content.items() if name in _FIELDS})
