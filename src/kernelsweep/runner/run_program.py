"""Starts one process for one cell, or for several cells of a batch program, and reads its results."""

import json
import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from kernelsweep.backends.instrument import SCRATCH, Instrument, InstrumentFactory, cell_id
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import MachineFault, Outcome, describe
from kernelsweep.host.forked_process import ForkedProcess
from kernelsweep.host.process import Finished, run_process
from kernelsweep.host.shell_lines import shell_line
from kernelsweep.invalidation.find_tool_and_driver_versions import HARNESS
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.readers.batch_output import read_reports
from kernelsweep.runner import program_environment
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.process_outcomes import Attempt, interpret
from kernelsweep.runner.wait_for_quiet_gpu import monitor_gpu

# Drawing a function's inputs takes longer than most calls, so the cells of a process share its timed calls.
_CALLS_PER_PROCESS, _FEWEST_CALLS, _MOST_CALLS = 160, 8, 32
_SEVERAL_STARTS = "the prefix starts {} several times, and their logs overwrite each other. Move the launcher to `run`"

PartialResultsCallback = Callable[[dict[Run, Outcome]], None]


def launch(
    workspace: Workspace,
    runs: Sequence[Run],
    make_instrument: InstrumentFactory,
    on_partial_results: PartialResultsCallback | None = None,
) -> Attempt:
    """Runs the cells in one process under an instrument, and returns their outcomes.

    `on_partial_results` is called now and then with what the outcomes would be if the process ended at that point.
    """
    try:
        with Launch(workspace, runs, make_instrument) as process:
            with monitor_gpu(workspace, runs[0]) as readings:
                finished = process.run(on_partial_results if len(runs) > 1 else None)
            return process.finish(finished, readings)
    except UnusableOutput as problem:
        return Attempt({run: Outcome("failed", str(problem)) for run in runs})


class Launch:
    """One process under an instrument, from its command and environment to its results.

    Entering it sets the process up. That raises UnusableOutput if the cells cannot run, or MachineFault.
    """

    def __init__(
        self, workspace: Workspace, runs: Sequence[Run], make_instrument: InstrumentFactory, is_in_a_wave: bool = False
    ) -> None:
        self._workspace, self._runs, self._make_instrument = workspace, runs, make_instrument
        self._is_in_a_wave = is_in_a_wave
        self.timeout = runs[0].timeout

    def __enter__(self) -> Self:
        _require_disk_space(self._workspace)
        with ExitStack() as stack:
            self._folder = stack.enter_context(self._workspace.temporary.acquire())
            self._set_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _set_up(self) -> None:
        workspace, runs, first = self._workspace, self._runs, self._runs[0]
        self.instrument = instrument = self._make_instrument(runs, self._folder)
        self.shows_progress = _BatchProgress(runs, instrument.repeats_the_program) if len(runs) > 1 else None
        self._cache = workspace.cache_of(first)
        paths = paths_of_process(workspace, first, self._folder, self._cache.folder if self._cache else None)
        if first.params is not None:
            lines = "".join(f"{request_line(workspace, run, len(runs))}\n" for run in runs)
            Path(paths[path_placeholders.CELLS]).write_bytes(os.fsencode(lines))
        if instrument.fault_key and (fault := workspace.host_cache.lookup("fault", instrument.fault_key)):
            raise MachineFault(fault)
        self._cwd, paths[path_placeholders.ROOT] = program_environment.enter(workspace, first, paths)
        self._launcher = launcher = instrument.launcher()
        if launcher:
            _observe_reads_separately(workspace, runs)
        self._starts = self._folder / "starts" if first.prefix and launcher else None
        counter = ["sh", "-c", 'echo >> "$0"; exec "$@"', str(self._starts)] if self._starts else []
        try:
            self._words = fill_paths((*first.prefix, *counter, *launcher, *first.command), paths)
        except UnsafeShellValue as problem:
            raise UnusableOutput(str(problem)) from None
        inherited, uuids = workspace.environment | {"PWD": self._cwd}, workspace.gpu_uuids(first)
        self._env = program_environment.environment(workspace, first, paths, inherited, uuids) | instrument.env()
        self._watch, self._server = None, None
        if first.is_observed and not launcher:
            log = self._folder / "reads.log" if self._is_in_a_wave else None
            self._watch = workspace.reads.watch(runs, _command_words(runs), log)
            self._env = self._watch.env_for(self._words[0], self._cwd, self._env)
        if first.preload and not launcher:
            settings = program_environment.server_settings(workspace, first, self._cwd, paths)
            is_observed = bool(self._watch and self._watch.is_preloaded_in(self._env))
            self._server = workspace.fork_servers.server_for(settings, is_observed)

    def run(self, on_partial_results: PartialResultsCallback | None) -> Finished:
        def report_so_far(so_far: Finished) -> None:
            if on_partial_results and not self._workspace.disk_full_reason():
                self._record_reads(has_ended=False)
                on_partial_results(self._interpret(so_far, {}).outcomes)

        on_output = report_so_far if on_partial_results else None
        if not self._server:
            return run_process(
                self._words,
                timeout=self.timeout,
                cwd=self._cwd,
                env=self._env,
                shows_progress=self.shows_progress,
                on_output=on_output,
                needs_all_output=self._runs[0].needs_all_output,
            )
        with self.fork(takes_turns=False) as process:
            process.wait(self.timeout, self.shows_progress, on_output)
            return process.finished()

    def fork(self, takes_turns: bool) -> ForkedProcess:
        assert self._server
        preload = self._runs[0].preload
        assert preload
        arguments = self._words[preload.program_at :]
        return ForkedProcess(
            self._server, arguments, self._cwd, self._env, self._folder, takes_turns, self._runs[0].needs_all_output
        )

    def finish(self, finished: Finished, readings: dict[str, Any]) -> Attempt:
        """The results of the process, once it has ended."""
        _require_disk_space(self._workspace)
        self._record_reads(has_ended=True)
        if self._starts and self._starts.exists() and self._starts.stat().st_size > 1:
            raise UnusableOutput(_SEVERAL_STARTS.format(Path(self._launcher[0]).name))
        try:
            self.instrument.observe(finished)
        except MachineFault as found:
            self._workspace.host_cache.note(str(found), "fault", self.instrument.fault_key)
            raise
        if loaded := self.instrument.loaded_versions:
            self._workspace.loaded_versions |= {run.key: loaded for run in self._runs}
        return self._interpret(finished, readings)

    def _record_reads(self, has_ended: bool) -> None:
        workspace, watch, cache = self._workspace, self._watch, self._cache
        if watch:
            accesses = program_environment.accesses_in_project(workspace, self._runs[0], watch.accesses(), has_ended)
            reads = workspace.reads.note(self._runs, watch, [*accesses, *(cache.sources() if cache else ())])
            if cache:
                cache.note(reads.files)

    def _interpret(self, finished: Finished, readings: dict[str, Any]) -> Attempt:
        attempt, first = interpret(self._runs, finished, self.instrument), self._runs[0]
        shown = shlex.join(map(path_placeholders.show_marks, (*first.prefix, *first.command)))
        for outcome in attempt.outcomes.values():
            outcome.evidence |= {"command": shown, **readings}
            if outcome.status != "ok":
                line = shell_line(first.env, (*first.prefix, *first.command), first.cwd)
                outcome.log = describe(line, finished) + self.instrument.log()
        return attempt


