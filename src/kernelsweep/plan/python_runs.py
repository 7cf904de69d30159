"""Plans what is particular to Python programs: a `call`'s files and packages, and the modules to preload."""

import os
import re
import sys
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path

from kernelsweep.config.call_command import FUNCTIONS
from kernelsweep.config.models import Settings
from kernelsweep.errors import ConfigError
from kernelsweep.grouping import grouped
from kernelsweep.harness.functions.loading import is_file_name
from kernelsweep.invalidation.find_tool_and_driver_versions import is_python
from kernelsweep.model.builds_and_runs import CALL_PROGRAM, Files, Preload, Run, is_a_call
from kernelsweep.model.path_placeholders import ROOT
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.deps.frozen_harness_digests import is_harness_file
from kernelsweep.plan.deps.project_files import path_hint
from kernelsweep.plan.deps.source_tree import Invocation
from kernelsweep.plan.fill_placeholders import Placeholders
from kernelsweep.readers.includes_and_imports import Import, imported_modules, variables_and_imports

# For each library that does not touch CUDA as it is imported, the modules that its first use would import.
_SAFE_TO_PRELOAD = {
    "numpy": ("numpy", "numpy.random"),
    "torch": ("torch", "torch.utils._device", "numpy.random"),
    "triton": ("triton", "triton.language", "triton.testing"),
    "cupy": ("cupy", "numpy.random"),
}
_FOR_BACKWARD = ("torch.fx.experimental.symbolic_shapes",)
_FOR_TORCH_COMPILE = ("torch._dynamo", "torch._inductor.compile_fx", *_SAFE_TO_PRELOAD["triton"])
_COMPILES = re.compile(r"torch\.compile\b|torch\._(dynamo|inductor)|\.compile\(\)")
_HARMLESS_OPTION = re.compile(r"-[uBOsqb]+|-[WX].+")
_CANNOT_FORK = (
    "only a command such as `python3 bench.py` or `python3 -m bench` can be forked, with no prefix, no shell, and none "
    "of the interpreter's options but -u, -B, -O, -s, -W and -X. Change the command, or set preload: false."
)


def call_imports(cell: Cell, fill: Placeholders, root: str, cwd: str) -> frozenset[Import]:
    """The modules that a call's settings name, with its program. Raises ConfigError if a file is missing."""
    settings, imports = cell.settings.common, {Import(f"{CALL_PROGRAM}.__main__")}
    folder = cwd.replace(ROOT, root)
    for role in (role for role in FUNCTIONS if getattr(settings, role)):
        source = fill.text(getattr(settings, role), role).rpartition(":")[0]
        if not is_file_name(source):
            imports.add(Import(source))
        elif not (settings.build or "\0" in folder + source or os.path.isfile(os.path.join(folder, source))):
            problem = f"there is no file {source}. {path_hint(Path(folder), source)}"
            raise ConfigError(("kernels", cell.kernel, role), problem)
    return frozenset(imports)


def imported_packages(files: Files, imports: Iterable[Import]) -> tuple[str, ...]:
    """The installed packages that a call's code may import."""
    modules = _own_modules(files)
    own = {"kernelsweep", *(part.removesuffix(".py") for path in modules for part in Path(path).parts[-2:])}
    found = [*imports, *(each for path in modules for each in _imports_of(path, files.digests[path]))]
    names = {each.module.partition(".")[0] for each in found if not each.level} - sys.stdlib_module_names
    names |= {"triton"} if "torch" in names and _uses_torch_compile(files) else set()
    return tuple(sorted(names - (own - _SAFE_TO_PRELOAD.keys())))


def preload_of(
    cell: Cell, stage: str, invocation: Invocation, named: Container[str], files: Files, packages: Sequence[str]
) -> Preload | None:
    """What to import in the parent of the run's processes, or None if they are not forked.

    `named` is the files that the command names, and `files` all that its key covers.
    """
    settings = cell.settings.of(stage)
    prefix, command, _, _ = invocation
    is_for_a_call = is_a_call(command)
    if settings.preload is False or not (settings.preload or is_for_a_call):
        return None
    if prefix or not (program_at := 1 if is_for_a_call else _after_the_options(command)):
        # It may be set for all kernels and stages, of which only some run Python.
        if settings.preload and stage == "timing" and any(is_python(w) or w.endswith(".py") for w in command):
            raise ConfigError(("kernels", cell.kernel, "preload"), _CANNOT_FORK)
        return None
    optional: set[str] = set()
    if (is_for_a_call or settings.preload is True) and not _sets_variables_first(named, files):
        optional.update(*(_SAFE_TO_PRELOAD.get(name, ()) for name in packages))
        optional.update(_FOR_BACKWARD if is_for_a_call and cell.settings.common.backward else ())
        optional.update(_FOR_TORCH_COMPILE if "torch" in packages and _uses_torch_compile(files) else ())
    listed = tuple(settings.preload) if isinstance(settings.preload, list) else ()
    # With nothing to save on the host, it is better that each process has a hash seed and a layout of its own.
    if not (listed or optional or cell.gpu):
        return None
    return Preload(listed, tuple(sorted(optional)), program_at)


def share_fork_servers(runs: Iterable[Run]) -> None:
    """Makes all calls of one interpreter and environment preload the same modules, so that they share one parent."""
    calls = (run for run in runs if run.preload and run.preload.optional_modules and run.is_a_call)
    for group in grouped(calls, lambda run: (run.command[0], *run.env.items())).values():
        distinct = {run.preload for run in group if run.preload}
        modules = tuple(sorted({module for each in distinct for module in each.optional_modules}))
        shared = {each: each._replace(optional_modules=modules) for each in distinct}
        for run in group:
            run.preload = run.preload and shared.get(run.preload, run.preload)


def is_named_in(name: str, files: Files) -> bool:
    """Whether the name is a word of any of these Python files."""
    return any(
        re.search(rf"\b{re.escape(name)}\b", _text_of(path, files.digests[path])) for path in _own_modules(files)
    )


def names_a_module(settings: Settings) -> bool:
    written = filter(None, (getattr(settings, role) for role in FUNCTIONS))
    return not all(is_file_name(each.rpartition(":")[0]) for each in written)


def _after_the_options(command: Sequence[str]) -> int:
    """The position of a Python command's script, -m or -c. It is 0 for any other command."""
    at = 1
    while at < len(command) and (command[at] in ("-W", "-X") or _HARMLESS_OPTION.fullmatch(command[at])):
        at += 2 if command[at] in ("-W", "-X") else 1
    program = command[at : at + 2]
    is_program = program and (not program[0].startswith("-") or (program[0] in ("-m", "-c") and len(program) == 2))
    return at if is_python(command[0]) and is_program else 0


def _own_modules(files: Files) -> list[str]:
    return [path for path in files.digests if path.endswith(".py") and not is_harness_file(path)]


def _sets_variables_first(named: Container[str], files: Files) -> bool:
    """Whether the code may set an environment variable before it imports a library, which may read it on import."""
    for path in _own_modules(files):
        steps = variables_and_imports(_text_of(path, files.digests[path]))
        # What is imported after a helper is not known.
        if "variable" in steps and (path not in named or "import" in steps[steps.index("variable") :]):
            return True
    return False


def _uses_torch_compile(files: Files) -> bool:
    return any(_COMPILES.search(_text_of(path, files.digests[path])) for path in _own_modules(files))


@cache
def _text_of(path: str, _digest: str) -> str:
    return Path(path).read_text("utf-8-sig", errors="replace")


@cache
def _imports_of(path: str, digest: str) -> list[Import]:
    return imported_modules(_text_of(path, digest))
