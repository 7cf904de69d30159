"""The shell script that runs a cell again, under a heading that names it, and the command that prints that script."""

import re
import shlex
from collections.abc import Sequence
from functools import cached_property

from kernelsweep.model.axis_values import as_text
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Result

# They would end a comment, or could not be stored as text.
_NOT_IN_A_COMMENT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]+")


def failure_script(cell: CellResults, stage: str, result: Result) -> str | None:
    """The script that was stored when this stage went wrong. None for a result of a release that stored none."""
    return with_heading(result.script, cell, stage, result) if result.script else None


def with_heading(commands: str, cell: CellResults, stage: str, result: Result | None) -> str:
    """A whole script: comments that name the cell and its last outcome in this stage, and then the commands."""
    outcome = ": ".join(filter(None, (result.status, result.reason))) if result else "not measured"
    comments = " ".join(f"{name}={value}" for name, value in axes_of(cell).items()), f"{stage}: {outcome}"
    return "\n".join(["#!/bin/sh", *(f"# {_NOT_IN_A_COMMENT.sub(' ', each)}" for each in comments), commands, ""])


def axes_of(cell: CellResults) -> dict[str, str]:
    """The values that identify a cell, as a selection gives them."""
    entry = cell.entry
    values = entry["columns"] | entry["spellings"]
    names = ("experiment", "kernel", "suite", "dataset", "gpu", "flags", *entry["axes"])
    return {name: as_text(values[name]) for name in names if values.get(name) is not None}


class Selections:
    """Short selections for the cells of one sweep, which leave out what all of them have in common."""

    def __init__(self, cells: Sequence[CellResults], config_files: Sequence[object] = ()) -> None:
        self._cells = cells
        self._option = f" --configfile {shlex.join(map(str, config_files))}" if config_files else ""

    @cached_property
    def _common(self) -> set[str]:
        first, *others = map(axes_of, self._cells)
        return {name for name, value in first.items() if all(each.get(name) == value for each in others)}

    def of(self, cell: CellResults) -> dict[str, str]:
        return {name: value for name, value in axes_of(cell).items() if name == "kernel" or name not in self._common}

    def words(self, cell: CellResults) -> str:
        return shlex.join(f"{name}={value}" for name, value in self.of(cell).items())

    def command(self, cell: CellResults) -> str:
        """The command that prints the cell's script."""
        return f"kernelsweep reproduce {self.words(cell)}{self._option}"
