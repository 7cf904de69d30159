"""The units of work, `Build` and `Run` (one stage of one cell), and the values that describe them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernelsweep.grouping import grouped
from kernelsweep.model.timer_registry import TIMERS

CALL_PROGRAM = "kernelsweep.harness.functions"


class Tool(NamedTuple):
    """A program or Python package from outside the project, whose version a result depends on."""

    name: str
    search_path: str | None = None
    # For a package: the interpreter that has it, or a script that names one, and the config's PYTHONPATH.
    python: str | None = None
    python_path: str | None = None
    # For a package that a call's code imports, and that may be missing: all such packages, to be looked up at once.
    imported_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class GpuModel:
    """A GPU model that cells run on, matched against device names by a regular expression."""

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
    """The commands that compile a kernel or generate a dataset, with all that their output depends on."""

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
    makes_a_dataset: bool = False
    data: Data | None = None
    # Set under the axis `revision`: what precedes a project path in `files`, which for the work tree is nothing.
    tree: str | None = None
    # What a failed command prints for a configuration that cannot be built. Not in the key, as no success needs it.
    unsupported: tuple[str, ...] = ()

    def in_project(self, path: str) -> str:
        """The path in the project that one of the build's files corresponds to."""
        return path.removeprefix(self.tree or "")

    @property
    def runs_in_its_copy(self) -> bool:
        """Whether the program runs in the build's private copy of the files.

        Without {out} the program is there, and for a revision so are the files that it may open.
        """
        return not self.makes_out or self.tree is not None

    @property
    def generator(self) -> "Build | None":
        """The build that makes the dataset which this one reads."""
        return self.data.generator if self.data else None

    @property
    def inputs(self) -> list[Files]:
        return [self.files, *(self.data.inputs if self.data else ())]


class Region(NamedTuple):
    """The part of a program that is measured: an NVTX range, matching kernels, the profiler's range, or all of it."""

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


class Window(NamedTuple):
    """The range of the region's launches that ncu is told to profile."""

    skip: int = 0
    limit: int | None = None


class Cache(NamedTuple):
    """The identity of a {cache} folder. Runs share one if the key and these tools' versions are the same."""

    key: str
    tools: tuple[Tool, ...]


class Patterns(NamedTuple):
    """Regular expressions that a program's output must match, must not match, or that mark a cell unsupported."""

    require: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()


class Checks(NamedTuple):
    """Which of a process's timed calls a harness compares with the reference. These are fields of its request."""

    random_checks: int
    # False lets a harness whose reference is slow leave out the last call.
    needs_last_check: bool


ONLY_THE_LAST_CALL = Checks(0, True)


class Preload(NamedTuple):
    """What a fork server imports for a Python program, whose processes are then forks of that server."""

    modules: tuple[str, ...]
    # Those that were not asked for, and may be missing.
    optional_modules: tuple[str, ...]
    # The position in the command of the first word after the interpreter and its options.
    program_at: int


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
    preload: Preload | None = None
    # The exit codes that mean success.
    exit_codes: tuple[int, ...] = (0,)
    # What must have run once in this sweep before the cell is measured.
    prime: "Run | None" = None
    # Set for each process of a timing.
    checks: Checks = ONLY_THE_LAST_CALL
    # Whether the process is one of a comparison that could have stopped, but is too close to call.
    is_close: bool = False
    # Whether file reads are observed. False for timed processes, whose warm-up has shown what they read.
    is_observed: bool = True

    @property
    def builds(self) -> list[Build]:
        generator = self.data.generator if self.data else None
        return [build for build in (generator, self.build) if build]

    @property
    def inputs(self) -> list[Files]:
        return [self.files, *(self.build.inputs if self.build else ()), *(self.data.inputs if self.data else ())]

    @property
    def is_a_call(self) -> bool:
        return is_a_call(self.command)

    @property
    def needs_all_output(self) -> bool:
        """Whether its result is read from its output, or depends on a search of it."""
        is_printed = is_read_from_output(self.options) and "file" not in self.options
        return is_printed or self.options.get("log") == "" or self.params is not None or any(self.patterns)

    @property
    def can_be_observed(self) -> bool:
        """Whether the library that observes file reads may be preloaded. It can crash ncu and the sanitizer."""
        return self.stage != "profile" and "sanitizer" not in self.options

    @property
    def uses_cupti(self) -> bool:
        """Whether the run needs kernelsweep's CUPTI tracer. A program that keeps a CUPTI log brings its own client."""
        is_gpu_time = "timer" in self.options and TIMERS[self.options["timer"]].is_gpu_time
        return (self.stage == "trace" or is_gpu_time) and "log" not in self.options


def is_a_call(command: Sequence[str]) -> bool:
    """Whether the command is the one that measures a `call`."""
    return command[1:3] == ("-m", CALL_PROGRAM)


def is_read_from_output(options: dict[str, Any]) -> bool:
    return bool(options.get("pattern") or options.get("format"))


def covers_the_process(options: dict[str, Any]) -> bool:
    """Whether a run's time is that of its whole process, or is read from all of that process's output."""
    return is_read_from_output(options) or ("timer" in options and TIMERS[options["timer"]].times_the_process)


def group_by_process(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups the runs that may share one process. A run outside a batch is a group of its own."""
    return [*grouped(runs, lambda run: run.process or run.key).values()]


def builds_of(runs: Iterable[Run]) -> dict[str, Build]:
    """The builds that the runs need, by key."""
    distinct = {(run.build, run.data): run for run in runs}
    return {build.key: build for run in distinct.values() for build in run.builds}
