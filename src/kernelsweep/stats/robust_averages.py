"""Robust averages, which reduce samples to one number."""

from collections.abc import Iterable, Mapping, Sequence


def interquartile_mean(samples: Iterable[float]) -> float:
    """The mean of the middle half of the samples.

    It is as robust as a median, but does not tie when timestamps come in steps of 32 ns.
    """
    ordered = sorted(samples)
    cut = len(ordered) // 4
    middle = ordered[cut : len(ordered) - cut]
    return sum(middle) / len(middle)


def interquartile_means(instances: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Each metric's interquartile mean over the instances, or None where an instance lacks it."""
    known = {name: [value for each in instances if (value := each[name]) is not None] for name in instances[0]}
    return {name: interquartile_mean(v) if len(v) == len(instances) else None for name, v in known.items()}
