"""The estimate, the interval and the verdict, on seeded noise."""

import random

import numpy as np
import pytest

from kernelsweep.stats.robust_averages import interquartile_mean
from kernelsweep.stats.speedup_intervals import intervals
from kernelsweep.stats.time_spans import union_by_call
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest


def noisy(rng, time, blocks):
    return [time * rng.lognormvariate(0, 0.002) for _ in range(blocks)]


def test_the_interquartile_mean_ignores_spikes():
    assert interquartile_mean([1000, 2, 4, 0]) == 3


def test_a_union_counts_overlaps_once_and_gaps_never():
    call, start, end = np.array([(0, 20, 25), (2, 1, 30), (0, 0, 10), (0, 5, 12), (0, 6, 7)]).T
    activities = {"call": call, "start_ns": start, "end_ns": end}
    assert union_by_call(activities, np.ones(5, bool), calls=3).tolist() == [17, 0, 29]


@pytest.mark.parametrize(("speedup", "verdict"), [(2, "faster"), (0.5, "slower"), (1, "same")])
def test_the_interval_holds_the_speedup_the_right_way_up(speedup, verdict):
    rng = random.Random(1)
    test = PairedTest(noisy(rng, 100 / speedup, 20), noisy(rng, 100, 20), alpha=0.01)
    ((low, high),) = intervals([test])
    assert 0.99 * speedup < low < speedup < high < 1.01 * speedup
    assert test.verdict(margin=0.005) == verdict


def test_a_few_blocks_decide_nothing_however_large_the_difference():
    test = PairedTest([1] * 5, [100] * 5, alpha=0.01)
    assert (intervals([test]), test.verdict(margin=0)) == ([None], "unclear")


def test_a_verdict_changes_where_the_margin_passes_the_intervals_end():
    rng = random.Random(2)
    tests = [PairedTest(noisy(rng, 90, blocks), noisy(rng, 100, blocks), alpha=0.01) for blocks in (10, 25, 10, 40)]
    for test, (low, high) in zip(tests, intervals(tests), strict=True):
        assert [test.verdict(margin=low - 1 + step) for step in (-1e-6, 1e-6)] == ["faster", "unclear"]
        assert [test.verdict(margin=high - 1 + step) for step in (-1e-6, 1e-6)] == ["unclear", "same"]
