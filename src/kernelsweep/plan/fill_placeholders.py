"""Fills a cell's values into the {placeholders} of its commands, and reports those that have no value."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from kernelsweep.backends.nvidia.nvcc import gencode
from kernelsweep.config import result_columns
from kernelsweep.config.placeholder_syntax import fill_command, fill_text, names_in, names_in_command
from kernelsweep.config.shell_scripts import Origin, UnsafeShellValue
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.model.axis_values import Value
from kernelsweep.model.path_placeholders import DATASET, HARNESS, ROOT, SCRATCH
from kernelsweep.plan.cell import Cell, SuiteMember

_WHY_MISSING = {
    "out": "It needs a build that writes to {out}.",
    "cells": "It needs batch: true, and is for the run command.",
    "cache": "It is for the run commands and their env.",
    "gpu.arch": "A kernel with device: cpu has no GPU.",
    "gpu.gencode": "It needs a GPU whose arch has the form sm_90, and a kernel with device: cpu has no GPU.",
    "dataset": "Add a dataset to the matrix.",
    "dataset.path": "It needs a dataset with files or generate in the matrix.",
}


class Placeholders:
    """The placeholder values for one stage of a cell, with methods that fill them into templates.

    Each method takes the setting's key path for error messages, and adds the names that it fills in to `read`.
    """

    def __init__(self, values: dict[str, Value], where: KeyPath, read: set[str], cell: Cell | None = None) -> None:
        self.values = values
        self._cell = cell
        self._where = where
        self._read = read

    def command(self, template: str, *setting: str) -> tuple[str, ...]:
        self._read |= names_in_command(template)
        try:
            words = fill_command(template, self.values, self._origin_of, self._prefix_of(setting))
        except KeyError as missing:
            raise self._unknown(missing.args[0], setting) from None
        except UnsafeShellValue as problem:
            raise ConfigError((*self._where, *setting), str(problem)) from None
        if not words:
            raise ConfigError((*self._where, *setting), "the command is empty once its placeholders are filled in.")
        return words

    def text(self, template: str, *setting: str) -> str:
        self._read.update(names_in(template))
        try:
            return fill_text(template, self.values)
        except KeyError as missing:
            raise self._unknown(missing.args[0], setting) from None

    def env(self, templates: Mapping[str, str], setting: str) -> dict[str, str]:
        return {name: self.text(template, setting, name) for name, template in templates.items()}

    def folder(self, template: str | None) -> str:
        return anchored(self.text(template, "cwd")) if template else ROOT

    def _origin_of(self, name: str) -> Origin:
        if (cell := self._cell) is None:
            return Origin.LABEL
        if name == "sources":
            return Origin.FILES
        if name.partition(".")[0] == "dataset":
            return Origin.FILE if cell.member and cell.member.is_matched else Origin.LABEL
        is_variable = name in cell.settings.common.vars and name not in cell.variables
        is_variable |= name in cell.settings.stage_vars.get(str(self.values["stage"]), {})
        return Origin.SETTING if is_variable or name == "flags" else Origin.LABEL

    def _prefix_of(self, setting: Sequence[str]) -> Sequence[str]:
        """The words before a run command, which matter because they may end in `sh -c`.

        Errors in the prefix are ignored here, and reported when the prefix itself is filled in.
        """
        if self._cell and setting in (("run",), ("prime",)):
            with suppress(KeyError, UnsafeShellValue):
                prefix = self._cell.settings.of(str(self.values["stage"])).prefix
                return fill_command(prefix, self.values) if prefix else ()
        return ()

    def _unknown(self, name: str, setting: Sequence[str]) -> ConfigError:
        hint = _WHY_MISSING.get(name) or f"{suggestion(name, self.values)} A literal brace is written {{{{."
        return ConfigError((*self._where, *setting), f"the placeholder {{{name}}} has no value here. {hint}")


def placeholders_of(cell: Cell, stage: str, flags: Sequence[str], read: set[str]) -> Placeholders:
    """The placeholders for one stage of a cell. `read` collects the name of each one that is filled in."""
    values: dict[str, Value] = {"harness": HARNESS, **variables_of(cell, stage), **dataset_values(cell.member)}
    values |= {"kernel": cell.kernel, "stage": stage, "flags": [*flags], "scratch": SCRATCH, "gpu": "cpu"}
    if cell.gpu:
        # A cell on an unknown GPU never runs, but its commands are still checked.
        values |= {"gpu": cell.gpu.label or "", "gpu.arch": cell.gpu.arch or ""}
        if (words := gencode(cell.gpu.arch or "")) or not cell.gpu.arch:
            values["gpu.gencode"] = [*words]
    return Placeholders(values, ("kernels", cell.kernel), read, cell)


def variables_of(cell: Cell, stage: str) -> dict[str, Value]:
    variables = {**cell.settings.common.vars, **cell.variables, **cell.settings.stage_vars.get(stage, {})}
    if not result_columns.PLACEHOLDERS.isdisjoint(variables):
        taken = min(result_columns.PLACEHOLDERS & variables.keys())
        raise ConfigError(("kernels", cell.kernel, "vars", taken), f"'{taken}' is a placeholder. Rename the variable.")
    return variables


def dataset_values(member: SuiteMember | None) -> dict[str, Value]:
    if member is None:
        return {}
    values: dict[str, Value] = {f"dataset.{name}": value for name, value in member.attributes.items()}
    if member.file or member.generate:
        values["dataset.path"] = DATASET
    return values | {"dataset": member.name}


def anchored(path: str) -> str:
    """Joins a relative path to the project folder's mark, so that it is absolute once marks are filled in."""
    if path.startswith(("/", "\0")):
        return path
    return ROOT if os.path.normpath(path) == "." else f"{ROOT}/{os.path.normpath(path)}"
