"""A build's private copy of its sources or of the whole project, so that no build's files can reach another.

Before a program runs in a copy of its sources, the code that it needs is copied in, and the project's other files are
linked. `CopyAccesses` maps what a process did in a copy back to the project's own files.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelsweep.host.file_digests import digest_file, digest_value
from kernelsweep.host.paths import is_inside, normalize_path
from kernelsweep.invalidation import observer
from kernelsweep.invalidation.observer import CACHE_FOLDERS, Access, signature_of
from kernelsweep.readers.includes_and_imports import CODE
from kernelsweep.runner.file_reads.paths_in_project import ProjectBounds, is_environment
from kernelsweep.runner.file_reads.process_reads import EDITED, is_in_any, written_paths
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.locks import exclusively

# The first bytes of an ELF file and of a static library.
_BINARY_MAGIC = (b"\x7fELF", b"!<ar")

# Larger files that are not code are linked.
_LARGEST_DATA_BYTES = 1 << 20
# Where build systems remember the options and dates of an earlier build.
_BUILD_TREE_MARKERS = ("CMakeCache.txt", "meson-private")
_EXCLUDED = (*_BUILD_TREE_MARKERS, "CMakeFiles", ".ninja_log", ".ninja_deps", "__pycache__")

# Takes a copy's path, the signature that it was read with, and whether the process replaced it. Returns the signature
# of its original.
OriginalSignature = Callable[[str, str, bool], str | None]
# For each kind of access to a copy, the kind that it counts as for the original.
_KINDS = dict.fromkeys((observer.READ, observer.LOADED, observer.UPDATED), observer.READ)
_KINDS |= {observer.FOUND: observer.FOUND, observer.EXECUTED: observer.EXECUTED}


def copy_sources(files: Iterable[str], tree: str | None, folder: BuildFolder, cwd: str) -> None:
    """Copies a build's files into its folder, and makes the copy of `cwd`. `tree` is the build's `tree`."""
    for original in files:
        copy = folder.copy_of(original.removeprefix(tree or ""))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
        # What was built by hand, under unknown flags, must look out of date.
        if is_build_product(copy):
            os.utime(copy, (1, 1))
    folder.copy_of(cwd).mkdir(parents=True, exist_ok=True)


def prepare_to_run(folder: BuildFolder, files: Iterable[str], root: Path, cwd: str) -> None:
    """Brings the code among `files` up to date in the copy, and links the project's other files."""
    with exclusively(folder.path / "lock"):
        copied_before = [os.fsdecode(marker.read_bytes()) for marker in folder.path.glob("lent/[!.]*")]
        copied_before = [original for original in copied_before if is_copied_in(original, folder)]
        code = [path for path in files if CODE.fullmatch(path) or os.access(path, os.X_OK)]
        for original in {*copied_before, *code}:
            _copy_in(original, folder)
        link_missing_files(folder, root, os.path.commonpath([root, cwd]))


def link_missing_files(folder: BuildFolder, root: Path, highest: str) -> None:
    """Links the project's other files into the copy, so that a program which runs there finds them where it expects."""
    for parent, _, _ in os.walk(folder.copy_of(highest)):
        original = "/" / Path(parent).relative_to(folder.copy_of("/"))
        for name in os.listdir(original) if original.is_dir() and os.access(original, os.R_OK) else []:
            link = Path(parent, name)
            if not os.path.lexists(link) and original / name != root / layout.RESULTS:
                link.symlink_to(original / name)


def is_build_product(path: Path) -> bool:
    with path.open("rb") as content:
        return content.read(4) in _BINARY_MAGIC


def is_from_project(original: str, folder: BuildFolder) -> bool:
    """Whether the copy has the project's file, copied in or linked, and not one of the build's own."""
    is_linked = not folder.copy_of(original).resolve().is_relative_to(folder.path.resolve())
    return is_linked or is_copied_in(original, folder)


def is_copied_in(original: str, folder: BuildFolder) -> bool:
    """Whether the file was copied in for a run, after the build."""
    return _marker_of(original, folder).exists()


def _marker_of(original: str, folder: BuildFolder) -> Path:
    return folder.path / "lent" / digest_value(original)


def _copy_in(original: str, folder: BuildFolder) -> None:
    """Copies a project file in, unless the build has its own.

    A link would not do: Python and the loader follow it, and would then look in the project for what was built.
    """
    copy, marker = folder.copy_of(original), _marker_of(original, folder)
    for path in [*reversed(copy.parents), copy]:
        if path.is_relative_to(folder.copy_of("/")) and path.is_symlink():
            path.unlink()
    if copy.exists() and not marker.exists():
        return  # The build's own.
    if not os.path.isfile(original):
        copy.unlink(missing_ok=True)
    elif not copy.exists() or digest_file(str(copy)) != digest_file(original):
        write_atomically(marker, os.fsencode(original))
        copy.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copy(original, folder.path / "lending"), copy)


