"""The files that every new project gets besides its config, from `init` or from `compare --save`."""

import os
from collections.abc import Iterable
from pathlib import Path

from kernelsweep.shipped_files import PROFILES, SCHEMA, TEMPLATE

CONFIG, SNAKEFILE, GITIGNORE = Path("config/config.yaml"), Path("Snakefile"), Path(".gitignore")
SCHEMA_COPY = CONFIG.with_name(SCHEMA.name)


def skeleton_files() -> dict[Path, bytes]:
    """The content of each file, by its path in the project."""
    originals = {SNAKEFILE: TEMPLATE / SNAKEFILE, SCHEMA_COPY: SCHEMA}
    originals |= {path.relative_to(PROFILES.parent): path for path in sorted(PROFILES.glob("*/config.yaml"))}
    files = {name: path.read_bytes() for name, path in originals.items()}
    return files | {GITIGNORE: b"/results/\n/.snakemake/\n"}


def file_in_the_way(folder: Path, names: Iterable[Path]) -> Path | None:
    """An existing file that stands where one of these files needs a folder."""
    parents = (parent for name in names for parent in (folder / name).parents)
    return next((parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()), None)
