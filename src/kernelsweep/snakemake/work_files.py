"""Prepares the project folder for a sweep: locks it, recovers from a killed run, and writes what the jobs read.

That is the job files, the plan file, and a spec for each figure, each table and the report. A file's timestamp tells
Snakemake whether to remake what depends on it.
"""

import atexit
import json
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.cupti import tracer
from kernelsweep.config.default_figures import with_default_figures
from kernelsweep.config.figure_and_table_models import Figure, Presentation
from kernelsweep.errors import KernelsweepError
from kernelsweep.host.cleanup import clear_after_killed_jobs
from kernelsweep.host.failure_reasons import CHANGED_DURING_THE_SWEEP
from kernelsweep.model import path_placeholders
from kernelsweep.plan.deps.command_files import CommandReader
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.plan.deps.revisions import remove_unused
from kernelsweep.plan.deps.scanner import Scanner
from kernelsweep.plan.figure_and_table_checks import script_sources
from kernelsweep.plan.rerun_decisions import Forced
from kernelsweep.plan.sweep import Request, Sweep, earlier_requests, last_request, plan_config
from kernelsweep.plan.tuning.tuning_jobs import task_of
from kernelsweep.plan.write_plan_file import covered_files
from kernelsweep.runner.fork_servers import start_ahead
from kernelsweep.store import layout
from kernelsweep.store.atomic import remove_partial_files, write_atomically
from kernelsweep.store.jobs import Job, read_job, write_job, write_notice
from kernelsweep.store.journal import recover_journals
from kernelsweep.store.locks import lock_project
from kernelsweep.store.output_freshness import are_intact, checksum_of, code_checksum
from kernelsweep.store.progress import announce_jobs
from kernelsweep.store.view_specs import read_spec, write_spec

# A network file system may take a minute to show a cluster's jobs that their files are gone.
_JOB_EXIT_TIMEOUT_SECONDS = 90


def lock_and_recover(root: Path) -> None:
    """Locks the project until this process ends, and keeps what a killed run had finished."""
    (root / layout.WORK).mkdir(parents=True, exist_ok=True)
    lock = lock_project(root / layout.LOCK)
    os.ftruncate(lock, 0)
    clear_jobs(root)
    by_stage = [*root.glob(f"{layout.PARTS}/*"), *root.glob(f"{layout.RAW}/*")]
    for folder in (*(root / each for each in (layout.RESULTS, layout.WORK, layout.FIGURES, layout.TABLES)), *by_stage):
        remove_partial_files(folder)
    if alive := recover_journals(root):
        print(f"kernelsweep: waiting for {alive} of the last run's jobs to stop", file=sys.stderr, flush=True)
        deadline = time.monotonic() + _JOB_EXIT_TIMEOUT_SECONDS
        while recover_journals(root) and time.monotonic() < deadline:
            time.sleep(0.2)
    clear_after_killed_jobs(root)
    os.write(lock, f"process {os.getpid()} on {os.uname().nodename}".encode())


def clear_jobs(root: Path) -> None:
    shutil.rmtree(root / layout.JOBS, ignore_errors=True)


def clear_unfinished_blocks(root: Path, jobs: Iterable[Job]) -> None:
    """Removes the saved blocks once these jobs have ended, unless a comparison is still to be finished."""
    timings = [job for job in jobs if job.timing_groups or job.tuning_task]
    if timings and all((root / layout.done_file(job.batch)).exists() for job in timings):
        shutil.rmtree(root / layout.UNFINISHED_BLOCKS, ignore_errors=True)


