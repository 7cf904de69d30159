"""Groups the backlog into a few jobs. Snakemake's scheduler is quadratic in their number."""

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from kernelsweep.plan.backlog import Backlog
from kernelsweep.store.work import Build, Comparison, Contest, GpuModel, Job, Run, sharing_a_process

T = TypeVar("T")

JOBS_PER_STAGE = 64
CELLS_PER_JOB = 1000


class Batcher:
    def __init__(self, backlog: Backlog, tracer: Build | None) -> None:
        self._backlog = backlog
        self._tracer = tracer
        # Unique across machines, so that their raw folders can be copied into one.
        self._run_name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self._batch_of: dict[str, str] = {}
        self._jobs: list[Job] = []

    def jobs(self) -> list[Job]:
        # A build that reads a generated dataset comes after the others.
        for _, builds in sorted(_grouped(self._backlog.builds.values(), lambda build: bool(build.data)).items()):
            for share in _chunks(builds, math.ceil(len(builds) / JOBS_PER_STAGE)):
                generators = [build.generator.key for build in share if build.generator]
                job = self._add(Job(self._name("build"), builds=share), generators)
                self._batch_of |= {build.key: job.batch for build in share}
        self._add_run_jobs("check")
        self._add_timing_jobs()
        self._add_run_jobs("profile")
        self._add_run_jobs("trace")
        return self._jobs

    def _add_run_jobs(self, stage: str) -> None:
        for gpu, runs in _grouped(self._backlog.runs[stage].values(), lambda run: run.gpu).items():
            for share in _packed(runs, _build_key, lambda _: 1):
                job = self._add_measuring(Job(self._name(stage), runs=share, gpu=gpu))
                self._batch_of |= {run.key: job.batch for run in share}

    def _add_timing_jobs(self) -> None:
        contests = _contests(self._backlog.comparisons.values(), self._backlog.runs["timing"])
        for gpu, on_gpu in _grouped(contests, lambda contest: _gpu_of(contest.runs)).items():
            for share in _packed(
                on_gpu, lambda c: _build_key(c.runs[-1]), lambda c: len(c.comparisons) or len(c.alone)
            ):
                self._add_measuring(Job(self._name("timing"), contests=share, gpu=gpu))

    def _add_measuring(self, job: Job) -> Job:
        runs, gates = job.all_runs, self._backlog.gates
        job.gates = {run.key: gates[run.key] for run in runs if run.key in gates}
        awaited = [build.key for run in runs for build in run.builds]
        awaited += [check for checks in job.gates.values() for check in checks]
        if self._tracer and any(needs_tracer(run) for run in runs):
            job.tracer = self._tracer
            awaited.append(self._tracer.key)
        return self._add(job, awaited)

    def _add(self, job: Job, awaited: Iterable[str]) -> Job:
        job.after = sorted({self._batch_of[key] for key in awaited if key in self._batch_of})
        self._jobs.append(job)
        return job

    def _name(self, stage: str) -> str:
        return f"{stage}/{self._run_name}-{len(self._jobs)}"


def needs_tracer(run: Run) -> bool:
    """A profile uses the tracer to count the instances of its range."""
    has_range = run.params is not None or bool(run.region.nvtx) or run.region.profiler
    return run.uses_cupti or (run.stage == "profile" and has_range)


def _contests(comparisons: Iterable[Comparison], alone: dict[str, Run]) -> list[Contest]:
    """Comparisons whose baselines can share a process also share their blocks."""
    contests, unplaced = [], dict(alone)
    for group in _grouped(comparisons, lambda c: (c.baseline.process or c.baseline.key, c.cell.gpu)).values():
        for share in _chunks(sorted(group, key=lambda comparison: comparison.baseline.key), CELLS_PER_JOB):
            contest = Contest(share)
            contest.alone = [unplaced.pop(run.key) for run in contest.runs if run.key in unplaced]
            contests.append(contest)
    for runs in sharing_a_process(unplaced.values()):
        contests += [Contest(alone=share) for share in _chunks(runs, CELLS_PER_JOB)]
    return contests


def _packed(items: Sequence[T], build_of: Callable[[T], str], size_of: Callable[[T], int]) -> list[list[T]]:
    """One job for each build, unless that makes too many jobs or too large a one."""
    groups = list(_grouped(items, build_of).values())
    shares: list[list[T]] = []
    for merged in _chunks(groups, math.ceil(len(groups) / JOBS_PER_STAGE)):
        room = 0
        for item in (item for group in merged for item in group):
            if size_of(item) > room:
                shares.append([])
                room = CELLS_PER_JOB
            shares[-1].append(item)
            room -= size_of(item)
    return shares


K = TypeVar("K", bound=Hashable)


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _chunks(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _build_key(run: Run) -> str:
    return run.build.key if run.build else ""


def _gpu_of(runs: Iterable[Run]) -> GpuModel | None:
    return next((run.gpu for run in runs if run.gpu), None)
