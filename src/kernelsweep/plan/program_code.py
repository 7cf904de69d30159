"""The code of the program that is measured, on which more depends than its own runs: other checks, and its cache."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsweep.config import marks
from kernelsweep.plan.command_files import CODE
from kernelsweep.plan.project_files import ProjectFiles
from kernelsweep.store.work import Files

_TEST_FILE = re.compile(r".*/(test_[^/]*|[^/]*_test|conftest)\.py")


class Started(NamedTuple):
    """How a stage starts its program."""

    prefix: tuple[str, ...]
    command: tuple[str, ...]
    env: dict[str, str]
    cwd: str

    @property
    def commands(self) -> list[tuple[str, ...]]:
        return [words for words in (self.prefix, self.command) if words]

    @property
    def words(self) -> list[str]:
        return [*self.prefix, *self.command, *self.env.values(), self.cwd]


def code_among(files: Files) -> list[str]:
    """Without data files, which differ from cell to cell."""
    return [path for path in files.digests if CODE.fullmatch(path) or os.access(path, os.X_OK)]


def collected_by_pytest(command: Sequence[str], cwd: str, project: ProjectFiles) -> Iterator[str]:
    """The tests that it finds by itself: in the folders that the command names, or else where it runs."""
    if not (at := [n for n, word in enumerate(command) if os.path.basename(word) in ("pytest", "py.test")]):
        return
    cwd, *words = (word.replace(marks.ROOT, project.root) for word in (cwd, *command[at[0] + 1 :]))
    named = [project.absolute(word.partition("::")[0], cwd) for word in words if word]
    for path in [*filter(os.path.exists, named)] or filter(os.path.isdir, [cwd]):
        yield from filter(_TEST_FILE.fullmatch, project.expand(path))
