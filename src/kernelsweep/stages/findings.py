"""What one job of a sweep finds out about its host, so that no other job spends a process on it again."""

import socket
from pathlib import Path

from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.tools.digests import digest_value


class Findings:
    def __init__(self, root: Path) -> None:
        # Emptied when a sweep starts, so a machine that was mended is tried again.
        self._folder = root / layout.JOBS / "findings" / socket.gethostname()

    def note(self, finding: str, *subject: object) -> None:
        write_atomically(self._folder / digest_value(subject), finding.encode(errors="replace"))

    def recall(self, *subject: object) -> str | None:
        path = self._folder / digest_value(subject)
        return path.read_text("utf-8") if path.exists() else None
