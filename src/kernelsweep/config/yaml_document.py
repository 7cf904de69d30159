"""Reads a YAML file into plain values, and keeps each key's line number for error messages.

It avoids YAML 1.1's surprises (`on` is not true, `010` is not 8), explains syntax errors, and limits how far aliases
may expand.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kernelsweep.errors import ConfigError, KernelsweepError, KeyPath
from kernelsweep.model.axis_values import WrittenFloat, WrittenKey, as_text

QUOTE_HINT = "A command that starts with '{', or holds ': ', needs quotes around it."
# A hint for each phrase in the parser's error message. The first that matches is used.
_HINTS = {
    r"'\t'": "Indent with spaces.",
    "undefined alias": "Define it above with &NAME. Text that starts with '*' needs quotes.",
    "scanning an alias": "Text that starts with '*' needs quotes.",
    "scanning a tag": "Text that starts with '!' needs quotes.",
    "escape": "Between double quotes, '\\' starts an escape. Use single quotes.",
    "quoted scalar": "Close the quote.",
    "a single document": "Remove the '---', and keep one config in a file.",
    "cannot start any token": "Text that starts with this sign needs quotes.",
    "'<block ": "Indent the keys of one mapping alike.",
    "parsing a flow": "Close the bracket. Inside brackets, text that has any of { } [ ] , needs quotes.",
}

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")
_FLOAT = re.compile(r"-?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_MAX_DEPTH = 32
# Aliases of aliases grow exponentially.
MAX_VALUES = 1_000_000
_MAX_MERGED_KEYS = 10 * MAX_VALUES
# Surrogates, except U+DC80 to U+DCFF, which Python uses for the bytes of a file name that is not UTF-8.
_INVALID_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")

_Entries = dict[str, tuple[yaml.ScalarNode, yaml.Node]]

# Towards MAX_VALUES, a string counts as one more value for every this many characters.
_CHARACTERS_PER_VALUE = 100


@dataclass
class Document:
    """One YAML file's content, with the line number of each key."""

    path: Path
    content: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def locate(self, where: KeyPath) -> tuple[int, str]:
        """How many steps of a key path the file has, and the `file:line` of the last of them."""
        found: KeyPath = ()
        steps = 0
        for step in where:
            # One value may be written for a list, and a list of one for a value.
            options = [(*found, step), (*found, 0, step), *[found] * (step == 0)]
            if (known := next((each for each in options if each in self.lines), None)) is None:
                break
            found, steps = known, steps + 1
        return steps, f"{self.path}:{self.lines[found]}" if found else str(self.path)


def read_document(path: Path) -> Document:
    converter = _Converter(path)
    return Document(path, converter.convert(compose(path), (), 0), converter.lines)


def reject_alias_explosion(path: Path) -> None:
    """Rejects a file whose aliases expand to too many values, before Snakemake reads it.

    Snakemake expands every alias and `<<`, even under the `x-` keys that kernelsweep skips.
    """
    # Most configs have no anchor, and need not be parsed once more.
    if not (path.is_file() and b"&" in path.read_bytes()):
        return
    sizes: dict[yaml.Node, float] = {}
    total = 0.0
    for key, value in compose(path).value:
        if (total := total + _expanded_size(value, sizes)) > MAX_VALUES:
            raise KernelsweepError(
                f"{path}:{key.start_mark.line + 1}: {key.value}: aliases make over {MAX_VALUES:,} values, "
                "and under --configfile Snakemake would write them all out. Nest fewer of them."
            )


def compose(path: Path) -> yaml.MappingNode:
    """Parses a file into YAML nodes. An alias is the same node object as its anchor."""
    try:
        root = yaml.compose(written := path.read_bytes(), Loader=yaml.SafeLoader)
    except OSError as error:
        remedy = "Run in a project's folder, pass --configfile, or start a project with `kernelsweep init`"
        raise KernelsweepError(f"Cannot read {path}: {error.strerror}. {remedy}.") from None
    except yaml.MarkedYAMLError as error:
        raise KernelsweepError(f"{path}:{explain_syntax_error(written, error)}") from None
    except yaml.YAMLError:
        raise KernelsweepError(f"{path}: not text that YAML can read. Save it as UTF-8.") from None
    except RecursionError:
        raise KernelsweepError(f"{path}: its brackets are nested too deeply. Close them.") from None
    if not isinstance(root, yaml.MappingNode):
        raise KernelsweepError(f"{path}: expected a mapping with the keys 'kernels' and 'experiments'.")
    return root


