"""Builds the CUPTI injection library, and attaches it to an unmodified program."""

import os
from pathlib import Path

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.trace_log import ProcessTrace, read_trace
from kernelsweep.tools.cuda_toolkit import Cupti


def compile_command(cupti: Cupti, source: str, out: str) -> tuple[str, ...]:
    includes = [f"-I{folder}" for folder in cupti.include_folders]
    libraries = cupti.library.parent
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lcupti", "-pthread"]
    return ("c++", "-std=c++17", "-O2", "-shared", "-fPIC", *includes, source, "-o", out, *linking)


def tracing_env(library: Path, folder: Path) -> dict[str, str]:
    # NVTX goes through our library too. A program that brings its own libcupti, as PyTorch does,
    # would otherwise send its ranges to a second copy that nobody reads.
    return {
        "CUDA_INJECTION64_PATH": str(library),
        "NVTX_INJECTION64_PATH": str(library),
        "KERNELSWEEP_TRACE_FOLDER": str(folder),
    }


def read_traces(folder: Path) -> list[ProcessTrace]:
    """One trace for each process that used CUDA."""
    traces = []
    for name in sorted(os.listdir(folder)):
        if name.startswith("trace-"):
            with open(folder / name, encoding="utf-8", errors="replace", newline="\n") as lines:
                traces.append(read_trace(lines))
    if not traces:
        raise UnusableOutput("the program never used CUDA. For a host kernel, set device: cpu")
    return traces
