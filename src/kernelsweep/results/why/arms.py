"""One arm of a comparison as the explanations see it, and the wording of its numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelsweep.results.winner_sentences import duration


class Arm(NamedTuple):
    """An arm's name in sentences, and its row of the summary under kernelsweep's own column names."""

    name: str
    row: Mapping[str, Any]

    def has(self, *columns: str) -> bool:
        return all(self.row.get(column) is not None for column in columns)

    def total(self, *columns: str) -> float:
        """The sum of these columns, of which a missing one counts as 0."""
        return float(sum(self.row.get(column) or 0 for column in columns))


class Cause(NamedTuple):
    """One reason why the slower arm is slower."""

    name: str
    # A sentence without its full stop, which starts with the name of one arm.
    evidence: str
    # The time that it can account for.
    cost_ns: float


def names_of(own: Mapping[str, str], other: Mapping[str, str]) -> tuple[str, str]:
    """Names for two arms, from the values of the axes on which they differ."""
    differing = [axis for axis in {**own, **other} if own.get(axis) != other.get(axis)]

    def name(values: Mapping[str, str]) -> str:
        words = (
            values[axis] if axis in ("kernel", "flags") else f"{axis}={values[axis]}"
            for axis in differing
            if axis in values
        )
        return " ".join(words) or values.get("kernel", "it")

    return name(own), name(other)


def times(ratio: float) -> str:
    """A ratio such as 3.9x, with enough digits to tell it from 1."""
    digits = 0 if ratio >= 100 else 1 if ratio >= 2 else 2 if ratio >= 1.005 else 3
    return f"{ratio:,.{digits}f}x"


def size(count: float) -> str:
    return _prefixed(count, ("B", "kB", "MB", "GB", "TB"))


def number(count: float) -> str:
    return (
        f"{round(count, 1):,g}" if count < 1e5 else _prefixed(count, ("", "thousand", "million", "billion", "trillion"))
    )


def time(time_ns: float) -> str:
    return duration(float(f"{time_ns:.3g}"))


def _prefixed(value: float, units: tuple[str, ...]) -> str:
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**power for power in range(1, len(units)))
    return f"{value / 1000**power:g} {units[power]}"