def write_work_files(sweep: Sweep, root: Path) -> Path:
    """Writes the job files, and the plan file if it changed. Returns the plan file's path."""
    # First, since their imports take longer than all that follows.
    start_ahead(root, [*sweep.jobs.values()])
    sweep.digests.save()
    remove_unused(root, sweep.revision_folders)
    write_atomically(root / layout.LAST_RUN, json.dumps(sweep.request).encode())
    study, known = Request([*sweep.request.config_files], sweep.request.overrides), earlier_requests(root)
    if study not in known:
        write_atomically(root / layout.EARLIER_RUNS, json.dumps([*known, study]).encode())
    # Not in the plan file: the list shrinks after a run, and that alone must not remake the summary.
    write_atomically(root / layout.BATCHES_IN_USE, json.dumps(sweep.stored | dict.fromkeys(sweep.jobs)).encode())
    for batch, job in sweep.jobs.items():
        write_job(job, root / layout.job_file(batch))
    # Left to the first job that needs it, the compiler could compete for the CPU with a timing on another GPU.
    if any((job.timing_groups or job.tuning_task) and not job.is_remote for job in sweep.jobs.values()):
        tracer.build_ahead(root, (run for job in sweep.jobs.values() for run in job.all_runs if run.gpu))
    announce_jobs(root, sweep.jobs.values())
    if not _is_plan_current(sweep, root):
        shutil.rmtree(root / layout.NOTICES, ignore_errors=True)
        (root / layout.PARTS_IN_USE).unlink(missing_ok=True)
        write_atomically(root / layout.COVERED_FILES, json.dumps(covered_files(sweep.cells, root)).encode())
        _outdate(root / layout.SUMMARY, keep=bool(sweep.jobs))
        write_atomically(root / layout.PLAN_FILE, sweep.manifest)
    return layout.PLAN_FILE


def add_tuned_cells(root: Path, batch: str) -> None:
    """Plans again once the searches have ended, and rewrites what the summary and the figures are made from.

    `batch` is any of the tuning jobs. The files are then as the next run would write them, so it has nothing to do.
    """
    task, before = task_of(read_job(root / layout.job_file(batch))), zlib.crc32((root / layout.PLAN_FILE).read_bytes())
    try:
        sweep = replace(plan_config(root, last_request(root), task.config, task.config_paths, Forced()), jobs={})
    except KernelsweepError as error:
        raise KernelsweepError(f"The project {CHANGED_DURING_THE_SWEEP}: {error}") from None
    planned, covered = json.loads((root / layout.COVERED_FILES).read_bytes()), covered_files(sweep.cells, root)
    if edited := next((name for name, digest in covered.items() if planned.get(name, digest) != digest), None):
        # Their keys have changed, and so the workers' own notices are lost.
        for key in (work.key for plan in sweep.cells for work in (plan.build, *plan.runs.values()) if work):
            write_notice(root, batch, key, f"{edited} {CHANGED_DURING_THE_SWEEP}. Run again")
    write_atomically(root / layout.BATCHES_IN_USE, json.dumps(sweep.stored).encode())
    write_atomically(root / layout.COVERED_FILES, json.dumps(covered).encode())
    write_atomically(root / layout.PLAN_FILE, sweep.manifest)
    for path in (root / layout.SPECS).rglob("*.json"):
        if (spec := read_spec(path)).get("plan") == before:
            write_spec(path, spec | {"plan": zlib.crc32(sweep.manifest)})


def preview(sweep: Sweep, root: Path) -> Path:
    """The plan file's path for a dry run: a new temporary file exactly when a real run would rewrite it."""
    return layout.PLAN_FILE if _is_plan_current(sweep, root) else _temporary_file(layout.PLAN_FILE.name)


class Spec(NamedTuple):
    """What a figure, a table or the report depends on besides the results, and the files that it produces."""

    content: dict[str, Any]
    outputs: list[Path]

    def matches_file(self, path: Path) -> bool:
        return json.dumps(read_spec(path)) == json.dumps(self.content)


def specs_of(sweep: Sweep, root: Path) -> dict[Path, Spec]:
    """The spec of each figure, each table and the report, by the path of its file."""
    whole = with_default_figures(sweep.config)
    common = {"study": [*sweep.request.config_files], "plan": zlib.crc32(sweep.manifest), "code": code_checksum()}

    def content(figures: dict[str, Any], tables: dict[str, Any], files: Sequence[str] = ()) -> dict[str, Any]:
        own = Presentation(derived=whole.derived, labels=whole.labels, figures=figures, tables=tables)
        read = {"files": [*files], "checksum": checksum_of(root / file for file in files)}
        return {"presentation": own.model_dump(exclude_unset=True), **read, **common}

    specs, read_by_any = {}, list[str]()
    for name, figure in whole.figures.items():
        read_by_any += (files := _files_read(name, figure, sweep, root))
        specs[layout.figure_spec(name)] = Spec(content({name: figure}, {}, files), layout.figure_files(name))
    for name, table in whole.tables.items():
        specs[layout.table_spec(name)] = Spec(content({}, {name: table}), layout.table_files(name))
    specs[layout.REPORT_SPEC] = Spec(content(whole.figures, whole.tables, read_by_any), [layout.REPORT])
    return specs


