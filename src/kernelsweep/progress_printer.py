"""Prints a running sweep's progress in whole lines, ever less often, which suits a terminal and a log file."""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from kernelsweep.analysis.progress import progress_line
from kernelsweep.store.tallies import read_progress

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 60


def print_progress(root: Path) -> None:
    """In the background, until every job has ended."""
    threading.Thread(target=_print_until_done, args=[root], daemon=True).start()


def _print_until_done(root: Path) -> None:
    started, last_line, last_time = time.monotonic(), "", 0.0
    while True:
        time.sleep(min(max((time.monotonic() - started) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        with suppress(OSError):
            jobs = read_progress(root)
            if all(job.has_ended for job in jobs):
                return
            line = progress_line(jobs, time.time())
            if line != last_line or time.monotonic() - last_time >= _LONGEST_PAUSE:
                sys.stderr.write(f"[{time.strftime('%H:%M:%S')}] progress: {line}\n")
                last_line, last_time = line, time.monotonic()