class ProjectCopy:
    """One build's copy of the whole project, in which large data files, caches and environments are only linked."""

    def __init__(self, folder: BuildFolder, bounds: ProjectBounds, needed: Iterable[str]) -> None:
        """Makes the copy.

        `needed` has files that the build reads; those beside the project bring their folders along.
        """
        self._folder, self._bounds = folder, bounds
        self._trees = {bounds.root, *filter(None, map(self._tree_of, needed))}
        self._highest = os.path.dirname(os.path.commonpath([bounds.top, *self._trees]))
        # Each copy's signature, and its original's.
        self._copies: dict[str, tuple[str | None, str | None]] = {}
        self._links: list[Path] = []
        self._folders: list[Path] = []
        folder.copy_of(self._highest).mkdir(parents=True, exist_ok=True)
        self._fill(self._highest, is_copied=False)

    def original_signature(self, copy: str, signature: str, was_replaced: bool) -> str | None:
        """The signature of the project's file, if the build read that content and not one that it wrote itself."""
        own, original = self._copies.get(os.path.realpath(copy), (None, None))
        return original if signature == own or not was_replaced else None

    def was_rewritten(self, original: str, signatures: Iterable[str]) -> bool:
        """Whether the build read, or has left behind, content that differs from the project's."""
        copy = os.path.realpath(self._folder.copy_of(original))
        if copy not in self._copies or (now := signature_of(copy)) == (first := self._copies[copy][0]):
            return False
        is_restored = now and Path(copy).read_bytes() == Path(original).read_bytes()
        return not is_restored or bool({*signatures} - {first, now})

    def keep_only_products(self) -> bool:
        """Replaces all but the build's products with links to the project, and returns whether there are any products.

        The links are needed because a program may have its sources' paths built in.
        """
        for copy, (signature, _) in self._copies.items():
            if signature_of(copy) == signature:
                os.unlink(copy)
        for link in filter(os.path.islink, self._links):
            link.unlink()
        for folder in reversed(self._folders):
            with suppress(OSError):
                folder.rmdir()
        has_products = any(self._folder.copy_of(self._highest).iterdir())
        self._folder.copy_of(self._bounds.root).mkdir(parents=True, exist_ok=True)
        link_missing_files(self._folder, Path(self._bounds.root), self._highest)
        return has_products

    def _tree_of(self, path: str) -> str | None:
        """The folder outside the project that must be copied too for this file, if any."""
        path = normalize_path(path)
        if is_inside(path, self._bounds.root) or self._bounds.is_internal(path):
            return None
        shared = os.path.commonpath([path, self._bounds.root])
        beside = os.path.join(shared, os.path.relpath(path, shared).partition("/")[0])
        # Outside the repository, the folder above the project may be the user's whole home.
        is_near = shared == os.path.dirname(self._bounds.root) and shared != "/"
        if is_inside(shared, self._bounds.top):
            return beside if os.path.isdir(beside) else shared
        return beside if is_near and os.path.isdir(beside) else None

    def _fill(self, original: str, is_copied: bool) -> None:
        is_copied = is_copied or original in self._trees
        try:
            entries = {entry.path: entry for entry in os.scandir(original)}
        except PermissionError:
            entries = {}
        below = {tree for tree in self._trees if is_inside(tree, original) and tree != original}
        on_the_way = {os.path.join(original, os.path.relpath(tree, original).partition("/")[0]) for tree in below}
        for path in sorted(entries.keys() | on_the_way):
            entry, copy = entries.get(path), self._folder.copy_of(path)
            if entry is None or path in on_the_way:
                self._add_folder(path, is_copied)
            elif entry.name in _EXCLUDED or path == self._bounds.results or _is_a_build_tree(entry):
                continue
            elif is_copied and entry.is_symlink():
                is_within = any(is_inside(os.path.realpath(path), tree) for tree in self._trees)
                self._link(copy, os.readlink(path) if is_within else path)
            elif is_copied and entry.is_dir() and self._is_worth_copying(entry):
                self._add_folder(path, is_copied)
            elif is_copied and entry.is_file() and self._is_worth_copying(entry):
                self._add_file(path, copy)
            else:
                self._link(copy, path)

    def _is_worth_copying(self, entry: os.DirEntry[str]) -> bool:
        if not os.access(entry, os.R_OK) or self._bounds.is_internal(entry.path):
            return False
        if entry.is_dir():
            return entry.name not in (*CACHE_FOLDERS, "node_modules") and not is_environment(entry.path)
        is_small = entry.stat().st_size <= _LARGEST_DATA_BYTES
        return is_small or bool(CODE.fullmatch(entry.name)) or is_build_product(Path(entry))

    def _add_folder(self, original: str, is_copied: bool) -> None:
        self._folders.append(self._folder.copy_of(original))
        self._folders[-1].mkdir()
        self._fill(original, is_copied)

    def _add_file(self, original: str, copy: Path) -> None:
        before = signature_of(original)
        try:
            shutil.copy2(original, copy)
        except FileNotFoundError:
            return  # An editor's temporary file.
        # What was built by hand, under unknown flags, must look out of date.
        if is_build_product(copy):
            os.utime(copy, (1, 1))
        self._copies[os.path.realpath(copy.parent) + f"/{copy.name}"] = signature_of(str(copy)), before or EDITED

    def _link(self, copy: Path, target: str) -> None:
        copy.symlink_to(target)
        self._links.append(copy)


