"""Tells when two arms would run the same binary with the same command and environment."""

import os
from functools import cache

from kernelsweep.config import marks
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Run
from kernelsweep.tools.binaries import code_in

_code_in = cache(code_in)


def are_twins(workspace: Workspace, one: Run, other: Run) -> bool:
    if _invocation(workspace, one) != _invocation(workspace, other):
        return False
    if not (one.build and other.build) or one.build.key == other.build.key:
        return bool(one.build) == bool(other.build)
    code, other_code = (_code_in(workspace.folder(build).path) for build in (one.build, other.build))
    # Without a binary, the program may compile any of the sources as it runs.
    is_all_there_is = code.binaries or (code.scripts and one.build.files.digest == other.build.files.digest)
    return bool(is_all_there_is) and code == other_code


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
