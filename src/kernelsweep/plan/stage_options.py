"""Validates the settings of one stage against each other, and turns them into the options and region of its key."""

import os
import re
from typing import Any

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.command import checked_extra_args, counts_launches
from kernelsweep.config.models import Check, Profile, RunSettings, Settings, Timing, Trace
from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Region, covers_the_process
from kernelsweep.model.timer_registry import TIMERS, Timer
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.fill_placeholders import Placeholders, anchored


def options_of(settings: RunSettings, cell: Cell, fill: Placeholders) -> dict[str, Any]:
    """The validated options of the stage that `settings` belongs to."""
    where = ("kernels", cell.kernel)
    if settings.batch and (settings.region.kernel or settings.region.profiler):
        problem = "a batch cell's region is the NVTX range named by its id. Keep only skip and calls."
        raise ConfigError((*where, "region"), problem)
    if isinstance(settings, Check):
        _check_reference(settings, cell.settings.common, (*where, "check"))
        return _check_options(settings, cell.gpu is None, (*where, "check"))
    if isinstance(settings, Profile):
        return _profile_options(settings, cell.has_timer_only_stage, fill, (*where, "profile"))
    trace = cell.settings.trace
    if isinstance(settings, Trace):
        return _log_options(trace, trace, fill, (*where, "trace"))
    if not isinstance(settings, Timing):
        return {}
    options = _timing_options(settings, fill, cell.gpu is None, (*where, "timing"))
    if cell.settings.common.call and settings.run == cell.settings.common.run and covers_the_process(options):
        problem = "this would time the whole interpreter, or read its output, and not a call."
        raise ConfigError((*where, "timing"), f"{problem} For a call's time on the host, use timer: latency.")
    # If the timing starts the program as the trace does, the program's own CUPTI client excludes ours.
    starts_like_trace = all(getattr(settings, name) == getattr(trace, name) for name in ("run", "vars", "env"))
    if TIMERS[options["timer"]].is_gpu_time and starts_like_trace:
        options |= _log_options(settings, trace, fill, (*where, "timing"))
    return options


def check_timer_without_runs(cell: Cell) -> None:
    """Rejects timing settings that would have no effect, since another stage gives the time."""
    where, settings = ("kernels", cell.kernel, "timing"), cell.settings
    timer = TIMERS[str(settings.timing.timer)]
    source = settings.of(timer.stage)
    _require_a_gpu(timer, cell.gpu is None, where)
    for name in (name for name in RunSettings.model_fields if name not in ("timeout", "retries")):
        if getattr(settings.timing, name) not in (
            getattr(settings.common, name),
            getattr(source, name),
        ):
            problem = f"the {timer.name} timer has no runs of its own. Move this key to `{timer.stage}`."
            raise ConfigError((*where, name), problem)


def region_of(cell: Cell, stage: str, options: dict[str, Any]) -> Region:
    """The region that a stage measures.

    Fields that the stage does not use are cleared, so that changing them causes no rerun.
    """
    if stage == "check":
        return Region()
    settings = cell.settings.of(stage)
    region = Region(**vars(settings.region))
    if covers_the_process(options):
        counts = Region(skip=region.skip, calls=region.calls)
        # A region that describes GPU work does not apply to a printed time, which is often a mean already.
        is_for_timing = cell.settings.timing_has_own_region or (cell.gpu is None and region == counts)
        return counts if is_for_timing else Region()
    region = region._replace(ignore=tuple(sorted(set(settings.ignore_kernels))), processes=settings.processes)
    return region._replace(nvtx=None) if settings.batch else region


def region_for_key(region: Region) -> tuple[object, ...]:
    """The region as it goes into a key.

    The last two fields are included only if set, so that the keys of stored results stay the same.
    """
    return region if region.ignore or region.processes > 1 else region[:-2]


def can_share_a_process(options: dict[str, Any]) -> bool:
    """Whether several cells can run in one process.

    They cannot if the time is that of the whole process or is read from all its output, or if ncu counts its launches.
    """
    return not (covers_the_process(options) or counts_launches(options))


def _check_reference(check: Check, common: Settings, where: KeyPath) -> None:
    has_reference = common.call and common.reference
    for name in ("rtol", "atol"):
        # In `defaults`, it may be meant for the other kernels.
        if getattr(check, name) is not None and not (common.reference or check.require or check.forbid):
            raise ConfigError((*where, name), "a tolerance needs `call` and `reference`. Add them, or remove it.")
    is_the_call = common.call and check.run == common.run
    if is_the_call and not (has_reference or check.require or check.forbid or check.exit_code or check.sanitizer):
        raise ConfigError(where, "this check could not fail. Give the kernel a `reference`.")


def _check_options(check: Check, on_host: bool, where: KeyPath) -> dict[str, Any]:
    if not (check.batch or check.require or check.forbid or check.exit_code or check.sanitizer):
        raise ConfigError(where, "this check could not fail. Give it require, forbid or sanitizer, or exit_code: true.")
    if check.sanitizer and on_host:
        raise ConfigError((*where, "sanitizer"), "compute-sanitizer needs a GPU kernel. `null` clears the key.")
    return {"sanitizer": check.sanitizer} if check.sanitizer else {}


