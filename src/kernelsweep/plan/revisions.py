"""The axis `revision`: each commit is written out under results/, and planned as the work tree would be."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelsweep.config import marks
from kernelsweep.config.scalars import as_text
from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.formats.references import C_FAMILY, SCRIPT, path_like_words
from kernelsweep.plan.command_files import Mentions
from kernelsweep.plan.matrix import Cell
from kernelsweep.plan.placeholders import Placeholders
from kernelsweep.plan.source_tree import SourceTree
from kernelsweep.plan.toolchain import Commands
from kernelsweep.store import layout
from kernelsweep.store.work import Files
from kernelsweep.tools import git
from kernelsweep.tools.digests import FileDigests, digest_value

# No branch or tag can have this name.
WORK_TREE = "."


class RevisionTree(SourceTree):
    def __init__(self, work: SourceTree, digests: FileDigests, repository: str, commit: str, prefix: str) -> None:
        super().__init__(work.project.mirrored_in(prefix), digests)
        self._work = work
        self._repository = repository
        self.commit = commit
        self.prefix = prefix

    def build_inputs(
        self, sources: tuple[str, ...], commands: Commands, env: Mapping[str, str], cwd: str, kernel: str
    ) -> tuple[Mentions, Files]:
        words = [*(word for command in commands for word in command), *env.values(), cwd]
        self.refuse_absolute_paths(words, ("kernels", kernel, "build"))
        # A driver that the command names, and that is newer than the revision, comes from the work tree.
        today = self._work.reader.read(commands, env, cwd)
        newer = tuple(sorted(path for path in today.files if _is_source(path) and not self._has(path)))
        reached = self._work.coverage.of(newer, Mentions.of_nothing(today.search)).digests
        mentions = self.reader.read(commands, env, cwd)
        own = self.coverage.of((*sources, *(self.prefix + path for path in reached if self._has(path))), mentions)
        return mentions, self.coverage.digest_all({*own.digests, *(path for path in reached if not self._has(path))})

    def refuse_absolute_paths(self, words: Sequence[str], where: KeyPath) -> None:
        real = os.path.realpath(self._repository)
        for name in (name for word in words if marks.ROOT not in word for name in path_like_words(word)):
            start = name.find("/")
            is_absolute = start == 0 or (start > 0 and name.startswith("-") and name[1:start].isalpha())
            path = Path(os.path.realpath(name[start:])) if is_absolute else None
            if path and path.is_relative_to(real) and self._has(str(self._repository / path.relative_to(real))):
                problem = f"'{name}' would be the work tree's at every revision. Give it from the project folder."
                raise ConfigError(where, problem)

    def _has(self, path: str) -> bool:
        return os.path.exists(self.prefix + path)

    def _where_it_was_sought(self) -> str:
        return (
            f" in commit {self.commit} of {self._repository}. "
            "To take a newer file from the work tree, name it in the build command and not in sources."
        )


class Revisions:
    def __init__(self, work: SourceTree, digests: FileDigests) -> None:
        self._work = work
        self._digests = digests
        self._root = work.project.root
        self._tree = cache(self._make_tree)
        self._repository = cache(git.repository_of)
        self._at_commit: dict[tuple[str, str], RevisionTree] = {}

    @property
    def folders_in_use(self) -> set[str]:
        return {tree.prefix for tree in self._at_commit.values()}

    def tree_of(self, cell: Cell, entries: tuple[str, ...], fill: Placeholders) -> SourceTree:
        if not cell.settings.common.build:
            problem = (
                f"the axis revision needs a build, and '{cell.kernel}' has none. `cp {{sources}} {{out}}` will do."
            )
            raise ConfigError(("experiments", cell.experiment, "matrix"), problem)
        name = as_text(cell.axes["revision"])
        if name == WORK_TREE:
            return self._work
        if not entries:
            cwd = cell.settings.common.cwd
            entries = (fill.text(cwd, "cwd") if cwd and "{out}" not in cwd else ".",)
        return self._tree(name, entries, cell.experiment, cell.kernel)

    def _make_tree(self, name: str, entries: tuple[str, ...], experiment: str, kernel: str) -> RevisionTree:
        paths = (self._work.project.absolute(entry.partition("\0")[0]) for entry in entries)
        # Sources in a submodule are at the commit that the outer repository records.
        repository = min(filter(None, map(self._repository, paths)), key=len, default=None)
        where = ("experiments", experiment, "matrix")
        if repository is None:
            problem = (
                f"the axis revision needs git, and the sources of '{kernel}' are in no repository that it can read"
            )
            raise ConfigError(where, f"{problem}. If a link leads to them, link the whole repository.")
        if (commit := git.resolve(repository, name)) is None:
            remedy = "In a shallow clone, fetch it first. A branch that is not checked out may be origin/NAME."
            raise ConfigError(where, f"'{name}' is not a revision of {repository}. {remedy}")
        if (repository, commit) not in self._at_commit:
            prefix = self._write_out(repository, commit)
            self._at_commit[repository, commit] = RevisionTree(self._work, self._digests, repository, commit, prefix)
        tree = self._at_commit[repository, commit]
        tree.refuse_absolute_paths(entries, ("kernels", kernel, "sources"))
        return tree

    def _write_out(self, repository: str, commit: str) -> str:
        """Whole paths are mirrored, so that `../` keeps its meaning."""
        folder = Path(self._root, layout.REVISIONS, f"{commit[:12]}-{digest_value([repository, commit])[:8]}")
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as partial:
                git.export(repository, commit, f"{partial}/tree{repository}")
                # A dry run beside this one may have been quicker.
                with suppress(OSError):
                    os.rename(f"{partial}/tree", folder)
        os.makedirs(f"{folder}{self._root}", exist_ok=True)
        if not Path(self._root).is_relative_to(repository):
            self._link_project(str(folder), repository)
        return str(folder)

    def _link_project(self, prefix: str, repository: str) -> None:
        """Where the repository lies in or beside the project, the project's own files have no revisions."""
        for parent in {Path(self._root), *(p for p in Path(repository).parents if p.is_relative_to(self._root))}:
            for path in parent.iterdir():
                if not os.path.lexists(f"{prefix}{path}") and path != self._root / layout.RESULTS:
                    os.symlink(path, f"{prefix}{path}")


def remove_unused(root: Path, in_use: set[str]) -> None:
    for folder in (root / layout.REVISIONS).glob("[!.]*"):
        if str(folder) not in in_use:
            # Renamed first, so that a kill cannot leave half a tree that counts as whole.
            shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}-{os.getpid()}")), ignore_errors=True)


def _is_source(path: str) -> bool:
    """Not a library or program, which was built from other sources than the revision's."""
    return bool(C_FAMILY.fullmatch(path) or SCRIPT.fullmatch(path) or path.endswith(".py"))
