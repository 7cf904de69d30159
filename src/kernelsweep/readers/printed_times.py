"""The times that a program reports itself: their container, which all formats share.

`read_samples` finds such times in plain output with a regular expression.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.partial_numbers import require_whole_times
from kernelsweep.readers.printed_numbers import in_nanoseconds

# Raise it when the readers come to give other times for some output. What they have read is then measured again.
READERS_VERSION = "2"
# Samples that differ by more than this factor are hardly repetitions of one thing.
_WIDEST_SPREAD = 10


class NoTiming(UnusableOutput):
    """Raised when the text is not in the expected format at all, so the times may be somewhere else."""


@dataclass
class Timings:
    """The samples that a program reported, in ns, by case. A program without cases has the one case ""."""

    samples: dict[str, list[float]] = field(default_factory=dict)
    # Why a case has no time.
    unsupported: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    # Reasons to distrust the samples.
    warnings: list[str] = field(default_factory=list)
    # The names of a table's totals and aggregates, which are not cases.
    left_out: list[str] = field(default_factory=list)

    def add(self, case: str, value: object, unit: object) -> None:
        """Adds a sample, or marks the case as failed if the value is not a valid time."""
        try:
            time_ns = in_nanoseconds(value, unit)
        except UnusableOutput as problem:
            self.failed.setdefault(case, str(problem))
        else:
            self.samples.setdefault(case, []).append(time_ns)

    def require_no_failure(self) -> None:
        if self.failed:
            case, reason = next(iter(self.failed.items()))
            raise UnusableOutput(f"{case}: {reason}" if case else reason)
        if not self.cases:
            raise UnusableOutput("no timing in the output: the report is empty. Check the program's filter")

    @property
    def cases(self) -> set[str]:
        return {*self.samples, *self.unsupported, *self.failed}


def read_samples(streams: Sequence[str], pattern: str, unit: str | None) -> dict[str, list[float]]:
    """The times that the pattern matches in the streams, in ns, by case."""
    found = (match for text in streams for match in re.finditer(pattern, text, re.MULTILINE))
    matches = [match for match in found if match["value"] is not None]
    require_whole_times(matches, unit)
    samples: dict[str, list[float]] = {}
    for groups in (match.groupdict() for match in matches):
        time_ns = in_nanoseconds(groups["value"], groups.get("unit") or unit)
        samples.setdefault((groups.get("case") or "").strip(), []).append(time_ns)
    if not samples:
        raise UnusableOutput(f"no timing in the output: nothing matched '{pattern}'")
    return samples


def require_unique_cases(cases: Iterable[str]) -> None:
    if duplicates := [case for case, count in Counter(cases).items() if count > 1]:
        raise UnusableOutput(f"two benchmarks are named '{duplicates[0]}', and their times would mix. Rename one")


def spread_warnings(samples: Mapping[str, Sequence[float]]) -> list[str]:
    """A warning if some case's samples seem to time different things. Outliers, which a mean leaves out, give none."""
    middles = {case: sorted(times)[len(times) // 4 : len(times) - len(times) // 4] for case, times in samples.items()}
    if not (mixed := [case for case, middle in middles.items() if middle[-1] > _WIDEST_SPREAD * middle[0]]):
        return []
    which = f" of '{mixed[0]}'" * bool(mixed[0]) + " and of other cases" * bool(mixed[1:])
    return [
        f"the samples{which} differ more than {_WIDEST_SPREAD}-fold, and may time different things. "
        "Give each its own case, or leave out warm-up samples"
    ]
