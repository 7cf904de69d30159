"""Which cells of a search get more samples, and how much each axis matters."""

import itertools
import math

import pytest

from kernelsweep.stats.axis_importance import importance_of_axes
from kernelsweep.stats.finalists import finalists_of, with_all_cases, worth_more_samples


def test_the_best_few_get_more_samples_and_there_is_always_a_runner_up():
    samples = {0: [900], 1: [100], 2: [110], 3: [105], 4: [120], 5: [115]}
    assert worth_more_samples(samples, []) == finalists_of(samples) == [1, 3, 2, 5]
    assert finalists_of({0: [900], 1: [100], 2: [800]}) == [1, 2]
    assert finalists_of({7: [1]}) == [7]


@pytest.mark.parametrize(("processes", "expected"), [([100, 100.2, 100.4], []), ([90, 100, 110], [4, 5])])
def test_noise_decides_what_is_clearly_slow(processes, expected):
    samples = dict.fromkeys(range(4), processes) | {4: [104], 5: [140], 6: [200]}
    assert worth_more_samples(samples, range(4)) == expected


def test_only_cells_with_every_case_are_compared():
    assert with_all_cases({0: ["a"], 1: ["a", "b"], 2: ["b", "a"]}) == [1, 2]
    assert with_all_cases({0: ["a"], 1: ["b"]}) == []


def test_an_axis_matters_by_its_share_of_the_variance():
    cells = [*itertools.product(range(5), repeat=3)]
    shares = importance_of_axes(cells, [math.exp(2 * a + b) for a, b, _ in cells])
    assert shares == pytest.approx([0.8, 0.2, 0], abs=0.04)
    assert importance_of_axes(cells[:4], [3.3] * 4) == [0, 0, 0]
