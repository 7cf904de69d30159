"""Loads YAML files into a validated config, with errors that point at the line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kernelsweep.config.models import Config
from kernelsweep.config.validation import UnknownKey
from kernelsweep.config.yaml_document import Document, read_document
from kernelsweep.errors import ConfigError, KernelsweepError, suggestion

DEFAULT_CONFIG = "config/config.yaml"
# Plainer messages for some of pydantic's error types.
_MESSAGES = {
    "missing": "this key is required.",
    "float_parsing": "expected a number, without a unit. Times are in seconds, and 0.01 stands for 1%.",
    "too_short": "cannot be empty.",
    "model_type": "expected a mapping of keys to values.",
    "dict_type": "expected a mapping of keys to values.",
}


def load(root: Path, files: Sequence[str | Path], overrides: Mapping[str, Any]) -> tuple[Config, list[Document]]:
    """Reads, merges and validates config files and overrides. Without any file, it reads the default config."""
    documents = [read_document(root / path) for path in files or [DEFAULT_CONFIG]]
    content: dict[str, Any] = {}
    for changes in [*(document.content for document in documents), overrides]:
        content = override(content, changes)
    with errors_located_in(documents):
        return validate(content), documents


def validate(content: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate({key: v for key, v in content.items() if not key.startswith("x-")})
    except ValidationError as error:
        first = error.errors()[0]
        where = _as_written(first["loc"], content)
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKey):
            where = (*where, cause.key)
        problem = str(cause) if cause else _MESSAGES.get(first["type"], f"{first['msg']}.")
        if first["type"] == "literal_error":
            choices = re.findall(r"'(.*?)'", first["ctx"]["expected"])
            problem = f"{problem} {suggestion(str(first['input']), choices)}".partition(" Known:")[0]
        raise ConfigError(where, problem) from None


def _as_written(location: tuple[str | int, ...], content: Any) -> tuple[str | int, ...]:
    """The key path as the user wrote it, without the list positions and wrappers that validation adds."""
    where: list[str | int] = []
    for position, step in enumerate(location):
        # An axis that maps names to settings is validated as a list.
        if isinstance(step, int) and isinstance(content, dict) and location[position + 1 :][:1] == ("settings",):
            step = list(content)[step]
        is_item = isinstance(content, list) and isinstance(step, int)
        if is_item or (isinstance(content, dict) and step in content):
            content = content[step]
        elif isinstance(step, int) or step in ("settings", "args", "formula", "[key]"):
            continue
        where.append(step)
    return tuple(where)


def override(content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merges mappings key by key, as Snakemake does for --config and a second --configfile."""
    merged = dict(content)
    for key, value in changes.items():
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = override(merged[key], value) if both_mappings else value
    return merged


@contextmanager
def errors_located_in(documents: Sequence[Document]) -> Iterator[None]:
    """Adds the file and line to any ConfigError that is raised inside it."""
    try:
        yield
    except ConfigError as error:
        # Of the files that have most of the key, the last one wins.
        _, place = max((document.locate(error.where) for document in reversed(documents)), key=lambda found: found[0])
        raise KernelsweepError(f"{place}: {error}") from None
