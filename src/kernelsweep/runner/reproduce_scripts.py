"""Makes the shell script that repeats a build or a run, from the code that gives a worker its commands.

A worker stores one in the record of each failure, and `kernelsweep reproduce` makes one for any cell. A script builds
only in its own temporary folder, and has a copy of {cache}, so that no later measurement depends on what it did.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernelsweep.backends.instrument import SCRATCH, Instrument, InstrumentFactory
from kernelsweep.backends.nvidia.toolkit import with_nvcc
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.errors import UnusableOutput
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Build, Checks, Run
from kernelsweep.runner import build_environment as builds
from kernelsweep.runner import program_environment as programs
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.make_copy import copy_command
from kernelsweep.runner.run_program import paths_of_process, request_line
from kernelsweep.runner.shell_script import INHERITED, TEMPORARY, ShellScript, exit_code_wrapper
from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.records import Record

# In the evidence of a timing that went wrong: the `checks` and `is_close` of that process.
REQUESTED = "requested"

# How a harness ends the reason of a wrong result.
_WRONG_CALL = re.compile(r"\(timed call \d+ of (?P<calls>\d+), harness_seed: (?P<seed>\d+)\)")
_GONE = "{} is gone. In the project's folder, `kernelsweep reproduce` prints a script that makes it again."
_CACHE = TEMPORARY / "cache"


def temporary_folder_of(build: Build) -> BuildFolder:
    """Where a script builds. If a workspace gives this as a build's folder, scripts that need it build it first."""
    return BuildFolder(TEMPORARY, build.key)


def build_script(workspace: Workspace, build: Build, record: Record | None) -> str:
    """The script of a build. `record` says how it last ran, if it has."""
    writer = _Writer(workspace, record)
    try:
        writer.provide(build.generator)
        writer.build(build)
    except UnsafeShellValue as refusal:
        writer.script.fail(str(refusal))
    return str(writer.script)


def run_script(workspace: Workspace, run: Run, make_instrument: InstrumentFactory, record: Record | None) -> str:
    """The script of one cell's stage, after its priming. Raises MachineFault if this machine lacks the stage's tool."""
    writer = _Writer(workspace, record)
    try:
        for build in (run.build and run.build.generator, *run.builds):
            writer.provide(build)
        if cache := workspace.cache_of(run) or (run.prime and workspace.cache_of(run.prime)):
            writer.script.comment("A copy of {cache}")
            writer.script.copy_folder_if_there(cache.folder, _CACHE)
        if run.prime:
            writer.run(run.prime, Instrument, "priming")
        writer.run(_as_requested(run, record) if record else run, make_instrument, run.stage)
    except (UnsafeShellValue, UnusableOutput) as refusal:
        writer.script.fail(str(refusal))
    return str(writer.script)


def _as_requested(run: Run, record: Record) -> Run:
    """The run with the inputs and the output checks of the process that went wrong."""
    if requested := record.evidence.get(REQUESTED):
        run = replace(run, checks=Checks(*requested["checks"]), is_close=requested["is_close"])
    if run.params is None or not (wrong := _WRONG_CALL.search(record.reason or "")):
        return run
    params = run.params | {"harness_seed": int(wrong["seed"])}
    # A function gets fewer calls when it is slow, and their number decides which are compared.
    if run.is_a_call:
        # Under the tracer, a third of a timing's calls are extra ones for the latency.
        has_extra_calls = run.stage == "timing" and run.uses_cupti
        params["harness_calls"] = int(wrong["calls"]) * 2 // 3 if has_extra_calls else int(wrong["calls"])
    return replace(run, params=params)


