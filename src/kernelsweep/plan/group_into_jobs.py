"""Groups the work that is due into a few jobs, because Snakemake's scheduler is quadratic in their number."""

import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple, TypeVar

from kernelsweep.grouping import chunks, grouped, split_into
from kernelsweep.model.builds_and_runs import GpuModel, Run, builds_of, group_by_process
from kernelsweep.model.stage_registry import RUN_STAGES
from kernelsweep.plan.machine_capabilities import Machine
from kernelsweep.plan.rerun_decisions import DueWork
from kernelsweep.store.jobs import CELLS_PER_PROCESS, Comparison, Job, TimingGroup

T = TypeVar("T")

JOBS_PER_STAGE = 64
CELLS_PER_JOB = 1000


class _GpuRequest(NamedTuple):
    """The GPU model that a job needs, and how many of them."""

    gpu: GpuModel | None
    gpu_count: int


class Batcher:
    """Packs the builds, runs and comparisons that are due into jobs, and works out which jobs wait for which."""

    def __init__(self, due_work: DueWork, machine: Machine, names: Iterator[str], cores: int | None = None) -> None:
        """`cores` is for a search's rounds, which are short, and so get no more jobs than can run at once."""
        self._due_work = due_work
        self._links = due_work.links
        self._machine = machine
        self._names = names
        self._most_on_the_cpu, self._most_measuring = (cores, 1) if cores else (JOBS_PER_STAGE, JOBS_PER_STAGE)
        self._batch_of: dict[str, str] = {}
        self._jobs: list[Job] = []

    def jobs(self) -> list[Job]:
        # A build that reads a generated dataset comes after the others.
        for _, builds in sorted(grouped(self._due_work.builds.values(), lambda build: bool(build.data)).items()):
            for chunk in split_into(builds, self._most_on_the_cpu):
                generators = [build.generator.key for build in chunk if build.generator]
                job = self._add(Job(self._name("build"), builds=chunk), generators)
                self._links.add_to(job)
                self._batch_of |= {build.key: job.batch for build in chunk}
        for stage in RUN_STAGES:
            if stage == "timing":
                self._add_timing_jobs()
            else:
                self._add_run_jobs(stage)
        return self._jobs

    def _add_run_jobs(self, stage: str) -> None:
        for request, runs in grouped(self._due_work.runs[stage].values(), lambda run: _gpu_request([run])).items():
            most = self._most_measuring if request.gpu else self._most_on_the_cpu
            parallel_jobs = self._machine.parallel_jobs(*request, len(runs))
            for chunk in _pack_jobs(runs, _build_key, lambda _: 1, parallel_jobs, most):
                job = self._add_measuring(Job(self._name(stage), runs=chunk, gpu=request.gpu))
                self._batch_of |= {run.key: job.batch for run in chunk}

    def _add_timing_jobs(self) -> None:
        # Compilers and host checks would compete with a timed program for the CPU, so they all come first.
        on_the_cpu = [job.batch for job in self._jobs if job.gpu is None and not self._machine.is_cluster]
        timing_groups = _timing_groups(self._due_work.comparisons.values(), self._due_work.runs["timing"])
        for request, groups in grouped(timing_groups, lambda timing_group: _gpu_request(timing_group.runs)).items():
            parallel_jobs = self._machine.parallel_jobs(*request, sum(timing_group.size for timing_group in groups))
            if parallel_jobs > len(groups):
                groups = [
                    part
                    for timing_group in groups
                    for part in timing_group.divided(math.ceil(parallel_jobs / len(groups)))
                ]
            most = self._most_measuring
            for chunk in _pack_jobs(groups, lambda c: _build_key(c.runs[-1]), lambda c: c.size, parallel_jobs, most):
                job = self._add_measuring(Job(self._name("timing"), timing_groups=chunk, gpu=request.gpu))
                job.after = sorted({*job.after, *on_the_cpu})
                self._batch_of |= {run.key: job.batch for run in job.all_runs}

    def _add_measuring(self, job: Job) -> Job:
        runs, checks = job.all_runs, self._due_work.required_checks
        job.gates = {run.key: checks[run.key] for run in runs if run.key in checks}
        earlier = self._links.add_to(job).union(*job.gates.values())
        job.checked_in = sorted({self._batch_of[key] for key in earlier if key in self._batch_of})
        return self._add(job, [*earlier, *builds_of(runs)])

    def _add(self, job: Job, awaited: Iterable[str]) -> Job:
        job.after = sorted({self._batch_of[key] for key in awaited if key in self._batch_of})
        self._jobs.append(job)
        return job

    def _name(self, stage: str) -> str:
        return f"{stage}/{next(self._names)}"


def job_names() -> Iterator[str]:
    """The names of one sweep's jobs. They are unique across machines, whose raw folders can then be copied into one."""
    sweep = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
    return (f"{sweep}-{number}" for number in count())


def _timing_groups(comparisons: Iterable[Comparison], alone: dict[str, Run]) -> list[TimingGroup]:
    """Groups comparisons and single timings by the processes that they can share.

    Comparisons whose baselines can share a process also share their blocks.
    """
    timing_groups, unplaced = [], dict(alone)
    for group in grouped(comparisons, lambda c: (c.baseline.process or c.baseline.key, c.cell.gpu)).values():
        # In the cells' order, in which the summary then reads their rows.
        by_baseline = grouped(group, lambda comparison: comparison.baseline.key).values()
        parts = [part for own in by_baseline for part in chunks(own, CELLS_PER_PROCESS)]
        timing_groups += [
            TimingGroup.of([*chain(*chunk)], unplaced) for chunk in _split_by_size(parts, len, CELLS_PER_PROCESS)
        ]
    for runs in group_by_process(unplaced.values()):
        timing_groups += [TimingGroup(alone=chunk) for chunk in chunks(runs, CELLS_PER_PROCESS)]
    return timing_groups


def _pack_jobs(
    items: Sequence[T], build_of: Callable[[T], str], size_of: Callable[[T], int], parallel_jobs: int, most: int
) -> list[list[T]]:
    """Splits items into jobs.

    There is one for each build, unless that makes too many jobs, too large a one, or too few for the GPUs.
    """
    total = sum(map(size_of, items))
    largest = min(max(CELLS_PER_JOB, math.ceil(total / JOBS_PER_STAGE)), math.ceil(total / parallel_jobs))
    groups = list(grouped(items, build_of).values())
    merged = ([*chain(*part)] for part in split_into(groups, most))
    return [chunk for items in merged for chunk in _split_by_size(items, size_of, largest)]


def _split_by_size(items: Iterable[T], size_of: Callable[[T], int], largest: int) -> list[list[T]]:
    """Splits items, in order, into lists whose total size is at most `largest`. A larger item gets its own list."""
    lists: list[list[T]] = []
    room = 0
    for item in items:
        if size_of(item) > room:
            lists.append([])
            room = largest
        lists[-1].append(item)
        room -= size_of(item)
    return lists


def _build_key(run: Run) -> str:
    return run.build.key if run.build else ""


def _gpu_request(runs: Sequence[Run]) -> _GpuRequest:
    return _GpuRequest(next((run.gpu for run in runs if run.gpu), None), max(run.gpu_count for run in runs))
