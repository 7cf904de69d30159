"""Errors whose message is meant for the user, and so needs no traceback."""

import difflib
from collections.abc import Iterable

KeyPath = tuple[str | int, ...]


class KernelsweepError(Exception):
    """Stops the run. The message names the cause and the remedy."""


class ConfigError(KernelsweepError):
    def __init__(self, where: KeyPath, problem: str) -> None:
        self.where = where
        dotted = ".".join(map(str, where))
        super().__init__(f"{dotted}: {problem}" if dotted else problem)


class UnusableOutput(Exception):
    """A program or tool ran, but what it left is no measurement. The message is the cell's reason."""


def suggestion(name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Known: {', '.join(choices[:20])}." if choices else "None is defined."
