"""Starts and finds the fork servers, each of which has imported the modules that some runs preload.

A sweep starts the most used ones before its first job, so that all the jobs on its host share one import. A job starts
any other that it needs. Each comes in two kinds, since the observer must be loaded before the imports, and must not be
in a timed process.
"""

import atexit
import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
from kernelsweep.invalidation.changed_inputs import drop_bytecode
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.model.path_placeholders import CELLS, ROOT, SCRATCH, fill_marks
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.readers.text import output_text
from kernelsweep.store.jobs import Job

# Names the folder of the servers that the process which starts a sweep has started for it.
SERVERS_VARIABLE = "KERNELSWEEP_FORK_SERVERS"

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
        if run.is_a_call:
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
        self.folder, self._shared = folder, shared
        # The job's mark would get a server killed along with a program that runs out of time.
        self._environment = {name: value for name, value in environment.items() if name != cleanup.JOB_ENV}
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def server_for(self, settings: ServerSettings, is_observed: bool) -> Path:
        """The socket of a server that has done its imports. Raises UnusableOutput if it cannot start."""
        name = digest_value([settings, is_observed])
        for folder in filter(None, (self._shared, str(self.folder))):
            if is_serving(Path(folder, name), _IMPORT_TIMEOUT_SECONDS):
                return Path(folder, name)
        if not is_serving(path := self.start(settings, is_observed), _IMPORT_TIMEOUT_SECONDS):
            printed = Finished(stderr=output_text(path.with_suffix(".log").read_bytes()))
            raise UnusableOutput(with_error_line("preload: the interpreter ended or hung in its imports", printed))
        return path

    def start(self, settings: ServerSettings, is_observed: bool) -> Path:
        path = self.folder / digest_value([settings, is_observed])
        for name in [path.name] if path.name in self._started else [*self._started][: 1 - _MOST_IN_A_JOB]:
            self._stop(name)
        env = {**self._environment, "PWD": settings.cwd, **dict(settings.env)}
        if is_observed:
            env |= observer.observing_env(env, path.with_suffix(".reads"), self.folder)
        import_path = os.path.realpath(os.path.join(settings.cwd, settings.script_folder))
        told = json.dumps({"import_path": import_path, "path": str(path), **settings._asdict(), "env": None})
        with listen(path) as listener, path.with_suffix(".log").open("wb") as output:
            path.with_suffix(".reads").write_bytes(b"")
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
        (self.folder / name).unlink(missing_ok=True)


@contextmanager
def shared_servers() -> Iterator[ForkServers]:
    """The servers for a sweep's jobs on this host, which end with the `with` block."""
    with tempfile.TemporaryDirectory(prefix="kernelsweep-servers-", ignore_cleanup_errors=True) as folder:
        servers = ForkServers(Path(folder), with_nvcc(os.environ))
        try:
            yield servers
        finally:
            servers.stop()


def start_ahead(root: Path, jobs: Sequence[Job], servers: ForkServers | None = None) -> None:
    """Starts the servers that this host's jobs will use most, and tells the jobs.

    Without `servers`, they end with this process. Any that the process above it has started already are used.
    """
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
    for files in {run.files for job in local for run in job.all_runs if run.preload and run.preload.modules}:
        drop_bytecode(map(Path, files.digests))
    if not servers:
        atexit.register((stack := ExitStack()).close)
        if inherited := os.environ.pop(SERVERS_VARIABLE, None):
            stack.callback((servers := ForkServers(Path(inherited), with_nvcc(os.environ))).stop)
        else:
            servers = stack.enter_context(shared_servers())
    for (settings, is_observed), _ in uses.most_common(_MOST_SHARED):
        # Only the job may know a path, or the server may be there already. The job reports any other problem.
        with suppress(KeyError, OSError, UnusableOutput, observer.Unobservable):
            servers.start(settings.filled({ROOT: str(root)}), is_observed)
    for job in local:
        job.shared_servers = str(servers.folder)


def can_fork_together(runs: Iterable[Run]) -> bool:
    """Whether arms that are compared may all be forked. If not, none is, since a fork's times differ a little.

    All forks of one server have its memory layout, which on the host could favour one server's arm in every block.
    """
    distinct = {(run.process or run.key): run for run in runs}.values()
    if not all(run.preload for run in distinct):
        return False
    on_the_host = (run for run in distinct if not (run.gpu or TIMERS[run.options["timer"]].times_the_process))
    return len({(ServerSettings.of(run), run.build) for run in on_the_host}) <= 1


def _is_observing(run: Run) -> bool:
    return run.env.get(observer.OBSERVE_ENV, os.environ.get(observer.OBSERVE_ENV)) != "0"
