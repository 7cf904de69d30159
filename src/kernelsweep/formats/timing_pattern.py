"""Times that a program prints, found by a regular expression."""

import re
from collections.abc import Sequence

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.timings import in_nanoseconds

_AFTER_COMMA = re.compile(r"[0-9]+|[0-9]{3}\.[0-9]*")
_CUT_OFF_BEFORE = re.compile(r"(?:[0-9]\.?|[0-9][eE][-+]?|(?:^|[\s=:(])[-.])\Z")
_CUT_OFF_AFTER = re.compile(r"\.?[0-9]|[eE][-+]?[0-9]")


def read_samples(streams: Sequence[str], pattern: str, unit: str | None) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {}
    for text in streams:
        for match in re.finditer(pattern, text, re.MULTILINE):
            groups = match.groupdict()
            if groups["value"] is None:
                continue
            _require_whole_number(match)
            time_ns = in_nanoseconds(groups["value"], groups.get("unit") or unit)
            samples.setdefault((groups.get("case") or "").strip(), []).append(time_ns)
    if not samples:
        raise UnusableOutput(f"no timing in the output: nothing matched '{pattern}'")
    return samples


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
