"""File locks, which a kill cannot leave behind."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelsweep.errors import KernelsweepError


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Waits for its turn."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    """Whether somebody has it exclusively."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return not try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def lock_project(path: Path) -> int:
    """Until this process ends."""
    lock = os.open(path, os.O_RDWR | os.O_CREAT)
    if not try_lock(lock):
        who = os.read(lock, 200).decode(errors="replace")
        remedy = "Wait for it, or stop it. `kernelsweep status` shows how far it is"
        raise KernelsweepError(f"Another sweep is running in {path.parents[2]}{who and f' ({who})'}. {remedy}.")
    return lock
