"""Explains the failure of a program that has its own CUPTI client, under a tool that takes the only place for one."""

import re
from dataclasses import replace

from kernelsweep.host.failure_reasons import Outcome, first_match
from kernelsweep.host.process import Finished

# CUPTI's error by name, or by its number.
_REFUSAL = r"MULTIPLE_SUBSCRIBERS|(?i:cupti).{0,200}\b39\b"


def was_refused(finished: Finished) -> bool:
    """Whether the program printed that CUPTI had no room for it."""
    return first_match((_REFUSAL,), finished) is not None


def blamed_on_the_tool(problem: Outcome, cause: str) -> Outcome:
    """The problem as a failure with this cause, unless the program itself has called its result wrong."""
    reason = problem.reason or ""
    if problem.status not in ("failed", "wrong") or re.match(r"forbidden output: (?!.*(?i:cupti))", reason):
        return problem
    return replace(problem, status="failed", reason=f"{reason}. The cause may be that {cause}")
