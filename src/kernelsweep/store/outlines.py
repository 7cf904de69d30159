"""What the planner needs of a record. Every run reads this of all that is stored, so it skips the evidence."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelsweep.store.records import FORMAT, RawFile

# As `encode` writes it. A text's quotes are escaped, and tools and origin hold only texts.
_START = re.compile(
    rb'\{"crc":"\w+","format":(\d+),"key":"(\w+)","status":"(\w+)","reason":(?:null|"(?:[^"\\]|\\.)*+"),"created_ns":(\d+),'
)


class Outline(NamedTuple):
    key: str
    status: str
    created_ns: int
    timeout: float | None
    tools: dict[str, str]
    origin: dict[str, str]
    blocks_as_json: bytes
    batch: str

    @property
    def blocks(self) -> dict[str, list[list[float]]]:
        blocks: dict[str, list[list[float]]] = json.loads(self.blocks_as_json)
        return blocks


def outlines(file: RawFile, batch: str = "") -> Iterator[Outline]:
    return (outline_of(line, file, batch) for line in file.lines())


def outline_of(line: bytes, file: RawFile, batch: str) -> Outline:
    start, blocks = _START.match(line), line.find(b',"blocks":{')
    evidence = line.find(b',"evidence":{', blocks)
    if start and 0 < blocks < evidence and int(start[1]) <= FORMAT:
        conditions, text = _conditions(line[start.end() : blocks]), line[blocks + len(b',"blocks":') : evidence]
        return Outline(start[2].decode(), start[3].decode(), int(start[4]), *conditions, text, batch)
    whole = file.decode(line)
    text = json.dumps(whole.blocks).encode()
    return Outline(whole.key, whole.status, whole.created_ns, whole.timeout, whole.tools, whole.origin, text, batch)


@lru_cache(maxsize=1024)
def _conditions(text: bytes) -> tuple[float | None, dict[str, str], dict[str, str]]:
    """Thousands of records have the same."""
    fields = json.loads(b"{%b}" % text)
    return fields["timeout"], fields["tools"], fields["origin"]
