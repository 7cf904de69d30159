"""Lists the members of each suite under `datasets`, and finds or generates the file that each gives to a program."""

import glob
import os
import re
from pathlib import Path

from kernelsweep.config.models import Settings, Suite
from kernelsweep.errors import ConfigError
from kernelsweep.host.file_digests import digest_value
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.builds_and_runs import Build, Data
from kernelsweep.model.path_placeholders import OUT, ROOT, SCRATCH
from kernelsweep.plan.cell import SuiteMember
from kernelsweep.plan.deps.project_files import TooManyPaths, matching_paths, path_hint
from kernelsweep.plan.deps.source_tree import SourceTree
from kernelsweep.plan.fill_placeholders import Placeholders, dataset_values
from kernelsweep.plan.run_templates import key_of

_BUILD_TIMEOUT = Settings().build_timeout
_WILDCARD = re.compile(r"(\{\w+\}|\*\*/|\*|\?)")
_WILDCARD_REGEX = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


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


def dataset_of(tree: SourceTree, member: SuiteMember | None) -> Data | None:
    """The file that a member gives to a program, or the build that generates it. None if it has only attributes."""
    if member and member.file:
        path = tree.project.absolute(member.file)
        files = tree.scanner.digest_all([path])
        # A program may read meaning into the file's name, but the folder can be anywhere.
        return Data(path, digest_value([os.path.basename(path), files.digests[path]]), files)
    if not (member and member.generate):
        return None
    values = dataset_values(member) | {"dataset.path": OUT, "out": OUT, "scratch": SCRATCH}
    command = Placeholders(values, ("datasets", member.suite), set()).command(member.generate, "generate")
    if OUT not in "".join(command):
        raise ConfigError(("datasets", member.suite, "generate"), "the command must write its file to {out}.")
    files = tree.scanner.of((), tree.reader.read([command], {}, ROOT))
    key = key_of("build", "dataset", command, files.digest)
    generator = Build(key, f"dataset {member.name}", (command,), files, _BUILD_TIMEOUT, makes_a_dataset=True)
    return Data("", key, generator=generator)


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
