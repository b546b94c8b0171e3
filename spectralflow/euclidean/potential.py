"""A user's potential in space, with its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array
from ..checks import UserFunction, check_derivative, drop_column_axis


def blurred(function: Callable[[Array], Array], points: Array, smoothing: float | None) -> Array:
    """The mean over a Gaussian about each point, by a rule that is exact for cubics."""
    if not smoothing:
        return function(points)
    steps = smoothing * np.sqrt(points.shape[1]) * np.eye(points.shape[1])
    terms = (function(points + step) + function(points - step) for step in steps)
    return np.asarray(sum(terms) / (2 * len(steps)))


class Potential:
    """`given` is a function, or a pair of it and its gradient. `points` are typical ones."""

    def __init__(self, given: Any, points: Array, radius: float) -> None:
        parts = list(given) if isinstance(given, tuple | list) else [given]
        if len(parts) not in (1, 2):
            raise TypeError("potential must be a function, or a pair (function, gradient)")
        names = "potential", "the potential's gradient"
        self.functions = [UserFunction(*pair) for pair in zip(names, parts, strict=False)]
        self._least_step = 1e-5 * max(radius, 1e-2)
        if not self.functions[0].is_absent:
            self._verify(points, radius)

    def _verify(self, points: Array, radius: float) -> None:
        self.functions[0](drop_column_axis(points))  # which must be finite
        direction = radius * np.random.default_rng(0).normal(size=(200, points.shape[1]))
        probes = np.resize(points, direction.shape) + 1e-3 * direction[::-1]  # off any kink
        name = "the potential's gradient"
        if len(self.functions) == 1:
            name += ", taken by differences since potential is not a pair (function, gradient),"
        claimed = (self.gradient(probes) * direction).sum(axis=1)
        check_derivative(
            name, lambda step: self(probes + step * direction), claimed, self.functions[0].rounding
        )

    def __call__(self, points: Array) -> Array:
        return self.functions[0].unchecked(drop_column_axis(points))

    def gradient(self, points: Array) -> Array:
        if len(self.functions) == 2:
            given = drop_column_axis(points)
            return self.functions[1].shaped(given.shape, given).reshape(points.shape)
        result, moved = np.empty_like(points), points.copy()
        for axis, column in enumerate(points.T):
            step = np.maximum(self._least_step, 1e-9 * np.abs(column))
            above, below = column + step, column - step
            moved[:, axis] = above
            result[:, axis] = self(moved)
            moved[:, axis] = below
            result[:, axis] = (result[:, axis] - self(moved)) / (above - below)
            moved[:, axis] = column
        return result
