"""Plans one run of the workflow, and leaves the files that its jobs read."""

import atexit
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep.config.document import read_document
from kernelsweep.config.load import errors_located_in, override, validate
from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.backlog import Backlog, Forced
from kernelsweep.plan.batches import Batcher, needs_tracer
from kernelsweep.plan.cell_plans import CellPlan, plan_cells
from kernelsweep.plan.gpus import gpu_models
from kernelsweep.plan.manifest import batches_in_use, manifest
from kernelsweep.plan.matrix import Matrix
from kernelsweep.plan.project_files import ProjectFiles
from kernelsweep.plan.recipes import Recipes
from kernelsweep.plan.revisions import remove_unused
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.index import read_index
from kernelsweep.store.journal import recover_journals
from kernelsweep.store.locks import try_lock
from kernelsweep.store.work import Hooks, Job, Quiet, write_job
from kernelsweep.tools.cuda_toolkit import find_cupti
from kernelsweep.tools.digests import FileDigests
from kernelsweep.tools.git import current_commit
from kernelsweep.tools.nvml import visible_devices

DEFAULT_CONFIG = Path("config/config.yaml")
# Snakemake sets these to a job's threads, which would make a measured time depend on --cores.
_THREAD_LIMITS = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass
class Sweep:
    cells: list[CellPlan]
    jobs: dict[str, Job]
    # The batches whose parts the summary reads.
    batches: list[str]
    manifest: bytes
    digests: FileDigests
    revision_folders: set[str]
    # The config files and overrides that it was planned from.
    config: tuple[list[str], Mapping[str, Any]]


def plan_sweep(
    root: Path,
    config_files: Sequence[Path] = (),
    overrides: Mapping[str, Any] = {},
    forced: Forced | None = None,
    cores: int = 1,
) -> Sweep:
    """Changes no result, so it may run beside a sweep."""
    documents = [read_document(root / path) for path in config_files or [DEFAULT_CONFIG]]
    content: dict[str, Any] = {}
    for changes in [*(document.content for document in documents), overrides]:
        content = override(content, changes)
    index, digests = read_index(root), FileDigests(root / layout.DIGESTS)
    with errors_located_in(documents[-1]):
        config = validate(content)
        gpus = gpu_models(config.gpus, index.gpu_archs | {device.name: device.arch for device in visible_devices()})
        recipes = Recipes(config, ProjectFiles(root, [document.path for document in documents]), digests)
        cells = plan_cells(config, Matrix(config, gpus, root).cells(), recipes, root)
    for section in ("figures", "tables"):
        if getattr(config, section):
            print(f"kernelsweep: {section} are not drawn by this version. Use the Parquet tables.", file=sys.stderr)
    if forced and forced.cells and not any(plan.cell.is_in(forced.cells) for plan in cells):
        known = sorted({name for plan in cells for name in plan.cell.columns()})
        raise KernelsweepError(f"No cell has {dict(forced.cells)}. The cells have: {', '.join(known)}.")

    backlog, tracer = Backlog(cells, index, forced or Forced(), root), None
    if any(map(needs_tracer, backlog.due_runs())) and (cupti := find_cupti()):
        backlog.need_built(tracer := recipes.tracer(cupti))
    jobs = {job.batch: job for job in Batcher(backlog, tracer, cores).jobs()}
    commit = current_commit(root) if jobs else None
    hooks = Hooks(**vars(config.hooks)) if config.hooks.before or config.hooks.after else None
    for job in jobs.values():
        job.hooks, job.quiet = None if job.stage == "build" else hooks, Quiet(**vars(config.quiet))
        job.not_before_ns, job.commit = index.latest_ns, commit
        job.thread_limits = {name: os.environ.get(name) for name in _THREAD_LIMITS}
    used = sorted(batches_in_use(cells, index) | jobs.keys())
    plan_file = manifest(cells, [*index.batches, *jobs])
    source = [os.path.relpath(root / path, root) for path in config_files], overrides
    return Sweep(cells, jobs, used, plan_file, digests, recipes.revisions.folders_in_use, source)


def config_of_last_run(root: Path) -> tuple[list[Path], Mapping[str, Any]]:
    if not (root / layout.CONFIG_IN_USE).exists():
        return [], {}
    files, overrides = json.loads((root / layout.CONFIG_IN_USE).read_bytes())
    return [*map(Path, files)], overrides


def take_over(root: Path) -> None:
    """Locks the project until this process ends, and keeps what a killed run had finished."""
    (root / layout.WORK).mkdir(parents=True, exist_ok=True)
    if not try_lock(os.open(root / layout.LOCK, os.O_RDWR | os.O_CREAT)):
        raise KernelsweepError(f"Another sweep is running in {root}. Wait for it, or stop it.")
    recover_journals(root)
    clear_jobs(root)


def clear_jobs(root: Path) -> None:
    shutil.rmtree(root / layout.JOBS, ignore_errors=True)


def hand_over(sweep: Sweep, root: Path) -> Path:
    """Writes the job files, and the plan file if it changed. Returns the plan file's path."""
    sweep.digests.save()
    remove_unused(root, sweep.revision_folders)
    write_atomically(root / layout.CONFIG_IN_USE, json.dumps(sweep.config).encode())
    # Not in the plan file: the list shrinks after a run, and that alone must not remake the summary.
    write_atomically(root / layout.BATCHES_IN_USE, json.dumps(sweep.batches).encode())
    for batch, job in sweep.jobs.items():
        write_job(job, root / layout.job_file(batch))
    if not _is_on_disk(sweep, root):
        shutil.rmtree(root / layout.NOTICES, ignore_errors=True)
        write_atomically(root / layout.MANIFEST, sweep.manifest)
        summary, planned = root / layout.SUMMARY, (root / layout.MANIFEST).stat().st_mtime
        # Snakemake goes by mtime, and a copied summary can be dated in the future.
        if summary.exists() and summary.stat().st_mtime >= planned:
            os.utime(summary, (planned - 2, planned - 2))
    return layout.MANIFEST


def preview(sweep: Sweep, root: Path) -> Path:
    """For a dry run: a plan file that is new exactly when a real run's would be."""
    if _is_on_disk(sweep, root):
        return layout.MANIFEST
    folder = tempfile.mkdtemp(prefix="kernelsweep-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_atomically(path := Path(folder, layout.MANIFEST.name), sweep.manifest)
    return path


def _is_on_disk(sweep: Sweep, root: Path) -> bool:
    path = root / layout.MANIFEST
    return path.exists() and path.read_bytes() == sweep.manifest
