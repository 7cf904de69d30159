"""The tuning search, on synthetic spaces."""

import itertools
import math
from statistics import fmean

import pytest

from kernelsweep.stats import configuration_search
from kernelsweep.stats.configuration_search import SearchSpace

GRID = list(itertools.product(range(1, 13), range(1, 13), ("rows", "columns", "tiles"), (False, True)))


def bowl(configuration):
    x, y, layout, shared = configuration
    return (1 + ((x - 9) ** 2 + (y - 3) ** 2) / 20) * (1 if layout == "columns" else 1.5) * (1 if shared else 1.3)


def search(configurations, measure, tries, seed=0, computed=()):
    """The configurations tried, in order."""
    space, tried = SearchSpace(configurations, computed), []
    while len(tried) < tries:
        chosen = space.next_round(tried, [measure(configurations[index]) for index in tried], seed)
        assert chosen
        assert all(type(index) is int for index in chosen)
        tried += chosen
        assert len(set(tried)) == len(tried)
    return [configurations[index] for index in tried[:tries]]


@pytest.mark.parametrize("seed", [0, 2**70])
def test_finds_the_optimum_in_a_twentieth_of_the_space(seed):
    assert (9, 3, "columns", True) in search(GRID, bowl, 43, seed)


def test_a_round_depends_only_on_the_arguments():
    used, tried = SearchSpace(GRID), list(range(0, 800, 40))
    times = [bowl(GRID[index]) for index in tried]
    used.next_round(tried[:10], times[:10], 5)
    assert used.next_round(tried, times, 1) == SearchSpace(GRID).next_round(tried, times, 1)


def test_the_first_round_depends_only_on_the_configurations_and_the_seed():
    space = SearchSpace(GRID)
    first = space.next_round([], [], 3)
    assert len(first) == 8
    assert first != space.next_round([], [], 4)
    assert first == SearchSpace(GRID, [(x * y,) for x, y, *_ in GRID]).next_round([], [], 3)
    for times in ([1.0, 2.0], [None, 1.0]):
        assert space.next_round([0, first[2]], times, 3) == first[:2] + first[3:]


@pytest.mark.parametrize(("count", "size"), [(8, 4), (32, 8), (64, 16), (200, 16), (800, 50)])
def test_rounds_grow_with_the_number_tried(count, size):
    chosen = SearchSpace(GRID).next_round(range(count), [bowl(each) for each in GRID[:count]], 0)
    assert len(set(chosen)) == size
    assert min(chosen) >= count


@pytest.mark.parametrize("measure", [lambda _: None, lambda _: 2.0, lambda _: 0.0, lambda each: len(str(each))])
@pytest.mark.parametrize(
    "configurations",
    [
        [(False,), (True,)],
        [(f"variant{number}",) for number in range(13)],
        list(itertools.product(("auto", None, -1, 0, 0.5, 2**80, math.inf), (True, False), ("fixed",))),
    ],
)
def test_exhausts_a_space_whatever_its_values_and_times(configurations, measure):
    count = len(configurations)
    assert set(search(configurations, measure, count)) == set(configurations)
    assert SearchSpace(configurations).next_round(range(count), [1.0] * count, 0) == []


def test_avoids_the_region_that_fails():
    def measure(configuration):
        return None if configuration[0] > 4 else 1.0

    later = search(GRID, measure, 40)[16:]
    assert fmean(measure(each) is None for each in later) < 0.25  # Two thirds of the space fail.


def test_moves_away_when_everything_has_failed():
    tried = [index for index, each in enumerate(GRID) if each[2] == "rows" and not each[3]][::12]
    _, _, layout, shared = GRID[SearchSpace(GRID).next_round(tried, [None] * len(tried), 0)[0]]
    assert layout != "rows"
    assert shared


def test_learns_from_computed_values():
    configurations = [(f"variant{number}",) for number in range(1000)]
    hidden = {each: number * 377 % 1000 for number, each in enumerate(configurations)}
    computed = [(hidden[each],) for each in configurations]
    tried = search(configurations, lambda each: 1 + abs(hidden[each] - 700), 30, computed=computed)
    assert fmean(abs(hidden[each] - 700) for each in tried[16:]) < 100  # Random choices average 290.


def test_reaches_the_optimum_through_neighbours_when_it_scores_a_small_sample(monkeypatch):
    monkeypatch.setattr(configuration_search, "CANDIDATES_OF_EACH_KIND", 64)
    configurations = list(itertools.product(range(4), repeat=7))
    optimum = (1, 3, 0, 2, 2, 1, 3)
    assert optimum in search(configurations, lambda each: 1 + math.dist(each, optimum), 64)


def test_refuses_arguments_of_unequal_length():
    with pytest.raises(ValueError, match="1 rows of computed values for 864 configurations"):
        SearchSpace(GRID, [(1,)])
    with pytest.raises(ValueError, match="1 times for 2 configurations"):
        SearchSpace(GRID).next_round([0, 1], [1.0], 0)
