"""The kernel launches in an ncu profile, and the conversion of their printed values to numbers in base units.

Every page of ncu's output is read into these types. Its values may be in any locale and at any scale.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from kernelsweep.backends.nvidia.ncu.metric_names import DURATION
from kernelsweep.backends.nvidia.ncu.source_page import KernelCode
from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_numbers import NANOSECONDS

Value = float | str | None

_NO_VALUE = re.compile(r"|(\(!\) )?(n/a|no data|-?nan(\(ind\))?|-?inf)", re.IGNORECASE)
# The values of a metric's instances may follow it in brackets.
_NUMBER = re.compile(r"([-+]?)([0-9]+(?:[.,][0-9]+)*)([eE][-+]?[0-9]{1,3})?(?: \(.*\))?")
_SPACE_IN_NUMBER = re.compile("(?<=[0-9])[ \u00a0\u202f\ufffd'\u2019](?=[0-9]{3})")
# Indian locales make groups of two before the last.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])(?:[0-9]{2,3}\1)*[0-9]{3}")
_SCALED = re.compile(r"([KMGT])(byte|hz|Hz|cycle|inst|sector)")
_SCALES = {"K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_INTEGER_UNITS = ("", "ns", "byte", "byte/block", "cycle", "inst", "sector", "request", "thread", "block", "warp")
_FRACTIONAL = re.compile(r"\.(avg|ratio|pct|per_)|waves", re.IGNORECASE)
# The raw page prints fractions so in every locale, while it groups whole numbers by the locale.
_SIX_DECIMALS = re.compile(r"-?[0-9]+\.[0-9]{6}(?: \(.*\))?")


class Advice(NamedTuple):
    """A message from one of ncu's analysis rules about a launch."""

    section: str
    rule: str
    level: str
    text: str
    estimated_speedup_pct: float | None


class PrintedMetric(NamedTuple):
    """One metric of a launch as ncu printed it, before its value is parsed."""

    # A metric's name or its label.
    name: str
    unit: str
    text: str
    section: str = ""


@dataclass
class Launch:
    """One kernel launch that ncu profiled, with its metrics and advice."""

    process: int | None
    kernel: str
    grid: str = ""
    block: str = ""
    stream: str = ""
    ranges: list[str] = field(default_factory=list)
    # On a summary page, the number of launches that the values are averages of.
    average_of: int | None = None
    printed: list[PrintedMetric] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    # In base units. None where ncu printed no value.
    metrics: dict[str, Value] = field(default_factory=dict)
    # From the other pages of a saved report: the names of its sections' main metrics, and its code.
    main_metrics: Sequence[str] = ()
    code: KernelCode | None = None

    @property
    def duration_ns(self) -> float | None:
        duration = self.metrics.get(DURATION)
        return duration if isinstance(duration, float) else None

    @property
    def threads(self) -> int:
        return math.prod(map(int, re.findall("[0-9]+", f"{self.grid} {self.block}")))


@dataclass
class Profile:
    """The launches in ncu's output, and the base unit of each metric."""

    launches: list[Launch]
    units: dict[str, str]


class Unit(NamedTuple):
    """A printed unit, as its base unit and the factor that converts to that."""

    base: str
    scale: Decimal


def in_base_units(launches: Sequence[Launch]) -> Profile:
    """Fills in each launch's metrics from its printed values. Raises if a launch was not measured."""
    values = ValueReader(each.text for launch in launches for each in launch.printed)
    units: dict[str, str] = {}

    # Most values are the same for every launch.
    @cache
    def read(printed: PrintedMetric, is_average: bool) -> tuple[str, str, Value]:
        unit = base_unit(printed.unit)
        return _name_of(printed, unit.base), unit.base, values.read(printed.name, printed.text, unit, is_average)

    for launch in launches:
        # A metric's own name outranks a label, which a custom section may give to anything.
        for printed in sorted(launch.printed, key=lambda printed: printed.name != DURATION):
            name, unit, value = read(printed, bool(launch.average_of))
            if name == DURATION:
                _require_a_duration(launch, printed, unit, value)
            elif launch.metrics.get(name, value) != value and "__" not in name:
                name = f"{printed.section}: {name}"
            launch.metrics.setdefault(name, value)
            units[name] = units.get(name) or unit
        if launch.metrics and all(value is None for value in launch.metrics.values()):
            raise UnusableOutput(
                f"ncu has no value for {', '.join([*launch.metrics][:4])} of {launch.kernel}. "
                "Either the launch failed, or there is no such metric"
            )
    return Profile([*launches], units)


def _name_of(printed: PrintedMetric, unit: str) -> str:
    if printed.name in ("Duration", f"Duration ({DURATION})", DURATION):
        return DURATION
    # One label can stand for a percentage and for a rate.
    return f"{printed.name} [{unit}]" if unit and printed.section and "_" not in printed.name else printed.name


