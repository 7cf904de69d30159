"""Ticks for an axis of numbers, as many as have room."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from matplotlib.ticker import MaxNLocator

_SUPERSCRIPT = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_MOST_TICKS = 9


def number_ticks(
    limits: tuple[float, float],
    is_logarithmic: bool,
    length: float,
    extent: Callable[[str], float],
    measured_at: Sequence[float] = (),
) -> dict[float, str]:
    """`extent` is a label's along the axis. The values at which a sweep was measured make the best ticks."""
    low, high = sorted(limits)

    def place(value: float) -> float:
        share = math.log(value / low) / math.log(high / low) if is_logarithmic else (value - low) / (high - low)
        return share * length

    ticks: dict[float, str] = {}
    for values in _candidates(low, high, is_logarithmic, measured_at):
        if (
            2
            <= len(inside := [value for value in values if low <= value <= high])
            <= max(_MOST_TICKS, len(measured_at))
        ):
            ticks = dict(zip(inside, _labels(inside), strict=True))
            if all(place(b) - place(a) >= (extent(ticks[a]) + extent(ticks[b])) / 2 for a, b in pairwise(inside)):
                break
    return dict(zip(measured_at, _labels(measured_at), strict=True)) if len(measured_at) == 1 else ticks


def _candidates(
    low: float, high: float, is_logarithmic: bool, measured_at: Sequence[float]
) -> Iterator[Sequence[float]]:
    """Ever fewer."""
    yield from (measured_at[::step] for step in ((1, 2, 3) if _are_powers_of_two(measured_at) else (1,)))
    if is_logarithmic and high / low > 4:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        yield from ([float(f"{m}e{p}") for p in powers for m in each] for each in ((1, 2, 5), (1, 3)))
        yield from ([float(f"1e{p}") for p in powers if p % step == 0] for step in (1, 2, 3, 6, 12))
    if not is_logarithmic or high / low < 100:
        for bins in (6, 5, 4, 3, 2):
            yield [
                float(f"{value:.12g}") for value in MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
            ]


def _labels(values: Sequence[float]) -> list[str]:
    largest = max(map(abs, values))
    if _are_powers_of_two(values) and largest >= 2**15:
        return [f"2{str(round(math.log2(value))).translate(_SUPERSCRIPT)}" for value in values]
    return [(_short(value) if largest >= 1e5 else f"{value:.8g}").replace("-", "−") for value in values]


def _short(value: float) -> str:
    size, prefix = next(
        ((s, p) for s, p in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, "")
    )
    return f"{value / size:.8g}{prefix}"


def _are_powers_of_two(values: Sequence[float]) -> bool:
    return all(value > 0 and math.frexp(value)[0] == 0.5 for value in values)
