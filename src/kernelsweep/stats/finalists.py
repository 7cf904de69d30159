"""Decides which cells of a search are worth more samples, and which are its finalists."""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

from kernelsweep.stats.robust_averages import interquartile_mean

FINALISTS = 4
# A cell with one process is clearly slow if it is behind the best by this many times the range of a cell's processes,
# and by at least this share.
_RANGES, _SMALLEST_GAP = 2, 0.01
# A cell that is this much slower than the best is a finalist only if there would otherwise be no runner-up.
_LARGEST_GAP = 0.25

# For each cell, the time of each of its processes.
Samples = Mapping[int, Sequence[float]]


def with_all_cases(cases: Mapping[int, Collection[str]]) -> list[int]:
    """The cells that have every case that any cell has. Means over different cases cannot be compared."""
    count = len(set[str]().union(*cases.values()))
    return [cell for cell, own in cases.items() if len(own) == count]


def worth_more_samples(samples: Samples, shortlisted: Sequence[int]) -> list[int]:
    """The next cells to get all their repeats: those that could be finalists, and then any that noise could hide."""
    ranked = _ranked(samples)
    if waiting := [cell for cell in _best_few(samples, ranked) if cell not in shortlisted]:
        return waiting
    limit = interquartile_mean(samples[ranked[0]]) * (1 + _noise(samples))
    close = [cell for cell in ranked if cell not in shortlisted and interquartile_mean(samples[cell]) <= limit]
    # Where every process takes exactly as long, more of them would tell nothing.
    return close[: 2 * FINALISTS] if any(max(own) > min(own) for own in samples.values()) else []


def finalists_of(samples: Samples) -> list[int]:
    """The best few cells, fastest first."""
    return _best_few(samples, _ranked(samples))


def _ranked(samples: Samples) -> list[int]:
    return sorted(samples, key=lambda cell: interquartile_mean(samples[cell]))


def _best_few(samples: Samples, ranked: Sequence[int]) -> list[int]:
    limit = interquartile_mean(samples[ranked[0]]) * (1 + max(_LARGEST_GAP, _noise(samples)))
    return [*ranked[:2], *(cell for cell in ranked[2:FINALISTS] if interquartile_mean(samples[cell]) <= limit)]


def _noise(samples: Samples) -> float:
    """By what share one process's time can mislead."""
    ranges = [max(own) / min(own) - 1 for own in samples.values() if len(own) > 1]
    return max(_SMALLEST_GAP, _RANGES * median(ranges or [0]))
