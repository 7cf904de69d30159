"""The uncertainty intervals of a view's values.

An expression's interval is the expression evaluated at the ends of the measured interval.
"""

import math
from collections import defaultdict
from collections.abc import Callable

from kernelsweep.config.expressions import Formula, numeric
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection

Interval = tuple[float, float]

TIME_COLUMNS = frozenset({"time_ns", "baseline_time_ns", "speedup"})


def compares_times(formula: Formula) -> bool:
    """Whether the formula uses the speedup or the baseline's time."""
    return bool({"speedup", "baseline_time_ns"} & formula.columns) or "time_ns" in formula.baseline_columns


def as_function_of_speedup(formula: Formula) -> Callable[[float], float | None] | None:
    """The formula as a function of the speedup alone, such as the share of time saved; None if it is not one."""
    if not (compares_times(formula) and formula.columns | formula.baseline_columns <= TIME_COLUMNS):
        return None

    def at(speedup: float, baseline_time: float = 1e3) -> float | None:
        row = {"speedup": speedup, "time_ns": baseline_time / speedup, "baseline_time_ns": baseline_time}
        return numeric(formula.evaluate(row, {**row, "speedup": 1.0, "time_ns": baseline_time}))

    pairs = [(at(speedup), at(speedup, 7e6)) for speedup in (0.3, 1.7)]
    return at if all(a is not None and b is not None and math.isclose(a, b) for a, b in pairs) else None


def intervals_of(selection: Selection, reference: str) -> Callable[[Entry], Interval | None]:
    """A function that gives an entry's interval for this column or expression, or None."""
    formula = selection.formula(reference)
    if compares_times(formula):
        return lambda entry: _speedup_interval(formula, entry)
    if "time_ns" in formula.columns:
        ranges = _process_time_ranges(selection.study)
        return lambda entry: _process_interval(formula, entry, ranges)
    return lambda _entry: None


def describe_intervals(selection: Selection, reference: str) -> str:
    if not compares_times(selection.formula(reference)):
        return "the fastest to the slowest timed process"
    alphas = {selection.own(entry, "alpha") for entry in selection.entries} - {None}
    return f"{' or '.join(f'{100 * (1 - alpha):.10g}%' for alpha in sorted(alphas))} confidence"


def _speedup_interval(formula: Formula, entry: Entry) -> Interval | None:
    speedup, *ends = (entry.row[name] for name in ("speedup", "speedup_low", "speedup_high"))
    if not all(ends):
        return None

    def at(speedup: float, baseline_time: float) -> float | None:
        own = {"speedup": speedup, "time_ns": baseline_time / speedup, "baseline_time_ns": baseline_time}
        value: float | None = formula.evaluate(entry.row | own, {**entry.baseline, "time_ns": baseline_time})
        return value

    time = entry.row["baseline_time_ns"]
    value, rescaled = at(speedup, time), at(speedup, 2 * time)
    # The measured interval is that of the ratio, and says nothing of a difference in time.
    if value is None or rescaled is None or not math.isclose(value, rescaled, abs_tol=1e-12):
        return None
    return span([value, *(at(end, time) for end in ends)])


def _process_interval(formula: Formula, entry: Entry, ranges: dict[object, Interval]) -> Interval | None:
    keys = ((entry.cell, baseline, entry.row["case"]) for baseline in (entry.row["baseline"], None))
    if not (entry.row["time_ns"] and (ends := next(filter(None, map(ranges.get, keys)), None))):
        return None
    return span([formula.evaluate(entry.row | {"time_ns": t}, entry.baseline) for t in (entry.row["time_ns"], *ends)])


def _process_time_ranges(study: Study) -> dict[object, Interval]:
    times = defaultdict(list)
    for *key, arm, time_ns in study.own_rows("samples", "cell", "baseline", "case", "arm", "time_ns"):
        if arm == "cell":
            times[tuple(key)].append(time_ns)
    return {key: (min(own), max(own)) for key, own in times.items() if len(own) > 1}


def span(values: list[float | None]) -> Interval | None:
    """The smallest and largest of the values; None if any is missing."""
    known = [value for value in values if isinstance(value, float)]
    return (min(known), max(known)) if len(known) == len(values) else None
