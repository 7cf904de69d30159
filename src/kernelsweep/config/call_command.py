"""Turns `call` and the settings that go with it into the command of a batch program.

The filled-in command is part of the keys of stored results, so its spelling must not change.
"""

import shlex

from kernelsweep.config.models import Check, Settings
from kernelsweep.model.builds_and_runs import CALL_PROGRAM

# The settings that name a function.
FUNCTIONS = ("call", "inputs", "reference", "init")
# The same folder as {cache}, under a name that an axis called `cache` does not replace.
CALL_CACHE = "call.cache"


def call_command(settings: Settings, check: Check | None) -> str:
    words = [settings.python, "-m", CALL_PROGRAM]
    for role in FUNCTIONS:
        if written := getattr(settings, role):
            source, _, name = written.rpartition(":")
            words += [f"--{role}", f"./{source}" if source.startswith("-") else source, name]
    words += [f"--mutates={position}" for position in sorted(set(settings.mutates))]
    if settings.backward:
        words.append(f"--backward={'only' if settings.backward == 'only' else 'both'}")
    for name in ("rtol", "atol"):
        if check and (tolerance := getattr(check, name)) is not None:
            words.append(f"--{name}={float(tolerance)!r}")
    return shlex.join([*words, f"--cache={{{CALL_CACHE}}}", "{cells}"])
