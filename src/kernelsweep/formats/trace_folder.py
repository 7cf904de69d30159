"""The folder in which the tracer leaves a file for each process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.process_trace import ProcessTrace
from kernelsweep.formats.trace_log import read_trace

_CHUNK_BYTES = 1 << 20


def read_traces(folder: Path) -> list[ProcessTrace]:
    """One trace for each process that used CUDA."""
    traces = [read_trace(iter(partial(file.read, _CHUNK_BYTES), b""), n) for n, file in enumerate(_files(folder))]
    if not traces:
        raise UnusableOutput("the program never used CUDA. For a host kernel, set device: cpu")
    return traces


def met_another_client(folder: Path) -> bool:
    """Unlike `read_traces`, this works on what a crash has left."""
    return any(line in (b"client\n", b"displaced\n") for file in _files(folder) for line in file)


def _files(folder: Path) -> Iterator[BinaryIO]:
    for path in sorted(folder.glob("trace-*")):
        with path.open("rb") as file:
            yield file
