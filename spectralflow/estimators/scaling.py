"""Between the user's data, with their units and wild entries, and what the network sees."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from ..arrays import Array


def mean_and_spread(columns: Array) -> tuple[Array, Array]:
    """Without overflow, and with a spread of 0 for a column that varies only by rounding."""
    size = np.abs(columns).max(axis=0)
    unit = columns / np.where(size > 0, size, 1)
    shifted = unit - unit[0]
    spread = shifted.std(axis=0)
    return size * (unit[0] + shifted.mean(axis=0)), np.where(spread > 1e-15, size * spread, 0)


def standardised(columns: Array, mean: Array, spread: Array) -> Array:
    return (columns - mean) / np.where(spread > 0, spread, np.inf)


def _bulk(columns: Array) -> tuple[Array, Array]:
    """The range of each column's central 98 %."""
    n = len(columns)
    ordered, tail = np.sort(columns, axis=0), min(math.ceil(n / 100), n // 10)
    low, high = ordered[tail], ordered[-1 - tail]
    is_rare = low == high  # then the tails are all that the column has to say
    return np.where(is_rare, ordered[0], low), np.where(is_rare, ordered[-1], high)


def fences(columns: Array) -> tuple[Array, Array]:
    """Bounds far outside each column's bulk, so that a wild entry cannot flatten the others."""
    low, high = _bulk(columns)
    with np.errstate(over="ignore"):
        return low - 3 * (high - low), high + 3 * (high - low)


def wild_rows(x: Array, y: Array) -> NDArray[np.intp]:
    """Those with a target beyond its fences, while that of the nearest other row is ordinary.

    A steep rise, or the effect of a rare feature, is shared by neighbours, and so is not wild.
    """
    from sklearn.neighbors import NearestNeighbors

    def sides(values: Array, bounds: tuple[Array, Array]) -> NDArray[np.intp]:
        return np.subtract(values > bounds[1], values < bounds[0], dtype=np.intp)

    beyond = sides(y, fences(y))
    if not len(rows := np.flatnonzero(beyond.any(axis=1))):
        return rows
    pairs = NearestNeighbors(algorithm="brute").fit(x).kneighbors(x[rows], 2, False)
    nearest = np.where(pairs[:, 0] == rows, pairs[:, 1], pairs[:, 0])
    outer_twentieths = np.quantile(y, 0.05, axis=0), np.quantile(y, 0.95, axis=0)
    is_alone = (beyond[rows] != 0) & (beyond[rows] != sides(y[nearest], outer_twentieths))
    return np.asarray(rows[is_alone.any(axis=1)])


def expected_labels(outputs: Array, loss: str) -> Array:
    """With shape (n, outputs)."""
    columns = outputs.reshape(len(outputs), -1)
    if loss == "squared":
        return columns
    return np.asarray(expit(columns) if loss == "logistic" else softmax(columns, axis=1))
