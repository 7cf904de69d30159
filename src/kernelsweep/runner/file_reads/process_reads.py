"""Works out from the observer's log which files and tools one process depended on.

That includes the programs which it started: their interpreters, whether they can be observed, and their names as tools.
"""

import os
import shutil
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from kernelsweep.host.file_digests import FileDigests
from kernelsweep.host.paths import is_inside, normalize_path
from kernelsweep.invalidation import observer
from kernelsweep.invalidation.changed_inputs import digest_if_exists, observed_version
from kernelsweep.invalidation.observer import UNOBSERVABLE_PROGRAMS, Access, signature_of
from kernelsweep.runner.file_reads.listed_folders import ListedFolders
from kernelsweep.runner.file_reads.paths_in_project import ProjectBounds
from kernelsweep.store.file_reads import Reads, UsedTool

# A signature that no file has, so that the file counts as edited.
EDITED = "edited"
_READING = (observer.READ, observer.LOADED, observer.EXECUTED, observer.UPDATED)

# The system's copies of these affect no result, and an update of them must not measure everything again.
_BASIC_PROGRAMS = (
    "[ arch awk basename bash cat chmod cmp cp cut dash date diff dirname echo env expr false file find flock gawk "
    "getconf git grep gzip head hostname id install ldconfig ldconfig.real ldd ln ls mawk mkdir mktemp mv nice nohup "
    "nproc nvidia-smi printf pwd readlink realpath rm rmdir sed seq setsid sh sleep sort stat tail tar taskset tee "
    "test timeout touch tr true uname uniq wc which xargs"
)
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_PT_INTERP = 3


class Subject(NamedTuple):
    """What is known of an observed build or process before it starts."""

    # For messages about a program that it built.
    title: str
    # Its commands and parameters.
    words: Sequence[str]
    # The files that its keys cover, and the datasets among them.
    covered: Collection[str]
    datasets: Collection[str]
    # The PATH that the config gives it.
    search_path: str | None
    # The signatures of covered files from before it started.
    before: dict[str, str | None]
    started_ns: int


@dataclass(eq=False)
class Observation:
    """What one build or process read and wrote, with the file signatures that reveal a later edit."""

    reads: Reads = field(default_factory=Reads)
    # What each file's signature must still be when a result is stored. None for one that was missing.
    signatures: dict[str, str | None] = field(default_factory=dict)
    # The same for covered files, each of which matters only to the cells whose keys have it.
    covered: dict[str, str | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)


class LogReader:
    """Turns the file accesses in the observer's log into an `Observation`."""

    def __init__(self, bounds: ProjectBounds, digests: FileDigests, users_path: str | None) -> None:
        self._bounds, self._digests, self._users_path = bounds, digests, users_path

    def observation(self, subject: Subject, logged: Collection[Access]) -> Observation:
        accesses = [*self._through_links(logged), *_interpreters(logged)]
        written = written_paths(accesses)
        touched = {normalize_path(access.path) for access in accesses if access.kind == observer.TOUCHED}
        found = Observation(written={name for path in written if (name := self._bounds.name_of(path))})
        opened, listers = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for access in accesses:
            path, name = normalize_path(access.path), self._bounds.name_of(access.path)
            # ninja goes by the dates of the sources that it does not compile.
            is_read = access.kind in _READING or (access.kind, access.program) == (observer.FOUND, "ninja")
            is_own = is_in_any(path, written)
            if access.kind == observer.EXECUTED and not _is_basic_program(path):
                self._add_program(found, subject, path, is_tool=not (name or is_own))
            if name and is_read and (path in subject.covered or not is_own):
                opened[name].update(_signatures_in(access, subject))
            elif name and not is_own and path not in subject.datasets:
                self._add_lookup(found, subject, access, name)
                listers[name].update([access.program] if access.kind == observer.LISTED else [])
            elif is_read and not (name or is_own or path in subject.covered) and self._bounds.is_outside_code(path):
                self._add_tool(found, path, path, None)
                found.signatures[path] = access.signature or signature_of(path)
        self._add_files(found, subject, opened, written | touched)
        if listed := {folder: programs for folder, programs in listers.items() if programs}:
            covered = {name for name in opened if name not in found.reads.files}
            folders = ListedFolders(self._bounds.root, opened.keys(), covered, subject.words)
            found.reads.folders = folders.listings(listed, found.written)
            if any(listing.is_import_path for listing in found.reads.folders.values()):
                found.reads.modules = folders.modules
        return found

    def _add_files(self, found: Observation, subject: Subject, opened: dict[str, set[str]], own: set[str]) -> None:
        found.covered = {path: signature for path, signature in subject.before.items() if path not in own}
        datasets = {os.path.realpath(path) for path in subject.datasets} if opened else set()
        for name, signatures in opened.items():
            path = normalize_path(f"{self._bounds.root}/{name}")
            is_covered = path in subject.covered or path in datasets
            if not is_covered:
                found.reads.files[name] = digest_if_exists(path, self._digests) or ""
            now, before = signature_of(path), subject.before.get(path)
            expected = found.covered if is_covered else found.signatures
            if path not in own:
                expected.setdefault(path, now if now else EDITED)
            # It may rewrite a covered file as it was, but not read another content in between.
            if signatures - {now, before} and (path not in own or before):
                expected[path] = EDITED

    def _add_lookup(self, found: Observation, subject: Subject, access: Access, name: str) -> None:
        path = f"{self._bounds.root}/{name}"
        if access.kind == observer.FOUND and normalize_path(path) not in subject.covered:
            found.reads.found.append(name)
        # A file that is opened as a folder is reported as missing too.
        elif access.kind == observer.MISSING and not _is_older(signature_of(path), subject.started_ns):
            found.reads.missing.append(name)
            found.signatures[path] = None
        elif access.kind == observer.RESOLVED and (target := self._bounds.name_of(os.path.realpath(path))):
            found.reads.links |= {name: target} if target != name else {}

    def _add_program(self, found: Observation, subject: Subject, path: str, is_tool: bool) -> None:
        is_built = self._bounds.is_internal(path)
        if reason := _why_unobservable(path, signature_of(path)):
            shown = f"the program of '{subject.title}'" if is_built else self._bounds.name_of(path)
            found.reads.unobserved[shown or os.path.basename(path)] = reason
        if is_tool and not is_built:
            name = _tool_name(path, subject.search_path or self._users_path)
            self._add_tool(found, path, name, None if name == path else subject.search_path)

    def _add_tool(self, found: Observation, path: str, name: str, search_path: str | None) -> None:
        if version := observed_version(path, self._digests):
            found.reads.tools.append(UsedTool(name, search_path, version))

    def _through_links(self, accesses: Collection[Access]) -> Iterator[Access]:
        """The accesses, with paths behind a link that leads out of the project renamed to go through that link."""
        resolved = (
            each.path for each in accesses if each.kind == observer.RESOLVED and self._bounds.name_of(each.path)
        )
        targets = {os.path.realpath(path): path for path in resolved}
        outside = {real: path for real, path in targets.items() if not is_inside(real, self._bounds.top)}
        outside = {real: path for real, path in outside.items() if os.path.islink(path) or os.path.isfile(path)}
        for access in accesses:
            real = next((real for real in outside if is_inside(access.path, real)), None) if outside else None
            is_moved = (
                real and not is_inside(access.path, self._bounds.top) and not self._bounds.is_internal(access.path)
            )
            yield access._replace(path=outside[real] + access.path[len(real) :]) if real and is_moved else access


