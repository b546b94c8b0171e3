"""Threaded Fourier sums and series at scattered points."""

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels import box_series, series
from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics

from ..arrays import Array, ComplexArray, aligned_zeros, padded
from ..clouds import by_axis
from ..threads import SHORTEST_TASK, spread
from . import spectra
from .spectra import TWO_PI, Bands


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
        points = points.reshape(-1)

        def task(part: slice) -> Array:
            cosines, sines = self._cosines[part], self._sines[part]
            sums = np.empty(2 * self._band + 2)
            series.phases(points[part], cosines, sines)
            scratch = np.empty(series.PARTIAL_SUMS * sums.size)
            series.fourier_sums(cosines, sines, weights[part], scratch, sums)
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

    def descend(self, box: ComplexArray, points: Array, velocity: Array, values: Array) -> None:
        """Write −∇V at the points last gathered, and V if there is room. It overwrites `box`."""
        floats = box.view(np.float64)
        if values.size:
            self.scatter(floats, values)
        series.descend(floats, self._band, floats)
        self.scatter(floats, velocity[0])


class BoxPhases:
    """The same in two or three dimensions, for the wavenumbers where `support` is true."""

    def __init__(self, support: NDArray[np.bool_]) -> None:
        self._shape, self._dim = support.shape, support.ndim
        support = support.reshape(-1, *support.shape[-2:])
        self._lengths = (support * np.arange(1, support.shape[-1] + 1)).max(axis=-1)
        self._seconds = 4e-10 * float(self._lengths.sum() + 2 * self._lengths.size)

    def _partial_sums(self) -> Array:
        return aligned_zeros(*self._lengths.shape, 2 * self._shape[-1], box_series.PARTIAL_SUMS)

    def compiled(self, field: Field, mobilities: Array, weights: Array) -> Dynamics | None:
        """The motion in this field with no Python, unless the particles need threads."""
        if weights.size * self._seconds > 2 * SHORTEST_TASK:
            return None
        modes, chemical = aligned_zeros(2, field.offset.size), aligned_zeros(weights.size)
        scratch = self._partial_sums(), *modes, chemical
        return box_series.BoxDynamics(field, self._lengths, mobilities, weights, *scratch)

    def gather(self, points: Array, weights: Array) -> ComplexArray:
        def task(part: slice) -> Array:
            sums, stop = self._partial_sums(), min(part.stop, weights.size)
            box_series.box_sums(points, weights, part.start, stop, self._lengths, sums)
            return np.asarray(np.einsum("abkp->abk", sums))

        first, *rest = spread(task, weights.size, weights.size * self._seconds)
        return sum(rest, first).view(np.complex128).reshape(self._shape) / TWO_PI**self._dim

    def descend(self, box: ComplexArray, points: Array, velocity: Array, values: Array) -> None:
        size, floats = points.shape[1], box.view(np.float64).reshape(*self._lengths.shape, -1)
        values = values if values.size else np.empty(size)

        def task(part: slice) -> None:
            span = part.start, min(part.stop, size)
            box_series.sum_box(floats, self._lengths, points, *span, values, velocity)

        spread(task, size, size * self._seconds)
        np.negative(velocity, out=velocity)


def wrap(points: Array) -> Array:
    """The same angles in [0, 2π)."""
    wrapped = points.copy()
    outside = (points < 0) | (points >= TWO_PI)
    if outside.any():  # twice, since the first rounds a tiny negative up to 2π
        wrapped[outside] = points[outside] % TWO_PI % TWO_PI
    return wrapped


def near_origin(points: Array) -> Array:
    """The angles, wrapped if they are too large for the vector sine."""
    return wrap(points) if np.count_nonzero(np.abs(points) > 1e6) else points


def _padded_angles(points: Array) -> Array:
    return (padded if points.ndim == 1 else by_axis)(near_origin(points))


def fourier_sums(points: Array, weights: Array, bands: Bands) -> ComplexArray:
    angles = _padded_angles(points)
    if len(bands) == 1:
        return Phases(angles.size, bands[0]).gather(angles, padded(weights))
    return BoxPhases(np.ones(spectra.shape_of(bands), bool)).gather(angles, padded(weights))


def sum_series(coefficients: ComplexArray, points: Array) -> Array:
    angles = _padded_angles(points)
    out = np.empty(angles.shape[-1])
    if coefficients.ndim == 1:
        Phases(out.size, len(coefficients) - 1).scatter(coefficients.view(np.float64), out, angles)
    elif out.size:
        BoxPhases(coefficients != 0).descend(coefficients, angles, np.empty_like(angles), out)
    return out[: len(points)]
