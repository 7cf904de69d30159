"""Reducing samples, and intervals of time, to one number."""

from collections.abc import Iterable


def interquartile_mean(samples: Iterable[float]) -> float:
    """As robust as a median, but it does not tie when timestamps come in steps of 32 ns."""
    ordered = sorted(samples)
    cut = len(ordered) // 4
    middle = ordered[cut : len(ordered) - cut]
    return sum(middle) / len(middle)


def union_length(intervals: Iterable[tuple[int, int]]) -> int:
    """The time during which at least one interval is open, so that overlapping work counts once."""
    total, covered_to = 0, 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, covered_to))
        covered_to = max(covered_to, end)
    return total
