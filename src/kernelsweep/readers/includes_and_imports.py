"""Finds the files that a source, script or binary depends on, without running it."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

C_FAMILY = re.compile(r".*\.(c|cc|cpp|cxx|cu|h|hh|hpp|hxx|cuh|inl|inc|ipp|tpp|tcc|def)")
NATIVE = re.compile(rf"{C_FAMILY.pattern}|.*\.(so[.0-9]*|ptx)")
SHELL_SCRIPT = re.compile(r".*\.(sh|bash)")
SCRIPT = re.compile(rf"{SHELL_SCRIPT.pattern}|.*(\.mk|\.cmake|[Mm]akefile(\.\w+)?|CMakeLists\.txt)")
CODE = re.compile(rf"{NATIVE.pattern}|{SCRIPT.pattern}|.*\.(py|a)")

_RUN_MODULE = re.compile(r"(?<!\S)-m +([A-Za-z_][\w.]*)")
_INLINE_IMPORT = re.compile(r"""(?:^|["';]) *(?:import|from) +([A-Za-z_][\w.]*)""", re.MULTILINE)
_CHANGE_FOLDER = re.compile(r"""(?:\bcd|\bpushd|(?<!\S)-C) +["']?([\w./-]+)""")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*(?:include|include_next|embed)[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_QUOTED_DEFINE = re.compile(r'^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+"([^"\n\0]+\.\w+)"', re.MULTILINE)
_SETS_A_VARIABLE = re.compile(r"(\w+\.)?environ(\[|\.setdefault|\.update| \|=)")
_PATH_LIKE = re.compile(r"[^\s\0\"'`=;:,()<>|&{}$]+")


class Import(NamedTuple):
    """A module that Python code imports."""

    module: str
    # How many dots a relative import starts with.
    level: int = 0


class ScriptReferences(NamedTuple):
    """The code files, programs, Python modules, libraries and folders that a script mentions."""

    code: frozenset[str]
    programs: frozenset[str]
    imports: frozenset[Import]
    linked: frozenset[str]
    # The folders that it changes into.
    folders: frozenset[str]


class Linkage(NamedTuple):
    """The shared libraries that an ELF binary needs, and the folders of its RUNPATH or RPATH."""

    libraries: list[str]
    search_folders: list[str]


def included_names(source: str) -> list[str]:
    """The files that a C-family source includes.

    Both sides of every #if count, and so does `#define BODY "body.cuh"`.
    """
    return _INCLUDE.findall(source) + _QUOTED_DEFINE.findall(source)


def imported_modules(source: str) -> list[Import]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        # The program may be written for a newer Python than the one that plans.
        lines = re.findall(r"^[ \t]*(?:from [\w.]+ )?import [\w., ]*\w", source, re.MULTILINE)
        return [found for line in lines if line != source for found in imported_modules(line.strip())]
    imports: list[Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [Import(alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module or ""
            imports.append(Import(package, node.level))
            imports += [Import(f"{package}.{alias.name}".strip("."), node.level) for alias in node.names]
    return imports


def variables_and_imports(source: str) -> list[str]:
    """In order, `variable` for each environment variable that a module sets on loading, and each `import`."""

    def steps(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield "import"
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Expr):
            yield from ["variable"] if _SETS_A_VARIABLE.match(ast.unparse(node)) else []
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef):
            for child in ast.iter_child_nodes(node):
                yield from steps(child)

    if "environ" not in source:
        return []
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return [*steps(ast.parse(source))]
    return ["variable", "import"]


def script_references(script: str) -> ScriptReferences:
    """What a shell script, Makefile or `sh -c` command mentions, without following its variables."""
    words = set(path_like_words(script))
    modules = [f"{name}.__main__" for name in _RUN_MODULE.findall(script)] + _INLINE_IMPORT.findall(script)
    return ScriptReferences(
        code=frozenset(word for word in words if CODE.fullmatch(word)),
        programs=frozenset(word for word in words if "/" in word and not CODE.fullmatch(word)),
        imports=frozenset(map(Import, modules)),
        linked=frozenset(word[2:] for word in words if word.startswith("-l")),
        folders=frozenset(_CHANGE_FOLDER.findall(script)),
    )


def path_like_words(script: str) -> list[str]:
    return _PATH_LIKE.findall(re.sub(r"\$\w+", " ", script))


def linked_libraries(binary: Path) -> Linkage:
    # Imported here because most projects name no binary, and the import costs 50 ms.
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    linkage = Linkage([], [])
    try:
        with binary.open("rb") as file:
            segments = [s for s in ELFFile(file).iter_segments() if isinstance(s, DynamicSegment)]
            for tag in (tag for segment in segments for tag in segment.iter_tags()):
                if needed := getattr(tag, "needed", None):
                    linkage.libraries.append(needed)
                elif folders := getattr(tag, "runpath", None) or getattr(tag, "rpath", None):
                    expanded = re.sub(r"\$\{?ORIGIN\}?", lambda _: str(binary.resolve().parent), folders)
                    linkage.search_folders.extend(expanded.split(":"))
    except (ELFError, OSError):
        pass  # Not loadable either, and its own content is in the key.
    return linkage
