"""Decides which of the paths that a process used belong to the project, and under which name a record keeps them."""

import os
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from kernelsweep import harness
from kernelsweep.host.paths import is_inside, normalize_path
from kernelsweep.invalidation.observer import CACHE_FOLDERS
from kernelsweep.readers.includes_and_imports import CODE
from kernelsweep.store import layout

_CACHED_PATHS = 1 << 16
_INSTALL_PREFIXES = ("/usr/", "/nix/", "/gnu/", "/snap/", "/var/lib/", "/run/")


class ProjectBounds:
    """Tells the project's files from all others.

    They are those under its folder, in its git repository, under a working folder above those, or reached
    from there through `../`.
    """

    def __init__(self, root: Path, temporary: Path, working_folders: Iterable[str] = ()) -> None:
        self.root = str(root)
        repository = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        # A home folder under git holds far more than one project.
        self.top = str(root if Path(os.path.expanduser("~")).is_relative_to(repository) else repository)
        self.top = min([self.top, *(each for each in working_folders if is_inside(self.top, each))], key=len)
        self.results = str(root / layout.RESULTS)
        others = [self.results, os.path.realpath(self.results), str(temporary), str(Path(harness.__file__).parents[1])]
        others += [folder] if is_inside(folder := tempfile.gettempdir(), self.top) and folder != self.root else []
        self._internal_folders = tuple(f"{folder}/" for folder in others)
        self.name_of = lru_cache(_CACHED_PATHS)(self._name_of)
        self.is_outside_code = lru_cache(_CACHED_PATHS)(self._is_outside_code)
        self._is_in_environment = lru_cache(_CACHED_PATHS)(self._in_environment)

    def _name_of(self, path: str) -> str | None:
        """The path relative to the project folder, or None if it does not belong to the project."""
        plain = normalize_path(path)
        if self.is_internal(plain):
            return None
        if not (is_inside(path, self.top) or is_inside(plain, self.top)):
            # The project may have been reached through a link.
            plain = os.path.join(os.path.realpath(os.path.dirname(plain)), os.path.basename(plain))
            if not is_inside(plain, self.top) or self.is_internal(plain):
                return None
        name = plain[len(self.root) + 1 :] if is_inside(plain, self.root) else os.path.relpath(plain, self.root)
        is_derived = not {*CACHE_FOLDERS}.isdisjoint(name.split("/")) or self._is_in_environment(plain)
        return None if is_derived else name or "."

    def is_internal(self, path: str) -> bool:
        """Whether the path is a result, a scratch file, or a file of kernelsweep itself."""
        return f"{path}/".startswith(self._internal_folders)

    def _is_outside_code(self, path: str) -> bool:
        """Whether a path outside the project is a user's own source or library, not an installed or generated one."""
        if (
            not CODE.fullmatch(path)
            or path.startswith(_INSTALL_PREFIXES)
            or self.is_internal(plain := normalize_path(path))
        ):
            return False
        is_generated = any(part.startswith((".", "torchinductor_", "tmpxft_")) for part in plain.split("/"))
        return not (is_generated or self._is_in_environment(plain))

    def _in_environment(self, path: str) -> bool:
        if path == "/" or is_inside(self.root, path):
            return False
        return is_environment(path) or self._is_in_environment(os.path.dirname(path))


def is_environment(folder: str) -> bool:
    """Whether the folder is a virtual environment or a conda environment."""
    return os.path.exists(f"{folder}/pyvenv.cfg") or os.path.exists(f"{folder}/conda-meta")
