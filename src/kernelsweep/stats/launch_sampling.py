"""Chooses which launches of a program that loops are profiled, and how many launches each of them stands for.

A trace has the name and duration of every launch. Two launches are alike if they have one name and a similar duration.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelsweep.model.activity_columns import Array
from kernelsweep.readers.kernel_names import function_name

_ALIKE = 1.25
_ENOUGH_COVERAGE = 0.98
# ncu replays a launch some twenty times, and a few of those passes are a hundred times as slow.
WINDOW_LAUNCHES, _WINDOW_NS = 64, 20e6


class TracedLaunches(NamedTuple):
    """The kernel launches of a region, with its warm-up, in the order of their start."""

    names: Sequence[str]
    # For each launch: an index into `names`, its duration, and its instance of the region.
    name: Array
    duration_ns: Array
    call: Array


class Window(NamedTuple):
    """The range of the region's launches that ncu is told to profile."""

    skip: int = 0
    limit: int | None = None


class LaunchSample:
    """The profiled launches among the traced ones. The first `warm_up` instances of the region do not count."""

    def __init__(self, traced: TracedLaunches, warm_up: int) -> None:
        self._traced = traced
        self._counts = traced.call >= warm_up
        self._is_profiled = np.zeros(len(traced.name), bool)
        self._is_covered = ~self._counts

    def add(self, kernels: Sequence[str], first: int) -> list[int | None]:
        """Adds the launches of a window that starts at `first`, and returns each one's position in the trace.

        That is None for a launch of the warm-up, one that was added before, or one that the traced run did not make.
        """
        # By function, since streams may start their launches in another order than they were issued.
        waiting = defaultdict(list)
        for position in reversed(range(first, min(first + 2 * len(kernels), len(self._counts)))):
            waiting[function_name(self._traced.names[self._traced.name[position]])].append(position)
        found = [own.pop() if (own := waiting[function_name(kernel)]) else None for kernel in kernels]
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
    def launches(self) -> int:
        return int(self._counts.sum())

    def next_window(self) -> Window | None:
        """The launches to profile next, or None if the sample is good enough."""
        if self.coverage >= _ENOUGH_COVERAGE:
            return None
        traced, missing = self._traced, np.flatnonzero(~self._is_covered)
        # Start at the first launch of the kind that has the most time.
        size = np.round(np.log(np.maximum(traced.duration_ns[missing], 1)) / np.log(_ALIKE)).astype(np.int64)
        _, firsts, kind = np.unique(
            traced.name[missing].astype(np.int64) * 1000 + size, return_index=True, return_inverse=True
        )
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
        for name in np.unique(traced.name[self._is_profiled]):
            own = (traced.name == name) & self._counts
            profiled = np.flatnonzero(own & self._is_profiled)
            total = np.ones(len(profiled))
            for shares in _shares(traced.duration_ns[own & ~self._is_profiled], traced.duration_ns[profiled]):
                total += shares
            weights |= dict(zip(profiled.tolist(), total.tolist(), strict=True))
        return weights

    def _alike(self, position: int) -> Array:
        traced = self._traced
        alike: Array = (traced.name == traced.name[position]) & _are_close(
            traced.duration_ns, traced.duration_ns[position]
        )
        return alike


def _are_close(durations: Array, duration: float) -> Array:
    close: Array = (durations <= duration * _ALIKE) & (durations * _ALIKE >= duration)
    return close


def _shares(durations: Array, profiled: Array) -> Iterator[Array]:
    """For each distinct duration, what its launches add to the weights of the profiled ones."""
    for duration, count in zip(*np.unique(durations, return_counts=True), strict=True):
        if (close := _are_close(profiled, duration)).any():
            yield close * count / close.sum()
        else:
            # Scaled from the nearest, as if a launch's work grew with its time.
            distance = np.abs(np.log(np.maximum(profiled, 1) / max(duration, 1)))
            nearest = distance == distance.min()
            yield nearest * count / nearest.sum() * duration / np.maximum(profiled, 1)
