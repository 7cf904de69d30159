"""A build's own copy of its sources, so that an in-tree Makefile cannot mix two flag sets."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder

_BUILD_PRODUCTS = (b"\x7fELF", b"!<ar")


def copy_sources(files: Iterable[str], folder: BuildFolder, cwd: str) -> Path:
    for original in files:
        copy = folder.copy_of(original)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
        with copy.open("rb") as content:
            is_product = content.read(4) in _BUILD_PRODUCTS
        # What was built by hand, under unknown flags, must look out of date to make.
        if is_product:
            os.utime(copy, (1, 1))
    folder.copy_of(cwd).mkdir(parents=True, exist_ok=True)
    return folder.copy_of(cwd)


def link_the_rest(folder: BuildFolder, root: Path, cwd: str) -> None:
    """Lets a program that runs in the copy find the project's other files where it expects them."""
    for parent, _, _ in os.walk(folder.copy_of(os.path.commonpath([root, cwd]))):
        original = "/" / Path(parent).relative_to(folder.copy_of("/"))
        for name in os.listdir(original) if original.is_dir() else []:
            link = Path(parent, name)
            if not os.path.lexists(link) and original / name != root / layout.RESULTS:
                try:
                    link.symlink_to(original / name)
                except FileExistsError:
                    continue  # Another job was first.
