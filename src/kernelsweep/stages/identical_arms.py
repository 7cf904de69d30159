"""Detects when two arms would run the same binary with the same command and environment.

Built code is compared by digests that leave out what changes from one build of it to the next.
"""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.host.file_digests import digest_file
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.readers.includes_and_imports import SHELL_SCRIPT
from kernelsweep.runner.job_workspace import Workspace

_SHF_ALLOC = 0x2


def are_identical(workspace: Workspace, one: Run, other: Run) -> bool:
    if _invocation(workspace, one) != _invocation(workspace, other):
        return False
    if not (one.build and other.build) or one.build.key == other.build.key:
        return bool(one.build) == bool(other.build)
    code, other_code = (_cached_code_in(workspace.folder(build).path) for build in (one.build, other.build))
    # Without a binary, the program may compile any of the sources as it runs.
    is_conclusive = code.binaries or (code.scripts and one.build.files.digest == other.build.files.digest)
    return bool(is_conclusive) and code == other_code


def _invocation(workspace: Workspace, run: Run) -> object:
    # A switch that the shell already exports is on in the baseline too.
    env = {
        name: value
        for name, value in run.env.items()
        if os.environ.get(name) != value.replace(path_placeholders.ROOT, str(workspace.root))
    }
    # Arms that time different parts of one program's output are not the same measurement.
    measured = run.region, [run.options.get(name) for name in ("pattern", "file", "columns")]
    started = run.prefix, run.command, env, run.cwd, run.params, run.gpu, run.gpu_count
    return started, measured, run.files.digest, run.data and run.data.identity


class CodeDigests(NamedTuple):
    """The digests of a build's binaries and scripts, by path."""

    binaries: dict[str, str]
    scripts: dict[str, str]


def code_in(folder: Path) -> CodeDigests:
    """The digests of the code in a build's folder.

    The folder's own name is left out, since __FILE__ and library search paths hold it.
    """
    code = CodeDigests({}, {})
    for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        name = str(path.relative_to(folder))
        if digest := _digest_of_loaded_sections(path, os.fsencode(folder.name)):
            code.binaries[name] = digest
        elif name == "out" or path.suffix in (".py", ".ptx") or SHELL_SCRIPT.fullmatch(name):
            code.scripts[name] = digest_file(str(path))
    return code


_cached_code_in = cache(code_in)


def _digest_of_loaded_sections(path: Path, left_out: bytes) -> str | None:
    """A digest of the sections of an ELF file that are loaded into memory, or None if it has none.

    The others vary: nvcc puts its process id into the symbol table, and debug sections hold the build's folder.
    """
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    digest = hashlib.sha256()
    with path.open("rb") as file:
        try:
            for section in ELFFile(file).iter_sections():
                if section["sh_flags"] & _SHF_ALLOC and section["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS"):
                    digest.update(section.data().replace(left_out, b""))
        except ELFError:
            return None
    return digest.hexdigest() if digest.digest() != hashlib.sha256().digest() else None
