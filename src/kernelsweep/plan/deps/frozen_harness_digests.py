"""Fixed digests that represent the harness in cache keys, so that a new release of it changes no stored result's key.

They are what release 814eea1 read from its files, and must never change. A result depends on the harness through
`harness.VERSION` instead, as it does on a compiler's version.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from kernelsweep.harness import INCLUDE_FOLDER, PYTHON_SOURCES
from kernelsweep.invalidation.find_tool_and_driver_versions import HARNESS
from kernelsweep.model.builds_and_runs import Files, Tool

_PYTHON_DIGESTS = {
    "__init__.py": "bcd14adace9be8c320a18049f49784fd",
    "arrays.py": "e52bab7cea60c30d7abffd9bb2230032",
    "buffers.py": "d0eca88633e38b56304abdfc4277df06",
    "cell.py": "c6bf34ce1a1cc0e4beba4ebba6a2b9f8",
    "expected.py": "e54d9daf1b07c7fb7405881b8b417978",
    "protocol.py": "a6c90d0a7aeaade137424d43c9a6cc2c",
}
_INSIDE_THE_INCLUDE_FOLDER = os.path.join(INCLUDE_FOLDER, "")
# A program that includes only the matrix reader or the protocol does its own measuring.
_MEASURING_FILES = (str(INCLUDE_FOLDER / "kernelsweep" / "backend.hpp"), PYTHON_SOURCES[0])


class _Header(NamedTuple):
    digest: str
    # The names that it includes. A user's file with one of these names goes into the key too.
    includes: str


_HEADERS = {
    "kernelsweep.hpp": _Header(
        "3dc0d005f21504205ecb5151334d5aa1",
        "chrono memory optional kernelsweep/buffers.hpp kernelsweep/matrix.hpp kernelsweep/protocol.hpp",
    ),
    "backend.hpp": _Header(
        "376a57f50682639baa0e82de0c35e2fa",
        "cstdlib cstring stdexcept string vector cuda_runtime.h nvtx3/nvToolsExt.h unistd.h",
    ),
    "buffers.hpp": _Header(
        "8ebeb2d79666d94237f1ed0e5b077290", "algorithm cmath cstdint functional limits sstream backend.hpp"
    ),
    "matrix.hpp": _Header(
        "9223c67f4069259971f6d6be77818184",
        "algorithm cctype climits cstdlib cstring fstream sstream stdexcept string vector",
    ),
    "protocol.hpp": _Header("ed5158e87453501b2f07e2425d05e3e2", "cstdio fstream map stdexcept string vector"),
}


def is_harness_file(path: str) -> bool:
    return path in PYTHON_SOURCES or path.startswith(_INSIDE_THE_INCLUDE_FOLDER)


def harness_includes(path: str) -> list[str]:
    """The includes that the dependency scan follows from one of the harness's files."""
    header = _HEADERS.get(os.path.basename(path))
    return header.includes.split() if header else []


def harness_entries(paths: Iterable[str]) -> set[tuple[str, str]]:
    """The names and fixed digests that represent these harness files in a key."""
    entries = set[tuple[str, str]]()
    for path in paths:
        if path in PYTHON_SOURCES:
            entries.update(_PYTHON_DIGESTS.items())
        elif header := _HEADERS.get(name := os.path.basename(path)):
            entries.add((name, header.digest))
    return entries


def harness_tools(files: Files) -> tuple[Tool, ...]:
    """The harness as a versioned tool, if the program measures with it."""
    return (HARNESS,) if any(path in files.digests for path in _MEASURING_FILES) else ()
