"""Runs Snakemake, kernelsweep's commands and their jobs in forks of preloaded parents.

Imports are two thirds of a small sweep's time. Each kind of process has a parent of its own, so that a worker holds no
pandas and a summary no matplotlib, as in a user's sweep.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from fork_client import parent_for, through_client
from kernelsweep.model.stage_registry import STAGES


def _ours(*names):
    return [f"kernelsweep.{name}" for name in names]


_PARQUET = ["pyarrow.compute", "numpy.ma", *_ours("results.parquet_cache", "results.write_parquet_tables")]
_PRELOADED = {
    "sweep": [
        *("snakemake.cli", "snakemake.workflow", "snakemake.report.html_reporter", "smart_open", "pandas"),
        *("snakemake.profiles", "snakemake.storage", "ctypes.util", "packaging.version", "platformdirs"),
        *_ours("snakemake.rule_inputs", "cli.command_line", "cli.status", "cli.gate", "cli.compare"),
    ],
    "worker": ["elftools.elf.elffile", *_ours(*(f"stages.{stage}" for stage in STAGES))],
    "tuning": _ours("tuning.search_loop", "stats.configuration_search"),
    "parquet": [*_PARQUET, *_ours("snakemake.work_files")],
    "drawing": [
        *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf"),
        *_ours("present.figures.draw_and_save", "present.report.page", "present.tables.markdown_latex_csv"),
    ],
}
# Taken before any test can change it. With one thread, as Snakemake gives its jobs, since a fork keeps only one.
_ENV = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def forked(command, with_jobs=True):
    """A command that does the same in a fork, or else the command itself."""
    program, *arguments = map(os.fspath, command)
    if program != sys.executable or not parent_for(arguments) or os.environ.get("KERNELSWEEP_TESTS_FORK") == "0":
        return command
    return through_client(_start_parents(), "all" if with_jobs else "first", arguments)


@cache
def _start_parents():
    """The folder of the parents' sockets."""
    # Not in TMPDIR, which may be too long for a socket's path.
    sockets = tempfile.mkdtemp(prefix="forks-", dir="/tmp")
    atexit.register(shutil.rmtree, sockets)
    for name, modules in _PRELOADED.items():
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{sockets}/{name}")
            listener.listen()
            command = [sys.executable, Path(__file__).with_name("fork_parent.py"), str(listener.fileno()), *modules]
            parent = subprocess.Popen(command, env=_ENV, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
        atexit.register(parent.communicate)
    return sockets
