"""The harness, which checks and measures a user's kernel: `run` and `Cell` for Python, and a header for C++.

    from kernelsweep import harness

    def set_up(cell):
        x = cell.random_input(cell.integer("n"), torch.float32)
        cell.measure(lambda: x * 2, reference=lambda: x.double() * 2)

    harness.run(set_up, torch)

It needs only the standard library, so any Python 3.10 or newer can import it. The package also holds the program
that measures a `call`, the fork server, the CUPTI tracer, and the observer that logs which files a program reads.
"""

from pathlib import Path

from kernelsweep.harness.python.cell import Cell
from kernelsweep.harness.python.protocol import DEVICE_VARIABLE, run

__all__ = [
    "DEVICE_VARIABLE",
    "FORK_SERVER_SOURCE",
    "INCLUDE_FOLDER",
    "OBSERVER_SOURCE",
    "PYTHON_SOURCES",
    "TRACER_SOURCE",
    "VERSION",
    "Cell",
    "run",
]

# Raise it only when checking or measuring changes: every machine that can run a harness cell then measures it again.
VERSION = "2"
INCLUDE_FOLDER = Path(__file__).parent / "include"
PYTHON_SOURCES = tuple(sorted(map(str, Path(__file__).with_name("python").glob("[!.]*.py"))))
TRACER_SOURCE = Path(__file__).parent / "cupti_tracer" / "tracer.cpp"
FORK_SERVER_SOURCE = Path(__file__).parent / "fork_server.py"
OBSERVER_SOURCE = Path(__file__).parent / "file_observer" / "observer.c"
