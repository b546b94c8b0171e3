"""Real functions on a torus: densities, kernels and features alike."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import CUBIC_THROUGH_FOUR_POINTS, Array, ComplexArray, aligned_zeros
from ..storable import Storable
from . import spectra
from .pairs import mutual_sums, pair_sums
from .spectra import TWO_PI, Bands, last_above
from .sums import sum_series, wrap

EPSILON = 2.0**-52
FINE_GRID = 3 * 2**18  # points on which a rough function is held; cubic pieces take three each
MAX_WAVENUMBER = FINE_GRID // 2 - 1
WIDEST = {1: MAX_WAVENUMBER, 2: 512, 3: 64}  # by dimension, the band at which a rough series is cut

_SHORT_BAND = 512
_LEAST_GRID = {1: 4096, 2: 128, 3: 48}


def gaussian_decay(name: str, deviations: Array, limit: Bands | None = None) -> Array:
    """exp(−σ²k²/2), for each k until it is far below rounding, or up to `limit`."""
    bands = tuple(math.ceil(min(9.5 / deviation, FINE_GRID)) + 1 for deviation in deviations)
    if limit is not None:
        bands = spectra.least(bands, limit)
    elif max(bands) > MAX_WAVENUMBER or math.prod(bands) > 2**23:
        raise ValueError(f"{name} is too small: it needs wavenumbers up to {max(bands):,} or more")
    return np.exp(-0.5 * spectra.squares(bands, deviations))


def ends_steeply(magnitudes: Array, floor: float) -> bool:
    """Whether a spectrum falls to `floor` much faster than any usual power of k."""
    band = last_above(magnitudes, floor)
    return band == 0 or bool(magnitudes[(band + 1) // 2 : band + 1].max() > 1e3 * floor)


def is_complete(magnitudes: Array, floor: float) -> bool:
    """Whether all that lies below `floor` adds up to no more than rounding."""
    if magnitudes.ndim > 1:
        return max(spectra.extents(magnitudes, floor)) < WIDEST[magnitudes.ndim] - 1
    band = last_above(magnitudes, floor)
    return band <= _SHORT_BAND or (2 * band < len(magnitudes) and ends_steeply(magnitudes, floor))


class PeriodicFunction(Storable):
    """A function with a box of Fourier coefficients, as `spectra` lays them out.

    It is `smooth` if that series equals it to rounding. On the circle, a rough one is evaluated
    from its values on the fine grid: `samples` if they are known, or else those of the series.
    """

    sums_by_pieces = True  # whether `pair_sums` has no quicker way

    def __init__(
        self,
        coefficients: Array | ComplexArray,
        *,
        smooth: bool = True,
        samples: Array | None = None,
    ) -> None:
        self.coefficients: ComplexArray = np.ascontiguousarray(coefficients, dtype=np.complex128)
        self.smooth, self._samples = bool(smooth), samples
        self.dim, self.bands = self.coefficients.ndim, spectra.bands_of(self.coefficients)

    @classmethod
    def from_exact(cls, coefficients: Array, *, smooth: bool | None = None) -> "PeriodicFunction":
        """From coefficients with no noise, cut where the derivative's fall below rounding."""
        squares = spectra.squares(spectra.bands_of(coefficients))
        slopes: Array = np.abs(coefficients) * np.sqrt(squares)
        floor = EPSILON / 2 * slopes.max()
        if smooth is None:
            smooth = is_complete(slopes, floor)
        kept = np.where((slopes > floor) | (squares == 0), coefficients, 0.0)
        return cls(spectra.resized(kept, spectra.extents(slopes, floor)), smooth=smooth)

    @classmethod
    def combine(cls, terms: list[tuple[float, "PeriodicFunction"]]) -> "PeriodicFunction":
        bands = spectra.most(terms[0][1].bands, *(term.bands for _, term in terms))
        coefficients = np.sum([weight * term.modes(bands) for weight, term in terms], axis=0)
        if all(term.smooth for _, term in terms):
            return cls(coefficients)
        if len(bands) > 1 or not all(term.has_values for _, term in terms):
            return cls(coefficients, smooth=False)
        samples = np.sum([weight * term.samples for weight, term in terms], axis=0)
        return cls(coefficients, smooth=False, samples=samples)

    @property
    def band(self) -> int:
        return max(self.bands)

    @property
    def mean(self) -> float:
        return float(self.coefficients[spectra.centre(self.bands)].real)

    def modes(self, bands: Bands) -> ComplexArray:
        """A new box of the coefficients up to `bands`."""
        box: ComplexArray = spectra.resized(self.coefficients, bands)
        return box

    def on_grid(self, sizes: Sequence[int]) -> Array:
        return spectra.to_grid(self.coefficients, sizes)

    def resolved_sizes(self) -> list[int]:
        """Those of an even grid that is fine enough for quadrature."""
        least, factor = _LEAST_GRID[self.dim], 4 if self.dim == 1 else 3
        return [spectra.quick_size(max(least, factor * band)) for band in self.bands]

    def resolved_values(self) -> Array:
        return self.on_grid(self.resolved_sizes()) if self.smooth or self.dim > 1 else self.samples

    def scaled(self, factor: float) -> "PeriodicFunction":
        samples = None if self._samples is None else self._samples * factor
        return PeriodicFunction(self.coefficients * factor, smooth=self.smooth, samples=samples)

    def times(self, other: "PeriodicFunction") -> "PeriodicFunction":
        """The product with a smooth function."""
        bands = tuple(a + b for a, b in zip(self.bands, other.bands, strict=True))
        if self._samples is not None:
            values = self._samples * other.samples
            return PeriodicFunction(
                spectra.from_grid(values, (MAX_WAVENUMBER,)), smooth=False, samples=values
            )
        sizes = [spectra.quick_size(2 * band + 1) for band in bands]
        values = self.on_grid(sizes) * other.on_grid(sizes)
        return PeriodicFunction(spectra.from_grid(values, bands), smooth=self.smooth)

    def __call__(self, points: Array) -> Array:
        if self.smooth or self.dim > 1:
            return sum_series(self.coefficients, points)
        place = wrap(points) * (FINE_GRID / TWO_PI)
        left = place.astype(np.intp)
        before, after = self.samples.take([left, left + 1], mode="wrap")
        values: Array = before + (place - left) * (after - before)
        return values

    def pair_sums(self, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
        """Σ weight·g(point − source) and its derivative, where g is this function."""
        return pair_sums(self.pieces, points, sources, weights)

    def mutual_sums(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """`pair_sums` of points with themselves, for an even function."""
        return mutual_sums(self.pieces, points, weights)

    @cached_property
    def samples(self) -> Array:
        return self.on_grid([FINE_GRID]) if self._samples is None else self._samples

    @cached_property
    def has_values(self) -> bool:
        """False if only a series is known, and it converges too slowly to be summed."""
        if self.smooth or self._samples is not None:
            return True
        magnitudes = np.abs(self.coefficients)
        return bool(magnitudes[MAX_WAVENUMBER // 2 :].sum() <= 1e-3 * magnitudes[1:].sum())

    @cached_property
    def is_continuous(self) -> bool:
        steps = np.abs(self.samples - np.roll(self.samples, 1))
        return self.has_values and bool(steps.max() <= 0.01 * np.ptp(self.samples))

    @cached_property
    def autocorrelation(self) -> "PeriodicFunction":
        """The kernel of a feature."""
        squares = np.abs(self.coefficients) ** 2
        if not self.smooth:
            squares = spectra.resized(squares, (WIDEST[self.dim],) * self.dim)
        return PeriodicFunction.from_exact(squares, smooth=self.smooth or None)

    @cached_property
    def pieces(self) -> Array:
        """Cubics in u ∈ [0, 1] on equal cells, as few as match the samples, up to 65,536."""
        closed = np.append(self.samples, self.samples[0])
        for cells in 2**12, 2**14, 2**16:
            third = FINE_GRID // (3 * cells)
            nodes = np.lib.stride_tricks.sliding_window_view(closed[::third], 4)[::3]
            pieces = aligned_zeros(cells, 4)
            np.matmul(nodes - nodes[:, :1], CUBIC_THROUGH_FOUR_POINTS, out=pieces)
            pieces[:, 0] = nodes[:, 0]
            between = np.polynomial.polynomial.polyval(1 / 6, pieces.T)
            if np.abs(between - closed[third // 2 :: 3 * third]).max() <= 1e-13 * np.ptp(closed):
                break
        return pieces

    @cached_property
    def slope_jump(self) -> float:
        """The size of the greatest kink, or 0 if the derivative is continuous."""
        slopes = np.diff(self.samples, append=self.samples[0]) * (FINE_GRID / TWO_PI)
        jumps = np.abs(slopes - np.roll(slopes, 2))
        jump, nearby = (
            float(jumps.max()),
            jumps.take(jumps.argmax() + np.array([-9, 9]), mode="wrap"),
        )
        return jump if jump > 3 * nearby.max() + 1e-8 * np.abs(slopes).max() else 0.0

    def _settings(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients, "smooth": self.smooth, "samples": self._samples}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the large cached tables out of a pickle."""
        return {n: vars(self)[n] for n in ("coefficients", "smooth", "_samples", "dim", "bands")}
