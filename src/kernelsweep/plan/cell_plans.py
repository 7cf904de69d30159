"""Plans each cell: its build, its runs, and the stages that this machine cannot run.

A config error that is found on the way is traced back to where the setting was written.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from kernelsweep.config.models import Config, Settings
from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.builds_and_runs import Build, Run
from kernelsweep.model.stage_registry import RUN_STAGES, STAGES
from kernelsweep.plan.baselines import BaselinePair
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.commands_and_keys import WorkPlanner
from kernelsweep.plan.deps.revisions import NotInRevision, RevisionTree
from kernelsweep.plan.deps.source_tree import SourceTree
from kernelsweep.plan.machine_capabilities import Machine
from kernelsweep.plan.stage_options import check_timer_without_runs

if TYPE_CHECKING:
    from kernelsweep.plan.tuning.problems import Problem

_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|cuh|inl|inc|ipp|tpp|tcc)")


class Trial(NamedTuple):
    """A tuned cell's place in its search."""

    problem: "Problem"
    # As the matrix has it. The plan's own cell may have fewer stages.
    cell: Cell
    # From 1, in the order of trying. None for a cell that only stands for its problem.
    number: int | None
    is_winner: bool


@dataclass(eq=False, slots=True)
class CellPlan:
    """A cell with its build, its run for each stage, and its baselines."""

    cell: Cell
    build: Build | None
    commit: str | None
    runs: dict[str, Run] = field(default_factory=dict)
    # By stage, why it cannot run on this machine. Under "sources", why its revision has nothing to run anywhere.
    unavailable: dict[str, str] = field(default_factory=dict)
    # By stage, the versions that it would run with.
    versions: dict[str, dict[str, str]] = field(default_factory=dict)
    baselines: list[BaselinePair] = field(default_factory=list)
    generator: Build | None = None
    # The first baseline's label and plan, even if nothing is timed.
    reference: "tuple[str, CellPlan] | None" = None
    trial: Trial | None = None
    # For a finalist other than the leader, its comparison with the leader.
    final: BaselinePair | None = None

    @property
    def comparisons(self) -> list[BaselinePair]:
        return [*self.baselines, self.final] if self.final else self.baselines

    @property
    def timed(self) -> Run | None:
        """The run that gives the cell its time."""
        return self.runs.get(self.cell.timed_stage)

    @property
    def timer(self) -> str | None:
        return timed.options.get("timer", self.cell.settings.timing.timer) if (timed := self.timed) else None

    @property
    def is_kernel_missing(self) -> bool:
        """Whether the kernel is newer than the cell's revision."""
        return "sources" in self.unavailable

    @property
    def can_measure(self) -> bool:
        """Whether this machine can do any of the cell's runs. Also true for a cell that has only a build."""
        return not (self.runs and self.runs.keys() <= self.unavailable.keys())


class NewKernels:
    """Tells a kernel that is newer than a git revision from a mistake in its `sources`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._errors: dict[Cell, NotInRevision] = {}

    def add(self, cell: Cell, error: NotInRevision) -> str:
        """Records that a cell's sources are missing from its revision, and returns the reason to show."""
        self._errors[cell] = error
        missing = [entry for entry in error.entries if not error.tree.matches(entry)]
        return f"the revision {as_text(cell.axes['revision'])} has no {', '.join(missing)}"

    def error_of(self, cell: Cell) -> ConfigError:
        return _locate_error(self._errors[cell], self._config, cell, "build")

    def reject_mistakes(self, trees: Sequence[SourceTree]) -> None:
        """Raises for missing sources that a new kernel does not explain.

        Call it once all cells are planned. A typo matches in no revision, and a kernel that gained a file is not new.
        """
        found = {entries for tree in trees for entries in tree.found_sources}
        for (tree, entries), cell in {(e.tree, e.entries): cell for cell, e in reversed(self._errors.items())}.items():
            if entries not in found or any(_is_kernel_specific(entry, tree) for entry in entries):
                raise self.error_of(cell)


