"""A replay of the tuning search on recorded spaces, beside Kernel Tuner's genetic search and random search.

Each *.csv or *.csv.xz file in the folder has a row for each configuration: a column for each axis, and time_ms, which
is empty where the configuration failed. A search scores the best possible time over the best time that it found.
The exit status is 1 if a target is missed, and 2 if the replay cannot run.
"""

import argparse
import csv
import importlib.util
import lzma
import math
import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np

from kernelsweep.stats.configuration_search import SearchSpace, Value

TARGET_FRACTION = 0.98
TARGET_MS_PER_CONFIGURATION = 50
SMALLER_BUDGETS = (25, 50, 100)


@dataclass
class RecordedSpace:
    """A space in which every configuration was measured."""

    name: str
    axes: list[str]
    configurations: list[tuple[Value, ...]]
    times: list[float | None]

    def fraction_of_optimum(self, tried: list[int]) -> float:
        found = min((self.times[index] or math.inf) for index in tried)
        return min(filter(None, self.times)) / found


def parse_value(text: str) -> Value:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text or None


def read_space(path: Path) -> RecordedSpace:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", newline="", encoding="utf-8-sig") as file:
        header, *rows = [row for row in csv.reader(file) if row] or [[]]
    if "time_ms" not in header or len(header) < 2:
        raise ValueError("it needs a column for each axis, and time_ms")
    if any(len(row) != len(header) for row in rows):
        raise ValueError(f"each row needs {len(header)} values")
    position = header.index("time_ms")
    times = [float(text) if (text := row.pop(position)) else None for row in rows]
    if not any(times) or not all(0 < value < math.inf for value in times if value is not None):
        raise ValueError("it needs at least one time, and times must be positive and finite")
    configurations = [tuple(map(parse_value, row)) for row in rows]
    if len(rows) < 2 or len(set(configurations)) < len(rows):
        raise ValueError("it needs at least two configurations, each listed once")
    header.pop(position)
    return RecordedSpace(path.name.removesuffix(".xz").removesuffix(".csv"), header, configurations, times)


def kernelsweep_search(space: RecordedSpace, tries: int, seed: int) -> list[int]:
    search = SearchSpace(space.configurations)
    tried: list[int] = []
    while len(tried) < tries:
        tried += search.next_round(tried, [space.times[index] for index in tried], seed)
    return tried[:tries]


def genetic_search(space: RecordedSpace, tries: int, seed: int) -> list[int]:
    """Kernel Tuner's own strategy with its default options, given a runner that looks up the recorded times."""
    from kernel_tuner import util
    from kernel_tuner.interface import Options
    from kernel_tuner.searchspace import Searchspace
    from kernel_tuner.strategies import genetic_algorithm

    index_of = {configuration: index for index, configuration in enumerate(space.configurations)}
    rows = [dict(zip(space.axes, configuration, strict=True)) for configuration in space.configurations]
    # Its neighbourhoods follow the order of the values, so numbers ascend, as a user would list them.
    values = {
        axis: sorted({row[axis] for row in rows}, key=lambda v: (0, v) if isinstance(v, int | float) else (1, str(v)))
        for axis in space.axes
    }
    budget = util.TuningBudget(max_fevals=tries)
    tried: dict[int, None] = {}

    def look_up(configuration: list[Value]) -> dict | None:
        if budget.is_done():
            return None
        index = index_of[tuple(configuration)]
        if index not in tried:
            tried[index] = None
            budget.add_evaluations(1)
        time_ms = space.times[index]
        return rows[index] | ({"time": time_ms} if time_ms else {"__error__": util.RuntimeFailedConfig()})

    random.seed(seed)
    np.random.seed(seed)
    genetic_algorithm.tune(
        Searchspace(None, None, None, from_cache={"tune_params": values, "cache": dict(enumerate(rows))}),
        SimpleNamespace(run=lambda batch, _: [look_up(each) for each in batch], add_strategy_time=lambda _: None),
        Options(
            strategy_options={},
            tune_params=values,
            budget=budget,
            objective=["time"],
            objective_higher_is_better=[False],
            verbose=False,
        ),
    )
    return list(tried)


