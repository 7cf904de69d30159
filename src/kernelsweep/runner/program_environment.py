"""Prepares a program's working folder and environment, so that it loads the files that its key covers.

In particular, a git revision's program must not run the work tree's code in place of its own.
"""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from kernelsweep.backends.nvidia.devices import VISIBLE_DEVICES, selection_of, why_env_conflicts
from kernelsweep.errors import UnusableOutput
from kernelsweep.harness import DEVICE_VARIABLE, INCLUDE_FOLDER, PYTHON_SOURCES
from kernelsweep.host.failure_reasons import MachineFault
from kernelsweep.invalidation.changed_inputs import drop_bytecode
from kernelsweep.invalidation.find_tool_and_driver_versions import is_python
from kernelsweep.invalidation.observer import Access
from kernelsweep.model.builds_and_runs import Build, Files, Run
from kernelsweep.model.path_placeholders import CACHE, OUT, SCRATCH, fill_marks
from kernelsweep.runner.build_copies import CopyAccesses, is_build_product, is_from_project, prepare_to_run
from kernelsweep.runner.fork_servers import ServerSettings
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.store.builds import BuildFolder

PACKAGE_FOLDER = INCLUDE_FOLDER.parents[1]


def enter(workspace: Workspace, run: Run, paths: dict[str, str]) -> tuple[str, str]:
    """Prepares the working folder and the harness. Returns that folder, and the one that stands for the project."""
    _prepare_project(run.files)
    if link := harness_link(run, paths):
        link.parent.mkdir()
        link.symlink_to(PACKAGE_FOLDER)
    if not run.build or not runs_in_a_copy(workspace, run.build):
        return working_folders(workspace, run, paths, copy=None)
    _prepare_copy(workspace, run.build, run.files, folder_to_copy(workspace, run, paths))
    reject_work_tree_binaries(run, folder := workspace.folder(run.build))
    return working_folders(workspace, run, paths, folder)


def working_folders(workspace: Workspace, run: Run, paths: dict[str, str], copy: BuildFolder | None) -> tuple[str, str]:
    """The working folder and the one that stands for the project, for a run in the project or in a build's copy."""
    cwd = os.path.normpath(fill_marks(run.cwd, paths))
    if not copy:
        return cwd, str(workspace.root)
    return cwd if _runs_elsewhere(run) else str(copy.copy_of(cwd)), str(copy.copy_of(workspace.root))


def folder_to_copy(workspace: Workspace, run: Run, paths: dict[str, str]) -> str:
    """The folder of the project that must be in the copy which the program runs in."""
    return str(workspace.root) if _runs_elsewhere(run) else os.path.normpath(fill_marks(run.cwd, paths))


def _runs_elsewhere(run: Run) -> bool:
    return any(mark in run.cwd for mark in (SCRATCH, OUT, CACHE))


def accesses_in_project(workspace: Workspace, run: Run, accesses: set[Access], has_ended: bool) -> Collection[Access]:
    """A run's file accesses, with those in its build's copy mapped to the project.

    A program may reach the copy from any working folder, by a path that is built into it.
    """
    if not (run.build and (stamp := workspace.stamp_of(run.build)) and _has_a_copy(workspace, run.build)):
        return accesses
    copied = CopyAccesses(accesses, workspace.folder(run.build), workspace.reads.bounds)
    mapped = [*copied.in_project(copied.copied_in_signature)]
    if has_ended and stamp.runs_in_copy:
        copied.move_new_files_to_project(stamp.products)
    return mapped


def environment(
    workspace: Workspace, run: Run, paths: dict[str, str], inherited: Mapping[str, str], gpu_uuids: Sequence[str]
) -> dict[str, str]:
    env = {**inherited} | {name: fill_marks(value, paths) for name, value in run.env.items()}
    if gpu_uuids:
        if conflict := why_env_conflicts(run):
            raise MachineFault(conflict)
        env[VISIBLE_DEVICES] = selection_of(gpu_uuids)
    if run.build and run.build.tree is not None:
        env |= _revision_python_path(run, run.build, workspace.folder(run.build), env)
    if link := harness_link(run, paths):
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(link.parent))))
        env[DEVICE_VARIABLE] = "cuda" if run.gpu else "cpu"
    return env


def server_settings(workspace: Workspace, run: Run, cwd: str, paths: dict[str, str]) -> ServerSettings:
    """The settings of the fork server for a run, whose modules must be those that the run itself would import."""
    settings = ServerSettings.of(run).filled(paths)
    env = dict(settings.env)
    if run.build and run.build.tree is not None:
        env |= _revision_python_path(run, run.build, workspace.folder(run.build), workspace.environment | env)
    return settings._replace(env=tuple(env.items()), cwd=settings.cwd if SCRATCH in run.cwd else cwd)


def reject_work_tree_binaries(run: Run, folder: BuildFolder) -> None:
    """Raises if a revision's run would start a binary from the work tree.

    That happens where the run does not name {out}, and the revision's build did not make the binary.
    """
    if (
        not run.build
        or run.build.tree is None
        or OUT in "".join([*run.prefix, *run.command, *run.env.values(), run.cwd])
    ):
        return
    for path in run.files.digests:
        if not is_python(path) and is_build_product(Path(path)) and is_from_project(path, folder):
            raise UnusableOutput(
                f"this revision's build does not make {path}, and the work tree's is from other sources. "
                "Have the build copy its program to {out}, and run that"
            )


def _revision_python_path(run: Run, build: Build, folder: BuildFolder, env: dict[str, str]) -> dict[str, str]:
    """A PYTHONPATH that puts the revision's modules before an inherited path or an editable install.

    Both of those lead to the work tree.
    """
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


def runs_in_a_copy(workspace: Workspace, build: Build) -> bool:
    stamp = workspace.stamp_of(build)
    return build.runs_in_its_copy or bool(stamp and stamp.runs_in_copy)


@cache
def _has_a_copy(workspace: Workspace, build: Build) -> bool:
    return workspace.folder(build).copy_of("/").exists()


def harness_link(run: Run, paths: dict[str, str]) -> Path | None:
    """Where to link PACKAGE_FOLDER for a run that imports the harness.

    Its folder goes on PYTHONPATH, and has none of the packages that are installed beside kernelsweep.
    """
    return Path(paths[SCRATCH]).with_name("modules") / "kernelsweep" if PYTHON_SOURCES[0] in run.files.digests else None


@cache
def _prepare_project(files: Files) -> None:
    drop_bytecode(map(Path, files.digests))


@cache
def _prepare_copy(workspace: Workspace, build: Build, files: Files, cwd: str) -> None:
    folder = workspace.folder(build)
    prepare_to_run(folder, files.digests, workspace.root, cwd)
    drop_bytecode(map(folder.copy_of, files.digests))