class _Converter:
    """Converts YAML nodes into Python values, and records their line numbers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = self._merged_keys = 0
        self._known_entries: dict[yaml.Node, _Entries] = {}
        self.lines: dict[KeyPath, int] = {}

    def convert(self, node: yaml.Node, where: KeyPath, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._error(node, where[:2], f"aliases make over {MAX_VALUES:,} values. Nest fewer of them.")
        self._check(node, where, depth)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain_scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            self.lines |= {(*where, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self.convert(item, (*where, index), depth + 1) for index, item in enumerate(node.value)]
        entries = self._entries(node, where, depth)
        self.lines |= {(*where, name): key.start_mark.line + 1 for name, (key, _) in entries.items()}
        return {
            _key(key): self.convert(value, (*where, name), depth + 1)
            for name, (key, value) in entries.items()
            if where or not name.startswith("x-")
        }

    def _entries(self, node: yaml.Node, where: KeyPath, depth: int) -> _Entries:
        """A mapping's entries, including those that it merges in with `<<`."""
        self._check(node, where, depth)
        if node in self._known_entries:
            return self._known_entries[node]
        inherited: _Entries = {}
        own: _Entries = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, where, f"a key must be a name. {QUOTE_HINT}")
            self._check(key, where, depth)
            if key.tag == f"{_STANDARD_TAG_PREFIX}merge":
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._error(key, where, "'<<' takes a mapping or a list of mappings, such as *name.")
                    inherited = self._entries(base, where, depth + 1) | inherited
                    self._merged_keys += len(inherited)
                    if self._merged_keys > _MAX_MERGED_KEYS:
                        raise self._error(key, where, f"'<<' copies over {_MAX_MERGED_KEYS:,} keys. Merge fewer.")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                problem = f"the key '{key.value}' appears twice, first on line {first}. Remove or rename one."
                raise self._error(key, (*where, key.value), problem)
            else:
                own[key.value] = key, value
        return self._known_entries.setdefault(node, inherited | own)

    def _check(self, node: yaml.Node, where: KeyPath, depth: int) -> None:
        if depth > _MAX_DEPTH:
            problem = f"an anchor contains itself, or this is nested over {_MAX_DEPTH} deep, counting each '<<'."
            raise self._error(node, where[:2], f"{problem} Remove the alias inside it, or nest less.")
        # Only between double quotes can an escape make a surrogate.
        if isinstance(node, yaml.ScalarNode) and node.style == '"' and _INVALID_SURROGATE.search(node.value):
            # JSON writes a character beyond U+FFFF as a pair of them.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            if half := _INVALID_SURROGATE.search(node.value):
                problem = f"\\u{ord(half[0]):04x} is half of a character. Type the character itself."
                raise self._error(node, where, problem)
        if not node.tag.startswith(_STANDARD_TAG_PREFIX):
            raise self._error(node, where, f"YAML takes '{node.tag}' for a tag, and drops it. Put quotes around it.")

    def _error(self, node: yaml.Node, where: KeyPath, problem: str) -> KernelsweepError:
        return KernelsweepError(f"{self._path}:{node.start_mark.line + 1}: {ConfigError(where, problem)}")


def _key(node: yaml.ScalarNode) -> WrittenKey:
    key, typed = WrittenKey(node.value), None if node.style else _plain_scalar(node.value)
    key.typed = node.value if typed is None or as_text(typed) != node.value else typed
    return key


def _plain_scalar(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return WrittenFloat(text) if _FLOAT.fullmatch(text) else text


def _expanded_size(node: yaml.Node, known: dict[yaml.Node, float]) -> float:
    """The number of values that a node expands to.

    An anchor comes before its aliases, so the recursion is no deeper than the file's own nesting.
    """
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // _CHARACTERS_PER_VALUE
    if node not in known:
        # An anchor that contains itself gets this size.
        known[node] = float("inf")
        children = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        size = 1.0
        for child in children:
            size += _expanded_size(child, known)
        known[node] = size
    return known[node]


def explain_syntax_error(written: bytes, error: yaml.MarkedYAMLError) -> str:
    """Turns the YAML parser's error into a message with the line, the key and what to type instead."""
    message = " ".join(filter(None, (error.context, error.problem)))
    hint = next((hint for phrase, hint in _HINTS.items() if phrase in message), QUOTE_HINT)
    # A quote or bracket that is never closed is noticed far below.
    is_unclosed = "<stream end>" in message or "end of stream" in message or "simple key" in message
    mark = (is_unclosed and error.context_mark) or error.problem_mark
    before, no_break_space, _ = written.partition("\u00a0".encode())
    if no_break_space:
        hint += f" Line {len((before + b'.').splitlines())} has U+00A0, which only looks like a space."
    config_error = ConfigError(_last_key(written, error.problem_mark), f"not valid YAML: {error.problem}. {hint}")
    return f"{mark.line + 1 if mark else 1}: {config_error}"


@dataclass
class _OpenCollection:
    """A mapping or list that the parser is inside of."""

    is_mapping: bool
    place: str | int | None = None
    # In a mapping, keys and values both count.
    items: int = 0


def _last_key(written: bytes, error_mark: yaml.Mark | None) -> KeyPath:
    """The path of the last key before the error.

    The position is needed because the parser itself goes past some errors, such as an unknown alias.
    """
    inside: list[_OpenCollection] = []
    last: KeyPath = ()
    with suppress(yaml.YAMLError):
        for event in yaml.parse(written, Loader=yaml.SafeLoader):
            if error_mark and event.start_mark and event.start_mark.index > error_mark.index:
                break
            if isinstance(event, yaml.CollectionEndEvent):
                inside.pop()
                last = _path(inside)
            elif isinstance(event, yaml.NodeEvent) and inside:
                parent = inside[-1]
                if not parent.is_mapping:
                    parent.place = parent.items
                elif parent.items % 2 == 0:
                    parent.place = getattr(event, "value", None)
                parent.items += 1
                last = _path(inside)
            if isinstance(event, yaml.CollectionStartEvent):
                inside.append(_OpenCollection(isinstance(event, yaml.MappingStartEvent)))
    return last


def _path(inside: list[_OpenCollection]) -> KeyPath:
    return tuple(each.place for each in inside if each.place is not None)
