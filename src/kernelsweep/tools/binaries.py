"""Digests of built code that leave out what changes from one build of it to the next."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from kernelsweep.formats.references import SHELL_SCRIPT
from kernelsweep.tools.digests import digest_file

_ALLOCATED = 0x2


class Code(NamedTuple):
    """Digests by path."""

    binaries: dict[str, str]
    scripts: dict[str, str]


def code_in(folder: Path) -> Code:
    """Of a build's folder. Its own name is left out too, since __FILE__ and library search paths hold it."""
    code = Code({}, {})
    for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        name = str(path.relative_to(folder))
        if digest := _loaded_sections(path, os.fsencode(folder.name)):
            code.binaries[name] = digest
        elif name == "out" or path.suffix in (".py", ".ptx") or SHELL_SCRIPT.fullmatch(name):
            code.scripts[name] = digest_file(str(path))
    return code


def _loaded_sections(path: Path, left_out: bytes) -> str | None:
    """nvcc puts its process id into the symbol table, and debug sections hold the build's folder."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    digest = hashlib.sha256()
    with path.open("rb") as file:
        try:
            for section in ELFFile(file).iter_sections():
                if section["sh_flags"] & _ALLOCATED and section["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS"):
                    digest.update(section.data().replace(left_out, b""))
        except ELFError:
            return None
    return digest.hexdigest() if digest.digest() != hashlib.sha256().digest() else None
