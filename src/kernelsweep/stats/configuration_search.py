"""The search that chooses which configurations to measure next: Bayesian optimisation with a Gaussian process."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Hyperparameter, Kernel, WhiteKernel
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped, unused-ignore]

Value = str | int | float | bool | None  # None: this configuration lacks the axis.
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

FIRST_ROUND = 8
CENTRES = 4  # The good configurations whose neighbours are candidates.
# These bound the cost of a round, whatever the size of the space and the number tried.
CANDIDATES_OF_EACH_KIND = 2048
SHORTLIST = 512
RESULTS_FOR_WEIGHTS = 128
RESULTS_FOR_PREDICTION = 512
FITTING_STEPS = 10


class SearchSpace:
    """The legal configurations, each with one value for each tuned axis.

    `computed` holds further values for each configuration. The model sees them, but they do not count as axes.
    """

    def __init__(self, configurations: Sequence[Sequence[Value]], computed: Sequence[Sequence[Value]] = ()) -> None:
        if computed and len(computed) != len(configurations):
            raise ValueError(f"{len(computed)} rows of computed values for {len(configurations)} configurations")
        self._size = len(configurations)
        axes = list(_encode_columns(configurations))
        self._axes = [codes for codes, _ in axes]
        # A feature is stored as a table by value, which keeps a large space small.
        columns = [*axes, *_encode_columns(computed)]
        self._features = [(codes, table) for codes, values in columns for table in _feature_tables(values)]

    def next_round(self, tried: Sequence[int], times: Sequence[float | None], seed: int) -> list[int]:
        """The untried configurations to measure next, most promising first. A time of None is a failure."""
        if len(tried) != len(times):
            raise ValueError(f"{len(times)} times for {len(tried)} configurations tried")
        if len(tried) < FIRST_ROUND:
            first = _sample(np.arange(self._size), FIRST_ROUND, np.random.default_rng(seed))
            return [int(index) for index in first if index not in tried]

        rng = np.random.default_rng([seed, len(tried)])
        scores = _rank_scores(times)
        order = np.argsort(-scores, kind="stable")
        best_first, scores = np.array(tried)[order], scores[order]
        candidates = self._candidates(best_first, rng)
        if not len(candidates):
            return []
        size = min(max(4, min(len(tried) // 4, 16), len(tried) // 16), SHORTLIST // 2, len(candidates))
        # Threads slow down matrices this small, and their number would change the rounding and so the choice.
        with threadpool_limits(1):
            model = _fit_model(self._features_of(best_first), scores, rng)
            chosen = _choose_round(model, self._features_of(candidates), size)
        return [int(index) for index in candidates[chosen]]

    def _features_of(self, indices: Indices) -> Floats:
        return np.column_stack([table[codes[indices]] for codes, table in self._features])

    def _candidates(self, best_first: Indices, rng: np.random.Generator) -> Indices:
        """Untried configurations in random order: those fewest axes away from a good one, and a sample of all."""
        distance = np.full(self._size, len(self._axes), dtype=np.uint16)
        for _ in range(CENTRES):
            # A neighbour of an earlier centre would add few candidates.
            for centre in best_first[distance[best_first] >= min(2, len(self._axes))][:1]:
                differing = np.zeros_like(distance)
                for codes in self._axes:
                    differing += codes != codes[centre]
                np.minimum(distance, differing, out=distance)
        untried = np.delete(np.arange(self._size), best_first)
        count = CANDIDATES_OF_EACH_KIND
        if len(untried) > 2 * count:
            # No fixed radius, since constraints may leave no legal neighbour within it. The random part breaks ties.
            order = np.argpartition(distance[untried] + rng.random(len(untried), dtype=np.float32), count)
            untried = np.union1d(untried[order[:count]], _sample(untried, count, rng))
        return rng.permutation(untried)


def _sample(indices: Indices, count: int, rng: np.random.Generator) -> Indices:
    return rng.choice(indices, min(count, len(indices)), replace=False)


def _encode_columns(rows: Sequence[Sequence[Value]]) -> Iterator[tuple[NDArray[Any], list[Value]]]:
    """For each column, the position of each row's value among the distinct values, and those values."""
    for position in range(len(rows[0]) if rows else 0):
        codes: dict[Value, int] = defaultdict(itertools.count().__next__)
        column = np.fromiter(map(codes.__getitem__, map(itemgetter(position), rows)), np.intp, len(rows))
        yield column.astype(np.min_scalar_type(len(codes))), list(codes)


def _feature_tables(values: Sequence[Value]) -> list[Floats]:
    """The features of a column's distinct values: which it is, its rank as a number, and whether it is a power of 2."""
    tables = [np.arange(len(values), dtype=float)]
    numbers = sorted(value for value in values if isinstance(value, int | float))
    if len(numbers) > 2:
        ranks: dict[Value, float] = {number: rank / (len(numbers) - 1) for rank, number in enumerate(numbers)}
        tables.append(np.array([ranks.get(value, 0.5) for value in values]))
        powers = {number for number in numbers if number > 0 and math.log2(number).is_integer()}
        tables.append(np.array([value in powers for value in values], dtype=float))
    return [table for table in tables if np.ptp(table) > 0]


