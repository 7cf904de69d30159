"""Tells what a user's Python file defines and imports, from its text alone.

Importing it would take seconds, and may need another interpreter. Where the text leaves doubt, the answer is None.
"""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kernelsweep.readers.includes_and_imports import imported_modules

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# With one of these, a file can have names that its text does not show.
_DYNAMIC_NAMES = frozenset({"globals", "vars", "locals", "exec", "setattr", "__dict__"})
_MAX_FOLLOWED_FILES = 200


class Signature(NamedTuple):
    """The parameters of a function."""

    names: list[str]
    required: list[str]
    takes_any_keyword: bool


class PythonFile:
    """The top level of one source file."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree: ast.Module | None = ast.parse(Path(path).read_bytes())
        except (SyntaxError, ValueError, RecursionError):
            # It may be written for a newer Python. If not, the arm fails with Python's own message.
            self.tree = None
        self._bindings = [*bindings(self.tree.body)] if self.tree else []
        self.names = {name for name, _ in self._bindings}

    @property
    def definitions(self) -> list[str]:
        """The names of its own functions and classes."""
        return [*dict.fromkeys(name for name, node in self._bindings if isinstance(node, _DEFINITIONS))]

    def lacks(self, name: str) -> bool:
        """Whether it is certain that importing the file does not give this name."""
        if self.tree is None or not self.names.isdisjoint((name, "*", "__getattr__")):
            return False
        return not any(
            isinstance(node, ast.Global) or getattr(node, "id", getattr(node, "attr", None)) in _DYNAMIC_NAMES
            for node in ast.walk(self.tree)
        )

    def definition(self, name: str) -> ast.AST | None:
        """The `def` or `class` of a name, if nothing else binds the name and no decorator can change it."""
        nodes = [node for bound, node in self._bindings if bound == name]
        is_plain = len(nodes) == 1 and isinstance(nodes[0], _DEFINITIONS) and not nodes[0].decorator_list
        return nodes[0] if is_plain else None

    def signature(self, name: str, methods: Iterable[str] = ("__call__", "forward")) -> Signature | None:
        """The signature of a function, or for a class that of the first of these methods that it defines."""
        node = self.definition(name)
        if is_class := isinstance(node, ast.ClassDef):
            own = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
            node = next((own[method] for method in methods if method in own), None)
        if not isinstance(node, ast.FunctionDef) or node.decorator_list:
            return None
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)][is_class:]
        keywords = dict(zip((each.arg for each in node.args.kwonlyargs), node.args.kw_defaults, strict=True))
        required = positional[: len(positional) - len(node.args.defaults)]
        required += [keyword for keyword, default in keywords.items() if default is None]
        return Signature([*positional, *keywords], required, node.args.kwarg is not None)


def bindings(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    """Each name that these statements bind in their own scope, with the node that binds it."""
    for node in nodes:
        if isinstance(node, _DEFINITIONS):
            yield node.name, node
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0], node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, node
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            yield from bindings(ast.iter_child_nodes(node))


def file_of_module(module: str, folder: str = "") -> str | None:
    """The source file of a module in a folder, if it has one there."""
    stem = os.path.join(folder, *module.split("."))
    return next(filter(os.path.isfile, (os.path.join(stem, "__init__.py"), f"{stem}.py")), None)


def modules_imported_by(paths: Iterable[str]) -> set[str]:
    """The modules that these files import, directly or through the user's other files."""
    waiting, seen, modules = [*paths], set[str](), set[str]()
    while waiting and len(seen) < _MAX_FOLLOWED_FILES:
        if (path := os.path.abspath(waiting.pop())) in seen:
            continue
        seen.add(path)
        for module, level in imported_modules(Path(path).read_text("utf-8-sig", errors="replace")):
            beside = os.path.join(os.path.dirname(path), *[".."] * (level - 1))
            waiting += filter(None, (file_of_module(module, folder) for folder in (beside, "")))
            modules |= set() if level else {module}
    return modules
