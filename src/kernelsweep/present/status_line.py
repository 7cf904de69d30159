"""A line at the foot of a terminal that is redrawn in place, and makes way for whatever else is printed."""

import os
import sys
import threading
from contextlib import suppress
from typing import Any, TextIO

_ERASE_LINE = "\r\x1b[K"
_STDERR = 2


class StatusLine:
    """The redrawn line on stderr. Each redraw is a single write, so that it takes no CPU time from a timing."""

    def __init__(self) -> None:
        # Reentrant, since a signal handler may print in the middle of a write.
        self._lock = threading.RLock()
        self._shown = ""
        self._is_mid_line = False
        self._is_closed = False

    def share_the_terminal(self) -> None:
        """Makes all that this process prints to a terminal erase the line first."""
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) and stream.isatty():
                setattr(sys, name, _SharedStream(stream, self))

    def show(self, text: str) -> None:
        with self._lock, suppress(OSError):
            # A line that wraps could not be erased. Some terminals report no width.
            text = text[: (os.get_terminal_size(_STDERR).columns or 80) - 2]
            if text != self._shown and not (self._is_mid_line or self._is_closed):
                # The space sets it off from the output of a rule that has no log.
                os.write(_STDERR, f"{_ERASE_LINE}{text} ".encode(errors="replace"))
                self._shown = text

    def write_above(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self._erase()
            self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line
            written = stream.write(text)
            stream.flush()
            return written

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._erase()

    def _erase(self) -> None:
        if self._shown:
            self._shown = ""
            with suppress(OSError):
                os.write(_STDERR, _ERASE_LINE.encode())


class _SharedStream:
    """A stream that prints above the status line."""

    def __init__(self, stream: TextIO, line: StatusLine) -> None:
        self._stream = stream
        self._line = line

    def write(self, text: str) -> int:
        return self._line.write_above(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def can_redraw() -> bool:
    """Whether stderr is a terminal that can erase a line, and this process is not one of its background jobs."""
    if not os.isatty(_STDERR) or os.environ.get("TERM") == "dumb":
        return False
    try:
        return os.tcgetpgrp(_STDERR) == os.getpgrp()
    except OSError:
        # It is not this process's controlling terminal, so there is no background.
        return True
