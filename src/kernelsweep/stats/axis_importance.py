"""Estimates how much each tuned axis matters, from the cells that a search has timed."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

_TREES, _SHUFFLES, _MOST_CELLS = 100, 8, 4000


def importance_of_axes(positions: Sequence[Sequence[int]], times: Sequence[float]) -> list[float]:
    """Each axis's share of the variation in log time. The shares add up to 1, or are all 0 if no time differs.

    `positions` has, for each cell, the position of its value on every axis. A forest learns the times, and an axis
    counts by how far its predictions move when that axis alone is shuffled among the cells.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(len(times))[:_MOST_CELLS]
    features, targets = np.array(positions, float)[rows], np.log(times)[rows]
    forest = ExtraTreesRegressor(_TREES, random_state=0).fit(features, targets)
    features = np.tile(features, (_SHUFFLES, 1))
    predicted, effects = forest.predict(features), []
    for axis in range(features.shape[1]):
        shuffled = features.copy()
        shuffled[:, axis] = random.permutation(features[:, axis])
        effects.append(float(np.mean((forest.predict(shuffled) - predicted) ** 2)))
    total = sum(effects) if np.ptp(targets) else 0
    return [effect / total if total else 0.0 for effect in effects]