def random_search(space: RecordedSpace, tries: int, seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(len(space.configurations))[:tries].tolist()


SEARCHES = {"kernelsweep": kernelsweep_search, "Kernel Tuner, genetic": genetic_search, "Random": random_search}


def print_row(*cells: object) -> None:
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def replay(spaces: list[RecordedSpace], tries: int, seeds: int) -> list[str]:
    """Prints the table, and returns the targets that were missed."""
    budgets = [tries, *(budget for budget in SMALLER_BUDGETS if budget < tries)]
    fractions = {(name, budget): [] for name in SEARCHES for budget in budgets}
    costs, genetic_tries = [], []
    print_row("Space", "Configurations", *SEARCHES, "Search time per configuration (ms)")
    print("|---" + "|--:" * (len(SEARCHES) + 2) + "|")
    for space in spaces:
        limit = min(tries, len(space.configurations))
        for name, search in SEARCHES.items():
            start = time.perf_counter()
            runs = [search(space, limit, seed) for seed in range(seeds)]
            if search is kernelsweep_search:
                costs.append(1000 * (time.perf_counter() - start) / (limit * seeds))
            elif search is genetic_search:
                genetic_tries += map(len, runs)
            # No search looks at its budget, so a shorter run is the start of a longer one.
            for budget in budgets:
                fractions[name, budget].append(fmean(space.fraction_of_optimum(run[:budget]) for run in runs))
        scores = [fractions[name, tries][-1] for name in SEARCHES]
        print_row(space.name, f"{len(space.configurations):,}", *scores, f"{costs[-1]:.1f}")
    for budget in budgets:
        means = [fmean(fractions[name, budget]) for name in SEARCHES]
        print_row(f"Mean at {budget} tries", "", *means, f"{fmean(costs):.1f}" if budget == tries else "")
    print(f"\nSeeds: {seeds}. The genetic search, which can stop early, tried {fmean(genetic_tries):.0f} on average.")

    ours, genetic, _ = (fmean(fractions[name, tries]) for name in SEARCHES)
    targets = {
        f"a mean of at least {TARGET_FRACTION} (got {ours:.4f})": ours >= TARGET_FRACTION,
        f"a mean above the genetic search's {genetic:.4f} (got {ours:.4f})": ours > genetic,
        f"under {TARGET_MS_PER_CONFIGURATION} ms a configuration (got {max(costs):.1f})": (
            max(costs) < TARGET_MS_PER_CONFIGURATION
        ),
    }
    return [target for target, met in targets.items() if not met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of recorded spaces")
    parser.add_argument("--tries", type=int, default=200, help="distinct configurations in a search (default: 200)")
    parser.add_argument("--seeds", type=int, default=20, help="searches of each space (default: 20)")
    arguments = parser.parse_args()
    if min(arguments.tries, arguments.seeds) < 1:
        parser.error("--tries and --seeds must be at least 1")
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    spaces = []
    for path in sorted([*arguments.folder.glob("*.csv"), *arguments.folder.glob("*.csv.xz")]):
        try:
            spaces.append(read_space(path))
        except (OSError, EOFError, ValueError, csv.Error, lzma.LZMAError) as error:
            parser.error(f"cannot read {path}: {error}")
    if not spaces:
        parser.error(f"{arguments.folder} has no *.csv or *.csv.xz files")
    if importlib.util.find_spec("kernel_tuner") is None:
        parser.error(f"Kernel Tuner is missing. Install it: {sys.executable} -m pip install kernel_tuner==1.5.0")
    missed = replay(spaces, arguments.tries, arguments.seeds)
    for target in missed:
        print(f"Missed the target of {target}.", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