def written_paths(accesses: Iterable[Access]) -> set[str]:
    return {
        normalize_path(access.path)
        for access in accesses
        if access.kind == observer.REPLACED
        or (access.kind == observer.UPDATED and access.signature != signature_of(access.path))
    }


def is_in_any(path: str, written: Collection[str]) -> bool:
    """Whether the path, or a folder above it, is in `written`."""
    while written and path and path not in written:
        path = path.rpartition("/")[0]
    return path in written


def _interpreters(accesses: Iterable[Access]) -> Iterator[Access]:
    for access in accesses:
        if access.kind == observer.EXECUTED and (path := _shebang_interpreter(access.path, access.signature)):
            yield Access(observer.EXECUTED, path, signature_of(path) or "")


def _signatures_in(access: Access, subject: Subject) -> list[str]:
    # A library may be logged only when its process ends.
    if access.kind == observer.LOADED and not _is_older(access.signature, subject.started_ns):
        return [EDITED]
    return [access.signature] if access.signature else []


def _is_older(signature: str | None, time_ns: int) -> bool:
    return signature is not None and signature != EDITED and int(signature.rpartition(":")[2]) < time_ns


@cache
def _is_basic_program(path: str) -> bool:
    folder, name = os.path.split(path)
    return (folder in _SYSTEM_FOLDERS and name in _BASIC_PROGRAMS.split()) or name.startswith("ld-linux")


@cache
def _shebang_interpreter(script: str, _signature: str | None) -> str | None:
    """The program in a script's `#!` line, which Linux starts without the observer seeing it."""
    start = _first_bytes(script)
    words = os.fsdecode(start[2:].partition(b"\n")[0]).split() if start.startswith(b"#!") else []
    return words[0] if words and os.path.isabs(words[0]) else None


@cache
def _why_unobservable(path: str, _signature: str | None) -> str | None:
    if os.path.basename(path) in UNOBSERVABLE_PROGRAMS:
        return "nothing is preloaded under it"
    if not (start := _first_bytes(path)).startswith(b"\x7fELF\x02\x01"):
        return None
    # pyelftools would add 50 ms to every job.
    (table,), (size, count) = struct.unpack_from("<Q", start, 32), struct.unpack_from("<HH", start, 54)
    kinds = [int.from_bytes(start[table + n * size :][:4], "little") for n in range(count)]
    return None if _PT_INTERP in kinds or table + size * count > len(start) else "it is statically linked"


@cache
def _tool_name(path: str, search_path: str | None) -> str:
    """The name under which a program is recorded as a tool.

    It is the bare name if the search path finds it that way, so that another program by that name is noticed.
    """
    name = os.path.basename(path)
    found = shutil.which(name, path=search_path)
    is_found = found and os.path.realpath(os.path.dirname(found)) == os.path.realpath(os.path.dirname(path))
    return name if is_found else path


def _first_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(4096).ljust(64, b"\0")
    except OSError:
        return b""
