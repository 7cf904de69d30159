"""Walks arguments and results, which may be tuples, lists and dicts of arrays and numbers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

NUMBERS = (bool, int, float, complex)
# A longer list of numbers counts as one array.
_LONGEST_LIST = 16


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each array, number or other object in the value, with its name, such as `output[1]['mean']`."""
    if not _is_container(value):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(item, f"{name}[{key!r}]")


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with the function applied to each leaf in the order of `leaves`."""
    if not _is_container(value):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    items = [map_leaves(function, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def is_numeric(value: Any) -> bool:
    """Whether the leaf is a Python number or a list of them."""
    return type(value) in NUMBERS or (isinstance(value, list | tuple) and all(type(each) in NUMBERS for each in value))


def _is_container(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= _LONGEST_LIST or not is_numeric(value)
    return isinstance(value, Mapping)
