"""Digests of built code that leave out what changes from one build of it to the next."""

import hashlib
from pathlib import Path

from kernelsweep.formats.references import SHELL_SCRIPT
from kernelsweep.tools.digests import digest_file

_ALLOCATED = 0x2


def code_digests(product: Path) -> dict[str, str]:
    """Of one file, or of the programs, libraries and scripts in a folder, by their path in it."""
    if product.is_file():
        return {"": _loaded_sections(product) or digest_file(str(product))}
    digests = {}
    for path in (path for path in product.rglob("*") if path.is_file() and not path.is_symlink()):
        is_script = path.suffix in (".py", ".ptx") or SHELL_SCRIPT.fullmatch(path.name)
        if digest := digest_file(str(path)) if is_script else _loaded_sections(path):
            digests[str(path.relative_to(product))] = digest
    return digests


def _loaded_sections(path: Path) -> str | None:
    """nvcc puts its process id into the symbol table, and debug sections hold the build's folder."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    digest = hashlib.sha256()
    with path.open("rb") as file:
        try:
            for section in ELFFile(file).iter_sections():
                if section["sh_flags"] & _ALLOCATED and section["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS"):
                    digest.update(section.data())
        except ELFError:
            return None
    return digest.hexdigest() if digest.digest() != hashlib.sha256().digest() else None
