"""Threaded sums over scattered points: Fourier sums, series and pairs."""

import math

import numpy as np

from spectralflow_kernels import pairs, series

from ..arrays import Array, ComplexArray, aligned_zeros, padded
from ..threads import spread

TWO_PI = 2 * math.pi


def pass_seconds(points: int, band: int) -> float:
    """Roughly how long one pass of a Fourier sum takes."""
    return points * (1e-9 + 2e-10 * band)


class Phases:
    """Fourier sums at a padded array of points, to and from wavenumbers up to `band`."""

    def __init__(self, size: int, band: int) -> None:
        self._cosines, self._sines = aligned_zeros(2, size)
        self._band, self._seconds = band, pass_seconds(size, band)

    def gather(self, points: Array, weights: Array) -> ComplexArray:
        """The coefficients of weighted points, whose phases are kept for `scatter`."""

        def task(part: slice) -> Array:
            cosines, sines = self._cosines[part], self._sines[part]
            sums = np.empty(2 * self._band + 2)
            series.phases(points[part], cosines, sines)
            partial = np.empty(series.PARTIAL_SUMS * sums.size)
            series.fourier_sums(cosines, sines, weights[part], partial, sums)
            return sums

        first, *rest = spread(task, points.size, self._seconds)
        return sum(rest, first).view(np.complex128)

    def scatter(self, coefficients: Array, out: Array, points: Array | None = None) -> None:
        """Sum a series at `points`, which are by default those last gathered."""

        def task(part: slice) -> None:
            cosines, sines = self._cosines[part], self._sines[part]
            if points is not None:
                series.phases(points[part], cosines, sines)
            series.sum_series(coefficients, self._band, cosines, sines, out[part])

        spread(task, out.size, self._seconds)


def wrap(points: Array) -> Array:
    """The same angles in [0, 2π)."""
    wrapped: Array = np.mod(points, TWO_PI)
    return np.where(wrapped == TWO_PI, 0.0, wrapped)  # np.mod rounds a tiny negative up to 2π


def _near_origin(points: Array) -> Array:
    """Padded angles, wrapped if they are too large for the vector sine."""
    return padded(wrap(points) if np.abs(points).max(initial=0) > 1e6 else points)


def fourier_sums(points: Array, weights: Array, band: int) -> ComplexArray:
    points = _near_origin(points)
    return Phases(points.size, band).gather(points, padded(weights))


def sum_series(coefficients: ComplexArray, points: Array) -> Array:
    angles = _near_origin(points)
    out = np.empty_like(angles)
    Phases(out.size, len(coefficients) - 1).scatter(coefficients.view(np.float64), out, angles)
    return out[: len(points)]


def pair_sums(pieces: Array, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
    """Σ weight·g(point − source) and its derivative, for g given as cubic pieces."""
    cells_per_radian = len(pieces) / TWO_PI
    points, sources = wrap(points) * cells_per_radian, wrap(sources) * cells_per_radian
    values, slopes = np.empty((2, len(points)))

    def task(part: slice) -> None:
        pairs.pair_sums(pieces, points[part], sources, weights, values[part], slopes[part])

    if np.isfinite(points.sum() + sources.sum()):
        spread(task, len(points), 2e-9 * len(points) * len(sources))
    else:  # a diverged run, whose positions must not become indices
        values[:] = slopes[:] = np.nan
    return values, slopes * cells_per_radian
