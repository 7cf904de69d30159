"""Finds the project's files by a pattern, a `sources` entry or the end of their path.

Patterns match as in `glob`, except that `**` does not follow a loop of symlinks.
"""

import glob
import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsweep.errors import KernelsweepError, suggestion
from kernelsweep.host.git import all_files_in, files_in
from kernelsweep.host.paths import is_inside
from kernelsweep.store import layout

# Links that fork and meet again double the paths at each level, without any loop.
MAX_REPEATED_FOLDERS = 100_000
_WILDCARD = re.compile(r"[*?[]")
_LAST_RECURSION = re.compile(r"(.*/|)\*\*(?:/+(.*)|())", re.DOTALL)

_HAS_A_WILDCARD = re.compile(r"[*?{\[\0]")

_NEVER_SOURCES = frozenset({".git", ".snakemake", ".venv", "__pycache__"})


class ProjectFiles:
    """The files in a project folder that can be inputs of a build or run."""

    def __init__(
        self, root: Path, config_files: Iterable[Path], listing: Callable[[str], list[str]] = files_in
    ) -> None:
        self._listing = listing
        self.root = str(root)
        self._results = os.path.join(root, layout.RESULTS, "")
        self._config_files = {os.path.abspath(root / path) for path in config_files}

    def mirrored_in(self, prefix: str) -> "ProjectFiles":
        """The same project within an exported commit, where no file counts as ignored by git."""
        return ProjectFiles(
            Path(prefix + self.root), [Path(prefix + path) for path in self._config_files], all_files_in
        )

    def absolute(self, path: str, folder: str | None = None) -> str:
        return os.path.normpath(os.path.join(folder or self.root, path))

    def contains(self, path: str) -> bool:
        return is_inside(path, self.root)

    def is_input(self, path: str) -> bool:
        return os.path.isfile(path) and not path.startswith(self._results)

    def matching(self, entry: str) -> list[str]:
        """The files and folders that a `sources` entry names, spelled as the entry spells them."""
        if os.path.exists(self.absolute(entry)):
            return [entry]
        try:
            found = matching_paths(entry, self.root)
        except TooManyPaths as problem:
            raise TooManyPaths(f"sources: {problem}") from None
        return sorted(path for path in found if not f"{self.absolute(path)}/".startswith(self._results))

    def expand(self, entry: str) -> list[str]:
        """The source files in a folder, or the file itself, as absolute paths."""
        path = self.absolute(entry)
        if not os.path.isdir(path):
            return [path]
        return [
            file
            for file in self._listing(path)
            if self.is_input(file)
            and file not in self._config_files
            and _NEVER_SOURCES.isdisjoint(Path(file).relative_to(path).parts)
        ]

    def ending_in(self, tail: str) -> list[str]:
        """Every file whose path ends in `tail`, for a name whose search path is unknown.

        Too many files only cost a rerun, while too few would give a wrong number.
        """
        return [path for path in self._by_name.get(os.path.basename(tail), []) if path.endswith(f"/{tail}")]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for parent, folders, names in os.walk(self.root):
            is_environment = parent != self.root and ("pyvenv.cfg" in names or "conda-meta" in folders)
            skipped = (layout.RESULTS.name, "node_modules", "site-packages")
            folders[:] = [f for f in folders if not (is_environment or f.startswith(".") or f in skipped)]
            for name in names:
                by_name[name].append(os.path.join(parent, name))
        return by_name


def path_hint(root: Path, pattern: str) -> str:
    """A hint for a path or pattern that matches no file: how much of it exists, and what may have been meant."""
    reached = Path()
    for name in Path(os.path.expanduser(pattern)).parts:
        if _HAS_A_WILDCARD.search(name) or not (root / reached / name).is_dir():
            break
        reached /= name
    else:
        return "That is a folder."
    folder = root / reached
    present = sorted(each for each in os.listdir(folder) if each[0] != ".") if os.access(folder, os.R_OK) else []
    hint = suggestion(name, present).replace("Known:", "It has:") if present else "It is empty."
    return f"Paths start from the project folder, and this one leads as far as {os.path.normpath(folder)}. {hint}"


class TooManyPaths(KernelsweepError):
    """Raised when symlinks lead to the same folders by more paths than can be listed."""


