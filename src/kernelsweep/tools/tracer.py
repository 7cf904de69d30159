"""Attaches the CUPTI injection library to an unmodified program."""

from pathlib import Path


def tracing_env(library: Path, folder: Path, watches_unified_memory: bool) -> dict[str, str]:
    # NVTX goes through our library too. A program that brings its own libcupti, as PyTorch does,
    # would otherwise send its ranges to a second copy that nobody reads.
    return {
        "CUDA_INJECTION64_PATH": str(library),
        "NVTX_INJECTION64_PATH": str(library),
        "KERNELSWEEP_TRACE_FOLDER": str(folder),
        **({"KERNELSWEEP_TRACE_UNIFIED": "1"} if watches_unified_memory else {}),
    }
