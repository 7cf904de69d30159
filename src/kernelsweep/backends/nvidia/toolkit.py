"""Finds the parts of the CUDA toolkit: on PATH, under CUDA_HOME, in NVIDIA's pip wheels, and in the usual folders."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.host.process import printed_version, run_process
from kernelsweep.model.builds_and_runs import Run

NO_CUPTI = "CUPTI was not found. Set CUDA_HOME to a CUDA toolkit that has it"

_USUAL_ROOTS = (Path("/usr/local/cuda"), Path("/usr"))
_NCU_RELEASES = "/opt/nvidia/nsight-compute/*/ncu"


class Cupti(NamedTuple):
    """An installation of CUPTI: its headers, library and API version."""

    include_folders: tuple[Path, ...]
    library: Path
    version: str


@cache
def find_nvcc() -> str | None:
    return _find_program("nvcc", (root / "bin" for root in (*_named_roots(), *_wheel_roots(), *_USUAL_ROOTS)))


@cache
def find_ncu(chosen: str | None = None) -> str | None:
    return shutil.which(chosen) if chosen else _find_program("ncu", _ncu_folders())


@cache
def find_binary_tool(name: str) -> str | None:
    return _find_program(name, (root / "bin" for root in _roots()))


def find_sanitizer() -> str | None:
    return find_binary_tool("compute-sanitizer")


@cache
def find_cupti() -> Cupti | None:
    for root in _roots():
        for base in (root, root / "extras" / "CUPTI", *root.glob("targets/*")):
            header = base / "include" / "cupti_version.h"
            # A wheel has only the name with a version.
            libraries = sorted([*base.glob("lib*/libcupti.so*"), *base.glob("lib/*-linux-gnu/libcupti.so*")])
            if header.is_file() and libraries:
                version = re.search(r"#define CUPTI_API_VERSION\s+(\d+)", header.read_text(errors="replace"))
                library = min(libraries, key=lambda each: len(each.name))
                return Cupti((header.parent, *_cuda_headers(root)), library, version[1] if version else "?")
    return None


def why_tool_is_missing(run: Run) -> str | None:
    """Why the toolkit on this machine cannot measure the run, or None if it can."""
    if run.stage == "profile" and not find_ncu(run.ncu):
        return f"{run.ncu or 'ncu'} is not installed, or not on PATH"
    if "sanitizer" in run.options and not find_sanitizer():
        return "compute-sanitizer is not installed, or not on PATH"
    return NO_CUPTI if run.uses_cupti and not find_cupti() else None


def tool_versions(run: Run) -> dict[str, str]:
    """The versions of the toolkit's parts that measure the run."""
    versions = {}
    if run.uses_cupti and (cupti := find_cupti()):
        versions["cupti"] = cupti.version
    if run.stage == "profile" and (ncu := find_ncu(run.ncu)) and (printed := printed_version(ncu)):
        versions["ncu"] = printed
    if "sanitizer" in run.options and (sanitizer := find_sanitizer()) and (printed := printed_version(sanitizer)):
        versions["compute-sanitizer"] = printed
    return versions


def with_nvcc(env: Mapping[str, str]) -> dict[str, str]:
    """An environment in which a command or a Makefile can call nvcc, wherever that was found."""
    if not (nvcc := find_nvcc()):
        return dict(env)
    folder, added = Path(nvcc).parent, {}
    if not shutil.which("nvcc", path=env.get("PATH")):
        added["PATH"] = folder
    # The wheel's nvcc looks for its runtime in lib64, which the wheel calls lib.
    if (folder.parent / "lib/libcudart_static.a").exists() and not (folder.parent / "lib64").exists():
        added["LIBRARY_PATH"] = folder.parent / "lib"
    return {**env, **{name: ":".join(filter(None, (env.get(name), str(path)))) for name, path in added.items()}}


def _find_program(name: str, folders: Iterable[Path]) -> str | None:
    return shutil.which(name) or next(filter(None, (shutil.which(f"{folder}/{name}") for folder in folders)), None)


def _roots() -> Iterator[Path]:
    """The toolkit folders to search, in order.

    The compiler's own comes before the usual folders and the wheels, since the parts of one release fit together.
    """
    yield from _named_roots()
    if nvcc := find_nvcc():
        # It may be a wrapper script, so ask it where it lives.
        steps = run_process([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], timeout=60).stderr
        yield from (Path(top).resolve() for top in re.findall(r"^#\$ TOP=(.+)", steps, re.MULTILINE))
    # PyTorch brings the wheel of CUPTI, but not all the headers that the tracer needs.
    yield from (*_USUAL_ROOTS, *_wheel_roots())


def _named_roots() -> list[Path]:
    return [Path(os.environ[name]).absolute() for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]


def _wheel_roots() -> list[Path]:
    """The folders of NVIDIA's pip wheels, in our environment and in the active one, which may differ.

    CUDA 13's wheels share the folder cu13, and CUDA 12's have one each.
    """
    active = [glob.escape(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    sites = [*sys.path, *(site for prefix in active for site in glob.glob(f"{prefix}/lib/python*/site-packages"))]
    return [root for site in sites if site for root in sorted(Path(site, "nvidia").absolute().glob("cu*"))]


def _cuda_headers(root: Path) -> list[Path]:
    if root.name == "cuda_cupti":
        return [root.with_name(wheel) / "include" for wheel in ("cuda_runtime", "cuda_nvcc", "cuda_cccl")]
    return [root / "include"]


def _ncu_folders() -> Iterator[Path]:
    for root in _roots():
        yield from (root / "bin", *sorted(root.glob("nsight-compute*"), reverse=True))
    yield from (Path(ncu).parent for ncu in sorted(glob.glob(_NCU_RELEASES), reverse=True))
