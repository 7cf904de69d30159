"""Runs a study's sweep in `.kernelsweep/`, as a process of its own, and one at a time."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from kernelsweep.comparing.study import Study
from kernelsweep.config.project_skeleton import CONFIG
from kernelsweep.errors import KernelsweepError
from kernelsweep.model.stage_registry import RUN_STAGES
from kernelsweep.runner.fork_servers import SERVERS_VARIABLE, ForkServers, shared_servers, start_ahead
from kernelsweep.snakemake import COMPARING_VARIABLE, RERUN_VARIABLE
from kernelsweep.store import layout
from kernelsweep.store.locks import FileLock

PROJECT = Path(".kernelsweep")
# A terminal sends Ctrl-C to the sweep too, and a second one would cut its clean-up short.
_SECONDS_BEFORE_FORWARDING = 1.5


@contextmanager
def locked_project() -> Iterator[int]:
    """Creates the project folder, and keeps other comparisons out of it. Yields the lock's descriptor."""
    if os.environ.get(COMPARING_VARIABLE) == str(PROJECT.absolute()):
        raise KernelsweepError(
            "An arm has started a comparison of its own, which would wait for ever. "
            'In a script, put the call under `if __name__ == "__main__":`.'
        )
    (PROJECT / CONFIG).parent.mkdir(parents=True, exist_ok=True)
    with (PROJECT / "compare.lock").open("ab") as file, FileLock(file.fileno()) as lock:
        if not lock.acquire(wait=False):
            print("kernelsweep: waiting for another comparison in this folder.", file=sys.stderr, flush=True)
            lock.acquire()
        (PROJECT / ".gitignore").write_text("*\n")
        yield lock.descriptor


def run_sweep(study: Study, lock: int, meanwhile: Callable[[], object] = lambda: None) -> None:
    """Brings the summary up to date for this study, or raises. `meanwhile` is called while the sweep starts."""
    (PROJECT / CONFIG).write_text(study.config_text(PROJECT), "utf-8")
    env = {**os.environ, COMPARING_VARIABLE: str(PROJECT.absolute()), RERUN_VARIABLE: "{}" * study.options.rerun}
    command = [sys.executable, "-P", "-m", "kernelsweep.cli", "run", str(layout.SUMMARY)]
    quiet = subprocess.DEVNULL
    has_calls = any("call" in settings for settings in study.kernels.values())
    with _deferred_signals() as received, shared_servers() if has_calls else nullcontext() as servers:
        env |= {SERVERS_VARIABLE: str(servers.folder)} if servers else {}
        # The sweep shares the lock, so that it stays locked if this process is killed.
        with subprocess.Popen(command, cwd=PROJECT, env=env, stdin=quiet, stdout=quiet, pass_fds=[lock]) as sweep:
            threading.Thread(target=_forward, args=(received, sweep), daemon=True).start()
            if servers:
                _start_importing(study, servers)
            meanwhile()
    if sweep.returncode in (-signal.SIGINT, 128 + signal.SIGINT):
        raise KeyboardInterrupt
    if sweep.returncode:
        raise KernelsweepError(f"The comparison did not finish. Its logs are in {PROJECT / layout.LOGS}/.")


def _start_importing(study: Study, servers: ForkServers) -> None:
    """Plans the sweep here too, so that the libraries' imports need not wait until Snakemake has started."""
    from kernelsweep.plan.rerun_decisions import Forced
    from kernelsweep.plan.sweep import plan_sweep

    root, forced = Path.cwd() / PROJECT, Forced(frozenset(RUN_STAGES if study.options.rerun else ()))
    # The sweep reports any mistake.
    with suppress(KernelsweepError, OSError):
        start_ahead(root, [*plan_sweep(root, forced=forced).jobs.values()], servers)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that would end this process, and acts on the first when the sweep has stopped."""
    received: list[int] = []
    earlier = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Only the main thread can set a handler.
        with suppress(ValueError):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, lambda arrived, _: received.append(arrived))
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received[:1] == [signal.SIGINT]:
        raise KeyboardInterrupt
    if received:
        signal.raise_signal(received[0])


def _forward(received: list[int], sweep: "subprocess.Popen[bytes]") -> None:
    """Passes a signal on to the sweep, which does not get one that was sent to this process alone."""
    while sweep.returncode is None and not received:
        time.sleep(0.1)
    if received:
        time.sleep(_SECONDS_BEFORE_FORWARDING * (received[0] == signal.SIGINT))
        sweep.send_signal(received[0])
