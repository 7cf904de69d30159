"""Formats numbers for display: a column's unit and its prefix, and rounding to significant digits."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from statistics import median
from typing import NamedTuple

from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.present.views.aggregation import Mark
from kernelsweep.present.views.load_results import Study

_MAX_EXTRA_DIGITS = 3
_DECIMAL_CONTEXT = Context(prec=400)

_UNITS_BY_NAME = (
    (r".*_ns|gpu__time_duration\.sum", "ns"),
    (r".*flops_per_s", "FLOP/s"),
    (r".*flops_per_byte", "FLOP/B"),
    (r".*bytes_per_s", "B/s"),
    (r".*_bytes|\w+__bytes\w*\.sum", "B"),
    (r"ncu_flops.*", "FLOP"),
    (r".*[._]pct(_of_.*)?", "%"),
)
_NCU_UNITS = {
    **{"byte": "B", "byte/s": "B/s", "byte/second": "B/s", "hz": "Hz", "nsecond": "ns"},
    **{"sector": "sectors", "request": "requests", "cycle": "cycles", "warp": "warps", "inst": "instructions"},
}
_TIME_UNITS = ("ns", "µs", "ms", "s")


class Unit(NamedTuple):
    """A unit for display, such as ms for a column in ns."""

    symbol: str = ""
    # How many of the column's own unit it holds.
    size: float = 1.0


class Rounded(NamedTuple):
    """A value and its interval, as rounded text."""

    value: str
    interval: tuple[str, str] | None = None


def base_unit(study: Study, reference: str) -> str:
    """The unit in which a column's values are stored; empty if it is unknown."""
    derived = study.presentation.derived.get(reference)
    if derived and derived.unit is not None:
        return derived.unit
    if derived and derived.formula in study.names and derived.formula != reference:
        return base_unit(study, derived.formula)
    if derived:
        # Nothing more is guessed: `gflops_per_s` and `bytes_per_ns` are not FLOP/s and not a time.
        ending = re.search(r"(?<!_per)_(ns|bytes)$", reference)
        return {"ns": "ns", "bytes": "B"}[ending[1]] if ending else ""
    # Neither an axis's name nor the end of an expression implies a unit.
    if reference in study.identity or (not re.fullmatch(r"[\w.]+", reference) and reference not in study.names):
        return ""
    if unit := next((unit for pattern, unit in _UNITS_BY_NAME if re.fullmatch(pattern, reference)), None):
        return unit
    unit = study.metric_units.get(reference, "") if reference not in SUMMARY else ""
    # ncu gives its counts of wavefronts the unit "sectors".
    return "" if reference.startswith("memory_l1_wavefronts") else _NCU_UNITS.get(unit, unit)


def with_prefix(base: str, values: Iterable[float]) -> Unit:
    """The multiple of the base unit that keeps the median of these values short."""
    if base == "ns":
        symbols: tuple[str, ...] = _TIME_UNITS
    elif base in ("B", "B/s", "FLOP", "FLOP/s", "Hz"):
        symbols = tuple(f"{prefix}{base}" for prefix in ("", "k", "M", "G", "T", "P"))
    else:
        return Unit(base)
    typical = median([abs(value) for value in values if value] or [1])
    power = sum(typical >= 1000**power for power in range(1, len(symbols)))
    return Unit(symbols[power], 1000.0**power)


def plain_text(value: float, digits: int) -> str:
    return rounded(value, None, digits).value


def rounded(value: float, interval: tuple[float, float] | None, digits: int) -> Rounded:
    """Rounds a value to `digits` significant digits, and its interval outwards at the same decimal place.

    Digits before the point are all kept.
    """
    if value and not 1e-5 <= abs(value) < 1e15:
        low, high = (f"{end:.{digits - 1}e}" for end in interval or (0, 0))
        return Rounded(f"{value:.{digits - 1}e}", interval and (low, high))
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits - 1}e}")))) if value else digits
    step = Decimal(1).scaleb(-max(0, digits - 1 - magnitude))

    def text(number: float, rounding: str) -> str:
        return f"{Decimal(f'{number:.15g}').quantize(step, rounding, _DECIMAL_CONTEXT):f}"

    ends = interval and (text(interval[0], ROUND_FLOOR), text(interval[1], ROUND_CEILING))
    return Rounded(text(value, ROUND_HALF_EVEN), ends)


def ratio_texts(marks: Sequence[Mark], digits: int) -> dict[Mark, Rounded]:
    """Rounds each mark's ratio, with extra digits where a real difference would otherwise read 1.00."""
    texts = {}
    for mark in (mark for mark in marks if mark.value is not None):
        for extra in range(_MAX_EXTRA_DIGITS + 1):
            texts[mark] = text = rounded(mark.value or 0, mark.interval, digits + extra)
            if mark.verdict not in ("faster", "slower") or 1 not in map(float, (text.value, *(text.interval or ()))):
                break
    return texts
