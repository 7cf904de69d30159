"""Chooses which launches of a program that loops are profiled, and how many launches each of them stands for.

A trace lists every launch. Two are alike if they have one name, and a similar number of threads and duration.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelsweep.model.activity_columns import Array
from kernelsweep.model.builds_and_runs import Window
from kernelsweep.readers.kernel_names import function_name

_ALIKE = 1.25
# A short kernel's duration varies by more than that from launch to launch.
_JITTER_NS = 2000
_ENOUGH_COVERAGE = 0.98
# Fewer launches than this share, with a known shape and an odd duration, were just held up.
_RARE = 0.02
# ncu replays a launch some twenty times, and a few of those passes are a hundred times as slow.
WINDOW_LAUNCHES, _WINDOW_NS = 64, 20e6


class TracedLaunches(NamedTuple):
    """The kernel launches of a region, with its warm-up, in the order in which they were issued."""

    names: Sequence[str]
    # For each launch: an index into `names`, its threads, its duration, and its instance of the region.
    name: Array
    threads: Array
    duration_ns: Array
    call: Array


class LaunchSample:
    """The profiled launches among the traced ones. The first `warm_up` instances of the region do not count."""

    def __init__(self, traced: TracedLaunches, warm_up: int) -> None:
        self._traced = traced
        self._counts = traced.call >= warm_up
        self._is_profiled = np.zeros(len(traced.name), bool)
        self._is_covered = ~self._counts

    def add(self, launches: Sequence[tuple[str, int]], first: int) -> list[int | None]:
        """Adds the names and threads of a window that starts at `first`, and returns each one's position in the trace.

        That is None for a launch of the warm-up, one that was added before, or one that the traced run did not make.
        """
        # Not by position alone, since a graph may start its kernels in any order.
        traced, waiting = self._traced, defaultdict(list)
        for at in reversed(range(first, min(first + 2 * len(launches), len(self._counts)))):
            waiting[function_name(traced.names[traced.name[at]]), int(traced.threads[at])].append(at)
        found = [own.pop() if (own := waiting[function_name(name), threads]) else None for name, threads in launches]
        found = [at if at is not None and self._counts[at] and not self._is_profiled[at] else None for at in found]
        for position in (position for position in found if position is not None):
            self._is_profiled[position] = True
            self._is_covered |= self._alike(position)
        return found

    @property
    def coverage(self) -> float:
        """The share of the traced time that is in profiled launches, or in launches like them."""
        durations = self._traced.duration_ns
        return 1 - float(durations[~self._is_covered].sum() / durations[self._counts].sum())

    @property
    def is_complete(self) -> bool:
        return bool(self._is_profiled[self._counts].all())

    @property
    def has_every_kernel(self) -> bool:
        return not self._of_unseen_kernels().any()

    @property
    def launches(self) -> int:
        return int(self._counts.sum())

    def next_window(self) -> Window | None:
        """The launches to profile next, or None if the sample is good enough."""
        traced = self._traced
        is_wanted = self._of_unseen_kernels() if self.coverage >= _ENOUGH_COVERAGE else ~self._is_covered
        if not len(missing := np.flatnonzero(is_wanted)):
            return None
        # Start at the first launch of the kind that has the most time.
        sizes = [np.round(np.log1p(each[missing]) / np.log(_ALIKE)) for each in (traced.threads, traced.duration_ns)]
        kinds = (traced.name[missing] * 1000.0 + sizes[0]) * 1000 + sizes[1]
        _, firsts, kind = np.unique(kinds, return_index=True, return_inverse=True)
        start = int(missing[firsts[np.bincount(kind, traced.duration_ns[missing]).argmax()]])
        fitting = np.searchsorted(np.cumsum(traced.duration_ns[start : start + WINDOW_LAUNCHES]), _WINDOW_NS) + 1
        last, is_covered = start, self._is_covered.copy()
        for position in range(start, min(start + min(int(fitting), WINDOW_LAUNCHES), len(is_covered))):
            if not is_covered[position]:
                last = position
                is_covered |= self._alike(position)
        return Window(start, last - start + 1)

    def weights(self) -> dict[int, float]:
        """How many launches each profiled one stands for, by its position. Kernels that have none are left out."""
        traced, weights = self._traced, dict[int, float]()
        shapes = np.stack([traced.threads, traced.duration_ns], axis=1)
        for name in np.unique(traced.name[self._is_profiled]):
            own = (traced.name == name) & self._counts
            profiled = np.flatnonzero(own & self._is_profiled)
            odd_ones_are_rare = (own & ~self._is_covered).sum() <= max(1, _RARE * own.sum())
            total = np.ones(len(profiled))
            for shape, count in zip(
                *np.unique(shapes[own & ~self._is_profiled], axis=0, return_counts=True), strict=True
            ):
                total += count * _shares(shape, shapes[profiled], odd_ones_are_rare)
            weights |= dict(zip(profiled.tolist(), total.tolist(), strict=True))
        return weights

    def _of_unseen_kernels(self) -> Array:
        unseen: Array = self._counts & ~np.isin(self._traced.name, self._traced.name[self._is_profiled])
        return unseen

    def _alike(self, at: int) -> Array:
        traced = self._traced
        alike: Array = (traced.name == traced.name[at]) & _are_close(traced.threads, traced.threads[at])
        return alike & _are_close(traced.duration_ns, traced.duration_ns[at], _JITTER_NS)


def _are_close(values: Array, value: float, slack: float = 0) -> Array:
    close: Array = ((values <= value * _ALIKE) & (values * _ALIKE >= value)) | (np.abs(values - value) <= slack)
    return close


def _shares(launch: Array, profiled: Array, odd_ones_are_rare: bool) -> Array:
    """What one launch adds to the weights of its kernel's profiled ones. Each is a pair of threads and duration."""
    (threads, duration), (all_threads, durations) = np.maximum(launch, 1), np.maximum(profiled, 1).T
    same, as_long = all_threads == threads, _are_close(durations, duration, _JITTER_NS)
    for chosen in (same & as_long, _are_close(all_threads, threads) & as_long, same & odd_ones_are_rare):
        if chosen.any():
            by_threads: Array = chosen / chosen.sum() * threads / all_threads
            return by_threads
    # From the nearest, as if a launch's work grew with its time.
    distance = np.abs(np.log(durations / duration))
    nearest = distance == distance.min()
    by_time: Array = nearest / nearest.sum() * duration / durations
    return by_time
