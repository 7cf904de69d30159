"""Builds the tracer, a CUPTI injection library, and attaches it to an unmodified program."""

import os
import shlex
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kernelsweep.backends.nvidia.toolkit import NO_CUPTI, Cupti, find_cupti
from kernelsweep.harness import TRACER_SOURCE
from kernelsweep.host.failure_reasons import MachineFault, describe, with_error_line
from kernelsweep.host.file_digests import digest_file, digest_value
from kernelsweep.host.process import printed_version, run_process
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.locks import exclusively

_TIMEOUT_SECONDS = 1800


def tracer_library(root: Path) -> Path:
    """The tracer's library, which the first job that needs it builds. Raises MachineFault if that fails.

    It is built where it runs, since a cluster's login node may have no CUPTI, or another version.
    """
    if isinstance(built := _build(root), str):
        raise MachineFault(f"on {os.uname().nodename}, {built}")
    return built


def build_ahead(root: Path, runs: Iterable[Run]) -> None:
    """Builds the tracer now if one of these runs may need it. A failure is left for that run to report."""
    if any(run.uses_cupti or run.stage == "profile" for run in runs):
        _build(root)


def tracer_key(cupti: Cupti) -> str:
    """The name of the build folder of the tracer for this CUPTI and the compiler on PATH."""
    digests = [digest_file(path) for path in sorted(map(str, TRACER_SOURCE.parent.glob("*pp")))]
    return digest_value(["tracer", str(cupti.library), cupti.version, printed_version("c++"), digests])


def compile_command(cupti: Cupti, source: str, out: str) -> tuple[str, ...]:
    includes = [f"-I{folder}" for folder in cupti.include_folders]
    libraries = cupti.library.parent
    linking = [f"-L{libraries}", "-Xlinker", f"-rpath={libraries}", f"-l:{cupti.library.name}", "-pthread"]
    # NVTX unloads a library that does not take its ranges, while CUPTI may still call into it.
    linking.append("-Wl,-z,nodelete")
    return ("c++", "-std=c++17", "-O2", "-shared", "-fPIC", *includes, source, "-o", out, *linking)


def tracing_env(library: Path, folder: Path, is_full: bool) -> dict[str, str]:
    """The environment variables that make a program load the tracer and write its trace to `folder`."""
    # NVTX goes through our library too. A program that brings its own libcupti, as PyTorch does,
    # would otherwise send its ranges to a second copy that nobody reads.
    return {
        "CUDA_INJECTION64_PATH": str(library),
        "NVTX_INJECTION64_PATH": str(library),
        "KERNELSWEEP_TRACE_FOLDER": str(folder),
        **({"KERNELSWEEP_TRACE_FULL": "1"} if is_full else {}),
    }


@cache
def _build(root: Path) -> Path | str:
    """The tracer's library, or the reason why it cannot be built."""
    if not (cupti := find_cupti()):
        return NO_CUPTI
    folder = BuildFolder(root, tracer_key(cupti))
    folder.path.parent.mkdir(parents=True, exist_ok=True)
    with exclusively(folder.path.with_suffix(".lock")):
        if not folder.is_intact():
            folder.clear()
            command = compile_command(cupti, str(TRACER_SOURCE), str(folder.out))
            if (finished := run_process(command, timeout=_TIMEOUT_SECONDS)).crash:
                (log := folder.path / "build.log").write_text(describe(shlex.join(command), finished), "utf-8")
                problem = with_error_line(f"the CUPTI tracer did not build: {finished.crash}", finished)
                return f"{problem}. See {log.relative_to(root)}"
            folder.mark_built({}, makes_out=True)
    return folder.out
