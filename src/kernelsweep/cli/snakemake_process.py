"""Runs Snakemake as `python -m snakemake` does, but with our Ctrl-C handler and our filter for its messages.

Snakemake itself prints a traceback at Ctrl-C until it has begun to start jobs.
"""

import gc
import runpy
import signal
import sys
import threading

from kernelsweep.cli.interrupts import install_ctrl_c_handler
from kernelsweep.errors import plain_exit
from kernelsweep.snakemake.messages import MessageFilter


def _may_have_jobs() -> bool:
    """Whether Snakemake's scheduler has started, after which it cancels its jobs at Ctrl-C."""
    # The scheduler installs a SIGTERM handler as it starts.
    return callable(signal.getsignal(signal.SIGTERM))


def _run_snakemake() -> None:
    (messages := MessageFilter(verbosity=sys.argv.count("--verbose"))).install()
    try:
        runpy.run_module("snakemake", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if messages.listener:
            with plain_exit():
                messages.listener.on_exit(has_succeeded=not ending.code)
        raise
    finally:
        # Python would wait up to a second for the timer that wakes Snakemake's scheduler.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and "JobScheduler" in repr(thread.function):
                thread.cancel()
        # Collecting the objects of all its modules takes a tenth of a second more.
        gc.freeze()


if __name__ == "__main__":
    install_ctrl_c_handler(needs_cleanup=_may_have_jobs)
    _run_snakemake()
