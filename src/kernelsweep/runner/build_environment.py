"""A build's working folder, paths and environment, for the build stage and for the script that reproduces a build."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernelsweep.backends.nvidia.nvcc import SHELL_EXPANDED, with_verbose_ptxas
from kernelsweep.model.builds_and_runs import Build
from kernelsweep.model.path_placeholders import DATASET, HARNESS, OUT, ROOT, fill_marks
from kernelsweep.runner.build_copies import copy_sources
from kernelsweep.store.builds import BuildFolder

# In a build's evidence: whether it ran in a copy of the whole project, or would have had it written there.
IN_PROJECT_COPY = "in_project_copy"


def folder_in_project(build: Build, paths: Mapping[str, str]) -> str:
    """The folder that the build runs in, or in a copy of."""
    return os.path.normpath(fill_marks(build.private_cwd or ROOT, paths))


def paths_in_copy(folder: BuildFolder, paths: Mapping[str, str]) -> dict[str, str]:
    return {**paths, ROOT: str(folder.copy_of(paths[ROOT]))}


def redirected_to_copy(build: Build, root: Path) -> Build:
    """The build, with literal paths into the project redirected to the project's copy."""

    def marked(text: str) -> str:
        return text.replace(f"{root}/", f"{ROOT}/")

    commands = tuple(tuple(map(marked, command)) for command in build.commands)
    return replace(build, commands=commands, env={name: marked(value) for name, value in build.env.items()})


def build_environment(build: Build, paths: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    own = {name: fill_marks(value, paths) for name, value in build.env.items()}
    # make goes by dates and not by flags, so without -B it would keep what another flag set generated.
    return with_verbose_ptxas({**inherited, "MAKEFLAGS": "B", **own})


def needs_shell_safe_copy(build: Build, paths: Mapping[str, str]) -> bool:
    uses_nvcc = any(os.path.basename(tool.name) == "nvcc" for tool in build.tools)
    return uses_nvcc and bool(SHELL_EXPANDED.search(paths[ROOT] + paths[HARNESS]))


class ShellSafeCopy:
    """A temporary copy of a build's sources, in which the project's path has no `$` or backtick."""

    def __init__(self, build: Build, paths: Mapping[str, str], temporary: Path) -> None:
        self._build, self._original_cwd = build, folder_in_project(build, paths)
        self.staged = BuildFolder(temporary, build.key)
        self.copied_root = self.staged.copy_of(paths[ROOT])
        # The folders to rename, from the outermost.
        self.renames: list[tuple[Path, Path]] = []
        root = self.staged.copy_of("/")
        for name in Path(paths[ROOT]).parts[1:]:
            original, root = root / name, root / SHELL_EXPANDED.sub("_", name)
            self.renames += [(original, root)] if original != root else []
        # Links will do for what nvcc does not compile.
        linked = {m: temporary / m.strip("\0") / Path(paths[m]).name for m in (HARNESS, DATASET) if m in paths}
        self.links = {link: paths[mark] for mark, link in linked.items()}
        self.paths = {
            **paths,
            **{mark: str(path) for mark, path in (linked | {ROOT: root, OUT: self.staged.out}).items()},
        }
        self.cwd = Path(os.path.normpath(root / os.path.relpath(self._original_cwd, paths[ROOT])))

    def make(self) -> None:
        copy_sources(self._build.files.digests, self._build.tree, self.staged, self._original_cwd)
        self.copied_root.mkdir(parents=True, exist_ok=True)
        for original, safe in self.renames:
            original.rename(safe)
        for link, target in self.links.items():
            link.parent.mkdir()
            link.symlink_to(target)

    def move_to(self, folder: BuildFolder) -> None:
        for original, safe in reversed(self.renames):
            safe.rename(original)
        shutil.copytree(self.staged.path, folder.path, symlinks=True, dirs_exist_ok=True)
