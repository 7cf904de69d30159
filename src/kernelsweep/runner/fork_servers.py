"""Starts and finds the fork servers, each of which has imported the modules that some runs preload.

A sweep starts the most used ones before its first job, so that all the jobs on its host share one import. A job starts
any other that it needs. Each comes in two kinds, since the observer must be loaded before the imports, and must not be
in a timed process.
"""

import atexit
import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.nvidia.toolkit import with_nvcc
from kernelsweep.errors import UnusableOutput
from kernelsweep.harness import FORK_SERVER_SOURCE
from kernelsweep.host import cleanup, orphans
from kernelsweep.host.failure_reasons import with_error_line
from kernelsweep.host.file_digests import digest_value
from kernelsweep.host.forked_process import is_serving, listen
from kernelsweep.host.process import Finished
from kernelsweep.invalidation import observer
from kernelsweep.model.builds_and_runs import Run, covers_the_process
from kernelsweep.model.path_placeholders import CELLS, ROOT, SCRATCH, fill_marks
from kernelsweep.readers.text import output_text
from kernelsweep.store.jobs import Job

# Each takes as much memory as its modules do: about 0.5 GB for PyTorch.
_MOST_SHARED, _MOST_IN_A_JOB = 4, 16
_IMPORT_TIMEOUT_SECONDS = 600


class ServerSettings(NamedTuple):
    """All that a module may see as it is imported. Runs with equal settings share a server."""

    interpreter: tuple[str, ...]
    modules: tuple[str, ...]
    optional_modules: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    cwd: str
    script_folder: str

    @classmethod
    def of(cls, run: Run) -> "ServerSettings":
        """The settings, with marks for their paths. What differs from process to process is set only after the fork."""
        assert run.preload
        env = tuple((name, value) for name, value in run.env.items() if SCRATCH not in value and CELLS not in value)
        if run.preload.is_for_a_call:
            # Inductor's pool of compilers would import PyTorch again in every process.
            env = (("TORCHINDUCTOR_COMPILE_THREADS", os.environ.get("TORCHINDUCTOR_COMPILE_THREADS", "1")), *env)
        interpreter, script = run.command[: run.preload.program_at], run.command[run.preload.program_at]
        folder = "" if script in ("-m", "-c") else os.path.dirname(script)
        return cls(interpreter, *run.preload[:2], env, ROOT if SCRATCH in run.cwd else run.cwd, folder)

    def filled(self, paths: Mapping[str, str]) -> "ServerSettings":
        return self._replace(
            interpreter=tuple(fill_marks(word, paths) for word in self.interpreter),
            env=tuple((name, fill_marks(value, paths)) for name, value in self.env),
            cwd=os.path.normpath(fill_marks(self.cwd, paths)),
            script_folder=fill_marks(self.script_folder, paths),
        )


class ForkServers:
    """The servers that this process has started in a folder of its own, and those that its sweep shares."""

    def __init__(self, folder: Path, environment: Mapping[str, str], shared: str | None = None) -> None:
        self._folder, self._shared = folder, shared
        # The job's mark would get a server killed along with a program that runs out of time.
        self._environment = {name: value for name, value in environment.items() if name != cleanup.JOB_ENV}
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def server_for(self, settings: ServerSettings, is_observed: bool) -> Path:
        """The socket of a server that has done its imports. Raises UnusableOutput if it cannot start."""
        name = digest_value([settings, is_observed])
        for folder in filter(None, (self._shared, str(self._folder))):
            if is_serving(Path(folder, name), _IMPORT_TIMEOUT_SECONDS):
                return Path(folder, name)
        if not is_serving(path := self.start(settings, is_observed), _IMPORT_TIMEOUT_SECONDS):
            printed = Finished(stderr=output_text(path.with_suffix(".log").read_bytes()))
            raise UnusableOutput(with_error_line("preload: the interpreter ended or hung in its imports", printed))
        return path

    def start(self, settings: ServerSettings, is_observed: bool) -> Path:
        path = self._folder / digest_value([settings, is_observed])
        for name in [path.name] if path.name in self._started else [*self._started][: 1 - _MOST_IN_A_JOB]:
            self._stop(name)
        env = {**self._environment, "PWD": settings.cwd, **dict(settings.env)}
        if is_observed:
            (log := path.with_suffix(".reads")).write_bytes(b"")
            env |= observer.observing_env(env, log, self._folder)
        import_path = os.path.realpath(os.path.join(settings.cwd, settings.script_folder))
        told = json.dumps({"import_path": import_path, **settings._asdict(), "env": None})
        with listen(path) as listener, path.with_suffix(".log").open("wb") as output:
            try:
                self._started[path.name] = process = subprocess.Popen(
                    [*settings.interpreter, FORK_SERVER_SOURCE, str(listener.fileno()), told],
                    cwd=settings.cwd,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[listener.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                path.unlink()
                raise UnusableOutput(f"could not start: {error.filename}: {error.strerror}") from None
        orphans.exempt(process.pid)
        return path

    def wait_for_imports(self) -> None:
        """Waits until the sweep's servers are idle, since their imports would compete with a timing for the CPU."""
        for path in Path(self._shared).iterdir() if self._shared and os.path.isdir(self._shared) else ():
            if path.is_socket():
                is_serving(path, _IMPORT_TIMEOUT_SECONDS)

    def stop(self) -> None:
        for name in [*self._started]:
            self._stop(name)

    def _stop(self, name: str) -> None:
        # Its supervisors are left to clean up after their programs.
        with self._started.pop(name) as process:
            process.kill()
        (self._folder / name).unlink(missing_ok=True)


def start_ahead(root: Path, jobs: Sequence[Job]) -> None:
    """Starts the servers that this host's jobs will use most, and tells the jobs. They end with this process."""
    local = [job for job in jobs if not job.is_remote]
    uses = Counter(
        (ServerSettings.of(run), is_observed)
        for job in local
        for run in job.all_runs
        if run.preload and run.can_be_observed and not run.build
        for is_observed in {_is_observing(run), _is_observing(run) and run.stage != "timing"}
    )
    if not uses:
        return
    (folder := cleanup.new_temporary_path(root)).mkdir(mode=0o700)
    servers = ForkServers(folder, with_nvcc(os.environ))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(servers.stop)
    for (settings, is_observed), _ in uses.most_common(_MOST_SHARED):
        # A KeyError is for a path that only the job knows. The job also reports any other problem.
        with suppress(KeyError, UnusableOutput, observer.Unobservable):
            servers.start(settings.filled({ROOT: str(root)}), is_observed)
    for job in local:
        job.shared_servers = str(folder)


def can_fork_together(runs: Iterable[Run]) -> bool:
    """Whether arms that are compared may all be forked. If not, none is, since a fork's times differ a little.

    All forks of one server have its memory layout, which on the host could favour one server's arm in every block.
    """
    distinct = {(run.process or run.key): run for run in runs}.values()
    if not all(run.preload for run in distinct):
        return False
    on_the_host = (run for run in distinct if not (run.gpu or _times_the_start(run)))
    return len({(ServerSettings.of(run), run.build) for run in on_the_host}) <= 1


def _times_the_start(run: Run) -> bool:
    return covers_the_process({"timer": run.options["timer"]})


def _is_observing(run: Run) -> bool:
    return run.env.get(observer.OBSERVE_ENV, os.environ.get(observer.OBSERVE_ENV)) != "0"
