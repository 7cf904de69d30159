"""Builds the CUPTI injection library, and attaches it to an unmodified program."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.activities import ProcessTrace
from kernelsweep.formats.trace_log import read_trace, tells_of_own_client
from kernelsweep.tools.cuda_toolkit import Cupti


def compile_command(cupti: Cupti, source: str, out: str) -> tuple[str, ...]:
    includes = [f"-I{folder}" for folder in cupti.include_folders]
    libraries = cupti.library.parent
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lcupti", "-pthread"]
    return ("c++", "-std=c++17", "-O2", "-shared", "-fPIC", *includes, source, "-o", out, *linking)


def tracing_env(library: Path, folder: Path, watches_unified_memory: bool) -> dict[str, str]:
    # NVTX goes through our library too. A program that brings its own libcupti, as PyTorch does,
    # would otherwise send its ranges to a second copy that nobody reads.
    return {
        "CUDA_INJECTION64_PATH": str(library),
        "NVTX_INJECTION64_PATH": str(library),
        "KERNELSWEEP_TRACE_FOLDER": str(folder),
        **({"KERNELSWEEP_TRACE_UNIFIED": "1"} if watches_unified_memory else {}),
    }


def read_traces(folder: Path) -> list[ProcessTrace]:
    """One trace for each process that used CUDA."""
    traces = [read_trace(lines, process) for process, lines in enumerate(_files(folder))]
    if not traces:
        raise UnusableOutput("the program never used CUDA. For a host kernel, set device: cpu")
    return traces


def met_another_client(folder: Path) -> bool:
    """Unlike `read_traces`, this works on what a crash has left."""
    return any(map(tells_of_own_client, _files(folder)))


def _files(folder: Path) -> Iterator[Iterable[str]]:
    for path in sorted(folder.glob("trace-*")):
        with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
            yield lines
