"""Runs a hook. Unlike a measured program, it may leave a service running behind it."""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.formats.text import plain_text
from kernelsweep.tools.process import describe_exit


def run_hook(command: Sequence[str], cwd: Path, timeout: float, output: Path) -> str | None:
    """What went wrong, or None. Its stdout goes straight to the file, where a kill of ours cannot lose it."""
    errors = output.with_suffix(".err")
    # New files, since a service that the hook started last time may still write to the old ones.
    for path in (output, errors):
        path.unlink(missing_ok=True)
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        try:
            # In a session of its own, a second Ctrl-C does not cut it short.
            process = subprocess.Popen(
                command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            return f"could not start: {error.strerror}"
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"did not end within {timeout:g} s"
    last_words = plain_text(errors.read_bytes()).strip().splitlines()[-1:]
    return ": ".join([describe_exit(code), *(line[:300] for line in last_words)]) if code else None
