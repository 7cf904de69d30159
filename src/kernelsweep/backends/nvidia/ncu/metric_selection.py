"""Chooses which of ncu's metrics a record keeps and the summary shows, and explains names that ncu does not know."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from kernelsweep.backends.instrument import HostCache
from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.command import has_sections, wants_roofline
from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.errors import UnusableOutput, suggestion

_listed_names = cache(ncu.listed_names)
# Where a whole family of metrics is missing, the nearest name would measure something else.
_FAMILIES = {"dram__": ncu_metrics.NO_DRAM_COUNTERS, "sm__ops_path_tensor": ncu_metrics.NO_TENSOR_COUNTERS}


def measured_metrics(launches: Sequence[Launch]) -> list[str]:
    return [name for name in launches[0].metrics if any(each.metrics.get(name) is not None for each in launches)]


def requested_metrics(
    options: Mapping[str, Any], launches: Sequence[Launch], measured: Sequence[str], why_none: Callable[[str], str]
) -> list[str]:
    """The metrics that the summary shows. A GPU may lack a default one, but not one that the config names."""
    requested = [ncu_metrics.DURATION]
    is_default = tuple(options["metrics"]) == ncu_metrics.DEFAULTS
    for entry in ncu_metrics.entries_of(options["metrics"]):
        given = _expansion(entry, measured)
        has_gap = ":" not in entry and any(launch.metrics[name] is None for launch in launches for name in given)
        if (not given or has_gap) and not is_default:
            raise UnusableOutput(why_none(entry))
        requested += given
    if not all(launch.duration_ns for launch in launches):
        raise UnusableOutput("ncu gave no duration")
    return [*dict.fromkeys([*requested, *(name for name in ncu_metrics.ALWAYS_SHOWN if name in measured)])]


def kept_metrics(options: Mapping[str, Any], measured: Sequence[str], shown: Sequence[str]) -> list[str]:
    """The metrics that a record keeps: all but the machine's attributes, and the roll-ups that ncu adds by itself."""
    wanted = {*shown, *(ncu_metrics.ROOFLINE if wants_roofline(options) else ())}
    has_sibling = set() if has_sections(options) else {*map(ncu_metrics.without_roll_up, wanted)}
    return [
        name
        for name in measured
        if name in wanted
        or not (ncu_metrics.describes_the_machine(name) or ncu_metrics.without_roll_up(name) in has_sibling)
    ]


def _expansion(entry: str, names: Sequence[str]) -> list[str]:
    """The names that one entry of the config's `metrics` stands for."""
    if entry in names:
        return [entry]
    if entry.startswith("regex:"):
        return [name for name in names if re.search(entry.removeprefix("regex:"), name)]
    if ":" in entry:
        # Only ncu knows what a group or a breakdown holds.
        unrequested = (ncu_metrics.describes_the_machine, ncu_metrics.describes_the_launch)
        return [name for name in names if not any(test(name) for test in unrequested)]
    # A name without a suffix stands for all its roll-ups.
    return [name for name in names if name.startswith(f"{entry}.")]


class NcuNames:
    """Checks the names of metrics, sets and sections against ncu's own lists, and suggests what was meant.

    Answers are cached, so each costs a sweep one query.
    """

    def __init__(self, program: str, options: Mapping[str, Any], gpu: str, host_cache: HostCache) -> None:
        self._program = program
        self._options = options
        self._host_cache = host_cache
        self._cache_key = (
            "names",
            program,
            gpu,
            [options.get(key) for key in ("metrics", "set", "sections", "extra_args")],
        )

    def reject_unknown(self) -> None:
        """Raises for an unknown set or section before a process starts.

        ncu would skip an unknown set with a warning.
        """
        if (problem := self._host_cache.lookup(*self._cache_key)) is None:
            problem = self._unknown("set", [self._options["set"]] if "set" in self._options else [])
            problem = problem or self._unknown("section", self._options.get("sections", []))
            self._host_cache.note(problem, *self._cache_key)
        if problem:
            raise UnusableOutput(problem)

    def why_no_value(self, metric: str) -> str:
        base = metric.partition(".")[0]
        if not (bases := _listed_names(self._program, "--query-metrics")) or ":" in metric:
            return f"ncu has no value for '{metric}'. `ncu --query-metrics` lists the metrics"
        if base not in bases:
            nearest = [name + metric.removeprefix(base) for name in difflib.get_close_matches(base, bases, n=1)]
        elif metric not in (full := _listed_names(self._program, "--query-metrics-mode", "suffix", "--metrics", base)):
            nearest = difflib.get_close_matches(metric, full, n=1)
        else:
            return f"ncu has no value for '{metric}' in one of the launches"
        hint = f"Did you mean '{nearest[0]}'?" if nearest else "`ncu --query-metrics` lists those that it has"
        for family, cause in _FAMILIES.items():
            if base.startswith(family) and not any(name.startswith(family) for name in bases):
                hint = cause
        problem = f"this GPU has no metric '{metric}'. {hint}"
        self._host_cache.note(problem, *self._cache_key)
        return problem

    def _unknown(self, kind: str, names: Sequence[str]) -> str:
        # The arguments may add folders of sections, and then only ncu can tell.
        if not names or any(word.startswith("--section-folder") for word in self._options.get("extra_args", ())):
            return ""
        known = _listed_names(self._program, f"--list-{kind}s")
        unknown = [name for name in names if known and name not in known and not name.startswith("regex:")]
        return f"ncu has no {kind} '{unknown[0]}'. {suggestion(unknown[0], known)}" if unknown else ""
