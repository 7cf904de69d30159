"""The `revision` axis: each commit is exported under results/, and planned as the work tree would be.

A commit's source tree rejects paths that would bypass it and read the work tree.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.host import git
from kernelsweep.host.file_digests import FileDigests, digest_value
from kernelsweep.model import path_placeholders
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.builds_and_runs import Files
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.deps.command_files import CommandReferences
from kernelsweep.plan.deps.git_exports import Export, exported
from kernelsweep.plan.deps.source_tree import Commands, SourceTree
from kernelsweep.plan.fill_placeholders import Placeholders
from kernelsweep.readers.includes_and_imports import C_FAMILY, SCRIPT, path_like_words
from kernelsweep.store import layout

_OPTION = re.compile("^-[A-Za-z]+")
_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")

# The value of `revision` that means the work tree. No branch or tag can have this name.
WORK_TREE = "."


class NotInRevision(ConfigError):
    """Raised when a `sources` entry matches no file in a commit.

    It is not shown as an error if the kernel is newer than the commit.
    """

    def __init__(self, where: KeyPath, problem: str, tree: "RevisionTree", entries: tuple[str, ...]) -> None:
        super().__init__(where, problem)
        self.tree = tree
        self.entries = entries


class RevisionTree(SourceTree):
    """The project's files at one commit, read from an export of it."""

    def __init__(self, work: SourceTree, digests: FileDigests, export: Export) -> None:
        super().__init__(work.project.mirrored_in(export.prefix), digests)
        self._work_tree = work
        self._export = export
        self._repository = export.repository
        self.commit = export.commit
        self.prefix = export.prefix

    def build_inputs(
        self, sources: tuple[str, ...], commands: Commands, env: Mapping[str, str], cwd: str, kernel: str
    ) -> tuple[CommandReferences, Files]:
        words = [*(word for command in commands for word in command), *env.values(), cwd]
        self.reject_absolute_paths(words, ("kernels", kernel, "build"))
        # A driver that the command names, and that is newer than the revision, comes from the work tree.
        work_refs = self._work_tree.reader.read(commands, env, cwd)
        newer = tuple(sorted(path for path in work_refs.files if _is_source(path) and not self._has(path)))
        reached = self._work_tree.scanner.of(newer, CommandReferences.empty(work_refs.search)).digests
        for path in reached:
            self._reject_missing_submodule(path, ("kernels", kernel, "build"))
        refs = self.reader.read(commands, env, cwd)
        own = self.scanner.of((*sources, *(self.prefix + path for path in reached if self._has(path))), refs)
        return refs, self.scanner.digest_all({*own.digests, *(path for path in reached if not self._has(path))})

    def reject_absolute_paths(self, words: Sequence[str], where: KeyPath) -> None:
        """Rejects absolute paths into the repository, which would read the work tree at every revision."""
        for name in (name for word in words if path_placeholders.ROOT not in word for name in path_like_words(word)):
            inside = self._in_repository(_OPTION.sub("", name))
            if inside and self._has(str(self._repository / inside)):
                problem = f"'{name}' would be the work tree's at every revision. Give it from the project folder."
                raise ConfigError(where, problem)

    def reject_inherited_paths(self, where: KeyPath) -> None:
        """Rejects search paths in the user's environment, such as CPATH, that lead into the repository."""
        for variable in _SEARCH_PATHS:
            for entry in os.environ.get(variable, "").split(":"):
                inside = self._in_repository(entry)
                # A virtual environment in the repository holds third-party packages, which have no revisions.
                if inside and not any(part == "site-packages" or part[0] == "." for part in inside.parts):
                    problem = f"{variable} has {entry}, which would be the work tree's at every revision."
                    raise ConfigError(where, f"{problem} Unset it, and give a relative path in build_env or env.")

    def _in_repository(self, path: str) -> Path | None:
        """An absolute path relative to the top of the work tree, or None if it is relative or leads elsewhere."""
        if not os.path.isabs(path):
            return None
        real, top = Path(os.path.realpath(path)), os.path.realpath(self._repository)
        return real.relative_to(top) if real.is_relative_to(top) else None

    def _has(self, path: str) -> bool:
        return os.path.exists(self.prefix + path)

    def matches(self, entry: str) -> bool:
        return bool(self._matching(entry))

    def _matching(self, entry: str) -> list[str]:
        return self._deduplicated(super()._matching(entry))

    def _expand(self, path: str) -> list[str]:
        # A directory walk skips a folder that it has already reached through a symlink.
        moved = [self.prefix + old for old in self._export.moved.values()]
        within = [old for old in moved if Path(old).is_relative_to(self.project.absolute(path))]
        files = [file for folder in (path, *within) for file in self.project.expand(folder)]
        return self._deduplicated([*dict.fromkeys(files)])

    def _deduplicated(self, paths: list[str]) -> list[str]:
        """Removes duplicates, since a folder or a pattern may reach a moved submodule under both its paths."""
        if not self._export.moved:
            return paths
        best: dict[Path, tuple[int, str]] = {}
        for path in paths:
            links, place = 0, Path(self.project.absolute(path))
            # Outer ones first, since a path may lead through several.
            for new, old in reversed(self._export.moved.items()):
                if place.is_relative_to(self.prefix + new):
                    links, place = links + 1, Path(self.prefix + old, place.relative_to(self.prefix + new))
            best[place] = min(best.get(place, (links, path)), (links, path))
        return [path for _, path in best.values()]

    def _no_match(self, entry: str, entries: tuple[str, ...], where: KeyPath) -> ConfigError:
        problem = f"'{entry}' matches no file in commit {self.commit} of {self._repository}."
        remedy = "To take a newer file from the work tree, name it in the build command and not in sources."
        return NotInRevision(where, f"{problem} {remedy}", self, entries)

    def _find_sources(self, entries: tuple[str, ...], kernel: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        for entry in entries if self._export.missing_submodules else ():
            # A missing submodule's folder exists, but is empty.
            if not any(map(self._expand, self._matching(entry))):
                for name in [entry] if "\0" in entry else [entry, *self._work_tree.project.matching(entry)]:
                    self._reject_missing_submodule(
                        self._work_tree.project.absolute(name), ("kernels", kernel, "sources")
                    )
        return super()._find_sources(entries, kernel)

    def _reject_missing_submodule(self, path: str, where: KeyPath) -> None:
        """Raises for a path in a missing submodule, which would otherwise look like a file newer than the revision."""
        for submodule in self._export.missing_submodules:
            if not os.path.isfile(self.prefix + path) and any(map(Path(path).is_relative_to, submodule.paths)):
                raise ConfigError(where, f"in commit {self._export.commit[:12]}, {submodule}")


def _is_source(path: str) -> bool:
    """Whether the file is source code.

    A library or program would have been built from other sources than the revision's.
    """
    return bool(C_FAMILY.fullmatch(path) or SCRIPT.fullmatch(path) or path.endswith(".py"))


class Revisions:
    """Resolves each cell's `revision` to a source tree, and exports each commit once."""

    def __init__(self, work: SourceTree, digests: FileDigests) -> None:
        self._work_tree = work
        self._digests = digests
        self._root = work.project.root
        self._tree = cache(self._make_tree)
        self._repository = cache(git.repository_of)
        self._at_commit: dict[tuple[str, str], RevisionTree] = {}

    @property
    def folders_in_use(self) -> set[str]:
        return {tree.prefix for tree in self._at_commit.values()}

    @property
    def trees(self) -> list[SourceTree]:
        return [self._work_tree, *self._at_commit.values()]

    def tree_of(self, cell: Cell, entries: tuple[str, ...], fill: Placeholders) -> SourceTree:
        if not cell.settings.common.build:
            problem = (
                f"the axis revision needs a build, and '{cell.kernel}' has none. `cp {{sources}} {{out}}` will do."
            )
            raise ConfigError(("experiments", cell.experiment, "matrix"), problem)
        name = as_text(cell.axes["revision"])
        if name == WORK_TREE:
            return self._work_tree
        if not entries:
            cwd = cell.settings.common.cwd
            entries = (fill.text(cwd, "cwd") if cwd and "{out}" not in cwd else ".",)
        return self._tree(name, entries, cell.experiment, cell.kernel)

    def _make_tree(self, name: str, entries: tuple[str, ...], experiment: str, kernel: str) -> RevisionTree:
        where = ("experiments", experiment, "matrix")
        if not (repositories := self._repositories_of(entries)):
            problem = (
                f"the axis revision needs git, and the sources of '{kernel}' are in no repository that it can read"
            )
            raise ConfigError(where, f"{problem}. If a link leads to them, link the whole repository.")
        resolved = ((each, commit) for each in repositories if (commit := git.resolve(each, name)))
        if (found := next(resolved, None)) is None:
            remedy = "In a shallow clone, fetch it first. A branch that is not checked out may be origin/NAME."
            raise ConfigError(where, f"'{name}' is not a revision of {' or '.join(repositories)}. {remedy}")
        repository, commit = found
        if (repository, commit) not in self._at_commit:
            export = self._export(repository, commit)
            self._at_commit[repository, commit] = RevisionTree(self._work_tree, self._digests, export)
            for submodule in (each for each in export.missing_submodules if each.is_removed):
                print(f"kernelsweep: warning: in the revision {name}, {submodule}", file=sys.stderr)
        tree = self._at_commit[repository, commit]
        tree.reject_absolute_paths(entries, ("kernels", kernel, "sources"))
        tree.reject_inherited_paths(where)
        return tree

    def _repositories_of(self, entries: tuple[str, ...]) -> list[str]:
        """The repositories that hold these sources, outermost first.

        In that order, `main` has a submodule at the commit that the project's main records.
        """
        paths = (self._work_tree.project.absolute(entry.partition("\0")[0]) for entry in entries)
        repositories = set(filter(None, map(self._repository, paths)))
        for inner in list(repositories):
            while not Path(self._root).is_relative_to(inner) and (outer := git.superproject_of(inner)):
                repositories.add(inner := outer)
        return sorted(repositories, key=lambda repository: (len(repository), repository))

    def _export(self, repository: str, commit: str) -> Export:
        """Exports a commit. Absolute paths are mirrored in full, so that `../` keeps its meaning."""
        folder = Path(self._root, layout.REVISIONS, f"{commit[:12]}-{digest_value([repository, commit])[:8]}")
        export = exported(repository, commit, folder)
        os.makedirs(f"{folder}{self._root}", exist_ok=True)
        if not Path(self._root).is_relative_to(repository):
            self._link_project(str(folder), repository)
        return export

    def _link_project(self, prefix: str, repository: str) -> None:
        """Symlinks the project's own files into an export.

        They have no revisions where the repository lies inside or beside the project.
        """
        for parent in {Path(self._root), *(p for p in Path(repository).parents if p.is_relative_to(self._root))}:
            for path in parent.iterdir():
                if not os.path.lexists(f"{prefix}{path}") and path != self._root / layout.RESULTS:
                    os.symlink(path, f"{prefix}{path}")


def remove_unused(root: Path, in_use: set[str]) -> None:
    """Deletes the exported commits that are not in use."""
    for folder in (root / layout.REVISIONS).glob("[!.]*"):
        if str(folder) not in in_use:
            # Renamed first, so that a kill cannot leave half a tree that counts as whole.
            shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}-{os.getpid()}")), ignore_errors=True)
