"""Writes a git commit's files to disk, with its submodules, and reuses that export while it is unmodified.

A submodule's commit is found even if the work tree has since moved or removed the submodule.
"""

import json
import os
import posixpath
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelsweep.errors import KernelsweepError
from kernelsweep.host import git
from kernelsweep.host.file_digests import digest_value
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.locks import exclusively

# Where in a git directory a user may clone a removed submodule. A bare clone under modules/ would confuse git.
_CLONES = "kernelsweep-modules"

# Lists an export's files and their state, so that a modified export is noticed.
_INVENTORY = ".inventory.json"


class MissingSubmodule(NamedTuple):
    """A submodule whose commit is in no local repository."""

    commit: str
    # Its path in the commit, and its path in the work tree.
    paths: list[str]
    # The git directories that may get the commit later.
    candidates: list[str]
    # Whether the work tree no longer lists it.
    is_removed: bool
    remedy: str

    def is_now_available(self) -> bool:
        return git.is_checked_out(self.paths[1]) or any(git.has_commit(each, self.commit) for each in self.candidates)

    def __str__(self) -> str:
        return f"the files of the submodule {self.paths[0]} are not in this clone. Run `{self.remedy}`."


@dataclass
class Export:
    """A copy on disk of one commit's files."""

    repository: str
    commit: str
    # Put before an absolute path in the work tree, this gives the same path in the export.
    prefix: str
    # The submodules that could not be written.
    missing_submodules: list[MissingSubmodule] = field(default_factory=list)
    # Maps a moved submodule's path in the work tree to its path in the commit. A symlink joins the two.
    moved: dict[str, str] = field(default_factory=dict)


def exported(repository: str, commit: str, folder: Path) -> Export:
    """The commit's export in `folder`, which is written unless an unmodified one is there."""
    if export := _if_intact(repository, commit, folder):
        return export
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A dry run beside this one may be doing the same.
    with exclusively(folder.parent.with_suffix(".lock")):
        return _if_intact(repository, commit, folder) or _write(repository, commit, folder)


class _GitmodulesEntry(NamedTuple):
    """One submodule's entry in a .gitmodules file."""

    name: str
    path: str
    url: str


class Superproject(NamedTuple):
    """A repository at one commit, whose submodules can be looked up. It may itself be a submodule."""

    # The top of a work tree, or a git directory without one.
    repository: str
    # Its folder in the commit, and its folder in the work tree.
    path: str
    work_path: str

    def submodules(
        self, commits: Mapping[str, str], listing: str
    ) -> Iterator[tuple["Superproject | MissingSubmodule", str]]:
        """Finds the repository of each submodule, and yields it with the submodule's commit.

        `commits` maps each submodule's path to its commit, and `listing` is the path of the commit's .gitmodules.
        """
        then, now = _read_gitmodules(listing), _read_gitmodules(f"{self.work_path}/.gitmodules")
        for path, commit in commits.items():
            old = next((each for each in then if each.path == path), _GitmodulesEntry(path, path, ""))
            alike = (
                each
                for field in _GitmodulesEntry._fields
                for each in now
                if getattr(each, field) == getattr(old, field) != ""
            )
            yield self._find(old, next(alike, None), commit), commit

    def _find(
        self, old: _GitmodulesEntry, new: _GitmodulesEntry | None, commit: str
    ) -> "Superproject | MissingSubmodule":
        path, work_path = f"{self.path}/{old.path}", f"{self.work_path}/{(new or old).path}"
        if git.is_checked_out(work_path) and git.has_commit(work_path, commit):
            return Superproject(work_path, path, work_path)
        if new and not git.is_checked_out(work_path):
            update = shlex.join(["git", "-C", self.work_path, "submodule", "update", "--init", "--recursive", new.path])
            return MissingSubmodule(commit, [path, work_path], [], False, update)
        # Git keeps a removed submodule's repository, and each linked work tree has its own.
        own, common = (
            os.path.normpath(os.path.join(self.repository, git.ask(self.repository, "rev-parse", option)))
            for option in ("--git-dir", "--git-common-dir")
        )
        clone = f"{common}/{_CLONES}/{old.name}"
        candidates = [*dict.fromkeys([f"{own}/modules/{old.name}", f"{common}/modules/{old.name}", clone])]
        if repository := next((each for each in candidates if git.has_commit(each, commit)), None):
            return Superproject(repository, path, work_path)
        url = self._absolute_url(old.url)
        if git.is_checked_out(work_path):
            remote = url if url and (new is None or new.url != old.url) else _remote_of(work_path)
            problem = f"The submodule {work_path} lacks the commit {commit}, which a revision records."
            raise KernelsweepError(f"{problem} Run `{_fetch_command(work_path, remote, commit)}`.")
        remedy = shlex.join(["git", "clone", "--bare", url or "URL", clone])
        return MissingSubmodule(commit, [path, work_path], candidates, True, remedy)

    def _absolute_url(self, url: str) -> str:
        """Resolves a relative submodule URL against the superproject's URL."""
        if not url.startswith(("./", "../")):
            return url
        base = git.ask(self.repository, "remote", "get-url", _remote_of(self.repository)) or self.repository
        host, separator, path = base.partition("://") if "://" in base else base.rpartition(":")
        return host + separator + posixpath.normpath(f"{path}/{url}")


