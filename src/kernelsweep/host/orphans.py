"""Kills the processes that a program leaves running, however they have detached themselves.

Linux reparents an orphan to the nearest ancestor that is a child subreaper, and this process becomes one. So whatever
is left of a program is among our own children, and one system call shows that there is nothing.
"""

import ctypes
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_KILL_TIMEOUT_SECONDS = 10
_WITHOUT_REAPING = os.WEXITED | os.WNOHANG | os.WNOWAIT

_is_adopting = False
# Children to leave alone: those that no program left behind, and those that cannot be killed.
_exempt: set[int] = set()


@contextmanager
def adopting() -> Iterator[None]:
    """Adopts orphans during the `with` block, and kills them at its end.

    Within it, every process must be started by `run_process`. What was started before is left alone.
    """
    global _is_adopting
    _exempt.update(_children())
    _is_adopting = _set_subreaper(True)
    try:
        yield
    finally:
        kill_all()
        _is_adopting = False
        _set_subreaper(False)


def exempt(pid: int) -> None:
    """Leaves this child of ours alone."""
    _exempt.add(pid)


def reap_ended(program: int) -> None:
    """Reaps the orphans that have ended while the program runs.

    The program may wait for a daemon of its own to vanish, which a zombie never does.
    """
    with suppress(ChildProcessError):
        while _is_adopting and (ended := os.waitid(os.P_ALL, 0, _WITHOUT_REAPING)) and ended.si_pid != program:
            os.waitpid(ended.si_pid, 0)
            _exempt.discard(ended.si_pid)


def kill_all() -> None:
    """Kills the adopted orphans, and returns once they are gone and no longer hold the GPU.

    The children of each are adopted and killed in turn.
    """
    deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
    while _is_adopting and (left := _children() - _exempt):
        for pid in left:
            try:
                os.kill(pid, signal.SIGKILL)
                # Its group too, or a chain of quick forks could stay ahead of us.
                if (group := os.getpgid(pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
            except PermissionError:
                _exempt.add(pid)
        if time.monotonic() > deadline:
            _exempt.update(left)
        elif not [pid for pid in left if os.waitpid(pid, os.WNOHANG)[0]]:
            time.sleep(0.0005)


def _children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, _WITHOUT_REAPING)
    except ChildProcessError:
        return set()
    try:
        return {*map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_bytes().split())}
    except FileNotFoundError:
        # Linux was built without that file. This reads all of /proc.
        return {child.pid for child in psutil.Process().children()}


def _set_subreaper(is_on: bool) -> bool:
    """Makes this process a child subreaper, or no longer one. Returns whether the system allows it."""
    arguments = map(ctypes.c_ulong, (is_on, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)
