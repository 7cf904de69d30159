"""Reducing samples to one number."""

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
