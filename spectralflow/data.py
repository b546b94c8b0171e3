"""Observations that stand for a function or for a density."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .checks import drop_column_axis, real_array, real_vector

MASS_TOLERANCE = 1e-6  # admits single-precision input


def _rows(name: str, values: ArrayLike) -> Array:
    array = drop_column_axis(real_array(name, values))
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have shape (n,) or (n, d) with n ≥ 1, not {array.shape}")
    return array


class Data:
    """Inputs x and labels y, with the empirical risk ½·mean((f(x) − y)²)."""

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        self.x, self.y = _rows("x", x), _rows("y", y)
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} rows but y has {len(self.y)}; they must match")

    def __repr__(self) -> str:
        return f"Data({len(self.x)} points)"


class Samples:
    """A measure made of points, with equal weights unless `weights`, which sum to 1, are given."""

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.points = _rows("points", points)
        count = len(self.points)
        given = np.full(count, 1 / count) if weights is None else real_vector("weights", weights)
        if len(given) != count:
            raise ValueError(f"there are {count} points but {len(given)} weights")
        if given.min() < 0:
            raise ValueError(f"weights must not be negative, but one is {given.min():g}")
        if abs(given.sum() - 1) > MASS_TOLERANCE:
            raise ValueError(f"weights must sum to 1, not {given.sum():.9g}; divide by their sum")
        self.weights: Array = given / given.sum()

    def __repr__(self) -> str:
        return f"Samples({len(self.points)} points)"
