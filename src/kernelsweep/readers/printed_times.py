"""The times that a program reports itself: their container, units and validation, shared by all formats.

`read_samples` finds such times in plain output with a regular expression.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kernelsweep.errors import UnusableOutput

# Nanoseconds in each unit of time, as tools spell it.
NANOSECONDS: dict[str, float] = {
    **dict.fromkeys(("ns", "nsec", "nsecond", "nanosecond", "nanoseconds"), 1.0),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "usecond", "microsecond", "microseconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "msecond", "millisecond", "milliseconds"), 1e6),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1e9),
}
# With commas as thousands separators.
GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")

_AFTER_COMMA = re.compile(r"[0-9]+|[0-9]{3}\.[0-9]*")
_CUT_OFF_BEFORE = re.compile(r"(?:[0-9]\.?|[0-9][eE][-+]?|(?:^|[\s=:(])[-.])\Z")
_CUT_OFF_AFTER = re.compile(r"\.?[0-9]|[eE][-+]?[0-9]")


class NoTiming(UnusableOutput):
    """Raised when the text is not in the expected format at all, so the times may be somewhere else."""


@dataclass
class Timings:
    """The samples that a program reported, in ns, by case. A program without cases has the one case ""."""

    samples: dict[str, list[float]] = field(default_factory=dict)
    # Why a case has no time.
    unsupported: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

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
    samples: dict[str, list[float]] = {}
    for text in streams:
        for match in re.finditer(pattern, text, re.MULTILINE):
            groups = match.groupdict()
            if groups["value"] is None:
                continue
            _require_complete_number(match)
            time_ns = in_nanoseconds(groups["value"], groups.get("unit") or unit)
            samples.setdefault((groups.get("case") or "").strip(), []).append(time_ns)
    if not samples:
        raise UnusableOutput(f"no timing in the output: nothing matched '{pattern}'")
    return samples


def require_unique_cases(cases: Iterable[str]) -> None:
    if duplicates := [case for case, count in Counter(cases).items() if count > 1]:
        raise UnusableOutput(f"two benchmarks are named '{duplicates[0]}', and their times would mix. Rename one")


def in_nanoseconds(value: object, unit: object) -> float:
    if (scale := NANOSECONDS.get(str(unit).strip())) is None:
        raise UnusableOutput(f"'{unit}' is not a unit of time. The known ones are ns, us, ms and s")
    return valid_time(valid_time(_number(value) if isinstance(value, str) else value) * scale)


def valid_time(time: object) -> float:
    if isinstance(time, bool) or not isinstance(time, int | float) or not 0 < time < 1e300:
        raise UnusableOutput(f"the program reported the time {time!r}, which is not a positive number")
    return float(time)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "") if GROUPED_NUMBER.fullmatch(text.strip()) else text)
    except ValueError:
        raise UnusableOutput(f"the time '{text}' is not a number with a decimal point") from None


def _require_complete_number(match: re.Match[str]) -> None:
    """Raises if the pattern matched only part of a number.

    `[0-9.]+` takes the 05 of 1.5e-05, and either half of 22,112. That must not pass for the time.
    """
    text, value, (start, end) = match.string, match["value"], match.span("value")
    before = text[max(0, start - 3) : start]
    # A comma that the pattern itself matches divides columns.
    spelled = range(*match.span()) if "," in match.re.pattern else range(0)
    is_tail = start - 1 not in spelled and re.search(r"[0-9],\Z", before) and _AFTER_COMMA.fullmatch(value)
    is_head = end not in spelled and value.isdecimal() and re.fullmatch(",[0-9]", text[end : end + 2])
    if is_tail or is_head:
        remedy = "Put the comma in the pattern: inside the group for thousands, or beside it for columns"
    elif _CUT_OFF_BEFORE.search(before) or _CUT_OFF_AFTER.match(text, end):
        remedy = "Let the value group match all of it, such as (?P<value>[-+0-9.e]+)"
    else:
        return
    around = text[max(0, start - 12) : end + 8].strip()
    raise UnusableOutput(f"the pattern took '{value}', which is only part of a number in {around!r}. {remedy}")
