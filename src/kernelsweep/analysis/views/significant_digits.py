"""Numbers with as many digits as mean something."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import NamedTuple

from kernelsweep.analysis.views.measure import Mark

_MOST_FURTHER_DIGITS = 3
_WIDE_ENOUGH = Context(prec=400)


class Rounded(NamedTuple):
    value: str
    interval: tuple[str, str] | None = None


def plain_text(value: float, digits: int) -> str:
    return rounded(value, None, digits).value


def rounded(value: float, interval: tuple[float, float] | None, digits: int) -> Rounded:
    """The interval is rounded outwards, at the value's last digit. Digits before the point are all kept."""
    if value and not 1e-5 <= abs(value) < 1e15:
        low, high = (f"{end:.{digits - 1}e}" for end in interval or (0, 0))
        return Rounded(f"{value:.{digits - 1}e}", interval and (low, high))
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits - 1}e}")))) if value else digits
    step = Decimal(1).scaleb(-max(0, digits - 1 - magnitude))

    def text(number: float, rounding: str) -> str:
        return f"{Decimal(f'{number:.15g}').quantize(step, rounding, _WIDE_ENOUGH):f}"

    ends = interval and (text(interval[0], ROUND_FLOOR), text(interval[1], ROUND_CEILING))
    return Rounded(text(value, ROUND_HALF_EVEN), ends)


def ratio_texts(marks: Sequence[Mark], digits: int) -> dict[Mark, Rounded]:
    """With a further digit where a real difference would otherwise read 1.00."""
    texts = {}
    for mark in (mark for mark in marks if mark.value is not None):
        for further in range(_MOST_FURTHER_DIGITS + 1):
            texts[mark] = text = rounded(mark.value or 0, mark.interval, digits + further)
            if mark.verdict not in ("faster", "slower") or 1 not in map(float, (text.value, *(text.interval or ()))):
                break
    return texts
