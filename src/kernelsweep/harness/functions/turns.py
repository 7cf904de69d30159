"""A process's side of a wave: it prepares beside the others, and then waits for its turn to measure alone."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from kernelsweep.harness.fork_server import DONE, OBSERVER_LOG, TURN_VARIABLE, WAITING
from kernelsweep.harness.functions.libraries import free_cached_memory


def is_in_a_wave() -> bool:
    return TURN_VARIABLE in os.environ


@cache
def wait_for_turn() -> None:
    """Returns once every other process of the wave sleeps. After the first call, it returns at once."""
    _wait()


def end_turn() -> None:
    """Returns once the whole wave has measured, since ending a CUDA context would disturb it."""
    wait_for_turn()
    _wait()


def announce_the_exit() -> None:
    """Says that all output is written, and that nothing is left but to exit with 0."""
    # The observer logs the loaded libraries only at the exit.
    if is_in_a_wave() and OBSERVER_LOG not in os.environ:
        os.write(int(os.environ[TURN_VARIABLE]), DONE)


@contextmanager
def alone_while_tuning() -> Iterator[None]:
    """Waits for the turn as soon as the code times something, since an autotuner needs a quiet GPU to choose well."""
    if not ((torch := sys.modules.get("torch")) and is_in_a_wave()):
        yield
        return
    if torch.backends.cudnn.benchmark:
        wait_for_turn()
    record = torch.cuda.Event.record

    def record_alone(*arguments: Any, **keywords: Any) -> Any:
        wait_for_turn()
        return record(*arguments, **keywords)

    torch.cuda.Event.record = record_alone
    try:
        yield
    finally:
        torch.cuda.Event.record = record


def _wait() -> None:
    if is_in_a_wave():
        free_cached_memory()
        connection = int(os.environ[TURN_VARIABLE])
        os.write(connection, WAITING)
        os.read(connection, 1)
