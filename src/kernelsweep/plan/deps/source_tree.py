"""Finds what a build or run depends on: the project's files, and the tools from outside the project."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.host.file_digests import FileDigests
from kernelsweep.invalidation.find_tool_and_driver_versions import CPU, is_compiler, is_python
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Files, Tool
from kernelsweep.plan.deps.command_files import CODE, CommandReader, CommandReferences
from kernelsweep.plan.deps.project_files import ProjectFiles, path_hint
from kernelsweep.plan.deps.scanner import Scanner
from kernelsweep.plan.fill_placeholders import anchored

Commands = Sequence[Sequence[str]]

_TEST_FILE = re.compile(r".*/(test_[^/]*|[^/]*_test|conftest)\.py")


class SourceTree:
    """The project's files in the work tree: those that `sources` names, and those that commands reach.

    `RevisionTree` is the subclass for a git revision.
    """

    # Put before an absolute path in the work tree, this gives the same path in this tree.
    prefix = ""
    commit: str | None = None

    def __init__(self, project: ProjectFiles, digests: FileDigests) -> None:
        self.project = project
        self.reader = CommandReader(project)
        self.scanner = Scanner(project, digests)
        self.sources = cache(self._find_sources)
        # Each list of `sources` entries that has matched in full.
        self.found_sources: set[tuple[str, ...]] = set()

    def build_inputs(
        self, sources: tuple[str, ...], commands: Commands, env: Mapping[str, str], cwd: str, kernel: str
    ) -> tuple[CommandReferences, Files]:
        """What a build's commands refer to, and all the files that it depends on."""
        refs = self.reader.read(commands, env, cwd)
        return refs, self.scanner.of(sources, refs)

    def reject_absolute_paths(self, words: Sequence[str], where: KeyPath) -> None:
        """Rejects absolute paths that would bypass this tree. In the work tree they are harmless."""

    def _find_sources(self, entries: tuple[str, ...], kernel: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The words of {sources}, and every file under them."""
        found = []
        for entry in entries:
            if not (matches := self._matching(entry)):
                raise self._no_match(path_placeholders.show_marks(entry), entries, ("kernels", kernel, "sources"))
            found += matches
        found = list(dict.fromkeys(found))
        self.found_sources.add(entries)
        return tuple(map(anchored, found)), tuple(file for path in found for file in self._expand(path))

    def _matching(self, entry: str) -> list[str]:
        return [] if "\0" in entry else self.project.matching(entry)

    def _expand(self, path: str) -> list[str]:
        return self.project.expand(path)

    def _no_match(self, entry: str, entries: tuple[str, ...], where: KeyPath) -> ConfigError:
        return ConfigError(where, f"'{entry}' matches no file. {path_hint(Path(self.project.root), entry)}")


class Invocation(NamedTuple):
    """How a stage starts its program: the prefix, command, environment and working directory."""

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


def code_files(files: Files) -> list[str]:
    """The code and executables among these files, without the data files that differ from cell to cell.

    A separate check and the {cache} folder depend on the measured program's code, as its own runs do.
    """
    return [path for path in files.digests if CODE.fullmatch(path) or os.access(path, os.X_OK)]


def collected_by_pytest(command: Sequence[str], cwd: str, project: ProjectFiles) -> Iterator[str]:
    """The test files that a pytest command discovers: in the folders that it names, or else where it runs."""
    if not (at := [n for n, word in enumerate(command) if os.path.basename(word) in ("pytest", "py.test")]):
        return
    cwd, *words = (word.replace(path_placeholders.ROOT, project.root) for word in (cwd, *command[at[0] + 1 :]))
    named = [project.absolute(word.partition("::")[0], cwd) for word in words if word]
    for path in [*filter(os.path.exists, named)] or filter(os.path.isdir, [cwd]):
        yield from filter(_TEST_FILE.fullmatch, project.expand(path))


def build_tools(commands: Commands, env: Mapping[str, str], refs: CommandReferences, on_host: bool) -> tuple[Tool, ...]:
    """The tools whose versions a build depends on, including the compilers that it may call indirectly."""
    words = [word for command in commands for word in command] + list(env.values())
    compilers = [name for word in words if is_compiler(name := word.rpartition("=")[2])]
    if refs.search.has_hidden_paths:
        compilers += ["cc", "c++"] if on_host else ["cc", "c++", "nvcc"]
    elif any(name.endswith("nvcc") for name in compilers) and "-ccbin" not in words:
        compilers.append("g++")
    for_this_cpu = any("-march=native" in word or "-mcpu=native" in word for word in words)
    tools = run_tools([*commands, *([name] for name in compilers)], env, refs, on_host=for_this_cpu)
    return tuple(dict.fromkeys(tools))


def run_tools(commands: Commands, env: Mapping[str, str], refs: CommandReferences, on_host: bool) -> tuple[Tool, ...]:
    """The tools whose versions a run depends on."""
    return (*programs_of(commands, env), *map(Tool, sorted(refs.outside)), *([CPU] if on_host else []))


def programs_of(commands: Commands, env: Mapping[str, str]) -> list[Tool]:
    """The external programs that the commands start: first words that are absolute or looked up on PATH.

    Any other first word is one of the project's files.
    """
    programs = [command[0] for command in commands if command]
    outside = [name for name in programs if "\0" not in name and ("/" not in name or os.path.isabs(name))]
    return [Tool(name, env.get("PATH")) for name in outside if "\0" not in env.get("PATH", "")]


def package_tools(names: Sequence[str], commands: Commands, env: Mapping[str, str], root: str, cwd: str) -> list[Tool]:
    """Python packages as versioned tools.

    Each is looked up with the interpreter that the commands name, or else with that of the program, such as torchrun.
    """
    if not names:
        return []

    def known(text: str | None) -> str | None:
        text = text and text.replace(path_placeholders.ROOT, root)
        return None if text is None or "\0" in text else text

    named = next((word for command in commands for word in command if is_python(word)), commands[-1][0])
    python = known(named) or "python3"
    python = os.path.join(known(cwd) or root, python) if "/" in python else python
    folders = [os.path.join(known(cwd) or root, f) for f in map(known, env.get("PYTHONPATH", "").split(":")) if f]
    return [Tool(name, known(env.get("PATH")), python, ":".join(folders) or None) for name in names]
