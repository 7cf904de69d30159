"""Works out which new files in a folder that a process listed would have changed its result.

make, CMake, shells and Python's imports list a folder and match the names themselves, so the observer does not see what
they look for. Counting every name would measure everything again for a new README.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.invalidation.changed_inputs import relevant_names
from kernelsweep.invalidation.find_tool_and_driver_versions import is_python
from kernelsweep.invalidation.observer import signature_of
from kernelsweep.readers.includes_and_imports import C_FAMILY, SCRIPT, imported_modules
from kernelsweep.store.file_reads import Listing

_WILDCARD = re.compile(r"(?:(?<![\w$({.-])([\w-]+)/(?:\*\*?/)*)?(?<![\w?*-])([\w?-]*\*[\w*?-]*\.\w+)")
_WHOLE_FOLDER = re.compile(r"(?<![\w$({.-])([\w-]+)/(\*)(?![\w*?./-])")
_REMOVAL = re.compile(r"^.*(?:\brm |\$\(RM\)).*$", re.MULTILINE)
_BY_PRODUCTS = (".o", ".d", ".obj", ".log", ".pyc")
_IMPORTS_BY_NAME = re.compile(r"import_module|__import__|find_spec|run_module")
_QUOTED = re.compile(r"""["']([\w.]+)["']""")
_LISTS_A_FOLDER = re.compile(r"glob|fnmatch|listdir|scandir|iterdir|\bwalk|iter_modules")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_LARGEST_SCRIPT_BYTES = 1 << 20


class _SearchedNames(NamedTuple):
    """The file patterns and modules that a script may look for."""

    # Patterns, each with the folder's name that stands before it, if any.
    wildcards: frozenset[tuple[str, str]] = frozenset()
    modules: frozenset[str] = frozenset()
    imports_by_name: bool = False
    python_lists: bool = False


class ListedFolders:
    """Infers from a process's scripts and command what it looked for in the folders that it listed."""

    def __init__(self, root: str, read: Collection[str], covered: Collection[str], words: Sequence[str]) -> None:
        """Takes the project's files that the process `read`, those `covered` by its key, and its command's `words`."""
        self._root, self._read, self._covered = root, read, covered
        found = [_searched_in_file(f"{root}/{name}", signature_of(f"{root}/{name}")) for name in read]
        self._wildcards = {each for searched in found for each in searched.wildcards} | _wildcards_in("\n".join(words))
        self._python_lists = any(searched.python_lists for searched in found)
        modules = {module for searched in found for module in searched.modules}
        by_name = any(searched.imports_by_name for searched in found)
        given = {name for word in words if "/" not in word for name in re.findall(r"[A-Za-z_]\w*", word)}
        self.modules = sorted(modules | given if by_name else modules)

    def listings(self, listers: Mapping[str, set[str]], written: Collection[str]) -> dict[str, Listing]:
        """The listing to store for each folder. `listers` has the programs that listed each."""
        listings = {}
        for folder, programs in sorted(listers.items()):
            own = [os.path.basename(name) for name in written if _folder_of(name) == folder]
            patterns = {pattern for program in programs for pattern in self._patterns(folder, program)}
            kept = sorted(each for each in patterns if not any(fnmatchcase(name, each) for name in own))
            listing = Listing(kept, bool(self.modules) and any(map(is_python, programs)), [])
            if listing.patterns or listing.is_import_path:
                names = relevant_names(f"{self._root}/{folder}", listing, self.modules)
                listings[folder] = listing._replace(names=names)
        return listings

    def _patterns(self, folder: str, program: str) -> set[str]:
        parts = os.path.normpath(f"{self._root}/{folder}").split("/")
        named = {pattern for before, pattern in self._wildcards if not before or before in parts}
        if program in ("make", "gmake"):
            return named | {*_MAKEFILES}
        if is_python(program):
            # Its imports list the folders of its own modules.
            modules = [name for name in self._covered if name.endswith(".py") and not name.endswith("__init__.py")]
            if not self._python_lists or folder in map(_folder_of, modules):
                return named
        whole = self._fully_read_suffixes(folder)
        return named | ({*filter(C_FAMILY.fullmatch, whole)} if program == "cmake" else whole)

    def _fully_read_suffixes(self, folder: str) -> set[str]:
        """Patterns for the suffixes whose files were all read.

        A program that read every *.txt would read a new one too.
        """
        read, unread = set[str](), set[str]()
        for entry in os.scandir(path) if os.path.isdir(path := f"{self._root}/{folder}") else ():
            if (suffix := os.path.splitext(entry.name)[1]) and entry.is_file():
                (read if os.path.normpath(f"{folder}/{entry.name}") in self._read else unread).add(f"*{suffix}")
        return read - unread


def _folder_of(name: str) -> str:
    return os.path.dirname(name) or "."


@cache
def _searched_in_file(path: str, signature: str | None) -> _SearchedNames:
    is_module = path.endswith(".py")
    if not (signature and (is_module or SCRIPT.fullmatch(path) or os.access(path, os.X_OK))):
        return _SearchedNames()
    if os.path.getsize(path) > _LARGEST_SCRIPT_BYTES or "\0" in (text := Path(path).read_text("utf-8", "replace")):
        return _SearchedNames()
    if not (is_module or re.match(r"#!.*python", text)):
        return _SearchedNames(_wildcards_in(text))
    lists, by_name = bool(_LISTS_A_FOLDER.search(text)), bool(_IMPORTS_BY_NAME.search(text))
    dotted = [each.module for each in imported_modules(text)] + (_QUOTED.findall(text) if by_name else [])
    modules = frozenset(part for name in dotted for part in name.split(".") if part.isidentifier())
    return _SearchedNames(_wildcards_in(text) if lists else frozenset(), modules, by_name, lists)


def _wildcards_in(text: str) -> frozenset[tuple[str, str]]:
    text = _REMOVAL.sub("", text) if "*" in text else ""
    found = _WILDCARD.findall(text) + _WHOLE_FOLDER.findall(text)
    return frozenset((folder, pattern) for folder, pattern in found if not pattern.endswith(_BY_PRODUCTS))
