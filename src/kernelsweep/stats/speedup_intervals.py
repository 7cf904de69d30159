"""Confidence intervals for speedups: the values that a paired test does not reject.

Bisecting for each end takes some 25 tests, so many intervals are searched at once.
"""

import math
from collections.abc import Sequence

import numpy as np

from kernelsweep.grouping import chunks, grouped
from kernelsweep.stats.verdict_and_stopping_rule import STAKES, PairedTest

Interval = tuple[float, float]

_TOLERANCE = 1e-7
_TESTS_AT_ONCE = 2048


def intervals(tests: Sequence[PairedTest]) -> list[Interval | None]:
    """Each test's confidence interval, or None while there are too few blocks to rule out any speedup.

    A test that is listed twice is searched once.
    """
    found: dict[PairedTest, Interval | None] = {}
    for same_length in grouped(dict.fromkeys(tests), lambda test: len(test.ratios)).values():
        for chunk in chunks(same_length, _TESTS_AT_ONCE):
            found.update(zip(chunk, _Bisection(chunk).intervals(), strict=True))
    return [found[test] for test in tests]


class _Bisection:
    """A bisection over many tests at once. Its arrays have a row for each block, and a column for each test."""

    def __init__(self, tests: Sequence[PairedTest]) -> None:
        self._ratios = np.array([test.ratios for test in tests]).T.copy()
        self._scales = np.array([test.scales for test in tests]).T.copy()
        self._estimates = np.array([math.log(test.speedup) for test in tests])
        self._thresholds = np.array([2 / test.alpha for test in tests])

    def intervals(self) -> list[Interval | None]:
        ends, reach = np.vstack([self._ratios, self._estimates]), 1 + self._scales.max(axis=0)
        below, above = ends.min(axis=0) - reach, ends.max(axis=0) + reach
        found = zip(
            self._lie_beyond(below, +1), self._bounds(below, above, +1), self._bounds(above, below, -1), strict=True
        )
        return [(math.exp(low), math.exp(high)) if exists else None for exists, low, high in found]

    def _bounds(self, rejected: np.ndarray, kept: np.ndarray, side: int) -> np.ndarray:
        while (is_open := abs(kept - rejected) > _TOLERANCE).any():
            middle = (rejected + kept) / 2
            is_rejected = self._lie_beyond(middle, side)
            rejected = np.where(is_open & is_rejected, middle, rejected)
            kept = np.where(is_open & ~is_rejected, middle, kept)
        return rejected

    def _lie_beyond(self, candidates: np.ndarray, side: int) -> np.ndarray:
        gains = np.clip(side * (self._ratios - candidates) / self._scales, -1, 1)
        # Past a thousand blocks the wealth may be infinite, which is enough.
        with np.errstate(over="ignore"):
            wealth = sum((1 + stake * gains).prod(axis=0) for stake in STAKES) / len(STAKES)
        beyond: np.ndarray = (side * (self._estimates - candidates) > 0) & (wealth >= self._thresholds)
        return beyond
