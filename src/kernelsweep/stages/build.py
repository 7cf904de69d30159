"""The build stage: builds programs and generated datasets."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from kernelsweep.backends.instrument import SCRATCH
from kernelsweep.backends.nvidia.nvcc import read_resources, wrong_target_remedy
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.host.failure_reasons import describe, first_match, judge
from kernelsweep.host.file_digests import digest_value
from kernelsweep.host.process import Finished, run_process
from kernelsweep.host.shell_lines import shell_line
from kernelsweep.invalidation import observer
from kernelsweep.invalidation.find_tool_and_driver_versions import versions_of
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Build, Patterns
from kernelsweep.readers.matrix_shapes import matrix_shape
from kernelsweep.runner.build_copies import CopyAccesses, ProjectCopy, copy_sources
from kernelsweep.runner.build_environment import (
    IN_PROJECT_COPY,
    ShellSafeCopy,
    build_environment,
    folder_in_project,
    needs_shell_safe_copy,
    paths_in_copy,
    redirected_to_copy,
)
from kernelsweep.runner.file_reads.job_reads import ReadRecorder
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.reproduce_scripts import build_script
from kernelsweep.store import layout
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
                redirected = redirected_to_copy(build, workspace.root) if in_a_copy else build
                self.record = _run_commands(redirected, cwd, paths, self._watch, guard)
            self.record.evidence[IN_PROJECT_COPY] = in_a_copy or refuses_writes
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
        is_stored = workspace.store_build(self.record, build, partial(build_script, workspace, build))
        if is_stored and self.record.status == "ok":
            runs_in_copy = has_products and build.private_cwd is None
            self._folder.mark_built(self.record.tools, build.makes_out, self.record.reads, runs_in_copy)
        return None

    @contextmanager
    def _working_folder(self, temporary: Path) -> Iterator[tuple[Path, dict[str, str]]]:
        """The folder that the commands run in, and the paths that they get."""
        build, folder, root = self._build, self._folder, self._workspace.root
        paths = self._workspace.paths(build, build.data) | {path_placeholders.SCRATCH: str(temporary / SCRATCH)}
        cwd = folder_in_project(build, paths)
        if needs_shell_safe_copy(build, paths):
            (safe := ShellSafeCopy(build, paths, temporary)).make()
            yield safe.cwd.resolve(), safe.paths
            safe.move_to(folder)
        elif build.private_cwd is None and not self._copy:
            yield root, paths
        else:
            folder.copy_of(root).mkdir(parents=True, exist_ok=True)
            if not self._copy:
                copy_sources(build.files.digests, build.tree, folder, cwd)
            yield folder.copy_of(cwd), paths_in_copy(folder, paths)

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
    env = build_environment(build, paths, {**os.environ, "PWD": str(cwd), **guard})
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
        record.log = f"{record.log}{describe(shell_line(build.env, command, build.private_cwd), finished)}"
        record.evidence["kernels"] += read_resources(finished.stdout + finished.stderr)
        if problem := judge(finished, Patterns(), build.timeout):
            record.status, record.reason = problem.status, problem.reason
            if problem.status == "failed":
                if remedy := wrong_target_remedy(" ".join([*shown, *build.env.values()]), record.log):
                    record.reason = f"{record.reason}. {remedy}"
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
