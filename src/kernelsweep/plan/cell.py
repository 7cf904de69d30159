"""The cell, which is one point of an experiment's matrix, and the selecting of cells by their values.

Exclusions, baselines and the command line all select cells in this way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernelsweep.config.merge_settings import MergedSettings
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.model.axis_values import Scalar, WrittenFloat, as_text, same_value
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.model.timer_registry import source_stage

NAMED_AXES = ("kernel", "dataset", "gpu", "flags")

# The accepted values of each column. A cell must match in every column.
Selection = Mapping[str, Sequence[Scalar]]


@dataclass(frozen=True, eq=False)
class SuiteMember:
    """One dataset of a suite: its name, its attributes, and its file or the command that generates it."""

    suite: str
    name: str
    attributes: dict[str, Scalar]
    file: str | None = None
    generate: str | None = None
    # Whether its name and attributes come from a file's path, and not from the config.
    is_matched: bool = False


@dataclass(eq=False, slots=True)
class Cell:
    """One point of a matrix: a kernel, dataset, GPU and flags entry, with one value of each free axis."""

    experiment: str
    kernel: str
    member: SuiteMember | None
    # None for a host kernel.
    gpu: GpuModel | None
    flags: str | None
    axes: dict[str, Scalar]
    settings: MergedSettings
    stages: Sequence[str]
    # Whether the timer takes its time from a stage that the experiment does not ask for.
    has_timer_only_stage: bool = False
    # The values of the experiment's `computed`, which follow from the axes.
    computed: dict[str, Scalar] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, Scalar]:
        """The free axes and the computed values."""
        return self.axes | self.computed if self.computed else self.axes

    @property
    def timed_stage(self) -> str:
        """The stage whose run gives the cell its time."""
        return source_stage("timing", self.settings.timing.timer)

    def columns(self) -> dict[str, Scalar | None]:
        """The values that identify this cell, under the summary's column names."""
        member = self.member
        return {
            "experiment": self.experiment,
            "kernel": self.kernel,
            "suite": member.suite if member else None,
            "dataset": member.name if member else None,
            "gpu": self.gpu.label if self.gpu else "cpu",
            "flags": self.flags,
            **self.axes,
            **self.computed,
            **{f"dataset_{name}": value for name, value in (member.attributes if member else {}).items()},
        }

    def is_in(self, selection: Selection) -> bool:
        columns = self.columns()
        return all(
            any(
                same_value(value, columns.get(name)) or (name, value) == ("dataset", columns["suite"])
                for value in values
            )
            for name, values in selection.items()
        )

    def __str__(self) -> str:
        shown = {name: self.columns()[name] for name in (*NAMED_AXES, *self.axes)}
        return " ".join(f"{name}={as_text(value)}" for name, value in shown.items() if value is not None)


def member_columns(member: SuiteMember | None) -> dict[str, Scalar | None]:
    """The columns that follow from a cell's dataset."""
    if member is None:
        return {"suite": None, "dataset": None}
    attributes = {f"dataset_{name}": value for name, value in member.attributes.items()}
    return {"suite": member.suite, "dataset": member.name, **attributes}


def selected(cells: Sequence[Cell], selection: Selection, where: KeyPath) -> list[Cell]:
    """The cells that match a selection. Raises ConfigError if there are none."""
    exact = {axis: [_exact_value(value, axis, cells) for value in values] for axis, values in selection.items()}
    if found := [cell for cell in cells if cell.is_in(exact)]:
        return found
    axis, problem = explain_no_match(cells, selection)
    raise ConfigError((*where, *axis), problem)


def explain_no_match(cells: Sequence[Cell], selection: Selection) -> tuple[KeyPath, str]:
    """Explains why a selection matches no cell: the axis at fault, if it is a single one, and the message."""
    rows = [cell.columns() for cell in cells]
    for axis, values in selection.items():
        written = f"{axis}={' or '.join(map(as_text, values))} matches no cell"
        if axis not in (columns := set[str]().union(*rows)):
            return (axis,), f"{written}, since none has this axis. {suggestion(axis, columns)}"
        if not any(cell.is_in({axis: values}) for cell in cells):
            known = {as_text(value) for row in rows if (value := row.get(axis)) is not None}
            return (axis,), f"{written}. {suggestion(''.join(map(as_text, values[:1])), known)}"
    return (), "this combination matches no cell. Use values from one product of the matrix."


def _exact_value(value: Scalar, axis: str, cells: Sequence[Cell]) -> Scalar:
    """The value to match: a number's text if some cell spells it the same way, or else the value itself.

    Text is compared by spelling, so among the versions 1.1 and 1.10, 1.10 matches only itself.
    """
    if isinstance(value, WrittenFloat):
        written = (cell.columns().get(axis) for cell in cells)
        return value.text if any(isinstance(v, WrittenFloat) and v.text == value.text for v in written) else value
    return value
