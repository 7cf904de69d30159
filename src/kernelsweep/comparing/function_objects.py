"""Turns a function or class into the FILE:NAME by which the measured process loads it again."""

import ast
import inspect
import os
import re
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from kernelsweep.comparing.python_files import PythonFile, bindings, file_of_module
from kernelsweep.errors import KernelsweepError

# For each file, the top-level line that first led to a comparison. The measured process stops loading the file there.
_first_calls: dict[str, int] = {}


def note_the_callers() -> None:
    """Remembers where each script that is running now has called for its first comparison."""
    for path, line in _running_lines().items():
        _first_calls.setdefault(path, line)


def name_of(function: object) -> str:
    """FILE:NAME or MODULE:NAME. Raises if loading that would not give the same function."""
    if not callable(function):
        raise KernelsweepError(f"Expected a function, a class or text, and not a {type(function).__name__}.")
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name = getattr(function, "__name__", "")
    if module is None or getattr(module, name, None) is not function:
        shown = getattr(function, "__qualname__", None) or f"An instance of {type(function).__name__}"
        raise KernelsweepError(
            f"{shown} cannot be loaded by name in the process that measures it. Use `def` or `class` at the top level "
            'of a file. Or assign it to a name there, and pass the text "FILE:NAME".'
        )
    path = getattr(module, "__file__", None) or ""
    if module.__name__ == "__main__" and not (path.endswith(".py") and os.path.isfile(path)):
        raise KernelsweepError(
            f"{name} is defined in a notebook or at a prompt, where the process that measures it cannot load it. "
            "Put it in a .py file, as with %%writefile, and import it from there."
        )
    if not path.endswith(".py") or _is_installed(module):
        return f"{module.__name__}:{name}"
    _require_the_same_when_loaded(path, name)
    # Without an __init__.py, the file's path does not tell which package its relative imports start from.
    is_in_a_bare_package = module.__package__ and not Path(path).with_name("__init__.py").exists()
    if is_in_a_bare_package and module.__spec__ and file_of_module(module.__spec__.name):
        return f"{module.__spec__.name}:{name}"
    return f"{os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path}:{name}"


def _is_installed(module: ModuleType) -> bool:
    is_in_a_library = not {"site-packages", "dist-packages"}.isdisjoint(Path(module.__file__ or "").parts)
    is_standard = Path(module.__file__ or "").is_relative_to(Path(os.__file__).parent)
    return module.__name__ != "__main__" and (is_in_a_library or is_standard)


def _require_the_same_when_loaded(path: str, name: str) -> None:
    """Raises if the function, or a global that it uses, is set by a part of its script that an import does not run."""
    if not ((tree := PythonFile(path).tree) and (line := _running_lines().get(path))):
        return
    begun = [statement for statement in tree.body if statement.lineno <= line]
    first = _first_calls.get(path, line)
    skipped = [each for each in begun if _is_main_guard(each) or (each.end_lineno or 0) >= first]
    loaded = (each for each in begun if each not in skipped and not isinstance(each, ast.FunctionDef))
    if sys.argv[1:] and any(re.search(r"\b(argv|parse_\w*args)\b", ast.unparse(each)) for each in loaded):
        raise KernelsweepError(
            f"{os.path.basename(path)} reads its command line as it loads, which the measured process does not get. "
            "Read it under the __main__ guard, and pass the values in axes=."
        )
    # An import gives the same in both processes, or fails in plain sight.
    late = {bound for bound, node in bindings(skipped) if not isinstance(node, ast.alias)}
    if unknown := sorted(late & _globals_behind(path, name)):
        subject = name if name in unknown else f"{name} uses '{unknown[0]}', which"
        raise KernelsweepError(
            f"{subject} is set in a part of {os.path.basename(path)} that the measured process does not run: under "
            "the __main__ guard, or from the first comparison on. Set it above, or pass what varies in axes=."
        )


def _running_lines() -> dict[str, int]:
    """The line that each module's top level is at, for the modules whose top level has led to this call."""
    lines, frame = {}, inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename == frame.f_globals.get("__file__"):
            lines[frame.f_code.co_filename] = frame.f_lineno
        frame = frame.f_back
    return lines


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "'__main__'" in ast.unparse(statement.test)


def _globals_behind(path: str, name: str) -> set[str]:
    """The name, and the globals that its definition uses, directly or through the file's other definitions."""
    scopes = symtable.symtable(Path(path).read_text("utf-8-sig", errors="replace"), path, "exec").get_children()
    found, waiting = set[str](), [name]
    while waiting:
        if (current := waiting.pop()) not in found:
            found.add(current)
            waiting += [used for scope in scopes if scope.get_name() == current for used in _globals_in(scope)]
    return found


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for inner in scope.get_children():
        yield from _globals_in(inner)
