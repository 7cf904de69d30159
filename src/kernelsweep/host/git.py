"""Queries git about the project, and exports commits. Only the axis `revision` needs git to be installed."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.errors import KernelsweepError
from kernelsweep.grouping import chunks
from kernelsweep.host.process import Finished, run_process
from kernelsweep.model.commit_labels import DIRTY

_PATHS_IN_A_COMMAND = 200
# Git sets these for its hooks. They would make every folder look like the top of the hook's repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def _git(folder: str, *words: str, index: str | None = None) -> Finished:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    env |= {"GIT_INDEX_FILE": index} if index else {}
    return run_process(["git", *words], timeout=3600, cwd=folder, env=env)


def _git_output(folder: str, *words: str) -> str:
    """What git prints, or an empty string if it fails or is not installed."""
    finished = _git(folder, *words)
    return "" if finished.crash else finished.stdout.removesuffix("\n")


def current_commit(folder: str) -> str | None:
    if (commit := resolve(folder, "HEAD")) is None:
        return None
    # `git describe --dirty` would write to the user's index.
    changes = _git_output(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    return commit[:12] + (DIRTY if changes else "")


def work_tree_around(folder: str) -> str | None:
    """The innermost work tree that holds a folder. Unlike `repository_of`, it starts no process."""
    return next((str(each) for each in (Path(folder), *Path(folder).parents) if is_checked_out(str(each))), None)


def tracked_files(top: str) -> set[str]:
    return {os.path.join(top, name) for name in _git_output(top, "ls-files", "-z").split("\0") if name}


def ignores_all(top: str, untracked: Sequence[str]) -> bool:
    listing = ("--literal-pathspecs", "ls-files", "--others", "--exclude-standard", "--")
    return not any(_git_output(top, *listing, *paths) for paths in chunks([*untracked], _PATHS_IN_A_COMMAND))


def resolve(folder: str, revision: str) -> str | None:
    """The full hash of the commit that a revision names, or None."""
    name = _git_output(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return name if re.fullmatch("[0-9a-f]+", name) else None


def repository_of(path: str) -> str | None:
    """The top of the work tree that holds the path, which need not exist, spelled as the path spells it."""
    folders = [folder for folder in (Path(path), *Path(path).parents) if folder.is_dir()]
    top = _git_output(str(folders[0]), "rev-parse", "--show-toplevel")
    return next((str(folder) for folder in folders if str(folder.resolve()) == top), None)


def superproject_of(repository: str) -> str | None:
    is_submodule = _git_output(repository, "rev-parse", "--show-superproject-working-tree")
    return repository_of(os.path.dirname(repository)) if is_submodule else None


def export(repository: str, commit: str, destination: str) -> dict[str, str]:
    """Writes a commit's own files, and returns each submodule's commit by its path. The repository is only read."""
    os.makedirs(destination, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="kernelsweep-") as private:
        # An index of our own. `git archive` would leave out what is marked export-ignore.
        settings = ("core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=", "core.hooksPath=/dev/null")
        options = [*_location_options(repository), *(word for setting in settings for word in ("-c", setting))]
        for step in (
            ["read-tree", commit],
            ["checkout-index", "--all", f"--prefix={destination}/"],
            ["ls-files", "-sz"],
        ):
            finished = _git(repository, *options, *step, index=f"{private}/index")
            if finished.crash:
                cause = finished.stderr.strip() or finished.crash
                remedy = "Fix that, and run again. A partial clone must be able to reach its remote."
                raise KernelsweepError(f"Cannot write out commit {commit} of {repository}: {cause}. {remedy}")
    return {path: inner for inner, path in re.findall("(?:^|\0)160000 ([0-9a-f]+) 0\t([^\0]+)", finished.stdout)}


def is_checked_out(folder: str) -> bool:
    return os.path.exists(f"{folder}/.git")


def has_commit(repository: str, commit: str) -> bool:
    """Whether the repository has the commit. Its folder need not exist."""
    return os.path.isdir(repository) and ask(repository, "cat-file", "-t", commit) == "commit"


def ask(repository: str, *words: str) -> str:
    """What git prints in the top of a work tree, or in a git directory that has none. Empty where it fails."""
    return _git_output(repository, *_location_options(repository), *words)


def settings_in(file: str) -> dict[str, str]:
    """The settings in a file of git's config format."""
    entries = _git_output("/", "config", "--null", "--list", "--file", file).split("\0")
    return {key: value for key, _, value in (entry.partition("\n") for entry in entries) if key}


def _location_options(repository: str) -> list[str]:
    """The options that git needs in a git directory without a work tree.

    A removed submodule's git directory still names the work tree that it had.
    """
    return [] if is_checked_out(repository) else ["--git-dir=.", "--work-tree=."]


def files_in(folder: str) -> list[str]:
    """The files under a folder, except those that git ignores. If the folder itself is ignored, all of them."""
    listing = _git_output(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = [name for name in listing.split("\0") if name]
    if not names:
        return all_files_in(folder)
    files = []
    for path in sorted({os.path.normpath(os.path.join(folder, name)) for name in names}):
        if os.path.isfile(path):
            files.append(path)
        # A submodule, or a link to a folder that does not lead back here.
        elif os.path.isdir(path) and not Path(folder).resolve().is_relative_to(Path(path).resolve()):
            files += files_in(path)
    return files


def all_files_in(folder: str) -> list[str]:
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [f for f in folders if f != ".git" and os.path.realpath(os.path.join(parent, f)) not in seen]
        files += [path for name in names if os.path.isfile(path := os.path.join(parent, name))]
    return sorted(files)
