"""Tells which of a profile's names ncu does not know, and what was meant. Each answer costs a sweep one query."""

import difflib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from kernelsweep.errors import UnusableOutput, suggestion
from kernelsweep.stages.findings import Findings
from kernelsweep.tools import ncu

_listed_names = cache(ncu.listed_names)


class NcuNames:
    def __init__(self, program: str, options: Mapping[str, Any], gpu: str, findings: Findings) -> None:
        self._program = program
        self._options = options
        self._findings = findings
        self._subject = (
            "names",
            program,
            gpu,
            [options.get(key) for key in ("metrics", "set", "sections", "extra_args")],
        )

    def refuse_unknown(self) -> None:
        """Before a process starts. ncu would pass over an unknown set with a warning."""
        if (problem := self._findings.recall(*self._subject)) is None:
            problem = self._unknown("set", [self._options["set"]] if "set" in self._options else [])
            problem = problem or self._unknown("section", self._options.get("sections", []))
            self._findings.note(problem, *self._subject)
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
        problem = f"this GPU has no metric '{metric}'. {hint}"
        self._findings.note(problem, *self._subject)
        return problem

    def _unknown(self, kind: str, names: Sequence[str]) -> str:
        # The arguments may add folders of sections, and then only ncu can tell.
        if not names or any(word.startswith("--section-folder") for word in self._options.get("extra_args", ())):
            return ""
        known = _listed_names(self._program, f"--list-{kind}s")
        unknown = [name for name in names if known and name not in known and not name.startswith("regex:")]
        return f"ncu has no {kind} '{unknown[0]}'. {suggestion(unknown[0], known)}" if unknown else ""
