"""Which launches of a long trace are profiled, and whether their weights give the true totals."""

import numpy as np
import pytest

from kernelsweep.model.builds_and_runs import Window
from kernelsweep.stats.launch_sampling import WINDOW_LAUNCHES, LaunchSample, TracedLaunches


def sampled(launches, warm_up=0, windows=6):
    """Samples launches of (name, duration, call, threads). Returns the sample and its further windows."""
    launches = [(*launch, 256)[:4] for launch in launches]
    names, shapes = sorted({launch[0] for launch in launches}), [(launch[0], launch[3]) for launch in launches]
    rows = np.array([(names.index(name), threads, duration, call) for name, duration, call, threads in launches])
    sample, further = LaunchSample(TracedLaunches(names, *rows.T), warm_up), []
    sample.add(shapes[: WINDOW_LAUNCHES + 1], 0)
    while len(further) < windows and (window := sample.next_window()):
        further.append(window)
        sample.add(shapes[window.skip :][: window.limit], window.skip)
    return sample, further


def estimated_time(sample, launches):
    return sum(launches[position][1] * weight for position, weight in sample.weights().items())


def test_a_loop_needs_no_further_run_and_its_counts_are_exact():
    jitter = np.random.default_rng(0).integers(-100, 100, 12_000)
    launches = [
        (name, time + jitter[n], 0) for n, (name, time) in enumerate([("a", 2000), ("b", 9000), ("b", 3000)] * 4000)
    ]
    sample, further = sampled(launches)
    assert (further, sample.coverage, sample.is_complete, sample.launches) == ([], 1, False, 12_000)
    for kind in range(3):
        assert sum(weight for at, weight in sample.weights().items() if at % 3 == kind) == pytest.approx(4000)


def test_a_later_phase_gets_a_run_that_is_as_short_as_it_can_be():
    launches = [("fill", 2000, 0)] * 500 + [("solve", 5_000_000, 0), ("norm", 900_000, 0)] * 300
    sample, further = sampled(launches)
    assert further == [Window(500, 2)]
    assert estimated_time(sample, launches) == pytest.approx(sum(time for _, time, _ in launches))


def test_the_warm_up_counts_for_nothing():
    launches = [("tune", 10**6, 0)] * 200 + [("gemm", 5000, call) for call in range(1, 101)]
    sample, further = sampled(launches, warm_up=1)
    assert (further, sample.weights(), sample.launches) == ([Window(200, 1)], {200: 100}, 100)


def test_launches_that_shrink_are_covered_from_the_largest_down():
    launches = [("eliminate", 2000 + 50 * (4000 - step), 0) for step in range(4000)]
    sample, _ = sampled(launches)
    assert sample.coverage > 0.8
    assert estimated_time(sample, launches) == pytest.approx(sum(time for _, time, _ in launches), rel=0.1)


def test_a_few_more_launches_than_the_first_run_took_are_all_profiled():
    sample, further = sampled([(f"layer{number}", 10_000, 0) for number in range(100)])
    assert (further, sample.is_complete, {*sample.weights().values()}) == ([Window(65, 35)], True, {1})


def test_what_no_run_reached_lowers_the_coverage():
    sample, _ = sampled([(f"kernel{number}", 10_000, 0) for number in range(1000)], windows=1)
    assert sample.coverage == pytest.approx(0.129)


def test_a_launch_that_was_held_up_counts_once():
    launches = [("a", 1800, 0)] * 9000 + [("a", 40_000, 0)] + [("a", 2400, 0)] * 999
    assert sum(sampled(launches)[0].weights().values()) == pytest.approx(10_000)


def test_short_launches_are_told_apart_by_their_grid():
    launches = [("a", 1500, 0, 256)] * 3000 + [("a", 1700, 0, 128 * 256)] * 3000
    sample, further = sampled(launches)
    assert further == [Window(3000, 1)]
    assert sum(launches[at][3] * weight for at, weight in sample.weights().items()) == pytest.approx(3000 * 129 * 256)


def test_a_kernel_that_takes_no_time_is_still_profiled():
    launches = [("a", 50_000, 0)] * 3000 + [("tail", 1500, 0)]
    assert (sampled(launches)[1], sampled(launches, windows=0)[0].has_every_kernel) == ([Window(3000, 1)], False)


def test_launches_are_matched_by_function_and_threads_where_a_graph_reorders_them():
    names, threads = np.array([0, 1, 1, 0]), np.array([32, 32, 64, 32])
    sample = LaunchSample(TracedLaunches(["void a<1>(float*)", "b(int)"], names, threads, np.ones(4), np.zeros(4)), 0)
    assert sample.add([("b(int)", 64), ("void a<(int)1>(float *)", 32), ("c", 32)], 0) == [2, 0, None]
