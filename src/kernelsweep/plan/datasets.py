"""Lists the members of each suite under `datasets`: the files that match a pattern, or its named items."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.config.models import Suite
from kernelsweep.errors import ConfigError
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.plan.deps.project_files import TooManyPaths, matching_paths, path_hint

_WILDCARD = re.compile(r"(\{\w+\}|\*\*/|\*|\?)")
_WILDCARD_REGEX = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True, eq=False)
class SuiteMember:
    """One dataset of a suite: its name, its attributes, and its file or the command that generates it."""

    suite: str
    name: str
    attributes: dict[str, Scalar]
    file: str | None = None
    generate: str | None = None
    # Whether its name and attributes come from a file's path, and not from the config.
    is_matched: bool = False


def members_of(name: str, suite: Suite, root: Path) -> list[SuiteMember]:
    if suite.files is not None:
        return _matching_files(name, suite.files, root)
    members = []
    for item, attributes in (suite.items or {}).items():
        file = as_text(attributes["path"]) if "path" in attributes and not suite.generate else None
        if file is not None and not (root / file).is_file():
            problem = f"there is no file '{file}'. {path_hint(root, file)}"
            raise ConfigError(("datasets", name, "items", item, "path"), problem)
        members.append(SuiteMember(name, item, attributes, file, suite.generate))
    return members


def _matching_files(suite: str, pattern: str, root: Path) -> list[SuiteMember]:
    as_glob, as_regex, captures = "", "", list[str]()
    for position, part in enumerate(_WILDCARD.split(os.path.normpath(os.path.expanduser(pattern)))):
        if position % 2 == 0:
            as_glob, as_regex = as_glob + glob.escape(part), as_regex + re.escape(part)
        elif part in _WILDCARD_REGEX:
            as_glob, as_regex = as_glob + part, as_regex + _WILDCARD_REGEX[part]
        elif part[1:-1] in captures:
            as_glob, as_regex = f"{as_glob}*", f"{as_regex}(?:\\{captures.index(part[1:-1]) + 1})"
        else:
            as_glob, as_regex = f"{as_glob}*", f"{as_regex}([^/]+)"
            captures.append(part[1:-1])
    try:
        # Without a slash after it, ** is no more than *.
        paths = matching_paths(as_glob if "**/" in pattern else re.sub(r"\*+", "*", as_glob), str(root))
    except TooManyPaths as problem:
        raise ConfigError(("datasets", suite, "files"), str(problem)) from None
    members = [
        SuiteMember(suite, path, dict(zip(captures, match.groups(), strict=True)), file=path, is_matched=True)
        for path in sorted(paths)
        if (match := re.fullmatch(as_regex, path)) and (root / path).is_file()
    ]
    if not members:
        raise ConfigError(
            ("datasets", suite, "files"),
            f"no file matches '{pattern}'. Put the data there, or fix the pattern. {path_hint(root, pattern)}",
        )
    return members
