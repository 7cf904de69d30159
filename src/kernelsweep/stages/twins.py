"""Tells when two arms would run the same binary with the same command and environment."""

import os
from functools import cache

from kernelsweep.config import marks
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Build, Run
from kernelsweep.tools.binaries import code_digests


def are_twins(workspace: Workspace, one: Run, other: Run) -> bool:
    if _invocation(workspace, one) != _invocation(workspace, other):
        return False
    if not (one.build and other.build) or one.build.key == other.build.key:
        return bool(one.build) == bool(other.build)
    # A build that makes no binary, such as one of a Python package, may differ in any file.
    code = _code(workspace, one.build)
    return bool(code) and code == _code(workspace, other.build)


def _invocation(workspace: Workspace, run: Run) -> object:
    # A switch that the shell already exports is on in the baseline too.
    env = {
        name: value
        for name, value in run.env.items()
        if os.environ.get(name) != value.replace(marks.ROOT, str(workspace.root))
    }
    # Arms that time different parts of one program's output are not the same measurement.
    measured = run.region, [run.options.get(name) for name in ("pattern", "file", "columns")]
    started = run.prefix, run.command, env, run.cwd, run.params, run.gpu, run.gpu_count
    return started, measured, run.files.digest, run.data and run.data.identity


@cache
def _code(workspace: Workspace, build: Build) -> dict[str, str]:
    folder = workspace.folder(build)
    return code_digests(folder.out if build.makes_out else folder.copy_of("/"))
