"""The dependency scanner, which follows includes, imports and linked libraries to every file that a key must cover.

It reads the files and never asks a compiler, so a laptop finds the same keys as the GPU's machine.
What it finds is frozen: one file more or fewer changes a key, and orphans the results that users have stored under it.
"""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from kernelsweep.errors import KernelsweepError
from kernelsweep.harness import INCLUDE_FOLDER, PYTHON_SOURCES
from kernelsweep.host.file_digests import FileDigests, digest_value
from kernelsweep.model.builds_and_runs import Files
from kernelsweep.plan.deps.command_files import CommandReferences, SearchPaths
from kernelsweep.plan.deps.frozen_harness_digests import harness_entries, harness_includes, is_harness_file
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.readers import includes_and_imports
from kernelsweep.readers.includes_and_imports import Import, ScriptReferences

_LARGEST_SOURCE_BYTES = 16 << 20


class Scanner:
    """Finds and hashes the files that sources and commands depend on, directly or indirectly.

    The entry point is `of(sources, refs)`, which is `_closure` with a cache.
    """

    def __init__(self, project: ProjectFiles, digests: FileDigests) -> None:
        self._project = project
        self._digests = digests
        self.of = cache(self._closure)
        self._references = cache(self._direct_references)

    def digest_all(self, paths: Iterable[str]) -> Files:
        """Hashes exactly these files, without following their dependencies."""
        try:
            digests = {path: self._digests.of(path) for path in sorted(paths)}
        except OSError as error:
            raise KernelsweepError(f"Cannot read {error.filename}: {error.strerror}.") from None
        entries = [(self._name(path), digest) for path, digest in digests.items() if not is_harness_file(path)]
        return Files(digests, digest_value(sorted([*entries, *harness_entries(filter(is_harness_file, digests))])))

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self._project.root) if self._project.contains(path) else os.path.basename(path)

    def _closure(self, sources: tuple[str, ...], refs: CommandReferences) -> Files:
        search = refs.search
        waiting = [*sources, *refs.files]
        for module in refs.imports:
            waiting += self._module_files(module, search.cwd, search)
        for name in _library_names(refs.linked):
            waiting += self._in_folders(name, search.libraries)
        for name in refs.headers:
            waiting += self._header(name, search.cwd, search)
        for script in refs.scripts:
            waiting += self._used_by_script(script, search.cwd, search)
        scripts = sorted({os.path.dirname(path) for path in refs.files if path.endswith(".py")})
        search = search._replace(modules=(*scripts, *search.modules))
        covered: set[str] = set()
        while waiting:
            if (path := waiting.pop()) not in covered:
                covered.add(path)
                waiting += self._references(path, search)
        return self.digest_all(covered)

    def _direct_references(self, path: str, search: SearchPaths) -> list[str]:
        if is_harness_file(path):
            folder = os.path.dirname(path)
            return [file for name in harness_includes(path) for file in self._header(name, folder, search)]
        if not os.access(path, os.R_OK):
            return []
        with open(path, "rb") as file:
            start = file.readline(200)
        if start.startswith(b"\x7fELF"):
            return list(self._libraries(path, search))
        is_python = path.endswith(".py") or (start.startswith(b"#!") and b"python" in start)
        is_script = start.startswith(b"#!") or includes_and_imports.SCRIPT.fullmatch(path)
        if not (is_python or is_script or includes_and_imports.C_FAMILY.fullmatch(path)):
            return []
        if os.path.getsize(path) > _LARGEST_SOURCE_BYTES:
            return []
        text, folder = Path(path).read_text("utf-8-sig", errors="replace"), os.path.dirname(path)
        if is_python:
            return self._used_by_python(text, folder, search)
        if not is_script:
            return [
                file
                for name in includes_and_imports.included_names(text)
                for file in self._header(name, folder, search)
            ]
        script = includes_and_imports.script_references(text)
        # The programs that a shell script names are its inputs. Those in a Makefile are its outputs.
        is_shell = start.startswith(b"#!") or includes_and_imports.SHELL_SCRIPT.fullmatch(path)
        return self._used_by_script(script if is_shell else script._replace(programs=frozenset()), folder, search)

    def _used_by_python(self, text: str, folder: str, search: SearchPaths) -> list[str]:
        modules, named = includes_and_imports.imported_modules(text), includes_and_imports.script_references(text)
        found = [file for each in modules for file in self._module_files(each, folder, search, "sys.path" in text)]
        native = frozenset(filter(includes_and_imports.NATIVE.fullmatch, named.code))
        return found + self._used_by_script(named._replace(code=native, imports=frozenset()), folder, search)

    def _used_by_script(self, script: ScriptReferences, folder: str, search: SearchPaths) -> list[str]:
        starts = (folder, search.cwd)
        folders = [
            *starts,
            *(self._project.absolute(f, start) for f in script.folders for start in starts if f[0] != "/"),
        ]
        # `$(DIR)/kernel.cu` leaves the word `/kernel.cu`.
        programs = [file for word in script.programs for file in self._in_folders(word.lstrip("/"), folders)]
        found = [file for file in programs if os.access(file, os.X_OK)]
        for name in (word.lstrip("/") for word in script.code):
            if "*" in name:
                matches = (file for each in folders for file in glob.glob(os.path.join(glob.escape(each), name)))
                found += filter(self._project.is_input, map(os.path.normpath, matches))
            else:
                found += self._in_folders(name, folders) or self._anywhere(name.lstrip("./"))
        found += [file for name in _library_names(script.linked) for file in self._anywhere(name)]
        search = search._replace(modules=(*folders, *search.modules))
        return found + [file for module in script.imports for file in self._module_files(module, folder, search)]

    def _header(self, name: str, folder: str, search: SearchPaths) -> list[str]:
        if os.path.isabs(name) and not self._project.contains(name):
            return []
        found = self._in_folders(name, (folder, *search.includes))
        if found or not search.has_hidden_paths or folder.startswith(str(INCLUDE_FOLDER)):
            return found
        # `<vector>` must not pull in a program that happens to have that name.
        return self._anywhere(name.lstrip("./")) if "." in os.path.basename(name) else []

    def _libraries(self, binary: str, search: SearchPaths) -> Iterator[str]:
        linkage = includes_and_imports.linked_libraries(Path(binary))
        beside = os.path.dirname(os.path.realpath(binary))
        own = [f for f in linkage.search_folders if not os.path.isabs(f) or f.startswith((beside, self._project.root))]
        folders = [self._project.absolute(folder, search.cwd) for folder in own]
        for name in linkage.libraries:
            if "/" not in name:
                yield from self._in_folders(name, (*folders, *search.libraries)) or self._anywhere(name)
            elif not os.path.isabs(name) or self._project.contains(name):
                yield from self._in_folders(name, [search.cwd])

    def _module_files(self, module: Import, folder: str, search: SearchPaths, edits_path: bool = False) -> list[str]:
        parts = [part for part in module.module.split(".") if part]
        if parts[:2] == ["kernelsweep", "harness"] and not module.level:
            return [*PYTHON_SOURCES]
        stems = ["/".join(parts[: length + 1]) for length in range(len(parts))]
        names = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
        if module.level:
            folders = [self._project.absolute("../" * (module.level - 1), folder)]
            names.append("__init__.py")
        else:
            folders = [folder, search.cwd, *search.modules]
        found = [path for name in names for path in self._in_folders(name, folders)]
        for stem in (glob.escape(os.path.join(each, stem)) for each in folders for stem in stems):
            found += glob.glob(f"{stem}.so") + glob.glob(f"{stem}.*.so")
        if found or module.level or (parts[0] in sys.stdlib_module_names and not edits_path):
            return found
        return [path for name in names for path in self._anywhere(name)]

    def _in_folders(self, name: str, folders: Iterable[str]) -> list[str]:
        paths = (self._project.absolute(name, folder) for folder in folders)
        return [path for path in paths if self._project.is_input(path)]

    def _anywhere(self, tail: str) -> list[str]:
        return [path for path in self._project.ending_in(tail) if os.path.isfile(path)]


def _library_names(linked: Iterable[str]) -> list[str]:
    return [file for name in linked for file in ([name[1:]] if name[:1] == ":" else [f"lib{name}.so", f"lib{name}.a"])]
