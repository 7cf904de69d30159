"""Splits a tuned experiment into problems, each with its own winner, and pairs the winners with their baselines."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from kernelsweep.config.models import Compare, Experiment, Tune
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.grouping import grouped
from kernelsweep.host.file_digests import digest_value
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.plan.baselines import baselines_of, criterion_of, match_baselines
from kernelsweep.plan.cell import NAMED_AXES, Cell, selected
from kernelsweep.stats.verdict_and_stopping_rule import Criterion

# The values of the tuned axes. None where a cell lacks one.
Configuration = tuple[Scalar | None, ...]


@dataclass(eq=False)
class Problem:
    """The cells that differ only in the tuned axes."""

    # The values that tell it from the experiment's other problems, such as "kernel=gemm n=1024".
    name: str
    tune: Tune
    # Sorted by their values, so that reordering an axis in the config changes no search.
    cells: list[Cell]
    # When the final round is decided.
    criterion: Criterion
    # The indices of the cells that are baselines. They are tried first.
    baselines: list[int] = field(default_factory=list)

    @property
    def experiment(self) -> str:
        return self.cells[0].experiment

    @property
    def budget(self) -> int:
        return min(self.tune.budget or len(self.cells), len(self.cells))

    @cached_property
    def configurations(self) -> list[Configuration]:
        over = sorted(self.tune.over)
        return [_configuration(cell, over) for cell in self.cells]

    @cached_property
    def digest(self) -> str:
        """A digest of what the search knows before any result."""
        return digest_value([self.configurations, self.tune.seed, self.baselines])


# One side of a comparison: a problem stands for its winner.
Side = Cell | Problem


class Pairing(NamedTuple):
    """A comparison that `compare` asks for, which can be planned once the winners are known."""

    label: str
    arm: Side
    baseline: Side
    criterion: Criterion
    where: KeyPath


@dataclass(eq=False)
class TunedCells:
    """Problems, the cells beside them that have none of the tuned axes, and the comparisons between them all."""

    problems: list[Problem] = field(default_factory=list)
    others: list[Cell] = field(default_factory=list)
    pairings: list[Pairing] = field(default_factory=list)

    def add(self, more: "TunedCells") -> None:
        self.problems += more.problems
        self.others += more.others
        self.pairings += more.pairings


def split_into_problems(name: str, experiment: Experiment, cells: Sequence[Cell]) -> TunedCells:
    assert experiment.tune
    over = _checked_axes(name, experiment, experiment.tune.over, cells)
    by_kind = grouped(cells, lambda cell: any(value is not None for value in _configuration(cell, over)))
    groups = [*grouped(by_kind[True], lambda cell: _fixed_values(cell, over)).items()]
    criterion = criterion_of(experiment.compare or Compare.model_construct())
    names = _names([own[0] for _, own in groups], over)
    problems = [
        Problem(label or name, experiment.tune, sorted(own, key=lambda cell: _sort_key(cell, over)), criterion)
        for label, (_, own) in zip(names, groups, strict=True)
    ]
    tuned = TunedCells(problems, by_kind[False])
    tuned.pairings = [*_pairings(name, experiment.compare, tuned, cells, over)] if experiment.compare else []
    return tuned


def _checked_axes(name: str, experiment: Experiment, over: Sequence[str], cells: Sequence[Cell]) -> list[str]:
    where = ("experiments", name, "tune", "over")
    written = {axis for product in experiment.matrix for axis in product}
    for axis in over:
        if axis in ("dataset", "gpu"):
            raise ConfigError(where, f"each {axis} is a problem of its own, with its own winner. Remove '{axis}'.")
        if axis in experiment.computed:
            raise ConfigError(where, f"'{axis}' is computed. Name the axes that it is computed from.")
        if axis not in written:
            raise ConfigError(where, f"the matrix has no axis '{axis}'. {suggestion(axis, written)}")
        if over.count(axis) > 1:
            raise ConfigError(where, f"names '{axis}' twice. Remove one.")
        if all(_configuration(cell, [axis]) == (None,) for cell in cells):
            raise ConfigError(where, f"no cell that `where` and `exclude` leave has '{axis}'. Remove it.")
    if experiment.stages and "timing" not in experiment.stages:
        raise ConfigError(("experiments", name, "stages"), "`tune` chooses by time. Add the stage timing.")
    return sorted(over)


def _configuration(cell: Cell, over: Sequence[str]) -> Configuration:
    return tuple([getattr(cell, axis) if axis in NAMED_AXES else cell.axes.get(axis) for axis in over])


def _fixed_values(cell: Cell, over: Collection[str]) -> tuple[object, ...]:
    named = [getattr(cell, axis) for axis in ("kernel", "flags") if axis not in over]
    free = frozenset([(axis, as_text(value)) for axis, value in cell.axes.items() if axis not in over])
    return cell.member, cell.gpu, free, *named


def _sort_key(cell: Cell, over: Sequence[str]) -> list[tuple[bool, float, str]]:
    return [
        (False, value, as_text(value)) if isinstance(value, int | float) else (True, 0, value or "")
        for value in _configuration(cell, over)
    ]


def _names(cells: Sequence[Cell], over: Collection[str]) -> list[str]:
    """For one cell of each problem, its kernel and the values in which the problems differ."""
    rows = [cell.columns() for cell in cells]
    axes = dict.fromkeys([*NAMED_AXES, *(axis for cell in cells for axis in cell.axes)])
    shares_a_name = len({row["dataset"] for row in rows}) < len({cell.member for cell in cells})
    texts = [{axis: as_text(value) for axis, value in row.items() if value is not None} for row in rows]
    shown = [a for a in axes if a not in over and (a == "kernel" or len({each.get(a) for each in texts}) > 1)]
    shown += ["suite"] * shares_a_name
    return [" ".join(f"{axis}={each[axis]}" for axis in shown if axis in each) for each in texts]


def _pairings(
    name: str, compare: Compare, tuned: TunedCells, cells: Sequence[Cell], over: Sequence[str]
) -> Iterator[Pairing]:
    # A copy of a cell stands for each problem, since the tuned axes play no part in the matching.
    stand_ins = {problem: replace(problem.cells[0]) for problem in tuned.problems}
    sides: dict[Cell, Side] = {cell: problem for problem, cell in stand_ins.items()}
    for label, values, where in baselines_of(name, compare):
        chosen = {*selected(cells, {axis: [value] for axis, value in values.items()}, where)}
        baselines = [cell for cell in tuned.others if cell in chosen]
        for problem in tuned.problems:
            own = [index for index, cell in enumerate(problem.cells) if cell in chosen]
            if len(own) == len(problem.cells):
                baselines.append(stand_ins[problem])
            elif len(own) == 1:
                baselines.append(problem.cells[own[0]])
                problem.baselines += [index for index in own if index not in problem.baselines]
            elif own:
                remedy = "Give the baseline a value for every tuned axis, or for none, which stands for the winner."
                found = f"[{problem.cells[own[0]]}] and [{problem.cells[own[1]]}]"
                raise ConfigError(where, f"several tuned cells have these values: {found}. {remedy}")
            if len(problem.baselines) > problem.budget:
                raise ConfigError(("experiments", name, "tune", "budget"), "is less than the baselines. Raise it.")
        arms = [*tuned.others, *stand_ins.values()]
        for arm, baseline in match_baselines(arms, baselines, {*values, *over}, where).items():
            yield Pairing(label, sides.get(arm, arm), sides.get(baseline, baseline), criterion_of(compare), where)
