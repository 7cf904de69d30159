"""The planner's entry point: loads the config, expands the matrix and creates the jobs for one sweep."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.config.load import DEFAULT_CONFIG, errors_located_in, load
from kernelsweep.config.models import Config, fingerprint_of
from kernelsweep.errors import KernelsweepError
from kernelsweep.host.file_digests import FileDigests
from kernelsweep.invalidation.changed_inputs import ReadChanges
from kernelsweep.model.stage_registry import TUNE
from kernelsweep.plan.baselines import pair_with_baselines
from kernelsweep.plan.cell import Cell, Selection, explain_no_match
from kernelsweep.plan.cell_plans import CellPlan, CellPlanner
from kernelsweep.plan.commands_and_keys import WorkPlanner
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.plan.figure_and_table_checks import check_views
from kernelsweep.plan.group_into_jobs import Batcher, job_names
from kernelsweep.plan.machine_capabilities import Cluster, Machine
from kernelsweep.plan.matrix import Matrix, gpu_models, resources_of
from kernelsweep.plan.python_runs import share_fork_servers
from kernelsweep.plan.rerun_decisions import DueWork, Forced
from kernelsweep.plan.source_commits import SourceCommits
from kernelsweep.plan.tuning.problems import TunedCells, split_into_problems
from kernelsweep.plan.tuning.search_state import SearchState
from kernelsweep.plan.tuning.searches import Searches
from kernelsweep.plan.tuning.tuning_jobs import TuningTask, tuning_jobs
from kernelsweep.plan.write_plan_file import manifest, records_in_use
from kernelsweep.python_gc import gc_paused
from kernelsweep.store import layout
from kernelsweep.store.index import Index, read_index
from kernelsweep.store.jobs import Hooks, Job, Quiet

# Snakemake sets these to a job's threads, which would make a measured time depend on --cores.
_THREAD_LIMITS = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)


class Request(NamedTuple):
    """The inputs of a sweep: its config files, its overrides and where it runs."""

    # Relative to the project folder. Empty means the default config.
    config_files: Sequence[str] = ()
    overrides: Mapping[str, Any] = {}
    on_a_cluster: bool = False


@dataclass
class Sweep:
    """A planned sweep: every cell, the jobs that are due, and the index of stored results."""

    request: Request
    config: Config
    cells: list[CellPlan]
    jobs: dict[str, Job]
    # Why each of the jobs' keys is due.
    reasons: dict[str, str]
    index: Index
    digests: FileDigests
    revision_folders: set[str]
    searches: list[SearchState]

    @cached_property
    def stored(self) -> dict[str, str]:
        """The stored batches that the cells use, with their signatures."""
        in_use = {stored.batch for stored in records_in_use(self.cells, self.index)}
        return {batch: self.index.batches[batch] for batch in sorted(in_use)}

    @cached_property
    def manifest(self) -> bytes:
        """The content of the plan file."""
        batches = [*self.index.batches, *self.jobs]
        return manifest(self.cells, batches, self.index.outdated_by_batch(), fingerprint_of(self.config))


@gc_paused()
def plan_sweep(
    root: Path, request: Request | None = None, forced: Forced | None = None, jobs_at_once: int = 1
) -> Sweep:
    """Plans a sweep. It changes no result, so it is safe to call while another sweep runs."""
    request = request or Request()
    config, documents = load(root, request.config_files, request.overrides)
    with errors_located_in(documents):
        paths = [document.path for document in documents]
        return plan_config(root, request, config, paths, forced or Forced(), jobs_at_once)


def plan_config(
    root: Path, request: Request, config: Config, paths: Sequence[Path], forced: Forced, jobs_at_once: int = 1
) -> Sweep:
    """Plans a sweep of a config that was read from these files."""
    changes = ReadChanges(root, digests := FileDigests(root / layout.DIGESTS))
    index = read_index(root, changes.in_project)
    machine = (Cluster if request.on_a_cluster else Machine)(root, jobs_at_once)
    project = ProjectFiles(root, [*paths])
    planner = CellPlanner(config, work := WorkPlanner(config, project, digests), machine)
    matrix = _cells_of(config, index, root)
    untuned, searches = _plan_experiments(
        config, matrix, planner, lambda tuned: Searches(tuned, planner, index, root, changes)
    )
    plans = {cell: plan for own in untuned.values() for cell, plan in own.items()}
    due_work = DueWork([*plans.values()], index, forced, machine, root, changes)
    plans.update(searches.rows())
    cells = [plans[cell] for own in matrix.values() for cell in own if cell in plans]
    check_views(config, [(cell, plans.get(cell)) for own in matrix.values() for cell in own], project)
    require_a_match(cells, forced.cells, states := [*searches.states.values()])

    measuring = Batcher(due_work, machine, names := job_names()).jobs()
    task = TuningTask(config, paths, searches.tuned, forced.for_searches())
    due_to_search = searches.due_work(searches.measurable(), task.forced)
    tuning = [*tuning_jobs(searches, due_to_search, task, machine, lambda: f"{TUNE}/{next(names)}")]
    for job in tuning:
        # They may share builds and baselines with it.
        job.after = [each.batch for each in measuring]
    jobs = {job.batch: job for job in (*measuring, *tuning)}
    share_fork_servers(run for job in jobs.values() for run in job.all_runs)
    commits = SourceCommits(root, paths)
    for job in jobs.values():
        job.not_before_ns, job.is_remote = index.latest_ns, machine.is_cluster
        builds = [*job.builds, *filter(None, (run.build for run in job.all_runs))]
        job.commit = commits.of(work.files for works in (job.all_runs, builds) for work in works)
        _add_settings(job, config)
    reasons = due_to_search.reasons | due_work.reasons
    return Sweep(request, config, cells, jobs, reasons, index, digests, work.revisions.folders_in_use, states)


def _plan_experiments(
    config: Config, matrix: Mapping[str, list[Cell]], planner: CellPlanner, search: Callable[[TunedCells], Searches]
) -> tuple[dict[str, dict[Cell, CellPlan]], Searches]:
    """Plans the cells of the experiments without `tune`, and the searches of the others, with their baselines."""
    untuned, tuned = {}, TunedCells()
    for name, experiment in config.experiments.items():
        if experiment.tune:
            tuned.add(split_into_problems(name, experiment, matrix[name]))
        else:
            untuned[name] = {cell: planner.plan(cell) for cell in matrix[name]}
    searches = search(tuned)
    searches.check_settings()
    planner.reject_missing_sources()
    share = pair_with_baselines(config, untuned, planner.new_kernels.error_of, searches.count_gated(config))
    searches.share_the_gate(config, share)
    return untuned, searches


def expand_matrix(root: Path, config_files: Sequence[str]) -> list[Cell]:
    """The cells of a config, without their keys. It reads no source, and needs no tool."""
    config, documents = load(root, config_files, {})
    with errors_located_in(documents):
        return [cell for cells in _cells_of(config, read_index(root), root).values() for cell in cells]


def require_a_match(cells: Sequence[CellPlan], selection: Selection, searches: Sequence[SearchState]) -> None:
    if selection and not any(plan.cell.is_in(selection) for plan in cells):
        if untried := next((c for search in searches for c in search.problem.cells if c.is_in(selection)), None):
            remedy = "Raise tune.budget, or name it as a baseline, which is always tried."
            raise KernelsweepError(f"This matches only cells that no search has tried, such as [{untried}]. {remedy}")
        raise KernelsweepError(explain_no_match([plan.cell for plan in cells], selection)[1])


def last_request(root: Path, config_files: Sequence[Path] = ()) -> Request:
    """The last run's request, or a request for `config_files` that runs in the same place."""
    last = Request(*_read_json_list(root / layout.LAST_RUN))
    if config_files:
        return Request([*map(str, config_files)], {}, last.on_a_cluster)
    if gone := [name for name in last.config_files if not (root / name).exists()]:
        raise KernelsweepError(f"The last run used {gone[0]}, which is gone. Name a config with --configfile.")
    return last