def _rank_scores(times: Sequence[float | None]) -> Floats:
    """Standardised scores, highest for the fastest result and lowest for a failure."""
    # Single precision, so that equal times stay equal however many samples were averaged.
    all_times = np.array([math.inf if time is None else time for time in times], np.float32)
    measured = np.sort(all_times[np.isfinite(all_times)])
    # Ranks are blind to outliers, and their cube spends the model's accuracy on the fast end.
    scores: Floats = ((len(measured) - np.searchsorted(measured, all_times)) / max(len(measured), 1)) ** 3
    return (scores - float(scores.mean())) / float(scores.std() or 1)


class _Similarity(Kernel):  # type: ignore[misc]
    """The covariance exp(-weighted sum of the features' differences), each capped at 1 so that codes have no order."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights

    @property
    def hyperparameter_weights(self) -> Any:
        return Hyperparameter("weights", "numeric", (1e-5, 1e5), np.size(self.weights))

    def __call__(self, rows: Floats, others: Floats | None = None, eval_gradient: bool = False) -> Any:
        others = rows if others is None else others
        distance = np.zeros((len(rows), len(others)))
        terms = []
        for weight, column, other in zip(np.atleast_1d(self.weights), rows.T, others.T, strict=True):
            values, codes = np.unique(column, return_inverse=True)
            term = (weight * np.minimum(np.abs(values[:, None] - other), 1))[codes]
            distance += term
            if eval_gradient:
                terms.append(term)
        similarity = np.exp(-distance)
        return (similarity, np.moveaxis(np.array(terms) * -similarity, 0, -1)) if eval_gradient else similarity

    def diag(self, rows: Floats) -> Floats:
        return np.ones(len(rows))

    def is_stationary(self) -> bool:
        return True


def _fit_model(features: Floats, scores: Floats, rng: np.random.Generator) -> GaussianProcessRegressor:
    """A Gaussian process fitted to results that are sorted best first."""

    def fit(kernel: Kernel, limit: int, optimizer: Any) -> GaussianProcessRegressor:
        rows = np.arange(len(scores))
        rows = np.concatenate([rows[: limit // 2], _sample(rows[limit // 2 :], limit // 2, rng)])
        return GaussianProcessRegressor(kernel, alpha=1e-6, optimizer=optimizer).fit(features[rows], scores[rows])

    # At these weights, two unrelated configurations have a correlation of about a quarter.
    count = features.shape[1]
    kernel = ConstantKernel() * _Similarity(np.full(count, 3 / count)) + WhiteKernel(0.03)
    # Equal scores say nothing about the weights. The search then moves away from what it has tried.
    if np.ptp(scores) > 0:
        kernel = fit(kernel, RESULTS_FOR_WEIGHTS, _minimise_near_start).kernel_
    return fit(kernel, RESULTS_FOR_PREDICTION, None)


def _minimise_near_start(loss: Callable[..., Any], start: Floats, bounds: Floats) -> tuple[Floats, float]:
    """Resilient gradient descent, with a unit normal prior around the start so that a few results do not overfit."""
    point, step, previous = start, np.full(len(start), 0.5), np.zeros(len(start))
    for _ in range(FITTING_STEPS):
        value, gradient = loss(point)
        direction = np.sign(gradient + point - start)
        step = step * np.where(direction * previous < 0, 0.5, 1.0)
        point, previous = np.clip(point - step * direction, *bounds.T), direction
    return point, value


def _choose_round(model: GaussianProcessRegressor, features: Floats, size: int) -> Indices:
    """The rows with the highest expected improvement, each given that those before it will be measured."""
    best, noise = model.y_train_.max(), model.kernel_.k2.noise_level
    mean, deviation = model.predict(features, return_std=True)
    shortlist = np.argsort(-_expected_improvement(mean - best, deviation**2 - noise), kind="stable")[:SHORTLIST]
    mean, covariance = model.predict(features[shortlist], return_cov=True)
    chosen: list[int] = []
    for _ in range(size):
        improvement = _expected_improvement(mean - best, np.diag(covariance) - noise)
        improvement[chosen] = -math.inf
        row = int(improvement.argmax())
        chosen.append(row)
        # Measuring this row will settle similar ones too, so the rest of the round looks elsewhere.
        covariance -= np.outer(covariance[row], covariance[row] / covariance[row, row])
    return shortlist[chosen]


def _expected_improvement(gain: Floats, variance: Floats) -> Floats:
    deviation = np.sqrt(np.maximum(variance, 1e-12))
    z = gain / deviation
    probability = np.array([math.erfc(value) for value in (-z / math.sqrt(2)).tolist()]) / 2
    improvement: Floats = gain * probability + deviation * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return improvement
