"""The build stage: builds programs and generated datasets."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from kernelsweep.backends.instrument import SCRATCH
from kernelsweep.backends.nvidia.nvcc import SHELL_EXPANDED, read_resources, with_verbose_ptxas
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.host.failure_reasons import describe, first_match, judge
from kernelsweep.host.file_digests import digest_value
from kernelsweep.host.process import Finished, run_process
from kernelsweep.invalidation import observer
from kernelsweep.invalidation.find_tool_and_driver_versions import versions_of
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Build, Patterns
from kernelsweep.readers.matrix_shapes import matrix_shape
from kernelsweep.runner.build_copies import CopyAccesses, ProjectCopy, copy_sources
from kernelsweep.runner.file_reads.job_reads import ReadRecorder
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.locks import exclusively
from kernelsweep.store.records import UNMATCHED, UNSUPPORTED_BY, RawFile, Record, encode


def work(workspace: Workspace) -> None:
    for build in workspace.job.builds:
        if workspace.settled.get(build.key) == "ok" and workspace.folder(build).built_with() is not None:
            workspace.count_as_done(build.key)
        elif workspace.job.shares_builds:
            _build_once_in_the_sweep(workspace, build)
        else:
            _build_and_store(workspace, build)


def _build_once_in_the_sweep(workspace: Workspace, build: Build) -> None:
    """Builds unless another job has, which may be running the program by now. Then that job's record is taken."""
    (shared := workspace.root / layout.SHARED_BUILDS / build.key).parent.mkdir(exist_ok=True)
    with exclusively(shared):
        if record := next(RawFile(shared).records(), None):
            workspace.journal.append(record)
        elif (record := _build_and_store(workspace, build)) and record.created_ns:
            shared.write_bytes(encode(record))


def _build_and_store(workspace: Workspace, build: Build) -> Record | None:
    (folder := workspace.folder(build)).clear()
    if build.generator and workspace.folder(build.generator).built_with() is None:
        return None
    if not workspace.is_unchanged(build.key, build.inputs):
        return None
    print(f"building {build.title}", flush=True)
    with exclusively(workspace.root / layout.BUILD_LOCK) if build.shares_the_project else nullcontext():
        attempt = _build(workspace, build)
    if attempt.no_room:
        folder.clear()
        workspace.skip(build.key, attempt.no_room)
    else:
        attempt.store()
    return attempt.record


def _build(workspace: Workspace, build: Build) -> "_Attempt":
    """Runs a build, and runs it again elsewhere if the first place does not suit it.

    A build in the project moves to a copy of the project if it writes there. So does a build in a copy of its sources
    that needs more of the project.
    """
    if build.private_cwd is not None:
        attempt = _Attempt(workspace, build)
        return _Attempt(workspace, build, in_a_copy=True) if build.tree is None and attempt.lacks_a_file else attempt
    if not build.shares_the_project:
        return _Attempt(workspace, build)
    # Without the options, so that one flag set spares the others their first attempt.
    command_digest = digest_value([word for command in build.commands for word in command if not word.startswith("-")])
    if not (known_to_write := workspace.root / layout.COPIED_BUILDS / command_digest).exists():
        if not (attempt := _Attempt(workspace, build, refuses_writes=True)).refused:
            return attempt
        print(f"it writes {attempt.refused[0]}, so it starts again in a copy of the project", flush=True)
        known_to_write.parent.mkdir(exist_ok=True)
        known_to_write.touch()
    attempt = _Attempt(workspace, build, in_a_copy=True, refuses_writes=True)
    if attempt.refused or (attempt.lacks_a_file and attempt.record.status != "ok"):
        print("it cannot run in a copy, so it starts again in the project itself", flush=True)
        return _Attempt(workspace, build)
    return attempt