def earlier_requests(root: Path) -> list[Request]:
    """One request for each config that has run in this project and whose files still exist."""
    requests = (Request(*each) for each in _read_json_list(root / layout.EARLIER_RUNS))
    return [each for each in requests if all((root / name).exists() for name in each.config_files or [DEFAULT_CONFIG])]


def _cells_of(config: Config, index: Index, root: Path) -> dict[str, list[Cell]]:
    gpus = gpu_models(config.gpus, index.gpu_archs | {device.name: device.arch for device in visible_devices()})
    return Matrix(config, gpus, root).cells()


def _read_json_list(path: Path) -> list[Any]:
    """Reads a JSON list. A damaged file counts as empty, since the next run rewrites it."""
    with suppress(FileNotFoundError, ValueError):
        return list(json.loads(path.read_bytes()))
    return []


def _add_settings(job: Job, config: Config) -> None:
    has_hooks = job.stage != "build" and (config.hooks.before or config.hooks.after)
    job.hooks, job.quiet = Hooks(**vars(config.hooks)) if has_hooks else None, Quiet(**vars(config.quiet))
    job.users_path = os.environ.get("PATH")
    job.thread_limits = {name: os.environ.get(name) for name in _THREAD_LIMITS}
    if job.is_remote and job.gpu:
        job.resources = resources_of(config.gpus[job.gpu.label or ""], job.gpu_count)
