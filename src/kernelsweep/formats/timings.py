"""What a program says of its own times, whatever the format, and which numbers count as a time."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.units import NANOSECONDS

GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")


class NoTiming(UnusableOutput):
    """The text is not in the format at all, so the times may be somewhere else."""


@dataclass
class Timings:
    """All by case. A program without cases has the one case ""."""

    samples: dict[str, list[float]] = field(default_factory=dict)
    # Why a case has no time.
    unsupported: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def add(self, case: str, value: object, unit: object) -> None:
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


def refuse_namesakes(cases: Iterable[str]) -> None:
    if twice := [case for case, count in Counter(cases).items() if count > 1]:
        raise UnusableOutput(f"two benchmarks are named '{twice[0]}', and their times would mix. Rename one")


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
