"""What git knows about the project. Everything here also works where there is no git."""

import os
from pathlib import Path

from kernelsweep.tools.process import output_of


def current_commit(folder: Path) -> str | None:
    described = output_of(["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"], str(folder))
    return described.strip() if described else None


def files_in(folder: str) -> list[str]:
    """The files under a folder, less what git ignores. A folder that is itself ignored counts whole."""
    listing = output_of(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], folder)
    names = [name for name in (listing or "").split("\0") if name]
    if not names:
        return _walk(folder)
    files = []
    for path in sorted({os.path.normpath(os.path.join(folder, name)) for name in names}):
        if os.path.isfile(path):
            files.append(path)
        # A submodule, or a link to a folder that does not lead back here.
        elif os.path.isdir(path) and not Path(folder).resolve().is_relative_to(Path(path).resolve()):
            files += files_in(path)
    return files


def _walk(folder: str) -> list[str]:
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [f for f in folders if f != ".git" and os.path.realpath(os.path.join(parent, f)) not in seen]
        files += [path for name in names if os.path.isfile(path := os.path.join(parent, name))]
    return sorted(files)
