"""Reducing samples, and intervals of time, to one number."""

from collections.abc import Iterable, Mapping, Sequence


def interquartile_mean(samples: Iterable[float]) -> float:
    """As robust as a median, but it does not tie when timestamps come in steps of 32 ns."""
    ordered = sorted(samples)
    cut = len(ordered) // 4
    middle = ordered[cut : len(ordered) - cut]
    return sum(middle) / len(middle)


def typical(instances: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Each figure's interquartile mean, or None where an instance lacks it."""
    known = {name: [value for each in instances if (value := each[name]) is not None] for name in instances[0]}
    return {name: interquartile_mean(v) if len(v) == len(instances) else None for name, v in known.items()}


def union_length(intervals: Iterable[tuple[int, int]]) -> int:
    """The time during which at least one interval is open, so that overlapping work counts once."""
    ordered = sorted(intervals)
    total, covered_to = 0, ordered[0][0] if ordered else 0
    for start, end in ordered:
        total += max(0, end - max(start, covered_to))
        covered_to = max(covered_to, end)
    return total
