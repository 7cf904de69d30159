"""Runs Nsight Compute: checks its options, builds its command line, imports its reports and checks its lock."""

import csv
import fcntl
import os
import re
import struct
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from kernelsweep.backends.nvidia.ncu import cause_counters
from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.error_messages import error_lines
from kernelsweep.errors import ConfigError, KeyPath, UnusableOutput
from kernelsweep.host.process import output_of, printed_version, run_process
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Region, Window

_AS_CSV = ("--csv", "--print-units", "base")
_RANGE_SCOPE = "--nvtx-push-pop-scope"
_FIRST_YEAR_WITH_CONFIG_FILES = 2023
_SOURCE_PAGE_SECONDS = 120

# ncu options that `extra_args` may not set, since they would silently change what a metric means. They are listed by
# the config key to use instead, or under "" if there is none.
_RESERVED_OPTIONS = {
    "metrics": ("--metrics",),
    "set": ("--set",),
    "sections": ("--section",),
    "launch_skip": ("--launch-skip", "-s", "--launch-skip-before-match"),
    "launch_count": ("--launch-count", "-c"),
    "cache_control": ("--cache-control",),
    "clock_control": ("--clock-control",),
    "replay": ("--replay-mode",),
    "children": ("--target-processes",),
    "keep_report": ("--export", "-o"),
    "import_sources": ("--import-source",),
    "region": ("--kernel-name", "-k", "--nvtx-include", "--profile-from-start"),
    "": ("--csv", "--page", "--print-units", "--print-summary", "--log-file", "--import", "-i", "--config-file"),
}
_KEY_OF_OPTION = {option: key for key, options in _RESERVED_OPTIONS.items() for option in options}


def wants_roofline(options: Mapping[str, Any]) -> bool:
    return bool(options.get("roofline", tuple(options["metrics"]) == ncu_metrics.DEFAULTS))


def wants_causes(options: Mapping[str, Any]) -> bool:
    return bool(options.get("why", tuple(options["metrics"]) == ncu_metrics.DEFAULTS))


def has_sections(options: Mapping[str, Any]) -> bool:
    return "set" in options or "sections" in options


def counts_launches(options: dict[str, Any]) -> bool:
    """Whether ncu is told to skip or limit launches by their count."""
    return "launch_skip" in options or "launch_count" in options


def ncu_clock(options: dict[str, Any]) -> str:
    """Describes ncu as a timer, with the options that change its readings."""
    clocks = options.get("clock_control", "none")
    program = path_placeholders.show_marks(options.get("ncu", "ncu"))
    return f"{program} (cache_control: {options['cache_control']}, clock_control: {clocks})"


def checked_extra_args(words: tuple[str, ...], where: KeyPath) -> tuple[str, ...]:
    """The words of `profile.extra_args`. Raises ConfigError for an option that kernelsweep sets itself."""
    for option in (word.partition("=")[0] if word.startswith("--") else word[:2] for word in words):
        if (key := _KEY_OF_OPTION.get(option)) is not None:
            raise ConfigError(where, f"kernelsweep sets {option} itself. " + (f"Use `{key}`." if key else "Remove it."))
    return words


def command_line(
    ncu: str, log: Path, report: Path | None, options: Mapping[str, Any], region: Region, ranges: str | None = None
) -> list[str]:
    """The ncu command that profiles the region, to which the program's command is appended.

    `ranges` is one pattern for all the NVTX ranges of a batch. Given a filter for each, ncu would try them all on every
    launch.
    """
    metrics = [ncu_metrics.DURATION, *options["metrics"], *(ncu_metrics.ROOFLINE if wants_roofline(options) else ())]
    metrics += cause_counters.REQUESTED if wants_causes(options) else ()
    words = [*_start(ncu), *_AS_CSV, "--page", "raw", "--log-file", str(log)]
    # ncu's own default locks the clocks, which disturbs the card's other users.
    words += ["--clock-control", options.get("clock_control", "none"), "--cache-control", options["cache_control"]]
    words += ["--target-processes", "all" if options.get("children", True) else "application-only"]
    words += ["--metrics", ",".join(dict.fromkeys(metrics))]
    flags = {
        "set": "--set",
        "replay": "--replay-mode",
        "launch_skip": "--launch-skip",
        "launch_count": "--launch-count",
    }
    words += [word for name, flag in flags.items() if name in options for word in (flag, str(options[name]))]
    words += [word for section in options.get("sections", ()) for word in ("--section", section)]
    # Unlike the log's, this path has macros.
    words += ["--export", str(report).replace("%", "%%"), "--force-overwrite"] if report else []
    words += ["--import-source", "yes"] if options.get("import_sources") else []
    extra_args = options.get("extra_args", ())
    # As in a trace, a range also holds what helper threads launch, such as PyTorch's backward pass.
    if region.nvtx and _RANGE_SCOPE in _help_of(ncu) and not any(word.startswith(_RANGE_SCOPE) for word in extra_args):
        words += [_RANGE_SCOPE, "process"]
    return [*words, *_filters(region, ranges), *extra_args]


