"""Runs Snakemake as `python -m snakemake` does, but with our Ctrl-C handler and our filter for its messages.

Snakemake itself prints a traceback at Ctrl-C until it has begun to start jobs.
"""

import runpy
import signal
import sys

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


if __name__ == "__main__":
    install_ctrl_c_handler(needs_cleanup=_may_have_jobs)
    _run_snakemake()
