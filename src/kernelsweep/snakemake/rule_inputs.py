"""Connects the Snakemake rules to the planner: input functions, job resources, and start and end handlers.

Throughout, `workflow` is Snakemake's object of that name.
"""

import atexit
import json
import os
import shlex
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.config.yaml_document import reject_alias_explosion
from kernelsweep.errors import KernelsweepError, plain_exit, suggestion
from kernelsweep.host.disk import disk_full_reason
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.stage_registry import BATCH_KINDS, RUN_STAGES, TUNE
from kernelsweep.plan.config_warnings import config_warnings
from kernelsweep.plan.rerun_decisions import Forced
from kernelsweep.plan.sweep import Request, plan_sweep
from kernelsweep.python_gc import gc_paused
from kernelsweep.runner.hooks import HostHooks
from kernelsweep.runner.stop_on_signal import SweepLock
from kernelsweep.shipped_files import SCRIPTS
from kernelsweep.snakemake import COMPARING_VARIABLE, RERUN_VARIABLE, work_files
from kernelsweep.snakemake.terminal import print_overview, terminal_for
from kernelsweep.snakemake.work_files import Spec, specs_of
from kernelsweep.store import layout
from kernelsweep.store.file_reads import read_unobserved, unobserved_warnings
from kernelsweep.store.jobs import Job, read_job

# What a tuning job asks a cluster for, unless a profile's `set-threads` says otherwise.
_CORES_FOR_BUILDS = 4


class _Planned(NamedTuple):
    jobs: dict[str, Job]
    plan_file: Path
    specs: dict[Path, Spec]


class RuleInputs:
    """The input functions, parameters and handlers of the workflow's rules, which know it as `sweep_plan`.

    It plans the sweep when a rule first asks for it.
    """

    python = shlex.quote(sys.executable)
    scripts = SCRIPTS

    def __init__(self, workflow: Any) -> None:
        # This must come before Snakemake expands the config's aliases for its log.
        with _exit_without_traceback():
            for path in workflow.overwrite_configfiles or ():
                reject_alias_explosion(Path(path))
        self._workflow = workflow
        self._sweep_lock: SweepLock | None = None
        self._resources = JobResources(workflow)
        self._terminal = terminal_for(workflow)
        self._job = cache(self._find_job)

    def before(self, stage: str, name: str) -> list[str]:
        """The inputs of a measuring job: the `.done` files of the jobs that it waits for."""
        job = self._job(f"{stage}/{name}")
        self._resources.add(job)
        return [str(layout.done_file(earlier)) for earlier in job.after]

    def describe(self, stage: str, name: str) -> str:
        job = self._job(f"{stage}/{name}")
        what = ", ".join(build.title for build in job.builds[:3]) or f"{job.size} cell{'s' * (job.size > 1)}"
        return f"{stage}: {what}" + (f" on {job.gpu.label}" if job.gpu else "")

    def timing_threads(self, name: str) -> int:
        """The number of cores that a timing job reserves: all of them if it must run alone."""
        job = self._job(f"timing/{name}")
        return int(self._workflow.cores) if not job.is_remote and job.must_run_alone else 1

    def tuning_threads(self, name: str) -> int:
        """The number of cores that a tuning job shares out among its builds and measurements."""
        job = self._job(f"{TUNE}/{name}")
        if not job.is_remote:
            return int(self._workflow.cores)
        return _CORES_FOR_BUILDS if any(run.build for run in job.runs) else 1

    def parse(self, _wildcards: object) -> list[str]:
        return [str(path) for path in (self._planned.plan_file, *map(layout.done_file, self._planned.jobs))]

    def parse_options(self, _wildcards: object) -> str:
        tuning = [batch for batch, job in self._planned.jobs.items() if job.stage == TUNE][:1]
        return " ".join(["--anew"] * self._is_forced("parse") + [f"--after={batch}" for batch in tuning])

    def summary(self, _wildcards: object) -> list[str]:
        return [str(self._planned.plan_file), str(layout.PARTS_IN_USE)]

    def everything(self, _wildcards: object) -> list[str]:
        """The output files of every figure, every table and the report."""
        return [str(path) for spec in self._planned.specs.values() for path in spec.outputs]

    def figure(self, wildcards: Any) -> str:
        return self._spec(layout.figure_spec(wildcards.name))

    def table(self, wildcards: Any) -> str:
        return self._spec(layout.table_spec(wildcards.name))

    def report(self, _wildcards: object) -> str:
        return self._spec(layout.REPORT_SPEC)

    def pictures(self, wildcards: object) -> list[str]:
        return [path for path in self.everything(wildcards) if path.endswith(".png")]

    def start(self) -> None:
        """The `onstart` handler: sets our signal handlers, now that Snakemake has set its own, and shows progress."""
        if self._sweep_lock and threading.current_thread() is threading.main_thread():
            self._sweep_lock.release_at_signal()
        if self._sweep_lock:
            self._terminal.on_start()
        if COMPARING_VARIABLE in os.environ:
            # Between two jobs, Snakemake would import it to see whether a rule's parameters are data frames.
            sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]

    def finish(self) -> None:
        """The `onsuccess` handler: removes the job files, and prints the summary table and warnings."""
        if not self._workflow.is_main_process:
            return
        self._terminal.on_jobs_ended()
        warnings = unobserved_warnings(read_unobserved(Path.cwd()))
        if self._sweep_lock:
            work_files.clear_unfinished_blocks(Path.cwd(), self._planned.jobs.values())
        work_files.clear_jobs(Path.cwd())
        self._terminal.on_success()
        _warn(warnings)

    def fail(self) -> None:
        """The `onerror` handler: tells the user what is kept and what to do next."""
        self._terminal.on_jobs_ended()
        if not self._sweep_lock:
            return
        # With a full disk, a job cannot write the reason into its log.
        disk_full = disk_full_reason(layout.WORK.absolute())
        if not disk_full and layout.SUMMARY.exists() and print_overview(Path.cwd()):
            print(f"kernelsweep: all is measured, but not all is drawn. {layout.LOGS}/ says why.", file=sys.stderr)
        else:
            print(
                f"kernelsweep: {disk_full or 'finished cells are kept. Run the same command to go on'}.",
                file=sys.stderr,
            )

    def _spec(self, path: Path) -> str:
        with _exit_without_traceback():
            if path not in self._specs:
                known = [each.stem for each in self._specs if each.parent == path.parent]
                problem = f"The config has no '{path.stem}' under {path.parent.name}."
                raise KernelsweepError(f"{problem} {suggestion(path.stem, known)}")
            return str(self._specs[path])

    @cached_property
    def _specs(self) -> dict[Path, Path]:
        """The path that Snakemake is given for each spec file.

        All are written at once, before Snakemake looks at any of their outputs. A dry run leaves them unchanged.
        """
        specs = self._planned.specs
        return (work_files.write_specs if self._sweep_lock else work_files.preview_specs)(specs, Path.cwd())

    def _find_job(self, batch: str) -> Job:
        if self._workflow.is_main_process:
            return self._planned.jobs[batch]
        # A cluster's job reads the Snakefile again, and must not plan. If its file is gone, its worker says why.
        return read_job(layout.job_file(batch)) if layout.job_file(batch).exists() else Job(batch)

    def _lock_and_recover(self, root: Path) -> None:
        work_files.lock_and_recover(root)
        hooks = HostHooks(root)
        hooks.restore_after_a_kill()
        self._sweep_lock = SweepLock(root)
        # These run last to first. Jobs that outlast the sweep's process then run `after` themselves.
        atexit.register(hooks.restore_or_warn)
        atexit.register(self._sweep_lock.release_lock)

    @cached_property
    def _planned(self) -> _Planned:
        """The sweep's jobs, plan file and specs.

        Planned lazily, because -F, -R and the executor are not yet known while the Snakefile is read.
        """
        with _exit_without_traceback(), gc_paused():
            return self._plan(Path.cwd())

    def _plan(self, root: Path) -> _Planned:
        workflow, settings = self._workflow, self._workflow.execution_settings
        if executes := settings is not None and not workflow.dryrun:
            self._lock_and_recover(root)
        # A dry run hides which executor it stands for, except that all remote ones set `use_threads`.
        on_a_cluster = bool(workflow.non_local_exec or (workflow.dryrun and settings.use_threads))
        config_files = [os.path.relpath(root / path, root) for path in workflow.overwrite_configfiles or ()]
        request = Request(config_files, workflow.config_settings.config, on_a_cluster)
        at_once = workflow.resource_settings.nodes if on_a_cluster else workflow.resource_settings.cores
        sweep = plan_sweep(root, request, self._forced(), at_once or 1)
        self._terminal.on_planned(sweep.jobs.values(), at_once or 1)
        specs = specs_of(sweep, root)
        _warn(config_warnings(sweep.config, sweep.cells))
        return _Planned(
            sweep.jobs, (work_files.write_work_files if executes else work_files.preview)(sweep, root), specs
        )

    def _forced(self) -> Forced:
        if selection := os.environ.get(RERUN_VARIABLE):
            return Forced(frozenset(RUN_STAGES), json.loads(selection))
        return Forced(frozenset(filter(self._is_forced, BATCH_KINDS)))

    def _is_forced(self, rule: str) -> bool:
        return bool(self._workflow.dag_settings.forceall or rule in self._workflow.dag_settings.forcerun)


