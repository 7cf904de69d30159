"""A sequential paired test, which stays valid when it is evaluated after every block.

It bets that the blocks' log ratios are not symmetric about a candidate value. If they are, the wealth is a
martingale, and the chance that it ever reaches 2 / alpha on either side is at most alpha (Ramdas, Ruf,
Larsson and Koolen, arXiv:2009.03167). The values that are not rejected form the interval.
"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from statistics import geometric_mean, median
from typing import NamedTuple

from kernelsweep.model.measure_registry import BlockValues
from kernelsweep.stats.robust_averages import interquartile_mean

# The chance that a gate raises any false alarm, over all the experiments that it covers.
GATE_ALPHA = 0.05
STAKES = (0.2, 0.4, 0.6, 0.8, 0.95)
_MAD_TO_DEVIATION = 1.4826
_SMALLEST_SCALE = 1e-6


class Criterion(NamedTuple):
    """The settings that say when a comparison is decided."""

    alpha: float
    margin: float
    max_blocks: int
    # With `gate: true`, this comparison's share of the gate's chance of a false alarm.
    gate_alpha: float | None = None
    # The names and margins of the secondary measures that can fail a gate.
    secondary_margins: tuple[tuple[str, float], ...] = ()


class PairedTest:
    """A sequential test that gives the speedup and the verdict from two arms' values in the same blocks."""

    def __init__(self, times: Sequence[float], baseline_times: Sequence[float], alpha: float) -> None:
        self.time = interquartile_mean(times)
        self.baseline_time = interquartile_mean(baseline_times)
        self.speedup = self.baseline_time / self.time
        self.ratios = tuple(math.log(base / time) for time, base in zip(times, baseline_times, strict=True))
        # A bet may depend on earlier blocks only.
        self.scales = [_scale(self.ratios[:block]) for block in range(len(self.ratios))]
        self.alpha = alpha

    def verdict(self, margin: float) -> str:
        upper, lower = math.log1p(margin), -math.log1p(margin)
        if self._lies_beyond(upper, +1):
            return "faster"
        if self._lies_beyond(lower, -1):
            return "slower"
        return "same" if self._lies_beyond(lower, +1) and self._lies_beyond(upper, -1) else "unclear"

    def gate_verdict(self, margin: float, gate_alpha: float, cases: int) -> str:
        """The verdict, but `slower` only if that also holds at the gate's level."""
        verdict, level = self.verdict(margin), gate_level(self.alpha, gate_alpha, cases)
        return "unclear" if verdict == "slower" and not self._lies_beyond(-math.log1p(margin), -1, level) else verdict

    def _lies_beyond(self, candidate: float, side: int, alpha: float | None = None) -> bool:
        """Whether the log speedup is significantly above (`side` +1) or below (-1) the candidate."""
        # speedup_intervals.py has the same test on arrays. The two must agree.
        # The interval always holds the estimate, so a verdict never contradicts the speedup beside it.
        if side * (math.log(self.speedup) - candidate) <= 0:
            return False
        gains = [
            max(-1.0, min(1.0, side * (ratio - candidate) / scale))
            for ratio, scale in zip(self.ratios, self.scales, strict=True)
        ]
        return _wealth(gains) >= 2 / (alpha or self.alpha)


def over_all_cases(blocks: Mapping[str, BlockValues]) -> tuple[list[float], list[float]]:
    """The two arms' time in each block. For a program with several cases, it is their geometric mean."""
    own, other = (
        [times[0] if len(times) == 1 else geometric_mean(times) for times in zip(*side, strict=True)]
        for side in zip(*blocks.values(), strict=True)
    )
    return own, other


def _wealth(gains: Sequence[float]) -> float:
    return sum(math.prod(1 + stake * gain for gain in gains) for stake in STAKES) / len(STAKES)


# The test is repeated after every block, and only its last scale is new.
@lru_cache(maxsize=1 << 16)
def _scale(ratios: tuple[float, ...]) -> float:
    """A robust standard deviation of the log ratios, from their median absolute deviation."""
    if not ratios:
        return _SMALLEST_SCALE
    centre = median(ratios)
    return max(_SMALLEST_SCALE, _MAD_TO_DEVIATION * median(abs(ratio - centre) for ratio in ratios))


def gate_share(comparisons: int) -> float:
    """One comparison's equal share of GATE_ALPHA (a Bonferroni correction)."""
    return GATE_ALPHA / max(1, comparisons)


def gate_level(alpha: float, gate_alpha: float, cases: int) -> float:
    """The significance level of one test under a gate.

    A comparison's cases, and its secondary measures, share its part of the gate's chance of a false alarm.
    """
    return min(alpha, gate_alpha / cases)


@cache
def fewest_blocks(alpha: float) -> int:
    """The fewest blocks that can give a verdict. With fewer, even a bet that wins every block rejects nothing."""
    return next(blocks for blocks in count(1) if _wealth([1.0] * blocks) >= 2 / alpha)


def count_gated_tests(cases: int, measured: Container[str], secondary_margins: Iterable[tuple[str, float]]) -> int:
    """How many tests of one comparison can fail a gate. `measured` names the secondary measures that it has."""
    return max(1, cases) + sum(name in measured for name, _ in secondary_margins)


def needs_no_test(verdict: str, blocks: int, max_blocks: int, gate_alpha: float | None) -> bool:
    """Whether a case's known verdict is enough to call it settled."""
    return blocks >= max_blocks or verdict in ("faster", "same") or (verdict == "slower" and not gate_alpha)


def is_settled(
    blocks: dict[str, BlockValues],
    alpha: float,
    margin: float,
    max_blocks: int,
    gate_alpha: float | None = None,
    secondary_margins: Sequence[tuple[str, float]] = (),
    secondary: Mapping[str, Sequence[Sequence[float]]] = {},
) -> bool:
    """Whether every case has a verdict, or has used up its blocks.

    Under a gate, `slower` needs more evidence. That is all that a secondary measure ever keeps the blocks going for.
    """
    tests = count_gated_tests(len(blocks), secondary, secondary_margins)
    for times, baseline_times in blocks.values():
        if len(times) >= max_blocks:
            continue
        test = PairedTest(times, baseline_times, alpha)
        if (test.gate_verdict(margin, gate_alpha, tests) if gate_alpha else test.verdict(margin)) == "unclear":
            return False
    for name, own_margin in secondary_margins:
        if gate_alpha and (values := secondary.get(name)) and len(values[0]) < max_blocks:
            test = PairedTest(values[0], values[1], alpha)
            if test.verdict(own_margin) != test.gate_verdict(own_margin, gate_alpha, tests):
                return False
    return True
