"""Runs a hook. Unlike a measured program, it may leave a service running behind it."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from kernelsweep.formats.text import plain_text
from kernelsweep.store.atomic import write_atomically
from kernelsweep.tools.process import describe_exit
from kernelsweep.tools.strays import MARK


def run_hook(command: Sequence[str], cwd: Path, timeout: float, output: Path) -> str | None:
    """What went wrong, or None. Its stdout goes straight to the file, where a kill of ours cannot lose it."""
    errors, env = output.with_suffix(".err"), {name: value for name, value in os.environ.items() if name != MARK}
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
    write_atomically(note := output.with_suffix(".pid"), f"{process.pid} {process.create_time()}".encode())
    try:
        code = process.wait(timeout)
    except psutil.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"did not end within {timeout:g} s"
    finally:
        note.unlink()
    last_words = plain_text(errors.read_bytes()).strip().splitlines()[-1:]
    return ": ".join([describe_exit(code), *(line[:300] for line in last_words)]) if code else None


def wait_for_survivor(output: Path, timeout: float) -> None:
    """A hook outlives a SIGKILL of ours, and would undo the next one's work if it ended after it."""
    if not (note := output.with_suffix(".pid")).exists():
        return
    pid, started = map(float, note.read_text().split())
    with suppress(psutil.Error, ProcessLookupError):
        survivor = psutil.Process(int(pid))
        # The number may have gone to another process since.
        while abs(survivor.create_time() - started) < 2 and survivor.status() != psutil.STATUS_ZOMBIE:
            if time.time() > started + timeout:
                os.killpg(survivor.pid, signal.SIGKILL)
            time.sleep(0.05)
    note.unlink()
