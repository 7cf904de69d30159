"""Makes a build's private copy for a script of `kernelsweep reproduce`: `python -m kernelsweep.runner.make_copy`."""

import json
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Literal, get_args

from kernelsweep.errors import plain_exit
from kernelsweep.host.file_digests import digest_value
from kernelsweep.runner.build_copies import ProjectCopy, copy_sources, prepare_to_run
from kernelsweep.runner.file_reads.paths_in_project import ProjectBounds
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.builds import BuildFolder

# What to copy: a build's sources, the whole project, or what a program needs to run in one of those copies.
Content = Literal["sources", "project", "run"]

# More names than this go into a file, since the summary has a script for each cell of a failed build.
_MOST_NAMES = 24
_LISTS = layout.WORK / "file_lists"


def copy_command(
    content: Content, folder: BuildFolder, root: Path, cwd: str, files: Collection[str], tree: str | None = None
) -> list[str]:
    """The command that makes the copy in `folder`. `cwd` is the folder of the project that must be in it."""
    names = sorted(path.removeprefix(f"{root}/") for path in files)
    words = [_interpreter(), "-P", "-m", __name__, f"--content={content}", f"--into={folder.path}", f"--project={root}"]
    words += [f"--cwd={cwd}"] * (cwd != str(root)) + [f"--revision={tree}"] * bool(tree)
    if len(names) <= _MOST_NAMES:
        return [*words, *(["--", *names] if names else [])]
    if not (listed := root / _LISTS / f"{digest_value(names)}.json").exists():
        write_atomically(listed, json.dumps(names).encode())
    return [*words, f"--list={listed}"]


def _interpreter() -> str:
    """This interpreter, under one name however it was started."""
    usual = Path(sys.executable).with_name("python3")
    return str(usual) if usual.exists() and usual.samefile(sys.executable) else sys.executable


def main() -> None:
    # Not at the top, since every worker imports this module.
    import argparse

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--content", choices=get_args(Content), required=True)
    parser.add_argument("--into", type=Path, required=True, help="the build's folder")
    parser.add_argument("--project", type=Path, required=True)
    parser.add_argument("--cwd", help="default: the project")
    parser.add_argument("--revision", help="the folder that a commit was exported to")
    parser.add_argument("--list", type=Path, help="a JSON list, in place of the files")
    parser.add_argument("files", nargs="*")
    given = parser.parse_args()
    files = [
        os.path.join(given.project, n) for n in (json.loads(given.list.read_bytes()) if given.list else given.files)
    ]
    top = given.into.parents[len(layout.BUILDS.parts)]
    folder, cwd = BuildFolder(top, given.into.name), given.cwd or str(given.project)
    folder.path.mkdir(parents=True, exist_ok=True)
    if given.content == "sources":
        copy_sources(files, given.revision, folder, cwd)
    elif given.content == "project":
        ProjectCopy(folder, ProjectBounds(given.project, top), files)
    else:
        prepare_to_run(folder, files, given.project, cwd)
    folder.copy_of(given.project).mkdir(parents=True, exist_ok=True)


if __name__ == "__main__":
    with plain_exit():
        main()
