"""Tells which rows of a table of times are not measurements: failed and skipped ones, totals and aggregates."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

Row = dict[str, str]

# Only a word for success gives a time in these columns. Disposition is the verdict of CUTLASS's profiler.
_STATUS_COLUMNS = ("status", "disposition")
# These may hold other things too, so only a word for a failure counts.
_VERDICT_COLUMN = re.compile(r"result|verdict|outcome|state|check|verif(y|ication)|validation|correctness|\w+_status")
_TRUE_IF_GOOD = re.compile(r"(is_)?(ok|pass(ed)?|correct|valid|success|match(es)?)|check|correctness")
_TRUE_IF_FAILED = re.compile(r"(is_)?(failed|timed_out|error_occurred)")
_TRUE_IF_SKIPPED = re.compile(r"(is_)?(skip(ped)?|unsupported)")
_TRUE, _FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0")

_SUCCESS = re.compile(
    r"|ok(ay)?|pass(ed)?|succe(ss|ssful|eded)|done|completed?|finished|correct|valid|good|match(ed)?|true|yes|0"
    r"|(not_|un)?(verified|checked)|n_a"
)
_SKIP = re.compile(r"skip|(not_|un)supported|(error_)?not_supported|not_run|invalid_problem|disabled|waived")
_FAILURE = re.compile(r"fail|err|wrong|incorrect|mismatch|invalid|time(d_|_)?out|crash|abort|killed|oom|out_of_mem")

# No kernel has one of these names.
_SUMMARY = re.compile(r"(grand_|sub_?)?totals?|total_time|overall|geo_?mean|geometric_mean")
# A kernel may have one of these, so the row's time must bear it out.
_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    **dict.fromkeys(("mean", "average", "avg"), statistics.fmean),
    **dict.fromkeys(("std", "stdev", "stddev", "std_dev"), statistics.stdev),
    **{"sum": sum, "median": statistics.median, "min": min, "max": max},
}
_WITH_SUFFIX = re.compile(r"(.+)_(mean|median|stddev|cv|min|max|BigO|RMS)")


class Problem(NamedTuple):
    """Why a row has no time."""

    reason: str
    is_a_skip: bool = False


def verdict_columns(names: Sequence[str]) -> list[str]:
    """The columns that may say whether a row's time is valid."""
    kinds = (_VERDICT_COLUMN, _TRUE_IF_GOOD, _TRUE_IF_FAILED, _TRUE_IF_SKIPPED)
    return [n for n in names if _word(n) in _STATUS_COLUMNS or any(kind.fullmatch(_word(n)) for kind in kinds)]


def problem_in(row: Row, columns: Sequence[str], filtered: Collection[str]) -> Problem | None:
    """What these columns say against the row. In a `filtered` column, the user has chosen the words for success."""
    problems = [*filter(None, (_problem(name, row, name in filtered) for name in columns))]
    # CUTLASS gives an unsupported problem an error as its status.
    return next((each for each in problems if each.is_a_skip), problems[0] if problems else None)


def _problem(name: str, row: Row, is_filtered: bool) -> Problem | None:
    column, said, reason = _word(name), _word(row[name]), f"its {name} is {row[name]}"
    # Google Benchmark leaves both fields empty unless a benchmark is skipped or fails.
    if column == "error_occurred" and (message := row.get("error_message")):
        return Problem(message, is_a_skip=said not in _TRUE)
    if _TRUE_IF_SKIPPED.fullmatch(column):
        return Problem(reason, is_a_skip=True) if said in _TRUE else None
    if _SKIP.match(said):
        return Problem(reason, is_a_skip=True)
    is_false = said in _FALSE and _TRUE_IF_GOOD.fullmatch(column)
    if _FAILURE.match(said) or is_false or (said in _TRUE and _TRUE_IF_FAILED.fullmatch(column)):
        return Problem(f"{reason}. To read the other rows, leave it out with timing.rows")
    if column in _STATUS_COLUMNS and not (is_filtered or means_success(said)):
        return Problem(f"{reason}, which may not mean success. Choose the good rows by their {name} in timing.rows")
    return None


def means_success(status: str) -> bool:
    return bool(_SUCCESS.fullmatch(_word(status)))


def names_an_aggregate(label: str) -> bool:
    return _word(label) in _STATISTICS or names_a_summary(label)


def names_a_summary(label: str) -> bool:
    return bool(_SUMMARY.fullmatch(_word(label)))


def closing_statistics(labels: Sequence[str], times: Sequence[float], steps: Sequence[float]) -> list[int]:
    """The positions of the last rows that hold a statistic of those above. `steps` is what each time is rounded to."""
    first = len(labels)
    while first and _word(labels[first - 1]) in _STATISTICS:
        first -= 1
    if len(set(above := [*times[:first]])) < 2:
        return []
    found = []
    for at in range(first, len(labels)):
        statistic = _STATISTICS[_word(labels[at])]
        rounding = steps[at] + (sum(steps[:first]) if statistic is sum else max(steps[:first]))
        if abs(statistic(above) - times[at]) <= min(rounding / 2, 0.02 * times[at]):
            found.append(at)
    # Two kernels may well take the same time.
    return found if any(_word(labels[at]) not in ("min", "max", "median") for at in found) else []


def suffixed_aggregates(names: Sequence[str], is_google_benchmark: bool) -> dict[str, str | None]:
    """The names such as blur_mean that stand for aggregates.

    Each maps to None, or to its benchmark if it is the median and all that is left of the repetitions.
    """
    counts = Counter(names)
    found: dict[str, str | None] = {}
    for base, suffix in (match.groups() for match in map(_WITH_SUFFIX.fullmatch, counts) if match):
        # reduce_mean may be a kernel. Aggregates come in sets, after repetitions.
        is_in_a_set = {f"{base}_mean", f"{base}_stddev"} <= counts.keys() or suffix in ("BigO", "RMS")
        if is_in_a_set and (is_google_benchmark or counts[base] > 1):
            found[f"{base}_{suffix}"] = base if suffix == "median" and not counts[base] else None
    return found


def _word(text: str) -> str:
    """The text in lower case, with one underscore between its words. A mark such as a cross stays as it is."""
    return "_".join(re.findall(r"[^\W_]+", text.lower())) or text.strip("- ")
