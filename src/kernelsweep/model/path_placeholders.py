"""Placeholders ("marks") for the paths that differ between checkouts. Keys hold the marks; a worker fills them in."""

import re
import shlex
from collections.abc import Mapping, Sequence

# No real argument holds a NUL, so a mark cannot be mistaken for a user's text.
_ALL = [f"\0{name}\0" for name in ("project", "out", "scratch", "cells", "dataset", "harness", "cache")]
ROOT, OUT, SCRATCH, CELLS, DATASET, HARNESS, CACHE = _ALL
_MARK = re.compile("\0([a-z]+)\0")
_LIST = re.compile("\0<(.*?)\0>", re.DOTALL)
_LIST_OR_MARK = re.compile("(\0<.*?\0>|\0[a-z]+\0)", re.DOTALL)
_SEPARATOR = "\0,"


def join_for_shell(words: Sequence[str]) -> str:
    """Quotes a list that stands inside one word (CFLAGS={flags}). Paths are quoted once they are known."""
    if any("\0" in word for word in words):
        return f"\0<{_SEPARATOR.join(words)}\0>"
    return shlex.join(words)


def fill_marks(text: str, paths: Mapping[str, str]) -> str:
    """Replaces each mark with its path."""
    if "\0" not in text:
        return text
    text = _LIST.sub(lambda items: shlex.join(fill_marks(w, paths) for w in items[1].split(_SEPARATOR)), text)
    return _MARK.sub(lambda mark: paths[mark[0]], text)


def split_at_marks(text: str) -> list[str]:
    """Splits the text into literal text, at even indices, and each mark or list that holds marks, at odd ones."""
    return _LIST_OR_MARK.split(text)


def show_marks(text: str) -> str:
    """The text for display, with each mark as its name in braces, such as {out}."""
    return fill_marks(text, {m: f"{{{m[1:-1]}}}" for m in _ALL})
