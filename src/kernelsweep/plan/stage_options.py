"""The settings that belong to one stage, checked against each other. They are part of the stage's key."""

import re
from typing import Any

from kernelsweep.config.models import Check, Profile, RunSettings, Timing
from kernelsweep.errors import ConfigError, KeyPath


def options_of(settings: RunSettings, on_host: bool, where: KeyPath) -> dict[str, Any]:
    if settings.batch and (settings.region.kernel or settings.region.profiler):
        problem = "a batch cell's region is the NVTX range named by its id. Keep only skip and calls."
        raise ConfigError((*where, "region"), problem)
    if isinstance(settings, Check):
        if not (settings.batch or settings.require or settings.forbid or settings.exit_code):
            problem = "this check could not fail. Give it require or forbid, or exit_code: true."
            raise ConfigError((*where, "check"), problem)
    elif isinstance(settings, Timing):
        return _timing_options(settings, on_host, (*where, "timing"))
    elif isinstance(settings, Profile):
        return {"metrics": sorted(set(settings.metrics)), "cache_control": settings.cache_control}
    return {}


def _timing_options(timing: Timing, on_host: bool, where: KeyPath) -> dict[str, Any]:
    # A batch's process holds many cells, so on the host its own result lines are the only clock.
    default = "output" if timing.pattern or (on_host and timing.batch) else "wall" if on_host else "cupti"
    timer = timing.timer or default
    if timer == "cupti" and on_host:
        raise ConfigError(where, "the cupti timer needs a GPU kernel. Use wall or output.")
    if timer != "output":
        if timing.cases:
            raise ConfigError((*where, "cases"), "only the output timer has cases. Give a pattern.")
        return {"timer": timer, "repeats": timing.repeats}
    if not (timing.pattern or timing.batch):
        raise ConfigError(where, "the output timer needs a pattern, such as '(?P<value>[0-9.]+) (?P<unit>ms)'.")
    if timing.pattern and not timing.unit and "unit" not in re.compile(timing.pattern).groupindex:
        raise ConfigError(where, "the time has no unit. Set unit, or add a group (?P<unit>...) to the pattern.")
    return {"timer": timer, **{name: getattr(timing, name) for name in ("repeats", "pattern", "unit", "cases")}}


def can_share_a_process(options: dict[str, Any]) -> bool:
    """Not where the time is that of the whole process, or is read from all its output."""
    return options.get("timer") != "wall" and not options.get("pattern")