def _if_intact(repository: str, commit: str, folder: Path) -> Export | None:
    with suppress(OSError, ValueError, TypeError):
        watched, state, missing_submodules, moved = json.loads((folder / _INVENTORY).read_bytes())
        export = Export(
            repository, commit, str(folder), [MissingSubmodule(*each) for each in missing_submodules], moved
        )
        if state == _state_of(watched) and not any(each.is_now_available() for each in export.missing_submodules):
            return export
    return None


def _write(repository: str, commit: str, folder: Path) -> Export:
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as partial:
        export, gitmodules = Export(repository, commit, f"{partial}/new"), list[str]()
        _write_with_submodules(export, Superproject(repository, repository, repository), commit, gitmodules)
        names = [path.removeprefix(export.prefix) for path in _files_and_links(export.prefix)]
        with suppress(FileNotFoundError):
            folder.rename(f"{partial}/old")
        os.rename(export.prefix, folder)
    export.prefix = str(folder)
    watched = [*gitmodules, *(export.prefix + name for name in names)]
    inventory = [watched, _state_of(watched), export.missing_submodules, export.moved]
    write_atomically(folder / _INVENTORY, json.dumps(inventory).encode())
    return export


def _write_with_submodules(export: Export, project: Superproject, commit: str, gitmodules: list[str]) -> None:
    """Writes a commit and, recursively, its submodules.

    `gitmodules` collects the work tree's .gitmodules files, which say where each submodule is now.
    """
    destination = export.prefix + project.path
    if not (commits := git.export(project.repository, commit, destination)):
        return
    gitmodules.append(f"{project.work_path}/.gitmodules")
    for submodule, inner_commit in project.submodules(commits, f"{destination}/.gitmodules"):
        if isinstance(submodule, MissingSubmodule):
            export.missing_submodules.append(submodule)
            continue
        _write_with_submodules(export, submodule, inner_commit, gitmodules)
        # So that a command which names the submodule's current path gets the commit's files.
        link = Path(destination, os.path.relpath(submodule.work_path, project.work_path))
        if not link.is_relative_to(target := export.prefix + submodule.path):
            with suppress(FileExistsError, NotADirectoryError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.relpath(target, link.parent))
                export.moved[str(link).removeprefix(export.prefix)] = submodule.path


def _read_gitmodules(file: str) -> list[_GitmodulesEntry]:
    if not os.path.isfile(file):
        return []
    found: dict[str, dict[str, str]] = {}
    for key, value in git.settings_in(file).items():
        name, _, setting = key.removeprefix("submodule.").rpartition(".")
        found.setdefault(name, {})[setting] = value
    return [_GitmodulesEntry(name, each["path"], each.get("url", "")) for name, each in found.items() if "path" in each]


def _remote_of(repository: str) -> str:
    remotes = git.ask(repository, "remote").split()
    return remotes[0] if remotes and "origin" not in remotes else "origin"


def _fetch_command(repository: str, remote: str, commit: str) -> str:
    """The command that fetches a commit.

    It names the commit, since a plain fetch adds no history to a shallow clone, and follows only some branches.
    """
    depth = ["--depth=1"] if git.ask(repository, "rev-parse", "--is-shallow-repository") == "true" else []
    return shlex.join(["git", "-C", repository, "fetch", *depth, remote, commit])


def _files_and_links(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        yield from _files_and_links(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]


def _state_of(paths: list[str]) -> str:
    """A digest of the files' sizes and timestamps. It changes with any write, and needs no file to be read."""
    return digest_value([*map(_signature, paths)])


def _signature(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
