"""Keeps a revision's program from running the work tree's code in place of its own."""

import os
import sys
from functools import cache
from pathlib import Path

from kernelsweep.config import marks
from kernelsweep.errors import UnusableOutput
from kernelsweep.stages.private_copy import is_borrowed, is_build_product
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.work import Build, Run
from kernelsweep.tools.versions import is_python


def refuse_borrowed_binaries(run: Run, folder: BuildFolder) -> None:
    """Where the run does not name {out}, a binary from the work tree would stand in for one that the build lacks."""
    if marks.OUT in "".join([*run.prefix, *run.command, *run.env.values(), run.cwd]):
        return
    for path in run.files.digests:
        if not is_python(path) and is_build_product(Path(path)) and is_borrowed(path, folder):
            raise UnusableOutput(
                f"this revision's build does not make {path}, and the work tree's is from other sources. "
                "Have the build copy its program to {out}, and run that"
            )


def python_path(run: Run, build: Build, folder: BuildFolder, env: dict[str, str]) -> dict[str, str]:
    """The revision's modules come before an inherited path or an editable install, which lead to the work tree."""
    if not (roots := [str(folder.copy_of(root)) for root in _import_roots(build)]):
        return {}
    given = [env["PYTHONPATH"]] if env.get("PYTHONPATH") else []
    return {"PYTHONPATH": os.pathsep.join([*given, *roots] if "PYTHONPATH" in run.env else [*roots, *given])}


@cache
def _import_roots(build: Build) -> list[Path]:
    modules = {Path(build.in_project(path)) for path in build.files.digests if path.endswith(".py")}
    tops = set()
    for top in modules:
        while top.parent / "__init__.py" in modules:
            top = top.parent
        tops.add(top)
    # A folder of scripts may hold a `random.py`, which must not hide the standard library's.
    hiding = {top.parent for top in tops if top.stem in sys.stdlib_module_names}
    return sorted({top.parent for top in tops} - hiding)
