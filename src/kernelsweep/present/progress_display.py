"""Shows the progress of a running sweep on stderr, from a background thread."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kernelsweep.present.progress import format_duration, progress_line, short_progress_line, work_done
from kernelsweep.present.status_line import StatusLine, can_redraw
from kernelsweep.store.progress import JobProgress, read_progress

_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 2, 60
_REDRAW_SECONDS, _MAX_QUIET_PAUSE_SECONDS = 0.5, 300
# Host timings run meanwhile, so with many jobs to read the display slows down.
_MAX_SHARE_OF_A_CORE = 0.005


class ProgressDisplay:
    """The display of `kernelsweep run`: one redrawn line on a terminal, and elsewhere a few whole lines."""

    def __init__(self, jobs: Callable[[], list[JobProgress]], activity: Callable[[], str], may_redraw: bool) -> None:
        """`activity` says what goes on while no measuring job is left."""
        self._jobs = jobs
        self._activity = activity
        self._may_redraw = may_redraw
        self._started = time.monotonic()
        self._last_line_at, self._last_line = 0.0, ""
        self._stopped = threading.Event()
        self._line = StatusLine()
        if may_redraw:
            self._line.share_the_terminal()
        threading.Thread(target=self._show_until_stopped, daemon=True).start()

    def stop(self) -> None:
        """Erases the display, and prints one line that says how far the measuring came."""
        if self._stopped.is_set():
            return
        self._stopped.set()
        self._line.close()
        with suppress(OSError):
            jobs = self._jobs()
            if any(job.started for job in jobs):
                _print_line(f"{work_done(jobs)}; {format_duration(time.monotonic() - self._started)} in all")

    def _show_until_stopped(self) -> None:
        pause = _REDRAW_SECONDS
        while not self._stopped.wait(pause):
            before = time.thread_time()
            with suppress(OSError):
                self._show(time.monotonic() - self._started)
            pause = max(_REDRAW_SECONDS, (time.thread_time() - before) / _MAX_SHARE_OF_A_CORE)

    def _show(self, elapsed: float) -> None:
        if self._may_redraw and can_redraw():
            minutes, seconds = divmod(int(elapsed), 60)
            self._line.show(f"[{minutes}:{seconds:02}] {self._text(short_progress_line)}")
        # Each pause is half of the time so far, which makes 13 lines in ten minutes.
        elif elapsed - self._last_line_at >= _clamped(self._last_line_at / 2, _MAX_QUIET_PAUSE_SECONDS):
            self._last_line_at, text = elapsed, self._text(progress_line)
            # In a long run, a repeated line shows that it is still alive.
            if (text != self._last_line or elapsed > _MAX_PAUSE_SECONDS) and not self._stopped.is_set():
                _print_line(text)
            self._last_line = text

    def _text(self, describe: Callable[[list[JobProgress], float], str]) -> str:
        jobs = self._jobs()
        return self._activity() if all(job.has_ended for job in jobs) else describe(jobs, time.time())


def print_progress(root: Path) -> None:
    """Prints whole lines until every job has ended. They are frequent, since plain Snakemake's own lines bury them."""
    threading.Thread(target=_print_until_done, args=[root], daemon=True).start()


def _print_until_done(root: Path) -> None:
    started, last_line, last_time = time.monotonic(), "", 0.0
    while True:
        time.sleep(_clamped((time.monotonic() - started) / 10, _MAX_PAUSE_SECONDS))
        with suppress(OSError):
            jobs = read_progress(root)
            if all(job.has_ended for job in jobs):
                return
            line = progress_line(jobs, time.time())
            if line != last_line or time.monotonic() - last_time >= _MAX_PAUSE_SECONDS:
                _print_line(line)
                last_line, last_time = line, time.monotonic()


def _clamped(pause: float, longest: float) -> float:
    return min(max(pause, _MIN_PAUSE_SECONDS), longest)


def _print_line(text: str) -> None:
    sys.stderr.write(f"[{time.strftime('%H:%M:%S')}] progress: {text}\n")