def _observe_reads_separately(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Finds out which files a program reads when it runs under a launcher, where nothing can be preloaded.

    Unless another stage has already observed its reads, the program runs once without the launcher.
    """
    if unknown := [run for run in runs if not workspace.reads.reuse_from_another_stage(run)]:
        launch(workspace, unknown, Instrument)


def _command_words(runs: Sequence[Run]) -> list[str]:
    values = {str(value) for run in runs for value in (run.params or {}).values()}
    return [*runs[0].prefix, *runs[0].command, *runs[0].env.values(), *values]


def _require_disk_space(workspace: Workspace) -> None:
    if no_room := workspace.disk_full_reason():
        raise MachineFault(no_room)


class _BatchProgress:
    """Tells when output holds a new cell's report, which restarts the time limit.

    So each cell of a batch gets the whole limit, once for each start of the program.
    """

    def __init__(self, runs: Sequence[Run], repeats: bool) -> None:
        self._waiting = {cell_id(run) for run in runs}
        self._next_start = {*self._waiting} if repeats else set()
        self._partial_line = bytearray()

    def __call__(self, piece: bytes) -> bool:
        self._partial_line += piece
        if b"\n" not in piece:
            return False
        lines, _, self._partial_line = self._partial_line.rpartition(b"\n")
        reported = read_reports(lines.decode(errors="replace"), self._waiting)
        self._waiting -= reported.keys()
        self._waiting = self._waiting or {*self._next_start}
        return bool(reported)


def paths_of_process(workspace: Workspace, run: Run, folder: Path, cache: Path | None) -> dict[str, str]:
    """The path that each mark stands for, in a process that has this temporary folder."""
    own = {path_placeholders.SCRATCH: folder / SCRATCH, path_placeholders.CELLS: folder / "cells.jsonl"}
    own |= {path_placeholders.CACHE: cache} if cache else {}
    return workspace.paths(run.build, run.data) | {mark: str(path) for mark, path in own.items()}


def request_line(workspace: Workspace, run: Run, cells: int) -> str:
    """One cell's line in the file that a batch program gets as {cells}. The process has `cells` of them."""
    path = workspace.paths(None, run.data).get(path_placeholders.DATASET)
    request: dict[str, object] = {"id": cell_id(run), "stage": run.stage, "path": path, "params": run.params}
    # Other programs may refuse fields that they do not know.
    if run.stage == "timing" and HARNESS in (*run.tools, *(run.build.tools if run.build else ())):
        request |= run.checks._asdict()
    if run.is_a_call:
        request["calls"] = (
            _MOST_CALLS if run.is_close else min(_MOST_CALLS, max(_FEWEST_CALLS, _CALLS_PER_PROCESS // cells))
        )
    return json.dumps(request, ensure_ascii=False)
