"""Job files, in which the planner hands builds, runs or comparisons to a worker."""

import math
import pickle
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from kernelsweep.grouping import grouped, split_into
from kernelsweep.model.axis_values import Scalar
from kernelsweep.model.builds_and_runs import Build, GpuModel, Run
from kernelsweep.stats.verdict_and_stopping_rule import Criterion
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.records import Record, encode

CELLS_PER_PROCESS = 1000


@dataclass(eq=False)
class Comparison:
    """A cell and its baseline to be timed against each other, with the criteria for stopping."""

    key: str
    cell: Run
    baseline: Run
    criteria: set[Criterion]
    # Blocks that an interrupted job has saved count if they are newer than this. None if none does.
    resumes_after_ns: int | None = 0


@dataclass
class TimingGroup:
    """Arms that are timed in the same blocks: comparisons, and runs that need a time in any case."""

    comparisons: list[Comparison] = field(default_factory=list)
    alone: list[Run] = field(default_factory=list)

    @property
    def runs(self) -> list[Run]:
        return [run for pair in self.comparisons for run in (pair.cell, pair.baseline)] + self.alone

    @property
    def size(self) -> int:
        return len(self.comparisons) or len(self.alone)

    @classmethod
    def of(cls, comparisons: list[Comparison], unplaced: dict[str, Run]) -> "TimingGroup":
        """A group of these comparisons. Its arms are taken out of `unplaced`, the runs that need a time in any case."""
        timing_group = cls(comparisons)
        timing_group.alone = [unplaced.pop(run.key) for run in timing_group.runs if run.key in unplaced]
        return timing_group

    def divided(self, parts: int) -> list["TimingGroup"]:
        """Splits the group into parts. The cells of one baseline stay together, or it would be timed twice."""
        groups = [*grouped(self.comparisons, lambda comparison: comparison.baseline.key).values()]
        unplaced = {run.key: run for run in self.alone}
        compared = [TimingGroup.of([*chain(*share)], unplaced) for share in split_into(groups, parts)]
        return compared + [TimingGroup(alone=share) for share in split_into([*unplaced.values()], parts)]


class Hooks(NamedTuple):
    """The config's `before` and `after` commands, and their time limit."""

    before: str | None
    after: str | None
    timeout: float


class Quiet(NamedTuple):
    """How long to wait for a quiet GPU, and the highest temperature that counts as quiet."""

    max_wait: float = 0
    max_temperature: float = math.inf


@dataclass
class Job:
    """The work of one Snakemake job: one batch of builds, runs or timing groups, with all that its worker must know."""

    batch: str
    # The batches of this run that must finish first.
    after: list[str] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    timing_groups: list[TimingGroup] = field(default_factory=list)
    gpu: GpuModel | None = None
    # For a run's key, the checks still to be made, of which one must pass.
    gates: dict[str, set[str]] = field(default_factory=dict)
    # For a run's key: the key of its cell's check, and under ncu or the sanitizer, of the stage whose reads it reuses.
    checked_by: dict[str, str] = field(default_factory=dict)
    reads_from: dict[str, str] = field(default_factory=dict)
    # The batches of this run that have those stages' records, and the reads of the ones that are already stored.
    checked_in: list[str] = field(default_factory=list)
    stored_reads: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # For a key, the folders of the git revisions that it stands for.
    revisions: dict[str, set[str]] = field(default_factory=dict)
    # The planner's PATH, on which it will look for the tools again.
    users_path: str | None = None
    # New records are dated after this, so that they win even over a machine whose clock is ahead.
    not_before_ns: int = 0
    commit: str | None = None
    hooks: Hooks | None = None
    quiet: Quiet = field(default_factory=Quiet)
    # The user's own values of the variables that Snakemake overwrites in a job. None means unset.
    thread_limits: dict[str, str | None] = field(default_factory=dict)
    # Whether a cluster runs it, on a machine that the planner has not seen.
    is_remote: bool = False
    resources: dict[str, Scalar] = field(default_factory=dict)
    # The folder of the fork servers that the sweep has started on this host.
    shared_servers: str | None = None
    # Whether another job may need the same builds at the same time.
    shares_builds: bool = False
    # For a tuning job: its pickled TuningTask, and how many cells it will measure. Its `runs` are only samples.
    tuning_task: bytes = b""
    cells_to_tune: int = 0

    @property
    def stage(self) -> str:
        return layout.stage_of(self.batch)

    @property
    def size(self) -> int:
        return self.cells_to_tune or len(self.builds) or len({run.key for run in self.all_runs})

    @property
    def sweep(self) -> str:
        return self.batch.partition("/")[2].rpartition("-")[0]

    @property
    def gpu_count(self) -> int:
        return max((run.gpu_count for run in self.all_runs), default=0)

    @property
    def must_run_alone(self) -> bool:
        """Whether it times something on the host. Timings on GPUs are kept apart by each GPU's lock."""
        return self.stage == "timing" and any(not run.gpu for run in self.all_runs)

    @property
    def all_runs(self) -> list[Run]:
        return self.runs + [run for timing_group in self.timing_groups for run in timing_group.runs]


def write_job(job: Job, path: Path) -> None:
    write_atomically(path, pickle.dumps(job))


def write_notice(root: Path, batch: str, key: str, reason: str) -> None:
    """Tells this run's summary why a key has no result, without storing anything."""
    (notices := root / layout.notice_file(batch)).parent.mkdir(parents=True, exist_ok=True)
    with notices.open("ab") as file:
        file.write(encode(Record(key, "skipped", reason)))


def read_job(path: Path) -> Job:
    job: Job = pickle.loads(path.read_bytes())
    return job
