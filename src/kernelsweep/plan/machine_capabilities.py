"""Checks which builds and runs this host or a cluster can do, and with which tool versions."""

import math
from functools import cache
from pathlib import Path

from kernelsweep.backends.nvidia import nvcc
from kernelsweep.backends.nvidia.devices import (
    VISIBLE_DEVICES,
    device_problems,
    devices_for,
    visible_devices,
    why_env_conflicts,
)
from kernelsweep.backends.nvidia.toolkit import why_tool_is_missing
from kernelsweep.errors import ConfigError
from kernelsweep.invalidation.find_tool_and_driver_versions import (
    HARNESS,
    READERS,
    has_header,
    interpreter_of,
    is_compiler,
    is_python,
    locate,
    measuring_versions,
    version_of,
    versions_of,
)
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Build, GpuModel, Run, Tool
from kernelsweep.plan.deps.source_tree import programs_of

# Fewer cells are not worth a job in a cluster's queue.
_CELLS_PER_CLUSTER_JOB = 100
_SHELL_BUILT_INS = ("cd", "export", "source", ".")


class Machine:
    """The host that is planning: its GPUs, compilers and tools."""

    is_cluster = False

    def __init__(self, root: Path, jobs_at_once: int = 1) -> None:
        self._root = root
        self.jobs_at_once = jobs_at_once
        self.why_no_build = cache(self._why_no_build)
        self._examined: dict[object, tuple[str | None, dict[str, str]]] = {}

    def parallel_jobs(self, gpu: GpuModel | None, gpu_count: int, cells: int) -> int:
        """How many jobs can run at once for cells that need these GPUs."""
        return max(1, min(self.jobs_at_once, len(devices_for(gpu)) // gpu_count)) if gpu else 1

    def build_versions(self, build: Build) -> dict[str, str]:
        return versions_of(build.tools)

    def examine(self, run: Run) -> tuple[str | None, dict[str, str]]:
        """Checks a run: returns why it cannot run here (None if it can), and the versions that it would use."""
        needs = run.stage, run.ncu, run.uses_cupti, "sanitizer" in run.options, run.gpu_count, id(run.gpu), run.build
        kind = needs, run.tools, (run.prefix or run.command)[0], run.env.get(VISIBLE_DEVICES)
        if (answer := self._examined.get(kind)) is None:
            answer = self._examined[kind] = self._examine(run)
        return answer

    def _examine(self, run: Run) -> tuple[str | None, dict[str, str]]:
        if reason := _why_no_run(run):
            return reason, {}
        built_with = versions_of(run.build.tools) if run.build else {}
        return None, built_with | measuring_versions(run, devices_for(run.gpu) if run.gpu else [])

    def _why_no_build(self, build: Build, gpu: GpuModel | None) -> str | None:
        if gpu and not gpu.arch:
            return f"{_why_no_gpu(gpu)}. To compile without one, declare its arch under gpus"
        words = [word for command in build.commands for word in command]
        # Only a build that runs Python needs the packages. Otherwise they may be visible only in the runs' env.
        packages = build.tools if any(map(is_python, words)) else ()
        if reason := _why_not_installed(programs_of(build.commands, build.env), packages):
            return reason
        compiler = next((word for word in words if is_compiler(word) and "=" not in word), "nvcc" if gpu else "c++")
        folders = [
            str(self._root / word[2:].replace(path_placeholders.ROOT, ".")) for word in words if word.startswith("-I")
        ]
        for header in build.headers:
            if not has_header(
                locate(Tool(compiler)) or compiler, header, tuple(folder for folder in folders if "\0" not in folder)
            ):
                return f"{compiler} cannot find {header}. Install the library that it belongs to"
        return None


class Cluster(Machine):
    """A cluster, as seen from its login node.

    That node cannot see the compute nodes' GPUs and tools, so nothing is skipped and only kernelsweep's own versions
    are known.
    """

    is_cluster = True

    def parallel_jobs(self, gpu: GpuModel | None, gpu_count: int, cells: int) -> int:
        return min(self.jobs_at_once, math.ceil(cells / _CELLS_PER_CLUSTER_JOB))

    def build_versions(self, build: Build) -> dict[str, str]:
        return versions_of({HARNESS}.intersection(build.tools))

    def _examine(self, run: Run) -> tuple[str | None, dict[str, str]]:
        _require_declared(run.gpu)
        built_with = self.build_versions(run.build) if run.build else {}
        return None, built_with | versions_of({HARNESS, READERS}.intersection(run.tools))

    def _why_no_build(self, build: Build, gpu: GpuModel | None) -> str | None:
        _require_declared(gpu)
        if gpu and gpu.label and not gpu.arch:
            raise ConfigError(("gpus", gpu.label), "a cluster builds without a GPU. Give its arch, such as sm_90.")
        words = [*(word for command in build.commands for word in command), *map("=".join, build.env.items())]
        if gpu and nvcc.NATIVE_ARCH.search(" ".join(words)):
            raise ConfigError(("kernels",), f"a cluster builds '{build.title}' without a GPU. Use {{gpu.gencode}}.")
        return None


def _require_declared(gpu: GpuModel | None) -> None:
    if gpu and not gpu.is_declared:
        example = "gpus: {h100: {match: H100, arch: sm_90, resources: {gpu_model: h100}}}"
        raise ConfigError(("gpus",), f"a cluster's GPUs must be declared, as in {example}")


def _why_no_gpu(gpu: GpuModel | None) -> str | None:
    if gpu is None or devices_for(gpu):
        return None
    problems = "".join(f". {cause}. {remedy}" for cause, remedy in device_problems())
    if names := sorted({device.name for device in visible_devices()}):
        return f"this machine has no GPU that matches '{gpu.label}'. It has: {', '.join(names)}{problems}"
    return f"this machine has no NVIDIA GPU{problems and ' that works'}{problems}"


def _why_no_run(run: Run) -> str | None:
    if reason := _why_no_gpu(run.gpu) or why_env_conflicts(run):
        return reason
    if run.gpu and len(present := devices_for(run.gpu, run.gpu_count)) < run.gpu_count:
        has = len(present) if present[0].mig_index is None else "only MIG instances, which cannot work together"
        return f"the cell needs {run.gpu_count} GPUs that match '{run.gpu.label}', and this machine has {has}"
    return why_tool_is_missing(run) or _why_not_installed(programs_of([run.prefix or run.command], run.env), run.tools)


def _why_not_installed(programs: list[Tool], tools: tuple[Tool, ...]) -> str | None:
    if missing := next((program for program in programs if not locate(program)), None):
        is_for_a_shell = "=" in missing.name or missing.name in _SHELL_BUILT_INS
        hint = ". No shell runs: use the settings `env` and `cwd`, or `sh -c '...'`" * is_for_a_shell
        return f"{missing.name} is not installed, or not on PATH{hint}"
    missing = next((tool for tool in tools if tool.python and not (tool.imported_with or version_of(tool))), None)
    return missing and f"{interpreter_of(missing)} lacks the package {missing.name}. Install it"