def _timing_options(timing: Timing, fill: Placeholders, on_host: bool, where: KeyPath) -> dict[str, Any]:
    is_printed = bool(timing.pattern or timing.format)
    # A batch's process holds many cells, so on the host its own result lines are the only clock.
    default = "output" if is_printed or (on_host and timing.batch) else "wall" if on_host else "cupti"
    timer = TIMERS[timing.timer or default]
    _require_a_gpu(timer, on_host, where)
    if timer.needs_field and not timing.batch:
        problem = f"the {timer.name} timer needs a harness, or another batch program that reports {timer.needs_field}."
        raise ConfigError(where, f"{problem} Set batch: true, or use wall or output.")
    if timing.file and not is_printed:
        raise ConfigError((*where, "file"), "a file needs a pattern or a format to be read with.")
    if timing.rows and timing.format != "csv":
        raise ConfigError(
            (*where, "rows"), "only format: csv has rows. `null` clears a condition that `defaults` sets."
        )
    if not timer.has_cases:
        if timing.cases:
            raise ConfigError((*where, "cases"), "only the output timer has cases. Give a pattern or a format.")
        return {"timer": timer.name, "repeats": timing.repeats}
    if not (is_printed or timing.batch):
        example = "'(?P<value>[0-9.]+) (?P<unit>ms)'"
        raise ConfigError(where, f"the output timer needs a pattern, such as {example}, or a format.")
    if timing.pattern and timing.format:
        raise ConfigError(where, "give only one of pattern and format. `null` clears one that `defaults` sets.")
    if timing.pattern and not timing.unit and "unit" not in re.compile(timing.pattern).groupindex:
        raise ConfigError(where, "the time has no unit. Set unit, or add a group (?P<unit>...) to the pattern.")
    options = {"timer": timer.name, **{name: getattr(timing, name) for name in ("repeats", "pattern", "unit", "cases")}}
    # Included only where set, so that the keys of stored results stay the same.
    optional = {
        "format": timing.format,
        "file": timing.file and _in_scratch(fill.text(timing.file, "timing", "file"), (*where, "file")),
        "columns": timing.format == "csv" and timing.columns.model_dump(exclude_defaults=True),
        "rows": timing.rows,
    }
    return options | {name: value for name, value in optional.items() if value}


def _profile_options(profile: Profile, is_only_a_timer: bool, fill: Placeholders, where: KeyPath) -> dict[str, Any]:
    if profile.processes > 1 and (profile.launch_skip or profile.launch_count):
        raise ConfigError(where, "launches are not counted apart for several processes. Use the region's skip.")
    region = profile.region
    has_region = region.nvtx or region.kernel or region.profiler or profile.batch
    if (profile.launch_skip or profile.launch_count) and region.calls > 1 and not has_region:
        raise ConfigError(where, "`calls` divides the whole process, and ncu would see only part of it. Name a region.")
    metrics = [] if is_only_a_timer and "metrics" not in profile.model_fields_set else sorted(set(profile.metrics))
    # Kernel replay cannot restore memory that processes share.
    replay = profile.replay or ("application" if profile.processes > 1 else "kernel")
    ncu = profile.ncu and fill.text(profile.ncu, "profile", "ncu")
    # Included only where they differ from the default, so that the keys of stored results stay the same.
    optional = {
        "set": profile.set,
        "sections": sorted(set(profile.sections)),
        "launch_skip": profile.launch_skip,
        "launch_count": profile.launch_count,
        "clock_control": profile.clock_control != "none" and profile.clock_control,
        "replay": replay != "kernel" and replay,
        "keep_report": profile.keep_report or profile.import_sources,
        "import_sources": profile.import_sources,
        "ncu": anchored(ncu) if ncu and "/" in ncu else ncu,
        "extra_args": profile.extra_args
        and checked_extra_args(fill.command(profile.extra_args, "profile", "extra_args"), (*where, "extra_args")),
    }
    options: dict[str, Any] = {"metrics": metrics, "cache_control": profile.cache_control}
    options |= {name: value for name, value in optional.items() if value}
    options |= {name: False for name in ("children", "sample") if not getattr(profile, name)}
    for name in ("roofline", "why"):
        if getattr(profile, name) not in (None, tuple(metrics) == ncu_metrics.DEFAULTS):
            options[name] = getattr(profile, name)
    return options


def _log_options(settings: RunSettings, trace: Trace, fill: Placeholders, where: KeyPath) -> dict[str, Any]:
    """The option for a program's own CUPTI log. `log` is a file in {scratch}, or empty for the program's output."""
    if not trace.format:
        if trace.file and settings is trace:
            raise ConfigError((*where, "file"), "a file needs format: cupti-log to be read with.")
        return {}
    if settings.batch or settings.region.nvtx or settings.region.profiler or settings.processes > 1:
        problem = "a CUPTI log tells of no ranges or processes, so its region is a kernel's name or everything."
        raise ConfigError(where, f"{problem} Here set region: {{}}, batch: false and processes: 1.")
    file = trace.file and _in_scratch(fill.text(trace.file, "trace", "file"), (*where[:-1], "trace", "file"))
    return {"log": file or ""}


def _require_a_gpu(timer: Timer, on_host: bool, where: KeyPath) -> None:
    if timer.needs_gpu and on_host:
        raise ConfigError(where, f"the {timer.name} timer needs a GPU kernel. Use wall or output.")


def _in_scratch(path: str, where: KeyPath) -> str:
    """The path relative to {scratch}, which it must be inside."""
    name = os.path.normpath(path.removeprefix(f"{path_placeholders.SCRATCH}/"))
    if not path.startswith(f"{path_placeholders.SCRATCH}/") or "\0" in name or name.split("/")[0] in ("", ".."):
        raise ConfigError(where, "must start with {scratch}/. A file elsewhere could be left from an earlier process.")
    return name