def write_specs(specs: dict[Path, Spec], root: Path) -> dict[Path, Path]:
    """Writes the specs that changed, and returns the path at which Snakemake is to look for each."""
    _remove_obsolete_outputs(specs, root)
    for path, spec in specs.items():
        if not _is_up_to_date(spec, path, root):
            for output in spec.outputs:
                _outdate(root / output, keep=True)
            write_spec(root / path, spec.content)
    return {path: path for path in specs}


def preview_specs(specs: dict[Path, Spec], root: Path) -> dict[Path, Path]:
    """Like `write_specs` for a dry run: a changed spec is replaced by a new temporary file."""
    return {
        path: path if _is_up_to_date(spec, path, root) else _temporary_file(path.name) for path, spec in specs.items()
    }


def _remove_obsolete_outputs(specs: dict[Path, Spec], root: Path) -> None:
    """Deletes the figures and tables that this config no longer has, which would go on showing old numbers.

    Those of another config stay.
    """
    study = specs[layout.REPORT_SPEC].content["study"]
    for folder, outputs in ((layout.FIGURES, layout.figure_files), (layout.TABLES, layout.table_files)):
        for path in sorted((root / layout.SPECS / folder.name).glob("*.json")):
            if path.relative_to(root) not in specs and read_spec(path).get("study") == study:
                for file in (*outputs(path.stem), path):
                    (root / file).unlink(missing_ok=True)
                print(f"kernelsweep: removed {folder / path.stem}.*, which the config no longer has", file=sys.stderr)


def _files_read(name: str, figure: Figure, sweep: Sweep, root: Path) -> list[str]:
    if not figure.script:
        return []
    project = ProjectFiles(root, [])
    refs = CommandReader(project).read([("python3", figure.script)], {}, path_placeholders.ROOT)
    files = Scanner(project, sweep.digests).of(script_sources(figure, project, ("figures", name)), refs)
    return [os.path.relpath(path, root) for path in files.digests]


def _is_up_to_date(spec: Spec, path: Path, root: Path) -> bool:
    """Whether the stored spec is unchanged and its outputs are undamaged. Snakemake itself notices a missing output."""
    existing = (each for each in spec.outputs if (root / each).exists())
    return spec.matches_file(root / path) and are_intact(root, existing)


def _temporary_file(name: str) -> Path:
    folder = tempfile.mkdtemp(prefix="kernelsweep-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (path := Path(folder, name)).touch()
    return path


def _outdate(output: Path, keep: bool) -> None:
    """Makes Snakemake remake an output, by deleting it or making sure that it is older than its inputs.

    Snakemake overlooks a plan file whose content it has seen before, and then only deleting works. With jobs, the
    content is always new.
    """
    if not keep:
        output.unlink(missing_ok=True)
    # It also goes by mtime, and a copied file can be dated in the future.
    elif output.exists() and output.stat().st_mtime >= (earlier := time.time() - 2):
        os.utime(output, (earlier, earlier))


def _is_plan_current(sweep: Sweep, root: Path) -> bool:
    """Whether nothing is due, and the plan file, the Parquet parts and the summary on disk match this sweep."""
    with suppress(OSError, ValueError):
        parsed = json.loads((root / layout.PARTS_IN_USE).read_bytes())
        is_current = sweep.stored.items() <= parsed.items() <= sweep.index.batches.items()
        is_parsed = is_current and all(layout.has_parts(root, *batch) for batch in sweep.stored.items())
        is_planned = is_parsed and not sweep.jobs and (root / layout.PLAN_FILE).read_bytes() == sweep.manifest
        return is_planned and (not (root / layout.SUMMARY).exists() or are_intact(root, layout.SUMMARY_FILES))
    return False
