"""Stores the lists of what builds and programs were seen to read.

A record names such a list by its digest, and each list is stored once. The programs whose reads could not be observed
are also kept for the running sweep, so that it warns of each of them once.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

from kernelsweep.grouping import grouped
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_UNOBSERVED_FOLDER = layout.JOBS / "unobserved"
_MAX_NAMES = 3


class Listing(NamedTuple):
    """A folder that was listed. A new name in it matters if it matches a pattern or, for Python, a module."""

    patterns: list[str]
    is_import_path: bool
    # The names that matched.
    names: list[str]


class UsedTool(NamedTuple):
    """A program or source file from outside the project."""

    # An absolute path, or a name that is looked up.
    name: str
    # Where the name is looked up, if not on the user's PATH.
    search_path: str | None
    version: str


@dataclass
class Reads:
    """The files, folders and tools that one build or program used.

    Paths are relative to the project folder. Those that a key covers are left out.
    """

    # The files that were read, with their digests.
    files: dict[str, str] = field(default_factory=dict)
    # Looked for, and not opened.
    found: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    # Paths whose links were resolved, with where they led.
    links: dict[str, str] = field(default_factory=dict)
    folders: dict[str, Listing] = field(default_factory=dict)
    # The names that Python may have tried to import.
    modules: list[str] = field(default_factory=list)
    tools: list[UsedTool] = field(default_factory=list)
    # The programs whose reads could not be seen, with the reasons.
    unobserved: dict[str, str] = field(default_factory=dict)


class ReadLists:
    """The store's lists of reads, by name."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[str, Reads | None] = {}

    def get(self, name: str) -> Reads | None:
        """The list with that name, or None if its file is missing or damaged."""
        if name not in self._known:
            self._known[name] = self._load(name)
        return self._known[name]

    def add(self, reads: Reads) -> str:
        """Stores a list unless it is already there, and returns its name."""
        content = json.dumps({part: value for part, value in vars(reads).items() if value}, sort_keys=True).encode()
        if self.get(name := _name_of(content)) is None:
            write_atomically(self._root / layout.reads_file(name), content)
            self._known[name] = reads
        return name

    def _load(self, name: str) -> Reads | None:
        try:
            content = (self._root / layout.reads_file(name)).read_bytes().strip()
        except OSError:
            return None
        if _name_of(content) != name:
            return None
        parts = json.loads(content)
        reads = Reads(**{part.name: parts[part.name] for part in fields(Reads) if part.name in parts})
        reads.folders = {folder: Listing(*listing) for folder, listing in reads.folders.items()}
        reads.tools = [UsedTool(*tool) for tool in reads.tools]
        return reads


def _name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def note_unobserved(root: Path, programs: Mapping[str, str]) -> None:
    content = json.dumps(programs).encode()
    if programs and not (path := root / _UNOBSERVED_FOLDER / f"{zlib.crc32(content):08x}").exists():
        write_atomically(path, content)


def read_unobserved(root: Path) -> dict[str, str]:
    notes = (json.loads(path.read_bytes()) for path in (root / _UNOBSERVED_FOLDER).glob("[!.]*"))
    return {name: reason for note in notes for name, reason in note.items()}


def unobserved_warnings(programs: Mapping[str, str]) -> list[str]:
    """The warnings about programs that could not be observed, one for each reason."""
    return [
        f"cannot observe what {', '.join(names[:_MAX_NAMES])}{' and others' * (len(names) > _MAX_NAMES)} reads "
        f"({reason}), so an edit may go unnoticed. List the files that it uses in `sources`"
        for reason, names in grouped(sorted(programs), programs.__getitem__).items()
    ]
