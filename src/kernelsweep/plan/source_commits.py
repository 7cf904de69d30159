"""Finds the commit that a job's sources are at, for the summary's column `commit`.

It is the commit of the repository that tracks the sources, which need not be the one around the project folder.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import kernelsweep
from kernelsweep.grouping import grouped
from kernelsweep.host import git
from kernelsweep.host.paths import is_inside
from kernelsweep.model.builds_and_runs import Files
from kernelsweep.model.commit_labels import DIRTY, SEPARATOR
from kernelsweep.plan.deps.source_tree import code_files
from kernelsweep.store import layout


class SourceCommits:
    """The commits of a project's sources. Git is asked about each repository only once."""

    def __init__(self, root: Path, config_files: Iterable[Path]) -> None:
        self._own = git.work_tree_around(os.path.realpath(root))
        self._config_files = [os.path.realpath(root / path) for path in config_files]
        # The harness has kernelsweep's version, and an exported revision has its own commit.
        self._not_sources = [os.path.realpath(each) for each in (*kernelsweep.__path__, str(root / layout.RESULTS))]
        self._work_tree_around = cache(git.work_tree_around)
        self._tracked, self._commit = cache(git.tracked_files), cache(git.current_commit)
        self._describe = cache(self._describe_files)

    def of(self, inputs: Iterable[Files]) -> str | None:
        """The commit of these files, such as `1a2b3c4d5e6f-dirty`, or None if git tracks none of them.

        A repository other than the project folder's is named, as in `cutlass@1a2b3c4d5e6f`.
        """
        return self._describe(frozenset(inputs))

    def _describe_files(self, inputs: frozenset[Files]) -> str | None:
        paths = {path for files in inputs for path in files.digests}
        code = {os.path.realpath(path) for files in inputs for path in code_files(files)}
        sources = [path for path in map(os.path.realpath, paths) if self._is_a_source(path)]
        found = grouped(sources, lambda path: self._work_tree_around(os.path.dirname(path)))
        named = {top for top, own in found.items() if top and not self._tracked(top).isdisjoint(own)}
        # A tracked config shows that the repository is the project's, and not just around it.
        is_relevant = self._own in found or not named
        if self._own and is_relevant and not self._tracked(self._own).isdisjoint(self._config_files):
            named.add(self._own)
        in_order = sorted(named, key=lambda top: (top != self._own, top))
        labels = (self._label(top, found.get(top, ()), code) for top in in_order)
        return SEPARATOR.join(filter(None, labels)) or None

    def _is_a_source(self, path: str) -> bool:
        is_foreign = "/site-packages/" in path or any(is_inside(path, folder) for folder in self._not_sources)
        return not is_foreign and os.path.isfile(path)

    def _label(self, top: str, sources: Sequence[str], code: set[str]) -> str | None:
        if (commit := self._commit(top)) is None:
            return None
        untracked = [path for path in sources if path not in self._tracked(top)]
        # Ignored data is no change to the code, but an ignored program may have been built from any commit.
        if not code.isdisjoint(untracked) or not git.ignores_all(top, untracked):
            commit = commit.removesuffix(DIRTY) + DIRTY
        return commit if top == self._own else f"{os.path.basename(top)}@{commit}"
