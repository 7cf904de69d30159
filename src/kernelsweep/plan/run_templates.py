"""Creates each cell's run and its key from a template that similar cells share, so that large matrices plan fast.

Also creates the priming run, which lets a program compile and tune its kernels before it is measured.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from kernelsweep.config.models import Check, RunSettings
from kernelsweep.errors import ConfigError
from kernelsweep.host.file_digests import PartialDigest, digest_value
from kernelsweep.model.builds_and_runs import Data, Run
from kernelsweep.model.path_placeholders import CELLS, DATASET
from kernelsweep.model.stage_registry import STAGES
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.fill_placeholders import Placeholders, variables_of

T = TypeVar("T")


@dataclass(slots=True)
class RunTemplate:
    """The parts of a `Run` that similar cells share: all but the dataset and the batch parameters."""

    stage: str
    # Takes the key, data, params and process.
    make_run: Callable[[str, Data | None, dict[str, Any] | None, str | None], Run]
    key: PartialDigest
    has_data: bool
    prime_command: tuple[str, ...]
    # For a batch program: the names to leave out of the params, such as those on its command line.
    omitted_params: frozenset[str] | None
    # For cells that may share a process: gives the process's name from the dataset's identity.
    process: Callable[[str | None], str] | None

    def run_of(self, cell: Cell, data: Data | None) -> Run:
        params = None if self.omitted_params is None else _params(cell, self.stage, self.omitted_params)
        identity = data.identity if data else None
        process = self.process(identity) if self.process else None
        run = self.make_run(self.key.digest_with(params, identity), data, params, process)
        if self.prime_command:
            run.prime = priming_run(run, self.prime_command)
        return run


def _params(cell: Cell, stage: str, omitted_params: frozenset[str]) -> dict[str, Any]:
    attributes = cell.member.attributes if cell.member else {}
    params: dict[str, Any] = {name: v for name, v in attributes.items() if f"dataset.{name}" not in omitted_params}
    for name, value in variables_of(cell, stage).items():
        if name not in omitted_params and params.setdefault(name, value) != value:
            problem = f"'{name}' is both a dataset attribute and an axis or variable, and params can hold only one."
            raise ConfigError(("kernels", cell.kernel), f"{problem} Rename one.")
    return params


def priming_command(settings: RunSettings, command: tuple[str, ...], fill: Placeholders) -> tuple[str, ...]:
    """The command that primes the program, or () for none.

    A plain check needs none. A sanitizer check does, or the program would tune itself under the sanitizer.
    """
    if not settings.prime or (isinstance(settings, Check) and not settings.sanitizer):
        return ()
    return fill.command(settings.prime, "prime") if isinstance(settings.prime, str) else command


def priming_run(run: Run, command: tuple[str, ...]) -> Run:
    """The run that primes the program for `run`.

    Its key omits the stage, so that stages which start the program in the same way share it.
    """
    text = "".join([*run.prefix, *command, *run.env.values(), run.cwd])
    params = run.params if CELLS in text else None
    data = run.data.identity if run.data and (DATASET in text or CELLS in text) else None
    invocation = [run.prefix, command, run.env, run.cwd, run.files.digest, run.build and run.build.key, run.cache]
    return replace(
        run,
        key=digest_value([invocation, params, data, run.gpu and run.gpu.pattern, run.gpu_count]),
        command=command,
        patterns=run.patterns._replace(require=()),
        # A command of its own need not end as the program does.
        exit_codes=run.exit_codes if command == run.command else tuple(sorted({0, *run.exit_codes})),
        options={},
        params=params,
        process=None if params is None else run.process,
    )


class CellCache(Generic[T]):
    """Memoises a function of a cell, so that cells which differ only in axes that it does not read share a result.

    The function must add each placeholder that it fills in to `read`, and must not read an axis in any other way.
    """

    def __init__(self, read: set[str]) -> None:
        self._read = read
        self._groups: dict[Hashable, _CellGroup[T]] = {}

    def get(self, compute: Callable[..., T], cell: Cell, *context: Hashable) -> T:
        member, variables = cell.member, cell.variables
        kind = member and bool(member.file or member.generate), cell.has_timer_only_stage, *variables
        name = cell.settings, cell.kernel, cell.flags, id(cell.gpu), kind, context
        if (group := self._groups.get(name)) is None:
            group = self._groups[name] = _CellGroup()
        elif (known := group.known.get(key := group.key_of(cell))) is not None:
            return known
        self._read.clear()
        result = compute(cell, *context)
        axes = tuple(axis for axis in variables if axis in self._read or axis in (*group.axes, "revision"))
        # {dataset.path} is filled in with a mark, which is the same for all.
        reads_dataset = group.reads_dataset or any(
            each.partition(".")[0] == "dataset" for each in self._read - {"dataset.path"}
        )
        if not group.known or (axes, reads_dataset) != (group.axes, group.reads_dataset):
            group.axes, group.reads_dataset, group.known = axes, reads_dataset, {}
            key = group.key_of(cell)
        group.known[key] = result
        return result


@dataclass(slots=True)
class _CellGroup(Generic[T]):
    """The cached values of cells that differ only in their free axes and dataset, and which of those matter."""

    axes: tuple[str, ...] = ()
    reads_dataset: bool = False
    known: dict[tuple[object, ...], T] = field(default_factory=dict)

    def key_of(self, cell: Cell) -> tuple[object, ...]:
        # By identity, since 1, 1.0, 1.00 and true are equal but are written differently.
        variables = cell.variables
        return self.reads_dataset and cell.member, *[id(variables[name]) for name in self.axes]


def key_of(stage: str, *parts: object) -> str:
    """The cache key of a build or run that depends on these parts."""
    return digest_value([stage, STAGES[stage].protocol, parts])
