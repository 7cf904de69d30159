"""The unit of a column, with the prefix that keeps its numbers short."""

import re
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from kernelsweep.analysis.views.study import Study

_BY_NAME = (
    (r".*_ns|gpu__time_duration\.sum", "ns"),
    (r".*flops_per_s", "FLOP/s"),
    (r".*flops_per_byte", "FLOP/B"),
    (r".*bytes_per_s", "B/s"),
    (r".*_bytes|\w+__bytes\w*\.sum", "B"),
    (r"ncu_flops.*", "FLOP"),
    (r".*[._]pct(_of_.*)?", "%"),
)
_FROM_NCU = {"byte": "B", "byte/s": "B/s", "byte/second": "B/s", "hz": "Hz", "nsecond": "ns"}
_TIMES = ("ns", "µs", "ms", "s")


class Unit(NamedTuple):
    symbol: str = ""
    # How many of the column's own unit it holds.
    size: float = 1.0


def base_unit(study: Study, reference: str) -> str:
    derived = study.presentation.derived.get(reference)
    if derived and derived.unit is not None:
        return derived.unit
    if derived and derived.formula in study.names and derived.formula != reference:
        return base_unit(study, derived.formula)
    if derived:
        # Nothing more is guessed: `gflops_per_s` and `bytes_per_ns` are no FLOP/s and no time.
        ending = re.search(r"(?<!_per)_(ns|bytes)$", reference)
        return {"ns": "ns", "bytes": "B"}[ending[1]] if ending else ""
    # The name of an axis promises nothing, and nor does the end of an expression.
    if reference in study.identity or (not re.fullmatch(r"[\w.]+", reference) and reference not in study.names):
        return ""
    if unit := next((unit for pattern, unit in _BY_NAME if re.fullmatch(pattern, reference)), None):
        return unit
    unit = study.metric_units.get(reference, "") if "__" in reference else ""
    return _FROM_NCU.get(unit, unit)


def with_prefix(base: str, values: Iterable[float]) -> Unit:
    if base == "ns":
        symbols: tuple[str, ...] = _TIMES
    elif base in ("B", "B/s", "FLOP", "FLOP/s", "Hz"):
        symbols = tuple(f"{prefix}{base}" for prefix in ("", "k", "M", "G", "T", "P"))
    else:
        return Unit(base)
    typical = median([abs(value) for value in values if value] or [1])
    power = sum(typical >= 1000**power for power in range(1, len(symbols)))
    return Unit(symbols[power], 1000.0**power)
