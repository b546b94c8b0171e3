"""The ReLU feature and its kernel in closed form, which sums over m points in O(m log m)."""

import functools
import math
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from .functions import MAX_WAVENUMBER, PeriodicFunction
from .pairs import arc_sums
from .sampling import fine_grid
from .spectra import TWO_PI


class _Arcs(PeriodicFunction):
    """A function made of a few arcs, whose terms separate in the two angles."""

    arcs: Array  # as `pairs.arc_sums` takes them
    sums_by_pieces = False

    def pair_sums(self, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
        return arc_sums(self.arcs, points, sources, weights)

    def mutual_sums(self, points: Array, weights: Array) -> tuple[Array, Array]:
        return arc_sums(self.arcs, points, points, weights)


class _ReluKernel(_Arcs):
    """(sin |θ| + (π − |θ|)·cos θ)/4π."""

    arcs = np.array([[-math.pi, math.pi, 1, 1], [0, 0, -2, -2], [math.pi, -math.pi, 1, 1]])
    arcs[:, 1:] /= 2 * TWO_PI


class _ReluFeature(_Arcs):
    """max(cos θ, 0)."""

    arcs = np.array([[-math.pi / 2, 1, 0, 0], [math.pi / 2, -1, 0, 0]])

    @cached_property
    def samples(self) -> Array:
        return np.maximum(np.cos(fine_grid()), 0.0)

    @cached_property
    def autocorrelation(self) -> PeriodicFunction:
        return _ReluKernel(self.coefficients**2, smooth=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return relu_feature, ()


@functools.cache
def relu_feature() -> PeriodicFunction:
    coefficients = np.zeros(MAX_WAVENUMBER + 1)
    even = np.arange(0.0, MAX_WAVENUMBER + 1, 2)
    coefficients[::2] = (even % 4 - 1) / (math.pi * (even**2 - 1))
    coefficients[1] = 1 / 4
    return _ReluFeature(coefficients, smooth=False)