def _is_a_build_tree(entry: os.DirEntry[str]) -> bool:
    """Whether this is an out-of-source build folder, as opposed to a source folder that was also built in."""

    def has(name: str) -> bool:
        return os.path.exists(f"{entry.path}/{name}")

    return entry.is_dir() and any(map(has, _BUILD_TREE_MARKERS)) and not has("CMakeLists.txt")


class CopyAccesses:
    """The file accesses of a process in a build's copy, mapped to the project's own files."""

    def __init__(self, accesses: Collection[Access], folder: BuildFolder, bounds: ProjectBounds) -> None:
        self._accesses, self._folder, self._bounds = accesses, folder, bounds
        self._top = str(folder.copy_of("/"))
        self._real_top = os.path.realpath(self._top)
        self._written = written_paths(accesses)

    def in_project(self, original_signature: OriginalSignature) -> Iterator[Access]:
        """Every access as logged, and again under the project's path if it reached the project's content."""
        yield from self._accesses
        replaced = {normalize_path(access.path) for access in self._accesses if access.kind == observer.REPLACED}
        is_linked = cache(lambda copy: not is_inside(os.path.realpath(copy), self._real_top))
        for access, copy, original in self._in_the_copy():
            if access.kind in (observer.MISSING, observer.LISTED):
                is_the_projects = access.kind == observer.LISTED or not os.path.lexists(original)
                if is_the_projects and not is_in_any(copy, self._written):
                    yield access._replace(path=original)
            elif access.kind == observer.RESOLVED or is_linked(copy):
                yield access._replace(path=original)
            elif access.kind in _KINDS and (signature := original_signature(copy, access.signature, copy in replaced)):
                yield Access(_KINDS[access.kind], original, signature, access.program)

    def copied_in_signature(self, copy: str, _signature: str, _was_replaced: bool) -> str | None:
        """The original's signature for a file that was copied in for a run, or EDITED if their contents now differ."""
        if not is_copied_in(original := copy.removeprefix(self._top), self._folder):
            return None
        with suppress(OSError):
            if (signature := signature_of(original)) and digest_file(copy) == digest_file(original):
                return signature
        return EDITED

    def lacks_a_file(self, has_failed: bool) -> bool:
        """Whether a build looked in the copy for a file that only the project has.

        A build that succeeded without a folder did not need it.
        """
        for access, copy, original in self._in_the_copy():
            is_lacking = access.kind == observer.MISSING and not os.path.lexists(copy) and os.path.exists(original)
            if is_lacking and self._bounds.name_of(original) and not is_in_any(copy, self._written):
                is_source = os.access(original, os.R_OK) and os.path.isfile(original)
                if has_failed or (is_source and not is_build_product(Path(original))):
                    return True
        return False

    def move_new_files_to_project(self, products: Collection[str]) -> None:
        """Moves the files that a program created into the project, where they belong wherever its build had to run."""
        for copy in sorted(self._written):
            is_new = is_inside(copy, self._top) and os.path.relpath(copy, self._folder.path) not in products
            original = copy.removeprefix(self._top)
            if is_new and self._bounds.name_of(original) and not os.path.lexists(original):
                with suppress(OSError):
                    os.rename(copy, original)
                    os.symlink(original, copy)

    def signatures_read(self) -> dict[str, set[str]]:
        """For each original, the signatures with which its copy was read."""
        signatures: dict[str, set[str]] = {}
        for access, copy, _ in self._in_the_copy():
            if access.kind == observer.READ:
                signatures.setdefault(copy.removeprefix(self._top), set()).add(access.signature)
        return signatures

    def _in_the_copy(self) -> Iterator[tuple[Access, str, str]]:
        for access in self._accesses:
            path = access.path.replace(self._real_top, self._top, 1)
            if is_inside(path, self._top) and is_inside(copy := normalize_path(path), self._top):
                original, root = copy.removeprefix(self._top) or "/", self._bounds.root
                # Tools look for their settings in every folder above.
                if not is_inside(original, root) and (access.kind != observer.MISSING or "/../" in path):
                    original = f"{root}/{os.path.relpath(original, root)}"
                yield access, copy, original
