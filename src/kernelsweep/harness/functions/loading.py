"""Loads the user's functions by name, and passes each the parameters that its signature names."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, reduce
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.errors import suggestion
from kernelsweep.harness.python.timed_calls import Wrong, whole_number

Function = Callable[..., Any]

_LIBRARIES = ("numpy", "torch", "triton", "cupy")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class StopLoading(BaseException):
    """Ends the import of a script at its call of `kernelsweep.compare`. What it has defined so far is kept."""


class CannotMeasure(Exception):
    """The user's code cannot be measured as the settings describe it. The message becomes the cell's `reason`."""


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Names the user's function in an exception that comes from it."""
    try:
        yield
    except (CannotMeasure, NotImplementedError, Wrong):
        raise
    except (Exception, SystemExit) as error:
        text = " ".join(str(error).split())
        if "does not require grad" in text:
            text += ". Without `backward`, a call runs under no_grad"
        raise CannotMeasure(f"{culprit} raised {type(error).__name__}: {text}") from error


def load(source: str, name: str) -> Function:
    """The function or class of that name in a file or a module."""
    with blaming(f"importing {source}"):
        module = _load_file(os.path.abspath(source)) if is_file_name(source) else _load_module(source)
    try:
        found: Function = reduce(getattr, name.split("."), module)  # type: ignore[assignment]
    except AttributeError:
        known = (each for each, value in vars(module).items() if callable(value) and not each.startswith("_"))
        raise CannotMeasure(f"{source} has no '{name}'. {suggestion(name, known)}") from None
    if not callable(found):
        raise CannotMeasure(f"{source}:{name} is a {type(found).__name__}, and not a function or a class")
    return found


def require_the_preloaded_libraries() -> None:
    """Raises if the user's code has put another copy of a preloaded library on the path."""
    for name in _LIBRARIES:
        loaded, first = getattr(sys.modules.get(name), "__file__", None), PathFinder.find_spec(name)
        if (
            loaded
            and first
            and first.submodule_search_locations
            and first.origin
            and not os.path.samefile(loaded, first.origin)
        ):
            problem = f"the code's own sys.path has {first.origin}, but {loaded} was preloaded"
            raise CannotMeasure(f"{problem}. Put that folder on PYTHONPATH, or turn `preload` off")


def is_file_name(source: str) -> bool:
    return source.endswith(".py") or "/" in source


class Keywords:
    """The parameters that a function's signature names."""

    def __init__(self, function: Function) -> None:
        self._named: list[inspect.Parameter] = []
        # A function written in C may have no signature.
        with suppress(TypeError, ValueError):
            self._named = [*inspect.signature(function).parameters.values()]

    def values(self, params: Mapping[str, Any], positional: int = 0) -> dict[str, Any]:
        """Their values, apart from those that this many positional arguments fill."""
        left = (each for at, each in enumerate(self._named) if at >= positional or each.kind not in _POSITIONAL)
        wanted = (each for each in left if each.kind in _BY_NAME and each.name in params)
        return {each.name: _as_declared(params[each.name], each) for each in wanted}


def _as_declared(value: Any, parameter: inspect.Parameter) -> Any:
    """The value, as an int if it is one that was written as 1e6 and the function does not ask for a float."""
    wants_an_int = parameter.annotation in (int, "int") or type(parameter.default) is int
    wants_a_float = parameter.annotation in (float, "float") or type(parameter.default) is float
    if isinstance(value, float) and value.is_integer() and (wants_an_int or (value >= 1000 and not wants_a_float)):
        return int(value)
    return whole_number(parameter.name, value) if wants_an_int and str(value).isdecimal() else value


@cache
def _load_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except StopLoading:
        # Python has dropped what the module had defined.
        return _load_file(getattr(find_spec(name), "origin", ""))


@cache
def _load_file(path: str) -> ModuleType:
    """Imports a file as Python would from beside it, or from beside its package, so that its own imports work."""
    top, parts = Path(path).parent, [Path(path).stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, parts = top.parent, [top.name, *parts]
    # Last if it has a file such as triton.py, which would hide the library.
    hides = any((top / f"{name}.py").exists() for name in _LIBRARIES)
    sys.path[:0] = [str(top)] if len(parts) == 1 and not hides else []
    sys.path += [folder for folder in (str(top), os.path.dirname(path)) if folder not in sys.path]
    name = ".".join(parts).removesuffix(".__init__")
    if not _is_importable_as(name, path):
        # Two candidates may both be called kernel.py, or one may be called triton.py.
        name = f"{Path(path).stem.replace('.', '_')}_{len(sys.modules)}"
    elif name in sys.modules:
        return sys.modules[name]
    loader = SourceFileLoader(name, path)
    module = sys.modules[name] = module_from_spec(spec_from_loader(name, loader))  # type: ignore[arg-type]
    with suppress(StopLoading):
        loader.exec_module(module)
    return module


def _is_importable_as(name: str, path: str) -> bool:
    with suppress(ImportError, ValueError, AttributeError):
        return bool((found := find_spec(name)) and found.origin and os.path.samefile(found.origin, path))
    return False
