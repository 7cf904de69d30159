"""Warnings about free axes that reach no program, such as a misspelt one whose variable has a default."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelsweep.config.merge_settings import MergedSettings
from kernelsweep.config.models import Config, Experiment, RunSettings
from kernelsweep.config.placeholder_syntax import names_in, names_in_command
from kernelsweep.config.result_columns import PLACEHOLDERS
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.stage_registry import RUN_STAGES
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.python_runs import is_named_in, names_a_module

_COMMANDS = ("run", "prefix", "prime", "extra_args")
_TEXTS = ("cwd", "file", "ncu")


def unused_axis_warnings(config: Config, plans: Sequence[CellPlan]) -> list[str]:
    """One warning for each unused axis, however many experiments have it."""
    experiments: dict[str, list[str]] = defaultdict(list)
    meant: dict[str, str | None] = {}
    for name, own in grouped(plans, lambda plan: plan.cell.experiment).items():
        for axis, nearest in _unused(config, config.experiments[name], own):
            experiments[axis].append(name)
            meant[axis] = meant.get(axis) or nearest
    has_calls = bool(experiments) and any(plan.cell.settings.common.call for plan in plans)
    return [_warning(axis, names, meant[axis], has_calls) for axis, names in experiments.items()]


def _warning(axis: str, experiments: Sequence[str], nearest: str | None, has_calls: bool) -> str:
    use = f"Name {axis} in a function's signature" if has_calls else f"Put {{{axis}}} into a command"
    remedy = f"Did you mean '{nearest}'?" if nearest else f"{use}, or remove the axis."
    where = f"experiment{'s' * (len(experiments) > 1)} {', '.join(experiments)}"
    return f"nothing uses the axis '{axis}' of the {where}, so it does not change what is measured. {remedy}"


def _unused(config: Config, experiment: Experiment, plans: Sequence[CellPlan]) -> Iterator[tuple[str, str | None]]:
    """The unused axes of an experiment, each with the variable that may have been meant."""
    cells = [plan.cell for plan in plans]
    used = {"revision", *_axes_with_settings(experiment), *_axes_in_signatures(plans)}
    formulas = [*experiment.computed.values(), *(each.formula for each in config.derived.values())]
    # For each axis, the variables that its cells fill in with a default.
    defaults: dict[str, set[str]] = defaultdict(set)
    for settings, axes in dict.fromkeys((cell.settings, tuple(cell.axes)) for cell in cells):
        names = _placeholders_in(settings)
        # A batch program gets every axis among its params.
        is_a_batch = not settings.common.call and any(stage.batch for stage in _stages(settings))
        used.update(axes if is_a_batch else names.intersection(axes))
        for axis in axes:
            defaults[axis] |= {name for name in names - PLACEHOLDERS - {"harness", "cache", *axes} if "." not in name}
    baselines = experiment.compare.baseline if experiment.compare else []
    for axis in (axis for axis in defaults if axis not in used and not _is_in_a_formula(axis, formulas)):
        spellings = {name.casefold(): name for name in sorted(defaults[axis])}
        if nearest := difflib.get_close_matches(axis.casefold(), spellings, n=1, cutoff=0.7):
            yield axis, spellings[nearest[0]]
        # An axis may just label cells that differ anyway, or compare a cell with itself to show the noise.
        elif not any(axis in baseline for baseline in baselines) and _repeats_cells(axis, cells):
            yield axis, None


def _axes_with_settings(experiment: Experiment) -> Iterator[str]:
    for product in experiment.matrix:
        for axis, values in product.items():
            if any(value.settings and value.settings.model_fields_set for value in values):
                yield axis


def _axes_in_signatures(plans: Sequence[CellPlan]) -> set[str]:
    """The axes that a call's functions may name. Those of an installed module cannot be seen, and may name any."""
    calls = (plan for plan in plans if plan.cell.settings.common.call)
    distinct = {(p.timed and p.timed.files, p.cell.settings, tuple(p.cell.axes)) for p in calls}
    return {
        axis
        for files, settings, axes in distinct
        for axis in axes
        if not files or axis.startswith("harness_") or is_named_in(axis, files) or names_a_module(settings.common)
    }


def _stages(settings: MergedSettings) -> list[RunSettings]:
    return [block for block in map(settings.of, RUN_STAGES) if block]


def _placeholders_in(settings: MergedSettings) -> set[str]:
    """The placeholders that the settings use.

    All stages count, so that leaving one out for a while causes no warning.
    """
    common = settings.common
    commands, texts = [*common.build], [*common.sources, *common.build_env.values()]
    for block in (common, *_stages(settings)):
        commands += [value for name in _COMMANDS if isinstance(value := getattr(block, name, None), str)]
        texts += [*block.env.values(), *(value for name in _TEXTS if (value := getattr(block, name, None)))]
    return set[str]().union(*map(names_in_command, commands), *map(names_in, texts))


def _is_in_a_formula(axis: str, formulas: Sequence[str]) -> bool:
    return any(re.search(rf"(?<![\w.]){re.escape(axis)}(?![\w.])", formula) for formula in formulas)


def _repeats_cells(axis: str, cells: Sequence[Cell]) -> bool:
    """Whether some cells differ only in this axis."""
    seen = set()
    for cell in (cell for cell in cells if axis in cell.axes):
        others = frozenset((name, as_text(value)) for name, value in cell.axes.items() if name != axis)
        if (rest := (cell.kernel, cell.member, cell.gpu, cell.flags, others)) in seen:
            return True
        seen.add(rest)
    return False
