"""Shows a command as one shell line, with its folder and variables, and with placeholders such as {out} for paths."""

import re
import shlex
from collections.abc import Iterable, Mapping

from kernelsweep.model.path_placeholders import ROOT, show_marks


def shell_line(env: Mapping[str, str], words: Iterable[str], cwd: str | None) -> str:
    def quoted(word: str) -> str:
        shown = show_marks(word)
        return shown if re.fullmatch(r"[\w@%+=:,./{}-]+", shown) else shlex.quote(shown)

    move = [] if cwd in (None, ROOT) else ["cd", quoted(cwd or ""), "&&"]
    return " ".join([*move, *(f"{name}={quoted(value)}" for name, value in env.items()), *map(quoted, words)])
