"""Times that a program prints, found by a regular expression."""

import math
import re
from collections.abc import Sequence

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.units import NANOSECONDS

# Samples in nanoseconds for each case. A program without cases has the one case "".
Samples = dict[str, list[float]]

_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_AFTER_COMMA = re.compile(r"[0-9]+|[0-9]{3}\.[0-9]*")
_CUT_OFF_BEFORE = re.compile(r"(?:[0-9]\.?|[0-9][eE][-+]?|(?:^|[\s=:(])[-.])\Z")
_CUT_OFF_AFTER = re.compile(r"\.?[0-9]|[eE][-+]?[0-9]")


def read_samples(streams: Sequence[str], pattern: str, unit: str | None) -> Samples:
    samples: Samples = {}
    for text in streams:
        for match in re.finditer(pattern, text, re.MULTILINE):
            groups = match.groupdict()
            if groups["value"] is None:
                continue
            _require_whole_number(match)
            time_ns = _number(groups["value"]) * _scale(groups.get("unit") or unit)
            samples.setdefault((groups.get("case") or "").strip(), []).append(valid_time(time_ns))
    if not samples:
        raise UnusableOutput(f"no timing in the output: nothing matched '{pattern}'")
    return samples


def valid_time(time_ns: object) -> float:
    if isinstance(time_ns, bool) or not isinstance(time_ns, int | float) or not 0 < time_ns < math.inf:
        raise UnusableOutput(f"the program reported the time {time_ns!r}, which is not a positive number")
    return float(time_ns)


def _require_whole_number(match: re.Match[str]) -> None:
    """`[0-9.]+` takes the 05 of 1.5e-05, and either half of 22,112. That must not pass for the time."""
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


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "") if _GROUPED.fullmatch(text.strip()) else text)
    except ValueError:
        raise UnusableOutput(f"the pattern's value '{text}' is not a number with a decimal point") from None


def _scale(unit: str | None) -> float:
    if (scale := NANOSECONDS.get((unit or "").strip())) is None:
        raise UnusableOutput(f"'{unit}' is not a unit of time. The known ones are ns, us, ms and s")
    return scale
