"""Finds the parts of the CUDA toolkit on this machine."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.tools.process import run_process

NO_CUPTI = "CUPTI was not found. Set CUDA_HOME to a CUDA toolkit that has it"


class Cupti(NamedTuple):
    include_folders: tuple[Path, ...]
    library: Path
    version: str


def _toolkit_roots() -> Iterator[Path]:
    yield from (Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    if shutil.which("nvcc"):
        # The nvcc on PATH may be a wrapper script, so ask it where it lives.
        steps = run_process(["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull], timeout=60).stderr
        yield from (Path(top).resolve() for top in re.findall(r"^#\$ TOP=(.+)", steps, re.MULTILINE))
    yield from (Path("/usr/local/cuda"), Path("/usr"))


@cache
def find_cupti() -> Cupti | None:
    for root in _toolkit_roots():
        for base in (root, root / "extras" / "CUPTI"):
            header = base / "include" / "cupti_version.h"
            libraries = [*base.glob("lib*/libcupti.so"), *base.glob("lib/*-linux-gnu/libcupti.so")]
            if header.is_file() and libraries:
                version = re.search(r"#define CUPTI_API_VERSION\s+(\d+)", header.read_text(errors="replace"))
                return Cupti((header.parent, root / "include"), libraries[0], version[1] if version else "?")
    return None


@cache
def find_ncu(chosen: str | None = None) -> str | None:
    if chosen:
        return shutil.which(chosen)
    return _find_program("ncu", sorted(Path("/opt/nvidia/nsight-compute").glob("*/ncu"), reverse=True))


@cache
def find_sanitizer() -> str | None:
    return _find_program("compute-sanitizer", [])


def _find_program(name: str, last_resorts: list[Path]) -> str | None:
    if on_path := shutil.which(name):
        return on_path
    installed = [*(root / "bin" / name for root in _toolkit_roots()), *last_resorts]
    return next((str(path) for path in installed if os.access(path, os.X_OK)), None)