class _Entry(NamedTuple):
    name: str
    # None for anything but a folder.
    real_folder: str | None
    is_link: bool


def matching_paths(pattern: str, root: str) -> list[str]:
    """The paths that match a pattern: each once, in no order, and spelled as the pattern spells them."""
    return [path for path in _Search(root, pattern).matches(pattern) if path]


class _Search:
    def __init__(self, root: str, pattern: str) -> None:
        self._root, self._pattern = root, pattern
        self._entries = cache(_visible_entries)
        self._repeats = 0

    def matches(self, pattern: str) -> set[str]:
        if not (parts := _LAST_RECURSION.fullmatch(pattern)):
            return {*glob.glob(pattern, root_dir=self._root)}
        head, tail = os.path.dirname(parts[1]), parts[2]
        tops = self._start_folders(head)
        folders = {folder: real for top in tops for folder, real in self._folders_under(top).items()}
        if tail is None:
            entries = ((folder, entry) for folder, real in folders.items() for entry in self._entries(real))
            starts = {*folders} if os.path.basename(head) == "**" else set()
            return (
                tops | starts | {at + e.name for at, e in entries if not e.real_folder or f"{at}{e.name}/" in folders}
            )
        if not tail:
            return {*folders}
        tail = re.sub("/+", "/", tail)
        within = cache(lambda real: glob.glob(tail, root_dir=real))
        return {folder + name for folder, real in folders.items() for name in within(real)}

    def _start_folders(self, head: str) -> set[str]:
        """The folders where `**` starts. Like `glob`, this assumes that a name without wildcards is a folder."""
        above, name = os.path.split(head)
        if name == "**":
            return self._start_folders(above)
        if _WILDCARD.search(name):
            return self.matches(f"{head}/")
        return {os.path.join(path, "") for path in (self.matches(head) if _WILDCARD.search(head) else [head])}

    def _folders_under(self, top: str) -> dict[str, str]:
        """Maps each folder under `top`, with a trailing slash, to its real path."""
        if not os.path.isdir(path := os.path.join(self._root, top)):
            return {}
        real = os.path.realpath(path)
        return self._by_every_path(top, real) or self._each_once(top, real)

    def _by_every_path(self, top: str, real_top: str) -> dict[str, str] | None:
        """Lists the folders by every path that leads to them, or returns None if symlinks form a loop."""
        folders, seen = {}, set()
        waiting: list[tuple[str, tuple[str, ...]]] = [(top, (real_top,))]
        while waiting:
            path, ancestors = waiting.pop()
            folders[path] = ancestors[-1]
            self._repeats += ancestors[-1] in seen
            seen.add(ancestors[-1])
            if self._repeats > MAX_REPEATED_FOLDERS:
                raise TooManyPaths(
                    f"links lead '{self._pattern}' to the same folders over {MAX_REPEATED_FOLDERS:,} times. "
                    "Remove some links, or name the folders without **."
                )
            for name, real, is_link in self._entries(ancestors[-1]):
                if real and is_link and any(is_inside(ancestor, real) for ancestor in ancestors):
                    return None
                if real:
                    waiting.append((f"{path}{name}/", (*ancestors, real)))
        return folders

    def _each_once(self, top: str, real_top: str) -> dict[str, str]:
        """Lists each folder once, by the path with the fewest symlinks."""
        paths: dict[str, str] = {}
        waiting = deque([(top, real_top)])
        while waiting:
            path, folder = waiting.popleft()
            if paths.setdefault(folder, path) == path:
                for name, real, is_link in self._entries(folder):
                    if real and not is_inside(real_top, real) and not is_inside(folder, real):
                        (waiting.append if is_link else waiting.appendleft)((f"{path}{name}/", real))
        return {path: real for real, path in paths.items()}


def _visible_entries(real_folder: str) -> list[_Entry]:
    entries = []
    with suppress(OSError), os.scandir(real_folder) as listing:
        for entry in (entry for entry in listing if not entry.name.startswith(".")):
            if entry.is_symlink():
                real = os.path.realpath(entry) if os.path.isdir(entry) else None
            else:
                real = entry.path if entry.is_dir() else None
            entries.append(_Entry(entry.name, real, entry.is_symlink()))
    return sorted(entries)
