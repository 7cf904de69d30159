"""Compares what a build or program read with what is there now."""

import glob
import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from kernelsweep.host.file_digests import FileDigests
from kernelsweep.invalidation.find_tool_and_driver_versions import is_compiler, is_python, locate, version_of
from kernelsweep.invalidation.observer import signature_of
from kernelsweep.model.builds_and_runs import Tool
from kernelsweep.readers.includes_and_imports import CODE
from kernelsweep.store import layout
from kernelsweep.store.file_reads import Listing, ReadLists, Reads

_LARGEST_TOOL_BYTES = 32 << 20
_SAMPLE_BYTES = 1 << 18


class ReadChanges:
    """Finds what has changed since a record's lists of reads were made.

    Each query returns a reason to measure again, or None. Answers are cached, so later changes are not seen.
    """

    def __init__(self, root: Path, digests: FileDigests) -> None:
        self._root = str(root)
        self._digests = digests
        self.lists = ReadLists(root)
        self._digest = cache(self._digest_of)
        self._exists = cache(lambda name: os.path.exists(f"{root}/{name}"))
        self._in_list = cache(self._first_change)
        self.in_project = cache(self._in_project)
        self.in_tools = cache(self._in_tools)
        self.in_revision = cache(self._in_revision)

    def _in_project(self, names: tuple[str, ...]) -> str | None:
        return next(filter(None, map(self._in_list, names)), None)

    def _in_tools(self, names: tuple[str, ...]) -> str | None:
        """The first tool that has changed. One that this machine lacks does not count."""
        for tool in (tool for reads in self._all(names) for tool in reads.tools):
            path = locate(Tool(tool.name, tool.search_path))
            if path and observed_version(path, self._digests) not in (tool.version, None):
                return f"measured with another {tool.name}"
        return None

    def _in_revision(self, names: tuple[str, ...], tree: str) -> str | None:
        """The first code file that was taken from the work tree, although the revision has another version of it."""
        for reads in self._all(names):
            for name in (*reads.files, *reads.missing):
                path = f"{tree}{self._root}/{name}"
                is_code = CODE.fullmatch(name) or os.access(path, os.X_OK)
                if is_code and self._digest(path) not in (reads.files.get(name), None):
                    return f"{name} came from the work tree, and differs in a revision. Add it to `sources`"
        return None

    def _all(self, names: Iterable[str]) -> Iterable[Reads]:
        return filter(None, map(self.lists.get, names))

    def _first_change(self, name: str) -> str | None:
        if (reads := self.lists.get(name)) is None:
            return f"{layout.reads_file(name)} is missing or damaged"
        root = self._root
        for path, target in reads.links.items():
            if os.path.relpath(os.path.realpath(f"{root}/{path}"), root) != target:
                return f"the link {path} changed"
        for path, digest in reads.files.items():
            if (now := self._digest(f"{root}/{path}")) != digest:
                return f"{path} changed" if now else f"{path} is gone"
        if gone := next((path for path in reads.found if not self._exists(path)), None):
            return f"{gone} is gone"
        if new := next(filter(self._exists, reads.missing), None):
            return f"{new} is new"
        for folder, listing in reads.folders.items():
            if added := {*relevant_names(f"{root}/{folder}", listing, reads.modules)} - {*listing.names}:
                return f"{os.path.normpath(os.path.join(folder, min(added)))} is new"
        return None

    def _digest_of(self, path: str) -> str | None:
        return digest_if_exists(path, self._digests)


def drop_bytecode(files: Iterable[Path]) -> None:
    """Removes the modules' bytecode, which Python would still run after an edit that kept their size and mtime."""
    for source in (path for path in files if path.suffix == ".py"):
        for bytecode in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
            with suppress(OSError):
                bytecode.unlink()


def digest_if_exists(path: str, digests: FileDigests) -> str | None:
    try:
        return digests.of(path) if os.path.isfile(path) else None
    except OSError:
        return None


def observed_version(path: str, digests: FileDigests) -> str | None:
    """The version of a tool that a process was seen to use.

    A compiler or interpreter is identified by the version that it prints, a wrapper script in its place by that and its
    content, and all else by its content.
    """
    return _version(path, signature_of(path), digests) if os.path.isfile(path) and os.access(path, os.R_OK) else None


@cache
def _version(path: str, _signature: str | None, digests: FileDigests) -> str | None:
    with open(path, "rb") as file:
        start, size = file.read(_SAMPLE_BYTES), os.fstat(file.fileno()).st_size
        if is_compiler(path) or is_python(path):
            return f"{version_of(Tool(path))} {digests.of(path) if start.startswith(b'#!') else ''}".strip()
        # A toolkit has gigabytes of libraries. Their build ID is at the start, and their symbols at the end.
        if size > _LARGEST_TOOL_BYTES and start.startswith(b"\x7fELF"):
            file.seek(-_SAMPLE_BYTES, os.SEEK_END)
            return hashlib.sha256(b"%d%b%b" % (size, start, file.read())).hexdigest()[:32]
    return digests.of(path)


def relevant_names(folder: str, listing: Listing, modules: Collection[str]) -> list[str]:
    """The names in a folder that match a listing's patterns, or the modules that Python may have looked for there."""

    def is_a_module(name: str) -> bool:
        is_package = "." not in name and os.path.exists(f"{folder}/{name}/__init__.py")
        return name.endswith((".py", ".so")) or is_package

    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []
    imported = {*modules} if listing.is_import_path else set()
    return [
        name
        for name in names
        if (name.partition(".")[0] in imported and is_a_module(name))
        or any(fnmatchcase(name, pattern) for pattern in listing.patterns)
    ]
