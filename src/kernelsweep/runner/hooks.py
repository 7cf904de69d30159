"""Runs the config's hooks: `before` when a host starts measuring, and `after` when it stops, for whatever reason.

What `after` needs is on disk before `before` starts, so that it survives a SIGKILL. Every measuring job holds a shared
lock, and any process that finds the lock free may run `after`.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kernelsweep.config.placeholder_syntax import fill_command
from kernelsweep.config.shell_scripts import UnsafeShellValue
from kernelsweep.errors import KernelsweepError
from kernelsweep.host.cleanup import JOB_ENV
from kernelsweep.host.process import describe_exit
from kernelsweep.readers.text import output_text
from kernelsweep.runner.stop_on_signal import defer_signals, is_sweep_alive
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.jobs import Hooks, Job
from kernelsweep.store.locks import FileLock, exclusively
from kernelsweep.store.progress import has_unfinished_jobs_besides, is_running

_PENDING_FILE = "after.json"


class HookFailed(KernelsweepError):
    """A hook failed. The host is not in the state that the config asks for, so nothing may be measured."""


class HostHooks:
    """Runs this host's `before` and `after` hooks, once for all the jobs that measure on it together."""

    def __init__(self, root: Path) -> None:
        host = socket.gethostname()
        self._root = root
        self._folder = root / layout.HOOKS / host
        self._pending_file = self._folder / _PENDING_FILE
        self._measuring_lock = self._folder / "measuring.lock"
        self._hook_lock = self._folder / "turn.lock"
        # Among the job files, so that it lasts for one sweep.
        self._failure = root / layout.JOBS / f"hook-failed-on-{host}"

    @contextmanager
    def around(self, job: Job) -> Iterator[None]:
        """Ensures that `before` has run, and runs `after` at the end unless other jobs still need the host."""
        if job.hooks is None:
            yield
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        stays_in_effect = False
        try:
            with self._measuring() as lock:
                with defer_signals(), exclusively(self._hook_lock):
                    if lock.acquire(wait=False):
                        self._prepare(job.hooks, job.sweep)
                    lock.acquire(shared=True)
                yield
            # Only a sweep on this host can run `after` itself if the other jobs never start.
            stays_in_effect = is_sweep_alive(self._root) and has_unfinished_jobs_besides(self._root, job)
        finally:
            if not stays_in_effect:
                self.restore_or_warn()

    def restore_after_a_kill(self) -> None:
        """Runs the `after` hook that a killed sweep left pending."""
        if self._pending_file.exists():
            # The killed sweep's jobs may still be exiting.
            with exclusively(self._measuring_lock):
                pass
            self._restore()

    def restore_or_warn(self) -> None:
        try:
            self._restore()
        except HookFailed as failure:
            print(f"kernelsweep: {failure}", file=sys.stderr, flush=True)

    def _restore(self) -> None:
        if self._pending_file.exists():
            with defer_signals(), exclusively(self._hook_lock), self._measuring() as lock:
                if lock.acquire(wait=False):
                    self._run_after()

    @contextmanager
    def _measuring(self) -> Iterator[FileLock]:
        """The lock that the measuring jobs share, not yet taken."""
        with self._measuring_lock.open("a+b") as file, FileLock(file.fileno()) as lock:
            yield lock

    def _prepare(self, hooks: Hooks, sweep: str) -> None:
        if self._failure.exists():
            raise HookFailed(os.fsdecode(self._failure.read_bytes()))
        if self._pending_file.exists() and _PendingHook.read(self._pending_file).sweep == sweep:
            return
        try:
            self._run_after()
            self._output_of("before").write_bytes(b"")
            self._write_pending(hooks, in_effect_for=None)
            if hooks.before:
                self._run("before", fill_command(hooks.before, {}), hooks.timeout, "Nothing is measured without it")
            self._write_pending(hooks, in_effect_for=sweep)
        except HookFailed as failure:
            write_atomically(self._failure, os.fsencode(str(failure)))
            raise

    def _write_pending(self, hooks: Hooks, in_effect_for: str | None) -> None:
        write_atomically(
            self._pending_file, json.dumps(_PendingHook(in_effect_for, hooks.after, hooks.timeout)._asdict()).encode()
        )

    def _run_after(self) -> None:
        if not self._pending_file.exists():
            return
        if (pending := _PendingHook.read(self._pending_file)).timeout is None:
            problem = f"{self._pending_file} is damaged, so the after hook of a stopped sweep was not run"
            print(f"kernelsweep: warning: {problem}. Check that this host is as it should be.", file=sys.stderr)
            self._pending_file.unlink()
            return
        for name in ("before", "after"):
            _wait_for_orphaned_hook(self._output_of(name), pending.timeout)
        if pending.after:
            state = os.fsdecode(self._output_of("before").read_bytes().replace(b"\0", b"").rstrip(b"\r\n"))
            remedy = f"Every run tries it first. If you restore the machine by hand, delete {self._pending_file}"
            try:
                command = fill_command(pending.after, {"state": state})
            except UnsafeShellValue as problem:
                raise HookFailed(f"the after hook did not run: {problem} {remedy}.") from None
            self._run("after", command, pending.timeout, remedy)
        self._pending_file.unlink()

    def _run(self, name: str, command: Sequence[str], timeout: float, remedy: str) -> None:
        if problem := _run_hook(command, self._root, timeout, self._output_of(name)):
            raise HookFailed(f"the {name} hook, {shlex.join(command)}, {problem}. {remedy}.")

    def _output_of(self, name: str) -> Path:
        return self._folder / f"{name}.out"


