"""The stated error rates hold under early stopping: on an H100's recordings, and on awkward noise."""

import csv
import math
import random
from collections import Counter, defaultdict
from statistics import median

import pytest

from kernelsweep.config.models import Compare
from kernelsweep.stats.speedup_intervals import intervals
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest, fewest_blocks, is_settled
from projects import DATA

DEFAULTS = Compare(baseline={"kernel": "a"})
LONG_KERNELS = ("saxpy_large", "gather", "fma")

# By kernel and block, each arm's process. The arms with more work differ from the others in `fma` alone.
RECORDED = defaultdict(lambda: defaultdict(dict))
with (DATA / "process_times.csv").open() as file:
    for row in csv.DictReader(file):
        for kernel in ("saxpy_small", *LONG_KERNELS):
            RECORDED[kernel][int(row["block"])][row["arm"]] = float(row[kernel])


def identical(kernel):
    def block(rng, _number):
        times = rng.choice(RECORDED[kernel])
        return rng.sample([time for arm, time in times.items() if kernel != "fma" or "plus" not in arm], 2)

    return block


def simulated(noise):
    """`noise` is the log of a process's time, from its place in the whole run. The arms' order is drawn."""

    def block(rng, number):
        return [1e5 * math.exp(noise(rng, 2 * number + position)) for position in rng.sample((0, 1), 2)]

    return block


SOURCES = {
    **{kernel: identical(kernel) for kernel in RECORDED},
    "normal": simulated(lambda rng, _: rng.gauss(0, 0.02)),
    "spikes": simulated(lambda rng, _: rng.gauss(0, 0.002) + (rng.random() < 0.1) * rng.expovariate(2)),
    "two-point": simulated(lambda rng, _: 0.05 * (rng.random() < 0.3)),
    "drift": simulated(lambda rng, place: rng.gauss(0, 0.002) + 0.004 * place),
    "order effect": simulated(lambda rng, place: rng.gauss(0, 0.002) + 0.01 * (place % 2)),
}


def compared(rng, block, alpha, margin, speedup=1, gate_alpha=None):
    """Runs blocks until the workflow would stop. Returns the test, and their number."""
    times, baseline_times = [], []
    while not times or not is_settled({"": [times, baseline_times]}, alpha, margin, DEFAULTS.max_blocks, gate_alpha):
        time, baseline_time = block(rng, len(times))
        times.append(time / speedup)
        baseline_times.append(baseline_time)
    return PairedTest(times, baseline_times, alpha), len(times)


@pytest.mark.parametrize(("alpha", "trials"), [(0.01, 600), (0.1, 200)])
@pytest.mark.parametrize("source", SOURCES)
def test_false_verdicts_stay_under_alpha_without_a_margin(source, alpha, trials):
    rng = random.Random(f"{source} {alpha}")
    verdicts = Counter(compared(rng, SOURCES[source], alpha, 0)[0].verdict(0) for _ in range(trials))
    assert verdicts["faster"] + verdicts["slower"] <= alpha * trials


@pytest.mark.parametrize(("speedup", "alpha", "trials"), [(2, 0.01, 600), (1, 0.1, 200), (0.99, 0.1, 200)])
@pytest.mark.parametrize("source", SOURCES)
def test_intervals_cover_the_truth_where_the_blocks_stop(source, speedup, alpha, trials):
    rng = random.Random(f"{source} {speedup}")
    tests = [compared(rng, SOURCES[source], alpha, DEFAULTS.margin, speedup)[0] for _ in range(trials)]
    found = intervals(tests)
    assert sum(not low <= speedup <= high for low, high in found) <= alpha * trials
    if speedup == 2:
        assert {test.verdict(DEFAULTS.margin) for test in tests} == {"faster"}
        assert all(low > 1 for low, _ in found)


def test_a_fixed_order_would_turn_an_order_effect_into_verdicts():
    def block(rng, _number):
        return [1e5 * rng.lognormvariate(effect, 0.002) for effect in (0.01, 0)]

    assert compared(random.Random(1), block, DEFAULTS.alpha, 0)[0].verdict(0) == "slower"


def slowed(rng, _number):
    times = rng.choice(RECORDED["fma"])
    return times["plus_1pct_work"], times[rng.choice(("a", "a_again"))]


@pytest.mark.parametrize(
    ("block", "verdict"),
    [*((identical(kernel), "same") for kernel in LONG_KERNELS), (slowed, "slower")],
    ids=[*LONG_KERNELS, "0.9% slower"],
)
def test_the_defaults_decide_recorded_100_us_kernels_in_few_blocks(block, verdict):
    rng, trials = random.Random(3), 400
    results = [compared(rng, block, DEFAULTS.alpha, DEFAULTS.margin) for _ in range(trials)]
    assert sum(test.verdict(DEFAULTS.margin) == verdict for test, _ in results) >= 0.95 * trials
    assert median(blocks for _, blocks in results) <= 14


def test_a_gate_over_many_comparisons_keeps_its_rate_where_their_verdicts_do_not():
    rng, gates, size, alpha = random.Random(4), 60, 20, 0.2
    verdicts, alarms = 0, 0
    for _ in range(gates):
        tests = [compared(rng, SOURCES["normal"], alpha, 0, gate_alpha=0.05 / size)[0] for _ in range(size)]
        verdicts += any(test.verdict(0) != "unclear" for test in tests)
        alarms += any(test.gate_verdict(0, 0.05 / size, cases=1) == "slower" for test in tests)
    assert alarms <= 0.05 * gates < verdicts


def test_a_comparisons_cases_share_its_level_at_the_gate():
    blocks = {case: [[2.0] * 12, [1.0] * 12] for case in range(100)}
    assert is_settled({0: blocks[0]}, 0.01, 0, 40, gate_alpha=0.05)
    assert not is_settled(blocks, 0.01, 0, 40, gate_alpha=0.05)
    assert (fewest_blocks(0.01), fewest_blocks(0.05 / 200)) == (10, 16)
