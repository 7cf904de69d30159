"""Creates a cell's build and runs, each with its command and its cache key: a digest of its settings and input files.

Tool and driver versions are not in keys. `rerun_decisions.py` compares them, and the files that were seen to be read.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePath

from kernelsweep.config.call_command import CALL_CACHE, FUNCTIONS
from kernelsweep.config.merge_settings import MergedSettings
from kernelsweep.config.models import Check, Config, RunSettings
from kernelsweep.config.placeholder_syntax import names_in_command, split_words
from kernelsweep.errors import ConfigError
from kernelsweep.host.file_digests import FileDigests, PartialDigest, digest_value
from kernelsweep.invalidation.find_tool_and_driver_versions import READERS
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.builds_and_runs import Build, Cache, Files, Patterns, Run, is_a_call, is_read_from_output
from kernelsweep.model.path_placeholders import CACHE, CELLS, DATASET, OUT, ROOT, SCRATCH
from kernelsweep.model.stage_registry import STAGES
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.datasets import dataset_of
from kernelsweep.plan.deps.command_files import CommandReferences
from kernelsweep.plan.deps.frozen_harness_digests import harness_tools
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.plan.deps.revisions import Revisions
from kernelsweep.plan.deps.source_tree import (
    Invocation,
    SourceTree,
    build_tools,
    code_files,
    collected_by_pytest,
    package_tools,
    programs_of,
    run_tools,
)
from kernelsweep.plan.fill_placeholders import Placeholders, placeholders_of
from kernelsweep.plan.python_runs import call_imports, imported_packages, preload_of
from kernelsweep.plan.run_templates import CellCache, RunTemplate, key_of, priming_command
from kernelsweep.plan.stage_options import can_share_a_process, options_of, region_for_key, region_of


class WorkPlanner:
    """Creates the `Build` and each `Run` of a cell: fills in their commands, finds their files, computes their keys."""

    def __init__(self, config: Config, project: ProjectFiles, digests: FileDigests) -> None:
        self._config = config
        self._work_tree = SourceTree(project, digests)
        self.revisions = Revisions(self._work_tree, digests)
        self._data = cache(partial(dataset_of, self._work_tree))
        self._without_build_files = cache(self._remove_build_files)
        self._with_files = cache(self._add_files)
        self._tests = cache(lambda command, cwd: tuple(collected_by_pytest(command, cwd, project)))
        self._imported = cache(imported_packages)
        self._builds: dict[object, Build] = {}
        self._read: set[str] = set()
        self._build_cache = CellCache[Build](self._read)
        self._template_cache = CellCache[RunTemplate](self._read)

    def build(self, cell: Cell) -> Build | None:
        return self._build_cache.get(self._build, cell) if cell.settings.common.build else None

    def run(self, cell: Cell, stage: str, build: Build | None) -> Run:
        template = self._template_cache.get(self._run_template, cell, stage, build)
        return template.run_of(cell, self._data(cell.member) if template.has_data else None)

    def _build(self, cell: Cell) -> Build:
        settings = cell.settings.common
        fill, tree, sources = self._placeholders(cell, "build")
        fill.values["out"] = OUT
        commands = tuple(fill.command(command, "build") for command in settings.build)
        env, cwd = fill.env(settings.build_env, "build_env"), fill.folder(settings.cwd)
        text = "\n".join([*(word for command in commands for word in command), *env.values()])
        data = self._data(cell.member) if DATASET in text else None
        self._read |= {"dataset"} if data else set()
        gpu = cell.gpu.pattern if cell.gpu and "native" in text else None
        prefix = tree.prefix if "revision" in cell.axes else None
        identity = (commands, tuple(env.items()), cwd, sources, data, gpu, id(cell.settings), prefix)
        if identity in self._builds:
            return self._builds[identity]

        has_cwd = settings.cwd is not None and not any(m in cwd for m in (OUT, SCRATCH, DATASET))
        cwd = cwd if has_cwd else ROOT
        if has_cwd and not sources:
            sources = tree.sources((cwd.replace(ROOT, "."),), cell.kernel)[1]
        refs, files = tree.build_inputs(sources, commands, env, cwd, cell.kernel)
        private_cwd = cwd if has_cwd or OUT not in text or prefix is not None else None
        packages = sorted(set(settings.packages))
        key = key_of("build", commands, env, private_cwd, files.digest, data and data.identity, gpu, *packages)
        tools = build_tools(commands, env, refs, on_host=cell.gpu is None) + harness_tools(files)
        self._builds[identity] = Build(
            key,
            " ".join(filter(None, (cell.kernel, cell.flags, as_text(cell.axes.get("revision", ""))))),
            commands,
            files,
            settings.build_timeout,
            env,
            tools=(*tools, *package_tools(packages, commands, env, self._work_tree.project.root, cwd)),
            headers=tuple(settings.needs_headers),
            private_cwd=private_cwd,
            shares_the_project=private_cwd is None and (len(commands) > 1 or refs.search.has_hidden_paths),
            makes_out=OUT in text,
            data=data,
            tree=prefix,
            unsupported=tuple(settings.unsupported),
        )
        return self._builds[identity]

    def _run_template(self, cell: Cell, stage: str, build: Build | None) -> RunTemplate:
        settings = cell.settings.of(stage)
        where = ("kernels", cell.kernel)
        if is_shared := isinstance(settings, Check) and settings.shared:
            if "cells" in names_in_command(settings.run or ""):
                raise ConfigError((*where, "check"), "a shared check gets no {cells}. Give it a `run` of its own.")
            settings = settings.model_copy(update={"batch": False})
        if settings.run is None:
            raise ConfigError(where, f"there is no run command for the stage '{stage}'. Add `run` or `call`.")
        fill, tree, sources = self._placeholders(cell, stage)
        options = options_of(settings, cell, fill)
        for role in FUNCTIONS if cell.settings.common.call else ():
            # So that an unknown placeholder is reported under its own key.
            fill.text(getattr(cell.settings.common, role) or "", role)
        prefix, command, env, cwd = invocation = _invocation(settings, fill, build)
        prime_command = priming_command(settings, command, fill)
        text = "\n".join(invocation.words)
        if settings.batch and CELLS not in text:
            raise ConfigError((*where, "run"), "a batch program must be given {cells}. Add it to the command.")

        tree.reject_absolute_paths([*prime_command, *invocation.words], (*where, "run"))
        text += "".join(prime_command)
        refs = self._work_tree.reader.read([words for words in (prefix, prime_command, command) if words], env, cwd)
        refs = self._with_call(refs, cell, invocation, fill)
        files = self._run_inputs(sources, refs, build)
        if stage == "check" and settings.run != cell.settings.timing.run:
            # A test suite checks the measured program, so it depends on that code even if the scan finds no link.
            if measured := self._timed_program(cell, build):
                files = self._with_files(files, *code_files(measured[1]))
            if tests := self._tests(command, cwd):
                files = self._with_files(files, *self._work_tree.scanner.of(tests, refs).digests)
        patterns = _patterns(cell.settings, stage)
        region = region_of(cell, stage, options)
        gpu = cell.gpu.pattern if cell.gpu else None
        shared: list[object] = [prefix, command, env, cwd, patterns, options, files.digest, build and build.key, gpu]
        gpu_count = settings.gpu_count if cell.gpu else 0
        # Added only where they apply, so that the keys of stored results stay the same.
        shared += [gpu_count] if gpu_count > 1 else []
        shared += ["in the build's copy"] if build and build.tree is not None else []
        shared += [{"prime": prime_command}] if prime_command else []
        shared += [{"packages": packages}] if (packages := sorted(set(settings.packages))) else []
        # The program behind a `call` is our own.
        exit_codes = (0,) if is_a_call(command) else tuple(sorted(set(settings.exit_codes)))
        shared += [{"exit_codes": exit_codes}] if exit_codes != (0,) else []
        is_chosen = settings.preload or (settings.preload is False and is_a_call(command))
        shared += [{"preload": settings.preload}] if is_chosen else []
        root, names_dataset = self._work_tree.project.root, DATASET in text
        tools = run_tools([prefix, command], env, refs, on_host=cell.gpu is None) + harness_tools(files)
        tools += tuple(package_tools(packages, invocation.commands, env, root, cwd))
        # The reader of Google Benchmark's JSON is still that of the first version.
        tools += (READERS,) if is_read_from_output(options) and options.get("format") != "gbench" else ()
        imported = self._imported(files, refs.imports) if settings.preload is True or is_a_call(command) else ()
        if is_a_call(command):
            found = package_tools([name for name in imported if name not in packages], [command], env, root, cwd)
            tools += tuple(tool._replace(imported_with=imported) for tool in found)
        preload = preload_of(cell, stage, invocation, refs.files, files, imported)
        limits = settings.timeout, settings.retries
        own_cache = self._cache(cell, build, invocation, files) if CACHE in text else None
        make_run = partial(
            Run,
            stage=stage,
            **invocation._asdict(),
            patterns=patterns,
            region=region,
            options=options,
            timeout=settings.timeout,
            retries=settings.retries,
            gpu=cell.gpu,
            gpu_count=gpu_count,
            build=build,
            files=files,
            tools=tools,
            cache=own_cache,
            preload=preload,
            exit_codes=exit_codes,
            ncu=options["ncu"].replace(ROOT, root) if "ncu" in options else None,
        )
        shares_a_process = settings.batch and can_share_a_process(options)
        process = [shared, region.ignore, limits, own_cache and own_cache.key, preload]
        return RunTemplate(
            stage,
            make_run,
            PartialDigest([stage, STAGES[stage].protocol, [shared, region_for_key(region)]]),
            has_data=names_dataset or not is_shared,
            prime_command=prime_command,
            omitted_params=_omitted_params(cell, settings) if settings.batch else None,
            process=_process_namer(process, names_dataset) if shares_a_process else None,
        )

    def commit(self, cell: Cell) -> str | None:
        """The commit that the cell's `revision` resolves to, or None for the work tree."""
        return self._placeholders(cell, "build")[1].commit if "revision" in cell.axes else None

    def _placeholders(self, cell: Cell, stage: str) -> tuple[Placeholders, SourceTree, tuple[str, ...]]:
        flags = split_words(self._config.flags[cell.flags].args) if cell.flags is not None else ()
        fill = placeholders_of(cell, stage, flags, self._read)
        # All stages share one `sources`, so it is filled in with the build's values.
        has_build_values = stage == "build" or not (cell.settings.common.sources or "revision" in cell.axes)
        common = fill if has_build_values else placeholders_of(cell, "build", flags, self._read)
        entries = tuple(common.text(entry, "sources") for entry in cell.settings.common.sources)
        tree = self.revisions.tree_of(cell, entries, common) if "revision" in cell.axes else self._work_tree
        words, files = tree.sources(entries, cell.kernel)
        fill.values["sources"] = [*words]
        return fill, tree, files

    def _timed_program(self, cell: Cell, build: Build | None) -> tuple[Invocation, Files] | None:
        """The timing stage's invocation and input files, even if the experiment has no timing stage."""
        fill, _, sources = self._placeholders(cell, "timing")
        try:
            invocation = _invocation(cell.settings.timing, fill, build)
        except ConfigError:
            return None
        refs = self._work_tree.reader.read(invocation.commands, invocation.env, invocation.cwd)
        return invocation, self._run_inputs(sources, self._with_call(refs, cell, invocation, fill), build)

    def _with_call(
        self, refs: CommandReferences, cell: Cell, invocation: Invocation, fill: Placeholders
    ) -> CommandReferences:
        if not (cell.settings.common.call and is_a_call(invocation.command)):
            return refs
        imports = call_imports(cell, fill, self._work_tree.project.root, invocation.cwd)
        return refs._replace(imports=refs.imports | imports)

    def _cache(self, cell: Cell, build: Build | None, invocation: Invocation, files: Files) -> Cache:
        """The program's {cache} folder.

        All stages and sizes of one kernel and flags entry share it, so that they use the same tuning.
        """
        invocation, files = self._timed_program(cell, build) or (invocation, files)
        code = self._work_tree.scanner.digest_all(code_files(files))
        packages, root = sorted(set(cell.settings.timing.packages)), self._work_tree.project.root
        tools = package_tools(packages, invocation.commands, invocation.env, root, invocation.cwd)
        key = digest_value([cell.kernel, cell.flags, code.digest, build and build.key, invocation.env])
        return Cache(key, (*programs_of(invocation.commands, invocation.env), *tools))

    def _add_files(self, files: Files, *paths: str) -> Files:
        return self._work_tree.scanner.digest_all({*files.digests, *paths})

    def _run_inputs(self, sources: tuple[str, ...], refs: CommandReferences, build: Build | None) -> Files:
        if build is None:
            return self._work_tree.scanner.of(sources, refs)
        # LD_LIBRARY_PATH can swap a library for another of the same name.
        refs = refs._replace(linked=refs.linked | _shared_libraries(build))
        # A build's key already covers the sources. Their imports, though, are looked up at run time.
        modules = tuple(build.in_project(source) for source in sources if source.endswith(".py"))
        if build.tree is None:
            return self._work_tree.scanner.of(modules, refs)
        return self._without_build_files(
            self._work_tree.scanner.of(tuple(filter(os.path.isfile, modules)), refs), build
        )

    def _remove_build_files(self, files: Files, build: Build) -> Files:
        """The files other than the build's.

        A revision's program reads its build's files from its own copy, and only the rest from the work tree.
        """
        return self._work_tree.scanner.digest_all(files.digests.keys() - map(build.in_project, build.files.digests))


