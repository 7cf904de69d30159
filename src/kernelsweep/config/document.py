"""Reads YAML without YAML 1.1's surprises (`on` is not true, `010` is not 8), and keeps line numbers."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kernelsweep.config.scalars import WrittenFloat, WrittenKey, as_text
from kernelsweep.errors import KernelsweepError, KeyPath

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_FLOAT = re.compile(r"-?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "~": None, "": None}
_QUOTE_HINT = "A command that starts with '{', or holds ': ', needs quotes around it."
_MAX_DEPTH = 32


@dataclass
class Document:
    path: Path
    content: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def locate(self, where: KeyPath) -> str:
        """`file:line` of the longest part of a key path that the file has."""
        for length in range(len(where), 0, -1):
            if line := self.lines.get(where[:length]):
                return f"{self.path}:{line}"
        return str(self.path)


def read_document(path: Path) -> Document:
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
    except OSError as error:
        raise KernelsweepError(
            f"Cannot read {path}: {error.strerror}. Run in a project's folder, or pass --configfile."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "Indent with spaces." if "'\\t'" in str(error.problem) else _QUOTE_HINT
        raise KernelsweepError(f"{path}{line}: not valid YAML: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise KernelsweepError(f"{path}: not text that YAML can read. Save it as UTF-8.") from None
    if not isinstance(root, yaml.MappingNode):
        raise KernelsweepError(f"{path}: expected a mapping with the keys 'kernels' and 'experiments'.")
    document = Document(path)
    document.content = _convert(root, (), document)
    return document


def _convert(node: yaml.Node, where: KeyPath, document: Document) -> Any:
    if len(where) > _MAX_DEPTH:
        raise _refusal(document, node, "an anchor contains itself. Remove the alias inside it.")
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _plain_scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*where, index), document) for index, item in enumerate(node.value)]
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal(document, key, f"a key must be a name. {_QUOTE_HINT}")
        if key.tag == "tag:yaml.org,2002:merge":
            for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(base, yaml.MappingNode):
                    raise _refusal(document, key, "'<<' takes a mapping or a list of mappings.")
                inherited = _convert(base, (*where, "<<"), document) | inherited
        elif key.value in own:
            raise _refusal(document, key, f"the key '{key.value}' appears twice. Remove or rename one.")
        else:
            document.lines[(*where, key.value)] = key.start_mark.line + 1
            own[_key(key)] = _convert(value, (*where, key.value), document)
    return inherited | own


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


def _refusal(document: Document, node: yaml.Node, problem: str) -> KernelsweepError:
    return KernelsweepError(f"{document.path}:{node.start_mark.line + 1}: {problem}")
