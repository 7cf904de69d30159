"""Finds the tools, headers and hardware that a result depends on, and their versions.

Versions stay out of cache keys, since a laptop that only reads the results cannot see them.
"""

import json
import os
import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelsweep import harness
from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.backends.nvidia.toolkit import find_nvcc, tool_versions
from kernelsweep.host.file_digests import digest_file
from kernelsweep.host.process import output_of, printed_version, run_process
from kernelsweep.invalidation.compare_tool_and_driver_versions import HARNESS_NAME, READERS_NAME
from kernelsweep.model.builds_and_runs import Run, Tool
from kernelsweep.readers.printed_times import READERS_VERSION

# It does not import the package, since PyTorch takes seconds. A module's name works too: cupy, for cupy-cuda13x.
_PACKAGE_QUERY = """
import functools, json, sys
from importlib import metadata, util

def version(name, distributions=functools.cache(metadata.packages_distributions)):
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        owners = distributions().get(name, ()) if "." not in name and util.find_spec(name) else ()
        return ", ".join(sorted({f"{owner} {metadata.version(owner)}" for owner in owners}))

print(json.dumps({name: version(name) for name in sys.argv[1:]}))
"""

CPU = Tool("cpu")
HARNESS = Tool(HARNESS_NAME)
READERS = Tool(READERS_NAME)

_COMPILER = re.compile(r"(.*-)?(nvcc|nvc\+\+|nvc|gcc|g\+\+|cc|c\+\+|clang|clang\+\+|gfortran|mpicc|mpicxx)(-[0-9.]+)?")
_INTERPRETER = re.compile(r"python[0-9.]*")


def is_compiler(program: str) -> bool:
    return bool(_COMPILER.fullmatch(os.path.basename(program)))


def is_python(program: str) -> bool:
    return bool(_INTERPRETER.fullmatch(os.path.basename(program)))


@cache
def locate(tool: Tool) -> str | None:
    if os.path.isabs(tool.name):
        return tool.name if os.path.isfile(tool.name) else None
    return find_nvcc() if tool == Tool("nvcc") else shutil.which(tool.name, path=tool.search_path)


@cache
def interpreter_of(package: Tool) -> str:
    """The Python interpreter in which a package's version is looked up."""
    program = package.python or "python3"
    if is_python(program):
        return program
    if not ((path := locate(Tool(program, package.search_path))) and os.access(path, os.R_OK)):
        return "python3"
    with open(path, "rb") as script:
        start = os.fsdecode(script.readline(1000))
    return next(filter(is_python, start[2:].split() if start.startswith("#!") else ()), "python3")


@cache
def version_of(tool: Tool) -> str | None:
    if tool == CPU:
        return cpu_model()
    if tool == HARNESS:
        return harness.VERSION
    if tool == READERS:
        return READERS_VERSION
    if tool.python:
        python = locate(Tool(interpreter_of(tool), tool.search_path))
        names = tool.imported_with or (tool.name,)
        return python and (_package_versions(python, names, tool.python_path).get(tool.name) or None)
    if (path := locate(tool)) is None:
        return None
    # Only programs that are known to take --version are run. Any other is known by its content.
    if (is_compiler(path) or is_python(path)) and (printed := printed_version(path)):
        return printed
    return digest_file(path) if os.access(path, os.R_OK) else None


def versions_of(tools: Iterable[Tool]) -> dict[str, str]:
    return {tool.name: version for tool in tools if (version := version_of(tool))}


def measuring_versions(run: Run, devices: Sequence[Device]) -> dict[str, str]:
    """The versions that a run depends on besides those of its build."""
    versions = versions_of(run.tools)
    if run.gpu and devices:
        versions |= {"gpu": devices[0].name, "driver": devices[0].driver}
    return versions | tool_versions(run)


@cache
def cpu_model() -> str:
    description = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    model = re.search(r"^(?:model name|CPU part)\s*: (.+)", description, re.MULTILINE)
    return model[1] if model else platform.machine()


@cache
def has_header(compiler: str, header: str, include_folders: tuple[str, ...]) -> bool:
    """Whether the compiler finds a header.

    It only lists dependencies, which takes a fraction of the time of a build.
    """
    options = [f"-I{folder}" for folder in include_folders]
    return output_of([compiler, *options, "-M", "-x", "c++", "-include", header, os.devnull]) is not None


@cache
def _package_versions(python: str, names: tuple[str, ...], python_path: str | None) -> dict[str, str]:
    env = {**os.environ, **({"PYTHONPATH": python_path} if python_path else {})}
    # In the project folder, a module of the user's could hide one of the standard library's.
    finished = run_process([python, "-c", _PACKAGE_QUERY, *names], timeout=60, cwd="/", env=env)
    with suppress(ValueError):
        return dict(json.loads(finished.stdout.strip().rpartition("\n")[2]))
    return {}