class _Attempt:
    """One run of a build's commands."""

    def __init__(
        self, workspace: Workspace, build: Build, in_a_copy: bool = False, refuses_writes: bool = False
    ) -> None:
        self._workspace, self._build, self._folder = workspace, build, workspace.folder(build)
        bounds = workspace.reads.bounds
        self._folder.clear()
        with workspace.temporary.acquire() as temporary:
            words = [word for command in build.commands for word in command]
            self._watch = workspace.reads.watch([build], words, temporary / "reads.log")
            guard = observer.refusing_writes(bounds.top, except_in=bounds.results) if refuses_writes else {}
            self._copy = ProjectCopy(self._folder, bounds, build.files.digests) if in_a_copy else None
            with self._working_folder(temporary) as (cwd, paths):
                self.record = _run_commands(self._redirected_to_copy(), cwd, paths, self._watch, guard)
            self._accesses = self._watch.accesses()
            self.no_room = workspace.disk_full_reason()
        self.refused = [access.path for access in self._accesses if access.kind == observer.REFUSED]
        self._copied = CopyAccesses(self._accesses, self._folder, bounds)
        self.lacks_a_file = self._copied.lacks_a_file(has_failed=self.record.status != "ok")
        self._remove_shared_caches()

    def store(self) -> None:
        workspace, build, copy = self._workspace, self._build, self._copy
        if copy and build.private_cwd is None:
            read_with = self._copied.signatures_read()
            for path in build.files.digests:
                if os.path.isfile(path) and copy.was_rewritten(path, read_with.get(path, ())):
                    return workspace.skip_edited(build.key, path)
        original_signature = copy.original_signature if copy else lambda *_: None
        workspace.reads.note([build], self._watch, [*self._copied.in_project(original_signature)])
        has_products = copy.keep_only_products() if copy else False
        if workspace.store_build(self.record, build) and self.record.status == "ok":
            runs_in_copy = has_products and build.private_cwd is None
            self._folder.mark_built(self.record.tools, build.makes_out, self.record.reads, runs_in_copy)
        return None

    def _working_folder(self, temporary: Path) -> AbstractContextManager[tuple[Path, dict[str, str]]]:
        """The folder that the commands run in, and the paths that they get."""
        build, folder, root = self._build, self._folder, self._workspace.root
        paths = self._workspace.paths(build, build.data) | {path_placeholders.SCRATCH: str(temporary / SCRATCH)}
        cwd = os.path.normpath(path_placeholders.fill_marks(build.private_cwd or path_placeholders.ROOT, paths))
        if _needs_shell_safe_copy(build, paths):
            return _shell_safe_copy(build, folder, paths, cwd, temporary)
        if build.private_cwd is None and not self._copy:
            return nullcontext((root, paths))
        folder.copy_of(root).mkdir(parents=True, exist_ok=True)
        copied_cwd = folder.copy_of(cwd) if self._copy else copy_sources(build, folder, cwd)
        return nullcontext((copied_cwd, paths | {path_placeholders.ROOT: str(folder.copy_of(root))}))

    def _redirected_to_copy(self) -> Build:
        """The build, with literal paths into the project redirected to the project's copy, if there is one."""

        def marked(text: str) -> str:
            return text.replace(f"{self._workspace.root}/", f"{path_placeholders.ROOT}/") if self._copy else text

        commands = tuple(tuple(map(marked, command)) for command in self._build.commands)
        return replace(self._build, commands=commands, env={name: marked(v) for name, v in self._build.env.items()})

    def _remove_shared_caches(self) -> None:
        """Removes the CMake caches that this build made outside its copy.

        CMake would hand their options to the next build.
        """
        caches = [access for access in self._accesses if access.path.endswith("/CMakeCache.txt")]
        written = {access.path for access in caches if access.kind == observer.REPLACED}
        for path in written & {access.path for access in caches if access.kind == observer.MISSING}:
            if not self._workspace.reads.bounds.is_internal(os.path.realpath(path)):
                with suppress(FileNotFoundError):
                    os.unlink(path)


