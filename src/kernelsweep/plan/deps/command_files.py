"""Finds what a command line refers to: files, imports, libraries and search paths."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from kernelsweep.harness import INCLUDE_FOLDER
from kernelsweep.invalidation.find_tool_and_driver_versions import is_compiler, is_python
from kernelsweep.model.path_placeholders import CACHE, CELLS, DATASET, HARNESS, OUT, ROOT, SCRATCH, fill_marks
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.readers.includes_and_imports import (
    Import,
    ScriptReferences,
    imported_modules,
    path_like_words,
    script_references,
)

CODE = re.compile(r".*\.(py|sh|so|a|o|c|cc|cpp|cxx|cu|h|hpp|cuh|ptx|cubin)(\.[0-9.]+)?")
_INCLUDE_OPTION = re.compile(r"(?:-I|-isystem|-iquote|--include-path)=?(.*)")
_LIBRARY_OPTION = re.compile(r"(?:-L|--library-path|.*-rpath[,=]?)=?(.*)")
_HEADER_OPTIONS = ("-include", "--pre-include", "-imacros")
_SHELLS = ("sh", "bash", "dash", "zsh")
_INLINE_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
_PRELOAD, _MODULE_PATH = "LD_PRELOAD", "PYTHONPATH"
_INCLUDE_PATHS, _LIBRARY_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"), ("LD_LIBRARY_PATH", "LIBRARY_PATH")
_VARIABLES = frozenset({_PRELOAD, _MODULE_PATH, *_INCLUDE_PATHS, *_LIBRARY_PATHS})
# Replaces a path that exists only at run time, such as {out}. No file can be under it.
_NO_SUCH_PATH = "/dev/null/"


class SearchPaths(NamedTuple):
    """The folders in which a command looks for headers, libraries and Python modules."""

    cwd: str
    includes: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    # False where a compiler is called directly, so that its options are all there is to know.
    has_hidden_paths: bool = True


class CommandReferences(NamedTuple):
    """Everything that a command refers to directly, which is where the dependency scan starts."""

    files: frozenset[str]
    imports: frozenset[Import]
    linked: frozenset[str]
    # Forced on a compiler with -include.
    headers: frozenset[str]
    # What is given to `sh -c`.
    scripts: frozenset[ScriptReferences]
    search: SearchPaths
    # Programs and code given by an absolute path outside the project. They count as tools.
    outside: frozenset[str]

    @classmethod
    def empty(cls, search: SearchPaths) -> "CommandReferences":
        return cls(frozenset(), frozenset(), frozenset(), frozenset(), frozenset(), search, frozenset())


class CommandReader:
    """Extracts the files, imports, libraries and search paths from commands and their environment."""

    def __init__(self, project: ProjectFiles) -> None:
        self._project = project
        unknown = dict.fromkeys((OUT, SCRATCH, CELLS, DATASET, CACHE), _NO_SUCH_PATH)
        self._paths = unknown | {ROOT: project.root, HARNESS: str(INCLUDE_FOLDER)}
        # Tens of thousands of commands are made of a few hundred words.
        self._named_by = cache(self._files_named_by)
        self._folders = cache(self._own_folders)
        self._is_relevant = cache(self._may_refer_to_files)
        self._absolute = cache(lambda cwd: project.absolute(fill_marks(cwd, self._paths)))
        self._parsed = cache(self._parse)

    def read(self, commands: Sequence[Sequence[str]], env: Mapping[str, str], cwd: str) -> CommandReferences:
        """What the commands refer to.

        Words that cannot refer to a file are blanked first, so that commands which differ only in sizes are parsed
        once.
        """
        cwd = self._absolute(cwd)
        words = ["", *(word for command in commands for word in command)]
        kept = iter([w if _takes_a_value(before) or self._is_relevant(w, cwd) else "" for before, w in pairwise(words)])
        blanked = tuple([(command[0], *[*islice(kept, len(command))][1:]) for command in commands])
        variables = [(n, v) for n, v in env.items() if n in _VARIABLES or CODE.fullmatch(v) or HARNESS in v]
        return self._parsed(blanked, tuple(variables), cwd)

    def _may_refer_to_files(self, word: str, cwd: str) -> bool:
        is_option = word.startswith("-l") or _INCLUDE_OPTION.fullmatch(word) or _LIBRARY_OPTION.fullmatch(word)
        is_interpreter = is_python(word) or os.path.basename(word) in _SHELLS
        return bool(is_option or is_interpreter or _takes_a_value(word) or "\0" in word or self._named_by(word, cwd))

    def _parse(
        self, commands: Sequence[Sequence[str]], variables: Iterable[tuple[str, str]], cwd: str
    ) -> CommandReferences:
        env = dict(variables)
        words = [word for command in commands for word in command]
        pairs = list(pairwise(words))
        written = {word for option, word in pairs if option == "-o"} | _copied_output(commands)
        named = [word for word in words if word not in written] + env.get(_PRELOAD, "").split(":")
        # Only code: any other file in a variable is as likely to be a log that the program writes.
        named += filter(CODE.fullmatch, env.values())
        named += [name for command in commands for name in _implicit_files(command)]
        found = [file for word in named for file in self._named_by(word, cwd)]

        imports: set[Import] = set()
        if any(map(is_python, words)):
            imports |= {Import(f"{word}.__main__") for option, word in pairs if option == "-m"}
            imports |= {each for option, word in pairs if option == "-c" for each in imported_modules(word)}

        def folders(option: re.Pattern[str] | None, *variables: str) -> tuple[str, ...]:
            entries = _option_values(words, option) if option else []
            entries += [entry for name in variables for entry in env.get(name, "").split(":") if entry]
            inherited = tuple(entry for name in variables for entry in os.environ.get(name, "").split(":"))
            return self._folders(tuple(entries), inherited, cwd)

        search = SearchPaths(
            cwd,
            includes=folders(_INCLUDE_OPTION, *_INCLUDE_PATHS),
            libraries=folders(_LIBRARY_OPTION, *_LIBRARY_PATHS),
            modules=folders(None, _MODULE_PATH),
            has_hidden_paths=not all(is_compiler(command[0]) for command in commands),
        )
        if HARNESS in "".join([*words, *env.values()]):
            search = search._replace(includes=(*search.includes, str(INCLUDE_FOLDER)))
        has_shell = any(os.path.basename(word) in _SHELLS for word in words)
        return CommandReferences(
            files=frozenset(path for path, is_own in found if is_own),
            imports=frozenset(imports),
            linked=frozenset(word[2:] for word in words if word.startswith("-l")),
            headers=frozenset(word for option, word in pairs if option in _HEADER_OPTIONS),
            scripts=frozenset(
                script_references(word)
                for option, word in pairs
                if has_shell and _INLINE_SCRIPT_OPTION.fullmatch(option)
            ),
            search=search,
            outside=frozenset(path for path, is_own in found if not is_own and CODE.fullmatch(path)),
        )

    def _files_named_by(self, word: str, cwd: str) -> list[tuple[str, bool]]:
        """The existing files that a word names, each with whether it belongs to the project."""
        text = fill_marks(word, self._paths)
        found = []
        for name in {text, text.partition("=")[2], text.removeprefix("@"), *path_like_words(text)}:
            if self._project.is_input(path := self._project.absolute(name, cwd)):
                found.append((path, self._is_own(name, path)))
        return found

    def _own_folders(self, entries: tuple[str, ...], inherited: tuple[str, ...], cwd: str) -> tuple[str, ...]:
        names = [fill_marks(entry, self._paths) for entry in entries]
        own = [path for name in names if self._is_own(name, path := self._project.absolute(name, cwd))]
        return (*own, *(entry for entry in inherited if self._project.contains(entry)))

    def _is_own(self, name: str, path: str) -> bool:
        """Whether a file belongs to the project. One that is reached by a relative path does, even through `../`."""
        return not os.path.isabs(name) or self._project.contains(name) or self._project.contains(path)


@cache
def _takes_a_value(word: str) -> bool:
    """Whether the word is an option whose value matters to the scan, even if that value names no file."""
    search = _INCLUDE_OPTION.fullmatch(word), _LIBRARY_OPTION.fullmatch(word)
    is_search = any(option and not option[1] for option in search)
    return bool(
        is_search or _INLINE_SCRIPT_OPTION.fullmatch(word) or word in ("-o", "-m", "-C", "-S", *_HEADER_OPTIONS)
    )


def _option_values(words: Sequence[str], option: re.Pattern[str]) -> list[str]:
    values: list[str] = []
    for word, following in pairwise([*words, ""]):
        if word.startswith("-") and (match := option.fullmatch(word)):
            values += (match[1] or following).split(",")
    return values


def _copied_output(commands: Sequence[Sequence[str]]) -> set[str]:
    """The build's output, if its last command only copies that to {out}.

    In [make, cp bench {out}], bench is an output and not an input.
    """
    *earlier, last = commands
    copies = os.path.basename(last[0]) in ("cp", "mv", "install") and last[-1] == OUT
    is_only_use = not any(OUT in word for command in earlier for word in command)
    return {last[-2]} if earlier and copies and is_only_use else set()


def _implicit_files(command: Sequence[str]) -> Iterator[str]:
    """The files that make or cmake reads without being told to."""
    program = os.path.basename(command[0])
    folders = [word for option, word in pairwise(command) if option in ("-C", "-S")]
    names = {"make": ("GNUmakefile", "makefile", "Makefile"), "cmake": ("CMakeLists.txt",)}.get(program, ())
    return (os.path.join(folder, name) for folder in folders or ["."] for name in names)