def _require_a_duration(launch: Launch, printed: PrintedMetric, unit: str, value: Value) -> None:
    if not isinstance(value, float) or value <= 0:
        raise UnusableOutput(f"the duration of {launch.kernel} is '{printed.text}', so the launch was not measured")
    if unit != "ns":
        raise UnusableOutput(f"the duration of {launch.kernel} is in '{printed.unit}', which is not a unit of time")


@cache
def base_unit(printed: str) -> Unit:
    """Parses a printed unit. Times are converted to ns, and rates to per second."""
    (base, scale), *divisors = map(_simple_unit, printed.strip().split("/"))
    for name, divisor in divisors:
        base, scale = (f"{base}/s", scale * 10**9 / divisor) if name == "ns" else (f"{base}/{name}", scale / divisor)
    return Unit("hz" if base == "cycle/s" else base, scale)


def _simple_unit(printed: str) -> tuple[str, Decimal]:
    if printed in NANOSECONDS:
        return "ns", Decimal(NANOSECONDS[printed])
    scaled = _SCALED.fullmatch(printed)
    return (scaled[2].lower(), Decimal(_SCALES[scaled[1]])) if scaled else (printed, Decimal(1))


class ValueReader:
    """Parses the printed values of one file, whose decimal mark it infers from all of them together."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._parsed = {text: _parse_number(text) for text in set(texts)}
        fractions = {text for text in self._parsed if _SIX_DECIMALS.fullmatch(text)}
        self._marks = {s.mark for text, s in self._parsed.items() if s and s.mark and text not in fractions}
        self._has_fractions = bool(fractions)
        # A spreadsheet would have dropped the zeros, and only that leaves three decimals.
        self._is_as_printed = any(text.endswith("0") for text in fractions)

    def read(self, metric: str, text: str, unit: Unit, is_average: bool = False) -> Value:
        """The value in base units. Text that is not a number is returned as it is, and a missing value as None."""
        if (parsed := self._parsed[text]) is None:
            return None if _NO_VALUE.fullmatch(text) else text
        value = Decimal(parsed.number)
        if parsed.ambiguous_mark:
            is_integer = (
                unit.scale == 1 and unit.base in _INTEGER_UNITS and not (is_average or _FRACTIONAL.search(metric))
            )
            if (is_decimal_mark := self._is_decimal_mark(parsed.ambiguous_mark, unit, is_integer)) is None:
                raise _ambiguity_error(parsed.ambiguous_mark, text, metric)
            value /= 1000 if is_decimal_mark else 1
        elif parsed.mark == "," and "." in self._marks and unit == base_unit("ns") and value != int(value):
            # Among decimal points, this is more likely a grouped number that has lost a digit.
            raise _ambiguity_error(",", text, metric)
        return number if math.isfinite(number := float(value * unit.scale)) else None

    def _is_decimal_mark(self, character: str, unit: Unit, is_integer: bool) -> bool | None:
        """Whether the character is this file's decimal mark.

        None if that is ambiguous: nothing shows it, or the unit and the file disagree.
        """
        if is_integer:
            return None if character == "." and self._marks == {"."} else False
        if len(self._marks) == 1:
            return character in self._marks
        # ncu gives scaled values and percentages their decimals, so only a spreadsheet can have cut them to three.
        has_decimals = unit.scale != 1 or unit.base == "%"
        if self._has_fractions and character == ",":
            return False
        if not has_decimals and (self._is_as_printed or unit.base == "ns"):
            return False
        return has_decimals if not self._marks and has_decimals == (character == ".") else None


class _ParsedNumber(NamedTuple):
    """A printed number in standard form, and what its punctuation shows about the file's locale."""

    number: str
    # The decimal mark that it proves.
    mark: str | None = None
    # Set for `1,024` or `1.024`, where `number` takes this character for a thousands separator.
    ambiguous_mark: str | None = None


def _ambiguity_error(character: str, text: str, metric: str) -> UnusableOutput:
    return UnusableOutput(
        f"the '{character}' in the value '{text}' of {metric} may mark decimals or thousands. "
        "Export the table again under LC_ALL=C, with --print-units base"
    )


def _parse_number(text: str) -> _ParsedNumber | None:
    if not (match := _NUMBER.fullmatch(_SPACE_IN_NUMBER.sub("", text))):
        return None
    sign, digits, exponent = match[1], match[2], match[3] or ""
    whole = re.sub("[.,]", "", digits)
    if whole == digits:
        return _ParsedNumber(sign + whole + exponent)
    if not exponent and (grouped := _GROUPED.fullmatch(digits)):
        if digits.count(grouped[1]) == 1:
            return _ParsedNumber(sign + whole, ambiguous_mark=grouped[1])
        return _ParsedNumber(sign + whole, mark="," if grouped[1] == "." else ".")
    at = max(digits.rfind("."), digits.rfind(","))
    head, mark, decimals = digits[:at], digits[at], digits[at + 1 :]
    if not (head.isdecimal() or _GROUPED.fullmatch(head)):
        return None
    return _ParsedNumber(f"{sign}{whole[: -len(decimals)]}.{decimals}{exponent}", None if mark in head else mark)
