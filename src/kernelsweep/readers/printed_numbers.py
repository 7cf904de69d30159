"""Numbers and units of time as programs print them, and their conversion to nanoseconds."""

import re

from kernelsweep.errors import UnusableOutput

# Nanoseconds in each unit of time, as tools spell it.
NANOSECONDS: dict[str, float] = {
    **dict.fromkeys(("ns", "nsec", "nsecond", "nanosecond", "nanoseconds"), 1.0),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "usecond", "microsecond", "microseconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "msecond", "millisecond", "milliseconds"), 1e6),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1e9),
}
SECOND = NANOSECONDS["s"]
_SPELLINGS = NANOSECONDS | {f"{unit}s": scale for unit, scale in NANOSECONDS.items() if "sec" in unit}
# A pattern for any unit of time, longest first.
ANY_UNIT = "|".join(sorted(_SPELLINGS, key=len, reverse=True))
# What may follow a unit, as in ns/op. A time per byte or per element is not that of a call.
PER_CALL = r"(?: ?/ ?|[ _]per[ _])(?:op|it|iter|iteration|call|run|loop|rep|step|launch|kernel)"

# With commas as thousands separators.
GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
# Separators that can only stand for thousands: apostrophes, the underscore, and no-break and thin spaces.
THOUSANDS_MARKS = "'\u2019_\u00a0\u2009\u202f"

_UNIT = re.compile(rf"({ANY_UNIT})(?:{PER_CALL})?")
_GROUPED_OTHERWISE = re.compile(rf"[1-9][0-9]{{0,2}}([ {THOUSANDS_MARKS}])[0-9]{{3}}(?:\1[0-9]{{3}})*([.,][0-9]*)?")
_SECONDS = r"[0-5]?[0-9](?:\.[0-9]*)?"
# As GNU time and bash's time print them: 1:03.45 and 2m3.456s.
_DURATIONS = (
    re.compile(rf"(?:([0-9]+):)?([0-9]+):({_SECONDS})"),
    re.compile(rf"(?:([0-9]+)h ?)?([0-9]+)m(?:in)? ?({_SECONDS})s?"),
)


def scale_of(unit: object) -> float | None:
    """The nanoseconds in the unit, or None if it is not a unit of time."""
    spelled = _UNIT.fullmatch(str(unit).strip().lower())
    return _SPELLINGS[spelled[1]] if spelled else None


def in_nanoseconds(value: object, unit: object) -> float:
    if (scale := scale_of(unit)) is None:
        raise UnusableOutput(f"'{unit}' is not a unit of time. The known ones are ns, us, ms and s")
    return valid_time(valid_time(_number(value, scale) if isinstance(value, str) else value) * scale)


def valid_time(time: object) -> float:
    if isinstance(time, bool) or not isinstance(time, int | float) or not 0 < time < 1e300:
        raise UnusableOutput(f"the program reported the time {time!r}, which is not a positive number")
    return float(time)


def without_thousands_marks(text: str) -> str:
    """The number without the spaces or apostrophes between its thousands. Points and commas stay."""
    grouped = _GROUPED_OTHERWISE.fullmatch(text)
    return text.replace(grouped[1], "") if grouped else text


def _number(text: str, scale: float) -> float:
    plain = text.strip()
    for form in _DURATIONS if scale == SECOND else ():
        if duration := form.fullmatch(plain):
            hours, minutes, seconds = map(float, duration.groups("0"))
            return 3600 * hours + 60 * minutes + seconds
    plain = plain.replace(",", "") if GROUPED_NUMBER.fullmatch(plain) else without_thousands_marks(plain)
    try:
        # Fortran writes the exponent of a double with a D.
        return float(plain.lower().replace("d", "e"))
    except ValueError:
        raise UnusableOutput(f"the time '{text}' is not a number with a decimal point") from None