def import_report(ncu: str, report: Path, page: str) -> str:
    """One page of a saved report, as CSV."""
    names = ["--print-metric-name", "name"] if page == "details" and "--print-metric-name" in _help_of(ncu) else []
    command = [*_start(ncu), *_AS_CSV, "--import", os.path.abspath(report), "--page", page, *names]
    finished = run_process(command, timeout=3600, env={**os.environ, "LC_ALL": "C"})
    if finished.crash:
        message = " ".join(error_lines(finished.stdout + finished.stderr))
        raise UnusableOutput(f"ncu cannot read the report: {message or finished.crash}")
    return finished.stdout


def source_page(ncu: str, report: Path, view: str, window: Window) -> list[str]:
    """The source page's lines. The view `sass` has the machine code, and `cuda,sass` has it beside its source lines."""
    options = ["--page", "source", "--print-source", view, "--metrics", cause_counters.SAMPLE_COUNT]
    return _import_launches(ncu, report, window, options)


def stall_page(ncu: str, report: Path, window: Window) -> list[str]:
    """The raw page's lines, with each instruction's stall samples. The source page has only their sum."""
    options = ["--page", "raw", "--print-metric-instances", "details"]
    options += ["--metrics", f"regex:^({cause_counters.STALL_SAMPLES}|{cause_counters.ENTRY_ADDRESSES})"]
    return _import_launches(ncu, report, window, options)


def _import_launches(ncu: str, report: Path, window: Window, options: list[str]) -> list[str]:
    """The lines of one page for some launches of a report. Several threads may call this at once."""
    words = [*_start(ncu), *_AS_CSV, "--import", str(report), *options]
    words += ["--launch-skip", str(window.skip), "--launch-count", str(window.limit)]
    env = {**os.environ, "LC_ALL": "C"}
    try:
        printed = subprocess.run(words, env=env, input=b"", capture_output=True, timeout=_SOURCE_PAGE_SECONDS).stdout
    except subprocess.TimeoutExpired:
        raise UnusableOutput(f"ncu did not list the machine code within {_SOURCE_PAGE_SECONDS} s") from None
    # Not `splitlines`, since a source line may end with a carriage return of its own.
    return printed.decode(errors="replace").split("\n")


def listed_names(ncu: str, *query: str) -> list[str]:
    """The first column of one of ncu's lists. Empty if it gives none."""
    lines = (output_of([*_start(ncu), "--csv", *query]) or "").splitlines()
    return [row[0] for row in csv.reader(line for line in lines if line.startswith('"'))][1:]


def lock_holder(env: Mapping[str, str], uuids: Iterable[str], since: float) -> int | None:
    """The id of a process older than `since` that holds ncu's lock, for which ncu would wait silently."""
    folder = Path(next(filter(None, map(env.get, ("TMPDIR", "TMP", "TEMP", "TEMPDIR"))), "/tmp"))
    per_device = (f"nvidia/nsight_compute/lock.{re.sub('^(GPU|MIG)-', '', uuid)}" for uuid in uuids)
    # The first name is that of the releases up to 2025.1.
    for name in ("nsight-compute-lock", "nvidia/nsight_compute/lock", *per_device):
        with suppress(OSError, psutil.Error), (folder / name).open("rb") as file:
            request = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, holder = struct.unpack("hhqqi4x", fcntl.fcntl(file, fcntl.F_GETLK, request))
            if kind != fcntl.F_UNLCK and (holder <= 0 or psutil.Process(holder).create_time() < since):
                return int(holder)
    return None


def _start(ncu: str) -> list[str]:
    """The words that start ncu without the user's config file, in the releases that read one."""
    year = re.search(r"Version (\d{4})\.", printed_version(ncu) or "")
    return [ncu] if year and int(year[1]) < _FIRST_YEAR_WITH_CONFIG_FILES else [ncu, "--config-file", "off"]


def _filters(region: Region, ranges: str | None) -> list[str]:
    words = ["--profile-from-start", "off"] if region.profiler else []
    if region.nvtx:
        name = f"regex:{ranges}" if ranges else re.sub(r"([@,\[\]/*+\\])", r"\\\1", region.nvtx)
        # With the slash it selects push/pop ranges, and without it start/end ranges.
        words = ["--nvtx", "--nvtx-include", f"{name}/", "--nvtx-include", name]
    kernel = region.kernel
    if ignore := region.ignore:
        kernel = "^" + "".join(f"(?!.*(?:{pattern}))" for pattern in ignore) + (f".*(?:{kernel})" if kernel else "")
    return [*words, "--kernel-name", f"regex:{kernel}"] if kernel else words


@cache
def _help_of(ncu: str) -> str:
    return output_of([ncu, "--help"]) or ""
