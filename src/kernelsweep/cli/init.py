"""`kernelsweep init` creates a small, working project in a folder.

The folder may be a project already, so no existing file is ever changed.
"""

import os
import shlex
from pathlib import Path

from kernelsweep.cli.run import includes_our_workflow
from kernelsweep.config.project_skeleton import (
    CONFIG,
    GITIGNORE,
    SCHEMA_COPY,
    SNAKEFILE,
    file_in_the_way,
    skeleton_files,
)
from kernelsweep.errors import KernelsweepError
from kernelsweep.shipped_files import TEMPLATE

_REQUIRED_TEXT = {SNAKEFILE: [b"include:"], GITIGNORE: [b"results", b".snakemake"]}
_ADVICE = {
    SNAKEFILE: "For plain `snakemake`, it needs `from kernelsweep import WORKFLOW` and `include: WORKFLOW`.",
    GITIGNORE: "It should have results/ and .snakemake/.",
    SCHEMA_COPY: "`kernelsweep schema` prints the current one.",
}


def run_init(folder: Path) -> str:
    """Writes the files that are missing, and returns the text to print."""
    files = _project_files(with_example=not (folder / CONFIG).exists())
    _check_for_conflicts(folder, files)
    lines = []
    for name, content in files.items():
        if os.path.lexists(path := folder / name):
            lines.append(f"kept   {name}. {_advice(name, path, content)}".rstrip(". "))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            lines.append(f"wrote  {name}")
    steps = [f"cd {shlex.quote(str(folder))}"] * (not folder.samefile(".")) + ["kernelsweep doctor", "kernelsweep run"]
    return "\n".join([*lines, "", "Next:", *(f"  {step}" for step in steps)])


def _advice(name: Path, kept: Path, ours: bytes) -> str:
    """What to tell the user about an existing file that lacks something we need; otherwise empty."""
    theirs = kept.read_bytes() if kept.is_file() else b""
    has_enough = all(text in theirs for text in _REQUIRED_TEXT.get(name, [ours]))
    if name == SNAKEFILE:
        has_enough = has_enough and includes_our_workflow(kept)
    return "" if has_enough else _ADVICE.get(name, "")


def _project_files(with_example: bool) -> dict[Path, bytes]:
    study = sorted(TEMPLATE.glob("kernels/*")) if with_example else []
    originals = (TEMPLATE / SNAKEFILE, TEMPLATE / CONFIG, *study)
    return {path.relative_to(TEMPLATE): path.read_bytes() for path in originals} | skeleton_files()


def _check_for_conflicts(folder: Path, files: dict[Path, bytes]) -> None:
    """Raises if an existing file is in the way. It runs before any write, so that half a project is never left."""
    remedy = "Move it, or start in a new folder: kernelsweep init DIR"
    if obstacle := file_in_the_way(folder, files):
        raise KernelsweepError(f"{obstacle} is a file, where a folder is needed. {remedy}.")
    for name, content in files.items():
        # The new config would build it as if it were ours.
        if name.parts[0] == "kernels" and (path := folder / name).exists() and path.read_bytes() != content:
            raise KernelsweepError(f"{path} has the name of one of the example's files. {remedy}.")