class _Writer:
    """Adds builds and runs to one script."""

    def __init__(self, workspace: Workspace, record: Record | None) -> None:
        self._workspace, self._record = workspace, record
        self.script = ShellScript()
        self._provided: set[str] = set()
        # The keys of what the script builds in a copy of the whole project.
        self._in_project_copy: set[str] = set()

    def provide(self, build: Build | None) -> None:
        """Makes sure that a build is there before the steps that need it."""
        if build is None or build.key in self._provided:
            return
        self._provided.add(build.key)
        if (folder := self._workspace.folder(build)).path.is_relative_to(TEMPORARY):
            self.build(build)
        else:
            what = "The generated dataset" if build.makes_a_dataset else "The build"
            self.script.require(folder.out if build.makes_out else folder.copy_of("/"), _GONE.format(what))

    def build(self, build: Build) -> None:
        script, root, folder = self.script, self._workspace.root, temporary_folder_of(build)
        script.keeps_its_folder = True
        name = "dataset" if build.makes_a_dataset else "build"
        script.comment("Generate the dataset" if build.makes_a_dataset else "Build")
        script.command("mkdir", "-p", folder.path, scratch := TEMPORARY / name / SCRATCH)
        paths = self._workspace.paths(None, build.data)
        paths |= {path_placeholders.OUT: str(folder.out), path_placeholders.SCRATCH: str(scratch)}
        cwd, files = builds.folder_in_project(build, paths), build.files.digests
        evidence = self._record.evidence if self._record and self._record.key == build.key else {}
        if in_project_copy := evidence.get(builds.IN_PROJECT_COPY, build.shares_the_project):
            self._in_project_copy.add(build.key)
            build = builds.redirected_to_copy(build, root)
        if build.tree:
            script.require(build.tree, _GONE.format("The revision's export"))
        if builds.needs_shell_safe_copy(build, paths):
            self._build_in_shell_safe_copy(build, cwd, builds.ShellSafeCopy(build, paths, scratch.parent))
        elif in_project_copy or build.private_cwd is not None:
            script.command(
                *copy_command("project" if in_project_copy else "sources", folder, root, cwd, files, build.tree)
            )
            self._build_commands(build, folder.copy_of(cwd), builds.paths_in_copy(folder, paths))
        else:
            self._build_commands(build, root, paths)

    def _build_in_shell_safe_copy(self, build: Build, cwd: str, copy: builds.ShellSafeCopy) -> None:
        script, root = self.script, self._workspace.root
        script.command(*copy_command("sources", copy.staged, root, cwd, build.files.digests, build.tree))
        for original, safe in copy.renames:
            script.command("mv", original, safe)
        for link, target in copy.links.items():
            script.command("mkdir", link.parent)
            script.command("ln", "-s", target, link)
        self._build_commands(build, copy.cwd, copy.paths)
        for original, safe in reversed(copy.renames):
            script.command("mv", safe, original)
        script.copy_folder_if_there(copy.staged.path, temporary_folder_of(build).path)

    def _build_commands(self, build: Build, cwd: Path, paths: Mapping[str, str]) -> None:
        env = builds.build_environment(build, paths, with_nvcc(INHERITED))
        for command in build.commands:
            self.script.process(fill_paths(command, paths), cwd, env, self._time_limit(build))

    def run(self, run: Run, make_instrument: InstrumentFactory, name: str) -> None:
        script, workspace, folder = self.script, self._workspace, TEMPORARY / name
        instrument = make_instrument([run], folder)
        launcher, tool_env = instrument.launcher(), instrument.env()
        paths = paths_of_process(workspace, run, folder, _CACHE)
        script.comment(name.capitalize())
        cwd, paths[path_placeholders.ROOT] = self._enter(run, paths)
        inherited = with_nvcc(INHERITED) if run.gpu else INHERITED
        # On a cluster, the next job's GPU is for the scheduler to choose.
        uuids = [] if workspace.job.is_remote else workspace.gpu_uuids(run)
        env = programs.environment(workspace, run, paths, inherited, uuids) | tool_env
        words = fill_paths((*run.prefix, *launcher, *run.command), paths)

        text = "\n".join([*words, *env.values(), cwd])
        if str(folder) in text:
            script.command("mkdir", "-p", instrument.scratch)
        script.keeps_its_folder |= str(instrument.scratch) in text or str(folder) in "".join(
            [*launcher, *tool_env.values()]
        )
        if run.params is not None:
            script.write(paths[path_placeholders.CELLS], request_line(workspace, run, cells=1))
        if link := programs.harness_link(run, paths):
            script.command("mkdir", link.parent)
            script.command("ln", "-s", programs.PACKAGE_FOLDER, link)
        for library in sorted({v for v in tool_env.values() if Path(v).is_relative_to(workspace.root / layout.BUILDS)}):
            script.require(library, _GONE.format("The tracer"))
        for log in (word for word in launcher if word.startswith(str(folder)) and word.endswith(".log")):
            script.print_at_the_end(log)
        script.process([*exit_code_wrapper(run.exit_codes), *words], cwd, env, self._time_limit(run))

    def _enter(self, run: Run, paths: dict[str, str]) -> tuple[str, str]:
        """The working folder and the folder that stands for the project, after the step that prepares a copy."""
        workspace, build = self._workspace, run.build
        has_products = build and build.key in self._in_project_copy and build.private_cwd is None
        if not (build and (has_products or programs.runs_in_a_copy(workspace, build))):
            return programs.working_folders(workspace, run, paths, copy=None)
        folder, needed = workspace.folder(build), programs.folder_to_copy(workspace, run, paths)
        programs.reject_work_tree_binaries(run, folder)
        self.script.command(*copy_command("run", folder, workspace.root, needed, run.files.digests))
        return programs.working_folders(workspace, run, paths, folder)

    def _time_limit(self, work: Build | Run) -> float | None:
        """Only a timeout is given its limit, which would otherwise be in the way of a debugger."""
        return work.timeout if self._record and self._record.status == "timeout" else None