def unrestored_hosts(root: Path) -> Iterator[str]:
    """A warning for each host whose `after` failed or was cut off. None during a sweep, which will still run it."""
    for pending in [] if is_running(root) else sorted((root / layout.HOOKS).glob(f"*/{_PENDING_FILE}")):
        # A job that outlasts its sweep may run the hook and remove the file at any moment.
        with suppress(FileNotFoundError):
            if (saved := _PendingHook.read(pending)).after or saved.timeout is None:
                problem = f"the after hook failed or never ran on {pending.parent.name}, which may not be restored"
                yield f"{problem}. The next run there tries it first. See {pending.parent.relative_to(root)}/"


class _PendingHook(NamedTuple):
    """The `after` hook that a host still has to run, as saved on disk. Every field is None if the file is damaged."""

    # The sweep that `before` has succeeded for.
    sweep: str | None = None
    after: str | None = None
    timeout: float | None = None

    @classmethod
    def read(cls, path: Path) -> "_PendingHook":
        with suppress(ValueError, TypeError):
            return cls(**json.loads(path.read_bytes()))
        return cls()


def _run_hook(command: Sequence[str], cwd: Path, timeout: float, output: Path) -> str | None:
    """Runs a hook, and returns what went wrong, or None.

    Unlike a measured program, a hook may leave a service running. Its stdout goes straight to the file, so that it is
    not lost if this process is killed.
    """
    errors, env = output.with_suffix(".err"), {name: value for name, value in os.environ.items() if name != JOB_ENV}
    # New files, since a service that the hook started last time may still write to the old ones.
    for path in (output, errors):
        path.unlink(missing_ok=True)
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        try:
            # In a session of its own, a second Ctrl-C does not cut it short.
            process = psutil.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            return f"could not start: {error.strerror}"
    write_atomically(pid_file := output.with_suffix(".pid"), f"{process.pid} {process.create_time()}".encode())
    try:
        code = process.wait(timeout)
    except psutil.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"did not end within {timeout:g} s"
    finally:
        pid_file.unlink()
    last_lines = output_text(errors.read_bytes()).strip().splitlines()[-1:]
    return ": ".join([describe_exit(code), *(line[:300] for line in last_lines)]) if code else None


def _wait_for_orphaned_hook(output: Path, timeout: float) -> None:
    """Waits for a hook that outlived a killed job, and kills it at its time limit.

    If it ended after the next hook, it would undo that one's work.
    """
    if not (pid_file := output.with_suffix(".pid")).exists():
        return
    pid, started = map(float, pid_file.read_text().split())
    with suppress(psutil.Error, ProcessLookupError):
        orphan = psutil.Process(int(pid))
        # The pid may have been reused since.
        while abs(orphan.create_time() - started) < 2 and orphan.status() != psutil.STATUS_ZOMBIE:
            if time.time() > started + timeout:
                os.killpg(orphan.pid, signal.SIGKILL)
            time.sleep(0.05)
    pid_file.unlink()
