"""Builds the CUPTI injection library, and attaches it to an unmodified program."""

from pathlib import Path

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
