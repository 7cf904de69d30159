"""Compiles the harness and the tracer against the oldest and the newest CUDA of docs/compatibility.md. Nothing runs."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from kernelsweep.backends.nvidia.cupti.tracer import compile_command
from kernelsweep.backends.nvidia.nvcc import gencode
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.harness import TRACER_SOURCE

OLDEST, NEWEST = "12.9", "13.5"

_REPOSITORY = Path(__file__).resolve().parents[1]
_HARNESS, _KERNEL = _REPOSITORY / "src/kernelsweep/harness/include", _REPOSITORY / "template/kernels/transpose.cu"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelsweep-ci")
# Without their dependencies, which include a whole host compiler.
_CONDA_PACKAGES = (
    *("nvcc-tools", "nvcc-dev_linux-64", "nvvm-tools", "nvvm-dev_linux-64", "crt-tools", "crt-dev_linux-64"),
    *("cudart-dev_linux-64", "cccl_linux-64", "cupti", "cupti-dev", "nvtx-dev"),
)


def install_oldest(folder: Path) -> list[str]:
    """The command that installs CUDA 12 from conda-forge, since its wheels have no nvcc."""
    if not shutil.which("micromamba"):
        sys.exit(f"CUDA {OLDEST} comes from conda-forge. Install micromamba, and put it on PATH.")
    options = ["--yes", "--quiet", "--no-deps", "--prefix", str(folder), "--channel", "conda-forge"]
    return ["micromamba", "create", *options, *(f"cuda-{name}={OLDEST}" for name in _CONDA_PACKAGES)]


def install_newest(folder: Path) -> list[str]:
    wheels = f"cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvtx,cupti]=={NEWEST}.0"
    return [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        f"--target={folder}",
        wheels,
    ]


def installed(version: str, install_command: Callable[[Path], list[str]]) -> Path:
    """The folder of this release in the cache, installed if it is not complete."""
    folder = _CACHE / f"cuda-{version}"
    if not (marker := folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run(install_command(folder), check=True)
        marker.touch()
    return folder


def compile_with(version: str, toolkit: Path, arch: str) -> None:
    os.environ["CUDA_HOME"] = str(toolkit)
    find_cupti.cache_clear()
    if not (cupti := find_cupti()) or not cupti.library.is_relative_to(toolkit):
        sys.exit(f"No CUPTI was found in {toolkit}. Remove the release from {_CACHE} to install it again.")
    with tempfile.TemporaryDirectory() as out:
        options = ["-std=c++17", "-Wno-deprecated-gpu-targets", *gencode(arch), f"-I{_HARNESS}"]
        commands = [
            [f"{toolkit}/bin/nvcc", *options, "-c", str(_KERNEL), "-o", f"{out}/harness.o"],
            [*compile_command(cupti, str(TRACER_SOURCE), f"{out}/tracer.so"), "-O0"],
        ]
        running = [subprocess.Popen(command) for command in commands]
        if failed := [shlex.join(words) for words, each in zip(commands, running, strict=True) if each.wait()]:
            sys.exit(f"With CUDA {version}, this failed: {failed[0]}")
    print(f"CUDA {version} compiles the harness for {arch}, and the tracer.")


if __name__ == "__main__":
    compile_with(OLDEST, installed(OLDEST, install_oldest), "sm_70")
    compile_with(NEWEST, installed(NEWEST, install_newest) / "nvidia" / "cu13", "sm_120")
