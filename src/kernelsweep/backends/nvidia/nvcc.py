"""What builds need to know about nvcc, and each kernel's registers, shared memory and spills from `ptxas -v`."""

import re
from collections.abc import Mapping
from functools import cache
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

_ARCH = re.compile(r"(?:sm|compute)_(\d+)([af]?)")
# From Hopper on, each architecture has instructions of its own, whose target ends in "a".
_FIRST_WITH_OWN_INSTRUCTIONS = 90
_WRONG_TARGET = re.compile(r"not supported on \.target '(sm_\d+f?)'")
# The cuda::ptx wrappers of such instructions call an undefined function on any other target.
_WRONG_TARGET_IN_WRAPPER = re.compile(r"Unresolved extern function '__cuda_ptx_\w+_SM_\d+a_")


@cache
def gencode(arch: str) -> tuple[str, ...]:
    """nvcc's options for this architecture with its own instructions. Empty unless it is named like sm_90.

    -arch=sm_90a would not do, since it also compiles PTX for plain sm_90.
    """
    if not (named := _ARCH.fullmatch(arch)):
        return ()
    target = named[1] + (named[2] or "a" * (int(named[1]) >= _FIRST_WITH_OWN_INSTRUCTIONS))
    return "-gencode", f"arch=compute_{target},code=sm_{target}"


def wrong_target_remedy(command: str, log: str) -> str | None:
    """The remedy for a build that failed because its target lacks an instruction, unless it already follows it."""
    if target := _WRONG_TARGET.search(log):
        own = gencode(target[1])[-1]
        may_help = not (own.endswith(target[1]) and own in command)
    else:
        may_help = bool(_WRONG_TARGET_IN_WRAPPER.search(log)) and not re.search(r"code=sm_\d+a", command)
    remedy = "For a GPU's own instructions, such as wgmma and tcgen05, give nvcc {gpu.gencode} and no other target"
    return remedy if may_help else None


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