def comparison_key(cell: Run, baseline: Run) -> str:
    return digest_value(["comparison", cell.key, baseline.key])


def _invocation(settings: RunSettings, fill: Placeholders, build: Build | None) -> Invocation:
    fill.values.setdefault("cache", CACHE)
    fill.values[CALL_CACHE] = CACHE
    fill.values |= {"out": OUT} if build and build.makes_out else {}
    fill.values |= {"cells": CELLS} if settings.batch else {}
    command = fill.command(settings.run or "", "run")
    prefix = fill.command(settings.prefix, "prefix") if settings.prefix else ()
    return Invocation(prefix, command, fill.env(settings.env, "env"), fill.folder(settings.cwd))


@cache
def _shared_libraries(build: Build) -> frozenset[str]:
    return frozenset(f":{os.path.basename(path)}" for path in build.files.digests if ".so" in PurePath(path).suffixes)


def _omitted_params(cell: Cell, settings: RunSettings) -> frozenset[str]:
    """The variables that are left out of a batch cell's params: those on its command line, and `revision`."""
    omitted_params = names_in_command(settings.run or "") | names_in_command(settings.prefix or "")
    if cell.settings.common.call and is_a_call(split_words(settings.run or "")):
        # A function gets every one that its signature names.
        omitted_params = frozenset()
    # A revision's name stays out, or the same sources under two names would be measured twice.
    return omitted_params | ({"revision"} & cell.axes.keys())


def _process_namer(shared: object, names_dataset: bool) -> Callable[[str | None], str]:
    """A function from a dataset's identity to a process name. Runs with equal names can share a process."""
    name = digest_value(shared)
    return lambda dataset: f"{name} {dataset}" if names_dataset else name


@cache
def _patterns(settings: MergedSettings, stage: str) -> Patterns:
    return Patterns(*(tuple(sorted(set(getattr(settings.of(stage), name)))) for name in Patterns._fields))
