"""Errors whose message is meant for the user, and helpers that report them without a traceback."""

import difflib
import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

# The keys and list indices that lead to a value in the config.
KeyPath = tuple[str | int, ...]

UNSEEN_WORK_REMEDY = (
    "Set timing.timer: latency, or without a harness output or wall, and leave profile and trace out of the stages"
)
FULL_DISK_REMEDY = "Make room and run again: finished cells are kept"


class KernelsweepError(Exception):
    """An error that stops the run. Its message names the cause and the remedy."""


class ConfigError(KernelsweepError):
    """An error in the config, with the path of the key at fault."""

    def __init__(self, where: KeyPath, problem: str) -> None:
        self.where = where
        self.problem = problem
        dotted = ".".join(map(str, where))
        super().__init__(f"{dotted}: {problem}" if dotted else problem)


class UnusableOutput(Exception):
    """Output of a program or tool that is not a valid measurement. The message becomes the cell's `reason`."""


class SomeCallsEmpty(UnusableOutput):
    """A trace in which some calls of the region did work on the GPU, and others none."""


@contextmanager
def plain_exit() -> Iterator[None]:
    """Ends the process without a traceback at Ctrl-C, or at an error that is not a bug in kernelsweep."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except (KernelsweepError, OSError) as error:
        # The log may be on the disk that is full.
        with suppress(OSError):
            print(f"kernelsweep: {_message_for(error)}", file=sys.stderr, flush=True)
        sys.exit(2)


def _message_for(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    message = ": ".join(map(str, filter(None, (error.filename, error.strerror or error))))
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{message}. " + (f"The disk is full. {FULL_DISK_REMEDY}." if is_full else "Fix that, and run again.")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint for a misspelt name: the closest known name, or else a list of them."""
    choices = sorted(known)
    spellings = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean '{spellings[nearest[0]]}'?"
    return f"Known: {', '.join(choices[:20])}." if choices else "None is defined."


class CheckFailed(Exception):
    """A failed check of `kernelsweep doctor`, with the problem as its message and a remedy for the user."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy
