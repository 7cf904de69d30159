"""Saves a comparison as an ordinary project."""

import json
import os
import shlex
import shutil
from pathlib import Path

from kernelsweep.comparing.study import Study, way_back_from
from kernelsweep.comparing.sweep_process import PROJECT
from kernelsweep.config.project_skeleton import CONFIG, file_in_the_way, skeleton_files
from kernelsweep.errors import KernelsweepError
from kernelsweep.shipped_files import SCHEMA
from kernelsweep.store import layout


def check_can_save(folder: Path, option: str) -> None:
    """Raises if a project cannot be written to the folder without overwriting something."""
    remedy = f"Give {option} another folder"
    if os.path.lexists(folder / CONFIG):
        raise KernelsweepError(f"{folder / CONFIG} exists, and is never overwritten. {remedy}.")
    if obstacle := file_in_the_way(folder, [*skeleton_files(), layout.READS]):
        raise KernelsweepError(f"{obstacle} is a file, where a folder is needed. {remedy}.")
    if folder.resolve().is_relative_to(PROJECT.resolve()):
        raise KernelsweepError(f"{PROJECT}/ belongs to the next comparison. {remedy}.")
    if not os.access(nearest := next(filter(Path.exists, (folder, *folder.parents))), os.W_OK):
        raise KernelsweepError(f"{nearest} cannot be written to. {remedy}.")


def save_project(study: Study, folder: Path) -> str:
    """Writes the project, and returns what to tell the user. Existing files, such as a .gitignore, are kept."""
    config = f"# yaml-language-server: $schema={SCHEMA.name}\n\n{study.config_text(folder)}"
    files = {CONFIG: config.encode(), **skeleton_files()}
    kept = [name for name in files if name != CONFIG and os.path.lexists(folder / name)]
    for name in (name for name in files if name not in kept):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(files[name])
    # The way from the project to the user's files is part of every key.
    if has_same_keys := way_back_from(folder) == way_back_from(PROJECT):
        _copy_results(folder)
    command = f"cd {shlex.quote(str(folder))} && " * (not folder.samefile(".")) + "kernelsweep run"
    purpose = "with its results. For the figures and the report" if has_same_keys else "without results. To measure it"
    unchanged = f"Kept as they were: {', '.join(map(str, kept))}.\n" * bool(kept)
    return f"{unchanged}Saved as {folder / CONFIG}, {purpose}: {command}"


def _copy_results(folder: Path) -> None:
    """Copies the raw files that the last sweep used, and leaves those of earlier comparisons behind."""
    batches = json.loads((PROJECT / layout.PARTS_IN_USE).read_bytes())
    names = [*map(layout.raw_file, batches)]
    names += [
        path.relative_to(PROJECT) for kind in (layout.READS, layout.NCU_REPORTS) for path in (PROJECT / kind).glob("*")
    ]
    for name in names:
        if (PROJECT / name).is_file() and not os.path.lexists(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(PROJECT / name, folder / name)
