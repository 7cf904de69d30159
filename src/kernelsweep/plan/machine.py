"""What this machine can run, and with which versions."""

from functools import cache
from pathlib import Path

from kernelsweep.config import marks
from kernelsweep.plan.toolchain import programs_of
from kernelsweep.store.work import Build, GpuModel, Run, Tool
from kernelsweep.tools.compilers import has_header
from kernelsweep.tools.cuda_toolkit import find_cupti, find_ncu, find_sanitizer
from kernelsweep.tools.nvml import devices_for, visible_devices
from kernelsweep.tools.versions import (
    interpreter_of,
    is_compiler,
    is_python,
    locate,
    measuring_versions,
    version_of,
    versions_of,
)


def why_no_gpu(gpu: GpuModel | None) -> str | None:
    if gpu is None or devices_for(gpu):
        return None
    if names := sorted({device.name for device in visible_devices()}):
        return f"this machine has no GPU that matches '{gpu.label}'. It has: {', '.join(names)}"
    return "this machine has no NVIDIA GPU"


@cache
def why_no_build(build: Build, gpu: GpuModel | None, root: Path) -> str | None:
    if gpu and not gpu.arch:
        return f"{why_no_gpu(gpu)}. To compile without one, declare its arch under gpus"
    words = [word for command in build.commands for word in command]
    # It may be that only the runs see a package, through their own env.
    packages = build.tools if any(map(is_python, words)) else ()
    if reason := _why_not_installed(programs_of(build.commands, build.env), packages):
        return reason
    compiler = next((word for word in words if is_compiler(word) and "=" not in word), "nvcc" if gpu else "c++")
    folders = tuple(str(root / word[2:].replace(marks.ROOT, ".")) for word in words if word.startswith("-I"))
    for header in build.headers:
        if not has_header(compiler, header, tuple(folder for folder in folders if "\0" not in folder)):
            return f"{compiler} cannot find {header}. Install the library that it belongs to"
    return None


def why_no_run(run: Run) -> str | None:
    if reason := why_no_gpu(run.gpu):
        return reason
    if run.gpu and (present := len(devices_for(run.gpu))) < run.gpu_count:
        return f"the cell needs {run.gpu_count} GPUs that match '{run.gpu.label}', and this machine has {present}"
    if run.stage == "profile" and not find_ncu(run.ncu):
        return f"{run.ncu or 'ncu'} is not installed, or not on PATH"
    if "sanitizer" in run.options and not find_sanitizer():
        return "compute-sanitizer is not installed, or not on PATH"
    if run.uses_cupti and not find_cupti():
        return "CUPTI was not found. Set CUDA_HOME to a CUDA toolkit that has it"
    return _why_not_installed(programs_of([run.prefix or run.command], run.env), run.tools)


def _why_not_installed(programs: list[Tool], tools: tuple[Tool, ...]) -> str | None:
    if missing := next((program for program in programs if not locate(program)), None):
        return f"{missing.name} is not installed, or not on PATH"
    missing = next((tool for tool in tools if tool.python and not version_of(tool)), None)
    return missing and f"{interpreter_of(missing)} lacks the package {missing.name}. Install it"


def current_versions(run: Run) -> dict[str, str]:
    built_with = versions_of(run.build.tools) if run.build else {}
    return built_with | measuring_versions(run, devices_for(run.gpu) if run.gpu else [])
