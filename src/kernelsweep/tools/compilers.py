"""Questions for a compiler."""

import os
from collections.abc import Mapping
from functools import cache

from kernelsweep.tools.process import output_of


@cache
def has_header(compiler: str, header: str, include_folders: tuple[str, ...]) -> bool:
    """Lists dependencies only, which takes a fraction of the time of a build."""
    options = [f"-I{folder}" for folder in include_folders]
    return output_of([compiler, *options, "-M", "-x", "c++", "-include", header, os.devnull]) is not None


def reporting_resources(env: Mapping[str, str]) -> dict[str, str]:
    """An environment in which every nvcc, also one that make starts, prints registers and spills."""
    return {**env, "NVCC_APPEND_FLAGS": f"{env.get('NVCC_APPEND_FLAGS', '')} -Xptxas -v".strip()}
