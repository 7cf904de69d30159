"""What the workflow's rules ask of the plan. `workflow` is Snakemake's object of that name."""

import atexit
import json
import os
import shlex
import sys
import threading
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.cli import RERUN_VARIABLE
from kernelsweep.errors import KernelsweepError
from kernelsweep.plan import sweep
from kernelsweep.plan.backlog import Forced
from kernelsweep.stages.hooks import HostHooks
from kernelsweep.stages.stopping import Lifeline
from kernelsweep.store import layout
from kernelsweep.store.work import Job, read_job

PYTHON = shlex.quote(sys.executable)


class _Planned(NamedTuple):
    sweep: sweep.Sweep
    plan_file: Path


class RuleInputs:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._lifeline: Lifeline | None = None

    def before(self, stage: str, name: str) -> list[str]:
        """The inputs of a measuring job: the raw files of the batches that it waits for."""
        if (job := self._job(f"{stage}/{name}")) is None:
            # A finished batch's job file is gone. With that input missing, Snakemake sees no way to make
            # the raw file, so neither -F nor --delete-all-output touches it.
            return [str(layout.job_file(f"finished/{name}"))]
        return [str(layout.raw_file(earlier)) for earlier in job.after]

    def describe(self, stage: str, name: str) -> str:
        job = self._planned.sweep.jobs.get(f"{stage}/{name}") if self._workflow.is_main_process else None
        if job is None:
            return stage
        cells = len({run.key for run in job.all_runs})
        what = ", ".join(build.title for build in job.builds[:3]) or f"{cells} cell{'s' * (cells > 1)}"
        return f"{stage}: {what}" + (f" on {job.gpu.label}" if job.gpu else "")

    def timing_threads(self, name: str) -> int:
        """A timing on the host takes every core, so that it runs alone. On GPUs, their locks do the sharing."""
        job = self._job(f"timing/{name}")
        on_host = job is None or any(run.gpu is None for run in job.all_runs)
        return int(self._workflow.cores) if on_host else 1

    def before_parsing(self, wildcards: Any) -> list[str]:
        """Parsing waits for this run's timings, so that it takes no CPU time from them."""
        settings, batch = self._workflow.dag_settings, f"{wildcards.stage}/{wildcards.batch}"
        is_done = layout.records_part(batch).exists() and layout.details_part(batch).exists()
        is_forced = settings.forceall or "parse" in settings.forcerun
        if (is_done and not is_forced) or not self._workflow.is_main_process:
            return []
        return [str(layout.raw_file(job.batch)) for job in self._planned.sweep.jobs.values() if job.stage == "timing"]

    def summary(self, _wildcards: object) -> list[str]:
        batches = self._planned.sweep.batches
        parts = [part(batch) for batch in batches for part in (layout.records_part, layout.details_part)]
        return [str(path) for path in (self._planned.plan_file, *parts)]

    def start(self) -> None:
        """Snakemake has set its own signal handlers by now."""
        if self._lifeline and threading.current_thread() is threading.main_thread():
            self._lifeline.let_go_at_a_signal()

    def finish(self) -> None:
        sweep.clear_jobs(Path.cwd())
        if layout.OVERVIEW.exists():
            # As bytes, since the terminal's encoding may lack the table's rule or a letter of a name.
            sys.stdout.flush()
            sys.stdout.buffer.write(layout.OVERVIEW.read_bytes() + b"\n")
            sys.stdout.flush()

    def _job(self, batch: str) -> Job | None:
        if self._workflow.is_main_process:
            return self._planned.sweep.jobs.get(batch)
        return read_job(layout.job_file(batch)) if layout.job_file(batch).exists() else None

    def _take_over(self, root: Path) -> None:
        sweep.take_over(root)
        hooks = HostHooks(root)
        hooks.restore_after_a_kill()
        self._lifeline = Lifeline(root)
        # These run last to first. Jobs that outlast the sweep's process then run `after` themselves.
        atexit.register(hooks.restore_or_warn)
        atexit.register(self._lifeline.let_go)

    @cached_property
    def _planned(self) -> _Planned:
        """Lazy, because -F and -R are not yet known while the Snakefile is read."""
        workflow, root = self._workflow, Path.cwd()
        executes = workflow.execution_settings is not None and not workflow.dryrun
        config_files = [Path(path) for path in workflow.overwrite_configfiles or ()]
        try:
            if executes:
                self._take_over(root)
            cores = workflow.resource_settings.cores or 1
            planned = sweep.plan_sweep(root, config_files, workflow.config_settings.config, self._forced(), cores)
            return _Planned(planned, (sweep.hand_over if executes else sweep.preview)(planned, root))
        except KernelsweepError as error:
            print(f"kernelsweep: {error}", file=sys.stderr, flush=True)
            # Snakemake would bury any exception, SystemExit too, under a traceback.
            os._exit(2)

    def _forced(self) -> Forced:
        if selection := os.environ.get(RERUN_VARIABLE):
            return Forced(frozenset(layout.RUN_STAGES), json.loads(selection))
        settings = self._workflow.dag_settings
        return Forced(frozenset(stage for stage in layout.STAGES if settings.forceall or stage in settings.forcerun))