class JobResources:
    """Gives each Snakemake job the `resources` of its GPU.

    The user chooses their names, so the rules cannot list them.
    """

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # By stage and resource, each batch's value.
        self._values: dict[tuple[str, str], dict[str, object]] = defaultdict(dict)

    def add(self, job: Job) -> None:
        """Registers a job's resources. Call it before Snakemake evaluates them."""
        resources = self._workflow.get_rule(job.stage).resources
        written = {name: value if type(value) is int else as_text(value) for name, value in job.resources.items()}
        # Snakemake turns `mem: 4GB` into mem_mb, and `runtime: 2h` into minutes.
        for name, value in resources.from_mapping(written).unwrapped_items():
            if (job.stage, name) not in self._values:
                resources[name] = _by_batch(self._values[job.stage, name], resources.get(name))
            self._values[job.stage, name][job.batch.partition("/")[2]] = value


def _by_batch(values: dict[str, object], default: Any) -> Any:
    """A resource function that looks up each job's value. A job whose GPU sets none keeps the Snakemake profile's."""

    def value(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str, async_run: Any) -> object:
        if wildcards.batch in values:
            return values[wildcards.batch]
        context = {"input": input, "attempt": attempt, "threads": threads, "rulename": rulename, "async_run": async_run}
        return default.evaluate(wildcards, **context).value

    return value


@contextmanager
def _exit_without_traceback() -> Iterator[None]:
    """Exits on a user's error with only its message, and no traceback."""
    try:
        with plain_exit():
            yield
    except SystemExit as ending:
        # Snakemake would bury any exception, this one too, under a traceback.
        os._exit(int(ending.code or 0))


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"kernelsweep: warning: {warning}{'.' * (warning[-1] not in '.?')}", file=sys.stderr, flush=True)
