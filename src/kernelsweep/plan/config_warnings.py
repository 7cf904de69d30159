"""Warnings about a config that is valid, but is unlikely to measure what was meant."""

from collections.abc import Iterator, Sequence

from kernelsweep.config.merge_settings import MergedSettings
from kernelsweep.config.models import Config
from kernelsweep.config.placeholder_syntax import word_for_a_shell
from kernelsweep.model.stage_registry import RUN_STAGES
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.unused_axes import unused_axis_warnings


def config_warnings(config: Config, plans: Sequence[CellPlan]) -> list[str]:
    commands = [
        command for settings in dict.fromkeys(p.cell.settings for p in plans) for command in _commands(settings)
    ]
    commands += [*(suite.generate for suite in config.datasets.values()), config.hooks.before, config.hooks.after]
    without_a_shell = [
        f"no shell runs `{command}`, so '{word}' reaches the program as an argument. "
        "Use a script or `sh -c '...'`. If it is an argument, quote it."
        for command in dict.fromkeys(commands)
        if command and (word := word_for_a_shell(command))
    ]
    return [*without_a_shell, *unused_axis_warnings(config, plans)]


def _commands(settings: MergedSettings) -> Iterator[str | None]:
    yield from settings.common.build
    for block in filter(None, map(settings.of, RUN_STAGES)):
        yield from (block.run, block.prefix, block.prime if isinstance(block.prime, str) else None)