def _run_commands(build: Build, cwd: Path, paths: dict[str, str], watch: ReadRecorder, guard: dict[str, str]) -> Record:
    own_env = {name: path_placeholders.fill_marks(value, paths) for name, value in build.env.items()}
    # make goes by dates and not by flags, so without -B it would keep what another flag set generated.
    env = with_verbose_ptxas({**os.environ, "PWD": str(cwd), "MAKEFLAGS": "B", **guard, **own_env})

    shown = [shlex.join(map(path_placeholders.show_marks, command)) for command in build.commands]
    record = Record(build.key, "ok", timeout=build.timeout, tools=versions_of(build.tools), log="")
    record.evidence = {"commands": shown, "kernels": []}
    for command in build.commands:
        try:
            words = fill_paths(command, paths)
        except UnsafeShellValue as refusal:
            record.status, record.reason = "failed", str(refusal)
            return record
        finished = run_process(words, timeout=build.timeout, cwd=str(cwd), env=watch.env_for(words[0], str(cwd), env))
        record.log = f"{record.log}{describe(shlex.join(words), finished)}"
        record.evidence["kernels"] += read_resources(finished.stdout + finished.stderr)
        if problem := judge(finished, Patterns(), build.timeout):
            record.status, record.reason = problem.status, problem.reason
            if problem.status == "failed":
                _mark_if_unsupported(record, build, finished)
            return record
    out = Path(paths[path_placeholders.OUT])
    if build.makes_out and not out.exists():
        record.status, record.reason = "failed", "the command exited with 0 but did not create {out}"
    elif build.makes_a_dataset:
        record.evidence["shape"] = matrix_shape(out)
    return record


def _mark_if_unsupported(record: Record, build: Build, finished: Finished) -> None:
    for pattern in build.unsupported:
        if line := first_match((pattern,), finished):
            record.status, record.reason, record.origin = "unsupported", line, {UNSUPPORTED_BY: pattern}
            return
    if build.unsupported:
        record.origin = {UNMATCHED: "\n".join(build.unsupported)}


def _needs_shell_safe_copy(build: Build, paths: dict[str, str]) -> bool:
    uses_nvcc = any(os.path.basename(tool.name) == "nvcc" for tool in build.tools)
    return uses_nvcc and bool(SHELL_EXPANDED.search(paths[path_placeholders.ROOT] + paths[path_placeholders.HARNESS]))


@contextmanager
def _shell_safe_copy(
    build: Build, folder: BuildFolder, paths: dict[str, str], cwd: str, temporary: Path
) -> Iterator[tuple[Path, dict[str, str]]]:
    """Lets a build run in a temporary copy, where the project's path has no `$` or backtick.

    Yields the working folder and the paths for the commands. What they make is then moved to `folder`.
    """
    root, staged = Path(paths[path_placeholders.ROOT]), BuildFolder(temporary, build.key)
    copy_sources(build, staged, cwd)
    staged.copy_of(root).mkdir(parents=True, exist_ok=True)
    safe_root, renamed = staged.copy_of("/"), []
    for name in root.parts[1:]:
        renamed.append(original := safe_root / name)
        safe_root = original.rename(original.with_name(SHELL_EXPANDED.sub("_", name)))
    # Links will do for what nvcc does not compile.
    links = {
        mark: temporary / mark.strip("\0") / Path(paths[mark]).name
        for mark in {path_placeholders.HARNESS, path_placeholders.DATASET} & {*paths}
    }
    for mark, link in links.items():
        link.parent.mkdir()
        link.symlink_to(paths[mark])
    safe = links | {path_placeholders.ROOT: safe_root, path_placeholders.OUT: staged.out}
    yield (safe_root / os.path.relpath(cwd, root)).resolve(), paths | {mark: str(path) for mark, path in safe.items()}
    for original in reversed(renamed):
        original.with_name(SHELL_EXPANDED.sub("_", original.name)).rename(original)
    shutil.copytree(staged.path, folder.path, symlinks=True, dirs_exist_ok=True)
