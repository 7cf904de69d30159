"""Walks arguments and results, which may be tuples, lists, dicts and dataclasses of arrays and numbers."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

NUMBERS = (bool, int, float, complex)
# A longer list of numbers counts as one array.
_LONGEST_LIST = 16


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each array, number or other object in the value, with its name, such as `output[1]['mean']`."""
    if not _is_container(value):
        yield name, value
        return
    if _has_fields(value):
        for field, item in vars(value).items():
            yield from leaves(item, f"{name}.{field}")
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(item, f"{name}[{key!r}]")


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with the function applied to each leaf in the order of `leaves`."""
    if not _is_container(value):
        return function(value)
    if _has_fields(value):
        vars(mapped := copy.copy(value)).update(map_leaves(function, vars(value)))
        return mapped
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    items = [map_leaves(function, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def is_numeric(value: Any) -> bool:
    """Whether the leaf is a Python number or a list of them."""
    return type(value) in NUMBERS or (isinstance(value, list | tuple) and all(type(each) in NUMBERS for each in value))


def _is_container(value: Any) -> bool:
    if not _can_hold_leaves(type(value)):  # type: ignore[arg-type]
        return False
    if isinstance(value, list | tuple):
        return len(value) <= _LONGEST_LIST or not is_numeric(value)
    return isinstance(value, Mapping) or hasattr(value, "__dict__")


# It is asked a dozen times for each call.
@cache
def _can_hold_leaves(kind: type) -> bool:
    return issubclass(kind, list | tuple | Mapping | SimpleNamespace) or is_dataclass(kind)


def _has_fields(container: Any) -> bool:
    return not isinstance(container, list | tuple | Mapping)
