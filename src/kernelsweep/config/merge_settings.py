"""Merges a cell's layers of settings: defaults, kernel, flags, axis values, then each one's block for the stage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kernelsweep.config.call_command import call_command
from kernelsweep.config.models import Check, Profile, RunSettings, Settings, Timing, Trace
from kernelsweep.model.stage_registry import RUN_STAGES

Block = TypeVar("Block", bound=RunSettings)

# A later layer replaces a setting, except that these mappings are merged and these lists are concatenated.
_MERGED_MAPPINGS = ("vars", "env", "build_env", "categories")
_CONCATENATED_LISTS = ("require", "forbid", "unsupported", "packages")


@dataclass(frozen=True, eq=False)
class MergedSettings:
    """A cell's merged settings: the common ones, and those of each stage."""

    common: Settings
    check: Check | None
    timing: Timing
    profile: Profile
    trace: Trace
    # Kept apart, because these win over an axis of the same name and the common variables do not.
    stage_vars: dict[str, dict[str, Any]]
    timing_has_own_region: bool

    def of(self, stage: str) -> RunSettings:
        """The settings of one stage. A stage that has no block of its own in the config takes the common settings."""
        settings: RunSettings = getattr(self, stage, self.common)
        return settings


def merge_layers(layers: Sequence[Settings]) -> MergedSettings:
    def blocks(stage: str) -> list[RunSettings]:
        return [getattr(layer, stage) for layer in layers if stage in layer.model_fields_set]

    common = _merge(Settings, layers)
    # Of `call` and `run`, the one in the later layer counts.
    last = next((layer for layer in reversed(layers) if layer.call or layer.run), common)
    if is_a_call := bool(common.call and last.call):
        check = _merge(Check, [*layers, *blocks("check")]) if blocks("check") else None
        common = common.model_copy(update={"run": call_command(common, check), "batch": True})
    elif common.call:
        common = common.model_copy(update={"call": None})

    def for_stage(kind: type[Block], stage: str) -> Block:
        has_own_run = any(block.run for block in blocks(stage))
        program = [RunSettings.model_construct(run=common.run, batch=True)] if is_a_call and not has_own_run else []
        return _merge(kind, [*layers, *blocks(stage), *program])

    return MergedSettings(
        common=common,
        check=for_stage(Check, "check") if blocks("check") or (is_a_call and common.reference) else None,
        timing=for_stage(Timing, "timing"),
        profile=for_stage(Profile, "profile"),
        trace=for_stage(Trace, "trace"),
        stage_vars={s: _merge(RunSettings, blocks(s)).vars for s in RUN_STAGES},
        timing_has_own_region=any("region" in block.model_fields_set for block in blocks("timing")),
    )


def _merge(kind: type[Block], layers: Iterable[RunSettings]) -> Block:
    merged: dict[str, Any] = {}
    for layer in layers:
        for name in layer.model_fields_set & kind.model_fields.keys():
            value = getattr(layer, name)
            if name in _MERGED_MAPPINGS:
                value = merged.get(name, {}) | value
            elif name in _CONCATENATED_LISTS:
                value = merged.get(name, []) + value
            merged[name] = value
    return kind.model_construct(**merged)