class CellPlanner:
    """Plans cells for one machine."""

    def __init__(self, config: Config, work: WorkPlanner, machine: Machine) -> None:
        self._config, self._work, self.machine = config, work, machine
        self.new_kernels = NewKernels(config)

    def plan(self, cell: Cell) -> CellPlan:
        return _plan_cell(self._config, cell, self._work, self.machine, self.new_kernels)

    def reject_missing_sources(self) -> None:
        self.new_kernels.reject_mistakes(self._work.revisions.trees)


def _plan_cell(config: Config, cell: Cell, planner: WorkPlanner, machine: Machine, new_kernels: NewKernels) -> CellPlan:
    stage = "build"
    try:
        plan = CellPlan(cell, planner.build(cell), planner.commit(cell))
        for stage in filter(cell.stages.__contains__, RUN_STAGES):
            is_logged = stage == "trace" and cell.settings.trace.format
            if stage == "timing" and cell.timed_stage != stage:
                check_timer_without_runs(cell)
            elif STAGES[stage].needs_gpu and cell.gpu is None and not is_logged:
                plan.unavailable[stage] = f"a host kernel has no {stage}"
            elif stage != "check" or cell.settings.check:
                plan.runs[stage] = planner.run(cell, stage, plan.build)
    except NotInRevision as error:
        unavailable = dict.fromkeys(("sources", *cell.stages), new_kernels.add(cell, error))
        return CellPlan(cell, None, error.tree.commit, unavailable=unavailable)
    except ConfigError as error:
        raise _locate_error(error, config, cell, stage) from None
    users: list[Run | Build | None] = [*plan.runs.values(), plan.build]
    for user in users:
        if user and user.data:
            plan.generator = user.data.generator
    if plan.build and (reason := machine.why_no_build(plan.build, cell.gpu)):
        plan.unavailable["build"] = reason
    no_data = machine.why_no_build(plan.generator, None) if plan.generator else None
    for stage, run in plan.runs.items():
        reason, plan.versions[stage] = machine.examine(run)
        if reason := reason or plan.unavailable.get("build") or no_data:
            plan.unavailable[stage] = reason
    return plan


def _is_kernel_specific(entry: str, tree: RevisionTree) -> bool:
    """Whether the revision has this `sources` entry, and a new kernel would not share it with older ones."""
    if not tree.matches(entry) or _HEADER.fullmatch(entry) or os.path.isdir(tree.project.absolute(entry)):
        return False
    return not any(entry in others for others in tree.found_sources)


def _locate_error(error: ConfigError, config: Config, cell: Cell, stage: str) -> ConfigError:
    """The error, pointing at where the setting was written: in `defaults`, the kernel, its flags or an axis.

    The planner sees only merged settings, so its own errors all point at the kernel.
    """
    if error.where[:2] != ("kernels", cell.kernel):
        return error
    setting, layers = error.where[2:], [*_layers(config, cell)][::-1]
    for length in range(len(setting), 0, -1):
        for path in [(stage, *setting[:length])] * (stage != "build") + [setting[:length]]:
            for where, layer in layers:
                if _is_set(layer, path):
                    whose = "" if where[0] == "kernels" else f" The cell is [{cell}]."
                    return ConfigError((*where, *path, *setting[length:]), error.problem + whose)
    return error


def _layers(config: Config, cell: Cell) -> Iterator[tuple[KeyPath, Settings]]:
    yield ("defaults",), config.defaults
    yield ("kernels", cell.kernel), config.kernels[cell.kernel]
    if cell.flags is not None:
        yield ("flags", cell.flags), config.flags[cell.flags]
    products = config.experiments[cell.experiment].matrix
    for axis, value in cell.axes.items():
        for index, product in enumerate(products):
            for each in product.get(axis, ()):
                if each.settings and as_text(each.value) == as_text(value):
                    matrix: KeyPath = ("experiments", cell.experiment, "matrix", *[index] * (len(products) > 1))
                    yield (*matrix, axis, as_text(value)), each.settings


def _is_set(written: object, path: KeyPath) -> bool:
    for step in path:
        if isinstance(written, BaseModel):
            written = {name: getattr(written, name) for name in written.model_fields_set}
        if not isinstance(written, dict) or step not in written:
            return False
        written = written[step]
    return True
