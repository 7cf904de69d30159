"""What the planner hands to a worker."""

import math
import pickle
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.config.scalars import Scalar
from kernelsweep.grouping import grouped, in_parts
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

CELLS_PER_PROCESS = 1000


class Tool(NamedTuple):
    """A program or Python package from outside the project, whose version a result depends on."""

    name: str
    search_path: str | None = None
    # For a package: the interpreter that has it, or a script that names one, and the config's PYTHONPATH.
    python: str | None = None
    python_path: str | None = None


@dataclass(frozen=True)
class GpuModel:
    label: str | None
    pattern: str
    arch: str | None
    is_declared: bool = False

    def matches(self, name: str) -> bool:
        # Whole words only: A10 is not an A100, and H200 is not a GH200.
        flags = re.compile(self.pattern).flags | re.IGNORECASE
        pattern = re.sub(r"^(\(\?[a-z]+\))+", "", self.pattern)
        return bool(re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", name, flags))


@dataclass(frozen=True, eq=False)
class Files:
    """The files that a key covers: absolute path to content digest, and one digest for them all."""

    digests: dict[str, str]
    digest: str


@dataclass(frozen=True, eq=False)
class Data:
    """A cell's dataset: a file of the user's, or the output of a generator."""

    path: str
    identity: str
    files: Files | None = None
    generator: "Build | None" = None

    @property
    def inputs(self) -> list[Files]:
        return [self.files] if self.files else self.generator.inputs if self.generator else []


@dataclass(frozen=True, eq=False)
class Build:
    key: str
    title: str
    commands: tuple[tuple[str, ...], ...]
    files: Files
    timeout: float
    env: dict[str, str] = field(default_factory=dict)
    tools: tuple[Tool, ...] = ()
    headers: tuple[str, ...] = ()
    # Set where the build runs in a private copy of its files: the folder in the project that it stands for.
    private_cwd: str | None = None
    # Whether it may leave intermediate files in the project folder, where another build would pick them up.
    shares_the_project: bool = False
    makes_out: bool = True
    data: Data | None = None
    # Set under the axis `revision`: what precedes a project path in `files`, which for the work tree is nothing.
    tree: str | None = None

    def in_project(self, path: str) -> str:
        """The place in the project that one of its files stands for."""
        return path.removeprefix(self.tree or "")

    @property
    def runs_in_its_copy(self) -> bool:
        """Without {out} the program is there, and for a revision so are the files that it may open."""
        return not self.makes_out or self.tree is not None

    @property
    def generator(self) -> "Build | None":
        """The build that makes the dataset which this one reads."""
        return self.data.generator if self.data else None

    @property
    def inputs(self) -> list[Files]:
        return [self.files, *(self.data.inputs if self.data else ())]


class Region(NamedTuple):
    nvtx: str | None = None
    kernel: str | None = None
    profiler: bool = False
    skip: int = 0
    calls: int = 1
    # Patterns of kernels that do not count.
    ignore: tuple[str, ...] = ()
    processes: int = 1

    @property
    def is_a_range(self) -> bool:
        return bool(self.nvtx or self.profiler)

    @property
    def is_everything(self) -> bool:
        return not (self.is_a_range or self.kernel)


class Cache(NamedTuple):
    """Runs share their {cache} if the key and these tools' versions are the same."""

    key: str
    tools: tuple[Tool, ...]


class Patterns(NamedTuple):
    require: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()


# Not frozen, which would take five times as long to make.
@dataclass(eq=False, slots=True)
class Run:
    """One stage of one cell."""

    key: str
    data: Data | None
    # Both None outside a batch. Batch cells with the same `process` may share one.
    params: dict[str, Any] | None
    process: str | None
    stage: str
    prefix: tuple[str, ...]
    command: tuple[str, ...]
    env: dict[str, str]
    cwd: str
    patterns: Patterns
    region: Region
    options: dict[str, Any]
    timeout: float
    retries: int
    gpu: GpuModel | None
    # 0 on the host.
    gpu_count: int
    build: Build | None
    files: Files
    tools: tuple[Tool, ...]
    cache: Cache | None
    # The path or name that profile.ncu gives.
    ncu: str | None
    # What must have run once in this sweep before the cell is measured.
    prime: "Run | None" = None

    @property
    def builds(self) -> list[Build]:
        generator = self.data.generator if self.data else None
        return [build for build in (generator, self.build) if build]

    @property
    def inputs(self) -> list[Files]:
        return [self.files, *(self.build.inputs if self.build else ()), *(self.data.inputs if self.data else ())]

    @property
    def uses_cupti(self) -> bool:
        """Ours, that is. A program that keeps a log brings its own."""
        return (self.stage == "trace" or self.options.get("timer") == "cupti") and "log" not in self.options


def is_read_from_output(options: dict[str, Any]) -> bool:
    return bool(options.get("pattern") or options.get("format"))


def sharing_a_process(runs: Iterable[Run]) -> list[list[Run]]:
    return [*grouped(runs, lambda run: run.process or run.key).values()]


class Criterion(NamedTuple):
    alpha: float
    margin: float
    max_blocks: int
    # With `gate: true`, this comparison's share of the gate's chance of a false alarm.
    gate_alpha: float | None = None


@dataclass(eq=False)
class Comparison:
    key: str
    cell: Run
    baseline: Run
    criteria: set[Criterion]


@dataclass
class Contest:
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
    def of(cls, comparisons: list[Comparison], unplaced: dict[str, Run]) -> "Contest":
        """Takes its arms out of `unplaced`, the runs that need a time in any case."""
        contest = cls(comparisons)
        contest.alone = [unplaced.pop(run.key) for run in contest.runs if run.key in unplaced]
        return contest

    def divided(self, parts: int) -> list["Contest"]:
        """Never between the cells of one baseline, which would then be timed twice."""
        groups = [*grouped(self.comparisons, lambda comparison: comparison.baseline.key).values()]
        unplaced = {run.key: run for run in self.alone}
        compared = [Contest.of([*chain(*share)], unplaced) for share in in_parts(groups, parts)]
        return compared + [Contest(alone=share) for share in in_parts([*unplaced.values()], parts)]


class Hooks(NamedTuple):
    before: str | None
    after: str | None
    timeout: float


class Quiet(NamedTuple):
    max_wait: float = 0
    max_temperature: float = math.inf


@dataclass
class Job:
    batch: str
    # The batches of this run that must finish first.
    after: list[str] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    gpu: GpuModel | None = None
    tracer: Build | None = None
    # For a run's key, the checks still to be made, of which one must pass.
    gates: dict[str, set[str]] = field(default_factory=dict)
    # The batches of those checks.
    checked_in: list[str] = field(default_factory=list)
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

    @property
    def stage(self) -> str:
        return layout.stage_of(self.batch)

    @property
    def size(self) -> int:
        return len(self.builds) or len({run.key for run in self.all_runs})

    @property
    def sweep(self) -> str:
        return self.batch.partition("/")[2].rpartition("-")[0]

    @property
    def gpu_count(self) -> int:
        return max((run.gpu_count for run in self.all_runs), default=0)

    @property
    def all_runs(self) -> list[Run]:
        return self.runs + [run for contest in self.contests for run in contest.runs]


def write_job(job: Job, path: Path) -> None:
    write_atomically(path, pickle.dumps(job))


def read_job(path: Path) -> Job:
    job: Job = pickle.loads(path.read_bytes())
    return job
