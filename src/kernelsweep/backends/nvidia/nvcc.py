"""What builds need to know about nvcc, and each kernel's registers, shared memory and spills from `ptxas -v`."""

import re
from collections.abc import Mapping
from typing import Any

_ENTRY = re.compile(r"Compiling entry function '([^']+)' for '([^']+)'")
_PROPERTIES_OF = re.compile(r"Function properties for (\S+)")
_RESOURCE_PATTERNS = {
    "registers": re.compile(r"Used (\d+) registers"),
    "shared_memory_bytes": re.compile(r"(\d+) bytes smem"),
    "stack_bytes": re.compile(r"(\d+) bytes stack frame"),
    "spill_store_bytes": re.compile(r"(\d+) bytes spill stores"),
    "spill_load_bytes": re.compile(r"(\d+) bytes spill loads"),
}
RESOURCES = tuple(_RESOURCE_PATTERNS)

# The options that take the architecture from the GPU of the machine that builds.
NATIVE_ARCH = re.compile(r"(?:(?<![\w-])-arch|--gpu-architecture|CUDA_ARCHITECTURES|CUDAARCHS)[= ]native\b")

# nvcc hands each source's real path to a shell between double quotes, which would expand these, and run a `$(...)`.
SHELL_EXPANDED = re.compile(r"[$`]")


def read_resources(log: str) -> list[dict[str, Any]]:
    """One row for each kernel and architecture. ptxas leaves out shared memory where there is none."""
    kernels: list[dict[str, Any]] = []
    about_kernel = False
    for line in log.splitlines():
        if entry := _ENTRY.search(line):
            kernels.append({"function": entry[1], "arch": entry[2], **dict.fromkeys(RESOURCES, 0)})
            about_kernel = True
        elif function := _PROPERTIES_OF.search(line):
            about_kernel = bool(kernels) and function[1] == kernels[-1]["function"]
        elif about_kernel:
            for name, pattern in _RESOURCE_PATTERNS.items():
                if match := pattern.search(line):
                    kernels[-1][name] = int(match[1])
    return [kernel for kernel in kernels if kernel["registers"]]


def with_verbose_ptxas(env: Mapping[str, str]) -> dict[str, str]:
    """An environment in which every nvcc, also one that make starts, prints registers and spills."""
    return {**env, "NVCC_APPEND_FLAGS": f"{env.get('NVCC_APPEND_FLAGS', '')} -Xptxas -v".strip()}
